//! The shell's side of the keyboard: editing, history and completion, wherever the statements run.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::Path;

use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Context, Editor, Helper};
use skep_hiveql::{Piece, keywords, split, without_secrets};
use skep_schemas::{Error, Result};

use super::interrupts::Interrupts;

/// The words after which a table is named.
const BEFORE_TABLES: &[&str] = &["from", "join", "table", "into", "update", "describe", "desc", "partitions", "using"];

/// A session, here or in a server.
pub trait Listener {
    /// Runs what was typed, and shows the outcome. Breaks after `quit`.
    fn hear(&mut self, text: &str) -> ControlFlow<()>;

    /// The first column of a statement's result, without a word to the user; nothing if it fails.
    fn ask(&mut self, sql: &str) -> Vec<String>;

    /// The current database, if the prompt is to show it.
    fn database(&mut self) -> Option<String>;
}

struct Assistant<'a>(RefCell<&'a mut dyn Listener>);

/// A failure does not end the shell, and Ctrl-C drops what has been typed.
pub fn converse(listener: &mut dyn Listener, history: &Path, interrupts: &Interrupts) -> Result<()> {
    let unreadable = |cause| Error::io("read", "standard input".as_ref(), std::io::Error::other(cause));
    let config =
        Config::builder().completion_type(CompletionType::List).max_history_size(10_000).map_err(unreadable)?;
    let mut editor = Editor::with_config(config.build()).map_err(unreadable)?;
    editor.set_helper(Some(Assistant(RefCell::new(listener))));
    // There is none on first use, and a shell is of use without one.
    let _ = editor.load_history(history);
    while !interrupts.terminated() {
        let database = editor.helper().and_then(|assistant| assistant.0.borrow_mut().database());
        let text = match editor.readline(&database.map_or("skep> ".to_owned(), |name| format!("skep ({name})> "))) {
            Ok(text) => text,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(cause) => return Err(unreadable(cause)),
        };
        let hide = |kept: String, piece: Piece| kept.replace(piece.text, &without_secrets(piece.text));
        let kept = split(&text).fold(text.trim_end().to_owned(), hide);
        let _ = editor.add_history_entry(kept).and_then(|_| editor.append_history(history));
        if editor.helper().is_none_or(|assistant| assistant.0.borrow_mut().hear(&text).is_break()) {
            break;
        }
    }
    Ok(())
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_' || letter == '.'
}

impl Assistant<'_> {
    fn ask(&self, sql: &str) -> Vec<String> {
        self.0.borrow_mut().ask(sql).iter().map(|name| name.trim().to_owned()).collect()
    }

    /// Those of a database, which must exist, since a failure would go into the audit.
    fn tables(&self, database: Option<&str>, databases: &[String]) -> Vec<String> {
        match database {
            None => self.ask("show tables"),
            Some(name) if databases.iter().any(|known| known == name) => self.ask(&format!("show tables in `{name}`")),
            Some(_) => Vec::new(),
        }
    }

    /// Those of the tables that the text names.
    fn columns(&self, text: &str, databases: &[String]) -> Vec<String> {
        let (own, mut columns) = (self.tables(None, databases), Vec::new());
        for word in BTreeSet::from_iter(text.split(|letter| !is_in_name(letter))) {
            let (known, table) = match word.split_once('.') {
                Some((database, table)) => (&self.tables(Some(database), databases), table),
                None => (&own, word),
            };
            if known.iter().any(|name| name == table) {
                columns.extend(self.ask(&format!("show columns in `{}`", word.replace('.', "`.`"))));
            }
        }
        columns
    }
}

impl Completer for Assistant<'_> {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<String>)> {
        let before = line[..cursor].trim_end_matches(is_in_name);
        let (word, databases) = (&line[before.len()..cursor], self.ask("show databases"));
        let (qualifier, typed) = word.rsplit_once('.').map_or((None, word), |(first, last)| (Some(first), last));
        let (previous, qualifier) = (before.split_whitespace().next_back(), qualifier.map(str::to_lowercase));
        let previous = previous.unwrap_or_default().to_lowercase();
        let mut names = self.tables(qualifier.as_deref(), &databases);
        match qualifier {
            None if previous == "use" => names = databases,
            None if BEFORE_TABLES.contains(&previous.as_str()) => names.extend(databases),
            Some(_) if !names.is_empty() => {}
            Some(_) => names = self.columns(&line.to_lowercase(), &databases),
            None => {
                let shouts = typed.starts_with(char::is_uppercase);
                let words = keywords().map(str::to_owned).chain(self.ask("show functions"));
                names.extend(words.map(|word| if shouts { word.to_uppercase() } else { word }));
                names.extend(self.columns(&line.to_lowercase(), &databases));
            }
        }
        names.retain(|name| name.to_lowercase().starts_with(&typed.to_lowercase()) && name.chars().all(is_in_name));
        Ok((cursor - typed.len(), BTreeSet::from_iter(names).into_iter().collect()))
    }
}

impl Validator for Assistant<'_> {
    fn validate(&self, typed: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let is_complete = split(typed.input()).last().is_none_or(|piece| piece.terminated);
        Ok(if is_complete { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Hinter for Assistant<'_> {
    type Hint = String;
}

impl Highlighter for Assistant<'_> {}

impl Helper for Assistant<'_> {}
