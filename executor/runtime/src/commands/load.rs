//! LOAD DATA. A file goes into the table as it is, unless its rows have to be dealt out to partitions or buckets.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use skep_hiveql::ast::TableTarget;
use skep_schemas::catalog::{Location, TableId};
use skep_schemas::{Column, Error, PartitionName, Result, Table, TableName, settings};
use skep_storage::Layout;
use skep_warehouse::{
    DataFile, Lister, NewFile, Operation, Reach, Scratch, Source as Bytes, Stamp, WriteMode, is_hidden, side_by_side,
};

use super::{commit, partitions, resolve, resolve_source, tables};
use crate::context::Context;
use crate::insert::{self, Fill};

pub(super) struct Source<'a> {
    pub local: bool,
    pub path: &'a str,
    /// INPUTFORMAT and SERDE, where the files have another format than the table.
    pub format: Option<&'a (String, String)>,
}

pub(super) fn run(context: &mut Context, source: Source<'_>, target: &TableTarget, overwrite: bool) -> Result<()> {
    let table = tables::stored(context, &target.name, "load into")?;
    let mode = if overwrite { WriteMode::Overwrite } else { WriteMode::Append };
    let values = match &target.partition {
        Some(spec) => partitions::values(context, &table, spec)?,
        None => vec![None; table.partition_keys.len()],
    };
    let found = find(context, &source);
    let (files, nested) = context.unless_still_to_be_made(found)?.unwrap_or_default();
    let staging = context.session.warehouse.staging()?;
    if nested || source.format.is_some() || values.contains(&None) || !fits_buckets(context, &table, &files) {
        if values.iter().skip_while(|value| value.is_some()).any(Option::is_some) {
            return Err(Error::invalid("a partition key with a value cannot follow one without").at(target.name.span));
        }
        let dynamic = table.partition_keys.iter().zip(&values).filter(|(_, value)| value.is_none());
        let mut rows = as_source(&table, dynamic.map(|(key, _)| key.clone()).collect());
        if let Some((input_format, serde)) = source.format {
            (rows.storage.input_format, rows.storage.serde) = (input_format.clone(), serde.clone());
        }
        let layout = Layout::new(&rows.storage, &rows.properties).read_as(&context.session.settings);
        let files = files.into_iter().map(|file| check(context, &layout, file, &staging)).try_collect()?;
        // Hive leaves the source where it is in this case, LOCAL or not.
        return insert_files(
            context,
            "*",
            rows,
            files,
            Fill { table, partition: values, mode, before: Vec::new(), source: None },
        );
    }

    let name = target.partition.as_ref().map(|spec| partitions::new_name(context, &table, spec)).transpose()?;
    let layout = Layout::new(&table.storage, &table.properties).read_as(&context.session.settings);
    let mut operations = if source.local { Vec::new() } else { removals(&files) };
    let files = match context.is_checking() {
        true => files
            .into_iter()
            .try_for_each(|file| check(context, &layout, file, &staging).map(drop))
            .map(|()| Vec::new())?,
        false => files,
    };
    // Small remote files are fetched while those before them are checked.
    files.iter().take(64).for_each(|file| file.path.warm());
    let staged = files.into_iter().map(|file| stage(context, &layout, file, &staging, source.local)).try_collect()?;
    let partitions = vec![(name.unwrap_or(PartitionName(Vec::new())), staged)];
    operations.push(Operation::Write { table: (*table).clone(), mode, partitions });
    commit(context, operations)
}

