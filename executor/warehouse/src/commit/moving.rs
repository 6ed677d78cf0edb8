//! Publishing on HDFS and S3: moving files between the store and their directories, many at a time.

use std::collections::BTreeSet;

use hashbrown::{HashMap, HashSet};
use skep_filesystem::{Stamp, side_by_side};
use skep_schemas::Result;
use skep_schemas::catalog::{FileId, Location};
use skep_schemas::events::{Commit, Event, FileRecord};

use super::files::candidates;
use super::publish::{Check, unless_staying};
use crate::paths::Place;
use crate::{Lister, Paths, remote};

pub(super) struct Mover<'a> {
    paths: &'a Paths,
    may_go_on: Check<'a>,
    /// For a file that is retired, those that later take its place and cannot be told from it.
    twins: HashMap<FileId, Vec<FileId>>,
    /// The directories that the commits remove, which need no marker meanwhile.
    removed: HashSet<&'a Location>,
    /// Events that may be published together, since none is about the files of another's directory.
    batch: Vec<&'a Event>,
    in_batch: HashSet<&'a Location>,
    /// The directories that go after the batch, and whether those below them do.
    removals: Vec<(&'a Location, bool)>,
}

impl<'a> Mover<'a> {
    pub(super) fn new(paths: &'a Paths, may_go_on: Check<'a>, commits: &'a [Commit]) -> Self {
        let (mut twins, mut gone) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<&FileRecord>>::new());
        for event in commits.iter().flat_map(|commit| &commit.events) {
            if let Event::FilesReplaced { directory, retired, added, .. } = event
                && directory.is_remote()
            {
                retired.iter().for_each(|file| gone.entry((directory, &file.name)).or_default().push(file));
                for new in added {
                    let earlier = gone.get(&(directory, &new.name)).into_iter().flatten();
                    for old in earlier.filter(|old| Stamp::from(new).is_copy_of((**old).into())) {
                        twins.entry(old.id).or_default().push(new.id);
                    }
                }
            }
        }
        Self {
            paths,
            may_go_on,
            twins,
            removed: HashSet::new(),
            batch: Vec::new(),
            in_batch: HashSet::new(),
            removals: Vec::new(),
        }
    }

    /// Publishes the events of one commit that are about remote directories. Files in `retired` need never appear.
    pub(super) fn commit(&mut self, events: &'a [Event], retired: &HashSet<FileId>) -> Result<()> {
        (self.batch, self.in_batch, self.removals) = Default::default();
        let events = events.iter().filter(|event| event.directories().iter().any(|directory| directory.is_remote()));
        let removed = |event: &'a Event| if let Event::DirectoryRemoved(gone) = event { Some(gone) } else { None };
        self.removed = events.clone().filter_map(removed).collect();
        for event in events {
            let joins = match event {
                Event::FilesReplaced { directory, retired, added, .. } => {
                    !self.in_batch.contains(directory)
                        && (self.removals.is_empty() || added.is_empty() && !retired.is_empty())
                }
                Event::DirectoryCreated(_) => self.removals.is_empty(),
                _ => !matches!(event, Event::DirectoryMoved { .. }),
            };
            if !joins {
                self.flush(retired)?;
            }
            match event {
                Event::DirectoryRemoved(directory) => self.removals.push((directory, true)),
                Event::DirectoryPruned(directory) => self.removals.push((directory, false)),
                Event::DirectoryMoved { from, to } => {
                    if self.paths.status(from)?.is_some() && self.paths.status(to)?.is_none() {
                        self.rename(from, to, Stamp::default())?;
                    }
                }
                Event::FilesReplaced { directory, .. } => {
                    self.in_batch.insert(directory);
                    self.batch.push(event);
                }
                _ => self.batch.push(event),
            }
        }
        self.flush(retired)
    }

    fn flush(&mut self, later_retired: &HashSet<FileId>) -> Result<()> {
        let (mut old, mut new, mut empty) = (Vec::new(), Vec::new(), Vec::new());
        self.in_batch.clear();
        for event in std::mem::take(&mut self.batch) {
            match event {
                Event::FilesReplaced { directory, retired, added, .. } => {
                    old.extend(retired.iter().map(|file| (directory, file)));
                    new.extend(
                        added.iter().filter(|file| !later_retired.contains(&file.id)).map(|file| (directory, file)),
                    );
                    empty.extend((added.is_empty() && !self.is_to_be_removed(directory)).then_some(directory));
                }
                _ => empty.extend(event.directories()),
            }
        }
        // Other engines may see part of the old files or part of the new, never both.
        side_by_side(&old, |(directory, file)| self.retire(directory, file))?;
        side_by_side(&new, |(directory, file)| self.add(directory, file))?;
        let filled: HashSet<_> = new.iter().map(|(directory, _)| *directory).collect();
        empty.retain(|directory| !filled.contains(directory));
        let create =
            |directory: &&_| self.paths.on_remote("create", directory, |remote, path| remote.create_directory(path));
        side_by_side(&empty, create)?;
        self.remove_directories()
    }

    /// A file of the same name that is not the logged one is someone else's, and stays.
    fn retire(&self, directory: &Location, file: &FileRecord) -> Result<()> {
        // If a twin has left the store, this step was taken before, and what looks like the file is the twin.
        for twin in self.twins.get(&file.id).into_iter().flatten() {
            if self.paths.file_status(&remote::keeping(self.paths, directory, *twin)?)?.is_none() {
                return Ok(());
            }
        }
        let location = directory.join(&file.name);
        match self.paths.file_status(&location)? {
            Some(found) if found.is(file.into()) => {
                self.rename(&location, &remote::keeping(self.paths, directory, file.id)?, file.into())
            }
            _ => Ok(()),
        }
    }

    /// If someone took the name since the commit, the file gets the next.
    fn add(&self, directory: &Location, file: &FileRecord) -> Result<()> {
        (self.may_go_on)()?;
        let kept = remote::keeping(self.paths, directory, file.id)?;
        for location in candidates(&file.name).map(|name| directory.join(&name)) {
            match self.paths.file_status(&location)? {
                Some(found) if found.is(file.into()) => return remote::remove_all(self.paths, &[kept]),
                Some(_) => {}
                None => {
                    // One that is in neither place was published before, and has been deleted by hand since.
                    let is_gone = || self.paths.status(&kept).is_ok_and(|found| found.is_none());
                    return self
                        .rename(&kept, &location, file.into())
                        .or_else(|error| is_gone().then_some(()).ok_or(error));
                }
            }
        }
        Ok(())
    }

    fn rename(&self, from: &Location, to: &Location, stamp: Stamp) -> Result<()> {
        (self.may_go_on)()?;
        let Place::Remote(_, source) = self.paths.place(from)? else { return Ok(()) };
        self.paths.on_remote(&format!("move {from} to"), to, |remote, path| remote.rename(&source, path, stamp))
    }

    fn is_to_be_removed(&self, directory: &Location) -> bool {
        directory.ancestors().any(|above| self.removed.contains(&above))
    }

    fn remove_directories(&mut self) -> Result<()> {
        (self.may_go_on)()?;
        let (removals, lister, mut all) =
            (std::mem::take(&mut self.removals), Lister::new(self.paths), BTreeSet::new());
        lister.look_ahead(removals.iter().filter(|(_, is_deep)| *is_deep).map(|(root, _)| *root), true);
        for (root, is_deep) in &removals {
            all.extend(if *is_deep {
                Vec::from_iter(lister.tree(root, true)?.into_keys())
            } else {
                vec![(*root).clone()]
            });
        }
        let depth = |directory: &&Location| directory.0.matches('/').count();
        let mut order = Vec::from_iter(&all);
        order.sort_by_key(depth);
        for level in order.chunk_by(|a, b| depth(a) == depth(b)).rev() {
            side_by_side(level, |directory| self.remove_if_empty(directory))?;
        }
        // On S3 a directory with no marker would go with the last thing in it.
        let parents = BTreeSet::from_iter(removals.iter().filter_map(|(root, _)| root.parent()));
        let parents = Vec::from_iter(parents.difference(&all).filter(|parent| !self.is_to_be_removed(parent)));
        side_by_side(&parents, |parent| {
            self.paths.on_remote("create", parent, |remote, path| match remote.has_directories() {
                true => Ok(()),
                false => unless_staying(remote.create_directory(path)).map(drop),
            })
        })?;
        removals.iter().for_each(|(root, _)| _ = self.removed.remove(root));
        Ok(())
    }

    fn remove_if_empty(&self, directory: &Location) -> Result<()> {
        self.paths
            .on_remote("remove", directory, |remote, path| unless_staying(remote.remove_directory(path)).map(drop))
    }
}
