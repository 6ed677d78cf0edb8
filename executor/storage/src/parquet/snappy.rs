//! Snappy for pages, without Hadoop's framing.

use std::cell::RefCell;
use std::io;

use bytes::Bytes;
use snap::raw::{Encoder, max_compress_len};

use crate::wire::{put, put_varint};

const SAMPLE_BYTES: usize = 4 << 10;

/// The tag of a run of plain bytes whose length, less one, follows in four bytes.
const LONG_LITERAL: u8 = 63 << 2;

thread_local! {
    static SCRATCH: RefCell<(Encoder, Vec<u8>)> = RefCell::new((Encoder::new(), Vec::new()));
}

pub fn compress(page: &[u8]) -> io::Result<Bytes> {
    SCRATCH.with_borrow_mut(|(encoder, scratch)| {
        scratch.resize(scratch.len().max(max_compress_len(page.len())), 0);
        // Snappy is slowest, both ways, where it gains least: on numbers that share only a few bytes. A page whose
        // sample shrinks by less than a quarter is written as one literal, which costs a reader only a copy.
        let sample = page.get(page.len() / 2..).and_then(|half| half.get(..SAMPLE_BYTES));
        if let Some(sample) = sample
            && 4 * encoder.compress(sample, scratch)? > 3 * SAMPLE_BYTES
        {
            return Ok(begin(page, page.len()).into());
        }
        let length = encoder.compress(page, scratch)?;
        let compressed = Bytes::copy_from_slice(&scratch[..length]);
        scratch.truncate(1 << 20);
        scratch.shrink_to(1 << 20);
        Ok(compressed)
    })
}

/// The start of a compressed `page`: its length, and its first `plain` bytes as they are.
fn begin(page: &[u8], plain: usize) -> Vec<u8> {
    let mut out = Vec::with_capacity(page.len() + 32);
    put_varint(page.len() as u64, &mut out);
    out.push(LONG_LITERAL);
    out.extend((plain as u32 - 1).to_le_bytes());
    out.extend_from_slice(&page[..plain]);
    out
}

/// Compresses a page whose last `length` bytes are 64-bit integers, with no search for matches: each is its low bytes,
/// and a copy of the high bytes of the one before. Ids and times shrink so almost as they do by searching. None for
/// numbers that share too little.
pub fn compress_longs(page: &[u8], length: usize) -> Option<Bytes> {
    let (first, values) = page[page.len() - length..].as_chunks::<8>().0.split_first()?;
    let (mut out, mut previous) = (begin(page, page.len() - length + 8), u64::from_le_bytes(*first));
    let (start, mut rest) = (out.len(), values);
    while let [bytes, after @ ..] = rest {
        let value = u64::from_le_bytes(*bytes);
        let own = (71 - u64::from((value ^ previous).leading_zeros())) / 8;
        (previous, rest) = (value, after);
        match own {
            0 => {
                // One copy, from eight bytes back, makes up to eight repeats.
                let more = rest.iter().take(7).take_while(|next| *next == bytes).count();
                out.extend([(8 * more as u8 + 7) << 2 | 0b10, 8, 0]);
                rest = &rest[more..];
            }
            1..=4 => {
                let literal = (own - 1) << 2 | (value & ((1 << (8 * own)) - 1)) << 8;
                let copy = (4 - own) << 2 | 0b01 | 8 << 8;
                put((literal | copy << (8 * own + 8)).to_le_bytes(), own as usize + 3, &mut out);
            }
            _ => put((7 << 2 | u128::from(value) << 8).to_le_bytes(), 9, &mut out),
        }
    }
    (8 * (out.len() - start) <= 7 * length).then(|| Bytes::copy_from_slice(&out))
}
