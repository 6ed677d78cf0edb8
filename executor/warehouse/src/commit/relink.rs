//! Putting files that the log knows into a directory. Each gets a new id, so that an id enters one directory once and
//! leaves it once.

use std::collections::BTreeSet;

use hashbrown::HashSet;
use skep_schemas::catalog::{FileId, Location};
use skep_schemas::events::{Event, FileRecord, Target};
use skep_schemas::{Error, Result};

use super::files::candidates;
use super::{Plan, guard};
use crate::listing;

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
            let (source, id) = (self.holder.locate(&self.view(), &origin, &file)?, FileId::generate());
            let name = candidates(&file.name).find(|name| !taken.contains(name)).unwrap_or_default();
            guard::check_file_name(&path, &name)?;
            taken.insert(name.clone());
            self.bring(source, id)?;
            added.push(FileRecord { id, name, original: file.original.or(Some(file.id)), ..file });
        }
        let target = self.owner(&directory, target)?;
        self.record(Event::FilesReplaced { directory, target, retired, added })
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
    pub(super) fn directories_below(&self, root: &Location) -> Result<BTreeSet<Location>> {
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

/// Those of `files` whose content `others` lack.
pub(crate) fn lacking(files: &[FileRecord], others: &[FileRecord]) -> Vec<FileRecord> {
    let content = |file: &FileRecord| file.original.unwrap_or(file.id);
    let known: HashSet<_> = others.iter().map(content).collect();
    files.iter().filter(|file| !known.contains(&content(file))).cloned().collect()
}
