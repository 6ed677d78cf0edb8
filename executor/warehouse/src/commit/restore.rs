//! RESTORE and UNDROP: making a table what it was. Both are commits like any other, and can be undone in turn.

use std::collections::BTreeMap;

use skep_metastore::{PartitionRange, View};
use skep_schemas::catalog::{Location, TableId};
use skep_schemas::events::{Event, PartitionRecord, Target};
use skep_schemas::partition::PartitionLocation;
use skep_schemas::{Error, PartitionName, Result, Table, Version};

use super::catalog::{changed, target};
use super::{Plan, guard, lacking};
use crate::listing::is_visible;
use crate::retention::PROPERTY as RETENTION;

/// A table's partitions by name.
pub(super) fn partitions(
    view: &View<'_>,
    table: TableId,
    range: &PartitionRange,
) -> Result<BTreeMap<PartitionName, PartitionRecord>> {
    Ok(view.partitions(table, range)?.records.into_iter().map(|record| (record.name.clone(), record)).collect())
}

/// Where the table's rows are, by partition.
pub(super) fn places(
    table: &Table,
    partitions: &BTreeMap<PartitionName, PartitionRecord>,
) -> Vec<(PartitionName, PartitionLocation)> {
    match (&table.location, table.partition_keys.is_empty()) {
        (None, _) => Vec::new(),
        (_, true) => vec![(PartitionName::default(), PartitionLocation::ROOT)],
        _ => partitions.values().map(|record| (record.name.clone(), record.location.clone())).collect(),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Manner {
    /// What a table's readers see becomes what they saw.
    Replace,
    /// All that a drop took comes back, into a place that holds nothing else.
    Refill,
}

impl Plan<'_> {
    pub(super) fn restore(&mut self, id: TableId, values: &[Option<String>], version: Version) -> Result<()> {
        let then = self.holder.log.at(version);
        let old = then
            .table_by_id(id)?
            .ok_or_else(|| Error::not_found(format!("the table did not exist at version {}", version.0)))?;
        let (present, is_whole) = (self.view().table_by_id(id)?, values.iter().all(Option::is_none));
        let mut table = match &present {
            Some(present) if !is_whole => present.clone(),
            // It keeps its name, and the directory that went with the name.
            Some(present) if present.name != old.name && present.owns_files() => {
                Table { name: present.name.clone(), location: present.location.clone(), ..old.clone() }
            }
            Some(present) => Table { name: present.name.clone(), ..old.clone() },
            None if is_whole => old.clone(),
            None => return Err(changed(&old.name)),
        };
        // A shorter retention would erase history at once, and with it the way back.
        if let Some((last, _)) = self.view().last_table(id)? {
            table.properties.remove(RETENTION);
            table.properties.extend(last.properties.get(RETENTION).map(|span| (RETENTION.to_owned(), span.clone())));
        }
        let range = PartitionRange::prefix(values.iter().map_while(Clone::clone).collect());
        let fitting = |mut all: BTreeMap<PartitionName, _>| {
            all.retain(|name, _| name.fits(values));
            all
        };
        let (wanted, found) = (fitting(partitions(&then, id, &range)?), fitting(partitions(&self.view(), id, &range)?));
        if !is_whole && wanted.is_empty() && found.is_empty() {
            return Err(Error::not_found(format!(
                "{} has no such partition, and had none at version {}",
                table.name, version.0
            )));
        }

        let surplus: Vec<_> = found.values().filter(|record| !wanted.contains_key(&record.name)).collect();
        if let Some(present) = present.as_ref().filter(|present| present.owns_files()) {
            for record in &surplus {
                self.remove_directory(&record.location.directory(present)?, Some(target(present, &record.name)))?;
            }
        }
        if present.as_ref() != Some(&table) {
            self.put_table(&table)?;
        }
        let gone = surplus.iter().map(|record| (record.name.clone(), None));
        self.put_partitions(id, gone.chain(wanted.iter().map(|(name, record)| (name.clone(), Some(record.clone())))))?;
        let moment = then.time()?.unwrap_or_default();
        // A table that is gone has no say over what has been put in its place since.
        let manner = if present.is_none() && table.owns_files() { Manner::Refill } else { Manner::Replace };
        let places = places(&table, &wanted);
        self.look_ahead(&Vec::from_iter(places.iter().filter_map(|(_, place)| place.directory(&old).ok())), false)?;
        self.look_ahead(&Vec::from_iter(places.iter().filter_map(|(_, place)| place.directory(&table).ok())), true)?;
        for (name, place) in places {
            let (from, to) = (self.holder.paths.canonical(&place.directory(&old)?)?, place.directory(&table)?);
            self.holder.check_recorded(&self.lister, self.head, &from, version, moment)?;
            self.bring_back(&then, &from, &to, target(&table, &name), manner)?;
        }
        Ok(())
    }

    pub(super) fn undrop(&mut self, table: &Table, dropped: Version) -> Result<()> {
        if self.view().table_by_id(table.id)?.is_some() {
            return Err(changed(&table.name));
        }
        let then = self.holder.log.at(Version(dropped.0 - 1));
        self.put_table(table)?;
        let (wanted, found) = (
            partitions(&then, table.id, &PartitionRange::default())?,
            partitions(&self.view(), table.id, &PartitionRange::default())?,
        );
        self.put_partitions(
            table.id,
            wanted.keys().chain(found.keys()).map(|name| (name.clone(), wanted.get(name).cloned())),
        )?;
        let Some(root) = table.location.as_ref().filter(|_| table.owns_files()) else { return Ok(()) };
        let whole = (Target { table: table.id, partition: None }, root.clone());
        let parts = wanted.values().map(|record| Ok((target(table, &record.name), record.location.directory(table)?)));
        let parts = parts.chain([Ok(whole)]).collect::<Result<Vec<_>>>()?;
        self.look_ahead(&Vec::from_iter(parts.iter().map(|(_, directory)| directory.clone())), true)?;
        for (target, directory) in parts {
            self.bring_back(&then, &self.holder.paths.canonical(&directory)?, &directory, target, Manner::Refill)?;
        }
        Ok(())
    }

    /// Gives `to` and the directories below it the files that `from` and those below it had.
    fn bring_back(
        &mut self,
        then: &View<'_>,
        from: &Location,
        to: &Location,
        target: Target,
        manner: Manner,
    ) -> Result<()> {
        let (to, hidden) = (self.holder.paths.canonical(to)?, manner == Manner::Refill);
        let mut directories = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for (directory, files) in self.observe_tree(&to, hidden)? {
            directories.entry(directory.below(&to).unwrap_or_default().to_owned()).or_default().0 = files;
        }
        for (directory, file) in then.files_below(from)? {
            if hidden || is_visible(&directory.join(&file.name), from) {
                directories.entry(directory.below(from).unwrap_or_default().to_owned()).or_default().1.push(file);
            }
        }
        if hidden || !self.lister.is_directory(&to)? || self.change.is_transaction {
            self.create_directory(&to)?;
        }
        for (path, (found, wanted)) in directories {
            let surplus = lacking(&found, &wanted);
            if !surplus.is_empty() {
                if manner == Manner::Refill {
                    let error = Error::already_exists(format!("{} holds other files now", to.join(&path)));
                    return Err(error.hint("move them away first"));
                }
                guard::check_displaceable(&self.holder.paths, &to)?;
                self.check_no_other_table(&to, Some(&target))?;
            }
            let missing = lacking(&wanted, &found).into_iter().map(|file| (from.join(&path), file)).collect();
            self.relink(to.join(&path), Some(target.clone()), surplus, missing, then.version())?;
        }
        Ok(())
    }

    /// Creates the table or alters it.
    pub(super) fn put_table(&mut self, table: &Table) -> Result<()> {
        let (view, name) = (self.view(), &table.name);
        if view.database(&name.database)?.is_none() {
            return Err(Error::not_found(format!("database {} does not exist", name.database))
                .hint("UNDROP or create it first"));
        }
        if view.table(name)?.is_some_and(|other| other.id != table.id) {
            return Err(Error::already_exists(format!("another table is named {name} now")).hint("rename it first"));
        }
        let (is_there, root, table) =
            (view.table_by_id(table.id)?.is_some(), self.root(table)?, Box::new(table.clone()));
        let location = table.location.clone();
        self.record(if is_there { Event::TableAltered { table, root } } else { Event::TableCreated { table, root } })?;
        location.iter().try_for_each(|location| self.create_directory(location))
    }

    /// Adds, alters or drops each partition so that it is as given.
    pub(super) fn put_partitions(
        &mut self,
        table: TableId,
        wanted: impl Iterator<Item = (PartitionName, Option<PartitionRecord>)>,
    ) -> Result<()> {
        let (mut added, mut altered, mut dropped) = (Vec::new(), Vec::new(), Vec::new());
        for (name, wanted) in wanted.collect::<BTreeMap<_, _>>() {
            match (self.view().partition(table, &name)?, wanted) {
                (None, Some(record)) => added.push(record),
                (Some(found), Some(record)) if found != record => altered.push(record),
                (Some(_), None) => dropped.push(name),
                _ => {}
            }
        }
        self.record_if_any(dropped, |names| Event::PartitionsDropped { table, names })?;
        self.record_if_any(added, |partitions| Event::PartitionsAdded { table, partitions })?;
        self.record_if_any(altered, |partitions| Event::PartitionsAltered { table, partitions })
    }
}
