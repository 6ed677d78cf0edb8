//! What CREATE and ALTER say about databases, tables and views.

use skep_schemas::catalog::{Buckets, Skew};
use skep_schemas::{Column, Properties, Span};

use super::{Expr, FileFormat, Ident, ObjectName, PartitionSpec, Query, RowFormat};

#[derive(Debug, Clone)]
pub struct CreateDatabase {
    pub name: Ident,
    pub if_not_exists: bool,
    pub comment: Option<String>,
    pub location: Option<String>,
    pub properties: Properties,
}

#[derive(Debug, Clone)]
pub enum AlterDatabase {
    SetProperties(Properties),
    SetOwner(String),
    SetLocation(String),
}

/// The clauses that tables and materialized views share.
#[derive(Debug, Clone, Default)]
pub struct StorageClauses {
    pub row_format: Option<RowFormat>,
    pub file_format: Option<FileFormat>,
    pub location: Option<String>,
}

#[derive(Debug, Clone)]
pub struct CreateTable {
    pub name: ObjectName,
    pub temporary: bool,
    pub external: bool,
    pub if_not_exists: bool,
    pub like: Option<ObjectName>,
    pub columns: Vec<Column>,
    /// Those written on a column too.
    pub constraints: Vec<ConstraintDefinition>,
    pub comment: Option<String>,
    /// A key written with no type, as CREATE TABLE AS SELECT allows, has the type `Void`.
    pub partitioned_by: Vec<Column>,
    pub buckets: Option<Buckets>,
    pub skew: Option<Skew>,
    pub storage: StorageClauses,
    pub properties: Properties,
    pub query: Option<Query>,
}

#[derive(Debug, Clone)]
pub struct ConstraintDefinition {
    pub name: Option<Ident>,
    /// Empty for a CHECK on the table.
    pub columns: Vec<Ident>,
    pub kind: ConstraintKind,
    pub enabled: bool,
    pub validate: bool,
    pub rely: bool,
    pub span: Span,
}

/// Expressions come with their text, which is what the catalog keeps.
#[derive(Debug, Clone)]
pub enum ConstraintKind {
    PrimaryKey,
    Unique,
    NotNull,
    Default(Expr, String),
    Check(Expr, String),
    ForeignKey { table: ObjectName, columns: Vec<Ident> },
}

#[derive(Debug, Clone)]
pub struct CreateView {
    pub name: ObjectName,
    pub materialized: bool,
    pub or_replace: bool,
    /// `ALTER VIEW v AS ...`: replaces a view that must exist.
    pub alter: bool,
    pub if_not_exists: bool,
    /// Names, with their comments.
    pub columns: Vec<(Ident, Option<String>)>,
    pub comment: Option<String>,
    pub partitioned_on: Vec<Ident>,
    pub rewrite: bool,
    pub storage: StorageClauses,
    pub properties: Properties,
    pub query: Query,
    /// The query as written.
    pub text: String,
}

#[derive(Debug, Clone)]
pub enum ColumnPosition {
    First,
    After(Ident),
}

#[derive(Debug, Clone)]
pub enum AlterTable {
    Rename(ObjectName),
    SetProperties(Properties),
    UnsetProperties {
        keys: Vec<String>,
        if_exists: bool,
    },
    SetOwner(String),

    AddColumns {
        columns: Vec<Column>,
        cascade: bool,
    },
    ReplaceColumns {
        columns: Vec<Column>,
        cascade: bool,
    },
    ChangeColumn {
        old: Ident,
        column: Column,
        constraints: Vec<ConstraintDefinition>,
        position: Option<ColumnPosition>,
        cascade: bool,
    },
    /// `PARTITION COLUMN (key type)`.
    ChangePartitionKey(Column),
    /// `UPDATE COLUMNS`: take the columns from the SerDe.
    UpdateColumns {
        cascade: bool,
    },
    AddConstraint(ConstraintDefinition),
    DropConstraint(Ident),

    /// Each partition with its LOCATION.
    AddPartitions {
        if_not_exists: bool,
        partitions: Vec<(PartitionSpec, Option<String>)>,
    },
    DropPartitions {
        if_exists: bool,
        partitions: Vec<PartitionSpec>,
        purge: bool,
    },
    RenamePartition(PartitionSpec),
    /// `EXCHANGE PARTITION (...) WITH TABLE source`.
    ExchangePartition {
        partition: PartitionSpec,
        source: ObjectName,
    },
    /// `RECOVER PARTITIONS`, as MSCK REPAIR.
    RecoverPartitions,

    SetSerde {
        class: Option<String>,
        properties: Properties,
    },
    SetFileFormat(FileFormat),
    SetLocation(String),
    /// `CLUSTERED BY ...`, or `NOT CLUSTERED`.
    SetBuckets(Option<Buckets>),
    /// `INTO n BUCKETS`.
    SetBucketCount(u32),
    NotSorted,
    /// `SKEWED BY ...`, or `NOT SKEWED`.
    SetSkew(Option<Skew>),
    NotStoredAsDirectories,
    SetSkewedLocations(Vec<(Vec<String>, String)>),

    /// TOUCH, ARCHIVE and UNARCHIVE have their partition in the statement's target.
    Touch,
    Archive,
    Unarchive,
    Concatenate,
    /// `COMPACT 'major'`.
    Compact(String),
    /// `UPDATE STATISTICS [FOR COLUMN c] SET (...)`.
    UpdateStatistics {
        column: Option<Ident>,
        properties: Properties,
    },

    /// `ENABLE REWRITE` or `DISABLE REWRITE`.
    SetRewrite(bool),
    Rebuild,
}
