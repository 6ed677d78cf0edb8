//! Where plans run: a pool of actors for each queue, over one runtime with a thread for each core.
//!
//! ```text
//! statement's thread --Task--> actor of its queue --spawns--> CPU runtime, through the queue's gate
//!                    <----------------------- batches ------------------------'
//! ```

mod actor;
mod gate;
mod lender;
mod loan;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::SystemTime;

use actix::{Addr, ArbiterHandle, Supervisor, System};
use arrow::array::RecordBatch;
use datafusion::execution::TaskContext;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use hashbrown::HashMap;
use parking_lot::Mutex;
use skep_operators::{Execution, IntoSkep};
use skep_schemas::{Error, ErrorKind, Result, Settings, settings};
use sysinfo::{MemoryRefreshKind, RefreshKind};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;
use tokio_util::task::TaskTracker;

use self::actor::{Executor, Task};
use self::gate::{Gate, Pass};
use self::loan::Loan;
use crate::queues::{Application, Ticket};
use crate::{Engine, Queues, Request, Session, progress, spans};

/// How many batches a plan may be ahead of whoever takes its rows.
const BATCHES_AHEAD: usize = 4;
/// Evaluating an expression recurses as deep as it is nested.
const WORKER_STACK: usize = 256 << 20;

#[derive(Default)]
pub struct Executors {
    started: OnceLock<Result<Started>>,
    is_server: AtomicBool,
}

type Pool = Arc<[Addr<Executor>]>;

struct Started {
    cpu: Runtime,
    system: System,
    arbiter: ArbiterHandle,
    gate: Arc<Gate>,
    pools: Mutex<HashMap<String, Pool>>,
}

impl Started {
    fn new(queues: &Queues) -> Result<Self> {
        let failed =
            |cause: &dyn std::fmt::Display| Error::new(ErrorKind::Io, format!("cannot start the executors: {cause}"));
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        skep_storage::allow_cache(memory_limit(0) / 4);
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
        let gate = Gate::new(cpu.handle().clone(), queues.layout());
        Ok(Self { cpu, arbiter: system.arbiter().clone(), system, gate, pools: Mutex::default() })
    }

    /// A queue's actors, which last while statements use them.
    fn pool(&self, name: &str) -> Pool {
        let mut pools = self.pools.lock();
        pools.retain(|known, pool| known == name || Arc::strong_count(pool) > 1);
        let start = |_| {
            let cpu = self.cpu.handle().clone();
            Supervisor::start_in_arbiter(&self.arbiter, |_| Executor { cpu })
        };
        pools.entry_ref(name).or_insert_with(|| (0..self.cpu.metrics().num_workers()).map(start).collect()).clone()
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        self.system.stop();
    }
}

/// A plan's place in a queue, which it has until this is dropped.
enum Place<'a> {
    Own(Ticket<'a>),
    Servers(Loan),
}

fn cancelled() -> Error {
    Error::cancelled("the statement was cancelled")
}

impl Engine {
    fn started(&self) -> Result<&Started> {
        self.executors.started.get_or_init(|| Started::new(&self.queues)).as_ref().map_err(Clone::clone)
    }

    /// Blocks until the queue has room.
    fn place(&self, session: &Session, request: &Request, bytes: u64) -> Result<Place<'_>> {
        let application = Application::new(session, bytes)?;
        if !self.executors.is_server.load(Ordering::Relaxed)
            && let Some(loan) = Loan::ask(session, request, &application, self.started()?.cpu.handle())?
        {
            return Ok(Place::Servers(loan));
        }
        let entry = request.cancel.run_until_cancelled(self.queues.enter(&application, &request.usage));
        futures::executor::block_on(entry).ok_or_else(cancelled)?.map(Place::Own)
    }

    /// Waits for room in the session's queue, runs `roots` side by side, and passes their batches to `take` on this
    /// thread. Gives warnings. When it returns, however it does, none of the work is still going on.
    pub(crate) fn run(
        &self,
        roots: Vec<Arc<dyn ExecutionPlan>>,
        session: &Session,
        request: &Request,
        scratch: &Path,
        mut take: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<Vec<String>> {
        let (settings, cancel, arrived) = (&session.settings, &request.cancel, SystemTime::now());
        let (started, place) = (self.started()?, self.place(session, request, progress::scanned(&roots).1)?);
        let (grant, gate) = match &place {
            Place::Own(ticket) => (&ticket.grant, &started.gate),
            Place::Servers(loan) => (&loan.grant, &loan.gate),
        };
        spans::step("queue wait", arrived);
        let admitted = SystemTime::now();
        let execution = Arc::new(Execution::new(scratch.to_owned()));
        let context = task_context(settings, grant.memory, scratch, execution.clone())?;
        let restore = |root| match settings.get(&settings::RESTORE_PLANS) {
            true => skep_operators::restore(root, &context).skep(),
            false => Ok(root),
        };
        let roots = roots.into_iter().map(restore).collect::<Result<Vec<_>>>()?;
        request.usage.roots.lock().clone_from(&roots);

        let (stop, tracker) = (cancel.child_token(), TaskTracker::new());
        let _stop_on_panic = stop.clone().drop_guard();
        let (sender, mut receiver) = mpsc::channel(BATCHES_AHEAD);
        let mut running = roots.len();
        let (pool, pass) = (started.pool(&grant.queue), Pass::new(gate, grant, &request.usage, tracker.token()));
        for (plan, actor) in roots.iter().zip(pool.iter().cycle()) {
            let (plan, context, pass, stop, results) =
                (plan.clone(), context.clone(), pass.clone(), stop.clone(), sender.clone());
            actor.do_send(Task { plan, partition: 0, context, pass, stop, results });
        }
        drop(pass);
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
        request.usage.roots.lock().clear();
        spans::execution(&roots, &grant.queue, admitted);
        if let (Err(error), Some(memory)) = (&mut outcome, grant.memory)
            && error.hint.as_ref().is_some_and(|hint| hint.contains(settings::MEMORY_LIMIT.key))
            && memory != settings.get(&settings::MEMORY_LIMIT).0
        {
            error.hint = Some(format!("the queue {} grants each statement {} MiB", grant.queue, memory >> 20));
        }
        outcome.map(|()| execution.strays.warning().into_iter().chain(grant.warning.clone()).collect())
    }
}

/// The bytes that a setting of `skep.memory.limit` stands for.
pub fn memory_limit(setting: u64) -> u64 {
    static MACHINE: LazyLock<Option<u64>> = LazyLock::new(|| {
        let system = sysinfo::System::new_with_specifics(
            RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
        )
        .ok()?;
        Some(system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory))
    });
    if setting == 0 { MACHINE.unwrap_or(u64::MAX) / 4 * 3 } else { setting }
}

fn task_context(
    settings: &Settings,
    grant: Option<u64>,
    scratch: &Path,
    execution: Arc<Execution>,
) -> Result<Arc<TaskContext>> {
    let limit = memory_limit(grant.unwrap_or(settings.get(&settings::MEMORY_LIMIT).0));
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
