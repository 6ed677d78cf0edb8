//! One partition of one operator, as it runs: its share of the memory, and the account of what it has used.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{FutureExt, StreamExt, stream};

use crate::Execution;

/// What all the tasks of an operator have used.
#[derive(Debug, Default)]
pub(crate) struct Gauge {
    nanos: AtomicI64,
    held: AtomicUsize,
    pub peak_bytes: AtomicUsize,
    pub spilled_bytes: AtomicUsize,
    /// The files that a scan found it need not open, once its joins had their keys.
    pub skipped_files: AtomicUsize,
    pub(crate) scanned_bytes: AtomicU64,
}

impl Gauge {
    /// On all cores together, and without that of its inputs.
    pub fn time(&self) -> Duration {
        Duration::from_nanos(self.nanos.load(Relaxed).max(0) as u64)
    }

    /// Adds the time that `work` takes, or with a `sign` of -1, takes it off.
    pub(crate) fn count<T>(&self, sign: i64, work: impl FnOnce() -> T) -> T {
        let (start, result) = (Instant::now(), work());
        self.nanos.fetch_add(sign * start.elapsed().as_nanos() as i64, Relaxed);
        result
    }
}

#[derive(Clone)]
pub(crate) struct Task {
    pub context: Arc<TaskContext>,
    pub execution: Arc<Execution>,
    pub gauge: Arc<Gauge>,
    pub number: usize,
    /// How many tasks share the operator's memory.
    pub count: usize,
}

impl Task {
    pub fn among(&self, count: usize) -> Self {
        Self { count, ..self.clone() }
    }

    pub fn open(&self, input: &Arc<dyn ExecutionPlan>, partition: usize) -> Result<SendableRecordBatchStream> {
        let (mut rows, gauge) = (input.execute(partition, self.context.clone())?, self.gauge.clone());
        let rows = stream::poll_fn(move |waker| gauge.count(-1, || rows.poll_next_unpin(waker)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(input.schema(), rows)))
    }

    pub fn open_all(&self, input: &Arc<dyn ExecutionPlan>) -> Result<Vec<SendableRecordBatchStream>> {
        (0..crate::exec::partitions_of(input)).map(|partition| self.open(input, partition)).collect()
    }

    /// For work of the operator's that is spawned.
    pub fn timed<F: Future + Send + 'static>(&self, work: F) -> impl Future<Output = F::Output> + Send + use<F> {
        let (mut work, gauge) = (Box::pin(work), self.gauge.clone());
        std::future::poll_fn(move |waker| gauge.count(1, || work.poll_unpin(waker)))
    }

    pub fn allowance(&self) -> Allowance {
        let most = match self.context.memory_pool().memory_limit() {
            MemoryLimit::Finite(limit) => limit / 4 / self.count.max(1),
            _ => usize::MAX,
        };
        let memory = MemoryConsumer::new("operator").register(self.context.memory_pool());
        Allowance { memory, most, gauge: self.gauge.clone() }
    }
}

/// What one task may hold before it spills. All of an operator's tasks together get a quarter of the statement's memory,
/// since other operators hold theirs meanwhile.
pub(crate) struct Allowance {
    memory: MemoryReservation,
    pub most: usize,
    gauge: Arc<Gauge>,
}

impl Allowance {
    /// Tells whether the task may go on holding so much.
    pub fn covers(&self, bytes: usize) -> bool {
        bytes <= self.most && self.insist(bytes).is_ok()
    }

    /// For what cannot be spilled: fails if the statement has no more.
    pub fn insist(&self, bytes: usize) -> Result<()> {
        let change = bytes.wrapping_sub(self.memory.size());
        self.memory.try_resize(bytes)?;
        self.gauge.peak_bytes.fetch_max(self.gauge.held.fetch_add(change, Relaxed).wrapping_add(change), Relaxed);
        Ok(())
    }

    pub fn release(&self) {
        self.gauge.held.fetch_sub(self.memory.free(), Relaxed);
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.release();
    }
}
