//! What ends a primary's term. It names the term that follows, its *heir*, so that only one standby can take over.
//!
//! On the local disk it is a file that is made only if there is none. HDFS and S3 get a folder, in which each standby
//! that tries leaves its name, and then looks whether it is alone.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use skep_schemas::catalog::Location;
use skep_schemas::{Error, Result};
use uuid::Uuid;

use crate::{Disk, Lister, LocalDisk, Paths, Scratch, remote};

pub(super) struct Fence {
    store: PathBuf,
    file: PathBuf,
    folder: Option<Location>,
}

pub(super) fn taken() -> Error {
    Error::conflict("another standby has been promoted").hint("start the server with --follow and that one's address")
}

impl Fence {
    pub fn new(paths: &Paths, term: Uuid, remote_store: Option<Location>) -> Self {
        let (store, name) = (paths.store(), format!("ended-{term}"));
        Self { file: store.join(&name), store, folder: remote_store.map(|store| store.join(&name)) }
    }

    pub fn heir_here(&self) -> Result<Option<Uuid>> {
        // Opening asks a file server, which may answer a mere look from its client's cache.
        match fs::read_to_string(&self.file) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(Error::io("read", &self.file, cause)),
            Ok(text) => Ok(Some(text.trim().parse().unwrap_or_default())),
        }
    }

    fn remote_heirs(&self, paths: &Paths) -> Result<Vec<Uuid>> {
        let Some(folder) = &self.folder else { return Ok(Vec::new()) };
        Ok(Lister::new(paths).directory(folder)?.0.iter().filter_map(|file| file.name.parse().ok()).collect())
    }

    /// One that stands on HDFS or S3 is raised here too.
    pub fn heir(&self, paths: &Paths) -> Result<Option<Uuid>> {
        if self.heir_here()?.is_none()
            && let [heir] = self.remote_heirs(paths)?[..]
        {
            self.write(heir)?;
        }
        self.heir_here()
    }

    fn write(&self, heir: Uuid) -> Result<()> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.store)?;
            writeln!(file, "{heir}").and_then(|()| file.as_file().sync_all())?;
            match file.persist_noclobber(&self.file) {
                Err(cause) if cause.error.kind() != ErrorKind::AlreadyExists => Err(cause.error),
                _ => LocalDisk.sync(&self.store),
            }
        };
        write().map_err(|cause| Error::io("create", &self.file, cause))
    }

    /// Fails with a conflict if it stands for another.
    pub fn raise(&self, paths: &Paths, heir: Uuid) -> Result<()> {
        let check_here = || if self.heir_here()?.is_some_and(|other| other != heir) { Err(taken()) } else { Ok(()) };
        let has_rival = || Ok::<_, Error>(self.remote_heirs(paths)?.iter().any(|other| *other != heir));
        check_here()?;
        if let Some(folder) = &self.folder {
            if has_rival()? {
                return Err(taken());
            }
            let (scratch, own) = (Scratch::create(&paths.scratch())?, folder.join(&heir.to_string()));
            let empty = scratch.new_file();
            paths.on_remote("write", &own, |remote, path| {
                File::create(&empty).and_then(|_| remote.upload(&empty, path))
            })?;
            if has_rival()? {
                return remote::remove_all(paths, &[own]).and(Err(taken()));
            }
        }
        self.write(heir).and_then(|()| check_here())
    }
}
