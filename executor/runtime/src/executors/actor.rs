//! The executor: an actor that holds no state, takes tasks as messages, and answers for each to the end.

use std::sync::Arc;

use actix::{Actor, Context, Handler, Message, ResponseFuture, Supervised};
use arrow::array::RecordBatch;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use futures::TryStreamExt;
use skep_operators::IntoSkep;
use skep_schemas::{Error, Result};
use tokio::runtime::Handle;
use tokio::sync::mpsc::Sender;
use tokio::task::JoinError;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::gate::Pass;

/// One partition of a plan, and all that running it takes.
pub struct Task {
    pub plan: Arc<dyn ExecutionPlan>,
    pub partition: usize,
    /// Holds the statement's memory grant.
    pub context: Arc<TaskContext>,
    pub pass: Pass,
    pub stop: CancellationToken,
    /// Gets each batch, and then `None` or an error.
    pub results: Sender<Result<Option<RecordBatch>>>,
}

impl Message for Task {
    type Result = ();
}

pub struct Executor {
    /// An arbiter is one thread, so the work itself goes here.
    pub cpu: Handle,
}

impl Actor for Executor {
    type Context = Context<Self>;
}

impl Supervised for Executor {}

impl Handler<Task> for Executor {
    type Result = ResponseFuture<()>;

    fn handle(&mut self, task: Task, _: &mut Context<Self>) -> Self::Result {
        let Task { plan, partition, context, pass, stop, results } = task;
        let rows = results.clone();
        let work = async move {
            let mut batches = plan.execute(partition, context).skep()?;
            while let Some(batch) = batches.try_next().await.skep()? {
                if batch.num_rows() > 0 && rows.send(Ok(Some(batch))).await.is_err() {
                    break;
                }
            }
            Ok(None)
        };
        let work = AbortOnDropHandle::new(self.cpu.spawn(pass.admit(work)));
        Box::pin(async move {
            let outcome = match stop.run_until_cancelled(work).await {
                Some(ended) => ended.unwrap_or_else(|cause: JoinError| Err(Error::internal(cause.to_string()))),
                None => Err(super::cancelled()),
            };
            let _ = results.send(outcome).await;
        })
    }
}
