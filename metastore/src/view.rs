//! Reading the catalog at one version.

use std::collections::BTreeMap;

use rocksdb::DBRawIterator;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use skep_schemas::catalog::{Function, Location, TableId};
use skep_schemas::events::Origin;
use skep_schemas::{Database, Result, Table, TableName, Version};

use crate::keys::{self, Key, Space};
use crate::{Metastore, decode};

/// Rows of the views that are not stored yet, by object. An empty value means that the object is gone.
pub(crate) type Layer = BTreeMap<Key, Vec<u8>>;

/// How many rows a scan steps over before it seeks, which costs more.
const STEPS: usize = 4;

pub struct View<'a> {
    pub(crate) store: &'a Metastore,
    pub(crate) version: Version,
    /// Over the stored rows; the last is on top.
    pub(crate) layers: Vec<&'a Layer>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TableRow {
    pub table: Box<Table>,
    pub root: Option<Location>,
}

pub(crate) fn name_key(name: &TableName) -> Key {
    Key::new(Space::TableName).text(&name.database).text(&name.table)
}

/// Moves to the first row at or after `next`.
fn move_on(cursor: &mut DBRawIterator, next: Key) {
    let has_arrived = (0..STEPS).any(|_| {
        cursor.next();
        cursor.key().is_none_or(|key| key >= next.as_ref())
    });
    if !has_arrived {
        cursor.seek(next);
    }
}

impl View<'_> {
    pub fn databases(&self) -> Result<Vec<Database>> {
        let mut databases: Vec<Database> = self.all(Key::new(Space::Database))?;
        if let Err(index) = databases.binary_search_by(|database| database.name.as_str().cmp(Database::DEFAULT)) {
            databases.insert(index, Database::initial());
        }
        Ok(databases)
    }

    pub fn database(&self, name: &str) -> Result<Option<Database>> {
        let stored = self.get(&Key::new(Space::Database).text(name))?;
        Ok(stored.or_else(|| (name == Database::DEFAULT).then(Database::initial)))
    }

    pub fn table_names(&self, database: &str) -> Result<Vec<(String, TableId)>> {
        self.all(Key::new(Space::TableName).text(database))
    }

    pub fn table(&self, name: &TableName) -> Result<Option<Table>> {
        self.get::<(String, TableId)>(&name_key(name))?.map_or(Ok(None), |(_, id)| self.table_by_id(id))
    }

    pub fn table_by_id(&self, id: TableId) -> Result<Option<Table>> {
        Ok(self.table_row(id)?.map(|row| *row.table))
    }

    pub(crate) fn table_row(&self, id: TableId) -> Result<Option<TableRow>> {
        self.get(&Key::new(Space::Table).id(id.0))
    }

    pub fn functions(&self) -> Result<Vec<Function>> {
        self.all(Key::new(Space::Function))
    }

    pub fn function(&self, database: &str, name: &str) -> Result<Option<Function>> {
        self.get(&Key::new(Space::Function).text(database).text(name))
    }

    /// The version at which this statement, or another under its idempotency key, committed.
    pub fn committed(&self, origin: &Origin) -> Result<Option<Version>> {
        match (self.get(&Key::new(Space::Statement).id(origin.statement.0))?, &origin.idempotency_key) {
            (None, Some(key)) => self.get(&Key::new(Space::Idempotency).text(&origin.user).text(key)),
            (version, _) => Ok(version),
        }
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, object: &Key) -> Result<Option<T>> {
        let value = |bytes: &[u8]| (!bytes.is_empty()).then(|| decode(bytes)).transpose();
        if let Some(bytes) = self.supposed(object) {
            return value(bytes);
        }
        let cursor = self.store.cursor(&object.clone().at(self.version), &object.clone().after());
        cursor.status().map_err(|cause| self.store.unreadable(cause))?;
        cursor.value().map_or(Ok(None), value)
    }

    /// Every object whose key starts with `prefix`.
    pub(crate) fn all<T: DeserializeOwned>(&self, prefix: Key) -> Result<Vec<T>> {
        self.range(&prefix, &prefix.clone().after(), usize::MAX)
    }

    /// The objects from `start` up to `end`, in order. `limit` counts stored ones only.
    pub(crate) fn range<T: DeserializeOwned>(&self, start: &Key, end: &Key, limit: usize) -> Result<Vec<T>> {
        self.scan(start, end, limit, |_| None, |_, bytes| decode(bytes))
    }

    /// The same, with what `read` makes of each object's key and value, and without the objects for which `skip` gives
    /// a later key to go on from.
    pub(crate) fn scan<T>(
        &self,
        start: &Key,
        end: &Key,
        limit: usize,
        skip: impl Fn(&Key) -> Option<Key>,
        read: impl Fn(&Key, &[u8]) -> Result<T>,
    ) -> Result<Vec<T>> {
        if start >= end {
            return Ok(Vec::new());
        }
        let above: BTreeMap<_, _> = self.layers.iter().flat_map(|layer| layer.range(start..end)).collect();
        let mut above = above.into_iter().filter(|(object, _)| skip(object).is_none()).peekable();
        let mut found = Vec::new();
        let mut keep = |object: &Key, bytes: &[u8]| {
            if !bytes.is_empty() {
                found.push(read(object, bytes)?);
            }
            Result::<_>::Ok(found.len())
        };
        let mut cursor = self.store.cursor(start, end);
        while let Some(((object, version), bytes)) =
            cursor.item().and_then(|(key, bytes)| Some((keys::split(key)?, bytes)))
        {
            let object = Key(object.to_vec());
            if let Some(next) = skip(&object) {
                move_on(&mut cursor, next);
                continue;
            }
            if version > self.version {
                cursor.seek(object.at(self.version));
                continue;
            }
            while let Some((key, bytes)) = above.next_if(|(key, _)| **key < object) {
                keep(key, bytes)?;
            }
            if keep(&object, above.next_if(|(key, _)| **key == object).map_or(bytes, |(_, bytes)| bytes))? >= limit {
                break;
            }
            move_on(&mut cursor, object.after());
        }
        cursor.status().map_err(|cause| self.store.unreadable(cause))?;
        above.try_for_each(|(key, bytes)| keep(key, bytes).map(drop))?;
        Ok(found)
    }
}
