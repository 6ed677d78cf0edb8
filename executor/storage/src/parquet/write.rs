//! Row groups, each encoded by one thread and appended to the shared file.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use parking_lot::Mutex;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;
use skep_schemas::{Error, HiveType, Result};

use super::WRITER_ZONE;
use super::chunk::{Chunk, Encoded};
use super::schema::schema;
use super::shred::shred;
use crate::Layout;
use crate::split::internal;
use crate::statistics::{ColumnSummary, Summary};
use crate::writer::{Appender, Encoder, Sink};

const GROUP_ROWS: u64 = 256 << 10;
const GROUP_BYTES: usize = 64 << 20;

pub struct ParquetSink {
    layout: Layout,
    schema: SchemaDescriptor,
    leaves: Vec<HiveType>,
    path: PathBuf,
    file: Mutex<SerializedFileWriter<Appender>>,
}

impl ParquetSink {
    pub fn new(layout: &Layout, file: Appender) -> Result<Self> {
        let (root, leaves) = schema(layout.columns())?;
        let schema = SchemaDescriptor::new(root.clone());
        if schema.columns().iter().any(|leaf| leaf.max_def_level() > u8::MAX.into()) {
            return Err(Error::limit("a Parquet table's types can nest 127 levels deep"));
        }
        // Timestamps are written as their wall-clock time, which is what a writer in UTC does.
        let properties = WriterProperties::builder()
            .set_created_by(format!("skep version {}", env!("CARGO_PKG_VERSION")))
            .set_key_value_metadata(Some(vec![KeyValue::new(WRITER_ZONE.to_owned(), "UTC".to_owned())]));
        let path = file.path.clone();
        let file = SerializedFileWriter::new(file, root, Arc::new(properties.build())).map_err(internal)?;
        Ok(Self { layout: layout.clone(), schema, leaves, path, file: Mutex::new(file) })
    }

    fn failure(&self, cause: ParquetError) -> Error {
        match cause {
            ParquetError::External(cause) => Error::io(
                "write",
                &self.path,
                match cause.downcast() {
                    Ok(cause) => *cause,
                    Err(cause) => std::io::Error::other(cause),
                },
            ),
            cause => internal(cause),
        }
    }

    fn append(&self, chunks: Vec<Encoded>) -> parquet::errors::Result<()> {
        let mut file = self.file.lock();
        let mut group = file.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| group.append_column(&chunk.bytes, chunk.close))?;
        group.close()?;
        Ok(file.flush()?)
    }
}

impl Sink for ParquetSink {
    fn encoder(self: Arc<Self>) -> Box<dyn Encoder> {
        Box::new(RowGroup { sink: self, chunks: Vec::new(), summary: Summary::new(0) })
    }

    fn finish(&self) -> Result<()> {
        self.file.lock().finish().map(drop).map_err(|cause| self.failure(cause))
    }
}

struct RowGroup {
    sink: Arc<ParquetSink>,
    /// One for each leaf, from the first row on.
    chunks: Vec<Chunk>,
    /// Until the flush, only of the nested columns: the chunks summarise the others as they encode them.
    summary: Summary,
}

impl Encoder for RowGroup {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let ParquetSink { layout, schema, leaves, .. } = &*self.sink;
        if self.chunks.is_empty() {
            let chunk = |(leaf, ty): (&Arc<_>, &HiveType)| Chunk::new(Arc::clone(leaf), ty.clone(), layout.codec);
            self.chunks = schema.columns().iter().zip(leaves).map(chunk).collect();
            self.summary = Summary::new(layout.columns().len());
        }
        self.summary.rows += batch.num_rows() as u64;
        let mut chunks = self.chunks.iter_mut();
        for ((array, column), summary) in batch.columns().iter().zip(layout.columns()).zip(&mut self.summary.columns) {
            let written = if column.ty.is_primitive() {
                chunks.next().map_or(Ok(()), |chunk| chunk.write_flat(array))
            } else {
                summary.add(array);
                shred(array, &column.ty)?
                    .into_iter()
                    .zip(&mut chunks)
                    .try_for_each(|(leaf, chunk)| chunk.write_leaf(leaf))
            };
            written.map_err(|cause| self.sink.failure(cause))?;
        }
        Ok(())
    }

    fn buffered_bytes(&self) -> usize {
        self.chunks.iter().map(Chunk::memory).sum()
    }

    fn is_full(&self) -> bool {
        self.summary.rows >= GROUP_ROWS || self.buffered_bytes() >= GROUP_BYTES
    }

    fn flush(&mut self) -> Result<Summary> {
        let (sink, mut summary) = (&self.sink, std::mem::replace(&mut self.summary, Summary::new(0)));
        let chunks = self.chunks.drain(..).map(|chunk| chunk.finish(summary.rows));
        let mut chunks = chunks.collect::<parquet::errors::Result<Vec<_>>>().map_err(|cause| sink.failure(cause))?;
        for (leaf, chunk) in chunks.iter_mut().enumerate() {
            let column = sink.schema.get_column_root_idx(leaf);
            if sink.layout.columns()[column].ty.is_primitive() {
                summary.columns[column] = std::mem::take::<ColumnSummary>(&mut chunk.summary);
            }
        }
        sink.append(chunks).map_err(|cause| sink.failure(cause))?;
        Ok(summary)
    }
}
