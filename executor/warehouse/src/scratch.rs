//! Folders that last as long as their owner. The owner holds a lock on each, so that any process can tell, and remove,
//! those that a crash left behind.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use skep_schemas::catalog::Location;
use skep_schemas::{Error, Result};
use uuid::Uuid;

use crate::{Paths, sent};

/// A folder in the home that is removed, with its files, when this is dropped or its process dies.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    _lock: File,
    remote: Vec<(Paths, Location)>,
}

impl Scratch {
    /// Outside a home. It first removes those that dead processes left in `parent`.
    pub fn create_in(parent: &Path) -> Result<Self> {
        let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(parent);
        let parent =
            created.and_then(|()| parent.canonicalize()).map_err(|cause| Error::io("create", parent, cause))?;
        sweep(&parent).and_then(|_| Self::create(&parent))
    }

    pub(crate) fn create(parent: &Path) -> Result<Self> {
        loop {
            let path = parent.join(Uuid::now_v7().to_string());
            fs::create_dir(&path).map_err(|cause| Error::io("create", &path, cause))?;
            // A sweep can take the folder before it is locked.
            match File::open(&path).and_then(|lock| lock.lock().and_then(|()| fs::metadata(&path)).map(|_| lock)) {
                Ok(lock) => return Ok(Self { path, _lock: lock, remote: Vec::new() }),
                Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                Err(cause) => return Err(Error::io("lock", &path, cause)),
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its twin on the remote file system of `near`, where executors put new files. That ends with it.
    pub fn remote_folder(&mut self, paths: &Paths, near: &Location) -> Result<Location> {
        let folder = sent::folder(paths, near, &self.path)?;
        if !self.remote.iter().any(|(_, known)| *known == folder) {
            self.remote.push((paths.clone(), folder.clone()));
        }
        Ok(folder)
    }

    /// A path in the folder that no other call, attempt or process gets.
    pub fn new_file(&self) -> PathBuf {
        self.path.join(Uuid::now_v7().to_string())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What cannot be removed now is left to a sweep.
        if !self.remote.is_empty()
            && self.remote.iter().all(|(paths, folder)| sent::remove_folder(paths, folder).is_ok())
        {
            let _ = fs::remove_file(self.path.with_extension(sent::MARK));
        }
        let _ = fs::remove_dir_all(&self.path);
    }
}

/// Removes the folders whose owners are gone, and returns the others.
pub(crate) fn sweep(parent: &Path) -> Result<Vec<PathBuf>> {
    let mut owned = Vec::new();
    for entry in fs::read_dir(parent).map_err(|cause| Error::io("list", parent, cause))? {
        let path = entry.map_err(|cause| Error::io("list", parent, cause))?.path();
        match File::open(&path) {
            // Only a folder with such a name is Skep's to remove.
            Ok(_) if path.file_name().is_none_or(|name| Uuid::try_parse_ascii(name.as_encoded_bytes()).is_err()) => {}
            Ok(lock) if lock.try_lock().is_ok() => drop(Scratch { path, _lock: lock, remote: Vec::new() }),
            _ => owned.push(path),
        }
    }
    Ok(owned)
}
