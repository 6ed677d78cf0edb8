//! What a commit refuses beforehand: directories that are too dangerous to displace, and changes that could not be
//! published.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::Access;
use skep_schemas::catalog::Location;
use skep_schemas::{Error, Result};

use crate::paths::real_path;
use crate::{Paths, remote};

const LONGEST_NAME: usize = 255;
const LONGEST_PATH: usize = 4095;

pub(super) fn overlap(a: &Location, b: &Location) -> bool {
    a.below(b).is_some() || b.below(a).is_some()
}

pub(super) fn refusal(directory: &Location, what: &str) -> Error {
    Error::denied(format!("refusing to remove or overwrite {directory}, which contains {what}"))
        .hint("choose a directory of its own; to drop a table and leave its files, set its property 'EXTERNAL'='TRUE'")
}

/// `directory` is canonical.
pub(super) fn check_displaceable(paths: &Paths, directory: &Location) -> Result<()> {
    paths.check_not_internal(directory)?;
    if directory.is_remote() {
        let homes = directory.root().join("user");
        if directory.0.starts_with("hdfs") && (homes.below(directory).is_some() || directory.parent() == Some(homes)) {
            return Err(refusal(directory, "a user's home"));
        }
        let store = remote::store_near(paths, directory)?;
        return store.below(directory).map_or(Ok(()), |_| Err(refusal(directory, "Skep's store")));
    }
    let path = paths.path(directory)?;
    if paths.home().starts_with(&path) || paths.dfs().starts_with(&path) {
        return Err(refusal(directory, "Skep's home"));
    }
    let all_homes = [PathBuf::from("/home"), PathBuf::from("/Users"), paths.dfs().join("user")];
    let is_home = all_homes.iter().any(|homes| *homes == path || path.parent() == Some(homes));
    let mut homes = std::env::home_dir().into_iter().chain([PathBuf::from("/root")]);
    if is_home || homes.any(|home| real_path(&home).starts_with(&path)) {
        return Err(refusal(directory, "a user's home"));
    }
    Ok(())
}

/// Whether files can be put in the directory, once it is made.
pub(super) fn check_writable(paths: &Paths, directory: &Location) -> Result<()> {
    if directory.is_remote() {
        return paths.on_remote("write in", directory, |remote, path| remote.check_writable(path));
    }
    let directory = &*paths.path(directory)?;
    let check = || {
        if directory.as_os_str().len() > LONGEST_PATH || directory.iter().any(|name| name.len() > LONGEST_NAME) {
            return Err(io::Error::from(ErrorKind::InvalidFilename));
        }
        let existing = directory.ancestors().find(|path| path.symlink_metadata().is_ok()).unwrap_or(directory);
        if !fs::metadata(existing)?.is_dir() {
            return Err(ErrorKind::NotADirectory.into());
        }
        Ok(rustix::fs::access(existing, Access::WRITE_OK | Access::EXEC_OK)?)
    };
    check().map_err(|cause| Error::io("write in", directory, cause))
}

pub(super) fn check_file_name(paths: &Paths, directory: &Location, name: &str) -> Result<()> {
    let is_refused = directory.0.starts_with("hdfs") && name.contains(':')
        || directory.is_remote() && (name == crate::paths::REMOTE_STATE || name.contains(char::is_control));
    let directory = if directory.is_remote() { PathBuf::from(&directory.0) } else { paths.path(directory)? };
    let is_too_long = name.len() > LONGEST_NAME || directory.as_os_str().len() + 1 + name.len() > LONGEST_PATH;
    if is_refused || is_too_long || name.contains(['/', '\0']) || ["", ".", ".."].contains(&name) {
        return Err(Error::io("create", &directory.join(name), ErrorKind::InvalidFilename.into()));
    }
    Ok(())
}

pub(super) fn check_move(paths: &Paths, from: &Location, to: &Location) -> Result<()> {
    check_displaceable(paths, from)?;
    paths.check_not_internal(to)?;
    let refuse = |why: &str| Err(Error::invalid(format!("cannot move {from} to {to}: {why}")));
    let is_taken = match to.is_remote() {
        true => paths.status(to)?.is_some(),
        false => paths.path(to)?.symlink_metadata().is_ok(),
    };
    if is_taken {
        return refuse("it already exists");
    }
    if overlap(from, to) {
        return refuse("one is inside the other");
    }
    let device = |location| paths.path(location).ok().and_then(|path| device(&path));
    if !is_same_store(from, to) || device(from) != device(to) {
        return refuse("they are on different file systems");
    }
    from.parent().iter().chain([from, to]).try_for_each(|directory| check_writable(paths, directory))
}

/// Whether one store serves both of these canonical locations.
pub(super) fn is_same_store(a: &Location, b: &Location) -> bool {
    !a.is_remote() && !b.is_remote() || a.root() == b.root()
}

/// The file system that holds the path, or would.
pub(super) fn device(path: &Path) -> Option<u64> {
    path.ancestors().find_map(|ancestor| fs::metadata(ancestor).ok()).map(|metadata| metadata.dev())
}
