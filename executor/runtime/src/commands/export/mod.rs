//! EXPORT and IMPORT. An export is a directory with `_metadata`, and the files in `data` or in one directory for each
//! partition.

mod metadata;

use std::fs;
use std::sync::Arc;

use skep_hiveql::ast::TableTarget;
use skep_planner::{delta_root, read_only};
use skep_schemas::catalog::Location;
use skep_schemas::{Column, Error, Partition, PartitionName, Result, Storage, Table, TableKind, TableName};
use skep_warehouse::{DataFile, NewFile, Operation, Reach, Scratch, WriteMode};

use self::metadata::Exported;
use super::load::Copies;
use super::{columns, commit, databases, partitions, resolve, resolve_source, tables};
use crate::context::Context;

const METADATA: &str = "_metadata";

/// The properties that describe the exported table's files or kind, and not the imported one's.
const LEFT_BEHIND: &[&str] = &[
    tables::EXTERNAL,
    "COLUMN_STATS_ACCURATE",
    "numFiles",
    "numRows",
    "rawDataSize",
    "totalSize",
    "transient_lastDdlTime",
];

pub(super) fn export(context: &mut Context, target: &TableTarget, path: &str) -> Result<()> {
    let (table, root) = (tables::stored(context, &target.name, "export")?, resolve(context, path, false)?);
    if context.snapshot.paths().status(&root.join(METADATA))?.is_some() || has_files(context, &root)? {
        return Err(Error::already_exists(format!("{root} is not empty")).hint("export to a new directory"));
    }
    let (found, staging) =
        (partitions::selected(context, &table, target.partition.as_ref())?, context.session.warehouse.staging()?);
    let (mut operations, mut copies) = (Vec::new(), Copies::default());
    for (partition, files) in found.iter().zip(context.snapshot.files(&table, &found)?) {
        // An export's files lie side by side, where deleted rows and their deletes would all pass for rows.
        if delta_root(&context.snapshot, &table, &partition.directory(&table)?, &files)?.is_some() {
            return Err(read_only(&table));
        }
        let directory = data_directory(&root, &partition.name, &table.partition_keys);
        operations.push(Operation::WriteDirectory {
            directory,
            mode: WriteMode::Append,
            files: stage(context, &staging, &mut copies, files)?,
        });
    }
    copies.finish(context)?;
    let file = NewFile::new(staging.new_file(), METADATA);
    fs::write(&file.path, metadata::write(&table, &found)?).map_err(|cause| Error::io("write", &file.path, cause))?;
    operations.push(Operation::WriteDirectory { directory: root, mode: WriteMode::Append, files: vec![file] });
    commit(context, operations)
}

pub(super) fn import(
    context: &mut Context,
    external: bool,
    target: Option<&TableTarget>,
    path: &str,
    location: Option<&str>,
) -> Result<()> {
    let (root, location) =
        (resolve_source(context, path)?, location.map(|text| resolve(context, text, false)).transpose()?);
    context.session.warehouse.check_published(&root)?;
    let bytes = context
        .snapshot
        .file_at(&root.join(METADATA))
        .and_then(|file| file.read())
        .map_err(|error| error.hint("name the directory of an EXPORT"));
    let Some(bytes) = context.unless_still_to_be_made(bytes)? else { return Ok(()) };
    let exported = metadata::read(&bytes)
        .map_err(|error| Error::data(format!("{root}/{METADATA} is no export's: {}", error.message)))?;
    let name = match target {
        Some(target) => tables::new_name(context, &target.name)?,
        None => TableName { database: context.session.database.clone(), table: exported.name.clone() },
    };
    databases::check_name("table", &name.table)?;
    // An external table with no place of its own reads the export where it is.
    let in_place = external && location.is_none();

    let mut operations = Vec::new();
    let table = match context.snapshot.find_table(&name)? {
        Some(table) => {
            check_fits(&table, &exported, external, location.as_ref()).map(|()| Arc::unwrap_or_clone(table))?
        }
        None => {
            let mut table = tables::new_table(context, name, TableKind::Managed, exported.storage.clone());
            table.partition_keys.clone_from(&exported.partition_keys);
            table.properties = exported
                .properties
                .clone()
                .into_iter()
                .filter(|(key, _)| {
                    !(LEFT_BEHIND.contains(&key.as_str()) || external && key.starts_with("transactional"))
                })
                .collect();
            table.properties.extend(external.then(|| (tables::EXTERNAL.to_owned(), "TRUE".to_owned())));
            table.location = Some(match &location {
                Some(location) => location.clone(),
                None if in_place && table.partition_keys.is_empty() => {
                    data_directory(&root, &PartitionName::default(), &[])
                }
                None => context.session.table_directory(&context.snapshot, &table.name)?,
            });
            tables::touch(context, &mut table.properties);
            tables::settle(&mut table)?;
            operations.push(Operation::CreateTable(table.clone()));
            table
        }
    };

    let (staging, mut added) = (context.session.warehouse.staging()?, Vec::new());
    let (mut writes, mut copies, mut sources, mut places) = (Vec::new(), Copies::default(), Vec::new(), Vec::new());
    for mut partition in chosen(context, &table, exported, target)? {
        let source = data_directory(&root, &partition.name, &table.partition_keys);
        if !partition.name.0.is_empty() {
            if context.snapshot.partition(&table, &partition.name)?.is_some() {
                return Err(partitions::taken(&table, &partition.name));
            }
            let elsewhere =
                location.as_ref().map(|location| location.join(&partition.name.path(&table.partition_keys)));
            if let Some(directory) = if in_place { Some(source.clone()) } else { elsewhere } {
                partition.location = partitions::place(&table, directory);
            }
            added.push(partition.clone());
        }
        if !in_place {
            sources.push(source);
            places.push(partition.directory(&table)?);
            writes.push(partition);
        }
    }
    if let Some((place, _)) =
        places.iter().zip(context.snapshot.files_in(&places)?).find(|(_, files)| !files.is_empty())
    {
        return Err(Error::already_exists(format!("cannot import into {place}, which holds files")));
    }
    operations.push(Operation::AddPartitions { table: table.clone(), partitions: added });
    for (partition, files) in writes.into_iter().zip(context.snapshot.files_in(&sources)?) {
        files.iter().try_for_each(|file| context.snapshot.check_reach(&file.location, Reach::Read))?;
        let files = stage(context, &staging, &mut copies, files)?;
        // A write to the table would give the partition the table's format.
        operations.push(match *partition.storage == table.storage || table.temporary {
            true => Operation::Write {
                table: table.clone(),
                mode: WriteMode::Append,
                partitions: vec![(partition.name, files)],
            },
            false => {
                Operation::WriteDirectory { directory: partition.directory(&table)?, mode: WriteMode::Append, files }
            }
        });
    }
    copies.finish(context)?;
    commit(context, operations)
}

