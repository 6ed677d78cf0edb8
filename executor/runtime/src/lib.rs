//! Runs statements: a syntax tree goes in, and rows or a commit come out.
//!
//! [`Engine::execute`] blocks the statement's own thread, which plans against one snapshot, hands the plan's tasks to
//! the actors of the session's queue, and passes rows to an [`Output`] or commits the files that the tasks wrote.

mod access;
mod commands;
mod context;
mod definitions;
mod executors;
mod explain;
mod insert;
mod modify;
mod progress;
mod query;
mod queues;
pub mod rules;
mod show;
mod spans;
mod transactions;

use skep_hiveql::ast::{MergeAction, Statement};
use skep_schemas::{ErrorKind, Result, Version};

pub use access::Doorkeeper;
pub use context::{Output, Request, Session};
pub use executors::{memory_limit, work};
pub use queues::{Layout, Queues, Shares, Usage};
pub use show::dump;
pub use skep_planner::MAX_STACK as STATEMENT_STACK;
pub use transactions::erases;

use crate::context::Context;
use crate::executors::Executors;
use crate::queues::{Label, Registry};

/// How often a statement that loses to concurrent commits is run again.
const MOST_ATTEMPTS: usize = 100;

/// The executors of a process. They start with the first plan that needs them.
pub struct Engine {
    executors: Executors,
    queues: Queues,
    registry: Registry,
}

impl Engine {
    /// The first of `queue_files` that exists, at any moment, configures the queues.
    pub fn new(queue_files: Vec<std::path::PathBuf>) -> Self {
        Self { executors: Executors::default(), queues: Queues::new(queue_files), registry: Registry::default() }
    }

    pub fn queues(&self) -> &Queues {
        &self.queues
    }

    /// Runs one statement, and gives the catalog's version that it read or made. Call it on a thread with a stack of
    /// [`STATEMENT_STACK`] bytes, outside any async runtime.
    pub fn execute(
        &self,
        session: &mut Session,
        request: &Request,
        statement: &Statement,
        output: &mut dyn Output,
    ) -> Result<Version> {
        session.admit(statement)?;
        let _listed = self.registry.list(Label::new(session, request), &request.usage, &request.cancel);
        let mut attempt = 1;
        loop {
            let mut context = Context::new(self, session, request, output)?;
            match dispatch(&mut context, statement) {
                Err(error) if error.kind == ErrorKind::Conflict && context.repeatable && attempt < MOST_ATTEMPTS => {
                    attempt += 1;
                }
                outcome => {
                    let (version, has_purged) = (context.version, context.has_purged);
                    // The statement's own snapshot would keep the files that it purged.
                    drop(context);
                    if has_purged && !matches!(session.warehouse.tidy(), Ok(0)) {
                        output
                            .warning("the purged files will be erased once the statements that are running have ended");
                    }
                    return outcome.map(|()| version);
                }
            }
        }
    }
}

fn dispatch(context: &mut Context, statement: &Statement) -> Result<()> {
    match statement {
        Statement::Query(query) => query::run(context, query),
        Statement::Insert(statement) => insert::run(context, statement),
        Statement::Update { table, assignments, filter } => {
            modify::rows(context, table, filter.as_ref(), MergeAction::Update(assignments.clone()))
        }
        Statement::Delete { table, filter } => modify::rows(context, table, filter.as_ref(), MergeAction::Delete),
        Statement::Merge(merge) => modify::merge(context, merge),
        Statement::Explain { options, statement } => explain::run(context, options, statement),
        Statement::Transaction(transaction) => transactions::run(context, *transaction),
        Statement::Access(statement) => access::run(context, statement),
        Statement::KillQuery(ids) => queues::kill(context, ids),
        Statement::Show(statement) => show::show(context, statement),
        Statement::Describe(statement) => show::describe(context, statement),
        Statement::CreateFunction { .. }
        | Statement::DropFunction { .. }
        | Statement::ReloadFunctions
        | Statement::CreateMacro { .. }
        | Statement::DropMacro { .. }
        | Statement::Resource { .. } => definitions::run(context, statement),
        _ => commands::run(context, statement),
    }
}
