//! The two ways in which Hadoop strings blocks together: its own, and that of the program lzop.

use std::io::{self, BufRead, Cursor, Read};

use super::Codec;
use crate::wire::{MAX_BLOCK_BYTES, corrupt};

/// A block must fit Hadoop's buffer of 256 KiB even where it grows.
const BLOCK_BYTES: usize = 128 << 10;

pub const LZOP_MAGIC: &[u8] = b"\x89LZO\0\r\n\x1A\n";
pub const LZOP_END: &[u8] = &[0; 4];

// The flags of an lzop header.
const ADLER_OF_PLAIN: u32 = 1;
const ADLER_OF_COMPRESSED: u32 = 2;
const EXTRA_FIELD: u32 = 0x40;
const CRC_OF_PLAIN: u32 = 0x100;
const CRC_OF_COMPRESSED: u32 = 0x200;
const FILTERED: u32 = 0x800;

pub fn lzop_header() -> Vec<u8> {
    // The program's, the library's and the needed version, the method and level, and the flags.
    let mut fields = [&[0x10, 0x10, 0x20, 0x60, 0x09, 0x40, 1, 5][..], &ADLER_OF_PLAIN.to_be_bytes()].concat();
    // The mode, no time and no name.
    fields.extend(0o100_644_u32.to_be_bytes().into_iter().chain([0; 9]));
    [LZOP_MAGIC, &fields, &adler32(&fields).to_be_bytes()].concat()
}

fn adler32(bytes: &[u8]) -> u32 {
    // So many bytes cannot overflow the sums.
    let (low, high) = bytes.chunks(5552).fold((1_u32, 0_u32), |sums, chunk| {
        let add = |(low, high): (u32, u32), byte: &u8| (low + u32::from(*byte), high + low + u32::from(*byte));
        let (low, high) = chunk.iter().fold(sums, add);
        (low % 65_521, high % 65_521)
    });
    high << 16 | low
}

pub fn compress(codec: Codec, plain: &[u8]) -> io::Result<Vec<u8>> {
    let (mut framed, mut compressed) = (Vec::new(), Vec::new());
    for block in plain.chunks(BLOCK_BYTES) {
        compressed.clear();
        codec.compress_block(block, &mut compressed)?;
        let stored = if codec == Codec::Lzop && compressed.len() >= block.len() { block } else { &compressed };
        framed.extend((block.len() as u32).to_be_bytes());
        framed.extend((stored.len() as u32).to_be_bytes());
        framed.extend((codec == Codec::Lzop).then(|| adler32(block).to_be_bytes()).into_iter().flatten());
        framed.extend(stored);
    }
    Ok(framed)
}

pub struct Frames<R> {
    codec: Codec,
    input: R,
    /// In Hadoop's framing, the plain bytes of the present block that are still to come.
    owed: usize,
    /// In lzop's, the header's flags, from the header to the mark at the end.
    flags: Option<u32>,
    compressed: Vec<u8>,
    plain: Cursor<Vec<u8>>,
}

impl<R: BufRead> Frames<R> {
    pub fn new(codec: Codec, input: R) -> Self {
        Self { codec, input, owed: 0, flags: None, compressed: Vec::new(), plain: Cursor::default() }
    }

    /// Memory is taken only for the bytes that are there.
    fn bytes(&mut self, count: usize) -> io::Result<&[u8]> {
        self.compressed.clear();
        if self.input.by_ref().take(count as u64).read_to_end(&mut self.compressed)? < count {
            return Err(corrupt("a compressed block is cut short"));
        }
        Ok(&self.compressed)
    }

    fn number(&mut self, width: usize) -> io::Result<usize> {
        Ok(self.bytes(width)?.iter().fold(0, |number, byte| number << 8 | usize::from(*byte)))
    }

    /// A block is its plain length and then one or more compressed pieces, each with its own length.
    fn next_piece(&mut self) -> io::Result<()> {
        if self.owed == 0 {
            self.owed = self.number(4)?;
            return Ok(());
        }
        let length = self.number(4)?;
        self.bytes(length)?;
        self.codec.decompress_block(&self.compressed, self.owed.min(MAX_BLOCK_BYTES), self.plain.get_mut())?;
        self.owed -= self.plain.get_ref().len();
        Ok(())
    }

    fn read_lzop_header(&mut self) -> io::Result<u32> {
        if self.bytes(LZOP_MAGIC.len())? != LZOP_MAGIC {
            return Err(corrupt("it does not start as lzop's files do"));
        }
        let is_recent = self.number(2)? >= 0x940;
        self.bytes(if is_recent { 6 } else { 3 })?;
        let flags = self.number(4)? as u32;
        if flags & (FILTERED | EXTRA_FIELD) != 0 {
            return Err(corrupt("it uses a filter or an extra field of lzop"));
        }
        self.bytes(if is_recent { 12 } else { 8 })?;
        let name = self.number(1)?;
        self.bytes(name + 4).map(|_| flags)
    }

    fn next_lzop_block(&mut self) -> io::Result<()> {
        let Some(flags) = self.flags else {
            self.flags = Some(self.read_lzop_header()?);
            return Ok(());
        };
        let plain = self.number(4)?;
        if plain == 0 {
            self.flags = None;
            return Ok(());
        }
        let stored = self.number(4)?;
        let mut checksum = |flag: u32| (flags & flag != 0).then(|| self.number(4).map(|sum| sum as u32)).transpose();
        let (adler, crc) = (checksum(ADLER_OF_PLAIN)?, checksum(CRC_OF_PLAIN)?);
        if stored < plain {
            checksum(ADLER_OF_COMPRESSED)?;
            checksum(CRC_OF_COMPRESSED)?;
        }
        self.bytes(stored)?;
        let out = self.plain.get_mut();
        if stored < plain {
            self.codec.decompress_block(&self.compressed, plain.min(MAX_BLOCK_BYTES), out)?;
        } else {
            std::mem::swap(out, &mut self.compressed);
        }
        let matches = adler.is_none_or(|sum| sum == adler32(out)) && crc.is_none_or(|sum| sum == crc32fast::hash(out));
        if out.len() == plain && matches { Ok(()) } else { Err(corrupt("an LZO block does not match its checksum")) }
    }
}

impl<R: BufRead> Read for Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.plain.fill_buf()?.is_empty() {
            if self.owed == 0 && self.flags.is_none() && self.input.fill_buf()?.is_empty() {
                return Ok(0);
            }
            self.plain.set_position(0);
            self.plain.get_mut().clear();
            if self.codec == Codec::Lzop { self.next_lzop_block()? } else { self.next_piece()? }
        }
        self.plain.read(buffer)
    }
}