/// The files that the path names, and whether any lies in a subdirectory of what it names.
fn find(context: &Context, source: &Source<'_>) -> Result<(Vec<DataFile>, bool)> {
    let lister = Lister::new(context.snapshot.paths());
    let pattern =
        if source.local { resolve(context, source.path, true)? } else { resolve_source(context, source.path)? };
    context.session.warehouse.check_published(&pattern)?;
    let (mut files, mut nested) = (Vec::new(), false);
    let found =
        lister.matches(&pattern)?.into_iter().filter(|(found, _)| !is_hidden(found.name()) || *found == pattern);
    let mut waiting: Vec<_> = found.rev().map(|(location, status)| (location, status, Vec::new())).collect();
    while let Some((location, status, mut above)) = waiting.pop() {
        if status.is_dir() {
            if status.is_link && above.contains(&status.inode) {
                return Err(Error::invalid(format!("cannot load {location}: it is a link to a directory above it")));
            }
            above.push(status.inode);
            let entries = lister.entries(&location)?.into_iter().flatten().filter(|(name, _)| !is_hidden(name));
            let entries = entries.sorted_by(|a, b| b.0.cmp(&a.0));
            waiting.extend(entries.map(|(name, status)| (location.join(&name), status, above.clone())));
            continue;
        }
        context.snapshot.check_reach(&location, Reach::Read)?;
        if !status.is_file() || is_hidden(location.name()) {
            let why = if status.is_file() {
                "tables skip files whose names start with _ or ."
            } else {
                "it is not a regular file"
            };
            return Err(Error::invalid(format!("cannot load {location}: {why}")));
        }
        nested |= above.len() > 1;
        files.push(context.snapshot.loose_file(location, status.stamp)?);
    }
    if files.is_empty() {
        return Err(Error::not_found(format!("no files match {pattern}")));
    }
    Ok((files, nested))
}

/// Hive takes files for a table's buckets only if told to, and if each has the name of another bucket.
fn fits_buckets(context: &Context, table: &Table, files: &[DataFile]) -> bool {
    let Some(buckets) = &table.storage.buckets else { return true };
    let bucket =
        |file: &DataFile| file.name.split_once('_')?.0.parse::<u32>().ok().filter(|number| *number < buckets.count);
    !context.session.settings.strict(&settings::STRICT_BUCKETING)
        && files.iter().map(bucket).collect::<Option<Vec<_>>>().is_some_and(|numbers| numbers.iter().all_unique())
}

/// Gives the file with its statistics, or a cleaned copy of it.
fn check(context: &mut Context, layout: &Layout, file: DataFile, staging: &Scratch) -> Result<DataFile> {
    context.check_cancelled()?;
    let shown = skep_storage::DataFile { name: shown(&file), ..readable(&file) };
    if !context.session.settings.get(&settings::LOAD_CHECK) || !context.session.settings.get(&settings::FORMAT_CHECK) {
        let is_checked = context.session.settings.get(&settings::FORMAT_CHECK);
        return if is_checked { layout.check_format(&shown).map(|()| file) } else { Ok(file) };
    }
    let cleaned = staging.new_file();
    let checked = layout.check(&shown, &cleaned)?;
    checked.warnings.iter().for_each(|warning| context.output.warning(warning));
    let file = DataFile { statistics: checked.statistics.map(Arc::new), ..file };
    if !checked.cleaned {
        return Ok(file);
    }
    let size = fs::metadata(&cleaned).map_err(|cause| Error::io("read", &cleaned, cause))?.len();
    Ok(DataFile { path: Bytes::Local(cleaned), size, ..file })
}

/// Checks the file while the disk copies and syncs it.
fn stage(context: &mut Context, layout: &Layout, file: DataFile, staging: &Scratch, local: bool) -> Result<NewFile> {
    let (source, path) = (file.clone(), staging.new_file());
    let checked = match &source.path {
        Bytes::Local(original) => {
            let (checked, copied) = std::thread::scope(|scope| {
                let copying = scope.spawn(|| {
                    if local { copy(&source, &path) } else { link(&source, &path) }?;
                    File::open(&path).and_then(|file| file.sync_data()).map_err(|cause| Error::io("sync", &path, cause))
                });
                (check(context, layout, file, staging), copying.join())
            });
            copied.map_err(|_| Error::internal("copying a file panicked"))??;
            let checked = checked?;
            if fs::metadata(original).is_ok_and(|now| Stamp::from(&now) != source.stamp()) {
                let message = format!("{} changed while it was loaded", original.display());
                return Err(Error::data(message).hint("load it when it is whole"));
            }
            checked
        }
        // It crosses the network once, and is checked here.
        Bytes::Remote(_) => {
            copy(&source, &path)?;
            check(context, layout, DataFile { path: Bytes::Local(path.clone()), ..file }, staging)?
        }
    };
    let path = match checked.path {
        Bytes::Local(cleaned) if checked.path != source.path => cleaned,
        _ => path,
    };
    Ok(NewFile { statistics: checked.statistics.map(Arc::unwrap_or_clone), ..NewFile::new(path, checked.name) })
}