/// The export's partitions, or the one that the statement names.
fn chosen(
    context: &Context,
    table: &Table,
    exported: Exported,
    target: Option<&TableTarget>,
) -> Result<Vec<Partition>> {
    let spec = target.and_then(|target| target.partition.as_ref());
    let wanted = spec.map(|spec| partitions::whole_name(context, table, spec)).transpose()?;
    let new = partitions::maker(context, table);
    if table.partition_keys.is_empty() {
        return Ok(vec![new(PartitionName::default())]);
    }
    let found = exported.partitions.into_iter().filter(|(name, _)| wanted.as_ref().is_none_or(|wanted| wanted == name));
    let found: Vec<_> = found.map(|(name, storage)| Partition { storage, ..new(name) }).collect();
    found.iter().try_for_each(|partition| columns::check(&partition.storage, &table.partition_keys))?;
    match spec.filter(|_| found.is_empty()) {
        Some(spec) => Err(Error::not_found("the export does not hold this partition").at(spec.span)),
        None => Ok(found),
    }
}

fn check_fits(table: &Table, exported: &Exported, external: bool, location: Option<&Location>) -> Result<()> {
    let (ours, theirs) = (&table.storage, &exported.storage);
    let differ =
        |a: &[Column], b: &[Column]| !a.iter().map(|a| (&a.name, &a.ty)).eq(b.iter().map(|b| (&b.name, &b.ty)));
    let format =
        |storage: &Storage| (storage.serde.clone(), storage.input_format.clone(), storage.serde_properties.clone());
    let hash = |properties: &skep_schemas::Properties| {
        properties.get("bucketing_version").is_some_and(|version| version == "2")
    };
    let is_partitioned = !table.partition_keys.is_empty();
    let reasons = [
        (table.view.is_some(), "it is a view"),
        (external && (!is_partitioned || table.kind != TableKind::External), "IMPORT EXTERNAL needs a new table"),
        (!is_partitioned && location.is_some() && location != table.location.as_ref(), "its location differs"),
        (differ(&ours.columns, &theirs.columns), "its columns differ"),
        (differ(&table.partition_keys, &exported.partition_keys), "its partition keys differ"),
        (format(ours) != format(theirs), "its format differs"),
        (ours.buckets != theirs.buckets, "its buckets differ"),
        (
            ours.buckets.is_some() && hash(&table.properties) != hash(&exported.properties),
            "its bucketing_version differs",
        ),
    ];
    match reasons.iter().find(|(holds, _)| *holds) {
        Some((_, reason)) => Err(Error::invalid(format!("cannot import into the existing {}: {reason}", table.name))),
        None => Ok(()),
    }
}

fn data_directory(root: &Location, name: &PartitionName, keys: &[Column]) -> Location {
    root.join(&if keys.is_empty() { "data".to_owned() } else { name.path(keys) })
}

fn has_files(context: &Context, directory: &Location) -> Result<bool> {
    Ok(!context.snapshot.files_in(std::slice::from_ref(directory))?.concat().is_empty())
}

/// Copies, not links: whoever edits an export must not be editing the table.
fn stage(context: &Context, staging: &Scratch, copies: &mut Copies, files: Vec<DataFile>) -> Result<Vec<NewFile>> {
    let copy = |file: DataFile| {
        context.check_cancelled()?;
        let path = staging.new_file();
        copies.add(&file, &path, false)?;
        Ok(NewFile { statistics: file.statistics.map(Arc::unwrap_or_clone), ..NewFile::new(path, file.name) })
    };
    files.into_iter().filter(|_| !context.is_checking()).map(copy).collect()
}
