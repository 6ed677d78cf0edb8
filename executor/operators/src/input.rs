//! Reads the rows that an earlier stage of a plan has left, on a cluster.

use std::ops::Range;

use arrow::datatypes::SchemaRef;
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use futures::StreamExt;
use serde::{Deserialize, Serialize};

use crate::batch;
use crate::batches::{Batches, pick};
use crate::task::Task;

/// Where the stages' rows come from.
pub trait Shuffle: Send + Sync {
    /// Those partitions of a stage's output, one after another.
    fn read(&self, stage: usize, partitions: Range<usize>, schema: SchemaRef) -> Batches;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Input {
    pub stage: usize,
    /// For each of its own partitions, those of the stage that it reads.
    pub partitions: Vec<Range<usize>>,
    #[serde(with = "crate::codec::schema")]
    pub stored: SchemaRef,
    /// Those of the stored columns that it gives.
    pub columns: Vec<usize>,
}

impl Input {
    pub(crate) fn start(&self, schema: SchemaRef, task: &Task) -> Result<Batches> {
        let shuffle = task.execution.shuffle.as_ref().ok_or_else(|| internal_datafusion_err!("a stage has not run"))?;
        let rows = shuffle.read(self.stage, self.partitions[task.number].clone(), self.stored.clone());
        let columns = self.columns.clone();
        Ok(rows.map(move |rows| rows.and_then(|rows| batch(&schema, pick(&rows, &columns), rows.num_rows()))).boxed())
    }
}
