//! Reading a batch a column at a time, so that a scan decodes the rest only for the rows that pass its conditions.

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take;
use skep_schemas::Result;

use crate::Batches;
use crate::split::{Projection, internal};

pub trait Cursor: Send {
    /// Goes to the next batch, and gives its length.
    fn advance(&mut self) -> Result<Option<usize>>;

    /// The batch's values of the projection's column at `position`: of these rows, which are in order, or of all.
    fn column(&mut self, position: usize, rows: Option<&UInt32Array>) -> Result<ArrayRef>;

    /// If the file has those values as a dictionary and a code for each, those. Batches share a dictionary.
    fn coded(&mut self, _position: usize, _rows: Option<&UInt32Array>) -> Result<Option<(ArrayRef, UInt32Array)>> {
        Ok(None)
    }
}

pub(crate) fn of_rows(array: &ArrayRef, rows: Option<&UInt32Array>) -> Result<ArrayRef> {
    rows.map_or_else(|| Ok(array.clone()), |rows| take(array, rows, None).map_err(internal))
}

/// For a format that decodes whole batches.
pub(crate) struct Whole(pub Batches, pub Option<RecordBatch>);

impl Cursor for Whole {
    fn advance(&mut self) -> Result<Option<usize>> {
        self.1 = None;
        self.1 = self.0.next().transpose()?;
        Ok(self.1.as_ref().map(RecordBatch::num_rows))
    }

    fn column(&mut self, position: usize, rows: Option<&UInt32Array>) -> Result<ArrayRef> {
        of_rows(self.1.as_ref().ok_or_else(|| internal("a cursor is at no batch"))?.column(position), rows)
    }
}

/// All that a cursor has, up to its first error.
pub(crate) fn batches(mut cursor: Box<dyn Cursor>, projection: Projection) -> Batches {
    let mut next = move || {
        let Some(rows) = cursor.advance()? else { return Ok(None) };
        let columns = (0..projection.columns.len()).map(|position| cursor.column(position, None));
        projection.batch(columns.collect::<Result<_>>()?, rows).map(Some)
    };
    let mut has_failed = false;
    Box::new(std::iter::from_fn(move || (!has_failed).then(&mut next)?.inspect_err(|_| has_failed = true).transpose()))
}
