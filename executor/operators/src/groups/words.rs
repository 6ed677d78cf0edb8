//! Keys as machine words, which are equal where the keys are.

use std::hash::BuildHasher;

use arrow::array::{Array, ArrayRef, AsArray, GenericByteViewArray};
use arrow::buffer::Buffer;
use arrow::datatypes::{
    ByteViewType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type,
};
use arrow::row::{RowConverter, SortField};
use datafusion::error::Result;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

/// A text of up to so many bytes is its own word, over its length.
const SHORT: u32 = 7;
/// The low byte of the word of a longer one, which is over its place among the texts.
const LONG: u64 = 0xFF;
const UNKNOWN: u64 = 0xFE;

/// Each longer text once.
#[derive(Default)]
pub(super) struct Texts {
    /// Each text's length, and then its bytes.
    bytes: Vec<u8>,
    /// A hash and a place.
    table: HashTable<(u64, usize)>,
    hasher: RandomState,
}

fn is_at(bytes: &[u8], place: usize, text: &[u8]) -> bool {
    bytes[place..]
        .split_first_chunk()
        .is_some_and(|(length, rest)| u32::from_le_bytes(*length) as usize == text.len() && rest.starts_with(text))
}

impl Texts {
    pub fn add(&mut self, text: &[u8]) -> u64 {
        let hash = self.hasher.hash_one(text);
        let place =
            match self.table.entry(hash, |known| known.0 == hash && is_at(&self.bytes, known.1, text), |known| known.0)
            {
                Entry::Occupied(known) => known.get().1,
                Entry::Vacant(free) => {
                    let place = free.insert((hash, self.bytes.len())).get().1;
                    self.bytes.extend((text.len() as u32).to_le_bytes());
                    self.bytes.extend_from_slice(text);
                    place
                }
            };
        (place as u64) << 8 | LONG
    }

    pub fn find(&self, text: &[u8]) -> u64 {
        let hash = self.hasher.hash_one(text);
        let known = self.table.find(hash, |known| known.0 == hash && is_at(&self.bytes, known.1, text));
        known.map_or(UNKNOWN, |known| (known.1 as u64) << 8 | LONG)
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len() + self.table.allocation_size()
    }
}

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
        mut long: impl FnMut(&[u8]) -> u64,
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
                    fill(
                        out,
                        width,
                        converter.convert_columns(std::slice::from_ref(key))?.iter().map(|row| long(row.data())),
                    );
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
                (DataType::Utf8View, _) => texts(out, width, key.as_string_view(), &mut recent[index], &mut long),
                (DataType::BinaryView, _) => texts(out, width, key.as_binary_view(), &mut recent[index], &mut long),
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

/// The words of a column's latest views. Texts from a file's dictionary, or from a join's build side, come with the same
/// view again and again.
#[derive(Default)]
pub(super) struct Recent {
    /// Those that the views point into. Held, they cannot give their addresses to others.
    buffers: Vec<Buffer>,
    words: Vec<(u128, u64)>,
}

impl Recent {
    const FEW: usize = 512;
    const MANY: usize = 1 << 15;

    /// Remembering many pays only where the buffers stay the same.
    fn prepare(&mut self, buffers: &[Buffer]) {
        let has_same =
            buffers.len() == self.buffers.len() && buffers.iter().zip(&self.buffers).all(|(a, b)| a.ptr_eq(b));
        let size = if has_same && !buffers.is_empty() { Self::MANY } else { Self::FEW };
        if !has_same || self.words.len() != size {
            (self.buffers, self.words) = (buffers.to_vec(), vec![(0, 0); size]);
        }
    }
}

fn texts<T: ByteViewType>(
    out: &mut [u64],
    width: usize,
    array: &GenericByteViewArray<T>,
    recent: &mut Recent,
    long: &mut impl FnMut(&[u8]) -> u64,
) {
    recent.prepare(array.data_buffers());
    let shift = 64 - recent.words.len().ilog2();
    let word = |(row, &view): (usize, &u128)| {
        if view as u32 <= SHORT {
            return ((view >> 32) as u64) << 8 | u64::from(view as u32);
        }
        let hash = (view as u64 ^ ((view >> 64) as u64).rotate_left(32)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let known = &mut recent.words[(hash >> shift) as usize];
        if known.0 != view {
            *known = (view, long(array.value(row).as_ref()));
        }
        known.1
    };
    fill(out, width, array.views().iter().enumerate().map(word));
}
