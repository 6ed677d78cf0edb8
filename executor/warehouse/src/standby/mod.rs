//! A home that follows another's log, and can take its place.
//!
//! A primary's time as such is a *term*. A promotion raises that term's *fence*: an empty file in a store that both homes
//! reach. A primary that has had a standby looks for its fence before it changes anything, and again between appending
//! a commit and publishing it. So no commit that comes after the fence is published or acknowledged.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use skep_metastore::{Head, Metastore, Shipped};
use skep_schemas::catalog::Location;
use skep_schemas::{Error, Result, Version};
use uuid::Uuid;

use crate::holder::Holder;
use crate::paths::real_path;
use crate::sharing::Catalog;
use crate::{Disk, LocalDisk, Paths, Warehouse, remote};

/// A home has this file once it has been a standby or had one.
pub(crate) const ROLE: &str = "role.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Role {
    /// The home's own, or that of the primary that it follows.
    term: Uuid,
    /// The remote store in which the fence would stand too, for standbys that do not share the primary's disk.
    fenced_in: Option<Location>,
    primary: Option<Primary>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Primary {
    address: String,
    /// Set if it is on a shared mount. Then `dfs` and `store` are links into it.
    home: Option<PathBuf>,
}

/// What a standby asks of its primary.
#[derive(Serialize, Deserialize)]
pub struct Pull {
    first: Version,
    shares_disk: bool,
    /// The primary is to stop writing first, for good.
    takes_over: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Shipment {
    commits: Vec<Shipped>,
    head: Head,
    term: Uuid,
    fenced_in: Option<Location>,
    stores: Vec<Location>,
}

pub struct Promotion {
    pub version: Version,
    /// What may have been lost, or left unguarded.
    pub warnings: Vec<String>,
}

impl Role {
    fn of(state: &Path) -> Result<Option<Self>> {
        let path = state.join(ROLE);
        let bytes = match fs::read(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(|cause| Error::io("read", &path, cause))?,
        };
        serde_json::from_slice(&bytes).map(Some).map_err(|cause| Error::io("read", &path, cause.into()))
    }

    fn of_standby(paths: &Paths) -> Result<(Self, Primary)> {
        let found = Self::of(paths.state())?.and_then(|role| Some((role.clone(), role.primary?)));
        found.ok_or_else(|| Error::invalid(format!("{} is not a standby", paths.home().display())))
    }

