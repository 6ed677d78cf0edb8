//! Changes to users, roles, credentials and grants.

use skep_metastore::SideRecord;
use skep_schemas::Result;
use skep_schemas::access::{ADMIN, PUBLIC, Rule, Securable};
use skep_schemas::events::Event;

use super::Plan;
use super::catalog::changed;
use crate::access::check_no_cycle;

impl Plan<'_> {
    pub(super) fn change_rules(&mut self, removed: &[Rule], added: &[(Rule, Option<String>)]) -> Result<()> {
        for rule in removed {
            if self.view().rule_like(rule)?.as_ref() != Some(rule) {
                return Err(changed(rule.subject()));
            }
            self.record(Event::AccessRemoved(rule.clone()))?;
        }
        for (rule, hash) in added {
            let mut rule = rule.clone();
            if let (Rule::Credential(credential), Some(hash)) = (&mut rule, hash) {
                let record = SideRecord::new(hash.as_bytes());
                credential.hash = record.digest.clone();
                self.made.side_records.push(record);
            }
            let needed = match &rule {
                Rule::Credential(credential) => Some(&credential.user),
                Rule::Grant(grant) => {
                    check_no_cycle(&self.view(), grant)?;
                    if let Securable::Role(role) = &grant.on { Some(role) } else { None }
                }
                Rule::Principal(_) => None,
            };
            if let Some(name) = needed.filter(|name| ![ADMIN, PUBLIC].contains(&name.as_str()))
                && self.view().principal(name)?.is_none()
            {
                return Err(changed(name));
            }
            if self.view().rule_like(&rule)?.is_some() {
                return Err(changed(rule.subject()));
            }
            self.record(Event::AccessAdded(rule))?;
        }
        // Whatever was given to a name after the statement looked must not pass to the name's next bearer.
        for rule in removed.iter().filter(|rule| matches!(rule, Rule::Principal(_))) {
            let role = Securable::Role(rule.subject().to_owned());
            let is_left =
                |left: &Rule| left.subject() == rule.subject() || matches!(left, Rule::Grant(it) if it.on == role);
            if self.view().rules()?.iter().any(is_left) {
                return Err(changed(rule.subject()));
            }
        }
        Ok(())
    }

    /// The hash of a credential that was removed is erased, so that stays gone.
    pub(super) fn revert_rules(&mut self, events: &[Event]) -> Result<()> {
        let (mut removed, mut added) = (Vec::new(), Vec::new());
        for event in events {
            match event {
                Event::AccessAdded(rule) => removed.push(rule.clone()),
                Event::AccessRemoved(Rule::Credential(_)) => {}
                Event::AccessRemoved(rule) => added.push((rule.clone(), None)),
                _ => {}
            }
        }
        added.sort_by_key(|(rule, _)| !matches!(rule, Rule::Principal(_)));
        self.change_rules(&removed, &added).map_err(|error| match error.kind {
            skep_schemas::ErrorKind::Conflict => {
                skep_schemas::Error::invalid("cannot revert it: its users or grants have changed since")
            }
            _ => error,
        })
    }
}
