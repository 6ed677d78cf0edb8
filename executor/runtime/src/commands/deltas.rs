//! Partitions that Hive keeps as a base and deltas. A plain file among those would be passed over, or would shift the
//! identities that deletes go by, so they are read-only until COMPACT has made plain files of them.

use itertools::Itertools;
use skep_hiveql::ast::PartitionSpec;
use skep_planner::{delta_root, read_only};
use skep_schemas::{Partition, PartitionName, Result, Table};
use skep_warehouse::{Operation, WriteMode};

use super::{load, partitions, quoted};
use crate::context::Context;
use crate::insert::{self, Fill};

pub(super) fn check_writable<'a>(
    context: &Context,
    table: &Table,
    names: impl IntoIterator<Item = &'a PartitionName>,
) -> Result<()> {
    if !skep_planner::may_have_deltas(table) {
        return Ok(());
    }
    let directory = |name: &PartitionName| {
        let known = context.snapshot.partition(table, name)?;
        known.unwrap_or_else(|| Partition::of(table, name.clone(), 0)).directory(table)
    };
    let directories: Vec<_> = names.into_iter().map(directory).try_collect()?;
    for (directory, files) in directories.iter().zip(context.snapshot.files_in(&directories)?) {
        if delta_root(&context.snapshot, table, directory, &files)?.is_some() {
            return Err(read_only(table));
        }
    }
    Ok(())
}

/// Refuses to write such partitions, unless the same change has emptied them.
pub(crate) fn check_writes(context: &Context, operations: &[Operation]) -> Result<()> {
    let mut emptied = hashbrown::HashSet::new();
    for operation in operations {
        match operation {
            Operation::Truncate { table, names } => emptied.extend(names.iter().map(|name| (table.id, name))),
            Operation::Write { table, partitions, .. } => {
                let names = partitions.iter().map(|(name, _)| name);
                check_writable(context, table, names.filter(|name| !emptied.contains(&(table.id, *name))))?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// Replaces the base and deltas of each partition that `spec` names with plain files. False if there are none.
pub(super) fn convert(
    context: &mut Context,
    table: &std::sync::Arc<Table>,
    spec: Option<&PartitionSpec>,
) -> Result<bool> {
    if !skep_planner::may_have_deltas(table) {
        return Ok(false);
    }
    let (found, mut fills) = (partitions::selected(context, table, spec)?, Vec::new());
    for (partition, files) in found.iter().zip(context.snapshot.files(table, &found)?) {
        let Some(root) = delta_root(&context.snapshot, table, &partition.directory(table)?, &files)? else { continue };
        let mut source = Table { location: Some(root), ..load::as_source(table, Vec::new()) };
        if !skep_storage::Classes::of(&partition.storage).is_some_and(skep_storage::Classes::describes_itself) {
            source.storage.columns.clone_from(&partition.storage.columns);
        }
        source.storage =
            skep_schemas::Storage { columns: source.storage.columns, buckets: None, ..(*partition.storage).clone() };
        let item = |index| {
            source
                .storage
                .columns
                .get(index)
                .map_or("NULL".to_owned(), |column: &skep_schemas::Column| quoted(&column.name))
        };
        let query = load::select_files(&(0..table.storage.columns.len()).map(item).join(", "), &source)?;
        let before = vec![Operation::Truncate { table: (**table).clone(), names: vec![partition.name.clone()] }];
        let (partition, source) = (partition.name.0.iter().cloned().map(Some).collect(), Some((source.into(), files)));
        fills.push((query, Fill { table: table.clone(), partition, mode: WriteMode::Overwrite, before, source }));
    }
    if fills.is_empty() {
        return Ok(false);
    }
    // The spans are not this statement's.
    insert::fill_all(context, fills).map(|()| true).map_err(|error| skep_schemas::Error { span: None, ..error })
}
