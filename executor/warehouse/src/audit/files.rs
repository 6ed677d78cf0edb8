//! The files that tables have, and those that their history holds.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use hashbrown::HashSet;
use skep_metastore::{FileState, Held, PartitionRange, Shelf};
use skep_schemas::catalog::{FileId, Location, TableId};
use skep_schemas::events::FileRecord;
use skep_schemas::partition::PartitionLocation;
use skep_schemas::{PartitionName, Result, Table};

use super::{Definition, NULL, Reader, Report, Row, columns, row};
use crate::holder::{At, Holder, LoggedFile};
use crate::listing::is_visible;
use crate::{retention, store};

pub(super) const TABLES: &[Definition] = &[
    (
        "sys.files",
        "db_name table_name partition_name location file_id bytes:bigint row_count:bigint state \
         removed_version:bigint expires_at:timestamp",
        files,
    ),
    (
        "sys.space",
        "db_name table_name dropped:boolean current_files:bigint current_bytes:bigint history_files:bigint \
         history_bytes:bigint",
        space,
    ),
];

/// The last millisecond of the year 9999.
const LAST_TIME: i64 = 253_402_300_799_999;

fn table_of(held: &Held) -> Option<TableId> {
    if let Shelf::Table(id) = held.shelf { Some(id) } else { None }
}

impl Reader<'_> {
    /// Those that the log knows.
    fn current_files(&self, table: &Table) -> Result<Vec<(PartitionName, Location, FileRecord)>> {
        let mut places = vec![(PartitionName::default(), PartitionLocation::ROOT)];
        if !table.partition_keys.is_empty() {
            let records = self.view.partitions(table.id, &PartitionRange::default())?.records;
            places = records.into_iter().map(|record| (record.name, record.location)).collect();
        }
        let (is_known, mut files) = (table.location.is_some() && self.reads(table.id)?, Vec::new());
        for (name, place) in places.into_iter().filter(|_| is_known) {
            let root = self.holder.paths.canonical(&place.directory(table)?)?;
            let found = self
                .view
                .files_below(&root)?
                .into_iter()
                .map(|(directory, file)| (name.clone(), directory.join(&file.name), file));
            files.extend(found.filter(|(_, location, _)| is_visible(location, &root)));
        }
        Ok(files)
    }

    /// What tells the file's bytes from others', if Skep has them. For a remote file the log is believed.
    fn inode(&self, location: &Location, file: FileId) -> Option<u128> {
        if location.is_remote() {
            return (!matches!(self.view.file_state(file), Ok(Some(FileState::Vanished(_))))).then(|| file.0.as_u128());
        }
        fs::metadata(store::path(&self.holder.paths, file)).ok().map(|metadata| metadata.ino().into())
    }

    fn held_files(&self) -> Result<Vec<Held>> {
        let mut files = self.log.held(None, usize::MAX)?;
        files.retain(|held| {
            held.shelf != Shelf::Purged
                && held.version <= self.version
                && self.inode(&held.location, held.file).is_some()
        });
        if self.judge.is_some() {
            files.retain(|held| table_of(held).is_some_and(|id| self.reads(id).unwrap_or(false)));
        }
        Ok(files)
    }
}

fn files(reader: &mut Reader<'_>) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for table in reader.all_tables()? {
        for (name, location, file) in reader.current_files(&table)? {
            let LoggedFile { record, statistics, .. } = LoggedFile::new(&reader.view, file)?;
            let rest =
                row![location, record.id.0, record.size, statistics.0.map(|known| known.rows), "current", NULL, NULL];
            rows.push([reader.place(Some(table.id), Some(&name))?, rest].concat());
        }
    }
    for shelf in reader.held_files()?.chunk_by(|a, b| a.shelf == b.shelf) {
        let span = retention::span(reader.holder, shelf[0].shelf)?;
        for held in shelf {
            let end = held.time.checked_add(span).filter(|end| *end <= LAST_TIME);
            let rest = row![held.location, held.file.0, held.size, NULL, "history", held.version.0, end];
            rows.push([reader.place(table_of(held), held.partition.as_ref())?, rest].concat());
        }
    }
    Ok(rows)
}

/// A file that an undo brought back is in the store twice, but takes its space once.
fn space(reader: &mut Reader<'_>) -> Result<Vec<Row>> {
    let (mut totals, mut counted) = (BTreeMap::<_, [u64; 4]>::new(), HashSet::new());
    for table in reader.all_tables()? {
        let (files, total) = (reader.current_files(&table)?, totals.entry(Some(table.id)).or_default());
        counted.extend(files.iter().map(|(_, location, file)| reader.inode(location, file.id)));
        (total[0], total[1]) = (files.len() as u64, files.iter().map(|(.., file)| file.size).sum());
    }
    for held in reader.held_files()?.iter().filter(|held| counted.insert(reader.inode(&held.location, held.file))) {
        let total = totals.entry(table_of(held)).or_default();
        (total[2], total[3]) = (total[2] + 1, total[3] + held.size);
    }
    let mut rows = Vec::new();
    for (id, [files, bytes, old_files, old_bytes]) in totals {
        let (place, dropped) = (
            reader.place(id, None)?,
            id.map(|id| reader.view.table_by_id(id).map(|table| table.is_none())).transpose()?,
        );
        rows.push(row![place[0], place[1], dropped, files, bytes, old_files, old_bytes]);
    }
    rows.sort();
    Ok(rows)
}

/// What VACUUM says of the files that it erases.
pub(crate) fn vacuumed(holder: &Holder, expired: &[Held]) -> Result<Report> {
    let at = At { head: holder.log.head(), ..At::default() };
    let (mut reader, mut rows) = (Reader::new(holder, &at), Vec::new());
    for held in expired {
        if held.shelf != Shelf::Purged && reader.inode(&held.location, held.file).is_some() {
            let place = reader.place(table_of(held), None)?;
            rows.push(row![place[0], place[1], held.location, held.size, held.version.0]);
        }
    }
    Ok(Report { columns: columns("db_name table_name location bytes:bigint removed_version:bigint"), rows })
}
