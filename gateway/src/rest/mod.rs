//! The REST API. `schemas` lists its operations, [`call`] leads each to its handler, and this file is the server's
//! life: it listens, keeps house, and drains.

mod call;
mod catalog;
mod events;
mod monitoring;
mod problem;
mod requests;
mod results;
mod sessions;
mod statements;

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use actix_web::dev::ServerHandle;
use actix_web::web::Data;
use actix_web::{App, HttpServer};
use skep_schemas::settings::{HTTP_DRAIN, HTTP_HOST, HTTP_MAX_REQUESTS, HTTP_PORT, Setting};
use skep_schemas::{Error, Result, Version};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::monitoring::Traffic;
use self::problem::Refusal;
use self::requests::Requests;
use self::sessions::Sessions;
use crate::service::Service;

struct Server {
    service: Arc<Service>,
    sessions: Sessions,
    requests: Requests,
    reader: catalog::Reader,
    traffic: Traffic,
    /// The catalog's version, for those who wait for a change.
    version: watch::Sender<Version>,
    /// The work that requests have started.
    work: TaskTracker,
    /// From the first signal on, no work is taken.
    draining: CancellationToken,
    /// Cancels all work.
    stopping: CancellationToken,
}

impl Server {
    /// Runs `work` off the threads that serve requests.
    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let server = self.clone();
        self.work.spawn_blocking(move || work(&server)).await.map_err(|cause| Error::internal(cause.to_string()))?
    }

    fn number(&self, setting: &Setting<i64>) -> u64 {
        self.service.settings.get(setting).max(0) as u64
    }

    fn seconds(&self, setting: &Setting<i64>) -> Duration {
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
    async fn drain(self: Arc<Self>, http: ServerHandle, mut terminate: Signal, mut interrupt: Signal) {
        let mut gently = tokio::select! { _ = terminate.recv() => true, _ = interrupt.recv() => false };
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
        http.stop(gently).await;
    }
}

fn log(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// Serves until SIGINT or SIGTERM.
pub fn serve(service: &Arc<Service>) -> Result<()> {
    let (host, port) = (service.settings.get(&HTTP_HOST), service.settings.get(&HTTP_PORT));
    let port =
        u16::try_from(port).map_err(|_| Error::invalid(format!("{} takes a port, not {port}", HTTP_PORT.key)))?;
    let tls = crate::tls::configuration(&service.settings)?;
    service.token()?;
    service.engine.queues().reload().map_or(Ok(()), Err)?;
    // Each connection and each statement holds a few files.
    let most = rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum;
    let _ = rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: most, maximum: most },
    );
    let home = service.warehouse.paths().home();
    let server = Arc::new(Server {
        service: service.clone(),
        sessions: Sessions::default(),
        requests: Requests::open(&home.join("requests"))?,
        reader: catalog::Reader::default(),
        traffic: Traffic::default(),
        version: watch::Sender::new(service.warehouse.version()?),
        work: TaskTracker::new(),
        draining: CancellationToken::new(),
        stopping: CancellationToken::new(),
    });
    let shared = Data::from(server.clone());
    let application = move || App::new().app_data(shared.clone()).configure(call::routes);
    let served = actix_web::rt::System::new().block_on(async {
        let (terminate, interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let http = HttpServer::new(application)
            // A client that hangs up cancels its statement.
            .h1_allow_half_closed(false)
            .tcp_nodelay(true)
            // Statements that wait in a queue must leave threads for all else.
            .worker_max_blocking_threads(server.number(&HTTP_MAX_REQUESTS) as usize + 64)
            .disable_signals()
            .shutdown_timeout(server.number(&HTTP_DRAIN));
        let (scheme, http) = match tls {
            Some(tls) => ("https", http.bind_rustls_0_23((host.as_str(), port), tls)?),
            None => ("http", http.bind((host.as_str(), port))?),
        };
        for address in http.addrs() {
            log(&format!("listening on {scheme}://{address}; the token is in {}", home.join("token").display()));
        }
        let http = http.run();
        tokio::spawn(server.clone().drain(http.handle(), terminate, interrupt));
        tokio::spawn(server.clone().keep_house());
        tokio::spawn(events::watch_version(server.clone()));
        tokio::spawn(monitoring::export(server.clone()));
        http.await
    });
    server.sessions.clear();
    server.reader.release();
    served.map_err(|cause| {
        Error::io("listen on", Path::new(&format!("{host}:{port}")), cause)
            .hint(format!("choose another with --hiveconf {}=PORT", HTTP_PORT.key))
    })
}
