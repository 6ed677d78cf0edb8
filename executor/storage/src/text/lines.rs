//! Cutting a stream into blocks of whole lines. As in Hadoop, a line ends in `\n`, `\r\n` or `\r`, and a byte order
//! mark at the start is dropped.

use std::io::{self, BufReader, Read};
use std::path::Path;

use bytes::Bytes;
use memchr::{memchr, memchr_iter, memchr2};
use skep_schemas::{Error, Result};

use crate::codec::{Codec, decompressed};
use crate::split::Offsets;
use crate::{OpenFile, Split};

pub const BLOCK_BYTES: usize = 1 << 20;
pub const MAX_LINE_BYTES: usize = 256 << 20;

/// Blocks in which every line ends in `\n` alone.
pub struct Blocks {
    pub name: String,
    stream: Option<Box<dyn Read + Send>>,
    /// How many bytes the stream has left, at most.
    left: usize,
    /// What has been read but not given: an unfinished line, and the lines that may be the footer.
    carried: Vec<u8>,
    at_start: bool,
    header: usize,
    footer: usize,
}

impl Blocks {
    pub fn new(name: &str, stream: Box<dyn Read + Send>, at_start: bool) -> Self {
        let (name, stream) = (name.to_owned(), Some(stream));
        Self { name, stream, left: usize::MAX, carried: Vec::new(), at_start, header: 0, footer: 0 }
    }

    pub fn skipping(self, header: usize, footer: usize) -> Self {
        Self { header, footer, ..self }
    }

    /// The lines that start in `split`.
    pub fn open(split: &Split, header: usize, footer: usize) -> Result<Self> {
        let Extent { stream, start, length, header } = Extent::of(split, header)?;
        Ok(Self { left: length, ..Self::new(&split.file.name, stream, start == 0).skipping(header, footer) })
    }

    /// Reads on, and gives the lines that are then complete, which may be none.
    fn advance(&mut self, mut stream: Box<dyn Read + Send>) -> Result<Bytes> {
        if self.carried.len() > MAX_LINE_BYTES {
            let message = format!("{} has a line longer than the limit of {} MiB", self.name, MAX_LINE_BYTES >> 20);
            return Err(Error::limit(message));
        }
        // Doubling keeps the time for a long line linear. One byte more than is left finds the end in the same call.
        let wanted = BLOCK_BYTES.max(self.carried.len()).min(self.left.saturating_add(1));
        let mut block = Vec::with_capacity(self.carried.len() + wanted + 1);
        block.append(&mut self.carried);
        let read = stream.by_ref().take(wanted as u64).read_to_end(&mut block);
        let read = read.map_err(|cause| Error::io("read", Path::new(&self.name), cause))?;
        self.left = self.left.saturating_sub(read);
        self.stream = (read == wanted).then_some(stream);
        if std::mem::take(&mut self.at_start) && block.starts_with("\u{FEFF}".as_bytes()) {
            block.drain(..3);
        }
        // The `\n` of a last `\r` may be still to come.
        let undecided = self.stream.is_some() && block.pop_if(|last| *last == b'\r').is_some();
        unify_line_ends(&mut block);
        if self.stream.is_none() && block.last().is_some_and(|last| *last != b'\n') {
            block.push(b'\n');
        }
        let end = memchr_iter(b'\n', &block).nth_back(self.footer).map_or(0, |newline| newline + 1);
        self.carried.extend(&block[end..]);
        self.carried.extend(undecided.then_some(b'\r'));
        let skipped = memchr_iter(b'\n', &block[..end]).take(self.header).inspect(|_| self.header -= 1).last();
        Ok(Bytes::from(block).slice(skipped.map_or(0, |newline| newline + 1)..end))
    }
}

impl Iterator for Blocks {
    type Item = Result<Bytes>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let stream = self.stream.take()?;
            match self.advance(stream) {
                Ok(block) if block.is_empty() => {}
                block => return Some(block),
            }
        }
    }
}

/// The bytes of the lines that start in a split.
struct Extent {
    stream: Box<dyn Read + Send>,
    start: u64,
    /// At most.
    length: usize,
    /// How many of the lines are the header.
    header: usize,
}

impl Extent {
    fn of(split: &Split, header: usize) -> Result<Self> {
        Self::in_file(split.file.open()?, split, header).map_err(|cause| split.file.unreadable(cause))
    }

    fn in_file(file: OpenFile, split: &Split, header: usize) -> io::Result<Self> {
        if Codec::of_file(&split.file.name).is_some() {
            return Ok(Self {
                stream: decompressed(&split.file.name, file.stream(0..file.size()))?,
                start: 0,
                length: usize::MAX,
                header,
            });
        }
        let line_from = |offset: u64| if offset == 0 { Ok(0) } else { line_after(&file, offset - 1) };
        let (start, end, header) = if split.start == 0 && split.end >= split.file.size {
            (0, split.end, header)
        } else {
            let body = (0..header).try_fold(0, |offset, _| line_after(&file, offset))?;
            (line_from(split.start)?.max(body), line_from(split.end)?.min(split.file.size), 0)
        };
        let length = end.saturating_sub(start);
        Ok(Self { stream: Box::new(file.stream(start..end)), start, length: length as usize, header })
    }
}

/// Where each of the split's lines starts.
pub fn offsets(split: &Split, header: usize) -> Result<Offsets> {
    let Extent { stream, start, header, .. } = Extent::of(split, header)?;
    let mut previous = b'\n';
    let starts =
        BufReader::new(stream).bytes().map_while(io::Result::ok).zip(start as i64..).filter(move |(byte, _)| {
            let previous = std::mem::replace(&mut previous, *byte);
            previous == b'\n' || (previous == b'\r' && *byte != b'\n')
        });
    Ok(Box::new(starts.map(|(_, offset)| offset).skip(header)))
}

fn unify_line_ends(block: &mut Vec<u8>) {
    let Some(first) = memchr(b'\r', block) else { return };
    let (mut read, mut written) = (first, first);
    while read < block.len() {
        // Here `block[read]` is a `\r`.
        read += 1 + usize::from(block.get(read + 1) == Some(&b'\n'));
        block[written] = b'\n';
        let length = memchr(b'\r', &block[read..]).unwrap_or(block.len() - read);
        block.copy_within(read..read + length, written + 1);
        (read, written) = (read + length, written + 1 + length);
    }
    block.truncate(written);
}

/// Where the line after the one that holds `offset` starts, or the file's size.
fn line_after(file: &OpenFile, mut offset: u64) -> io::Result<u64> {
    while offset < file.size() {
        let window = file.read(offset, 4096.min(file.size() - offset))?;
        let Some(at) = memchr2(b'\n', b'\r', &window) else {
            offset += window.len() as u64;
            continue;
        };
        let after = offset + at as u64 + 1;
        let pair = window[at] == b'\r' && after < file.size() && *file.read(after, 1)? == *b"\n";
        return Ok(after + u64::from(pair));
    }
    Ok(offset)
}
