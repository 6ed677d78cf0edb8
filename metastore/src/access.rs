//! The view of users, roles, credentials and grants. Each rule lies under the name that it is about.

use skep_schemas::Result;
use skep_schemas::access::{Credential, Grant, Principal, Rule, Securable};

use crate::View;
use crate::keys::{Key, Space};

fn grants_key(grantee: &str, on: &Securable) -> Key {
    let key = Key::new(Space::Grant).text(grantee);
    match on {
        Securable::Server => key.text("server"),
        Securable::Database(id) => key.text("database").id(id.0),
        Securable::Table(id) => key.text("table").id(id.0),
        Securable::Uri(location) => key.text("uri").text(&location.0),
        Securable::Role(name) => key.text("role").text(name),
    }
}

pub(crate) fn key(rule: &Rule) -> Key {
    match rule {
        Rule::Principal(principal) => Key::new(Space::Principal).text(&principal.name),
        Rule::Credential(Credential { user, token, .. }) => {
            Key::new(Space::Credential).text(user).text(token.as_deref().unwrap_or_default())
        }
        Rule::Grant(grant) => grants_key(&grant.grantee, &grant.on).text(&grant.privilege.to_string()),
    }
}

impl View<'_> {
    /// The rule that `rule` would take the place of.
    pub fn rule_like(&self, rule: &Rule) -> Result<Option<Rule>> {
        self.get(&key(rule))
    }

    pub fn principal(&self, name: &str) -> Result<Option<Principal>> {
        Ok(match self.get(&Key::new(Space::Principal).text(name))? {
            Some(Rule::Principal(principal)) => Some(principal),
            _ => None,
        })
    }

    /// Users and roles, then credentials, then grants.
    pub fn rules(&self) -> Result<Vec<Rule>> {
        self.range(&Key::new(Space::Principal), &Key::new(Space::Grant).after(), usize::MAX)
    }

    pub fn credentials(&self, user: &str) -> Result<Vec<Credential>> {
        let rules = self.all(Key::new(Space::Credential).text(user))?.into_iter();
        Ok(rules.filter_map(|rule| if let Rule::Credential(it) = rule { Some(it) } else { None }).collect())
    }

    pub fn grants(&self, grantee: &str, on: &Securable) -> Result<Vec<Grant>> {
        self.grants_under(grants_key(grantee, on))
    }

    pub fn memberships(&self, grantee: &str) -> Result<Vec<Grant>> {
        self.grants_under(Key::new(Space::Grant).text(grantee).text("role"))
    }

    pub fn uri_grants(&self, grantee: &str) -> Result<Vec<Grant>> {
        self.grants_under(Key::new(Space::Grant).text(grantee).text("uri"))
    }

    fn grants_under(&self, prefix: Key) -> Result<Vec<Grant>> {
        let rules = self.all(prefix)?.into_iter();
        Ok(rules.filter_map(|rule| if let Rule::Grant(it) = rule { Some(it) } else { None }).collect())
    }
}
