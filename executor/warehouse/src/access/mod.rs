//! What a server's user may see and do.
//!
//! A handle on the home that has a [`Caller`] is restricted, and so are its snapshots and their changes. The checks lie
//! here, beneath every statement and every protocol: a snapshot hides tables and refuses their files, the holder
//! refuses operations as it plans them, and reports leave out rows. Each is judged by the grants of the present, also
//! for a view of the past.

mod history;
mod judge;
mod operations;
mod places;
mod rules;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skep_schemas::access::{ADMIN, Credential, Privilege, Rule};
use skep_schemas::catalog::{Location, TableId};
use skep_schemas::events::Commit;
use skep_schemas::secrets::HoldsSecrets;
use skep_schemas::settings::WAREHOUSE_DIR;
use skep_schemas::{Database, Error, Result, Settings, Table, TableName};

pub(crate) use self::judge::Judge;
pub(crate) use self::places::Placed;
pub use self::places::Reach;
pub(crate) use self::rules::check_no_cycle;
use crate::holder::{At, Holder};
use crate::{Change, Snapshot, Warehouse, is_system};

/// A user who is subject to grants.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Caller {
    pub user: String,
    /// After SET ROLE, the one role in use.
    role: Option<String>,
    /// Directories that need no grant: the user's own, and that of a file being uploaded.
    pub roots: Vec<Location>,
    /// Where the server puts databases, and the tables of `default`.
    warehouse: Location,
    /// Set within a view that this user defined and another reads: only what may be passed on counts.
    lends: bool,
}

impl Caller {
    pub fn in_role(self, role: Option<String>) -> Self {
        Self { role, ..self }
    }
}

/// One thing that a statement needs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Need {
    Administrator,
    OnServer(Privilege),
    OnTable(TableId, Privilege),
    OnPath(Location, Reach),
    /// Any privilege on the table.
    Sight(TableId),
}

/// The names under which a caller holds privileges.
#[derive(Debug, Serialize, Deserialize)]
pub struct Standing {
    pub roles: BTreeSet<String>,
    pub is_admin: bool,
}

impl Holder {
    pub(crate) fn judge<'a>(&'a self, at: &'a At, caller: &'a Caller) -> Result<Judge<'a>> {
        Judge::new(self, self.log.under(self.log.head().version, &at.overlay), caller)
    }

    pub(crate) fn require(&self, at: At, caller: Arc<Caller>, need: Need) -> Result<()> {
        self.judge(&at, &caller)?.require(&need)
    }

    pub(crate) fn standing(&self, caller: Arc<Caller>) -> Result<Standing> {
        let at = At::default();
        let judge = self.judge(&at, &caller)?;
        Ok(Standing { is_admin: judge.is_admin, roles: judge.names.into_iter().skip(1).collect() })
    }

    pub(crate) fn seen_tables(&self, at: At, caller: Arc<Caller>, database: String) -> Result<BTreeSet<String>> {
        let (judge, mut seen) = (self.judge(&at, &caller)?, BTreeSet::new());
        for (name, id) in self.view(&at).table_names(&database)? {
            seen.extend(judge.sees_table(id)?.then_some(name));
        }
        Ok(seen)
    }

    pub(crate) fn seen_databases(&self, at: At, caller: Arc<Caller>, all: Vec<Database>) -> Result<Vec<Database>> {
        self.judge(&at, &caller)?.seen_databases(all)
    }

    pub(crate) fn redact(&self, caller: Arc<Caller>, commits: Vec<Commit>) -> Result<Vec<Commit>> {
        let at = At::default();
        let judge = self.judge(&at, &caller)?;
        commits.into_iter().map(|commit| judge.redact(commit)).collect()
    }

    pub(crate) fn rules(&self, at: At, caller: Option<Arc<Caller>>) -> Result<Vec<Rule>> {
        match &caller {
            Some(caller) => self.judge(&at, caller)?.seen_rules(),
            None => self.view(&at).rules(),
        }
    }

    pub(crate) fn credentials(&self, user: String) -> Result<Vec<(Credential, String)>> {
        let (view, mut found) = (self.log.at(self.log.head().version), Vec::new());
        for credential in view.credentials(&user)? {
            let hash = view.side_record(&credential.hash)?.and_then(|bytes| String::from_utf8(bytes).ok());
            found.extend(hash.map(|hash| (credential, hash)));
        }
        Ok(found)
    }
}

impl Warehouse {
    /// What restricts a server's user, given the server's own settings. The owner has nothing.
    pub fn caller(&self, user: &str, settings: &Settings) -> Result<Option<Caller>> {
        if user == ADMIN {
            return Ok(None);
        }
        let place = |text: &str| self.paths().resolve(text, settings, ADMIN, self.paths().home());
        let warehouse = place(&settings.get(&WAREHOUSE_DIR))?;
        // Whoever is called `hive` must not get the warehouse for a home.
        let home = is_plain_name(user).then(|| place(&format!("/user/{user}"))).transpose()?;
        let home = home.filter(|home| warehouse.below(home).is_none() && user != "hive");
        Ok(Some(Caller { user: user.to_owned(), role: None, roots: Vec::from_iter(home), warehouse, lends: false }))
    }

    /// Applies to the snapshots that this handle takes from now on.
    pub fn restrict(&mut self, caller: Option<Caller>) {
        self.caller = caller.map(Arc::new);
    }

    pub fn restriction(&self) -> Option<&Caller> {
        self.caller.as_deref()
    }

    pub fn standing(&self) -> Result<Standing> {
        let unrestricted = || Ok(Standing { roles: [ADMIN.to_owned()].into(), is_admin: true });
        self.caller.clone().map_or_else(unrestricted, |caller| self.catalog.standing(caller))
    }

