//! What a home is to others: a primary, a standby, or a primary no more.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use skep_schemas::catalog::Location;
use skep_schemas::{Error, Result};
use uuid::Uuid;

use super::fence::Fence;
use crate::paths::real_path;
use crate::{Disk, LocalDisk, Paths};

/// A home has this file once it has been a standby or had one.
pub(crate) const ROLE: &str = "role.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Role {
    /// The home's own, or that of the primary that it follows.
    pub term: Uuid,
    /// The remote store in which the fence would stand too, for standbys that do not share the primary's disk.
    pub fenced_in: Option<Location>,
    pub primary: Option<Primary>,
    pub was_promoted: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Primary {
    pub address: String,
    /// Set if it is on a shared mount. Then `dfs` and `store` are links to the folders that it has.
    pub home: Option<PathBuf>,
    /// The term that this standby would begin.
    pub heir: Uuid,
}

impl Role {
    pub fn of(state: &Path) -> Result<Option<Self>> {
        let path = state.join(ROLE);
        let bytes = match fs::read(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(|cause| Error::io("read", &path, cause))?,
        };
        serde_json::from_slice(&bytes).map(Some).map_err(|cause| Error::io("read", &path, cause.into()))
    }

    pub fn of_standby(paths: &Paths) -> Result<(Self, Primary)> {
        let found = Self::of(paths.state())?.and_then(|role| Some((role.clone(), role.primary?)));
        found.ok_or_else(|| Error::invalid(format!("{} is not a standby", paths.home().display())))
    }

    pub fn save(&self, home: &Path) -> Result<()> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(home)?;
            serde_json::to_writer(&mut file, self)?;
            writeln!(file).and_then(|()| file.as_file().sync_all())?;
            file.persist(home.join(ROLE))?;
            LocalDisk.sync(home)
        };
        write().map_err(|cause| Error::io("write", &home.join(ROLE), cause))
    }

    pub fn fence(&self, paths: &Paths) -> Fence {
        Fence::new(paths, self.term, self.fenced_in.clone())
    }

    /// Whether a standby, and not this one, has ended the term.
    pub fn is_replaced(&self, paths: &Paths) -> Result<bool> {
        let own = self.primary.as_ref().map(|primary| primary.heir);
        Ok(self.fence(paths).heir(paths)?.is_some_and(|heir| Some(heir) != own))
    }

    fn refuse_if_standby(&self) -> Result<()> {
        let Some(Primary { address, .. }) = &self.primary else { return Ok(()) };
        let error = Error::denied(format!("this is a standby of {address}, and changes nothing"));
        Err(error.hint("use the primary, or run skep promote"))
    }
}

pub(crate) fn check_not_standby(paths: &Paths) -> Result<()> {
    Role::of(paths.state())?.map_or(Ok(()), |role| role.refuse_if_standby())
}

pub(super) fn replaced() -> Error {
    Error::denied("a standby has taken this home's place, so it changes nothing").hint("use the promoted one")
}

/// Fails on a standby, and on a primary whose term has ended.
pub(crate) fn check_may_write(paths: &Paths) -> Result<()> {
    let Some(role) = Role::of(paths.state())? else { return Ok(()) };
    role.refuse_if_standby()?;
    if role.is_replaced(paths)? { Err(replaced()) } else { Ok(()) }
}

/// For work of many steps: a check of the fence on the local disk alone, which is quick.
pub(crate) fn watch(paths: &Paths) -> impl Fn() -> Result<()> + Sync + use<> {
    let fence = Role::of(paths.state()).map(|role| role.map(|role| role.fence(paths)));
    move || match fence.as_ref().map_err(Clone::clone)? {
        Some(fence) if fence.heir_here()?.is_some() => Err(replaced()),
        _ => Ok(()),
    }
}

/// The address of the primary, if the home is a standby.
pub fn primary_of(home: &Path) -> Result<Option<String>> {
    Ok(Role::of(home)?.and_then(|role| role.primary).map(|primary| primary.address))
}

/// Makes a new home the standby of the server at `address`, or gives a standby that address. `shared` is called for a
/// new one, and gives the primary's home if that can be seen from here. One that has been promoted stays as it is.
pub fn enlist(home: &Path, address: &str, shared: impl FnOnce() -> Result<Option<PathBuf>>) -> Result<()> {
    let address = address.to_owned();
    match Role::of(home)? {
        Some(Role { was_promoted: true, .. }) => return Ok(()),
        Some(ref role @ Role { primary: Some(ref primary), .. }) => {
            return Role { primary: Some(Primary { address, ..primary.clone() }), ..role.clone() }.save(home);
        }
        _ => {}
    }
    if ["catalog", ROLE].iter().any(|name| home.join(name).exists()) {
        let error = Error::invalid(format!("{} has a catalog of its own, and cannot follow another", home.display()));
        return Err(error.hint("set SKEP_HOME to a new folder"));
    }
    let shared = shared()?;
    fs::create_dir_all(home).map_err(|cause| Error::io("create", home, cause))?;
    for (theirs, name) in shared.iter().flat_map(|theirs| [(theirs, "dfs"), (theirs, "store")]) {
        let (target, link) = (real_path(&theirs.join(name)), home.join(name));
        if link.read_link().ok().as_ref() != Some(&target) {
            std::os::unix::fs::symlink(target, &link).map_err(|cause| Error::io("create", &link, cause))?;
        }
    }
    Role { primary: Some(Primary { address, home: shared, heir: Uuid::new_v4() }), ..Role::default() }.save(home)
}
