//! Joins: by hash where the sides have an equality, and otherwise row by row.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::{JoinSide, JoinType};
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use itertools::Itertools;
use skep_operators::join::{Alone, Join, Kind, Meeting};
use skep_operators::{IntoSkep, Operator, OperatorExec};
use skep_schemas::{Error, Result, settings};

use super::flow::{COMPUTED, Flow, Positions, Spread};
use super::{Lowering, SMALL_ROWS, condition, key_filters, physical};
use crate::expressions::{all, equality, names_in};
use crate::plan::{Node, Plan, Slot};

/// What DataFusion calls the column that a mark join adds.
const MARK: &str = "mark";

/// A join with no equality may test this many pairs of rows in a go, even if none matches.
const PAIRS_BETWEEN_PAUSES: f64 = 2e7;

/// No more rows than this go to every executor.
const BROADCAST_ROWS: f64 = 4e6;
/// An executor's tasks share one copy, so more tasks than this count for no more copies.
const MOST_COPIES: usize = 8;
/// Dealing a value out is the work of copying so many.
const DEALING_WORK: f64 = 2.0;

impl Lowering<'_> {
    /// Whether a cluster deals out both sides by their keys. A build row that may stand alone must be in one task only.
    fn is_dealt(&self, kind: JoinType, build: &Plan, probe: &Plan) -> bool {
        let (values, tasks) =
            (|side: &Plan| side.rows * side.slots.len() as f64, self.width.of(probe.rows.max(build.rows)));
        let is_cheaper = values(build) * tasks.min(MOST_COPIES) as f64 <= DEALING_WORK * values(probe);
        let is_small = self.width.of(build.rows) == 1 || build.rows <= BROADCAST_ROWS && is_cheaper;
        self.width.is_cluster() && tasks > 1 && !(is_small && shape(kind).build == Alone::None)
    }

    pub(super) fn join(&mut self, plan: Plan) -> Result<Flow> {
        let Plan { node: Node::Join { mut kind, conditions, mark }, mut inputs, slots, .. } = plan else {
            return Err(Error::internal("a join is not one"));
        };
        let (mut build, mut probe) = (inputs.remove(0), inputs.remove(0));
        // Small inputs are read in the order written, which gives Hive's order of rows. A small side may still stand for
        // a large table, whose scan the other side's keys can cut short.
        let is_small = |plan: &Plan| !plan.any(&|part| part.rows >= SMALL_ROWS);
        if build.rows >= probe.rows || is_small(&probe) {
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

        let (mut filters, width) = (Vec::new(), self.width.of(probe.rows.max(build.rows)));
        let is_dealt = !keys.is_empty() && self.is_dealt(kind, &build, &probe);
        let has_filters = !is_dealt && !null_safe && shape(kind).needs_match();
        for (key, (_, probed)) in keys.iter().enumerate().filter(|_| has_filters) {
            if key_filters::source(probed).is_some_and(|name| key_filters::attach(&mut probe, name, self.filters)) {
                filters.push((key, self.filters));
                self.filters += 1;
            }
        }
        // The estimate may be far too low, so no batch is ever a full one.
        let pausing = Operator::Pause((PAIRS_BETWEEN_PAUSES / build.rows).clamp(16.0, 2048.0) as usize);
        // The one row of a scalar subquery is a table like any other.
        let is_nested = keys.is_empty() && (build.rows > 1.0 || probe.rows < SMALL_ROWS);
        let (build, mut probe, rest) = (self.lower(build)?, self.lower(probe)?, all(rest));
        if self.width.is_cluster() && !is_dealt && shape(kind).build != Alone::None {
            probe = probe.merge();
        }
        let spread_of = |probe: &Flow| match &probe.spread {
            Spread::Hashed(_) if shape(kind).build == Alone::None => probe.spread.clone(),
            _ => Spread::Anyhow,
        };
        if is_nested {
            let (build_schema, probe_schema) = (build.schema(), probe.schema());
            let filter = rest.map(|condition| filter(&condition, &build_schema, &probe_schema)).transpose()?;
            let name = |slot: &Slot| if Some(slot) == mark.as_ref() { MARK.to_owned() } else { slot.name().to_owned() };
            let names: Vec<String> = slots.iter().map(name).collect();
            let joined = Positions::of(&build_join_schema(&build_schema, &probe_schema, &kind).0);
            let projection = Some(names.iter().map(|name| joined.get(name)).try_collect()?);
            let spread = spread_of(&probe);
            let join =
                NestedLoopJoinExec::try_new(build.merge().exec, probe.pass(pausing).exec, filter, &kind, projection);
            let flow = Flow::new(join.skep()?, spread).pause();
            return flow.select(slots.iter().map(Slot::name).zip(names.iter().map(String::as_str)));
        }

        let (build, build_keys) = build.computing(keys.iter().map(|(key, _)| *key))?;
        let (probe, probe_keys) = probe.computing(keys.iter().map(|(_, key)| *key))?;
        let [build, probe] =
            if is_dealt { deal([build, probe], [&build_keys, &probe_keys], width)? } else { [build, probe] };
        let meeting = match is_dealt {
            true => Meeting::Dealt,
            false if self.width.is_cluster() && probe.partitions() > 1 => {
                self.filters += 1;
                Meeting::Broadcast(self.filters - 1)
            }
            false => Meeting::Whole,
        };
        let spread = spread_of(&probe);
        let both = Schema::new([build.schema().fields().to_vec(), probe.schema().fields().to_vec()].concat());
        let positions = Positions::of(&both);
        let position =
            |slot: &Slot| if Some(slot) == mark.as_ref() { Ok(Join::MARK) } else { positions.get(slot.name()) };
        let join = Join {
            kind: shape(kind),
            filters: filters.into_iter().map(|(key, id)| (build_keys[key], id)).collect(),
            keys: build_keys.into_iter().zip(probe_keys).collect(),
            null_safe,
            condition: rest.map(|rest| condition(&rest, &both, &positions)).transpose()?,
            output: slots.iter().map(position).try_collect()?,
            meeting,
        };
        let field = |(slot, index): (&Slot, &usize)| {
            both.fields().get(*index).map_or(slot.field(), |it| Field::clone(it).with_nullable(true))
        };
        let schema = Arc::new(Schema::new(Vec::from_iter(slots.iter().zip(&join.output).map(field))));
        Ok(Flow { exec: OperatorExec::plan(Operator::Join(join), vec![build.exec, probe.exec], schema), spread })
    }
}

