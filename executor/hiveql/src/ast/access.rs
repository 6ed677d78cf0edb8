//! Statements about users, roles, tokens and grants.

use skep_schemas::access::Privilege;

use super::{Ident, ObjectName};

/// `USER name` or `ROLE name`. As in Hive, a user's name keeps its case, and a role's is in lower case.
#[derive(Debug, Clone)]
pub struct Grantee {
    pub name: String,
    pub is_role: bool,
}

#[derive(Debug, Clone)]
pub enum GrantObject {
    Server,
    Database(Ident),
    Table(ObjectName),
    Uri(String),
}

#[derive(Debug, Clone)]
pub enum Granted {
    /// With none, ALL.
    Privileges(Vec<Privilege>, GrantObject),
    Roles(Vec<String>),
}

#[derive(Debug, Clone)]
pub enum Access {
    Create {
        who: Grantee,
        if_not_exists: bool,
        password: Option<String>,
    },
    Drop {
        who: Grantee,
        if_exists: bool,
    },
    /// ALTER USER; with no password, the user has only tokens.
    SetPassword {
        user: String,
        password: Option<String>,
    },
    CreateToken {
        name: String,
        user: Option<String>,
        days: Option<u32>,
    },
    DropToken {
        name: String,
        user: Option<String>,
        if_exists: bool,
    },
    Grant {
        what: Granted,
        to: Vec<Grantee>,
        grantable: bool,
    },
    /// With `only_option`, the privileges stay, but can no longer be passed on.
    Revoke {
        what: Granted,
        from: Vec<Grantee>,
        only_option: bool,
    },
    /// With none, all that the user has.
    SetRole(Option<String>),
    Show(ShowAccess),
}

#[derive(Debug, Clone)]
pub enum ShowAccess {
    Users,
    Roles,
    CurrentRoles,
    Tokens(Option<String>),
    Grants {
        of: Option<Grantee>,
        on: Option<GrantObject>,
    },
    /// SHOW ROLE GRANT.
    RolesOf(Grantee),
    /// SHOW PRINCIPALS.
    MembersOf(String),
}
