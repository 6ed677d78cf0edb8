//! Numbers and lengths as the binary formats spell them.
//!
//! Decoders fail with an `io::Error`, as the file below them does, and [`DataFile::failure`] adds the file's name.

use std::io;

use arrow::array::RecordBatch;
use skep_schemas::Error;

use crate::{Batches, DataFile};

/// The most that a block of rows can hold once it is decompressed.
pub const MAX_BLOCK_BYTES: usize = 1 << 30;

const HIGH_BITS: u64 = 0x8080_8080_8080_8080;

#[cold]
pub fn corrupt(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

#[cold]
pub fn cut_short() -> io::Error {
    corrupt("it is cut short, or a length in it is wrong")
}

/// A length or count that a file gives.
#[inline]
pub fn length(claimed: impl TryInto<usize>) -> io::Result<usize> {
    claimed.try_into().map_err(|_| corrupt("a length in it is negative"))
}

impl DataFile {
    pub(crate) fn failure(&self, format: &str, cause: io::Error) -> Error {
        match cause.downcast::<Error>() {
            Ok(error) => Error { message: format!("cannot read {}: {}", self.name, error.message), ..error },
            Err(cause) if matches!(cause.kind(), io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof) => {
                Error::data(format!("{} is not a readable {format} file: {cause}", self.name))
            }
            Err(cause) => self.unreadable(cause),
        }
    }

    /// The batches that `next` gives, up to its first failure.
    pub(crate) fn batches(
        &self,
        format: &'static str,
        mut next: impl FnMut() -> io::Result<Option<Vec<RecordBatch>>> + Send + 'static,
    ) -> Batches {
        let mut file = Some(self.clone());
        let runs = std::iter::from_fn(move || match file.as_ref().map(|_| next())? {
            Ok(batches) => Some(batches?.into_iter().map(Ok).collect()),
            Err(cause) => Some(vec![Err(file.take()?.failure(format, cause))]),
        });
        Box::new(runs.flatten())
    }
}

/// Takes values off the front of a slice.
pub trait Input<'a> {
    fn front(&mut self, count: usize) -> io::Result<&'a [u8]>;

    /// The next eight bytes, the lowest first, which stay where they are.
    fn window(&self) -> Option<u64>;

    /// A [`Self::varint`] that ends within the window. A loop of varying length would be mispredicted.
    #[inline(always)]
    fn short_varint(&mut self) -> Option<u64> {
        let window = self.window()?;
        let ends = Some(!window & HIGH_BITS).filter(|ends| *ends != 0)?;
        self.front(ends.trailing_zeros() as usize / 8 + 1).ok()?;
        let mut value = window & (ends ^ (ends - 1)) & !HIGH_BITS;
        value = value & 0x007F_007F_007F_007F | (value & 0x7F00_7F00_7F00_7F00) >> 1;
        value = value & 0x0000_3FFF_0000_3FFF | (value & 0x3FFF_0000_3FFF_0000) >> 2;
        Some(value & 0x0FFF_FFFF | (value >> 32) << 28)
    }

    /// How many bytes the next [`Self::varint`] has.
    #[inline(always)]
    fn varint_length(&self) -> io::Result<usize>
    where
        Self: Copy,
    {
        if let Some(ends @ 1..) = self.window().map(|window| !window & HIGH_BITS) {
            return Ok(ends.trailing_zeros() as usize / 8 + 1);
        }
        let (mut rest, mut count) = (*self, 1);
        while rest.byte()? >= 0x80 {
            count += 1;
        }
        Ok(count)
    }

    #[inline(always)]
    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        self.front(N)?.try_into().map_err(|_| cut_short())
    }

    #[inline(always)]
    fn byte(&mut self) -> io::Result<u8> {
        self.array().map(|[byte]| byte)
    }

    #[inline(always)]
    fn int(&mut self) -> io::Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    /// Seven bits a byte, the lowest first.
    #[inline(always)]
    fn varint(&mut self) -> io::Result<u64> {
        if let Some(short) = self.short_varint() {
            return Ok(short);
        }
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(corrupt("a number in it is too long"))
    }

    #[inline(always)]
    fn zigzag(&mut self) -> io::Result<i64> {
        self.varint().map(unzigzag)
    }

    /// Hadoop's form: a small number itself, or a byte for the sign and the length and then the number.
    #[inline(always)]
    fn vlong(&mut self) -> io::Result<i64> {
        let first = self.byte()? as i8;
        if first >= -112 {
            return Ok(first.into());
        }
        let (count, flip) = if first < -120 { (-120 - first, -1) } else { (-112 - first, 0) };
        Ok(self.front(count as usize)?.iter().fold(0, |value, byte| value << 8 | i64::from(*byte)) ^ flip)
    }
}

impl<'a> Input<'a> for &'a [u8] {
    #[inline(always)]
    fn front(&mut self, count: usize) -> io::Result<&'a [u8]> {
        let (front, rest) = self.split_at_checked(count).ok_or_else(cut_short)?;
        *self = rest;
        Ok(front)
    }

    #[inline(always)]
    fn window(&self) -> Option<u64> {
        self.first_chunk().map(|window| u64::from_le_bytes(*window))
    }
}

#[inline(always)]
pub fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

#[inline(always)]
pub fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

/// Appends the first `length` of `bytes`. Copying all and cutting back is quicker than a copy of varying length.
#[inline(always)]
pub fn put<const N: usize>(bytes: [u8; N], length: usize, out: &mut Vec<u8>) {
    let end = out.len() + length;
    out.extend_from_slice(&bytes);
    out.truncate(end);
}

#[inline(always)]
pub fn put_varint(mut number: u64, out: &mut Vec<u8>) {
    if number < 1 << 56 {
        // Spreads the bits with no loop, whose varying length would be mispredicted.
        let count = (70 - (number | 1).leading_zeros() as usize) / 7;
        number = number & 0xFFF_FFFF | (number & 0xFF_FFFF_F000_0000) << 4;
        number = number & 0x3FFF_0000_3FFF | (number & 0x0FFF_C000_0FFF_C000) << 2;
        number = number & 0x007F_007F_007F_007F | (number & 0x3F80_3F80_3F80_3F80) << 1;
        return put((number | HIGH_BITS & ((1 << (8 * count - 8)) - 1)).to_le_bytes(), count, out);
    }
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline(always)]
pub fn put_vlong(number: i64, out: &mut Vec<u8>) {
    if (-112..=127).contains(&number) {
        return out.push(number as u8);
    }
    let (size, first) = if number < 0 { (!number, -120) } else { (number, -112) };
    let count = 8 - size.leading_zeros() as usize / 8;
    out.push((first - count as i8) as u8);
    put((size << (64 - 8 * count)).to_be_bytes(), count, out);
}

/// A number in two's complement, the highest byte first. None if it needs more than 128 bits.
#[inline]
pub fn big_integer(bytes: &[u8]) -> Option<i128> {
    let sign = if *bytes.first()? >= 0x80 { 0xFF } else { 0 };
    let (padding, bytes) = bytes.split_at(bytes.len().saturating_sub(16));
    let value = bytes.iter().fold(i128::from(sign as i8), |value, byte| value << 8 | i128::from(*byte));
    (padding.iter().all(|byte| *byte == sign) && (value < 0) == (sign != 0)).then_some(value)
}

/// The bytes of `value` in that form, at the front, and how many they are.
#[inline]
pub fn big_integer_bytes(value: i128) -> ([u8; 16], usize) {
    let count = (136 - (value ^ value >> 127).leading_zeros() as usize) / 8;
    ((value << (128 - 8 * count)).to_be_bytes(), count)
}
