//! Writing: commits are gathered in a draft, each seeing those before it, and share one fsync.

use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::MutexGuard;
use rocksdb::{WriteBatch, WriteOptions};
use skep_schemas::access::Rule;
use skep_schemas::events::{Commit, Digest, Event, Origin, TableRead};
use skep_schemas::{Error, Result, Version};

use crate::keys::{Key, Space};
use crate::projection::Rows;
use crate::view::Layer;
use crate::{FORMAT, Metastore, Sketch, Tip, View, encode, hash, shelves, short_hash};

pub(crate) const SALT: usize = 16;

/// Users' data that a commit only names. Erasing it leaves the chain whole, and the salt keeps the name from
/// giving it away.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct SideRecord {
    pub digest: Digest,
    pub(crate) stored: Vec<u8>,
}

impl SideRecord {
    pub fn new(content: &[u8]) -> Self {
        let stored = [&rand::random::<[u8; SALT]>()[..], content].concat();
        Self { digest: short_hash(&stored), stored }
    }
}

/// A commit, less what the log adds.
pub struct Entry {
    pub origin: Origin,
    pub text: Option<String>,
    pub base: Version,
    pub reads: Vec<TableRead>,
    pub events: Vec<Event>,
    /// Those that the events name.
    pub side_records: Vec<SideRecord>,
}

/// The right to write, and what has been written so far. Dropping it leaves the log as it was.
pub struct Draft<'a> {
    store: &'a Metastore,
    stored: MutexGuard<'a, Tip>,
    tip: Tip,
    batch: WriteBatch,
    appended: Layer,
    unpublished: Vec<Version>,
}

impl Metastore {
    /// Waits for the writer before.
    pub fn draft(&self) -> Draft<'_> {
        let stored = self.tip.lock();
        let (batch, appended, unpublished) = Default::default();
        Draft { store: self, tip: stored.clone(), stored, batch, appended, unpublished }
    }
}

impl Draft<'_> {
    /// The version of the last commit, appended or stored.
    pub fn version(&self) -> Version {
        self.tip.version
    }

    /// The catalog with the appended commits.
    pub fn view(&self) -> View<'_> {
        View { store: self.store, version: self.stored.version, layers: vec![&self.appended] }
    }

    /// For planning the next commit.
    pub fn sketch(&self) -> Sketch<'_> {
        Sketch { before: self.view(), next: Version(self.tip.version.0 + 1), supposed: Layer::new() }
    }

    pub fn append(&mut self, entry: Entry) -> Result<Commit> {
        let Entry { origin, text, base, reads, events, side_records } = entry;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_millis() as i64);
        let text = text.map(|text| SideRecord::new(text.as_bytes()));
        let commit = Commit {
            version: Version(self.tip.version.0 + 1),
            time: now.max(self.tip.time),
            previous: self.tip.hash.clone(),
            origin,
            text: text.as_ref().map(|text| text.digest.clone()),
            base,
            reads,
            events,
        };
        let bytes = encode(&commit)?;
        // The reader has a limit on nesting, and a record that it cannot read would end the log.
        if serde_json::from_slice::<Commit>(&bytes).is_err() {
            return Err(Error::limit("a type is nested too deeply for the catalog"));
        }
        self.append_whole(&commit, &bytes, side_records.iter().chain(&text))?;
        Ok(commit)
    }

    /// Whether `commit` is the next of this very log.
    pub(crate) fn leads_to(&self, commit: &Commit) -> bool {
        commit.version.0 == self.tip.version.0 + 1 && commit.previous == self.tip.hash
    }

    /// With all that is kept beside the log and its views.
    pub(crate) fn append_whole<'r>(
        &mut self,
        commit: &Commit,
        bytes: &[u8],
        side_records: impl Iterator<Item = &'r SideRecord>,
    ) -> Result<()> {
        let shelved = shelves::rows(&self.view(), commit)?;
        self.append_bytes(commit, bytes)?;
        for record in side_records {
            self.batch.put(Key::new(Space::Side).text(&record.digest.0), &record.stored);
        }
        for event in &commit.events {
            if let Event::AccessRemoved(Rule::Credential(credential)) = event {
                self.batch.delete(Key::new(Space::Side).text(&credential.hash.0));
            }
        }
        for (key, value) in shelved {
            match value {
                Some(value) => self.batch.put(key, value),
                None => self.batch.delete(key),
            }
        }
        if commit.events.iter().any(|event| !event.directories().is_empty()) {
            self.batch.put(Key::new(Space::Unpublished).number(commit.version.0), commit.version.0.to_string());
            self.unpublished.push(commit.version);
        }
        Ok(())
    }

    pub(crate) fn append_bytes(&mut self, commit: &Commit, bytes: &[u8]) -> Result<()> {
        let rows = || Rows::new(commit.version);
        let mut sketch = self.sketch();
        sketch.supposed.extend(rows().heading(commit)?.rows);
        for event in &commit.events {
            let changed = rows().event(&sketch.view(), event)?;
            sketch.supposed.extend(changed.rows);
        }
        for (object, value) in sketch.supposed {
            self.batch.put(object.clone().at(commit.version), &value);
            self.appended.insert(object, value);
        }
        self.batch.put(Key::new(Space::Commit).number(commit.version.0), bytes);
        self.tip = Tip { version: commit.version, time: commit.time, hash: hash(bytes) };
        Ok(())
    }

    /// The commit point. With `sync`, the commits survive a power cut once this returns.
    pub fn write(mut self, sync: bool) -> Result<()> {
        if self.stored.version == Version(0) {
            self.batch.put(Key::new(Space::Format), FORMAT.to_string());
        }
        let mut options = WriteOptions::default();
        options.set_sync(sync);
        self.store.db.write_opt(self.batch, &options).map_err(|cause| self.store.unwritable(cause))?;
        let mut head = self.store.head.write();
        head.version = self.tip.version;
        head.unpublished.extend(self.unpublished);
        *self.stored = self.tip;
        Ok(())
    }
}
