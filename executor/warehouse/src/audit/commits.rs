//! Commits, their events, what they read, and the statements that failed.

use std::collections::BTreeSet;

use skep_schemas::access::Rule;
use skep_schemas::catalog::TableId;
use skep_schemas::events::{Commit, Event};
use skep_schemas::secrets::HoldsSecrets;
use skep_schemas::{Error, PartitionName, Result, Version};

use super::{Definition, Reader, Row, Scope, row};

pub(super) const HISTORY: &str = "version:bigint committed_at:timestamp user_name operation objects statement";

pub(super) const TABLES: &[Definition] = &[
    (
        "sys.commits",
        "version:bigint committed_at:timestamp user_name operation objects statement files_added:bigint \
         files_removed:bigint base_version:bigint session_id queue statement_id trace_id",
        |reader| each_commit(reader, commit),
    ),
    (
        "sys.events",
        "version:bigint event_index:int event db_name table_name partition_name table_id detail",
        |reader| each_commit(reader, events),
    ),
    (
        "sys.lineage",
        "version:bigint db_name table_name source_db_name source_table_name source_version:bigint source_partitions \
         source_columns",
        |reader| each_commit(reader, lineage),
    ),
    (
        "sys.failures",
        "failed_at:timestamp user_name error_kind error statement session_id queue statement_id",
        failures,
    ),
];

/// How many commits are decoded at once.
const PAGE: usize = 1024;

fn each_commit(reader: &mut Reader<'_>, rows_of: fn(&mut Reader<'_>, &Commit) -> Result<Vec<Row>>) -> Result<Vec<Row>> {
    let (mut rows, last) = (Vec::new(), reader.version);
    for first in (1..=last.0).step_by(PAGE) {
        for commit in reader.log.commits(Version(first), PAGE)?.into_iter().filter(|commit| commit.version <= last) {
            if let Some(commit) = reader.known(commit)? {
                rows.extend(rows_of(reader, &commit)?);
            }
        }
    }
    Ok(rows)
}

/// The table that an event is about, and the partitions.
pub(crate) fn subject(event: &Event) -> Option<(TableId, Vec<&PartitionName>)> {
    Some(match event {
        Event::TableCreated { table, .. } | Event::TableAltered { table, .. } => (table.id, Vec::new()),
        Event::TableDropped { id: table, .. } | Event::HistoryPurged { table, .. } => (*table, Vec::new()),
        Event::PartitionsAdded { table, partitions } | Event::PartitionsAltered { table, partitions } => {
            (*table, partitions.iter().map(|record| &record.name).collect())
        }
        Event::PartitionsDropped { table, names } => (*table, names.iter().collect()),
        Event::FilesReplaced { target, .. } | Event::FilesAdopted { target, .. } => {
            target.as_ref().map(|target| (target.table, target.partition.iter().collect()))?
        }
        _ => return None,
    })
}

/// None for the steps that only go along with others.
fn operation(event: &Event) -> Option<&'static str> {
    Some(match event {
        Event::DatabaseCreated(_) => "create database",
        Event::DatabaseAltered(_) => "alter database",
        Event::DatabaseDropped { .. } => "drop database",
        Event::TableCreated { .. } => "create table",
        Event::TableAltered { .. } => "alter table",
        Event::TableDropped { .. } => "drop table",
        Event::PartitionsAdded { .. } => "add partitions",
        Event::PartitionsAltered { .. } => "alter partitions",
        Event::PartitionsDropped { .. } => "drop partitions",
        Event::FunctionCreated(_) => "create function",
        Event::FunctionDropped { .. } => "drop function",
        Event::FilesReplaced { retired, .. } if retired.is_empty() => "add files",
        Event::FilesReplaced { added, .. } if added.is_empty() => "remove files",
        Event::FilesReplaced { .. } => "replace files",
        Event::FilesAdopted { .. } => "outside change",
        Event::FilesDescribed { .. } => "analyze",
        Event::DirectoryMoved { .. } => "move files",
        Event::HistoryPurged { .. } => "purge",
        Event::AccessAdded(Rule::Principal(it)) => {
            if it.is_role {
                "create role"
            } else {
                "create user"
            }
        }
        Event::AccessRemoved(Rule::Principal(it)) => {
            if it.is_role {
                "drop role"
            } else {
                "drop user"
            }
        }
        Event::AccessAdded(Rule::Credential(_)) => "add credential",
        Event::AccessRemoved(Rule::Credential(_)) => "remove credential",
        Event::AccessAdded(Rule::Grant(_)) => "grant",
        Event::AccessRemoved(Rule::Grant(_)) => "revoke",
        Event::StorageDefined { .. }
        | Event::DirectoryCreated(_)
        | Event::DirectoryRemoved(_)
        | Event::DirectoryPruned(_) => return None,
    })
}

/// The distinct ones, in order.
fn listed<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> Option<String> {
    let (items, mut seen): (Vec<_>, _) = (items.into_iter().collect(), BTreeSet::new());
    let items: Vec<&str> = items.iter().map(AsRef::as_ref).filter(|item| seen.insert(*item)).collect();
    (!items.is_empty()).then(|| items.join(", "))
}

