//! Folders that last as long as their owner. The owner holds a lock on each, so that any process can tell, and remove,
//! those that a crash left behind.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use skep_schemas::{Error, Result};
use uuid::Uuid;

/// A folder in the home that is removed, with its files, when this is dropped or its process dies.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    pub(crate) fn create(parent: &Path) -> Result<Self> {
        loop {
            let path = parent.join(Uuid::now_v7().to_string());
            fs::create_dir(&path).map_err(|cause| Error::io("create", &path, cause))?;
            // A sweep can take the folder before it is locked.
            match File::open(&path).and_then(|lock| lock.lock().and_then(|()| fs::metadata(&path)).map(|_| lock)) {
                Ok(lock) => return Ok(Self { path, _lock: lock }),
                Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                Err(cause) => return Err(Error::io("lock", &path, cause)),
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A path in the folder that no other call, attempt or process gets.
    pub fn new_file(&self) -> PathBuf {
        self.path.join(Uuid::now_v7().to_string())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What cannot be removed now is left to a sweep.
        let _ = fs::remove_dir_all(&self.path);
    }
}

/// Removes the folders whose owners are gone, and returns the others.
pub(crate) fn sweep(parent: &Path) -> Result<Vec<PathBuf>> {
    let mut owned = Vec::new();
    for entry in fs::read_dir(parent).map_err(|cause| Error::io("list", parent, cause))? {
        let path = entry.map_err(|cause| Error::io("list", parent, cause))?.path();
        match File::open(&path) {
            Ok(lock) if lock.try_lock().is_ok() => drop(Scratch { path, _lock: lock }),
            _ => owned.push(path),
        }
    }
    Ok(owned)
}
