//! Telling the partitions that Hive keeps as a base and deltas from plain ones.

use skep_schemas::catalog::Location;
use skep_schemas::{Error, Result, Table};
use skep_storage::{Classes, ORC, is_acid};
use skep_warehouse::{DataFile, Snapshot};

/// Hive looks for such directories in every ORC table, and in others only if they are transactional.
pub fn may_have_deltas(table: &Table) -> bool {
    Classes::of(&table.storage) == Some(&ORC) || table.properties.contains_key("transactional")
}

/// If `files`, those of a partition's `directory`, are a base and deltas: the directory as their locations spell it.
pub fn delta_root(
    snapshot: &Snapshot,
    table: &Table,
    directory: &Location,
    files: &[DataFile],
) -> Result<Option<Location>> {
    let suspects =
        || files.iter().filter(|file| file.location.0.contains("delta_") || file.location.0.contains("/base_"));
    if !may_have_deltas(table) || suspects().next().is_none() {
        return Ok(None);
    }
    let root = snapshot.paths().canonical(directory)?;
    Ok(suspects().any(|file| file.location.below(&root).is_some_and(is_acid)).then_some(root))
}

pub fn read_only(table: &Table) -> Error {
    Error::invalid(format!("{} has Hive's base and delta directories, which Skep only reads", table.name))
        .hint(format!("once Hive no longer writes them, convert them with ALTER TABLE {} COMPACT 'major'", table.name))
}
