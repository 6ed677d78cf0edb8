//! `skep --server URL`: the same command, with the statements running in a server. Scripts are cut here, and each
//! statement is a request of one session.

use std::io::{Read, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::process::ExitCode;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use skep_hiveql::ast::Command;
use skep_hiveql::{Piece, parse_command, split};
use skep_schemas::api::{PlanProgress, Problem, SessionInfo, StatementResult, StatementStatus};
use skep_schemas::catalog::SessionId;
use skep_schemas::settings::{IGNORE_ERRORS, PRINT_DATABASE};
use skep_schemas::{Error, ErrorKind, Result};
use tokio_util::sync::CancellationToken;
use ureq::Body;

use super::arguments::{Arguments, Form};
use super::bar::Bar;
use super::editor::{self, Listener};
use super::interrupts::Interrupts;
use super::terminal::{say, say_done, say_rolled_back};
use super::{INTERRUPTED, PIPE_CLOSED, is_pipe_closed, startup_files};
use crate::printing::Table;
use crate::service::home;
use crate::session::{MAX_SOURCE_DEPTH, read_script};

/// How long a poll waits, and so how soon Ctrl-C is noticed, in seconds.
const POLL: f64 = 0.2;

#[derive(Clone)]
struct Connection {
    agent: ureq::Agent,
    url: String,
    token: String,
}

fn refused(problem: Problem) -> Error {
    Error { hint: problem.hint, ..Error::new(problem.code, problem.detail) }
}

impl Connection {
    fn open(url: &str) -> Result<Self> {
        let Some(rest) = url.strip_prefix("http://").or_else(|| url.strip_prefix("https://")) else {
            return Err(Error::unsupported("--server takes an http:// or https:// address"));
        };
        let host = rest
            .trim_end_matches('/')
            .rsplit_once(':')
            .filter(|(_, port)| port.parse::<u16>().is_ok())
            .map(|(host, _)| host);
        let token = match std::env::var("SKEP_TOKEN") {
            Ok(token) => token,
            // This home's token goes to no other machine.
            Err(_) if matches!(host, Some("127.0.0.1" | "localhost" | "[::1]")) => {
                let path = home()?.join("token");
                std::fs::read_to_string(&path)
                    .map_err(|cause| Error::io("read", &path, cause).hint("or set SKEP_TOKEN"))?
            }
            Err(_) => return Err(Error::denied("there is no token for this server").hint("set SKEP_TOKEN")),
        };
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).max_redirects(0);
        let agent = if url.starts_with("https") { agent.tls_config(crate::tls::client()) } else { agent };
        let agent = agent.allow_non_standard_methods(true).build().new_agent();
        Ok(Self { agent, url: url.trim_end_matches('/').to_owned(), token: token.trim().to_owned() })
    }

    fn lost(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Io, format!("cannot talk to {}: {cause}", self.url))
    }

    fn send(&self, method: &str, path: &str, body: Option<Value>) -> Result<Body> {
        let request = ureq::http::Request::builder().method(method).uri(format!("{}/v1/{path}", self.url));
        let request = request.header("Authorization", format!("Bearer {}", self.token));
        let request =
            request.body(body.map(|body| body.to_string()).unwrap_or_default()).map_err(|cause| self.lost(cause))?;
        let (head, body) = self.agent.run(request).map_err(|cause| self.lost(cause))?.into_parts();
        if head.status.is_success() { Ok(body) } else { Err(refused(self.read(body)?)) }
    }

    fn read<T: DeserializeOwned>(&self, body: Body) -> Result<T> {
        serde_json::from_reader(std::io::BufReader::new(body.into_reader())).map_err(|cause| self.lost(cause))
    }

    fn ask<T: DeserializeOwned>(&self, method: &str, path: &str, body: Option<Value>) -> Result<T> {
        self.read(self.send(method, path, body)?)
    }
}

struct Remote {
    connection: Connection,
    session: SessionId,
    timing: bool,
    echo: bool,
    form: Form,
    has_bar: bool,
    interrupts: Interrupts,
}

/// `Break` after `quit`. The error has been printed.
type Outcome = Result<ControlFlow<()>>;

fn told(error: Error) -> Error {
    if !is_pipe_closed(&error) {
        say(format_args!("FAILED: {error}"));
    }
    error
}

