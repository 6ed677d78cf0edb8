//! Run-length coding a column's streams, and compressing them in chunks.
//!
//! No run crosses the start of a group of rows, so an index entry never has to say how much of a run to pass over.

use std::io;

use arrow::array::BooleanBufferBuilder;
use orc_rust::proto::stream::Kind;

use crate::codec::Codec;
use crate::orc::WIDTHS;
use crate::wire::{put, put_varint, zigzag};

const LONGEST_RUN: usize = 512;

/// A chunk is stored plain if a sample of this size does not shrink by a quarter.
const SAMPLE_BYTES: usize = 4 << 10;

/// A stream before it is compressed.
#[derive(Default)]
pub struct Stream {
    pub bytes: Vec<u8>,
    /// Where each group of rows starts.
    pub marks: Vec<usize>,
}

/// A finished stream. `beyond` has, for each group, the numbers that its position needs after its place in the bytes.
pub struct Finished {
    pub kind: Kind,
    pub stream: Stream,
    pub beyond: Vec<Vec<u64>>,
}

impl Stream {
    pub fn mark(&mut self) {
        self.marks.push(self.bytes.len());
    }

    pub fn of_plain(self, kind: Kind) -> Finished {
        Finished { kind, beyond: vec![Vec::new(); self.marks.len()], stream: self }
    }

    pub fn of_runs(self, kind: Kind) -> Finished {
        Finished { kind, beyond: vec![vec![0]; self.marks.len()], stream: self }
    }

    pub fn put_bytes(&mut self, mut rest: &[u8]) {
        while let Some(&first) = rest.first() {
            let repeats = rest.iter().take(130).take_while(|byte| **byte == first).count();
            if repeats >= 3 {
                self.bytes.extend([repeats as u8 - 3, first]);
                rest = &rest[repeats..];
                continue;
            }
            let next_run = rest.windows(3).take(128).position(|three| three[0] == three[1] && three[1] == three[2]);
            let (literals, after) = rest.split_at(next_run.unwrap_or(rest.len().min(128)));
            self.bytes.push((literals.len() as u8).wrapping_neg());
            self.bytes.extend_from_slice(literals);
            rest = after;
        }
    }

    pub fn put_integers<const SIGNED: bool>(&mut self, values: impl IntoIterator<Item = i64>) {
        let (mut values, mut run) = (values.into_iter(), [0; LONGEST_RUN]);
        loop {
            match run.iter_mut().zip(&mut values).map(|(place, value)| *place = value).count() {
                0 => return,
                count => put_run::<SIGNED>(&run[..count], &mut self.bytes),
            }
        }
    }
}

/// One run for all of `values`: their steps if they only rise or only fall, and otherwise themselves. Shorter repeats
/// are left to the codec.
fn put_run<const SIGNED: bool>(values: &[i64], out: &mut Vec<u8>) {
    let stored = |value: i64| if SIGNED { zigzag(value) } else { value as u64 };
    let bits = values.iter().fold(0, |bits, value| bits | stored(*value));
    let header = |kind: u8, code: u8, out: &mut Vec<u8>| {
        out.extend((u16::from(kind) << 14 | u16::from(code) << 9 | (values.len() - 1) as u16).to_be_bytes());
    };
    // Steps between such numbers cannot overflow.
    if let ([first, second, _, ..], true) = (values, bits < 1 << 62) {
        let (step, sign) = (second - first, if second < first { -1 } else { 0 });
        let sizes = || values[1..].iter().zip(&values[2..]).map(|(before, value)| ((value - before) ^ sign) - sign);
        // A step the other way has a negative size. Most runs show one at once.
        if sizes().take(8).all(|size| size >= 0) {
            let (any, uneven) = sizes().fold((0, 0), |(any, uneven), size| (any | size, uneven | size ^ step.abs()));
            // The code of one bit stands for even steps.
            let (code, width) = if uneven == 0 { (0, 0) } else { aligned(any as u64 | 2) };
            if width < aligned(bits).1 {
                header(3, code, out);
                put_varint(stored(*first), out);
                put_varint(zigzag(step), out);
                return pack(sizes().map(|size| size as u64), width, out);
            }
        }
    }
    let (code, width) = aligned(bits);
    header(1, code, out);
    pack(values.iter().map(|value| stored(*value)), width, out);
}

