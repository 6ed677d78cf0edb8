//! Encoding the values of arrays by a schema, a row at a time.

use std::cell::Cell;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int32Type, Int64Type};
use hashbrown::HashMap;
use serde_json::Value;
use skep_functions::time::split;
use skep_schemas::HiveType;

use super::schema::{Kind, Node};
use crate::arrays::{put_viewed, views_of};
use crate::wire::{big_integer_bytes, put, put_varint, zigzag};

/// Where a writer notes the column that had a value which the schema does not allow, and what that was.
pub type Refusal = Cell<Option<(usize, &'static str)>>;

type Write<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

pub fn put_long(value: i64, out: &mut Vec<u8>) {
    put_varint(zigzag(value), out);
}

pub fn put_counted(bytes: &[u8], out: &mut Vec<u8>) {
    put_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

/// Writes the values of an array of its node's type.
pub struct Writer<'a> {
    nulls: Option<NullBuffer>,
    /// The bytes that choose the branch of NULL and that of a value, where there are such.
    null_branch: Option<u8>,
    value_branch: Option<u8>,
    takes_null: bool,
    write: Write<'a>,
    refuse: Refuse<'a>,
}

#[derive(Clone, Copy)]
pub struct Refuse<'a>(pub &'a Refusal, pub usize);

impl Refuse<'_> {
    #[cold]
    fn because(self, value: &'static str) {
        self.0.set(Some((self.1, value)));
    }
}

fn each<'a, T: ArrowPrimitiveType>(array: &'a ArrayRef, put: impl Fn(T::Native, &mut Vec<u8>) + 'a) -> Write<'a> {
    let values = &array.as_primitive::<T>().values()[..];
    Box::new(move |row, out| put(values[row], out))
}

impl<'a> Writer<'a> {
    pub fn new(array: &'a ArrayRef, node: &'a Node, refuse: Refuse<'a>) -> Self {
        let null = match &node.kind {
            Kind::Union(branches) => {
                branches.iter().position(|branch| matches!(branch.kind, Kind::Null)).map(|at| at as i64)
            }
            _ => node.null_branch,
        };
        Self {
            nulls: array.logical_nulls(),
            null_branch: null.map(|null| null as u8),
            value_branch: node.null_branch.map(|null| 2 - 2 * null as u8),
            takes_null: null.is_some() || matches!(node.kind, Kind::Null),
            write: Self::values(array, node, refuse),
            refuse,
        }
    }

    #[inline(always)]
    pub fn put(&self, row: usize, out: &mut Vec<u8>) {
        if self.is_there(row) {
            if let Some(branch) = self.value_branch {
                out.push(branch);
            }
            (self.write)(row, out);
        } else if let Some(branch) = self.null_branch {
            put_long(branch.into(), out);
        } else if !self.takes_null {
            self.refuse.because("NULL");
        }
    }

    #[inline(always)]
    fn is_there(&self, row: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
    }

