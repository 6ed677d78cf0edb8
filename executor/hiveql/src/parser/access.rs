//! Users, roles, tokens and grants.

use skep_schemas::Result;
use skep_schemas::access::Privilege;

use super::Parser;
use crate::ast::{Access, GrantObject, Granted, Grantee, ShowAccess};

const PRIVILEGES: &[(&str, Privilege)] = &[
    ("SELECT", Privilege::Select),
    ("INSERT", Privilege::Insert),
    ("UPDATE", Privilege::Update),
    ("DELETE", Privilege::Delete),
    ("CREATE", Privilege::Create),
    ("EXECUTE", Privilege::Execute),
];

impl Parser<'_> {
    pub(super) fn access(&mut self) -> Result<Option<Access>> {
        let is_managed =
            self.is_any(0, &["CREATE", "DROP", "ALTER", "SET"]) && self.is_any(1, &["USER", "ROLE", "TOKEN"]);
        let shown = ["USERS", "ROLES", "ROLE", "CURRENT", "TOKENS", "GRANT", "GRANTS", "PRINCIPALS"];
        Ok(Some(if self.is(0, "SHOW") && self.is_any(1, &shown) {
            self.advance();
            Access::Show(self.show_access()?)
        } else if !is_managed && !self.is_any(0, &["GRANT", "REVOKE"]) {
            return Ok(None);
        } else if let Some(is_role) = self.choose(&[("CREATE USER", false), ("CREATE ROLE", true)]) {
            let (if_not_exists, who) = (self.eat("IF NOT EXISTS"), self.named(is_role)?);
            let password = if is_role { None } else { self.after("IDENTIFIED BY", Self::string)? };
            Access::Create { who, if_not_exists, password }
        } else if let Some(is_role) = self.choose(&[("DROP USER", false), ("DROP ROLE", true)]) {
            Access::Drop { if_exists: self.eat("IF EXISTS"), who: self.named(is_role)? }
        } else if let Some(user) = self.after("ALTER USER", Self::user)? {
            let has_one = !self.eat("NO PASSWORD");
            let password = has_one.then(|| self.expect("IDENTIFIED BY").and_then(|()| self.string())).transpose()?;
            Access::SetPassword { user, password }
        } else if self.eat("CREATE TOKEN") {
            let (name, user) = (self.name()?.name, self.after("FOR USER", Self::user)?);
            let days =
                self.after("EXPIRES IN", |parser| parser.number().and_then(|n| parser.expect("DAYS").map(|()| n)))?;
            Access::CreateToken { name, user, days }
        } else if self.eat("DROP TOKEN") {
            let (if_exists, name) = (self.eat("IF EXISTS"), self.name()?.name);
            Access::DropToken { name, if_exists, user: self.after("FOR USER", Self::user)? }
        } else if self.eat("SET ROLE") {
            Access::SetRole(if self.eat_any(&["ALL", "NONE"]) { None } else { Some(self.named(true)?.name) })
        } else if self.eat("GRANT") {
            let what = self.granted()?;
            self.expect("TO")?;
            let to = self.list(Self::grantee)?;
            Access::Grant { what, to, grantable: self.eat_any(&["WITH GRANT OPTION", "WITH ADMIN OPTION"]) }
        } else {
            self.expect("REVOKE")?;
            let (only_option, what) = (self.eat_any(&["GRANT OPTION FOR", "ADMIN OPTION FOR"]), self.granted()?);
            self.expect("FROM")?;
            Access::Revoke { what, from: self.list(Self::grantee)?, only_option }
        }))
    }

    fn show_access(&mut self) -> Result<ShowAccess> {
        Ok(if self.eat("USERS") {
            ShowAccess::Users
        } else if self.eat("ROLES") {
            ShowAccess::Roles
        } else if self.eat("CURRENT ROLES") {
            ShowAccess::CurrentRoles
        } else if self.eat("TOKENS") {
            ShowAccess::Tokens(self.after("FOR USER", Self::user)?)
        } else if self.eat("ROLE GRANT") {
            ShowAccess::RolesOf(self.grantee()?)
        } else if self.eat("PRINCIPALS") {
            ShowAccess::MembersOf(self.named(true)?.name)
        } else if self.eat_any(&["GRANT", "GRANTS"]) {
            let of = self.is_any(0, &["USER", "ROLE", "GROUP"]).then(|| self.grantee()).transpose()?;
            let is_narrowed = !self.eat("ON ALL") && self.eat("ON");
            ShowAccess::Grants { of, on: is_narrowed.then(|| self.grant_object()).transpose()? }
        } else {
            return Err(self.expected("what to show"));
        })
    }

    fn granted(&mut self) -> Result<Granted> {
        let privileges = if self.eat_any(&["ALL PRIVILEGES", "ALL"]) {
            Vec::new()
        } else if PRIVILEGES.iter().any(|(word, _)| self.is(0, word)) {
            self.list(|parser| {
                parser.choose(PRIVILEGES).ok_or_else(|| parser.expected("SELECT, INSERT, UPDATE or DELETE"))
            })?
        } else if self.is_any(0, &["ALTER", "DROP", "INDEX", "LOCK", "SHOW_DATABASE"])
            && !self.is_any(1, &["TO", "FROM"])
        {
            return Err(self.unsupported("this privilege").hint("it comes with owning: ALTER ... SET OWNER"));
        } else {
            self.eat("ROLE");
            return self.list(|parser| parser.named(true).map(|role| role.name)).map(Granted::Roles);
        };
        if self.is(0, "(") {
            return Err(self.unsupported("grants on columns").hint("grant a view of them"));
        }
        let on = self.after("ON", Self::grant_object)?;
        Ok(Granted::Privileges(privileges, on.unwrap_or(GrantObject::Server)))
    }

    fn grant_object(&mut self) -> Result<GrantObject> {
        // A table may be called `server`, `uri` or `schema`.
        let is_named = self.is_name(1);
        let object = if self.is(0, "SERVER") && !self.is(1, ".") {
            self.advance();
            // Sentry's and dbt's statements name the server.
            if is_named {
                self.advance();
            }
            GrantObject::Server
        } else if is_named && self.eat_any(&["DATABASE", "SCHEMA"]) {
            GrantObject::Database(self.name()?)
        } else if (self.kind(1) == crate::lexer::Kind::String || self.is(1, ":")) && self.eat("URI") {
            GrantObject::Uri(self.string()?)
        } else {
            let _ = is_named && self.eat_any(&["TABLE", "VIEW"]);
            GrantObject::Table(self.object_name()?)
        };
        if self.is(0, "PARTITION") {
            return Err(self.unsupported("grants on partitions").hint("grant a view of them"));
        }
        Ok(object)
    }

    pub(super) fn grantee(&mut self) -> Result<Grantee> {
        if self.is(0, "GROUP") {
            return Err(self.unsupported("groups").hint("use a role"));
        }
        let is_role = self.choose(&[("USER", false), ("ROLE", true)]).ok_or_else(|| self.expected("USER or ROLE"))?;
        self.named(is_role)
    }

    fn named(&mut self, is_role: bool) -> Result<Grantee> {
        Ok(Grantee { name: if is_role { self.name()?.name } else { self.user()? }, is_role })
    }

    /// A user's name keeps its case.
    pub(super) fn user(&mut self) -> Result<String> {
        let span = self.name()?.span;
        Ok(self.source(span).trim_matches('`').to_owned())
    }
}
