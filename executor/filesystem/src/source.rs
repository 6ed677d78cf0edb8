//! A file to read, and following a remote one as commits move it.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use bytes::Bytes;
use moka::sync::Cache;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skep_schemas::catalog::{FileId, Location};
use skep_schemas::{Error, Result, Version};

use crate::remote::{Ranges, Remote, replaced};
use crate::waiting::{Pending, blocking, runtime};
use crate::{OpenFile, Stamp};

/// A file up to this size is fetched whole. Of a longer one, the end is kept, where formats have their footers.
const SMALL_BYTES: u64 = 1 << 20;
const TAIL_BYTES: u64 = 64 << 10;
const KEPT_BYTES: u64 = 64 << 20;

/// How often the log is asked where a file went, since it may move again meanwhile.
const SEARCHES: usize = 3;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Source {
    Local(PathBuf),
    Remote(Arc<RemoteFile>),
}

/// The file that had this stamp and canonical location at this version of this home.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RemoteFile {
    pub home: PathBuf,
    pub version: Version,
    pub location: Location,
    pub stamp: Stamp,
    /// If the log knew it then.
    pub id: Option<FileId>,
}

/// A home's side of reading.
pub trait Finder: Send + Sync {
    /// The location's file system, and its path there.
    fn reach(&self, location: &Location) -> Result<(Arc<dyn Remote>, String)>;
    /// The places where the file may be, in the order in which it passes through them.
    fn trail(&self, file: &RemoteFile) -> Result<Vec<Location>>;
}

type Finders = Vec<(PathBuf, Weak<dyn Finder>)>;
static FINDERS: Mutex<Finders> = Mutex::new(Vec::new());

/// Has `finder` serve the home's remote files in this process, for as long as it lives.
pub fn register(home: &Path, finder: Weak<dyn Finder>) {
    let mut finders = FINDERS.lock();
    finders.retain(|(_, finder)| finder.strong_count() > 0);
    finders.push((home.to_owned(), finder));
}

impl Source {
    /// `size` is the size that the file was listed with.
    pub fn open(&self, size: u64) -> io::Result<OpenFile> {
        match self {
            Self::Local(path) => OpenFile::local(path, size),
            Self::Remote(file) => Ok(OpenFile::remote(Followed::of(file))),
        }
    }

    /// Starts on the round trips that a reader of a remote file will need first.
    pub fn warm(&self) {
        if let Self::Remote(file) = self
            && let Ok(runtime) = runtime()
        {
            let file = Followed::of(file);
            runtime.spawn_blocking(move || file.tail().is_ok());
        }
    }

    /// Appends all of the file to `to`.
    pub fn copy_to(&self, size: u64, to: &mut impl io::Write) -> io::Result<()> {
        match self {
            Self::Local(path) => io::copy(&mut std::fs::File::open(path)?, to).map(drop),
            Self::Remote(_) => {
                io::copy(&mut io::BufReader::with_capacity(1 << 20, self.open(size)?.stream(0..size)), to).map(drop)
            }
        }
    }

    /// Writes a new local file, with a new file's permissions.
    pub fn copy(&self, size: u64, to: &Path) -> io::Result<()> {
        self.copy_to(size, &mut std::fs::File::create(to)?)
    }
}

/// A remote file, wherever it is now. The splits of a scan share one.
pub(crate) struct Followed {
    file: Arc<RemoteFile>,
    open: Mutex<Option<Arc<dyn Ranges>>>,
    tail: Mutex<Option<Bytes>>,
}

/// A range that has been asked for.
pub(crate) struct Fetch(Range<u64>, Option<Pending<Bytes>>);

fn other(error: Error) -> io::Error {
    io::Error::other(error.to_string())
}

impl Followed {
    fn of(file: &Arc<RemoteFile>) -> Arc<Self> {
        static LATELY: LazyLock<Cache<Arc<RemoteFile>, Arc<Followed>>> = LazyLock::new(|| {
            let weight = |_: &_, file: &Arc<Followed>| (file.size() - file.tail_start()) as u32 + 4096;
            let cache = Cache::builder().eviction_policy(moka::policy::EvictionPolicy::lru()).weigher(weight);
            cache.max_capacity(KEPT_BYTES).time_to_live(Duration::from_secs(60)).build()
        });
        let new = || Arc::new(Self { file: file.clone(), open: Mutex::default(), tail: Mutex::default() });
        LATELY.get_with_by_ref(file, new)
    }

    pub(crate) fn size(&self) -> u64 {
        self.file.stamp.size
    }

    pub(crate) fn tail_start(&self) -> u64 {
        if self.size() <= SMALL_BYTES { 0 } else { self.size() - TAIL_BYTES }
    }

    pub(crate) fn tail(&self) -> io::Result<Bytes> {
        let mut tail = self.tail.try_lock().unwrap_or_else(|| blocking(|| self.tail.lock()));
        match &*tail {
            Some(bytes) => Ok(bytes.clone()),
            None if self.size() == 0 => Ok(Bytes::new()),
            None => Ok(tail.insert(self.finish(self.start(self.tail_start()..self.size())?)?).clone()),
        }
    }

    fn finder(&self) -> io::Result<Arc<dyn Finder>> {
        let finders = FINDERS.lock();
        let finder = finders.iter().rev().filter(|(home, _)| *home == self.file.home).find_map(|(_, it)| it.upgrade());
        finder.ok_or_else(|| io::Error::other("its home is not open in this process"))
    }

    fn open_at(&self, location: &Location) -> io::Result<Arc<dyn Ranges>> {
        let (remote, path) = self.finder()?.reach(location).map_err(other)?;
        remote.open(&path, self.file.stamp)
    }

    pub(crate) fn start(&self, range: Range<u64>) -> io::Result<Fetch> {
        let mut open = self.open.lock();
        if open.is_none() {
            match self.open_at(&self.file.location) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                opened => *open = Some(opened?),
            }
        }
        Ok(Fetch(range.clone(), open.clone().map(|open| open.read(range))))
    }

    pub(crate) fn finish(&self, Fetch(range, pending): Fetch) -> io::Result<Bytes> {
        match pending.map(Pending::wait) {
            Some(Err(cause)) if cause.kind() == ErrorKind::NotFound => {}
            Some(outcome) => return outcome.inspect_err(|_| *self.open.lock() = None),
            None => {}
        }
        for _ in 0..SEARCHES {
            for place in self.finder()?.trail(&self.file).map_err(other)? {
                match self.open_at(&place).and_then(|open| Ok((open.clone().read(range.clone()).wait()?, open))) {
                    Ok((bytes, open)) => {
                        *self.open.lock() = Some(open);
                        return Ok(bytes);
                    }
                    Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                    Err(cause) => return Err(cause),
                }
            }
        }
        Err(replaced())
    }
}
