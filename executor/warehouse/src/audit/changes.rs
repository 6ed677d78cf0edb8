//! The difference between two versions. The commits between say where to look, and the views say what differs.

use std::collections::{BTreeMap, BTreeSet};

use skep_metastore::{Metastore, View};
use skep_schemas::catalog::{Location, TableId};
use skep_schemas::events::{Commit, Event, FileRecord, Target};
use skep_schemas::partition::PartitionLocation;
use skep_schemas::secrets::{HoldsSecrets, shown};
use skep_schemas::{Column, Error, PartitionName, Properties, Result, Storage, Table, Version};

use super::{Reader, Row, row};
use crate::Moment;
use crate::commit::lacking;

pub(super) const COLUMNS: &str = "action kind name detail";

/// What some commits may have changed.
#[derive(Default)]
pub(crate) struct Touched {
    pub databases: BTreeSet<String>,
    /// Their definitions.
    pub tables: BTreeSet<TableId>,
    pub partitions: BTreeSet<(TableId, PartitionName)>,
    pub functions: BTreeSet<(String, String)>,
    pub directories: BTreeMap<Location, Option<Target>>,
    /// The partitions whose files changed.
    written: BTreeSet<(TableId, PartitionName)>,
    /// The directories of no table whose files changed.
    loose: BTreeSet<Location>,
}

