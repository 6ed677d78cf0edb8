//! Who may run where, and when. A plan gets a [`Ticket`] from its queue, after waiting if the queue is at a limit, and
//! the gate then shares the cores among the tickets' queues.

mod layout;
mod ledger;
mod registry;
mod shares;
mod yarn;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use skep_schemas::api::QueueInfo;
use skep_schemas::settings::{MEMORY_LIMIT, PRIORITY, QUEUE};
use skep_schemas::{Error, Result};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

pub use self::layout::Layout;
use self::ledger::{Claim, Ledger};
pub(crate) use self::registry::{Registry, kill, show_queries, show_queues};
pub use self::shares::Shares;
use crate::Session;

/// What one statement has used so far.
#[derive(Default)]
pub struct Usage {
    is_waiting: AtomicBool,
    nanoseconds: AtomicU64,
    bytes: AtomicU64,
    /// Those of the plan that is running.
    pub(crate) roots: Mutex<Vec<Arc<dyn datafusion::physical_plan::ExecutionPlan>>>,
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

/// A plan's place among those that run. Dropping it lets the next in.
pub(crate) struct Ticket<'a> {
    queues: &'a Queues,
    number: u64,
    pub queue: String,
    /// From the root to the user.
    pub path: Arc<[String]>,
    pub priority: i8,
    /// The memory that the queue grants, if it has a budget.
    pub grant: Option<u64>,
    pub is_capped: bool,
    pub warning: Option<String>,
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

    /// Blocks until the session's queue has room.
    pub(crate) fn enter(
        &self,
        Session { user, settings, warehouse, .. }: &Session,
        usage: &Arc<Usage>,
        cancel: &CancellationToken,
    ) -> Result<Ticket<'_>> {
        self.reload();
        let warning = match &*self.read.lock() {
            Reading { fault: Some(fault), has_been_good: false, .. } => return Err(fault.clone()),
            Reading { fault, .. } => fault.as_ref().map(|fault| format!("the queues stay as they were: {fault}")),
        };
        let roles =
            warehouse.restriction().map(|_| warehouse.standing()).transpose()?.map(|it| it.roles).unwrap_or_default();
        let layout = self.layout.lock().clone();
        let (queue, priority) = (layout.resolve(&settings.get(&QUEUE), user, &roles)?, settings.get(&PRIORITY).0);
        let asked = settings.get(&MEMORY_LIMIT).0;
        let grant = layout.grant(&queue).map(|grant| if asked == 0 { grant } else { grant.min(asked) });
        let (admit, admitted) = oneshot::channel();
        let claim = Claim {
            queue: queue.clone(),
            user: user.to_owned(),
            priority,
            memory: grant.unwrap_or(0),
            usage: usage.clone(),
        };
        let number = self.ledger.lock().join(claim, admit, &layout)?;
        let is_capped = layout.lineage(&queue).any(|(_, limits)| limits.cap.is_some());
        let ticket = Ticket {
            queues: self,
            number,
            path: layout.path(&queue, user).into(),
            queue,
            priority,
            grant,
            is_capped,
            warning,
        };
        match futures::executor::block_on(cancel.run_until_cancelled(admitted)) {
            Some(_) => Ok(ticket),
            None => Err(Error::cancelled("the statement was cancelled")),
        }
    }
}
