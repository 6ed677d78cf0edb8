//! Gathering each column's range, NULLs and distinct values while its rows pass by.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hasher};

use arrow::array::{Array, ArrowPrimitiveType, AsArray, RecordBatch, StringViewArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use foldhash::quality::FixedState;
use skep_schemas::statistics::{Bound, ColumnStatistics, FileStatistics};

/// A HyperLogLog sketch of this size is off by about 6.5%.
const REGISTERS: usize = 256;

/// Longer text is cut in a range.
const BOUND_BYTES: usize = 64;

#[derive(Clone)]
pub(crate) struct Summary {
    pub rows: u64,
    pub columns: Vec<ColumnSummary>,
}

impl Summary {
    pub fn new(columns: usize) -> Self {
        Self { rows: 0, columns: vec![ColumnSummary::default(); columns] }
    }

    pub fn add(&mut self, batch: &RecordBatch) {
        self.rows += batch.num_rows() as u64;
        self.columns.iter_mut().zip(batch.columns()).for_each(|(summary, array)| summary.add(array));
    }

    pub fn merge(&mut self, other: Summary) {
        self.rows += other.rows;
        self.columns.iter_mut().zip(other.columns).for_each(|(ours, theirs)| ours.merge(theirs));
    }

    pub fn finish(self, layout: u64) -> FileStatistics {
        FileStatistics {
            layout,
            rows: self.rows,
            filters: Vec::new(),
            columns: self.columns.into_iter().map(ColumnSummary::finish).collect(),
        }
    }
}

#[derive(Clone)]
pub(crate) struct ColumnSummary {
    pub nulls: u64,
    range: Option<(Bound, Bound)>,
    /// A NaN has no place in a range.
    unordered: bool,
    registers: [u8; REGISTERS],
}

impl Default for ColumnSummary {
    fn default() -> Self {
        Self { nulls: 0, range: None, unordered: false, registers: [0; REGISTERS] }
    }
}

/// The array's values that are not NULL, as one slice, so that loops over them have no test.
pub(crate) fn present<'a, T: Copy>(values: &'a [T], nulls: Option<&NullBuffer>) -> Cow<'a, [T]> {
    match nulls.filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => {
            let mut kept = Vec::with_capacity(values.len() - nulls.null_count());
            nulls.valid_slices().for_each(|(start, end)| kept.extend_from_slice(&values[start..end]));
            Cow::Owned(kept)
        }
        None => Cow::Borrowed(values),
    }
}

impl ColumnSummary {
    pub fn add(&mut self, array: &dyn Array) {
        self.nulls += array.logical_null_count() as u64;
        self.add_values(array);
    }

    /// Takes in the values that are not NULL. A value that has been seen before changes nothing.
    pub fn add_values(&mut self, array: &dyn Array) {
        match array.data_type() {
            DataType::Boolean => self.integers(&array.as_boolean().iter().flatten().collect::<Vec<_>>()),
            DataType::Int8 => self.integer_array::<Int8Type>(array),
            DataType::Int16 => self.integer_array::<Int16Type>(array),
            DataType::Int32 => self.integer_array::<Int32Type>(array),
            DataType::Int64 => self.integer_array::<Int64Type>(array),
            DataType::Date32 => self.integer_array::<Date32Type>(array),
            DataType::Decimal128(..) => self.integer_array::<Decimal128Type>(array),
            DataType::Float32 => self.floats(array.as_primitive::<Float32Type>().iter().flatten().map(f64::from)),
            DataType::Float64 => self.floats(array.as_primitive::<Float64Type>().iter().flatten()),
            DataType::Utf8View => self.texts(array.as_string_view()),
            _ => {}
        }
    }

    pub fn range(&self) -> Option<&(Bound, Bound)> {
        self.range.as_ref().filter(|_| !self.unordered)
    }

    fn integer_array<T: ArrowPrimitiveType<Native: Ord + Into<i128>>>(&mut self, array: &dyn Array) {
        self.integers(&present(array.as_primitive::<T>().values(), array.nulls()));
    }

    fn integers<T: Copy + Ord + Into<i128>>(&mut self, values: &[T]) {
        let Some(&first) = values.first() else { return };
        let (mut low, mut high) = (first, first);
        for &value in values {
            let wide: i128 = value.into();
            self.count(FixedState::default().hash_one(wide as u64 ^ ((wide >> 64) as u64).rotate_left(32)));
            (low, high) = (low.min(value), high.max(value));
        }
        self.widen(Bound::Integer(low.into()), Bound::Integer(high.into()));
    }

