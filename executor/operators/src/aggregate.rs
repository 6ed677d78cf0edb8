//! GROUP BY: Skep's numbering of keys, with DataFusion's accumulators.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::error::Result;

use datafusion::logical_expr::{AggregateUDF, EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{GroupsAccumulatorAdapter, PhysicalExpr};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use crate::batch;
use crate::batches::{BATCH_ROWS, Batches, compact, pick, weight, whole_runs};
use crate::groups::Groups;
use crate::outlet::{Outlet, pause, produced};
use crate::spill::{DEEPEST, Pile, read_all};
use crate::task::{Allowance, Task};

/// A first step gives up once it has seen so many rows, if most of them began a group.
const TRIAL_ROWS: usize = 100_000;
/// A first step whose new rows mostly fall in new groups, as sorted rows do, passes its groups on at this many, so
/// that its table stays in the cache.
const CACHED_GROUPS: usize = 32_768;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// From rows to results.
    Whole,
    /// From rows to states, of which a group can have several.
    First,
    /// From states to fewer states.
    Middle,
    /// From states to results.
    Last,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Call {
    #[serde(with = "crate::codec::aggregate")]
    pub function: Arc<AggregateUDF>,
    pub name: String,
    pub arguments: Vec<usize>,
    /// The column that says which rows count.
    pub filter: Option<usize>,
}

/// Gives the keys, and then each call's result or state. Groups come in order of first appearance, unless it spills.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Aggregate {
    pub step: Step,
    /// That of the rows, to which `keys` and `calls` refer, also where the input has states.
    #[serde(with = "crate::codec::schema")]
    pub rows: SchemaRef,
    pub keys: Vec<usize>,
    pub calls: Vec<Call>,
    /// Whether the planner expects each group to have many rows, however the first ones look.
    pub reduces: bool,
    /// A column of the rows that has small numbers, equal only where the keys are, or NULL.
    pub aliases: Option<usize>,
    /// Some of the keys, if the rows come in runs by those. A whole step then gives its groups a few runs at a time.
    pub runs: Vec<usize>,
}

struct Run {
    aggregate: Aggregate,
    functions: Vec<Arc<AggregateFunctionExpr>>,
    states: SchemaRef,
    schema: SchemaRef,
    task: Task,
}

/// The groups so far.
struct Table {
    groups: Groups,
    /// Their keys, in order.
    keys: Vec<RecordBatch>,
    key_bytes: usize,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    rows: usize,
    /// In a first step, the rows that fell in a group that was not among the latest.
    revisits: usize,
    /// How many rows it had when its size was last taken, which can cost a look at every group.
    weighed: usize,
}

impl Aggregate {
    fn functions(&self) -> Result<Vec<Arc<AggregateFunctionExpr>>> {
        let column =
            |&index: &usize| Arc::new(Column::new(self.rows.field(index).name(), index)) as Arc<dyn PhysicalExpr>;
        let function = |call: &Call| {
            let builder = AggregateExprBuilder::new(call.function.clone(), call.arguments.iter().map(column).collect());
            builder.schema(self.rows.clone()).alias(&call.name).build().map(Arc::new)
        };
        self.calls.iter().map(function).collect()
    }

    pub fn schema(&self) -> Result<SchemaRef> {
        self.schema_of(&self.functions()?, matches!(self.step, Step::First | Step::Middle))
    }

    fn schema_of(&self, functions: &[Arc<AggregateFunctionExpr>], of_states: bool) -> Result<SchemaRef> {
        let mut fields = Vec::from_iter(self.keys.iter().map(|&index| self.rows.fields()[index].clone()));
        for function in functions {
            fields.extend(if of_states { function.state_fields()? } else { vec![function.field()] });
        }
        Ok(Arc::new(Schema::new(Vec::from_iter(fields.iter().map(|field| Field::clone(field).with_nullable(true))))))
    }

    pub(crate) fn start(&self, input: Batches, schema: SchemaRef, task: Task) -> Result<Batches> {
        let functions = self.functions()?;
        let run = Run { states: self.schema_of(&functions, true)?, aggregate: self.clone(), functions, schema, task };
        Ok(produced(move |out| async move {
            match run.aggregate.step {
                step @ (Step::First | Step::Middle) => run.reduce(input, step == Step::Middle, &out).await,
                step => run.finish(input, step == Step::Last, 0, &out).await,
            }
        }))
    }
}

