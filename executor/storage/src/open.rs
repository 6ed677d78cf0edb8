//! A file that is open for reading by position.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

/// Cheap to clone. Each call can be a round trip to another machine, so readers ask for few and large ranges.
#[derive(Clone)]
pub struct OpenFile {
    file: Arc<File>,
    size: u64,
}

impl OpenFile {
    pub fn local(path: &Path, size: u64) -> io::Result<Self> {
        Ok(Self { file: Arc::new(File::open(path)?), size })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Exactly these bytes. A range that a corrupt file only claims gets no memory.
    pub fn read(&self, start: u64, length: u64) -> io::Result<Bytes> {
        if start.saturating_add(length) > self.size {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the file is cut short"));
        }
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, start)?;
        Ok(bytes.into())
    }

    /// The bytes of `range` that the file has, in order and unbuffered.
    pub fn stream(&self, range: Range<u64>) -> FileStream {
        FileStream { file: self.clone(), left: range.start..range.end.min(self.size) }
    }

    /// The same file, for a reader that will ask for parts of `ranges` and little else. A remote file fetches them
    /// side by side and holds them for as long as the result lives.
    pub fn prefetched(&self, _ranges: impl IntoIterator<Item = Range<u64>>) -> io::Result<Self> {
        Ok(self.clone())
    }
}

pub struct FileStream {
    file: OpenFile,
    left: Range<u64>,
}

impl Read for FileStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.left.end.saturating_sub(self.left.start).min(buffer.len() as u64) as usize;
        self.file.file.read_at(&mut buffer[..wanted], self.left.start).inspect(|read| self.left.start += *read as u64)
    }
}