/// The code and the width for numbers with these bits. Widths that keep to bytes are quicker, and compress better.
fn aligned(bits: u64) -> (u8, usize) {
    let width = match 64 - bits.leading_zeros() as usize {
        width @ ..8 => width.next_power_of_two(),
        width => width.next_multiple_of(8),
    };
    (WIDTHS.partition_point(|known| usize::from(*known) < width) as u8, width)
}

#[inline(always)]
fn pack(values: impl ExactSizeIterator<Item = u64>, width: usize, out: &mut Vec<u8>) {
    match width {
        0 => {}
        1..8 => {
            let (mut word, mut used) = (0_u64, 0);
            for value in values {
                (word, used) = (word << width | value, used + width);
                if used == 64 {
                    out.extend(word.to_be_bytes());
                    used = 0;
                }
            }
            put(word.unbounded_shl(64 - used as u32).to_be_bytes(), used.div_ceil(8), out);
        }
        8 => out.extend(values.map(|value| value as u8)),
        16 => out.extend(values.flat_map(|value| (value as u16).to_be_bytes())),
        32 => out.extend(values.flat_map(|value| (value as u32).to_be_bytes())),
        _ => values.for_each(|value| put((value << (64 - width)).to_be_bytes(), width / 8, out)),
    }
}

/// Booleans, which are held until the stripe ends, since a group can start within a byte.
pub struct Bits {
    pub bits: BooleanBufferBuilder,
    marks: Vec<usize>,
}

impl Default for Bits {
    fn default() -> Self {
        Self { bits: BooleanBufferBuilder::new(0), marks: Vec::new() }
    }
}

impl Bits {
    pub fn mark(&mut self) {
        self.marks.push(self.bits.len());
    }

    pub fn finish(self, kind: Kind) -> Finished {
        let bytes: Vec<u8> = self.bits.as_slice().iter().map(|byte| byte.reverse_bits()).collect();
        let mut stream = Stream::default();
        for (group, start) in self.marks.iter().enumerate() {
            stream.mark();
            stream.put_bytes(&bytes[start / 8..self.marks.get(group + 1).map_or(bytes.len(), |end| end / 8)]);
        }
        Finished { kind, stream, beyond: self.marks.iter().map(|start| vec![0, *start as u64 % 8]).collect() }
    }
}

#[derive(Clone, Copy)]
pub struct Compression {
    pub codec: Option<Codec>,
    pub chunk_bytes: usize,
}

impl Compression {
    /// Appends `plain`, and gives where each of its chunks starts, and then where the last ends.
    pub fn compress(self, plain: &[u8], out: &mut Vec<u8>) -> io::Result<Vec<u64>> {
        let Some(codec) = self.codec else {
            out.extend_from_slice(plain);
            return Ok(Vec::new());
        };
        let (first, mut starts) = (out.len(), vec![0]);
        for chunk in plain.chunks(self.chunk_bytes) {
            let body = out.len() + 3;
            out.resize(body, 0);
            // A codec is slowest, both ways, where it gains least.
            let sample = chunk[chunk.len() / 2..].get(..SAMPLE_BYTES).filter(|_| chunk.len() >= 8 * SAMPLE_BYTES);
            sample.iter().try_for_each(|sample| codec.compress_block(sample, out))?;
            let mut is_plain = 4 * (out.len() - body) > 3 * SAMPLE_BYTES;
            if !is_plain {
                out.truncate(body);
                codec.compress_block(chunk, out)?;
                is_plain = out.len() - body >= chunk.len();
            }
            if is_plain {
                out.truncate(body);
                out.extend_from_slice(chunk);
            }
            let header = ((out.len() - body) as u32) << 1 | u32::from(is_plain);
            out[body - 3..body].copy_from_slice(&header.to_le_bytes()[..3]);
            starts.push((out.len() - first) as u64);
        }
        Ok(starts)
    }

    /// The position of a stream's plain byte, given where its chunks start.
    pub fn position(self, mark: usize, starts: &[u64]) -> Vec<u64> {
        match starts.get(mark / self.chunk_bytes) {
            Some(start) => vec![*start, (mark % self.chunk_bytes) as u64],
            None => vec![mark as u64],
        }
    }
}
