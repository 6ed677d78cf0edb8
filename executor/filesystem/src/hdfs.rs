//! HDFS. A rename keeps a file's time and its blocks, so a file that is open stays readable wherever it goes.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use hdfs_native::acl::FsAction;
use hdfs_native::client::FileStatus;
use hdfs_native::file::FileReader;
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};
use skep_schemas::{Error, Result};

use crate::remote::{Entries, Ranges, Remote, replaced};
use crate::waiting::{Pending, runtime, wait};
use crate::{Config, Kind, Ownership, Stamp, Status};

const DEFAULT_PORT: u16 = 8020;
const NANOS_PER_MILLI: i64 = 1_000_000;
const CHUNK_BYTES: u64 = 4 << 20;

pub(crate) struct Hdfs {
    client: Client,
    user: String,
}

impl Hdfs {
    pub(crate) fn new(config: &Config, authority: &str) -> Result<Self> {
        let is_service = config.get(&format!("dfs.ha.namenodes.{authority}")).is_some();
        let address = match config.get(&format!("dfs.namenode.rpc-address.{authority}")) {
            _ if is_service || authority.contains(':') => authority.to_owned(),
            Some(address) => address.to_owned(),
            None => format!("{authority}:{DEFAULT_PORT}"),
        };
        // A statement must not make the process show its tickets to a host of the statement's choosing.
        let is_secure = config.get("hadoop.security.authentication").is_some_and(|kind| kind != "simple");
        let names_it = |(key, value): (&str, &str)| {
            let value = value.trim_start_matches("hdfs://").trim_end_matches('/');
            (key == "fs.defaultFS" || key.starts_with("dfs.namenode.rpc-address"))
                && [authority, &address].contains(&value)
        };
        if is_secure && !is_service && !config.pairs().any(names_it) {
            return Err(Error::denied(format!("hdfs://{authority} is not a NameNode of the configuration"))
                .hint("name it in hdfs-site.xml"));
        }
        let failed = |cause| Error::io("reach", Path::new(&format!("hdfs://{authority}")), cause);
        let haste = config.is_hasty.then_some(("dfs.client.failover.max.attempts", "2"));
        let pairs = config.pairs().filter(|(key, _)| !key.starts_with("fs.s3") && !key.starts_with("AWS_"));
        let mut builder = ClientBuilder::new()
            .with_url(format!("hdfs://{address}"))
            .with_config(pairs.chain(haste))
            .with_io_runtime(runtime().map_err(failed)?.handle().clone());
        if let Some(user) = config.get("HADOOP_USER_NAME").filter(|_| !is_secure) {
            builder = builder.with_user(user);
        }
        let user = config.get("HADOOP_USER_NAME").map_or_else(|| whoami::username().unwrap_or_default(), str::to_owned);
        Ok(Self { client: builder.build().map_err(plain).map_err(failed)?, user })
    }

    fn call<T: Send + 'static, F: Future<Output = Result<T, HdfsError>> + Send + 'static>(
        &self,
        path: &str,
        call: impl FnOnce(Client, String) -> F,
    ) -> io::Result<T> {
        let call = call(self.client.clone(), path.to_owned());
        wait(async { call.await.map_err(plain) })
    }

    /// Writes the chunks that `next` gives, up to an empty one, and has the DataNodes sync them.
    fn write(&self, path: &str, mut next: impl FnMut() -> io::Result<Bytes>) -> io::Result<()> {
        let options = WriteOptions::default().overwrite(true);
        let mut writer = self.call(path, async |client, path| client.create(&path, options).await)?;
        loop {
            let chunk = next()?;
            if chunk.is_empty() {
                return self.call(path, async move |_, _| writer.hsync().await.and(writer.close().await));
            }
            writer = self.call(path, async move |_, _| writer.write_bytes(chunk).await.map(|_| writer))?;
        }
    }
}

