//! Which task goes to which executor. Ballista says what is ready, and the queues say whose turn it is.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use ballista_core::JobId;
use ballista_core::serde::protobuf::AvailableVcores;
use ballista_scheduler::cluster::{BoundTask, DistributionPolicy};
use ballista_scheduler::state::execution_graph::{ExecutionGraphBox, create_task_info};
use ballista_scheduler::state::task_manager::JobInfoCache;
use skep_schemas::catalog::StatementId;
use skep_schemas::{Error, ErrorKind};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{Mutex, RwLock};

use super::graph;
use crate::messages::{Claim, Holder, Job, Launch, Order, Report};

/// The order in which jobs get slots. A turn is one task.
pub trait Queues: Send {
    fn resize(&mut self, slots: usize);
    fn push(&mut self, claim: &Arc<Claim>, job: u64);
    /// Begins a turn. None also while all that wait are at their caps.
    fn pop(&mut self) -> Option<(Arc<Claim>, u64)>;
    /// Ends one.
    fn charge(&mut self, claim: &Claim, time: Duration);
    /// Adds to what a statement is shown to have used.
    fn show(&self, statement: StatementId, time: Duration);
}

#[derive(Default, Clone, Copy)]
pub struct Census {
    pub executors: usize,
    pub slots: usize,
    pub running: usize,
    /// Since the server started.
    pub launched: u64,
}

pub struct Board {
    pub members: BTreeMap<u64, Member>,
    pub runs: HashMap<u64, Run>,
    pub queues: Box<dyn Queues>,
    /// The last that a member or a run was given.
    numbers: u64,
    launched: u64,
}

pub struct Member {
    pub holder: Holder,
    pub slots: usize,
    pub sees_home: bool,
    pub orders: UnboundedSender<Order>,
    pub running: HashMap<u64, Attempt>,
}

pub struct Attempt {
    pub run: u64,
    pub stage: usize,
    pub round: usize,
    pub task: usize,
    /// Ballista's number for it, within the stage's round.
    pub id: usize,
    pub claim: Arc<Claim>,
    pub began: (SystemTime, Instant),
}

/// One go at a job.
pub struct Run {
    pub job: Arc<Job>,
    pub graph: Arc<RwLock<ExecutionGraphBox>>,
    pub events: UnboundedSender<Event>,
    pub is_over: bool,
    in_line: bool,
    /// The executors that have been told of it.
    pub told: HashSet<u64>,
    /// By the number of each attempt that has succeeded.
    pub stored: HashMap<u64, Stored>,
    /// Those on which a task of it has failed. They get its tasks only if no other can.
    pub shunned: HashSet<u64>,
    /// The stages whose rows some task has been sent to read.
    consumed: HashSet<usize>,
    /// For each attempt under way, up to when its time has been shown.
    pub running: HashMap<u64, Instant>,
    /// By stage and task, how many executors have died while they ran it.
    pub deaths: HashMap<(usize, usize), usize>,
    /// What Ballista has last been told to try again after.
    pub trouble: Option<Error>,
}

/// The file with an attempt's rows.
pub struct Stored {
    pub holder: Holder,
    pub number: u64,
    pub blocks: Vec<Range<u64>>,
}

pub enum Event {
    Ran(Report),
    /// An attempt has ended, however.
    Freed,
    Failed(Error),
    /// Only a new run is sure to be right.
    Spoilt,
}

impl Run {
    pub fn new(job: Arc<Job>, graph: Arc<RwLock<ExecutionGraphBox>>, events: UnboundedSender<Event>) -> Self {
        let (is_over, in_line, told, stored, shunned, consumed, running, deaths, trouble) = Default::default();
        Self { job, graph, events, is_over, in_line, told, stored, shunned, consumed, running, deaths, trouble }
    }

    pub async fn has_ready_tasks(&self) -> bool {
        !self.is_over && self.graph.write().await.fetch_running_stage(&[]).is_some()
    }

    pub fn end(&mut self, event: Event) {
        self.is_over = true;
        let _ = self.events.send(event);
    }

    pub fn may_use(&self, member: &Member) -> bool {
        member.sees_home || !self.job.needs_home
    }

    pub fn why_spoilt(&self) -> Error {
        self.trouble.clone().unwrap_or_else(|| Error::new(ErrorKind::Io, "executors keep leaving the cluster"))
    }

