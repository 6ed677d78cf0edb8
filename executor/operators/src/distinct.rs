//! DISTINCT inside aggregates.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use futures::StreamExt;
use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

use crate::batch;
use crate::batches::Batches;
use crate::groups::Groups;

/// Adds a flag for each set of columns: whether the row is the first of its group with those values. An aggregate
/// that takes only flagged rows is that aggregate with DISTINCT, and any number of them share one pass.
#[derive(Debug, Serialize, Deserialize)]
pub struct MarkFirst {
    pub keys: Vec<usize>,
    pub sets: Vec<Vec<usize>>,
}

struct Seen {
    columns: Vec<usize>,
    values: Groups,
    pairs: HashSet<(u32, i64)>,
}

impl Seen {
    fn mark(&mut self, input: &RecordBatch, groups: &[usize]) -> Result<ArrayRef> {
        let integers = match self.columns.as_slice() {
            [only] => input.column(*only).as_primitive_opt::<Int64Type>(),
            _ => None,
        };
        let mut first = |row: usize, value: i64| self.pairs.insert((groups[row] as u32, value));
        let flags = match integers {
            // Aggregates skip NULLs, so none needs to be flagged.
            Some(values) => {
                BooleanBuffer::collect_bool(groups.len(), |row| values.is_valid(row) && first(row, values.value(row)))
            }
            None => {
                let values = self.values.number(input)?;
                BooleanBuffer::collect_bool(groups.len(), |row| first(row, values[row] as i64))
            }
        };
        Ok(Arc::new(BooleanArray::new(flags, None)))
    }
}

impl MarkFirst {
    pub(crate) fn start(
        &self,
        input: SendableRecordBatchStream,
        schema: SchemaRef,
        context: &TaskContext,
    ) -> Result<Batches> {
        let mut groups = Groups::new(&schema, &self.keys)?;
        let seen = |set: &Vec<usize>| {
            Ok(Seen { columns: set.clone(), values: Groups::new(&schema, set)?, pairs: HashSet::new() })
        };
        let mut sets = self.sets.iter().map(seen).collect::<Result<Vec<_>>>()?;
        let memory = MemoryConsumer::new("MarkFirst").register(context.memory_pool());
        let marked = input.map(move |input| {
            let input = input?;
            let numbers = groups.number(&input)?;
            let mut columns = input.columns().to_vec();
            for set in &mut sets {
                columns.push(set.mark(&input, numbers)?);
            }
            let held: usize = sets.iter().map(|set| set.values.bytes() + set.pairs.allocation_size()).sum();
            memory.try_resize(held + groups.bytes())?;
            batch(&schema, columns, input.num_rows())
        });
        Ok(marked.boxed())
    }
}
