//! Which privileges a user has on the server, a database or a table.

use std::cell::RefCell;

use hashbrown::HashMap;
use skep_metastore::View;
use skep_schemas::access::{ADMIN, Grant, PUBLIC, Privilege, Securable};
use skep_schemas::catalog::TableId;
use skep_schemas::{Database, Error, Result, Version};

use super::{Caller, Need};
use crate::holder::Holder;

/// A set of privileges, and those of them that may be passed on.
#[derive(Clone, Copy, Default)]
pub(super) struct Held {
    usable: u8,
    grantable: u8,
}

impl Held {
    pub const EVERYTHING: Self = Self { usable: u8::MAX, grantable: u8::MAX };

    pub fn has(self, privilege: Privilege) -> bool {
        self.usable >> privilege as u8 & 1 == 1
    }

    pub fn passes_on(self, privilege: Privilege) -> bool {
        self.grantable >> privilege as u8 & 1 == 1
    }

    pub fn with(self, grant: &Grant) -> Self {
        let bit = 1 << grant.privilege as u8;
        Self { usable: self.usable | bit, grantable: self.grantable | if grant.grantable { bit } else { 0 } }
    }

    fn on_rows(self) -> bool {
        [Privilege::Select, Privilege::Insert, Privilege::Update, Privilege::Delete].iter().any(|it| self.has(*it))
    }
}

pub(crate) struct Judge<'a> {
    pub(super) holder: &'a Holder,
    /// The present.
    pub(super) view: View<'a>,
    pub(super) caller: &'a Caller,
    /// The user, and then every role that they have, directly or through another.
    pub(super) names: Vec<String>,
    pub is_admin: bool,
    tables: RefCell<HashMap<TableId, Held>>,
}

/// `roles`, and those that they have.
pub(super) fn closure(view: &View<'_>, mut names: Vec<String>) -> Result<Vec<String>> {
    let mut next = 0;
    while let Some(name) = names.get(next) {
        for grant in view.memberships(name)? {
            match grant.on {
                Securable::Role(role) if !names.contains(&role) => names.push(role),
                _ => {}
            }
        }
        next += 1;
    }
    Ok(names)
}

impl<'a> Judge<'a> {
    pub fn new(holder: &'a Holder, view: View<'a>, caller: &'a Caller) -> Result<Self> {
        if caller.user == PUBLIC || view.principal(&caller.user)?.is_some_and(|principal| principal.is_role) {
            return Err(Error::denied(format!("{} is a role, and not a user", caller.user)));
        }
        let mut names = closure(&view, vec![caller.user.clone(), PUBLIC.to_owned()])?;
        if let Some(role) = &caller.role {
            let chosen = names.contains(role).then(|| role.clone()).into_iter().chain([PUBLIC.to_owned()]);
            names = [vec![caller.user.clone()], closure(&view, chosen.collect())?].concat();
        }
        let is_admin = names.iter().any(|name| name == ADMIN);
        Ok(Self { holder, view, caller, names, is_admin, tables: RefCell::default() })
    }

    pub fn user(&self) -> &str {
        &self.caller.user
    }

    /// What `public` owns is nobody's.
    pub(super) fn owns(&self, owner: &str) -> bool {
        self.is_admin || owner != PUBLIC && self.names.iter().any(|name| name == owner)
    }

    pub(super) fn granted(&self, on: &Securable, mut held: Held) -> Result<Held> {
        for name in &self.names {
            held = self.view.grants(name, on)?.iter().fold(held, Held::with);
        }
        Ok(held)
    }

    pub(super) fn on_server(&self) -> Result<Held> {
        if self.is_admin { Ok(Held::EVERYTHING) } else { self.granted(&Securable::Server, Held::default()) }
    }

    /// `database` may be an earlier state of it, or of one that is gone.
    pub(super) fn on_database(&self, database: &Database) -> Result<Held> {
        let present = self.view.database(&database.name)?.filter(|present| present.id == database.id);
        if self.owns(&present.as_ref().unwrap_or(database).owner) {
            return Ok(Held::EVERYTHING);
        }
        // Leave to create databases is no leave to create tables in those of others.
        let (server, others) = (self.on_server()?, !(1 << Privilege::Create as u8 | 1 << Privilege::Execute as u8));
        let inherited = Held { usable: server.usable & others, grantable: server.grantable & others };
        self.granted(&Securable::Database(database.id), inherited)
    }

