//! Putting files that the log knows into a directory. Each gets a new id, so that an id enters one directory once and
//! leaves it once.

use std::collections::BTreeSet;

use hashbrown::HashSet;
use skep_schemas::catalog::{FileId, Location};
use skep_schemas::events::{Event, FileRecord, Target};
use skep_schemas::{Error, Result, Version};

use super::files::candidates;
use super::{Plan, guard};
use crate::holder::Holder;

impl Plan<'_> {
    /// Puts `files`, each of which was in the directory given with it at `version`, in place of `retired`.
    pub(super) fn relink(
        &mut self,
        directory: Location,
        target: Option<Target>,
        retired: Vec<FileRecord>,
        files: Vec<(Location, FileRecord)>,
        version: Version,
    ) -> Result<()> {
        if retired.is_empty() && files.is_empty() {
            return Ok(());
        }
        self.writable(&directory)?;
        self.keep(&directory, &retired)?;
        let mut taken: HashSet<_> = self.view().files(&directory)?.into_iter().map(|file| file.name).collect();
        retired.iter().for_each(|file| _ = taken.remove(&file.name));
        let mut added = Vec::new();
        for (origin, file) in files {
            if !guard::is_same_store(&origin, &directory) {
                let message = format!("cannot move {origin} to {directory}: they are on different file systems");
                return Err(Error::invalid(message));
            }
            // A commit looks for all its remote files at once, as it copies them.
            let locate = if self.is_rehearsal { Holder::locate } else { Holder::trace };
            let (source, id) = (locate(self.holder, &self.view(), version, &origin, &file)?, FileId::generate());
            let name = candidates(&file.name).find(|name| !taken.contains(name)).unwrap_or_default();
            guard::check_file_name(&self.holder.paths, &directory, &name)?;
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
        let directories = Vec::from_iter(self.directories_below(from)?.iter().map(moved));
        self.look_ahead(&directories, true)?;
        directories.iter().try_for_each(|directory| self.create_directory(directory))?;
        let tree = self.observe_tree(from, true)?;
        self.retire_all(tree.clone(), &None)?;
        for (directory, files) in tree {
            let files = files.into_iter().map(|file| (directory.clone(), file)).collect();
            self.relink(moved(&directory), None, Vec::new(), files, self.head.version)?;
        }
        self.record(Event::DirectoryRemoved(from.clone()))
    }

    /// `root` and those below it, as they will be after the events so far.
    pub(super) fn directories_below(&self, root: &Location) -> Result<BTreeSet<Location>> {
        let mut directories: BTreeSet<_> = self.lister.tree(root, true)?.into_keys().collect();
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
