//! The files that the log knows, by canonical directory.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skep_schemas::catalog::{FileId, Location, TableId};
use skep_schemas::events::FileRecord;
use skep_schemas::{Result, Version};

use crate::keys::{self, Key, Space};
use crate::{Head, Metastore, Overlay, View};

/// What the log says of one directory.
#[derive(Debug, Default)]
pub struct DirectoryState {
    pub files: Vec<FileRecord>,
    /// Skep is changing the directory, or has since, so a listing of it says nothing about this version.
    pub unsettled: bool,
}

/// What has become of a file. It enters one directory and leaves it once; an undo brings it back under a new id.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileState {
    InUse,
    /// By Skep, at this version.
    Displaced(Version),
    /// By other hands, as this version noticed.
    Vanished(Version),
    Purged,
}

/// The start of the keys of a directory and of all below it.
fn tree(space: Space, root: &Location) -> Key {
    Key::new(space).text_prefix(root.0.trim_end_matches('/')).text_prefix("/")
}

/// The start of the keys of the directory alone.
pub(crate) fn directory(space: Space, location: &Location) -> Key {
    tree(space, location).text("")
}

impl View<'_> {
    pub fn version(&self) -> Version {
        self.version
    }

    pub fn files(&self, location: &Location) -> Result<Vec<FileRecord>> {
        let files: Vec<(Location, FileRecord)> = self.all(directory(Space::File, location))?;
        Ok(files.into_iter().map(|(_, file)| file).collect())
    }

    /// The files in and below `root`, each with its directory.
    pub fn files_below(&self, root: &Location) -> Result<Vec<(Location, FileRecord)>> {
        self.all(tree(Space::File, root))
    }

    /// Up to `limit` files of the directories that sort after `last`.
    pub fn files_after(&self, last: Option<&Location>, limit: usize) -> Result<Vec<(Location, FileRecord)>> {
        let start = last.map_or(Key::new(Space::File), |last| directory(Space::File, last).after());
        self.range(&start, &Key::new(Space::File).after(), limit)
    }

    /// The last version at which Skep changed the directory's files.
    pub fn last_change(&self, location: &Location) -> Result<Option<Version>> {
        Ok(self.get::<(Location, Version)>(&directory(Space::Changed, location))?.map(|(_, version)| version))
    }

    /// The same for each directory in and below `root`.
    pub fn last_changes(&self, root: &Location) -> Result<Vec<(Location, Version)>> {
        self.all(tree(Space::Changed, root))
    }

    /// The last version that changed the table, its partitions or its files.
    pub fn last_touch(&self, table: TableId) -> Result<Option<Version>> {
        self.get(&Key::new(Space::History).id(table.0))
    }

    /// The tables whose roots are `root` or below it.
    pub fn roots_below(&self, root: &Location) -> Result<Vec<(Location, TableId)>> {
        self.all(tree(Space::Root, root))
    }

    pub fn roots_at(&self, location: &Location) -> Result<Vec<(Location, TableId)>> {
        self.all(directory(Space::Root, location))
    }

    /// Nothing for a file that the log never knew.
    pub fn file_state(&self, file: FileId) -> Result<Option<FileState>> {
        self.get(&Key::new(Space::FileState).id(file.0))
    }
}

impl Metastore {
    /// The directories in and below `root` for a reader whose snapshot is `head` and `overlay`.
    pub fn directories(
        &self,
        head: &Head,
        overlay: &Overlay,
        root: &Location,
    ) -> Result<BTreeMap<Location, DirectoryState>> {
        let (view, mut directories) = (self.under(head.version, overlay), BTreeMap::<_, DirectoryState>::new());
        for (location, file) in view.files_below(root)? {
            directories.entry(location).or_default().files.push(file);
        }
        let is_supposed = |location: &Location| view.supposed(&directory(Space::Changed, location)).is_some();
        for (location, last) in self.under(Version(u64::MAX), overlay).last_changes(root)? {
            if is_supposed(&location) || last <= head.version && head.unpublished.contains(&last) {
                directories.entry(location).or_default().unsettled = true;
            } else if last > head.version {
                let files = self.files_until_changed(&location, head.version)?.unwrap_or_default();
                directories.insert(location, DirectoryState { files, unsettled: true });
            }
        }
        Ok(directories)
    }

    /// What a listing at `version` would have found, if Skep has changed the directory since.
    ///
    /// Skep adopts what others put in a directory before it changes it, so the version just before has it all.
    pub fn files_until_changed(&self, location: &Location, version: Version) -> Result<Option<Vec<FileRecord>>> {
        let next = self.first_change_after(location, version)?;
        next.map(|next| self.at(Version(next.0 - 1)).files(location)).transpose()
    }

    /// For each directory in and below `root`, the first adoption after `version` and the files that it found.
    pub fn next_adoptions(
        &self,
        root: &Location,
        version: Version,
    ) -> Result<BTreeMap<Location, (Version, Vec<FileRecord>)>> {
        let all = self.at(Version(u64::MAX)).revisions(&tree(Space::Adopted, root), usize::MAX)?;
        // Each directory's come newest first, so the earliest stays.
        Ok(all
            .into_iter()
            .filter(|(at, _)| *at > version)
            .filter_map(|(at, row)| row.map(|(location, found)| (location, (at, found))))
            .collect())
    }

    pub fn first_change_after(&self, location: &Location, version: Version) -> Result<Option<Version>> {
        let object = directory(Space::Changed, location);
        let mut cursor = self.db.raw_iterator();
        cursor.seek_for_prev(object.clone().at(Version(version.0 + 1)));
        cursor.status().map_err(|cause| self.unreadable(cause))?;
        Ok(cursor.key().and_then(keys::split).filter(|(found, _)| *found == object.0).map(|(_, version)| version))
    }
}
