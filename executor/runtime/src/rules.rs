//! Hive's rules for the catalog, for a door that is handed definitions and not statements. The statements keep the very
//! same ones.

use skep_schemas::catalog::{Location, directory_name};
use skep_schemas::{Database, Error, Result, Table, TableKind, TableName, settings};
use skep_warehouse::{Change, Operation, Snapshot};

use crate::Session;
pub use crate::commands::alter::each_partition;
use crate::commands::columns;
pub use crate::commands::columns::check_compatible;
pub use crate::commands::databases::{check_name, database_removal};
pub use crate::commands::partitions::{place, transfer};

/// Checks a table that another engine defines. Its format may be one that Skep does not know, and its columns may be
/// for its SerDe to name.
pub fn check_reported(table: &Table) -> Result<()> {
    check_name("table", &table.name.table)?;
    skep_warehouse::retention_of(table)?;
    if table.storage.columns.is_empty() { Ok(()) } else { columns::check(&table.storage, &table.partition_keys) }
}

impl Session {
    /// The location of a path in a statement.
    pub fn locate(&self, path: &str, local: bool) -> Result<Location> {
        let (paths, Self { settings, user, directory, .. }) = (self.warehouse.paths(), self);
        if local { paths.resolve_local(path, directory) } else { paths.resolve(path, settings, user, directory) }
    }

    fn warehouse_directory(&self) -> Result<Location> {
        let location = self.locate(&self.settings.get(&settings::WAREHOUSE_DIR), false)?;
        self.warehouse.paths().check_not_internal(&location).map(|()| location)
    }

    /// Where a database goes that names no LOCATION.
    pub fn database_directory(&self, name: &str) -> Result<Location> {
        Ok(self.warehouse_directory()?.join(&format!("{}.db", directory_name(name))))
    }

    /// Where a database's tables go. For `default`, that follows the setting until it is given a place.
    pub fn tables_directory(&self, database: &Database) -> Result<Location> {
        let follows_setting = database.name == Database::DEFAULT && database.location == Database::initial().location;
        if follows_setting { self.warehouse_directory() } else { Ok(database.location.clone()) }
    }

    /// Where a table goes that names no LOCATION.
    pub fn table_directory(&self, snapshot: &Snapshot, name: &TableName) -> Result<Location> {
        Ok(self.tables_directory(&snapshot.database(&name.database)?)?.join(&name.directory()))
    }

    /// A managed table that has been renamed takes its directory along, unless it was given a place of its own.
    pub fn relocate(&self, snapshot: &Snapshot, old: &TableName, table: &mut Table) -> Result<Option<Operation>> {
        let (from, to) = (self.table_directory(snapshot, old)?, self.table_directory(snapshot, &table.name)?);
        if table.kind == TableKind::External || table.temporary || table.location.as_ref() != Some(&from) || from == to
        {
            return Ok(None);
        }
        table.location = Some(to.clone());
        Ok(Some(Operation::MoveDirectory { from, to }))
    }

    /// Refuses values that a new partition may not have.
    pub fn check_partition_values(&self, values: &[String]) -> Result<()> {
        let (key, pattern) = (settings::PARTITION_PATTERN.key, self.settings.get(&settings::PARTITION_PATTERN));
        if pattern.is_empty() {
            return Ok(());
        }
        let allowed = regex::Regex::new(&format!("^(?:{pattern})$"))
            .map_err(|cause| Error::invalid(format!("{key} is not a pattern: {cause}")))?;
        let refused = values.iter().find(|value| !allowed.is_match(value));
        refused.map_or(Ok(()), |value| Err(Error::invalid(format!("'{value}' does not match {key}"))))
    }

    /// One commit, for which the log keeps `text` as it does a statement's.
    pub fn commit(&self, snapshot: &Snapshot, operations: Vec<Operation>, text: String) -> Result<()> {
        let mut change = Change::new(snapshot, self.origin()).with_text(text);
        operations.into_iter().for_each(|operation| change.push(operation));
        self.warehouse.commit(change).map(drop)
    }
}
