//! A user's session, and the life of each of its statements.

mod purpose;
mod terms;
mod threads;
mod variables;

use std::fmt;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use opentelemetry::KeyValue;
use opentelemetry::trace::{Span, Status, TraceContextExt, Tracer};
use skep_functions::{CallContext, TimeZone};
use skep_hiveql::ast::{Command, Statement};
use skep_hiveql::{Position, error_without_secrets, parse_bound_command, render_error, split, without_secrets};
use skep_runtime::{Output, Request};
use skep_schemas::catalog::{SessionId, StatementId};
use skep_schemas::settings::{IGNORE_ERRORS, MEMORY_LIMIT};
use skep_schemas::{Column, Error, ErrorKind, HiveType, Result, Settings, Version};
use skep_warehouse::{Config, Warehouse};
use tokio_util::sync::CancellationToken;

pub use self::purpose::Purpose;
pub use self::terms::Terms;
use self::threads::on_large_stack;
pub use self::threads::statement_threads;
use self::variables::Variables;
use crate::service::Service;
use crate::site;

/// How deep scripts may `source` one another.
pub const MAX_SOURCE_DEPTH: usize = 40;

/// A front door's side of a script.
pub trait Client: Output + Send {
    fn begin(&mut self, started: &Started);
    /// After a statement's last row. `version` is None for what the session answers itself.
    fn end(&mut self, version: Option<Version>) -> Result<()>;
    /// Told of each failure, whether or not it ends the script.
    fn failed(&mut self, failure: &Failure);
}

pub struct Started<'a> {
    pub request: &'a Request<'a>,
    pub settings: &'a Settings,
    /// That in which instants are shown.
    pub zone: TimeZone,
    /// False for `set` and the other commands.
    pub is_statement: bool,
}

/// An error, with what is needed to show its place.
#[derive(Debug, Clone)]
pub struct Failure {
    pub error: Error,
    /// The statement, after substitution.
    text: String,
    start: Position,
    file: Option<String>,
}

impl Failure {
    fn new(error: Error, text: &str, start: Position, file: Option<&Path>) -> Self {
        let fault = start.after(error.span.and_then(|span| text.get(..span.start)).unwrap_or_default());
        let (error, file) = (error_without_secrets(error, text), file.map(|path| path.display().to_string()));
        Self {
            start: if error.span.is_some() { start } else { fault },
            error,
            text: without_secrets(text).into(),
            file,
        }
    }

    /// Where the fault is, or else where its statement starts.
    pub fn position(&self) -> Position {
        self.start.after(self.error.span.and_then(|span| self.text.get(..span.start)).unwrap_or_default())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, text: String::new(), start: Position::default(), file: None }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(f, "{file}, ")?;
            if self.error.span.is_none() {
                write!(f, "line {}: ", self.start)?;
            }
        }
        f.write_str(&render_error(&self.error, &self.text, self.start))
    }
}

#[derive(Clone, Copy, Default)]
pub struct Script<'a> {
    pub text: &'a str,
    pub file: Option<&'a Path>,
    /// Where `text` starts in its stream.
    pub start: Position,
}

/// `Break` after `quit`. The failure has already been told to the client.
pub type Outcome = Result<ControlFlow<()>, Box<Failure>>;

/// Who is at the other end.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    /// The user of this machine, who may run its programs and read its environment.
    Local,
    Remote,
}

pub struct Session {
    service: Arc<Service>,
    state: skep_runtime::Session,
    /// What `reset` goes back to.
    initial: Settings,
    variables: Variables,
    purpose: Purpose,
    access: Access,
    terms: Terms,
}

/// One run of a script, with those that it sources.
struct Run<'a> {
    client: &'a mut dyn Client,
    cancel: &'a CancellationToken,
    depth: usize,
}

impl Session {
    /// That of the `skep` command, which may do anything.
    pub fn local(service: &Arc<Service>, user: &str) -> Self {
        Self::new(service, &service.warehouse, user, service.settings.clone(), Access::Local)
    }

