//! Views, and materialized views, which are tables that remember their query.

use std::sync::Arc;

use skep_hiveql::ast::CreateView;
use skep_schemas::catalog::ViewDefinition;
use skep_schemas::{Column, Error, Result, Storage, Table, TableKind};
use skep_warehouse::{Operation, PartitionRange, WriteMode};

use super::{columns, commit, formats, resolve_source, tables};
use crate::context::Context;
use crate::insert::{self, Fill};

/// The property in which a materialized view keeps ENABLE or DISABLE REWRITE.
pub(super) const REWRITE: &str = "rewrite.enabled";

pub(super) fn create(context: &mut Context, statement: &CreateView) -> Result<()> {
    let (name, span) = (tables::new_name(context, &statement.name)?, statement.name.span);
    if statement.or_replace && statement.if_not_exists {
        return Err(Error::invalid("OR REPLACE and IF NOT EXISTS cannot be combined"));
    }
    let existing =
        if statement.alter { Some(context.table(&statement.name)?) } else { context.snapshot.find_table(&name)? };
    match &existing {
        Some(_) if statement.if_not_exists => return Ok(()),
        Some(_) if !statement.or_replace && !statement.alter => return Err(tables::taken(&name).at(span)),
        Some(table) if table.kind != TableKind::View => {
            return Err(Error::invalid(format!("{name} is not a view, so no view can replace it")).at(span));
        }
        _ => {}
    }

    let (given, sources) = context.snapshot.noting_tables(|| context.planner().columns_of(&statement.query));
    let mut columns = named_columns(statement, given?)?;
    if let Some(source) = sources.iter().find(|source| source.temporary) {
        return Err(Error::invalid(format!("a view cannot read the temporary table {}", source.name)));
    }
    if sources.iter().any(|source| source.name == name) {
        return Err(Error::invalid(format!("the view {name} would read itself")).at(span));
    }
    let partition_keys = columns.split_off(columns.len().saturating_sub(statement.partitioned_on.len()));
    if !partition_keys.iter().map(|key| &key.name).eq(statement.partitioned_on.iter().map(|key| &key.name)) {
        return Err(Error::invalid("PARTITIONED ON must name the view's last columns, in their order"));
    }

    let mut view = if statement.materialized {
        let storage = formats::table_storage(
            &context.session.settings,
            &statement.storage,
            columns,
            TableKind::MaterializedView,
        )?;
        tables::new_table(context, name, TableKind::MaterializedView, storage)
    } else {
        let storage = Storage { columns, ..Storage::default() };
        tables::new_table(context, name, TableKind::View, storage)
    };
    if let Some(old) = &existing {
        view.properties = old.properties.clone().into_iter().chain(view.properties).collect();
    }
    view.partition_keys = partition_keys;
    view.properties.extend(statement.properties.clone());
    view.properties.extend(statement.comment.clone().map(|comment| ("comment".to_owned(), comment)));
    let sources = sources.iter().filter(|_| statement.materialized).map(|source| source.id).collect();
    view.view = Some(ViewDefinition {
        query: statement.text.clone(),
        database: context.session.database.clone(),
        sources,
        definer: context.snapshot.definer(),
        original: None,
    });
    tables::settle(&mut view)?;

    if statement.materialized {
        let location = statement.storage.location.as_ref().map(|text| resolve_source(context, text));
        view.location =
            Some(location.unwrap_or_else(|| context.session.table_directory(&context.snapshot, &view.name))?);
        view.properties.insert(REWRITE.to_owned(), statement.rewrite.to_string());
        return tables::create_filled(context, view, &statement.query, statement.storage.location.is_some());
    }
    let Some(old) = existing.map(Arc::unwrap_or_clone) else { return commit(context, [Operation::CreateTable(view)]) };
    let has_partitions =
        !old.partition_keys.is_empty() && !context.snapshot.partitions(&old, &PartitionRange::default())?.is_empty();
    if has_partitions && old.partition_keys != view.partition_keys {
        return Err(
            Error::invalid(format!("{} has partitions, so its keys cannot change", old.name)).hint("drop them first")
        );
    }
    let after = Box::new(Table { id: old.id, owner: old.owner.clone(), created_at: old.created_at, ..view });
    commit(context, [Operation::AlterTable { before: old, after }])
}

fn named_columns(statement: &CreateView, given: Vec<Column>) -> Result<Vec<Column>> {
    if statement.columns.is_empty() {
        return columns::check_distinct(&given).map(|()| given);
    }
    if statement.columns.len() != given.len() {
        let message =
            format!("the view names {} columns, but its query gives {}", statement.columns.len(), given.len());
        return Err(Error::invalid(message).at(statement.query.span));
    }
    let renamed = statement.columns.iter().zip(given);
    Ok(renamed
        .map(|((name, comment), column)| Column { name: name.name.clone(), comment: comment.clone(), ..column })
        .collect())
}

/// Runs the view's query again, in the database in which it was written.
pub(super) fn rebuild(context: &mut Context, table: Arc<Table>) -> Result<()> {
    let Some(ViewDefinition { query, database, .. }) = table.view.clone() else {
        return Err(tables::wrong_kind(&table, "ALTER"));
    };
    let query = skep_hiveql::parse_query(&query)?;
    let mut before = Vec::new();
    if !table.partition_keys.is_empty() {
        let names = context
            .snapshot
            .partitions(&table, &PartitionRange::default())?
            .into_iter()
            .map(|partition| partition.name);
        before.push(Operation::Truncate { table: (*table).clone(), names: names.collect() });
    }
    let fill = Fill {
        partition: vec![None; table.partition_keys.len()],
        table,
        mode: WriteMode::Overwrite,
        before,
        source: None,
    };
    context.call.database = database;
    // The spans are the stored query's, not this statement's.
    insert::fill(context, &query, fill).map_err(|error| Error { span: None, ..error })
}
