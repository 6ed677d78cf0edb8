//! Finds a byte in a short text. It is inlined, since at these lengths a call to `memchr` costs more than the search.

use wide::u8x16;

/// Where the first byte from `start` on is that is one of `wanted`.
#[inline(always)]
pub(crate) fn find_any<const N: usize>(bytes: &[u8], start: usize, wanted: [u8; N]) -> Option<usize> {
    find(bytes, start, |block| {
        wanted.iter().fold(u8x16::splat(0), |any, byte| any | block.simd_eq(u8x16::splat(*byte)))
    })
}

/// Where the first byte from `start` on is that is not a digit.
#[inline(always)]
pub(crate) fn find_non_digit(bytes: &[u8], start: usize) -> Option<usize> {
    find(bytes, start, |block| (block - u8x16::splat(b'0')).simd_gt(u8x16::splat(9)))
}

#[inline(always)]
fn find(bytes: &[u8], mut at: usize, test: impl Fn(u8x16) -> u8x16) -> Option<usize> {
    let hits = |block: [u8; 16]| test(block.into()).to_bitmask();
    while let Some(block) = bytes.get(at..)?.first_chunk() {
        match hits(*block) {
            0 => at += 16,
            hits => return Some(at + hits.trailing_zeros() as usize),
        }
    }
    // The last block overlaps what has been searched already.
    let rest = &bytes[at..];
    let hits = match bytes.last_chunk() {
        Some(block) => hits(*block) >> (16 - rest.len()),
        None => hits(load(rest).to_le_bytes()),
    };
    Some(at + hits.trailing_zeros() as usize).filter(|found| *found < bytes.len())
}

/// Up to 16 bytes as a number, first byte lowest: two overlapping loads instead of a copy of variable length.
#[inline(always)]
pub(crate) fn load(bytes: &[u8]) -> u128 {
    let length = bytes.len();
    if let (Some(head), Some(tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u128::from(u64::from_le_bytes(*head)) | u128::from(u64::from_le_bytes(*tail)) << (8 * (length - 8))
    } else if let (Some(head), Some(tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
        (u64::from(u32::from_le_bytes(*head)) | u64::from(u32::from_le_bytes(*tail)) << (8 * (length - 4))).into()
    } else if let (Some(first), Some(last)) = (bytes.first(), bytes.last()) {
        (u32::from(*first)
            | u32::from(bytes[length / 2]) << (8 * (length / 2))
            | u32::from(*last) << (8 * (length - 1)))
            .into()
    } else {
        0
    }
}
