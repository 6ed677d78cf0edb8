//! One file from pieces that many threads have compressed apart.
//!
//! Most codecs' pieces just follow one another. Trino reads only the first stream of a bzip2 file, so those are spliced
//! into one: the blocks go on without their headers and footers, at whatever bit the last one ended.

use std::io;

use parking_lot::Mutex;
use skep_schemas::{Error, Result};

use super::{Codec, frames};
use crate::writer::Appender;

const BZIP2_START: &[u8] = b"BZh9";
/// Then come the stream's checksum, and zeros up to a whole byte.
const BZIP2_END: u128 = 0x1772_4538_5090;
/// So much fits one block of 900 kB, even where the first step of compression makes five bytes of four.
const BZIP2_BLOCK: usize = 700_000;

pub struct Joiner {
    codec: Option<Codec>,
    file: Mutex<(Appender, Splice)>,
}

impl Joiner {
    pub fn new(codec: Option<Codec>, mut file: Appender) -> Result<Self> {
        match codec {
            Some(Codec::Lzop) => file.append(&frames::lzop_header())?,
            Some(Codec::Bzip2) => file.append(BZIP2_START)?,
            _ => {}
        }
        Ok(Self { codec, file: Mutex::new((file, Splice::default())) })
    }

    pub fn append(&self, plain: &[u8]) -> Result<()> {
        let Some(codec) = self.codec else { return self.file.lock().0.append(plain) };
        let pieces = plain.chunks(if codec == Codec::Bzip2 { BZIP2_BLOCK } else { usize::MAX });
        let pieces = Vec::from_iter(pieces.map(|piece| codec.compress(piece)));
        let (file, splice) = &mut *self.file.lock();
        pieces.into_iter().try_for_each(|piece| {
            let piece = if codec == Codec::Bzip2 { piece.and_then(|piece| splice.add(&piece)) } else { piece };
            file.append(&piece.map_err(|cause| Error::io("compress", &file.path, cause))?)
        })
    }

    pub fn finish(&self) -> Result<()> {
        let (file, splice) = &mut *self.file.lock();
        match self.codec {
            Some(Codec::Lzop) => file.append(frames::LZOP_END),
            Some(Codec::Bzip2) => file.append(&splice.end()),
            _ => Ok(()),
        }
    }
}

#[derive(Default)]
struct Splice {
    /// The low `count` bits are yet to be written.
    bits: u32,
    count: u32,
    checksum: u32,
}

impl Splice {
    fn put(&mut self, value: u8, count: u32, out: &mut Vec<u8>) {
        (self.bits, self.count) = (self.bits << count | u32::from(value), self.count + count);
        if self.count >= 8 {
            self.count -= 8;
            out.push((self.bits >> self.count) as u8);
        }
    }

    /// What the file gets for a stream of one block.
    fn add(&mut self, piece: &[u8]) -> io::Result<Vec<u8>> {
        let tail = piece.last_chunk().map_or(0, |tail| u128::from_be_bytes(*tail));
        let padding = (0..8).find(|padding| tail >> (padding + 32) & ((1 << 48) - 1) == BZIP2_END);
        let padding = padding.ok_or_else(|| io::Error::other("a bzip2 stream has no end"))?;
        self.checksum = self.checksum.rotate_left(1) ^ (tail >> padding) as u32;
        let (last, mut out) = (piece.len() - 11, Vec::with_capacity(piece.len()));
        piece[BZIP2_START.len()..last].iter().for_each(|byte| self.put(*byte, 8, &mut out));
        self.put(piece[last] >> padding, 8 - padding, &mut out);
        Ok(out)
    }

    fn end(&mut self) -> Vec<u8> {
        let (footer, mut out) = ((BZIP2_END << 32 | u128::from(self.checksum)).to_be_bytes(), Vec::new());
        footer[6..].iter().for_each(|byte| self.put(*byte, 8, &mut out));
        self.put(0, (8 - self.count) % 8, &mut out);
        out
    }
}
