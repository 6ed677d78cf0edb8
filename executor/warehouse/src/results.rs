//! Which tables a server's kept results came from, so that a purge by any process can erase them.
//!
//! Beside the rows in `requests/ID.arrow` lies an empty file `ID.TABLE` for each table that they were read from.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use skep_schemas::catalog::TableId;
use skep_schemas::{Error, Result};
use uuid::Uuid;

use crate::Paths;

const ROWS: &str = "arrow";

/// The file in `folder` for a request's rows.
pub fn rows_file(folder: &Path, request: Uuid) -> PathBuf {
    folder.join(format!("{request}.{ROWS}"))
}

/// The marks of one result.
#[derive(Default)]
pub struct Sources(Vec<PathBuf>);

impl Sources {
    /// Call it before the first row is written.
    pub fn mark(&mut self, rows: &Path, table: TableId) -> Result<()> {
        let mark = rows.with_extension(table.0.to_string());
        File::create(&mark).map_err(|cause| Error::io("create", &mark, cause))?;
        self.0.push(mark);
        Ok(())
    }

    /// For rows that are given up. A mark that stays expires with its request.
    pub fn clear(&mut self) {
        self.0.drain(..).for_each(|mark| _ = fs::remove_file(mark));
    }

    /// Call it after the last row: a purge meanwhile may have found none to erase yet.
    pub fn catch_up(&self, rows: &Path) -> Result<()> {
        if self.0.iter().all(|mark| mark.exists()) { Ok(()) } else { remove(rows) }
    }
}

fn remove(path: &Path) -> Result<()> {
    let unless_missing = |cause: io::Error| if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(cause) };
    fs::remove_file(path).or_else(unless_missing).map_err(|cause| Error::io("remove", path, cause))
}

pub(crate) fn erase(paths: &Paths, table: TableId) -> Result<()> {
    let (folder, table) = (paths.requests(), table.0.to_string());
    let entries = match fs::read_dir(&folder) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()),
        entries => entries.map_err(|cause| Error::io("list", &folder, cause))?,
    };
    for entry in entries {
        let mark = entry.map_err(|cause| Error::io("list", &folder, cause))?.path();
        if mark.extension().is_some_and(|extension| extension == table.as_str()) {
            // A crash must not leave rows with no mark, and nor must a request that writes its first just now.
            let rows = mark.with_extension(ROWS);
            [&rows, &mark, &rows].into_iter().try_for_each(|path| remove(path))?;
        }
    }
    Ok(())
}
