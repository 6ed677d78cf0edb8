//! SHOW HISTORY and SHOW CHANGES, undo, VACUUM and PURGE.

use std::sync::Arc;

use arrow::array::RecordBatch;
use skep_hiveql::ast::{AsOf, History, Ident, ObjectName, TableTarget};
use skep_operators::IntoSkep;
use skep_schemas::{Error, Result, Table, Version};
use skep_warehouse::{Moment, Operation, Question, Report, Scope};

use super::{commit, partitions};
use crate::context::Context;

pub(super) fn run(context: &mut Context, statement: &History) -> Result<()> {
    match statement {
        History::Show { table, database, limit } => {
            let scope = match (table, database) {
                (Some(target), _) => {
                    let table = present_or_dropped(context, &target.name)?;
                    Scope::Table(table.id, values(context, &table, target)?)
                }
                (_, Some(Ident { name, span, .. })) => {
                    if context.snapshot.dropped_database(name)?.is_none() {
                        context.snapshot.database(name).map_err(|error| error.at(*span))?;
                    }
                    Scope::Database(name.clone())
                }
                _ => Scope::Everything,
            };
            let report = context.snapshot.report(Question::History { scope, limit: limit.unwrap_or(usize::MAX) })?;
            print(context, &report)
        }
        History::Changes { from, to, table } => {
            let table = table.as_ref().map(|name| present_or_dropped(context, name)).transpose()?.map(|table| table.id);
            let (from, to) = (Version(*from), to.map_or(context.snapshot.version(), Version));
            let report = context.snapshot.report(Question::Changes { from, to, table })?;
            print(context, &report)
        }
        History::UndropTable(name) => {
            let full = name.resolve(&context.session.database);
            let none = || Error::not_found(format!("no commit has dropped a table {full}")).at(name.span);
            let is_open = context.session.warehouse.in_transaction();
            let none =
                || if is_open { none().hint("ROLLBACK takes back a drop within the transaction") } else { none() };
            let (table, dropped) = context.snapshot.dropped_table(&full)?.ok_or_else(none)?;
            commit(context, [Operation::Undrop { table, dropped }])
        }
        History::UndropDatabase(name) => undrop_database(context, name),
        History::Restore { target, to } => restore(context, target, to),
        History::Revert(version) => commit(context, [Operation::Revert(Version(*version))]),
        History::Vacuum { table, dry_run } => {
            let table = table.as_ref().map(|name| present_or_dropped(context, name)).transpose()?.map(|table| table.id);
            if !context.is_checking() {
                let report = context.session.warehouse.vacuum(table, *dry_run)?;
                print(context, &report)?;
            }
            Ok(())
        }
        History::Purge(target) => {
            let table = present_or_dropped(context, &target.name)?;
            let name =
                target.partition.as_ref().map(|spec| partitions::whole_name(context, &table, spec)).transpose()?;
            let earlier = name.is_none().then(|| Operation::PurgeDropped(table.name.clone()));
            commit(
                context,
                [Operation::Purge { table, partitions: name.map(|name| vec![name]) }].into_iter().chain(earlier),
            )
        }
    }
}

fn print(context: &mut Context, report: &Report) -> Result<()> {
    context.output.columns(&report.columns)?;
    let arrays = skep_planner::arrays_of(report, &context.call.zone)?;
    let columns = report.columns.iter().zip(arrays).map(|(column, array)| (&column.name, array, true));
    context.output.rows(&RecordBatch::try_from_iter_with_nullable(columns).skep()?)
}

fn present_or_dropped(context: &Context, name: &ObjectName) -> Result<Table> {
    let full = name.resolve(&context.session.database);
    let table = match context.table(name) {
        Ok(table) => Arc::unwrap_or_clone(table),
        Err(error) => context.snapshot.dropped_table(&full)?.ok_or(error)?.0,
    };
    if table.temporary {
        Err(Error::invalid(format!("{full} is temporary, and has no history")).at(name.span))
    } else {
        Ok(table)
    }
}

fn values(context: &Context, table: &Table, target: &TableTarget) -> Result<Vec<Option<String>>> {
    target.partition.as_ref().map_or(Ok(Vec::new()), |spec| partitions::values(context, table, spec))
}

/// With the tables and functions that went with it.
fn undrop_database(context: &mut Context, Ident { name, span, .. }: &Ident) -> Result<()> {
    if context.snapshot.find_database(name)?.is_some() {
        return Err(Error::already_exists(format!("database {name} exists")).at(*span));
    }
    let none = || Error::not_found(format!("no commit has dropped a database {name}")).at(*span);
    let (database, dropped) = context.snapshot.dropped_database(name)?.ok_or_else(none)?;
    let past = context.snapshot.as_of(Moment::Version(Version(dropped.0 - 1)))?;
    let mut operations = vec![Operation::CreateDatabase(database)];
    let mut tables = past.lasting_tables(name)?;
    // An inner table's files must be back before those of the table around it are compared.
    tables.sort_by_key(|table| std::cmp::Reverse(table.location.clone()));
    for table in tables {
        if context.snapshot.table_by_id(table.id)?.is_none() {
            operations.push(Operation::Undrop { table, dropped });
        }
    }
    operations.extend(
        past.functions()?.into_iter().filter(|function| function.database == *name).map(Operation::CreateFunction),
    );
    commit(context, operations)
}

/// Afterwards, the name gives what it gives AS OF that moment.
fn restore(context: &mut Context, target: &TableTarget, to: &AsOf) -> Result<()> {
    let (name, past) =
        (target.name.resolve(&context.session.database), context.snapshot.as_of(context.planner().moment(to)?)?);
    let table =
        Arc::unwrap_or_clone(context.snapshot.table_in(&past, &name).map_err(|error| error.at(target.name.span))?);
    let (version, present) = (past.version(), context.snapshot.find_table(&name)?);
    let mut operations = Vec::new();
    if present.as_ref().is_none_or(|present| present.id != table.id) {
        if let Some(renamed) = context.snapshot.table_by_id(table.id)? {
            let error = Error::invalid(format!("what was {name} at version {} is {} now", version.0, renamed.name));
            return Err(error.hint("restore it under that name").at(target.name.span));
        }
        if target.partition.is_some() {
            let error = Error::invalid(format!("{name} has been dropped since version {}", version.0));
            return Err(error.hint("restore the whole table").at(target.name.span));
        }
        operations.extend(present.map(|present| Operation::DropTable(Arc::unwrap_or_clone(present))));
    }
    operations.push(Operation::Restore { partition: values(context, &table, target)?, table, version });
    commit(context, operations)
}
