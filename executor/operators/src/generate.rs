//! A row for each element of a list: what lies under `explode` and `LATERAL VIEW`.

use std::ops::Range;

use arrow::array::{Array, ArrayBuilder, ArrayRef, AsArray, UInt32Array, UInt32Builder};
use arrow::compute::{take, take_arrays};
use arrow::datatypes::SchemaRef;
use datafusion::execution::SendableRecordBatchStream;
use serde::{Deserialize, Serialize};

use crate::batch;
use crate::batches::{BATCH_ROWS, Batches, flat_map, pick};

/// Each output row has a copy of the lists that are kept, so a batch ends early once it has about this many elements.
const COPIED_ELEMENTS: usize = 1 << 20;

/// Gives the `keep` columns, then the element.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Generate {
    pub keep: Vec<usize>,
    pub list: usize,
    /// Whether a NULL or empty list gives one row, with a NULL element.
    pub outer: bool,
}

impl Generate {
    pub(crate) fn start(&self, input: SendableRecordBatchStream, schema: SchemaRef) -> Batches {
        let Self { keep, list, outer } = self.clone();
        flat_map(input, move |input| {
            let (lists, kept, schema) =
                (input.column(list).as_list::<i32>().clone(), pick(&input, &keep), schema.clone());
            let (mut row, mut done) = (0, 0);
            Ok(std::iter::from_fn(move || {
                let (mut rows, mut elements, mut copied) = (Vec::new(), UInt32Builder::new(), 0);
                while row < lists.len() && rows.len() < BATCH_ROWS && copied < COPIED_ELEMENTS {
                    let (first, length) = (lists.value_offsets()[row] as usize, lists.value_length(row) as usize);
                    let length = if lists.is_valid(row) { length } else { 0 };
                    let weight: usize = kept.iter().map(|column| elements_in(column, row..row + 1)).sum();
                    let count =
                        (length - done).min(BATCH_ROWS - rows.len()).min(COPIED_ELEMENTS.div_ceil(weight.max(1)));
                    (first + done..first + done + count).for_each(|element| elements.append_value(element as u32));
                    if length == 0 && outer {
                        elements.append_null();
                    }
                    rows.resize(elements.len(), row as u32);
                    copied += count * weight;
                    (row, done) = if done + count == length { (row + 1, 0) } else { (row, done + count) };
                }
                let rows = Some(UInt32Array::from(rows)).filter(|rows| !rows.is_empty())?;
                let mut build = || {
                    let mut columns = take_arrays(&kept, &rows, None)?;
                    columns.push(take(lists.values(), &elements.finish(), None)?);
                    batch(&schema, columns, rows.len())
                };
                Some(build())
            }))
        })
    }
}

/// How many list elements, at any depth, a copy of these rows would copy.
fn elements_in(column: &ArrayRef, rows: Range<usize>) -> usize {
    if let Some(lists) = column.as_list_opt::<i32>() {
        let elements = lists.value_offsets()[rows.start] as usize..lists.value_offsets()[rows.end] as usize;
        return elements.len() + elements_in(lists.values(), elements);
    }
    column
        .as_struct_opt()
        .map_or(0, |record| record.columns().iter().map(|field| elements_in(field, rows.clone())).sum())
}
