//! The log of commits, and the catalog that it gives at any version.
//!
//! The log is the truth: a gapless chain of JSON records, each with the hash of the one before. The *views* are an
//! index of it, keyed by (object, version), newest first. After `create table t` at version 1, a rename to `u` at
//! version 2 leaves
//!
//! ```text
//! TableName default t @2   (gone)
//! TableName default t @1   id
//! TableName default u @2   id
//! ```
//!
//! so reading `t` at any version is one seek. One pure function, in `projection`, turns an event into such rows,
//! for a new commit and for a replay alike. A [`Draft`] gathers commits and their rows, and writes them in one batch
//! with one fsync.
//!
//! This crate knows no SQL, and touches no file but RocksDB's.

mod access;
mod copies;
mod draft;
mod failures;
mod files;
mod history;
mod keys;
mod partitions;
mod projection;
mod shelves;
mod shipping;
mod sketch;
mod verify;
mod view;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, RwLock};
use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, DB, DBCompactionStyle, DBCompressionType, LogLevel, Options,
    WaitForCompactOptions,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use skep_schemas::events::{Commit, Digest};
use skep_schemas::{Error, ErrorKind, Result, Version};

pub use draft::{Draft, Entry, SideRecord};
pub use failures::Failure;
pub use files::{DirectoryState, FileState};
pub use partitions::{PartitionRange, Partitions, storage_digest};
pub use shelves::{Due, Held, Shelf};
pub use shipping::Shipped;
pub use sketch::{Overlay, Sketch};
pub use view::View;

use crate::keys::{Key, Space};

/// The version of the stored format. A build refuses a home whose format is newer than its own.
pub const FORMAT: u32 = 1;

/// Each process that commits leaves a small table file, and may end before they are merged. Past this many, closing
/// waits for the merge.
const UNMERGED_FILES: u64 = 12;

/// Every process that only reads replays the write-ahead log, so closing leaves no more than this in it.
const UNFLUSHED_BYTES: u64 = 256 << 10;

/// The latest version, and the commits up to it whose files are not all in their directories yet.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub version: Version,
    pub unpublished: BTreeSet<Version>,
}

/// What the next commit follows.
#[derive(Debug, Clone, Default)]
struct Tip {
    version: Version,
    time: i64,
    hash: Digest,
}

pub struct Metastore {
    db: DB,
    path: PathBuf,
    opened_to_write: bool,
    failed: AtomicBool,
    head: RwLock<Head>,
    /// Whoever holds this is the one writer.
    tip: Mutex<Tip>,
}

impl Metastore {
    pub fn open(path: &Path) -> Result<Self> {
        Self::new(DB::open(&options(), path), path, true)
    }

    /// Opens a database that nobody is writing. Unlike [`Self::open`], this writes and syncs nothing.
    pub fn open_to_read(path: &Path) -> Result<Self> {
        Self::new(DB::open_for_read_only(&options(), path, false), path, false)
    }

    fn new(db: Result<DB, rocksdb::Error>, path: &Path, opened_to_write: bool) -> Result<Self> {
        let (db, failed) = (db.map_err(|cause| failure("open", path, cause))?, AtomicBool::default());
        let store =
            Self { db, path: path.to_owned(), opened_to_write, failed, head: RwLock::default(), tip: Mutex::default() };
        if let Some(format) = store.unversioned::<u32>(&Key::new(Space::Format))?.filter(|format| *format > FORMAT) {
            let message = format!("{} has format {format}, and this Skep reads up to {FORMAT}", path.display());
            return Err(Error::unsupported(message).hint("use a newer Skep"));
        }
        let tip = store.stored_tip()?;
        let unpublished = store.values(Space::Unpublished, &Key::new(Space::Unpublished), usize::MAX)?;
        *store.head.write() = Head { version: tip.version, unpublished: unpublished.into_iter().collect() };
        *store.tip.lock() = tip;
        Ok(store)
    }

    pub fn is_writable(&self) -> bool {
        self.opened_to_write && !self.has_failed()
    }

    /// After a write has failed, RocksDB takes no more until it is opened again.
    pub fn has_failed(&self) -> bool {
        self.failed.load(Ordering::Relaxed)
    }

    pub fn head(&self) -> Head {
        self.head.read().clone()
    }

