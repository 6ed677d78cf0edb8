//! Gathering each column's range, NULLs and distinct values while its rows pass by.

use std::hash::{BuildHasher, Hasher};

use arrow::array::{Array, ArrowPrimitiveType, AsArray, RecordBatch};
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

/// Runs `$body` with `$values` as an iterator over the array's values that are not NULL; with no NULLs, a plain slice's.
macro_rules! with_present {
    ($array:expr, |$values:ident| $body:expr) => {{
        let array = $array;
        let all = array.values();
        match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => {
                let $values = nulls.valid_indices().map(|row| all[row]);
                $body
            }
            None => {
                let $values = all.iter().copied();
                $body
            }
        }
    }};
}
pub(crate) use with_present;

impl ColumnSummary {
    pub fn add(&mut self, array: &dyn Array) {
        self.nulls += array.logical_null_count() as u64;
        self.add_values(array);
    }

    /// Takes in the values that are not NULL. A value that has been seen before changes nothing.
    pub fn add_values(&mut self, array: &dyn Array) {
        match array.data_type() {
            DataType::Boolean => self.integers(array.as_boolean().iter().flatten()),
            DataType::Int8 => self.integer_array::<Int8Type>(array),
            DataType::Int16 => self.integer_array::<Int16Type>(array),
            DataType::Int32 => self.integer_array::<Int32Type>(array),
            DataType::Int64 => self.integer_array::<Int64Type>(array),
            DataType::Date32 => self.integer_array::<Date32Type>(array),
            DataType::Decimal128(..) => self.integer_array::<Decimal128Type>(array),
            DataType::Float32 => self.floats(array.as_primitive::<Float32Type>().iter().flatten().map(f64::from)),
            DataType::Float64 => self.floats(array.as_primitive::<Float64Type>().iter().flatten()),
            DataType::Utf8View => self.texts(array.as_string_view().iter().flatten()),
            _ => {}
        }
    }

    pub fn range(&self) -> Option<&(Bound, Bound)> {
        self.range.as_ref().filter(|_| !self.unordered)
    }

    fn integer_array<T: ArrowPrimitiveType<Native: Ord + Into<i128>>>(&mut self, array: &dyn Array) {
        with_present!(array.as_primitive::<T>(), |values| self.integers(values));
    }

    fn integers<T: Copy + Ord + Into<i128>>(&mut self, values: impl Iterator<Item = T>) {
        let mut values = values.peekable();
        let Some(&first) = values.peek() else { return };
        let (low, high) = values.fold((first, first), |(low, high), value| {
            let wide: i128 = value.into();
            self.count(FixedState::default().hash_one(wide as u64 ^ ((wide >> 64) as u64).rotate_left(32)));
            (low.min(value), high.max(value))
        });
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

    fn texts<'a>(&mut self, values: impl Iterator<Item = &'a str>) {
        // With its first bytes as a number, most text is ordered with no call to compare it.
        let keyed = |text: &'a str| {
            let short = || text.bytes().enumerate().fold(0, |key, (at, byte)| key | u64::from(byte) << (56 - 8 * at));
            (text.as_bytes().first_chunk().map_or_else(short, |start| u64::from_be_bytes(*start)), text)
        };
        let mut values = values.map(keyed).peekable();
        let Some(&first) = values.peek() else { return };
        let ((_, low), (_, high)) = values.fold((first, first), |(low, high), value| {
            let mut hasher = FixedState::default().build_hasher();
            hasher.write(value.1.as_bytes());
            self.count(hasher.finish());
            if value < low { (value, high) } else { (low, high.max(value)) }
        });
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
        *register = (*register).max((hash | 1 << 55).trailing_zeros() as u8 + 1);
    }

    fn widen(&mut self, low: Bound, high: Bound) {
        self.range = Some(match self.range.take() {
            Some((least, most)) => (if low < least { low } else { least }, if high > most { high } else { most }),
            None => (low, high),
        });
    }

    fn merge(&mut self, other: ColumnSummary) {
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
