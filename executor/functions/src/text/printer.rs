//! Columns as text.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use skep_schemas::{Error, HiveType, Result};

use super::*;
use crate::TimeZone;
use crate::kernel::Value;

/// Where a value's text goes; Hive has a slightly different form for each place.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    /// A cell of a result.
    Cell,
    /// Inside an array, a map or a struct.
    Json,
    /// In a file of JSON, which unlike a result must parse.
    Document,
    /// The result of a cast to STRING.
    Cast,
}

type Write<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + Send + Sync + 'a>;

/// Prints one column as Hive prints results: `NULL`, `800.0`, `["a","b"]`. A BINARY is its own bytes.
pub struct Printer<'a> {
    nulls: Option<NullBuffer>,
    null: &'static [u8],
    write: Write<'a>,
}

impl<'a> Printer<'a> {
    pub fn new(array: &'a ArrayRef, ty: &'a HiveType, zone: &'a TimeZone) -> Result<Self> {
        Self::checked(array, ty, zone, Style::Cell)
    }

    /// Prints valid JSON, in which keys, NaN and the infinities are strings, and a BINARY is one of Base64.
    pub fn json(array: &'a ArrayRef, ty: &'a HiveType, zone: &'a TimeZone) -> Result<Self> {
        Self::checked(array, ty, zone, Style::Document)
    }

    fn checked(array: &'a ArrayRef, ty: &'a HiveType, zone: &'a TimeZone, style: Style) -> Result<Self> {
        Self::styled(array, ty, zone, style)
            .ok_or_else(|| Error::internal(format!("a column of {ty} is held as {}", array.data_type())))
    }

    pub(crate) fn styled(array: &'a ArrayRef, ty: &'a HiveType, zone: &'a TimeZone, style: Style) -> Option<Self> {
        let write = match (ty.is_primitive(), style) {
            (true, Style::Document) => in_document(array, ty, zone),
            (true, _) => primitive(array, ty, zone, style),
            (false, Style::Document) => nested(array, ty, zone, style),
            (false, _) => nested(array, ty, zone, Style::Json),
        }?;
        let null = if matches!(style, Style::Json | Style::Document) { b"null" } else { b"NULL" };
        Some(Self { nulls: array.logical_nulls(), null, write })
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        if self.is_null(row) { out.extend_from_slice(self.null) } else { (self.write)(row, out) }
    }
}

fn each<'a, V: Value<'a> + 'a>(
    array: &'a ArrayRef,
    write: impl Fn(V, &mut Vec<u8>) + Send + Sync + 'a,
) -> Option<Write<'a>> {
    let values = V::values(array)?;
    Some(Box::new(move |row, out| write(V::at(values, row), out)))
}

fn primitive<'a>(array: &'a ArrayRef, ty: &HiveType, zone: &'a TimeZone, style: Style) -> Option<Write<'a>> {
    use HiveType::*;
    let write = match (ty, style) {
        (Boolean, Style::Cast) => {
            each(array, |value, out| out.extend_from_slice(if value { b"TRUE" } else { b"FALSE" }))
        }
        (Boolean, _) => each(array, write_boolean),
        (TinyInt, _) => each::<i8>(array, write_integer),
        (SmallInt, _) => each::<i16>(array, write_integer),
        (Int, _) => each::<i32>(array, write_integer),
        (BigInt, _) => each::<i64>(array, write_integer),
        (Float, _) => each(array, write_float),
        (Double, _) => each(array, write_double),
        (&Decimal(_, scale), Style::Cell) => each(array, move |value, out| write_decimal(value, scale, out)),
        (&Decimal(_, scale), _) => each(array, move |value, out| write_decimal_trimmed(value, scale, out)),
        (&Char(length), Style::Cell) => each(array, move |value, out| write_char(value, length, out)),
        (&Char(length), Style::Json) => {
            each(array, move |value: &str, out| write_json_string(&format!("{value:0$}", length as usize), out))
        }
        (String | Varchar(_), Style::Json) => each(array, write_json_string),
        (String | Varchar(_) | Char(_) | Binary, _) => each(array, |value: &[u8], out| out.extend_from_slice(value)),
        (Date, _) => each(array, write_date),
        (Timestamp, _) => each(array, write_timestamp),
        (TimestampLocal, _) => each(array, |value, out| write_timestamp_local(value, zone, out)),
        (IntervalYearMonth, _) => each(array, write_year_month),
        (IntervalDayTime, _) => each(array, write_day_time),
        _ => return Some(Box::new(|_, _| {})),
    }?;
    if style != Style::Json || !matches!(ty, Date | Timestamp | TimestampLocal | IntervalYearMonth | IntervalDayTime) {
        return Some(write);
    }
    Some(Box::new(move |row, out| {
        out.push(b'"');
        write(row, out);
        out.push(b'"');
    }))
}

