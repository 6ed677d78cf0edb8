//! Scans, with the conditions that they test themselves.

use std::sync::Arc;

use datafusion::logical_expr::Expr;
use hashbrown::HashSet;
use itertools::Itertools;
use skep_operators::scan::Piece;
use skep_operators::{IntoSkep, Operator, OperatorExec};
use skep_schemas::{Result, settings};

use super::flow::{Flow, Positions, Spread};
use super::{Lowering, condition};
use crate::expressions::{all, names_in};
use crate::plan::schema;
use crate::scan::Scan;

impl Lowering<'_> {
    /// Gives those of the `wanted` columns that it has, of the rows that meet conditions that may be tested in any
    /// order, and then others in theirs.
    pub(super) fn scan(
        &self,
        scan: &Scan,
        rows: f64,
        [free, ordered]: [Vec<Expr>; 2],
        wanted: &HashSet<&str>,
    ) -> Result<Flow> {
        let schema = schema(scan.columns.iter().map(|(slot, _)| slot));
        let positions = Positions::of(&schema);
        let output = Vec::from_iter(scan.columns.iter().positions(|(slot, _)| wanted.contains(slot.name())));
        // Those on the same columns are tested together, as the two ends of a range are.
        let free = free.iter().sorted_by_cached_key(|each| names_in(each)).chunk_by(|each| names_in(each));
        let free = Vec::from_iter(free.into_iter().filter_map(|(_, some)| all(some.cloned())));
        let [free, ordered] =
            [free, ordered].map(|some| some.iter().map(|each| condition(each, &schema, &positions)).try_collect());
        let operator = skep_operators::scan::Scan {
            table: scan.table.name.to_string(),
            columns: Arc::new(scan.columns.iter().map(|(slot, source)| (*source, slot.ty().clone())).collect()),
            tasks: Arc::new(self.tasks(scan.pieces()?, rows)),
            pieces_before: 0,
            in_any_order: scan.in_any_order,
            zone: self.zone,
            free: free?,
            ordered: ordered?,
            filters: scan.filters.iter().filter_map(|(name, id)| Some((positions.find(name)?, *id))).collect(),
            is_cached: self.settings.get(&settings::CACHE_DATA),
            files_skipped: scan.skipped,
            output: output.clone(),
        };
        let exec = OperatorExec::plan(Operator::Scan(operator), Vec::new(), Arc::new(schema.project(&output).skep()?));
        Ok(Flow { exec, spread: if scan.in_any_order { Spread::Anyhow } else { Spread::InOrder } })
    }

    /// Each task reads a run of splits, of about equal size, so that the tasks in order give the rows in order.
    fn tasks(&self, pieces: Vec<Piece>, rows: f64) -> Vec<Vec<Piece>> {
        let size = |piece: &Piece| piece.split.end - piece.split.start;
        let total: u64 = pieces.iter().map(size).sum();
        let width = self.width.of_scan(rows, total);
        let (mut tasks, mut before) = (vec![Vec::new(); width], 0);
        for piece in pieces {
            let middle = before + size(&piece) / 2;
            before += size(&piece);
            tasks[((middle * width as u64 / total.max(1)) as usize).min(width - 1)].push(piece);
        }
        tasks.retain(|task| !task.is_empty());
        tasks.resize(tasks.len().max(1), Vec::new());
        tasks
    }
}
