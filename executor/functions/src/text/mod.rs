//! The text form of each type. `parse_*` follow CAST; `lazy_*` follow LazySimpleSerDe, which is stricter.
#![allow(unused_variables, clippy::ptr_arg)]
use crate::TimeZone;
use arrow::array::ArrayRef;
use skep_schemas::{HiveType, Result};

pub fn lazy_boolean(text: &[u8]) -> Option<bool> {
    None
}
/// T is i8, i16, i32 or i64.
pub fn lazy_integer<T: TryFrom<i64>>(text: &[u8]) -> Option<T> {
    None
}
pub fn lazy_float(text: &[u8]) -> Option<f32> {
    None
}
pub fn lazy_double(text: &[u8]) -> Option<f64> {
    None
}
/// Days since 1970.
pub fn lazy_date(text: &[u8]) -> Option<i32> {
    None
}
/// Nanoseconds since 1970.
pub fn lazy_timestamp(text: &[u8]) -> Option<i128> {
    None
}
/// Base64 if the text is Base64, and otherwise the bytes themselves.
pub fn lazy_binary(text: &[u8]) -> std::borrow::Cow<'_, [u8]> {
    text.into()
}
/// The unscaled value, rounded half up; none if it does not fit. Serves CAST and files alike.
pub fn parse_decimal(text: &[u8], precision: u8, scale: u8) -> Option<i128> {
    None
}
pub fn parse_timestamp_local(text: &[u8], zone: &TimeZone) -> Option<i128> {
    None
}
pub fn parse_year_month(text: &[u8]) -> Option<i32> {
    None
}
pub fn parse_day_time(text: &[u8]) -> Option<i128> {
    None
}
/// The first `length` characters: a VARCHAR's memory form.
pub fn fit_varchar(text: &str, length: u32) -> &str {
    text
}
/// The first `length` characters without trailing spaces: a CHAR's memory form.
pub fn fit_char(text: &str, length: u32) -> &str {
    text
}

pub fn write_boolean(value: bool, out: &mut Vec<u8>) {}
pub fn write_integer(value: impl itoa::Integer, out: &mut Vec<u8>) {}
pub fn write_float(value: f32, out: &mut Vec<u8>) {}
pub fn write_double(value: f64, out: &mut Vec<u8>) {}
/// With all `scale` decimals, as files and results have it.
pub fn write_decimal(value: i128, scale: u8, out: &mut Vec<u8>) {}
/// Padded to `length` characters.
pub fn write_char(value: &str, length: u32, out: &mut Vec<u8>) {}
pub fn write_date(days: i32, out: &mut Vec<u8>) {}
pub fn write_timestamp(nanos: i128, out: &mut Vec<u8>) {}
pub fn write_timestamp_local(nanos: i128, zone: &TimeZone, out: &mut Vec<u8>) {}
pub fn write_year_month(months: i32, out: &mut Vec<u8>) {}
pub fn write_day_time(nanos: i128, out: &mut Vec<u8>) {}

/// Prints one column as Hive prints results: `NULL`, `800.0`, `["a","b"]`. A BINARY is its own bytes.
pub struct Printer<'a>(&'a ArrayRef);
impl<'a> Printer<'a> {
    pub fn new(array: &'a ArrayRef, ty: &'a HiveType, zone: &'a TimeZone) -> Result<Self> {
        Ok(Self(array))
    }
    pub fn is_null(&self, row: usize) -> bool {
        self.0.is_null(row)
    }
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {}
}
