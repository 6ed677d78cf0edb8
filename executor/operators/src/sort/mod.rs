//! A stable sort. Rows that do not fit in memory go to disk in sorted runs, which DataFusion merges.

mod keys;
mod steps;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::SortOptions;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, UnboundedMemoryPool};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::sorts::streaming_merge::StreamingMergeBuilder;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

pub(crate) use self::keys::{SortKeys, converter, padded};
use crate::batch;
use crate::batches::{BATCH_ROWS, Batches, Held, compact, weight};
use crate::outlet::{pause, produced};
use crate::spill::{SpillFile, Spilled, read_all};
use crate::task::Task;

/// The merge holds a piece of each run, so a piece is this small a part of what the task may hold.
const PIECES: usize = 256;
const LEAST_PIECE_ROWS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Direction {
    pub ascending: bool,
    pub nulls_first: bool,
}

impl Direction {
    pub const ASCENDING: Self = Self { ascending: true, nulls_first: true };
}

impl From<Direction> for SortOptions {
    fn from(direction: Direction) -> Self {
        Self { descending: !direction.ascending, nulls_first: direction.nulls_first }
    }
}

/// Sorts each partition by itself.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sort(pub Vec<(usize, Direction)>);

impl Sort {
    /// None if there are no keys.
    pub fn ordering(&self, schema: &SchemaRef) -> Option<LexOrdering> {
        let key = |&(index, direction): &(usize, Direction)| {
            PhysicalSortExpr::new(Arc::new(Column::new(schema.field(index).name(), index)), direction.into())
        };
        LexOrdering::new(self.0.iter().map(key))
    }

    pub(crate) fn start(&self, mut input: Batches, schema: SchemaRef, task: Task) -> Batches {
        let sort = self.clone();
        produced(move |out| async move {
            let (allowance, mut held, mut bytes, mut runs) = (task.allowance(), Held::default(), 0, Vec::new());
            while let Some(rows) = input.try_next().await? {
                let rows = compact(&rows, 16 << 10)?;
                bytes += weight(&rows) + SortKeys::BYTES * rows.num_rows();
                held.push(rows);
                if !allowance.covers(bytes) {
                    runs.push(sort.run(std::mem::take(&mut held), bytes, &schema, &task).await?);
                    bytes = 0;
                }
            }
            drop(input);
            if runs.is_empty() {
                for rows in sort.sorted(&held, &schema, BATCH_ROWS).await? {
                    out.send(rows?).await?;
                }
                return Ok(());
            }
            runs.push(sort.run(held, bytes, &schema, &task).await?);
            let mut merged = sort.merge(runs, &schema)?;
            while let Some(rows) = merged.try_next().await? {
                out.send(rows).await?;
            }
            Ok(())
        })
    }

    async fn sorted(
        &self,
        held: &Held,
        schema: &SchemaRef,
        step: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let (mut rows, columns) = (Vec::from_iter(0..held.len() as u32), Vec::from_iter(0..schema.fields().len()));
        SortKeys::of(schema, held.batches(), &self.0).await?.sort(&mut rows, &[0, held.len() as u32]).await;
        Ok((0..rows.len()).step_by(step).map(move |start| {
            let rows = &rows[start..rows.len().min(start + step)];
            batch(schema, held.take(&columns, rows)?, rows.len())
        }))
    }

    async fn run(&self, held: Held, bytes: usize, schema: &SchemaRef, task: &Task) -> Result<Vec<Spilled>> {
        let step = task.allowance().most / PIECES / (bytes / held.len().max(1)).max(1);
        let mut run = Vec::new();
        let file = SpillFile::of(task)?;
        for rows in self.sorted(&held, schema, step.clamp(LEAST_PIECE_ROWS, BATCH_ROWS)).await? {
            run.push(file.put(&rows?)?);
            pause().await;
        }
        Ok(run)
    }

    /// It has the memory that the task held for the last run.
    fn merge(&self, runs: Vec<Vec<Spilled>>, schema: &SchemaRef) -> Result<Batches> {
        let stream = |run| Box::pin(RecordBatchStreamAdapter::new(schema.clone(), read_all(run))) as _;
        let (ordering, pool) = (self.ordering(schema), Arc::new(UnboundedMemoryPool::default()) as Arc<dyn MemoryPool>);
        let merge = StreamingMergeBuilder::new()
            .with_streams(runs.into_iter().map(stream).collect())
            .with_schema(schema.clone())
            .with_metrics(BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0))
            .with_batch_size(BATCH_ROWS)
            .with_round_robin_tie_breaker(false)
            .with_reservation(MemoryConsumer::new("merge").register(&pool));
        Ok(ordering.iter().fold(merge, |merge, ordering| merge.with_expressions(ordering)).build()?.boxed())
    }
}
