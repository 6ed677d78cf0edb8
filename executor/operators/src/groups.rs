//! Numbers the distinct values of some columns, in order of first appearance.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use datafusion::error::Result;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use crate::batches::pick;

pub(crate) struct Groups {
    columns: Vec<usize>,
    /// With no columns, all rows are in group 0.
    values: Option<Box<dyn GroupValues>>,
    numbers: Vec<usize>,
}

impl Groups {
    pub fn new(schema: &Schema, columns: &[usize]) -> Result<Self> {
        let values = match columns {
            [] => None,
            _ => Some(new_group_values(Arc::new(schema.project(columns)?), &GroupOrdering::None)?),
        };
        Ok(Self { columns: columns.to_vec(), values, numbers: Vec::new() })
    }

    /// The group of each row.
    pub fn number(&mut self, batch: &RecordBatch) -> Result<&[usize]> {
        let keys: Vec<ArrayRef> = pick(batch, &self.columns);
        match &mut self.values {
            Some(values) => values.intern(&keys, &mut self.numbers)?,
            None => self.numbers.resize(batch.num_rows(), 0),
        }
        Ok(&self.numbers)
    }

    pub fn count(&self) -> usize {
        self.values.as_ref().map_or(1, |values| values.len())
    }

    pub fn bytes(&self) -> usize {
        self.values.as_ref().map_or(0, |values| values.size())
    }
}

/// A counting sort. Gives the rows in order of their group, those of one group in their first order, and where each
/// group starts, with the number of rows as a last entry.
pub(crate) fn arrange(groups: &[u32], count: usize) -> (Vec<u32>, Vec<u32>) {
    let mut starts = vec![0u32; count + 2];
    groups.iter().for_each(|&group| starts[group as usize + 2] += 1);
    (2..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
    let mut rows = vec![0; groups.len()];
    for (row, &group) in groups.iter().enumerate() {
        let next = &mut starts[group as usize + 1];
        rows[*next as usize] = row as u32;
        *next += 1;
    }
    starts.pop();
    (rows, starts)
}
