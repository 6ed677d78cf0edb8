//! The life of an executor or a standby, which lasts as long as its connection.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use ballista_core::error::BallistaError;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpc;
use ballista_core::serde::protobuf::task_status::Status;
use ballista_core::serde::protobuf::{
    ExecutorStoppedParams, ShuffleWritePartition, SuccessfulTask, TaskStatus, UpdateTaskStatusParams,
};
use ballista_core::serde::scheduler::ExecutorData;
use skep_schemas::{Error, ErrorKind, Result};
use skep_warehouse::Warehouse;
use tokio::net::TcpStream;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::timeout;
use tonic::Request;

use super::board::{Attempt, Event, Member, Stored};
use super::{Hub, fault};
use crate::messages::{Fault, Hello, Holder, News, Order, Report, VERSION, Welcome, Work};
use crate::say;
use crate::shuffle::metadata;
use crate::wire::{self, PATIENCE, Receiver, Sender, broken};

/// A task that so many executors have died of is not given to another.
const MOST_DEATHS: usize = 3;

impl Hub {
    pub(super) async fn meet(self: Arc<Self>, stream: TcpStream) -> Result<()> {
        let stream = timeout(PATIENCE, self.secret.accept(stream)).await.map_err(broken)?.map_err(broken)?;
        let (mut sender, mut receiver) = wire::split(stream);
        sender.send(&VERSION).await?;
        let (home, probe) = (self.warehouse.paths().home().into(), self.probe.path().into());
        sender.send(&Welcome { home, probe }).await?;
        let Hello::Executor { address, folder, slots, sees_home } = receiver.receive().await? else {
            return self.feed(sender, receiver).await;
        };
        let number = self.board.lock().await.number();
        let holder = Holder { executor: number, address, folder };
        let room = ExecutorData { executor_id: number.to_string(), total_vcores: 1, available_vcores: 1 };
        self.cluster.cluster_state().register_executor(metadata(number, address), room).await.map_err(fault)?;
        let orders = sender.outbox();
        {
            let mut board = self.board.lock().await;
            let member = Member { holder, slots, sees_home, orders: orders.clone(), running: HashMap::new() };
            board.members.insert(number, member);
            let all = board.census().slots;
            board.queues.resize(all);
            board.assign().await;
        }
        let home = if sees_home { "shares" } else { "does not share" };
        say(format_args!("the executor at {address} has joined with {slots} slot(s), and {home} the home"));
        let Err(error) = self.listen(number, receiver, orders).await;
        say(format_args!("WARNING: the executor at {address} has left: {error}"));
        self.part_with(number).await
    }

    async fn in_warehouse<T: Send + 'static>(
        &self,
        call: impl FnOnce(Warehouse) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let warehouse = self.warehouse.clone();
        tokio::task::spawn_blocking(move || call(warehouse)).await.map_err(fault)?
    }

    async fn feed(&self, mut sender: Sender, mut receiver: Receiver) -> Result<()> {
        loop {
            let pull = receiver.receive().await?;
            sender.send(&self.in_warehouse(move |warehouse| warehouse.ship(pull)).await).await?;
        }
    }

    async fn listen(
        self: &Arc<Self>,
        executor: u64,
        mut receiver: Receiver,
        orders: UnboundedSender<Order>,
    ) -> Result<std::convert::Infallible> {
        loop {
            match receiver.receive().await? {
                News::Ended(number, outcome) => {
                    let task_status = Vec::from_iter(self.status(executor, number, outcome).await);
                    let update = UpdateTaskStatusParams { executor_id: executor.to_string(), task_status };
                    SchedulerGrpc::update_task_status(&self.ballista, Request::new(update)).await.map_err(fault)?;
                }
                News::Trail(question, file) => {
                    let (hub, orders) = (self.clone(), orders.clone());
                    tokio::spawn(async move {
                        let places = hub.in_warehouse(move |warehouse| warehouse.trail(file)).await;
                        orders.send(Order::Trail(question, places)).is_ok()
                    });
                }
            }
        }
    }

    /// Frees an attempt's slot, and gives what Ballista is to hear of it.
    async fn status(&self, executor: u64, number: u64, outcome: Result<Work, Fault>) -> Option<TaskStatus> {
        let mut board = self.board.lock().await;
        let member = board.members.get_mut(&executor)?;
        let (attempt, holder @ Holder { address, .. }) = (member.running.remove(&number)?, member.holder);
        let (run, Attempt { stage, task, began: (began, _), .. }) = (board.free(number, &attempt)?, &attempt);
        let status = match outcome {
            Ok(mut work) => {
                run.stored.insert(number, Stored { holder, number, blocks: std::mem::take(&mut work.blocks) });
                let report = Report {
                    stage: *stage,
                    task: *task,
                    executor: address,
                    began: *began,
                    ended: SystemTime::now(),
                    work,
                };
                let _ = run.events.send(Event::Ran(report));
                let partitions = vec![ShuffleWritePartition { file_id: Some(number), ..Default::default() }];
                Status::Successful(SuccessfulTask {
                    executor_id: executor.to_string(),
                    partitions,
                    ..Default::default()
                })
            }
            Err(Fault::Lost { executor: holder, stage, cause }) => {
                let failure = BallistaError::FetchFailed(holder.to_string(), stage, 0, cause.to_string());
                run.shunned.insert(holder);
                run.trouble = Some(cause);
                Status::Failed(failure.into())
            }
            Err(Fault::Failed(error)) if error.kind == ErrorKind::Io => {
                let failure = BallistaError::IoError(std::io::Error::other(error.to_string()));
                run.shunned.insert(executor);
                run.trouble =
                    Some(Error { message: format!("{} (on the executor at {address})", error.message), ..error });
                Status::Failed(failure.into())
            }
            Err(Fault::Failed(error)) => return (run.end(Event::Failed(error)), None).1,
        };
        Some(TaskStatus {
            job_id: attempt.run.to_string(),
            stage_id: attempt.stage as u32,
            stage_attempt_num: attempt.round as u32,
            task_id: attempt.id as u32,
            status: Some(status),
            ..TaskStatus::default()
        })
    }

    async fn part_with(&self, executor: u64) -> Result<()> {
        let mut board = self.board.lock().await;
        for (number, attempt) in board.members.remove(&executor).into_iter().flat_map(|member| member.running) {
            let Some(run) = board.free(number, &attempt) else { continue };
            let deaths = run.deaths.entry((attempt.stage, attempt.task)).or_default();
            *deaths += 1;
            if *deaths == MOST_DEATHS {
                let error =
                    Error::new(ErrorKind::Io, format!("{MOST_DEATHS} executors have died while they ran one task"));
                run.end(Event::Failed(error.hint("see whether they ran out of memory")));
            }
        }
        let all = board.census().slots;
        board.queues.resize(all);
        drop(board);
        self.peers.forget(executor);
        let stopped = ExecutorStoppedParams { executor_id: executor.to_string(), reason: String::new() };
        self.ballista.executor_stopped(Request::new(stopped)).await.map(drop).map_err(fault)
    }
}
