//! A folder in which the binary runs as a new user's would.

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;

pub struct Home(TempDir);

pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
    }
}

/// `$SKEP_BIN`, or the one that was built with this test.
pub fn binary() -> PathBuf {
    let built = || std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("skep");
    std::env::var_os("SKEP_BIN").map_or_else(built, PathBuf::from)
}

impl Home {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// The working directory and `$HOME`, so Skep's own is `.skep` in it.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path().join(name), content).unwrap();
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(binary());
        for variable in
            ["SKEP_HOME", "HIVE_HOME", "HIVE_CONF_DIR", "HADOOP_USER_NAME", "HADOOP_CONF_DIR", "HADOOP_HOME"]
        {
            command.env_remove(variable);
        }
        for (variable, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"AWS_")) {
            command.env_remove(variable);
        }
        command.args(arguments).current_dir(self.path()).env("HOME", self.path()).env("TZ", "UTC");
        command.env("SKEP_CLUSTER_SECRET", "the secret of the cluster");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    /// The output of statements that must succeed.
    pub fn sql(&self, sql: &str) -> String {
        let ran = self.run(&["-S", "-e", sql]);
        assert_eq!(ran.status, 0, "{}", ran.err);
        ran.out
    }
}