/// The cells of [`HISTORY`]. Tables have the names that they had then.
fn summary(reader: &Reader<'_>, commit: &Commit) -> Result<Row> {
    let (mut objects, mut seen) = (Vec::new(), BTreeSet::new());
    for event in &commit.events {
        match (event, subject(event)) {
            (_, Some((id, _))) if seen.insert(id) => {
                objects.extend(reader.log.at(commit.version).last_table(id)?.map(|(table, _)| table.name.to_string()));
            }
            (Event::DatabaseCreated(database) | Event::DatabaseAltered(database), _) => {
                objects.push(database.name.clone())
            }
            (Event::AccessAdded(rule) | Event::AccessRemoved(rule), _) => objects.push(rule.subject().to_owned()),
            (Event::DatabaseDropped { name, .. }, _) => objects.push(name.clone()),
            (Event::FunctionCreated(function), _) => objects.push(format!("{}.{}", function.database, function.name)),
            (Event::FunctionDropped { database, name }, _) => objects.push(format!("{database}.{name}")),
            _ => {}
        }
    }
    if objects.is_empty() {
        objects.extend(commit.events.iter().flat_map(Event::directories).map(ToString::to_string));
    }
    let operations =
        listed(commit.events.iter().filter_map(operation)).unwrap_or_else(|| "change directories".to_owned());
    Ok(row![commit.version.0, commit.time, commit.origin.user, operations, listed(objects), reader.log.text(commit)?])
}

pub(super) fn history(reader: &mut Reader<'_>, scope: &Scope, limit: usize) -> Result<Vec<Row>> {
    let most = if reader.judge.is_some() { usize::MAX } else { limit };
    let versions = match scope {
        Scope::Everything => (1..=reader.version.0).rev().take(most).map(Version).collect(),
        Scope::Database(name) => reader.view.database_history(name, most)?,
        Scope::Table(id, values) => {
            reader.view.table_history(*id, if values.is_empty() { most } else { usize::MAX })?
        }
    };
    let is_in_scope = |event: &Event| {
        let Scope::Table(id, values) = scope else { return true };
        let fits = |name: &&PartitionName| name.fits(values);
        values.is_empty()
            || subject(event).is_some_and(|(table, names)| {
                table == *id && (names.iter().any(fits) || matches!(event, Event::TableDropped { .. }))
            })
    };
    let mut rows = Vec::new();
    for version in versions {
        if rows.len() == limit {
            break;
        }
        let Some(commit) = reader.known(reader.log.commit(version)?)? else { continue };
        if commit.events.iter().any(is_in_scope) {
            // One line a commit; `sys.commits` has the text as it was written.
            let mut row = summary(reader, &commit)?;
            if let Some(Some(text)) = row.last_mut() {
                *text = text.split_whitespace().collect::<Vec<_>>().join(" ");
            }
            rows.push(row);
        }
    }
    Ok(rows)
}

fn commit(reader: &mut Reader<'_>, commit: &Commit) -> Result<Vec<Row>> {
    let (mut added, mut removed, origin) = (0, 0, &commit.origin);
    for event in &commit.events {
        if let Event::FilesReplaced { retired: old, added: new, .. }
        | Event::FilesAdopted { vanished: old, found: new, .. } = event
        {
            (added, removed) = (added + new.len(), removed + old.len());
        }
    }
    let rest = row![
        added,
        removed,
        commit.base.0,
        origin.session.map(|id| id.0),
        origin.queue,
        origin.statement.0,
        origin.trace
    ];
    Ok(vec![[summary(reader, commit)?, rest].concat()])
}

fn events(reader: &mut Reader<'_>, commit: &Commit) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (index, event) in commit.events.iter().enumerate() {
        let json = serde_json::to_value(event.clone().without_secrets())
            .map_err(|cause| Error::internal(cause.to_string()))?;
        let (kind, detail) = json.as_object().and_then(|object| object.iter().next()).unzip();
        let (id, names) = subject(event).unzip();
        let mut place = reader.place(id, names.filter(|names| names.len() == 1).map(|names| names[0]))?;
        if let Event::DatabaseCreated(skep_schemas::Database { name, .. })
        | Event::DatabaseAltered(skep_schemas::Database { name, .. })
        | Event::DatabaseDropped { name, .. } = event
        {
            place[0] = Some(name.clone());
        }
        rows.push(
            [row![commit.version.0, index, kind], place, row![id.map(|id| id.0), detail.map(ToString::to_string)]]
                .concat(),
        );
    }
    Ok(rows)
}

fn lineage(reader: &mut Reader<'_>, commit: &Commit) -> Result<Vec<Row>> {
    let written = commit.events.iter().filter(|event| matches!(event, Event::FilesReplaced { .. }));
    let mut rows = Vec::new();
    for target in written.map(|event| subject(event).map(|(id, _)| id)).collect::<BTreeSet<_>>() {
        // A table that lived only within one transaction has no name to show.
        if let Some(id) = target
            && reader.table(id)?.is_none()
        {
            continue;
        }
        for read in commit.reads.iter().filter(|read| read.into.is_none() || read.into == target) {
            let keys = reader.table(read.table)?.map(|table| table.partition_keys.clone()).unwrap_or_default();
            let partitions =
                listed(read.partitions.iter().filter(|name| !name.0.is_empty()).map(|name| name.path(&keys)));
            let (target, source) = (reader.place(target, None)?, reader.place(Some(read.table), None)?);
            let version = read.as_of.unwrap_or(commit.base).0;
            rows.push(row![
                commit.version.0,
                target[0],
                target[1],
                source[0],
                source[1],
                version,
                partitions,
                listed(&read.columns)
            ]);
        }
    }
    Ok(rows)
}

fn failures(reader: &mut Reader<'_>) -> Result<Vec<Row>> {
    let row = |skep_metastore::Failure { time, origin, kind, message, text }| {
        let kind = serde_json::to_value(kind).ok().and_then(|kind| kind.as_str().map(str::to_owned));
        row![time, origin.user, kind, message, text, origin.session.map(|id| id.0), origin.queue, origin.statement.0]
    };
    let is_known =
        |it: &skep_metastore::Failure| reader.judge.as_ref().is_none_or(|judge| judge.user() == it.origin.user);
    Ok(reader.log.failures(i64::MAX, usize::MAX)?.into_iter().filter(is_known).map(row).collect())
}
