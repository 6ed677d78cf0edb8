//! Indexes. One is a few of its table's properties, and a Bloom filter in the statistics of each file. A filter is
//! committed with its file, so it is never stale; a file that has none is always read.

use itertools::Itertools;
use skep_hiveql::ast::{Ident, IndexStatement};
use skep_schemas::{Column, Error, Result, Table};
use skep_storage::{Layout, has_filter};
use skep_warehouse::{Operation, Paths};

use super::{columns, commit, databases, maintenance, partitions, tables};
use crate::context::Context;

/// The keys are this, the index's name, a dot and one of `PARTS`.
const PREFIX: &str = "skep.index.";
const PARTS: [&str; 3] = ["columns", "type", "comment"];

fn key(name: &str, part: &str) -> String {
    format!("{PREFIX}{name}.{part}")
}

/// Each index's name, and its columns with commas between.
fn all(table: &Table) -> impl Iterator<Item = (&str, &String)> {
    table
        .properties
        .iter()
        .filter_map(|(key, columns)| Some((key.strip_prefix(PREFIX)?.strip_suffix(".columns")?, columns)))
}

/// The places among `columns` of those that are to have filters.
pub(super) fn indexed(table: &Table, columns: &[Column]) -> Vec<usize> {
    let names = all(table).flat_map(|(_, names)| names.split(',')).collect_vec();
    columns.iter().positions(|column| has_filter(&column.ty) && names.contains(&column.name.as_str())).collect()
}

pub(super) fn follow_rename(table: &mut Table, old: &str, new: &str) {
    let renamed = |names: &str| names.split(',').map(|name| if name == old { new } else { name }).join(",");
    let changed = all(table).map(|(name, columns)| (key(name, PARTS[0]), renamed(columns))).collect_vec();
    table.properties.extend(changed);
}

fn check_exists(table: &Table, name: &Ident) -> Result<()> {
    if all(table).any(|(known, _)| known == name.name) {
        return Ok(());
    }
    let error = Error::not_found(format!("{} has no index {}", table.name, name.name));
    Err(error.suggest(&name.name, all(table).map(|(known, _)| known)).at(name.span))
}

pub(super) fn run(context: &mut Context, statement: &IndexStatement) -> Result<()> {
    match statement {
        IndexStatement::Create { name, table, columns: named, handler, comment } => {
            let before = tables::stored(context, table, "index")?;
            databases::check_name("index", &name.name).map_err(|error| error.at(name.span))?;
            if check_exists(&before, name).is_ok() {
                return Err(Error::already_exists(format!("{} has an index {}", before.name, name.name)).at(name.span));
            }
            for column in named {
                let ty = &before.storage.columns[columns::find(&before.storage.columns, column)?].ty;
                if !has_filter(ty) {
                    context.output.warning(&format!("an index does not speed up lookups of {} {ty}", column.name));
                }
            }
            let lower = handler.to_lowercase();
            let kind =
                ["compact", "bitmap", "aggregate"].into_iter().find(|kind| lower.contains(kind)).unwrap_or(handler);
            let parts =
                [Some(named.iter().map(|column| &column.name).join(",")), Some(kind.to_owned()), comment.clone()];
            let mut after = (*before).clone();
            after
                .properties
                .extend(PARTS.iter().zip(parts).filter_map(|(part, value)| Some((key(&name.name, part), value?))));
            redefine(context, &before, after)
        }
        IndexStatement::Alter { name, target, rebuild } => {
            let table = context.table(&target.name)?;
            check_exists(&table, name)?;
            if *rebuild { maintenance::analyze(context, target, None, false) } else { Ok(()) }
        }
        IndexStatement::Drop { name, table, if_exists } => {
            let found = context.table(table).and_then(|table| check_exists(&table, name).map(|()| table));
            let before = match found {
                Err(error)
                    if error.kind == skep_schemas::ErrorKind::NotFound
                        && tables::may_be_missing(context, *if_exists) =>
                {
                    return Ok(());
                }
                found => found?,
            };
            let mut after = (*before).clone();
            PARTS.iter().for_each(|part| drop(after.properties.remove(&key(&name.name, part))));
            redefine(context, &before, after)
        }
        IndexStatement::Show { table, formatted } => {
            let table = context.table(table)?;
            let (database, own) = (&table.name.database, &table.name.table);
            let names = ["idx_name", "tab_name", "col_names", "idx_tab_name", "idx_type", "comment"];
            let row = |(name, columns): (&str, &String)| {
                let part = |part| table.properties.get(&key(name, part)).cloned().unwrap_or_default();
                let held_in = format!("{database}__{own}_{name}__");
                [name.to_owned(), own.clone(), columns.replace(',', ", "), held_in, part(PARTS[1]), part(PARTS[2])]
            };
            let rows = formatted.then(|| names.map(str::to_owned)).into_iter().chain(all(&table).map(row));
            context.print(&names, &rows.map(|row| row.map(Some).to_vec()).collect_vec())
        }
    }
}

/// Changes the table's indexes, and its files' filters to match.
fn redefine(context: &mut Context, before: &Table, mut after: Table) -> Result<()> {
    tables::touch(context, &mut after.properties);
    let files = maintenance::measure(context, &after, &partitions::selected(context, before, None)?)?;
    let described = Operation::Describe { table: before.clone(), files };
    commit(context, [described, Operation::AlterTable { before: before.clone(), after: Box::new(after) }])
}

/// Gives the files that an operation writes their filters.
pub(crate) fn add_filters(paths: &Paths, operation: &mut Operation) -> Result<()> {
    let Operation::Write { table, partitions, .. } = operation else { return Ok(()) };
    let columns = indexed(table, &table.storage.columns);
    if columns.is_empty() {
        return Ok(());
    }
    let layout = Layout::new(&table.storage, &table.properties);
    for file in partitions.iter_mut().flat_map(|(_, files)| files) {
        file.fetch(paths)?;
        if let Some(statistics) = file.statistics.as_mut().filter(|known| known.layout == layout.digest()) {
            layout.index(&skep_storage::DataFile::local(&file.path, &file.name)?, &columns, statistics)?;
        }
    }
    Ok(())
}
