//! REVERT: taking back one commit.
//!
//! Whatever the commit changed must still be as it left it, and then becomes what it was before. States are compared,
//! not versions, so a run of commits can be reverted from the last to the first.

use std::collections::BTreeSet;
use std::fmt::Display;

use skep_metastore::{PartitionRange, View};
use skep_schemas::catalog::{Location, TableId};
use skep_schemas::events::{Event, FileRecord};
use skep_schemas::{Error, Result, Table, Version};

use super::restore::{partitions, places};
use super::{Plan, describe, lacking};
use crate::audit::Touched;
use crate::is_hidden;
use crate::listing::is_visible;

struct Reversal<'a> {
    version: Version,
    before: View<'a>,
    after: View<'a>,
    touched: Touched,
}

impl Reversal<'_> {
    fn refusal(&self, why: impl Display) -> Error {
        Error::invalid(format!("cannot revert version {}: {why}", self.version.0))
    }

    fn depended_on(&self, what: impl Display, last: Option<Version>) -> Error {
        let by = last
            .filter(|last| *last > self.version)
            .map_or("something".to_owned(), |last| format!("version {}", last.0));
        self.refusal(format_args!("{by} has changed {what} since"))
            .hint("revert the later commits first, or use RESTORE")
    }
}

/// Whether the same files mean the same rows to both.
fn is_alike(a: &Table, b: &Table) -> bool {
    (&a.storage, &a.partition_keys, &a.location) == (&b.storage, &b.partition_keys, &b.location)
}

fn are_same(a: &[FileRecord], b: &[FileRecord]) -> bool {
    [lacking(a, b), lacking(b, a)].iter().flatten().all(|file| is_hidden(&file.name))
}