/// The NameNode's exceptions come with their stack traces.
fn plain(error: HdfsError) -> io::Error {
    let (kind, text) = match error {
        HdfsError::IOError(cause) => return cause,
        HdfsError::FileNotFound(text) => (ErrorKind::NotFound, text),
        HdfsError::AlreadyExists(text) => (ErrorKind::AlreadyExists, text),
        HdfsError::PermissionDenied(text) => (ErrorKind::PermissionDenied, text),
        HdfsError::RPCError(class, text) | HdfsError::FatalRPCError(class, text) => match class.rsplit('.').next() {
            Some("FileNotFoundException") => (ErrorKind::NotFound, text),
            Some("AccessControlException") => (ErrorKind::PermissionDenied, text),
            Some("PathIsNotEmptyDirectoryException") => (ErrorKind::DirectoryNotEmpty, text),
            Some("ParentNotDirectoryException") => (ErrorKind::NotADirectory, text),
            _ => (ErrorKind::Other, text),
        },
        other => (ErrorKind::Other, other.to_string()),
    };
    io::Error::new(kind, text.lines().next().unwrap_or_default())
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn status(file: FileStatus) -> Status {
    let modified = (file.modification_time as i64).saturating_mul(NANOS_PER_MILLI);
    let ownership = Ownership { owner: file.owner, group: file.group, replicas: file.replication.unwrap_or(0) };
    Status {
        kind: if file.isdir { Kind::Directory } else { Kind::File },
        stamp: Stamp { size: file.length as u64, modified, tag: None },
        mode: file.permission.into(),
        ownership: Some(Box::new(ownership)),
        ..Status::default()
    }
}

impl Remote for Hdfs {
    fn status(&self, path: &str) -> io::Result<Option<Status>> {
        unless_missing(self.call(path, async |client, path| client.get_file_info(&path).await.map(status)))
    }

    fn list(&self, path: &str) -> io::Result<Option<Entries>> {
        let found = unless_missing(self.call(path, async |client, path| client.list_status(&path, false).await))?;
        let entry = |file: FileStatus| match file.path.rsplit_once('/') {
            Some((_, name)) if file.path != path => Ok((name.to_owned(), status(file))),
            _ => Err(ErrorKind::NotADirectory.into()),
        };
        found.map(|files| files.into_iter().map(entry).collect()).transpose()
    }

    fn open(&self, path: &str, stamp: Stamp) -> io::Result<Arc<dyn Ranges>> {
        // The NameNode gives blocks by path alone, so the file must be there both before and after.
        let reader = self.call(path, async move |client, path| {
            let is_there = async || client.get_file_info(&path).await.map(|file| status(file).is(stamp));
            if !is_there().await? {
                return Ok(None);
            }
            let reader = client.read(&path).await?;
            Ok((is_there().await? && reader.file_length() as u64 >= stamp.size).then_some(reader))
        })?;
        Ok(Arc::new(reader.ok_or_else(replaced)?))
    }

    fn upload(&self, from: &Path, to: &str) -> io::Result<Stamp> {
        let file = File::open(from)?;
        self.write(to, || {
            let mut chunk = Vec::new();
            (&file).take(CHUNK_BYTES).read_to_end(&mut chunk).map(|_| chunk.into())
        })?;
        Ok(self.status(to)?.ok_or_else(replaced)?.stamp)
    }

    fn copy(&self, from: &str, to: &str, stamp: Stamp) -> io::Result<()> {
        let (file, mut starts) = (self.open(from, stamp)?, (0..stamp.size).step_by(CHUNK_BYTES as usize));
        let read = |start: u64| file.clone().read(start..stamp.size.min(start + CHUNK_BYTES)).wait();
        self.write(to, || starts.next().map_or(Ok(Bytes::new()), read))?;
        self.set_time(to, stamp.modified)
    }

    fn rename(&self, from: &str, to: &str, _: Stamp) -> io::Result<()> {
        let rename = || {
            let to = to.to_owned();
            self.call(from, async move |client, from| client.rename(&from, &to, true).await)
        };
        match (rename(), Path::new(to).parent().and_then(Path::to_str)) {
            (Err(cause), Some(parent)) if cause.kind() == ErrorKind::NotFound => {
                self.create_directory(parent).and_then(|()| rename())
            }
            (outcome, _) => outcome,
        }
    }

    fn has_directories(&self) -> bool {
        true
    }

    fn remove_file(&self, path: &str) -> io::Result<()> {
        self.call(path, async |client, path| client.delete(&path, false).await.map(drop))
    }

    fn create_directory(&self, path: &str) -> io::Result<()> {
        self.call(path, async |client, path| client.mkdirs(&path, 0o777, true).await)
    }

    fn remove_directory(&self, path: &str) -> io::Result<()> {
        if self.status(path)?.is_some_and(|found| found.is_dir()) { self.remove_file(path) } else { Ok(()) }
    }

    fn check_writable(&self, path: &str) -> io::Result<()> {
        if path.split('/').any(|name| name.contains(':') || name.len() > 255) {
            return Err(ErrorKind::InvalidFilename.into());
        }
        for ancestor in Path::new(path).ancestors().filter_map(Path::to_str) {
            match self.status(ancestor)? {
                Some(found) if !found.is_dir() => return Err(ErrorKind::NotADirectory.into()),
                Some(_) => {
                    return self
                        .call(ancestor, async |client, path| client.check_access(&path, FsAction::WriteExecute).await);
                }
                None => {}
            }
        }
        Ok(())
    }

    fn set_time(&self, path: &str, modified: i64) -> io::Result<()> {
        // An access time of -1 leaves it as it is.
        let modified = (modified / NANOS_PER_MILLI) as u64;
        self.call(path, async move |client, path| client.set_times(&path, modified, u64::MAX).await)
    }

    fn set_mode(&self, path: &str, mode: u32) -> io::Result<()> {
        self.call(path, async move |client, path| client.set_permission(&path, mode).await)
    }

    fn set_replicas(&self, path: &str, replicas: u32) -> io::Result<()> {
        self.call(path, async move |client, path| client.set_replication(&path, replicas).await.map(drop))
    }

    fn home(&self) -> String {
        format!("/user/{}", self.user)
    }
}

impl Ranges for FileReader {
    fn read(self: Arc<Self>, range: Range<u64>) -> Pending<Bytes> {
        let (start, length) = (range.start as usize, (range.end - range.start) as usize);
        Pending::start(async move {
            let bytes = self.read_range(start, length).await.map_err(plain)?;
            if bytes.len() == length { Ok(bytes) } else { Err(ErrorKind::UnexpectedEof.into()) }
        })
    }
}