    fn values(array: &'a ArrayRef, node: &'a Node, refuse: Refuse<'a>) -> Write<'a> {
        match (&node.kind, &node.ty) {
            (_, HiveType::Void) => Box::new(|_, _| {}),
            (_, HiveType::Boolean) => {
                let booleans = array.as_boolean();
                Box::new(|row, out| out.push(booleans.value(row).into()))
            }
            (_, HiveType::Int) => each::<Int32Type>(array, |value, out| put_long(value.into(), out)),
            (_, HiveType::Date) => each::<Date32Type>(array, |value, out| put_long(value.into(), out)),
            (_, HiveType::BigInt) => each::<Int64Type>(array, put_long),
            (_, HiveType::Float) => each::<Float32Type>(array, |value, out| out.extend(value.to_le_bytes())),
            (_, HiveType::Double) => each::<Float64Type>(array, |value, out| out.extend(value.to_le_bytes())),
            (_, HiveType::Timestamp) => each::<Decimal128Type>(array, |time, out| put_long(millis(time), out)),
            (&Kind::Fixed(size), HiveType::Decimal(..)) => each::<Decimal128Type>(array, move |value, out| {
                let (bytes, count) = big_integer_bytes(value);
                match size.checked_sub(count).filter(|_| size <= 64) {
                    Some(padding) => out.resize(out.len() + padding, (value >> 127) as u8),
                    None => refuse.because("a decimal that does not fit its fixed"),
                }
                put(bytes, count, out);
            }),
            (_, HiveType::Decimal(..)) => each::<Decimal128Type>(array, |value, out| {
                let (bytes, count) = big_integer_bytes(value);
                out.push(2 * count as u8);
                put(bytes, count, out);
            }),
            (Kind::Enum(symbols), _) => {
                let (texts, indexes) =
                    (array.as_string_view(), HashMap::<_, _>::from_iter(symbols.iter().map(String::as_str).zip(0..)));
                Box::new(move |row, out| match indexes.get(texts.value(row)) {
                    Some(index) => put_long(*index, out),
                    None => refuse.because("text that is no symbol of its enum"),
                })
            }
            (&Kind::Fixed(size), _) => {
                let values = array.as_binary_view();
                Box::new(move |row, out| match values.value(row) {
                    bytes if bytes.len() == size => out.extend_from_slice(bytes),
                    _ => refuse.because("bytes of another length than its fixed"),
                })
            }
            (Kind::Array(item) | Kind::Map(item), ty) => {
                let lists = array.as_list::<i32>();
                let entries = lists.values().as_struct_opt().filter(|_| matches!(ty, HiveType::Map(..)));
                let keys = entries.map(|entries| entries.column(0).as_string_view());
                let items = Self::new(entries.map_or(lists.values(), |entries| entries.column(1)), item, refuse);
                Box::new(move |row, out| {
                    let range = lists.value_offsets()[row] as usize..lists.value_offsets()[row + 1] as usize;
                    if !range.is_empty() {
                        put_long(range.len() as i64, out);
                    }
                    for item in range {
                        match keys {
                            Some(keys) if keys.is_null(item) => refuse.because("a map with a NULL key"),
                            Some(keys) => put_counted(keys.value(item).as_bytes(), out),
                            None => {}
                        }
                        items.put(item, out);
                    }
                    out.push(0);
                })
            }
            (Kind::Record(fields), _) => {
                let members = array.as_struct().columns().iter().zip(fields.iter());
                let members: Vec<_> = members.map(|(array, field)| Self::new(array, &field.node, refuse)).collect();
                Box::new(move |row, out| members.iter().for_each(|member| member.put(row, out)))
            }
            (Kind::Union(branches), _) => {
                let (arrays, is_null) =
                    (array.as_struct().columns(), |branch: &Node| matches!(branch.kind, Kind::Null));
                let members = (0..).zip(branches.iter()).filter(|(_, branch)| !is_null(branch)).zip(&arrays[1..]);
                let members: Vec<_> =
                    members.map(|((index, node), array)| (index, Self::new(array, node, refuse))).collect();
                let (tags, null) = (arrays[0].as_primitive::<Int8Type>(), branches.iter().position(is_null));
                Box::new(move |row, out| match (members.get(tags.value(row) as usize), null) {
                    (Some((branch, member)), _) if member.is_there(row) => {
                        put_long(*branch, out);
                        member.put(row, out);
                    }
                    (_, Some(null)) => put_long(null as i64, out),
                    (_, None) => refuse.because("NULL"),
                })
            }
            _ => {
                let (views, buffers) = views_of(array);
                Box::new(move |row, out| {
                    put_long((views[row] as u32).into(), out);
                    put_viewed(views[row], buffers, out);
                })
            }
        }
    }
}

#[inline]
pub fn millis(time: i128) -> i64 {
    let (seconds, nanos) = split(time);
    seconds * 1000 + nanos / 1_000_000
}

/// Encodes a field's default. None if it is not of the field's type.
pub fn put_default(value: &Value, node: &Node, out: &mut Vec<u8>) -> Option<()> {
    if let Some(null) = node.null_branch {
        put_long(if value.is_null() { null } else { 1 - null }, out);
        if value.is_null() {
            return Some(());
        }
    }
    // Each character of a default stands for one byte.
    let bytes = || value.as_str().map(|text| text.chars().map(|byte| byte as u8).collect::<Vec<_>>());
    match (&node.kind, &node.ty) {
        (Kind::Null, _) => value.as_null()?,
        (Kind::Boolean, _) => out.push(value.as_bool()?.into()),
        (Kind::Integer, _) => put_long(value.as_i64()?, out),
        (_, HiveType::Float) => out.extend((value.as_f64()? as f32).to_le_bytes()),
        (_, HiveType::Double) => out.extend(value.as_f64()?.to_le_bytes()),
        (Kind::Fixed(size), _) => out.extend(bytes().filter(|bytes| bytes.len() == *size)?),
        (Kind::Counted, ty) if ty.is_text() => put_counted(value.as_str()?.as_bytes(), out),
        (Kind::Counted, _) => put_counted(&bytes()?, out),
        (Kind::Enum(symbols), _) => put_long(symbols.iter().position(|symbol| value == symbol)? as i64, out),
        (Kind::Array(item), _) => {
            for value in value.as_array()? {
                put_long(1, out);
                put_default(value, item, out)?;
            }
            out.push(0);
        }
        (Kind::Map(item), _) => {
            for (key, value) in value.as_object()? {
                put_long(1, out);
                put_counted(key.as_bytes(), out);
                put_default(value, item, out)?;
            }
            out.push(0);
        }
        (Kind::Record(fields), _) => {
            for field in fields.iter() {
                let given = value.as_object()?.iter().find(|(name, _)| name.to_lowercase() == field.names[0]);
                put_default(given.map(|(_, value)| value).or(field.default.as_ref())?, &field.node, out)?;
            }
        }
        (Kind::Union(branches), _) => {
            put_long(0, out);
            put_default(value, &branches[0], out)?;
        }
    }
    Some(())
}
