//! START TRANSACTION, COMMIT and ROLLBACK, and sessions that only check their statements.

use skep_hiveql::ast::{Access, Destination, History, Statement, Transaction};
use skep_schemas::{Error, Result, settings};

use crate::context::{Context, Session};

/// How a session's statements take effect.
#[derive(Default)]
pub struct Mode {
    /// Statements are planned and their changes supposed, but no plan runs.
    pub(crate) is_checking: bool,
    /// A check has passed over something that could have made files.
    may_lack_files: bool,
    /// After SET AUTOCOMMIT FALSE, any statement opens a transaction.
    is_manual: bool,
    is_read_only: bool,
}

impl Session {
    /// From now on, statements are only checked, each against what those before it would have left.
    pub fn begin_checking(&mut self) -> Result<()> {
        self.mode.is_checking = true;
        self.warehouse.begin_trial()
    }

    /// Whether something that acts outside the catalog, such as `!`, is to be passed over.
    pub fn passes_over(&mut self) -> bool {
        self.mode.may_lack_files = true;
        self.mode.is_checking
    }

    /// Opens a transaction if the statement needs one, and refuses what the session's state does not allow.
    pub(crate) fn admit(&mut self, statement: &Statement) -> Result<()> {
        let is_start = matches!(statement, Statement::Transaction(Transaction::Start | Transaction::StartReadOnly));
        if self.mode.is_manual && !is_start && !self.warehouse.in_transaction() {
            self.warehouse.begin()?;
        }
        let is_open = self.warehouse.in_transaction();
        if is_open && matches!(statement, Statement::Dfs(_)) {
            let error = Error::unsupported("dfs works on the disk itself, so it cannot be part of a transaction");
            return Err(error.hint("run it before or after"));
        }
        if is_open && erases(statement) {
            return Err(Error::unsupported(
                "VACUUM and PURGE TABLE cannot be rolled back, so they cannot be part of a transaction",
            ));
        }
        if !only_reads(statement) {
            if is_open && self.mode.is_read_only {
                return Err(Error::denied("the transaction is READ ONLY"));
            }
            if !self.settings.get(&settings::AS_OF).trim().is_empty() {
                return Err(Error::denied("the session shows the past, which is read-only").hint("reset skep.as.of"));
            }
        }
        self.mode.may_lack_files |= match statement {
            Statement::Insert(insert) => {
                insert.branches.iter().any(|branch| matches!(branch.destination, Destination::Directory { .. }))
            }
            _ => matches!(statement, Statement::Export { .. }),
        };
        Ok(())
    }
}

/// Whether it does nothing but erase history.
pub fn erases(statement: &Statement) -> bool {
    matches!(statement, Statement::History(history) if matches!(**history, History::Purge(_) | History::Vacuum { dry_run: false, .. }))
}

fn only_reads(statement: &Statement) -> bool {
    use Statement as S;
    match statement {
        S::CreateFunction { temporary, .. } | S::DropFunction { temporary, .. } => *temporary,
        S::History(history) => {
            matches!(**history, History::Show { .. } | History::Changes { .. } | History::Vacuum { dry_run: true, .. })
        }
        S::Query(_) | S::Explain { .. } | S::Show(_) | S::Describe(_) | S::Use(_) | S::Transaction(_) => true,
        S::KillQuery(_) => true,
        S::Access(access) => matches!(**access, Access::Show(_) | Access::SetRole(_)),
        S::CreateMacro { .. } | S::DropMacro { .. } | S::ReloadFunctions | S::Resource { .. } => true,
        _ => false,
    }
}

impl Context<'_> {
    pub fn is_checking(&self) -> bool {
        self.session.mode.is_checking
    }

    /// In a check, a file that cannot be found is only a warning, if the script may have been about to make it.
    pub fn unless_still_to_be_made<T>(&mut self, found: Result<T>) -> Result<Option<T>> {
        match found {
            Err(error) if self.is_checking() && self.session.mode.may_lack_files => {
                self.output.warning(&format!("{}, unless an earlier command sees to that", error.message));
                Ok(None)
            }
            found => found.map(Some),
        }
    }
}

pub fn run(context: &mut Context, transaction: Transaction) -> Result<()> {
    // A conflict ends the transaction, so there is nothing to try again.
    context.repeatable = false;
    let Session { warehouse, mode, .. } = &mut *context.session;
    match transaction {
        Transaction::Start | Transaction::StartReadOnly => warehouse.begin()?,
        Transaction::Rollback => warehouse.roll_back()?,
        Transaction::Autocommit(on) if !(std::mem::replace(&mut mode.is_manual, !on) && on) => return Ok(()),
        // As in JDBC, turning autocommit on commits.
        Transaction::Commit | Transaction::Autocommit(_) => {
            context.check_cancelled()?;
            let start = std::time::SystemTime::now();
            let committed = context.session.warehouse.commit_transaction(context.origin())?;
            crate::spans::step("commit", start);
            context.acknowledge(committed);
        }
    }
    context.session.mode.is_read_only = transaction == Transaction::StartReadOnly;
    Ok(())
}
