//! The displaced files that are not erased yet. Unlike the views, these rows go when their files do.
//!
//! Each table has a shelf, oldest first, so that its present retention decides what expires. A queue says when to
//! look at each shelf next, so that finding nothing to do costs one seek.

use hashbrown::HashMap;
use rocksdb::{BottommostLevelCompaction, CompactOptions, WriteBatch};
use serde::{Deserialize, Serialize};
use skep_schemas::catalog::{FileId, Location, TableId};
use skep_schemas::events::{Commit, Event};
use skep_schemas::{PartitionName, Result, Version};
use uuid::Uuid;

use crate::keys::{Key, Space};
use crate::{FileState, Metastore, View, encode};

/// The note that says that deleted records may still be in RocksDB's files.
pub(crate) const UNSCRUBBED: &str = "unscrubbed";

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shelf {
    /// Files of no table.
    Loose,
    Table(TableId),
    /// Files that only wait for the queries that may be reading them.
    Purged,
}

impl Shelf {
    fn key(self, start: Key) -> Key {
        start.id(match self {
            Self::Loose => Uuid::nil(),
            Self::Table(table) => table.0,
            Self::Purged => Uuid::max(),
        })
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Held {
    pub shelf: Shelf,
    /// The commit that displaced it, and that commit's time.
    pub version: Version,
    pub time: i64,
    pub file: FileId,
    pub size: u64,
    pub location: Location,
    pub partition: Option<PartitionName>,
}

fn held_key(shelf: Shelf, version: Version, file: FileId) -> Key {
    shelf.key(Key::new(Space::Held)).number(version.0).id(file.0)
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Due {
    pub time: i64,
    pub shelf: Shelf,
}

impl Due {
    fn key(self) -> Key {
        self.shelf.key(Key::new(Space::Due).number(self.time.max(0).unsigned_abs()))
    }
}

/// What a commit puts and deletes here, and among the side records.
pub(crate) fn rows(before: &View<'_>, commit: &Commit) -> Result<Vec<(Key, Option<Vec<u8>>)>> {
    let look_at = |shelf| Result::<_>::Ok((Due { time: 0, shelf }.key(), Some(encode(&Due { time: 0, shelf })?)));
    let (mut rows, mut fresh, version, time) = (Vec::new(), HashMap::new(), commit.version, commit.time);
    for event in &commit.events {
        match event {
            Event::FilesReplaced { directory, target, retired: files, .. }
            | Event::FilesAdopted { directory, target, vanished: files, .. }
                if !files.is_empty() =>
            {
                let shelf = target.as_ref().map_or(Shelf::Loose, |target| Shelf::Table(target.table));
                for file in files {
                    let partition = target.as_ref().and_then(|target| target.partition.clone());
                    let location = directory.join(&file.name);
                    let held = Held { shelf, version, time, file: file.id, size: file.size, location, partition };
                    rows.push((held_key(shelf, version, file.id), Some(encode(&held)?)));
                    fresh.insert(file.id, directory);
                }
                rows.push(look_at(shelf)?);
            }
            // Its retention may have changed.
            Event::TableAltered { table, .. } => rows.push(look_at(Shelf::Table(table.id))?),
            Event::HistoryPurged { table, files, records } => {
                for &file in files {
                    let version = match before.file_state(file)? {
                        Some(FileState::Displaced(version) | FileState::Vanished(version)) => version,
                        _ if fresh.contains_key(&file) => version,
                        _ => continue,
                    };
                    // Of its location, only the file system stays known, which says where the store is.
                    let shelved: Option<Held> =
                        before.store.unversioned(&held_key(Shelf::Table(*table), version, file))?;
                    let location = fresh.get(&file).copied().or(shelved.as_ref().map(|held| &held.location));
                    let location = location
                        .filter(|location| location.is_remote())
                        .map_or(Location(String::new()), Location::root);
                    let shelf = Shelf::Purged;
                    let held = Held { shelf, version, time, file, size: 0, location, partition: None };
                    rows.push((held_key(Shelf::Table(*table), version, file), None));
                    rows.push((held_key(shelf, version, file), Some(encode(&held)?)));
                }
                rows.push(look_at(Shelf::Purged)?);
                rows.extend(records.iter().map(|digest| (Key::new(Space::Side).text(&digest.0), None)));
                rows.push((Key::new(Space::Note).text(UNSCRUBBED), Some(encode(&true)?)));
            }
            _ => {}
        }
    }
    Ok(rows)
}

impl Metastore {
    /// Up to `limit` files of one shelf, or of all.
    pub fn held(&self, shelf: Option<Shelf>, limit: usize) -> Result<Vec<Held>> {
        let start = shelf.into_iter().fold(Key::new(Space::Held), |start, shelf| shelf.key(start));
        self.values_between(&start, &start.clone().after(), limit)
    }

    /// Up to `limit` shelves whose time has come by `now`.
    pub fn due(&self, now: i64, limit: usize) -> Result<Vec<Due>> {
        self.values_between(&Key::new(Space::Due), &Key::new(Space::Due).number(now.unsigned_abs()).after(), limit)
    }

    /// Forgets files that were erased, and replaces one entry of the queue by another.
    pub fn clear(&self, erased: &[Held], done: Option<Due>, next: Option<Due>) -> Result<()> {
        let mut batch = WriteBatch::default();
        erased.iter().for_each(|held| batch.delete(held_key(held.shelf, held.version, held.file)));
        done.iter().for_each(|done| batch.delete(done.key()));
        if let Some(next) = next {
            batch.put(next.key(), encode(&next)?);
        }
        self.db.write(batch).map_err(|cause| self.unwritable(cause))
    }

    pub fn needs_scrubbing(&self) -> Result<bool> {
        Ok(self.note(UNSCRUBBED)?.unwrap_or(false))
    }

    /// Rewrites RocksDB's files, which keep what was deleted until then.
    pub fn scrub(&self) -> Result<()> {
        self.db.flush().map_err(|cause| self.unwritable(cause))?;
        let mut options = CompactOptions::default();
        options.set_bottommost_level_compaction(BottommostLevelCompaction::Force);
        self.db.compact_range_opt(None::<&[u8]>, None::<&[u8]>, &options);
        self.set_note(UNSCRUBBED, &false)
    }
}
