//! Decoding a column of a stripe into arrays of the type that the file has.

use std::io;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, Decimal128Array, Int8Array, PrimitiveArray, UInt32Array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::take;
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use bytes::Bytes;
use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind;
use skep_functions::{arrow_type, decimal};
use skep_schemas::HiveType;

use super::streams::{Bits, Runs, Stream};
use super::stripe::{Index, Stripe};
use super::times::Clock;
use crate::BATCH_ROWS;
use crate::arrays::{Cell, lists, maps, strings, structs};
use crate::orc::types::Node;
use crate::wire::{corrupt, length};

pub struct Decoder {
    id: u32,
    ty: HiveType,
    present: Option<Bits>,
    values: Values,
    children: Vec<Decoder>,
}

enum Values {
    Booleans(Bits),
    /// TINYINTs, or the tags of a union.
    Bytes(Runs<u8>),
    /// Whole numbers, dates, or the lengths of lists and maps.
    Integers(Runs<i64>),
    Floats(Stream),
    Decimals {
        digits: Stream,
        scales: Runs<i64>,
    },
    Times {
        seconds: Runs<i64>,
        nanos: Runs<i64>,
    },
    Strings {
        bytes: Stream,
        lengths: Runs<i64>,
    },
    Dictionary {
        entries: ArrayRef,
        indexes: Runs<i64>,
    },
    Struct,
}

impl Decoder {
    pub fn new(node: &Node, stripe: &Stripe) -> io::Result<Self> {
        use HiveType::*;
        let encoding = stripe.encoding(node.id)?;
        let second = matches!(encoding.kind(), Encoding::DirectV2 | Encoding::DictionaryV2);
        let stream = |kind| stripe.stream(node.id, kind);
        let integers = |kind, signed| stream(kind).map(|stream| Runs::integers(stream, second, signed));
        let values = match &node.ty {
            Boolean => Values::Booleans(Bits::new(stream(Kind::Data)?)),
            TinyInt | Union(_) => Values::Bytes(Runs::bytes(stream(Kind::Data)?)),
            SmallInt | Int | BigInt | Date => Values::Integers(integers(Kind::Data, true)?),
            Array(_) | Map(..) => Values::Integers(integers(Kind::Length, false)?),
            Float | Double => Values::Floats(stream(Kind::Data)?),
            Decimal(..) => Values::Decimals { digits: stream(Kind::Data)?, scales: integers(Kind::Secondary, true)? },
            Timestamp | TimestampLocal => {
                Values::Times { seconds: integers(Kind::Data, true)?, nanos: integers(Kind::Secondary, false)? }
            }
            // Nothing would show that a list has as many of them as it claims.
            Struct(fields) if fields.is_empty() => return Err(corrupt("it has a struct with no fields")),
            Struct(_) => Values::Struct,
            ty if matches!(encoding.kind(), Encoding::Dictionary | Encoding::DictionaryV2) => {
                let mut lengths = integers(Kind::Length, false)?;
                let lengths = lengths.next(encoding.dictionary_size() as usize)?;
                let entries = texts(&mut stream(Kind::DictionaryData)?, lengths, None, ty)?;
                Values::Dictionary { entries, indexes: integers(Kind::Data, false)? }
            }
            _ => Values::Strings { bytes: stream(Kind::Data)?, lengths: integers(Kind::Length, false)? },
        };
        Ok(Self {
            id: node.id,
            ty: node.ty.clone(),
            present: stripe.has(node.id, Kind::Present).then(|| stream(Kind::Present).map(Bits::new)).transpose()?,
            values,
            children: node.children.iter().map(|child| Self::new(child, stripe)).collect::<io::Result<_>>()?,
        })
    }

    /// Goes to the first row of a group.
    pub fn seek(&mut self, index: &Index, group: usize) -> io::Result<()> {
        let entry = index.entry(self.id, group).ok_or_else(|| corrupt("its index lacks an entry"))?;
        let positions = &mut entry.positions.iter();
        self.present.iter_mut().try_for_each(|present| present.seek(positions))?;
        match &mut self.values {
            Values::Booleans(bits) => bits.seek(positions)?,
            Values::Bytes(runs) => runs.seek(positions)?,
            Values::Integers(runs) | Values::Dictionary { indexes: runs, .. } => runs.seek(positions)?,
            Values::Floats(stream) => stream.seek(positions)?,
            Values::Decimals { digits: stream, scales: runs } | Values::Strings { bytes: stream, lengths: runs } => {
                stream.seek(positions).and_then(|()| runs.seek(positions))?;
            }
            Values::Times { seconds, nanos } => seconds.seek(positions).and_then(|()| nanos.seek(positions))?,
            Values::Struct => {}
        }
        self.children.iter_mut().try_for_each(|child| child.seek(index, group))
    }

