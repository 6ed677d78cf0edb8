//! GRANT and REVOKE, of privileges and of roles.

use itertools::Itertools;
use skep_hiveql::ast::{GrantObject, Granted, Grantee};
use skep_schemas::access::{Grant, PUBLIC, Privilege, Rule, Securable};
use skep_schemas::{Error, Result};
use skep_warehouse::is_system;

use super::Edit;
use crate::context::Context;

pub(super) fn securable(context: &Context, object: &GrantObject) -> Result<Securable> {
    let ungrantable = |what: String| Error::invalid(format!("{what} takes no grants"));
    Ok(match object {
        GrantObject::Server => Securable::Server,
        GrantObject::Database(name) if is_system(&name.name) => return Err(ungrantable(name.name.clone())),
        GrantObject::Database(name) => {
            Securable::Database(context.snapshot.database(&name.name).map_err(|error| error.at(name.span))?.id)
        }
        GrantObject::Table(name) => match context.table(name)? {
            table if table.temporary || is_system(&table.name.database) => {
                return Err(ungrantable(table.name.to_string()));
            }
            table => Securable::Table(table.id),
        },
        GrantObject::Uri(text) => {
            Securable::Uri(context.snapshot.paths().canonical(&context.session.locate(text, false)?)?)
        }
    })
}

fn expand(context: &Context, edit: &Edit, what: &Granted) -> Result<Vec<(Securable, Privilege)>> {
    match what {
        Granted::Roles(roles) => {
            let membership = |role: &String| match role.as_str() {
                PUBLIC => Err(Error::invalid("everyone has the role public")),
                _ => edit.check_exists(role, true).map(|()| (Securable::Role(role.clone()), Privilege::Member)),
            };
            roles.iter().unique().map(membership).collect()
        }
        Granted::Privileges(named, object) => {
            let on = securable(context, object)?;
            if let Some(odd) = named.iter().find(|privilege| !on.privileges().contains(privilege)) {
                let hint = format!("it takes {}", on.privileges().iter().join(", "));
                return Err(Error::invalid(format!("{odd} does not apply to this kind of object")).hint(hint));
            }
            let meant = on.privileges().iter().filter(|privilege| named.is_empty() || named.contains(privilege));
            Ok(meant.map(|privilege| (on.clone(), *privilege)).collect())
        }
    }
}

fn is(rule: &Rule, grantee: &str, (on, privilege): &(Securable, Privilege)) -> bool {
    matches!(rule, Rule::Grant(it) if it.grantee == grantee && it.on == *on && it.privilege == *privilege)
}

pub(super) fn grant(
    context: &mut Context,
    edit: &mut Edit,
    what: &Granted,
    to: &[Grantee],
    (grantable, grantor): (bool, &str),
) -> Result<()> {
    let given = expand(context, edit, what)?;
    for Grantee { name, is_role } in to.iter().unique_by(|grantee| &grantee.name) {
        match edit.check_exists(name, *is_role) {
            // Hive takes any name, and a server that asks for no passwords has users whom nobody created.
            Err(error) if !is_role && edit.is_role(name).is_none() => context.output.warning(&error.to_string()),
            found => found?,
        }
        for item in &given {
            let is_enough =
                |rule: &Rule| is(rule, name, item) && matches!(rule, Rule::Grant(it) if it.grantable || !grantable);
            if !edit.rules.iter().any(is_enough) {
                edit.remove(|rule| is(rule, name, item));
                let (on, privilege) = item.clone();
                let (grantee, grantor, time) = (name.clone(), grantor.to_owned(), context.call.now_millis);
                edit.added.push((Rule::Grant(Grant { grantee, on, privilege, grantable, grantor, time }), None));
            }
        }
    }
    Ok(())
}

pub(super) fn revoke(
    context: &Context,
    edit: &mut Edit,
    what: &Granted,
    from: &[Grantee],
    only_option: bool,
) -> Result<()> {
    let taken = expand(context, edit, what)?;
    for Grantee { name, .. } in from.iter().unique_by(|grantee| &grantee.name) {
        if !edit.remove(|rule| taken.iter().any(|item| is(rule, name, item))) {
            return Err(Error::not_found(format!("{name} has no such grant")).hint("SHOW GRANT lists them"));
        }
    }
    for rule in edit.removed.iter().filter(|_| only_option) {
        if let Rule::Grant(grant) = rule {
            edit.added.push((Rule::Grant(Grant { grantable: false, ..grant.clone() }), None));
        }
    }
    Ok(())
}
