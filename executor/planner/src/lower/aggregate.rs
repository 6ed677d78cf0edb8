//! Aggregates: in one step where a group's rows are together, and otherwise in two, with an exchange between.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use itertools::Itertools;
use skep_operators::aggregate::{Aggregate, Call, Step};
use skep_operators::distinct::MarkFirst;
use skep_operators::expand::Expand;
use skep_operators::{IntoSkep, Operator, OperatorExec};
use skep_schemas::{Error, Result};

use super::flow::{Flow, Spread};
use skep_operators::sort::Direction;

use super::{Lowering, SMALL_ROWS, physical, runs_for};
use crate::expressions::names_in;
use crate::plan::{AggregateCall, Node, Plan, Slot};

/// The column in which DISTINCT leaves its numbers for the groups.
const ALIAS: &str = "group@";
/// That in which grouping sets leave theirs.
const SET_ALIAS: &str = "set@";

impl Lowering<'_> {
    pub(super) fn aggregate(&mut self, plan: Plan) -> Result<Flow> {
        let runs = runs_for(&plan);
        let Plan { node: Node::Aggregate { keys, calls }, mut inputs, slots, rows: groups } = plan else {
            return Err(Error::internal("an aggregate is not one"));
        };
        let flow = self.group(inputs.remove(0), &keys, &calls, groups, &runs)?;
        if flow.schema().fields().len() == slots.len() { Ok(flow) } else { flow.keep(&slots) }
    }

    /// Grouping sets with something, such as a filter, between them and their aggregate.
    pub(super) fn sets_alone(&mut self, mut plan: Plan) -> Result<Flow> {
        let input = self.lower(plan.inputs.remove(0))?;
        expand(input, &plan, false)?.keep(&plan.slots)
    }

    fn group(
        &mut self,
        mut below: Plan,
        keys: &[Slot],
        calls: &[(Slot, AggregateCall)],
        groups: f64,
        runs: &[Slot],
    ) -> Result<Flow> {
        let values =
            |call: &'_ AggregateCall| call.arguments.iter().flat_map(names_in).map(str::to_owned).collect::<Vec<_>>();
        let sets: Vec<Vec<String>> =
            calls.iter().filter(|(_, call)| call.distinct).map(|(_, call)| values(call)).unique().collect();
        let flag = |set: usize| format!("first@{set}");

        let (rows, has_sets) = (below.rows, matches!(below.node, Node::Expand { .. }));
        let travelling = if has_sets { below.inputs[0].rows } else { rows };
        let mut input = self.lower(if has_sets { below.inputs.remove(0) } else { below.take() })?;
        if sets.is_empty() || rows < SMALL_ROWS && input.partitions() == 1 {
            input = expand(input, &below, false)?;
        } else if let [only] = sets.as_slice()
            && !only.is_empty()
            && (groups < SMALL_ROWS || has_sets && groups < rows / 10.0)
            && !(input.partitions() > 1 && input.is_grouped_by(keys))
        {
            // Few groups would not share the work out evenly; the distinct values do. Rows also travel before grouping
            // sets repeat them.
            input = expand(
                input.hash(&Vec::from_iter(only.iter().map(String::as_str)), self.width.even_if_few(travelling))?,
                &below,
                true,
            )?;
        } else {
            input = expand(input, &below, false)?.group_by(keys, self.width.of(rows))?;
        }
        if !sets.is_empty() {
            let positions = input.positions();
            let columns = |set: &Vec<String>| set.iter().map(|name| positions.get(name)).collect::<Result<Vec<_>>>();
            let mark = MarkFirst {
                keys: positions.all(keys)?,
                sets: sets.iter().map(columns).try_collect()?,
                aliases: positions.find(SET_ALIAS),
            };
            let all: Vec<usize> = (0..input.schema().fields().len()).collect();
            let flags = (0..=sets.len()).map(|set| Field::new(flag(set), DataType::Boolean, false));
            input = input.operator(
                Operator::MarkFirst(mark),
                &all,
                flags.chain([Field::new(ALIAS, DataType::UInt32, true)]),
            );
        }

        let filter = |call: &AggregateCall| {
            let set = sets.iter().position(|set| call.distinct && *set == values(call)).unwrap_or(sets.len());
            (!sets.is_empty()).then(|| flag(set))
        };
        let filters = Vec::from_iter(calls.iter().map(|(_, call)| filter(call)));
        if keys.is_empty() {
            return whole(input, calls, &filters);
        }
        let (input, mut aggregate) = bind(input, keys, calls, &filters, rows / groups)?;
        // DISTINCT can hold rows back.
        aggregate.runs = input.positions().all(if sets.is_empty() { runs } else { &[] })?;
        let merges = calls.iter().any(|(_, call)| call.merges.is_some());
        let [only, first] = if merges { [Step::Last, Step::Middle] } else { [Step::Whole, Step::First] };
        let flow = match input.is_grouped_by(keys) {
            true => run(only, &aggregate, input)?,
            false => {
                run(Step::Last, &aggregate, run(first, &aggregate, input)?.group_by(keys, self.width.of(groups))?)?
            }
        };
        // Hive's groups come in order of their keys, and people rely on that where a result is small enough to read.
        if groups < SMALL_ROWS && flow.partitions() == 1 {
            let sortable = keys.iter().filter(|key| !key.data_type().is_null());
            return flow
                .sort(&sortable.map(|key| (key.clone(), Direction::ASCENDING)).collect::<Vec<_>>(), None)
                .map(Flow::pause);
        }
        Ok(flow)
    }
}

