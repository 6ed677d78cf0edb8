//! The streams of a column: chunks that are decompressed as they are needed, and the runs that lie in them.
//!
//! A decoder is asked for a count that the file may only claim, so its buffer grows by what it has really decoded.

use std::io;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use bytes::{Buf, Bytes};

use crate::codec::Codec;
use crate::orc::WIDTHS;
use crate::wire::{Input, corrupt, cut_short, length, unzigzag};

/// How much of a stream that is not compressed is taken at a time.
const PLAIN_STEP: usize = 64 << 10;

/// The longest that the header of a run of integers, or a decimal, can be.
const LOOK_AHEAD: usize = 32;

/// The numbers of an index entry that are still to be used.
pub type Positions<'a> = std::slice::Iter<'a, u64>;

fn position(positions: &mut Positions) -> io::Result<usize> {
    length(*positions.next().ok_or_else(|| corrupt("an entry of its index is too short"))?)
}

#[derive(Clone, Copy)]
pub struct Compression {
    pub codec: Option<Codec>,
    /// The most plain bytes in a chunk.
    pub chunk_bytes: usize,
}

pub struct Stream {
    compression: Compression,
    whole: Bytes,
    /// The chunks that have not been decompressed.
    rest: Bytes,
    plain: Vec<u8>,
    used: usize,
}

impl Stream {
    pub fn new(whole: Bytes, compression: Compression) -> Self {
        Self { compression, rest: whole.clone(), whole, plain: Vec::new(), used: 0 }
    }

    #[inline(never)]
    fn fill(&mut self, count: usize) -> io::Result<()> {
        if !self.rest.is_empty() {
            self.plain.drain(..std::mem::take(&mut self.used));
        }
        while self.plain.len() < count && !self.rest.is_empty() {
            let mut rest = &self.rest[..];
            match self.compression.codec {
                None => self.plain.extend_from_slice(rest.front(rest.len().min(PLAIN_STEP))?),
                Some(codec) => {
                    let [low, middle, high] = rest.array()?;
                    let chunk = rest.front(u32::from_le_bytes([low, middle, high, 0]) as usize >> 1)?;
                    match low & 1 {
                        1 => self.plain.extend_from_slice(chunk),
                        _ => codec.decompress_block(chunk, self.compression.chunk_bytes, &mut self.plain)?,
                    }
                }
            }
            self.rest.advance(self.rest.len() - rest.len());
        }
        Ok(())
    }

    /// At least `count` bytes, or all that are left.
    #[inline(always)]
    pub fn peek(&mut self, count: usize) -> io::Result<&[u8]> {
        if self.plain.len() - self.used < count {
            self.fill(count)?;
        }
        Ok(&self.plain[self.used..])
    }

    #[inline(always)]
    pub fn take(&mut self, count: usize) -> io::Result<&[u8]> {
        if self.peek(count)?.len() < count {
            return Err(cut_short());
        }
        self.used += count;
        Ok(&self.plain[self.used - count..self.used])
    }

    /// Lets `parse` take what it needs of at least `count` bytes.
    #[inline(always)]
    fn parse<T>(&mut self, count: usize, parse: impl FnOnce(&mut &[u8]) -> io::Result<T>) -> io::Result<T> {
        let mut rest = self.peek(count)?;
        let before = rest.len();
        let parsed = parse(&mut rest)?;
        self.used += before - rest.len();
        Ok(parsed)
    }

    pub fn seek(&mut self, positions: &mut Positions) -> io::Result<()> {
        let start = position(positions)?;
        self.rest = self.whole.slice(Some(start).filter(|start| *start <= self.whole.len()).ok_or_else(cut_short)?..);
        self.plain.clear();
        self.used = 0;
        if self.compression.codec.is_some() {
            self.take(position(positions)?)?;
        }
        Ok(())
    }

    /// Unscaled decimals.
    pub fn decimals(&mut self, count: usize, out: &mut Vec<i128>) -> io::Result<()> {
        while out.len() < count {
            self.parse(LOOK_AHEAD, |rest| {
                loop {
                    out.push(decimal(rest)?);
                    if out.len() == count || rest.len() < LOOK_AHEAD {
                        return Ok(());
                    }
                }
            })?;
        }
        Ok(())
    }
}

