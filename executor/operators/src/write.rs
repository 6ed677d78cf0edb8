//! Writes rows into staged files: one for each partition and bucket, however many cores feed it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{AsArray, BinaryArray, BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, not};
use arrow::datatypes::{DataType, Field, Int32Type, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::common::runtime::JoinSet;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skep_functions::scalar_to_text;
use skep_schemas::catalog::{FileId, Location};
use skep_schemas::partition::DEFAULT_PARTITION;
use skep_schemas::statistics::FileStatistics;
use skep_schemas::{Error, HiveType, settings};
use skep_storage::{FileWriter, Layout, PartWriter, Stamp};

use crate::batches::{BATCH_ROWS, Batches, Held};
use crate::codec::malformed;
use crate::groups::{Groups, arrange};
use crate::outlet::pause;
use crate::spill::Pile;
use crate::task::{Allowance, Task};
use crate::{IntoEngine, batch};

/// Rows of several files are held until there are this many, so that each file gets them in runs.
const ROUTED_ROWS: usize = 8 * BATCH_ROWS;
/// What one input partition may hold encoded but unwritten.
const BUFFERED_BYTES: usize = 96 << 20;
/// An input partition encodes the rows of so many files as they come. Those of the others wait in a pile, and are encoded
/// a file at a time, so that neither memory nor the number of row groups grows with the files.
const OPEN_PARTS: usize = 128;

/// The input has the layout's columns, then the dynamic partition values, then, if `numbered`, the file's number.
/// The output is one row that [`Written::decode`] reads.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Write {
    /// Tells the destinations of a multi-insert apart.
    pub destination: usize,
    pub layout: Layout,
    pub dynamic: Vec<HiveType>,
    pub numbered: bool,
    pub max_partitions: usize,
    /// Whether each task of a cluster writes files of its own, and gives a row.
    pub is_apart: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Written {
    pub destination: usize,
    /// In order of partition and number.
    pub files: Vec<WrittenFile>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct WrittenFile {
    /// The dynamic partition values.
    pub values: Vec<String>,
    /// The bucket, or the reducer of DISTRIBUTE BY.
    pub number: u32,
    pub path: PathBuf,
    pub statistics: FileStatistics,
    /// Set if an executor has put it on HDFS or S3 instead.
    pub sent: Option<(Location, Stamp)>,
}

impl Written {
    pub fn schema() -> SchemaRef {
        Arc::new(Schema::new(vec![Field::new("written", DataType::Binary, true)]))
    }

    pub fn encode(&self) -> Result<RecordBatch> {
        let bytes = postcard::to_vec(self).map_err(malformed)?;
        batch(&Self::schema(), vec![Arc::new(BinaryArray::from_vec(vec![&bytes]))], 1)
    }

    pub fn decode(batch: &RecordBatch) -> Result<Self> {
        postcard::from_bytes(batch.column(0).as_binary::<i32>().value(0)).map_err(malformed)
    }
}

type Numbered = BTreeMap<u32, (PathBuf, FileWriter)>;

/// The files of one attempt, by partition and number.
struct Files {
    write: Write,
    directory: PathBuf,
    open: Mutex<BTreeMap<Vec<String>, Numbered>>,
}

impl Write {
    pub(crate) fn start(&self, input: &Arc<dyn ExecutionPlan>, task: &Task) -> Result<Batches> {
        let files =
            Arc::new(Files { write: self.clone(), directory: task.execution.output.clone(), open: Mutex::default() });
        let mut feeders = JoinSet::new();
        let inputs = task.open_all(input)?;
        let task = task.among(inputs.len());
        for input in inputs {
            feeders.spawn(task.timed(feed(input, files.clone(), task.clone())));
        }
        let written = async move {
            while let Some(fed) = feeders.join_next().await {
                fed.map_err(|cause| DataFusionError::ExecutionJoin(Box::new(cause)))??;
            }
            files.finish().engine()?.encode()
        };
        Ok(stream::once(written).boxed())
    }
}

pub fn too_many_partitions(most: usize) -> Error {
    let error = Error::limit(format!("the insert writes more than {most} partitions"));
    error.hint(format!("raise {}", settings::MAX_DYNAMIC_PARTITIONS.key))
}

impl Files {
    fn too_many<T>(&self) -> Result<T> {
        Err(too_many_partitions(self.write.max_partitions)).engine()
    }

    /// The file that `row` belongs in.
    fn of(&self, batch: &RecordBatch, row: usize) -> Result<FileWriter> {
        let write = &self.write;
        let keys = &batch.columns()[write.layout.columns().len()..];
        let mut values = Vec::new();
        for (column, ty) in keys.iter().zip(&write.dynamic) {
            let text = scalar_to_text(&ScalarValue::try_from_array(column, row)?, ty).engine()?;
            values.push(text.filter(|text| !text.is_empty()).unwrap_or_else(|| DEFAULT_PARTITION.to_owned()));
        }
        let number = keys.get(write.dynamic.len()).map_or(0, |numbers| numbers.as_primitive::<Int32Type>().value(row));

        let mut open = self.open.lock();
        if !write.dynamic.is_empty() && open.len() >= write.max_partitions && !open.contains_key(&values) {
            return self.too_many();
        }
        let numbered = open.entry(values).or_default();
        if let Some((_, file)) = numbered.get(&(number as u32)) {
            return Ok(file.clone());
        }
        let path = self.directory.join(FileId::generate().to_string());
        let file = write.layout.create(&path).engine()?;
        numbered.insert(number as u32, (path, file.clone()));
        Ok(file)
    }

    /// Encodes the rows of one file after another.
    async fn write_each(&self, batches: Vec<RecordBatch>, keys: &[usize], stored: &[usize]) -> Result<()> {
        let Some(schema) = batches.first().map(RecordBatch::schema) else { return Ok(()) };
        let (mut groups, mut held, mut targets, mut files) =
            (Groups::new(&schema, keys)?, Held::default(), Vec::new(), Vec::new());
        for rows in batches {
            targets.extend(groups.number(&rows)?.iter().map(|&target| target as u32));
            for row in groups.last().1 {
                files.push(self.of(&rows, *row as usize)?);
            }
            held.push(rows);
        }
        let (schema, (order, starts)) = (Arc::new(schema.project(stored)?), arrange(&targets, files.len()));
        for (file, bounds) in files.iter().zip(starts.windows(2)) {
            let mut part = file.part();
            for rows in order[bounds[0] as usize..bounds[1] as usize].chunks(BATCH_ROWS) {
                part.write(&batch(&schema, held.take(stored, rows)?, rows.len())?).engine()?;
                pause().await;
            }
            part.flush().engine()?;
        }
        Ok(())
    }

    fn finish(&self) -> skep_schemas::Result<Written> {
        let mut files = Vec::new();
        for (values, numbered) in std::mem::take(&mut *self.open.lock()) {
            for (number, (path, file)) in numbered {
                let statistics = file.finish()?;
                files.push(WrittenFile { values: values.clone(), number, path, statistics, sent: None });
            }
        }
        Ok(Written { destination: self.write.destination, files })
    }
}

async fn feed(mut input: SendableRecordBatchStream, files: Arc<Files>, task: Task) -> Result<()> {
    let (schema, stored) = (input.schema(), files.write.layout.columns().len());
    let (keys, stored) = (Vec::from_iter(stored..schema.fields().len()), Vec::from_iter(0..stored));
    let (mut groups, mut pile) = (Groups::new(&schema, &keys)?, Pile::new(&task, &keys, 12, 0));
    let mut router = Router::new(&task);
    while let Some(mut batch) = input.try_next().await? {
        let known = router.parts.len();
        let mut targets = Cow::from(groups.number(&batch)?);
        if targets.iter().any(|target| *target >= OPEN_PARTS) {
            let waits = BooleanArray::from_iter(targets.iter().map(|target| *target >= OPEN_PARTS));
            pile.push(&filter_record_batch(&batch, &waits)?).await?;
            batch = filter_record_batch(&batch, &not(&waits)?)?;
            targets.to_mut().retain(|target| *target < OPEN_PARTS);
        }
        for (row, &target) in targets.iter().enumerate().filter(|(_, target)| **target >= known) {
            if target == router.parts.len() {
                router.parts.push(files.of(&batch, row)?.part());
            }
        }
        router.add(batch.project(&stored)?, &targets)?;
        // So many are too many, even if some values name the same partition. There is no need to wait for all the rows.
        if !files.write.dynamic.is_empty()
            && !files.write.numbered
            && groups.count() > files.write.max_partitions.saturating_mul(4).max(OPEN_PARTS)
        {
            return files.too_many();
        }
    }
    router.finish()?;
    if !pile.has_spilled() {
        return files.write_each(pile.take_held(), &keys, &stored).await;
    }
    for bucket in pile.into_buckets().await? {
        let (mut some, mut bytes, allowance) = (Vec::new(), 0, task.allowance());
        for (index, piece) in bucket.iter().enumerate() {
            some.push(piece.read()?);
            bytes += piece.bytes;
            if index + 1 == bucket.len() || !allowance.covers(bytes) {
                files.write_each(std::mem::take(&mut some), &keys, &stored).await?;
                bytes = 0;
            }
        }
    }
    Ok(())
}

/// Hands the rows of one input partition to its parts of the files.
struct Router {
    parts: Vec<PartWriter>,
    held: Held,
    /// The part of each held row.
    targets: Vec<u32>,
    buffered: usize,
    allowance: Allowance,
}

impl Router {
    fn new(task: &Task) -> Self {
        Self { parts: Vec::new(), held: Held::default(), targets: Vec::new(), buffered: 0, allowance: task.allowance() }
    }

    fn finish(mut self) -> Result<()> {
        self.route()?;
        self.parts.iter_mut().try_for_each(PartWriter::flush).engine()
    }
    fn add(&mut self, batch: RecordBatch, targets: &[usize]) -> Result<()> {
        let runs: Vec<&[usize]> = targets.chunk_by(PartialEq::eq).take(5).collect();
        if runs.len() < 5 {
            self.route()?;
            let mut start = 0;
            for run in runs {
                self.write(run[0], &batch.slice(start, run.len()))?;
                start += run.len();
            }
            return Ok(());
        }
        self.targets.extend(targets.iter().map(|&target| target as u32));
        self.held.push(batch);
        if self.targets.len() >= ROUTED_ROWS { self.route() } else { Ok(()) }
    }

    fn route(&mut self) -> Result<()> {
        let held = std::mem::take(&mut self.held);
        let Some(schema) = held.batches().first().map(RecordBatch::schema) else { return Ok(()) };
        let columns: Vec<usize> = (0..schema.fields().len()).collect();
        let (order, starts) = arrange(&std::mem::take(&mut self.targets), self.parts.len());
        for (target, bounds) in starts.windows(2).enumerate() {
            for rows in order[bounds[0] as usize..bounds[1] as usize].chunks(BATCH_ROWS) {
                self.write(target, &batch(&schema, held.take(&columns, rows)?, rows.len())?)?;
            }
        }
        Ok(())
    }

    fn write(&mut self, target: usize, batch: &RecordBatch) -> Result<()> {
        let part = &mut self.parts[target];
        self.buffered -= part.buffered_bytes();
        part.write(batch).engine()?;
        self.buffered += part.buffered_bytes();
        if self.buffered > BUFFERED_BYTES || !self.allowance.covers(self.buffered) {
            let (mut parts, half) = (Vec::from_iter(&mut self.parts), self.buffered / 2);
            parts.sort_by_cached_key(|part| part.buffered_bytes());
            while self.buffered > half
                && let Some(largest) = parts.pop()
            {
                self.buffered -= largest.buffered_bytes();
                largest.flush().engine()?;
                self.buffered += largest.buffered_bytes();
            }
        }
        Ok(())
    }
}
