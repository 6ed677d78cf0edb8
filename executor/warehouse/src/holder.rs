//! The open catalog, in the one process that holds it: what it answers, to that process and to the others.

use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skep_metastore::{Head, Metastore, Overlay, PartitionRange, Partitions, View};
use skep_schemas::catalog::{Function, Location, TableId};
use skep_schemas::events::{Commit, Digest, FileRecord, Origin};
use skep_schemas::{Database, Error, PartitionName, Result, Table, TableName, Version};

use crate::access::Placed;
use crate::sharing::Packed;
use crate::{Change, Committed, Config, Options, Paths, Source, commit, retention, standby};

/// Its thread gets the outcome, or else None if it is to be the next leader.
type Waiting = (Change, Config, mpsc::Sender<Option<Result<Committed>>>);

/// The changes that wait. The thread of the first leads: it commits all of them at once, while the others sleep.
#[derive(Default)]
struct Line {
    waiting: Vec<Waiting>,
    has_leader: bool,
}

/// Passes the lead on when dropped.
struct Leader<'a>(&'a Mutex<Line>);

impl Drop for Leader<'_> {
    fn drop(&mut self) {
        let mut line = self.0.lock();
        line.has_leader = line.waiting.first().is_some_and(|(.., next)| next.send(None).is_ok());
    }
}

#[derive(Clone)]
pub(crate) struct Holder {
    pub log: Arc<Metastore>,
    pub paths: Paths,
    pub options: Options,
    line: Arc<Mutex<Line>>,
    /// Held while committing, publishing or cleaning up.
    pub writer: Arc<Mutex<()>>,
    pub placed: Arc<Mutex<Placed>>,
    pub unsynced: Arc<Mutex<commit::Unsynced>>,
}

/// What a call reads: a version, under a transaction's changes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct At {
    pub head: Head,
    pub overlay: Overlay,
    /// Set for a view of the past: the moment that it shows, in milliseconds since the epoch.
    pub past: Option<i64>,
}

/// What the log says of a directory, with each file's statistics.
#[derive(Serialize, Deserialize)]
pub(crate) struct LoggedDirectory {
    pub location: Location,
    /// Whether a listing may be laid over it.
    pub settled: bool,
    pub files: Vec<LoggedFile>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct LoggedFile {
    pub record: FileRecord,
    pub statistics: Packed,
    /// Where it is, if it is not committed or is read as of the past.
    pub source: Option<Source>,
}

impl LoggedFile {
    pub(crate) fn new(view: &View<'_>, record: FileRecord) -> Result<Self> {
        let stored = record.statistics.as_ref().map_or(Ok(None), |digest| view.side_record(digest))?;
        let statistics = Packed(stored.and_then(|mut bytes| {
            // A record that ends before its filters then has none; any other leaves the byte unread.
            bytes.push(0);
            postcard::from_bytes(&bytes).ok()
        }));
        Ok(Self { source: view.source(record.id)?, record, statistics })
    }
}

impl Holder {
    /// Most commands only read, and need not wait for the syncs with which RocksDB opens to write.
    pub(crate) fn open(paths: &Paths, options: &Options) -> Result<Self> {
        let Ok(reader) = Self::open_to_read(paths, options) else { return Self::open_to_write(paths, options) };
        if !options.tidy || reader.log.head().unpublished.is_empty() && !retention::is_due(&reader)? {
            return Ok(reader);
        }
        // On a full disk, queries still run.
        Ok(Self::open_to_write(paths, options).unwrap_or(reader))
    }

    pub(crate) fn open_to_read(paths: &Paths, options: &Options) -> Result<Self> {
        Ok(Self::new(Metastore::open_to_read(&paths.catalog())?, paths, options))
    }

    pub(crate) fn open_to_write(paths: &Paths, options: &Options) -> Result<Self> {
        let holder = Self::new(Metastore::open(&paths.catalog())?, paths, options);
        // What cannot be published is read from the log, and tried again with each commit.
        if standby::check_may_write(&holder.hasty().paths).is_ok() {
            commit::publish(&holder, Vec::new());
            retention::clean_up(&holder, 0);
        }
        Ok(holder)
    }

    fn new(log: Metastore, paths: &Paths, options: &Options) -> Self {
        Self {
            log: Arc::new(log),
            paths: paths.clone(),
            options: options.clone(),
            line: Arc::default(),
            writer: Arc::default(),
            placed: Arc::default(),
            unsynced: Arc::default(),
        }
    }

    /// For one call of another process, which reaches HDFS and S3 with that process's credentials.
    pub(crate) fn with_config(&self, config: Config) -> Self {
        Self { paths: self.paths.with_config(config), ..self.clone() }
    }

    /// For work that can be left for later, and must not hold up a statement while a cluster is down.
    pub(crate) fn hasty(&self) -> Self {
        let mut config = self.paths.config();
        config.is_hasty = true;
        self.with_config(config)
    }

