//! The commands that look after a home: `verify`, `rebuild`, `backup`, `restore`, `log` and `promote`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Subcommand;
use serde::Serialize;
use skep_schemas::events::Commit;
use skep_schemas::{Error, Result, Version};
use skep_warehouse::{Options, Promotion, Warehouse};

use super::PIPE_CLOSED;
use super::terminal::say;
use crate::service::home;
use crate::site;

/// How many commits `log` fetches at once.
const PAGE: usize = 1000;

#[derive(Subcommand)]
pub enum Upkeep {
    /// Check the log's hash chain, replay it against the views, and look for each file
    Verify,
    /// Make the catalog's views anew from its log
    Rebuild,
    /// Copy the catalog into a new folder, while it is in use
    Backup { folder: PathBuf },
    /// Put a backup in place of the catalog
    Restore {
        folder: PathBuf,
        /// Replace a catalog that has commits
        #[arg(long)]
        force: bool,
    },
    /// Print the commits as JSON Lines
    Log {
        /// The first version to print
        #[arg(long, value_name = "VERSION", default_value = "1")]
        from: u64,
    },
    /// Make this standby the primary, and keep the old one from writing
    Promote {
        /// Even if commits may be lost, since neither the primary nor its home can be reached
        #[arg(long)]
        force: bool,
    },
}

#[derive(Serialize)]
struct Line {
    #[serde(flatten)]
    commit: Commit,
    statement: Option<String>,
}

pub fn run(task: &Upkeep, overrides: &[(String, String)]) -> Result<ExitCode> {
    let home = home()?;
    if !home.exists() && !matches!(task, Upkeep::Restore { .. }) {
        return Err(Error::not_found(format!("there is no home at {}", home.display())).hint("set SKEP_HOME"));
    }
    let open = || {
        let file_systems = site::file_systems()?;
        let remote = site::with_settings(&file_systems, &site::settings(&file_systems, overrides)?);
        Warehouse::open_with(&home, Options { tidy: false, remote, ..Options::default() })
    };
    let (done, version) = match task {
        Upkeep::Verify => {
            let warehouse = open()?;
            let (version, problems) = (warehouse.version()?, warehouse.verify()?);
            if !problems.is_empty() {
                problems.iter().for_each(|problem| say(format_args!("{problem}")));
                let error =
                    Error::data(format!("the log is whole, but {} file(s) are not as it has them", problems.len()));
                return Err(
                    error.hint("RESTORE TABLE brings a table's files back, and MSCK REPAIR TABLE accepts the change")
                );
            }
            ("verified", version)
        }
        Upkeep::Rebuild => ("rebuilt", Warehouse::rebuild(&home)?),
        Upkeep::Backup { folder } => ("copied", open()?.back_up(folder)?),
        Upkeep::Restore { folder, force } => ("restored", Warehouse::restore(&home, folder, *force)?),
        Upkeep::Promote { force } => {
            let Promotion { version, warnings } = skep_cluster::promote(&open()?, *force)?;
            warnings.iter().for_each(|warning| say(format_args!("WARNING: {warning}")));
            ("promoted", version)
        }
        Upkeep::Log { from } => return log(&open()?, Version(*from)),
    };
    say(format_args!("OK: {done} the catalog up to version {}", version.0));
    Ok(ExitCode::SUCCESS)
}

fn log(warehouse: &Warehouse, mut next: Version) -> Result<ExitCode> {
    loop {
        let mut text = Vec::new();
        for (commit, statement) in warehouse.commits(next, PAGE)? {
            next = Version(commit.version.0 + 1);
            serde_json::to_writer(&mut text, &Line { commit, statement })
                .map_err(|cause| Error::internal(cause.to_string()))?;
            text.push(b'\n');
        }
        match io::stdout().write_all(&text) {
            Ok(()) if text.is_empty() => return Ok(ExitCode::SUCCESS),
            Ok(()) => {}
            Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => return Ok(PIPE_CLOSED.into()),
            Err(cause) => return Err(Error::io("write to", Path::new("standard output"), cause)),
        }
    }
}
