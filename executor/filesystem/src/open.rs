//! A file that is open for reading by position.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::{Buf, Bytes};

use crate::source::{Fetch, Followed};

/// The most that one request asks for, and how many a stream has under way.
const REQUEST_BYTES: u64 = 4 << 20;
const READ_AHEAD: usize = 4;

/// Fetching a gap up to this size costs less than another request.
const GAP_BYTES: u64 = 256 << 10;

/// Cheap to clone. Each call can be a round trip to another machine, so readers ask for few and large ranges.
#[derive(Clone)]
pub struct OpenFile {
    content: Content,
    size: u64,
}

#[derive(Clone)]
enum Content {
    Local(Arc<File>),
    /// With the parts that were fetched ahead, by where each starts.
    Remote(Arc<Followed>, Arc<BTreeMap<u64, Bytes>>),
}

fn requests(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    range.clone().step_by(REQUEST_BYTES as usize).map(move |start| start..range.end.min(start + REQUEST_BYTES))
}

impl OpenFile {
    pub fn local(path: &Path, size: u64) -> io::Result<Self> {
        Ok(Self { content: Content::Local(Arc::new(File::open(path)?)), size })
    }

    pub(crate) fn remote(file: Arc<Followed>) -> Self {
        Self { size: file.size(), content: Content::Remote(file, Arc::default()) }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Exactly these bytes. A range that a corrupt file only claims gets no memory.
    pub fn read(&self, start: u64, length: u64) -> io::Result<Bytes> {
        if start.saturating_add(length) > self.size {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the file is cut short"));
        }
        if let Content::Local(file) = &self.content {
            let mut bytes = vec![0; length as usize];
            return file.read_exact_at(&mut bytes, start).map(|()| bytes.into());
        }
        let (mut stream, mut parts) = (self.stream(start..start + length), Vec::new());
        while !stream.left.is_empty() {
            parts.push(stream.next_part()?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { parts.concat().into() })
    }

    /// The bytes of `range` that the file has, in order. A local file is not buffered; a remote one is read ahead.
    pub fn stream(&self, range: Range<u64>) -> FileStream {
        let left = range.start..range.end.min(self.size);
        FileStream { file: self.clone(), left, part: Bytes::new(), ahead: VecDeque::new() }
    }

    /// The same file, for a reader that will ask for parts of `ranges` and little else. A remote file fetches them
    /// side by side and holds them for as long as the result lives.
    pub fn prefetched(&self, ranges: impl IntoIterator<Item = Range<u64>>) -> io::Result<Self> {
        let Content::Remote(file, _) = &self.content else { return Ok(self.clone()) };
        let ranges = ranges.into_iter().filter(|range| range.start < file.tail_start());
        let mut ranges = Vec::from_iter(ranges.map(|range| range.start..range.end.min(self.size)));
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, last| {
            let is_near = next.start <= last.end + GAP_BYTES;
            last.end = last.end.max(if is_near { next.end } else { 0 });
            is_near
        });
        let started = ranges.into_iter().flat_map(requests).map(|range| Ok((range.start, file.start(range)?)));
        let started = started.collect::<io::Result<Vec<_>>>()?;
        let parts = started.into_iter().map(|(start, fetch)| Ok((start, file.finish(fetch)?)));
        Ok(Self {
            content: Content::Remote(file.clone(), Arc::new(parts.collect::<io::Result<_>>()?)),
            size: self.size,
        })
    }
}

pub struct FileStream {
    file: OpenFile,
    /// What follows `part`.
    left: Range<u64>,
    part: Bytes,
    /// The requests for the start of `left`.
    ahead: VecDeque<Fetch>,
}

impl FileStream {
    /// Some of the next bytes of a remote file.
    fn next_part(&mut self) -> io::Result<Bytes> {
        let Content::Remote(file, held) = &self.file.content else { return Err(io::ErrorKind::Unsupported.into()) };
        let at = self.left.start;
        let held = held.range(..=at).next_back().filter(|(start, bytes)| at - **start < bytes.len() as u64);
        let mut part = match held {
            Some((start, bytes)) if self.ahead.is_empty() => bytes.slice((at - start) as usize..),
            None if self.ahead.is_empty() && at >= file.tail_start() => {
                file.tail()?.slice((at - file.tail_start()) as usize..)
            }
            _ => {
                for range in requests(self.left.clone()).take(READ_AHEAD).skip(self.ahead.len()) {
                    self.ahead.push_back(file.start(range)?);
                }
                let next = self.ahead.pop_front().ok_or(io::ErrorKind::UnexpectedEof)?;
                file.finish(next).inspect_err(|_| self.ahead.clear())?
            }
        };
        part.truncate((self.left.end - at) as usize);
        self.left.start += part.len() as u64;
        Ok(part)
    }
}

impl Read for FileStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Content::Local(file) = &self.file.content {
            let wanted = self.left.end.saturating_sub(self.left.start).min(buffer.len() as u64) as usize;
            return file
                .read_at(&mut buffer[..wanted], self.left.start)
                .inspect(|read| self.left.start += *read as u64);
        }
        if self.part.is_empty() && !self.left.is_empty() {
            self.part = self.next_part()?;
        }
        let length = self.part.len().min(buffer.len());
        self.part.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}
