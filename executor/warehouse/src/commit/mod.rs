//! The way of a change: plan it against the latest version, put its files in the store, sync them, append to the log,
//! publish. The changes that waited together take each step together, and so share every fsync.

mod ahead;
mod catalog;
mod files;
mod guard;
mod moving;
mod owners;
mod publish;
mod purge;
mod relink;
mod restore;
mod revert;
mod rules;

use std::cell::OnceCell;
use std::path::PathBuf;

use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use skep_filesystem::side_by_side;
use skep_metastore::{Draft, Entry, Head, Overlay, SideRecord, Sketch, View};
use skep_schemas::catalog::{FileId, Location, StatementId};
use skep_schemas::events::{Commit, Event, Origin, Target};
use skep_schemas::{Error, ErrorKind, Result, Version};

pub(crate) use self::catalog::describe;
pub(crate) use self::publish::{Unsynced, publish};
pub(crate) use self::purge::erase_traces;
pub(crate) use self::relink::lacking;
use crate::access::Judge;
use crate::holder::{At, Holder};
use crate::paths::Place;
use crate::{Change, Committed, Lister, Operation, Source, Stamp, disk, remote, standby, store};

/// One change on its way to becoming events.
struct Plan<'a> {
    holder: &'a Holder,
    sketch: Sketch<'a>,
    change: &'a Change,
    /// The stored version that it is planned on, and the commits up to it that are not published.
    head: &'a Head,
    /// It is planned for a transaction to read, on a version that may no longer be the latest.
    is_rehearsal: bool,
    lister: Lister<'a>,
    observed: HashSet<Location>,
    /// The remote directories that were found writable.
    writable: HashSet<Location>,
    /// What a transaction saw of each file that it wrote, before that was uploaded.
    staged: HashMap<FileId, Stamp>,
    /// The partitions that it read and that lie outside their tables' roots.
    placed: OnceCell<HashMap<Location, Target>>,
    made: Made,
}

#[derive(Default)]
struct Made {
    /// What others did to the directories that the change touches. It becomes a commit of its own, just before.
    adoptions: Vec<Event>,
    events: Vec<Event>,
    side_records: Vec<SideRecord>,
    /// Files to put in the store.
    kept: Vec<(Source, FileId)>,
    /// Files that nobody may have synced yet.
    unsynced: Vec<PathBuf>,
}

/// What a change would do.
#[derive(Serialize, Deserialize)]
pub(crate) struct Rehearsed {
    pub overlay: Overlay,
    pub touched: Vec<Location>,
}

impl<'a> Plan<'a> {
    fn of(
        holder: &'a Holder,
        sketch: Sketch<'a>,
        change: &'a Change,
        head: &'a Head,
        is_rehearsal: bool,
    ) -> Result<Self> {
        let ((observed, writable, staged, placed, made), lister) = (Default::default(), Lister::new(&holder.paths));
        let mut plan =
            Self { holder, sketch, change, head, is_rehearsal, lister, observed, writable, staged, placed, made };
        plan.check_reads()?;
        plan.look_at_operands()?;
        change.operations.iter().try_for_each(|operation| plan.permitted(operation))?;
        Ok(plan)
    }

    fn permitted(&mut self, operation: &Operation) -> Result<()> {
        let (Some(caller), before) = (&self.change.caller, self.made.events.len()) else {
            return self.operation(operation);
        };
        Judge::new(self.holder, self.view(), caller)?.check_operation(operation, self.change)?;
        self.operation(operation)?;
        match operation {
            Operation::Restore { .. } | Operation::Undrop { .. } | Operation::Revert(_) => {
                Judge::new(self.holder, self.view(), caller)?.check_undone(&self.made.events[before..])
            }
            _ => Ok(()),
        }
    }

    fn view(&self) -> View<'_> {
        self.sketch.view()
    }

    fn record(&mut self, event: Event) -> Result<()> {
        self.sketch.suppose(&event)?;
        match event {
            Event::FilesAdopted { .. } => self.made.adoptions.push(event),
            _ => self.made.events.push(event),
        }
        Ok(())
    }
}