/// An aggregate over columns of these types.
pub fn bind_aggregate(function: &Arc<AggregateUDF>, types: Vec<DataType>) -> Result<Arc<AggregateFunctionExpr>> {
    let fields: Vec<_> = types.into_iter().map(|ty| Field::new("argument", ty, true)).collect();
    let columns = (0..fields.len()).map(|index| Arc::new(Column::new("argument", index)) as Arc<dyn PhysicalExpr>);
    let builder = AggregateExprBuilder::new(function.clone(), columns.collect());
    Ok(Arc::new(builder.schema(Arc::new(Schema::new(fields))).alias(function.name()).build()?))
}

pub(crate) fn accumulator(function: &Arc<AggregateFunctionExpr>) -> Result<Box<dyn GroupsAccumulator>> {
    if function.groups_accumulator_supported() {
        return function.create_groups_accumulator();
    }
    let function = function.clone();
    Ok(Box::new(GroupsAccumulatorAdapter::new(move || function.create_accumulator())))
}

impl Run {
    fn table(&self) -> Result<Table> {
        let (groups, accumulators) = (
            Groups::new(&self.aggregate.rows, &self.aggregate.keys)?,
            self.functions.iter().map(accumulator).collect::<Result<_>>()?,
        );
        Ok(Table { groups, keys: Vec::new(), key_bytes: 0, accumulators, rows: 0, revisits: 0, weighed: 0 })
    }

    fn state_keys(&self) -> Vec<usize> {
        (0..self.aggregate.keys.len()).collect()
    }

    fn add(&self, table: &mut Table, input: &RecordBatch, are_states: bool) -> Result<()> {
        let keys = input.project(&if are_states { self.state_keys() } else { self.aggregate.keys.clone() })?;
        let aliases = self.aggregate.aliases.filter(|_| !are_states).map(|index| input.column(index));
        table.groups.number_aliased(keys.columns(), input.num_rows(), aliases)?;
        let ((numbers, firsts), count) = (table.groups.last(), table.groups.count());
        if !firsts.is_empty() {
            let new = if firsts.len() == numbers.len() {
                keys
            } else {
                take_record_batch(&keys, &UInt32Array::from(firsts.to_vec()))?
            };
            let new = compact(&new, 0)?;
            table.key_bytes += weight(&new);
            table.keys.push(new);
        }
        let mut states = &input.columns()[if are_states { self.aggregate.keys.len() } else { 0 }..];
        for ((accumulator, call), function) in
            table.accumulators.iter_mut().zip(&self.aggregate.calls).zip(&self.functions)
        {
            if are_states {
                let own;
                (own, states) = states.split_at(function.state_fields()?.len());
                accumulator.merge_batch(own, numbers, count)?;
            } else {
                accumulator.update_batch(&pick(input, &call.arguments), numbers, filter(call, input), count)?;
            }
        }
        table.rows += input.num_rows();
        Ok(())
    }