#[inline(always)]
fn decimal(rest: &mut &[u8]) -> io::Result<i128> {
    if let Some(short) = rest.short_varint() {
        return Ok(unzigzag(short).into());
    }
    let mut value = 0;
    for shift in (0..128).step_by(7) {
        let byte = rest.byte()?;
        value |= u128::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Ok((value >> 1) as i128 ^ -((value & 1) as i128));
        }
    }
    Err(corrupt("a decimal in it is too long"))
}

/// Decodes whole runs, and hands their values out in any counts.
pub struct Runs<T> {
    stream: Stream,
    decode: fn(&mut Stream, &mut Vec<T>) -> io::Result<()>,
    values: Vec<T>,
    used: usize,
}

impl<T: Copy> Runs<T> {
    pub fn next(&mut self, count: usize) -> io::Result<&[T]> {
        self.values.drain(..std::mem::take(&mut self.used));
        while self.values.len() < count {
            (self.decode)(&mut self.stream, &mut self.values)?;
        }
        self.used = count;
        Ok(&self.values[..count])
    }

    pub fn seek(&mut self, positions: &mut Positions) -> io::Result<()> {
        self.stream.seek(positions)?;
        self.values.clear();
        self.used = 0;
        self.next(position(positions)?).map(drop)
    }
}

impl Runs<u8> {
    pub fn bytes(stream: Stream) -> Self {
        let decode = |stream: &mut Stream, out: &mut Vec<u8>| {
            match stream.take(1)?[0] {
                repeats @ ..0x80 => out.resize(out.len() + usize::from(repeats) + 3, stream.take(1)?[0]),
                literals => out.extend_from_slice(stream.take(256 - usize::from(literals))?),
            }
            Ok(())
        };
        Self { stream, decode, values: Vec::new(), used: 0 }
    }
}

impl Runs<i64> {
    pub fn integers(stream: Stream, second_version: bool, signed: bool) -> Self {
        let decode = match (second_version, signed) {
            (false, false) => first_version_run::<false>,
            (false, true) => first_version_run::<true>,
            (true, false) => run::<false>,
            (true, true) => run::<true>,
        };
        Self { stream, decode, values: Vec::new(), used: 0 }
    }
}

/// Booleans, eight to a byte and the highest bit first.
pub struct Bits {
    bytes: Runs<u8>,
    /// The last byte, reversed, and how many of its bits have been given.
    last: (u8, usize),
}

impl Bits {
    pub fn new(stream: Stream) -> Self {
        Self { bytes: Runs::bytes(stream), last: (0, 8) }
    }

    pub fn next(&mut self, count: usize) -> io::Result<BooleanBuffer> {
        let (last, used) = self.last;
        let fresh = self.bytes.next(count.saturating_sub(8 - used).div_ceil(8))?;
        let bytes: Vec<u8> = std::iter::once(last).chain(fresh.iter().map(|byte| byte.reverse_bits())).collect();
        self.last = (bytes[fresh.len()], used + count - 8 * fresh.len());
        let mut bits = BooleanBufferBuilder::new(count);
        bits.append_packed_range(used..used + count, &bytes);
        Ok(bits.finish())
    }

    pub fn seek(&mut self, positions: &mut Positions) -> io::Result<()> {
        self.bytes.seek(positions)?;
        self.last = (0, 8);
        self.next(position(positions)?).map(drop)
    }
}

#[inline(always)]
fn value<const SIGNED: bool>(stored: u64) -> i64 {
    if SIGNED { unzigzag(stored) } else { stored as i64 }
}

fn steps(first: i64, step: i64, count: usize, out: &mut Vec<i64>) {
    out.extend((0..count as i64).map(|index| first.wrapping_add(step.wrapping_mul(index))));
}

/// Hive 0.11's encoding.
fn first_version_run<const SIGNED: bool>(stream: &mut Stream, out: &mut Vec<i64>) -> io::Result<()> {
    stream.parse(1 + 128 * 10, |rest| {
        match rest.byte()? {
            repeats @ ..0x80 => {
                let step = rest.byte()? as i8;
                steps(value::<SIGNED>(rest.varint()?), step.into(), usize::from(repeats) + 3, out);
            }
            literals => {
                for _ in usize::from(literals)..256 {
                    out.push(value::<SIGNED>(rest.varint()?));
                }
            }
        }
        Ok(())
    })
}

