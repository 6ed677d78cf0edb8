//! One attempt at a task: its plan runs, and Ballista's writer stores the rows for the next stage.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use ballista_core::JobId;
use ballista_core::execution_plans::sort_shuffle::{ShuffleIndex, SortShuffleConfig, get_index_path};
use ballista_core::execution_plans::{ShuffleWriterExec, SortShuffleWriterExec, create_shuffle_path};
use ballista_executor::execution_engine::{DefaultExecutionEngine, ExecutionEngine};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, Partitioning};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use skep_filesystem::side_by_side;
use skep_functions::{Copies, with_copies};
use skep_operators::write::{Written, WrittenFile};
use skep_operators::{Batches, Execution, Figures, IntoEngine, Operator, OperatorExec, compact, decode};
use skep_schemas::{Error, ErrorKind};
use tokio_util::sync::CancellationToken;

use super::job::{Session, StageBuilds};
use crate::messages::{Fault, Launch, Terms, Work};
use crate::shuffle::{Inputs, as_dealt, converted};

/// A batch is copied before it is stored if it keeps so much more than twice its own bytes alive.
const SLACK_BYTES: usize = 4 << 10;
/// What a task may hold of its rows while it deals them out.
const DEALT_BYTES: u64 = 64 << 20;

pub struct Task {
    pub session: Arc<Session>,
    pub terms: Arc<Terms>,
    pub folder: PathBuf,
    pub copies: Copies,
    pub builds: Arc<StageBuilds>,
    pub cancel: CancellationToken,
    pub memory: u64,
    pub launch: Launch,
}

impl Task {
    pub async fn run(self) -> Result<Work, Fault> {
        // Ballista's writer turns errors into text, so the plan's own is kept aside.
        let fault = Arc::new(Mutex::new(None));
        let outcome = self.attempt(fault.clone()).await;
        outcome.map_err(|error| fault.lock().take().unwrap_or_else(|| Fault::of(&error)))
    }

    async fn attempt(self, fault: Arc<Mutex<Option<Fault>>>) -> Result<Work> {
        let Self { session, terms, folder, copies, builds, cancel, memory, launch } = self;
        let Launch { number, job, stage, task, plan, hash, inputs, .. } = launch;
        let (job, scratch) = (JobId::new(job), tempfile::tempdir_in(folder)?);
        let plan = with_copies(&copies, || decode(&plan))?;
        let mut execution = Execution::new(scratch.path().to_owned());
        execution.shuffle = Some(Arc::new(Inputs { peers: session.peers.clone(), job: job.clone(), outputs: inputs }));
        execution.builds = builds.0.clone();
        let destination = match OperatorExec::operator_of(&*plan) {
            Some(Operator::Write(write)) => Some(write.destination),
            _ => None,
        };
        if destination.is_some_and(|destination| terms.remote[destination].is_none()) {
            execution.output.clone_from(&terms.folder);
        }
        let execution = Arc::new(execution);
        let context = execution.context(session.config.clone(), memory)?;

        let is_dealt = hash.is_some();
        let schema = if is_dealt { as_dealt(&plan.schema()) } else { plan.schema() };
        let stored = schema.clone();
        let rows = plan.execute(0, context.clone())?.map(move |rows| match rows? {
            rows if destination.is_some() => deliver(&rows, &terms),
            rows if is_dealt => converted(&rows, &stored),
            rows => compact(&rows, SLACK_BYTES),
        });
        let rows = until_cancelled(rows.boxed(), cancel).inspect(move |rows| {
            if let Err(error) = rows {
                fault.lock().get_or_insert(Fault::of(error));
            }
        });
        let rows = Arc::new(Rows(schema.clone(), Mutex::new(Some(rows.boxed()))));
        let rows = Arc::new(StreamingTableExec::try_new(schema, vec![rows], None, [], false, None)?);
        let writer: Arc<dyn ExecutionPlan> = match hash {
            None => Arc::new(ShuffleWriterExec::try_new(job.clone(), stage, rows, String::new())?),
            Some((keys, width)) => {
                let keys = keys.into_iter().map(|key| Arc::new(Column::new("key", key)) as _).collect();
                let config = SortShuffleConfig::new(true, session.config.batch_size());
                let config = config.with_memory_limit_per_task_bytes(DEALT_BYTES.min(memory / 8) as usize);
                let hash = Partitioning::Hash(keys, width);
                Arc::new(SortShuffleWriterExec::try_new(job.clone(), stage, rows, String::new(), hash, config)?)
            }
        };
        let (id, work) = (number as usize, session.scratch.path().to_string_lossy());
        let writer = DefaultExecutionEngine::new().create_query_stage_exec(
            job.clone(),
            stage,
            id,
            vec![task],
            writer,
            &work,
            &session.config,
        )?;
        let written = writer.execute_query_stage(id, context).await;
        execution.close();
        written.map_err(unstored).engine()?;

        let mut figures = Vec::new();
        plan.apply(|operator| Ok((figures.push(Figures::of(&**operator)), TreeNodeRecursion::Continue).1))?;
        let blocks =
            if is_dealt { blocks_of(&work, &job, stage, number).map_err(unstored).engine()? } else { Vec::new() };
        Ok(Work { figures, strays: execution.strays.seen(), blocks })
    }
}

