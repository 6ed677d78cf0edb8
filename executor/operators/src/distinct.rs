//! DISTINCT inside aggregates.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use futures::StreamExt;
use serde::{Deserialize, Serialize};

use crate::batch;
use crate::batches::Batches;
use crate::groups::Groups;
use crate::pairs::{Pairs, RUN};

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
    pairs: Pairs,
}

impl Seen {
    fn mark(&mut self, input: &RecordBatch, groups: &[usize]) -> Result<ArrayRef> {
        let integers = match self.columns.as_slice() {
            [only] => input.column(*only).as_primitive_opt::<Int64Type>(),
            _ => None,
        };
        let (values, nulls): (ScalarBuffer<i64>, _) = match integers {
            Some(integers) => (integers.values().clone(), integers.nulls()),
            None => (self.values.number(input)?.iter().map(|&number| number as i64).collect(), None),
        };
        let flags = BooleanBuffer::collect_bool(groups.len(), |row| {
            if row % RUN == 0 {
                self.pairs.prepare(groups[row..].iter().copied().zip(values[row..].iter().copied()).take(RUN));
            }
            // Aggregates skip NULLs, so none needs to be flagged.
            nulls.is_none_or(|nulls| nulls.is_valid(row)) && self.pairs.insert(groups[row], values[row])
        });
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
            Ok(Seen { columns: set.clone(), values: Groups::new(&schema, set)?, pairs: Pairs::default() })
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
            let held: usize = sets.iter().map(|set| set.values.bytes() + set.pairs.bytes()).sum();
            memory.try_resize(held + groups.bytes())?;
            batch(&schema, columns, input.num_rows())
        });
        Ok(marked.boxed())
    }
}
