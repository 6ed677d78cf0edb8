//! The store on HDFS and S3, which have no links. There a file is in one place at a time: in the store by id until it
//! is published, then in its directory, and in the store again once it is displaced.

use std::collections::HashMap;
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skep_filesystem::{Finder, Remote, RemoteFile, Stamp, side_by_side};
use skep_metastore::{FileState, PartitionRange};
use skep_schemas::catalog::{FileId, Location};
use skep_schemas::events::Event;
use skep_schemas::{Error, Result, Version, settings};

use crate::holder::{At, Holder};
use crate::past::lost;
use crate::paths::{Place, REMOTE_STATE};
use crate::sharing::Catalog;
use crate::{Change, Disk, Lister, LocalDisk, NewFile, Operation, Options, Paths, now, sent, store};

/// A staged file that is in a remote store already.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Upload {
    pub id: FileId,
    pub place: Location,
    pub stamp: Stamp,
}

/// The folder in which the home notes its store on each remote file system, so that no setting can lose one.
fn notes(paths: &Paths) -> PathBuf {
    paths.home().join("store/remote")
}

fn note(paths: &Paths, root: &Location) -> PathBuf {
    notes(paths).join(root.0.trim_end_matches('/').replace("://", "-"))
}

fn read_note(path: &Path) -> Result<Option<Location>> {
    match fs::read_to_string(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        text => Ok(Some(Location(text.map_err(|cause| Error::io("read", path, cause))?.trim().to_owned()))),
    }
}

/// The store on the file system of the canonical `near`, or where it would go.
pub(crate) fn store_near(paths: &Paths, near: &Location) -> Result<Location> {
    let root = near.root();
    if let Some(store) = read_note(&note(paths, &root))? {
        return Ok(store);
    }
    let parent = match paths.config().get(settings::REMOTE_STORE.key) {
        Some(path) => path.to_owned(),
        None => paths.on_remote("reach", &root, |remote, _| Ok(remote.home()))?,
    };
    paths.canonical(&root.join(&format!("{parent}/{REMOTE_STATE}/{}", uuid::Uuid::new_v4())))
}

fn within(store: &Location, id: FileId) -> Location {
    store.join(&format!("{}/{id}", store::shard(id)))
}

/// Where the store near `near` would have the file, if there is such a store.
pub(crate) fn kept(paths: &Paths, near: &Location, id: FileId) -> Result<Option<Location>> {
    Ok(read_note(&note(paths, &near.root()))?.map(|store| within(&store, id)))
}

/// The same, but it makes the store.
pub(crate) fn keeping(paths: &Paths, near: &Location, id: FileId) -> Result<Location> {
    made_store(paths, near).map(|store| within(&store, id))
}

pub(crate) fn made_store(paths: &Paths, near: &Location) -> Result<Location> {
    loop {
        if let Some(store) = read_note(&note(paths, &near.root()))? {
            return Ok(store);
        }
        let store = store_near(paths, near)?;
        paths.on_remote("write in", &store, |remote, path| remote.check_writable(path)).map_err(|error| {
            error.hint(format!("Skep stages files there; {} can name another directory", settings::REMOTE_STORE.key))
        })?;
        note_store(paths, &store)?;
    }
}

