//! A home that follows another's log, and can take its place.
//!
//! A primary's time as such is a *term*. A promotion raises that term's *fence*, in a store that both homes reach. A
//! primary that has had a standby looks for its fence before it changes anything, again between appending a commit and
//! publishing it, and before it publishes each file. So no commit that comes after the fence is published or acknowledged.

mod fence;
mod role;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use skep_metastore::{Head, Metastore, Shipped};
use skep_schemas::catalog::Location;
use skep_schemas::events::Digest;
use skep_schemas::{Error, ErrorKind, Result, Version};
use uuid::Uuid;

use self::role::{Primary, Role};
pub(crate) use self::role::{ROLE, check_may_write, check_not_standby, watch};
pub use self::role::{enlist, primary_of};
use crate::holder::Holder;
use crate::sharing::Catalog;
use crate::{Warehouse, commit, remote, retention};

/// What a standby asks of its primary.
#[derive(Serialize, Deserialize)]
pub struct Pull {
    /// The last version that it has, and that one's hash.
    after: (Version, Option<Digest>),
    heir: Uuid,
    shares_disk: bool,
    /// The primary is to stop writing first, for good.
    takes_over: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Shipment {
    commits: Vec<Shipped>,
    head: Head,
    home: PathBuf,
    term: Uuid,
    fenced_in: Option<Location>,
    stores: Vec<Location>,
}

pub struct Promotion {
    pub version: Version,
    /// What may have been lost, or left unguarded.
    pub warnings: Vec<String>,
}

impl Pull {
    fn check_is_of(&self, log: &Metastore) -> Result<()> {
        let (version, hash) = &self.after;
        let is_same = log.hash(*version)? == *hash;
        is_same
            .then_some(())
            .ok_or_else(|| Error::data(format!("the primary's log lacks this standby's version {}", version.0)))
    }

    fn commits(&self, log: &Metastore, head: &Head) -> Result<Vec<Shipped>> {
        log.ship(Version(self.after.0.0 + 1), head.version)
    }
}

impl Catalog {
    /// Whether the log knows of every commit that has been published in `directories` by now, as a listing needs.
    pub(crate) fn is_current(&self, directories: &[Location]) -> Result<bool> {
        let Some(role) = Role::of(self.paths().state())? else { return Ok(true) };
        let lacks_disk = role.primary.as_ref().is_some_and(|primary| primary.home.is_none());
        if let Some(local) = directories.iter().find(|directory| lacks_disk && !directory.is_remote()) {
            return Err(Error::unsupported(format!("{local} is on the primary's disk, which this standby lacks")));
        }
        Ok(role.fence(self.paths()).heir_here()?.is_none() && (role.primary.is_none() || self.catch_up()?))
    }
}

impl Holder {
    /// Tells whether this process follows a primary, and has all that it had.
    pub(crate) fn catch_up(&self) -> Result<bool> {
        Ok(self.options.follower.get().is_some_and(|catch_up| catch_up()))
    }

    pub(crate) fn tip(&self) -> Result<(Version, Option<Digest>)> {
        let version = self.log.head().version;
        Ok((version, self.log.hash(version)?))
    }

    pub(crate) fn ship(&self, pull: Pull) -> Result<Shipment> {
        let Pull { heir, shares_disk, takes_over, .. } = pull;
        check_not_standby(&self.paths)?;
        pull.check_is_of(&self.log)?;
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
                if takes_over { role.fence(&self.paths).raise(&self.paths, heir).map(|()| role)? } else { role }
            }
        };
        if role.fence(&self.paths).heir_here()?.is_some_and(|other| other != heir) {
            return Err(fence::taken());
        }
        let (head, home) = (self.log.head(), self.paths.home().to_owned());
        Ok(Shipment {
            commits: pull.commits(&self.log, &head)?,
            head,
            home,
            term: role.term,
            fenced_in: role.fenced_in,
            stores,
        })
    }

    /// Tells whether the standby now has all that the primary had.
    pub(crate) fn receive(&self, shipment: Shipment) -> Result<bool> {
        let Shipment { commits, head, home, term, fenced_in, stores } = shipment;
        let _writer = self.writer.lock();
        let (known, primary) = Role::of_standby(&self.paths)?;
        let purged = self.log.receive(&commits)?;
        let own = self.log.head();
        for table in &purged {
            let found = self.log.at(own.version).last_table(*table)?;
            found.map_or(Ok(()), |(table, _)| commit::erase_traces(self, &table, true))?;
        }
        if !purged.is_empty() {
            retention::forget(self)?;
        }
        stores.iter().try_for_each(|store| remote::note_store(&self.paths, store))?;
        let mut published = own.unpublished.range(..=head.version).filter(|it| !head.unpublished.contains(it));
        published.try_for_each(|version| self.log.mark_published(*version))?;
        let primary = Some(Primary { home: primary.home.is_some().then_some(home), ..primary });
        let role = Role { term, fenced_in, primary, ..known.clone() };
        if role != known {
            role.save(self.paths.state())?;
        }
        Ok(own.version >= head.version)
    }

    pub(crate) fn begin_term(&self) -> Result<()> {
        let _writer = self.writer.lock();
        let term = Role::of_standby(&self.paths)?.1.heir;
        Role { term, was_promoted: true, ..Role::default() }.save(self.paths.state())
    }
}

