//! Hive's flags.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use clap::{CommandFactory, Parser, Subcommand, ValueEnum};
use skep_schemas::Error;
use skep_schemas::api::Format;
use skep_schemas::settings::{DEFAULT_FS, HIVESERVER_HTTP_PORT, HIVESERVER_PORT, HTTP_PORT, METASTORE_PORT};

use crate::site;

const EXAMPLES: &str = "\
Examples:
  skep                                          a shell
  skep -e 'show history limit 5'                the latest changes, and who made them
  skep --hivevar day=2024-03-01 -f nightly.hql  a script that uses ${day}
  skep --output csv -e 'select * from t'        rows for another program
  skep check nightly.hql                        what would fail, with nothing changed
  skep serve                                    the web console, REST and HiveServer2

Long flags take one dash or two. State is kept in $SKEP_HOME, or ~/.skep.";

/// Runs HiveQL. With neither -e nor -f, it reads statements from a shell or from standard input.
#[derive(Parser)]
#[command(
    name = "skep",
    version,
    args_override_self = true,
    after_help = EXAMPLES
)]
pub struct Arguments {
    /// Run these statements
    #[arg(short = 'e', value_name = "SQL", allow_hyphen_values = true, conflicts_with = "file")]
    pub execute: Vec<String>,
    /// Run the statements of this file
    #[arg(short = 'f', value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// Run this file first, in place of .hiverc
    #[arg(short = 'i', value_name = "FILE")]
    pub init: Vec<PathBuf>,
    /// Print only rows, errors and warnings
    #[arg(short = 'S', long)]
    pub silent: bool,
    /// Print each statement before it runs
    #[arg(short = 'v', long)]
    pub verbose: bool,
    /// Start in this database
    #[arg(long, value_name = "NAME")]
    pub database: Option<String>,
    /// Give a setting a value
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    pub hiveconf: Vec<(String, String)>,
    /// Define a variable, for ${NAME} or ${hivevar:NAME}
    #[arg(short = 'd', long, visible_alias = "define", value_name = "NAME=VALUE", value_parser = assignment)]
    pub hivevar: Vec<(String, String)>,
    /// Print rows so; by default as Hive does, or in the shell as tables
    #[arg(long, value_enum, value_name = "FORM")]
    pub output: Option<Form>,
    /// Publish all that the script changes at its end, or nothing if a statement fails
    #[arg(long)]
    pub atomic: bool,
    /// Run the statements in this server, with the token in $SKEP_TOKEN
    #[arg(long, value_name = "URL")]
    pub server: Option<String>,
    /// Which of Hive's programs to be
    #[arg(long, value_enum, default_value = "cli", hide_default_value = true)]
    pub service: Program,
    /// The port of --service metastore
    #[arg(short = 'p', value_name = "PORT")]
    pub port: Option<u16>,
    #[command(subcommand)]
    pub task: Option<Task>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Form {
    #[default]
    Hive,
    Csv,
    Json,
    Table,
}

impl Form {
    /// What REST calls it.
    pub fn format(self) -> Format {
        match self {
            Self::Hive => Format::Tsv,
            Self::Csv => Format::Csv,
            Self::Json => Format::Jsonl,
            Self::Table => Format::Json,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Program {
    Cli,
    Hiveserver2,
    Metastore,
}

#[derive(Subcommand)]
pub enum Task {
    /// Serve the web console, the REST API and HiveServer2, and the Metastore if hive.metastore.port is set
    Serve {
        /// Give a setting a value
        #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
        hiveconf: Vec<(String, String)>,
        /// Be a standby of the server with this skep.cluster.port: follow its log, and serve reads
        #[arg(long, value_name = "HOST:PORT")]
        follow: Option<String>,
    },
    /// Run the tasks of a server's statements; it needs $SKEP_CLUSTER_SECRET, and no home
    Executor {
        /// The server's skep.cluster.port; name its standbys too, with commas between
        #[arg(long, value_name = "HOST:PORT", required = true, value_delimiter = ',')]
        join: Vec<String>,
        /// Where other executors fetch rows from this one; by default any that is free
        #[arg(long, default_value = "0", hide_default_value = true)]
        port: u16,
        /// The local folder in whose skep-executors it keeps rows between stages, and spills [default: ~/.cache]
        #[arg(long, value_name = "FOLDER")]
        scratch: Option<PathBuf>,
        /// Give a setting a value; skep.memory.limit is for all its tasks together
        #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
        hiveconf: Vec<(String, String)>,
    },
    /// List the statements of scripts that would fail, and change nothing; it takes the flags above too
    Check {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Work with files, as `hadoop fs` does: skep dfs -ls /
    Dfs { words: Vec<String> },
    /// Bring in the catalog of a running Hive Metastore, or what has changed in it; no file is moved
    ImportMetastore {
        #[arg(value_name = "thrift://HOST:PORT")]
        url: String,
        /// Only these, such as 'sales|web_*'
        #[arg(long, value_name = "PATTERN", default_value = "*")]
        databases: String,
    },
    /// Print the catalog as HiveQL
    Dump,
    /// Print a script with which a shell completes these flags
    Completions { shell: clap_complete::Shell },
    #[command(flatten)]
    Upkeep(super::upkeep::Upkeep),
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.trim().to_owned(), value.to_owned())).ok_or("it needs an =")
}

/// Under the names `hadoop` and `hdfs`, `fs -D KEY=VALUE -ls` stands for `--hiveconf KEY=VALUE dfs -ls`.
fn as_for_skep(words: Vec<OsString>) -> Vec<OsString> {
    let name = words.first().and_then(|path| Path::new(path).file_name()?.to_str());
    let Some(name @ ("hadoop" | "hdfs")) = name else { return words };
    let mut rest = match &words[1..] {
        [command, rest @ ..] if command == "dfs" || command == "fs" => rest,
        _ => {
            let message = format!("as {name}, Skep has only the file commands, such as `{name} dfs -ls /`\n");
            clap::Error::raw(clap::error::ErrorKind::InvalidSubcommand, message).exit()
        }
    };
    let mut flags = vec![OsString::from(name)];
    loop {
        let (setting, after) = match rest {
            [flag, setting, after @ ..] if flag == "-D" => (setting.display().to_string(), after),
            [flag, uri, after @ ..] if flag == "-fs" => (format!("{}={}", DEFAULT_FS.key, uri.display()), after),
            [flag, after @ ..] if let Some(setting) = flag.to_str().and_then(|flag| flag.strip_prefix("-D")) => {
                (setting.to_owned(), after)
            }
            _ => return [&flags[..], &["dfs".into()], rest].concat(),
        };
        flags.push(format!("--hiveconf={setting}").into());
        rest = after;
    }
}

impl Arguments {
    pub fn is_shell(&self) -> bool {
        self.task.is_none() && self.file.is_none() && self.execute.is_empty() && std::io::stdin().is_terminal()
    }

    pub fn form(&self) -> Form {
        self.output.unwrap_or(if self.is_shell() && std::io::stdout().is_terminal() { Form::Table } else { Form::Hive })
    }

    /// Only the shell has one, since an orchestrator's log may be a terminal too.
    pub fn has_bar(&self) -> bool {
        self.is_shell() && !self.silent && std::io::stderr().is_terminal()
    }

    /// Makes `--service` a way to say `serve`. Both of Hive's services read one `hive-site.xml`, so each leaves the
    /// other's port closed, unless the command line opens it.
    pub fn settle_service(&mut self) -> Result<(), Error> {
        if let Some(Task::Serve { hiveconf, .. } | Task::Executor { hiveconf, .. }) = &mut self.task {
            self.hiveconf.append(hiveconf);
        }
        let closed = match (self.service, &self.task) {
            (Program::Cli | Program::Hiveserver2, _) if self.port.is_some() => {
                return Err(Error::invalid("-p is for --service metastore"));
            }
            (Program::Cli, _) => return Ok(()),
            (Program::Hiveserver2, None | Some(Task::Serve { .. })) => vec![METASTORE_PORT.key],
            (Program::Metastore, None | Some(Task::Serve { .. })) => {
                vec![HTTP_PORT.key, HIVESERVER_PORT.key, HIVESERVER_HTTP_PORT.key]
            }
            _ => return Err(Error::invalid("--service starts a server, and takes no other command")),
        };
        self.hiveconf.splice(..0, closed.into_iter().map(|key| (key.to_owned(), "-1".to_owned())));
        if self.service == Program::Metastore {
            let is_named = site::settings(&site::file_systems()?, &[])?.is_set(&METASTORE_PORT);
            let port = self.port.or((!is_named).then_some(9083));
            self.hiveconf.splice(..0, port.map(|port| (METASTORE_PORT.key.to_owned(), port.to_string())));
        }
        self.task.get_or_insert(Task::Serve { hiveconf: Vec::new(), follow: None });
        Ok(())
    }

    /// Exits on a mistake, or after `--help`.
    pub fn from_environment() -> Self {
        let mut command = Self::command();
        command.build();
        let (mut given, mut words) = (as_for_skep(std::env::args_os().collect()).into_iter(), Vec::<OsString>::new());
        let mut checked = Vec::new();
        words.extend(given.next());
        while let Some(word) = given.next() {
            let text = word.to_str().unwrap_or_default();
            if text == "dfs" && checked.is_empty() {
                words.extend(["dfs".into(), "--".into()].into_iter().chain(given));
                break;
            }
            // Hive takes `-hiveconf` for `--hiveconf`, and `--e` for `-e`.
            let spelt =
                if text == "-H" { "help" } else { text.strip_prefix('-').unwrap_or_default().trim_start_matches('-') };
            let name = spelt.split('=').next().unwrap_or_default();
            let flag = command.get_arguments().find(|flag| {
                flag.get_short().is_some_and(|short| name.chars().eq([short]))
                    || flag.get_long_and_visible_aliases().is_some_and(|longs| longs.contains(&name))
            });
            let Some(flag) = flag else {
                // The flags among the files of `check` are the command's own, so they go first.
                if text == "check" || !checked.is_empty() {
                    checked.push(word)
                } else {
                    words.push(word)
                }
                continue;
            };
            words.push(format!("{}{spelt}", if name.len() == 1 { "-" } else { "--" }).into());
            if flag.get_action().takes_values() && name == spelt {
                words.extend(given.next());
            }
        }
        Self::parse_from([words, checked].concat())
    }
}