pub fn run(url: &str, arguments: Arguments) -> Result<ExitCode> {
    if arguments.task.is_some() || arguments.atomic {
        return Err(Error::unsupported("--server runs scripts, with no subcommand and no --atomic"));
    }
    let (connection, interrupts) = (Connection::open(url)?, Interrupts::watch()?);
    let map = |pairs: &[(String, String)]| pairs.iter().cloned().collect::<Value>();
    let setup = json!({ "database": arguments.database, "settings": map(&arguments.hiveconf), "variables": map(&arguments.hivevar) });
    let SessionInfo { id: session, .. } = connection.ask("POST", "sessions", Some(setup))?;
    let mut remote = Remote {
        connection,
        session,
        timing: false,
        echo: false,
        form: Form::Hive,
        has_bar: false,
        interrupts: interrupts.clone(),
    };
    let outcome = remote.work(arguments, &interrupts);
    if remote.info().is_some_and(|info| info.uncommitted) {
        say_rolled_back();
    }
    // One that is left behind expires.
    let _ = remote.connection.send("DELETE", &format!("sessions/{session}"), None);
    Ok(match outcome {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) if is_pipe_closed(&error) => PIPE_CLOSED.into(),
        Err(error) if error.kind == ErrorKind::Cancelled => INTERRUPTED.into(),
        Err(_) => ExitCode::FAILURE,
    })
}