    /// The streams have nothing for the rows in which `parent` is NULL.
    pub fn read(&mut self, rows: usize, parent: Option<&NullBuffer>, clock: &Clock) -> io::Result<ArrayRef> {
        let offered = rows - parent.map_or(0, NullBuffer::null_count);
        let nulls = match self.present.as_mut().map(|present| present.next(offered)).transpose()? {
            Some(own) => Some(NullBuffer::new(spread_bits(own, parent))).filter(|nulls| nulls.null_count() > 0),
            None => parent.cloned(),
        };
        let (count, ty) = (rows - nulls.as_ref().map_or(0, NullBuffer::null_count), &self.ty);
        let present = || nulls.clone().unwrap_or_else(|| NullBuffer::new_valid(rows));
        let nulls = nulls.as_ref();
        let nested = match (&mut self.values, ty) {
            (Values::Integers(runs), HiveType::Array(_) | HiveType::Map(..)) => {
                let offsets = offsets(&spread(runs.next(count)?.to_vec(), nulls))?;
                let items = offsets[rows] as usize;
                let arrays = self.children.iter_mut().map(|child| child.read(items, None, clock));
                match <[_; 2]>::try_from(arrays.collect::<io::Result<Vec<_>>>()?) {
                    Ok([keys, values]) => maps(offsets, keys, values, present()),
                    Err(mut items) => lists(offsets, items.remove(0), present()),
                }
            }
            (Values::Bytes(runs), HiveType::Union(members)) => {
                let tags = runs.next(count)?;
                if tags.iter().any(|tag| usize::from(*tag) >= members.len()) {
                    return Err(corrupt("a union in it has an unknown tag"));
                }
                let tags = spread(tags.iter().map(|tag| *tag as i8).collect(), nulls);
                let tags = Int8Array::new(tags.into(), nulls.cloned());
                let mut arrays: Vec<ArrayRef> = vec![Arc::new(tags.clone())];
                for (tag, child) in (0..).zip(&mut self.children) {
                    let chosen = tags.iter().map(|value| value == Some(tag)).collect();
                    arrays.push(child.read(rows, Some(&chosen), clock)?);
                }
                structs(ty, arrays, present())
            }
            (Values::Struct, _) => {
                let members = self.children.iter_mut().map(|child| child.read(rows, nulls, clock));
                structs(ty, members.collect::<io::Result<_>>()?, present())
            }
            (values, _) => return values.primitives(count, nulls, ty, clock),
        };
        nested.map_err(io::Error::other)
    }
}

