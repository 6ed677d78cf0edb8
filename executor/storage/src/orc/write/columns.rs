//! Encoding the arrays of one column of a stripe, and of those nested in it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, StringViewBuilder, UInt32Array};
use arrow::compute::{filter, take};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use arrow::error::Result;
use orc_rust::proto::ColumnEncoding;
use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind;
use skep_functions::time::split;
use skep_schemas::HiveType;

use super::streams::{Bits, Finished, Stream};
use super::strings::Strings;
use super::tally::Tally;
use crate::orc::EPOCH;
use crate::orc::types::Node;
use crate::statistics::present;
use crate::wire::{put_varint, zigzag};

pub struct Column {
    ty: HiveType,
    present: Bits,
    values: Values,
    /// One for each group of rows.
    tallies: Vec<Tally>,
    children: Vec<Column>,
}

enum Values {
    Booleans(Bits),
    /// Bytes, whole numbers, dates, or the lengths of lists and maps.
    Runs(Stream),
    Floats(Stream),
    Decimals {
        digits: Stream,
        scales: Stream,
    },
    /// The seconds wait for the stripe's zone. Each is doubled, plus one if a millisecond or more follows it.
    Times {
        seconds: Vec<Vec<i64>>,
        nanos: Stream,
    },
    Strings(Box<Strings>),
    Struct,
}

/// A column of a finished stripe.
pub struct Encoded {
    pub ty: HiveType,
    pub encoding: ColumnEncoding,
    /// In the order of their positions in the index.
    pub streams: Vec<Finished>,
    pub tallies: Vec<Tally>,
}

fn values<T: ArrowPrimitiveType>(array: &ArrayRef) -> std::borrow::Cow<'_, [T::Native]> {
    present(array.as_primitive::<T>().values(), array.nulls())
}

impl Column {
    pub fn new(node: &Node) -> Self {
        use HiveType::*;
        let values = match &node.ty {
            Boolean => Values::Booleans(Bits::default()),
            Float | Double => Values::Floats(Stream::default()),
            Decimal(..) => Values::Decimals { digits: Stream::default(), scales: Stream::default() },
            Timestamp | TimestampLocal => Values::Times { seconds: Vec::new(), nanos: Stream::default() },
            String | Varchar(_) | Char(_) | Binary => Values::Strings(Strings::new(node.ty.is_text()).into()),
            Struct(_) => Values::Struct,
            _ => Values::Runs(Stream::default()),
        };
        let children = node.children.iter().map(Self::new).collect();
        Self { ty: node.ty.clone(), present: Bits::default(), values, tallies: Vec::new(), children }
    }

    pub fn memory(&self) -> usize {
        let values = match &self.values {
            Values::Booleans(bits) => bits.bits.len() / 8,
            Values::Runs(stream) | Values::Floats(stream) | Values::Decimals { digits: stream, .. } => {
                stream.bytes.len()
            }
            Values::Times { seconds, nanos } => 8 * seconds.iter().map(Vec::len).sum::<usize>() + nanos.bytes.len(),
            Values::Strings(strings) => strings.memory(),
            Values::Struct => 0,
        };
        let own = values + self.present.bits.len() / 8 + size_of_val(&self.tallies[..]);
        own + self.children.iter().map(Self::memory).sum::<usize>()
    }

    /// Starts a group of rows.
    pub fn mark(&mut self) {
        self.tallies.push(Tally::default());
        self.present.mark();
        match &mut self.values {
            Values::Booleans(bits) => bits.mark(),
            Values::Runs(stream) | Values::Floats(stream) => stream.mark(),
            Values::Decimals { digits, scales } => [digits, scales].into_iter().for_each(Stream::mark),
            Values::Times { seconds, nanos } => {
                seconds.push(Vec::new());
                nanos.mark();
            }
            Values::Strings(strings) => strings.mark(),
            Values::Struct => {}
        }
        self.children.iter_mut().for_each(Self::mark);
    }