fn blocks_of(folder: &str, job: &JobId, stage: usize, number: u64) -> Result<Vec<Range<u64>>> {
    let rows = create_shuffle_path(folder, job, stage, 0, Some(number), true)?;
    let index = ShuffleIndex::read_from_file(&get_index_path(&rows)).map_err(|cause| cause.into_datafusion())?;
    let places = (0..index.partition_count()).map(|partition| index.get_partition_range(partition));
    Ok(places.map(|(start, end)| start as u64..end as u64).collect())
}

fn unstored(cause: DataFusionError) -> Error {
    Error::new(ErrorKind::Io, format!("cannot store a task's rows: {}", cause.strip_backtrace()))
}

/// Ballista's writer runs apart from whoever awaits it, and stops only when its rows do.
fn until_cancelled(rows: Batches, cancel: CancellationToken) -> Batches {
    let rows = rows.take_until(cancel.clone().cancelled_owned());
    let end = stream::iter([cancel]).filter_map(async |cancel| {
        cancel.is_cancelled().then(|| Err(Error::cancelled("the statement was cancelled")).engine())
    });
    rows.chain(end).boxed()
}

/// Makes a write's files last: it syncs those on the shared mount, or else sends them to HDFS or S3.
fn deliver(report: &RecordBatch, terms: &Terms) -> Result<RecordBatch> {
    let mut written = Written::decode(report)?;
    let keep = |WrittenFile { path, .. }: &WrittenFile| {
        let Some(folder) = &terms.remote[written.destination] else {
            let synced = std::fs::File::open(path).and_then(|file| file.sync_all());
            return synced.map(|()| None).map_err(|cause| Error::io("sync", path, cause));
        };
        let place = folder.join(&path.file_name().unwrap_or_default().to_string_lossy());
        let (remote, to) = terms.config.reach(&place)?;
        let stamp = remote.upload(path, &to).map_err(|cause| Error::io("write", place.0.as_ref(), cause))?;
        Ok(Some((place, stamp)))
    };
    let places = side_by_side(&written.files, keep).engine()?;
    for (file, sent) in written.files.iter_mut().zip(places) {
        (file.path, file.sent) = (terms.folder.join(file.path.file_name().unwrap_or_default()), sent);
    }
    written.encode()
}

/// A stream that is under way, as the input of a plan.
struct Rows(SchemaRef, Mutex<Option<Batches>>);

impl std::fmt::Debug for Rows {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a task's rows")
    }
}

impl PartitionStream for Rows {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        Box::pin(RecordBatchStreamAdapter::new(self.0.clone(), stream::iter(self.1.lock().take()).flatten()))
    }
}
