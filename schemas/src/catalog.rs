//! Databases and tables as the catalog holds them. Names of databases, tables and columns are in lower case.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Error, HiveType, Result};

pub type Properties = BTreeMap<String, String>;

/// The property that says where `skep import-metastore` found a database or a table.
pub const IMPORTED_FROM: &str = "skep.import.source";

/// The number of a commit. Version 0 is the empty catalog.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Version(pub u64);

macro_rules! identifiers {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        pub struct $name(pub Uuid);

        impl $name {
            pub fn generate() -> Self {
                Self(Uuid::now_v7())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

identifiers!(
    /// Tells a database from a later one of the same name.
    DatabaseId,
    /// Follows a table through renames, and tells it from a later table of the same name.
    TableId,
    /// Names a file's content, which a path never does.
    FileId,
    /// Names one run of a statement, so that a retried commit is recognised.
    StatementId,
    SessionId
);

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct TableName {
    pub database: String,
    pub table: String,
}

impl TableName {
    /// The name of its directory, unless it is given a place.
    pub fn directory(&self) -> String {
        directory_name(&self.table)
    }
}

/// Hive writes a slash in a name as its code between dashes.
pub fn directory_name(name: &str) -> String {
    name.replace('/', "-47-")
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}

/// A directory, as a URI: `file:/data/raw` on the machine, `dfs:/user/hive/warehouse` in the home's `dfs` folder,
/// `hdfs://namenode/data` or `s3a://bucket/data`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Location(pub String);

impl Location {
    pub fn join(&self, relative: &str) -> Self {
        match relative {
            "" => self.clone(),
            _ => Self(format!("{}/{relative}", self.0.trim_end_matches('/'))),
        }
    }

    /// The last part of the path.
    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// The root has none.
    pub fn parent(&self) -> Option<Self> {
        let (parent, _) = self.0.rsplit_once('/').filter(|(_, name)| !name.is_empty())?;
        Some(if parent.len() > self.root_length() { Self(parent.to_owned()) } else { self.root() })
    }

    /// Itself, and then each directory above it.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), Self::parent)
    }

    /// Whether it is on HDFS or S3.
    pub fn is_remote(&self) -> bool {
        self.0.starts_with("hdfs://") || self.0.starts_with("s3")
    }

    /// The root of its file system.
    pub fn root(&self) -> Self {
        Self(format!("{}/", &self.0[..self.root_length()]))
    }

    fn root_length(&self) -> usize {
        self.0.match_indices('/').nth(if self.is_remote() { 2 } else { 0 }).map_or(self.0.len(), |(end, _)| end)
    }

    /// The path from `ancestor` down to here, which is empty if they are the same.
    pub fn below(&self, ancestor: &Self) -> Option<&str> {
        let rest = self.0.strip_prefix(ancestor.0.trim_end_matches('/'))?;
        if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Database {
    pub id: DatabaseId,
    pub name: String,
    pub comment: Option<String>,
    pub location: Location,
    pub owner: String,
    pub properties: Properties,
}

impl Database {
    pub const DEFAULT: &str = "default";

    /// The database that is there before any commit.
    pub fn initial() -> Self {
        Self {
            id: DatabaseId(Uuid::nil()),
            name: Self::DEFAULT.to_owned(),
            comment: Some("Default Hive database".to_owned()),
            location: Location("dfs:/user/hive/warehouse".to_owned()),
            owner: "public".to_owned(),
            properties: Properties::new(),
        }
    }
}

/// How the class of a CREATE FUNCTION starts if the rest is a command.
pub const PROGRAM: &str = "program:";

/// What CREATE FUNCTION records.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Function {
    pub database: String,
    pub name: String,
    pub class: String,
    /// Pairs of a kind (`jar`, `file` or `archive`) and a URI.
    pub resources: Vec<(String, String)>,
    pub owner: String,
    /// Seconds since the epoch.
    pub created_at: i64,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: HiveType,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

impl Column {
    pub fn new(name: impl Into<String>, ty: HiveType) -> Self {
        Self { name: name.into(), ty, comment: None }
    }
}

/// How rows lie in files: what Hive calls a storage descriptor, less the location.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Storage {
    /// The columns in the files; partition keys are not among them.
    pub columns: Vec<Column>,
    /// Hive's class names, which other engines need.
    pub serde: String,
    pub input_format: String,
    pub output_format: String,
    pub serde_properties: Properties,
    pub buckets: Option<Buckets>,
    pub skew: Option<Skew>,
}

impl Storage {
    /// Whether the files of both can lie in one directory: they have one format, and the same delimiters and quotes.
    pub fn writes_like(&self, other: &Storage) -> bool {
        let shapes =
            |(key, _): &(&String, &String)| ["delim", "serialization.", "Char"].iter().any(|part| key.contains(part));
        (&self.input_format, &self.serde) == (&other.input_format, &other.serde)
            && self.serde_properties.iter().filter(shapes).eq(other.serde_properties.iter().filter(shapes))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Buckets {
    pub columns: Vec<String>,
    pub sorted_by: Vec<SortColumn>,
    pub count: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct SortColumn {
    pub name: String,
    pub ascending: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Skew {
    pub columns: Vec<String>,
    pub values: Vec<Vec<String>>,
    pub as_directories: bool,
}

/// Which of Hive's two hashes places a row in its bucket.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BucketingVersion {
    /// Java's `hashCode`.
    V1,
    /// Murmur3.
    V2,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TableKind {
    Managed,
    External,
    View,
    MaterializedView,
}

impl TableKind {
    pub fn hive_name(self) -> &'static str {
        match self {
            Self::Managed => "MANAGED_TABLE",
            Self::External => "EXTERNAL_TABLE",
            Self::View => "VIRTUAL_VIEW",
            Self::MaterializedView => "MATERIALIZED_VIEW",
        }
    }
}

/// The query behind a view.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ViewDefinition {
    pub query: String,
    /// The database in which the query's unqualified names are looked up.
    pub database: String,
    /// The tables that a materialized view is made from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<TableId>,
    /// The user with whose rights the query reads. With none, it has an administrator's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub definer: Option<String>,
    /// The text as its author wrote it, if another engine gave that too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Constraint {
    pub name: String,
    pub columns: Vec<String>,
    pub rule: ConstraintRule,
    /// Whether writes check or apply it (ENABLE).
    pub enabled: bool,
    pub rely: bool,
}

/// Expressions are kept as HiveQL text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ConstraintRule {
    PrimaryKey,
    Unique,
    NotNull,
    Default(String),
    Check(String),
    ForeignKey { table: TableName, columns: Vec<String> },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Table {
    pub id: TableId,
    pub name: TableName,
    pub kind: TableKind,
    pub owner: String,
    /// Seconds since the epoch.
    pub created_at: i64,
    /// A view has none.
    pub location: Option<Location>,
    pub storage: Storage,
    pub partition_keys: Vec<Column>,
    /// TBLPROPERTIES; the table's comment is under `comment`, as in Hive.
    pub properties: Properties,
    pub view: Option<ViewDefinition>,
    pub constraints: Vec<Constraint>,
    /// It belongs to one session, and never enters the log.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub temporary: bool,
}

impl Table {
    /// Whether dropping the table, or a partition, takes the files too.
    pub fn owns_files(&self) -> bool {
        matches!(self.kind, TableKind::Managed | TableKind::MaterializedView)
    }

    /// What `select *` gives: the stored columns, then the partition keys.
    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.storage.columns.iter().chain(&self.partition_keys)
    }

    /// Refuses a table whose rows only another engine can find, whatever its storage claims.
    pub fn check_native(&self) -> Result<()> {
        let property = |key: &str| self.properties.get(key).map(|value| value.to_lowercase());
        // Spark gives a table that Hive could not read the classes of a SequenceFile.
        let is_disguised = |provider: &String| provider != "hive" && self.storage.input_format.contains("SequenceFile");
        let format = property("table_type")
            .filter(|kind| ["iceberg", "delta", "paimon", "hudi"].contains(&kind.as_str()))
            .or_else(|| property("spark.sql.sources.provider").filter(|name| name == "delta" || is_disguised(name)))
            .or_else(|| self.properties.get("storage_handler").cloned())
            .or_else(|| property("presto_view").map(|_| "Trino view".to_owned()));
        format.map_or(Ok(()), |format| {
            let message = format!(
                "{} has the format {format}, which Skep keeps in its catalog but cannot read or write",
                self.name
            );
            Err(Error::unsupported(message).hint("use the engine that made it"))
        })
    }

    /// Whether its files are in Hive's `base_` and `delta_` directories. Those of Skep's own transactional tables are plain.
    pub fn is_hive_acid(&self) -> bool {
        self.properties.contains_key(IMPORTED_FROM)
            && self.properties.get("transactional").is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// Whether other engines are to see this property.
    pub fn shares(&self, property: &str) -> bool {
        match property {
            "transactional" | "transactional_properties" => self.is_hive_acid(),
            _ => !property.starts_with("skep.import.") && !property.starts_with("skep.column."),
        }
    }

    pub fn bucketing_version(&self) -> BucketingVersion {
        match self.properties.get("bucketing_version").map(String::as_str) {
            Some("2") => BucketingVersion::V2,
            _ => BucketingVersion::V1,
        }
    }
}
