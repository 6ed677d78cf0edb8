//! Joins: by hash where the sides have an equality, and otherwise row by row.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use itertools::Itertools;
use skep_operators::{IntoSkep, Operator};
use skep_schemas::{Error, Result, settings};

use super::flow::{Flow, Positions, Spread};
use super::{Lowering, SMALL_ROWS, physical};
use crate::expressions::{all, equality, names_in};
use crate::plan::{Node, Plan, Slot};

/// What DataFusion calls the column that a mark join adds.
const MARK: &str = "mark";

/// A join with no equality may test this many pairs of rows in a go, even if none matches.
const PAIRS_BETWEEN_PAUSES: f64 = 2e7;

impl Lowering<'_> {
    pub(super) fn join(&mut self, plan: Plan) -> Result<Flow> {
        let Plan { node: Node::Join { mut kind, conditions, mark }, mut inputs, slots, .. } = plan else {
            return Err(Error::internal("a join is not one"));
        };
        let (mut build, mut probe) = (inputs.remove(0), inputs.remove(0));
        if build.rows >= probe.rows || probe.rows < SMALL_ROWS {
            (build, probe, kind) = (probe, build, kind.swap());
        }
        let build_names = build.names();
        // One hash table treats NULL alike in all its keys, so with both kinds, the null-safe ones only filter.
        let pairs = conditions.iter().map(|condition| equality(condition, &build_names)).collect::<Vec<_>>();
        let null_safe = pairs.iter().flatten().all(|pair| pair.null_safe);
        let (mut keys, mut rest) = (Vec::new(), Vec::new());
        for (condition, pair) in conditions.iter().zip(pairs) {
            match pair.filter(|pair| pair.null_safe == null_safe) {
                Some(pair) => keys.push((pair.left, pair.right)),
                None => rest.push(condition.clone()),
            }
        }
        drop(build_names);
        if keys.is_empty() && kind == JoinType::Inner && self.settings.strict(&settings::STRICT_CARTESIAN) {
            let error = Error::invalid("strict mode refuses a cartesian product");
            return Err(error.hint("join on an equality, or set hive.mapred.mode=nonstrict"));
        }

        // One table for all cores spares both sides an exchange, but one core builds it.
        let cores = self.cores as f64;
        let shared =
            keys.is_empty() || build.rows < SMALL_ROWS || build.rows * (cores - 1.0) <= build.rows + probe.rows;
        // The estimate may be far too low, so no batch is ever a full one.
        let pausing = Operator::Pause((PAIRS_BETWEEN_PAUSES / build.rows).clamp(16.0, 2048.0) as usize);
        let (mut build, mut probe) = (self.lower(build)?, self.lower(probe)?);
        let (build_schema, probe_schema) = (build.schema(), probe.schema());
        let key = |(left, right)| Ok((physical(left, &build_schema)?, physical(right, &probe_schema)?));
        let on: Vec<_> = keys.into_iter().map(key).collect::<Result<_>>()?;
        let filter = all(rest).map(|condition| filter(&condition, &build_schema, &probe_schema)).transpose()?;
        let name = |slot: &Slot| if Some(slot) == mark.as_ref() { MARK.to_owned() } else { slot.name().to_owned() };
        let names: Vec<String> = slots.iter().map(name).collect();
        let joined = Positions::of(&build_join_schema(&build_schema, &probe_schema, &kind).0);
        let projection = Some(names.iter().map(|name| joined.get(name)).try_collect()?);

        let mode = if shared { PartitionMode::CollectLeft } else { PartitionMode::Partitioned };
        if shared {
            build = build.merge();
        } else {
            build = build.hash(on.iter().map(|(left, _)| left.clone()).collect(), self.cores)?;
            probe = probe.hash(on.iter().map(|(_, right)| right.clone()).collect(), self.cores)?;
        }
        let follows_probe = !matches!(
            kind,
            JoinType::Left | JoinType::Full | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark
        );
        let spread = if follows_probe && matches!(probe.spread, Spread::Hashed(_)) {
            probe.spread.clone()
        } else {
            Spread::Anyhow
        };
        let flow = if on.is_empty() {
            Flow::new(
                NestedLoopJoinExec::try_new(build.exec, probe.pass(pausing).exec, filter, &kind, projection).skep()?,
                spread,
            )
        } else {
            let nulls = if null_safe { NullEquality::NullEqualsNull } else { NullEquality::NullEqualsNothing };
            let join = HashJoinExec::try_new(build.exec, probe.exec, on, filter, &kind, projection, mode, nulls, false);
            Flow::new(join.skep()?, spread)
        };
        flow.select(slots.iter().map(Slot::name).zip(names.iter().map(String::as_str)))
    }
}

fn filter(condition: &Expr, build: &Schema, probe: &Schema) -> Result<JoinFilter> {
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    let names = names_in(condition);
    for (schema, side) in [(build, JoinSide::Left), (probe, JoinSide::Right)] {
        for (index, field) in names.iter().filter_map(|name| schema.column_with_name(name)) {
            fields.push(field.clone().with_nullable(true));
            columns.push(ColumnIndex { index, side });
        }
    }
    let schema = Arc::new(Schema::new(fields));
    Ok(JoinFilter::new(physical(condition, &schema)?, columns, schema))
}