    fn save(&self, home: &Path) -> Result<()> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(home)?;
            serde_json::to_writer(&mut file, self)?;
            writeln!(file).and_then(|()| file.as_file().sync_all())?;
            file.persist(home.join(ROLE))?;
            LocalDisk.sync(home)
        };
        write().map_err(|cause| Error::io("write", &home.join(ROLE), cause))
    }

    fn fence(&self) -> String {
        format!("ended-{}", self.term)
    }

    fn raise_local_fence(&self, paths: &Paths) -> Result<()> {
        let path = paths.store().join(self.fence());
        let raised = File::create(&path).and_then(|_| LocalDisk.sync(&paths.store()));
        raised.map_err(|cause| Error::io("create", &path, cause))
    }

    fn is_fenced_here(&self, paths: &Paths) -> Result<bool> {
        // Opening asks a file server, which may answer a mere look from its client's cache.
        let path = paths.store().join(self.fence());
        match File::open(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(false),
            opened => opened.map(|_| true).map_err(|cause| Error::io("read", &path, cause)),
        }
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

/// Fails on a standby, and on a primary whose term has ended.
pub(crate) fn check_may_write(paths: &Paths) -> Result<()> {
    let Some(role) = Role::of(paths.state())? else { return Ok(()) };
    role.refuse_if_standby()?;
    if !role.is_fenced_here(paths)? {
        let Some(store) = &role.fenced_in else { return Ok(()) };
        if paths.file_status(&store.join(&role.fence()))?.is_none() {
            return Ok(());
        }
        role.raise_local_fence(paths)?;
    }
    Err(Error::denied("a standby has taken this home's place, so it changes nothing").hint("use the promoted one"))
}

/// The address of the primary, if the home is a standby.
pub fn primary_of(home: &Path) -> Result<Option<String>> {
    Ok(Role::of(home)?.and_then(|role| role.primary).map(|primary| primary.address))
}

/// Makes a new home the standby of the server at `address`, or gives a standby that address. `shared` is called for a
/// new one, and gives the primary's home if that can be seen from here.
pub fn enlist(home: &Path, address: &str, shared: impl FnOnce() -> Result<Option<PathBuf>>) -> Result<()> {
    let address = address.to_owned();
    if let Some(role @ Role { primary: Some(primary), .. }) = &Role::of(home)? {
        return Role { primary: Some(Primary { address, ..primary.clone() }), ..role.clone() }.save(home);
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
    Role { primary: Some(Primary { address, home: shared }), ..Role::default() }.save(home)
}

impl Catalog {
    /// Whether the log knows of every commit that has been published in `directories` by now, as a listing needs.
    pub(crate) fn is_current(&self, directories: &[Location]) -> Result<bool> {
        let Some(role) = Role::of(self.paths().state())? else { return Ok(true) };
        let Some(Primary { home, .. }) = &role.primary else { return Ok(!role.is_fenced_here(self.paths())?) };
        match directories.iter().find(|directory| home.is_none() && !directory.is_remote()) {
            Some(local) => {
                Err(Error::unsupported(format!("{local} is on the primary's disk, which this standby lacks")))
            }
            None => Ok(self.catch_up()),
        }
    }

    pub(crate) fn catch_up(&self) -> bool {
        self.follower.get().is_some_and(|catch_up| catch_up())
    }
}

impl Holder {
    pub(crate) fn ship(&self, pull: Pull) -> Result<Shipment> {
        let Pull { first, shares_disk, takes_over } = pull;
        check_not_standby(&self.paths)?;
        let stores = remote::stores(&self.paths)?;
        let is_ready = |role: &Role| !takes_over && (shares_disk || role.fenced_in.is_some() || stores.is_empty());
        let role = match Role::of(self.paths.state())?.filter(is_ready) {
            Some(role) => role,
            None => {
                // A commit that is under way is published first.
                let _writer = self.writer.lock();
                let known = Role::of(self.paths.state())?;
                let mut role = known.unwrap_or(Role { term: Uuid::new_v4(), ..Role::default() });
                role.fenced_in = role.fenced_in.or(stores.first().filter(|_| !shares_disk).cloned());
                role.save(self.paths.state())?;
                if takes_over { role.raise_local_fence(&self.paths).map(|()| role)? } else { role }
            }
        };
        let head = self.log.head();
        let commits = self.log.ship(first, head.version)?;
        Ok(Shipment { commits, head, term: role.term, fenced_in: role.fenced_in, stores })
    }

    /// Tells whether the standby now has all that the primary had.
    pub(crate) fn receive(&self, shipment: Shipment) -> Result<bool> {
        let Shipment { commits, head, term, fenced_in, stores } = shipment;
        let _writer = self.writer.lock();
        let (known, _) = Role::of_standby(&self.paths)?;
        self.log.receive(&commits)?;
        stores.iter().try_for_each(|store| remote::note_store(&self.paths, store))?;
        let own = self.log.head();
        let mut published = own.unpublished.range(..=head.version).filter(|it| !head.unpublished.contains(it));
        published.try_for_each(|version| self.log.mark_published(*version))?;
        let role = Role { term, fenced_in, ..known.clone() };
        if role != known {
            role.save(self.paths.state())?;
        }
        Ok(own.version >= head.version)
    }

    pub(crate) fn begin_term(&self) -> Result<()> {
        let _writer = self.writer.lock();
        Role { term: Uuid::new_v4(), ..Role::default() }.save(self.paths.state())
    }
}

impl Warehouse {
    /// Whether this primary has found its fence.
    pub fn is_replaced(&self) -> bool {
        let is_fenced = |role: Role| role.is_fenced_here(self.paths()).unwrap_or(false);
        check_may_write(self.paths()).is_err()
            && Role::of(self.paths().state()).is_ok_and(|role| role.is_some_and(is_fenced))
    }

    /// A primary's answer to a standby.
    pub fn ship(&self, pull: Pull) -> Result<Shipment> {
        self.catalog.ship(pull)
    }

    /// Takes shipments from `primary` until this standby has all that it has.
    pub fn follow(&self, mut primary: impl FnMut(Pull) -> Result<Shipment>, takes_over: bool) -> Result<()> {
        let shares_disk = Role::of_standby(self.paths())?.1.home.is_some();
        loop {
            let own = self.version()?;
            let shipment = primary(Pull { first: Version(own.0 + 1), shares_disk, takes_over })?;
            if shipment.head.version < own {
                return Err(Error::data(format!(
                    "the primary's log ends before this standby's, at {}",
                    shipment.head.version.0
                )));
            } else if self.catalog.receive(shipment)? {
                return Ok(());
            }
        }
    }

    /// From now on, this process calls `catch_up` before it reads the present. That tells whether it could.
    pub fn read_after(&self, catch_up: impl Fn() -> bool + Send + Sync + 'static) {
        self.catalog.follower.get_or_init(|| Box::new(catch_up));
    }

    /// Makes this standby the primary. `handover` is the outcome of following with `takes_over`. Where that failed and
    /// the primary's log cannot be read either, commits may be lost, and it takes `force`.
    pub fn promote(&self, handover: Result<()>, force: bool) -> Result<Promotion> {
        let (paths, mut warnings) = (self.paths(), Vec::new());
        let (role, Primary { address, home }) = Role::of_standby(paths)?;
        let risk = |cause: Error| {
            let version = self.version()?.0;
            let message = format!("any commit that {address} made after version {version} is lost: {}", cause.message);
            if force { Ok(message) } else { Err(Error::invalid(message).hint("add --force to promote all the same")) }
        };
        match (handover, &home) {
            (Ok(()), _) => {}
            (Err(_), Some(home)) => {
                // Its log is whole once the fence stands.
                let ended = Role::of(home)?.filter(|theirs| theirs.primary.is_none()).unwrap_or(role.clone());
                let drained = ended.raise_local_fence(paths).and_then(|()| self.drain(home, &role));
                warnings.extend(drained.err().map(risk).transpose()?);
            }
            (Err(cause), None) => {
                warnings.push(risk(cause)?);
                match &role.fenced_in {
                    Some(store) => self.raise_remote_fence(&store.join(&role.fence()))?,
                    None => {
                        warnings.push("no storage is shared with the old primary, so nothing stops it: do that".into())
                    }
                }
            }
        }
        if home.is_none() {
            warnings.extend(self.local_tables()?);
        }
        self.catalog.begin_term()?;
        self.tidy().and_then(|_| Ok(Promotion { version: self.version()?, warnings }))
    }

    fn drain(&self, home: &Path, role: &Role) -> Result<()> {
        let log = Metastore::open_to_read(&home.join("catalog"))?;
        let (head, term, fenced_in) = (log.head(), role.term, &role.fenced_in);
        let ship = |pull: Pull| {
            let commits = log.ship(pull.first, head.version)?;
            Ok(Shipment { commits, head: head.clone(), term, fenced_in: fenced_in.clone(), stores: Vec::new() })
        };
        self.follow(ship, true)
    }

    fn raise_remote_fence(&self, fence: &Location) -> Result<()> {
        let folder = self.staging()?;
        let empty = folder.new_file();
        self.paths()
            .on_remote("write", fence, |remote, path| File::create(&empty).and_then(|_| remote.upload(&empty, path)))?;
        Ok(())
    }

    /// A warning for each table whose files stayed on the old primary's disk.
    fn local_tables(&self) -> Result<Vec<String>> {
        let (snapshot, mut warnings) = (self.glance(None)?, Vec::new());
        for database in self.catalog.databases(snapshot.at())? {
            let tables = self.catalog.tables(snapshot.at(), database.name)?.into_iter();
            let local = tables.filter(|table| table.location.as_ref().is_some_and(|root| !root.is_remote()));
            warnings.extend(local.map(|table| format!("the files of {} are on the old primary's disk", table.name)));
        }
        Ok(warnings)
    }
}
