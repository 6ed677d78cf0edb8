//! The way in from Hive, and the way back: `import-metastore` and `dump`.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use skep_runtime::{STATEMENT_STACK, Session};
use skep_schemas::{Error, Result};

use super::terminal::say;
use super::{PIPE_CLOSED, is_pipe_closed, local_user};
use crate::service::Service;
use crate::thrift::import::{self, Tally};

/// Runs `work` in a session of this machine's user, with the stack that reading a definition can need.
fn in_session<T: Send>(service: &Service, work: impl FnOnce(&Session) -> Result<T> + Send) -> Result<T> {
    let session = Session::new(&service.warehouse, local_user(), service.settings.clone(), service.directory.clone());
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STATEMENT_STACK).spawn_scoped(scope, || work(&session));
        let thread = thread.map_err(|cause| Error::limit(format!("cannot start a thread: {cause}")))?;
        thread.join().map_err(|_| Error::internal("the thread ended"))?
    })
}

pub fn import(service: &Service, url: &str, databases: &str, is_silent: bool) -> Result<ExitCode> {
    let tell = |line: &str| {
        if !is_silent || line.starts_with("WARNING:") {
            say(format_args!("{line}"));
        }
    };
    let Tally { databases, tables, partitions, functions, dropped, failed } =
        in_session(service, |session| import::run(session, url, databases, &tell))?;
    tell(&format!(
        "Brought {databases} database(s), {tables} table(s), {partitions} partition(s) and {functions} function(s); \
         {dropped} were gone from the source"
    ));
    match failed {
        0 => Ok(ExitCode::SUCCESS),
        _ => {
            Err(Error::data(format!("{failed} object(s) were not imported")).hint("see the warnings, and run it again"))
        }
    }
}

pub fn dump(service: &Service) -> Result<ExitCode> {
    let failed = |cause| Error::io("write to", Path::new("standard output"), cause);
    let written = in_session(service, |session| {
        skep_runtime::dump(session, &mut |text| io::stdout().write_all(text.as_bytes()).map_err(failed))
    });
    match written {
        Err(error) if is_pipe_closed(&error) => Ok(PIPE_CLOSED.into()),
        written => written.map(|()| ExitCode::SUCCESS),
    }
}