fn run<const SIGNED: bool>(stream: &mut Stream, out: &mut Vec<i64>) -> io::Result<()> {
    // The longest run is 512 numbers of eight bytes, and 31 patches.
    stream.parse(LOOK_AHEAD + 8 * (512 + 31), |rest| {
        let first = rest.byte()?;
        if first >> 6 == 0 {
            let repeated = value::<SIGNED>(big_endian(rest.front(usize::from(first >> 3) + 1)?));
            out.resize(out.len() + usize::from(first & 7) + 3, repeated);
            return Ok(());
        }
        let (code, count) = (first >> 1 & 31, (usize::from(first & 1) << 8 | usize::from(rest.byte()?)) + 1);
        let width = usize::from(WIDTHS[usize::from(code)]);
        match first >> 6 {
            1 => unpack(rest, width, count, out, value::<SIGNED>),
            2 => patched(rest, width, count, out),
            _ => {
                let (base, step) = (value::<SIGNED>(rest.varint()?), rest.zigzag()?);
                if code == 0 {
                    steps(base, step, count, out);
                    return Ok(());
                }
                let (mut last, sign) = (base.wrapping_add(step), if step < 0 { -1 } else { 1 });
                out.extend([base, last]);
                unpack(rest, width, count.checked_sub(2).ok_or_else(cut_short)?, out, |size| {
                    last = last.wrapping_add((size as i64).wrapping_mul(sign));
                    last
                })
            }
        }
    })
}

/// Small distances from a base, and a list of the high bits that a few of them lack.
fn patched(rest: &mut &[u8], width: usize, count: usize, out: &mut Vec<i64>) -> io::Result<()> {
    let [third, fourth] = rest.array()?;
    let (base_bytes, patch_width) = (usize::from(third >> 5) + 1, usize::from(WIDTHS[usize::from(third & 31)]));
    let (base, sign) = (big_endian(rest.front(base_bytes)?), 1 << (8 * base_bytes - 1));
    let base = if base & sign == 0 { base as i64 } else { -((base ^ sign) as i64) };
    let start = out.len();
    unpack(rest, width, count, out, |distance| distance as i64)?;
    let malformed = || corrupt("a run of patched numbers is malformed");
    let entry_width = WIDTHS.iter().find(|entry| usize::from(**entry) > patch_width + usize::from(fourth >> 5));
    unpack(rest, usize::from(*entry_width.ok_or_else(malformed)?), usize::from(fourth & 31), out, |entry| {
        entry as i64
    })?;
    let ((values, patches), mut at) = (out[start..].split_at_mut(count), 0);
    for entry in patches.iter().map(|entry| *entry as u64) {
        at += (entry >> patch_width) as usize;
        let high = (entry & ((1 << patch_width) - 1)).unbounded_shl(width as u32);
        *values.get_mut(at).ok_or_else(malformed)? |= high as i64;
    }
    values.iter_mut().for_each(|value| *value = value.wrapping_add(base));
    out.truncate(start + count);
    Ok(())
}

#[inline(always)]
fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |value, byte| value << 8 | u64::from(*byte))
}

/// Numbers of `width` bits, the highest first.
#[inline(always)]
fn unpack(
    rest: &mut &[u8],
    width: usize,
    count: usize,
    out: &mut Vec<i64>,
    mut map: impl FnMut(u64) -> i64,
) -> io::Result<()> {
    let (all, end) = (*rest, out.len() + count);
    let bytes = rest.front((count * width).div_ceil(8))?;
    match width {
        2 => out.extend(bytes.iter().flat_map(|byte| [6, 4, 2, 0].map(|shift| map((byte >> shift & 3).into())))),
        4 => out.extend(bytes.iter().flat_map(|byte| [byte >> 4, byte & 15].map(|half| map(half.into())))),
        8 => out.extend(bytes.iter().map(|byte| map((*byte).into()))),
        16 => out.extend(bytes.as_chunks().0.iter().map(|bytes| map(u16::from_be_bytes(*bytes).into()))),
        32 => out.extend(bytes.as_chunks().0.iter().map(|bytes| map(u32::from_be_bytes(*bytes).into()))),
        _ => out.extend((0..count).map(|index| {
            let from = &all[index * width / 8..];
            let word = match from.first_chunk() {
                Some(word) => u64::from_be_bytes(*word),
                None => big_endian(from) << (64 - 8 * from.len()),
            };
            map(word << (index * width % 8) >> (64 - width))
        })),
    }
    out.truncate(end);
    Ok(())
}
