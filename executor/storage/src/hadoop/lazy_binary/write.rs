//! Encoding the values of arrays, a row at a time.

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use skep_functions::text::write_char;
use skep_functions::time::{NANOS, split};
use skep_schemas::{Column, HiveType};

use super::read::reverse_digits;
use crate::arrays::{put_viewed, views_of};
use crate::wire::{big_integer_bytes, put, put_vlong};

/// Appends the value of a row that is not NULL.
pub type Write<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

/// An array within a row or a nested value.
struct Member<'a> {
    nulls: Option<NullBuffer>,
    write: Write<'a>,
}

impl<'a> Member<'a> {
    fn all(members: impl Iterator<Item = (&'a ArrayRef, &'a HiveType)>) -> Vec<Self> {
        members.map(|(array, ty)| Self { nulls: array.logical_nulls(), write: writer(array, ty, true) }).collect()
    }

    /// Appends the value, and says whether there is one.
    #[inline]
    fn put(&self, row: usize, out: &mut Vec<u8>) -> u8 {
        let is_there = self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        if is_there {
            (self.write)(row, out);
        }
        is_there.into()
    }
}

/// Appends each row with a line end after it, and tells `mark` where that goes.
pub fn write_rows(batch: &RecordBatch, columns: &[Column], out: &mut Vec<u8>, mut mark: impl FnMut(usize)) {
    let write = fields_writer(batch.columns().iter().zip(columns.iter().map(|column| &column.ty)));
    for row in 0..batch.num_rows() {
        write(row, out);
        mark(out.len());
        out.push(b'\n');
    }
}

fn fields_writer<'a>(fields: impl Iterator<Item = (&'a ArrayRef, &'a HiveType)>) -> Write<'a> {
    let fields = Member::all(fields);
    Box::new(move |row, out| {
        for eight in fields.chunks(8) {
            let start = out.len();
            out.push(0);
            out[start] = eight.iter().enumerate().fold(0, |bits, (bit, field)| bits | field.put(row, out) << bit);
        }
    })
}

fn items_writer<'a>(offsets: &'a [i32], members: Vec<Member<'a>>) -> Write<'a> {
    Box::new(move |row, out| {
        let items = offsets[row] as usize..offsets[row + 1] as usize;
        put_vlong(items.len() as i64, out);
        let start = out.len();
        out.resize(start + (items.len() * members.len()).div_ceil(8), 0);
        for (bit, (item, member)) in items.flat_map(|item| members.iter().map(move |member| (item, member))).enumerate()
        {
            let is_there = member.put(item, out);
            out[start + bit / 8] |= is_there << (bit % 8);
        }
    })
}

fn each<'a, T: ArrowPrimitiveType>(array: &'a ArrayRef, put: impl Fn(T::Native, &mut Vec<u8>) + 'a) -> Write<'a> {
    let values = &array.as_primitive::<T>().values()[..];
    Box::new(move |row, out| put(values[row], out))
}

/// With `sized`, text and nested values have their length before them.
pub fn writer<'a>(array: &'a ArrayRef, ty: &'a HiveType, sized: bool) -> Write<'a> {
    let write: Write = match ty {
        HiveType::Void => Box::new(|_, _| {}),
        HiveType::Boolean => {
            let booleans = array.as_boolean();
            Box::new(|row, out| out.push(booleans.value(row).into()))
        }
        HiveType::TinyInt => each::<Int8Type>(array, |value, out| out.push(value as u8)),
        HiveType::SmallInt => each::<Int16Type>(array, |value, out| out.extend(value.to_be_bytes())),
        HiveType::Int | HiveType::IntervalYearMonth => {
            each::<Int32Type>(array, |value, out| put_vlong(value.into(), out))
        }
        HiveType::Date => each::<Date32Type>(array, |value, out| put_vlong(value.into(), out)),
        HiveType::BigInt => each::<Int64Type>(array, put_vlong),
        HiveType::Float => each::<Float32Type>(array, |value, out| out.extend(value.to_be_bytes())),
        HiveType::Double => each::<Float64Type>(array, |value, out| out.extend(value.to_be_bytes())),
        HiveType::Timestamp | HiveType::TimestampLocal => each::<Decimal128Type>(array, put_time),
        HiveType::IntervalDayTime => each::<Decimal128Type>(array, |nanos, out| {
            put_vlong((nanos / i128::from(NANOS)) as i64, out);
            put_vlong((nanos % i128::from(NANOS)) as i64, out);
        }),
        HiveType::Decimal(_, scale) => each::<Decimal128Type>(array, |value, out| {
            let (bytes, count) = big_integer_bytes(value);
            out.extend([*scale, count as u8]);
            put(bytes, count, out);
        }),
        &HiveType::Char(length) => {
            let texts = array.as_string_view();
            Box::new(move |row, out| {
                let text = texts.value(row);
                if sized {
                    put_vlong((text.len() + (length as usize).saturating_sub(text.chars().count())) as i64, out);
                }
                write_char(text, length, out);
            })
        }
        HiveType::String | HiveType::Varchar(_) | HiveType::Binary => {
            let (views, buffers) = views_of(array);
            Box::new(move |row, out| {
                if sized {
                    put_vlong((views[row] as u32).into(), out);
                }
                put_viewed(views[row], buffers, out);
            })
        }
        HiveType::Array(element) => {
            let lists = array.as_list();
            items_writer(lists.value_offsets(), Member::all(std::iter::once((lists.values(), &**element))))
        }
        HiveType::Map(key, value) => {
            let lists = array.as_list();
            items_writer(
                lists.value_offsets(),
                Member::all(lists.values().as_struct().columns().iter().zip([&**key, value])),
            )
        }
        HiveType::Struct(fields) => {
            fields_writer(array.as_struct().columns().iter().zip(fields.iter().map(|field| &field.ty)))
        }
        HiveType::Union(members) => {
            let arrays = array.as_struct().columns();
            let (tags, members) = (arrays[0].as_primitive::<Int8Type>(), Member::all(arrays[1..].iter().zip(members)));
            Box::new(move |row, out| {
                out.push(tags.value(row) as u8);
                members.get(tags.value(row) as usize).map(|member| member.put(row, out));
            })
        }
    };
    if !sized || ty.is_primitive() {
        return write;
    }
    Box::new(move |row, out| {
        let start = out.len() + 4;
        out.extend([0; 4]);
        write(row, out);
        let size = (out.len() - start) as u32;
        out[start - 4..start].copy_from_slice(&size.to_be_bytes());
    })
}

fn put_time(time: i128, out: &mut Vec<u8>) {
    let (seconds, nanos) = split(time);
    let (high, reversed) = (seconds >> 31, reverse_digits(nanos));
    out.extend((seconds as i32 & i32::MAX | if high != 0 || nanos != 0 { i32::MIN } else { 0 }).to_be_bytes());
    if high != 0 {
        put_vlong(!reversed, out);
        put_vlong(high, out);
    } else if nanos != 0 {
        put_vlong(reversed, out);
    }
}
