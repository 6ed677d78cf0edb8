//! Window functions.
//!
//! Rows are brought together by hashing their partition keys, and only then sorted, one window partition at a time:
//! that is far cheaper than one sort of everything when partitions are many and small. Every function then works
//! on whole columns in that order.

mod aggregates;
mod frames;
mod functions;
mod leaders;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{SortOptions, filter};
use arrow::datatypes::{Int32Type, SchemaRef};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::AggregateUDF;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

pub use aggregates::bind_aggregate;
pub use frames::{Bound, Frame};

use crate::batch;
use crate::batches::{BATCH_ROWS, Batches, Held};
use crate::groups::{Groups, arrange};
use crate::outlet::{Outlet, produced};
use crate::spill::{DEEPEST, Pile, read_all};

/// Gives the `keep` columns, then one for each call. All rows of a window partition must be in one input partition.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Window {
    pub keep: Vec<usize>,
    pub partition_by: Vec<usize>,
    pub order_by: Vec<(usize, Direction)>,
    pub calls: Vec<(Function, Vec<usize>)>,
    /// Gives only the rows whose result of this call, a rank, is at most this much.
    pub top: Option<(usize, i32)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Direction {
    pub ascending: bool,
    pub nulls_first: bool,
}

impl From<Direction> for SortOptions {
    fn from(direction: Direction) -> Self {
        Self { descending: !direction.ascending, nulls_first: direction.nulls_first }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Function {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile(u32),
    /// The first argument so many rows on (LEAD) or back (LAG); past the partition's end, the second.
    Shift(i64),
    /// FIRST_VALUE or LAST_VALUE.
    Edge {
        last: bool,
        skip_nulls: bool,
        frame: Frame,
    },
    Aggregate {
        #[serde(with = "crate::codec::aggregate")]
        function: Arc<AggregateUDF>,
        distinct: bool,
        frame: Frame,
    },
}

impl Function {
    fn frame(&self) -> Option<&Frame> {
        match self {
            Self::Edge { frame, .. } | Self::Aggregate { frame, .. } => Some(frame),
            _ => None,
        }
    }
}

/// The rows in window order. A position counts rows in that order.
struct Ordered {
    /// The input row at each position.
    rows: UInt32Array,
    /// The position at which each partition starts, and last the number of rows.
    starts: Vec<u32>,
    /// The sort keys of the input rows.
    keys: Option<Rows>,
}

impl Ordered {
    fn partitions(&self) -> impl Iterator<Item = Range<usize>> {
        self.starts.windows(2).map(|bounds| bounds[0] as usize..bounds[1] as usize)
    }

    /// The runs of a partition whose sort keys are equal.
    fn peers(&self, partition: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let equal =
            |a: &u32, b: &u32| self.keys.as_ref().is_none_or(|keys| keys.row(*a as usize) == keys.row(*b as usize));
        self.rows.values()[partition.clone()].chunk_by(equal).scan(partition.start, |start, run| {
            *start += run.len();
            Some(*start - run.len()..*start)
        })
    }
}

struct Task {
    /// Of the input.
    rows: SchemaRef,
    schema: SchemaRef,
    context: Arc<TaskContext>,
    tasks: usize,
    out: Outlet,
}

impl Window {
    fn converter(&self, schema: &SchemaRef) -> Result<RowConverter> {
        let field = |&(index, direction): &(usize, Direction)| {
            SortField::new_with_options(schema.field(index).data_type().clone(), direction.into())
        };
        Ok(RowConverter::new(self.order_by.iter().map(field).collect())?)
    }

    pub(crate) fn start(
        &self,
        input: Batches,
        rows: SchemaRef,
        schema: SchemaRef,
        context: Arc<TaskContext>,
        tasks: usize,
    ) -> Batches {
        let window = self.clone();
        produced(move |out| async move { window.run(input, &Task { rows, schema, context, tasks, out }, 0).await })
    }

    /// Rows that do not fit go to buckets by their partition keys, and each bucket is then done by itself.
    async fn run(&self, mut input: Batches, task: &Task, depth: u64) -> Result<()> {
        let per_row = 40 + 16 * self.calls.len();
        let mut pile = Pile::new(&task.context, task.tasks, &self.partition_by, per_row, depth)?;
        if self.partition_by.is_empty() || depth == DEEPEST {
            pile.insist();
        }
        let mut leaders = self.leaders(&task.rows)?;
        while let Some(rows) = input.try_next().await? {
            pile.push(&leaders.as_mut().map_or_else(|| Ok(rows.clone()), |leaders| leaders.sift(&rows))?)?;
        }
        drop((input, leaders));
        if !pile.has_spilled() {
            let held = Some(pile.take_held()).filter(|held| !held.is_empty());
            for batch in held.map(|held| self.evaluate(held, task)).transpose()?.into_iter().flatten() {
                task.out.send(batch?).await?;
            }
            return Ok(());
        }
        for bucket in pile.into_buckets()?.into_iter().filter(|bucket| !bucket.is_empty()) {
            Box::pin(self.run(read_all(bucket), task, depth + 1)).await?;
        }
        Ok(())
    }

    fn evaluate(&self, batches: Vec<RecordBatch>, task: &Task) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let mut groups = Groups::new(&task.rows, &self.partition_by)?;
        let (mut held, mut numbers) = (Held::default(), Vec::new());
        for batch in batches {
            numbers.extend(groups.number(&batch)?.iter().map(|&number| number as u32));
            held.push(batch);
        }

        let (rows, starts) = arrange(&numbers, groups.count());
        drop((groups, numbers));
        let ordered = self.sort(&task.rows, &held, rows, starts)?;

        let in_order = |columns: &[usize]| held.take(columns, ordered.rows.values());
        let mut results = Vec::new();
        for (function, arguments) in &self.calls {
            let key = self.order_by.first().filter(|_| function.frame().is_some_and(Frame::is_measured));
            let key = key
                .map(|&(index, direction)| in_order(&[index]).map(|mut key| (key.remove(0), direction)))
                .transpose()?;
            results.push(functions::evaluate(function, &in_order(arguments)?, &ordered, key)?);
        }
        let mut rows = ordered.rows;
        if let Some((call, most)) = self.top {
            let wanted = BooleanArray::from_unary(results[call].as_primitive::<Int32Type>(), |rank| rank <= most);
            rows = filter(&rows, &wanted)?.as_primitive().clone();
            results = results.iter().map(|result| filter(result, &wanted)).collect::<Result<_, _>>()?;
        }
        let batches = (0..rows.len()).step_by(BATCH_ROWS).map(move |start| -> Result<RecordBatch> {
            let length = BATCH_ROWS.min(rows.len() - start);
            let mut columns = held.take(&self.keep, &rows.values()[start..start + length])?;
            columns.extend(results.iter().map(|result| result.slice(start, length)));
            batch(&task.schema, columns, length)
        });
        Ok(batches)
    }

    fn sort(&self, schema: &SchemaRef, held: &Held, mut rows: Vec<u32>, starts: Vec<u32>) -> Result<Ordered> {
        let mut keys = None;
        if !self.order_by.is_empty() {
            let converter = self.converter(schema)?;
            let keys = keys.insert(converter.empty_rows(rows.len(), 0));
            for batch in held.batches() {
                converter.append(
                    keys,
                    &self.order_by.iter().map(|&(index, _)| batch.column(index).clone()).collect::<Vec<_>>(),
                )?;
            }
            // Each key is looked up once, rather than for every comparison.
            let mut keyed = Vec::new();
            for bounds in starts.windows(2).filter(|bounds| bounds[1] - bounds[0] > 1) {
                let partition = &mut rows[bounds[0] as usize..bounds[1] as usize];
                keyed.clear();
                keyed.extend(partition.iter().map(|&row| {
                    let (start, rest) = split_key(keys.row(row as usize).data());
                    (start, rest, row)
                }));
                keyed.sort_unstable();
                partition.iter_mut().zip(&keyed).for_each(|(row, (.., sorted))| *row = *sorted);
            }
        }
        Ok(Ordered { rows: rows.into(), starts, keys })
    }
}

/// A sort key's first bytes as a number, which orders as they do, and the rest.
fn split_key(key: &[u8]) -> (u128, &[u8]) {
    let ((head, rest), mut start) = (key.split_at(key.len().min(16)), [0; 16]);
    start[..head.len()].copy_from_slice(head);
    (u128::from_be_bytes(start), rest)
}
