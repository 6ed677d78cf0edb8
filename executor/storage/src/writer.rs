//! One file, written by many threads.
//!
//! Each thread has a [`PartWriter`], which encodes and compresses a chunk of its own: a row group, or a block of
//! lines. Only appending the finished chunk takes the file's lock.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use parking_lot::Mutex;
use skep_functions::arrow_type;
use skep_schemas::statistics::FileStatistics;
use skep_schemas::{Error, Result};

use crate::statistics::Summary;
use crate::{BATCH_ROWS, Layout};

/// A batch of very long values is encoded in steps of about this size, so that no page or block outgrows its format.
const STEP_BYTES: usize = 256 << 20;

/// A format's side of a file.
pub(crate) trait Sink: Send + Sync {
    fn encoder(self: Arc<Self>) -> Box<dyn Encoder>;
    fn finish(&self) -> Result<()>;
}

/// A format's side of one thread's chunk.
pub(crate) trait Encoder: Send {
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;
    fn buffered_bytes(&self) -> usize;
    fn is_full(&self) -> bool;
    /// Appends the chunk to the file, and says what was in it.
    fn flush(&mut self) -> Result<Summary>;
}

#[derive(Clone)]
pub struct FileWriter(Arc<Shared>);

struct Shared {
    sink: Arc<dyn Sink>,
    types: Vec<DataType>,
    digest: u64,
    summary: Mutex<Summary>,
}

impl FileWriter {
    pub(crate) fn new(layout: &Layout, sink: Arc<dyn Sink>) -> Self {
        let types: Vec<_> = layout.columns().iter().map(|column| arrow_type(&column.ty)).collect();
        let summary = Mutex::new(Summary::new(types.len()));
        Self(Arc::new(Shared { sink, types, digest: layout.digest(), summary }))
    }

    pub fn part(&self) -> PartWriter {
        PartWriter { encoder: self.0.sink.clone().encoder(), file: self.0.clone(), pending: false }
    }

    /// Ends the file, after every part has been flushed. It does not sync.
    pub fn finish(&self) -> Result<FileStatistics> {
        self.0.sink.finish()?;
        Ok(self.0.summary.lock().clone().finish(self.0.digest))
    }
}

/// One thread's share of a file. Its rows stay in order.
pub struct PartWriter {
    encoder: Box<dyn Encoder>,
    file: Arc<Shared>,
    pending: bool,
}

impl PartWriter {
    /// Takes rows with the layout's columns, by position, and flushes whenever a chunk is full.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let given = || batch.columns().iter().map(|array| array.data_type());
        if given().len() != self.file.types.len() || !given().zip(&self.file.types).all(|(a, b)| a.equals_datatype(b)) {
            return Err(Error::internal(format!("a file of {:?} was given {}", self.file.types, batch.schema())));
        }
        let rows = batch.num_rows();
        let step = rows.div_ceil(1 + batch.get_array_memory_size() / STEP_BYTES).clamp(1, BATCH_ROWS);
        for start in (0..rows).step_by(step) {
            if rows == step {
                self.encoder.write(batch)?;
            } else {
                self.encoder.write(&batch.slice(start, step.min(rows - start)))?;
            }
            self.pending = true;
            if self.encoder.is_full() {
                self.flush()?;
            }
        }
        Ok(())
    }

    pub fn buffered_bytes(&self) -> usize {
        self.encoder.buffered_bytes()
    }

    pub fn flush(&mut self) -> Result<()> {
        if std::mem::take(&mut self.pending) {
            let summary = self.encoder.flush()?;
            self.file.summary.lock().merge(summary);
        }
        Ok(())
    }
}

/// Appends to a file that it keeps open only until the next `flush`, since one insert may write thousands.
pub(crate) struct Appender {
    pub path: PathBuf,
    open: Option<File>,
}

impl Appender {
    pub fn create(path: &Path) -> Result<Self> {
        File::create(path).map_err(|cause| Error::io("create", path, cause))?;
        Ok(Self { path: path.to_owned(), open: None })
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_all(bytes).and_then(|()| self.flush()).map_err(|cause| Error::io("write", &self.path, cause))
    }
}

impl Write for Appender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.open {
            Some(file) => file.write(bytes),
            closed => closed.insert(OpenOptions::new().append(true).open(&self.path)?).write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.open = None;
        Ok(())
    }
}
