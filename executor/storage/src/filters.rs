//! An index's Bloom filters, which tell that a file does not hold a value.
//!
//! A filter is blocks of eight 32-bit words. A value chooses a block, and one bit in each of its words. Filters are
//! stored, so neither this nor the hashes may change.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, Int64Type};
use skep_schemas::statistics::{Bound, FileStatistics, Filter};
use skep_schemas::{HiveType, Result};

use crate::split::internal;
use crate::statistics::present;
use crate::{DataFile, Layout, estimate_distinct};

const WORDS: usize = 8;

/// With 16 bits for each, about one absent value in 800 passes.
const VALUES_IN_BLOCK: u64 = 16;
const MOST_BLOCKS: u64 = 1 << 19;

/// The finaliser of SplitMix64.
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ bits >> 31
}

fn hash_integer(value: i128) -> u64 {
    mix(mix(!(value >> 64) as u64) ^ value as u64)
}

fn hash_text(text: &str) -> u64 {
    let (words, rest) = text.as_bytes().as_chunks();
    let last = rest.iter().fold(1, |word, byte| word << 8 | u64::from(*byte));
    words
        .iter()
        .map(|word| u64::from_le_bytes(*word))
        .chain([last])
        .fold(text.len() as u64, |hash, word| mix(mix(hash) ^ word))
}

/// Each of a value's words, and its bit there.
fn places(hash: u64, blocks: usize) -> [(usize, u32); WORDS] {
    let (block, bits) = ((((hash >> 32) * blocks as u64) >> 32) as usize, mix(hash));
    std::array::from_fn(|word| (block * WORDS + word, 1 << (bits >> (5 * word) & 31)))
}

pub fn may_contain(filter: &Filter, value: &Bound) -> bool {
    let hash = match value {
        Bound::Integer(value) => hash_integer(*value),
        Bound::Text(text) => hash_text(text),
        Bound::Float(_) => return true,
    };
    let words = filter.bits.as_chunks().0;
    let is_set = |(word, bit): (usize, u32)| words.get(word).is_none_or(|word| u32::from_le_bytes(*word) & bit != 0);
    places(hash, words.len() / WORDS).into_iter().all(is_set)
}

/// Whether equal values of the type are equal bit for bit, which those of FLOAT are not.
pub fn has_filter(ty: &HiveType) -> bool {
    ty.is_integer() || ty.is_text() || matches!(ty, HiveType::Decimal(..) | HiveType::Date | HiveType::Timestamp)
}

fn each_hash(array: &ArrayRef, add: impl Fn(u64)) -> Result<()> {
    match array.data_type() {
        DataType::Utf8View => array.as_string_view().iter().flatten().map(hash_text).for_each(add),
        DataType::Decimal128(..) => {
            let values = present(array.as_primitive::<Decimal128Type>().values(), array.nulls());
            values.iter().for_each(|value| add(hash_integer(*value)));
        }
        _ => {
            let longs = arrow::compute::cast(array, &DataType::Int64).map_err(internal)?;
            let values = present(longs.as_primitive::<Int64Type>().values(), longs.nulls());
            values.iter().for_each(|value| add(hash_integer((*value).into())));
        }
    }
    Ok(())
}

impl Layout {
    /// Gives a file's statistics filters for just these columns. They are made from what a reader sees in the file.
    pub fn index(&self, file: &DataFile, columns: &[usize], statistics: &mut FileStatistics) -> Result<()> {
        statistics.filters.retain(|filter| columns.contains(&filter.column));
        let is_missing = |column: &usize| statistics.filters.iter().all(|filter| filter.column != *column);
        let missing: Vec<usize> = columns.iter().copied().filter(is_missing).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let empty = |column: &usize| {
            let distinct = statistics.columns.get(*column).and_then(|known| estimate_distinct(&[&known.distinct]));
            let blocks = distinct.unwrap_or(0).div_ceil(VALUES_IN_BLOCK).clamp(1, MOST_BLOCKS);
            std::iter::repeat_with(AtomicU32::default).take(WORDS * blocks as usize).collect::<Vec<_>>()
        };
        let filters: Vec<_> = missing.iter().map(empty).collect();
        let add = |words: &[AtomicU32], hash: u64| {
            for (word, bit) in places(hash, words.len() / WORDS) {
                if words[word].load(Ordering::Relaxed) & bit == 0 {
                    words[word].fetch_or(bit, Ordering::Relaxed);
                }
            }
        };
        self.each_split(file, |split| {
            self.read(split, &missing, &[], &Arc::default())?.try_for_each(|batch| {
                batch?
                    .columns()
                    .iter()
                    .zip(&filters)
                    .try_for_each(|(array, words)| each_hash(array, |hash| add(words, hash)))
            })
        })?;
        statistics.filters.extend(missing.into_iter().zip(filters).map(|(column, words)| Filter {
            column,
            bits: words.into_iter().flat_map(|word| word.into_inner().to_le_bytes()).collect(),
        }));
        Ok(())
    }
}