    /// That of a server's user, under their grants. `settings` go on top of the server's.
    pub fn remote<'a>(
        service: &Arc<Service>,
        user: &str,
        settings: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) -> Result<Self> {
        let mut initial = service.settings.without_secrets();
        settings.into_iter().try_for_each(|(key, value)| initial.set(key, value))?;
        Ok(Self::new(service, &service.warehouse_of(user)?, user, initial, Access::Remote))
    }

    fn new(service: &Arc<Service>, warehouse: &Warehouse, user: &str, settings: Settings, access: Access) -> Self {
        Self {
            service: service.clone(),
            state: skep_runtime::Session::new(warehouse, user, settings.clone(), service.directory.clone()),
            initial: settings,
            purpose: Purpose::Run,
            variables: Variables::new(user, access),
            terms: Terms::default(),
            access,
        }
    }

    pub fn id(&self) -> SessionId {
        self.state.id
    }

    pub fn user(&self) -> &str {
        &self.state.user
    }

    pub fn database(&self) -> &str {
        &self.state.database
    }

    pub fn settings(&self) -> &Settings {
        &self.state.settings
    }

    pub fn define(&mut self, name: &str, value: &str) {
        self.variables.define(name, value);
    }

    pub fn use_database(&mut self, name: &str) -> Result<()> {
        self.state.database = self.state.warehouse.snapshot()?.database(&name.to_lowercase())?.name;
        Ok(())
    }

    /// Runs the statements in turn, up to the first failure. With `hive.cli.errors.ignore` it goes on, and as in Hive,
    /// the outcome is that of the last.
    pub fn run_script(&mut self, script: Script, client: &mut dyn Client, cancel: &CancellationToken) -> Outcome {
        on_large_stack(client, |client| self.script(script, &mut Run { client, cancel, depth: 0 }))
    }

    pub fn run_file(&mut self, path: &Path, client: &mut dyn Client, cancel: &CancellationToken) -> Outcome {
        on_large_stack(client, |client| self.file(path, &mut Run { client, cancel, depth: 0 }))
    }

    /// Runs a statement that a door has built itself. `text` is what the log keeps of it.
    pub fn run_built(
        &mut self,
        statement: Statement,
        text: &str,
        client: &mut dyn Client,
        cancel: &CancellationToken,
    ) -> Outcome {
        on_large_stack(client, |client| {
            let done =
                self.command(Command::Statement(Box::new(statement)), text, &mut Run { client, cancel, depth: 0 });
            done.map(ControlFlow::Continue).map_err(|error| told(client, error.into()))
        })
    }

    fn file(&mut self, path: &Path, run: &mut Run) -> Outcome {
        let text = read_script(path, |warning| run.client.warning(warning));
        let text = text.map_err(|error| told(run.client, error.into()))?;
        self.script(Script { text: &text, file: Some(path), start: Position::default() }, run)
    }

    fn script(&mut self, script: Script, run: &mut Run) -> Outcome {
        let mut outcome = Ok(ControlFlow::Continue(()));
        for piece in split(script.text) {
            self.terms.position += 1;
            let start = match piece.position {
                Position { line: 1, column } => Position { column: script.start.column + column - 1, ..script.start },
                Position { line, column } => Position { line: script.start.line + line - 1, column },
            };
            let substituted = self.variables.substitute(piece.text, &self.state.settings);
            let text = substituted.as_deref().unwrap_or(piece.text);
            let command = substituted
                .as_ref()
                .map_err(Error::clone)
                .and_then(|text| guarded(|| parse_bound_command(text, &self.terms.parameters)));
            let place = |error| Failure::new(error, text, start, script.file);
            outcome = match command {
                Ok(Command::Quit) => Ok(ControlFlow::Break(())),
                Ok(Command::Source(path)) if self.access == Access::Local && run.depth < MAX_SOURCE_DEPTH => self
                    .file(Path::new(&path), &mut Run { client: run.client, cancel: run.cancel, depth: run.depth + 1 }),
                // A variable can make a statement empty.
                Err(_) if split(text).next().is_none() => continue,
                command => {
                    let command = command.inspect_err(|error| self.state.record_failure(None, text, error));
                    let done = command.and_then(|command| self.command(command, text, run));
                    done.map(ControlFlow::Continue).map_err(|error| told(run.client, place(error)))
                }
            };
            if !self.goes_on(&outcome) {
                break;
            }
        }
        outcome
    }

    /// Whether a script goes on after this.
    pub fn goes_on(&self, outcome: &Outcome) -> bool {
        match outcome {
            Ok(flow) => flow.is_continue(),
            Err(failure) if failure.error.kind == ErrorKind::Cancelled => false,
            Err(_) if self.purpose == Purpose::Run => self.settings().get(&IGNORE_ERRORS),
            Err(_) => self.purpose == Purpose::Check,
        }
    }

    /// The life of a statement: its id and span, its run, and what the client hears of it.
    fn command(&mut self, command: Command, text: &str, run: &mut Run) -> Result<()> {
        if run.cancel.is_cancelled() {
            return Err(Error::cancelled("the statement was cancelled"));
        }
        let (id, mut span) =
            (StatementId::generate(), self.service.tracer.start_with_context("statement", &self.terms.parent));
        // The text stays out of the span, since it can hold users' data.
        span.set_attributes([
            KeyValue::new("db.system.name", "skep"),
            KeyValue::new("db.namespace", self.state.database.clone()),
            KeyValue::new("skep.session.id", self.state.id.to_string()),
            KeyValue::new("skep.statement.id", id.to_string()),
        ]);
        let trace_id = Some(span.span_context().trace_id().to_string());
        let trace = self.terms.parent.with_span(span);
        let (_current, idempotency_key) = (trace.clone().attach(), self.terms.key_at(self.terms.position));
        let request =
            Request { id, text, trace_id, idempotency_key, cancel: run.cancel.child_token(), usage: Arc::default() };
        let is_statement = matches!(command, Command::Statement(_));
        // A bad zone fails statements in the engine, but must not fail the `set` that mends it.
        let settings = &self.state.settings;
        let zone =
            CallContext::new(settings, &self.state.user, self.database()).map(|call| call.zone).unwrap_or_default();
        run.client.begin(&Started { request: &request, settings, zone, is_statement });
        let done = guarded(|| {
            let version = self.dispatch(command, &request, run.client)?;
            run.client.end(version)
        });
        if let Err(error) = &done {
            // A failed `set` or `!` is no statement, and its text can hold a password.
            if is_statement && error.kind != ErrorKind::Cancelled {
                self.state.record_failure(Some(id), text, error);
            }
            trace.span().set_status(Status::error(format!("{:?}", error.kind)));
        }
        done
    }

    /// A user may lower the server's limit, but not take the memory that others need.
    fn check_memory_limit(&self) -> Result<()> {
        let limit = |settings: &Settings| skep_runtime::memory_limit(settings.get(&MEMORY_LIMIT).0);
        let (asked, most) = (self.settings().get(&MEMORY_LIMIT), self.service.settings.get(&MEMORY_LIMIT));
        if asked == most
            || limit(self.settings()) <= limit(&self.service.settings)
            || self.state.warehouse.standing()?.is_admin
        {
            return Ok(());
        }
        let message =
            format!("{} is above the server's, {} MiB", MEMORY_LIMIT.key, limit(&self.service.settings) >> 20);
        Err(Error::denied(message).hint(format!("reset {}", MEMORY_LIMIT.key)))
    }

    fn dispatch(&mut self, command: Command, request: &Request, client: &mut dyn Client) -> Result<Option<Version>> {
        if !self.admits(&command)? {
            return Ok(None);
        }
        let configures = match &command {
            Command::Set { key, .. } => {
                Config::takes(key.trim_start_matches("hiveconf:")) && !key.contains("fs.default")
            }
            other => matches!(other, Command::Reset(_)),
        };
        let is_set = matches!(command, Command::Set { .. });
        let settings = &mut self.state.settings;
        match command {
            Command::Statement(statement) => {
                if let Some(version) = self.terms.passed_over(&statement)? {
                    return Ok(Some(version));
                }
                self.check_memory_limit()?;
                return self.service.engine.execute(&mut self.state, request, &statement, client).map(Some);
            }
            Command::Set { key, value } => self.variables.set(&key, &value, settings)?,
            Command::ShowSetting(key) => print(client, vec![self.variables.describe(&key, settings)])?,
            Command::ListSettings => print(client, self.variables.list(settings))?,
            Command::Reset(keys) if keys.is_empty() => *settings = self.initial.clone(),
            Command::Reset(keys) => keys.iter().for_each(|key| settings.reset(key, &self.initial)),
            Command::Source(_) | Command::Shell(_) if self.access == Access::Remote => {
                return Err(Error::denied("`source` and `!` work only in the skep command, not through a server"));
            }
            Command::Source(_) => {
                return Err(Error::limit(format!("scripts source one another more than {MAX_SOURCE_DEPTH} deep")));
            }
            Command::Shell(line) => shell(&line)?,
            Command::Quit => {}
        }
        // Were a server's session to choose an endpoint, the server's credentials would go there.
        if configures && self.access == Access::Local {
            let config = site::with_settings(&self.service.file_systems, &self.state.settings);
            self.service.warehouse.paths().configure(config);
        } else if configures && is_set {
            client.warning("a server reaches HDFS and S3 as it was started to, so this setting does nothing");
        }
        Ok(None)
    }
}

