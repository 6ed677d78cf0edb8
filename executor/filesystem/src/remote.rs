//! What Skep asks of HDFS and of S3. Paths are absolute, and have no scheme.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use crate::waiting::Pending;
use crate::{Stamp, Status};

/// Names or relative paths, with what each is.
pub type Entries = Vec<(String, Status)>;

pub trait Remote: Send + Sync {
    fn status(&self, path: &str) -> io::Result<Option<Status>>;

    /// Like `status`, but it may take a directory for nothing, which saves S3 a request.
    fn file_status(&self, path: &str) -> io::Result<Option<Status>> {
        self.status(path)
    }

    /// Nothing if there is no such directory.
    fn list(&self, path: &str) -> io::Result<Option<Entries>>;

    /// All that is below `path`, if the file system can say so in up to `pages` requests. The directories that only
    /// lead to something may be left out, and the empty path is `path` itself.
    fn list_deep(&self, _path: &str, _pages: usize) -> io::Result<Option<Entries>> {
        Ok(None)
    }

    /// This, or else each read, fails with `NotFound` unless the file is the one with `stamp`.
    fn open(&self, path: &str, stamp: Stamp) -> io::Result<Arc<dyn Ranges>>;

    /// The file is durable when this returns. This, `copy` and `rename` make missing directories and replace a file.
    fn upload(&self, from: &Path, to: &str) -> io::Result<Stamp>;

    /// The copy [is](Status::is) the file with `stamp`.
    fn copy(&self, from: &str, to: &str, stamp: Stamp) -> io::Result<()>;

    /// A failure may leave the file in both places, but never in neither.
    fn rename(&self, from: &str, to: &str, stamp: Stamp) -> io::Result<()>;

    /// Whether its directories are real, so that they outlast their files and `rename` moves one in one step.
    fn has_directories(&self) -> bool;

    /// It need not exist.
    fn remove_file(&self, path: &str) -> io::Result<()>;

    /// With its missing ancestors. It may exist.
    fn create_directory(&self, path: &str) -> io::Result<()>;

    /// What it holds stays, and so then does the directory. It need not exist.
    fn remove_directory(&self, path: &str) -> io::Result<()>;

    /// Whether files can be put in the directory and taken out, once it is made.
    fn check_writable(&self, path: &str) -> io::Result<()>;

    /// These three do nothing on S3, as in Hadoop.
    fn set_time(&self, _path: &str, _modified: i64) -> io::Result<()> {
        Ok(())
    }

    fn set_mode(&self, _path: &str, _mode: u32) -> io::Result<()> {
        Ok(())
    }

    fn set_replicas(&self, _path: &str, _replicas: u32) -> io::Result<()> {
        Ok(())
    }

    /// Where this user can be expected to keep things.
    fn home(&self) -> String;
}

/// An open file.
pub trait Ranges: Send + Sync {
    /// The range is within the file, and not empty.
    fn read(self: Arc<Self>, range: Range<u64>) -> Pending<Bytes>;
}

pub(crate) fn replaced() -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, "it was changed or deleted from outside Skep")
}
