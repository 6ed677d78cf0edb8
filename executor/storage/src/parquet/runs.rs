//! Reading the hybrid of run lengths and bit packing.

use std::cell::OnceCell;

use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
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

#[derive(Clone, Copy)]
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
    #[inline(always)]
    fn some(&mut self, most: usize) -> Result<(usize, Run)> {
        while self.left == 0 {
            let mut rest = self.bytes.get(self.next..).ok_or_else(cut_short)?;
            let header = rest.varint()?;
            let (count, start) = ((header >> 1).min(u32::MAX.into()) as usize, self.bytes.len() - rest.len());
            if header & 1 == 0 {
                rest.front(self.width.div_ceil(8))?;
                let value = code_at(&self.bytes, 8 * start, 8 * self.width.div_ceil(8));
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
        /// So many bits, shifted by up to seven, fit a word.
        const STEP: usize = 56;
        let (mut flags, mut done, mut open) = (Vec::new(), 0, 0u64);
        while done < rows {
            let (count, run) = self.some(rows - done)?;
            if count == rows && matches!(run, Run::Repeated(1)) {
                return Ok(None);
            }
            flags.resize(rows / 8 + 8, 0u8);
            for start in (0..count).step_by(STEP) {
                let (length, shift) = (STEP.min(count - start), done % 8);
                let bits = match run {
                    Run::Repeated(value) => u64::from(value != 0).wrapping_neg(),
                    Run::Packed(bit) => word_at(&self.bytes, bit + start),
                };
                // `open` has the bits of the byte that is not yet full.
                open |= (bits & ((1 << length) - 1)) << shift;
                flags[done / 8..][..8].copy_from_slice(&open.to_le_bytes());
                (open, done) = (open >> ((shift + length) & !7), done + length);
            }
        }
        Ok(Some(NullBuffer::new(BooleanBuffer::new(flags.into(), 0, rows))).filter(|nulls| nulls.null_count() > 0))
    }

    pub fn codes(&mut self, count: usize) -> Result<Codes> {
        let (mut runs, mut done) = (Vec::with_capacity(count / 8), 0);
        while done < count {
            let (length, run) = self.some(count - done)?;
            runs.push((length, run));
            done += length;
        }
        Ok(Codes { bytes: self.bytes.clone(), width: self.width, count, runs, all: OnceCell::new() })
    }
}

/// Some of a page's codes, which are unpacked only as they are asked for.
pub(super) struct Codes {
    bytes: Bytes,
    width: usize,
    pub count: usize,
    runs: Vec<(usize, Run)>,
    all: OnceCell<ScalarBuffer<u32>>,
}

impl Codes {
    fn all(&self) -> &ScalarBuffer<u32> {
        self.all.get_or_init(|| {
            let mut codes = Vec::with_capacity(self.count);
            for (count, run) in &self.runs {
                match run {
                    Run::Repeated(value) => codes.resize(codes.len() + count, *value),
                    Run::Packed(bit) => unpack(&self.bytes, *bit, self.width, *count, &mut codes),
                }
            }
            codes.into()
        })
    }

    /// Those at some places, which are in order, or all. Past the last, a code is 0.
    pub fn at(&self, places: Option<&[u32]>) -> ScalarBuffer<u32> {
        let Some(mut places) = places else { return self.all().clone() };
        if 4 * places.len() > self.count || self.all.get().is_some() {
            let all: &[u32] = self.all();
            return places.iter().map(|place| all.get(*place as usize).copied().unwrap_or(0)).collect();
        }
        let (wanted, mut codes, mut first) = (places.len(), Vec::with_capacity(places.len()), 0);
        for (count, run) in &self.runs {
            while let [place, rest @ ..] = places
                && (*place as usize) < first + count
            {
                codes.push(match run {
                    Run::Repeated(value) => *value,
                    Run::Packed(bit) => code_at(&self.bytes, bit + (*place as usize - first) * self.width, self.width),
                });
                places = rest;
            }
            first += count;
        }
        codes.resize(wanted, 0);
        codes.into()
    }
}

/// The 57 or more bits from that one on.
#[inline(always)]
fn word_at(bytes: &[u8], bit: usize) -> u64 {
    let rest = &bytes[bit / 8..];
    let last = || rest.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte));
    rest.first_chunk().map_or_else(last, |word| u64::from_le_bytes(*word)) >> (bit % 8)
}

#[inline(always)]
fn code_at(bytes: &[u8], bit: usize, width: usize) -> u32 {
    (word_at(bytes, bit) & ((1 << width) - 1)) as u32
}

fn unpack(bytes: &[u8], mut bit: usize, width: usize, mut count: usize, out: &mut Vec<u32>) {
    let one = |bit: usize| code_at(bytes, bit, width);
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
