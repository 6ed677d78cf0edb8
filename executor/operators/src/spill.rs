//! Rows that do not fit in memory: a file of batches, and a pile that deals them out to buckets there.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::buffer::Buffer;
use arrow::compute::{concat_batches, take_arrays};
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use futures::{StreamExt, stream};

use crate::batches::{BATCH_ROWS, Batches, compact, pick, weight};
use crate::groups::{arrange, hashes};
use crate::outlet::pause;
use crate::task::{Allowance, Gauge, Task};

pub(crate) const BUCKETS: usize = 64;
/// How often a bucket may be dealt out again. What is left then is a few huge groups.
pub(crate) const DEEPEST: u64 = 2;
/// How much a pile gathers before it deals it out, so that each bucket gets a piece worth writing.
const DEALT_BYTES: usize = 8 << 20;

/// It has no name, and is gone with its last batch.
pub(crate) struct SpillFile {
    file: File,
    end: AtomicU64,
    gauge: Arc<Gauge>,
}

/// A batch on disk.
#[derive(Clone)]
pub(crate) struct Spilled {
    file: Arc<SpillFile>,
    start: u64,
    pub bytes: usize,
    pub rows: usize,
}

impl SpillFile {
    pub fn of(task: &Task) -> Result<Arc<Self>> {
        let file = tempfile::tempfile_in(&task.execution.scratch)?;
        Ok(Arc::new(Self { file, end: AtomicU64::new(0), gauge: task.gauge.clone() }))
    }

    pub fn put(self: &Arc<Self>, batch: &RecordBatch) -> Result<Spilled> {
        let batch = compact(batch, 0)?;
        let mut writer = StreamWriter::try_new(Vec::with_capacity(weight(&batch) + 4096), batch.schema_ref())?;
        writer.write(&batch)?;
        let bytes = writer.into_inner()?;
        let start = self.end.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.file.write_all_at(&bytes, start)?;
        self.gauge.spilled_bytes.fetch_add(bytes.len(), Ordering::Relaxed);
        Ok(Spilled { file: self.clone(), start, bytes: bytes.len(), rows: batch.num_rows() })
    }
}

impl Spilled {
    pub fn read(&self) -> Result<RecordBatch> {
        let mut bytes = vec![0; self.bytes];
        self.file.file.read_exact_at(&mut bytes, self.start)?;
        let batch = StreamDecoder::new().decode(&mut Buffer::from_vec(bytes))?;
        batch.ok_or_else(|| internal_datafusion_err!("a spilled batch is lost"))
    }
}

pub(crate) fn read_all(pieces: Vec<Spilled>) -> Batches {
    stream::iter(pieces).then(async |piece| (pause().await, piece.read()).1).boxed()
}

/// Holds batches while its allowance covers them, and from then on writes them to buckets by their keys.
pub(crate) struct Pile {
    keys: Vec<usize>,
    /// Chooses the hash. A bucket that is dealt out again needs another.
    depth: u64,
    task: Task,
    allowance: Allowance,
    /// Memory that the operator will need for each row, beyond the row's own.
    per_row: usize,

    held: Vec<RecordBatch>,
    bytes: usize,
    disk: Option<(Arc<SpillFile>, Vec<Vec<Spilled>>)>,
}

impl Pile {
    pub fn new(task: &Task, keys: &[usize], per_row: usize, depth: u64) -> Self {
        let (keys, allowance) = (keys.to_vec(), task.allowance());
        Self { keys, depth, task: task.clone(), allowance, per_row, held: Vec::new(), bytes: 0, disk: None }
    }

    pub fn has_spilled(&self) -> bool {
        self.disk.is_some()
    }

    pub async fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let batch = compact(batch, 16 << 10)?;
        self.bytes += weight(&batch) + self.per_row * batch.num_rows();
        self.held.extend(Some(batch).filter(|batch| batch.num_rows() > 0));

        let stays = if self.has_spilled() {
            self.bytes < DEALT_BYTES.min(self.allowance.most)
        } else {
            self.allowance.covers(self.bytes)
        };
        if stays { Ok(()) } else { self.spill().await }
    }

    /// Writes out what is held. All that follows goes to disk too.
    pub async fn spill(&mut self) -> Result<()> {
        let (file, buckets) = match &mut self.disk {
            Some(disk) => disk,
            none => none.insert((SpillFile::of(&self.task)?, vec![Vec::new(); BUCKETS])),
        };
        let mut held = std::mem::take(&mut self.held).into_iter().peekable();
        while let Some(first) = held.next() {
            let (mut bytes, mut some) = (weight(&first), vec![first]);
            while let Some(next) = held.next_if(|_| bytes < DEALT_BYTES) {
                bytes += weight(&next);
                some.push(next);
            }
            let batch = compact(&concat_batches(some[0].schema_ref(), &some)?, 0)?;
            drop(some);
            let hashes = hashes(&pick(&batch, &self.keys), batch.num_rows())?;
            let bucket = |hash: &u64| (hash >> (58 - 6 * (self.depth % 10))) as u32 % BUCKETS as u32;
            let (rows, starts) = arrange(&Vec::from_iter(hashes.iter().map(bucket)), BUCKETS);
            let rows = UInt32Array::from(rows);
            for (bucket, ends) in buckets.iter_mut().zip(starts.windows(2)) {
                for start in (ends[0] as usize..ends[1] as usize).step_by(2 * BATCH_ROWS) {
                    let length = (ends[1] as usize - start).min(2 * BATCH_ROWS);
                    // Rows may have no columns, and must keep their number.
                    let columns = take_arrays(batch.columns(), &rows.slice(start, length), None)?;
                    bucket.push(file.put(&crate::batch(batch.schema_ref(), columns, length)?)?);
                }
            }
            pause().await;
        }
        self.bytes = 0;
        self.allowance.release();
        Ok(())
    }

    /// For a pile that has not spilled. Its allowance still counts them.
    pub fn take_held(&mut self) -> Vec<RecordBatch> {
        std::mem::take(&mut self.held)
    }

    /// Each bucket has its rows in the order in which they came.
    pub async fn into_buckets(mut self) -> Result<Vec<Vec<Spilled>>> {
        self.spill().await?;
        Ok(self.disk.map(|(_, buckets)| buckets).unwrap_or_default())
    }
}
