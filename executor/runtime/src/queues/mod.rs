//! Who may run where, and when. A plan gets a [`Ticket`] from its queue, after waiting if the queue is at a limit, and
//! the gate then shares the cores among the tickets' queues.

mod layout;
mod ledger;
mod registry;
mod shares;
mod yarn;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skep_schemas::api::QueueInfo;
use skep_schemas::settings::{MEMORY_LIMIT, PRIORITY, QUEUE};
use skep_schemas::{Error, Result};
use tokio::sync::oneshot;

pub use self::layout::Layout;
use self::ledger::{Claim, Ledger};
pub(crate) use self::registry::{Label, Registry, kill, show_queries, show_queues};
pub use self::shares::Shares;
use crate::Session;
use crate::progress::Progress;

/// What one statement has used so far.
#[derive(Default)]
pub struct Usage {
    is_waiting: AtomicBool,
    nanoseconds: AtomicU64,
    bytes: AtomicU64,
    /// That of the plan that is running.
    pub(crate) progress: Mutex<Progress>,
}

impl Usage {
    pub fn is_waiting(&self) -> bool {
        self.is_waiting.load(Ordering::Relaxed)
    }

    /// The time that its plans have been on a core.
    pub fn cpu_seconds(&self) -> f64 {
        self.nanoseconds.load(Ordering::Relaxed) as f64 / 1e9
    }

    /// The size of the files that its plans were to scan.
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Ordering::Relaxed)
    }

    pub(crate) fn add(&self, time: Duration, bytes: u64) {
        self.nanoseconds.fetch_add(time.as_nanos() as u64, Ordering::Relaxed);
        self.bytes.fetch_add(bytes, Ordering::Relaxed);
    }
}

/// A file, with the time and size by which a change shows.
type Stamp = (PathBuf, Option<SystemTime>, u64);

pub struct Queues {
    /// The first of these that exists is the configuration.
    files: Vec<PathBuf>,
    read: Mutex<Reading>,
    layout: Arc<Mutex<Arc<Layout>>>,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Reading {
    stamp: Option<Stamp>,
    fault: Option<Error>,
    has_been_good: bool,
}

/// What a plan asks of the queues.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Application {
    queue: String,
    user: String,
    roles: BTreeSet<String>,
    priority: i8,
    /// Its session's own limit, or 0.
    memory: u64,
    /// The size of the files that it is to scan.
    pub bytes: u64,
}

impl Application {
    pub fn new(Session { user, settings, warehouse, .. }: &Session, bytes: u64) -> Result<Self> {
        let standing = warehouse.restriction().map(|_| warehouse.standing()).transpose()?;
        Ok(Self {
            queue: settings.get(&QUEUE),
            user: user.clone(),
            roles: standing.map(|standing| standing.roles).unwrap_or_default(),
            priority: settings.get(&PRIORITY).0,
            memory: settings.get(&MEMORY_LIMIT).0,
            bytes,
        })
    }
}

/// The terms on which a plan runs.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub queue: String,
    /// From the root to the user.
    pub path: Arc<[String]>,
    pub priority: i8,
    /// Set if the queue has a budget.
    pub memory: Option<u64>,
    pub is_capped: bool,
    pub warning: Option<String>,
}

/// A plan's place among those that run. Dropping it lets the next in.
pub(crate) struct Ticket<'a> {
    queues: &'a Queues,
    number: u64,
    pub grant: Grant,
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let layout = self.queues.layout.lock().clone();
        self.queues.ledger.lock().leave(self.number, &layout);
    }
}

impl Queues {
    pub(crate) fn new(files: Vec<PathBuf>) -> Self {
        Self { files, read: Mutex::default(), layout: Arc::default(), ledger: Mutex::default() }
    }

    /// The layout, now and after each reload.
    pub(crate) fn layout(&self) -> Arc<Mutex<Arc<Layout>>> {
        self.layout.clone()
    }

    /// Reads the configuration if it has changed. A faulty one leaves the last in force, and gives its fault once.
    pub fn reload(&self) -> Option<Error> {
        let mut read = self.read.lock();
        let stamp = self
            .files
            .iter()
            .find_map(|path| path.metadata().ok().map(|file| (path.clone(), file.modified().ok(), file.len())));
        if read.stamp == stamp {
            read.has_been_good |= stamp.is_none();
            return None;
        }
        let layout = stamp.as_ref().map_or(Ok(Layout::default()), |(path, ..)| Layout::read(path)).map(Arc::new);
        (read.stamp, read.fault) = (stamp, layout.as_ref().err().cloned());
        if let Ok(layout) = layout {
            read.has_been_good = true;
            *self.layout.lock() = layout.clone();
            self.ledger.lock().admit(&layout);
        }
        read.fault.clone()
    }

    pub fn describe(&self) -> Vec<QueueInfo> {
        self.reload();
        let (mut queues, accounts) = (self.layout.lock().describe(), self.ledger.lock().accounts());
        for ((name, user), account) in accounts {
            queues
                .entry(name.clone())
                .or_insert_with(|| QueueInfo { name, ..QueueInfo::default() })
                .users
                .insert(user, account);
        }
        queues.into_values().collect()
    }

    /// Waits until the queue has room.
    pub(crate) async fn enter(&self, application: &Application, usage: &Arc<Usage>) -> Result<Ticket<'_>> {
        self.reload();
        let warning = match &*self.read.lock() {
            Reading { fault: Some(fault), has_been_good: false, .. } => return Err(fault.clone()),
            Reading { fault, .. } => fault.as_ref().map(|fault| format!("the queues stay as they were: {fault}")),
        };
        let Application { queue, user, roles, priority, memory: asked, bytes } = application;
        let layout = self.layout.lock().clone();
        let (queue, priority) = (layout.resolve(queue, user, roles)?, *priority);
        let memory = layout.grant(&queue).map(|grant| if *asked == 0 { grant } else { grant.min(*asked) });
        let (admit, admitted) = oneshot::channel();
        let claim = Claim {
            queue: queue.clone(),
            user: user.clone(),
            priority,
            memory: memory.unwrap_or(0),
            usage: usage.clone(),
        };
        let number = self.ledger.lock().join(claim, admit, &layout)?;
        let is_capped = layout.lineage(&queue).any(|(_, limits)| limits.cap.is_some());
        let grant = Grant { path: layout.path(&queue, user).into(), queue, priority, memory, is_capped, warning };
        let ticket = Ticket { queues: self, number, grant };
        admitted.await.map_err(|cause| Error::internal(cause.to_string()))?;
        usage.add(Duration::ZERO, *bytes);
        Ok(ticket)
    }
}
