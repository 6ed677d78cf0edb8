//! TRANSFORM: rows go to a program's standard input, and come back from its standard output.
//!
//! Both pass through files, so that every row format serves, and a program that is slow to read or never reads holds
//! no rows in memory.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use skep_schemas::Error;
use skep_schemas::catalog::FileId;
use skep_storage::Layout;

use crate::batches::Batches;
use crate::{IntoEngine, batch};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Transform {
    pub command: String,
    pub input: Layout,
    pub output: Layout,
    /// What ADD FILE has named. The program finds each in its directory, which is also on its PATH.
    pub files: Vec<PathBuf>,
    pub environment: Vec<(String, String)>,
}

impl Transform {
    pub(crate) fn start(&self, input: SendableRecordBatchStream, schema: SchemaRef, scratch: PathBuf) -> Batches {
        stream::once(self.clone().run(input, schema, scratch.join(FileId::generate().to_string())))
            .try_flatten()
            .boxed()
    }

    async fn run(self, mut input: SendableRecordBatchStream, schema: SchemaRef, folder: PathBuf) -> Result<Batches> {
        let [sent, received] = ["in", "out"].map(|extension| folder.with_extension(extension));
        let unwritable = |cause| Error::io("write", &sent, cause);
        let (mut file, mut lines) = (File::create(&sent).map_err(unwritable).engine()?, Vec::new());
        while let Some(batch) = input.try_next().await? {
            lines.clear();
            self.input
                .write_lines(&batch, &mut lines)
                .and_then(|()| file.write_all(&lines).map_err(unwritable))
                .engine()?;
        }
        let output = self.call(&folder, &sent, &received).await.engine()?;
        let rows = self.output.read_lines("the output of TRANSFORM", output).engine()?.map(move |rows| {
            let rows = rows.engine()?;
            batch(&schema, rows.columns().to_vec(), rows.num_rows())
        });
        Ok(stream::iter(rows).boxed())
    }

    /// Gives the program's output.
    async fn call(&self, folder: &Path, sent: &Path, received: &Path) -> skep_schemas::Result<File> {
        let words = words(&self.command);
        let Some((program, arguments)) = words.split_first() else {
            return Err(Error::invalid(format!("'{}' is no command", self.command)));
        };
        let prepare = || {
            std::fs::create_dir(folder)?;
            for file in &self.files {
                std::os::unix::fs::symlink(file, folder.join(file.file_name().unwrap_or_default()))?;
            }
            Ok((File::open(sent)?, File::create(received)?))
        };
        let (stdin, stdout) = prepare().map_err(|cause| Error::io("prepare", folder, cause))?;
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths(std::env::split_paths(&path).chain([folder.to_owned()])).unwrap_or(path);
        let mut command = tokio::process::Command::new(program);
        command.args(arguments).envs(self.environment.iter().cloned()).env("PATH", path).current_dir(folder);
        command.env_remove(skep_schemas::secrets::CLUSTER_SECRET);
        let child = command.stdin(stdin).stdout(stdout).stderr(Stdio::inherit()).kill_on_drop(true).status();
        let status = child
            .await
            .map_err(|cause| Error::io("run", Path::new(program), cause).hint("ADD FILE makes a script available"))?;
        if !status.success() {
            return Err(Error::data(format!("'{}' ended with {status}", self.command)));
        }
        File::open(received).map_err(|cause| Error::io("read", received, cause))
    }
}

/// Hive cuts a command at spaces outside quotes, and gives no other character a meaning: `tr \t _` has three words.
pub fn words(command: &str) -> Vec<String> {
    let mut quote = None;
    let words = command.split(|character| {
        match (quote, character) {
            (None, '\'' | '"') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            _ => {}
        }
        character == ' ' && quote.is_none()
    });
    let unquoted = |word: &str| {
        ['\'', '"'].iter().find_map(|&quote| word.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(word).to_owned()
    };
    words.filter(|word| !word.is_empty()).map(unquoted).collect()
}