impl Warehouse {
    /// Gives why no server is to serve this home: a standby has taken its place, or that of the primary that it follows.
    pub fn ending(&self) -> Option<Error> {
        let role =
            Role::of(self.paths().state()).ok()?.filter(|role| role.is_replaced(self.paths()).is_ok_and(|is| is))?;
        Some(if role.primary.is_some() { fence::taken() } else { role::replaced() })
    }

    /// A warning, if reads may miss what has been committed elsewhere.
    pub fn doubt(&self) -> Option<&'static str> {
        let is_behind = self.catalog.is_current(&[]).is_ok_and(|is_current| !is_current);
        is_behind.then_some("this home is not the primary and cannot ask it, so it reads what its own log has")
    }

    /// A primary's answer to a standby.
    pub fn ship(&self, pull: Pull) -> Result<Shipment> {
        self.catalog.ship(pull)
    }

    /// Takes shipments from `primary` until this standby has all that it has.
    pub fn follow(&self, mut primary: impl FnMut(Pull) -> Result<Shipment>, takes_over: bool) -> Result<()> {
        let Primary { home, heir, .. } = Role::of_standby(self.paths())?.1;
        let mut pull = || primary(Pull { after: self.catalog.tip()?, heir, shares_disk: home.is_some(), takes_over });
        while !self.catalog.receive(pull()?)? {}
        Ok(())
    }

    /// From now on, `catch_up` is called before the present is read. It tells whether it could.
    pub fn read_after(&self, catch_up: impl Fn() -> bool + Send + Sync + 'static) {
        self.catalog.options.follower.get_or_init(|| Box::new(catch_up));
    }

    /// Makes this standby the primary. `handover` is the outcome of following with `takes_over`. Where that failed and
    /// the primary's log cannot be read either, commits may be lost, and it takes `force`.
    pub fn promote(&self, handover: Result<()>, force: bool) -> Result<Promotion> {
        let (paths, mut warnings) = (self.paths(), Vec::new());
        let (role, Primary { address, home, heir }) = Role::of_standby(paths)?;
        if role.term.is_nil() {
            return Err(Error::invalid(format!("this standby has not yet heard from {address}")));
        } else if role.is_replaced(paths)? {
            return Err(fence::taken());
        }
        let raise = || role.fence(paths).raise(paths, heir);
        let handover = handover.or_else(|cause| {
            let home = home.as_ref().filter(|_| cause.kind != ErrorKind::Conflict).ok_or(cause)?;
            // Its log is whole once the fence stands, which it is not to do unless that log can be read.
            self.drain(home, &role).and_then(|()| raise()).and_then(|()| self.drain(home, &role))
        });
        if let Err(cause) = handover {
            let version = self.version()?.0;
            let message = format!("any commit that {address} made after version {version} is lost: {}", cause.message);
            match cause.kind {
                ErrorKind::Conflict => return Err(cause),
                _ if !force => return Err(Error::invalid(message).hint("add --force to promote all the same")),
                _ => warnings.push(message),
            }
            if home.is_none() && role.fenced_in.is_none() {
                warnings.push("no storage is shared with the old primary, so nothing stops it: do that".into());
            }
        }
        raise()?;
        if home.is_none() {
            warnings.extend(self.local_tables()?);
        }
        self.catalog.begin_term()?;
        self.tidy().and_then(|_| Ok(Promotion { version: self.version()?, warnings }))
    }

    fn drain(&self, home: &Path, role: &Role) -> Result<()> {
        if Role::of(home)?.is_none_or(|theirs| theirs.term != role.term || theirs.primary.is_some()) {
            return Err(Error::not_found(format!("{} is not the primary's home", home.display())));
        }
        let log = Metastore::open_to_read(&home.join("catalog"))?;
        let ship = |pull: Pull| {
            let (head, Role { term, fenced_in, .. }) = (log.head(), role.clone());
            let commits = pull.check_is_of(&log).and_then(|()| pull.commits(&log, &head))?;
            Ok(Shipment { commits, head, home: home.to_owned(), term, fenced_in, stores: Vec::new() })
        };
        self.follow(ship, true)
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