    /// `array` has only the rows in which the column's parent is there.
    pub fn write(&mut self, array: &ArrayRef) -> Result<()> {
        let Some(tally) = self.tallies.last_mut() else { return Ok(()) };
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        match nulls {
            Some(nulls) => self.present.bits.append_buffer(nulls.inner()),
            None => self.present.bits.append_n(array.len(), true),
        }
        tally.summary.nulls += array.null_count() as u64;
        tally.values += (array.len() - array.null_count()) as u64;
        if !self.ty.is_text() {
            tally.summary.add_values(array);
        }
        let only_present = |array: &ArrayRef| match nulls {
            Some(nulls) => filter(array, &BooleanArray::from(nulls.inner().clone())),
            None => Ok(array.clone()),
        };
        match (&mut self.values, &self.ty) {
            (Values::Booleans(bits), _) => {
                let booleans = only_present(array)?;
                bits.bits.append_buffer(booleans.as_boolean().values());
                tally.total += booleans.as_boolean().true_count() as u64;
            }
            (Values::Runs(stream), HiveType::TinyInt) => stream.put_bytes(&bytes(array)),
            (Values::Runs(stream), HiveType::SmallInt) => integers::<Int16Type>(array, stream),
            (Values::Runs(stream), HiveType::Int) => integers::<Int32Type>(array, stream),
            (Values::Runs(stream), HiveType::BigInt) => integers::<Int64Type>(array, stream),
            (Values::Runs(stream), HiveType::Date) => integers::<Date32Type>(array, stream),
            (Values::Runs(stream), HiveType::Union(_)) => {
                let unions = only_present(array)?;
                let (tags, members) = (unions.as_struct().column(0), &unions.as_struct().columns()[1..]);
                stream.put_bytes(&bytes(tags));
                for ((tag, child), member) in (0..).zip(&mut self.children).zip(members) {
                    let chosen = BooleanArray::from_unary(tags.as_primitive::<Int8Type>(), |value| value == tag);
                    child.write(&filter(member, &chosen)?)?;
                }
            }
            (Values::Runs(stream), ty) => {
                let lists = array.as_list::<i32>();
                let spans: Vec<_> = lists.offsets().windows(2).map(|ends| (ends[0] as u32, ends[1] as u32)).collect();
                let spans = present(&spans, nulls);
                stream.put_integers::<false>(spans.iter().map(|(start, end)| i64::from(end - start)));
                let items = match (nulls, spans.first(), spans.last()) {
                    (None, Some((start, _)), Some((_, end))) => {
                        lists.values().slice(*start as usize, (end - start) as usize)
                    }
                    _ => {
                        let rows = UInt32Array::from_iter_values(spans.iter().flat_map(|(start, end)| *start..*end));
                        take(lists.values(), &rows, None)?
                    }
                };
                let items = if let HiveType::Map(..) = ty { items.as_struct().columns() } else { &[items] };
                self.children.iter_mut().zip(items).try_for_each(|(child, items)| child.write(items))?;
            }
            (Values::Floats(stream), HiveType::Float) => {
                stream.bytes.extend(values::<Float32Type>(array).iter().flat_map(|value| value.to_le_bytes()));
            }
            (Values::Floats(stream), _) => {
                stream.bytes.extend(values::<Float64Type>(array).iter().flat_map(|value| value.to_le_bytes()));
            }
            (Values::Decimals { digits, scales }, ty) => {
                let (values, scale) =
                    (values::<Decimal128Type>(array), if let HiveType::Decimal(_, s) = ty { *s } else { 0 });
                values.iter().for_each(|value| put_decimal(*value, &mut digits.bytes));
                scales.put_integers::<true>(std::iter::repeat_n(scale.into(), values.len()));
            }
            (Values::Times { seconds, nanos }, _) => {
                let Some(seconds) = seconds.last_mut() else { return Ok(()) };
                nanos.put_integers::<false>(values::<Decimal128Type>(array).iter().map(|time| {
                    let (whole, nanos) = split(*time);
                    seconds.push(2 * whole + i64::from(nanos >= 1_000_000));
                    without_zeros(nanos)
                }));
            }
            (Values::Strings(strings), HiveType::Binary) => strings.put_bytes(array.as_binary_view(), tally),
            (Values::Strings(strings), &HiveType::Char(length)) => {
                strings.put_texts(padded(array, length).as_string_view(), tally)?;
            }
            (Values::Strings(strings), _) => strings.put_texts(array.as_string_view(), tally)?,
            (Values::Struct, _) => {
                let structs = only_present(array)?;
                let mut members = self.children.iter_mut().zip(structs.as_struct().columns());
                members.try_for_each(|(child, member)| child.write(member))?;
            }
        }
        Ok(())
    }

