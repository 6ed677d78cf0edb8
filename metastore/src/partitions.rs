//! Partition filters as range scans.

use std::sync::Arc;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use skep_schemas::catalog::TableId;
use skep_schemas::events::{Digest, PartitionRecord};
use skep_schemas::{Error, Partition, PartitionName, Result, Storage};

use crate::keys::{self, Key, Space};
use crate::{View, encode, short_hash};

/// The partitions whose first values are `prefix`, and whose next value lies between two texts, inclusive.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PartitionRange {
    pub prefix: Vec<String>,
    pub from: Option<String>,
    pub to: Option<String>,
    /// What the value after that one must be.
    pub then: Option<String>,
}

impl PartitionRange {
    pub fn prefix(prefix: Vec<String>) -> Self {
        Self { prefix, ..Self::default() }
    }

    fn keys(&self, table: TableId) -> (Key, Key) {
        let bound = |value: &Option<String>| value.iter().fold(key(table, &self.prefix), |key, value| key.text(value));
        (bound(&self.from), bound(&self.to).after())
    }

    /// For a key in the span that lacks `then`, the least later one that may have it.
    fn skip(&self, table: TableId) -> impl Fn(&Key) -> Option<Key> {
        let known = key(table, &self.prefix).0.len();
        move |object| {
            let then = self.then.as_ref()?;
            let group = object.through_text_at(known)?;
            let wanted = group.clone().text(then);
            (!object.0.starts_with(&wanted.0)).then(|| if *object < wanted { wanted } else { group.after() })
        }
    }
}

/// Partitions, with each storage that they name given once.
#[derive(Debug, Serialize, Deserialize)]
pub struct Partitions {
    pub records: Vec<PartitionRecord>,
    storages: Vec<(Digest, Arc<Storage>)>,
}

impl Partitions {
    pub fn expand(self) -> Result<Vec<Partition>> {
        let storages: HashMap<_, _> = self.storages.into_iter().collect();
        let expand = |PartitionRecord { name, location, storage, properties, created_at }| {
            let storage = storages.get(&storage).ok_or_else(|| undefined(&storage))?.clone();
            Ok(Partition { name, location, storage, properties, created_at })
        };
        self.records.into_iter().map(expand).collect()
    }
}

/// The name under which partitions share a storage.
pub fn storage_digest(storage: &Storage) -> Result<Digest> {
    Ok(short_hash(&encode(storage)?))
}

fn undefined(digest: &Digest) -> Error {
    Error::internal(format!("the catalog has no storage {}", digest.0))
}

pub(crate) fn key(table: TableId, values: &[String]) -> Key {
    values.iter().fold(Key::new(Space::Partition).id(table.0), |key, value| key.text(value))
}

impl View<'_> {
    pub fn partition(&self, table: TableId, name: &PartitionName) -> Result<Option<PartitionRecord>> {
        self.get(&key(table, &name.0))
    }

    pub fn partitions(&self, table: TableId, range: &PartitionRange) -> Result<Partitions> {
        self.partition_page(table, range, None, usize::MAX)
    }

    /// The first `limit` of those in `range` that come after a name.
    pub fn partition_page(
        &self,
        table: TableId,
        range: &PartitionRange,
        after: Option<&PartitionName>,
        limit: usize,
    ) -> Result<Partitions> {
        let (first, end) = range.keys(table);
        let start = after.map(|name| key(table, &name.0).after()).into_iter().fold(first, Key::max);
        let mut records: Vec<PartitionRecord> =
            self.scan(&start, &end, limit, range.skip(table), |_, bytes| crate::decode(bytes))?;
        records.truncate(limit);
        self.with_storages(records)
    }

    /// They are in the keys, so no record is decoded.
    pub fn partition_names(&self, table: TableId, range: &PartitionRange) -> Result<Vec<PartitionName>> {
        let ((start, end), skipped) = (range.keys(table), key(table, &[]).0.len());
        self.scan(&start, &end, usize::MAX, range.skip(table), |key, _| {
            let values = key.0.get(skipped..).and_then(keys::texts);
            values.map(PartitionName).ok_or_else(|| Error::data("the catalog holds a damaged key"))
        })
    }

    /// Those that are not there are left out.
    pub fn partitions_named(&self, table: TableId, names: &[PartitionName]) -> Result<Partitions> {
        let found = names.iter().filter_map(|name| self.partition(table, name).transpose());
        self.with_storages(found.collect::<Result<_>>()?)
    }

    fn with_storages(&self, records: Vec<PartitionRecord>) -> Result<Partitions> {
        let mut storages = HashMap::new();
        for record in &records {
            if !storages.contains_key(&record.storage) {
                storages.insert(record.storage.clone(), Arc::new(self.storage(&record.storage)?));
            }
        }
        Ok(Partitions { records, storages: storages.into_iter().collect() })
    }

    pub fn has_storage(&self, digest: &Digest) -> Result<bool> {
        Ok(self.get::<serde::de::IgnoredAny>(&Key::new(Space::Storage).text(&digest.0))?.is_some())
    }

    pub fn storage(&self, digest: &Digest) -> Result<Storage> {
        self.get(&Key::new(Space::Storage).text(&digest.0))?.ok_or_else(|| undefined(digest))
    }
}
