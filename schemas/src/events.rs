//! The log's records. This is the stored format: fields and events may be added, but never changed.
//!
//! Catalog events name objects by id. File events name a directory by its canonical location, since two tables can
//! share one, and each file by id, since a path never identifies a file.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::access::Rule;
use crate::catalog::{DatabaseId, FileId, Function, Location, SessionId, StatementId, TableId};
use crate::partition::PartitionLocation;
use crate::{Database, PartitionName, Properties, Storage, Table, TableName, Version};

/// A SHA-256, or the first half of one, in hex.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Digest(pub String);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Commit {
    pub version: Version,
    /// Milliseconds since the epoch, and never less than the commit's before.
    pub time: i64,
    /// The hash of the stored bytes of the commit before; empty in the first.
    pub previous: Digest,
    pub origin: Origin,
    /// Names the side record with the statement's text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<Digest>,
    /// The version that the statement read.
    pub base: Version,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reads: Vec<TableRead>,
    pub events: Vec<Event>,
}

/// Who made a commit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    pub user: String,
    pub statement: StatementId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<String>,
}

impl Origin {
    /// A new statement by `user`.
    pub fn new(user: impl Into<String>) -> Self {
        let statement = StatementId::generate();
        Self { user: user.into(), statement, session: None, queue: None, idempotency_key: None, trace: None }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TableRead {
    pub table: TableId,
    pub partitions: Vec<PartitionName>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    /// Set if it was read as of an earlier version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub as_of: Option<Version>,
    /// In a transaction, the table that the reading statement wrote.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub into: Option<TableId>,
}

/// A partition as it is stored: the many that share a [`Storage`] only name it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PartitionRecord {
    pub name: PartitionName,
    pub location: PartitionLocation,
    pub storage: Digest,
    #[serde(default, skip_serializing_if = "Properties::is_empty")]
    pub properties: Properties,
    pub created_at: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileRecord {
    pub id: FileId,
    pub name: String,
    pub size: u64,
    /// Nanoseconds since the epoch. With the size, it shows a change from outside.
    pub modified: i64,
    /// On S3, a digest of its first ETag, which shows a change in place of the time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tag: Option<u64>,
    /// Names the side record with its statistics.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub statistics: Option<Digest>,
    /// The id that its content first had, if an undo or a move has given it this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original: Option<FileId>,
}

/// The table and partition through which a statement reached a directory.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Target {
    pub table: TableId,
    /// Absent where a whole table was dropped.
    pub partition: Option<PartitionName>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    DatabaseCreated(Database),
    DatabaseAltered(Database),
    DatabaseDropped {
        id: DatabaseId,
        name: String,
    },
    /// `root` is the table's canonical location.
    TableCreated {
        table: Box<Table>,
        root: Option<Location>,
    },
    /// A rename too.
    TableAltered {
        table: Box<Table>,
        root: Option<Location>,
    },
    /// Its partitions stay under its id, out of reach.
    TableDropped {
        id: TableId,
        name: TableName,
    },
    /// Comes before the first partition that names it.
    StorageDefined {
        digest: Digest,
        storage: Box<Storage>,
    },
    PartitionsAdded {
        table: TableId,
        partitions: Vec<PartitionRecord>,
    },
    PartitionsAltered {
        table: TableId,
        partitions: Vec<PartitionRecord>,
    },
    PartitionsDropped {
        table: TableId,
        names: Vec<PartitionName>,
    },
    FunctionCreated(Function),
    FunctionDropped {
        database: String,
        name: String,
    },
    /// Skep took files out of a directory and put others in.
    FilesReplaced {
        directory: Location,
        target: Option<Target>,
        retired: Vec<FileRecord>,
        added: Vec<FileRecord>,
    },
    /// Skep noticed that someone else had.
    FilesAdopted {
        directory: Location,
        target: Option<Target>,
        vanished: Vec<FileRecord>,
        found: Vec<FileRecord>,
    },
    /// Files that are there already got statistics.
    FilesDescribed {
        directory: Location,
        files: Vec<FileRecord>,
    },
    DirectoryCreated(Location),
    /// The directory and those below it go, as far as they are empty.
    DirectoryRemoved(Location),
    /// The directory goes if nothing at all is in it.
    DirectoryPruned(Location),
    /// With every file in and below it.
    DirectoryMoved {
        from: Location,
        to: Location,
    },
    /// Displaced files of a table, and side records, are erased before their time.
    HistoryPurged {
        table: TableId,
        files: Vec<FileId>,
        records: Vec<Digest>,
    },
    /// A user, a role, a credential or a grant.
    AccessAdded(Rule),
    AccessRemoved(Rule),
}

impl Event {
    /// The directories in which publishing the event changes something.
    pub fn directories(&self) -> Vec<&Location> {
        match self {
            Self::FilesReplaced { directory, .. }
            | Self::DirectoryCreated(directory)
            | Self::DirectoryRemoved(directory)
            | Self::DirectoryPruned(directory) => vec![directory],
            Self::DirectoryMoved { from, to } => vec![from, to],
            _ => Vec::new(),
        }
    }
}
