//! Operators that pass rows on unchanged, or fail the statement.

use arrow::array::AsArray;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use skep_schemas::Error;

use crate::IntoEngine;
use crate::batches::Batches;
use crate::groups::Groups;

/// Fails at the second row with the same keys.
#[derive(Debug, Serialize, Deserialize)]
pub struct Unique {
    pub keys: Vec<usize>,
    pub message: String,
}

impl Unique {
    pub(crate) fn start(&self, input: SendableRecordBatchStream) -> Result<Batches> {
        let mut groups = Groups::new(&input.schema(), &self.keys)?;
        let (message, mut rows) = (self.message.clone(), 0);
        let checked = input.map(move |input| {
            let input = input?;
            groups.number(&input)?;
            rows += input.num_rows();
            if rows > groups.count() { Err(Error::data(&message)).engine() } else { Ok(input) }
        });
        Ok(checked.boxed())
    }
}

/// Fails at the first row whose condition is false; NULL passes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Require {
    pub condition: usize,
    pub message: String,
}

impl Require {
    pub(crate) fn start(&self, input: SendableRecordBatchStream) -> Batches {
        let Self { condition, message } = self.clone();
        let checked = input.map(move |input| {
            let input = input?;
            let broken = input.column(condition).as_boolean().false_count() > 0;
            if broken { Err(Error::data(&message)).engine() } else { Ok(input) }
        });
        checked.boxed()
    }
}
