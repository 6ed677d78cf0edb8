//! Statements that arrive a line at a time: typed into the shell, or piped in.

use std::io::BufRead;
use std::ops::ControlFlow;
use std::path::Path;

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use skep_hiveql::{Position, split};
use skep_schemas::Error;
use skep_schemas::settings::PRINT_DATABASE;

use super::Console;
use crate::session::{Failure, Outcome, Script};

/// Whether `line`, the last of `text`, ends a statement and starts no other.
fn is_complete(text: &str, line: &str) -> bool {
    let may_end = line.trim_end().ends_with(';') || line.split_once(';').is_some_and(|(_, rest)| rest.contains("--"));
    may_end && split(text).last().is_none_or(|piece| piece.terminated)
}

impl Console {
    /// The shell. A failure does not end it, and Ctrl-C drops what has been typed.
    pub(super) fn converse(&mut self) -> Outcome {
        let mut editor = DefaultEditor::new().map_err(|cause| self.unreadable(std::io::Error::other(cause)))?;
        // There is none on first use, and a shell is of use without one.
        let _ = editor.load_history(&self.history);
        let mut typed = String::new();
        while !self.interrupts.terminated() {
            let name = match self.session.settings().get(&PRINT_DATABASE) {
                true => format!("skep ({})", self.session.database()),
                false => "skep".to_owned(),
            };
            let lead = if typed.is_empty() { name } else { " ".repeat(name.chars().count()) };
            let line = match editor.readline(&format!("{lead}> ")) {
                Ok(line) => line,
                Err(ReadlineError::Eof) => break,
                Err(ReadlineError::Interrupted) => {
                    typed.clear();
                    continue;
                }
                Err(cause) => return Err(self.unreadable(std::io::Error::other(cause))),
            };
            typed.extend([&line, "\n"]);
            if is_complete(&typed, &line) || split(&typed).next().is_none() {
                let text = std::mem::take(&mut typed);
                let _ = editor
                    .add_history_entry(super::kept_in_history(&text))
                    .and_then(|_| editor.append_history(&self.history));
                if let Ok(ControlFlow::Break(())) = self.script(Script { text: &text, ..Script::default() }) {
                    break;
                }
            }
        }
        Ok(ControlFlow::Break(()))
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
