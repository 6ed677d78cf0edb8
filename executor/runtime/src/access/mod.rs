//! Statements about users, roles, tokens and grants. The warehouse judges whether the session may make them.

mod credentials;
mod grants;
mod show;

use skep_hiveql::ast::{Access, Grantee};
use skep_schemas::access::{ADMIN, Credential, PUBLIC, Principal, Rule, Securable};
use skep_schemas::events::Digest;
use skep_schemas::{Error, Result};
use skep_warehouse::{Caller, Operation, is_plain_name};

pub use self::credentials::Doorkeeper;
use crate::context::Context;

const DAY_MILLIS: i64 = 24 * 3600 * 1000;

/// The rules that the session may know of, and the change to them so far.
struct Edit {
    rules: Vec<Rule>,
    removed: Vec<Rule>,
    added: Vec<(Rule, Option<String>)>,
}

impl Edit {
    /// Whether the name is a role's or a user's, if it is either. `admin` is both.
    fn is_role(&self, name: &str) -> Option<bool> {
        let found = |rule: &Rule| match rule {
            Rule::Principal(principal) if principal.name == name => Some(principal.is_role),
            _ => None,
        };
        self.rules.iter().find_map(found).or((name == PUBLIC).then_some(true))
    }

    fn check_exists(&self, name: &str, is_role: bool) -> Result<()> {
        if name == ADMIN || self.is_role(name) == Some(is_role) {
            return Ok(());
        }
        let alike = self.rules.iter().filter(|rule| matches!(rule, Rule::Principal(it) if it.is_role == is_role));
        Err(Error::not_found(format!("there is no {} {name}", kind(is_role))).suggest(name, alike.map(Rule::subject)))
    }

    /// Gives whether there was any.
    fn remove(&mut self, is_meant: impl Fn(&Rule) -> bool) -> bool {
        let before = self.removed.len();
        self.removed.extend(self.rules.extract_if(.., |rule| is_meant(rule)));
        self.removed.len() > before
    }

    fn remove_credential(&mut self, user: &str, token: Option<&String>) -> bool {
        self.remove(|rule| matches!(rule, Rule::Credential(it) if it.user == user && it.token.as_ref() == token))
    }

    fn add_credential(&mut self, user: &str, token: Option<&String>, expires: Option<i64>, hash: String) {
        let credential = Credential { user: user.to_owned(), token: token.cloned(), hash: Digest::default(), expires };
        self.added.push((Rule::Credential(credential), Some(hash)));
    }

    fn set_password(&mut self, user: &str, password: Option<&String>) -> Result<()> {
        self.remove_credential(user, None);
        password
            .map_or(Ok(()), |it| credentials::hash_password(it).map(|hash| self.add_credential(user, None, None, hash)))
    }
}

fn kind(is_role: bool) -> &'static str {
    if is_role { "role" } else { "user" }
}

pub(crate) fn run(context: &mut Context, statement: &Access) -> Result<()> {
    let mut edit = Edit { rules: context.snapshot.rules()?, removed: Vec::new(), added: Vec::new() };
    let (me, mut token) = (context.session.user.clone(), None);
    match statement {
        Access::Show(what) => return show::run(context, &edit.rules, what),
        Access::SetRole(role) => return set_role(context, role.as_ref()),
        Access::Create { who, if_not_exists, password } => create(&mut edit, who, *if_not_exists, password.as_ref())?,
        Access::Drop { who: Grantee { name, is_role }, if_exists } => {
            if [ADMIN, PUBLIC].contains(&name.as_str()) {
                return Err(Error::invalid(format!("{name} is built in, and cannot be dropped")));
            }
            match edit.check_exists(name, *is_role) {
                Err(_) if *if_exists => return Ok(()),
                found => found?,
            }
            let role = Securable::Role(name.clone());
            edit.remove(|rule| rule.subject() == name || matches!(rule, Rule::Grant(grant) if grant.on == role));
        }
        Access::SetPassword { user, password } => {
            edit.check_exists(user, false)?;
            check_is_theirs(context, user)?;
            edit.set_password(user, password.as_ref())?;
        }
        Access::CreateToken { name, user, days } => {
            let user = holder(context, user.as_ref())?;
            edit.check_exists(&user, false)?;
            if edit.remove_credential(&user, Some(name)) {
                return Err(Error::already_exists(format!("{user} has a token {name}")).hint("DROP TOKEN it first"));
            }
            let (secret, expires) = (
                credentials::new_token(&user),
                days.map(|days| context.call.now_millis + i64::from(days) * DAY_MILLIS),
            );
            edit.add_credential(&user, Some(name), expires, credentials::hash_token(&secret));
            token = Some(secret);
        }
        Access::DropToken { name, user, if_exists } => {
            let user = holder(context, user.as_ref())?;
            if !edit.remove_credential(&user, Some(name)) && !if_exists {
                return Err(Error::not_found(format!("{user} has no token {name}")));
            }
        }
        Access::Grant { what, to, grantable } => grants::grant(context, &mut edit, what, to, (*grantable, &me))?,
        Access::Revoke { what, from, only_option } => grants::revoke(context, &mut edit, what, from, *only_option)?,
    }
    let mut change = context.change();
    change.push(Operation::Access { removed: edit.removed, added: edit.added });
    context.commit(change)?;
    token.map_or(Ok(()), |token| context.print_lines("token", [token]))
}

fn create(edit: &mut Edit, who: &Grantee, if_not_exists: bool, password: Option<&String>) -> Result<()> {
    let Grantee { name, is_role } = who;
    if !is_plain_name(name) || ["all", "none", "default"].contains(&name.as_str()) {
        let error = Error::invalid(format!("`{name}` is not a valid name for a {}", kind(*is_role)));
        return Err(error.hint("use up to 128 letters, digits and _ - . @"));
    }
    match edit.is_role(name).or((name == ADMIN).then_some(*is_role)) {
        Some(found) if found == *is_role && if_not_exists => Ok(()),
        Some(found) => Err(Error::already_exists(format!("there is a {} {name} already", kind(found)))),
        None => {
            edit.added.push((Rule::Principal(Principal { name: name.clone(), is_role: *is_role }), None));
            edit.set_password(name, password)
        }
    }
}

/// The user whose token is meant. The `skep` command runs under a name of the machine's, and stands for the owner.
fn holder(context: &Context, named: Option<&String>) -> Result<String> {
    let own = || context.session.warehouse.restriction().map_or(ADMIN, |caller| &caller.user).to_owned();
    let user = named.cloned().unwrap_or_else(own);
    check_is_theirs(context, &user).map(|()| user)
}

fn check_is_theirs(context: &Context, user: &str) -> Result<()> {
    if user == context.session.user { Ok(()) } else { context.snapshot.require(skep_warehouse::Need::Administrator) }
}

fn set_role(context: &mut Context, role: Option<&String>) -> Result<()> {
    let Some(caller) = context.session.warehouse.restriction().cloned() else {
        return match role.filter(|role| *role != ADMIN) {
            Some(_) => Err(Error::unsupported("the owner's sessions have no role but admin").hint("connect as a user")),
            None => Ok(()),
        };
    };
    let mut trial = context.session.warehouse.clone();
    trial.restrict(Some(Caller::in_role(caller.clone(), None)));
    if let Some(role) = role
        && !trial.standing()?.roles.contains(role)
    {
        return Err(Error::denied(format!("{} does not have the role {role}", caller.user)));
    }
    context.session.warehouse.restrict(Some(caller.in_role(role.cloned())));
    Ok(())
}
