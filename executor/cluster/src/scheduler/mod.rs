//! A server's side of the cluster: Ballista's scheduler, and the two sockets at which work and workers arrive.

mod board;
mod graph;
mod jobs;
mod members;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::serde::BallistaCodec;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::metrics::NoopMetricsCollector;
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use skep_schemas::{Error, Result};
use skep_warehouse::{Scratch, Warehouse};
use tokio::net::{TcpListener, UnixListener};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Mutex;

use self::board::{Board, Policy};
pub use self::board::{Census, Queues};
use crate::Secret;
use crate::messages::SOCKET;
use crate::shuffle::Peers;

/// Ballista is not to give up on executors or jobs by its own clocks, since their connections tell sooner.
const NEVER: u64 = u32::MAX as u64;

/// It serves until it is dropped.
pub struct Scheduler {
    pub address: SocketAddr,
    hub: Arc<Hub>,
    runtime: Option<Runtime>,
}

struct Hub {
    ballista: SchedulerServer<LogicalPlanNode, PhysicalPlanNode>,
    cluster: BallistaCluster,
    session: Arc<SessionContext>,
    board: Arc<Mutex<Board>>,
    warehouse: Warehouse,
    secret: Secret,
    peers: Arc<Peers>,
    probe: Scratch,
}

fn fault(cause: impl std::fmt::Display) -> Error {
    Error::internal(format!("the scheduler failed: {cause}"))
}

impl Scheduler {
    /// Call it outside any async runtime.
    pub fn start(
        listener: std::net::TcpListener,
        secret: Secret,
        warehouse: &Warehouse,
        queues: Box<dyn Queues>,
    ) -> Result<Self> {
        let runtime =
            Builder::new_multi_thread().worker_threads(2).thread_name("cluster").enable_all().build().map_err(fault)?;
        let (address, paths) = (listener.local_addr().map_err(fault)?, warehouse.paths());
        let hub = runtime.block_on(async {
            let members =
                listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener)).map_err(fault)?;
            let bind = |path: &std::path::Path| match std::os::unix::net::UnixStream::connect(path) {
                Ok(_) => Err(std::io::Error::other("another server of this home has a cluster")),
                Err(_) => (std::fs::remove_file(path), UnixListener::bind(path)).1,
            };
            let jobs = paths.at_socket(SOCKET, bind).map_err(|cause| Error::io("listen in", paths.home(), cause))?;
            let hub = Arc::new(Hub::new(secret, warehouse, queues).await?);
            tokio::spawn(hub.clone().accept(members, jobs));
            Result::<_>::Ok(hub)
        })?;
        Ok(Self { address, hub, runtime: Some(runtime) })
    }

    /// Blocks.
    pub fn census(&self) -> Census {
        self.hub.board.blocking_lock().census()
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Hub {
    async fn new(secret: Secret, warehouse: &Warehouse, queues: Box<dyn Queues>) -> Result<Self> {
        let board = Arc::new(Mutex::new(Board::new(queues)));
        let config = SchedulerConfig {
            scheduling_policy: TaskSchedulingPolicy::PushStaged,
            task_distribution: TaskDistributionPolicy::Custom(Arc::new(Policy(board.clone()))),
            // The loop posts events to itself, and would wait for ever on a full buffer.
            event_loop_buffer_size: u32::MAX >> 4,
            executor_timeout_seconds: NEVER,
            expire_dead_executor_interval_seconds: NEVER,
            no_executors_grace_period_seconds: NEVER,
            finished_job_data_clean_up_interval_seconds: 0,
            finished_job_state_clean_up_interval_seconds: 1,
            override_create_grpc_client_endpoint: Some(Arc::new(|_| Err("executors have no port for orders".into()))),
            ..SchedulerConfig::default()
        };
        let cluster = BallistaCluster::new_from_config(&config).await.map_err(fault)?;
        let metrics = Arc::new(NoopMetricsCollector::default());
        let mut ballista =
            SchedulerServer::new(String::new(), cluster.clone(), BallistaCodec::default(), config.into(), metrics);
        ballista.init().await.map_err(fault)?;
        let session = Arc::new(SessionContext::new_with_state(SessionStateBuilder::new().build()));
        let (peers, probe) = (Peers::new(&secret, None), warehouse.staging()?);
        Ok(Self { ballista, cluster, session, board, warehouse: warehouse.clone(), secret, peers, probe })
    }

    async fn accept(self: Arc<Self>, members: TcpListener, jobs: UnixListener) {
        loop {
            let hub = self.clone();
            let accepted = tokio::select! {
                found = members.accept() => found.map(|(stream, _)| drop(tokio::spawn(hub.meet(stream)))),
                found = jobs.accept() => found.map(|(stream, _)| drop(tokio::spawn(hub.answer(stream)))),
            };
            // Out of descriptors, until some are closed.
            if accepted.is_err() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        }
    }
}
