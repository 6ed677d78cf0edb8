//! The home: its catalog, shared among processes, and the files that the catalog describes.
//!
//! A statement reads one [`Snapshot`], writes files into a [`Scratch`] folder, and hands one [`Change`] to
//! [`Warehouse::commit`]:
//!
//! ```text
//! let warehouse = Warehouse::open(home)?.session();
//! let snapshot = warehouse.snapshot()?;
//! let table = snapshot.table(&name)?;
//! let staging = warehouse.staging()?;
//! let path = staging.new_file();                       // write the rows here
//! let mut change = Change::new(&snapshot, origin);
//! change.write(&table, PartitionName::default(), WriteMode::Append, vec![NewFile::new(path, "000000_0")]);
//! warehouse.commit(change)?;
//! ```
//!
//! The commit links the files into a store by id, syncs them, appends to the log, and then publishes them in the
//! table's directory. `docs/storage.md` has the protocol. Every call blocks, and nothing here knows SQL or Arrow.

mod access;
mod audit;
mod change;
mod commit;
mod disk;
mod holder;
mod listing;
mod past;
mod paths;
mod pins;
mod reads;
mod remote;
mod results;
mod retention;
mod scratch;
mod sent;
mod sharing;
mod snapshot;
mod standby;
mod store;
mod transaction;
mod upkeep;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use skep_schemas::catalog::Location;
use skep_schemas::events::{Commit, Origin};
use skep_schemas::{Error, ErrorKind, Result, Version};

pub use access::{Caller, Need, Reach, Standing, is_plain_name};
pub use audit::{Question, Report, Scope, is_system};
pub use change::{ATTACHED_STATISTICS, Change, Committed, NewFile, Operation, WriteMode};
pub use disk::{Disk, LocalDisk};
pub use listing::{Lister, is_hidden};
pub use past::Moment;
pub use paths::Paths;
pub use results::{Sources, rows_file};
pub use retention::retention_of;
pub use scratch::Scratch;
pub use sharing::Packed;
pub use skep_filesystem::{Config, Kind, RemoteFile, Source, Stamp, Status, side_by_side};
pub use skep_metastore::PartitionRange;
pub use snapshot::{DataFile, Snapshot};
pub use standby::{Promotion, Pull, Shipment, enlist, primary_of};

use crate::sharing::Catalog;
use crate::transaction::Transaction;

/// How a home is kept.
#[derive(Clone)]
pub struct Options {
    pub disk: Arc<dyn Disk>,
    /// How long displaced files stay recoverable.
    pub retention: Duration,
    /// Whether opening the home also finishes publishing and takes a share of clean-up.
    pub tidy: bool,
    /// How long after its upload a file that no commit names is given up.
    pub abandonment: Duration,
    /// How HDFS and S3 are reached.
    pub remote: Config,
    /// Set by [`Warehouse::read_after`].
    pub follower: Arc<OnceLock<Box<dyn Fn() -> bool + Send + Sync>>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            disk: Arc::new(LocalDisk),
            retention: Duration::from_secs(7 * 24 * 3600),
            tidy: true,
            abandonment: Duration::from_secs(24 * 3600),
            remote: Config::default(),
            follower: Arc::default(),
        }
    }
}

/// A handle on a home. Clones share temporary tables and a transaction; [`Warehouse::session`] makes one that does not.
#[derive(Clone)]
pub struct Warehouse {
    catalog: Arc<Catalog>,
    temporary: Arc<Mutex<Option<Arc<Temporary>>>>,
    transaction: Arc<Mutex<Option<Transaction>>>,
    caller: Option<Arc<Caller>>,
}

/// A session's temporary tables: a second, private catalog in a folder that ends with the session.
struct Temporary {
    catalog: Arc<Catalog>,
    folder: Scratch,
}

impl Warehouse {
    /// Opens the home, making it on first use, and finishes whatever a crash left unpublished.
    pub fn open(home: &Path) -> Result<Self> {
        Self::open_with(home, Options::default())
    }

    pub fn open_with(home: &Path, options: Options) -> Result<Self> {
        let catalog = Catalog::new(Paths::create(home, &*options.disk)?.with_config(options.remote.clone()), options);
        catalog.head()?;
        Ok(Self { catalog, temporary: Arc::default(), transaction: Arc::default(), caller: None })
    }

    /// The same home, with temporary tables of its own.
    pub fn session(&self) -> Self {
        Self { temporary: Arc::default(), transaction: Arc::default(), ..self.clone() }
    }

    pub fn paths(&self) -> &Paths {
        self.catalog.paths()
    }

    /// The latest version.
    pub fn version(&self) -> Result<Version> {
        Ok(self.catalog.head()?.version)
    }

