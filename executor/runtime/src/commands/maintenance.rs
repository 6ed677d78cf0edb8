//! TRUNCATE, CONCATENATE and ANALYZE.

use std::sync::Arc;

use itertools::Itertools;
use skep_hiveql::ast::{Ident, PartitionSpec, TableTarget};
use skep_planner::delta_root;
use skep_schemas::catalog::Location;
use skep_schemas::{Column, Error, Partition, Result, Table, TableKind};
use skep_storage::Layout;
use skep_warehouse::{Operation, Packed, Stamp, WriteMode};

use super::{columns, commit, deltas, indexes, load, partitions, quoted, tables};
use crate::context::Context;
use crate::insert::Fill;

pub(super) fn truncate(context: &mut Context, target: &TableTarget, emptied: &[Ident]) -> Result<()> {
    let table = tables::stored(context, &target.name, "truncate")?;
    if table.kind == TableKind::External {
        let error = Error::invalid(format!("cannot truncate {}, which is external", table.name));
        return Err(error.hint("remove its files with dfs -rm").at(target.name.span));
    }
    if !emptied.is_empty() {
        return rewrite(context, table, target.partition.as_ref(), emptied);
    }
    let values = target.partition.as_ref().map(|spec| partitions::values(context, &table, spec)).transpose()?;
    // Only a whole name must name a partition that exists.
    let found = match values.filter(|values| values.contains(&None)) {
        Some(values) => partitions::matching(context, &table, &values)?,
        None => partitions::selected(context, &table, target.partition.as_ref())?,
    };
    let names = found.into_iter().map(|partition| partition.name).collect_vec();
    deltas::check_writable(context, &table, &names)?;
    commit(context, [Operation::Truncate { table: (*table).clone(), names }])
}

/// Writes the rows of a table or of one partition again, into as few files as an insert makes, with NULL in the
/// columns `emptied`.
pub(super) fn rewrite(
    context: &mut Context,
    table: Arc<Table>,
    spec: Option<&PartitionSpec>,
    emptied: &[Ident],
) -> Result<()> {
    let name = spec.map(|spec| partitions::whole_name(context, &table, spec)).transpose()?.unwrap_or_default();
    if name.0.len() != table.partition_keys.len() {
        return Err(Error::invalid(format!("{} is partitioned", table.name)).hint("name one PARTITION (...)"));
    }
    emptied.iter().try_for_each(|name| columns::find(&table.storage.columns, name).map(drop))?;
    let found = partitions::selected(context, &table, spec)?;
    let properties = table.properties.iter().chain(&table.storage.serde_properties);
    if let Some((key, _)) = properties.into_iter().find(|(key, value)| key.starts_with("skip.") && *value != "0") {
        return Err(Error::invalid(format!("the files of {} cannot be rewritten, as it has {key}", table.name)));
    }
    if found.iter().any(|partition| *partition.storage != table.storage) {
        return Err(
            Error::invalid("the partition's columns or format differ from the table's").hint("use INSERT OVERWRITE")
        );
    }
    deltas::check_writable(context, &table, [&name])?;
    let files = context.snapshot.files(&table, &found)?.concat();
    if emptied.is_empty() && files.len() < 2 {
        return Ok(());
    }
    let item = |column: &Column| match emptied.iter().any(|name| name.name == column.name) {
        true => "NULL".to_owned(),
        false => quoted(&column.name),
    };
    let (list, source) = (table.storage.columns.iter().map(item).join(", "), load::as_source(&table, Vec::new()));
    let partition = name.0.into_iter().map(Some).collect();
    let fill = Fill { table, partition, mode: WriteMode::Overwrite, before: Vec::new(), source: None };
    load::insert_files(context, &list, source, files, fill)
}

/// Skep measures the files that it writes or loads, so this has only those to read that others put there.
pub(super) fn analyze(
    context: &mut Context,
    target: &TableTarget,
    named: Option<&[Ident]>,
    no_scan: bool,
) -> Result<()> {
    let table = context.table(&target.name)?;
    if table.kind == TableKind::View {
        return Err(Error::invalid(format!("cannot analyze {}, which is a view", table.name)).at(target.name.span));
    }
    named.into_iter().flatten().try_for_each(|name| columns::find(&table.storage.columns, name).map(drop))?;
    let found = partitions::selected(context, &table, target.partition.as_ref())?;
    let files = if no_scan { Vec::new() } else { measure(context, &table, &found)? };
    commit(context, [Operation::Describe { table: (*table).clone(), files }])
}

/// The statistics of the files that have none, or whose filters are not those of the table's indexes.
pub(super) fn measure(context: &Context, table: &Table, found: &[Partition]) -> Result<Vec<(Location, Stamp, Packed)>> {
    let mut measured = Vec::new();
    for (partition, files) in found.iter().zip(context.snapshot.files(table, found)?).filter(|_| !context.is_checking())
    {
        // The rows of such a file depend on the deletes beside it.
        if delta_root(&context.snapshot, table, &partition.directory(table)?, &files)?.is_some() {
            continue;
        }
        let layout = Layout::of_partition(table, &partition.storage);
        let (digest, indexed) = (layout.digest(), indexes::indexed(table, layout.columns()));
        for file in &files {
            context.check_cancelled()?;
            let known = file.statistics.as_deref().filter(|known| known.layout == digest);
            if known.is_some_and(|known| known.filters.iter().map(|filter| &filter.column).sorted().eq(&indexed)) {
                continue;
            }
            let mut statistics = known.cloned().map_or_else(|| layout.measure(&load::readable(file)), Ok)?;
            layout.index(&load::readable(file), &indexed, &mut statistics)?;
            let stamp = file.stamp();
            measured.push((file.location.clone(), stamp, Packed(Some(statistics))));
        }
    }
    Ok(measured)
}
