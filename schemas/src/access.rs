//! Users, roles, credentials and grants as the log holds them. Users and roles share one space of names.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::catalog::{DatabaseId, Location, TableId};
use crate::events::Digest;

/// The user whom the owner's token stands for, and the role that may do anything.
pub const ADMIN: &str = "admin";
/// The role that everyone has.
pub const PUBLIC: &str = "public";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Privilege {
    Select,
    Insert,
    Update,
    Delete,
    /// Tables in a database, or databases on the server.
    Create,
    /// Programs on the server's machine.
    Execute,
    /// Of a role.
    Member,
    /// Altering and dropping. It comes with owning, and is never granted.
    Own,
}

impl fmt::Display for Privilege {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}

/// What a privilege is on. A grant on the server or on a database covers what is in it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Securable {
    Server,
    Database(DatabaseId),
    Table(TableId),
    /// A canonical directory, with all below it that is no table's.
    Uri(Location),
    Role(String),
}

impl Securable {
    /// What ALL stands for.
    pub fn privileges(&self) -> &'static [Privilege] {
        use Privilege::*;
        match self {
            Self::Server => &[Select, Insert, Update, Delete, Create, Execute],
            Self::Database(_) => &[Select, Insert, Update, Delete, Create],
            Self::Table(_) => &[Select, Insert, Update, Delete],
            Self::Uri(_) => &[Select, Insert, Delete],
            Self::Role(_) => &[Member],
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Principal {
    pub name: String,
    pub is_role: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Credential {
    pub user: String,
    /// A token's name. The password has none.
    pub token: Option<String>,
    /// Names the side record with the secret's hash, which is erased when the credential goes.
    pub hash: Digest,
    /// Milliseconds since the epoch.
    pub expires: Option<i64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Grant {
    pub grantee: String,
    pub on: Securable,
    pub privilege: Privilege,
    /// WITH GRANT OPTION, or for a role, WITH ADMIN OPTION.
    pub grantable: bool,
    pub grantor: String,
    /// Milliseconds since the epoch.
    pub time: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    Principal(Principal),
    Credential(Credential),
    Grant(Grant),
}

impl Rule {
    /// The user or role that it is about.
    pub fn subject(&self) -> &str {
        match self {
            Self::Principal(principal) => &principal.name,
            Self::Credential(credential) => &credential.user,
            Self::Grant(grant) => &grant.grantee,
        }
    }
}
