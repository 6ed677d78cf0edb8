//! Where plans run: a pool of actors for each queue, over one runtime with a thread for each core.
//!
//! ```text
//! statement's thread --Task--> actor of its queue --spawns--> CPU runtime, through the queue's gate
//!                    <----------------------- batches ------------------------'
//! ```

mod actor;
mod gate;

use std::path::Path;
use std::sync::{Arc, LazyLock, OnceLock};

use actix::{Addr, ArbiterHandle, Supervisor, System};
use arrow::array::RecordBatch;
use datafusion::execution::TaskContext;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use parking_lot::Mutex;
use skep_operators::{Execution, IntoSkep};
use skep_schemas::{Error, ErrorKind, Result, Settings, settings};
use sysinfo::{MemoryRefreshKind, RefreshKind};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::actor::{Executor, Task};
use self::gate::{Gate, Pass, Queue};

/// How many batches a plan may be ahead of whoever takes its rows.
const BATCHES_AHEAD: usize = 4;
/// Evaluating an expression recurses as deep as it is nested.
const WORKER_STACK: usize = 256 << 20;

#[derive(Default)]
pub struct Executors {
    started: OnceLock<Result<Started>>,
}

struct Started {
    cpu: Runtime,
    system: System,
    arbiter: ArbiterHandle,
    gate: Arc<Gate>,
    pools: Mutex<Vec<Pool>>,
}

struct Pool {
    name: String,
    queue: Arc<Queue>,
    actors: Vec<Addr<Executor>>,
    next: usize,
}

impl Started {
    fn new() -> Result<Self> {
        let failed =
            |cause: &dyn std::fmt::Display| Error::new(ErrorKind::Io, format!("cannot start the executors: {cause}"));
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut cpu = Builder::new_multi_thread();
        let cpu = cpu.worker_threads(cores).thread_name("cpu").thread_stack_size(WORKER_STACK).enable_all().build();
        let cpu = cpu.map_err(|cause| failed(&cause))?;
        let (sender, started) = std::sync::mpsc::channel();
        let actors = std::thread::Builder::new().name("actors".to_owned()).spawn(move || {
            let runner = System::new();
            let _ = sender.send(System::current());
            runner.run()
        });
        actors.map_err(|cause| failed(&cause))?;
        let system = started.recv().map_err(|cause| failed(&cause))?;
        Ok(Self { cpu, arbiter: system.arbiter().clone(), system, gate: Gate::new(cores), pools: Mutex::default() })
    }

    /// The next actor of a queue. Any name is a queue, and lasts while statements use it.
    fn actor(&self, name: &str) -> (Addr<Executor>, Arc<Queue>) {
        let mut pools = self.pools.lock();
        pools.retain(|pool| pool.name == name || Arc::strong_count(&pool.queue) > 1);
        let index = pools.iter().position(|pool| pool.name == name).unwrap_or_else(|| {
            let start = |_| {
                let cpu = self.cpu.handle().clone();
                Supervisor::start_in_arbiter(&self.arbiter, |_| Executor { cpu })
            };
            let actors = (0..self.cpu.metrics().num_workers()).map(start).collect();
            pools.push(Pool { name: name.to_owned(), queue: self.gate.queue(), actors, next: 0 });
            pools.len() - 1
        });
        let pool = &mut pools[index];
        pool.next = (pool.next + 1) % pool.actors.len();
        (pool.actors[pool.next].clone(), pool.queue.clone())
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        self.system.stop();
    }
}

impl Executors {
    /// Runs `roots` side by side, and passes their batches to `take` on this thread. Gives a warning about the values
    /// that were read, if there is one. When it returns, however it does, none of the work is still going on.
    pub fn run(
        &self,
        roots: Vec<Arc<dyn ExecutionPlan>>,
        settings: &Settings,
        scratch: &Path,
        cancel: &CancellationToken,
        mut take: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<Option<String>> {
        let started = self.started.get_or_init(Started::new).as_ref().map_err(Clone::clone)?;
        let execution = Arc::new(Execution::new(scratch.to_owned()));
        let context = task_context(settings, scratch, execution.clone())?;
        let restore = |root| match settings.get(&settings::RESTORE_PLANS) {
            true => skep_operators::restore(root, &context).skep(),
            false => Ok(root),
        };
        let roots = roots.into_iter().map(restore).collect::<Result<Vec<_>>>()?;

        let (stop, tracker) = (cancel.child_token(), TaskTracker::new());
        let _stop_on_panic = stop.clone().drop_guard();
        let (sender, mut receiver) = mpsc::channel(BATCHES_AHEAD);
        let mut running = roots.len();
        for plan in roots {
            let (actor, queue) = started.actor(&settings.get(&settings::QUEUE));
            let pass = Pass::new(queue, tracker.token());
            actor.do_send(Task {
                plan,
                partition: 0,
                context: context.clone(),
                pass,
                stop: stop.clone(),
                results: sender.clone(),
            });
        }
        drop(sender);
        let mut outcome = Ok(());
        while outcome.is_ok() && running > 0 {
            outcome = match receiver.blocking_recv() {
                Some(Ok(Some(batch))) => take(batch),
                Some(Ok(None)) => {
                    running -= 1;
                    Ok(())
                }
                Some(Err(error)) => Err(error),
                None => Err(Error::internal("an executor was lost")),
            };
        }
        stop.cancel();
        drop(receiver);
        execution.close();
        tracker.close();
        futures::executor::block_on(tracker.wait());
        outcome.map(|()| execution.strays.warning())
    }
}

fn task_context(settings: &Settings, scratch: &Path, execution: Arc<Execution>) -> Result<Arc<TaskContext>> {
    static MACHINE: LazyLock<Option<u64>> = LazyLock::new(|| {
        let system = sysinfo::System::new_with_specifics(
            RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
        )
        .ok()?;
        Some(system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory))
    });
    let limit = match settings.get(&settings::MEMORY_LIMIT).0 {
        0 => MACHINE.unwrap_or(u64::MAX) / 4 * 3,
        limit => limit,
    };
    let spills = DiskManagerBuilder::default().with_mode(DiskManagerMode::Directories(vec![scratch.to_owned()]));
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(limit as usize, 1.0).with_disk_manager_builder(spills);
    let config = SessionConfig::new().with_extension(execution);
    let context = TaskContext::new(
        None,
        String::new(),
        config,
        [].into(),
        [].into(),
        [].into(),
        [].into(),
        runtime.build_arc().skep()?,
    );
    Ok(Arc::new(context))
}
