//! Window functions.
//!
//! Rows are brought together by hashing their partition keys, and only then sorted, one window partition at a time:
//! that is far cheaper than one sort of everything when partitions are many and small. Every function then works
//! on whole columns in that order.

mod aggregates;
mod frames;
mod functions;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{SortOptions, filter};
use arrow::datatypes::{Int32Type, SchemaRef};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::AggregateUDF;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

pub use aggregates::bind_aggregate;
pub use frames::{Bound, Frame};

use crate::batch;
use crate::batches::{BATCH_ROWS, Batches, Held};
use crate::groups::{Groups, arrange};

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

impl Window {
    pub(crate) fn start(&self, input: SendableRecordBatchStream, schema: SchemaRef, context: &TaskContext) -> Batches {
        let (window, memory) = (self.clone(), MemoryConsumer::new("Window").register(context.memory_pool()));
        stream::once(window.run(input, schema, memory)).try_flatten().boxed()
    }

    async fn run(
        self,
        mut input: SendableRecordBatchStream,
        schema: SchemaRef,
        memory: MemoryReservation,
    ) -> Result<Batches> {
        let mut groups = Groups::new(&input.schema(), &self.partition_by)?;
        let (mut held, mut numbers) = (Held::default(), Vec::new());
        while let Some(batch) = input.try_next().await? {
            memory.try_grow(get_record_batch_memory_size(&batch))?;
            numbers.extend(groups.number(&batch)?.iter().map(|&number| number as u32));
            held.push(batch);
        }
        if numbers.is_empty() {
            return Ok(stream::empty().boxed());
        }
        let (rows, starts) = arrange(&numbers, groups.count());
        drop((groups, numbers));
        let ordered = self.sort(&input.schema(), &held, rows, starts)?;
        drop(input);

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
            let _accounted = &memory;
            let length = BATCH_ROWS.min(rows.len() - start);
            let mut columns = held.take(&self.keep, &rows.values()[start..start + length])?;
            columns.extend(results.iter().map(|result| result.slice(start, length)));
            batch(&schema, columns.into_iter().map(detach).collect(), length)
        });
        Ok(stream::iter(batches).boxed())
    }

    fn sort(&self, schema: &SchemaRef, held: &Held, mut rows: Vec<u32>, starts: Vec<u32>) -> Result<Ordered> {
        let mut keys = None;
        if !self.order_by.is_empty() {
            let field = |&(index, direction): &(usize, Direction)| {
                SortField::new_with_options(schema.field(index).data_type().clone(), direction.into())
            };
            let converter = RowConverter::new(self.order_by.iter().map(field).collect())?;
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
                    let (key, mut prefix) = (keys.row(row as usize).data(), [0; 16]);
                    let (head, tail) = key.split_at(key.len().min(prefix.len()));
                    prefix[..head.len()].copy_from_slice(head);
                    (u128::from_be_bytes(prefix), tail, row)
                }));
                keyed.sort_unstable();
                partition.iter_mut().zip(&keyed).for_each(|(row, (.., sorted))| *row = *sorted);
            }
        }
        Ok(Ordered { rows: rows.into(), starts, keys })
    }
}

/// Copies out the strings of a column, which would otherwise keep, and be accounted as, those of the whole input.
fn detach(column: ArrayRef) -> ArrayRef {
    match column.as_string_view_opt() {
        Some(strings) if !strings.data_buffers().is_empty() => Arc::new(strings.gc()),
        _ => column,
    }
}