impl Values {
    fn primitives(
        &mut self,
        count: usize,
        nulls: Option<&NullBuffer>,
        ty: &HiveType,
        clock: &Clock,
    ) -> io::Result<ArrayRef> {
        Ok(match (self, ty) {
            (Self::Booleans(bits), _) => {
                Arc::new(BooleanArray::new(spread_bits(bits.next(count)?, nulls), nulls.cloned()))
            }
            (Self::Bytes(runs), _) => array::<Int8Type>(runs.next(count)?.iter().map(|byte| *byte as i8), nulls, ty),
            (Self::Integers(runs), _) => {
                let values = runs.next(count)?.iter().copied();
                match ty {
                    HiveType::SmallInt => array::<Int16Type>(values.map(|value| value as i16), nulls, ty),
                    HiveType::Int => array::<Int32Type>(values.map(|value| value as i32), nulls, ty),
                    HiveType::Date if clock.is_julian => {
                        array::<Date32Type>(values.map(|days| clock.day(days) as i32), nulls, ty)
                    }
                    HiveType::Date => array::<Date32Type>(values.map(|days| days as i32), nulls, ty),
                    _ => array::<Int64Type>(values, nulls, ty),
                }
            }
            (Self::Floats(stream), HiveType::Float) => {
                let values = stream.take(4 * count)?.as_chunks().0.iter();
                array::<Float32Type>(values.map(|bytes| f32::from_le_bytes(*bytes)), nulls, ty)
            }
            (Self::Floats(stream), _) => {
                let values = stream.take(8 * count)?.as_chunks().0.iter();
                array::<Float64Type>(values.map(|bytes| f64::from_le_bytes(*bytes)), nulls, ty)
            }
            (Self::Decimals { digits, scales }, &HiveType::Decimal(precision, scale)) => {
                let (mut values, mut all_fit) = (Vec::with_capacity(count.min(BATCH_ROWS)), true);
                digits.decimals(count, &mut values)?;
                // Hive drops a value's trailing zeros, and records the scale that is left.
                for (value, &own) in values.iter_mut().zip(scales.next(count)?) {
                    if own != i64::from(scale) {
                        *value = decimal::at_scale(*value, own, scale).unwrap_or(i128::MAX);
                    }
                    all_fit &= decimal::fit(*value, precision).is_some();
                }
                let values = Decimal128Array::new(spread(values, nulls).into(), nulls.cloned());
                let values = if all_fit { values } else { values.null_if_overflow_precision(precision) };
                Arc::new(values.with_data_type(arrow_type(ty)))
            }
            (Self::Times { seconds, nanos }, _) => {
                let (parts, clock) = (seconds.next(count)?.iter().zip(nanos.next(count)?), clock.for_type(ty));
                array::<Decimal128Type>(parts.map(|(seconds, nanos)| clock.time(*seconds, *nanos)), nulls, ty)
            }
            (Self::Strings { bytes, lengths }, _) => texts(bytes, lengths.next(count)?, nulls, ty)?,
            (Self::Dictionary { entries, indexes }, _) => {
                let (indexes, size) = (indexes.next(count)?, entries.len() as i64);
                // Negative for an index that is below zero or too high.
                if indexes.iter().fold(0, |signs, index| signs | index | (size - 1).wrapping_sub(*index)) < 0 {
                    return Err(corrupt("a value is not in its dictionary"));
                }
                let indexes = spread(indexes.iter().map(|index| *index as u32).collect(), nulls);
                take(entries, &UInt32Array::new(indexes.into(), nulls.cloned()), None).map_err(corrupt)?
            }
            _ => return Err(corrupt("its schema is malformed")),
        })
    }
}

fn array<T: ArrowPrimitiveType>(
    values: impl Iterator<Item = T::Native>,
    nulls: Option<&NullBuffer>,
    ty: &HiveType,
) -> ArrayRef {
    let values = spread(values.collect(), nulls);
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls.cloned()).with_data_type(arrow_type(ty)))
}

/// Moves the values that are there to their rows.
fn spread<T: Copy + Default>(values: Vec<T>, nulls: Option<&NullBuffer>) -> Vec<T> {
    spread_over(values, nulls, T::default())
}

fn spread_over<T: Copy>(values: Vec<T>, nulls: Option<&NullBuffer>, filler: T) -> Vec<T> {
    let Some(nulls) = nulls else { return values };
    let mut spread = vec![filler; nulls.len()];
    nulls.valid_indices().zip(values).for_each(|(row, value)| spread[row] = value);
    spread
}

fn spread_bits(bits: BooleanBuffer, nulls: Option<&NullBuffer>) -> BooleanBuffer {
    let Some(nulls) = nulls else { return bits };
    let mut bits = bits.iter();
    nulls.iter().map(|is_there| is_there && bits.next() == Some(true)).collect()
}

/// Where each of these lengths starts, and then their sum.
fn offsets(lengths: &[i64]) -> io::Result<Vec<i32>> {
    let (mut offsets, mut end, mut bits) = (Vec::with_capacity(lengths.len() + 1), 0_i64, 0);
    offsets.push(0);
    offsets.extend(lengths.iter().map(|length| {
        end = end.wrapping_add(*length);
        bits |= end | length;
        end as i32
    }));
    if bits >> 31 == 0 { Ok(offsets) } else { Err(corrupt("the values of a few rows claim more than 2 GiB")) }
}

fn texts(bytes: &mut Stream, lengths: &[i64], nulls: Option<&NullBuffer>, ty: &HiveType) -> io::Result<ArrayRef> {
    let offsets = offsets(lengths)?;
    let block = Bytes::copy_from_slice(bytes.take(length(offsets[lengths.len()])?)?);
    let cells = offsets.windows(2).map(|ends| Cell { start: ends[0] as u32, end: ends[1] as u32 });
    strings(&block, &spread_over(cells.collect(), nulls, Cell::MISSING), ty)
}
