//! Runs a plan once for several readers: the source of a multi-insert, or a CTE that is used twice.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::internal_datafusion_err;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::ExecutionPlan;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::batch;
use crate::batches::{Batches, compact, pick, weight};
use crate::spill::{SpillFile, Spilled};
use crate::task::{Allowance, Task};

/// One reader of a shared plan. The first to start runs it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Share {
    pub id: usize,
    pub reader: usize,
    pub readers: usize,
    pub partitions: usize,
    pub columns: Vec<usize>,
    /// Whether the plan waits for its slowest reader. That is safe only if no reader waits for another, as the two
    /// sides of a join do; otherwise rows are kept, on disk if need be, until all have read them.
    pub paced: bool,
}

/// How many batches a paced plan may be ahead of a reader.
const LEAD: usize = 4;

enum Kept {
    Held { rows: RecordBatch, _memory: Allowance, _count: Counted },
    Spilled(Spilled),
}

/// Takes a batch's bytes off its task's total when the last reader is done with it.
struct Counted(Arc<AtomicUsize>, usize);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

type Rows = Result<Arc<Kept>, Arc<DataFusionError>>;
type Message = (Rows, Option<OwnedSemaphorePermit>);
/// A reader's room for batches. It is set only once a paced reader starts, since one under `LIMIT 0` never does.
type Room = Arc<OnceLock<Arc<Semaphore>>>;

type Reader = (UnboundedReceiver<Message>, Room);

struct Running {
    /// By partition, then by reader.
    receivers: Vec<Vec<Option<Reader>>>,
    _producers: Vec<SpawnedTask<()>>,
}

struct Shared {
    plan: Arc<dyn ExecutionPlan>,
    running: Mutex<Option<Running>>,
}

#[derive(Default)]
pub(crate) struct Shares(Mutex<Vec<Arc<Shared>>>);

impl Shares {
    /// Every root of a statement brings the same plans; those of the first to start are used.
    pub fn define(&self, plans: &[Arc<dyn ExecutionPlan>]) {
        let mut shares = self.0.lock();
        if shares.is_empty() {
            shares.extend(plans.iter().map(|plan| Arc::new(Shared { plan: plan.clone(), running: Mutex::default() })));
        }
    }

    pub fn close(&self) {
        let running = std::mem::take(&mut *self.0.lock());
        drop(running);
    }
}

impl Share {
    pub(crate) fn start(&self, schema: SchemaRef, task: &Task) -> Result<Batches> {
        let shared = task.execution.shares.0.lock().get(self.id).cloned();
        let shared = shared.ok_or_else(|| internal_datafusion_err!("a shared plan is not defined"))?;
        let mut running = shared.running.lock();
        let running = match &mut *running {
            Some(running) => running,
            idle => idle.insert(self.run(&shared.plan, task)?),
        };
        let receiver = running.receivers[task.number][self.reader].take();
        let (mut receiver, room) = receiver.ok_or_else(|| internal_datafusion_err!("a shared plan was read twice"))?;
        if self.paced {
            room.get_or_init(|| Arc::new(Semaphore::new(LEAD)));
        }
        let columns = self.columns.clone();
        let batches = stream::poll_fn(move |waker| receiver.poll_recv(waker)).map(move |(message, _room)| {
            let rows = match &*message.map_err(DataFusionError::Shared)? {
                Kept::Held { rows, .. } => rows.clone(),
                Kept::Spilled(piece) => piece.read()?,
            };
            batch(&schema, pick(&rows, &columns), rows.num_rows())
        });
        Ok(batches.boxed())
    }

    fn run(&self, input: &Arc<dyn ExecutionPlan>, task: &Task) -> Result<Running> {
        let (mut receivers, mut producers) = (Vec::new(), Vec::new());
        for rows in task.open_all(input)? {
            let channels = (0..self.readers).map(|_| (unbounded_channel(), Room::default()));
            let (senders, ends): (Vec<_>, Vec<_>) =
                channels.map(|((sender, end), room)| ((sender, room.clone()), Some((end, room)))).unzip();
            producers.push(SpawnedTask::spawn(task.timed(produce(rows, senders, task.clone()))));
            receivers.push(ends);
        }
        Ok(Running { receivers, _producers: producers })
    }
}

async fn produce(mut input: SendableRecordBatchStream, readers: Vec<(UnboundedSender<Message>, Room)>, task: Task) {
    let copy = async {
        let (total, mut file) = (Arc::new(AtomicUsize::new(0)), None);
        while let Some(batch) = input.try_next().await? {
            let (rows, held) = (compact(&batch, 1 << 20)?, task.allowance());
            let bytes = weight(&rows);
            let kept = if total.load(Ordering::Relaxed) + bytes <= held.most && held.covers(bytes) {
                total.fetch_add(bytes, Ordering::Relaxed);
                Kept::Held { rows, _memory: held, _count: Counted(total.clone(), bytes) }
            } else {
                let opened = file.take().map_or_else(|| SpillFile::of(&task), Ok)?;
                Kept::Spilled(file.insert(opened).put(&rows)?)
            };
            if !send(&readers, Ok(Arc::new(kept))).await {
                break;
            }
        }
        Ok(())
    };
    // Nobody joins this task, so a panic must reach the readers, or they would take it for the end of the rows.
    let outcome = std::panic::AssertUnwindSafe(copy).catch_unwind().await;
    if let Err(error) = outcome.unwrap_or_else(|_| Err(internal_datafusion_err!("a shared plan panicked"))) {
        send(&readers, Err(Arc::new(error))).await;
    }
}

/// Tells whether any reader is left.
async fn send(readers: &[(UnboundedSender<Message>, Room)], rows: Rows) -> bool {
    let mut heard = false;
    for (reader, room) in readers {
        let permit = match room.get() {
            Some(room) => room.clone().acquire_owned().await.ok(),
            None => None,
        };
        heard |= reader.send((rows.clone(), permit)).is_ok();
    }
    heard
}
