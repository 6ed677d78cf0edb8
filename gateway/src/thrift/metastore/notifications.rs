//! The log as Hive's notification events. Their numbers have no gaps, which Hive's client checks, and follow from the
//! log alone, so they are the same after a restart.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use skep_schemas::catalog::TableId;
use skep_schemas::events::{Commit, Event, Target};
use skep_schemas::{Error, PartitionName, Result, Table, Version};
use skep_warehouse::{Snapshot, Warehouse};

use super::objects::{CATALOG, HiveDatabase, HiveTable, OnePartition, Partitions};
use crate::thrift::wire::{self, Encode, Input, Opaque, fields};

/// How many commits are read at once, and the most events in one answer.
const PAGE: usize = 1000;

/// For each version from 1, the number of events up to and with it. It is filled in when first asked for.
#[derive(Default)]
pub struct Notifications(Mutex<Vec<i64>>);

/// An event's type, what it comes from, and the partitions that it is about.
type Notice<'a> = (&'static str, &'a Event, Vec<&'a PartitionName>);

fn notices(commit: &Commit) -> impl Iterator<Item = Notice<'_>> {
    commit.events.iter().flat_map(|event| {
        let (kind, names) = match event {
            Event::DatabaseCreated(_) => ("CREATE_DATABASE", Vec::new()),
            Event::DatabaseAltered(_) => ("ALTER_DATABASE", Vec::new()),
            Event::DatabaseDropped { .. } => ("DROP_DATABASE", Vec::new()),
            Event::TableCreated { .. } => ("CREATE_TABLE", Vec::new()),
            Event::TableAltered { .. } => ("ALTER_TABLE", Vec::new()),
            Event::TableDropped { .. } => ("DROP_TABLE", Vec::new()),
            Event::FunctionCreated(_) => ("CREATE_FUNCTION", Vec::new()),
            Event::FunctionDropped { .. } => ("DROP_FUNCTION", Vec::new()),
            Event::PartitionsAdded { partitions, .. } => {
                ("ADD_PARTITION", partitions.iter().map(|one| &one.name).collect())
            }
            Event::PartitionsDropped { names, .. } => ("DROP_PARTITION", names.iter().collect()),
            Event::PartitionsAltered { partitions, .. } => {
                return partitions.iter().map(|one| ("ALTER_PARTITION", event, vec![&one.name])).collect();
            }
            Event::FilesReplaced { target: Some(Target { partition: Some(name), .. }), added, .. }
                if !added.is_empty() =>
            {
                ("INSERT", Vec::from_iter(Some(name).filter(|name| !name.0.is_empty())))
            }
            _ => return Vec::new(),
        };
        vec![(kind, event, names)]
    })
}

impl Notifications {
    /// The number of the latest event.
    pub fn latest(&self, warehouse: &Warehouse) -> Result<i64> {
        let mut totals = self.0.lock();
        loop {
            let (commits, mut total) =
                (warehouse.commits(Version(totals.len() as u64 + 1), PAGE)?, totals.last().copied().unwrap_or(0));
            if commits.is_empty() {
                return Ok(total);
            }
            for (commit, _) in commits {
                total += notices(&commit).count() as i64;
                totals.push(total);
            }
        }
    }

    pub fn after(&self, warehouse: &Warehouse, last: i64, most: i32, skipped: &[String]) -> Result<Vec<Opaque>> {
        let most = usize::try_from(most).ok().filter(|most| *most > 0).unwrap_or(PAGE).min(PAGE);
        let (latest, mut last, mut events) = (self.latest(warehouse)?, last.max(0), Vec::new());
        while last < latest && events.len() < most {
            let (index, before) = {
                let totals = self.0.lock();
                let index = totals.partition_point(|total| *total <= last);
                (index, totals[..index].last().copied().unwrap_or(0))
            };
            let (commit, _) = warehouse
                .commits(Version(index as u64 + 1), 1)?
                .pop()
                .ok_or_else(|| Error::internal("the log has become shorter"))?;
            let views = [warehouse.glance(Some(Version(index as u64)))?, warehouse.glance(Some(commit.version))?];
            for (id, notice) in (before + 1..).zip(notices(&commit)).skip((last - before) as usize) {
                if events.len() < most && !skipped.iter().any(|kind| kind == notice.0) {
                    events.push(event(id, commit.time / 1000, notice, &views)?);
                }
                last = id;
            }
        }
        Ok(events)
    }
}

