//! `skep check` and `--atomic`, which both go through a script before anything is changed.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use skep_hiveql::ast::{Statement, Transaction};
use skep_runtime::Output;
use skep_schemas::{Column, Error, ErrorKind, Result, Version};

use super::Console;
use super::terminal::{Terminal, say};
use crate::session::{Client, Failure, Outcome, Purpose, Script, Started, read_script};

/// Shows failures and warnings, and no rows.
#[derive(Default)]
struct Findings {
    terminal: Terminal,
    statements: usize,
    failures: usize,
}

impl Output for Findings {
    fn columns(&mut self, _: &[Column]) -> Result<()> {
        Ok(())
    }

    fn rows(&mut self, _: &RecordBatch) -> Result<()> {
        Ok(())
    }

    fn bytes(&mut self, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn warning(&mut self, message: &str) {
        self.terminal.warning(message);
    }
}

impl Client for Findings {
    fn begin(&mut self, _: &Started) {}

    fn end(&mut self, _: Option<Version>) -> Result<()> {
        self.statements += 1;
        Ok(())
    }

    fn failed(&mut self, failure: &Failure) {
        (self.statements, self.failures) = (self.statements + 1, self.failures + 1);
        self.terminal.failed(failure);
    }
}

impl Console {
    /// The files share one session, so each sees the tables that those before it would make.
    pub(super) fn check(&mut self, files: &[PathBuf], silent: bool) -> Outcome {
        self.purpose(Purpose::Check)?;
        let mut findings = Findings::default();
        for path in files {
            match self.interrupts.during(|cancel| self.session.run_file(path, &mut findings, cancel)) {
                Err(failure) if failure.error.kind == ErrorKind::Cancelled => return Err(failure),
                _ => {}
            }
        }
        if !silent {
            say(format_args!("{} of {} statements would fail", findings.failures, findings.statements));
        }
        match findings.failures {
            0 => Ok(ControlFlow::Continue(())),
            _ => Err(Box::new(Error::invalid("some statements would fail").into())),
        }
    }

    /// The file is read only once, since it may be a pipe.
    pub(super) fn file_atomically(&mut self, path: &Path) -> Outcome {
        let text = read_script(path, |warning| self.terminal.warning(warning));
        let text = text.map_err(|error| self.told(error))?;
        self.atomically(Script { text: &text, file: Some(path), ..Script::default() })
    }

    /// Runs a script as one transaction, unless it holds something that could not be taken back.
    pub(super) fn atomically(&mut self, script: Script) -> Outcome {
        let mut screen = self.session.twin();
        screen.set_purpose(Purpose::Screen).map_err(|error| self.told(error))?;
        let _ = self.interrupts.during(|cancel| screen.run_script(script, &mut Findings::default(), cancel))?;
        self.purpose(Purpose::Atomic)?;
        let _ = self.script(script)?;
        self.purpose(Purpose::Run)?;
        let commit = Statement::Transaction(Transaction::Commit);
        self.interrupts.during(|cancel| self.session.run_built(commit, "commit", &mut self.terminal, cancel))
    }

    fn purpose(&mut self, purpose: Purpose) -> Result<(), Box<Failure>> {
        self.session.set_purpose(purpose).map_err(|error| self.told(error))
    }

    pub(super) fn told(&mut self, error: Error) -> Box<Failure> {
        let failure = error.into();
        self.terminal.failed(&failure);
        Box::new(failure)
    }
}
