//! One version of the catalog, and looking things up in it.

mod files;

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;
use skep_metastore::{Head, Overlay, PartitionRange};
use skep_schemas::catalog::{Function, Location, TableId};
use skep_schemas::events::TableRead;
use skep_schemas::{Database, Error, Partition, PartitionName, Result, Table, TableName, Version};

pub use self::files::DataFile;
use crate::holder::At;
use crate::pins::Pin;
use crate::reads::Reads;
use crate::sharing::Catalog;
use crate::{Caller, Moment, Paths, Question, Report, Scratch, audit, is_system};

/// The catalog at one version, under the session's temporary tables. Clones are cheap.
#[derive(Clone)]
pub struct Snapshot(Arc<State>, Option<Arc<Caller>>);

struct State {
    catalog: Arc<Catalog>,
    at: At,
    temporary: Option<Snapshot>,
    pin: Mutex<Option<Pin>>,
    is_glance: bool,
    /// Holds links to the files that are not in the store, once there are any.
    folder: Mutex<Option<Scratch>>,
    /// The files that could not be linked.
    open_files: Mutex<Vec<File>>,
    /// Each directory is listed once, so that two scans of a table agree.
    listed: Mutex<HashMap<Location, Vec<DataFile>>>,
    reads: Reads,
    noted: Mutex<Option<Vec<Arc<Table>>>>,
    /// The present, which no view of the past goes beyond.
    latest: Version,
    /// Those that were asked for, which hold the files that the statement reads.
    pasts: Mutex<BTreeMap<Moment, Snapshot>>,
}

impl State {
    fn new(catalog: Arc<Catalog>, at: At, temporary: Option<Snapshot>, pin: Option<Pin>, reads: Reads) -> Self {
        let (pin, (is_glance, folder, open_files, listed, noted, pasts)) = (Mutex::new(pin), Default::default());
        Self {
            latest: at.head.version,
            catalog,
            at,
            temporary,
            pin,
            is_glance,
            folder,
            open_files,
            listed,
            reads,
            noted,
            pasts,
        }
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Snapshot").field(&self.version()).finish()
    }
}

impl Snapshot {
    pub(crate) fn take(catalog: Arc<Catalog>, temporary: Option<Snapshot>) -> Result<Self> {
        // A standby catches up.
        catalog.is_current(&[])?;
        let (pin, head) = catalog.pins.pin(catalog.paths(), || catalog.head())?;
        Ok(Self(
            Arc::new(State::new(catalog, At { head, ..At::default() }, temporary, Some(pin), Reads::default())),
            None,
        ))
    }

    pub(crate) fn glance(catalog: Arc<Catalog>, version: Option<Version>) -> Result<Self> {
        let head = version.map_or_else(|| catalog.head(), |version| Ok(Head { version, ..Head::default() }))?;
        let state = State::new(catalog, At { head, ..At::default() }, None, None, Reads::default());
        Ok(Self(Arc::new(State { is_glance: true, ..state }), None))
    }

    /// What [`crate::Operation::attach`] kept for the table, unless it has been purged.
    pub fn attachment(&self, table: TableId, name: &str) -> Result<Option<Vec<u8>>> {
        self.0.catalog.attachment(table, name.to_owned())
    }

    /// The same version under a transaction's changes. The transaction keeps this snapshot, and so the pin.
    pub(crate) fn under(&self, overlay: Overlay, temporary: Option<Snapshot>, reads: Reads) -> Result<Self> {
        let at = At { overlay, ..self.at() };
        Ok(Self(Arc::new(State::new(self.0.catalog.clone(), at, temporary, None, reads)), None))
    }

    /// The committed catalog at an earlier moment, with no temporary tables. It lives as long as this one.
    pub fn as_of(&self, moment: Moment) -> Result<Self> {
        let mut pasts = self.0.pasts.lock();
        if let Some(past) = pasts.get(&moment) {
            return Ok(past.with_caller(self.1.clone()));
        }
        let (version, time) = self.0.catalog.moment(self.0.latest, moment)?;
        let at = At { head: Head { version, ..Head::default() }, past: Some(time), ..At::default() };
        let state = State::new(self.0.catalog.clone(), at, None, None, self.0.reads.clone());
        Ok(pasts
            .entry(moment)
            .or_insert(Self(Arc::new(State { latest: self.0.latest, ..state }), None))
            .with_caller(self.1.clone()))
    }

