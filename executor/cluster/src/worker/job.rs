//! What an executor holds for a server, and for each of its jobs.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use ballista_core::config::{BALLISTA_SHUFFLE_COMPRESSION_CODEC, BallistaConfig};
use datafusion::prelude::SessionConfig;
use parking_lot::Mutex;
use skep_filesystem::{Config, Finder, Remote, RemoteFile};
use skep_functions::Copies;
use skep_operators::join::Builds;
use skep_schemas::catalog::Location;
use skep_schemas::{Error, Result};
use skep_warehouse::Scratch;
use tokio::runtime::Handle;
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Worker;
use super::task::Task;
use crate::messages::{Fault, FilePart, Launch, News, Terms};
use crate::shuffle::Peers;
use crate::wire::{PATIENCE, broken};

type Trail = Result<Vec<Location>>;

/// What lasts as long as a connection to a server.
pub struct Session {
    cpu: Handle,
    pub memory: u64,
    pub scratch: Arc<Scratch>,
    pub peers: Arc<Peers>,
    pub config: SessionConfig,
    news: UnboundedSender<News>,
    asked: AtomicU64,
    questions: Mutex<HashMap<u64, mpsc::Sender<Trail>>>,
    /// By job, stage and round. Those that no task is using go when another stage begins.
    builds: Mutex<HashMap<(String, usize, usize), Arc<StageBuilds>>>,
}

pub struct StageBuilds(pub Arc<Builds>);

impl Drop for StageBuilds {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Session {
    pub fn new(
        worker: &Worker,
        scratch: Arc<Scratch>,
        peers: Arc<Peers>,
        news: UnboundedSender<News>,
        address: SocketAddr,
    ) -> Arc<Self> {
        // Compressing rows pays only where they cross a network.
        let codec = if address.ip().is_loopback() { "none" } else { "lz4" };
        let config = SessionConfig::new().with_option_extension(BallistaConfig::default());
        let config = config.set_str(BALLISTA_SHUFFLE_COMPRESSION_CODEC, codec);
        let (cpu, memory, (asked, questions, builds)) = (worker.cpu.clone(), worker.memory, Default::default());
        Arc::new(Self { cpu, memory, scratch, peers, config, news, asked, questions, builds })
    }

    pub fn slots(&self) -> usize {
        self.cpu.metrics().num_workers()
    }

    pub fn answer(&self, question: u64, places: Trail) {
        self.questions.lock().remove(&question).map(|asker| asker.send(places));
    }

    fn builds(&self, launch: &Launch) -> Arc<StageBuilds> {
        let (mut builds, key) = (self.builds.lock(), (launch.job.clone(), launch.stage, launch.round));
        builds.retain(|other, held| *other == key || Arc::strong_count(held) > 1);
        builds.entry(key).or_insert_with(|| Arc::new(StageBuilds(Arc::default()))).clone()
    }
}

/// Reaches a job's remote files as its statement would, and asks the server where one has gone.
struct Scout(Config, Arc<Session>);

impl Finder for Scout {
    fn reach(&self, location: &Location) -> Result<(Arc<dyn Remote>, String)> {
        self.0.reach(location)
    }

    fn trail(&self, file: &RemoteFile) -> Trail {
        let (session, (asker, answer)) = (&self.1, mpsc::channel());
        let question = session.asked.fetch_add(1, Ordering::Relaxed);
        session.questions.lock().insert(question, asker);
        session.news.send(News::Trail(question, file.clone())).map_err(broken)?;
        answer.recv_timeout(PATIENCE).map_err(broken)?
    }
}

/// Dropping it cancels its tasks, and once they have stopped, removes its files.
pub struct Job {
    session: Arc<Session>,
    name: String,
    terms: Arc<Terms>,
    /// Ballista puts each stage's rows in it too.
    folder: PathBuf,
    copies: Result<Copies>,
    scout: Arc<Scout>,
    cancel: CancellationToken,
    tasks: TaskTracker,
}

impl Job {
    pub fn new(session: &Arc<Session>, name: String, terms: Terms) -> Self {
        let (folder, scout) =
            (session.scratch.path().join(&name), Arc::new(Scout(terms.config.clone(), session.clone())));
        skep_filesystem::register(&terms.alias(), Arc::<Scout>::downgrade(&scout));
        // A cleaner of caches may have taken the folders above.
        let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        let copies = made.map(|()| Copies::default()).map_err(|cause| Error::io("create", &folder, cause));
        let (session, terms, (cancel, tasks)) = (session.clone(), terms.into(), Default::default());
        Self { session, name, terms, folder, copies, scout, cancel, tasks }
    }

    /// A failure is left for its tasks to tell.
    pub fn store(&mut self, FilePart { named, below, mode, bytes }: &FilePart) {
        let Ok(copies) = &mut self.copies else { return };
        let fresh =
            self.folder.join(format!("file-{}", copies.len())).join(named.file_name().unwrap_or("file".as_ref()));
        let path = PathBuf::from_iter(Arc::make_mut(copies).entry(named.clone()).or_insert(fresh).iter().chain(below));
        let append = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            File::options().create(true).append(true).mode(mode & 0o777 | 0o600).open(&path)?.write_all(bytes)
        };
        if let Err(cause) = append() {
            self.copies = Err(Error::io("write", &path, cause));
        }
    }

    pub fn start(&self, launch: Launch) {
        let (session, number) = (self.session.clone(), launch.number);
        let task = self.copies.clone().map(|copies| Task {
            builds: session.builds(&launch),
            session: session.clone(),
            terms: self.terms.clone(),
            folder: self.folder.clone(),
            cancel: self.cancel.clone(),
            copies,
            launch,
        });
        let running = session.cpu.spawn(async move { task.map_err(Fault::Failed)?.run().await });
        self.tasks.spawn(async move {
            let outcome = running.await.unwrap_or_else(|panic| Err(Fault::Failed(Error::internal(panic.to_string()))));
            session.news.send(News::Ended(number, outcome)).is_ok()
        });
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.cancel.cancel();
        self.tasks.close();
        let (session, tasks, scout) = (self.session.clone(), self.tasks.clone(), self.scout.clone());
        let (name, folder) = (std::mem::take(&mut self.name), std::mem::take(&mut self.folder));
        tokio::spawn(async move {
            tasks.wait().await;
            tokio::task::spawn_blocking(move || {
                let unused = Vec::from_iter(session.builds.lock().extract_if(|(job, ..), _| *job == name));
                drop((unused, scout));
                fs::remove_dir_all(folder)
            });
        });
    }
}
