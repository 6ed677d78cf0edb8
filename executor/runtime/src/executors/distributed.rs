//! Plans that run on a cluster: a statement's side, the server's queues as the scheduler sees them, and an executor.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::physical_plan::ExecutionPlan;
use hashbrown::HashMap;
use parking_lot::Mutex;
use skep_cluster::{Claim, Job, Notice, Report, Scheduler, Secret, Terms, Worker};
use skep_operators::IntoSkep;
use skep_operators::stages::{Cut, cut};
use skep_planner::{Cluster, Distribution, Offer};
use skep_schemas::catalog::{Location, StatementId};
use skep_schemas::{Result, Settings, settings};
use skep_warehouse::{Scratch, Warehouse};

use super::{cpu_runtime, memory_limit};
use crate::queues::{Grant, Registry};
use crate::{Engine, Layout, Request, Session, Shares};

type Plan = Arc<dyn ExecutionPlan>;

impl Cluster for Session {
    fn offer(&self) -> Option<Offer> {
        let paths = self.warehouse.paths();
        skep_cluster::sees_home(paths).map(|sees_home| Offer { shared: sees_home.then(|| paths.home().to_owned()) })
    }
}

/// Runs all of `roots` that executors can, and leaves the results in `scratch`. Gives the plans that read those, and
/// adds the first report of each task to `reports`, whatever the outcome.
pub(super) fn run(
    (roots, distribution): (&[Plan], Distribution),
    (session, request, grant): (&Session, &Request, &Grant),
    scratch: &mut Scratch,
    reports: &mut HashMap<(usize, usize), Report>,
) -> Result<Vec<Plan>> {
    let (paths, Distribution { remote, files, needs_home, is_repeatable }) = (session.warehouse.paths(), distribution);
    let folder = |near: &Option<Location>| near.as_ref().map(|near| scratch.remote_folder(paths, near)).transpose();
    let remote = remote.iter().map(folder).collect::<Result<_>>()?;
    let memory = grant.memory.or(Some(session.settings.get(&settings::MEMORY_LIMIT).0).filter(|limit| *limit > 0));
    let terms = Terms { folder: scratch.path().to_owned(), remote, memory, config: paths.config() };
    let Cut { stages, originals, roots, results } = cut(roots, &terms.alias()).skep()?;
    let claim = Arc::new(Claim { statement: request.id, path: grant.path.clone(), priority: grant.priority });
    let job = Job { stages, results, claim, terms, files: skep_cluster::pack(&files)?, needs_home, is_repeatable };
    skep_cluster::submit(paths, job, &request.cancel, |notice| {
        let mut progress = request.usage.progress.lock();
        let Notice::Ran(report) = notice else {
            progress.forget_remote();
            return reports.clear();
        };
        reports.entry((report.stage, report.task)).or_insert_with(|| {
            let parts = originals[report.stage][report.task].iter().zip(&report.work.figures);
            parts.for_each(|(whole, part)| whole.iter().for_each(|whole| progress.add_remote(&**whole, *part)));
            report
        });
    })?;
    Ok(roots)
}

/// Shares the executors' slots as the gate does this machine's cores.
struct Slots {
    shares: Shares<(Arc<Claim>, u64)>,
    layout: Arc<Mutex<Arc<Layout>>>,
    registry: Registry,
    opened: Instant,
}

impl Slots {
    fn now(&self) -> f64 {
        self.opened.elapsed().as_secs_f64()
    }
}

impl skep_cluster::Queues for Slots {
    fn resize(&mut self, slots: usize) {
        self.shares.resize(slots.max(1));
    }

    fn push(&mut self, claim: &Arc<Claim>, job: u64) {
        self.shares.push(&self.layout.lock(), &claim.path, claim.priority, (claim.clone(), job), self.now());
    }

    fn pop(&mut self) -> Option<(Arc<Claim>, u64)> {
        self.shares.pop(self.now())
    }

    fn charge(&mut self, claim: &Claim, time: Duration) {
        self.shares.charge(&self.layout.lock(), &claim.path, time.as_secs_f64(), self.now());
    }

    fn show(&self, statement: StatementId, time: Duration) {
        self.registry.add_time(statement, time);
    }
}

impl Engine {
    /// Lets executors and standbys join. Call it outside any async runtime.
    pub fn schedule(&self, door: std::net::TcpListener, secret: Secret, warehouse: &Warehouse) -> Result<Scheduler> {
        let (layout, registry) = (self.queues.layout(), self.registry.clone());
        let slots = Slots { shares: Shares::new(1), layout, registry, opened: Instant::now() };
        Scheduler::start(door, secret, warehouse, Box::new(slots))
    }
}

/// Makes this process an executor, until SIGINT or SIGTERM.
pub fn work(servers: Vec<String>, port: u16, scratch: PathBuf, settings: &Settings) -> Result<()> {
    let memory = memory_limit(settings.get(&settings::MEMORY_LIMIT).0);
    let cpu = cpu_runtime(memory)?;
    let outcome = skep_cluster::work(&Worker { servers, port, scratch, cpu: cpu.handle().clone(), memory });
    cpu.shutdown_timeout(Duration::from_secs(1));
    outcome
}