fn event(id: i64, time: i64, (kind, event, names): Notice, [before, after]: &[Snapshot; 2]) -> Result<Opaque> {
    let paths = after.paths();
    let mut message = json!({ "server": "", "servicePrincipal": "", "timestamp": time });
    let mut put = |key: &str, value: Value| message[key] = value;
    let database = |view: &Snapshot, name: &str| -> Result<Value> {
        view.find_database(name)?.map_or(Ok(Value::Null), |found| spelt(&HiveDatabase::of(found, paths)))
    };
    let find = |id: TableId| after.table_by_id(id)?.map_or_else(|| before.table_by_id(id), |table| Ok(Some(table)));
    let table: Option<Table> = match event {
        Event::DatabaseCreated(found) | Event::DatabaseAltered(found) => {
            put("db", json!(found.name));
            if kind == "ALTER_DATABASE" {
                put("dbObjBeforeJson", database(before, &found.name)?);
            }
            put(if kind == "ALTER_DATABASE" { "dbObjAfterJson" } else { "dbJson" }, database(after, &found.name)?);
            None
        }
        Event::DatabaseDropped { name, .. } => {
            put("db", json!(name));
            put("dbJson", database(before, name)?);
            None
        }
        Event::FunctionCreated(skep_schemas::catalog::Function { database, name, .. })
        | Event::FunctionDropped { database, name } => {
            put("db", json!(database));
            put("functionName", json!(name));
            None
        }
        Event::TableCreated { table, .. } | Event::TableAltered { table, .. } => Some((**table).clone()),
        Event::FilesReplaced { directory, target: Some(target), retired, added } => {
            put("replace", json!((!retired.is_empty()).to_string()));
            put("files", added.iter().map(|file| paths.uri(&directory.join(&file.name))).collect());
            find(target.table)?
        }
        Event::TableDropped { id: table, .. }
        | Event::PartitionsAdded { table, .. }
        | Event::PartitionsAltered { table, .. }
        | Event::PartitionsDropped { table, .. } => find(*table)?,
        _ => None,
    };
    if let Some(table) = table.map(Arc::new) {
        put("db", json!(table.name.database));
        put("table", json!(table.name.table));
        put("tableType", json!(table.kind.hive_name()));
        put(
            if kind == "ALTER_TABLE" { "tableObjAfterJson" } else { "tableObjJson" },
            spelt(&HiveTable::of(&table, paths))?,
        );
        let keyed = |name: &&PartitionName| -> Value {
            table.partition_keys.iter().map(|key| key.name.clone()).zip(name.0.clone()).collect()
        };
        let partition = |view: &Snapshot, name: &PartitionName| {
            view.partition(&table, name)?.map_or(Ok(Value::Null), |found| {
                spelt(&OnePartition(Partitions { table: table.clone(), list: vec![found], paths: paths.clone() }))
            })
        };
        match (kind, names.first()) {
            ("ALTER_TABLE", _) => {
                let old = before.table_by_id(table.id)?;
                put("tableObjBeforeJson", spelt(&HiveTable::of(old.as_ref().unwrap_or(&table), paths))?);
            }
            ("ADD_PARTITION", _) => {
                put("partitions", names.iter().map(keyed).collect());
                put("partitionListJson", names.iter().map(|name| partition(after, name)).collect::<Result<_>>()?);
            }
            ("DROP_PARTITION", _) => put("partitions", names.iter().map(keyed).collect()),
            ("ALTER_PARTITION", Some(name)) => {
                put("keyValues", keyed(name));
                put("partitionObjBeforeJson", partition(before, name)?);
                put("partitionObjAfterJson", partition(after, name)?);
            }
            (_, Some(name)) => put("ptnObjJson", partition(after, name)?),
            _ => {}
        }
    }
    Ok(fields!(1 => id, 2 => time as i32, 3 => kind, 4 => message["db"].as_str(), 5 => message["table"].as_str(),
        6 => message.to_string(), 7 => "json-0.2", 8 => CATALOG))
}

/// A struct as a string of Thrift's JSON protocol, which is how a message holds one.
fn spelt(object: &impl Encode) -> Result<Value> {
    let bytes = object.encoded();
    let value = to_json(wire::STRUCT, &mut Input::new(&mut bytes.as_slice(), bytes.len()));
    Ok(Value::String(value.map_err(|cause| Error::internal(cause.to_string()))?.to_string()))
}

fn to_json(kind: u8, input: &mut Input) -> io::Result<Value> {
    let name = |kind| match kind {
        wire::BOOL => "tf",
        wire::I32 => "i32",
        wire::STRING => "str",
        wire::STRUCT => "rec",
        wire::MAP => "map",
        _ => "lst",
    };
    Ok(match kind {
        wire::BOOL => json!(input.kind()?),
        wire::I32 => json!(input.read::<i32>()?),
        wire::STRING => json!(input.read::<String>()?),
        wire::STRUCT => {
            let mut object = Map::new();
            input.fields(|input, id, kind| {
                object.insert(id.to_string(), json!({ name(kind): to_json(kind, input)? }));
                Ok(())
            })?;
            Value::Object(object)
        }
        wire::MAP => {
            let (key, value, length) = (input.kind()?, input.kind()?, input.length()?);
            let entries = (0..length).map(|_| Ok((input.read::<String>()?, to_json(value, input)?)));
            json!([name(key), name(value), length, entries.collect::<io::Result<Map<_, _>>>()?])
        }
        _ => {
            let (item, length) = (input.kind()?, input.length()?);
            let start = [Ok(json!(name(item))), Ok(json!(length))];
            start.into_iter().chain((0..length).map(|_| to_json(item, input))).collect::<io::Result<_>>()?
        }
    })
}
