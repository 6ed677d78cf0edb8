//! Copies of the whole catalog, each into a folder that does not exist yet.

use std::path::Path;

use rocksdb::WriteBatch;
use skep_schemas::{Result, Version};

use crate::Metastore;
use crate::keys::{Key, Space};

const BATCH_BYTES: usize = 4 << 20;

impl Metastore {
    /// The catalog at one moment, while commits go on. Gives its version.
    pub fn copy_to(&self, folder: &Path) -> Result<Version> {
        let copy = Metastore::open(folder)?;
        self.copy_range(&copy, &Key(vec![u8::MAX]))?;
        Ok(copy.stored_tip()?.version)
    }

    /// The same, but with views made anew from the log. Nobody may be writing.
    pub fn rebuild_in(&self, folder: &Path) -> Result<Version> {
        let (copy, last) = (Metastore::open(folder)?, self.head().version);
        self.replay_into(&copy, last)?;
        self.copy_range(&copy, &Key::new(Space::FIRST_VIEW)).map(|()| last)
    }

    /// One cursor sees one moment.
    fn copy_range(&self, copy: &Metastore, end: &Key) -> Result<()> {
        let (mut cursor, mut batch) = (self.cursor(&Key::new(Space::Format), end), WriteBatch::default());
        while let Some((key, value)) = cursor.item() {
            batch.put(key, value);
            if batch.size_in_bytes() > BATCH_BYTES {
                copy.db.write(std::mem::take(&mut batch)).map_err(|cause| copy.unwritable(cause))?;
            }
            cursor.next();
        }
        cursor.status().map_err(|cause| self.unreadable(cause))?;
        copy.db.write(batch).and_then(|()| copy.db.flush()).map_err(|cause| copy.unwritable(cause))
    }
}
