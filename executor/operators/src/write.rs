//! Writes rows into staged files: one for each partition and bucket, however many cores feed it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{AsArray, BinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Int32Type, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::common::runtime::JoinSet;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skep_functions::scalar_to_text;
use skep_schemas::catalog::FileId;
use skep_schemas::partition::DEFAULT_PARTITION;
use skep_schemas::statistics::FileStatistics;
use skep_schemas::{Error, HiveType, settings};
use skep_storage::{FileWriter, Layout, PartWriter};

use crate::batches::{BATCH_ROWS, Batches, Held};
use crate::codec::malformed;
use crate::groups::{Groups, arrange};
use crate::{Execution, IntoEngine, batch};

/// Rows of several files are held until there are this many, so that each file gets them in runs.
const ROUTED_ROWS: usize = 8 * BATCH_ROWS;
/// What one input partition may hold encoded but unwritten.
const BUFFERED_BYTES: usize = 96 << 20;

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
}

impl Written {
    pub fn schema() -> SchemaRef {
        Arc::new(Schema::new(vec![Field::new("written", DataType::Binary, true)]))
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
    pub(crate) fn start(&self, input: &Arc<dyn ExecutionPlan>, context: &Arc<TaskContext>) -> Result<Batches> {
        let files = Arc::new(Files {
            write: self.clone(),
            directory: Execution::of(context)?.scratch.clone(),
            open: Mutex::default(),
        });
        let mut feeders = JoinSet::new();
        for partition in 0..input.properties().partitioning.partition_count() {
            feeders.spawn(feed(input.execute(partition, context.clone())?, files.clone()));
        }
        let written = async move {
            while let Some(fed) = feeders.join_next().await {
                fed.map_err(|cause| DataFusionError::ExecutionJoin(Box::new(cause)))??;
            }
            let bytes = postcard::to_stdvec(&files.finish().engine()?).map_err(malformed)?;
            batch(&Written::schema(), vec![Arc::new(BinaryArray::from_vec(vec![&bytes]))], 1)
        };
        Ok(stream::once(written).boxed())
    }
}

impl Files {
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
            let error = Error::limit(format!("the insert writes more than {} partitions", write.max_partitions));
            return Err(error.hint(format!("raise {}", settings::MAX_DYNAMIC_PARTITIONS.key))).engine();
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

    fn finish(&self) -> skep_schemas::Result<Written> {
        let mut files = Vec::new();
        for (values, numbered) in std::mem::take(&mut *self.open.lock()) {
            for (number, (path, file)) in numbered {
                files.push(WrittenFile { values: values.clone(), number, path, statistics: file.finish()? });
            }
        }
        Ok(Written { destination: self.write.destination, files })
    }
}

async fn feed(mut input: SendableRecordBatchStream, files: Arc<Files>) -> Result<()> {
    let stored = files.write.layout.columns().len();
    let keys: Vec<usize> = (stored..input.schema().fields().len()).collect();
    let mut groups = Groups::new(&input.schema(), &keys)?;
    let mut router = Router::default();
    let stored: Vec<usize> = (0..stored).collect();
    while let Some(batch) = input.try_next().await? {
        let targets = groups.number(&batch)?;
        // Groups need not be numbered in the order of their rows, so a part may be missing for a while.
        for (row, &target) in targets.iter().enumerate() {
            if router.parts.get(target).is_none_or(Option::is_none) {
                router.parts.resize_with(router.parts.len().max(target + 1), || None);
                router.parts[target] = Some(files.of(&batch, row)?.part());
            }
        }
        router.add(batch.project(&stored)?, targets)?;
    }
    router.route()?;
    router.parts.iter_mut().flatten().try_for_each(PartWriter::flush).engine()
}

/// Hands the rows of one input partition to its parts of the files.
#[derive(Default)]
struct Router {
    parts: Vec<Option<PartWriter>>,
    held: Held,
    /// The part of each held row.
    targets: Vec<u32>,
    buffered: usize,
}

impl Router {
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
        if let Some(part) = &mut self.parts[target] {
            self.buffered -= part.buffered_bytes();
            part.write(batch).engine()?;
            self.buffered += part.buffered_bytes();
        }
        if self.buffered > BUFFERED_BYTES {
            let mut parts: Vec<_> = self.parts.iter_mut().flatten().collect();
            parts.sort_by_cached_key(|part| part.buffered_bytes());
            while self.buffered > BUFFERED_BYTES / 2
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
