//! Repeats each row once for each grouping set, so that a plain aggregate can follow.

use std::sync::Arc;

use arrow::array::{Int64Array, UInt32Array, new_null_array};
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use serde::{Deserialize, Serialize};

use crate::batch;
use crate::batches::{Batches, flat_map, pick};
use crate::groups::Groups;

const MOST_ALIASES: usize = 1 << 20;

/// Gives the `keep` columns, the keys with NULL for those outside the set, and the set's `GROUPING__ID`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Expand {
    pub keep: Vec<usize>,
    pub keys: Vec<usize>,
    /// The id of each set: a bit for each key that it leaves out, the last key's lowest.
    pub sets: Vec<i64>,
    /// Whether a last column has an alias for the keys and the id together, or NULL once those would be many.
    pub gives_aliases: bool,
}

impl Expand {
    pub(crate) fn start(&self, input: SendableRecordBatchStream, schema: SchemaRef) -> Result<Batches> {
        let Self { keep, keys, sets, gives_aliases } = self.clone();
        let mut groups = gives_aliases.then(|| Groups::new(&input.schema(), &keys)).transpose()?;
        Ok(flat_map(input, move |input| {
            let (kept, keys, rows, schema) =
                (pick(&input, &keep), pick(&input, &keys), input.num_rows(), schema.clone());
            groups.take_if(|groups| (groups.count() + rows) * sets.len() > MOST_ALIASES);
            let (numbers, count) =
                (groups.as_mut().map(|it| it.number(&input).map(<[_]>::to_vec)).transpose()?, sets.len());
            Ok(sets.clone().into_iter().enumerate().map(move |(set, id)| {
                let mut columns = kept.clone();
                columns.extend(keys.iter().enumerate().map(|(index, key)| match id >> (keys.len() - 1 - index) & 1 {
                    0 => key.clone(),
                    _ => new_null_array(key.data_type(), rows),
                }));
                columns.push(Arc::new(Int64Array::from_value(id, rows)));
                let aliases =
                    |numbers: &Vec<usize>| numbers.iter().map(|number| (number * count + set) as u32).collect();
                let aliases = || Arc::new(numbers.as_ref().map_or_else(|| UInt32Array::new_null(rows), aliases)) as _;
                columns.extend(gives_aliases.then(aliases));
                batch(&schema, columns, rows)
            }))
        }))
    }
}
