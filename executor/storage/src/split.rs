//! What a reader is asked for: a part of a file, and the rows in it that matter.

use std::io::Read;
use std::mem::discriminant;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};
use skep_functions::arrow_type;
use skep_schemas::statistics::Bound;
use skep_schemas::{Column, Error, HiveType, Result};

use crate::{OpenFile, ROW_OFFSET, Source};

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;
pub(crate) type Offsets = Box<dyn Iterator<Item = i64> + Send>;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DataFile {
    /// Where the bytes are now.
    pub path: Source,
    /// What the user knows the file as. Its extension gives the codec, and errors quote it.
    pub name: String,
    pub size: u64,
}

impl DataFile {
    /// A file on this machine.
    pub fn local(path: &Path, name: &str) -> Result<Self> {
        let size = path.metadata().map_err(|cause| Error::io("read", path, cause))?.len();
        Ok(Self { path: Source::Local(path.to_owned()), name: name.to_owned(), size })
    }

    pub(crate) fn open(&self) -> Result<OpenFile> {
        self.path.open(self.size).map_err(|cause| self.unreadable(cause))
    }

    pub(crate) fn unreadable(&self, cause: std::io::Error) -> Error {
        Error::io("read", Path::new(&self.name), cause)
    }

    /// The first bytes, which tell formats apart.
    pub(crate) fn head(&self) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        self.open()?.stream(0..256).read_to_end(&mut head).map_err(|cause| self.unreadable(cause))?;
        Ok(head)
    }
}

/// Bytes `start..end` of a file: the lines that start there, or the row groups whose middle is there.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Split {
    pub file: DataFile,
    pub start: u64,
    pub end: u64,
}

/// Rows whose value is NULL or outside `low..=high` are not wanted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ColumnRange {
    pub column: usize,
    pub low: Option<Bound>,
    pub high: Option<Bound>,
}

impl ColumnRange {
    /// Whether some value from `least` to `most` may be wanted. A bound of another kind says nothing.
    pub(crate) fn meets(&self, least: Option<&Bound>, most: Option<&Bound>) -> bool {
        let below = |a: Option<&Bound>, b: Option<&Bound>| {
            a.zip(b).is_some_and(|(a, b)| discriminant(a) == discriminant(b) && a < b)
        };
        !below(most, self.low.as_ref()) && !below(self.high.as_ref(), least)
    }
}

/// The columns that a reader gives, each with its place in the layout.
pub(crate) struct Projection {
    pub columns: Vec<(usize, Column)>,
    schema: SchemaRef,
}

impl Projection {
    pub fn new(all: &[Column], indexes: &[usize]) -> Result<Self> {
        let offset = Column::new("block__offset__inside__file", HiveType::BigInt);
        let column = |index| if index == ROW_OFFSET { Some(&offset) } else { all.get(index) };
        let columns = indexes.iter().map(|&index| Some((index, column(index)?.clone()))).collect::<Option<Vec<_>>>();
        Ok(Self::of(columns.ok_or_else(|| Error::internal("a scan asks for a column that its table lacks"))?))
    }

    pub fn all(columns: &[Column]) -> Self {
        Self::of(columns.iter().cloned().enumerate().collect())
    }

    fn of(columns: Vec<(usize, Column)>) -> Self {
        let fields = columns.iter().map(|(_, column)| Field::new(&column.name, arrow_type(&column.ty), true));
        Self { schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())), columns }
    }

    pub fn batch(&self, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options).map_err(internal)
    }
}

/// For a library's refusal of something that this crate built.
pub(crate) fn internal(cause: impl std::fmt::Display) -> Error {
    Error::internal(cause.to_string())
}