impl Remote {
    fn work(&mut self, arguments: Arguments, interrupts: &Interrupts) -> Outcome {
        let (is_shell, has_bar, form) = (arguments.is_shell(), arguments.has_bar(), arguments.form());
        for path in if arguments.init.is_empty() { startup_files() } else { arguments.init } {
            if interrupts.during(|cancel| self.file(&path, 0, cancel))?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        (self.timing, self.echo, self.form, self.has_bar) = (!arguments.silent, arguments.verbose, form, has_bar);
        let mut text = arguments.execute.join("\n;");
        match arguments.file {
            Some(path) => return interrupts.during(|cancel| self.file(&path, 0, cancel)),
            None if !arguments.execute.is_empty() => {}
            None if is_shell => {
                let talk = home().and_then(|home| editor::converse(self, &home.join("history"), interrupts));
                return talk.map(ControlFlow::Break).map_err(told);
            }
            None => {
                _ = std::io::stdin()
                    .read_to_string(&mut text)
                    .map_err(|cause| told(Error::io("read", "standard input".as_ref(), cause)))?
            }
        }
        interrupts.during(|cancel| self.script(&text, 0, cancel))
    }

    fn file(&self, path: &Path, depth: usize, cancel: &CancellationToken) -> Outcome {
        if depth > MAX_SOURCE_DEPTH {
            return Err(told(Error::limit(format!("scripts source one another more than {MAX_SOURCE_DEPTH} deep"))));
        }
        let text = read_script(path, |warning| say(format_args!("WARNING: {warning}"))).map_err(told)?;
        self.script(&text, depth, cancel)
    }

    fn script(&self, text: &str, depth: usize, cancel: &CancellationToken) -> Outcome {
        let mut outcome = Ok(ControlFlow::Continue(()));
        for piece in split(text) {
            let word = piece.text.split_whitespace().next().unwrap_or_default().to_lowercase();
            outcome = match ["source", "quit", "exit"].contains(&word.as_str()).then(|| parse_command(piece.text)) {
                Some(Ok(Command::Quit)) => Ok(ControlFlow::Break(())),
                Some(Ok(Command::Source(path))) => self.file(Path::new(&self.substituted(path)), depth + 1, cancel),
                _ => self.statement(piece, cancel).map(ControlFlow::Continue).map_err(told),
            };
            match &outcome {
                Ok(flow) if flow.is_continue() => {}
                Err(error) if error.kind == ErrorKind::Cancelled || is_pipe_closed(error) => break,
                Err(_) if self.is_on(IGNORE_ERRORS.key) => {}
                _ => break,
            }
        }
        outcome
    }

    fn info(&self) -> Option<SessionInfo> {
        self.connection.ask("GET", &format!("sessions/{}", self.session), None).ok()
    }

    /// The server has the variables. What it cannot fill in stays as it is.
    fn substituted(&self, path: String) -> String {
        let literal = path.contains("${").then(|| path.replace('\\', "\\\\").replace('\'', "\\'"));
        literal.and_then(|literal| self.first_column(&format!("select '{literal}'"))?.pop()).unwrap_or(path)
    }

    fn first_column(&self, sql: &str) -> Option<Vec<String>> {
        let request = json!({ "sql": sql, "session": self.session });
        let answer: StatementResult = self.connection.ask("POST", "statements", Some(request)).ok()?;
        let rows: Vec<Vec<String>> = serde_json::from_str(answer.rows.get()).ok()?;
        Some(rows.into_iter().filter_map(|row| row.into_iter().next()).collect())
    }

    fn is_on(&self, key: &str) -> bool {
        self.first_column(&format!("set {key}")).is_some_and(|lines| lines.concat().to_lowercase().ends_with("true"))
    }

    fn statement(&self, piece: Piece, cancel: &CancellationToken) -> Result<()> {
        if cancel.is_cancelled() {
            return Err(Error::cancelled("the statement was cancelled"));
        }
        if self.echo {
            say(format_args!("{}", skep_hiveql::without_secrets(piece.text)));
        }
        let request =
            json!({ "sql": piece.text, "session": self.session, "wait": 0, "terminal": self.form == Form::Hive });
        let mut status: StatementStatus = self.connection.ask("POST", "statements", Some(request))?;
        let path = format!("statements/{}", status.id);
        let (connection, plan) = (self.connection.clone(), format!("{path}/plan"));
        let share = move || connection.ask::<PlanProgress>("GET", &plan, None).ok()?.share_read;
        let bar = self.has_bar.then(|| Bar::start(share));
        while !status.state.is_final() {
            status = match cancel.is_cancelled() {
                true => self.connection.ask("POST", &format!("{path}/cancel"), None)?,
                false => self.connection.ask("GET", &format!("{path}?wait={POLL}"), None)?,
            };
        }
        drop(bar);
        let shown = self.show(piece, status, &path, cancel);
        let _ = self.connection.send("DELETE", &path, None);
        shown
    }

    fn show(&self, piece: Piece, status: StatementStatus, path: &str, cancel: &CancellationToken) -> Result<()> {
        let warnings = status.warnings.iter().filter(|warning| !warning.starts_with("FAILED: "));
        warnings.flat_map(|warning| warning.lines()).for_each(|line| say(format_args!("WARNING: {line}")));
        if let Some(problem) = status.error {
            let (line, column) = (problem.line.unwrap_or(1), problem.column.unwrap_or(1));
            let column = if line == 1 { piece.position.column + column - 1 } else { column };
            let error = refused(problem);
            return Err(Error {
                message: format!("line {}:{column}: {}", piece.position.line + line - 1, error.message),
                ..error
            });
        }
        match self.form {
            Form::Hive => self.download(&format!("{path}/result?format=tsv"), cancel)?,
            Form::Csv => self.download(&format!("{path}/result?format=csv"), cancel)?,
            Form::Json => self.download(&format!("{path}/result?format=jsonl"), cancel)?,
            Form::Table => self.tabulate(path, cancel)?,
        }
        if self.timing {
            say_done(status.progress.seconds, status.progress.rows);
        }
        Ok(())
    }

    fn download(&self, path: &str, cancel: &CancellationToken) -> Result<()> {
        let mut rows = self.connection.send("GET", path, None)?.into_reader();
        while pass_on(rows.by_ref().take(1 << 20), cancel)? > 0 {}
        Ok(())
    }

    fn tabulate(&self, path: &str, cancel: &CancellationToken) -> Result<()> {
        let mut page: StatementResult = self.connection.ask("GET", &format!("{path}/result?limit=1000"), None)?;
        let (mut table, mut out) = (Table::new(page.columns.drain(..).map(|it| (it.name, it.ty))), Vec::new());
        loop {
            table.add(page.rows.get().as_bytes(), &mut out)?;
            let Some(next) = &page.next else { break };
            pass_on(&std::mem::take(&mut out)[..], cancel)?;
            page = self.connection.ask("GET", next.trim_start_matches("/v1/"), None)?;
        }
        table.finish(&mut out);
        pass_on(&out[..], cancel).map(drop)
    }
}

/// Copies rows to standard output, and gives their length.
fn pass_on(mut rows: impl Read, cancel: &CancellationToken) -> Result<u64> {
    let mut out = std::io::stdout().lock();
    match std::io::copy(&mut rows, &mut out).and_then(|bytes| out.flush().map(|()| bytes)) {
        Ok(1..) if cancel.is_cancelled() => Err(Error::cancelled("the statement was cancelled")),
        copied => copied.map_err(|cause| Error::io("pass the rows to", "standard output".as_ref(), cause)),
    }
}

impl Listener for Remote {
    fn hear(&mut self, text: &str) -> ControlFlow<()> {
        self.interrupts.during(|cancel| self.script(text, 0, cancel)).unwrap_or(ControlFlow::Continue(()))
    }

    fn ask(&mut self, sql: &str) -> Vec<String> {
        self.first_column(sql).unwrap_or_default()
    }

    fn database(&mut self) -> Option<String> {
        self.is_on(PRINT_DATABASE.key).then_some(self.info()?.database)
    }
}
