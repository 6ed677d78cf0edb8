//! What keeps a snapshot's files from expiring. A process has one file for all its snapshots, in a scratch folder,
//! whose length is the oldest of their versions: that changes at once, takes no space, and ends with the process.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

use parking_lot::Mutex;
use skep_metastore::Head;
use skep_schemas::{Error, Result, Version};

use crate::{Paths, Scratch};

pub(crate) const PIN: &str = "pin";

#[derive(Default)]
pub(crate) struct Pins(Mutex<Option<Pinned>>);

struct Pinned {
    counts: BTreeMap<Version, usize>,
    file: File,
    folder: Scratch,
}

/// Holds its version, and all later ones, until dropped.
pub(crate) struct Pin(Arc<Pins>, Version);

impl Pinned {
    fn create(paths: &Paths) -> Result<Self> {
        let folder = Scratch::create(&paths.scratch())?;
        let path = folder.path().join(PIN);
        let file = File::create(&path).map_err(|cause| Error::io("create", &path, cause))?;
        Ok(Self { counts: BTreeMap::new(), file, folder })
    }
}

impl Pins {
    /// Pins the version that `head` gives. The file holds an older one by then, or is empty and holds them all, so
    /// nothing expires between learning the version and pinning it.
    pub fn pin(self: &Arc<Self>, paths: &Paths, head: impl FnOnce() -> Result<Head>) -> Result<(Pin, Head)> {
        let mut slot = self.0.lock();
        let Pinned { counts, file, folder } = match &mut *slot {
            Some(pinned) => pinned,
            none => none.insert(Pinned::create(paths)?),
        };
        let head = head().and_then(|head| match counts.keys().next() {
            Some(oldest) if *oldest <= head.version => Ok(head),
            _ => {
                file.set_len(head.version.0).map(|()| head).map_err(|cause| Error::io("write in", folder.path(), cause))
            }
        });
        head.iter().for_each(|head| *counts.entry(head.version).or_default() += 1);
        slot.take_if(|pinned| pinned.counts.is_empty());
        head.map(|head| (Pin(self.clone(), head.version), head))
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        let mut slot = self.0.0.lock();
        let Some(Pinned { counts, file, .. }) = &mut *slot else { return };
        if counts.extract_if(self.1..=self.1, |_, count| std::mem::replace(count, *count - 1) == 1).count() == 0 {
            return;
        }
        match counts.keys().next() {
            // If this fails, files are only kept for longer.
            Some(oldest) if *oldest > self.1 => _ = file.set_len(oldest.0),
            Some(_) => {}
            None => *slot = None,
        }
    }
}
