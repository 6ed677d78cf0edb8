//! What a process keeps of the files that it has read: their footers, and the decompressed pages of columns that are
//! read again and again. Both go by a file's identity, never by its path alone.

use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, SystemTime};

use moka::sync::Cache;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::column::page::Page;
use parquet::errors::Result;
use skep_filesystem::{Source, Stamp};
use skep_schemas::catalog::Location;

const FOOTER_BYTES: u64 = 64 << 20;
/// A file system's clock is coarse, so a file that is younger could change again and keep its time.
const SETTLED: Duration = Duration::from_secs(2);
/// A column is kept from this read on. A job that passes over its tables once or twice then holds nothing.
const ADMITTED_AT: u8 = 3;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Identity {
    Local { device: u64, inode: u64, born: Option<SystemTime>, stamp: Stamp },
    Remote(Arc<(Location, Stamp)>),
}

impl Identity {
    pub fn of(source: &Source) -> Option<Self> {
        match source {
            Source::Remote(file) => Some(Self::Remote(Arc::new((file.location.clone(), file.stamp)))),
            Source::Local(path) => {
                let file = path.metadata().ok()?;
                let identity = Self::Local {
                    device: file.dev(),
                    inode: file.ino(),
                    born: file.created().ok(),
                    stamp: Stamp::from(&file),
                };
                (file.modified().ok()?.elapsed().ok()? > SETTLED).then_some(identity)
            }
        }
    }
}

fn weight(bytes: usize) -> u32 {
    bytes.try_into().unwrap_or(u32::MAX)
}

pub(super) static FOOTERS: LazyLock<Cache<Identity, ArrowReaderMetadata>> = LazyLock::new(|| {
    Cache::builder()
        .max_capacity(FOOTER_BYTES)
        .weigher(|_, it: &ArrowReaderMetadata| weight(it.metadata().memory_size()))
        .build()
});

#[derive(Clone)]
enum Chunk {
    Read(u8),
    Kept(Arc<[Page]>),
}

/// A file, a row group and a leaf.
type Key = (Identity, usize, usize);

static CHUNKS: OnceLock<Cache<Key, Chunk>> = OnceLock::new();

/// Lets the process keep so many bytes of columns. Only the first call counts, and without one it keeps none.
pub fn allow_cache(bytes: u64) {
    let weigh = |_: &Key, chunk: &Chunk| match chunk {
        Chunk::Read(_) => 256,
        Chunk::Kept(pages) => weight(pages.iter().map(|page| page.buffer().len() + 256).sum()),
    };
    CHUNKS.get_or_init(|| Cache::builder().max_capacity(bytes).weigher(weigh).build());
}

pub(super) fn has_pages(key: &Key) -> bool {
    matches!(CHUNKS.get().and_then(|chunks| chunks.get(key)), Some(Chunk::Kept(_)))
}

/// A column chunk's pages, if they are kept or are to be from now on. The statement lets the cache grow to `room`.
pub(super) fn pages(key: Key, room: u64, read: impl FnOnce() -> Result<Vec<Page>>) -> Result<Option<Arc<[Page]>>> {
    let Some(chunks) = CHUNKS.get() else { return Ok(None) };
    let reads = match chunks.get(&key) {
        Some(Chunk::Kept(pages)) => return Ok(Some(pages)),
        Some(Chunk::Read(reads)) => reads.saturating_add(1),
        None => 1,
    };
    let has_room = chunks.policy().max_capacity() <= Some(room) || chunks.weighted_size() < room;
    let pages: Option<Arc<[Page]>> = (reads >= ADMITTED_AT && has_room).then(read).transpose()?.map(Into::into);
    chunks.insert(key, pages.clone().map_or(Chunk::Read(reads), Chunk::Kept));
    if pages.is_some() {
        chunks.run_pending_tasks();
    }
    Ok(pages)
}
