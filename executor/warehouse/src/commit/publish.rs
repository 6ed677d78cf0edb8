//! Making the directories show what the log says. Every step can be taken again, so recovery is only a second try.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use hashbrown::HashSet;
use skep_schemas::catalog::{FileId, Location};
use skep_schemas::events::{Commit, Event, FileRecord};
use skep_schemas::{Error, Result, Version};

use super::files::candidates;
use super::guard::overlap;
use super::moving::Mover;
use crate::holder::Holder;
use crate::{Disk, Paths, Stamp, disk, standby, store};

/// The most new directories whose syncs wait.
const MOST_UNSYNCED: usize = 1000;

/// Commits that only made directories, as CREATE TABLE does, and are acknowledged before those are synced. The log keeps
/// them as unpublished until then, so the directories come back after a power cut.
#[derive(Default)]
pub(crate) struct Unsynced {
    versions: Vec<Version>,
    parents: Vec<PathBuf>,
    directories: usize,
}

impl Unsynced {
    /// Syncs them together with `changed`. Their marks go before any later one, or recovery could undo a removal.
    pub(crate) fn settle(&mut self, holder: &Holder, mut changed: Vec<PathBuf>) -> Result<()> {
        changed.extend(self.parents.iter().cloned());
        changed.sort();
        changed.dedup();
        changed.retain(|directory| directory.is_dir());
        disk::sync_all(&*holder.options.disk, changed)?;
        self.versions.iter().try_for_each(|version| mark(holder, *version))?;
        *self = Self::default();
        Ok(())
    }
}

fn mark(holder: &Holder, version: Version) -> Result<()> {
    holder.options.disk.write_log(false, Box::new(|_| holder.log.mark_published(version)))
}

/// How many local directories the commits make, if that is all that they do on the disk.
fn only_new_directories(commits: &[Commit]) -> Option<usize> {
    let count = |event: &Event| match event {
        Event::DirectoryCreated(directory) if !directory.is_remote() => Some(1),
        _ => event.directories().is_empty().then_some(0),
    };
    commits.iter().flat_map(|commit| &commit.events).map(count).sum()
}

/// Publishes every commit that is not yet; `fresh` are those that were just written. Gives the errors of those that
/// could not be, which hold up later commits in the same directories and no others.
pub(crate) fn publish(holder: &Holder, fresh: Vec<Commit>) -> BTreeMap<Version, Error> {
    let mut directories = fresh.iter().flat_map(|commit| &commit.events).flat_map(Event::directories);
    let holder = &if directories.any(Location::is_remote) { holder.clone() } else { holder.hasty() };
    let unpublished = holder.log.head().unpublished;
    let first_fresh = fresh.first().map_or(Version(u64::MAX), |commit| commit.version);
    let mut commits = Vec::new();
    for version in unpublished.range(..first_fresh) {
        match holder.log.commits(*version, 1) {
            Ok(commit) => commits.extend(commit),
            Err(error) => return unpublished.iter().map(|version| (*version, error.clone())).collect(),
        }
    }
    let is_first_try = commits.is_empty() && !fresh.is_empty();
    commits.extend(fresh.into_iter().filter(|commit| unpublished.contains(&commit.version)));

    let retired = commits.iter().flat_map(|commit| &commit.events).flat_map(|event| match event {
        Event::FilesReplaced { retired, .. } => &retired[..],
        _ => &[],
    });
    let retired = retired.map(|file| file.id).collect();
    let disk = &*holder.options.disk;
    let may_go_on = &standby::watch(&holder.paths);
    let mut publisher = Publisher { disk, paths: &holder.paths, may_go_on, retired, changed: Vec::new() };
    let mut mover = Mover::new(&holder.paths, may_go_on, &commits);
    let (mut failures, mut done) = (BTreeMap::new(), Vec::new());
    let mut blocked: Vec<(&Location, Error)> = Vec::new();
    for commit in &commits {
        let directories: Vec<_> = commit.events.iter().flat_map(Event::directories).collect();
        let blocker = blocked.iter().find(|(other, _)| directories.iter().any(|directory| overlap(directory, other)));
        let outcome = match blocker {
            Some((_, error)) => Err(error.clone()),
            None => {
                let mut local =
                    commit.events.iter().filter(|event| !event.directories().iter().any(|it| it.is_remote()));
                local
                    .try_for_each(|event| publisher.event(event))
                    .and_then(|()| mover.commit(&commit.events, &publisher.retired))
            }
        };
        match outcome {
            Ok(()) => done.push(commit.version),
            Err(error) => {
                blocked.extend(directories.iter().map(|directory| (*directory, error.clone())));
                failures.insert(commit.version, error);
            }
        }
        if commit.version < first_fresh {
            // The first try may have changed any of these, and not synced it.
            for path in directories.iter().filter_map(|directory| holder.paths.path(directory).ok()) {
                let is_ours = |path: &&Path| rustix::fs::access(*path, rustix::fs::Access::WRITE_OK).is_ok();
                publisher.changed.extend(path.ancestors().filter(is_ours).map(Path::to_owned));
            }
        }
    }

    let mut unsynced = holder.unsynced.lock();
    if let Some(new) = only_new_directories(&commits)
        && is_first_try
        && unsynced.directories + new < MOST_UNSYNCED
    {
        done.iter().for_each(|version| holder.log.show_published(*version));
        unsynced.versions.extend(done);
        unsynced.parents.extend(publisher.changed);
        unsynced.directories += new;
        return failures;
    }
    let mut outcome = unsynced.settle(holder, publisher.changed);
    for version in done {
        outcome = outcome.and_then(|()| mark(holder, version));
        failures.extend(outcome.clone().err().map(|error| (version, error)));
    }
    failures
}

