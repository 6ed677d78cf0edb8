//! Building batches, and streams of them.

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

pub(crate) const BATCH_ROWS: usize = 8192;

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// A batch that knows its length even if it has no columns.
pub fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

pub(crate) fn pick(batch: &RecordBatch, columns: &[usize]) -> Vec<ArrayRef> {
    columns.iter().map(|&index| batch.column(index).clone()).collect()
}

/// Turns each batch into any number of others, which are made as they are asked for.
pub(crate) fn flat_map<I>(
    input: SendableRecordBatchStream,
    mut step: impl FnMut(RecordBatch) -> Result<I> + Send + 'static,
) -> Batches
where
    I: Iterator<Item = Result<RecordBatch>> + Send + 'static,
{
    input.map(move |batch| step(batch?).map(stream::iter)).try_flatten().boxed()
}
