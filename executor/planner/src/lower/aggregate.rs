//! Aggregates: in one step where a group's rows are together, and otherwise in two, with an exchange between.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use itertools::Itertools;
use skep_operators::distinct::MarkFirst;
use skep_operators::{IntoSkep, Operator};
use skep_schemas::Result;

use super::flow::{Flow, Spread};
use super::{ASCENDING, Lowering, SMALL_ROWS, physical};
use crate::expressions::names_in;
use crate::plan::{AggregateCall, Slot};

impl Lowering<'_> {
    pub(super) fn aggregate(
        &self,
        mut input: Flow,
        keys: &[Slot],
        calls: &[(Slot, AggregateCall)],
        rows: f64,
    ) -> Result<Flow> {
        let groups = self.estimates.groups(keys, rows);
        let values =
            |call: &'_ AggregateCall| call.arguments.iter().flat_map(names_in).map(str::to_owned).collect::<Vec<_>>();
        let sets: Vec<Vec<String>> =
            calls.iter().filter(|(_, call)| call.distinct).map(|(_, call)| values(call)).unique().collect();
        let flag = |set: usize| format!("first@{set}");

        if rows < SMALL_ROWS && input.partitions() == 1 {
            // Stays as it is.
        } else if let [only] = sets.as_slice()
            && !only.is_empty()
            && groups < SMALL_ROWS
            && !(input.partitions() > 1 && input.is_grouped_by(keys))
        {
            // Few groups would not share the work out evenly; the distinct values do.
            let positions = input.positions();
            input = input.hash(only.iter().map(|name| positions.column(name)).try_collect()?, self.cores)?;
        } else if !sets.is_empty() {
            input = input.group_by(keys, self.width(rows))?;
        }
        if !sets.is_empty() {
            let positions = input.positions();
            let columns = |set: &Vec<String>| set.iter().map(|name| positions.get(name)).collect::<Result<Vec<_>>>();
            let mark = MarkFirst { keys: positions.all(keys)?, sets: sets.iter().map(columns).try_collect()? };
            let all: Vec<usize> = (0..input.schema().fields().len()).collect();
            let flags = (0..sets.len()).map(|set| Field::new(flag(set), DataType::Boolean, false));
            input = input.operator(Operator::MarkFirst(mark), &all, flags);
        }

        let (schema, positions) = (input.schema(), input.positions());
        let (mut aggregates, mut filters) = (Vec::new(), Vec::new());
        for (slot, call) in calls {
            let arguments = call.arguments.iter().map(|argument| physical(argument, &schema)).try_collect()?;
            let builder = AggregateExprBuilder::new(call.function.clone(), arguments);
            aggregates.push(Arc::new(builder.schema(schema.clone()).alias(slot.name()).build().skep()?));
            let set = sets.iter().position(|set| call.distinct && *set == values(call));
            filters.push(set.map(|set| positions.column(&flag(set))).transpose()?);
        }
        let key = |key: &Slot| Ok((positions.column(key.name())?, key.name().to_owned()));
        let group_by = PhysicalGroupBy::new_single(keys.iter().map(key).collect::<Result<_>>()?);
        let step = |mode, group_by, input: Flow, spread| -> Result<Flow> {
            let exec =
                AggregateExec::try_new(mode, group_by, aggregates.clone(), filters.clone(), input.exec, schema.clone());
            Ok(Flow::new(exec.skep()?, spread))
        };

        let flow = if input.is_grouped_by(keys) {
            let mode = if input.partitions() == 1 { AggregateMode::Single } else { AggregateMode::SinglePartitioned };
            let spread = if matches!(input.spread, Spread::Hashed(_)) { input.spread.clone() } else { Spread::Anyhow };
            step(mode, group_by, input, spread)?
        } else {
            let last = group_by.as_final();
            let partial =
                step(AggregateMode::Partial, group_by, input, Spread::Anyhow)?.group_by(keys, self.width(groups))?;
            let mode = if partial.partitions() == 1 { AggregateMode::Final } else { AggregateMode::FinalPartitioned };
            let spread = partial.spread.clone();
            step(mode, last, partial, spread)?
        };
        // Hive's groups come in order of their keys, and people rely on that where a result is small enough to read.
        if groups < SMALL_ROWS && flow.partitions() == 1 {
            let sortable = keys.iter().filter(|key| !key.data_type().is_null());
            return flow.sort(&sortable.map(|key| (key.clone(), ASCENDING)).collect::<Vec<_>>(), None);
        }
        Ok(flow)
    }
}
