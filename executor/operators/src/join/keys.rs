//! Sets of a build side's keys: an exact one for integers, and the filter that a join hands to the scans below it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Date32Type, Int8Type, Int16Type, Int32Type, Int64Type};
use datafusion::error::Result;

use crate::groups::{ABSENT, hashes};

/// Integers get a bit each over their whole range, if that is no more than so many for each row, or small anyway.
const BITS_A_ROW: u64 = 512;
const FEW_BITS: u64 = 1 << 23;
/// A Bloom filter of more keys would miss the cache as often as the join does.
const MOST_HASHED: usize = 1 << 22;

fn integers(array: &ArrayRef) -> Option<ScalarBuffer<i64>> {
    macro_rules! widened {
        ($ty:ty) => {
            array.as_primitive::<$ty>().values().iter().map(|value| i64::from(*value)).collect()
        };
    }
    Some(match array.data_type() {
        DataType::Int64 => array.as_primitive::<Int64Type>().values().clone(),
        DataType::Int32 => widened!(Int32Type),
        DataType::Date32 => widened!(Date32Type),
        DataType::Int16 => widened!(Int16Type),
        DataType::Int8 => widened!(Int8Type),
        _ => return None,
    })
}

/// Calls `visit` with each value that is not NULL.
fn each(array: &ArrayRef, values: &[i64], mut visit: impl FnMut(i64)) {
    match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => nulls.valid_indices().for_each(|row| visit(values[row])),
        None => values.iter().copied().for_each(visit),
    }
}

fn range(array: &ArrayRef, values: &[i64]) -> (i64, i64) {
    let (mut least, mut most) = (i64::MAX, i64::MIN);
    each(array, values, |value| (least, most) = (least.min(value), most.max(value)));
    (least, most)
}

/// A key's number is how many lesser ones there are, so there are no collisions, and near keys lie near each other.
pub(crate) struct Integers {
    least: i64,
    /// Its bit is never set, and stands for all that is out of range.
    span: u64,
    bits: Vec<u64>,
    /// How many bits are set before each word.
    before: Vec<u32>,
    pub count: usize,
}

impl Integers {
    pub fn of(array: &ArrayRef) -> Option<Self> {
        let values = integers(array)?;
        let (least, most) = range(array, &values);
        let span = most
            .abs_diff(least)
            .checked_add(1)
            .filter(|span| *span <= FEW_BITS.max(BITS_A_ROW * values.len() as u64))?;
        let mut bits = vec![0u64; span as usize / 64 + 1];
        each(array, &values, |value| bits[value.abs_diff(least) as usize / 64] |= 1 << (value.abs_diff(least) % 64));
        let mut count = 0;
        let before = bits.iter().map(|word| (count, count += word.count_ones()).0).collect();
        Some(Self { least, span, bits, before, count: count as usize })
    }

    pub fn bytes(&self) -> usize {
        12 * self.bits.len()
    }

    #[inline(always)]
    fn offset(&self, value: i64) -> usize {
        (value.wrapping_sub(self.least) as u64).min(self.span) as usize
    }

    /// A NULL gets the number of whatever lies under it.
    pub fn find(&self, array: &ArrayRef) -> Vec<u32> {
        let values = integers(array).unwrap_or_default();
        let offsets = values.iter().map(|value| self.offset(*value));
        if self.count as u64 == self.span {
            return offsets.map(|at| if at < self.count { at as u32 } else { ABSENT }).collect();
        }
        let number = |at: usize| {
            let upto = self.bits[at / 64] << (63 - at % 64);
            let number = (self.before[at / 64] + upto.count_ones()).wrapping_sub(1);
            std::hint::select_unpredictable(upto >> 63 == 1, number, ABSENT)
        };
        offsets.map(number).collect()
    }
}

enum Members {
    Exact(Arc<Integers>),
    /// Each key sets three bits of one word.
    Bloom(Vec<u64>),
}

/// Passes every value that a join's build side has for a key, and few others. It never passes NULL.
pub(crate) struct KeyFilter {
    members: Members,
    /// For integers, the least and the greatest.
    pub range: Option<(i64, i64)>,
}

fn bloom_bits(hash: u64, words: usize) -> (usize, u64) {
    (
        (((hash >> 32) * words as u64) >> 32) as usize,
        1 << (hash >> 8 & 63) | 1 << (hash >> 14 & 63) | 1 << (hash >> 20 & 63),
    )
}

/// Integers hash alike whatever their width, since a scan can have a narrower type than the join.
fn key_hashes(array: &ArrayRef) -> Result<Vec<u64>> {
    let mix = |value: &i64| {
        (*value as u64 ^ (*value as u64) >> 32)
            .wrapping_mul(0x9E37_79B9_7F4A_7C15)
            .rotate_left(26)
            .wrapping_mul(0xD6E8_FEB8_6659_FD93)
    };
    integers(array)
        .map_or_else(|| hashes(std::slice::from_ref(array), array.len()), |values| Ok(values.iter().map(mix).collect()))
}

impl KeyFilter {
    pub fn exact(set: Arc<Integers>) -> Self {
        Self { range: Some((set.least, set.least.wrapping_add(set.span as i64 - 1))), members: Members::Exact(set) }
    }

    pub fn of(keys: &ArrayRef) -> Result<Option<Self>> {
        if let Some(set) = Integers::of(keys) {
            return Ok(Some(Self::exact(Arc::new(set))));
        }
        if keys.len() > MOST_HASHED {
            return Ok(None);
        }
        let mut words = vec![0; keys.len() / 4 + 64];
        for hash in key_hashes(keys)? {
            let (word, bits) = bloom_bits(hash, words.len());
            words[word] |= bits;
        }
        Ok(Some(Self { members: Members::Bloom(words), range: integers(keys).map(|values| range(keys, &values)) }))
    }

    pub fn passes(&self, array: &ArrayRef) -> Result<BooleanBuffer> {
        let passed = match (&self.members, integers(array)) {
            (Members::Exact(set), Some(values)) => pack(&values, |value| {
                let at = set.offset(value);
                set.bits[at / 64] >> (at % 64) & 1 == 1
            }),
            (Members::Exact(_), None) => BooleanBuffer::new_set(array.len()),
            (Members::Bloom(words), _) => pack(&key_hashes(array)?, |hash| {
                let (word, bits) = bloom_bits(hash, words.len());
                words[word] & bits == bits
            }),
        };
        Ok(array.logical_nulls().map_or_else(|| passed.clone(), |nulls| &passed & nulls.inner()))
    }
}

#[inline(always)]
pub(crate) fn pack<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> BooleanBuffer {
    let word =
        |some: &[T]| some.iter().enumerate().fold(0u64, |word, (bit, value)| word | u64::from(test(*value)) << bit);
    let (whole, rest) = values.as_chunks::<64>();
    let words = whole.iter().map(|some| word(some)).chain([word(rest)]);
    BooleanBuffer::new(Vec::from_iter(words).into(), 0, values.len())
}
