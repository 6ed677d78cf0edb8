//! `skep --server URL`: the same command, with the statements running in a server. Scripts are cut here, and each
//! statement is a request of one session.

use std::io::{IsTerminal, Read, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::process::ExitCode;

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use skep_hiveql::ast::Command;
use skep_hiveql::{Piece, parse_command, split};
use skep_schemas::api::{Problem, SessionInfo, StatementResult, StatementStatus};
use skep_schemas::catalog::SessionId;
use skep_schemas::settings::IGNORE_ERRORS;
use skep_schemas::{Error, ErrorKind, Result};
use tokio_util::sync::CancellationToken;
use ureq::Body;

use super::arguments::Arguments;
use super::interrupts::Interrupts;
use super::terminal::say;
use super::{INTERRUPTED, startup_files};
use crate::service::home;
use crate::session::MAX_SOURCE_DEPTH;

/// How long a poll waits, and so how soon Ctrl-C is noticed, in seconds.
const POLL: f64 = 0.2;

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
}

/// `Break` after `quit`. The error has been printed.
type Outcome = Result<ControlFlow<()>>;

fn told(error: Error) -> Error {
    say(format_args!("FAILED: {error}"));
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
    let mut remote = Remote { connection, session, timing: false, echo: false };
    let outcome = remote.work(arguments, &interrupts);
    // One that is left behind expires.
    let _ = remote.connection.send("DELETE", &format!("sessions/{session}"), None);
    Ok(match outcome {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) if error.kind == ErrorKind::Cancelled => INTERRUPTED.into(),
        Err(_) => ExitCode::FAILURE,
    })
}

impl Remote {
    fn work(&mut self, arguments: Arguments, interrupts: &Interrupts) -> Outcome {
        for path in if arguments.init.is_empty() { startup_files() } else { arguments.init } {
            if interrupts.during(|cancel| self.file(&path, 0, cancel))?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        (self.timing, self.echo) = (!arguments.silent, arguments.verbose);
        let mut text = arguments.execute.join("\n;");
        match arguments.file {
            Some(path) => return interrupts.during(|cancel| self.file(&path, 0, cancel)),
            None if !arguments.execute.is_empty() => {}
            None if std::io::stdin().is_terminal() => return self.converse(interrupts),
            None => {
                _ = std::io::stdin()
                    .read_to_string(&mut text)
                    .map_err(|cause| told(Error::io("read", "standard input".as_ref(), cause)))?
            }
        }
        interrupts.during(|cancel| self.script(&text, 0, cancel))
    }

    fn converse(&self, interrupts: &Interrupts) -> Outcome {
        let unreadable = |cause| told(Error::io("read", "standard input".as_ref(), std::io::Error::other(cause)));
        let (mut editor, mut typed) = (DefaultEditor::new().map_err(unreadable)?, String::new());
        while !interrupts.terminated() {
            match editor.readline(if typed.is_empty() { "skep> " } else { "    > " }) {
                Ok(line) => typed.extend([&line, "\n"]),
                Err(ReadlineError::Interrupted) => typed.clear(),
                Err(ReadlineError::Eof) => break,
                Err(cause) => return Err(unreadable(cause)),
            }
            if split(&typed).last().is_none_or(|piece| piece.terminated) {
                let text = std::mem::take(&mut typed);
                let _ = editor.add_history_entry(super::kept_in_history(&text));
                if let Ok(ControlFlow::Break(())) = interrupts.during(|cancel| self.script(&text, 0, cancel)) {
                    break;
                }
            }
        }
        Ok(ControlFlow::Break(()))
    }

    fn file(&self, path: &Path, depth: usize, cancel: &CancellationToken) -> Outcome {
        if depth > MAX_SOURCE_DEPTH {
            return Err(told(Error::limit(format!("scripts source one another more than {MAX_SOURCE_DEPTH} deep"))));
        }
        self.script(
            &std::fs::read_to_string(path).map_err(|cause| told(Error::io("read", path, cause)))?,
            depth,
            cancel,
        )
    }

    fn script(&self, text: &str, depth: usize, cancel: &CancellationToken) -> Outcome {
        let mut outcome = Ok(ControlFlow::Continue(()));
        for piece in split(text) {
            let word = piece.text.split_whitespace().next().unwrap_or_default().to_lowercase();
            outcome = match ["source", "quit", "exit"].contains(&word.as_str()).then(|| parse_command(piece.text)) {
                Some(Ok(Command::Quit)) => Ok(ControlFlow::Break(())),
                Some(Ok(Command::Source(path))) => self.file(Path::new(&path), depth + 1, cancel),
                _ => self.statement(piece, cancel).map(ControlFlow::Continue).map_err(told),
            };
            match &outcome {
                Ok(flow) if flow.is_continue() => {}
                Err(error) if error.kind != ErrorKind::Cancelled && self.ignores_errors() => {}
                _ => break,
            }
        }
        outcome
    }

    fn ignores_errors(&self) -> bool {
        let request = json!({ "sql": format!("set {}", IGNORE_ERRORS.key), "session": self.session });
        let answer = self.connection.ask::<StatementResult>("POST", "statements", Some(request));
        answer.is_ok_and(|answer| answer.rows.get().to_lowercase().contains("true"))
    }

    fn statement(&self, piece: Piece, cancel: &CancellationToken) -> Result<()> {
        if cancel.is_cancelled() {
            return Err(Error::cancelled("the statement was cancelled"));
        }
        if self.echo {
            say(format_args!("{}", skep_hiveql::without_secrets(piece.text)));
        }
        let request = json!({ "sql": piece.text, "session": self.session, "wait": 0, "terminal": true });
        let mut status: StatementStatus = self.connection.ask("POST", "statements", Some(request))?;
        let path = format!("statements/{}", status.id);
        while !status.state.is_final() {
            status = match cancel.is_cancelled() {
                true => self.connection.ask("POST", &format!("{path}/cancel"), None)?,
                false => self.connection.ask("GET", &format!("{path}?wait={POLL}"), None)?,
            };
        }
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
        let mut rows = self.connection.send("GET", &format!("{path}/result?format=tsv"), None)?.into_reader();
        let mut out = std::io::stdout().lock();
        loop {
            match std::io::copy(&mut rows.by_ref().take(1 << 20), &mut out)
                .and_then(|bytes| out.flush().map(|()| bytes))
            {
                Ok(0) => break,
                Ok(_) if cancel.is_cancelled() => return Err(Error::cancelled("the statement was cancelled")),
                Ok(_) => {}
                Err(cause) => return Err(Error::io("pass the rows to", "standard output".as_ref(), cause)),
            }
        }
        if self.timing {
            let fetched = if status.progress.rows > 0 {
                format!(", Fetched: {} row(s)", status.progress.rows)
            } else {
                String::new()
            };
            say(format_args!("OK\nTime taken: {:.3} seconds{fetched}", status.progress.seconds));
        }
        Ok(())
    }
}
