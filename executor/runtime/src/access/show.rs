//! The listings of users, roles, tokens and grants. Those that Hive has come in its columns.

use std::collections::BTreeSet;

use skep_hiveql::ast::ShowAccess;
use skep_schemas::Result;
use skep_schemas::access::{ADMIN, Grant, PUBLIC, Privilege, Rule, Securable};

use super::grants::securable;
use crate::context::Context;

pub(super) fn run(context: &mut Context, rules: &[Rule], what: &ShowAccess) -> Result<()> {
    let principals = |are_roles: bool| -> BTreeSet<String> {
        let named = rules.iter().filter(|rule| matches!(rule, Rule::Principal(it) if it.is_role == are_roles));
        named.map(Rule::subject).chain([ADMIN]).chain(are_roles.then_some(PUBLIC)).map(str::to_owned).collect()
    };
    let roles = principals(true);
    let kind = |name: &String| if roles.contains(name) { "ROLE" } else { "USER" };
    let grants = || rules.iter().filter_map(|rule| if let Rule::Grant(grant) = rule { Some(grant) } else { None });
    let row = |cells: &[&dyn ToString]| Vec::from_iter(cells.iter().map(|cell| Some(cell.to_string())));
    match what {
        ShowAccess::Users => context.print_lines("user", principals(false)),
        ShowAccess::Roles => context.print_lines("role", principals(true)),
        ShowAccess::CurrentRoles => context.print_lines("role", context.session.warehouse.standing()?.roles),
        ShowAccess::Tokens(user) => {
            let token = |rule: &Rule| match rule {
                Rule::Credential(it) if user.as_ref().is_none_or(|user| *user == it.user) => {
                    let expires =
                        it.expires.and_then(chrono::DateTime::from_timestamp_millis).map(|end| end.to_rfc3339());
                    Some(vec![Some(it.user.clone()), Some(it.token.clone()?), expires])
                }
                _ => None,
            };
            context.print(&["user", "token_name", "expires"], &Vec::from_iter(rules.iter().filter_map(token)))
        }
        ShowAccess::RolesOf(who) => {
            let membership = |grant: &Grant| match &grant.on {
                Securable::Role(role) if grant.grantee == who.name => {
                    Some(row(&[role, &grant.grantable, &grant.time, &grant.grantor]))
                }
                _ => None,
            };
            let everyones = (!who.is_role).then(|| row(&[&PUBLIC, &false, &0, &""]));
            let rows = Vec::from_iter(grants().filter_map(membership).chain(everyones));
            context.print(&["role", "grant_option", "grant_time", "grantor"], &rows)
        }
        ShowAccess::MembersOf(role) => {
            let members = grants().filter(|grant| matches!(&grant.on, Securable::Role(name) if name == role));
            let member =
                |it: &Grant| row(&[&it.grantee, &kind(&it.grantee), &it.grantable, &it.grantor, &"USER", &it.time]);
            let names = ["principal_name", "principal_type", "grant_option", "grantor", "grantor_type", "grant_time"];
            context.print(&names, &Vec::from_iter(members.map(member)))
        }
        ShowAccess::Grants { of, on } => {
            let on = on.as_ref().map(|object| securable(context, object)).transpose()?;
            let (databases, mut rows) = (context.snapshot.databases()?, Vec::new());
            for grant in grants().filter(|grant| grant.privilege != Privilege::Member) {
                if of.as_ref().is_some_and(|who| who.name != grant.grantee)
                    || on.as_ref().is_some_and(|on| *on != grant.on)
                {
                    continue;
                }
                // What has been dropped keeps its grants, for an undo, and shows none.
                let place = match &grant.on {
                    Securable::Database(id) => {
                        databases.iter().find(|it| it.id == *id).map(|it| (it.name.clone(), String::new()))
                    }
                    Securable::Table(id) => {
                        context.snapshot.table_by_id(*id)?.map(|it| (it.name.database, it.name.table))
                    }
                    Securable::Uri(location) => Some((location.0.clone(), String::new())),
                    _ => Some(Default::default()),
                };
                let Grant { grantee, privilege, grantable, time, grantor, .. } = grant;
                rows.extend(place.map(|(database, table)| {
                    row(&[&database, &table, &"", &"", grantee, &kind(grantee), privilege, grantable, time, grantor])
                }));
            }
            rows.sort();
            let names = "database table partition column principal_name principal_type privilege grant_option grant_time grantor";
            context.print(&Vec::from_iter(names.split(' ')), &rows)
        }
    }
}