    fn floats(&mut self, values: impl Iterator<Item = f64>) {
        let (low, high) = values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| {
            self.count(FixedState::default().hash_one(value.to_bits()));
            self.unordered |= value.is_nan();
            (low.min(value), high.max(value))
        });
        if low <= high {
            // The range holds both zeros if it holds one.
            let (low, high) = (if low == 0.0 { -0.0 } else { low }, if high == 0.0 { 0.0 } else { high });
            self.widen(Bound::Float(low), Bound::Float(high));
        }
    }

    fn texts(&mut self, array: &StringViewArray) {
        // Each bound is its row, and its first twelve bytes as a number, which order most text with no call.
        let (mut low, mut high) = (None::<(u128, usize)>, None::<(u128, usize)>);
        let nulls = array.nulls();
        for (row, &view) in array.views().iter().enumerate() {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                continue;
            }
            let key = if view as u32 <= 12 {
                self.count(FixedState::default().hash_one(view));
                (view >> 32).swap_bytes()
            } else {
                let (text, mut hasher, mut start) =
                    (array.value(row).as_bytes(), FixedState::default().build_hasher(), [0; 16]);
                hasher.write(text);
                self.count(hasher.finish());
                start[..12].copy_from_slice(&text[..12]);
                u128::from_be_bytes(start)
            };
            if low.is_none_or(|(least, at)| key < least || (key == least && array.value(row) < array.value(at))) {
                low = Some((key, row));
            }
            if high.is_none_or(|(most, at)| key > most || (key == most && array.value(row) > array.value(at))) {
                high = Some((key, row));
            }
        }
        let (Some((_, low)), Some((_, high))) = (low, high) else { return };
        let (low, high) = (array.value(low), array.value(high));
        let mut ceiling = high[..high.floor_char_boundary(BOUND_BYTES)].to_owned();
        if let Some(next) = high[ceiling.len()..].chars().next() {
            ceiling.push(char::MAX);
            self.unordered |= next == char::MAX;
        }
        self.widen(Bound::Text(low[..low.floor_char_boundary(BOUND_BYTES)].to_owned()), Bound::Text(ceiling));
    }

    #[inline]
    fn count(&mut self, hash: u64) {
        let register = &mut self.registers[(hash >> 56) as usize];
        // Seldom true once a few thousand values have passed.
        if hash & ((1 << *register) - 1) == 0 {
            *register = (hash | 1 << 55).trailing_zeros() as u8 + 1;
        }
    }

    fn widen(&mut self, low: Bound, high: Bound) {
        self.range = Some(match self.range.take() {
            Some((least, most)) => (if low < least { low } else { least }, if high > most { high } else { most }),
            None => (low, high),
        });
    }

    pub fn merge(&mut self, other: ColumnSummary) {
        self.nulls += other.nulls;
        self.unordered |= other.unordered;
        self.registers.iter_mut().zip(other.registers).for_each(|(ours, theirs)| *ours = theirs.max(*ours));
        if let Some((low, high)) = other.range {
            self.widen(low, high);
        }
    }

    fn finish(self) -> ColumnStatistics {
        let counted = self.registers.iter().any(|register| *register > 0);
        let distinct = if counted { self.registers.to_vec() } else { Vec::new() };
        ColumnStatistics { nulls: self.nulls, range: self.range().cloned(), distinct }
    }
}

/// The number of distinct values in the files whose sketches these are, if any of them has one.
pub fn estimate_distinct(sketches: &[&[u8]]) -> Option<u64> {
    let mut sketches = sketches.iter().filter(|sketch| sketch.len() == REGISTERS);
    let mut registers = sketches.next()?.to_vec();
    for sketch in sketches {
        registers.iter_mut().zip(*sketch).for_each(|(ours, theirs)| *ours = *theirs.max(ours));
    }
    let size = REGISTERS as f64;
    let sum: f64 = registers.iter().map(|rank| 0.5_f64.powi(i32::from(*rank))).sum();
    let estimate = 0.7213 / (1.0 + 1.079 / size) * size * size / sum;
    let empty = registers.iter().filter(|rank| **rank == 0).count() as f64;
    // For few values, the share of untouched registers says more.
    let estimate = if estimate <= 2.5 * size && empty > 0.0 { size * (size / empty).ln() } else { estimate };
    Some(estimate.round() as u64)
}
