//! CREATE TABLE in its three forms, and DROP.

use std::sync::Arc;

use itertools::Itertools;
use skep_hiveql::ast::{CreateTable, ObjectKind, ObjectName, Query};
use skep_schemas::catalog::TableId;
use skep_schemas::{Column, Error, HiveType, Properties, Result, Storage, Table, TableKind, TableName, settings};
use skep_warehouse::{Operation, WriteMode};

use super::{columns, commit, constraints, databases, formats, now, quoted, resolve_source};
use crate::context::Context;
use crate::insert::{self, Fill};

pub(super) const EXTERNAL: &str = "EXTERNAL";
const BUCKETING_VERSION: &str = "bucketing_version";

/// The starts of the table properties that LIKE copies: those that say how the files are written.
const FORMAT_PROPERTIES: &[&str] = &[
    BUCKETING_VERSION,
    "serialization.",
    "field.delim",
    "collection.delim",
    "mapkey.delim",
    "line.delim",
    "escape.delim",
    "timestamp.formats",
    "separatorChar",
    "quoteChar",
    "escapeChar",
    "input.regex",
    "parquet.compression",
    "orc.",
    "avro.schema.",
];

pub(super) fn create(context: &mut Context, statement: &CreateTable) -> Result<()> {
    let name = new_name(context, &statement.name)?;
    if !is_free(context, &name, statement.temporary)? {
        return if statement.if_not_exists { Ok(()) } else { Err(taken(&name).at(statement.name.span)) };
    }
    let settings = &context.session.settings;
    let kind = if statement.external { TableKind::External } else { TableKind::Managed };
    let storage = formats::table_storage(settings, &statement.storage, statement.columns.clone(), kind)?;
    let mut table = Table { temporary: statement.temporary, ..new_table(context, name, TableKind::Managed, storage) };
    if let Some(model) = &statement.like {
        copy_definition(&*context.table(model)?, &mut table, statement)?;
    }
    if !statement.partitioned_by.is_empty() {
        table.partition_keys.clone_from(&statement.partitioned_by);
    }
    table.storage.buckets = statement.buckets.clone().or(table.storage.buckets);
    table.storage.skew = statement.skew.clone().or(table.storage.skew);
    table.properties.extend(statement.properties.clone());
    table.properties.extend(statement.comment.clone().map(|comment| ("comment".to_owned(), comment)));
    table.properties.extend(statement.external.then(|| (EXTERNAL.to_owned(), "TRUE".to_owned())));
    table.location = Some(match &statement.storage.location {
        Some(text) => resolve_source(context, text)?,
        None if table.temporary => context.session.warehouse.temporary_location()?,
        None => context.session.table_directory(&context.snapshot, &table.name)?,
    });

    let reordered =
        statement.query.as_ref().map(|query| take_columns(context, &mut table, query)).transpose()?.flatten();
    formats::fetch_schema(context, &mut table)?;
    settle(&mut table)?;
    constraints::add(context, &mut table, &statement.constraints)?;
    match &statement.query {
        Some(query) => {
            create_filled(context, table, reordered.as_ref().unwrap_or(query), statement.storage.location.is_some())
        }
        None => commit(context, [Operation::CreateTable(table)]),
    }
}

/// Creates the table and writes the query's rows, in one commit.
pub(super) fn create_filled(context: &mut Context, table: Table, query: &Query, own_location: bool) -> Result<()> {
    if let Some(column) = table.columns().find(|column| columns::holds_void(&column.ty)) {
        let error = Error::invalid(format!("column {} would have the type {}", column.name, column.ty));
        return Err(error.hint("CAST the NULL to the type that you want"));
    }
    if own_location && context.snapshot.files_in(table.location.as_slice())?.iter().any(|files| !files.is_empty()) {
        let location = table.location.iter().join("");
        return Err(Error::already_exists(format!("{location} already holds files")).hint("choose an empty directory"));
    }
    let (partition, before) = (vec![None; table.partition_keys.len()], vec![Operation::CreateTable(table.clone())]);
    insert::fill(
        context,
        query,
        Fill { table: Arc::new(table), partition, mode: WriteMode::Overwrite, before, source: None },
    )
}