fn in_document<'a>(array: &'a ArrayRef, ty: &HiveType, zone: &'a TimeZone) -> Option<Write<'a>> {
    let write = primitive(array, ty, zone, Style::Json)?;
    match ty {
        HiveType::Binary => each(array, |value: &[u8], out| write_json_string(&BASE64_STANDARD.encode(value), out)),
        HiveType::Float | HiveType::Double => Some(Box::new(move |row, out| {
            let start = out.len();
            write(row, out);
            if !out.last().is_some_and(u8::is_ascii_digit) {
                quote_from(start, out);
            }
        })),
        _ => Some(write),
    }
}

/// Makes a string of what `out` holds from `start` on, unless it is one.
fn quote_from(start: usize, out: &mut Vec<u8>) {
    if out.get(start) != Some(&b'"') {
        write_json_string(&String::from_utf8_lossy(&out.split_off(start)), out);
    }
}

fn enclose<T>(
    brackets: &[u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    out.push(brackets[0]);
    for (index, item) in items.into_iter().enumerate() {
        out.extend_from_slice(if index == 0 { b"" } else { b"," });
        write(item, out);
    }
    out.push(brackets[1]);
}

fn nested<'a>(array: &'a ArrayRef, ty: &'a HiveType, zone: &'a TimeZone, style: Style) -> Option<Write<'a>> {
    let inner = |array: &'a ArrayRef, ty: &'a HiveType| Printer::styled(array, ty, zone, style);
    match ty {
        HiveType::Array(element) => {
            let elements = inner(array.as_list_opt::<i32>()?.values(), element)?;
            each(array, move |range: std::ops::Range<usize>, out| {
                enclose(b"[]", range, out, |index, out| elements.write(index, out));
            })
        }
        HiveType::Map(key, value) => {
            let [keys, values] = array.as_list_opt::<i32>()?.values().as_struct_opt()?.columns() else { return None };
            let (keys, values) = (inner(keys, key)?, inner(values, value)?);
            each(array, move |range: std::ops::Range<usize>, out| {
                enclose(b"{}", range, out, |index, out| {
                    let start = out.len();
                    keys.write(index, out);
                    if style == Style::Document {
                        quote_from(start, out);
                    }
                    out.push(b':');
                    values.write(index, out);
                });
            })
        }
        HiveType::Struct(fields) => {
            let columns = fields.iter().zip(array.as_struct_opt()?.columns());
            let label = |name: &str| {
                let mut label = Vec::new();
                write_json_string(name, &mut label);
                label.push(b':');
                label
            };
            let fields = columns.map(|(field, column)| Some((label(&field.name), inner(column, &field.ty)?)));
            let fields: Vec<_> = fields.collect::<Option<_>>()?;
            Some(Box::new(move |row, out| {
                enclose(b"{}", &fields, out, |(label, field), out| {
                    out.extend_from_slice(label);
                    field.write(row, out);
                });
            }))
        }
        HiveType::Union(members) => {
            let (tags, columns) = array.as_struct_opt()?.columns().split_first()?;
            let tags = i8::values(tags)?;
            let members: Vec<_> =
                columns.iter().zip(members).map(|(column, ty)| inner(column, ty)).collect::<Option<_>>()?;
            Some(Box::new(move |row, out| {
                enclose(b"{}", members.get(tags[row] as usize), out, |member, out| {
                    write_integer(tags[row], out);
                    out.push(b':');
                    member.write(row, out);
                });
            }))
        }
        _ => None,
    }
}

pub(crate) fn write_json_string(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    for byte in text.bytes() {
        match byte {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
            8 => out.extend_from_slice(b"\\b"),
            12 => out.extend_from_slice(b"\\f"),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            ..b' ' => out.extend_from_slice(format!("\\u{byte:04x}").as_bytes()),
            _ => out.push(byte),
        }
    }
    out.push(b'"');
}
