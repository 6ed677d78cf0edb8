//! Parquet's hybrid of run lengths and bit packing, in which levels and dictionary indexes are written.

use crate::wire::{put, put_varint};

/// Values are looked at in blocks of this many. Shorter runs are packed, which readers decode faster.
const BLOCK: usize = 64;

/// The bits that hold any number up to `largest`.
pub fn bit_width(largest: usize) -> usize {
    (usize::BITS - largest.leading_zeros()) as usize
}

/// `width` is from 1 to 16.
pub fn encode<T: Copy + Eq + Into<u16>>(values: &[T], width: usize, out: &mut Vec<u8>) {
    let uniform = |block: &[T], value: T| block.iter().fold(true, |same, other| same & (*other == value));
    let mut rest = values;
    while let Some(&first) = rest.first() {
        let run: usize = rest.chunks(BLOCK).take_while(|block| uniform(block, first)).map(<[T]>::len).sum();
        if run > 0 {
            put_varint((run << 1) as u64, out);
            out.extend(&first.into().to_le_bytes()[..width.div_ceil(8)]);
            rest = &rest[run..];
            continue;
        }
        let mixed: usize = rest.chunks(BLOCK).take_while(|block| !uniform(block, block[0])).map(<[T]>::len).sum();
        put_varint((mixed.div_ceil(8) << 1 | 1) as u64, out);
        pack(&rest[..mixed], width, out);
        rest = &rest[mixed..];
    }
}

/// Eight values take `width` bytes; the last group is filled with zeros.
pub fn pack<T: Copy + Into<u16>>(values: &[T], width: usize, out: &mut Vec<u8>) {
    let half = |values: &[T]| values.iter().rev().fold(0_u64, |bits, value| bits << width | u64::from((*value).into()));
    let mut eight = |low: &[T], high: &[T]| {
        put((u128::from(half(low)) | u128::from(half(high)) << (4 * width)).to_le_bytes(), width, out);
    };
    let (groups, rest) = values.as_chunks::<8>();
    groups.iter().for_each(|group| eight(&group[..4], &group[4..]));
    if !rest.is_empty() {
        let (low, high) = rest.split_at(rest.len().min(4));
        eight(low, high);
    }
}