    /// Whether Java reads every timestamp back rightly from a stripe of the zone with this offset. It rounds towards
    /// 1970, and so has no way to write the fractions of the second before.
    pub fn fits_zone(&self, offset: i64) -> bool {
        let fits = match &self.values {
            Values::Times { seconds, .. } => {
                let lost = 2 * (self.offset_in(offset) - 1) + 1;
                !seconds.iter().any(|group| group.contains(&lost))
            }
            _ => true,
        };
        fits && self.children.iter().all(|child| child.fits_zone(offset))
    }

    fn offset_in(&self, zone_offset: i64) -> i64 {
        if self.ty == HiveType::Timestamp { zone_offset } else { 0 }
    }

    /// Appends this column and those in it.
    pub fn finish(self, zone_offset: i64, out: &mut Vec<Encoded>) {
        let (offset, mut dictionary_size) = (self.offset_in(zone_offset), None);
        let mut streams = match self.values {
            Values::Booleans(bits) => vec![bits.finish(Kind::Data)],
            Values::Runs(stream) if matches!(self.ty, HiveType::Array(_) | HiveType::Map(..)) => {
                vec![stream.of_runs(Kind::Length)]
            }
            Values::Runs(stream) => vec![stream.of_runs(Kind::Data)],
            Values::Floats(stream) => vec![stream.of_plain(Kind::Data)],
            Values::Decimals { digits, scales } => vec![digits.of_plain(Kind::Data), scales.of_runs(Kind::Secondary)],
            Values::Times { seconds, nanos } => {
                let mut stream = Stream::default();
                for group in seconds {
                    stream.mark();
                    let rounded = |doubled: i64| (doubled >> 1) + (doubled & i64::from(doubled >> 1 < offset));
                    stream.put_integers::<true>(group.into_iter().map(|doubled| rounded(doubled) - EPOCH));
                }
                vec![stream.of_runs(Kind::Data), nanos.of_runs(Kind::Secondary)]
            }
            Values::Strings(strings) => {
                let streams;
                (streams, dictionary_size) = strings.finish();
                streams
            }
            Values::Struct => Vec::new(),
        };
        if self.tallies.iter().any(|tally| tally.summary.nulls > 0) {
            streams.insert(0, self.present.finish(Kind::Present));
        }
        let kind = match self.ty {
            _ if dictionary_size.is_some() => Encoding::DictionaryV2,
            HiveType::Boolean | HiveType::TinyInt | HiveType::Float | HiveType::Double => Encoding::Direct,
            HiveType::Struct(_) | HiveType::Union(_) => Encoding::Direct,
            _ => Encoding::DirectV2,
        };
        let encoding = ColumnEncoding { kind: Some(kind.into()), dictionary_size, bloom_encoding: None };
        out.push(Encoded { ty: self.ty, encoding, streams, tallies: self.tallies });
        self.children.into_iter().for_each(|child| child.finish(zone_offset, out));
    }
}

fn bytes(array: &ArrayRef) -> Vec<u8> {
    values::<Int8Type>(array).iter().map(|value| *value as u8).collect()
}

fn integers<T: ArrowPrimitiveType<Native: Into<i64>>>(array: &ArrayRef, stream: &mut Stream) {
    stream.put_integers::<true>(values::<T>(array).iter().map(|value| (*value).into()));
}

#[inline]
fn put_decimal(value: i128, out: &mut Vec<u8>) {
    if let Ok(short) = i64::try_from(value) {
        return put_varint(zigzag(short), out);
    }
    let mut rest = (value << 1 ^ value >> 127) as u128;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

/// The lowest three bits say how many zeros, less one, were dropped. Those of milliseconds and microseconds are.
#[inline]
fn without_zeros(nanos: i64) -> i64 {
    match nanos {
        0 => 0,
        _ if nanos % 1_000_000 == 0 => (nanos / 1_000_000) << 3 | 5,
        _ if nanos % 1_000 == 0 => (nanos / 1_000) << 3 | 2,
        _ => nanos << 3,
    }
}

/// Hive stores a CHAR with its spaces, and pads the constants that it compares with the statistics.
fn padded(array: &ArrayRef, length: u32) -> ArrayRef {
    let (mut padded, mut text) = (StringViewBuilder::with_capacity(array.len()), String::new());
    for value in array.as_string_view() {
        text.clear();
        padded.append_option(value.map(|value| {
            text.push_str(value);
            text.extend(std::iter::repeat_n(' ', (length as usize).saturating_sub(value.chars().count())));
            &text
        }));
    }
    Arc::new(padded.finish())
}
