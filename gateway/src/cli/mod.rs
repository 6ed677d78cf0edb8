//! The `skep` command.

mod arguments;
mod bar;
mod check;
mod editor;
mod interrupts;
mod migration;
mod remote;
mod shell;
mod terminal;
mod upkeep;

use std::io::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::CommandFactory;
use skep_hiveql::ast::Statement;
use skep_schemas::{Error, ErrorKind, Result};

use self::arguments::{Arguments, Task};
use self::interrupts::Interrupts;
use self::terminal::{Terminal, say, say_rolled_back};
use crate::service::{Service, directory, home};
use crate::session::{Outcome, Script, Session};
use crate::{server, site};

/// What shells report for a process that SIGINT or SIGPIPE ended.
const INTERRUPTED: u8 = 130;
const PIPE_CLOSED: u8 = 141;

/// Whether the reader of standard output has gone, as `head` does.
fn is_pipe_closed(error: &Error) -> bool {
    error.cause.as_ref().is_some_and(|cause| cause.kind() == std::io::ErrorKind::BrokenPipe)
}

pub fn main() -> ExitCode {
    run(Arguments::from_environment()).unwrap_or_else(|error| {
        say(format_args!("FAILED: {error}"));
        ExitCode::FAILURE
    })
}

fn run(mut arguments: Arguments) -> Result<ExitCode> {
    arguments.settle_service()?;
    if let Some(url) = arguments.server.take() {
        return remote::run(&url, arguments);
    }
    if arguments.atomic && (arguments.task.is_some() || arguments.file.is_none() && arguments.execute.is_empty()) {
        return Err(Error::invalid("--atomic needs a script").hint("give one with -f or -e"));
    }
    let service = match &arguments.task {
        Some(Task::Upkeep(task)) => return upkeep::run(task, &arguments.hiveconf),
        Some(Task::Executor { join, port, scratch, .. }) => {
            let scratch = scratch.clone().or_else(|| Some(std::env::home_dir()?.join(".cache")));
            let scratch = scratch.ok_or_else(|| Error::invalid("there is no home directory").hint("give --scratch"))?;
            let settings = site::settings(&site::file_systems()?, &arguments.hiveconf)?;
            server::allow_many_files();
            return skep_runtime::work(join.clone(), *port, scratch, &settings).map(|()| ExitCode::SUCCESS);
        }
        Some(Task::Serve { follow: Some(primary), .. }) => {
            skep_cluster::enlist(&home()?, primary)?;
            Service::open(&arguments.hiveconf)?
        }
        Some(Task::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "skep", &mut script);
            return Ok(std::io::stdout().write_all(&script).map_or(PIPE_CLOSED.into(), |()| ExitCode::SUCCESS));
        }
        Some(Task::Check { .. }) => Service::open_untouched(&arguments.hiveconf)?,
        _ => Service::open(&arguments.hiveconf)?,
    };
    let status = match &arguments.task {
        Some(Task::Serve { .. }) => service.while_tidying(|| server::serve(&service)).map(|()| ExitCode::SUCCESS),
        Some(Task::ImportMetastore { url, databases }) => migration::import(&service, url, databases, arguments.silent),
        Some(Task::Dump) => migration::dump(&service),
        _ => Console::new(&service, &arguments).map(|console| console.run(arguments)),
    };
    service.warehouse.close();
    service.telemetry.stop();
    status
}

/// A session at this machine's command line.
struct Console {
    session: Session,
    terminal: Terminal,
    interrupts: Interrupts,
    history: PathBuf,
}

impl Console {
    fn new(service: &Arc<Service>, arguments: &Arguments) -> Result<Self> {
        let mut session = Session::local(service, &local_user());
        arguments.hivevar.iter().for_each(|(name, value)| session.define(name, value));
        arguments.database.iter().try_for_each(|name| session.use_database(name))?;
        let history = service.warehouse.paths().home().join("history");
        Ok(Self { session, terminal: Terminal::default(), interrupts: Interrupts::watch()?, history })
    }

    fn run(mut self, arguments: Arguments) -> ExitCode {
        let outcome = self.work(arguments);
        if self.session.has_uncommitted() {
            say_rolled_back();
        }
        match outcome {
            Ok(_) => ExitCode::SUCCESS,
            Err(_) if self.terminal.is_closed() => PIPE_CLOSED.into(),
            Err(failure) if failure.error.kind == ErrorKind::Cancelled => INTERRUPTED.into(),
            Err(_) => ExitCode::FAILURE,
        }
    }

    fn work(&mut self, arguments: Arguments) -> Outcome {
        let (is_shell, has_bar, form) = (arguments.is_shell(), arguments.has_bar(), arguments.form());
        if let Some(Task::Dfs { words }) = arguments.task {
            let text = format!("dfs {}", words.join(" "));
            return self
                .interrupts
                .during(|cancel| self.session.run_built(Statement::Dfs(words), &text, &mut self.terminal, cancel));
        }
        let startup = if arguments.init.is_empty() { startup_files() } else { arguments.init };
        if let Some(Task::Check { files }) = arguments.task {
            return self.check(&[startup, files].concat(), arguments.silent);
        }
        for path in startup {
            if self.interrupts.during(|cancel| self.session.run_file(&path, &mut self.terminal, cancel))?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        (self.terminal.timing, self.terminal.echo) = (!arguments.silent, arguments.verbose);
        (self.terminal.form, self.terminal.has_bar) = (form, has_bar);
        match arguments.file {
            Some(path) if arguments.atomic => self.file_atomically(&path),
            None if arguments.atomic => {
                self.atomically(Script { text: &arguments.execute.join("\n;"), ..Script::default() })
            }
            Some(path) => self.interrupts.during(|cancel| self.session.run_file(&path, &mut self.terminal, cancel)),
            None if !arguments.execute.is_empty() => {
                self.script(Script { text: &arguments.execute.join("\n;"), ..Script::default() })
            }
            None if is_shell => self.converse(),
            None => self.read_input(),
        }
    }

    fn script(&mut self, script: Script) -> Outcome {
        self.interrupts.during(|cancel| self.session.run_script(script, &mut self.terminal, cancel))
    }
}

/// Hadoop's variable comes first, as it does for Hive.
fn local_user() -> String {
    std::env::var("HADOOP_USER_NAME").ok().or_else(|| whoami::username().ok()).unwrap_or_else(|| "unknown".to_owned())
}

/// The `.hiverc` files, in the order in which Hive runs them.
fn startup_files() -> Vec<PathBuf> {
    let mut folders =
        vec![directory("HIVE_HOME").map(|home| home.join("bin")), directory("HIVE_CONF_DIR"), std::env::home_dir()];
    folders.dedup();
    folders.into_iter().flatten().map(|folder| folder.join(".hiverc")).filter(|path| path.is_file()).collect()
}
