//! Building batches, and streams of them.

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::interleave;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use hashbrown::HashMap;
pub(crate) use skep_storage::BATCH_ROWS;

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// A batch that knows its length even if it has no columns.
pub fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

pub(crate) fn pick(batch: &RecordBatch, columns: &[usize]) -> Vec<ArrayRef> {
    columns.iter().map(|&index| batch.column(index).clone()).collect()
}

/// Batches whose rows are numbered through, to be taken in any order. Joining them first would double the memory.
#[derive(Default)]
pub(crate) struct Held {
    batches: Vec<RecordBatch>,
    /// The number of each batch's first row.
    firsts: Vec<u32>,
    /// The batch of each row.
    places: Vec<u32>,
}

impl Held {
    pub fn push(&mut self, batch: RecordBatch) {
        self.firsts.push(self.places.len() as u32);
        self.places.resize(self.places.len() + batch.num_rows(), self.batches.len() as u32);
        self.batches.push(batch);
    }

    pub fn batches(&self) -> &[RecordBatch] {
        &self.batches
    }

    pub fn take(&self, columns: &[usize], rows: &[u32]) -> Result<Vec<ArrayRef>> {
        // Only the batches that have one of the rows are handed on, so the cost does not grow with all that is held.
        let (mut used, mut numbers, mut latest) = (Vec::new(), HashMap::new(), (u32::MAX, 0));
        let locate = |&row: &u32| {
            let place = self.places[row as usize];
            if place != latest.0 {
                let number = *numbers.entry(place).or_insert(used.len());
                used.extend((number == used.len()).then(|| &self.batches[place as usize]));
                latest = (place, number);
            }
            (latest.1, (row - self.firsts[place as usize]) as usize)
        };
        let rows: Vec<_> = if columns.is_empty() { Vec::new() } else { rows.iter().map(locate).collect() };
        let column = |&index: &usize| {
            Ok(interleave(&used.iter().map(|batch| batch.column(index).as_ref()).collect::<Vec<_>>(), &rows)?)
        };
        columns.iter().map(column).collect()
    }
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

pub(crate) fn cut(input: SendableRecordBatchStream, most: usize) -> Batches {
    flat_map(input, move |batch| {
        let rows = batch.num_rows();
        Ok((0..rows).step_by(most).map(move |start| Ok(batch.slice(start, most.min(rows - start)))))
    })
}
