//! Statements that arrive a line at a time: typed into the shell, or piped in.

use std::io::BufRead;
use std::ops::ControlFlow;
use std::path::Path;

use arrow::array::{AsArray, RecordBatch};
use skep_hiveql::{Position, split};
use skep_runtime::Output;
use skep_schemas::settings::PRINT_DATABASE;
use skep_schemas::{Column, Error, Result, Version};

use super::Console;
use super::editor::{self, Listener};
use crate::session::{Client, Failure, Outcome, Script, Started};

/// Whether `line`, the last of `text`, ends a statement and starts no other.
fn is_complete(text: &str, line: &str) -> bool {
    let may_end = line.trim_end().ends_with(';') || line.split_once(';').is_some_and(|(_, rest)| rest.contains("--"));
    may_end && split(text).last().is_none_or(|piece| piece.terminated)
}

impl Listener for Console {
    fn hear(&mut self, text: &str) -> ControlFlow<()> {
        self.script(Script { text, ..Script::default() }).unwrap_or(ControlFlow::Continue(()))
    }

    fn ask(&mut self, text: &str) -> Vec<String> {
        let mut names = Names::default();
        let _ = self.session.run_script(Script { text, ..Script::default() }, &mut names, &Default::default());
        names.0
    }

    fn database(&mut self) -> Option<String> {
        self.session.settings().get(&PRINT_DATABASE).then(|| self.session.database().to_owned())
    }
}

/// Keeps a result's first column.
#[derive(Default)]
struct Names(Vec<String>);

impl Output for Names {
    fn columns(&mut self, _: &[Column]) -> Result<()> {
        Ok(())
    }

    fn rows(&mut self, batch: &RecordBatch) -> Result<()> {
        let names = batch.columns().first().and_then(|column| column.as_string_view_opt());
        self.0.extend(names.into_iter().flatten().flatten().map(str::to_owned));
        Ok(())
    }

    fn bytes(&mut self, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn warning(&mut self, _: &str) {}
}

impl Client for Names {
    fn begin(&mut self, _: &Started) {}

    fn end(&mut self, _: Option<Version>) -> Result<()> {
        Ok(())
    }

    fn failed(&mut self, _: &Failure) {}
}

impl Console {
    pub(super) fn converse(&mut self) -> Outcome {
        let (history, interrupts) = (self.history.clone(), self.interrupts.clone());
        editor::converse(self, &history, &interrupts).map(ControlFlow::Break).map_err(|error| self.told(error))
    }

    /// Standard input is a script, whose statements run as they arrive.
    pub(super) fn read_input(&mut self) -> Outcome {
        let (mut text, mut start) = (String::new(), Position::default());
        let mut outcome = Ok(ControlFlow::Continue(()));
        loop {
            let known = text.len();
            let ended = std::io::stdin().lock().read_line(&mut text).map_err(|cause| self.unreadable(cause))? == 0;
            if ended && split(&text).next().is_none() {
                return outcome;
            }
            if ended || is_complete(&text, &text[known..]) {
                outcome = self.script(Script { text: &text, file: None, start });
                if !self.session.goes_on(&outcome) {
                    return outcome;
                }
                start = start.after(&std::mem::take(&mut text));
            }
        }
    }

    fn unreadable(&mut self, cause: std::io::Error) -> Box<Failure> {
        self.told(Error::io("read", Path::new("standard input"), cause))
    }
}