/// Gives the table the query's columns, where the statement lists none. If the keys are not the query's last columns,
/// this returns a query in which they are.
fn take_columns(context: &Context, table: &mut Table, query: &Query) -> Result<Option<Query>> {
    let given = context.planner().columns_of(query)?;
    let stored = given.len().saturating_sub(table.partition_keys.len());
    if table.storage.columns.is_empty() {
        columns::check_distinct(&given)?;
    } else if table.columns().count() != given.len() {
        let message =
            format!("{} has {} columns, but the query gives {}", table.name, table.columns().count(), given.len());
        return Err(Error::invalid(message).at(query.span));
    }
    let mut order: Vec<&Column> = given.iter().collect();
    let by_name = table.storage.columns.is_empty();
    for key in table.partition_keys.iter().filter(|key| by_name || key.ty == HiveType::Void) {
        match order.iter().position(|column| column.name == key.name) {
            Some(index) if by_name => order[index..].rotate_left(1),
            None if key.ty == HiveType::Void => return Err(columns::unknown(&key.name, &given).at(query.span)),
            _ => {}
        }
    }
    for (key, column) in
        table.partition_keys.iter_mut().zip(&order[stored..]).filter(|(key, _)| key.ty == HiveType::Void)
    {
        key.ty = column.ty.clone();
    }
    if by_name {
        table.storage.columns =
            order[..stored].iter().map(|column| Column::new(&column.name, column.ty.clone())).collect();
    }
    if order.iter().copied().eq(&given) {
        return Ok(None);
    }
    let text = context.request.text.get(query.span.start..query.span.end).unwrap_or_default();
    let list = order.iter().map(|column| quoted(&column.name)).join(", ");
    skep_hiveql::parse_query(&format!("select {list} from ({text}\n) given")).map(Some)
}

fn copy_definition(model: &Table, table: &mut Table, statement: &CreateTable) -> Result<()> {
    table.partition_keys.clone_from(&model.partition_keys);
    if model.kind == TableKind::View {
        table.storage.columns.clone_from(&model.storage.columns);
        return Ok(());
    }
    table.storage.clone_from(&model.storage);
    table.properties.remove(BUCKETING_VERSION);
    let copied =
        model.properties.iter().filter(|(key, _)| FORMAT_PROPERTIES.iter().any(|start| key.starts_with(start)));
    table.properties.extend(copied.map(|(key, value)| (key.clone(), value.clone())));
    formats::apply(&mut table.storage, statement.storage.row_format.as_ref(), statement.storage.file_format.as_ref())
}

pub(super) fn new_table(context: &Context, name: TableName, kind: TableKind, storage: Storage) -> Table {
    let mut table = Table {
        id: TableId::generate(),
        name,
        kind,
        owner: context.session.user.clone(),
        created_at: now(context),
        location: None,
        storage,
        partition_keys: Vec::new(),
        properties: Properties::from([(BUCKETING_VERSION.to_owned(), "2".to_owned())]),
        view: None,
        constraints: Vec::new(),
        temporary: false,
    };
    touch(context, &mut table.properties);
    table
}

pub(super) fn touch(context: &Context, properties: &mut Properties) {
    properties.insert("transient_lastDdlTime".to_owned(), now(context).to_string());
}

