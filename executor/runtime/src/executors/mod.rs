//! Where plans run: a pool of actors for each queue, over one runtime with a thread for each core.
//!
//! ```text
//! statement's thread --Task--> actor of its queue --spawns--> CPU runtime, through the queue's gate
//!                    <----------------------- batches ------------------------'
//! ```

mod actor;
mod distributed;
mod gate;
mod lender;
mod loan;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::SystemTime;

use actix::{Addr, ArbiterHandle, Supervisor, System};
use arrow::array::RecordBatch;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use hashbrown::HashMap;
use itertools::Itertools;
use parking_lot::Mutex;
use skep_cluster::Fetched;
use skep_operators::{Execution, IntoSkep, decode, encode};
use skep_planner::Planned;
use skep_schemas::{Error, ErrorKind, Result, settings};
use skep_warehouse::Scratch;
use sysinfo::{MemoryRefreshKind, RefreshKind};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;
use tokio_util::task::TaskTracker;

use self::actor::{Executor, Task};
pub use self::distributed::work;
use self::gate::{Gate, Pass};
use self::loan::Loan;
use crate::progress::Progress;
use crate::queues::{Application, Grant, Ticket};
use crate::{Engine, Queues, Request, Session, spans};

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

fn cannot_start(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io, format!("cannot start the executors: {cause}"))
}

/// A thread for each core, in a process whose plans may hold `memory` bytes.
fn cpu_runtime(memory: u64) -> Result<Runtime> {
    skep_storage::allow_cache(memory / 4);
    let (mut cpu, cores) = (Builder::new_multi_thread(), std::thread::available_parallelism().map_or(1, usize::from));
    cpu.worker_threads(cores)
        .thread_name("cpu")
        .thread_stack_size(WORKER_STACK)
        .enable_all()
        .build()
        .map_err(cannot_start)
}

impl Started {
    fn new(queues: &Queues) -> Result<Self> {
        let cpu = cpu_runtime(memory_limit(0))?;
        let (sender, started) = std::sync::mpsc::channel();
        let actors = std::thread::Builder::new().name("actors".to_owned()).spawn(move || {
            let runner = System::new();
            let _ = sender.send(System::current());
            runner.run()
        });
        actors.map_err(cannot_start)?;
        let system = started.recv().map_err(cannot_start)?;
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

    /// Waits for room in the session's queue, runs the roots side by side, and passes their batches to `take` on this
    /// thread. Gives warnings too. When it returns, however it does, none of the work is still going on.
    pub(crate) fn run(
        &self,
        Planned { mut roots, distribution, warning, .. }: Planned,
        session: &Session,
        request: &Request,
        scratch: &mut Scratch,
        take: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<(Progress, Vec<String>)> {
        let (settings, arrived) = (&session.settings, SystemTime::now());
        if settings.get(&settings::RESTORE_PLANS) && distribution.is_none() {
            roots = roots.into_iter().map(|root| decode(&encode(root)?)).collect::<Result<_, _>>().skep()?;
        }
        let progress = Progress::new(roots.clone());
        let (started, place) = (self.started()?, self.place(session, request, progress.scanned().1)?);
        let (grant, gate) = match &place {
            Place::Own(ticket) => (&ticket.grant, &started.gate),
            Place::Servers(loan) => (&loan.grant, &loan.gate),
        };
        spans::step("queue wait", arrived);
        let (admitted, mut execution) = (SystemTime::now(), Execution::new(scratch.path().to_owned()));
        execution.shuffle = distribution.is_some().then(|| Arc::new(Fetched(scratch.path().to_owned())) as _);
        let (execution, mut reports) = (Arc::new(execution), HashMap::new());
        let memory = memory_limit(grant.memory.unwrap_or(settings.get(&settings::MEMORY_LIMIT).0));
        let context = execution.context(SessionConfig::new(), memory).skep()?;

        *request.usage.progress.lock() = progress;
        let left = match distribution {
            Some(terms) => distributed::run((&roots, terms), (session, request, grant), scratch, &mut reports),
            None => Ok(roots),
        };
        let mut outcome =
            left.and_then(|roots| started.run(roots, (&execution, context), (gate, grant), request, take));
        let progress = std::mem::take(&mut *request.usage.progress.lock());
        let reports = Vec::from_iter(reports.into_values().sorted_by_key(|report| (report.stage, report.task)));
        spans::execution(&progress, &reports, &grant.queue, admitted);
        if let (Err(error), Some(memory)) = (&mut outcome, grant.memory)
            && error.hint.as_ref().is_some_and(|hint| hint.contains(settings::MEMORY_LIMIT.key))
            && memory != settings.get(&settings::MEMORY_LIMIT).0
        {
            error.hint = Some(format!("the queue {} grants each statement {} MiB", grant.queue, memory >> 20));
        }
        for (count, first) in reports.into_iter().map(|report| report.work.strays).filter(|(count, _)| *count > 0) {
            execution.strays.add(count, || first);
        }
        let warnings = [warning, execution.strays.warning(), grant.warning.clone()];
        outcome.map(|()| (progress, warnings.into_iter().flatten().collect()))
    }
}

impl Started {
    /// On this machine's cores.
    fn run(
        &self,
        roots: Vec<Arc<dyn ExecutionPlan>>,
        (execution, context): (&Execution, Arc<TaskContext>),
        (gate, grant): (&Arc<Gate>, &Grant),
        request: &Request,
        mut take: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let (stop, tracker) = (request.cancel.child_token(), TaskTracker::new());
        let _stop_on_panic = stop.clone().drop_guard();
        let (sender, mut receiver) = mpsc::channel(BATCHES_AHEAD);
        let mut running = roots.len();
        let (pool, pass) = (self.pool(&grant.queue), Pass::new(gate, grant, &request.usage, tracker.token()));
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
        outcome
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
