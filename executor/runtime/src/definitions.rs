//! Macros, functions and added resources.

use skep_hiveql::ast::{ObjectName, ResourceAction, ResourceKind, Statement};
use skep_planner::Macro;
use skep_schemas::catalog::Function;
use skep_schemas::{Error, Result, TableName, settings};
use skep_warehouse::{Need, Operation, Reach};

use crate::commands::commit;
use crate::context::Context;

pub fn run(context: &mut Context, statement: &Statement) -> Result<()> {
    match statement {
        Statement::CreateMacro { name, parameters, body } => {
            let mut seen = hashbrown::HashSet::new();
            if let Some(twice) = parameters.iter().find(|parameter| !seen.insert(&parameter.name)) {
                return Err(Error::invalid(format!("the macro has two parameters named {}", twice.name)).at(name.span));
            }
            context.planner().over_columns(body, parameters)?;
            let definition = Macro { parameters: parameters.clone(), body: body.clone() };
            context.session.definitions.macros.insert(name.name.clone(), definition);
            Ok(())
        }
        // Hive too drops a macro that is not there without complaint.
        Statement::DropMacro { name, .. } => {
            context.session.definitions.macros.remove(&name.name);
            Ok(())
        }
        Statement::CreateFunction { name, temporary, class, resources } => {
            if *temporary {
                let name = temporary_name(name)?;
                context.session.definitions.functions.insert(name, class.clone());
                return Ok(());
            }
            let (span, name) = (name.span, name.resolve(&context.session.database));
            context.snapshot.database(&name.database)?;
            if lasting(context, &name)?.is_some() {
                return Err(Error::already_exists(format!("function {name} already exists")).at(span));
            }
            let function = Function {
                database: name.database,
                name: name.table,
                class: class.clone(),
                resources: resources
                    .iter()
                    .map(|(kind, uri)| (format!("{kind:?}").to_lowercase(), uri.clone()))
                    .collect(),
                owner: context.session.user.clone(),
                created_at: context.call.now_millis / 1000,
            };
            commit(context, [Operation::CreateFunction(function)])
        }
        Statement::DropFunction { name, temporary, if_exists } => {
            let lenient = *if_exists || context.session.settings.get(&settings::IGNORE_MISSING);
            let missing = || Error::not_found(format!("there is no function {}", name.name.name)).at(name.span);
            let is_own = name.database.is_some() || context.session.definitions.functions.contains_key(&name.name.name);
            if !is_own && skep_functions::kind(&name.name.name).is_some() {
                return Err(
                    Error::invalid(format!("{} is built in, and cannot be dropped", name.name.name)).at(name.span)
                );
            }
            if *temporary {
                let dropped = context.session.definitions.functions.remove(&temporary_name(name)?);
                return if dropped.is_some() || lenient { Ok(()) } else { Err(missing()) };
            }
            match lasting(context, &name.resolve(&context.session.database))? {
                Some(function) => commit(context, [Operation::DropFunction(function)]),
                None if lenient => Ok(()),
                None => Err(missing()),
            }
        }
        Statement::Resource { action, kind, paths } => resource(context, *action, *kind, paths),
        // Functions are looked up in each statement's snapshot, so there is nothing to reload.
        _ => Ok(()),
    }
}

fn lasting(context: &Context, name: &TableName) -> Result<Option<Function>> {
    let functions = context.snapshot.functions()?;
    Ok(functions.into_iter().find(|known| known.database == name.database && known.name == name.table))
}

fn temporary_name(name: &ObjectName) -> Result<String> {
    match name.database {
        Some(_) => Err(Error::invalid("a temporary function is in no database").at(name.span)),
        None => Ok(name.name.name.clone()),
    }
}

fn resource(context: &mut Context, action: ResourceAction, kind: ResourceKind, names: &[String]) -> Result<()> {
    let mut added = context.session.definitions.resources.get(&kind).cloned().unwrap_or_default();
    let named = |name: &String| names.is_empty() || names.contains(name);
    match action {
        ResourceAction::List => {
            return context.print_lines("resource", added.into_iter().map(|(name, _)| name).filter(named));
        }
        ResourceAction::Delete => added.retain(|(name, _)| !named(name)),
        ResourceAction::Add => {
            for name in names {
                // Only files are ever opened: no jar is run.
                let path = if kind == ResourceKind::File { locate(context, name) } else { Ok(name.into()) };
                let path = context.unless_still_to_be_made(path)?.unwrap_or_else(|| name.into());
                added.retain(|(_, known)| known.file_name() != path.file_name());
                added.push((name.clone(), path));
            }
        }
    }
    context.session.definitions.resources.insert(kind, added);
    Ok(())
}

/// A resource with no scheme is on the local disk.
fn locate(context: &Context, name: &str) -> Result<std::path::PathBuf> {
    let location = context.session.locate(name, !name.contains(":/"))?;
    context.snapshot.require(Need::OnPath(location.clone(), Reach::ReadAll))?;
    context.session.warehouse.local_path(&context.snapshot, &location)
}
