//! A condition that an operator tests itself, on only the rows and columns that it must.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;
use serde::{Deserialize, Serialize};

use crate::batch;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Condition {
    /// The operator's columns that it reads.
    pub columns: Vec<usize>,
    /// It is over a schema of those alone.
    #[serde(with = "crate::codec::expression")]
    pub test: (SchemaRef, Arc<dyn PhysicalExpr>),
}

impl Condition {
    /// NULL does not hold.
    pub(crate) fn holds(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<BooleanBuffer> {
        let (schema, test) = &self.test;
        let results = test.evaluate(&batch(schema, columns, rows)?)?.into_array(rows)?;
        let Some(results) = results.as_boolean_opt() else { return Ok(BooleanBuffer::new_unset(rows)) };
        Ok(arrow::array::Array::nulls(results)
            .map_or_else(|| results.values().clone(), |nulls| results.values() & nulls.inner()))
    }
}
