//! From an event to the rows that it changes in the views. This depends on the log alone, never on a clock or a disk.

use serde::Serialize;
use skep_schemas::catalog::{Location, TableId};
use skep_schemas::events::{Commit, Event, FileRecord};
use skep_schemas::{Result, Version};

use crate::files::{FileState, directory};
use crate::keys::{Key, Space};
use crate::view::{TableRow, name_key};
use crate::{View, access, encode, partitions};

/// The rows of one commit, in the order in which they apply.
pub(crate) struct Rows {
    version: Version,
    pub rows: Vec<(Key, Vec<u8>)>,
}

impl Rows {
    pub(crate) fn new(version: Version) -> Self {
        Self { version, rows: Vec::new() }
    }

    pub(crate) fn heading(mut self, Commit { origin, time, .. }: &Commit) -> Result<Self> {
        self.put(Key::new(Space::Clock), time)?;
        self.put(Key::new(Space::Statement).id(origin.statement.0), self.version)?;
        if let Some(key) = &origin.idempotency_key {
            self.put(Key::new(Space::Idempotency).text(&origin.user).text(key), self.version)?;
        }
        Ok(self)
    }

    /// `before` has the commit's earlier events.
    pub(crate) fn event(mut self, before: &View<'_>, event: &Event) -> Result<Self> {
        match event {
            Event::DatabaseCreated(database) | Event::DatabaseAltered(database) => {
                self.put(Key::new(Space::Database).text(&database.name), database)?;
            }
            Event::DatabaseDropped { name, .. } => self.remove(Key::new(Space::Database).text(name)),
            Event::TableCreated { table, root } | Event::TableAltered { table, root } => {
                self.remove_table(before, table.id)?;
                self.put(name_key(&table.name), (&table.name.table, table.id))?;
                if let Some(root) = root {
                    self.put(directory(Space::Root, root).id(table.id.0), (root, table.id))?;
                }
                self.put(Key::new(Space::Table).id(table.id.0), TableRow { table: table.clone(), root: root.clone() })?;
            }
            Event::TableDropped { id, .. } => self.remove_table(before, *id)?,
            Event::StorageDefined { digest, storage } => self.put(Key::new(Space::Storage).text(&digest.0), storage)?,
            Event::PartitionsAdded { table, partitions } | Event::PartitionsAltered { table, partitions } => {
                self.touch(*table)?;
                partitions
                    .iter()
                    .try_for_each(|partition| self.put(partitions::key(*table, &partition.name.0), partition))?;
            }
            Event::PartitionsDropped { table, names } => {
                self.touch(*table)?;
                names.iter().for_each(|name| self.remove(partitions::key(*table, &name.0)));
            }
            Event::FunctionCreated(function) => {
                self.put(Key::new(Space::Function).text(&function.database).text(&function.name), function)?;
            }
            Event::FunctionDropped { database, name } => {
                self.remove(Key::new(Space::Function).text(database).text(name))
            }
            Event::FilesReplaced { directory, target, retired, added } => {
                target.iter().try_for_each(|target| self.touch_sharers(before, target.table))?;
                self.change(directory)?;
                self.replace(directory, retired, added, FileState::Displaced(self.version))?;
            }
            Event::FilesAdopted { directory: location, target, vanished, found } => {
                target.iter().try_for_each(|target| self.touch(target.table))?;
                self.put(directory(Space::Adopted, location), (location, found))?;
                self.replace(location, vanished, found, FileState::Vanished(self.version))?;
            }
            Event::HistoryPurged { table, files, .. } => {
                self.touch(*table)?;
                files.iter().try_for_each(|file| self.put(Key::new(Space::FileState).id(file.0), FileState::Purged))?;
            }
            Event::FilesDescribed { directory, files } => {
                files.iter().try_for_each(|file| self.place(directory, file))?
            }
            Event::AccessAdded(rule) => self.put(access::key(rule), rule)?,
            Event::AccessRemoved(rule) => self.remove(access::key(rule)),
            Event::DirectoryCreated(_) | Event::DirectoryRemoved(_) | Event::DirectoryPruned(_) => {}
            Event::DirectoryMoved { from, to } => {
                for (old, file) in before.files_below(from)? {
                    let new = to.join(old.below(from).unwrap_or_default());
                    self.remove(directory(Space::File, &old).text(&file.name));
                    self.place(&new, &file)?;
                    self.change(&old)?;
                    self.change(&new)?;
                }
            }
        }
        Ok(self)
    }

    fn remove_table(&mut self, before: &View<'_>, id: TableId) -> Result<()> {
        if let Some(TableRow { table, root }) = before.table_row(id)? {
            self.remove(name_key(&table.name));
            self.remove(Key::new(Space::Table).id(id.0));
            root.iter().for_each(|root| self.remove(directory(Space::Root, root).id(id.0)));
        }
        self.touch(id)
    }

    fn replace(&mut self, location: &Location, old: &[FileRecord], new: &[FileRecord], fate: FileState) -> Result<()> {
        for file in old {
            self.remove(directory(Space::File, location).text(&file.name));
            self.put(Key::new(Space::FileState).id(file.id.0), fate)?;
        }
        new.iter().try_for_each(|file| {
            self.place(location, file)?;
            self.put(Key::new(Space::FileState).id(file.id.0), FileState::InUse)
        })
    }

    fn place(&mut self, location: &Location, file: &FileRecord) -> Result<()> {
        self.put(directory(Space::File, location).text(&file.name), (location, file))
    }

    fn change(&mut self, location: &Location) -> Result<()> {
        self.put(directory(Space::Changed, location), (location, self.version))
    }

    /// The table, and those that have the same root, and so the same files.
    fn touch_sharers(&mut self, before: &View<'_>, table: TableId) -> Result<()> {
        if let Some(root) = before.table_row(table)?.and_then(|row| row.root) {
            before.roots_at(&root)?.into_iter().try_for_each(|(_, other)| self.touch(other))?;
        }
        self.touch(table)
    }

    fn touch(&mut self, table: TableId) -> Result<()> {
        self.put(Key::new(Space::History).id(table.0), self.version)
    }

    fn put(&mut self, key: Key, value: impl Serialize) -> Result<()> {
        self.rows.push((key, encode(&value)?));
        Ok(())
    }

    fn remove(&mut self, key: Key) {
        self.rows.push((key, Vec::new()));
    }
}
