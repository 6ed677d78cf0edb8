//! The statements that change the catalog or files, other than INSERT. Each checks Hive's rules against its snapshot,
//! and makes one commit.

pub(crate) mod alter;
pub(crate) mod columns;
mod constraints;
pub(crate) mod databases;
pub(crate) mod deltas;
mod dfs;
mod export;
mod formats;
mod history;
pub(crate) mod indexes;
mod load;
mod maintenance;
pub(crate) mod partitions;
mod repair;
mod tables;
mod views;

use skep_hiveql::ast::Statement;
use skep_hiveql::back_quoted as quoted;
use skep_schemas::catalog::Location;
use skep_schemas::{Error, Result};
use skep_warehouse::{Need, Operation, Reach};

pub(crate) use self::formats::storage;
pub(crate) use self::load::removals;
pub(crate) use self::tables::{changes_rows, is_set};
use crate::context::Context;

pub(crate) fn run(context: &mut Context, statement: &Statement) -> Result<()> {
    match statement {
        Statement::Use(name) => databases::switch(context, name),
        Statement::CreateDatabase(statement) => databases::create(context, statement),
        Statement::AlterDatabase(name, action) => databases::alter(context, name, action),
        Statement::DropDatabase { name, if_exists, cascade } => databases::drop(context, name, *if_exists, *cascade),
        Statement::CreateTable(statement) => tables::create(context, statement),
        Statement::CreateView(statement) => views::create(context, statement),
        Statement::Alter { kind, target, action } => alter::run(context, *kind, target, action),
        Statement::Drop { kind, name, if_exists, purge } => tables::drop(context, *kind, name, *if_exists, *purge),
        Statement::History(statement) => history::run(context, statement),
        Statement::Index(statement) => indexes::run(context, statement),
        Statement::Truncate { target, columns } => maintenance::truncate(context, target, columns),
        Statement::Analyze { target, columns, no_scan } => {
            maintenance::analyze(context, target, columns.as_deref(), *no_scan)
        }
        Statement::Msck { target: None, .. } => {
            Err(Error::invalid("MSCK needs a table").hint("write MSCK REPAIR TABLE name"))
        }
        Statement::Msck { repair, target: Some(target), add, drop } => {
            repair::run(context, target, *repair && *add, *repair && *drop)
        }
        Statement::Load { local, path, overwrite, target, input_format } => {
            load::run(context, load::Source { local: *local, path, format: input_format.as_ref() }, target, *overwrite)
        }
        Statement::Export { target, path } => export::export(context, target, path),
        Statement::Import { external, target, path, location } => {
            export::import(context, *external, target.as_ref(), path, location.as_deref())
        }
        Statement::Dfs(words) => dfs::run(context, words),
        Statement::Lock { .. } => {
            Err(Error::unsupported("Skep takes no locks").hint("each statement is atomic without them"))
        }
        _ => Err(Error::internal("the statement reached the wrong handler")),
    }
}

pub(crate) fn commit(context: &mut Context, operations: impl IntoIterator<Item = Operation>) -> Result<()> {
    let mut change = context.change();
    operations.into_iter().for_each(|operation| change.push(operation));
    context.commit(change)
}

/// Seconds since the epoch.
fn now(context: &Context) -> i64 {
    context.call.now_millis / 1000
}

/// A path on the default file system, or with `local`, on the machine's.
fn resolve(context: &Context, text: &str, local: bool) -> Result<Location> {
    let location = context.session.locate(text, local)?;
    context.snapshot.check_reach(&location, Reach::Name).map(|()| location)
}

/// A path on the default file system whose files are to be read.
fn resolve_source(context: &Context, text: &str) -> Result<Location> {
    let (paths, session) = (context.snapshot.paths(), &context.session);
    let location = resolve(context, text, false)?;
    // Whether the server's disk has files somewhere is not for every user to learn.
    let may_look = context.snapshot.require(Need::Administrator).is_ok();
    if may_look {
        paths.resolve_source(text, &session.settings, &session.user, &session.directory)
    } else {
        Ok(location)
    }
}