    /// A dropped table keeps its grants, and belongs to the database that it was dropped from.
    pub(super) fn on_table(&self, id: TableId) -> Result<Held> {
        if self.is_admin {
            return Ok(Held::EVERYTHING);
        }
        if let Some(held) = self.tables.borrow().get(&id) {
            return Ok(*held);
        }
        let last = match self.view.table_by_id(id)? {
            Some(table) => Some((table, None)),
            None => self.view.last_table(id)?,
        };
        let held = match last {
            None => Held::default(),
            Some((table, _)) if self.owns(&table.owner) => Held::EVERYTHING,
            Some((table, dropped)) => {
                let database = match dropped {
                    Some(dropped) => self.holder.log.at(Version(dropped.0 - 1)).database(&table.name.database)?,
                    None => self.view.database(&table.name.database)?,
                };
                let inherited = database.map_or(Ok(Held::default()), |database| self.on_database(&database))?;
                self.granted(&Securable::Table(id), inherited)?
            }
        };
        Ok(*self.tables.borrow_mut().entry(id).or_insert(held))
    }

    pub fn sees_table(&self, id: TableId) -> Result<bool> {
        Ok(self.on_table(id)?.on_rows())
    }

    pub fn reads_table(&self, id: TableId) -> Result<bool> {
        Ok(self.on_table(id)?.has(Privilege::Select))
    }

    /// Whether the user has a privilege on it, or on one of its tables.
    pub fn sees_database(&self, database: &Database) -> Result<bool> {
        let held = self.on_database(database)?;
        if database.name == Database::DEFAULT || held.on_rows() || held.has(Privilege::Create) {
            return Ok(true);
        }
        if self.view.database(&database.name)?.is_some_and(|present| present.id == database.id) {
            for (_, id) in self.view.table_names(&database.name)? {
                if self.sees_table(id)? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    pub fn seen_databases(&self, all: Vec<Database>) -> Result<Vec<Database>> {
        all.into_iter().filter_map(|it| self.sees_database(&it).map(|seen| seen.then_some(it)).transpose()).collect()
    }

    pub(super) fn allows(&self, held: Held, privilege: Privilege) -> bool {
        if self.caller.lends { held.passes_on(privilege) } else { held.has(privilege) }
    }

    pub(super) fn refusal(&self, privilege: Privilege, what: &str) -> Error {
        let user = self.user();
        match privilege {
            Privilege::Own => Error::denied(format!("permission denied: {user} does not own {what}"))
                .hint("ask its owner, or an administrator"),
            _ if self.caller.lends => Error::denied(format!(
                "permission denied: the view's author, {user}, may not pass on {privilege} on {what}"
            ))
            .hint("that takes a grant WITH GRANT OPTION"),
            _ => Error::denied(format!("permission denied: {user} lacks {privilege} on {what}"))
                .hint("its owner, or an administrator, can GRANT it"),
        }
    }

    pub(super) fn check(&self, held: Held, privilege: Privilege, what: &str) -> Result<()> {
        if self.allows(held, privilege) { Ok(()) } else { Err(self.refusal(privilege, what)) }
    }

    pub(super) fn check_table(&self, id: TableId, privilege: Privilege) -> Result<()> {
        if self.allows(self.on_table(id)?, privilege) {
            return Ok(());
        }
        let table = self.view.last_table(id)?.filter(|_| self.sees_table(id).unwrap_or(false));
        Err(self
            .refusal(privilege, &table.map_or("another user's table".to_owned(), |(table, _)| table.name.to_string())))
    }

    pub(super) fn check_admin(&self) -> Result<()> {
        let error = || Error::denied(format!("permission denied: {} is not an administrator", self.user()));
        if self.is_admin { Ok(()) } else { Err(error()) }
    }

    pub(super) fn require(&self, need: &Need) -> Result<()> {
        match need {
            Need::Administrator => self.check_admin(),
            Need::OnServer(privilege) => self.check(self.on_server()?, *privilege, "the server"),
            Need::OnTable(id, privilege) => self.check_table(*id, *privilege),
            Need::OnPath(location, reach) => self.check_path(location, *reach),
            Need::Sight(id) if self.sees_table(*id)? => Ok(()),
            Need::Sight(_) => Err(Error::denied(format!("permission denied: {} has no privilege", self.user()))
                .hint("its owner, or an administrator, can GRANT one")),
        }
    }
}
