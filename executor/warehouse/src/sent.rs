//! New files that executors write straight to HDFS or S3.
//!
//! A statement has a folder for them in the remote store, named after its own in `scratch/`. Its commit moves the files
//! of the attempts that won into the store proper. What is left goes with the statement. If that is killed, it leaves a
//! mark beside its scratch folder, for the next clean-up. What an executor sends later still goes with the hourly search.

use std::fs;
use std::path::{Path, PathBuf};

use skep_filesystem::{RemoteFile, side_by_side};
use skep_schemas::catalog::{FileId, Location};
use skep_schemas::{Error, Result, Version};

use crate::paths::Place;
use crate::remote::{self, Upload};
use crate::{Lister, NewFile, Paths, Source};

const FOLDERS: &str = "staging";
/// The extension of a mark.
pub(crate) const MARK: &str = "sent";

/// That of the scratch folder `local`, on the file system of `near`.
pub(crate) fn folder(paths: &Paths, near: &Location, local: &Path) -> Result<Location> {
    let name = local.file_name().unwrap_or_default().to_string_lossy();
    let mark = local.with_extension(MARK);
    fs::File::create(&mark).map_err(|cause| Error::io("create", &mark, cause))?;
    Ok(remote::made_store(paths, &paths.canonical(near)?)?.join(FOLDERS).join(&name))
}

pub(crate) fn remove_folder(paths: &Paths, folder: &Location) -> Result<()> {
    let files = Lister::new(paths).directory(folder)?.0;
    remote::remove_all(paths, &Vec::from_iter(files.iter().map(|file| folder.join(&file.name))))?;
    paths.on_remote("remove", folder, |remote, path| remote.remove_directory(path))
}

/// Removes a store's folders whose statements are gone.
pub(crate) fn sweep(paths: &Paths, store: &Location) -> Result<()> {
    let folders = store.join(FOLDERS);
    let mut names = Lister::new(paths).directory(&folders)?.1.into_iter();
    names.try_for_each(|name| match paths.scratch().join(&name).exists() {
        true => Ok(()),
        false => remove_folder(paths, &folders.join(&name)),
    })
}

/// The marks of killed statements.
pub(crate) fn marks(paths: &Paths) -> Vec<PathBuf> {
    let all = fs::read_dir(paths.scratch()).into_iter().flatten().flatten().map(|entry| entry.path());
    all.filter(|path| path.extension().is_some_and(|it| it == MARK) && !path.with_extension("").exists()).collect()
}

/// It tries once, so that a store that is out of reach does not slow every command.
pub(crate) fn sweep_if_marked(paths: &Paths) -> Result<()> {
    let has_marks = marks(paths).into_iter().filter(|mark| fs::remove_file(mark).is_ok()).count() > 0;
    if has_marks { remote::stores(paths)?.iter().try_for_each(|store| sweep(paths, store)) } else { Ok(()) }
}

impl NewFile {
    /// Moves a sent file into the store that serves the canonical `directory`, if it is on that file system.
    pub(crate) fn move_to_store(&self, paths: &Paths, directory: &Location) -> Result<Option<Upload>> {
        let Some((from, stamp)) = self.sent.as_ref().filter(|(from, _)| from.root() == directory.root()) else {
            return Ok(None);
        };
        let Place::Remote(_, source) = paths.place(from)? else { return Ok(None) };
        let id = FileId::generate();
        let place = remote::keeping(paths, directory, id)?;
        paths.on_remote(&format!("move {from} to"), &place, |remote, path| remote.rename(&source, path, *stamp))?;
        Ok(Some(Upload { id, place, stamp: *stamp }))
    }

    /// Sees to it that the file is at its `path`.
    pub fn fetch(&self, paths: &Paths) -> Result<()> {
        let Some((location, stamp)) = self.sent.clone().filter(|_| !self.path.exists()) else { return Ok(()) };
        let file = RemoteFile { home: paths.state().to_owned(), version: Version(0), location, stamp, id: None };
        Source::Remote(file.into()).copy(stamp.size, &self.path).map_err(|cause| Error::io("fetch", &self.path, cause))
    }
}

pub(crate) fn fetch_all(paths: &Paths, files: Vec<&NewFile>) -> Result<()> {
    let sent = Vec::from_iter(files.into_iter().filter(|file| file.sent.is_some()));
    side_by_side(&sent, |file| file.fetch(paths)).map(drop)
}
