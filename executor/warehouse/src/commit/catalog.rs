//! Operations on catalog objects, and the rules by which concurrent statements conflict.

use std::collections::BTreeMap;
use std::sync::Arc;

use skep_metastore::{PartitionRange, storage_digest};
use skep_schemas::catalog::Location;
use skep_schemas::events::{Digest, Event, PartitionRecord, Target};
use skep_schemas::partition::PartitionLocation;
use skep_schemas::{Database, Error, Partition, PartitionName, Result, Storage, Table, TableName};

use super::Plan;
use super::files::Extent;
use crate::{NewFile, Operation, WriteMode};

pub(super) fn changed(what: impl std::fmt::Display) -> Error {
    Error::conflict(format!("another statement changed {what} meanwhile")).hint("run this one again")
}

impl Plan<'_> {
    pub(super) fn operation(&mut self, operation: &Operation) -> Result<()> {
        match operation {
            Operation::CreateDatabase(database) => {
                if self.view().database(&database.name)?.is_some() {
                    return Err(changed(format_args!("database {}", database.name)));
                }
                self.record(Event::DatabaseCreated(database.clone()))?;
                self.create_directory(&database.location)
            }
            Operation::AlterDatabase { before, after } => {
                self.check_database(before)?;
                self.record(Event::DatabaseAltered(after.clone()))
            }
            Operation::DropDatabase(database) => self.drop_database(database),
            Operation::CreateTable(table) => {
                self.check_name_is_free(&table.name, table.temporary)?;
                self.record(Event::TableCreated { table: Box::new(table.clone()), root: self.root(table)? })?;
                table
                    .location
                    .iter()
                    .filter(|_| table.partition_keys.is_empty())
                    .for_each(|root| self.take_stock(root));
                table.location.iter().try_for_each(|location| self.create_directory(location))
            }
            Operation::AlterTable { before, after } => {
                if self.current(before)? != *before {
                    return Err(changed(&before.name));
                }
                if before.name != after.name {
                    self.check_name_is_free(&after.name, after.temporary)?;
                }
                self.record(Event::TableAltered { table: after.clone(), root: self.root(after)? })?;
                let is_elsewhere = before.name == after.name && before.location != after.location;
                after
                    .location
                    .iter()
                    .filter(|_| is_elsewhere && after.partition_keys.is_empty())
                    .for_each(|root| self.take_stock(root));
                Ok(())
            }
            Operation::DropTable(table) => self.drop_table(table),
            Operation::AddPartitions { table, partitions } => {
                let table = self.current(table)?;
                // MSCK takes stock of all its partitions at once.
                let is_repair = !self.change.is_transaction
                    && self.change.operations.iter().any(|other| matches!(other, Operation::Adopt(_)));
                let directories = partitions.iter().filter_map(|partition| partition.directory(&table).ok());
                self.look_ahead(&Vec::from_iter(directories), false)?;
                for partition in partitions {
                    if self.view().partition(table.id, &partition.name)?.is_some() {
                        return Err(changed(describe(&table, &partition.name)));
                    }
                    if table.location.is_some() {
                        if !is_repair {
                            self.take_stock(&partition.directory(&table)?);
                        }
                        self.create_directory(&partition.directory(&table)?)?;
                    }
                }
                let partitions = self.records(partitions)?;
                self.record_if_any(partitions, |partitions| Event::PartitionsAdded { table: table.id, partitions })
            }
            Operation::AlterPartitions { table, partitions } => {
                let table = self.current(table)?;
                for before in self.records(partitions.iter().map(|(before, _)| before))? {
                    if self.partition(&table, &before.name)? != before {
                        return Err(changed(describe(&table, &before.name)));
                    }
                }
                for (_, after) in partitions.iter().filter(|(before, after)| before.location != after.location) {
                    self.take_stock(&after.directory(&table)?);
                }
                let partitions = self.records(partitions.iter().map(|(_, after)| after))?;
                self.record_if_any(partitions, |partitions| Event::PartitionsAltered { table: table.id, partitions })
            }
            Operation::DropPartitions { table, names, with_files } => self.drop_partitions(table, names, *with_files),
            Operation::CreateFunction(function) => {
                let view = self.view();
                if view.database(&function.database)?.is_none()
                    || view.function(&function.database, &function.name)?.is_some()
                {
                    return Err(changed(format_args!("function {}", function.name)));
                }
                self.record(Event::FunctionCreated(function.clone()))
            }
            Operation::DropFunction(function) => {
                if self.view().function(&function.database, &function.name)?.as_ref() != Some(function) {
                    return Err(changed(format_args!("function {}", function.name)));
                }
                self.record(Event::FunctionDropped { database: function.database.clone(), name: function.name.clone() })
            }
            Operation::Write { table, mode, partitions } => self.write(table, *mode, partitions),
            Operation::Truncate { table, names } => {
                let table = self.current(table)?;
                table.check_native()?;
                names.iter().try_for_each(|name| {
                    let directory = self.directory(&table, name)?;
                    self.replace(&directory, Some(target(&table, name)), Extent::Visible, &[])
                })
            }
            Operation::Describe { table, files } => self.current(table).and_then(|_| self.describe(files)),
            Operation::WriteDirectory { directory, mode, files } => {
                let extent = if *mode == WriteMode::Append { Extent::Nothing } else { Extent::Everything };
                self.replace(directory, None, extent, files)
            }
            Operation::CreateDirectory(directory) => self.create_directory(directory),
            Operation::RemoveDirectory(directory) => self.remove_directory(directory, None),
            Operation::RemoveFiles { directory, files } => self.remove_files(directory, files),
            Operation::MoveDirectory { from, to } => self.move_directory(from, to),
            Operation::Adopt(directories) => directories.iter().try_for_each(|directory| self.adopt(directory)),
            Operation::TakeStock { table, names } => {
                let table = self.current(table)?;
                names
                    .iter()
                    .try_for_each(|name| self.directory(&table, name).map(|directory| self.take_stock(&directory)))
            }
            Operation::Attach(record) => {
                self.made.side_records.push(record.clone());
                Ok(())
            }
            Operation::Restore { table, partition, version } => self.restore(table.id, partition, *version),
            Operation::Undrop { table, dropped } => self.undrop(table, *dropped),
            Operation::Access { removed, added } => self.change_rules(removed, added),
            Operation::Revert(version) => self.revert(*version),
            Operation::PurgeDropped(name) => {
                let bearers = self.view().bearers(name)?;
                bearers.into_iter().try_for_each(|id| {
                    let last =
                        self.view().last_table(id)?.filter(|(table, dropped)| dropped.is_some() && table.name == *name);
                    last.map_or(Ok(()), |(table, _)| self.purge(&table, None))
                })
            }
            Operation::Purge { table, partitions } => self.purge(table, partitions.as_deref()),
        }
    }

    /// A statement that read a table that it writes must find what it read unchanged. It must also not write a
    /// partition that has appeared since, which it would have read.
    ///
    /// A transaction counts as one statement. If it also drops, empties or alters such a table, it may be putting a
    /// copy in its place, so nothing at all in the table may have changed.
    pub(super) fn check_reads(&self) -> Result<()> {
        let (base, since) = (self.holder.log.at(self.change.base), self.change.base);
        for read in self.change.reads.iter().filter(|read| read.as_of.is_none()) {
            let (mut written, mut is_replaced) = (None::<Vec<_>>, false);
            for operation in &self.change.operations {
                match operation {
                    _ if operation.table().is_none_or(|table| table.id != read.table) => {}
                    Operation::Write { partitions, .. } => {
                        written.get_or_insert_default().extend(partitions.iter().map(|(name, _)| name));
                    }
                    Operation::AddPartitions { .. } | Operation::Describe { .. } => {}
                    _ => is_replaced = self.change.is_transaction,
                }
            }
            if written.is_none() && !is_replaced {
                continue;
            }
            let Some(table) = base.table_by_id(read.table)? else { continue };
            if is_replaced && self.view().last_touch(table.id)? > Some(since) {
                return Err(changed(&table.name));
            }
            for name in &read.partitions {
                let location = match base.partition(table.id, name)? {
                    _ if name.0.is_empty() => PartitionLocation::ROOT,
                    Some(partition) => partition.location,
                    None => continue,
                };
                let changes = self.view().last_changes(&self.holder.paths.canonical(&location.directory(&table)?)?)?;
                if changes.iter().any(|(_, version)| *version > since) {
                    return Err(changed(describe(&table, name)));
                }
            }
            for name in read.partitions.iter().chain(written.into_iter().flatten()) {
                if !name.0.is_empty() && base.partition(table.id, name)? != self.view().partition(table.id, name)? {
                    return Err(changed(describe(&table, name)));
                }
            }
        }
        Ok(())
    }

    fn was_dropped_by_another(&self, table: &Table, name: &PartitionName) -> Result<bool> {
        Ok(!self.is_rehearsal
            && self.holder.log.at(self.change.base).partition(table.id, name)?.is_some()
            && self.sketch.before().partition(table.id, name)?.is_none())
    }

    fn write(&mut self, table: &Table, mode: WriteMode, writes: &[(PartitionName, Vec<NewFile>)]) -> Result<()> {
        let table = self.current(table)?;
        table.check_native()?;
        let (mut added, mut altered) = (BTreeMap::new(), BTreeMap::new());
        let mut directories = Vec::new();
        let storage = if table.partition_keys.is_empty() { Digest::default() } else { self.define(&table.storage)? };
        for (name, _) in writes {
            if name.0.len() != table.partition_keys.len() {
                return Err(Error::internal(format!("{:?} names no partition of {}", name.0, table.name)));
            }
            let location = match self.view().partition(table.id, name)? {
                _ if name.0.is_empty() => PartitionLocation::ROOT,
                Some(partition) => {
                    if partition.storage != storage {
                        let storage = self.storage_after_write(&table, &partition, mode)?;
                        if storage != partition.storage {
                            altered.insert(name, PartitionRecord { storage, ..partition.clone() });
                        }
                    }
                    partition.location
                }
                None if self.was_dropped_by_another(&table, name)? => {
                    return Err(changed(describe(&table, name)));
                }
                None => {
                    let location = PartitionLocation::Relative(name.path(&table.partition_keys));
                    let created_at = self.change.began;
                    let (storage, properties) = (storage.clone(), Default::default());
                    let record = PartitionRecord {
                        name: name.clone(),
                        location: location.clone(),
                        storage,
                        properties,
                        created_at,
                    };
                    added.insert(name, record);
                    location
                }
            };
            directories.push(location.directory(&table)?);
        }
        let id = table.id;
        self.record_if_any(added.into_values().collect(), |partitions| Event::PartitionsAdded {
            table: id,
            partitions,
        })?;
        self.record_if_any(altered.into_values().collect(), |partitions| Event::PartitionsAltered {
            table: id,
            partitions,
        })?;
        let extent = if mode == WriteMode::Append { Extent::Nothing } else { Extent::Visible };
        self.look_ahead(&directories, true)?;
        let mut writes = writes.iter().zip(directories);
        writes.try_for_each(|((name, files), directory)| {
            self.replace(&directory, Some(target(&table, name)), extent, files)
        })
    }

    /// As in Hive, a partition that is written takes the table's format and buckets, and keeps its own columns.
    fn storage_after_write(&mut self, table: &Table, partition: &PartitionRecord, mode: WriteMode) -> Result<Digest> {
        let old = self.view().storage(&partition.storage)?;
        if mode == WriteMode::Append && !old.writes_like(&table.storage) {
            let directory = self.holder.paths.canonical(&partition.location.directory(table)?)?;
            if !self.observe_tree(&directory, false)?.is_empty() {
                let message = format!(
                    "{} has files in another format, or with other delimiters, than the table's",
                    describe(table, &partition.name)
                );
                return Err(Error::invalid(message).hint("overwrite the partition"));
            }
        }
        self.define(&Storage { columns: old.columns, ..table.storage.clone() })
    }

    fn drop_database(&mut self, database: &Database) -> Result<()> {
        self.check_database(database)?;
        let has_functions = self.view().functions()?.iter().any(|function| function.database == database.name);
        if has_functions || !self.view().table_names(&database.name)?.is_empty() {
            return Err(changed(format_args!("database {}", database.name)));
        }
        self.record(Event::DatabaseDropped { id: database.id, name: database.name.clone() })?;
        self.remove_if_empty(&database.location)
    }

    fn drop_table(&mut self, planned: &Table) -> Result<()> {
        let table = self.current(planned)?;
        if table.name != planned.name {
            return Err(changed(&planned.name));
        }
        self.record(Event::TableDropped { id: table.id, name: table.name.clone() })?;
        let Some(root) = table.location.as_ref().filter(|_| table.owns_files()) else { return Ok(()) };
        for partition in self.view().partitions(table.id, &PartitionRange::default())?.records {
            if let PartitionLocation::Absolute(directory) = &partition.location {
                self.remove_directory(directory, Some(target(&table, &partition.name)))?;
            }
        }
        self.remove_directory(root, Some(Target { table: table.id, partition: None }))
    }

    fn drop_partitions(&mut self, table: &Table, names: &[PartitionName], with_files: bool) -> Result<()> {
        let table = self.current(table)?;
        if with_files && table.location.as_ref().is_some_and(Location::is_remote) {
            self.look_ahead(&names.iter().map(|name| self.directory(&table, name)).collect::<Result<Vec<_>>>()?, true)?;
        }
        for name in names {
            let location = self.partition(&table, name)?.location;
            if with_files {
                self.remove_directory(&location.directory(&table)?, Some(target(&table, name)))?;
            }
            // Hive takes the levels above too, once they are empty.
            if let (true, PartitionLocation::Relative(path)) = (with_files, location) {
                for (end, _) in path.rmatch_indices('/') {
                    self.remove_if_empty(&PartitionLocation::Relative(path[..end].to_owned()).directory(&table)?)?;
                }
            }
        }
        self.record_if_any(names.to_vec(), |names| Event::PartitionsDropped { table: table.id, names })
    }

    /// The table as it is now, which may differ from the planned one only in what does not affect its files.
    fn current(&self, planned: &Table) -> Result<Table> {
        let is_same = |table: &Table| {
            (&table.storage, &table.partition_keys, &table.location, table.kind, table.bucketing_version())
                == (
                    &planned.storage,
                    &planned.partition_keys,
                    &planned.location,
                    planned.kind,
                    planned.bucketing_version(),
                )
                && table.constraints == planned.constraints
        };
        self.view().table_by_id(planned.id)?.filter(is_same).ok_or_else(|| changed(&planned.name))
    }

    fn partition(&self, table: &Table, name: &PartitionName) -> Result<PartitionRecord> {
        self.view().partition(table.id, name)?.ok_or_else(|| changed(describe(table, name)))
    }

    fn directory(&self, table: &Table, name: &PartitionName) -> Result<Location> {
        match name.0.is_empty() {
            true => PartitionLocation::ROOT.directory(table),
            false => self.partition(table, name)?.location.directory(table),
        }
    }

    pub(super) fn root(&self, table: &Table) -> Result<Option<Location>> {
        table.location.as_ref().map(|location| self.holder.paths.canonical(location)).transpose()
    }

    fn check_database(&self, database: &Database) -> Result<()> {
        let current = self.view().database(&database.name)?.filter(|current| current == database);
        current.map(drop).ok_or_else(|| changed(format_args!("database {}", database.name)))
    }

    /// The databases of temporary tables are in the other catalog.
    fn check_name_is_free(&self, name: &TableName, temporary: bool) -> Result<()> {
        if self.view().table(name)?.is_some() || !temporary && self.view().database(&name.database)?.is_none() {
            return Err(changed(name));
        }
        Ok(())
    }

    fn records<'p>(&mut self, partitions: impl IntoIterator<Item = &'p Partition>) -> Result<Vec<PartitionRecord>> {
        let mut last: Option<(&Arc<Storage>, Digest)> = None;
        let mut records = Vec::new();
        for partition in partitions {
            let storage = match last.take().filter(|(storage, _)| **storage == partition.storage) {
                Some((_, digest)) => digest,
                None => self.define(&partition.storage)?,
            };
            last = Some((&partition.storage, storage.clone()));
            let Partition { name, location, properties, created_at, .. } = partition.clone();
            records.push(PartitionRecord { name, location, storage, properties, created_at });
        }
        Ok(records)
    }

    fn define(&mut self, storage: &Storage) -> Result<Digest> {
        let digest = storage_digest(storage)?;
        if !self.view().has_storage(&digest)? {
            self.record(Event::StorageDefined { digest: digest.clone(), storage: Box::new(storage.clone()) })?;
        }
        Ok(digest)
    }

    pub(super) fn record_if_any<T>(&mut self, items: Vec<T>, event: impl FnOnce(Vec<T>) -> Event) -> Result<()> {
        if items.is_empty() { Ok(()) } else { self.record(event(items)) }
    }
}

pub(super) fn target(table: &Table, name: &PartitionName) -> Target {
    Target { table: table.id, partition: Some(name.clone()) }
}

pub(crate) fn describe(table: &Table, name: &PartitionName) -> String {
    match name.0.is_empty() {
        true => table.name.to_string(),
        false => format!("partition {} of {}", name.path(&table.partition_keys), table.name),
    }
}
