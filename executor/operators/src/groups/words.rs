//! Keys as machine words, which are equal where the keys are.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use arrow::row::{RowConverter, SortField};
use datafusion::error::Result;

use super::texts::{Lookup, Recent};

/// Where a column lies in a key.
struct Place {
    word: usize,
    shift: u32,
    bits: u32,
    /// For a type that is coded as the bytes of Arrow's row format.
    converter: Option<RowConverter>,
}

pub(super) struct Coder {
    places: Vec<Place>,
    value_words: usize,
    /// The words that flag NULLs come last, and only once there has been one.
    has_nulls: bool,
}

impl Coder {
    pub fn new<'a>(types: impl Iterator<Item = &'a DataType>) -> Result<Self> {
        use DataType::*;
        let (mut places, mut value_words, mut half_used) = (Vec::new(), 0, None);
        for ty in types {
            let (bits, converter) = match ty {
                Null | Boolean | Int8 | Int16 | Int32 | Date32 => (32, None),
                Int64 | Float32 | Float64 | Decimal128(..=18, _) | Utf8View | BinaryView => (64, None),
                Decimal128(..) => (128, None),
                _ => (64, Some(RowConverter::new(vec![SortField::new(ty.clone())])?)),
            };
            let (word, shift) = half_used.take_if(|_| bits == 32).map_or((value_words, 0), |word| (word, 32));
            if shift == 0 {
                value_words += u32::div_ceil(bits, 64) as usize;
                half_used = half_used.or((bits == 32).then_some(word));
            }
            places.push(Place { word, shift, bits, converter });
        }
        Ok(Self { places, value_words: value_words.max(1), has_nulls: false })
    }

    pub fn width(&self) -> usize {
        self.value_words + if self.has_nulls { self.places.len().div_ceil(64) } else { 0 }
    }

    pub fn has_nulls(&self) -> bool {
        self.has_nulls
    }

    /// Tells whether that makes keys wider.
    pub fn admit_nulls(&mut self, keys: &[ArrayRef]) -> bool {
        let is_new = !self.has_nulls && keys.iter().any(|key| key.logical_null_count() > 0);
        self.has_nulls |= is_new;
        is_new
    }

    pub fn encode(
        &self,
        keys: &[ArrayRef],
        words: &mut Vec<u64>,
        recent: &mut Vec<Recent>,
        mut lookup: Lookup,
    ) -> Result<()> {
        let width = self.width();
        recent.resize_with(keys.len(), Recent::default);
        words.clear();
        words.resize(keys.first().map_or(0, |key| key.len()) * width, 0);
        for (index, (key, place)) in keys.iter().zip(&self.places).enumerate().filter(|(_, (key, _))| !key.is_empty()) {
            if self.has_nulls && key.null_count() == key.len() {
                fill(&mut words[self.value_words + index / 64..], width, std::iter::repeat(1 << (index % 64)));
                continue;
            }
            let out = &mut words[place.word..];
            macro_rules! put {
                ($ty:ty, $value:ident => $word:expr) => {
                    fill(out, width, key.as_primitive::<$ty>().values().iter().map(|&$value| $word << place.shift))
                };
            }
            match (key.data_type(), &place.converter) {
                (_, Some(converter)) => {
                    let rows = converter.convert_columns(std::slice::from_ref(key))?;
                    lookup
                        .words(&Vec::from_iter(rows.iter().map(|row| row.data())), |row, word| out[row * width] = word);
                }
                (DataType::Boolean, _) => {
                    fill(out, width, key.as_boolean().values().iter().map(|it| u64::from(it) << place.shift))
                }
                (DataType::Int8, _) => put!(Int8Type, value => u64::from(value as u32)),
                (DataType::Int16, _) => put!(Int16Type, value => u64::from(value as u32)),
                (DataType::Int32, _) => put!(Int32Type, value => u64::from(value as u32)),
                (DataType::Date32, _) => put!(Date32Type, value => u64::from(value as u32)),
                (DataType::Float32, _) => put!(Float32Type, it => float_word(it.into())),
                (DataType::Int64, _) => put!(Int64Type, value => value as u64),
                (DataType::Float64, _) => put!(Float64Type, it => float_word(it)),
                (DataType::Decimal128(..), _) => {
                    put!(Decimal128Type, value => value as u64);
                    if place.bits == 128 {
                        fill(
                            &mut out[1..],
                            width,
                            key.as_primitive::<Decimal128Type>().values().iter().map(|it| (it >> 64) as u64),
                        );
                    }
                }
                (DataType::Utf8View, _) => recent[index].encode(key.as_string_view(), &mut lookup, out, width),
                (DataType::BinaryView, _) => recent[index].encode(key.as_binary_view(), &mut lookup, out, width),
                _ => {}
            }
            if let Some(nulls) = key.logical_nulls().filter(|nulls| self.has_nulls && nulls.null_count() > 0) {
                let kept = if place.bits == 32 { !(u64::from(u32::MAX) << place.shift) } else { 0 };
                for row in (!nulls.inner()).set_indices() {
                    let key = &mut words[row * width..][..width];
                    key[place.word..][..place.bits.div_ceil(64) as usize].iter_mut().for_each(|word| *word &= kept);
                    key[self.value_words + index / 64] |= 1 << (index % 64);
                }
            }
        }
        Ok(())
    }
}

/// The two zeros are one key, and so are all NaNs.
pub(super) fn float_word(value: f64) -> u64 {
    if value.is_nan() { f64::NAN } else { value + 0.0 }.to_bits()
}

#[inline(always)]
fn fill(out: &mut [u64], width: usize, values: impl Iterator<Item = u64>) {
    if width == 1 {
        out.iter_mut().zip(values).for_each(|(word, value)| *word |= value);
    } else {
        out.chunks_mut(width).zip(values).for_each(|(key, value)| key[0] |= value);
    }
}
