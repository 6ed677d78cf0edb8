//! Files that are cut by markers: SequenceFile, RCFile and Avro.
//!
//! A file's header gives sixteen random bytes, which recur between its blocks. A split has what follows each marker
//! that starts in it, and the first split also what follows the header. Every marker is checked by the reader that
//! comes up to it, so a damaged one cannot hide the rows behind it.

use std::io;
use std::path::PathBuf;

use bytes::Bytes;
use parking_lot::Mutex;
use skep_schemas::{Error, Result};

use crate::wire::{Input, corrupt, cut_short, length};
use crate::writer::Appender;
use crate::{OpenFile, Split};

pub const SPLIT_BYTES: u64 = 16 << 20;

/// How many bytes of rows are decoded or encoded together.
pub const RUN_BYTES: usize = 1 << 20;

const HEADER_READ: usize = 16 << 10;

/// Reads a file forwards.
pub struct Reader {
    file: OpenFile,
    /// The file's bytes from `start` on, of which `used` have been taken.
    held: Bytes,
    start: u64,
    used: usize,
    read_ahead: usize,
    marker: Vec<u8>,
    /// Where the split ends; none once the next split's rows have been reached.
    end: Option<u64>,
}

impl Reader {
    /// At the header.
    pub fn new(file: OpenFile) -> Self {
        Self { file, held: Bytes::new(), start: 0, used: 0, read_ahead: HEADER_READ, marker: Vec::new(), end: Some(0) }
    }

    /// Moves from the header's end to the split's first rows.
    pub fn enter(&mut self, split: &Split, marker: Vec<u8>, read_ahead: usize) -> io::Result<()> {
        let (from, width) = (split.start.max(self.position()), marker.len());
        self.file = self.file.prefetched(std::iter::once(from..self.file.size().min(split.end + RUN_BYTES as u64)))?;
        (self.marker, self.read_ahead, self.end) = (marker, read_ahead, Some(split.end));
        if split.start == 0 {
            return Ok(());
        }
        self.skip((from - self.position()) as usize)?;
        while self.position() < split.end && self.peek(width)?.len() >= width {
            let rest = &self.held[self.used..];
            match memchr::memmem::find(rest, &self.marker) {
                Some(found) => {
                    self.used += found;
                    return self.pass_marker();
                }
                None => self.used += rest.len() + 1 - width,
            }
        }
        self.end = None;
        Ok(())
    }

    pub fn position(&self) -> u64 {
        self.start + self.used as u64
    }

    /// Whether the split has no more rows.
    pub fn is_done(&self) -> bool {
        self.end.is_none() || self.position() >= self.file.size()
    }

    pub fn pass_marker(&mut self) -> io::Result<()> {
        self.end = self.end.filter(|end| self.position() < *end);
        let width = self.marker.len();
        self.bytes(width)?;
        let is_intact = self.held[self.used - width..self.used] == self.marker;
        if is_intact { Ok(()) } else { Err(corrupt("a marker between its blocks is damaged")) }
    }

    /// At least `count` bytes, or all that the file has left.
    #[inline]
    pub fn peek(&mut self, count: usize) -> io::Result<&[u8]> {
        if self.held.len() - self.used < count {
            self.read_on(count)?;
        }
        Ok(&self.held[self.used..])
    }

    #[cold]
    fn read_on(&mut self, count: usize) -> io::Result<()> {
        if self.start + (self.held.len() as u64) < self.file.size() {
            let (start, left) = (self.position(), self.file.size() - self.position());
            self.held = self.file.read(start, left.min(count.max(self.read_ahead) as u64))?;
            (self.start, self.used) = (start, 0);
        }
        Ok(())
    }

    #[inline]
    fn expect(&self, count: usize) -> io::Result<()> {
        if count as u64 > self.file.size() - self.position() { Err(cut_short()) } else { Ok(()) }
    }

    #[inline]
    pub fn bytes(&mut self, count: usize) -> io::Result<&[u8]> {
        self.expect(count)?;
        self.peek(count)?;
        self.used += count;
        Ok(&self.held[self.used - count..self.used])
    }

    pub fn shared_bytes(&mut self, count: usize) -> io::Result<Bytes> {
        self.bytes(count)?;
        Ok(self.held.slice(self.used - count..self.used))
    }

    pub fn skip(&mut self, count: usize) -> io::Result<()> {
        self.expect(count)?;
        if count <= self.held.len() - self.used {
            self.used += count;
        } else {
            (self.start, self.used, self.held) = (self.position() + count as u64, 0, Bytes::new());
        }
        Ok(())
    }

    /// A number in the spelling that `parse` knows.
    #[inline]
    pub fn number(&mut self, parse: impl FnOnce(&mut &[u8]) -> io::Result<i64>) -> io::Result<i64> {
        let mut rest = self.peek(10)?;
        let before = rest.len();
        let number = parse(&mut rest)?;
        self.used += before - rest.len();
        Ok(number)
    }

    /// A length of four bytes.
    #[inline]
    pub fn length(&mut self) -> io::Result<usize> {
        length(self.bytes(4)?.int()?)
    }
}

/// The file that the encoders of such a format share.
pub struct Writer {
    pub marker: [u8; 16],
    path: PathBuf,
    file: Mutex<Appender>,
}

impl Writer {
    /// Writes `header`, and the marker after it.
    pub fn new(mut file: Appender, mut header: Vec<u8>) -> Result<Self> {
        let marker: [u8; 16] = rand::random();
        header.extend(marker);
        file.append(&header)?;
        Ok(Self { marker, path: file.path.clone(), file: Mutex::new(file) })
    }

    /// Appends what `encode` makes, which it does before the file is locked.
    pub fn append(&self, encode: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> Result<()> {
        let mut bytes = Vec::new();
        encode(&mut bytes).map_err(|cause| Error::io("compress", &self.path, cause))?;
        self.file.lock().append(&bytes)
    }
}