/// The first store that is noted for a file system stays.
pub(crate) fn note_store(paths: &Paths, store: &Location) -> Result<()> {
    let (folder, path) = (notes(paths), note(paths, &store.root()));
    let write = || {
        fs::create_dir_all(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        writeln!(file, "{store}").and_then(|()| file.as_file().sync_all())?;
        match file.persist_noclobber(&path) {
            Err(cause) if cause.error.kind() != ErrorKind::AlreadyExists => Err(cause.error),
            _ => folder.ancestors().take(2).try_for_each(|folder| LocalDisk.sync(folder)),
        }
    };
    if path.exists() { Ok(()) } else { write().map_err(|cause| Error::io("create", &path, cause)) }
}

/// All the home's remote stores, in order.
pub(crate) fn stores(paths: &Paths) -> Result<Vec<Location>> {
    let notes = fs::read_dir(notes(paths)).into_iter().flatten().flatten();
    let whole = notes.filter(|note| !note.file_name().as_encoded_bytes().starts_with(b"."));
    let mut stores = whole.filter_map(|note| read_note(&note.path()).transpose()).collect::<Result<Vec<_>>>()?;
    stores.sort();
    Ok(stores)
}

fn made(id: FileId) -> i64 {
    id.0.get_timestamp().map_or(0, |time| time.to_unix().0 as i64 * 1000 + i64::from(time.to_unix().1) / 1_000_000)
}

impl Upload {
    pub(crate) fn of(paths: &Paths, file: &Path, directory: &Location) -> Result<Self> {
        let id = FileId::generate();
        let place = keeping(paths, directory, id)?;
        Ok(Self { id, stamp: paths.on_remote("write", &place, |remote, path| remote.upload(file, path))?, place })
    }

    /// Whether a commit may still name it, for the canonical `directory`.
    pub(crate) fn serves(&self, directory: &Location, options: &Options) -> bool {
        self.place.root() == directory.root() && now() - made(self.id) < options.abandonment.as_millis() as i64 / 2
    }
}

pub(crate) fn remove_all(paths: &Paths, places: &[Location]) -> Result<()> {
    side_by_side(places, |place| paths.on_remote("remove", place, |remote, path| remote.remove_file(path))).map(drop)
}

impl Catalog {
    /// Sends the files that are bound for remote directories, so that the writer need not while others wait for it.
    pub(crate) fn upload(&self, change: &Change) -> Result<HashMap<PathBuf, Upload>> {
        let mut files = Vec::new();
        for operation in &change.operations {
            match operation {
                Operation::WriteDirectory { directory, files: new, .. } if directory.is_remote() => {
                    files.extend(new.iter().map(|file| (file, directory.clone())));
                }
                Operation::Write { table, partitions, .. } => {
                    let Some(root) = table.location.as_ref().filter(|root| root.is_remote()) else { continue };
                    let at = At { head: self.head()?, ..At::default() };
                    for (name, new) in partitions {
                        let found = self.partitions(
                            at.clone(),
                            table.id,
                            PartitionRange::prefix(name.0.clone()),
                            None,
                            usize::MAX,
                        )?;
                        let placed = found.records.first().map(|partition| partition.location.directory(table));
                        let directory = placed.transpose()?.unwrap_or_else(|| root.clone());
                        files
                            .extend(new.iter().filter(|_| directory.is_remote()).map(|file| (file, directory.clone())));
                    }
                }
                _ => {}
            }
        }
        let paths = self.paths();
        let upload = |(file, directory): &(&NewFile, _)| {
            let directory = paths.canonical(directory)?;
            let send = || file.fetch(paths).and_then(|()| Upload::of(paths, &file.path, &directory));
            Ok((file.path.clone(), file.move_to_store(paths, &directory)?.map_or_else(send, Ok)?))
        };
        Ok(side_by_side(&files, upload)?.into_iter().collect())
    }
}

impl Finder for Catalog {
    fn reach(&self, location: &Location) -> Result<(Arc<dyn Remote>, String)> {
        match self.paths().place(location)? {
            Place::Remote(remote, path) => Ok((remote, path)),
            Place::Local(_) => Err(Error::internal(format!("{location} is not remote"))),
        }
    }

    fn trail(&self, file: &RemoteFile) -> Result<Vec<Location>> {
        Catalog::trail(self, file.clone())
    }
}

impl Holder {
    /// Follows a file through the commits that moved its directory, up to the one that displaced it.
    pub(crate) fn trail(&self, file: RemoteFile) -> Result<Vec<Location>> {
        let RemoteFile { mut location, mut version, mut id, .. } = file;
        let kept = |id: Option<FileId>, near: &Location| id.map_or(Ok(None), |id| kept(&self.paths, near, id));
        let mut places = Vec::from_iter(kept(id, &location)?);
        for pending in self.log.head().unpublished.range(..=version) {
            for event in self.log.commit(*pending)?.events {
                if let Event::DirectoryMoved { from, to } = event {
                    places.extend(location.below(&to).map(|path| from.join(path)));
                }
            }
        }
        places.push(location.clone());
        'log: while let Some(directory) = location.parent()
            && let Some(next) = self.log.first_change_after(&directory, version)?
        {
            for event in self.log.commit(next)?.events {
                match event {
                    Event::DirectoryMoved { from, to } => {
                        if let Some(moved) = location.below(&from).map(|path| to.join(path)) {
                            places.push(moved.clone());
                            location = moved;
                        }
                    }
                    Event::FilesReplaced { directory, retired, .. }
                        if location.parent().as_ref() == Some(&directory) =>
                    {
                        if let Some(record) = retired.iter().find(|record| record.name == location.name()) {
                            id = id.or(Some(record.id));
                            break 'log;
                        }
                    }
                    _ => {}
                }
            }
            version = next;
        }
        places.extend(kept(id, &location)?);
        Ok(places)
    }

    /// Where the file is now. Most are where they were or in the store, and need no walk through the log.
    pub(crate) fn find(&self, file: &RemoteFile) -> Result<Location> {
        let state = file.id.map_or(Ok(None), |id| self.log.at(Version(u64::MAX)).file_state(id))?;
        let first = |places: Vec<Location>| {
            let found =
                |place: Location| Ok(self.paths.file_status(&place)?.filter(|it| it.is(file.stamp)).map(|_| place));
            places.into_iter().find_map(|place| found(place).transpose()).transpose()
        };
        let likely = match file.id.filter(|_| state != Some(FileState::InUse)) {
            Some(id) => kept(&self.paths, &file.location, id)?,
            None => Some(file.location.clone()),
        };
        match first(Vec::from_iter(likely))? {
            None => first(self.trail(file.clone())?)?.ok_or_else(|| lost(&file.location, state)),
            Some(found) => Ok(found),
        }
    }

    /// Erases the uploads of statements that failed or were killed. A call searches one shard of each store.
    pub(crate) fn remove_abandoned(&self) -> Result<()> {
        let (view, lister) = (self.log.at(self.log.head().version), Lister::new(&self.paths));
        let span = self.options.abandonment.as_millis() as i64;
        // What is older than the log belongs to a catalog that was lost, and may yet be restored.
        let ages = self.log.at(Version(1)).time()?.unwrap_or(i64::MAX) - span..now() - span;
        let search = |store: Location| {
            sent::sweep(&self.paths, &store)?;
            let name = format!("searched {store}");
            let last = self.log.note::<String>(&name)?.unwrap_or_default();
            let Some(shard) = lister.directory(&store)?.1.into_iter().filter(|shard| *shard > last).min() else {
                return Ok(());
            };
            let mut places = Vec::new();
            for id in
                lister.directory(&store.join(&shard))?.0.iter().filter_map(|file| file.name.parse().ok().map(FileId))
            {
                if ages.contains(&made(id)) && view.file_state(id)?.is_none() {
                    places.push(within(&store, id));
                }
            }
            remove_all(&self.paths, &places)?;
            let is_over = format!("{:012x}", ages.end).get(..shard.len()).is_some_and(|current| *shard < *current);
            if is_over { self.log.set_note(&name, &shard) } else { Ok(()) }
        };
        // A session's temporary tables share the home's stores, and their catalog knows few of the files there.
        let stores = stores(&self.paths)?.into_iter().filter(|_| self.paths.state() == self.paths.home());
        stores.map(search).fold(Ok(()), Result::and)
    }
}
