//! CREATE, ALTER and DROP DATABASE, and USE.

use skep_hiveql::ast::{AlterDatabase, CreateDatabase, Ident};
use skep_schemas::catalog::DatabaseId;
use skep_schemas::{Database, Error, Result};
use skep_warehouse::{Operation, Snapshot};

use super::{commit, resolve_source};
use crate::context::Context;

pub(super) fn switch(context: &mut Context, name: &Ident) -> Result<()> {
    context.session.database = find(context, name)?.name;
    Ok(())
}

pub(super) fn create(context: &mut Context, statement: &CreateDatabase) -> Result<()> {
    let Ident { name, span, .. } = &statement.name;
    check_name("database", name).map_err(|error| error.at(*span))?;
    if context.snapshot.find_database(name)?.is_some() {
        let error = Error::already_exists(format!("database {name} already exists")).at(*span);
        return if statement.if_not_exists { Ok(()) } else { Err(error) };
    }
    let location = match &statement.location {
        Some(text) => resolve_source(context, text)?,
        None => context.session.database_directory(name)?,
    };
    let database = Database {
        id: DatabaseId::generate(),
        name: name.clone(),
        comment: statement.comment.clone(),
        location,
        owner: context.session.user.clone(),
        properties: statement.properties.clone(),
    };
    commit(context, [Operation::CreateDatabase(database)])
}

pub(super) fn alter(context: &mut Context, name: &Ident, action: &AlterDatabase) -> Result<()> {
    let before = find(context, name)?;
    let mut after = before.clone();
    match action {
        AlterDatabase::SetProperties(properties) => after.properties.extend(properties.clone()),
        AlterDatabase::SetOwner(owner) => after.owner = owner.clone(),
        AlterDatabase::SetLocation(text) => after.location = resolve_source(context, text)?,
    }
    commit(context, [Operation::AlterDatabase { before, after }])
}

pub(super) fn drop(context: &mut Context, name: &Ident, if_exists: bool, cascade: bool) -> Result<()> {
    if if_exists && context.snapshot.find_database(&name.name)?.is_none() {
        return Ok(());
    }
    let operations = database_removal(&context.snapshot, find(context, name)?).map_err(|error| error.at(name.span))?;
    if !cascade && operations.len() > 1 {
        let error = Error::invalid(format!("database {} is not empty", name.name));
        return Err(error.hint("add CASCADE to drop its tables and functions too").at(name.span));
    }
    commit(context, operations)
}

/// Drops each of a database's tables and functions, and then itself.
pub fn database_removal(snapshot: &Snapshot, database: Database) -> Result<Vec<Operation>> {
    if database.name == Database::DEFAULT {
        return Err(Error::invalid("the default database cannot be dropped"));
    }
    let temporary = snapshot.tables(&database.name)?.into_iter().filter(|table| table.temporary);
    let mut tables = snapshot.lasting_tables(&database.name)?;
    tables.extend(temporary.map(|table| (*table).clone()));
    // A table that lies within another's directory must go before it.
    tables.sort_by_key(|table| (table.owns_files(), std::cmp::Reverse(table.location.clone())));
    let mut functions = snapshot.functions()?;
    functions.retain(|function| function.database == database.name);
    let contents =
        tables.into_iter().map(Operation::DropTable).chain(functions.into_iter().map(Operation::DropFunction));
    Ok(contents.chain([Operation::DropDatabase(database)]).collect())
}

pub fn check_name(kind: &str, name: &str) -> Result<()> {
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '/') {
        return Err(Error::invalid(format!("`{name}` is not a valid {kind} name")).hint("use letters, digits and _"));
    }
    Ok(())
}

fn find(context: &Context, name: &Ident) -> Result<Database> {
    context.snapshot.database(&name.name).map_err(|error| error.at(name.span))
}
