//! Repeats each row once for each grouping set, so that a plain aggregate can follow.

use std::sync::Arc;

use arrow::array::{Int64Array, new_null_array};
use arrow::datatypes::SchemaRef;
use datafusion::execution::SendableRecordBatchStream;
use serde::{Deserialize, Serialize};

use crate::batch;
use crate::batches::{Batches, flat_map, pick};

/// Gives the `keep` columns, the keys with NULL for those outside the set, and the set's `GROUPING__ID`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Expand {
    pub keep: Vec<usize>,
    pub keys: Vec<usize>,
    /// The id of each set: a bit for each key that it leaves out, the last key's lowest.
    pub sets: Vec<i64>,
}

impl Expand {
    pub(crate) fn start(&self, input: SendableRecordBatchStream, schema: SchemaRef) -> Batches {
        let Self { keep, keys, sets } = self.clone();
        flat_map(input, move |input| {
            let (kept, keys, rows, schema) =
                (pick(&input, &keep), pick(&input, &keys), input.num_rows(), schema.clone());
            Ok(sets.clone().into_iter().map(move |id| {
                let mut columns = kept.clone();
                columns.extend(keys.iter().enumerate().map(|(index, key)| match id >> (keys.len() - 1 - index) & 1 {
                    0 => key.clone(),
                    _ => new_null_array(key.data_type(), rows),
                }));
                columns.push(Arc::new(Int64Array::from_value(id, rows)));
                batch(&schema, columns, rows)
            }))
        })
    }
}
