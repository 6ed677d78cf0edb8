//! Reading across versions: when things changed, and what they last were.

use std::collections::BTreeSet;

use serde::de::{DeserializeOwned, IgnoredAny};
use skep_schemas::catalog::TableId;
use skep_schemas::{Database, Result, Table, TableName, Version};

use crate::keys::{self, Key, Space};
use crate::view::{TableRow, name_key};
use crate::{View, decode};

impl View<'_> {
    /// The time of the view's commit, in milliseconds since the epoch. Version 0 has none.
    pub fn time(&self) -> Result<Option<i64>> {
        self.get(&Key::new(Space::Clock))
    }

    /// The version that was the latest at `time`.
    pub fn version_at(&self, time: i64) -> Result<Version> {
        let (mut low, mut high) = (0, self.version.0);
        while low < high {
            let middle = high - (high - low) / 2;
            if self.store.at(Version(middle)).time()? <= Some(time) { low = middle } else { high = middle - 1 }
        }
        Ok(Version(low))
    }

    /// Up to `limit` versions that changed the table, newest first.
    pub fn table_history(&self, table: TableId, limit: usize) -> Result<Vec<Version>> {
        self.versions(&Key::new(Space::History).id(table.0), limit)
    }

    /// The same for a database, its functions, and the tables that were ever in it.
    pub fn database_history(&self, name: &str, limit: usize) -> Result<Vec<Version>> {
        let mut versions = BTreeSet::from_iter(self.versions(&Key::new(Space::Database).text(name), limit)?);
        versions.extend(self.versions(&Key::new(Space::Function).text(name), usize::MAX)?);
        let names = self.revisions::<(String, TableId)>(&Key::new(Space::TableName).text(name), usize::MAX)?;
        for table in names.into_iter().filter_map(|(_, row)| Some(row?.1)).collect::<BTreeSet<_>>() {
            versions.extend(self.table_history(table, limit)?);
        }
        Ok(versions.into_iter().rev().take(limit).collect())
    }

    /// The table as it is, or as it was last, with the version that dropped it.
    pub fn last_table(&self, id: TableId) -> Result<Option<(Table, Option<Version>)>> {
        Ok(self.last::<TableRow>(&Key::new(Space::Table).id(id.0))?.map(|(row, dropped)| (*row.table, dropped)))
    }

    pub fn last_database(&self, name: &str) -> Result<Option<(Database, Option<Version>)>> {
        self.last(&Key::new(Space::Database).text(name))
    }

    /// The tables that have had this name, the latest first.
    pub fn bearers(&self, name: &TableName) -> Result<Vec<TableId>> {
        let rows = self.revisions::<(String, TableId)>(&name_key(name), usize::MAX)?;
        let mut seen = BTreeSet::new();
        Ok(rows.into_iter().filter_map(|(_, row)| Some(row?.1)).filter(|id| seen.insert(*id)).collect())
    }

    fn last<T: DeserializeOwned>(&self, object: &Key) -> Result<Option<(T, Option<Version>)>> {
        if let Some(present) = self.get(object)? {
            return Ok(Some((present, None)));
        }
        let mut dropped = None;
        for (version, row) in self.revisions(object, 2)? {
            match row {
                Some(row) => return Ok(Some((row, dropped))),
                None => dropped = Some(version),
            }
        }
        Ok(None)
    }

    fn versions(&self, prefix: &Key, limit: usize) -> Result<Vec<Version>> {
        Ok(self.revisions::<IgnoredAny>(prefix, limit)?.into_iter().map(|(version, _)| version).collect())
    }

    /// The stored rows, up to the view's version, of each object whose key starts so: newest first, and none where it
    /// went.
    pub(crate) fn revisions<T: DeserializeOwned>(
        &self,
        prefix: &Key,
        limit: usize,
    ) -> Result<Vec<(Version, Option<T>)>> {
        let (mut cursor, mut rows) = (self.store.cursor(prefix, &prefix.clone().after()), Vec::new());
        while let Some((key, bytes)) = cursor.item().filter(|_| rows.len() < limit) {
            match keys::split(key) {
                Some((object, version)) if version > self.version => {
                    let newest = Key(object.to_vec()).at(self.version);
                    cursor.seek(newest);
                }
                found => {
                    let row = (!bytes.is_empty()).then(|| decode(bytes)).transpose()?;
                    rows.extend(found.map(|(_, version)| (version, row)));
                    cursor.next();
                }
            }
        }
        cursor.status().map_err(|cause| self.store.unreadable(cause))?;
        Ok(rows)
    }
}