/// Brings the rows of both sides that have equal keys into partitions of one number. A side that has been dealt out by
/// some of its keys already stays as it is, and the other follows it.
fn deal(sides: [Flow; 2], keys: [&[usize]; 2], width: usize) -> Result<[Flow; 2]> {
    let names = [0, 1].map(|side| {
        let schema = sides[side].schema();
        Vec::from_iter(keys[side].iter().map(|key| schema.field(*key).name().clone()))
    });
    let settled = [1, 0].into_iter().find_map(|side| {
        let Spread::Hashed(own) = &sides[side].spread else { return None };
        let chosen = own.iter().map(|name| names[side].iter().position(|key| key == name)).collect::<Option<_>>()?;
        (2 * sides[side].partitions() >= width).then(|| (chosen, sides[side].partitions()))
    });
    let (chosen, width): (Vec<usize>, _) = settled.unwrap_or(((0..keys[0].len()).collect(), width));
    let dealt = |side: usize| {
        let (flow, names) = (sides[side].clone(), Vec::from_iter(chosen.iter().map(|key| names[side][*key].clone())));
        let spread = Spread::Hashed(names.clone());
        if flow.spread == spread && flow.partitions() == width {
            return Ok(flow);
        }
        let flow = flow.hash(&Vec::from_iter(names.iter().map(String::as_str)), width)?;
        // The name of a computed key is used again, for other values.
        Ok(if names.iter().any(|name| name.starts_with(COMPUTED)) { flow } else { Flow { spread, ..flow } })
    };
    Ok([dealt(0)?, dealt(1)?])
}

/// The left side is the one that is built.
fn shape(kind: JoinType) -> Kind {
    use Alone::*;
    let (pairs, build, probe) = match kind {
        JoinType::Inner => (true, None, None),
        JoinType::Left => (true, Unmatched, None),
        JoinType::Right => (true, None, Unmatched),
        JoinType::Full => (true, Unmatched, Unmatched),
        JoinType::LeftSemi => (false, Matched, None),
        JoinType::RightSemi => (false, None, Matched),
        JoinType::LeftAnti => (false, Unmatched, None),
        JoinType::RightAnti => (false, None, Unmatched),
        JoinType::LeftMark => (false, Marked, None),
        JoinType::RightMark => (false, None, Marked),
    };
    Kind { pairs, build, probe }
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
