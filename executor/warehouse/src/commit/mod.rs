//! The way of a change: plan it against the latest version, put its files in the store, sync them, append to the log,
//! publish. The changes that waited together take each step together, and so share every fsync.

mod catalog;
mod files;
mod guard;
mod publish;

use std::collections::BTreeSet;
use std::path::PathBuf;

use hashbrown::HashSet;
use skep_metastore::{Draft, Entry, SideRecord, View};
use skep_schemas::catalog::{FileId, Location, StatementId};
use skep_schemas::events::{Commit, Event, Origin};
use skep_schemas::{Result, Version};

pub(crate) use self::publish::publish;
use crate::holder::Holder;
use crate::{Change, Committed, disk, store};

/// One change on its way to becoming events.
struct Plan<'a, 'log> {
    holder: &'a Holder,
    draft: &'a mut Draft<'log>,
    change: &'a Change,
    /// The stored version, and the commits up to it that are not published.
    stored: Version,
    unpublished: &'a BTreeSet<Version>,
    /// What others did to the directories that the change touches. It becomes a commit of its own, just before.
    adoptions: Vec<Event>,
    events: Vec<Event>,
    side_records: Vec<SideRecord>,
    observed: HashSet<Location>,
    /// Files to put in the store.
    kept: Vec<(PathBuf, FileId)>,
    /// Files that nobody may have synced yet.
    unsynced: Vec<PathBuf>,
}

impl Plan<'_, '_> {
    fn view(&self) -> View<'_> {
        self.draft.view()
    }

    fn record(&mut self, event: Event) -> Result<()> {
        self.draft.suppose(&event)?;
        match event {
            Event::FilesAdopted { .. } => self.adoptions.push(event),
            _ => self.events.push(event),
        }
        Ok(())
    }

    /// Appends the change's commits to the draft, and notes what must be synced before the draft is written.
    fn append(mut self, unsynced: &mut Vec<PathBuf>) -> Result<Vec<Commit>> {
        let (change, holder) = (self.change, self.holder);
        self.check_reads()?;
        change.operations.iter().try_for_each(|operation| self.operation(operation))?;
        for (source, id) in &self.kept {
            store::keep(&*holder.options.disk, &holder.paths, source, *id, unsynced)?;
        }
        unsynced.append(&mut self.unsynced);

        let mut commits = Vec::new();
        if !self.adoptions.is_empty() {
            let origin = Origin { statement: StatementId::generate(), idempotency_key: None, ..change.origin.clone() };
            let (reads, side_records) = Default::default();
            let entry = Entry { origin, text: None, base: change.base, reads, events: self.adoptions, side_records };
            commits.push(self.draft.append(entry)?);
        }
        if !self.events.is_empty() {
            let Change { origin, text, base, reads, .. } = change;
            let (origin, text, reads) = (origin.clone(), text.clone(), reads.clone());
            let entry =
                Entry { origin, text, base: *base, reads, events: self.events, side_records: self.side_records };
            commits.push(self.draft.append(entry)?);
        }
        Ok(commits)
    }
}

/// Commits the changes in order. One that is refused does not stop the others.
pub(crate) fn group(holder: &Holder, changes: &[&Change]) -> Vec<Result<Committed>> {
    if changes.iter().any(|change| change.moves_directories()) {
        publish(holder, Vec::new());
    }
    let head = holder.log.head();
    let mut draft = holder.log.draft();
    let (mut commits, mut unsynced) = (Vec::new(), Vec::new());
    let mut versions = Vec::new();
    for change in changes {
        draft.forget_supposed();
        versions.push(draft.view().committed(&change.origin).and_then(|earlier| {
            if earlier.is_none() {
                let (adoptions, events, side_records, observed, kept) = Default::default();
                let (draft, stored, unpublished) = (&mut draft, head.version, &head.unpublished);
                let plan = Plan {
                    holder,
                    draft,
                    change,
                    stored,
                    unpublished,
                    adoptions,
                    events,
                    side_records,
                    observed,
                    kept,
                    unsynced: Vec::new(),
                };
                commits.extend(plan.append(&mut unsynced)?);
            }
            Ok(earlier.unwrap_or(draft.version()))
        }));
    }

    let disk = &*holder.options.disk;
    let written = if commits.is_empty() {
        drop(draft);
        Ok(())
    } else {
        disk::sync_all(disk, unsynced).and_then(|()| disk.write_log(true, Box::new(|sync| draft.write(sync))))
    };
    let failures = if written.is_ok() { publish(holder, commits) } else { Default::default() };
    let outcome = |version: Version| {
        if version > head.version {
            written.clone()?;
        }
        let warning = failures.get(&version).map(|error| {
            format!("version {} is committed, but its files are not yet in place for other engines: {error}", version.0)
        });
        Ok(Committed { version, warning })
    };
    versions.into_iter().map(|version| version.and_then(outcome)).collect()
}