    fn emit(&self, table: Table, of_states: bool) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let (Table { keys, accumulators, groups, .. }, mut values) = (table, Vec::new());
        drop(groups);
        for mut accumulator in accumulators.into_iter().filter(|_| !keys.is_empty()) {
            values.extend(if of_states {
                accumulator.state(EmitTo::All)?
            } else {
                vec![accumulator.evaluate(EmitTo::All)?]
            });
        }
        let (schema, mut done) = (if of_states { &self.states } else { &self.schema }.clone(), 0);
        Ok(keys.into_iter().map(move |keys| {
            let (start, rows) = (done, keys.num_rows());
            done += rows;
            let values = values.iter().map(|values: &ArrayRef| values.slice(start, rows));
            batch(&schema, keys.columns().iter().cloned().chain(values).collect(), rows)
        }))
    }

    async fn send(&self, table: Table, of_states: bool, out: &Outlet) -> Result<()> {
        for batch in self.emit(table, of_states)? {
            out.send(batch?).await?;
        }
        Ok(())
    }

    async fn reduce(&self, mut input: Batches, are_states: bool, out: &Outlet) -> Result<()> {
        let (mut table, allowance) = (self.table()?, self.task.allowance());
        while let Some(rows) = input.try_next().await? {
            table.groups.make_room(rows.num_rows()).await;
            self.add(&mut table, &rows, are_states)?;
            let ((numbers, firsts), count) = (table.groups.last(), table.groups.count());
            let is_futile = !self.aggregate.reduces && table.rows >= TRIAL_ROWS && 5 * count > 4 * table.rows;
            table.revisits += numbers.iter().filter(|number| **number + 2 * firsts.len() < count).count();
            let is_local = count >= CACHED_GROUPS && 3 * count < 2 * table.rows && 20 * table.revisits < table.rows;
            if is_futile || is_local || !table.fits(&allowance) {
                self.send(std::mem::replace(&mut table, self.table()?), true, out).await?;
                allowance.release();
            }
            while is_futile && let Some(rows) = input.try_next().await? {
                if are_states {
                    out.send(batch(&self.states, rows.columns().to_vec(), rows.num_rows())?).await?;
                    continue;
                }
                let mut columns = pick(&rows, &self.aggregate.keys);
                for (accumulator, call) in table.accumulators.iter().zip(&self.aggregate.calls) {
                    columns.extend(accumulator.convert_to_state(&pick(&rows, &call.arguments), filter(call, &rows))?);
                }
                out.send(batch(&self.states, columns, rows.num_rows())?).await?;
            }
            if is_futile {
                return Ok(());
            }
        }
        self.send(table, true, out).await
    }

    /// Groups that do not fit go to buckets as states, and each bucket is then finished by itself.
    async fn finish(&self, mut input: Batches, are_states: bool, depth: u64, out: &Outlet) -> Result<()> {
        let (mut table, allowance) = (self.table()?, self.task.allowance());
        let mut pile = Pile::new(&self.task, &self.state_keys(), 0, depth);
        while let Some(mut rows) = input.try_next().await? {
            if !are_states
                && !pile.has_spilled()
                && let Some(whole) = whole_runs(&mut rows, &self.aggregate.runs)?
            {
                self.add(&mut table, &whole, false)?;
                self.send(std::mem::replace(&mut table, self.table()?), false, out).await?;
            }
            if are_states && pile.has_spilled() {
                pile.push(&rows).await?;
                continue;
            }
            table.groups.make_room(rows.num_rows()).await;
            self.add(&mut table, &rows, are_states)?;
            if table.fits(&allowance) {
            } else if depth < DEEPEST && table.groups.count() > 1 {
                self.spill(std::mem::replace(&mut table, self.table()?), &mut pile).await?;
                allowance.release();
            } else {
                allowance.insist(table.bytes())?;
            }
        }
        drop(input);
        if !pile.has_spilled() {
            return self.send(table, false, out).await;
        }
        self.spill(table, &mut pile).await?;
        drop(allowance);
        for bucket in pile.into_buckets().await?.into_iter().filter(|bucket| !bucket.is_empty()) {
            Box::pin(self.finish(read_all(bucket), true, depth + 1, out)).await?;
        }
        Ok(())
    }

    async fn spill(&self, table: Table, pile: &mut Pile) -> Result<()> {
        pile.spill().await?;
        for states in self.emit(table, true)? {
            pile.push(&states?).await?;
            pause().await;
        }
        Ok(())
    }
}

impl Table {
    fn bytes(&self) -> usize {
        self.groups.bytes()
            + self.key_bytes
            + self.accumulators.iter().map(|accumulator| accumulator.size()).sum::<usize>()
    }

    fn fits(&mut self, allowance: &Allowance) -> bool {
        if self.rows - self.weighed < (self.groups.count() / 16).min(16 * BATCH_ROWS) {
            return true;
        }
        self.weighed = self.rows;
        allowance.covers(self.bytes())
    }
}

fn filter<'a>(call: &Call, rows: &'a RecordBatch) -> Option<&'a BooleanArray> {
    call.filter.map(|index| rows.column(index).as_boolean()).filter(|counts| counts.true_count() < counts.len())
}

impl std::fmt::Display for Aggregate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let keys = Vec::from_iter(self.keys.iter().map(|index| self.rows.field(*index).name().as_str()));
        let calls = Vec::from_iter(self.calls.iter().map(|call| call.name.as_str()));
        write!(
            f,
            "{}, by [{}], [{}]",
            format!("{:?} step", self.step).to_lowercase(),
            keys.join(", "),
            calls.join(", ")
        )
    }
}
