//! Everything that committing and publishing do to the disk, behind one trait, so that tests can fail any step and
//! lose whatever was not synced.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD};
use skep_schemas::{Error, Result};

/// Syncs that wait at the same time share the file system's journal commit.
const PARALLEL_SYNCS: usize = 16;

pub trait Disk: Send + Sync {
    fn create_directory(&self, path: &Path) -> io::Result<()>;
    /// Fails unless it is empty.
    fn remove_directory(&self, path: &Path) -> io::Result<()>;
    /// A hard link to what `from` names, following a symbolic link.
    fn link(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Keeps the time of modification.
    fn copy(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    /// A file's content, or a directory's entries.
    fn sync(&self, path: &Path) -> io::Result<()>;
    /// Runs `write`, which writes to the log, and tells it whether to sync.
    fn write_log(&self, sync: bool, write: Box<dyn FnOnce(bool) -> Result<()> + '_>) -> Result<()>;
}

pub struct LocalDisk;

impl Disk for LocalDisk {
    fn create_directory(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir(path)
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        link(from, to)
    }

    fn copy(&self, from: &Path, to: &Path) -> io::Result<()> {
        let modified = fs::metadata(from)?.modified()?;
        fs::copy(from, to)?;
        File::open(to)?.set_modified(modified)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn sync(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }

    fn write_log(&self, sync: bool, write: Box<dyn FnOnce(bool) -> Result<()> + '_>) -> Result<()> {
        write(sync)
    }
}

pub(crate) fn link(from: &Path, to: &Path) -> io::Result<()> {
    Ok(rustix::fs::linkat(CWD, from, CWD, to, AtFlags::SYMLINK_FOLLOW)?)
}

/// Gives the file a second name: a link, or a whole copy where there can be none. The caller syncs the directory.
pub(crate) fn link_or_copy(disk: &dyn Disk, from: &Path, to: &Path) -> Result<()> {
    let cannot_link =
        [ErrorKind::CrossesDevices, ErrorKind::PermissionDenied, ErrorKind::Unsupported, ErrorKind::TooManyLinks];
    match disk.link(from, to) {
        Err(cause) if cannot_link.contains(&cause.kind()) => {
            let partial = to.with_file_name(".skep._COPYING_");
            let _ = disk.remove_file(&partial);
            let copied = disk.copy(from, &partial).and_then(|()| disk.sync(&partial));
            copied.and_then(|()| disk.rename(&partial, to)).map_err(|cause| {
                let _ = disk.remove_file(&partial);
                Error::io(&format!("copy {} to", from.display()), to, cause)
            })
        }
        linked => linked.map_err(|cause| Error::io("create", to, cause)),
    }
}

/// Makes a directory and its missing ancestors, and notes which directories that changed.
pub(crate) fn create_directories(disk: &dyn Disk, path: &Path, changed: &mut Vec<PathBuf>) -> Result<()> {
    let missing: Vec<_> = path.ancestors().take_while(|ancestor| !ancestor.is_dir()).collect();
    for directory in missing.into_iter().rev() {
        match disk.create_directory(directory) {
            Err(cause) if !directory.is_dir() => return Err(Error::io("create", directory, cause)),
            _ => changed.extend(directory.parent().map(Path::to_owned)),
        }
    }
    Ok(())
}

pub(crate) fn sync_all(disk: &dyn Disk, mut paths: Vec<PathBuf>) -> Result<()> {
    paths.sort();
    paths.dedup();
    let sync = |paths: &[PathBuf]| {
        paths.iter().try_for_each(|path| disk.sync(path).map_err(|cause| Error::io("sync", path, cause)))
    };
    if paths.len() <= 4 {
        return sync(&paths);
    }
    std::thread::scope(|scope| {
        let shares = paths.chunks(paths.len().div_ceil(PARALLEL_SYNCS));
        let threads: Vec<_> = shares.map(|share| scope.spawn(|| sync(share))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| Error::internal("a sync panicked"))?)
    })
}
