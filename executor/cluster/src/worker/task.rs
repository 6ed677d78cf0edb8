//! One attempt at a task: its plan runs, and its rows are stored for the next stage.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use ballista_core::JobId;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use skep_filesystem::side_by_side;
use skep_functions::{Copies, as_task};
use skep_operators::write::{Written, WrittenFile};
use skep_operators::{Batches, Execution, Figures, IntoEngine, Operator, OperatorExec, compact, decode};
use skep_schemas::{Error, ErrorKind};
use tokio_util::sync::CancellationToken;

use super::job::{Session, StageBuilds};
use super::store::Store;
use crate::messages::{Fault, Launch, Terms, Work};
use crate::shuffle::{Inputs, as_dealt, converted};

/// A batch is copied before it is stored if it keeps so much more than twice its own bytes alive.
const SLACK_BYTES: usize = 4 << 10;

pub struct Task {
    pub session: Arc<Session>,
    pub terms: Arc<Terms>,
    pub folder: PathBuf,
    pub copies: Copies,
    pub builds: Arc<StageBuilds>,
    pub cancel: CancellationToken,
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
        let Self { session, terms, folder, copies, builds, cancel, launch } = self;
        let Launch { number, job, stage, task, plan, hash, inputs, .. } = launch;
        let (job, scratch) = (JobId::new(job), tempfile::tempdir_in(folder)?);
        let plan = as_task(task, &copies, || decode(&plan))?;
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
        // A merge holds a batch of every run, and cannot spill.
        let merges = plan.exists(|operator| Ok(operator.is::<SortPreservingMergeExec>()))?;
        let memory =
            terms.memory.unwrap_or(u64::MAX).min(session.memory) / if merges { 1 } else { session.slots() as u64 };
        let context = execution.context(session.config.clone(), memory)?;

        let is_dealt = hash.is_some();
        let schema = if is_dealt { as_dealt(&plan.schema()) } else { plan.schema() };
        let (stored, ended) = (schema.clone(), cancel.clone());
        let rows = plan.execute(0, context.clone())?.map(move |rows| match rows? {
            rows if destination.is_some() => deliver(&rows, &terms, &ended),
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
        let store = Store { session: &session, job, stage, number, context };
        let stored = match hash {
            Some(hash) => store.dealt(rows, hash, memory).await,
            None => store.whole(rows, task).await.map(|()| Vec::new()),
        };
        execution.close();
        let blocks = stored.map_err(unstored).engine()?;

        let mut figures = Vec::new();
        plan.apply(|operator| Ok((figures.push(Figures::of(&**operator)), TreeNodeRecursion::Continue).1))?;
        Ok(Work { figures, strays: execution.strays.seen(), blocks })
    }
}

fn unstored(cause: DataFusionError) -> Error {
    Error::new(ErrorKind::Io, format!("cannot store a task's rows: {}", cause.strip_backtrace()))
}

fn check(cancel: &CancellationToken) -> skep_schemas::Result<()> {
    if cancel.is_cancelled() { Err(Error::cancelled("the statement was cancelled")) } else { Ok(()) }
}

/// Ballista's writer runs apart from whoever awaits it, and stops only when its rows do.
fn until_cancelled(rows: Batches, cancel: CancellationToken) -> Batches {
    let rows = rows.take_until(cancel.clone().cancelled_owned());
    let end = stream::iter([cancel]).filter_map(async |cancel| check(&cancel).engine().err().map(Err));
    rows.chain(end).boxed()
}

/// Makes a write's files last: it syncs those on the shared mount, or else sends them to HDFS or S3.
fn deliver(report: &RecordBatch, terms: &Terms, cancel: &CancellationToken) -> Result<RecordBatch> {
    let mut written = Written::decode(report)?;
    let keep = |WrittenFile { path, .. }: &WrittenFile| {
        let Some(folder) = &terms.remote[written.destination] else {
            let synced = std::fs::File::open(path).and_then(|file| file.sync_all());
            return synced.map(|()| None).map_err(|cause| Error::io("sync", path, cause));
        };
        let place = folder.join(&path.file_name().unwrap_or_default().to_string_lossy());
        let (remote, to) = terms.config.reach(&place)?;
        check(cancel)?;
        let stamp = remote.upload(path, &to).map_err(|cause| Error::io("write", place.0.as_ref(), cause))?;
        // If the server has died, the folder may have been swept while the file was on its way.
        check(cancel).inspect_err(|_| _ = remote.remove_file(&to))?;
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
