//! Operations on files. Each first adopts what others did to the directory, so that the log has all that it displaces.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::{HashMap, HashSet};
use skep_metastore::SideRecord;
use skep_schemas::catalog::{FileId, Location};
use skep_schemas::events::{Digest, Event, FileRecord, Target};
use skep_schemas::statistics::FileStatistics;
use skep_schemas::{Error, Result, Version};

use super::{Plan, guard};
use crate::listing::{self, Listed, is_visible};
use crate::remote::Upload;
use crate::sharing::Packed;
use crate::{NewFile, Source, Stamp, is_hidden, store};

/// How much of a directory a write displaces.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    Nothing,
    /// What a table's readers see. Hive leaves the hidden files of a table that it overwrites.
    Visible,
    Everything,
}

/// `name` and then Hive's alternatives to it: `000000_0_copy_1`, `tea_copy_1.tsv`.
pub(super) fn candidates(name: &str) -> impl Iterator<Item = String> {
    let (stem, extension) = name.split_at(name.rfind('.').filter(|dot| *dot > 0).unwrap_or(name.len()));
    std::iter::once(name.to_owned()).chain((1u64..).map(move |copy| format!("{stem}_copy_{copy}{extension}")))
}

impl Plan<'_> {
    /// Puts `files` in a directory, in place of `extent` of what is there.
    pub(super) fn replace(
        &mut self,
        directory: &Location,
        target: Option<Target>,
        extent: Extent,
        files: &[NewFile],
    ) -> Result<()> {
        let directory = self.holder.paths.canonical(directory)?;
        self.writable(&directory)?;
        let mut retired = Vec::new();
        if extent == Extent::Nothing {
            self.observe(&directory)?;
        } else {
            guard::check_displaceable(&self.holder.paths, &directory)?;
            self.check_no_other_table(&directory, target.as_ref())?;
            let mut tree = self.observe_tree(&directory, extent == Extent::Everything)?;
            retired = tree.remove(&directory).unwrap_or_default();
            self.retire_all(tree, &target)?;
            for name in self
                .lister
                .directory(&directory)?
                .1
                .iter()
                .filter(|name| extent == Extent::Everything || !is_hidden(name))
            {
                self.record(Event::DirectoryRemoved(directory.join(name)))?;
            }
        }
        self.keep(&directory, &retired)?;

        let mut taken: HashSet<_> = self.view().files(&directory)?.into_iter().map(|file| file.name).collect();
        for file in &retired {
            taken.remove(&file.name);
        }
        if extent == Extent::Nothing && directory.is_remote() {
            taken.extend(self.lister.directory(&directory)?.1);
        }
        let path = self.holder.paths.path(&directory).ok().filter(|_| extent == Extent::Nothing);
        let times: HashMap<_, _> = retired.iter().map(|file| (file.name.clone(), file.modified)).collect();
        let mut added = Vec::new();
        for file in files {
            let is_free =
                |name: &String| !taken.contains(name) && path.as_ref().is_none_or(|path| !path.join(name).is_dir());
            let name = candidates(&file.name).find(is_free).unwrap_or_default();
            guard::check_file_name(&self.holder.paths, &directory, &name)?;
            taken.insert(name.clone());
            let (id, Stamp { size, modified, tag }) = self.stage(file, &directory, times.get(&name).copied())?;
            added.push(FileRecord {
                id,
                name,
                size,
                modified,
                tag,
                statistics: self.statistics(&file.statistics)?,
                original: None,
            });
        }
        let target = self.owner(&directory, target)?;
        self.record(Event::FilesReplaced { directory, target, retired, added })
    }

    /// Has a new file put in the store that serves `directory`. `previous` is the time of the file that it replaces.
    fn stage(&mut self, file: &NewFile, directory: &Location, previous: Option<i64>) -> Result<(FileId, Stamp)> {
        let local = || std::fs::metadata(&file.path).map_err(|cause| Error::io("read", &file.path, cause));
        if self.is_rehearsal || !directory.is_remote() {
            let (id, stamp) = (FileId::generate(), Stamp::from(&local()?));
            return self.bring(Source::Local(file.path.clone()), id).map(|()| (id, stamp));
        }
        let paths = &self.holder.paths;
        let Upload { id, place, mut stamp } = match self.change.uploads.get(&file.path) {
            Some(upload) if upload.serves(directory, &self.holder.options) => upload.clone(),
            _ => Upload::of(paths, &file.path, directory)?,
        };
        // On HDFS only the millisecond tells two files of one name and size apart, so it must go up.
        if let Some(previous) = previous.filter(|previous| stamp.tag.is_none() && stamp.modified <= *previous) {
            stamp.modified = previous + 1_000_000;
            paths.on_remote("write", &place, |remote, path| remote.set_time(path, stamp.modified))?;
        }
        if self.change.is_transaction {
            self.staged.insert(id, Stamp::from(&local()?));
        }
        Ok((id, stamp))
    }

    /// Whether the file that a statement saw with this stamp is `file`.
    fn is_seen(&self, file: &FileRecord, seen: Stamp) -> bool {
        seen.is_copy_of(file.into()) || self.staged.get(&file.original.unwrap_or(file.id)) == Some(&seen)
    }

    pub(super) fn create_directory(&mut self, directory: &Location) -> Result<()> {
        let directory = self.holder.paths.canonical(directory)?;
        self.holder.paths.check_not_internal(&directory)?;
        // One that is there may be read-only, or about to be removed by a commit that is not yet published.
        if !self.lister.is_directory(&directory)? {
            self.writable(&directory)?;
        }
        self.record(Event::DirectoryCreated(directory))
    }

    /// A table's directory may hold no other table. One that `dfs -rm` removes may.
    pub(super) fn remove_directory(&mut self, directory: &Location, target: Option<Target>) -> Result<()> {
        let directory = self.holder.paths.canonical(directory)?;
        guard::check_displaceable(&self.holder.paths, &directory)?;
        if target.is_some() {
            self.check_no_other_table(&directory, target.as_ref())?;
        }
        let tree = self.observe_tree(&directory, true)?;
        self.retire_all(tree, &target)?;
        self.record(Event::DirectoryRemoved(directory))
    }

    /// Removes a directory if it is empty by then, and no table's.
    pub(super) fn remove_if_empty(&mut self, directory: &Location) -> Result<()> {
        let directory = self.holder.paths.canonical(directory)?;
        if guard::check_displaceable(&self.holder.paths, &directory).is_ok()
            && self.view().roots_below(&directory)?.is_empty()
        {
            self.record(Event::DirectoryPruned(directory))?;
        }
        Ok(())
    }

    pub(super) fn remove_files(&mut self, directory: &Location, files: &[(String, Stamp)]) -> Result<()> {
        let directory = self.holder.paths.canonical(directory)?;
        self.writable(&directory)?;
        self.observe(&directory)?;
        let mut present: HashMap<_, _> =
            self.view().files(&directory)?.into_iter().map(|file| (file.name.clone(), file)).collect();
        let mut retired = Vec::new();
        for (name, stamp) in files {
            self.holder.paths.check_not_internal(&directory.join(name))?;
            let mut seen = [Listed::new(name.clone(), *stamp)];
            listing::recognise(&self.holder.paths, &directory, &mut seen, present.get(name))?;
            let file = present.remove(name).filter(|file| self.is_seen(file, seen[0].stamp));
            retired.push(file.ok_or_else(|| Error::conflict(format!("{} changed meanwhile", directory.join(name))))?);
        }
        self.retire_all(BTreeMap::from([(directory, retired)]), &None)
    }

    pub(super) fn move_directory(&mut self, from: &Location, to: &Location) -> Result<()> {
        let paths = &self.holder.paths;
        let (from, to) = (paths.canonical(from)?, paths.canonical(to)?);
        let renames = !from.is_remote() || paths.on_remote("move", &from, |remote, _| Ok(remote.has_directories()))?;
        if self.change.is_transaction || !renames {
            return self.move_by_links(&from, &to);
        }
        for version in &self.head.unpublished {
            let commits = self.holder.log.commits(*version, 1)?;
            let mut directories = commits.iter().flat_map(|commit| &commit.events).flat_map(Event::directories);
            if directories.any(|other| guard::overlap(other, &from) || guard::overlap(other, &to)) {
                return Err(Error::invalid(format!(
                    "cannot move {from} while version {} is not published there",
                    version.0
                )));
            }
        }
        if paths.status(&from)?.is_none() {
            return self.create_directory(&to);
        }
        guard::check_move(paths, &from, &to)?;
        // Snapshots that have yet to list these files will look for them in the store.
        let is_linkable = !from.is_remote() && guard::device(&paths.path(&from)?) == guard::device(paths.state());
        self.observe_tree(&to, true)?;
        for (directory, files) in self.observe_tree(&from, true)?.iter().filter(|_| is_linkable) {
            self.keep(directory, files)?;
        }
        self.record(Event::DirectoryMoved { from, to })
    }

    pub(super) fn adopt(&mut self, directory: &Location) -> Result<()> {
        self.observe_tree(&self.holder.paths.canonical(directory)?, false).map(drop)
    }

    /// Records the files that a table or partition starts with, so that its past can be read. A directory that cannot
    /// be listed is for queries to complain of.
    pub(super) fn take_stock(&mut self, directory: &Location) {
        let paths = &self.holder.paths;
        let Ok(directory) = paths.canonical(directory) else { return };
        let is_new = paths.path(&directory).is_ok_and(|path| !path.exists())
            && self.view().files_below(&directory).is_ok_and(|files| files.is_empty());
        if !is_new && guard::check_displaceable(paths, &directory).is_ok() {
            let _ = self.observe_tree(&directory, false);
        }
    }

    /// Files that have changed since they were measured are left out.
    pub(super) fn describe(&mut self, files: &[(Location, Stamp, Packed)]) -> Result<()> {
        let mut directories = BTreeMap::<_, HashMap<_, _>>::new();
        for (location, stamp, Packed(statistics)) in files {
            directories.entry(location.parent()).or_default().insert(location.name(), (*stamp, statistics));
        }
        for (directory, measured) in directories.into_iter().filter_map(|(directory, files)| Some((directory?, files)))
        {
            self.observe(&directory)?;
            let mut files = Vec::new();
            for file in self.view().files(&directory)? {
                if let Some((_, statistics)) =
                    measured.get(&*file.name).filter(|(stamp, _)| self.is_seen(&file, *stamp))
                {
                    files.push(FileRecord { statistics: self.statistics(statistics)?, ..file });
                }
            }
            self.record(Event::FilesDescribed { directory, files })?;
        }
        Ok(())
    }

    /// Observes `root` and all below it, and gives their files; hidden ones only if asked.
    pub(super) fn observe_tree(
        &mut self,
        root: &Location,
        hidden: bool,
    ) -> Result<BTreeMap<Location, Vec<FileRecord>>> {
        let is_wanted = |location: &Location| hidden || is_visible(location, root);
        let mut listings = self.lister.tree(root, hidden)?;
        let logged: BTreeSet<_> = self.view().files_below(root)?.into_iter().map(|(directory, _)| directory).collect();
        for directory in logged.into_iter().filter(is_wanted) {
            listings.entry(directory).or_default();
        }
        for (directory, listing) in listings {
            if self.is_observable(&directory)? {
                self.adopt_difference(directory, listing)?;
            }
        }
        let mut tree = BTreeMap::<_, Vec<_>>::new();
        for (directory, file) in self.view().files_below(root)? {
            if is_wanted(&directory.join(&file.name)) {
                tree.entry(directory).or_default().push(file);
            }
        }
        Ok(tree)
    }

    pub(super) fn observe(&mut self, directory: &Location) -> Result<()> {
        if !self.is_observable(directory)? {
            return Ok(());
        }
        self.adopt_difference(directory.clone(), self.lister.directory(directory)?.0)
    }

    /// The disk lags the log where a commit is not published, and says nothing new the second time.
    fn is_observable(&mut self, directory: &Location) -> Result<bool> {
        let is_pending = |version: Version| version > self.head.version || self.head.unpublished.contains(&version);
        Ok(!self.view().last_change(directory)?.is_some_and(is_pending) && self.observed.insert(directory.clone()))
    }

    fn adopt_difference(&mut self, directory: Location, mut listing: Vec<Listed>) -> Result<()> {
        // Others' commits must not show in a transaction, as files that were put there by hand would.
        if self.is_rehearsal
            && let Some(found) = self.holder.log.files_until_changed(&directory, self.head.version)?
        {
            let vanished = self.view().files(&directory)?;
            return self.record(Event::FilesAdopted { directory, target: None, vanished, found });
        }
        let mut vanished = self.view().files(&directory)?;
        listing::recognise(&self.holder.paths, &directory, &mut listing, &vanished)?;
        let mut unknown: BTreeMap<_, _> = listing.into_iter().map(|file| (file.name.clone(), file)).collect();
        vanished.retain(|record| {
            let kept = store::find(&self.holder.paths, &directory, record);
            let is_there = unknown.get(&record.name).is_some_and(|file| file.is(record, kept.as_ref()));
            !is_there || unknown.remove(&record.name).is_none()
        });
        let record = |Listed { name, stamp: Stamp { size, modified, tag }, .. }| FileRecord {
            id: FileId::generate(),
            name,
            size,
            modified,
            tag,
            statistics: None,
            original: None,
        };
        let found: Vec<_> = unknown.into_values().map(record).collect();
        if found.is_empty() && vanished.is_empty() {
            return Ok(());
        }
        let target = self.owner(&directory, None)?;
        self.record(Event::FilesAdopted { directory, target, vanished, found })
    }

    pub(super) fn retire_all(
        &mut self,
        tree: BTreeMap<Location, Vec<FileRecord>>,
        target: &Option<Target>,
    ) -> Result<()> {
        self.look_ahead(&Vec::from_iter(tree.keys().cloned()), true)?;
        tree.into_iter().try_for_each(|(directory, retired)| {
            self.writable(&directory)?;
            self.keep(&directory, &retired)?;
            let target = self.owner(&directory, target.clone())?;
            self.record(Event::FilesReplaced { directory, target, retired, added: Vec::new() })
        })
    }

    /// Adopted files stay where they are until something is about to displace them. Remote ones go to the store as
    /// they are displaced.
    pub(super) fn keep(&mut self, directory: &Location, files: &[FileRecord]) -> Result<()> {
        if directory.is_remote() {
            return Ok(());
        }
        let (paths, directory) = (&self.holder.paths, self.holder.paths.path(directory)?);
        for file in files {
            let (source, kept) = (directory.join(&file.name), store::path(paths, file.id));
            // One with no statistics may be an adopted one that a killed process linked and did not sync.
            let is_missing = !kept.exists() || file.statistics.is_none();
            if source.exists() && is_missing && self.view().source::<Source>(file.id)?.is_none() {
                self.bring(Source::Local(source), file.id)?;
                self.made.unsynced.push(kept);
            }
        }
        Ok(())
    }

    /// Has the commit put the file at `source` in the store.
    pub(super) fn bring(&mut self, source: Source, id: FileId) -> Result<()> {
        self.sketch.suppose_source(id, &source)?;
        self.made.kept.push((source, id));
        Ok(())
    }

    fn statistics(&mut self, statistics: &Option<FileStatistics>) -> Result<Option<Digest>> {
        let Some(statistics) = statistics else { return Ok(None) };
        let bytes = postcard::to_vec(statistics).map_err(|cause| Error::internal(cause.to_string()))?;
        self.made.side_records.push(SideRecord::new(&bytes));
        Ok(self.made.side_records.last().map(|record| record.digest.clone()))
    }

    /// Two tables may share a directory, but one may not take another's with it.
    pub(super) fn check_no_other_table(&self, directory: &Location, target: Option<&Target>) -> Result<()> {
        let is_other =
            |(root, id): &(Location, _)| root != directory && target.is_none_or(|target| target.table != *id);
        let other = self.view().roots_below(directory)?.into_iter().find(is_other);
        match other.map_or(Ok(None), |(_, id)| self.view().table_by_id(id))? {
            Some(table) => Err(guard::refusal(directory, &format!("the table {}", table.name))),
            None => Ok(()),
        }
    }

    /// Refuses now what publishing would fail at.
    pub(super) fn writable(&self, directory: &Location) -> Result<()> {
        self.holder.paths.check_not_internal(directory)?;
        // S3 can only be asked by a request that writes.
        let is_settled = directory.is_remote() && (self.is_rehearsal || self.writable.contains(directory));
        if is_settled { Ok(()) } else { guard::check_writable(&self.holder.paths, directory) }
    }
}