    pub fn at(&self, version: Version) -> View<'_> {
        View { store: self, version, layers: Vec::new() }
    }

    /// Up to `limit` commits, from `first` on.
    pub fn commits(&self, first: Version, limit: usize) -> Result<Vec<Commit>> {
        self.values(Space::Commit, &Key::new(Space::Commit).number(first.0), limit)
    }

    pub fn commit(&self, version: Version) -> Result<Commit> {
        let found = self.unversioned(&Key::new(Space::Commit).number(version.0))?;
        found.ok_or_else(|| Error::not_found(format!("there is no commit with version {}", version.0)))
    }

    /// The text of the commit's statements, unless it has been purged.
    pub fn text(&self, commit: &Commit) -> Result<Option<String>> {
        let bytes = commit.text.as_ref().map_or(Ok(None), |digest| self.side_record(digest))?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// The content of a side record, unless it has been erased.
    pub fn side_record(&self, digest: &Digest) -> Result<Option<Vec<u8>>> {
        let stored =
            self.db.get_pinned(Key::new(Space::Side).text(&digest.0)).map_err(|cause| self.unreadable(cause))?;
        Ok(stored.and_then(|stored| Some(stored.get(draft::SALT..)?.to_vec())))
    }

    /// Records that a commit's files are in their directories. This is not synced: publishing again does no harm.
    pub fn mark_published(&self, version: Version) -> Result<()> {
        let key = Key::new(Space::Unpublished).number(version.0);
        self.db.delete(key).map_err(|cause| self.unwritable(cause))?;
        self.show_published(version);
        Ok(())
    }

    /// The same, only until the catalog is closed.
    pub fn show_published(&self, version: Version) {
        self.head.write().unpublished.remove(&version);
    }

    /// A note of how far some housekeeping has come. Notes are no part of the log, and may be lost.
    pub fn note<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.unversioned(&Key::new(Space::Note).text(name))
    }

    pub fn set_note(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let key = Key::new(Space::Note).text(name);
        self.db.put(key, encode(value)?).map_err(|cause| self.unwritable(cause))
    }

    fn stored_tip(&self) -> Result<Tip> {
        let mut cursor = self.db.raw_iterator();
        cursor.seek_for_prev(Key::new(Space::Commit).number(u64::MAX));
        cursor.status().map_err(|cause| self.unreadable(cause))?;
        let Some((_, bytes)) = cursor.item().filter(|(key, _)| Space::Commit.holds(key)) else {
            return Ok(Tip::default());
        };
        #[derive(Deserialize)]
        struct Heading {
            version: Version,
            time: i64,
        }
        let Heading { version, time } = decode(bytes)?;
        Ok(Tip { version, time, hash: hash(bytes) })
    }

    fn unversioned<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>> {
        self.db.get_pinned(key).map_err(|cause| self.unreadable(cause))?.map(|bytes| decode(&bytes)).transpose()
    }

    /// The values of a space as they are stored, from `start` on.
    fn values<T: DeserializeOwned>(&self, space: Space, start: &Key, limit: usize) -> Result<Vec<T>> {
        self.values_between(start, &Key::new(space).after(), limit)
    }

    fn values_between<T: DeserializeOwned>(&self, start: &Key, end: &Key, limit: usize) -> Result<Vec<T>> {
        let mut cursor = self.cursor(start, end);
        let mut values = Vec::new();
        while let Some(bytes) = cursor.value().filter(|_| values.len() < limit) {
            values.push(decode(bytes)?);
            cursor.next();
        }
        cursor.status().map_err(|cause| self.unreadable(cause))?;
        Ok(values)
    }

    fn cursor(&self, start: &Key, end: &Key) -> rocksdb::DBRawIterator<'_> {
        let mut options = rocksdb::ReadOptions::default();
        options.set_iterate_upper_bound(end.as_ref());
        let mut cursor = self.db.raw_iterator_opt(options);
        cursor.seek(start);
        cursor
    }

    fn unwritable(&self, cause: rocksdb::Error) -> Error {
        self.failed.store(true, Ordering::Relaxed);
        failure("write to", &self.path, cause)
    }

    fn unreadable(&self, cause: rocksdb::Error) -> Error {
        failure("read", &self.path, cause)
    }
}

impl Drop for Metastore {
    fn drop(&mut self) {
        if !self.is_writable() {
            return;
        }
        let figure = |name: &str| self.db.property_int_value(name).ok().flatten().unwrap_or(0);
        // What fails here loses nothing, and the next writer does it.
        if figure("rocksdb.cur-size-all-mem-tables") > UNFLUSHED_BYTES {
            let _ = self.db.flush();
        }
        if figure("rocksdb.num-files-at-level0") > UNMERGED_FILES {
            let mut options = WaitForCompactOptions::default();
            options.set_timeout(10_000_000);
            let _ = self.db.wait_for_compact(&options);
        }
    }
}

/// Most processes open the database for milliseconds, so everything is in one column family and nothing is prepared
/// for the long run.
fn options() -> Options {
    let mut options = Options::default();
    options.create_if_missing(true);
    // Merges small files with each other, where levels would rewrite a large file for every few commands.
    options.set_compaction_style(DBCompactionStyle::Universal);
    options.set_level_zero_file_num_compaction_trigger(8);
    options.set_compression_type(DBCompressionType::Lz4);
    // A file's whole index would stay in memory, and so a server would grow with its log. Parts go through the cache.
    let mut blocks = BlockBasedOptions::default();
    blocks.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
    options.set_block_based_table_factory(&blocks);
    // Bounds the write-ahead log that the next process has to replay.
    options.set_write_buffer_size(8 << 20);
    options.set_arena_block_size(64 << 10);
    options.set_max_file_opening_threads(1);
    options.set_skip_stats_update_on_db_open(true);
    options.set_manifest_preallocation_size(0);
    options.set_stats_dump_period_sec(0);
    options.set_stats_persist_period_sec(0);
    options.set_info_logger(rocksdb::InfoLogger::new_callback_logger(LogLevel::Header, |_, _| {}));
    options
}

fn failure(action: &str, path: &Path, cause: rocksdb::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot {action} the catalog in {}: {cause}", path.display()))
}

fn hash(bytes: &[u8]) -> Digest {
    Digest(hex::encode(Sha256::digest(bytes)))
}

fn short_hash(bytes: &[u8]) -> Digest {
    Digest(hex::encode(&Sha256::digest(bytes)[..16]))
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|cause| Error::internal(format!("cannot encode a catalog record: {cause}")))
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|cause| Error::data(format!("the catalog holds a damaged record: {cause}")))
}
