//! Statements that failed or were refused. They are no part of the log: they expire, and a power cut can lose the last.

use rocksdb::WriteBatch;
use serde::{Deserialize, Serialize};
use skep_schemas::events::Origin;
use skep_schemas::{ErrorKind, Result};

use crate::keys::{Key, Space};
use crate::shelves::UNSCRUBBED;
use crate::{Metastore, encode};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Failure {
    /// Milliseconds since the epoch.
    pub time: i64,
    pub origin: Origin,
    pub kind: ErrorKind,
    pub message: String,
    pub text: String,
}

impl Failure {
    fn key(&self) -> Key {
        Key::new(Space::Failure).number(self.time.unsigned_abs()).id(self.origin.statement.0)
    }
}

impl Metastore {
    pub fn add_failure(&self, failure: &Failure) -> Result<()> {
        self.db.put(failure.key(), encode(failure)?).map_err(|cause| self.unwritable(cause))
    }

    /// Up to `limit` of those before `time`, oldest first.
    pub fn failures(&self, time: i64, limit: usize) -> Result<Vec<Failure>> {
        let start = Key::new(Space::Failure);
        self.values_between(&start, &start.clone().number(time.unsigned_abs()), limit)
    }

    /// With `scrub`, they are to leave RocksDB's files too.
    pub fn forget_failures(&self, failures: &[Failure], scrub: bool) -> Result<()> {
        if failures.is_empty() {
            return Ok(());
        }
        let mut batch = WriteBatch::default();
        failures.iter().for_each(|failure| batch.delete(failure.key()));
        if scrub {
            batch.put(Key::new(Space::Note).text(UNSCRUBBED), encode(&true)?);
        }
        self.db.write(batch).map_err(|cause| self.unwritable(cause))
    }
}