    /// The commits, with no secrets, and no more in each than the caller may know.
    pub fn redact(&self, mut commits: Vec<Commit>) -> Result<Vec<Commit>> {
        commits.iter_mut().flat_map(|commit| &mut commit.events).for_each(HoldsSecrets::hide_secrets);
        match self.caller.clone() {
            Some(caller) => self.catalog.redact(caller, commits),
            None => Ok(commits),
        }
    }

    /// A user's password and tokens, each with its hash.
    pub fn credentials(&self, user: &str) -> Result<Vec<(Credential, String)>> {
        self.catalog.credentials(user.to_owned())
    }

    /// The catalog of temporary tables knows no grants, so their places are checked here.
    pub(crate) fn check_temporary(&self, change: &Change, caller: &Option<Arc<Caller>>) -> Result<()> {
        let (Some(caller), own) = (caller, self.paths().location(&self.paths().scratch())?) else { return Ok(()) };
        for operation in &change.operations {
            for place in operations::new_places(operation)?.into_iter().filter(|place| place.below(&own).is_none()) {
                self.catalog.require(At::default(), caller.clone(), Need::OnPath(place, Reach::Claim))?;
            }
        }
        Ok(())
    }
}

/// Whether a name can be a user's or a role's, and so a directory's.
pub fn is_plain_name(name: &str) -> bool {
    (1..=128).contains(&name.len())
        && name.starts_with(|c: char| c.is_alphanumeric() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || "_-.@".contains(c))
}

impl Snapshot {
    /// The same version, as the user of `warehouse` sees it.
    pub fn seen_through(&self, warehouse: &Warehouse) -> Self {
        self.with_caller(warehouse.caller.clone())
    }

    /// The same version with no checks, for a step that has made its own.
    pub fn unrestricted(&self) -> Self {
        self.with_caller(None)
    }

    /// How the query of a view sees the catalog, if not as its reader does: with its definer's rights.
    ///
    /// A view of the past lends none, since its definition may have been changed in order to hide something.
    pub fn within_view(&self, definer: Option<&str>) -> Option<Self> {
        let reader = self.caller().filter(|reader| Some(&*reader.user) != definer && !self.is_past())?;
        let lender = |user: &str| Caller {
            user: user.to_owned(),
            role: None,
            roots: Vec::new(),
            warehouse: reader.warehouse.clone(),
            lends: true,
        };
        Some(self.with_caller(definer.map(lender).map(Arc::new)))
    }

    /// The user to record as a view's definer. An administrator's views have none.
    pub fn definer(&self) -> Option<String> {
        self.caller().map(|caller| caller.user.clone())
    }

    pub fn require(&self, need: Need) -> Result<()> {
        self.caller().map_or(Ok(()), |caller| self.catalog().require(self.at(), caller.clone(), need))
    }

    pub fn require_on(&self, table: &Table, privilege: Privilege) -> Result<()> {
        if is_free(table) { Ok(()) } else { self.require(Need::OnTable(table.id, privilege)) }
    }

    /// Refuses a place that is among Skep's own files, or beyond the user's reach.
    pub fn check_reach(&self, location: &Location, reach: Reach) -> Result<()> {
        self.paths().check_not_internal(location)?;
        self.require(Need::OnPath(location.clone(), reach))
    }

    /// The users, roles, credentials and grants that the user may know of.
    pub fn rules(&self) -> Result<Vec<Rule>> {
        self.catalog().rules(self.at(), self.caller().cloned())
    }

    pub(crate) fn check_seen(&self, table: &Table) -> Result<()> {
        let denied = |error: Error| match error.kind {
            skep_schemas::ErrorKind::Denied => no_privilege(&table.name, error),
            _ => error,
        };
        if is_free(table) { Ok(()) } else { self.require(Need::Sight(table.id)).map_err(denied) }
    }

    /// Keeps those of a database's lasting tables that the user has a privilege on.
    pub(crate) fn seen<T>(&self, database: &str, mut all: Vec<T>, name: fn(&T) -> &String) -> Result<Vec<T>> {
        if let Some(caller) = self.caller() {
            let seen = self.catalog().seen_tables(self.at(), caller.clone(), database.to_owned())?;
            all.retain(|item| seen.contains(name(item)));
        }
        Ok(all)
    }

    pub(crate) fn seen_databases(&self, all: Vec<Database>) -> Result<Vec<Database>> {
        match self.caller() {
            Some(caller) => self.catalog().seen_databases(self.at(), caller.clone(), all),
            None => Ok(all),
        }
    }

    /// A link in a table's directory lends the reader nothing of what it points to.
    pub(crate) fn check_links<'a>(
        &self,
        table: &Table,
        directories: &[Location],
        files: impl Iterator<Item = &'a Location>,
    ) -> Result<()> {
        let Some(root) = table.location.as_ref().filter(|_| self.caller().is_some()) else { return Ok(()) };
        let real_root = self.paths().canonical(root)?;
        let inside = directories.iter().filter_map(|directory| Some(real_root.join(directory.below(root)?)));
        for place in inside.chain(files.cloned()) {
            let real = self.paths().canonical(&place)?;
            if real != place && real.below(&real_root).is_none() {
                self.check_reach(&real, Reach::Read)?;
            }
        }
        Ok(())
    }
}

/// Temporary tables are their session's, and system tables choose their own rows.
fn is_free(table: &Table) -> bool {
    table.temporary || is_system(&table.name.database)
}

/// Names the table as the user did, which may not be its present name.
fn no_privilege(name: &TableName, error: Error) -> Error {
    Error { message: format!("{} on {name}", error.message), ..error }
}
