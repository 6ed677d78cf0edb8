//! What a file system says of a file, and how a file is told from a later one of the same name.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};
use skep_schemas::events::FileRecord;

/// What shows that a file has changed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    /// Nanoseconds since the epoch.
    pub modified: i64,
    /// A digest of its ETag. On S3 this counts instead of the time, which no copy keeps.
    pub tag: Option<u64>,
}

impl Stamp {
    /// A copy's time is cut to the precision of its file system.
    pub fn is_copy_of(self, original: Stamp) -> bool {
        let cut = |unit: i64| original.modified - original.modified.rem_euclid(unit);
        self.size == original.size
            && self.tag == original.tag
            && (self.tag.is_some() || [1, 100, 1_000, 1_000_000, 1_000_000_000].map(cut).contains(&self.modified))
    }
}

impl From<&Metadata> for Stamp {
    fn from(metadata: &Metadata) -> Self {
        let modified = metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec());
        Self { size: metadata.len(), modified, tag: None }
    }
}

impl From<&FileRecord> for Stamp {
    fn from(record: &FileRecord) -> Self {
        Self { size: record.size, modified: record.modified, tag: record.tag }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    File,
    Directory,
    /// A device, a pipe or a socket.
    Special,
    /// A symbolic link to nothing.
    Dangling,
}

#[derive(Debug, Clone, Default)]
pub struct Status {
    pub kind: Kind,
    pub stamp: Stamp,
    pub mode: u32,
    /// It is a symbolic link, and the rest describes what that names.
    pub is_link: bool,
    /// The device and the inode, on the local disk.
    pub inode: (u64, u64),
    /// The tag of the file of which Skep made this one a copy. Listings do not have it.
    pub original_tag: Option<u64>,
    pub ownership: Option<Box<Ownership>>,
}

/// As HDFS has it.
#[derive(Debug, Clone)]
pub struct Ownership {
    pub owner: String,
    pub group: String,
    pub replicas: u32,
}

impl Status {
    pub fn is_dir(&self) -> bool {
        self.kind == Kind::Directory
    }

    pub fn is_file(&self) -> bool {
        self.kind == Kind::File
    }

    /// Whether this is the file that had `stamp`, or a copy of it.
    pub fn is(&self, stamp: Stamp) -> bool {
        let is_labelled = self.original_tag.is_some() && self.original_tag == stamp.tag;
        self.is_file() && (self.stamp.is_copy_of(stamp) || is_labelled && self.stamp.size == stamp.size)
    }
}

impl From<&Metadata> for Status {
    fn from(metadata: &Metadata) -> Self {
        let kind = match metadata.file_type() {
            kind if kind.is_file() => Kind::File,
            kind if kind.is_dir() => Kind::Directory,
            kind if kind.is_symlink() => Kind::Dangling,
            _ => Kind::Special,
        };
        let (stamp, inode) = (metadata.into(), (metadata.dev(), metadata.ino()));
        Self { kind, stamp, mode: metadata.mode(), inode, ..Self::default() }
    }
}
