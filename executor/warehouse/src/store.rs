//! The store: a link, by id, to each file that Skep wrote or displaced. Snapshots read there, and history lives there.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use skep_schemas::Result;
use skep_schemas::catalog::{FileId, Location};
use skep_schemas::events::FileRecord;

use crate::disk::{self, Disk};
use crate::{Paths, Stamp};

pub(crate) struct Kept {
    pub path: PathBuf,
    pub device: u64,
    pub inode: u64,
}

/// An id starts with its time, so a shard has the files of some hours, and a commit syncs one directory.
pub(crate) fn shard(id: FileId) -> String {
    id.to_string().chars().take(6).collect()
}

pub(crate) fn path(paths: &Paths, id: FileId) -> PathBuf {
    paths.store().join(shard(id)).join(id.to_string())
}

/// The store's link to the file, unless there is none or someone wrote to the file through its other name.
pub(crate) fn find(paths: &Paths, directory: &Location, record: &FileRecord) -> Option<Kept> {
    let path = (!directory.is_remote()).then(|| path(paths, record.id))?;
    let metadata = fs::metadata(&path).ok().filter(|metadata| Stamp::from(metadata).is_copy_of(record.into()))?;
    Some(Kept { path, device: metadata.dev(), inode: metadata.ino() })
}

/// Where the store that serves `near` would have the file, if there is such a store.
pub(crate) fn place(paths: &Paths, near: &Location, id: FileId) -> Result<Option<Location>> {
    if near.is_remote() { crate::remote::kept(paths, near, id) } else { paths.location(&path(paths, id)).map(Some) }
}

/// Puts the file at `source` in the store, and notes what must be synced for it to last.
pub(crate) fn keep(
    disk: &dyn Disk,
    paths: &Paths,
    source: &Path,
    id: FileId,
    unsynced: &mut Vec<PathBuf>,
) -> Result<()> {
    let shard = paths.store().join(shard(id));
    disk::create_directories(disk, &shard, unsynced)?;
    // A process that was killed may have made the shard, or the link, and not synced it.
    unsynced.extend([paths.store(), shard]);
    let path = path(paths, id);
    if path.exists() { Ok(()) } else { disk::link_or_copy(disk, source, &path) }
}
