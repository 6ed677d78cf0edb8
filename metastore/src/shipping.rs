//! Commits on their way from one log to its copy on a standby.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use skep_schemas::catalog::TableId;
use skep_schemas::events::{Commit, Digest, Event};
use skep_schemas::{Error, Result, Version};

use crate::keys::{Key, Space};
use crate::{Metastore, SideRecord, decode};

/// A shipment ends with the commit that takes it past this size.
const SHIPMENT_BYTES: usize = 4 << 20;
const DIGEST_LETTERS: usize = 32;

/// A commit's stored text, which the next one's hash covers, and the side records that it names.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Shipped {
    text: String,
    side_records: Vec<SideRecord>,
}

impl Metastore {
    /// Some of the commits from `first` to `last`, in order.
    pub fn ship(&self, first: Version, last: Version) -> Result<Vec<Shipped>> {
        let key = |version: Version| Key::new(Space::Commit).number(version.0);
        let (mut cursor, mut shipped, mut bytes) = (self.cursor(&key(first), &key(last).after()), Vec::new(), 0);
        while let Some(stored) = cursor.value().filter(|_| bytes < SHIPMENT_BYTES) {
            let (text, mut side_records) = (String::from_utf8_lossy(stored).into_owned(), Vec::new());
            // Any property can name a record, so each text that looks like a digest is looked up.
            let is_digest = |name: &&str| name.len() == DIGEST_LETTERS && name.bytes().all(|it| it.is_ascii_hexdigit());
            for name in BTreeSet::from_iter(text.split('"').filter(is_digest)) {
                let stored = self.db.get(Key::new(Space::Side).text(name)).map_err(|cause| self.unreadable(cause))?;
                side_records.extend(stored.map(|stored| SideRecord { digest: Digest(name.to_owned()), stored }));
            }
            bytes += text.len() + side_records.iter().map(|record| record.stored.len()).sum::<usize>();
            shipped.push(Shipped { text, side_records });
            cursor.next();
        }
        cursor.status().map_err(|cause| self.unreadable(cause))?;
        Ok(shipped)
    }

    /// That which the next commit has of this one, if there is such a version.
    pub fn hash(&self, version: Version) -> Result<Option<Digest>> {
        let stored = self.db.get_pinned(Key::new(Space::Commit).number(version.0));
        Ok(stored.map_err(|cause| self.unreadable(cause))?.map(|stored| crate::hash(&stored)))
    }

    /// Appends those of the commits that it does not have yet, durably. Gives the tables that they purge.
    pub fn receive(&self, shipped: &[Shipped]) -> Result<Vec<TableId>> {
        let (mut draft, mut purged) = (self.draft(), Vec::new());
        let before = draft.version();
        for Shipped { text, side_records } in shipped {
            let commit: Commit = decode(text.as_bytes())?;
            if commit.version <= draft.version() {
                continue;
            } else if !draft.leads_to(&commit) {
                return Err(Error::data(format!("the primary's version {} is of another log", commit.version.0)));
            }
            draft.append_whole(&commit, text.as_bytes(), side_records.iter())?;
            for event in commit.events {
                purged.extend(if let Event::HistoryPurged { table, .. } = event { Some(table) } else { None });
            }
        }
        if draft.version() > before { draft.write(true).map(|()| purged) } else { Ok(purged) }
    }
}