impl Plan<'_> {
    pub(super) fn revert(&mut self, version: Version) -> Result<()> {
        let log = &self.holder.log;
        self.holder.moment(self.head.version, crate::Moment::Version(version))?;
        let commit = log.commit(version)?;
        let mut touched = Touched::default();
        touched.add(log, &commit)?;
        let mut reversal =
            Reversal { version, before: log.at(Version(version.0 - 1)), after: log.at(version), touched };
        for event in &commit.events {
            match event {
                Event::FilesAdopted { .. } => {
                    return Err(reversal.refusal("it only records what was done outside Skep"));
                }
                Event::HistoryPurged { .. } => return Err(reversal.refusal("it purged what it removed")),
                _ => {}
            }
        }
        self.look_ahead(&Vec::from_iter(reversal.touched.directories.keys().cloned()), true)?;
        if !commit.events.iter().any(|event| matches!(event, Event::PartitionsDropped { .. })) {
            self.spare_partitions(&mut reversal)?;
        }
        self.check_catalog(&reversal)?;
        self.revert_rules(&commit.events)?;
        let mut missing = Vec::new();
        for (directory, target) in &reversal.touched.directories {
            self.observe(directory)?;
            let (before, after, now) =
                (reversal.before.files(directory)?, reversal.after.files(directory)?, self.view().files(directory)?);
            let (added, displaced) = (lacking(&after, &before), lacking(&before, &after));
            // Rows that were only appended can be taken out from among later ones.
            if !lacking(&added, &now).is_empty() || !displaced.is_empty() && !are_same(&after, &now) {
                return Err(reversal.depended_on(
                    format_args!("the files in {directory}"),
                    self.sketch.before().last_change(directory)?,
                ));
            }
            self.relink(directory.clone(), target.clone(), lacking(&now, &lacking(&now, &added)), Vec::new(), version)?;
            missing.push((directory, target, displaced));
        }
        self.remove_objects(&reversal)?;
        self.put_objects(&reversal)?;
        let is_about_files = reversal.touched.tables.is_empty()
            && reversal.touched.partitions.is_empty()
            && reversal.touched.databases.is_empty();
        for event in commit.events.iter().rev() {
            match event {
                Event::DirectoryCreated(directory) if is_about_files => self.remove_if_empty(directory)?,
                Event::DirectoryRemoved(directory) if is_about_files => self.create_directory(directory)?,
                Event::DirectoryMoved { from, to } if is_about_files => {
                    for directory in self.directories_below(to)? {
                        self.create_directory(&from.join(directory.below(to).unwrap_or_default()))?;
                    }
                    self.record(Event::DirectoryRemoved(to.clone()))?;
                }
                _ => {}
            }
        }
        for (directory, target, files) in missing {
            let files = files.into_iter().map(|file| (directory.clone(), file)).collect();
            self.relink(directory.clone(), target.clone(), Vec::new(), files, reversal.before.version())?;
        }
        if self.made.events.is_empty() {
            Err(reversal.refusal("it changed nothing that could be taken back"))
        } else {
            Ok(())
        }
    }

    /// A partition that an append made stays, if later appends have put rows in it.
    fn spare_partitions(&mut self, Reversal { before, after, touched, .. }: &mut Reversal<'_>) -> Result<()> {
        for (directory, target) in &touched.directories {
            let Some((id, name)) = target.as_ref().and_then(|target| Some((target.table, target.partition.clone()?)))
            else {
                continue;
            };
            if !name.0.is_empty()
                && before.partition(id, &name)?.is_none()
                && self.view().partition(id, &name)? == after.partition(id, &name)?
                && !self.has_same_files(after, directory)?
            {
                touched.partitions.remove(&(id, name));
            }
        }
        Ok(())
    }

    fn check_catalog(&mut self, reversal: &Reversal<'_>) -> Result<()> {
        let Reversal { before, after, touched, .. } = reversal;
        for name in &touched.databases {
            if self.view().database(name)? != after.database(name)? {
                return Err(reversal.depended_on(format_args!("database {name}"), None));
            }
        }
        for (database, name) in &touched.functions {
            if self.view().function(database, name)? != after.function(database, name)? {
                return Err(reversal.depended_on(format_args!("function {name}"), None));
            }
        }
        for id in touched.all_tables() {
            let (old, new, now) = (before.table_by_id(id)?, after.table_by_id(id)?, self.view().table_by_id(id)?);
            let is_intact = match (&new, &now) {
                (Some(new), Some(now)) if !touched.tables.contains(&id) => is_alike(new, now),
                // What was written since was written for the new definition.
                (Some(new), Some(now)) if !old.as_ref().is_some_and(|old| is_alike(old, new)) => {
                    new == now && self.has_same_rows(after, new)?
                }
                _ => new == now,
            };
            if let Some(table) = now.or(new).filter(|_| !is_intact) {
                return Err(reversal.depended_on(&table.name, self.sketch.before().last_touch(id)?));
            }
        }
        for (id, name) in &touched.partitions {
            let Some(table) = after.table_by_id(*id)? else { continue };
            let new = after.partition(*id, name)?;
            let directory = new
                .as_ref()
                .filter(|_| table.location.is_some())
                .map(|record| record.location.directory(&table))
                .transpose()?;
            if self.view().partition(*id, name)? != new
                || !directory.map_or(Ok(true), |directory| self.has_same_files(after, &directory))?
            {
                return Err(reversal.depended_on(describe(&table, name), self.sketch.before().last_touch(*id)?));
            }
        }
        Ok(())
    }

    fn has_same_rows(&mut self, then: &View<'_>, table: &Table) -> Result<bool> {
        let old = partitions(then, table.id, &PartitionRange::default())?;
        let mut is_same = old == partitions(&self.view(), table.id, &PartitionRange::default())?;
        for (_, place) in places(table, &old) {
            is_same = is_same && self.has_same_files(then, &place.directory(table)?)?;
        }
        Ok(is_same)
    }

    fn has_same_files(&mut self, then: &View<'_>, directory: &Location) -> Result<bool> {
        let root = self.holder.paths.canonical(directory)?;
        let old = then.files_below(&root)?.into_iter().filter(|(directory, _)| is_visible(directory, &root));
        let now: Vec<_> = self.observe_tree(&root, false)?.into_values().flatten().collect();
        Ok(are_same(&old.map(|(_, file)| file).collect::<Vec<_>>(), &now))
    }

    /// Takes away what the commit made, and the directories that it leaves empty.
    fn remove_objects(&mut self, Reversal { before, after, touched, .. }: &Reversal<'_>) -> Result<()> {
        let mut vacated = Vec::new();
        for (id, name) in &touched.partitions {
            if let (None, Some(record), Some(table)) =
                (before.partition(*id, name)?, after.partition(*id, name)?, after.table_by_id(*id)?)
                && table.owns_files()
            {
                let (directory, root) = (record.location.directory(&table)?, table.location.as_ref());
                let is_inside =
                    |level: &Location| root.and_then(|root| level.below(root)).is_some_and(|path| !path.is_empty());
                for level in directory.ancestors().take_while(is_inside) {
                    self.remove_if_empty(&level)?;
                }
            }
        }
        let old_names: BTreeSet<_> = touched
            .tables
            .iter()
            .map(|id| Ok(before.table_by_id(*id)?.map(|table| table.name)))
            .collect::<Result<_>>()?;
        for &id in &touched.tables {
            let (old, Some(new)) = (before.table_by_id(id)?, after.table_by_id(id)?) else { continue };
            // One that has the name of another must make room first.
            if old.as_ref().is_none_or(|old| old.name != new.name && old_names.contains(&Some(new.name.clone()))) {
                self.record(Event::TableDropped { id, name: new.name.clone() })?;
            }
            if new.owns_files() && old.is_none_or(|old| old.location != new.location && old.name != new.name) {
                vacated.extend(self.root(&new)?.map(|root| (id, root)));
            }
        }
        for (id, root) in vacated {
            if self.view().roots_below(&root)?.iter().all(|(_, other): &(_, TableId)| *other == id) {
                self.record(Event::DirectoryRemoved(root))?;
            }
        }
        Ok(())
    }

    fn put_objects(&mut self, reversal: &Reversal<'_>) -> Result<()> {
        let Reversal { before, after, touched, .. } = reversal;
        for name in &touched.databases {
            let Some(database) = before.database(name)? else { continue };
            self.create_directory(&database.location)?;
            let is_there = after.database(name)?.is_some();
            self.record(if is_there { Event::DatabaseAltered(database) } else { Event::DatabaseCreated(database) })?;
        }
        for (database, name) in &touched.functions {
            self.record(match before.function(database, name)? {
                Some(_) if self.view().database(database)?.is_none() => {
                    return Err(reversal.depended_on(format_args!("database {database}"), None));
                }
                Some(function) => Event::FunctionCreated(function),
                None => Event::FunctionDropped { database: database.clone(), name: name.clone() },
            })?;
        }
        for id in touched.all_tables() {
            let Some(table) = before.table_by_id(id)? else { continue };
            if touched.tables.contains(&id) {
                self.put_table(&table)
                    .map_err(|error| Error { hint: error.hint.clone(), ..reversal.refusal(error.message) })?;
            }
            let names = touched.partitions.iter().filter(|(other, _)| *other == id);
            let mut wanted =
                names.map(|(_, name)| Ok((name.clone(), before.partition(id, name)?))).collect::<Result<Vec<_>>>()?;
            if after.table_by_id(id)?.is_none_or(|new| new.location != table.location) {
                wanted.extend(
                    partitions(before, id, &PartitionRange::default())?
                        .into_iter()
                        .map(|(name, record)| (name, Some(record))),
                );
            }
            for record in wanted.iter().filter_map(|(_, record)| record.as_ref()).filter(|_| table.owns_files()) {
                self.create_directory(&record.location.directory(&table)?)?;
            }
            self.put_partitions(id, wanted.into_iter())?;
        }
        for name in &touched.databases {
            let (None, Some(database)) = (before.database(name)?, after.database(name)?) else { continue };
            let has_functions = self.view().functions()?.iter().any(|function| function.database == *name);
            if has_functions || !self.view().table_names(name)?.is_empty() {
                return Err(reversal.refusal(format_args!("database {name} is no longer empty")));
            }
            self.record(Event::DatabaseDropped { id: database.id, name: database.name })?;
            self.remove_if_empty(&database.location)?;
        }
        Ok(())
    }
}