    pub(crate) fn commit(&self, change: Change) -> Result<Committed> {
        if change.operations.is_empty() {
            return Ok(Committed { version: self.log.head().version, ..Committed::default() });
        }
        let (sender, receiver) = mpsc::channel();
        let lost = || Error::internal("the writer failed during this commit");
        let mut line = self.line.lock();
        line.waiting.push((change, self.paths.config(), sender));
        let follows = std::mem::replace(&mut line.has_leader, true);
        drop(line);
        if follows && let Some(outcome) = receiver.recv().map_err(|_| lost())? {
            return outcome;
        }
        let (_leader, _writer) = (Leader(&self.line), self.writer.lock());
        let waiting = std::mem::take(&mut self.line.lock().waiting);
        let mut may_write = true;
        for group in
            waiting.chunk_by(|(a, ours, _), (b, theirs, _)| !a.goes_alone() && !b.goes_alone() && ours == theirs)
        {
            let holder = self.with_config(group[0].1.clone());
            let outcomes = match standby::check_may_write(&holder.paths).inspect_err(|_| may_write = false) {
                Ok(()) => commit::group(&holder, &group.iter().map(|(change, ..)| change).collect::<Vec<_>>()),
                Err(refusal) => vec![Err(refusal); group.len()],
            };
            group.iter().zip(outcomes).for_each(|((.., sender), outcome)| drop(sender.send(Some(outcome))));
        }
        if may_write {
            retention::clean_up(self, waiting.iter().map(|(change, ..)| change.staged().len()).sum());
        }
        receiver.try_recv().ok().flatten().ok_or_else(lost)?
    }

    pub(crate) fn rehearse(&self, at: At, change: Change) -> Result<commit::Rehearsed> {
        commit::rehearse(self, &at, &change)
    }

    pub(crate) fn view<'a>(&'a self, at: &'a At) -> View<'a> {
        self.log.under(at.head.version, &at.overlay)
    }

    pub(crate) fn head(&self) -> Result<Head> {
        Ok(self.log.head())
    }

    pub(crate) fn databases(&self, at: At) -> Result<Vec<Database>> {
        self.view(&at).databases()
    }

    pub(crate) fn database(&self, at: At, name: String) -> Result<Option<Database>> {
        self.view(&at).database(&name)
    }

    pub(crate) fn table_names(&self, at: At, database: String) -> Result<Vec<String>> {
        Ok(self.view(&at).table_names(&database)?.into_iter().map(|(name, _)| name).collect())
    }

    pub(crate) fn tables(&self, at: At, database: String) -> Result<Vec<Table>> {
        let view = self.view(&at);
        view.table_names(&database)?.into_iter().filter_map(|(_, id)| view.table_by_id(id).transpose()).collect()
    }

    pub(crate) fn table(&self, at: At, name: TableName) -> Result<Option<Table>> {
        self.view(&at).table(&name)
    }

    pub(crate) fn functions(&self, at: At) -> Result<Vec<Function>> {
        self.view(&at).functions()
    }

    pub(crate) fn partitions(
        &self,
        at: At,
        table: TableId,
        range: PartitionRange,
        after: Option<PartitionName>,
        limit: usize,
    ) -> Result<Partitions> {
        self.view(&at).partition_page(table, &range, after.as_ref(), limit)
    }

    pub(crate) fn partition_names(&self, at: At, table: TableId, range: PartitionRange) -> Result<Vec<PartitionName>> {
        self.view(&at).partition_names(table, &range)
    }

    pub(crate) fn partitions_named(&self, at: At, table: TableId, names: Vec<PartitionName>) -> Result<Partitions> {
        self.view(&at).partitions_named(table, &names)
    }

    pub(crate) fn directories(&self, at: At, roots: Vec<Location>) -> Result<Vec<Vec<LoggedDirectory>>> {
        let view = self.view(&at);
        let with_statistics = |record| LoggedFile::new(&view, record);
        let below = |root| {
            let directories =
                self.log.directories(&at.head, &at.overlay, root)?.into_iter().map(|(location, state)| {
                    let files = state.files.into_iter().map(with_statistics).collect::<Result<_>>()?;
                    Ok(LoggedDirectory { location, settled: !state.unsettled, files })
                });
            directories.collect()
        };
        roots.iter().map(below).collect()
    }

    /// Anyone can put any name in a property, so a record starts with the id of the table whose it is.
    pub(crate) fn attachment(&self, table: TableId, name: String) -> Result<Option<Vec<u8>>> {
        let record = self.log.side_record(&Digest(name))?;
        Ok(record.and_then(|record| record.strip_prefix(table.0.as_bytes()).map(<[u8]>::to_vec)))
    }

    pub(crate) fn committed(&self, origin: Origin) -> Result<Option<Version>> {
        self.log.at(self.log.head().version).committed(&origin)
    }

    pub(crate) fn commits(&self, first: Version, limit: usize) -> Result<Vec<(Commit, Option<String>)>> {
        let with_text = |commit| self.log.text(&commit).map(|text| (commit, text));
        self.log.commits(first, limit)?.into_iter().map(with_text).collect()
    }
}
