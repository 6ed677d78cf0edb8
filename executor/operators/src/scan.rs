//! Reads a table's files, and adds what is not in them: partition values and virtual columns.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use skep_functions::{TimeZone, arrow_type, cast_array, text_to_scalar};
use skep_schemas::partition::DEFAULT_PARTITION;
use skep_schemas::{HiveType, PartitionName};
use skep_storage::{ColumnRange, Layout, Split, Strays};

use crate::batches::Batches;
use crate::{IntoEngine, batch};

const FILES_AHEAD: usize = 16;

#[derive(Debug, Serialize, Deserialize)]
pub struct Scan {
    pub table: String,
    pub columns: Arc<Vec<(Source, HiveType)>>,
    /// For each partition of the plan, what it reads, in order.
    pub tasks: Vec<Vec<Piece>>,
    pub zone: TimeZone,
}

/// Where a column's values come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    /// The column at this position in the files; NULL in those that were written before it was added.
    Stored(usize),
    PartitionKey(usize),
    FileName,
    /// Where the row's line or row group starts in its file.
    Offset,
    /// A number that no other row of the scan has.
    RowId,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Piece {
    pub split: Split,
    pub layout: Arc<Layout>,
    pub partition: Arc<PartitionName>,
    pub ranges: Arc<Vec<ColumnRange>>,
}

enum Filler {
    Read { position: usize, conversion: Option<(HiveType, HiveType)> },
    Constant { value: ScalarValue, repeated: ArrayRef },
    Count { next: i64 },
}

/// The value of a partition key. As in Hive, that of the default partition is NULL unless the key is a STRING.
pub fn key_value(text: &str, ty: &HiveType) -> skep_schemas::Result<ScalarValue> {
    if text == DEFAULT_PARTITION && *ty != HiveType::String {
        return crate::IntoSkep::skep(ScalarValue::try_new_null(&arrow_type(ty)));
    }
    text_to_scalar(text, ty)
}

impl Scan {
    pub(crate) fn bytes(&self) -> u64 {
        self.tasks.iter().flatten().map(|piece| piece.split.end - piece.split.start).sum()
    }

    pub(crate) fn start(&self, partition: usize, schema: SchemaRef, strays: Arc<Strays>) -> Batches {
        let (columns, zone) = (self.columns.clone(), self.zone);
        let pieces =
            stream::iter((self.tasks[..partition].iter().map(Vec::len).sum()..).zip(self.tasks[partition].clone()));
        // The round trips for the next remote files are made while this one is read.
        let mut ahead =
            Vec::from_iter(self.tasks[partition].iter().skip(1).map(|piece| piece.split.file.path.clone())).into_iter();
        let pieces = pieces.enumerate().map(move |(index, piece)| {
            ahead.by_ref().take(if index == 0 { FILES_AHEAD } else { 1 }).for_each(|source| source.warm());
            piece
        });
        pieces
            .map(move |(number, piece)| piece.read(number, &columns, &schema, zone, &strays).map(stream::iter))
            .try_flatten()
            .boxed()
    }
}

impl Piece {
    fn read(
        &self,
        number: usize,
        columns: &[(Source, HiveType)],
        schema: &SchemaRef,
        zone: TimeZone,
        strays: &Arc<Strays>,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let (mut projection, mut fillers) = (Vec::new(), Vec::new());
        let stored = self.layout.columns();
        for (source, ty) in columns {
            let value = match *source {
                Source::Stored(index) if index < stored.len() => {
                    let conversion = (stored[index].ty != *ty).then(|| (stored[index].ty.clone(), ty.clone()));
                    fillers.push(Filler::Read { position: projection.len(), conversion });
                    projection.push(index);
                    continue;
                }
                Source::Offset => {
                    fillers.push(Filler::Read { position: projection.len(), conversion: None });
                    projection.push(skep_storage::ROW_OFFSET);
                    continue;
                }
                Source::RowId => {
                    fillers.push(Filler::Count { next: (number as i64) << 36 });
                    continue;
                }
                Source::Stored(_) => ScalarValue::try_new_null(&arrow_type(ty))?,
                Source::PartitionKey(index) => key_value(&self.partition.0[index], ty).engine()?,
                Source::FileName => ScalarValue::Utf8View(Some(self.split.file.name.clone())),
            };
            fillers.push(Filler::Constant { repeated: value.to_array_of_size(0)?, value });
        }
        let schema = schema.clone();
        let batches = self.layout.read(&self.split, &projection, &self.ranges, strays).engine()?;
        Ok(batches.map(move |read| {
            let read = read.engine()?;
            let columns = fillers.iter_mut().map(|filler| filler.fill(&read, &zone)).collect::<Result<_>>()?;
            batch(&schema, columns, read.num_rows())
        }))
    }
}

impl Filler {
    fn fill(&mut self, read: &RecordBatch, zone: &TimeZone) -> Result<ArrayRef> {
        match self {
            Self::Read { position, conversion: None } => Ok(read.column(*position).clone()),
            Self::Read { position, conversion: Some((from, to)) } => {
                cast_array(read.column(*position), from, to, zone).engine()
            }
            Self::Count { next } => {
                let first = std::mem::replace(next, *next + read.num_rows() as i64);
                Ok(Arc::new(Int64Array::from_iter_values(first..*next)))
            }
            Self::Constant { value, repeated } => {
                if repeated.len() < read.num_rows() {
                    *repeated = value.to_array_of_size(read.num_rows())?;
                }
                Ok(repeated.slice(0, read.num_rows()))
            }
        }
    }
}

impl fmt::Display for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = self.bytes();
        write!(f, "{}, {} columns, {bytes} bytes, {} tasks", self.table, self.columns.len(), self.tasks.len())
    }
}
