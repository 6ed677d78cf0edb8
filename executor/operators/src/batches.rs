//! Building batches, and streams of them.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, GenericByteViewArray, ListArray, RecordBatch, RecordBatchOptions, StructArray,
    UInt32Array,
};
use arrow::compute::{interleave, partition, take};
use arrow::datatypes::{ByteViewType, DataType, SchemaRef};
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use hashbrown::HashMap;
pub(crate) use skep_storage::BATCH_ROWS;

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// A batch that knows its length even if it has no columns.
pub fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

pub(crate) fn pick(batch: &RecordBatch, columns: &[usize]) -> Vec<ArrayRef> {
    columns.iter().map(|&index| batch.column(index).clone()).collect()
}

/// For rows that come in runs with equal values in some columns: those before the last run, if there are any. It leaves
/// the last run, which the next batch may continue.
pub(crate) fn whole_runs(rows: &mut RecordBatch, columns: &[usize]) -> Result<Option<RecordBatch>> {
    if columns.is_empty() {
        return Ok(None);
    }
    let Some(last) = partition(&pick(rows, columns))?.ranges().pop().filter(|last| last.start > 0) else {
        return Ok(None);
    };
    Ok(Some(std::mem::replace(rows, rows.slice(last.start, last.len())).slice(0, last.start)))
}

/// The memory that a batch keeps alive.
pub(crate) fn weight(batch: &RecordBatch) -> usize {
    datafusion::common::utils::memory::get_record_batch_memory_size(batch)
}

/// Copies each column that keeps alive over twice the memory that it needs, and `slack` more: a few rows of a page, say.
pub fn compact(rows: &RecordBatch, slack: usize) -> Result<RecordBatch> {
    let columns = rows.columns().iter().map(|column| compact_column(column, slack));
    batch(rows.schema_ref(), columns.collect::<Result<_>>()?, rows.num_rows())
}

pub(crate) fn compact_column(column: &ArrayRef, slack: usize) -> Result<ArrayRef> {
    /// Every batch that is taken from a column copies its list of buffers.
    const MOST_BUFFERS: usize = 32;
    fn texts<T: ByteViewType>(texts: &GenericByteViewArray<T>, slack: usize) -> Option<ArrayRef> {
        let needed = || texts.total_buffer_bytes_used() + 16 * texts.len();
        let is_wasteful =
            texts.data_buffers().len() > MOST_BUFFERS || texts.get_buffer_memory_size() > 2 * needed() + slack;
        is_wasteful.then(|| Arc::new(texts.gc()) as _)
    }
    let copy = || take(column, &UInt32Array::from_iter_values(0..column.len() as u32), None);
    let compacted: Option<ArrayRef> = match column.data_type() {
        DataType::Utf8View => texts(column.as_string_view(), slack),
        DataType::BinaryView => texts(column.as_binary_view(), slack),
        DataType::List(field) => {
            let (lists, ends) = (column.as_list::<i32>(), column.as_list::<i32>().value_offsets());
            let is_slice = lists.values().len() > 2 * (ends[lists.len()] - ends[0]) as usize;
            let lists = if is_slice { copy()?.as_list().clone() } else { lists.clone() };
            let values = compact_column(lists.values(), slack)?;
            Some(Arc::new(ListArray::try_new(field.clone(), lists.offsets().clone(), values, lists.nulls().cloned())?))
        }
        DataType::Struct(fields) if !fields.is_empty() => {
            let members = column.as_struct().columns().iter().map(|member| compact_column(member, slack));
            Some(Arc::new(StructArray::try_new(
                fields.clone(),
                members.collect::<Result<_>>()?,
                column.nulls().cloned(),
            )?))
        }
        other => {
            let needed = other.primitive_width().unwrap_or(1) * column.len();
            (column.get_buffer_memory_size() > 2 * needed + slack + 128).then(copy).transpose()?
        }
    };
    Ok(compacted.unwrap_or_else(|| column.clone()))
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

    pub fn len(&self) -> usize {
        self.places.len()
    }

    pub fn batches(&self) -> &[RecordBatch] {
        &self.batches
    }

    pub fn take(&self, columns: &[usize], rows: &[u32]) -> Result<Vec<ArrayRef>> {
        let locate = |&row: &u32| {
            let place = self.places[row as usize] as usize;
            (place, (row - self.firsts[place]) as usize)
        };
        let mut rows = Vec::from_iter(rows.iter().filter(|_| !columns.is_empty()).map(locate));
        let mut used = Vec::new();
        if 4 * self.batches.len() <= rows.len() {
            used.extend(&self.batches);
        } else {
            // Only the batches that have one of the rows are handed on, so the cost does not grow with all that is held.
            let mut numbers = HashMap::new();
            for (place, _) in &mut rows {
                let number = *numbers.entry(*place).or_insert(used.len());
                used.extend((number == used.len()).then(|| &self.batches[*place]));
                *place = number;
            }
        }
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