    pub(crate) fn with_caller(&self, caller: Option<Arc<Caller>>) -> Self {
        Self(self.0.clone(), caller)
    }

    pub(crate) fn caller(&self) -> Option<&Arc<Caller>> {
        self.1.as_ref()
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.0.catalog
    }

    pub(crate) fn is_past(&self) -> bool {
        self.0.at.past.is_some()
    }

    fn earlier(&self) -> Option<Version> {
        self.0.at.past.map(|_| self.version())
    }

    /// The table that had this name in `past`, or else the one that has it now, as it was then.
    pub fn table_in(&self, past: &Self, name: &TableName) -> Result<Arc<Table>> {
        let present = self.find_table(name)?;
        if present.as_ref().is_some_and(|table| table.temporary) {
            return Err(Error::invalid(format!("{name} is temporary, and has no history")));
        }
        let found = match (past.find_table(name)?, present) {
            (None, Some(present)) => past.table_by_id(present.id)?.map(Arc::new),
            (found, _) => found,
        };
        found.ok_or_else(|| Error::not_found(format!("table {name} did not exist at version {}", past.version().0)))
    }

    pub fn table_by_id(&self, id: TableId) -> Result<Option<Table>> {
        self.0.catalog.table_by_id(self.at(), id)
    }

    /// The last table that was dropped under this name, and the version that did it.
    pub fn dropped_table(&self, name: &TableName) -> Result<Option<(Table, Version)>> {
        let found = self.0.catalog.dropped_table(self.at(), name.clone())?;
        found.iter().try_for_each(|(table, _)| self.check_seen(table)).map(|()| found)
    }

    pub fn dropped_database(&self, name: &str) -> Result<Option<(Database, Version)>> {
        self.0.catalog.dropped_database(self.at(), name.to_owned())
    }

    pub fn report(&self, question: Question) -> Result<Report> {
        self.0.catalog.report(self.at(), self.1.clone(), question)
    }

    pub(crate) fn at(&self) -> At {
        self.0.at.clone()
    }

    pub fn version(&self) -> Version {
        self.0.at.head.version
    }

    pub fn paths(&self) -> &Paths {
        self.0.catalog.paths()
    }

    /// All databases, by name. `default` is always there.
    pub fn databases(&self) -> Result<Vec<Database>> {
        self.seen_databases(self.0.catalog.databases(self.at())?)
    }

    pub fn find_database(&self, name: &str) -> Result<Option<Database>> {
        if is_system(name) {
            return Ok(Some(audit::system_database(name)));
        }
        let Some(database) = self.0.catalog.database(self.at(), name.to_owned())? else { return Ok(None) };
        let denied = || Error::denied(format!("permission denied: you have no privilege on the database {name}"));
        self.seen_databases(vec![database])?.pop().ok_or_else(denied).map(Some)
    }

    /// The database, or an error that suggests a name.
    pub fn database(&self, name: &str) -> Result<Database> {
        match self.find_database(name)? {
            Some(database) => Ok(database),
            None => Err(Error::not_found(format!("database {name} does not exist"))
                .suggest(name, self.databases()?.iter().map(|database| &database.name))),
        }
    }

    /// The names of a database's tables and views, in order.
    pub fn table_names(&self, database: &str) -> Result<Vec<String>> {
        let mut names =
            self.seen(database, self.0.catalog.table_names(self.at(), database.to_owned())?, |name| name)?;
        names.extend(audit::system_tables(database).into_iter().map(|table| table.name.table));
        if let Some(temporary) = &self.0.temporary {
            names.extend(temporary.table_names(database)?);
            names.sort();
            names.dedup();
        }
        Ok(names)
    }

    /// A database's tables and views, by name.
    pub fn tables(&self, database: &str) -> Result<Vec<Arc<Table>>> {
        let mut tables = self.0.temporary.as_ref().map_or(Ok(Vec::new()), |temporary| temporary.tables(database))?;
        tables.extend(
            self.seen(database, self.lasting_tables(database)?, |table| &table.name.table)?.into_iter().map(Arc::new),
        );
        tables.extend(audit::system_tables(database).into_iter().map(Arc::new));
        tables.sort_by(|a, b| a.name.cmp(&b.name));
        tables.dedup_by(|a, b| a.name == b.name);
        Ok(tables)
    }

