//! Who may add and remove users, credentials and grants, and who may know of them.

use skep_schemas::access::{ADMIN, Grant, Privilege, Rule, Securable};
use skep_schemas::{Error, Result};

use super::judge::{Held, Judge, closure};

impl Judge<'_> {
    fn on(&self, securable: &Securable) -> Result<Held> {
        match securable {
            _ if self.is_admin => Ok(Held::EVERYTHING),
            Securable::Server => self.on_server(),
            Securable::Database(id) => match self.view.databases()?.into_iter().find(|database| database.id == *id) {
                Some(database) => self.on_database(&database),
                None => Ok(Held::default()),
            },
            Securable::Table(id) => self.on_table(*id),
            Securable::Uri(place) => self.on_uri(place),
            Securable::Role(_) => self.granted(securable, Held::default()),
        }
    }

    fn may_revoke(&self, grant: &Grant) -> Result<bool> {
        let held = self.on(&grant.on)?;
        let is_theirs = grant.grantor == self.user() || grant.privilege == Privilege::Member;
        Ok(held.has(Privilege::Own) || is_theirs && held.passes_on(grant.privilege))
    }

    pub(super) fn check_rules(&self, removed: &[Rule], added: &[(Rule, Option<String>)]) -> Result<()> {
        let lacks = |what: &str| Err(Error::denied(format!("permission denied: {} may not {what}", self.user())));
        let removed = removed.iter().map(|rule| (rule, false));
        for (rule, is_new) in removed.chain(added.iter().map(|(rule, _)| (rule, true))) {
            match rule {
                // A user who has been dropped cannot come back through a session that is still open.
                Rule::Credential(it)
                    if it.user == self.user() && it.user != ADMIN && self.view.principal(&it.user)?.is_some() => {}
                Rule::Principal(_) | Rule::Credential(_) => self.check_admin()?,
                Rule::Grant(grant) if is_new && !self.on(&grant.on)?.passes_on(grant.privilege) => {
                    return lacks(&format!("grant this {}", grant.privilege));
                }
                Rule::Grant(grant) if !is_new && !self.may_revoke(grant)? => {
                    return lacks(&format!("change what {} granted to {}", grant.grantor, grant.grantee));
                }
                Rule::Grant(_) => {}
            }
        }
        Ok(())
    }

    pub(super) fn sees_rule(&self, rule: &Rule) -> Result<bool> {
        Ok(match rule {
            _ if self.is_admin => true,
            Rule::Principal(_) => true,
            Rule::Credential(credential) => credential.user == self.user(),
            Rule::Grant(grant) => self.names.contains(&grant.grantee) || self.on(&grant.on)?.passes_on(grant.privilege),
        })
    }

    pub(super) fn seen_rules(&self) -> Result<Vec<Rule>> {
        let rules = self.view.rules()?.into_iter();
        rules.filter_map(|rule| self.sees_rule(&rule).map(|seen| seen.then_some(rule)).transpose()).collect()
    }
}

/// Refuses a membership that would make a role its own member.
pub(crate) fn check_no_cycle(view: &skep_metastore::View<'_>, grant: &Grant) -> Result<()> {
    match &grant.on {
        Securable::Role(role) if closure(view, vec![role.clone()])?.contains(&grant.grantee) => {
            Err(Error::invalid(format!("{} would be a member of itself", grant.grantee)))
        }
        _ => Ok(()),
    }
}
