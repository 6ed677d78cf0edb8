//! Partitions.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use skep_runtime::rules;
use skep_schemas::partition::{DEFAULT_PARTITION, PartitionLocation, unescape};
use skep_schemas::{Error, HiveType, Partition, PartitionName, Result, Table, TableKind};
use skep_warehouse::{Operation, PartitionRange};

use super::Call;
use super::filter::Filter;
use super::objects::{HivePartition, OnePartition, PartitionReader, Partitions};

/// How a call says which partitions it means.
pub enum Choice<'a> {
    /// Those with these first values, of which an empty one stands for any.
    Values(&'a [String]),
    /// Those of these names that are there.
    Paths(&'a [String]),
    Filter(&'a str),
    /// One that must be there, by its values or by its name.
    Exact(&'a [String]),
    Path(&'a str),
}

pub const ALL: Choice = Choice::Values(&[]);

/// The keys and values in a name such as `dt=2024-01-01/hour=12%3A00`.
pub fn pairs(path: &str) -> Result<Vec<(String, String)>> {
    let pair = |level: &str| level.split_once('=').map(|(key, value)| (unescape(key), unescape(value)));
    let pairs = path.split('/').filter(|level| !level.is_empty()).map(pair).collect::<Option<_>>();
    pairs.ok_or_else(|| Error::invalid(format!("Partition name is invalid. {path}")))
}

pub fn name_of(table: &Table, path: &str) -> Result<PartitionName> {
    let pairs = pairs(path)?;
    let value = |key: &str| pairs.iter().find(|(given, _)| given.to_lowercase() == key).map(|(_, value)| value.clone());
    let values = table.partition_keys.iter().map(|key| value(&key.name)).collect::<Option<Vec<_>>>();
    let values = values.filter(|values| values.len() == pairs.len());
    values.map(PartitionName).ok_or_else(|| Error::not_found(format!("{path} names no partition of {}", table.name)))
}

fn find(call: &Call, table: &Table, name: &PartitionName) -> Result<Partition> {
    let is_whole = !name.0.is_empty() && name.0.len() == table.partition_keys.len();
    let found = if is_whole { call.catalog.partition(table, name)? } else { None };
    found.ok_or_else(|| Error::not_found(format!("{} has no partition values={:?}", table.name, name.0)))
}

pub fn at(call: &Call, table: &Table, path: &str) -> Result<Partition> {
    find(call, table, &name_of(table, path)?)
}

/// Of `Paths`, it keeps those that are not there too.
fn chosen(call: &Call, table: &Table, choice: Choice) -> Result<Vec<PartitionName>> {
    let (keys, catalog) = (&table.partition_keys, &call.catalog);
    match choice {
        Choice::Exact(values) => Ok(vec![find(call, table, &PartitionName(values.to_vec()))?.name]),
        Choice::Path(path) => Ok(vec![at(call, table, path)?.name]),
        _ if keys.is_empty() => Ok(Vec::new()),
        Choice::Values(values) if values.len() > keys.len() => {
            Err(Error::invalid(format!("{} has only {} partition keys", table.name, keys.len())))
        }
        Choice::Values(values) => {
            let prefix = values.iter().take_while(|value| !value.is_empty()).cloned().collect_vec();
            let then = values.get(prefix.len() + 1).filter(|value| !value.is_empty()).cloned();
            let mut found =
                catalog.partition_names(table, &PartitionRange { then, ..PartitionRange::prefix(prefix) })?;
            found.retain(|one| values.iter().zip(&one.0).all(|(wanted, value)| wanted.is_empty() || wanted == value));
            Ok(found)
        }
        Choice::Paths(paths) => {
            Ok(paths.iter().filter_map(|path| name_of(table, path).ok()).sorted().dedup().collect())
        }
        Choice::Filter(text) => {
            let filter = Filter::parse(text, &mut |name| {
                let key = keys.iter().find_position(|key| key.name.eq_ignore_ascii_case(name));
                let key = key.ok_or_else(|| Error::invalid(format!("{name} is no partition key of {}", table.name)));
                key.map(|(index, key)| (index, key.ty.is_numeric()))
            })?;
            let mut found = catalog.partition_names(table, &filter.range())?;
            found.retain(|one| {
                // To the Metastore, the default partition of a text key is a value like any other.
                let is_null =
                    |index: usize, value: &str| value == DEFAULT_PARTITION && keys[index].ty == HiveType::Date;
                filter.passes(&|index| one.0.get(index).map(String::as_str).filter(|value| !is_null(index, value)))
            });
            Ok(found)
        }
    }
}

pub fn limit(most: Option<i16>) -> usize {
    most.and_then(|most| usize::try_from(most).ok()).unwrap_or(usize::MAX)
}

fn listed(call: &Call, table: Arc<Table>, list: Vec<Partition>) -> Partitions {
    Partitions { table, list, paths: call.catalog.paths().clone() }
}

pub fn list(call: &Call, database: &str, name: &str, choice: Choice, most: Option<i16>) -> Result<Partitions> {
    let table = call.table(database, name)?;
    let mut names = chosen(call, &table, choice)?;
    names.truncate(limit(most));
    let list = call.catalog.partitions_named(&table, names)?;
    Ok(listed(call, table, list))
}

pub fn get(call: &Call, database: &str, name: &str, choice: Choice) -> Result<OnePartition> {
    list(call, database, name, choice, None).map(OnePartition)
}

pub fn names(call: &Call, database: &str, name: &str, choice: Choice, most: Option<i16>) -> Result<Vec<String>> {
    let table = call.table(database, name)?;
    let names = chosen(call, &table, choice)?;
    Ok(names.iter().map(|name| name.path(&table.partition_keys)).sorted().take(limit(most)).collect())
}

fn taken(table: &Table, name: &PartitionName) -> Error {
    Error::already_exists(format!("Partition already exists: {} of {}", name.path(&table.partition_keys), table.name))
}

/// All in one commit. It gives those that were new.
pub fn add(call: &Call, database: &str, name: &str, given: &[HivePartition], if_new: bool) -> Result<Partitions> {
    let table = call.table(database, name)?;
    let names = given.iter().filter(|one| one.values.len() == table.partition_keys.len());
    let present =
        call.catalog.partitions_named(&table, names.map(|one| PartitionName(one.values.clone())).collect())?;
    let mut seen: BTreeSet<_> = present.iter().map(|one| &one.name.0).collect();
    let (mut reader, mut partitions) = (PartitionReader::new(call, &table), Vec::new());
    call.session.check_partition_values(&given.iter().flat_map(|one| one.values.clone()).collect_vec())?;
    for one in given {
        if (&*one.database, &*one.table) != (database, name) {
            return Err(Error::invalid(format!("a partition of {} is among those of {}", &*one.table, table.name)));
        }
        let mut partition = reader.read(one)?;
        if seen.insert(&one.values) {
            call.stamp(&mut partition.properties);
            partitions.push(partition);
        } else if !if_new {
            return Err(taken(&table, &partition.name));
        }
    }
    let operation = Operation::AddPartitions { table: (*table).clone(), partitions: partitions.clone() };
    call.commit(&table.name, vec![operation])?;
    Ok(listed(call, table, partitions))
}

pub fn add_one(call: &Call, given: &HivePartition) -> Result<OnePartition> {
    add(call, &given.database, &given.table, std::slice::from_ref(given), false).map(OnePartition)
}

pub fn append(call: &Call, database: &str, name: &str, values: &[String]) -> Result<OnePartition> {
    let mut given = HivePartition { values: values.to_vec(), ..HivePartition::default() };
    (given.database.0, given.table.0) = (database.to_owned(), name.to_owned());
    add_one(call, &given)
}

/// What `given` makes of a partition that is there.
fn altered(call: &Call, table: &Table, before: &Partition, given: &HivePartition, mut after: Partition) -> Partition {
    if given.storage.as_ref().is_none_or(|storage| storage.location.as_ref().is_none_or(String::is_empty))
        || after.directory(table).ok() == before.directory(table).ok()
    {
        after.location.clone_from(&before.location);
    }
    after.properties.extend(before.properties.clone().into_iter().filter(|(key, _)| !table.shares(key)));
    call.stamp(&mut after.properties);
    Partition { created_at: before.created_at, ..after }
}

pub fn alter(call: &Call, database: &str, name: &str, given: &[HivePartition]) -> Result<()> {
    let table = call.table(database, name)?;
    let (mut reader, mut partitions, mut names) = (PartitionReader::new(call, &table), Vec::new(), Vec::new());
    for one in given.iter().rev().unique_by(|one| &one.values) {
        let after = reader.read(one)?;
        let before = find(call, &table, &after.name)?;
        let after = altered(call, &table, &before, one, after);
        names.extend(table.location.is_some().then(|| after.name.clone()));
        partitions.extend((before != after).then_some((before, after)));
    }
    let alteration = Operation::AlterPartitions { table: (*table).clone(), partitions };
    // An engine alters a partition when it has written to it.
    call.commit(&table.name, vec![alteration, Operation::TakeStock { table: (*table).clone(), names }])
}

/// A managed table's partition takes its files to the new name's directory.
pub fn rename(call: &Call, database: &str, name: &str, values: &[String], given: &HivePartition) -> Result<()> {
    let table = call.table(database, name)?;
    let before = find(call, &table, &PartitionName(values.to_vec()))?;
    let mut after = altered(call, &table, &before, given, PartitionReader::new(call, &table).read(given)?);
    if call.catalog.partition(&table, &after.name)?.is_some() {
        return Err(taken(&table, &after.name));
    }
    call.session.check_partition_values(&after.name.0)?;
    after.location = match table.kind {
        TableKind::Managed => PartitionLocation::Relative(after.name.path(&table.partition_keys)),
        _ => before.location.clone(),
    };
    call.commit(&table.name, rules::transfer(&table, &table, vec![(before, after)])?)
}

pub fn drop(call: &Call, dropped: Partitions, with_files: bool, purge: bool) -> Result<Partitions> {
    let (table, names) = (&*dropped.table, dropped.list.iter().map(|one| one.name.clone()).collect_vec());
    let with_files = with_files && table.owns_files();
    let purge =
        (with_files && purge).then(|| Operation::Purge { table: table.clone(), partitions: Some(names.clone()) });
    let operations = [Operation::DropPartitions { table: table.clone(), names, with_files }];
    call.commit(&table.name, operations.into_iter().chain(purge).collect())?;
    Ok(dropped)
}

/// The partitions of these names, which must all be there unless `if_there`.
pub fn named(
    call: &Call,
    database: &str,
    name: &str,
    paths: &Option<Vec<String>>,
    if_there: bool,
) -> Result<Partitions> {
    let unread = || Error::unsupported("Skep cannot read Hive's serialised expressions").hint("name the partitions");
    let paths = paths.as_ref().ok_or_else(unread)?;
    let found = list(call, database, name, Choice::Paths(paths), None)?;
    if !if_there && found.list.len() < paths.iter().unique().count() {
        return Err(Error::not_found("Some partitions to drop are missing"));
    }
    Ok(found)
}
