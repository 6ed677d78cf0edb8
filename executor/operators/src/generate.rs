//! A row for each element of a list: what lies under `explode` and `LATERAL VIEW`.

use arrow::array::{Array, AsArray, UInt32Array, UInt32Builder};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use datafusion::execution::SendableRecordBatchStream;
use serde::{Deserialize, Serialize};

use crate::batch;
use crate::batches::{BATCH_ROWS, Batches, flat_map, pick};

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
            let lists = input.column(list).as_list::<i32>().clone();
            let (mut rows, mut elements) = (Vec::new(), UInt32Builder::new());
            for (row, bounds) in lists.value_offsets().windows(2).enumerate() {
                if lists.is_valid(row) && bounds[0] < bounds[1] {
                    (bounds[0]..bounds[1]).for_each(|element| elements.append_value(element as u32));
                    rows.resize(rows.len() + (bounds[1] - bounds[0]) as usize, row as u32);
                } else if outer {
                    elements.append_null();
                    rows.push(row as u32);
                }
            }
            let (rows, elements) = (UInt32Array::from(rows), elements.finish());
            let (kept, schema) = (pick(&input, &keep), schema.clone());
            Ok((0..rows.len()).step_by(BATCH_ROWS).map(move |start| {
                let length = BATCH_ROWS.min(rows.len() - start);
                let mut columns = arrow::compute::take_arrays(&kept, &rows.slice(start, length), None)?;
                columns.push(take(lists.values(), &elements.slice(start, length), None)?);
                batch(&schema, columns, length)
            }))
        })
    }
}
