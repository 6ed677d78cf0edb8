//! Putting files that the log knows into a directory. Each gets a new id, so that an id enters one directory once and
//! leaves it once.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use hashbrown::HashSet;
use skep_schemas::catalog::{FileId, Location};
use skep_schemas::events::{Event, FileRecord, Target};
use skep_schemas::{Error, Result};

use super::files::candidates;
use super::{Plan, guard};
use crate::{Stamp, listing, store};

impl Plan<'_> {
    /// Puts `files`, each of which is or was in the directory given with it, in place of `retired`.
    pub(super) fn relink(
        &mut self,
        directory: Location,
        target: Option<Target>,
        retired: Vec<FileRecord>,
        files: Vec<(Location, FileRecord)>,
    ) -> Result<()> {
        if retired.is_empty() && files.is_empty() {
            return Ok(());
        }
        let path = self.writable(&directory)?;
        self.keep(&directory, &retired)?;
        let mut taken: HashSet<_> = self.view().files(&directory)?.into_iter().map(|file| file.name).collect();
        retired.iter().for_each(|file| _ = taken.remove(&file.name));
        let mut added = Vec::new();
        for (origin, file) in files {
            let (source, id) = (self.source_of(&origin, &file)?, FileId::generate());
            let name = candidates(&file.name).find(|name| !taken.contains(name)).unwrap_or_default();
            guard::check_file_name(&path, &name)?;
            taken.insert(name.clone());
            self.bring(source, id)?;
            added.push(FileRecord { id, name, ..file });
        }
        self.record(Event::FilesReplaced { directory, target, retired, added })
    }

    fn source_of(&self, directory: &Location, file: &FileRecord) -> Result<PathBuf> {
        let (paths, location) = (&self.holder.paths, directory.join(&file.name));
        let places = [Some(store::path(paths, file.id)), self.view().source(file.id)?, Some(paths.path(&location)?)];
        let is_it = |path: &PathBuf| fs::metadata(path).is_ok_and(|found| Stamp::from(&found).is_copy_of(file.into()));
        places.into_iter().flatten().find(is_it).ok_or_else(|| Error::data(format!("{location} is gone")))
    }

    /// A move whose every step can be taken again, whatever else its commit does to either place.
    pub(super) fn move_by_links(&mut self, from: &Location, to: &Location) -> Result<()> {
        guard::check_displaceable(&self.holder.paths, from)?;
        if guard::overlap(from, to) || !self.observe_tree(to, true)?.is_empty() {
            return Err(Error::invalid(format!("cannot move {from} to {to}: it already exists")));
        }
        let moved = |directory: &Location| to.join(directory.below(from).unwrap_or_default());
        for directory in self.directories_below(from)? {
            self.create_directory(&moved(&directory))?;
        }
        let tree = self.observe_tree(from, true)?;
        self.retire_all(tree.clone(), &None)?;
        for (directory, files) in tree {
            let files = files.into_iter().map(|file| (directory.clone(), file)).collect();
            self.relink(moved(&directory), None, Vec::new(), files)?;
        }
        self.record(Event::DirectoryRemoved(from.clone()))
    }

    /// `root` and those below it, as they will be after the events so far.
    fn directories_below(&self, root: &Location) -> Result<BTreeSet<Location>> {
        let mut directories: BTreeSet<_> = listing::tree(&self.holder.paths, root, true)?.into_keys().collect();
        for event in &self.made.events {
            match event {
                Event::DirectoryCreated(directory) | Event::FilesReplaced { directory, .. } => {
                    directories.extend(directory.below(root).map(|_| directory.clone()));
                }
                Event::DirectoryRemoved(gone) => directories.retain(|directory| directory.below(gone).is_none()),
                Event::DirectoryPruned(gone) => _ = directories.remove(gone),
                _ => {}
            }
        }
        directories.insert(root.clone());
        Ok(directories)
    }
}
