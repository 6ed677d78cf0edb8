//! The messages of `/v1/databases`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ResultColumn, Seconds};
use crate::catalog::{Buckets, Location, TableId};
use crate::secrets::HoldsSecrets;
use crate::{Properties, Table, TableKind, Version};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReadQuery {
    /// Reads the catalog as this version left it.
    pub version: Option<u64>,
    /// Reads it as it was at this time, such as `2024-03-01T12:00:00Z`.
    pub time: Option<String>,
}

/// Objects as they were at one version.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ListingOf{T}")]
pub struct Listing<T> {
    pub version: Version,
    pub items: Vec<T>,
    /// What to give as `after` for the next page, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TableInfo {
    pub id: TableId,
    pub database: String,
    pub name: String,
    pub kind: TableKind,
    pub owner: String,
    /// Seconds since the epoch.
    pub created_at: i64,
    pub location: Option<Location>,
    pub columns: Vec<ResultColumn>,
    pub partition_keys: Vec<ResultColumn>,
    pub serde: String,
    pub serde_properties: Properties,
    pub input_format: String,
    pub buckets: Option<Buckets>,
    pub properties: Properties,
    /// A view's query.
    pub query: Option<String>,
}

impl From<&Table> for TableInfo {
    fn from(table: &Table) -> Self {
        Self {
            id: table.id,
            database: table.name.database.clone(),
            name: table.name.table.clone(),
            kind: table.kind,
            owner: table.owner.clone(),
            created_at: table.created_at,
            location: table.location.clone(),
            columns: table.storage.columns.iter().map(Into::into).collect(),
            partition_keys: table.partition_keys.iter().map(Into::into).collect(),
            serde: table.storage.serde.clone(),
            serde_properties: table.storage.serde_properties.clone().without_secrets(),
            input_format: table.storage.input_format.clone(),
            buckets: table.storage.buckets.clone(),
            properties: table.properties.clone().without_secrets(),
            query: table.view.as_ref().map(|view| view.query.clone()),
        }
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PartitionInfo {
    /// As SHOW PARTITIONS gives it, such as `dt=2024-01-01/hour=12`.
    pub name: String,
    pub values: BTreeMap<String, String>,
    /// That of a view has none.
    pub location: Option<Location>,
    pub properties: Properties,
    /// Seconds since the epoch.
    pub created_at: i64,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PartitionsQuery {
    /// The values of some keys, such as `dt=2024-01-01/country=fr`.
    pub filter: Option<String>,
    /// The least value, as text, of the first key that `filter` leaves open.
    pub from: Option<String>,
    /// The greatest value of that key.
    pub to: Option<String>,
    /// The name of the last partition of the page before.
    pub after: Option<String>,
    /// The most partitions to give, up to 10,000; by default 1000.
    pub limit: Option<u32>,
    /// Reads the catalog as this version left it.
    pub version: Option<u64>,
    /// Reads it as it was at this time, such as `2024-03-01T12:00:00Z`.
    pub time: Option<String>,
    /// Seconds to wait if none matches yet.
    pub wait: Option<Seconds>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewDatabase {
    #[schemars(example = &"sales")]
    pub name: String,
    pub comment: Option<String>,
    pub location: Option<String>,
    #[serde(default)]
    pub properties: Properties,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTable {
    #[schemars(example = &"orders")]
    pub name: String,
    pub columns: Vec<ResultColumn>,
    #[serde(default)]
    pub partition_keys: Vec<ResultColumn>,
    /// As after STORED AS, such as `parquet`.
    pub format: Option<String>,
    /// What separates the fields of a text file.
    pub delimiter: Option<String>,
    #[serde(default)]
    pub external: bool,
    pub location: Option<String>,
    pub comment: Option<String>,
    #[serde(default)]
    pub properties: Properties,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPartition {
    /// A value for each key.
    pub values: BTreeMap<String, String>,
    pub location: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PropertiesChange {
    /// The properties to set. Others stay.
    pub properties: Properties,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DropQuery {
    /// Drops the database's tables too.
    pub cascade: bool,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UploadQuery {
    /// Such as `dt=2024-01-01`.
    pub partition: Option<String>,
    /// Replaces the files that are there.
    pub overwrite: bool,
    /// The file's name, whose ending tells its compression; by default `upload`.
    pub name: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HistoryQuery {
    /// Only the commits of this database, or of `table` in it.
    pub database: Option<String>,
    pub table: Option<String>,
    /// The most commits to give; by default 100.
    pub limit: Option<u32>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DiffQuery {
    /// The earlier version; by default 0.
    pub from: u64,
    /// By default, the latest.
    pub to: Option<u64>,
    /// That of `table`; by default `default`.
    pub database: Option<String>,
    /// Only the changes to this table.
    pub table: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Restoration {
    pub version: u64,
    /// Only the partitions with these values.
    #[serde(default)]
    pub partition: BTreeMap<String, String>,
}

/// The answer to a change.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Changed {
    pub version: Version,
    pub warnings: Vec<String>,
}
