//! Runs a plan once for several readers: the source of a multi-insert, or a CTE that is used twice.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::internal_datafusion_err;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::{Receiver, Sender, channel};

use crate::batches::{Batches, pick};
use crate::{Execution, batch};

/// One reader of a shared plan. Every reader has the plan as its input; the first to start runs it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Share {
    pub id: usize,
    pub reader: usize,
    pub readers: usize,
    pub columns: Vec<usize>,
    /// Whether the plan waits for its slowest reader. That is safe only if no reader waits for another, as the two
    /// sides of a join do; otherwise rows are kept until all have read them.
    pub paced: bool,
}

type Message = Result<Arc<(RecordBatch, MemoryReservation)>, Arc<DataFusionError>>;

struct Running {
    /// By partition, then by reader.
    receivers: Vec<Vec<Option<Receiver<Message>>>>,
    _producers: Vec<SpawnedTask<()>>,
}

#[derive(Default)]
pub(crate) struct Shares(Mutex<HashMap<usize, Arc<Mutex<Option<Running>>>>>);

impl Shares {
    pub fn close(&self) {
        let running = std::mem::take(&mut *self.0.lock());
        drop(running);
    }

    fn slot(&self, id: usize) -> Arc<Mutex<Option<Running>>> {
        match self.0.lock().entry(id) {
            Entry::Occupied(slot) => slot.get().clone(),
            Entry::Vacant(slot) => slot.insert(Arc::default()).clone(),
        }
    }
}

impl Share {
    pub(crate) fn start(
        &self,
        input: &Arc<dyn ExecutionPlan>,
        partition: usize,
        schema: SchemaRef,
        context: &Arc<TaskContext>,
    ) -> Result<Batches> {
        let slot = Execution::of(context)?.shares.slot(self.id);
        let mut slot = slot.lock();
        let running = match &mut *slot {
            Some(running) => running,
            idle => idle.insert(self.run(input, context)?),
        };
        let receiver = running.receivers[partition][self.reader].take();
        let mut receiver = receiver.ok_or_else(|| internal_datafusion_err!("a shared plan was read twice"))?;
        let columns = self.columns.clone();
        let batches = stream::poll_fn(move |task| receiver.poll_recv(task)).map(move |message| {
            let (rows, _) = &*message.map_err(DataFusionError::Shared)?;
            batch(&schema, pick(rows, &columns), rows.num_rows())
        });
        Ok(batches.boxed())
    }

    fn run(&self, input: &Arc<dyn ExecutionPlan>, context: &Arc<TaskContext>) -> Result<Running> {
        let capacity = if self.paced { 4 } else { Semaphore::MAX_PERMITS };
        let (mut receivers, mut producers) = (Vec::new(), Vec::new());
        for partition in 0..input.properties().partitioning.partition_count() {
            let channels = (0..self.readers).map(|_| channel(capacity));
            let (senders, ends): (Vec<_>, Vec<_>) = channels.map(|(sender, end)| (sender, Some(end))).unzip();
            let memory = MemoryConsumer::new("Share").register(context.memory_pool());
            producers.push(SpawnedTask::spawn(produce(input.execute(partition, context.clone())?, senders, memory)));
            receivers.push(ends);
        }
        Ok(Running { receivers, _producers: producers })
    }
}

async fn produce(mut input: SendableRecordBatchStream, readers: Vec<Sender<Message>>, memory: MemoryReservation) {
    let copy = async {
        while let Some(batch) = input.try_next().await? {
            let held = memory.new_empty();
            held.try_grow(get_record_batch_memory_size(&batch))?;
            if !send(&readers, Ok(Arc::new((batch, held)))).await {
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
async fn send(readers: &[Sender<Message>], message: Message) -> bool {
    let mut heard = false;
    for reader in readers {
        heard |= reader.send(message.clone()).await.is_ok();
    }
    heard
}
