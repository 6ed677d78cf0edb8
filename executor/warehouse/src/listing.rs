//! What is on the disk, whoever put it there.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use skep_schemas::catalog::Location;
use skep_schemas::events::FileRecord;
use skep_schemas::{Error, Result};

use crate::Paths;
use crate::paths::text_of;
use crate::store::Kept;

/// Whether readers of a table skip a file or directory of this name.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with(['_', '.']) || name.ends_with("._COPYING_")
}

/// What shows that a file has changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    /// Nanoseconds since the epoch.
    pub modified: i64,
}

impl Stamp {
    /// A copy's time is cut to the precision of its file system.
    pub(crate) fn is_copy_of(self, original: Stamp) -> bool {
        let cut = |unit: i64| original.modified - original.modified.rem_euclid(unit);
        self.size == original.size && [1, 100, 1_000, 1_000_000, 1_000_000_000].map(cut).contains(&self.modified)
    }
}

impl From<&Metadata> for Stamp {
    fn from(metadata: &Metadata) -> Self {
        let modified = metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec());
        Self { size: metadata.len(), modified }
    }
}

impl From<&FileRecord> for Stamp {
    fn from(record: &FileRecord) -> Self {
        Self { size: record.size, modified: record.modified }
    }
}

#[derive(Debug)]
pub(crate) struct Listed {
    pub name: String,
    pub stamp: Stamp,
    device: u64,
    inode: u64,
}

impl Listed {
    /// Whether this is still the file of that name that the log knows.
    pub(crate) fn is(&self, record: &FileRecord, kept: Option<&Kept>) -> bool {
        self.stamp.is_copy_of(record.into())
            && kept.is_none_or(|kept| kept.device != self.device || kept.inode == self.inode)
    }
}

/// A directory's files, hidden ones too, and the names of its subdirectories. A missing directory is empty, and links
/// to directories are not followed.
pub(crate) fn directory(path: &Path) -> Result<(Vec<Listed>, Vec<String>)> {
    let (mut files, mut directories) = (Vec::new(), Vec::new());
    let entries = match fs::read_dir(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok((files, directories)),
        entries => entries.map_err(|cause| Error::io("list", path, cause))?,
    };
    for entry in entries {
        let entry = entry.map_err(|cause| Error::io("list", path, cause))?;
        let name = text_of(Path::new(&entry.file_name()))
            .map_err(|error| error.hint(format!("rename it in {}", path.display())))?
            .to_owned();
        let metadata = match entry.file_type() {
            Ok(kind) if kind.is_dir() => {
                directories.push(name);
                continue;
            }
            Ok(kind) if kind.is_symlink() => fs::metadata(entry.path()),
            _ => entry.metadata(),
        };
        match metadata {
            Ok(file) if file.is_file() => {
                files.push(Listed { name, stamp: Stamp::from(&file), device: file.dev(), inode: file.ino() });
            }
            Err(cause) if cause.kind() != ErrorKind::NotFound => return Err(Error::io("read", &entry.path(), cause)),
            _ => {}
        }
    }
    Ok((files, directories))
}

/// The files of `root` and of each directory below it; hidden directories are entered only if asked.
pub(crate) fn tree(paths: &Paths, root: &Location, hidden: bool) -> Result<BTreeMap<Location, Vec<Listed>>> {
    let (mut found, mut waiting) = (BTreeMap::new(), vec![root.clone()]);
    while let Some(location) = waiting.pop() {
        let (files, directories) = directory(&paths.path(&location)?)?;
        waiting.extend(directories.iter().filter(|name| hidden || !is_hidden(name)).map(|name| location.join(name)));
        found.insert(location, files);
    }
    Ok(found)
}
