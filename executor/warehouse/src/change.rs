//! What a statement asks for. The holder of the catalog checks it against the latest version and turns it into events.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skep_metastore::SideRecord;
use skep_schemas::access::Rule;
use skep_schemas::catalog::{Function, Location, TableId};
use skep_schemas::events::{Origin, TableRead};
use skep_schemas::statistics::FileStatistics;
use skep_schemas::{Database, Partition, PartitionName, Table, Version};

use crate::remote::Upload;
use crate::{Caller, Snapshot, Stamp};

/// The property of a table or partition that names the attachment with the column statistics that another engine
/// reported. They hold values of the rows, so they stay out of the log, where PURGE could not erase them.
pub const ATTACHED_STATISTICS: &str = "skep.column.statistics";

/// Operations that happen in order, and all or not at all.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    pub(crate) origin: Origin,
    /// The statement's text, which is kept beside the log.
    pub(crate) text: Option<String>,
    pub(crate) base: Version,
    pub(crate) reads: Vec<TableRead>,
    pub(crate) operations: Vec<Operation>,
    /// When the statement or the transaction began, in seconds since the epoch.
    pub(crate) began: i64,
    /// Its operations build on one another, though the disk shows none of them before the commit.
    pub(crate) is_transaction: bool,
    /// Those of its staged files that are in a remote store already.
    pub(crate) uploads: HashMap<PathBuf, Upload>,
    /// Whose grants its operations must fit. A transaction's are checked one statement at a time.
    pub(crate) caller: Option<Arc<Caller>>,
    /// The version of the session's temporary tables that the statement saw.
    #[serde(skip)]
    temporary_base: Version,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Committed {
    /// The new version, or the latest if the change changed nothing.
    pub version: Version,
    /// Set if the commit is durable but its files could not be put in their directories yet.
    pub warning: Option<String>,
    /// It purged files, which [`crate::Warehouse::tidy`] erases once the statement has let go of its snapshot.
    #[serde(skip)]
    pub has_purged: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum WriteMode {
    /// A name that is taken becomes `name_copy_N`.
    Append,
    /// Displaces what is there.
    Overwrite,
}

/// A finished file in a staging folder. The commit syncs it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NewFile {
    pub path: PathBuf,
    /// The name that it should get, such as `000003_0` for bucket 3, `000000_0.gz` or `tea.tsv`.
    pub name: String,
    #[serde(with = "crate::sharing::packed")]
    pub statistics: Option<FileStatistics>,
    /// Set while it is not at `path`, but where an executor put it: in a [`crate::Scratch::remote_folder`].
    pub sent: Option<(Location, Stamp)>,
}

impl NewFile {
    pub fn new(path: PathBuf, name: impl Into<String>) -> Self {
        Self { path, name: name.into(), statistics: None, sent: None }
    }
}

/// Each table, database and `before` is as the statement saw it; if it has changed since, the commit conflicts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Operation {
    /// Also makes its directory, as creating a table or a partition does.
    CreateDatabase(Database),
    AlterDatabase {
        before: Database,
        after: Database,
    },
    /// Its tables and functions must have been dropped. Its directory goes if no file is left there.
    DropDatabase(Database),
    CreateTable(Table),
    AlterTable {
        before: Table,
        after: Box<Table>,
    },
    /// Displaces the files too, if the table owns them.
    DropTable(Table),
    AddPartitions {
        table: Table,
        partitions: Vec<Partition>,
    },
    /// Pairs of before and after, with the same name.
    AlterPartitions {
        table: Table,
        partitions: Vec<(Partition, Partition)>,
    },
    DropPartitions {
        table: Table,
        names: Vec<PartitionName>,
        with_files: bool,
    },
    CreateFunction(Function),
    DropFunction(Function),
    /// Creates the partitions that are missing.
    Write {
        table: Table,
        mode: WriteMode,
        partitions: Vec<(PartitionName, Vec<NewFile>)>,
    },
    /// Displaces the files of partitions, and leaves all else as it is.
    Truncate {
        table: Table,
        names: Vec<PartitionName>,
    },
    /// Records what is known of files that are there already, each by its location.
    Describe {
        table: Table,
        files: Vec<(Location, Stamp, crate::sharing::Packed)>,
    },
    WriteDirectory {
        directory: Location,
        mode: WriteMode,
        files: Vec<NewFile>,
    },
    CreateDirectory(Location),
    /// Displaces a directory with all that it holds.
    RemoveDirectory(Location),
    /// Displaces files of a directory, by name, if each still has its stamp.
    RemoveFiles {
        directory: Location,
        files: Vec<(String, Stamp)>,
    },
    MoveDirectory {
        from: Location,
        to: Location,
    },
    /// Records the files that were put into directories, or taken out, by other hands.
    Adopt(Vec<Location>),
    /// The same for partitions that another engine has written, as far as they can be listed.
    TakeStock {
        table: Table,
        names: Vec<PartitionName>,
    },
    /// Keeps a record beside the log, for a property to name.
    Attach(SideRecord),
    /// Makes the table, or its partitions that have these values, what they were at `version`.
    Restore {
        table: Table,
        partition: Vec<Option<String>>,
        version: Version,
    },
    /// Brings back a table, with the files that `dropped` displaced.
    Undrop {
        table: Table,
        dropped: Version,
    },
    /// Each rule that is removed is as the statement saw it. A new credential comes with its secret's hash.
    Access {
        removed: Vec<Rule>,
        added: Vec<(Rule, Option<String>)>,
    },
    /// Takes back one commit.
    Revert(Version),
    /// Purges the dropped tables that last had this name.
    PurgeDropped(skep_schemas::TableName),
    /// Erases the displaced files, the statistics and the statements' texts of a table, or of some partitions.
    Purge {
        table: Table,
        partitions: Option<Vec<PartitionName>>,
    },
}

