//! `skep executor`: a process that runs the tasks of whichever server it has joined, and keeps nothing.

mod job;
mod store;
mod task;

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_executor::flight_service::BallistaFlightService;
use skep_schemas::{Error, ErrorKind, Result};
use skep_warehouse::Scratch;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::task::AbortOnDropHandle;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use uuid::Uuid;

use self::job::{Job, Session};
use crate::messages::{Hello, Order};
use crate::shuffle::{LONGEST_BLOCK, Peers};
use crate::wire::{self, Joined, broken, own_runtime};
use crate::{Secret, say};

/// How soon an executor tries its servers again: at first, and at the latest.
const RETRYING: [Duration; 2] = [Duration::from_millis(20), Duration::from_secs(1)];

/// In `--scratch`, where each executor has its folder. Those of dead ones are removed, so nothing else may lie there.
const FOLDERS: &str = "skep-executors";

pub struct Worker {
    /// Tried in turn: a primary and its standbys.
    pub servers: Vec<String>,
    /// Where other executors fetch rows from it. With 0, the system chooses.
    pub port: u16,
    pub scratch: PathBuf,
    /// It has a slot for each of these threads.
    pub cpu: Handle,
    /// What all its tasks together may hold.
    pub memory: u64,
}

/// Works until SIGINT or SIGTERM. Its tasks then run again elsewhere.
pub fn work(worker: &Worker) -> Result<()> {
    let secret = Secret::from_environment()?;
    own_runtime()?.block_on(async {
        let [terminate, interrupt] = [SignalKind::terminate(), SignalKind::interrupt()].map(signal);
        let (mut terminate, mut interrupt) = (terminate.map_err(broken)?, interrupt.map_err(broken)?);
        tokio::select! {
            Err(error) = worker.keep_joining(&secret) => Err(error),
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    })
}

impl Worker {
    async fn keep_joining(&self, secret: &Secret) -> Result<Infallible> {
        let (mut pause, mut is_told) = (RETRYING[0], false);
        loop {
            for server in &self.servers {
                match wire::join(server, secret).await {
                    Ok(joined) => {
                        let error = self.serve(server, joined, secret).await?;
                        say(format_args!("WARNING: lost {server}: {error}"));
                        (pause, is_told) = (RETRYING[0], true);
                    }
                    Err(error) if error.kind != ErrorKind::Io => return Err(error),
                    Err(_) if is_told => {}
                    Err(error) => say(format_args!("waiting for a server: {error}")),
                }
            }
            tokio::time::sleep(pause).await;
            (pause, is_told) = (RETRYING[1].min(pause * 5 / 4), true);
        }
    }

    /// Gives what ended the connection, or fails if this executor cannot work at all.
    async fn serve(&self, server: &str, mut joined: Joined, secret: &Secret) -> Result<Error> {
        let scratch = Arc::new(Scratch::create_in(&self.scratch.join(FOLDERS))?);
        let folder = scratch.path().to_str().ok_or_else(|| Error::invalid("the scratch folder's name is not UTF-8"))?;
        // It is reached at the address from which it reached the server.
        let wanted = SocketAddr::new(joined.own.ip(), self.port);
        let unheard = |cause| Error::io("listen on", wanted.to_string().as_ref(), cause);
        let incoming = TcpIncoming::bind(wanted).map_err(unheard)?.with_nodelay(Some(true));
        let address = incoming.local_addr().map_err(unheard)?;
        let flight = FlightServiceServer::new(BallistaFlightService::new(folder.to_owned()))
            .max_encoding_message_size(LONGEST_BLOCK);
        let mut builder = Server::builder()
            .tls_config(secret.flight_server.clone())
            .map_err(broken)?
            .max_concurrent_streams(u32::MAX >> 1);
        let _flight = AbortOnDropHandle::new(tokio::spawn(builder.add_service(flight).serve_with_incoming(incoming)));

        let (slots, sees_home) = (self.cpu.metrics().num_workers(), joined.welcome.is_shared());
        let obey = async {
            let name = scratch.path().file_name().unwrap_or_default().as_encoded_bytes();
            let folder = Uuid::try_parse_ascii(name).map_err(broken)?;
            joined.sender.send(&Hello::Executor { address, folder, slots, sees_home }).await?;
            let peers = Peers::new(secret, Some(self.scratch.join(FOLDERS)));
            say(format_args!("joined {server} with {slots} slot(s), as {address}"));
            let session = Session::new(self, scratch.clone(), peers, joined.sender.outbox(), address);
            self.obey(joined.receiver, session).await
        };
        let Err(error) = obey.await;
        Ok(error)
    }

    async fn obey(&self, mut orders: wire::Receiver, session: Arc<Session>) -> Result<Infallible> {
        let (mut jobs, mut last) = (HashMap::<String, Job>::new(), String::new());
        loop {
            match orders.receive().await? {
                Order::Begin(name, terms) => {
                    last.clone_from(&name);
                    jobs.insert(name.clone(), Job::new(&session, name, terms));
                }
                Order::File(part) => jobs.get_mut(&last).into_iter().for_each(|job| job.store(&part)),
                Order::Run(launch) => jobs.get(&launch.job).ok_or_else(|| broken("a task has no job"))?.start(launch),
                Order::Forget(name) => drop(jobs.remove(&name)),
                Order::Trail(question, places) => session.answer(question, places),
            }
        }
    }
}
