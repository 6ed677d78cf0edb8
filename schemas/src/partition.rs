//! Partitions, and the way Hive spells them as directories.

use std::fmt::Write;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::catalog::{Column, Location, Properties, Storage, Table};
use crate::{Error, Result};

/// The value of the partition that takes rows whose key is NULL or empty.
pub const DEFAULT_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// A partition's values as text, in the order of the table's keys. An unpartitioned table's data has the empty name.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct PartitionName(pub Vec<String>);

impl PartitionName {
    /// The directory below the table's, such as `dt=2024-01-01/hour=12%3A00`.
    pub fn path(&self, keys: &[Column]) -> String {
        let levels = keys.iter().zip(&self.0).map(|(key, value)| format!("{}={}", escape(&key.name), escape(value)));
        levels.collect::<Vec<_>>().join("/")
    }

    /// Whether it has each value that is given, in the order of the keys.
    pub fn fits(&self, values: &[Option<String>]) -> bool {
        values.iter().zip(&self.0).all(|(wanted, value)| wanted.as_ref().is_none_or(|wanted| wanted == value))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Partition {
    pub name: PartitionName,
    pub location: PartitionLocation,
    /// The columns and format that the partition was written with, which a later ALTER TABLE leaves alone.
    pub storage: Arc<Storage>,
    pub properties: Properties,
    /// Seconds since the epoch.
    pub created_at: i64,
}

impl Partition {
    /// A partition in its usual place, with the table's storage.
    pub fn of(table: &Table, name: PartitionName, created_at: i64) -> Self {
        let location = PartitionLocation::Relative(name.path(&table.partition_keys));
        Self { name, location, storage: Arc::new(table.storage.clone()), properties: Properties::new(), created_at }
    }

    pub fn directory(&self, table: &Table) -> Result<Location> {
        self.location.directory(table)
    }
}

impl PartitionLocation {
    /// The table's own directory, where the rows of an unpartitioned table are.
    pub const ROOT: Self = Self::Relative(String::new());

    pub fn directory(&self, table: &Table) -> Result<Location> {
        match (self, &table.location) {
            (Self::Absolute(location), _) => Ok(location.clone()),
            (Self::Relative(path), Some(root)) => Ok(root.join(path)),
            (Self::Relative(_), None) => Err(Error::invalid(format!("{} is a view, which has no files", table.name))),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PartitionLocation {
    /// Below the table's directory, so that it moves with the table.
    Relative(String),
    Absolute(Location),
}

/// Percent-encodes the characters that Hive keeps out of directory names.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(character) {
            let _ = write!(escaped, "%{:02X}", character as u32);
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// The inverse of [`escape`]; a `%` that no two hex digits follow stands for itself.
pub fn unescape(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('%') {
        plain.push_str(before);
        let digits = after.get(..2).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()));
        match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(code) => {
                plain.push(char::from(code));
                rest = &after[2..];
            }
            None => {
                plain.push('%');
                rest = after;
            }
        }
    }
    plain + rest
}
