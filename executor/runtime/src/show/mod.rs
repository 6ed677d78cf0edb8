//! SHOW and DESCRIBE, in Hive's layouts, which tools parse. They read one snapshot and change nothing.

mod create;
mod describe;
mod dump;
mod facts;
mod formatted;
mod thrift;

use std::collections::BTreeSet;

use regex::{Regex, RegexBuilder};
use skep_hiveql::ast::{Ident, ObjectKind, PartitionSpec, Show, TableTarget};
use skep_schemas::secrets::HoldsSecrets;
use skep_schemas::{Error, Partition, Result, Table, TableKind, settings};
use skep_warehouse::PartitionRange;

pub(crate) use self::describe::describe;
pub use self::dump::dump;
use crate::commands::partitions;
use crate::context::Context;

type Row = Vec<Option<String>>;

fn row<S: ToString>(cells: impl IntoIterator<Item = S>) -> Row {
    cells.into_iter().map(|cell| Some(cell.to_string())).collect()
}

pub(crate) fn show(context: &mut Context, statement: &Show) -> Result<()> {
    match statement {
        Show::Databases { pattern } => {
            let names = context.snapshot.databases()?.into_iter().map(|database| database.name);
            context.print_lines("database_name", matching(names, pattern.as_deref())?)
        }
        Show::Tables { kind, database, pattern } => {
            let database = database_name(context, database.as_ref())?;
            let names = match kind {
                ObjectKind::Table => context.snapshot.table_names(&database)?,
                _ => {
                    let kind = if *kind == ObjectKind::View { TableKind::View } else { TableKind::MaterializedView };
                    let tables = context.snapshot.tables(&database)?;
                    tables.iter().filter(|table| table.kind == kind).map(|table| table.name.table.clone()).collect()
                }
            };
            context.print_lines("tab_name", matching(names, pattern.as_deref())?)
        }
        Show::TableExtended { database, pattern, partition } => {
            let (pattern, mut lines) = (wildcards(pattern)?, Vec::new());
            for table in context.snapshot.tables(&database_name(context, database.as_ref())?)? {
                if pattern.is_match(&table.name.table) {
                    lines.extend(thrift::status(context, &table, one_partition(context, &table, partition.as_ref())?)?);
                }
            }
            context.print_lines("tab_name", lines)
        }
        Show::Columns { table, pattern } => {
            let names: BTreeSet<_> = context.table(table)?.columns().map(|column| column.name.clone()).collect();
            let width = describe::width(context);
            context
                .print_lines("field", matching(names, pattern.as_deref())?.iter().map(|name| format!("{name:width$}")))
        }
        Show::Queues => crate::queues::show_queues(context),
        Show::Queries => crate::queues::show_queries(context),
        Show::Partitions(target) => show_partitions(context, target),
        Show::Properties { table, key } => {
            let table = context.table(table)?;
            let properties = facts::parameters(context, &table, None)?;
            let rows = match key.as_ref().map(|key| (key, properties.get(key))) {
                Some((_, Some(value))) => return context.print_lines("prpt_value", [value.clone()]),
                Some((key, None)) => vec![row([&format!("Table {} does not have property: {key}", table.name), " "])],
                None => properties.iter().map(|(key, value)| row([key, value])).collect(),
            };
            context.print(&["prpt_name", "prpt_value"], &rows)
        }
        Show::CreateTable(name) => {
            let text = create::table(&(*context.table(name)?).clone().without_secrets(), name.database.is_some());
            context.print_lines("createtab_stmt", text.lines().map(str::to_owned))
        }
        Show::CreateDatabase(name) => {
            let text = create::database(&context.snapshot.database(&name.name)?.without_secrets());
            context.print_lines("createdb_stmt", text.lines().map(str::to_owned))
        }
        Show::Functions { pattern, like } => show_functions(context, pattern.as_deref(), *like),
        Show::Conf(key) => {
            let known = || settings::DECLARED.iter();
            let unknown = || Error::not_found(format!("Skep does not act on the setting {key}"));
            let setting = known().find(|setting| setting.key == key);
            let setting = setting.ok_or_else(|| unknown().suggest(key, known().map(|setting| setting.key)))?;
            context.print(&["default", "type", "desc"], &[row([setting.default, setting.type_name(), setting.help])])
        }
        // Statements take no locks, and no transaction or compaction outlives one.
        Show::Locks => context.print(&["tab_name", "mode"], &[]),
        Show::Compactions => context.print(&["compactionid", "dbname", "tabname", "partname", "type", "state"], &[]),
        Show::Transactions => {
            context.print(&["txnid", "state", "startedtime", "lastheartbeattime", "user", "host"], &[])
        }
    }
}

fn database_name(context: &Context, given: Option<&Ident>) -> Result<String> {
    match given {
        Some(given) => Ok(context.snapshot.database(&given.name).map_err(|error| error.at(given.span))?.name),
        None => Ok(context.session.database.clone()),
    }
}

fn whole_match(pattern: &str) -> Result<Regex> {
    let regex = RegexBuilder::new(&format!("^(?:{pattern})$")).case_insensitive(true).build();
    regex.map_err(|_| {
        Error::invalid(format!("'{pattern}' is not a valid pattern")).hint("use * for any text, and | between choices")
    })
}

/// To Hive, a pattern is a regular expression in which `*` stands for any text.
fn wildcards(pattern: &str) -> Result<Regex> {
    whole_match(&pattern.trim().replace(".*", "*").replace('*', ".*"))
}

fn matching(names: impl IntoIterator<Item = String>, pattern: Option<&str>) -> Result<Vec<String>> {
    let pattern = pattern.map(wildcards).transpose()?;
    Ok(names.into_iter().filter(|name| pattern.as_ref().is_none_or(|pattern| pattern.is_match(name))).collect())
}

fn one_partition(context: &Context, table: &Table, spec: Option<&PartitionSpec>) -> Result<Option<Partition>> {
    let Some(spec) = spec else { return Ok(None) };
    partitions::whole_name(context, table, spec)?;
    Ok(partitions::selected(context, table, Some(spec))?.pop())
}

fn show_partitions(context: &mut Context, target: &TableTarget) -> Result<()> {
    let table = context.table(&target.name)?;
    if table.partition_keys.is_empty() {
        return Err(Error::invalid(format!("{} is not a partitioned table", table.name)).at(target.name.span));
    }
    let found = match &target.partition {
        Some(spec) => partitions::matching(context, &table, &partitions::values(context, &table, spec)?)?,
        None => context.snapshot.partitions(&table, &PartitionRange::default())?,
    };
    let paths: BTreeSet<_> = found.iter().map(|partition| partition.name.path(&table.partition_keys)).collect();
    context.print_lines("partition", paths)
}

fn show_functions(context: &mut Context, pattern: Option<&str>, like: bool) -> Result<()> {
    let own = &context.session.definitions;
    let mut names: BTreeSet<String> = skep_functions::names().into_iter().map(str::to_owned).collect();
    names.extend(own.macros.keys().chain(own.functions.keys()).cloned());
    names.extend(
        context.snapshot.functions()?.iter().map(|function| format!("{}.{}", function.database, function.name)),
    );
    if let Some(pattern) = pattern {
        let pattern = if like { wildcards(pattern)? } else { whole_match(pattern).or_else(|_| wildcards(pattern))? };
        names.retain(|name| pattern.is_match(name));
    }
    context.print_lines("tab_name", names)
}
