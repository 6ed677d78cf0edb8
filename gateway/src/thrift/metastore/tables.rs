//! Tables and views.

use std::sync::Arc;

use itertools::Itertools;
use skep_runtime::rules;
use skep_schemas::catalog::ViewDefinition;
use skep_schemas::partition::PartitionLocation;
use skep_schemas::settings::CHECK_TYPE_CHANGES;
use skep_schemas::{Column, Error, ErrorKind, PartitionName, Properties, Result, Table, TableKind};
use skep_warehouse::{Operation, PartitionRange};

use super::constraints::Constraints;
use super::filter::Filter;
use super::objects::{CATALOG, HiveTable, Name};
use super::{Call, databases, partitions};
use crate::thrift::patterns::Pattern;
use crate::thrift::wire::{Opaque, fields};

/// What a client says beside its request.
pub type Environment = (Properties,);

pub fn is_set((environment,): &Environment, key: &str) -> bool {
    environment.get(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

pub fn get(call: &Call, database: &str, name: &str) -> Result<HiveTable> {
    Ok(HiveTable::of(&*call.table(database, name)?, call.catalog.paths()))
}

/// Those that are not there are left out.
pub fn get_many(call: &Call, database: &str, names: &[Name]) -> Result<Vec<HiveTable>> {
    call.database(database)?;
    let found = names.iter().unique_by(|name| &name.0).map(|name| get(call, database, name));
    found.filter(|found| !found.as_ref().is_err_and(|error| error.kind == ErrorKind::NotFound)).collect()
}

pub fn names(call: &Call, database: &str, pattern: &str, kind: Option<&str>) -> Result<Vec<String>> {
    let pattern = Pattern::metastore(pattern)?;
    let is_wanted =
        |table: &Table| pattern.matches(&table.name.table) && kind.is_none_or(|kind| kind == table.kind.hive_name());
    Ok(call.tables(database)?.into_iter().filter(is_wanted).map(|table| table.name.table).collect())
}

pub fn names_by_filter(call: &Call, database: &str, filter: &str, most: usize) -> Result<Vec<String>> {
    const OWNER: &str = "hive_filter_field_owner__";
    const PROPERTY: &str = "hive_filter_field_params__";
    let mut keys = Vec::new();
    let filter = Filter::parse(filter, &mut |key| {
        if key != OWNER && !key.starts_with(PROPERTY) {
            return Err(Error::invalid(format!("tables cannot be filtered by {key}")));
        }
        keys.push(key.to_owned());
        Ok((keys.len() - 1, false))
    })?;
    let passes = |table: &Table| {
        let value =
            |key: &String| key.strip_prefix(PROPERTY).map_or(Some(&table.owner), |key| table.properties.get(key));
        filter.passes(&|index| value(keys.get(index)?).map(String::as_str))
    };
    Ok(call
        .tables(&call.database(database)?.name)?
        .into_iter()
        .filter(passes)
        .take(most)
        .map(|table| table.name.table)
        .collect())
}

pub fn summaries(call: &Call, databases: &str, pattern: &str, kinds: &[String]) -> Result<Vec<Opaque>> {
    let (pattern, mut found) = (Pattern::metastore(pattern)?, Vec::new());
    for database in databases::names(call, databases)? {
        for Table { name, kind, properties, .. } in call.tables(&database)? {
            let (kind, comment) = (kind.hive_name(), properties.get("comment"));
            if pattern.matches(&name.table) && (kinds.is_empty() || kinds.iter().any(|wanted| wanted == kind)) {
                found.push(fields!(1 => database, 2 => name.table, 3 => kind, 4 => comment, 5 => CATALOG));
            }
        }
    }
    Ok(found)
}

pub fn create(call: &Call, given: &HiveTable, constraints: &Constraints) -> Result<()> {
    let mut table = given.table(call)?;
    check_is_free(call, &table)?;
    if table.location.is_none() && table.kind != TableKind::View {
        table.location = Some(call.session.table_directory(&call.catalog, &table.name)?);
    }
    table.constraints = constraints.of(&table)?;
    call.stamp(&mut table.properties);
    call.commit(table.name.clone(), vec![Operation::CreateTable(table)])
}

fn check_is_free(call: &Call, table: &Table) -> Result<()> {
    // To Hive, a table in a database that is not there is an invalid object.
    call.database(&table.name.database).map_err(|error| Error { kind: ErrorKind::Invalid, ..error })?;
    match call.catalog.find_table(&table.name)? {
        Some(_) => Err(Error::already_exists(format!("Table {} already exists", table.name))),
        None => Ok(()),
    }
}

pub fn alter(call: &Call, database: &str, name: &str, given: &HiveTable, environment: &Environment) -> Result<()> {
    let before = Arc::unwrap_or_clone(call.table(database, name)?);
    let mut after = Table { id: before.id, created_at: before.created_at, ..given.table(call)? };
    check_is_current(&before, &after, &environment.0)?;
    let names = |keys: &[Column]| keys.iter().map(|key| key.name.clone()).collect::<Vec<_>>();
    if names(&before.partition_keys) != names(&after.partition_keys) {
        return Err(Error::invalid("partition keys can not be changed."));
    }
    if before.view.is_some() != after.view.is_some()
        || (before.kind == TableKind::View) != (after.kind == TableKind::View)
    {
        return Err(Error::invalid("a table cannot become a view, nor a view a table"));
    }
    let is_native = before.kind != TableKind::View && before.check_native().is_ok();
    if is_native && call.session.settings.get(&CHECK_TYPE_CHANGES) {
        rules::check_compatible(&before.storage.columns, &after.storage.columns)?;
    }
    keep_unseen(&before, &mut after);
    after.owner = call.owner(&given.owner, Some(&before.owner));
    call.stamp(&mut after.properties);

    let mut operations = Vec::new();
    if after.name != before.name {
        check_is_free(call, &after)?;
        if after.location == before.location {
            operations.extend(call.session.relocate(&call.catalog, &before.name, &mut after)?);
        }
    }
    let is_cascade = is_set(environment, "CASCADE") && before.storage.columns != after.storage.columns;
    operations.extend(follow(call, &before, &after, operations.is_empty(), is_cascade)?);
    // An engine alters a table when it has written to it.
    if is_native && after.partition_keys.is_empty() && after.location == before.location {
        operations.push(Operation::TakeStock { table: before.clone(), names: vec![PartitionName::default()] });
    }
    let subject = before.name.clone();
    if after != before {
        operations.push(Operation::AlterTable { before, after: Box::new(after) });
    }
    call.commit(subject, operations)
}

/// A client sends back all that it knows of a table, which is not all that there is.
fn keep_unseen(before: &Table, after: &mut Table) {
    after.properties.extend(before.properties.clone().into_iter().filter(|(key, _)| !before.shares(key)));
    after.location = after.location.take().or_else(|| before.location.clone());
    let texts =
        |view: &ViewDefinition| (view.query.clone(), view.original.clone().unwrap_or_else(|| view.query.clone()));
    if after.view.as_ref().map(texts) == before.view.as_ref().map(texts) {
        after.view.clone_from(&before.view);
    }
    let is_there = |name: &String| after.columns().any(|column| column.name == *name);
    after.constraints = before.constraints.iter().filter(|rule| rule.columns.iter().all(is_there)).cloned().collect();
}

/// Refuses a commit to an Iceberg table that would undo another. A lock alone could have expired.
fn check_is_current(before: &Table, after: &Table, environment: &Properties) -> Result<()> {
    const METADATA: &str = "metadata_location";
    let stated = environment.get("expected_parameter_key").zip(environment.get("expected_parameter_value"));
    let implied = after.properties.get("previous_metadata_location").filter(|_| {
        before.properties.get(METADATA).is_some_and(|present| Some(present) != after.properties.get(METADATA))
    });
    let expected = stated.map(|(key, value)| (key.as_str(), value)).or(implied.map(|value| (METADATA, value)));
    match expected.map(|(key, value)| (key, before.properties.get(key), value)) {
        // Iceberg knows a lost race by these words.
        Some((key, present, expected)) if present != Some(expected) => Err(Error::data(format!(
            "The table has been modified. The parameter value for key '{key}' is '{}', not '{expected}'",
            present.map_or("", String::as_str)
        ))),
        _ => Ok(()),
    }
}

/// What a change of a table does to its partitions. If the files `stay`, so do the partitions, as in Hive.
pub fn follow(call: &Call, before: &Table, after: &Table, stay: bool, cascade: bool) -> Result<Option<Operation>> {
    let stay = stay && before.location != after.location;
    if !stay && !cascade {
        return Ok(None);
    }
    rules::each_partition(&call.catalog, before, |partition| {
        if stay {
            partition.location = PartitionLocation::Absolute(partition.directory(before)?);
        }
        if cascade {
            Arc::make_mut(&mut partition.storage).columns.clone_from(&after.storage.columns);
        }
        Ok(())
    })
}

/// A table that is to leave its files is made external first.
pub fn removal(table: Table, with_files: bool) -> Vec<Operation> {
    if with_files || !table.owns_files() {
        return vec![Operation::DropTable(table)];
    }
    let mut after = Table { kind: TableKind::External, ..table.clone() };
    after.properties.insert("EXTERNAL".to_owned(), "TRUE".to_owned());
    vec![Operation::AlterTable { before: table, after: Box::new(after.clone()) }, Operation::DropTable(after)]
}

pub fn drop(call: &Call, database: &str, name: &str, with_files: bool, environment: &Environment) -> Result<()> {
    let table = Arc::unwrap_or_clone(call.table(database, name)?);
    let purge = (with_files && is_set(environment, "ifPurge"))
        .then(|| Operation::Purge { table: table.clone(), partitions: None });
    call.commit(table.name.clone(), removal(table, with_files).into_iter().chain(purge).collect())
}

pub fn truncate(call: &Call, database: &str, name: &str, paths: &Option<Vec<String>>) -> Result<()> {
    let table = Arc::unwrap_or_clone(call.table(database, name)?);
    if table.kind != TableKind::Managed {
        return Err(Error::invalid(format!("Cannot truncate non-managed table {}", table.name)));
    }
    let names: Vec<PartitionName> = match paths {
        Some(paths) => paths.iter().map(|path| Ok(partitions::at(call, &table, path)?.name)).collect::<Result<_>>()?,
        None => call.catalog.partitions(&table, &PartitionRange::default())?.into_iter().map(|one| one.name).collect(),
    };
    call.commit(table.name.clone(), vec![Operation::Truncate { table, names }])
}
