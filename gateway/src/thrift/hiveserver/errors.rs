//! Errors with Hive's SQL states and codes, and the words that clients look for in them.

use skep_schemas::api::Problem;
use skep_schemas::{Error, ErrorKind};

use crate::server::Refusal;
use crate::thrift::wire::{Opaque, fields};

const ERROR_STATUS: i32 = 3;

pub struct Fault {
    pub state: &'static str,
    pub code: i32,
    pub message: String,
}

impl Fault {
    pub fn plain(message: impl Into<String>) -> Self {
        Self { state: "08S01", code: 0, message: message.into() }
    }

    pub fn status(&self) -> Opaque {
        fields!(1 => ERROR_STATUS, 3 => self.state, 4 => self.code, 5 => self.message)
    }

    /// The failure of the statement `sql`.
    pub fn of(problem: &Problem, sql: &str) -> Self {
        let Problem { code: kind, detail, hint, line, column, .. } = problem;
        let place = line.zip(*column).map(|(line, column)| format!("{line}:{column} ")).unwrap_or_default();
        let hint = hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
        let compiling = |state, code, text: String| Self {
            state,
            code,
            message: format!("Error while compiling statement: FAILED: {text}{hint}"),
        };
        let semantic = |state, code, text: &str| {
            let line = if place.is_empty() { "" } else { "Line " };
            compiling(state, code, format!("SemanticException [Error {code}]: {line}{place}{text}"))
        };
        let processing = |state, code| Self {
            state,
            code,
            message: format!("Error while processing statement: FAILED: Execution Error: {detail}{hint}"),
        };
        let written = sql.replace('`', "").to_lowercase();
        match kind {
            ErrorKind::Syntax => compiling("42000", 40000, format!("ParseException line {place}{detail}")),
            // PyHive looks for the name as the statement has it.
            ErrorKind::NotFound if let Some(name) = detail.strip_prefix("table not found: ") => {
                let bare = name.split_once('.').filter(|_| !written.contains(name)).map_or(name, |(_, bare)| bare);
                semantic("42S02", 10001, &format!("Table not found {bare}"))
            }
            ErrorKind::NotFound if let Some(name) = missing_database(detail) => {
                let table = written.split(|c: char| !c.is_alphanumeric() && !"_.".contains(c));
                match table.into_iter().find(|word| word.split_once('.').is_some_and(|(database, _)| database == name))
                {
                    Some(table) if !written.trim_start().starts_with("create") => {
                        semantic("42S02", 10001, &format!("Table not found {table}: Database '{name}' not found"))
                    }
                    _ => semantic(
                        "42000",
                        10072,
                        &format!("Database does not exist: {name}. Database '{name}' not found"),
                    ),
                }
            }
            ErrorKind::NotFound | ErrorKind::Invalid | ErrorKind::Unsupported => semantic("42000", 40000, detail),
            ErrorKind::Denied => compiling("42000", 40000, format!("HiveAccessControlException {detail}")),
            ErrorKind::AlreadyExists => Self {
                message: format!("Error while processing statement: FAILED: AlreadyExistsException: {detail}{hint}"),
                ..processing("08S01", 1)
            },
            ErrorKind::Cancelled => Self { state: "01000", code: 0, message: "Query was cancelled".to_owned() },
            ErrorKind::Conflict => processing("40001", 1),
            _ => processing("08S01", 2),
        }
    }
}

fn missing_database(message: &str) -> Option<&str> {
    message.strip_prefix("database ")?.strip_suffix(" does not exist")
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let state = if error.kind == ErrorKind::Denied { "28000" } else { "HY000" };
        Self { state, code: 0, message: error.to_string() }
    }
}

impl From<Refusal> for Fault {
    fn from(Refusal(problem): Refusal) -> Self {
        Error { hint: problem.hint, ..Error::new(problem.code, problem.detail) }.into()
    }
}
