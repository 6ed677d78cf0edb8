//! The check that the log is whole and the views are what it says.

use std::path::Path;

use skep_schemas::events::{Commit, Digest};
use skep_schemas::{Error, Result, Version};

use crate::keys::{self, Key, Space};
use crate::{Metastore, decode, hash, short_hash};

/// How many commits a replay writes at once.
const BATCH: u64 = 1000;

impl Metastore {
    /// Checks the chain, replays it into a database in the empty folder `scratch`, and compares the views byte by byte.
    pub fn verify(&self, scratch: &Path) -> Result<()> {
        let last = self.head().version;
        let replica = Metastore::open(scratch)?;
        self.replay_into(&replica, last)?;
        self.check_side_records()?;

        let (start, end) = (Key::new(Space::FIRST_VIEW), Key(vec![u8::MAX]));
        let (mut stored, mut replayed) = (self.cursor(&start, &end), replica.cursor(&start, &end));
        loop {
            while stored.key().and_then(keys::split).is_some_and(|(_, version)| version > last) {
                stored.next();
            }
            stored.status().and(replayed.status()).map_err(|cause| self.unreadable(cause))?;
            match (stored.item(), replayed.item()) {
                (None, None) => return Ok(()),
                (a, b) if a == b => {}
                (a, b) => {
                    let key = a.into_iter().chain(b).map(|(key, _)| key).min().unwrap_or_default();
                    let error = Error::data(format!("the views differ from the log at {}", key.escape_ascii()));
                    return Err(error.hint("skep rebuild makes them anew"));
                }
            }
            stored.next();
            replayed.next();
        }
    }

    /// Each is named by its digest.
    fn check_side_records(&self) -> Result<()> {
        let mut cursor = self.cursor(&Key::new(Space::Side), &Key::new(Space::Side).after());
        while let Some((key, stored)) = cursor.item() {
            if Key::new(Space::Side).text(&short_hash(stored).0).0 != key {
                return Err(Error::data(format!("the side record {} was altered", key.escape_ascii())));
            }
            cursor.next();
        }
        cursor.status().map_err(|cause| self.unreadable(cause))
    }

    pub(crate) fn replay_into(&self, replica: &Metastore, last: Version) -> Result<()> {
        let mut cursor = self.cursor(&Key::new(Space::Commit), &Key::new(Space::Commit).after());
        let (mut previous, mut time) = (Digest::default(), i64::MIN);
        let mut draft = replica.draft();
        for version in 1..=last.0 {
            let broken = |why: &str| Error::data(format!("the log is broken at version {version}: {why}"));
            cursor.status().map_err(|cause| self.unreadable(cause))?;
            let bytes = cursor.value().ok_or_else(|| broken("it is missing"))?;
            let commit: Commit = decode(bytes)?;
            match &commit {
                commit if commit.version.0 != version => return Err(broken("it is missing")),
                commit if commit.previous != previous => return Err(broken("the commit before it was altered")),
                commit if commit.time < time => return Err(broken("its time goes back")),
                _ => {}
            }
            (previous, time) = (hash(bytes), commit.time);
            draft.append_bytes(&commit, bytes)?;
            if version % BATCH == 0 {
                draft.write(false)?;
                draft = replica.draft();
            }
            cursor.next();
        }
        draft.write(false)
    }
}
