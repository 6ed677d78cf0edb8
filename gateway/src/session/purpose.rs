//! Sessions that check a script, or run it as one transaction.

use skep_hiveql::ast::{Command, Statement};
use skep_schemas::{Error, Result};

use super::Session;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Run,
    /// Plans each statement, runs none, and goes on after failures.
    Check,
    /// Only looks for what `Atomic` would refuse.
    Screen,
    /// Runs within a transaction that the script cannot end, and stops at the first failure.
    Atomic,
}

impl Session {
    pub fn set_purpose(&mut self, purpose: Purpose) -> Result<()> {
        self.purpose = purpose;
        match purpose {
            Purpose::Check => self.state.begin_checking(),
            Purpose::Atomic => self.state.warehouse.begin(),
            Purpose::Run | Purpose::Screen => Ok(()),
        }
    }

    pub fn has_uncommitted(&self) -> bool {
        self.state.warehouse.has_uncommitted()
    }

    /// A session with this one's settings and variables.
    pub fn twin(&self) -> Self {
        let mut twin =
            Self::new(&self.service, &self.state.warehouse, &self.state.user, self.initial.clone(), self.access);
        (twin.state.settings, twin.variables) = (self.state.settings.clone(), self.variables.clone());
        twin
    }

    /// Whether the command is to be carried out.
    pub(super) fn admits(&mut self, command: &Command) -> Result<bool> {
        let refuse = |what: &str| {
            let message = format!("--atomic could not take back {what}");
            Err(Error::unsupported(message).hint("move it to a script of its own"))
        };
        match (self.purpose, command) {
            (Purpose::Screen | Purpose::Atomic, Command::Shell(_)) => refuse("a ! command"),
            (Purpose::Screen | Purpose::Atomic, Command::Statement(statement)) => match **statement {
                Statement::Dfs(_) => refuse("a dfs command"),
                Statement::Transaction(_) => refuse("a transaction of the script's own"),
                _ if skep_runtime::erases(statement) => refuse("VACUUM or PURGE TABLE"),
                _ => Ok(self.purpose == Purpose::Atomic),
            },
            (_, Command::Shell(_)) => Ok(!self.state.passes_over()),
            _ => Ok(true),
        }
    }
}