impl Operation {
    /// The name under which `content` will be kept for a table, and the operation that keeps it.
    pub fn attach(table: TableId, content: &[u8]) -> (String, Self) {
        let record = SideRecord::new(&[table.0.as_bytes(), content].concat());
        (record.digest.0.clone(), Self::Attach(record))
    }

    pub(crate) fn table(&self) -> Option<&Table> {
        match self {
            Self::CreateTable(table)
            | Self::AlterTable { before: table, .. }
            | Self::DropTable(table)
            | Self::AddPartitions { table, .. }
            | Self::AlterPartitions { table, .. }
            | Self::DropPartitions { table, .. }
            | Self::Write { table, .. }
            | Self::Truncate { table, .. }
            | Self::Restore { table, .. }
            | Self::Undrop { table, .. }
            | Self::Purge { table, .. }
            | Self::TakeStock { table, .. }
            | Self::Describe { table, .. } => Some(table),
            _ => None,
        }
    }
}

impl Change {
    /// An empty change by a statement that has read whatever it asked [`Snapshot::files`] for so far. One
    /// `origin.statement` commits once: a second commit under it is taken for a retry of the first.
    pub fn new(snapshot: &Snapshot, origin: Origin) -> Self {
        Self {
            reads: snapshot.reads(),
            caller: snapshot.caller().cloned(),
            temporary_base: snapshot.temporary_version(),
            ..Self::at(snapshot.version(), origin)
        }
    }

    pub(crate) fn at(base: Version, origin: Origin) -> Self {
        let (text, reads, operations, is_transaction, uploads, caller, temporary_base) = Default::default();
        Self {
            origin,
            text,
            base,
            reads,
            operations,
            began: crate::now() / 1000,
            is_transaction,
            uploads,
            caller,
            temporary_base,
        }
    }

    pub fn with_text(self, text: impl Into<String>) -> Self {
        Self { text: Some(text.into()), ..self }
    }

    pub fn push(&mut self, operation: Operation) {
        self.operations.push(operation);
    }

    pub fn operations_mut(&mut self) -> &mut [Operation] {
        &mut self.operations
    }

    /// For CREATE TABLE AS SELECT, before its writes.
    pub fn create_table(&mut self, table: Table) {
        self.push(Operation::CreateTable(table));
    }

    /// Writes one partition, creating it if need be; an unpartitioned table has the empty name. Give all of a
    /// partition's files in one call. The partition takes the table's format, as in Hive.
    pub fn write(&mut self, table: &Table, partition: PartitionName, mode: WriteMode, files: Vec<NewFile>) {
        match self.operations.last_mut() {
            Some(Operation::Write { table: last, mode: same, partitions }) if last.id == table.id && *same == mode => {
                partitions.push((partition, files));
            }
            _ => self.push(Operation::Write { table: table.clone(), mode, partitions: vec![(partition, files)] }),
        }
    }

    /// INSERT OVERWRITE DIRECTORY.
    pub fn overwrite_directory(&mut self, directory: Location, files: Vec<NewFile>) {
        self.push(Operation::WriteDirectory { directory, mode: WriteMode::Overwrite, files });
    }

    pub(crate) fn staged(&self) -> Vec<&NewFile> {
        let files = self.operations.iter().flat_map(|operation| match operation {
            Operation::Write { partitions, .. } => partitions.iter().flat_map(|(_, files)| files).collect(),
            Operation::WriteDirectory { files, .. } => files.iter().collect(),
            _ => Vec::new(),
        });
        files.collect()
    }

    pub(crate) fn new_files(&mut self) -> impl Iterator<Item = &mut NewFile> {
        self.operations.iter_mut().flat_map(|operation| match operation {
            Operation::Write { partitions, .. } => partitions.iter_mut().flat_map(|(_, files)| files).collect(),
            Operation::WriteDirectory { files, .. } => files.iter_mut().collect(),
            _ => Vec::new(),
        })
    }

    /// After a crash, it cannot be told whether the directories of a move's neighbours moved with it. A purge reads
    /// the stored log.
    pub(crate) fn goes_alone(&self) -> bool {
        self.moves_directories() || self.purges()
    }

    pub(crate) fn purges(&self) -> bool {
        self.operations
            .iter()
            .any(|operation| matches!(operation, Operation::Purge { .. } | Operation::PurgeDropped(_)))
    }

    pub(crate) fn moves_directories(&self) -> bool {
        self.operations.iter().any(|operation| matches!(operation, Operation::MoveDirectory { .. }))
    }

    /// The part for the log, and the part for the session's temporary tables.
    pub(crate) fn split_temporary(mut self) -> (Self, Option<Self>) {
        let is_temporary = |operation: &mut Operation| operation.table().is_some_and(|table| table.temporary);
        let operations: Vec<_> = self.operations.extract_if(.., is_temporary).collect();
        let temporary =
            (!operations.is_empty()).then(|| Self { operations, ..Self::at(self.temporary_base, self.origin.clone()) });
        (self, temporary)
    }
}