/// Asked before each step, since a primary that was paused may have been replaced meanwhile.
pub(super) type Check<'a> = &'a (dyn Fn() -> Result<()> + Sync);

struct Publisher<'a> {
    disk: &'a dyn Disk,
    paths: &'a Paths,
    may_go_on: Check<'a>,
    /// The files that these commits retire. One that they also add need never appear.
    retired: HashSet<FileId>,
    /// Directories to sync.
    changed: Vec<PathBuf>,
}

impl Publisher<'_> {
    fn event(&mut self, event: &Event) -> Result<()> {
        (self.may_go_on)()?;
        match event {
            Event::FilesReplaced { directory, retired, added, .. } => {
                let directory = self.paths.path(directory)?;
                disk::create_directories(self.disk, &directory, &mut self.changed)?;
                // Other engines may see part of the old files or part of the new, never both.
                retired.iter().try_for_each(|file| self.retire(&directory, file))?;
                added
                    .iter()
                    .filter(|file| !self.retired.contains(&file.id))
                    .try_for_each(|file| self.add(&directory, file))?;
                self.changed.push(directory);
                Ok(())
            }
            Event::DirectoryCreated(directory) => {
                disk::create_directories(self.disk, &self.paths.path(directory)?, &mut self.changed)
            }
            Event::DirectoryRemoved(directory) => {
                let tree =
                    walkdir::WalkDir::new(self.paths.path(directory)?).contents_first(true).into_iter().flatten();
                let directories: Vec<_> = tree.filter(|entry| entry.file_type().is_dir()).collect();
                directories.iter().try_for_each(|entry| self.remove_if_empty(entry.path()))
            }
            Event::DirectoryPruned(directory) => self.remove_if_empty(&self.paths.path(directory)?),
            Event::DirectoryMoved { from, to } => {
                let (from, to) = (self.paths.path(from)?, self.paths.path(to)?);
                if from.exists() && !to.exists() {
                    to.parent()
                        .map_or(Ok(()), |parent| disk::create_directories(self.disk, parent, &mut self.changed))?;
                    // The files must not move to a place that a power cut could lose.
                    self.changed.retain(|directory| directory.is_dir());
                    disk::sync_all(self.disk, std::mem::take(&mut self.changed))?;
                    self.disk.rename(&from, &to).map_err(|cause| Error::io("move", &from, cause))?;
                }
                self.changed.extend([from.parent(), to.parent()].into_iter().flatten().map(Path::to_owned));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// A file of the same name that is not the logged one is someone else's, and stays.
    fn retire(&self, directory: &Path, file: &FileRecord) -> Result<()> {
        (self.may_go_on)()?;
        let path = directory.join(&file.name);
        match fs::metadata(&path) {
            Ok(metadata) if Stamp::from(&metadata).is_copy_of(file.into()) => self.disk.remove_file(&path),
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(cause),
            _ => Ok(()),
        }
        .map_err(|cause| Error::io("remove", &path, cause))
    }

    /// If someone took the name since the commit, the file gets the next.
    fn add(&self, directory: &Path, file: &FileRecord) -> Result<()> {
        (self.may_go_on)()?;
        for path in candidates(&file.name).map(|name| directory.join(name)) {
            match fs::symlink_metadata(&path) {
                Ok(metadata) if Stamp::from(&metadata).is_copy_of(file.into()) => break,
                Ok(_) => {}
                Err(_) => return disk::link_or_copy(self.disk, &store::path(self.paths, file.id), &path),
            }
        }
        Ok(())
    }

    fn remove_if_empty(&mut self, directory: &Path) -> Result<()> {
        if unless_staying(self.disk.remove_directory(directory))
            .map_err(|cause| Error::io("remove", directory, cause))?
        {
            self.changed.extend(directory.parent().map(Path::to_owned));
        }
        Ok(())
    }
}

/// Whether a directory went. One that holds something, or that Skep may not remove, stays.
pub(super) fn unless_staying(removal: io::Result<()>) -> io::Result<bool> {
    use ErrorKind::{DirectoryNotEmpty, NotADirectory, NotFound, PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    removal.map(|()| true).or_else(|cause| match cause.kind() {
        DirectoryNotEmpty | NotADirectory | NotFound | PermissionDenied | ReadOnlyFilesystem | ResourceBusy => {
            Ok(false)
        }
        _ => Err(cause),
    })
}