fn told(client: &mut dyn Client, failure: Failure) -> Box<Failure> {
    client.failed(&failure);
    Box::new(failure)
}

/// A panic fails its statement, and no other.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message =
            panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
        Err(Error::internal(message.unwrap_or("a panic")))
    })
}

fn print(client: &mut dyn Client, lines: Vec<String>) -> Result<()> {
    client.columns(&[Column::new("set", HiveType::String)])?;
    let lines: ArrayRef = Arc::new(StringViewArray::from_iter_values(lines));
    client.rows(&RecordBatch::try_from_iter([("set", lines)]).map_err(|cause| Error::internal(cause.to_string()))?)
}

fn shell(line: &str) -> Result<()> {
    // The script may be coming from standard input, which the program must not eat.
    let status = std::process::Command::new("sh").args(["-c", line]).stdin(std::process::Stdio::null()).status();
    match status.map_err(|cause| Error::io("run", Path::new("sh"), cause))? {
        status if status.success() => Ok(()),
        status => Err(Error::invalid(format!("the command `{line}` ended with {status}"))),
    }
}

/// Hive reads a script's file by lines, so a comment ends at a lone `\r` too, and no string holds one.
pub(crate) fn read_script(path: &Path, warn: impl FnOnce(&str)) -> Result<String> {
    let bytes = std::fs::read(path).map_err(|cause| Error::io("read", path, cause))?;
    let text = String::from_utf8_lossy(&bytes);
    if let std::borrow::Cow::Owned(_) = text {
        warn(&format!("{} is not all UTF-8, so some of its characters are lost", path.display()));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