pub(crate) fn is_set(table: &Table, property: &str) -> bool {
    table.properties.get(property).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// Whether the table takes UPDATE, DELETE and MERGE.
pub(crate) fn changes_rows(table: &Table) -> bool {
    is_set(table, "transactional")
        && !table
            .properties
            .get("transactional_properties")
            .is_some_and(|kind| kind.eq_ignore_ascii_case("insert_only"))
}

/// Derives what follows from a table's properties and SerDe, and checks the whole definition.
pub(super) fn settle(table: &mut Table) -> Result<()> {
    if matches!(table.kind, TableKind::Managed | TableKind::External) {
        table.kind = if is_set(table, EXTERNAL) { TableKind::External } else { TableKind::Managed };
    }
    if table.kind == TableKind::External && is_set(table, "transactional") {
        return Err(Error::invalid(format!("{} is external, so it cannot be transactional", table.name)));
    }
    let is_columnar =
        skep_storage::Classes::of(&table.storage).is_some_and(|format| ["ORC", "PARQUET"].contains(&format.name));
    if changes_rows(table) && !is_columnar {
        let error = Error::invalid(format!("{} is transactional, so it must be stored as PARQUET or ORC", table.name));
        return Err(error.hint("if it only takes inserts, add 'transactional_properties'='insert_only'"));
    }
    if let Some(version) =
        table.properties.get(BUCKETING_VERSION).filter(|version| !["1", "2"].contains(&version.as_str()))
    {
        return Err(Error::invalid(format!("{BUCKETING_VERSION} is 1 or 2, not '{version}'")));
    }
    skep_warehouse::retention_of(table)?;
    if table.kind != TableKind::View {
        table.storage.columns = skep_storage::check_definition(&table.storage, &table.properties)?;
    }
    columns::check(&table.storage, &table.partition_keys)
}

/// A valid name in a database that exists.
pub(super) fn new_name(context: &Context, name: &ObjectName) -> Result<TableName> {
    let resolved = name.resolve(&context.session.database);
    let checked =
        context.snapshot.database(&resolved.database).and_then(|_| databases::check_name("table", &resolved.table));
    checked.map(|()| resolved).map_err(|error| error.at(name.span))
}

/// A temporary table and a lasting one may have the same name.
pub(super) fn is_free(context: &Context, name: &TableName, temporary: bool) -> Result<bool> {
    Ok(match context.snapshot.find_table(name)? {
        Some(found) if found.temporary && !temporary => {
            context.snapshot.lasting_tables(&name.database)?.iter().all(|table| table.name != *name)
        }
        found => found.is_none_or(|found| found.temporary != temporary),
    })
}

pub(super) fn taken(name: &TableName) -> Error {
    Error::already_exists(format!("table {name} already exists"))
}

pub(super) fn kind_of(table: &Table) -> ObjectKind {
    match table.kind {
        TableKind::Managed | TableKind::External => ObjectKind::Table,
        TableKind::View => ObjectKind::View,
        TableKind::MaterializedView => ObjectKind::MaterializedView,
    }
}

/// The error for a statement that names a table where it needs a view, or the like.
pub(super) fn wrong_kind(table: &Table, verb: &str) -> Error {
    let kind = match kind_of(table) {
        ObjectKind::Table => "table",
        ObjectKind::View => "view",
        ObjectKind::MaterializedView => "materialized view",
    };
    Error::invalid(format!("{} is a {kind}", table.name)).hint(format!("use {verb} {}", kind.to_uppercase()))
}

/// A table whose files a statement is to change or measure.
pub(super) fn stored(context: &Context, name: &ObjectName, verb: &str) -> Result<Arc<Table>> {
    let table = context.table(name)?;
    if kind_of(&table) != ObjectKind::Table {
        return Err(Error::invalid(format!("cannot {verb} {}, which is a view", table.name)).at(name.span));
    }
    table.check_native().map(|()| table)
}

/// As in Hive, dropping what is not there is no error by default.
pub(super) fn may_be_missing(context: &Context, if_exists: bool) -> bool {
    if_exists || context.session.settings.get(&settings::IGNORE_MISSING)
}

pub(super) fn drop(
    context: &mut Context,
    kind: ObjectKind,
    name: &ObjectName,
    if_exists: bool,
    purge: bool,
) -> Result<()> {
    if may_be_missing(context, if_exists)
        && context.snapshot.find_table(&name.resolve(&context.session.database))?.is_none()
    {
        return Ok(());
    }
    let table = context.table(name)?;
    if kind_of(&table) != kind {
        return if if_exists { Ok(()) } else { Err(wrong_kind(&table, "DROP").at(name.span)) };
    }
    let reads_it = |other: &&Table| other.view.as_ref().is_some_and(|view| view.sources.contains(&table.id));
    if let Some(view) = context.snapshot.lasting_tables(&table.name.database)?.iter().find(reads_it) {
        let error = Error::invalid(format!("the materialized view {} is made from {}", view.name, table.name));
        return Err(error.hint("drop it first").at(name.span));
    }
    let purge = (purge && !table.temporary).then(|| Operation::Purge { table: (*table).clone(), partitions: None });
    commit(context, [Operation::DropTable((*table).clone())].into_iter().chain(purge))
}
