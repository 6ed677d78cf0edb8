//! Reading the hybrid of run lengths and bit packing.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::NullBuffer;
use bytes::Bytes;
use parquet::errors::{ParquetError, Result};

use crate::wire::Input;

pub(super) fn cut_short() -> ParquetError {
    ParquetError::EOF("a page has fewer values than it says".to_owned())
}

pub(super) struct Runs {
    bytes: Bytes,
    width: usize,
    /// Where the next run starts.
    next: usize,
    /// How many values the present run still has.
    left: usize,
    run: Run,
}

enum Run {
    Repeated(u32),
    /// From this bit on.
    Packed(usize),
}

impl Runs {
    pub fn new(bytes: Bytes, width: u8) -> Result<Self> {
        if width > 32 {
            return Err(ParquetError::General(format!("a dictionary's codes have {width} bits")));
        }
        Ok(Self { bytes, width: width.into(), next: 0, left: 0, run: Run::Repeated(0) })
    }

    /// Up to `most` values of one run.
    fn some(&mut self, most: usize) -> Result<(usize, Run)> {
        while self.left == 0 {
            let mut rest = self.bytes.get(self.next..).ok_or_else(cut_short)?;
            let header = rest.varint()?;
            let (count, start) = ((header >> 1).min(u32::MAX.into()) as usize, self.bytes.len() - rest.len());
            if header & 1 == 0 {
                let value = rest
                    .front(self.width.div_ceil(8))?
                    .iter()
                    .rev()
                    .fold(0, |value, byte| value << 8 | u32::from(*byte));
                (self.left, self.run, self.next) = (count, Run::Repeated(value), start + self.width.div_ceil(8));
            } else {
                // Some writers leave out the padding of the last group.
                self.left = (8 * count).min((8 * rest.len()).checked_div(self.width).unwrap_or(usize::MAX));
                self.run = if self.width == 0 { Run::Repeated(0) } else { Run::Packed(8 * start) };
                self.next = start + count * self.width;
            }
        }
        let count = self.left.min(most);
        self.left -= count;
        Ok(match &mut self.run {
            Run::Repeated(value) => (count, Run::Repeated(*value)),
            Run::Packed(bit) => (count, Run::Packed(std::mem::replace(bit, *bit + count * self.width))),
        })
    }

    /// Definition levels of one bit. None if no value is NULL.
    pub fn nulls(&mut self, rows: usize) -> Result<Option<NullBuffer>> {
        let mut present = BooleanBufferBuilder::new(0);
        while present.len() < rows {
            match self.some(rows - present.len())? {
                (count, Run::Repeated(1)) if count == rows => return Ok(None),
                (count, Run::Repeated(value)) => present.append_n(count, value != 0),
                (count, Run::Packed(bit)) => present.append_packed_range(bit..bit + count, &self.bytes),
            }
        }
        Ok(Some(NullBuffer::new(present.finish())).filter(|nulls| nulls.null_count() > 0))
    }

    pub fn codes(&mut self, count: usize) -> Result<Vec<u32>> {
        let mut codes = Vec::with_capacity(count);
        while codes.len() < count {
            match self.some(count - codes.len())? {
                (count, Run::Repeated(value)) => codes.resize(codes.len() + count, value),
                (count, Run::Packed(bit)) => unpack(&self.bytes, bit, self.width, count, &mut codes),
            }
        }
        Ok(codes)
    }

    pub fn skip(&mut self, mut count: usize) -> Result<()> {
        while count > 0 {
            count -= self.some(count)?.0;
        }
        Ok(())
    }
}

fn unpack(bytes: &[u8], mut bit: usize, width: usize, mut count: usize, out: &mut Vec<u32>) {
    let one = |bit: usize| {
        let rest = &bytes[bit / 8..];
        let word = rest.first_chunk().map_or_else(
            || rest.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)),
            |it| u64::from_le_bytes(*it),
        );
        (word >> (bit % 8) & ((1 << width) - 1)) as u32
    };
    while count > 0 && !bit.is_multiple_of(8) {
        out.push(one(bit));
        (bit, count) = (bit + width, count - 1);
    }
    let rest = &bytes[bit / 8..];
    let groups = (count / 8).min(rest.len().saturating_sub(8) / width);
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                $($width => (unpack_groups::<$width>(rest, groups, out), 8 * groups).1,)*
                _ => 0,
            }
        };
    }
    let done = by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20);
    out.extend((done..count).map(|index| one(bit + index * width)));
}

/// Eight values take `WIDTH` bytes, and eight more bytes follow the last group.
fn unpack_groups<const WIDTH: usize>(bytes: &[u8], groups: usize, out: &mut Vec<u32>) {
    out.extend((0..groups).flat_map(|group| {
        let window = &bytes[group * WIDTH..][..WIDTH + 8];
        std::array::from_fn::<u32, 8, _>(|index| {
            let word = window[index * WIDTH / 8..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
            (word >> (index * WIDTH % 8)) as u32 & ((1 << WIDTH) - 1)
        })
    }));
}