/// Repeats the rows, if `plan` is that of grouping sets. Aliases hold only until the next exchange.
fn expand(input: Flow, plan: &Plan, gives_aliases: bool) -> Result<Flow> {
    let Node::Expand { keys, sets, .. } = &plan.node else { return Ok(input) };
    let positions = input.positions();
    let keep = Vec::from_iter(plan.slots.iter().filter_map(|slot| positions.find(slot.name())));
    let keys = keys.iter().map(|(_, source)| positions.get(source.name())).try_collect()?;
    let (made, alias) = (plan.node.made(), gives_aliases.then(|| Field::new(SET_ALIAS, DataType::UInt32, true)));
    let expand = Expand { keep: keep.clone(), keys, sets: sets.clone(), gives_aliases };
    Ok(input.operator(Operator::Expand(expand), &keep, made.iter().map(Slot::field).chain(alias)))
}

pub(super) fn partial(
    input: Flow,
    keys: &[Slot],
    calls: &[(Slot, AggregateCall)],
    rows: f64,
    groups: f64,
) -> Result<Flow> {
    let (input, aggregate) = bind(input, keys, calls, &vec![None; calls.len()], rows / groups)?;
    let flow = run(Step::First, &aggregate, input)?;
    let (schema, slots) = (flow.schema(), keys.iter().chain(calls.iter().map(|(state, _)| state)));
    flow.select(slots.map(Slot::name).zip(schema.fields().iter().map(|field| field.name().as_str())))
}

/// The operator, and its input with the columns that it reads.
fn bind(
    input: Flow,
    keys: &[Slot],
    calls: &[(Slot, AggregateCall)],
    filters: &[Option<String>],
    rows_a_group: f64,
) -> Result<(Flow, Aggregate)> {
    let arguments = calls.iter().flat_map(|(_, call)| &call.arguments);
    let types = Vec::from_iter(calls.iter().flat_map(|(_, call)| &call.merges).flatten());
    let (input, rows, arguments) = if types.is_empty() {
        let (input, arguments) = input.computing(arguments)?;
        (input.clone(), input.schema(), arguments)
    } else {
        let columns = keys.iter().map(Slot::name).chain(arguments.flat_map(names_in));
        let values = types.iter().map(|ty| Field::new("value", (*ty).clone(), true));
        let rows = Arc::new(Schema::new(Vec::from_iter(keys.iter().map(Slot::field).chain(values))));
        (input.select(columns.map(|name| (name, name)))?, rows, (keys.len()..keys.len() + types.len()).collect())
    };
    let (positions, mut arguments) = (input.positions(), arguments.into_iter());
    let call = |((slot, call), filter): (&(Slot, AggregateCall), &Option<String>)| {
        Ok(Call {
            function: call.function.clone(),
            name: slot.name().to_owned(),
            arguments: arguments.by_ref().take(call.merges.as_ref().map_or(call.arguments.len(), Vec::len)).collect(),
            filter: filter.as_ref().map(|name| positions.get(name)).transpose()?,
        })
    };
    let calls = calls.iter().zip(filters).map(call).collect::<Result<_>>()?;
    let reduces = rows_a_group > 4.0 * input.partitions() as f64;
    Ok((
        input,
        Aggregate {
            step: Step::Whole,
            rows,
            keys: positions.all(keys)?,
            calls,
            reduces,
            aliases: positions.find(ALIAS),
            runs: Vec::new(),
        },
    ))
}

fn run(step: Step, aggregate: &Aggregate, input: Flow) -> Result<Flow> {
    let aggregate = Aggregate { step, ..aggregate.clone() };
    let stays = matches!((step, &input.spread), (Step::Whole | Step::Last, Spread::Hashed(_)));
    let (schema, spread) = (aggregate.schema().skep()?, if stays { input.spread } else { Spread::Anyhow });
    Ok(Flow { exec: OperatorExec::plan(Operator::Aggregate(aggregate), vec![input.exec], schema), spread })
}

/// With no keys there is nothing to number, and DataFusion's aggregate does.
fn whole(mut input: Flow, calls: &[(Slot, AggregateCall)], filters: &[Option<String>]) -> Result<Flow> {
    let (schema, positions, mut aggregates) = (input.schema(), input.positions(), Vec::new());
    for (slot, call) in calls {
        let arguments = call.arguments.iter().map(|argument| physical(argument, &schema)).try_collect()?;
        let builder = AggregateExprBuilder::new(call.function.clone(), arguments);
        aggregates.push(Arc::new(builder.schema(schema.clone()).alias(slot.name()).build().skep()?));
    }
    let filters: Vec<_> =
        filters.iter().map(|name| name.as_ref().map(|name| positions.column(name)).transpose()).try_collect()?;
    let modes: &[_] = if input.partitions() == 1 {
        &[AggregateMode::Single]
    } else {
        &[AggregateMode::Partial, AggregateMode::Final]
    };
    for &mode in modes {
        let (rows, keys) =
            (if mode == AggregateMode::Final { input.merge() } else { input }, PhysicalGroupBy::new_single(Vec::new()));
        let exec = AggregateExec::try_new(mode, keys, aggregates.clone(), filters.clone(), rows.exec, schema.clone());
        input = Flow::new(exec.skep()?, Spread::Anyhow);
    }
    Ok(input)
}