/// What messages call the file.
fn shown(file: &DataFile) -> String {
    match &file.path {
        Bytes::Local(path) if file.location.0.starts_with("file:") => path.display().to_string(),
        _ => file.location.0.clone(),
    }
}

/// Files that are to be staged. Remote ones wait, to be fetched side by side.
#[derive(Default)]
pub(super) struct Copies(Vec<(DataFile, PathBuf)>);

impl Copies {
    pub(super) fn add(&mut self, file: &DataFile, to: &Path, moves: bool) -> Result<()> {
        match file.path {
            Bytes::Local(_) if moves => return link(file, to),
            Bytes::Local(_) => return copy(file, to),
            Bytes::Remote(_) => self.0.push((file.clone(), to.to_owned())),
        }
        Ok(())
    }

    pub(super) fn finish(self, context: &Context) -> Result<()> {
        let cancel = &context.request.cancel;
        side_by_side(&self.0, |(file, to)| if cancel.is_cancelled() { Ok(()) } else { copy(file, to) })?;
        context.check_cancelled()
    }
}

/// The copy is a new file, with a new file's permissions.
fn copy(from: &DataFile, to: &Path) -> Result<()> {
    from.path.copy(from.size, to).map_err(|cause| Error::io("copy", from.location.0.as_ref(), cause))
}

/// Stages a file that is being moved, which needs no copy within one local file system.
fn link(from: &DataFile, to: &Path) -> Result<()> {
    match &from.path {
        Bytes::Local(path) if fs::canonicalize(path).and_then(|real| fs::hard_link(real, to)).is_ok() => Ok(()),
        _ => copy(from, to),
    }
}

pub(crate) fn removals(files: &[DataFile]) -> Vec<Operation> {
    let mut directories = BTreeMap::<Option<Location>, Vec<_>>::new();
    for file in files {
        directories.entry(file.location.parent()).or_default().push((file.name.clone(), file.stamp()));
    }
    directories
        .into_iter()
        .filter_map(|(directory, files)| Some(Operation::RemoveFiles { directory: directory?, files }))
        .collect()
}

pub(super) fn readable(file: &DataFile) -> skep_storage::DataFile {
    skep_storage::DataFile { path: file.path.clone(), name: file.location.0.clone(), size: file.size }
}

/// A plain table over files of `table`'s format, whose rows go on with `more` columns.
pub(super) fn as_source(table: &Table, more: Vec<Column>) -> Table {
    let name = TableName { database: table.name.database.clone(), table: "files".to_owned() };
    let mut source =
        Table { id: TableId::generate(), name, partition_keys: Vec::new(), constraints: Vec::new(), ..table.clone() };
    source.storage.columns.extend(more);
    source.storage.buckets = None;
    source
}

pub(super) fn select_files(list: &str, source: &Table) -> Result<skep_hiveql::ast::Query> {
    skep_hiveql::parse_query(&format!("select {list} from {}.files", super::quoted(&source.name.database)))
}

/// Inserts `select LIST` from `files`, which are read as those of `source`.
pub(super) fn insert_files(
    context: &mut Context,
    list: &str,
    source: Table,
    files: Vec<DataFile>,
    fill: Fill,
) -> Result<()> {
    let query = select_files(list, &source)?;
    // The spans are not this statement's.
    insert::fill(context, &query, Fill { source: Some((Arc::new(source), files)), ..fill })
        .map_err(|error| Error { span: None, ..error })
}