    /// Takes its next task from Ballista, with the task's number there. None if that shows the run to be spoilt.
    async fn bind(&mut self, executor: u64, number: u64) -> Option<(Launch, usize)> {
        let mut graph = self.graph.write().await;
        let name = graph.job_id().to_string();
        let running = graph.fetch_running_stage(&[])?;
        let (stage, round, id) = (running.stage_id, running.stage_attempt_num, running.task_infos.len());
        // Some may have read what the stage gave before. Ballista can also give lost rows anew to one reader only.
        if self.consumed.contains(&stage) && (!self.job.is_repeatable || running.output_links.len() > 1) {
            return None;
        }
        let mut info = create_task_info(executor.to_string(), id);
        info.global_input_partition_ids = running.pending.next_slice(1);
        let task = *info.global_input_partition_ids.first()?;
        running.task_infos.push(info);

        let (plan, hash) = (&self.job.stages[stage].tasks[task], self.job.stages[stage].hash.clone());
        self.consumed.extend(plan.reads.iter().map(|(stage, _)| *stage));
        let inputs = plan.reads.iter().map(|read| graph::outputs(&graph, self, read.clone()));
        let inputs = inputs.collect::<Option<_>>()?;
        Some((Launch { number, job: name, stage, round, task, plan: plan.bytes.clone(), hash, inputs }, id))
    }
}

impl Board {
    pub fn new(queues: Box<dyn Queues>) -> Self {
        Self { members: BTreeMap::new(), runs: HashMap::new(), queues, numbers: 0, launched: 0 }
    }

    pub fn number(&mut self) -> u64 {
        self.numbers += 1;
        self.numbers
    }

    pub fn census(&self) -> Census {
        let sum = |count: fn(&Member) -> usize| self.members.values().map(count).sum();
        let (slots, running) = (sum(|member| member.slots), sum(|member| member.running.len()));
        Census { executors: self.members.len(), slots, running, launched: self.launched }
    }

    /// Fills the free slots. A run is in line once, for as long as it has a task that is ready.
    pub async fn assign(&mut self) {
        let Census { slots, running, .. } = self.census();
        let mut free = slots.saturating_sub(running);
        for (number, run) in self.runs.iter_mut().filter(|(_, run)| free > 0 && !run.in_line) {
            run.in_line = run.has_ready_tasks().await;
            run.in_line.then(|| self.queues.push(&run.job.claim, *number));
        }
        while free > 0
            && let Some((claim, number)) = self.queues.pop()
        {
            match self.launch(number).await {
                Some(()) => free -= 1,
                None => self.queues.charge(&claim, Duration::ZERO),
            }
        }
    }

    async fn launch(&mut self, number: u64) -> Option<()> {
        let run = self.runs.get_mut(&number)?;
        run.in_line = false;
        let has_choice = self.members.iter().any(|(id, member)| run.may_use(member) && !run.shunned.contains(id));
        let fit = self.members.iter_mut().filter(|(id, member)| {
            member.running.len() < member.slots && run.may_use(member) && !(has_choice && run.shunned.contains(id))
        });
        let (&executor, member) = fit.max_by_key(|(_, member)| member.slots - member.running.len())?;
        run.has_ready_tasks().await.then_some(())?;
        self.launched += 1;
        let Some((launch, id)) = run.bind(executor, self.launched).await else {
            run.end(Event::Spoilt);
            return None;
        };
        if run.told.insert(executor) {
            let files = run.job.files.iter().cloned().map(Order::File);
            let orders = [Order::Begin(launch.job.clone(), run.job.terms.clone())].into_iter().chain(files);
            orders.for_each(|order| _ = member.orders.send(order));
        }
        let (Launch { stage, round, task, .. }, claim, now) = (&launch, run.job.claim.clone(), Instant::now());
        let attempt = Attempt {
            run: number,
            stage: *stage,
            round: *round,
            task: *task,
            id,
            claim,
            began: (SystemTime::now(), now),
        };
        member.running.insert(launch.number, attempt);
        run.running.insert(launch.number, now);
        // If the executor has gone, the reader of its connection sees to the task.
        let _ = member.orders.send(Order::Run(launch));
        run.in_line = run.has_ready_tasks().await;
        run.in_line.then(|| self.queues.push(&run.job.claim, number));
        Some(())
    }

    /// Ends an attempt's turn, and gives its run, unless that is over.
    pub fn free(&mut self, number: u64, attempt: &Attempt) -> Option<&mut Run> {
        self.queues.charge(&attempt.claim, attempt.began.1.elapsed());
        let run = self.runs.get_mut(&attempt.run)?;
        self.queues.show(attempt.claim.statement, run.running.remove(&number)?.elapsed());
        let _ = run.events.send(Event::Freed);
        (!run.is_over).then_some(run)
    }
}

/// Ballista calls this whenever a task may have become ready.
///
/// Its count of free slots loses those of a stage that is rolled back, so the board has its own, and sends the tasks too.
pub struct Policy(pub Arc<Mutex<Board>>);

impl std::fmt::Debug for Policy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

#[async_trait::async_trait]
impl DistributionPolicy for Policy {
    async fn bind_tasks(
        &self,
        _: Vec<&mut AvailableVcores>,
        _: Arc<HashMap<JobId, JobInfoCache>>,
    ) -> datafusion::error::Result<Vec<BoundTask>> {
        self.0.lock().await.assign().await;
        Ok(Vec::new())
    }

    fn name(&self) -> &str {
        "queues"
    }
}
