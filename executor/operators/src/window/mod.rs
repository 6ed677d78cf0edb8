//! Window functions.
//!
//! Rows are brought together by hashing their partition keys, and only then sorted, one window partition at a time:
//! that is far cheaper than one sort of everything when partitions are many and small. Every function then works
//! on whole columns in that order.

mod aggregates;
mod blocks;
mod frames;
mod functions;
mod leaders;
mod ordered;

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray};
use arrow::compute::filter;
use arrow::datatypes::{Int32Type, SchemaRef};
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::AggregateUDF;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

pub use frames::{Bound, Frame};

use self::functions::Chunk;
use self::ordered::{Ordered, run_at};
use crate::batch;
use crate::batches::{BATCH_ROWS, Batches, whole_runs};
use crate::outlet::{Outlet, produced};
use crate::sort::{Direction, SortKeys};
use crate::spill::{Pile, Spilled};
use crate::task::{Allowance, Task};

/// The calls are evaluated for about so many rows at a time.
const CHUNK_ROWS: usize = 2 * BATCH_ROWS;
/// About what a call takes for each row of a chunk.
const CALL_BYTES: usize = 48;

/// Gives the `keep` columns, then one for each call. All rows of a window partition must be in one input partition.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Window {
    pub keep: Vec<usize>,
    pub partition_by: Vec<usize>,
    pub order_by: Vec<(usize, Direction)>,
    pub calls: Vec<(Function, Vec<usize>)>,
    /// Gives only the rows whose result of this call, a rank, is at most this much.
    pub top: Option<(usize, i32)>,
    /// Some of the partition keys, if the rows come in runs by those. A few runs are then done at a time.
    pub runs: Vec<usize>,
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

impl Window {
    fn needs_peers(&self) -> bool {
        !self.order_by.is_empty() && self.calls.iter().any(|(function, _)| function.needs_peers())
    }

    pub(crate) fn start(&self, input: SendableRecordBatchStream, schema: SchemaRef, task: Task) -> Batches {
        let window = self.clone();
        produced(move |out| async move { window.run(input, &schema, &task, &out).await })
    }

    /// Rows that do not fit go to buckets by their partition keys. A bucket that still does not fit is sorted on disk.
    async fn run(
        &self,
        mut input: SendableRecordBatchStream,
        schema: &SchemaRef,
        task: &Task,
        out: &Outlet,
    ) -> Result<()> {
        let (given, new_pile) = (input.schema(), || Pile::new(task, &self.partition_by, self.row_bytes(), 0));
        let (mut pile, mut leaders) = (new_pile(), self.leaders(&given)?);
        while let Some(rows) = input.try_next().await? {
            let mut rows = leaders.as_mut().map_or_else(|| Ok(rows.clone()), |leaders| leaders.sift(&rows))?;
            if let Some(whole) = whole_runs(&mut rows, &self.runs)? {
                pile.push(&whole).await?;
                self.finish(std::mem::replace(&mut pile, new_pile()), &given, schema, task, out).await?;
            }
            pile.push(&rows).await?;
        }
        drop((input, leaders));
        self.finish(pile, &given, schema, task, out).await
    }

    /// What ordering takes for each row.
    fn row_bytes(&self) -> usize {
        16 + if self.order_by.is_empty() { 0 } else { SortKeys::BYTES }
    }

    async fn finish(
        &self,
        mut pile: Pile,
        rows: &SchemaRef,
        schema: &SchemaRef,
        task: &Task,
        out: &Outlet,
    ) -> Result<()> {
        if !pile.has_spilled() {
            return self.evaluate(Ordered::in_memory(self, rows, pile.take_held()).await?, None, schema, out).await;
        }
        for bucket in pile.into_buckets().await?.into_iter().filter(|bucket| !bucket.is_empty()) {
            let allowance = task.allowance();
            if allowance.covers(bucket.iter().map(|piece| piece.bytes + self.row_bytes() * piece.rows).sum()) {
                let batches = bucket.iter().map(Spilled::read).collect::<Result<_>>()?;
                self.evaluate(Ordered::in_memory(self, rows, batches).await?, None, schema, out).await?;
            } else {
                self.evaluate(Ordered::on_disk(self, rows, bucket, task).await?, Some(&allowance), schema, out).await?;
            }
        }
        Ok(())
    }

    /// Rows on disk come with an allowance, and their large partitions are done in parts if the calls can be.
    async fn evaluate(
        &self,
        ordered: Ordered,
        allowance: Option<&Allowance>,
        schema: &SchemaRef,
        out: &Outlet,
    ) -> Result<()> {
        let divides = allowance.is_some() && self.calls.iter().all(|(function, _)| function.is_divisible());
        let (mut carried, mut start) = (Vec::from_iter(self.calls.iter().map(|_| None)), 0);
        while start < ordered.len() {
            let [first, next] = [0, 1].map(|next| ordered.starts[run_at(&ordered.starts, start) + next] as usize);
            let (is_large, limit) = (next - first > CHUNK_ROWS, ordered.len().min(start + CHUNK_ROWS));
            let end = match (is_large, divides) {
                (true, true) => next.min(limit),
                (true, false) => next,
                (false, _) => ordered.starts[run_at(&ordered.starts, limit)] as usize,
            };
            if let Some(allowance) = allowance {
                allowance.insist(
                    ordered.index_bytes()
                        + if is_large && !divides { CALL_BYTES * self.calls.len() * (end - start) } else { 0 },
                )?;
            }
            let chunk = Chunk {
                ordered: &ordered,
                rows: start..end,
                is_part: is_large && divides,
                key: self.order_by.first().copied(),
            };
            let calls = self.calls.iter().zip(&mut carried);
            let results = calls.map(|((function, arguments), carried)| chunk.evaluate(function, arguments, carried));
            let (mut results, mut positions) = (results.collect::<Result<Vec<_>>>()?, Vec::from_iter(start..end));
            if let Some((call, most)) = self.top {
                let wanted = BooleanArray::from_unary(results[call].as_primitive::<Int32Type>(), |rank| rank <= most);
                positions = wanted.values().set_indices().map(|row| start + row).collect();
                results = results.iter().map(|result| filter(result, &wanted)).collect::<Result<_, _>>()?;
            }
            for (from, positions) in (0..).step_by(BATCH_ROWS).zip(positions.chunks(BATCH_ROWS)) {
                let mut columns = ordered.take(&self.keep, positions.iter().copied())?;
                columns.extend(results.iter().map(|result| result.slice(from, positions.len())));
                out.send(batch(schema, columns, positions.len())?).await?;
            }
            start = end;
        }
        Ok(())
    }
}
