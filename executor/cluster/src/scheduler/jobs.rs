//! The life of a job, which lasts as long as its statement's connection.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_core::JobId;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_scheduler::state::execution_graph::StaticExecutionGraph;
use futures::{StreamExt, TryStreamExt, stream};
use skep_schemas::{Error, ErrorKind, Result};
use tokio::net::UnixStream;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::{interval, timeout};

use super::board::{Event, Run};
use super::graph::{self, Outline};
use super::{Hub, fault};
use crate::messages::{Fault, Job, Notice, Order, Request};
use crate::shuffle::Inputs;
use crate::wire::{self, PATIENCE};

/// How often a job may begin.
const MOST_RUNS: usize = 5;
/// How often a job shows its time, and a capped queue gets another look.
const TICK: Duration = Duration::from_millis(50);
/// How long a job waits with no executor that it can use.
const LONELINESS: Duration = Duration::from_secs(30);
/// A run that has had no task running or ready for so long never will: Ballista has refused a status.
const STANDSTILL: Duration = Duration::from_secs(5);
/// How long a job that writes no files waits for its tasks to stop.
const QUERIES_PATIENCE: Duration = Duration::from_secs(1);
const FETCHES_AT_ONCE: usize = 8;

enum Setback {
    Failed(Error),
    /// Another run may do better.
    Spoilt(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Hub {
    pub(super) async fn answer(self: Arc<Self>, stream: UnixStream) -> Result<()> {
        let (mut sender, mut receiver) = wire::split(stream);
        let Request::Run(job) = receiver.wait().await? else {
            let sees_home = self.board.lock().await.members.values().map(|member| member.sees_home).max();
            return sender.send(&sees_home).await;
        };
        let (job, notices) = (Arc::<Job>::from(job), sender.outbox());
        let mut runs = 0;
        let outcome = loop {
            let (number, (events, mut heard)) = (self.board.lock().await.number(), mpsc::unbounded_channel());
            let outcome = match self.begin(number, &job, events).await {
                Err(error) => Err(error.into()),
                Ok(changes) => tokio::select! {
                    outcome = self.watch(number, &mut heard, changes, &notices) => outcome,
                    _ = receiver.wait::<()>() => Err(Error::cancelled("the statement was cancelled").into()),
                },
            };
            self.end(number, &mut heard).await;
            runs += 1;
            match outcome {
                Err(Setback::Spoilt(_)) if runs < MOST_RUNS => drop(notices.send(Notice::Again)),
                Err(Setback::Spoilt(error) | Setback::Failed(error)) => break Err(error),
                Ok(()) => break Ok(()),
            }
        };
        notices.send(Notice::Done(outcome)).map_err(fault)
    }

    /// Gives a channel that stirs when the job's status changes.
    async fn begin(
        &self,
        number: u64,
        job: &Arc<Job>,
        events: UnboundedSender<Event>,
    ) -> Result<mpsc::Receiver<impl Send + use<>>> {
        let (manager, id, (subscriber, changes)) =
            (&self.ballista.state.task_manager, JobId::new(number.to_string()), mpsc::channel(16));
        let (config, none) = (self.session.copied_config().into(), || graph::nothing(1));
        let stages = StaticExecutionGraph::new(
            &self.ballista.scheduler_id,
            &id,
            "",
            "",
            none(),
            0,
            config,
            &mut Outline(job),
            None,
        );
        let stages = stages.map_err(fault)?;
        // Ballista takes no planner but its own, so it is given an empty plan, whose stages are then replaced.
        manager.queue_job(&id, "", 0).map_err(fault)?;
        manager
            .submit_physical_plan(&id, "", self.session.clone(), none(), 0, Some(subscriber))
            .await
            .map_err(fault)?;
        let graph =
            manager.get_running_job_cache().get(&id).ok_or_else(|| fault("a job is lost"))?.execution_graph.clone();
        *graph.write().await = Box::new(stages);
        let mut board = self.board.lock().await;
        board.runs.insert(number, Run::new(job.clone(), graph, events));
        board.assign().await;
        Ok(changes)
    }

    /// Until the results are in the statement's folder.
    async fn watch(
        &self,
        number: u64,
        events: &mut UnboundedReceiver<Event>,
        mut changes: mpsc::Receiver<impl Send>,
        notices: &UnboundedSender<Notice>,
    ) -> Result<(), Setback> {
        let (mut ticks, mut had_executors, mut had_work) = (interval(TICK), Instant::now(), Instant::now());
        loop {
            let is_spoilt = tokio::select! {
                biased;
                Some(event) = events.recv() => match event {
                    Event::Ran(report) => { let _ = notices.send(Notice::Ran(report)); continue }
                    Event::Freed => continue,
                    Event::Failed(error) => return Err(error.into()),
                    Event::Spoilt => true,
                },
                Some(_) = changes.recv() => false,
                _ = ticks.tick() => false,
            };
            let (mut board, now) = (self.board.lock().await, Instant::now());
            board.assign().await;
            let super::Board { members, runs, queues, .. } = &mut *board;
            let run = runs.get_mut(&number).ok_or_else(|| fault("a job is lost"))?;
            let time = run.running.values_mut().map(|shown| now - std::mem::replace(shown, now)).sum();
            queues.show(run.job.claim.statement, time);
            if members.values().any(|member| run.may_use(member)) {
                had_executors = now;
            }
            if !run.running.is_empty() || run.has_ready_tasks().await {
                had_work = now;
            }
            let status = run.graph.read().await.status().status.clone();
            match status {
                // A report may have come meanwhile.
                _ if !is_spoilt && !events.is_empty() => {}
                _ if is_spoilt || now - had_work > STANDSTILL => return Err(Setback::Spoilt(run.why_spoilt())),
                Some(Status::Successful(_)) => break,
                Some(Status::Failed(failure)) => return Err(run.trouble.take().unwrap_or(fault(failure.error)).into()),
                _ if now - had_executors > LONELINESS => {
                    return Err(
                        Error::new(ErrorKind::Io, "all the executors that the statement can use have left").into()
                    );
                }
                _ => {}
            }
        }
        self.fetch(number).await
    }

    async fn fetch(&self, number: u64) -> Result<(), Setback> {
        let (job, outputs) = {
            let board = self.board.lock().await;
            let run = board.runs.get(&number).ok_or_else(|| fault("a job is lost"))?;
            let (graph, job) = (run.graph.read().await, run.job.clone());
            let whole = |stage: &usize| graph::outputs(&graph, run, (*stage, 0..job.stages[*stage].tasks.len()));
            let outputs = job.results.iter().map(whole).collect::<Option<_>>();
            (job.clone(), outputs.ok_or_else(|| Setback::Spoilt(run.why_spoilt()))?)
        };
        let inputs = Inputs { peers: self.peers.clone(), job: JobId::new(number.to_string()), outputs };
        let all = Vec::from_iter(
            job.results.iter().flat_map(|&stage| (0..job.stages[stage].tasks.len()).map(move |task| (stage, task))),
        );
        let fetches = stream::iter(all).map(|(stage, task)| inputs.fetch(stage, task, &job.terms.folder));
        fetches.buffer_unordered(FETCHES_AT_ONCE).try_collect::<()>().await.map_err(|error| match Fault::of(&error) {
            Fault::Lost { cause, .. } => Setback::Spoilt(cause),
            Fault::Failed(error) => Setback::Failed(error),
        })
    }

    /// Waits for the run's tasks to stop, so that none writes after the statement has cleaned up.
    async fn end(&self, number: u64, events: &mut UnboundedReceiver<Event>) {
        let mut board = self.board.lock().await;
        let super::Board { members, runs, .. } = &mut *board;
        let Some(run) = runs.get_mut(&number) else { return };
        run.is_over = true;
        let patience = if run.job.terms.remote.is_empty() { QUERIES_PATIENCE } else { PATIENCE };
        let told = run.told.iter().filter_map(|executor| members.get(executor));
        told.for_each(|member| _ = member.orders.send(Order::Forget(number.to_string())));
        let is_running = matches!(run.graph.read().await.status().status, Some(Status::Running(_)));
        drop(board);
        if is_running {
            let _ = self.ballista.cancel_job(JobId::new(number.to_string())).await;
        }
        let stopped = async {
            while self.board.lock().await.runs.get(&number).is_some_and(|run| !run.running.is_empty()) {
                events.recv().await;
            }
        };
        let _ = timeout(patience, stopped).await;
        self.board.lock().await.runs.remove(&number);
    }
}