impl Touched {
    pub(crate) fn add(&mut self, log: &Metastore, commit: &Commit) -> Result<()> {
        for event in &commit.events {
            match event {
                Event::DatabaseCreated(database) | Event::DatabaseAltered(database) => {
                    _ = self.databases.insert(database.name.clone())
                }
                Event::DatabaseDropped { name, .. } => _ = self.databases.insert(name.clone()),
                Event::TableCreated { table, .. } | Event::TableAltered { table, .. } => {
                    _ = self.tables.insert(table.id)
                }
                Event::TableDropped { id, .. } => _ = self.tables.insert(*id),
                Event::PartitionsAdded { table, partitions } | Event::PartitionsAltered { table, partitions } => {
                    self.partitions.extend(partitions.iter().map(|record| (*table, record.name.clone())));
                }
                Event::PartitionsDropped { table, names } => {
                    self.partitions.extend(names.iter().map(|name| (*table, name.clone())))
                }
                Event::FunctionCreated(function) => {
                    _ = self.functions.insert((function.database.clone(), function.name.clone()))
                }
                Event::FunctionDropped { database, name } => {
                    _ = self.functions.insert((database.clone(), name.clone()))
                }
                Event::FilesReplaced { directory, target, .. } | Event::FilesAdopted { directory, target, .. } => {
                    // Where one table took another's place, the directory is whoever's a revert finds it to be.
                    let known = self.directories.entry(directory.clone()).or_insert_with(|| target.clone());
                    known.take_if(|known| Some(&*known) != target.as_ref());
                    match target {
                        Some(Target { table, partition }) => {
                            self.written.extend(partition.clone().map(|name| (*table, name)))
                        }
                        None => _ = self.loose.insert(directory.clone()),
                    }
                }
                Event::DirectoryMoved { to, from } => {
                    for (directory, _) in log.at(commit.version).files_below(to)? {
                        self.directories.entry(from.join(directory.below(to).unwrap_or_default())).or_default();
                        self.directories.entry(directory).or_default();
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub(crate) fn all_tables(&self) -> BTreeSet<TableId> {
        self.partitions.iter().chain(&self.written).map(|(id, _)| *id).chain(self.tables.iter().copied()).collect()
    }
}

pub(super) fn between(reader: &Reader<'_>, from: Version, to: Version, only: Option<TableId>) -> Result<Vec<Row>> {
    reader.holder.moment(reader.version, Moment::Version(to))?;
    if from > to {
        return Err(Error::invalid(format!("version {} comes after version {}", from.0, to.0)));
    }
    let (old, new, mut touched) = (reader.log.at(from), reader.log.at(to), Touched::default());
    let versions = match only {
        Some(id) => new.table_history(id, usize::MAX)?,
        None => (from.0..=to.0).map(Version).collect(),
    };
    for version in versions.into_iter().filter(|version| *version > from) {
        reader.known(reader.log.commit(version)?)?.iter().try_for_each(|commit| touched.add(reader.log, commit))?;
    }
    let mut rows = Vec::new();
    for name in touched.databases.iter().filter(|_| only.is_none()) {
        let facts = |view: &View<'_>| {
            let database = reader.seen(Vec::from_iter(view.database(name)?))?.pop();
            Result::<_>::Ok(
                database.map(|it| with_properties([("location", it.location.0), ("owner", it.owner)], &it.properties)),
            )
        };
        rows.extend(difference("database", name, facts(&old)?, facts(&new)?));
    }
    for (database, name) in touched.functions.iter().filter(|_| only.is_none()) {
        let facts = |view: &View<'_>| {
            Result::<_>::Ok(view.function(database, name)?.map(|it| Facts::from([("class".to_owned(), it.class)])))
        };
        rows.extend(difference("function", &format!("{database}.{name}"), facts(&old)?, facts(&new)?));
    }
    for id in touched.all_tables().into_iter().filter(|id| only.is_none_or(|only| only == *id)) {
        let (before, after) = (old.table_by_id(id)?, new.table_by_id(id)?);
        let (Some(table), true) = (after.as_ref().or(before.as_ref()), reader.reads(id)?) else { continue };
        rows.extend(difference(
            "table",
            &table.name.to_string(),
            before.as_ref().map(table_facts),
            after.as_ref().map(table_facts),
        ));
        let of_table = |all: &BTreeSet<(TableId, PartitionName)>| {
            Vec::from_iter(
                all.range((id, PartitionName::default())..)
                    .take_while(|(other, _)| *other == id)
                    .map(|(_, name)| name.clone()),
            )
        };
        let names: BTreeSet<_> =
            [of_table(&touched.partitions), of_table(&touched.written)].into_iter().flatten().collect();
        for name in names.iter().filter(|_| after.is_some()) {
            let (was, is) =
                (partition(reader, &old, before.as_ref(), name)?, partition(reader, &new, after.as_ref(), name)?);
            let label = format!("{}/{}", table.name, name.path(&table.partition_keys));
            rows.extend(difference("partition", &label, was.0, is.0));
            rows.extend(file_difference(label.trim_end_matches('/'), &was.1, &is.1));
        }
    }
    for directory in touched
        .loose
        .iter()
        .filter(|it| only.is_none() && reader.judge.as_ref().is_none_or(|judge| judge.reads_path(it)))
    {
        rows.extend(file_difference(&directory.0, &old.files(directory)?, &new.files(directory)?));
    }
    Ok(rows)
}

/// What can differ in an object, by label.
type Facts = BTreeMap<String, String>;

fn partition(
    reader: &Reader<'_>,
    view: &View<'_>,
    table: Option<&Table>,
    name: &PartitionName,
) -> Result<(Option<Facts>, Vec<FileRecord>)> {
    let Some(table) = table else { return Ok((None, Vec::new())) };
    let (facts, place) = match view.partition(table.id, name)? {
        _ if name.0.is_empty() => (None, PartitionLocation::ROOT),
        None => return Ok((None, Vec::new())),
        Some(record) => {
            let (PartitionLocation::Relative(place) | PartitionLocation::Absolute(Location(place))) = &record.location;
            let mut facts = with_properties([("location", place.clone())], &record.properties);
            facts.extend(storage_facts(&view.storage(&record.storage)?));
            (Some(facts), record.location)
        }
    };
    let files = match table.location {
        Some(_) => view.files_below(&reader.holder.paths.canonical(&place.directory(table)?)?)?,
        None => Vec::new(),
    };
    Ok((facts, files.into_iter().map(|(_, file)| file).collect()))
}

fn with_properties<const N: usize>(facts: [(&str, String); N], properties: &Properties) -> Facts {
    let properties = properties.iter().filter(|(key, _)| *key != "transient_lastDdlTime");
    let facts = facts.into_iter().map(|(label, value)| (label.to_owned(), value));
    facts.chain(properties.map(|(key, value)| (format!("'{key}'"), shown(key, value).into()))).collect()
}

fn column_list(columns: &[Column]) -> String {
    let column = |Column { name, ty, comment }: &Column| {
        format!("{name} {ty}{}", comment.as_ref().map(|text| format!(" '{text}'")).unwrap_or_default())
    };
    format!("({})", columns.iter().map(column).collect::<Vec<_>>().join(", "))
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

fn storage_facts(storage: &Storage) -> Facts {
    let facts = [
        ("columns", column_list(&storage.columns)),
        ("serde", storage.serde.clone()),
        ("format", storage.input_format.clone()),
        ("serde properties", json(&storage.serde_properties.clone().without_secrets())),
        ("buckets", json(&storage.buckets)),
        ("skew", json(&storage.skew)),
    ];
    with_properties(facts, &Properties::new())
}

fn table_facts(table: &Table) -> Facts {
    let facts = [
        ("name", table.name.to_string()),
        ("owner", table.owner.clone()),
        ("location", table.location.as_ref().map(ToString::to_string).unwrap_or_default()),
        ("partition keys", column_list(&table.partition_keys)),
        (
            "query",
            table
                .view
                .as_ref()
                .map(|view| view.query.split_whitespace().collect::<Vec<_>>().join(" "))
                .unwrap_or_default(),
        ),
        ("constraints", json(&table.constraints)),
    ];
    with_properties(facts, &table.properties).into_iter().chain(storage_facts(&table.storage)).collect()
}

fn difference(kind: &str, name: &str, old: Option<Facts>, new: Option<Facts>) -> Option<Row> {
    let (action, detail) = match (old, new) {
        (old, new) if old == new => return None,
        (Some(old), Some(new)) => {
            let labels: BTreeSet<_> =
                old.keys().chain(new.keys()).filter(|label| old.get(*label) != new.get(*label)).collect();
            let value = |facts: &Facts, label| facts.get(label).cloned().unwrap_or_else(|| "none".to_owned());
            let changes =
                labels.into_iter().map(|label| format!("{label}: {} -> {}", value(&old, label), value(&new, label)));
            ("changed", Some(changes.collect::<Vec<_>>().join("; ")))
        }
        (None, _) => ("added", None),
        (_, None) => ("removed", None),
    };
    Some(row![action, kind, name, detail])
}

fn file_difference(name: &str, old: &[FileRecord], new: &[FileRecord]) -> Vec<Row> {
    let row = |(action, files): (&str, Vec<FileRecord>)| {
        let detail = format!("{} file(s), {} bytes", files.len(), files.iter().map(|file| file.size).sum::<u64>());
        (!files.is_empty()).then(|| row![action, "files", name, detail])
    };
    [("removed", lacking(old, new)), ("added", lacking(new, old))].into_iter().filter_map(row).collect()
}
