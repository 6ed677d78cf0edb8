//! What the server's doors share: its sessions, the requests that run in the background, and their results. This file
//! is its life: it opens the doors, keeps house, and drains.

mod cluster;
mod credentials;
mod refusal;
pub mod requests;
pub mod results;
pub mod sessions;

use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use actix_web::dev::ServerHandle;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use skep_cluster::Scheduler;
use skep_schemas::settings::{HTTP_DRAIN, HTTP_MAX_REQUESTS, Setting};
use skep_schemas::{Error, Result, Version};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::credentials::credential;
pub use self::refusal::Refusal;
use self::requests::Requests;
use self::sessions::Sessions;
use crate::service::Service;
use crate::{rest, thrift};

pub struct Server {
    pub service: Arc<Service>,
    pub sessions: Sessions,
    pub requests: Requests,
    /// A standby has none until it is promoted.
    pub scheduler: OnceLock<Scheduler>,
    pub reader: rest::Reader,
    pub traffic: rest::Traffic,
    /// The catalog's version, for those who wait for a change.
    pub version: watch::Sender<Version>,
    /// The work that requests have started.
    pub work: TaskTracker,
    /// From the first signal on, no work is taken.
    pub draining: CancellationToken,
    /// Cancels all work.
    pub stopping: CancellationToken,
}

impl Server {
    /// Runs `work` off the threads that serve requests.
    pub async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let server = self.clone();
        self.work.spawn_blocking(move || work(&server)).await.map_err(|cause| Error::internal(cause.to_string()))?
    }

    pub fn number(&self, setting: &Setting<i64>) -> u64 {
        self.service.settings.get(setting).max(0) as u64
    }

    /// None for a port that is to stay closed.
    pub fn port(&self, setting: &Setting<i64>) -> Result<Option<u16>> {
        match self.service.settings.get(setting) {
            -1 => Ok(None),
            port => port
                .try_into()
                .map(Some)
                .map_err(|_| Error::invalid(format!("{} takes a port, not {port}", setting.key))),
        }
    }

    /// How many may block at once. Statements that wait in a queue must leave some for all else.
    pub fn threads(&self) -> usize {
        self.number(&HTTP_MAX_REQUESTS) as usize + 64
    }

    pub fn seconds(&self, setting: &Setting<i64>) -> Duration {
        Duration::from_secs(self.number(setting))
    }

    async fn keep_house(self: Arc<Self>) {
        while self.draining.run_until_cancelled(tokio::time::sleep(Duration::from_millis(500))).await.is_some() {
            let round = self.blocking(|server| {
                server.sessions.expire(server);
                server.requests.expire(server);
                server.reader.release();
                server.service.engine.queues().reload().iter().for_each(|error| log(&format!("WARNING: {error}")));
                Ok(())
            });
            let _ = round.await;
        }
    }

    /// Answers go on while the work ends, so that clients can still poll for theirs.
    async fn drain(
        self: &Arc<Self>,
        doors: impl Iterator<Item = &ServerHandle>,
        mut terminate: Signal,
        mut interrupt: Signal,
    ) -> Result<()> {
        let (mut gently, outcome) = tokio::select! {
            _ = terminate.recv() => (true, Ok(())),
            _ = interrupt.recv() => (false, Ok(())),
            cause = cluster::ending(self) => (false, Err(cause)),
        };
        self.draining.cancel();
        self.work.close();
        if gently {
            tokio::select! {
                _ = tokio::time::timeout(self.seconds(&HTTP_DRAIN), self.work.wait()) => {}
                _ = interrupt.recv() => gently = false,
            }
        }
        self.stopping.cancel();
        self.work.wait().await;
        futures::future::join_all(doors.map(|http| http.stop(gently))).await;
        outcome
    }
}

pub fn cannot_listen(host: &str, port: u16, setting: &Setting<i64>) -> impl FnOnce(io::Error) -> Error {
    move |cause| {
        Error::io("listen on", Path::new(&format!("{host}:{port}")), cause)
            .hint(format!("choose another with --hiveconf {}=PORT", setting.key))
    }
}

pub fn log(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Each connection, statement and task holds a few.
pub fn allow_many_files() {
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
}

/// Serves until SIGINT or SIGTERM, or until a standby takes over.
pub fn serve(service: &Arc<Service>) -> Result<()> {
    service.token()?;
    service.engine.queues().reload().map_or(Ok(()), Err)?;
    allow_many_files();
    let server = Arc::new(Server {
        service: service.clone(),
        sessions: Sessions::default(),
        requests: Requests::open(&service.warehouse.paths().requests())?,
        scheduler: OnceLock::new(),
        reader: rest::Reader::default(),
        traffic: rest::Traffic::default(),
        version: watch::Sender::new(service.warehouse.version()?),
        work: TaskTracker::new(),
        draining: CancellationToken::new(),
        stopping: CancellationToken::new(),
    });
    let mut news = Vec::from_iter(cluster::start(&server)?);
    service.warehouse.ending().map_or(Ok(()), Err)?;
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(server.threads()).build();
    let failed = |cause| Error::io("start", Path::new("the server"), cause);
    let runtime = runtime.map_err(failed)?;
    let served = actix_web::rt::System::with_tokio_rt(|| runtime).block_on(async {
        let [terminate, interrupt] =
            [SignalKind::terminate(), SignalKind::interrupt()].map(|kind| signal(kind).map_err(failed));
        let (terminate, interrupt) = (terminate?, interrupt?);
        if let Some(commands) = service.engine.listen(service.warehouse.paths())? {
            let service = service.clone();
            tokio::spawn(async move { service.engine.lend(commands).await });
        }
        let doors = [rest::listen(&server, &mut news)?, thrift::listen(&server, &mut news)?];
        // Every port is open before the first is told of.
        log(&news.join("\n"));
        tokio::spawn(server.clone().keep_house());
        server.drain(doors.iter().flatten(), terminate, interrupt).await
    });
    server.sessions.clear();
    server.reader.release();
    served
}