impl Made {
    /// Appends the change's commits to the draft, and notes what must be synced before the draft is written.
    fn append(
        mut self,
        holder: &Holder,
        change: &Change,
        draft: &mut Draft<'_>,
        unsynced: &mut Vec<PathBuf>,
    ) -> Result<Vec<Commit>> {
        let mut copies = Vec::new();
        for (source, id) in &self.kept {
            match source {
                Source::Local(path) => store::keep(&*holder.options.disk, &holder.paths, path, *id, unsynced)?,
                Source::Remote(file) => copies.push((file, *id)),
            }
        }
        side_by_side(&copies, |(file, id)| {
            let Place::Remote(_, from) = holder.paths.place(&holder.find(file)?)? else { return Ok(()) };
            let place = remote::keeping(&holder.paths, &file.location, *id)?;
            holder.paths.on_remote(&format!("copy {} to", file.location), &place, |remote, to| {
                remote.copy(&from, to, file.stamp)
            })
        })?;
        unsynced.append(&mut self.unsynced);

        let mut commits = Vec::new();
        if !self.adoptions.is_empty() {
            let origin = Origin { statement: StatementId::generate(), idempotency_key: None, ..change.origin.clone() };
            let (reads, side_records) = Default::default();
            let entry = Entry { origin, text: None, base: change.base, reads, events: self.adoptions, side_records };
            commits.push(draft.append(entry)?);
        }
        if !self.events.is_empty() {
            let Change { origin, text, base, reads, .. } = change;
            let (origin, text, reads) = (origin.clone(), text.clone(), reads.clone());
            let entry =
                Entry { origin, text, base: *base, reads, events: self.events, side_records: self.side_records };
            commits.push(draft.append(entry)?);
        }
        Ok(commits)
    }
}

/// Plans a change, and writes nothing.
pub(crate) fn rehearse(holder: &Holder, at: &At, change: &Change) -> Result<Rehearsed> {
    let sketch = holder.log.sketch(at.head.version, &at.overlay);
    let Plan { mut sketch, made, lister, .. } = Plan::of(holder, sketch, change, &at.head, true)?;
    made.side_records.iter().for_each(|record| sketch.suppose_record(record));
    let touched = made.events.iter().flat_map(|event| match event {
        // A new directory is empty, as a missing one is, so only its parent looks different.
        Event::DirectoryCreated(new) if lister.is_directory(new).unwrap_or(false) => Vec::new(),
        Event::DirectoryCreated(new) => new.parent().into_iter().collect(),
        _ => event.directories().into_iter().cloned().collect(),
    });
    Ok(Rehearsed { touched: touched.collect(), overlay: sketch.into_overlay() })
}

/// For a commit that was appended as a standby took over, or when the fence could not be looked for.
fn undecided(cause: Error) -> Error {
    let error = Error::new(ErrorKind::Io, format!("the commit may or may not be kept: {}", cause.message));
    error.hint("SHOW HISTORY on the primary tells")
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
        versions.push(draft.view().committed(&change.origin).and_then(|earlier| {
            if earlier.is_none() {
                let made = Plan::of(holder, draft.sketch(), change, &head, false)?.made;
                commits.extend(made.append(holder, change, &mut draft, &mut unsynced)?);
            }
            Ok(earlier.unwrap_or(draft.version()))
        }));
    }

    let disk = &*holder.options.disk;
    let written = if commits.is_empty() {
        drop(draft);
        Ok(())
    } else {
        disk::sync_all(disk, unsynced)
            .and_then(|()| disk.write_log(true, Box::new(|sync| draft.write(sync))))
            .and_then(|()| standby::check_may_write(&holder.paths).map_err(undecided))
    };
    let failures = if written.is_ok() { publish(holder, commits) } else { Default::default() };
    let outcome = |version: Version| {
        if version > head.version {
            written.clone()?;
        }
        let warning = failures.get(&version).map(|error| {
            format!("version {} is committed, but its files are not yet in place for other engines: {error}", version.0)
        });
        Ok(Committed { version, warning, ..Committed::default() })
    };
    versions.into_iter().map(|version| version.and_then(outcome)).collect()
}