    /// The present, which stays readable for as long as a clone of the snapshot lives.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let temporary = self.temporary.lock().clone();
        let temporary = temporary.map(|temporary| Snapshot::take(temporary.catalog.clone(), None)).transpose()?;
        let snapshot = match &mut *self.transaction.lock() {
            Some(transaction) => transaction.snapshot(temporary),
            None => Snapshot::take(self.catalog.clone(), temporary),
        };
        Ok(snapshot?.seen_through(self))
    }

    /// The catalog alone, at a committed version or else the latest. It pins no files, so it costs almost nothing.
    pub fn glance(&self, version: Option<Version>) -> Result<Snapshot> {
        Ok(Snapshot::glance(self.catalog.clone(), version)?.seen_through(self))
    }

    /// A folder for one statement's new files. Keep it until the commit returns.
    pub fn staging(&self) -> Result<Scratch> {
        Scratch::create(&self.paths().scratch())
    }

    /// Makes all of `change` durable, or none of it. After [`skep_schemas::ErrorKind::Conflict`], plan the statement
    /// again on a new snapshot. Within a transaction, it only becomes a part of that.
    pub fn commit(&self, change: Change) -> Result<Committed> {
        audit::check_not_system(&change)?;
        let (lasting, temporary) = change.split_temporary();
        temporary.iter().try_for_each(|change| self.check_temporary(change, &lasting.caller))?;
        let committed = match &mut *self.transaction.lock() {
            Some(transaction) => transaction.add(&self.catalog, lasting)?,
            None => self.commit_now(lasting)?,
        };
        if let Some(change) = temporary {
            self.temporary()?.catalog.commit(change)?;
        }
        Ok(committed)
    }

    fn commit_now(&self, mut change: Change) -> Result<Committed> {
        if !change.operations.is_empty() {
            standby::check_not_standby(self.paths())?;
        }
        change.uploads = self.catalog.upload(&change)?;
        let local = Vec::from_iter(change.staged().into_iter().filter(|file| !change.uploads.contains_key(&file.path)));
        sent::fetch_all(self.paths(), local.clone())?;
        disk::sync_all(self.catalog.disk(), local.iter().map(|file| file.path.clone()).collect())?;
        let (has_purged, uploads) =
            (change.purges(), Vec::from_iter(change.uploads.values().map(|it| it.place.clone())));
        let committed = self.catalog.commit(change).inspect_err(|error| {
            // After any other error, the commit may have been made all the same.
            if matches!(error.kind, ErrorKind::Conflict | ErrorKind::Denied) {
                let _ = remote::remove_all(self.paths(), &uploads);
            }
        });
        Ok(Committed { has_purged, ..committed? })
    }

    /// A path on this machine to the file at a location. A remote one is copied, for as long as the session lasts.
    pub fn local_path(&self, snapshot: &Snapshot, location: &Location) -> Result<PathBuf> {
        if !location.is_remote() {
            let path = self.paths().path(location)?;
            return path.metadata().map(|_| path.clone()).map_err(|cause| Error::io("add", &path, cause));
        }
        let (file, path) = (snapshot.file_at(location)?, self.temporary()?.folder.new_file().join(location.name()));
        let copied = path.parent().map_or(Ok(()), std::fs::create_dir).and_then(|()| file.path.copy(file.size, &path));
        // Hadoop makes what it fetches for a job executable.
        let copied = copied.and_then(|()| std::fs::set_permissions(&path, PermissionsExt::from_mode(0o700)));
        copied.map(|()| path).map_err(|cause| Error::io("add", location.0.as_ref(), cause))
    }

    /// The places where a remote file may be by now.
    pub fn trail(&self, file: RemoteFile) -> Result<Vec<Location>> {
        self.catalog.trail(file)
    }

    /// A new directory for a temporary table.
    pub fn temporary_location(&self) -> Result<Location> {
        self.paths().location(&self.temporary()?.folder.path().join("tables").join(uuid::Uuid::now_v7().to_string()))
    }

    /// The version that was committed with this statement's id, or with this user's idempotency key.
    pub fn committed(&self, origin: Origin) -> Result<Option<Version>> {
        self.catalog.committed(origin)
    }

    /// Up to `limit` commits, from `first` on, each with its statements' text unless that was purged.
    pub fn commits(&self, first: Version, limit: usize) -> Result<Vec<(Commit, Option<String>)>> {
        self.catalog.commits(first, limit)
    }

    /// Hands the catalog to the other processes, as dropping the last handle does. Call it before `process::exit`.
    pub fn close(&self) {
        self.transaction.lock().take();
        self.temporary.lock().take();
        self.catalog.release();
    }

    fn temporary(&self) -> Result<Arc<Temporary>> {
        let mut slot = self.temporary.lock();
        if let Some(temporary) = &*slot {
            return Ok(temporary.clone());
        }
        let folder = self.staging()?;
        let catalog = Catalog::new(self.paths().with_state_in(folder.path())?, Options::default());
        Ok(slot.insert(Arc::new(Temporary { catalog, folder })).clone())
    }
}

/// Milliseconds since the epoch.
fn now() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
}