    /// A temporary table hides a lasting one of the same name.
    pub fn find_table(&self, name: &TableName) -> Result<Option<Arc<Table>>> {
        let found = match self.0.temporary.as_ref().map_or(Ok(None), |temporary| temporary.find_table(name))? {
            Some(table) => Some(table),
            None if is_system(&name.database) => {
                audit::system_tables(&name.database).into_iter().find(|table| table.name == *name).map(Arc::new)
            }
            None => self.0.catalog.table(self.at(), name.clone())?.map(Arc::new),
        };
        found.iter().try_for_each(|table| self.check_seen(table))?;
        self.0.noted.lock().iter_mut().for_each(|noted| noted.extend(found.clone()));
        Ok(found)
    }

    /// Runs `work`, and also gives the tables and views that it looked up by name.
    pub fn noting_tables<T>(&self, work: impl FnOnce() -> T) -> (T, Vec<Arc<Table>>) {
        *self.0.noted.lock() = Some(Vec::new());
        (work(), self.0.noted.lock().take().unwrap_or_default())
    }

    /// The table or view, or an error that suggests a name.
    pub fn table(&self, name: &TableName) -> Result<Arc<Table>> {
        if let Some(table) = self.find_table(name)? {
            return Ok(table);
        }
        self.database(&name.database)?;
        Err(Error::not_found(format!("table not found: {name}"))
            .suggest(&name.table, self.table_names(&name.database)?))
    }

    /// A database's tables and views, those that temporary tables hide included, and no temporary ones. No grants
    /// apply.
    pub fn lasting_tables(&self, database: &str) -> Result<Vec<Table>> {
        self.0.catalog.tables(self.at(), database.to_owned())
    }

    /// Permanent functions, by database and name.
    pub fn functions(&self) -> Result<Vec<Function>> {
        let mut functions = self.0.catalog.functions(self.at())?;
        if self.1.is_some() && !functions.is_empty() {
            let seen = self.databases()?;
            functions.retain(|function| seen.iter().any(|database| database.name == function.database));
        }
        Ok(functions)
    }

    /// The partitions in `range` (`&PartitionRange::default()` for all), ordered by their values as text. An
    /// unpartitioned table has one, with the empty name and the table's storage.
    pub fn partitions(&self, table: &Table, range: &PartitionRange) -> Result<Vec<Partition>> {
        if table.partition_keys.is_empty() {
            return Ok(vec![Partition::of(table, PartitionName::default(), table.created_at)]);
        }
        self.partition_page(table, range, None, usize::MAX)
    }

    /// The first `limit` of a partitioned table's that are in `range` and come after a name.
    pub fn partition_page(
        &self,
        table: &Table,
        range: &PartitionRange,
        after: Option<PartitionName>,
        limit: usize,
    ) -> Result<Vec<Partition>> {
        let owner = self.owner(table);
        owner.0.catalog.partitions(owner.at(), table.id, range.clone(), after, limit)?.expand()
    }

    /// The names alone, which cost far less. An unpartitioned table has none.
    pub fn partition_names(&self, table: &Table, range: &PartitionRange) -> Result<Vec<PartitionName>> {
        let owner = self.owner(table);
        owner.0.catalog.partition_names(owner.at(), table.id, range.clone())
    }

    /// Those of these names that are there. Each name has a value for every key.
    pub fn partitions_named(&self, table: &Table, names: Vec<PartitionName>) -> Result<Vec<Partition>> {
        let owner = self.owner(table);
        owner.0.catalog.partitions_named(owner.at(), table.id, names)?.expand()
    }

    pub fn partition(&self, table: &Table, name: &PartitionName) -> Result<Option<Partition>> {
        let found = self.partitions(table, &PartitionRange::prefix(name.0.clone()))?;
        Ok(found.into_iter().find(|partition| partition.name == *name))
    }

    /// Notes which of a table's columns the statement reads, for its lineage.
    pub fn note_columns<'a>(&self, table: &Table, columns: impl Iterator<Item = &'a String>) {
        let owner = self.owner(table);
        owner.0.reads.add(TableRead {
            table: table.id,
            partitions: Vec::new(),
            columns: columns.cloned().collect(),
            as_of: owner.earlier(),
            into: None,
        });
    }

    fn owner(&self, table: &Table) -> &Self {
        self.0.temporary.as_ref().filter(|_| table.temporary).unwrap_or(self)
    }

    pub(crate) fn temporary_version(&self) -> Version {
        self.0.temporary.as_ref().map(Self::version).unwrap_or_default()
    }

    /// What the statement has asked for the files of so far.
    pub fn reads(&self) -> Vec<TableRead> {
        self.0.reads.list()
    }
}
