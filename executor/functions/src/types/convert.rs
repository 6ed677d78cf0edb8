//! Converts columns from type to type. A value that the new type cannot hold becomes NULL, or wraps as in Java.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StructArray, new_null_array};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use skep_schemas::HiveType;

use super::decimal::{self, Rounding};
use super::{is_interval, is_time};
use crate::kernel::{Batch, Computed, Put, mismatch};
use crate::text::{self, Printer, Style};
use crate::time::{self, NANOS};
use crate::{TimeZone, arrow_type};

/// Whether Hive converts `from` to `to` at all.
pub fn is_convertible(from: &HiveType, to: &HiveType) -> bool {
    use HiveType::*;
    match (from, to) {
        _ if from == to => true,
        (Void, _) => true,
        (Array(from), Array(to)) => is_convertible(from, to),
        (Map(k1, v1), Map(k2, v2)) => is_convertible(k1, k2) && is_convertible(v1, v2),
        (Struct(from), Struct(to)) => from.iter().zip(to).all(|(from, to)| is_convertible(&from.ty, &to.ty)),
        (Union(from), Union(to)) => from.len() <= to.len() && from.iter().zip(to).all(|(a, b)| is_convertible(a, b)),
        _ if !from.is_primitive() || !to.is_primitive() || *to == Void => false,
        _ if from.is_text() || to.is_text() => true,
        (Binary, _) | (_, Binary) => false,
        (TimestampLocal, other) | (other, TimestampLocal) => is_time(other),
        (_, Date) => is_time(from),
        _ => !is_interval(from) && !is_interval(to),
    }
}

/// Whether every value of `from` is, bit for bit, the same value of `to`.
pub fn is_identity(from: &HiveType, to: &HiveType) -> bool {
    use HiveType::*;
    match (from, to) {
        (Varchar(_) | Char(_), String) => true,
        (Varchar(short) | Char(short), Varchar(long)) | (Char(short), Char(long)) => short <= long,
        _ => from == to,
    }
}

/// What a conversion needs to know of the session.
#[derive(Clone, Copy, Default)]
pub struct Converter {
    pub zone: TimeZone,
    pub integers_are_seconds: bool,
}

impl Converter {
    pub fn convert(&self, array: &ArrayRef, from: &HiveType, to: &HiveType) -> Computed {
        use HiveType::*;
        if is_identity(from, to) {
            return Ok(array.clone());
        }
        let output = arrow_type(to);
        let b = Batch::new(std::slice::from_ref(array), array.len(), &output);
        let via = |step: HiveType| self.convert(&self.convert(array, from, &step)?, &step, to);
        match (from, to) {
            (Void, _) => Ok(new_null_array(&output, array.len())),
            _ if !from.is_primitive() => self.nested(array, from, to, &output),
            _ if from.is_text() => self.text_as(&b, to),
            (Binary, String) => match array.as_binary_view_opt().map(|bytes| bytes.clone().to_string_view()) {
                Some(Ok(valid)) => Ok(Arc::new(valid)),
                _ => b.text(|bytes: &[u8], out| out.put(bytes)),
            },
            (_, String) => {
                let printer = Printer::styled(array, from, &self.zone, Style::Cast).ok_or_else(|| mismatch(array))?;
                b.text_by_row(|row, out| (!printer.is_null(row)).then(|| printer.write(row, out)))
            }
            (_, Varchar(_) | Char(_)) => via(String),
            (Boolean | TinyInt | SmallInt | Int, BigInt) | (Float, Double) | (Double | BigInt, Float) => {
                arrow::compute::cast(array, &output)
            }
            (Boolean | TinyInt | SmallInt | Int, _) => via(BigInt),
            (BigInt, _) => self.integer_as(&b, to),
            (Float, &Decimal(precision, scale)) => {
                b.map(|x: f32| text::parse_decimal(ryu::Buffer::new().format(x).as_bytes(), precision, scale))
            }
            (Float, _) | (Timestamp, Decimal(..) | Float) => via(Double),
            (Double, _) => double_as(&b, to),
            (&Decimal(precision, scale), _) => decimal_as(&b, precision, scale, to),
            (Date, Timestamp) => b.map(|days| Some(time::midnight(days))),
            (Date, TimestampLocal) => via(Timestamp),
            (Date, _) => Ok(new_null_array(&output, array.len())),
            (TimestampLocal, Timestamp) => b.map(|instant| Some(self.zone.clock_of(instant))),
            (TimestampLocal, _) => via(Timestamp),
            (Timestamp, TimestampLocal) => b.map(|clock| Some(self.zone.instant_of(clock))),
            (Timestamp, Date) => b.map(time::day_of),
            (Timestamp, Boolean) => b.map(|nanos: i128| Some(nanos != 0)),
            (Timestamp, Double) => b.map(|nanos| {
                let (seconds, nanos) = time::split(nanos);
                Some(seconds as f64 + nanos as f64 / NANOS as f64)
            }),
            (Timestamp, _) if to.is_integer() => b.map(|nanos| within(time::split(nanos).0, to)),
            _ => Err(ArrowError::CastError(format!("cannot convert {from} to {to}"))),
        }
    }

    fn text_as(&self, b: &Batch, to: &HiveType) -> Computed {
        use HiveType::*;
        match *to {
            Boolean => b.map(|text| Some(text::parse_boolean(text))),
            Float => b.map(text::lazy_float),
            Double => b.map(text::lazy_double),
            Decimal(precision, scale) => b.map(|text| text::parse_decimal(text, precision, scale)),
            Varchar(length) => b.slice(|text| Some(text::fit_varchar(text, length))),
            Char(length) => b.slice(|text| Some(text::fit_char(text, length))),
            Binary => Ok(Arc::new(b.strings(0)?.clone().to_binary_view())),
            Date => b.map(text::lazy_date),
            Timestamp => b.map(text::parse_timestamp),
            TimestampLocal => b.map(|text| text::parse_timestamp_local(text, &self.zone)),
            IntervalYearMonth => b.map(text::parse_year_month),
            IntervalDayTime => b.map(text::parse_day_time),
            _ => b.map(|text| within(text::parse_integer(text)?, to)),
        }
    }

    fn integer_as(&self, b: &Batch, to: &HiveType) -> Computed {
        match *to {
            HiveType::Boolean => b.map(|x: i64| Some(x != 0)),
            HiveType::Double => b.map(|x: i64| Some(x as f64)),
            HiveType::Decimal(precision, scale) => {
                b.map(|x: i64| decimal::fit(decimal::rescale(x.into(), 0, scale)?, precision))
            }
            HiveType::Timestamp => {
                let unit = if self.integers_are_seconds { NANOS } else { NANOS / 1000 };
                b.map(|x: i64| time::in_range(i128::from(x) * i128::from(unit)))
            }
            _ => b.map(Some::<i64>),
        }
    }

    /// Members convert by position, and those that `from` lacks are NULL.
    fn nested(&self, array: &ArrayRef, from: &HiveType, to: &HiveType, output: &DataType) -> Computed {
        use HiveType::*;
        let members = |ty: &HiveType| match ty {
            Struct(fields) => fields.iter().map(|field| field.ty.clone()).collect(),
            Union(members) => [TinyInt].iter().chain(members).cloned().collect(),
            Map(key, value) => vec![*key.clone(), *value.clone()],
            _ => Vec::new(),
        };
        match (array.as_list_opt::<i32>(), array.as_struct_opt(), output) {
            (Some(list), _, DataType::List(field)) => {
                let values = match (from, to) {
                    (Array(from), Array(to)) => self.convert(list.values(), from, to)?,
                    _ => self.nested(list.values(), from, to, field.data_type())?,
                };
                Ok(Arc::new(ListArray::try_new(field.clone(), list.offsets().clone(), values, list.nulls().cloned())?))
            }
            (_, Some(record), DataType::Struct(fields)) => {
                let mut sources = record.columns().iter().zip(members(from));
                let columns = members(to).into_iter().map(|to| match sources.next() {
                    Some((column, from)) => self.convert(column, &from, &to),
                    None => Ok(new_null_array(&arrow_type(&to), array.len())),
                });
                let (columns, nulls) = (columns.collect::<Result<_, _>>()?, record.nulls().cloned());
                Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, array.len())?))
            }
            _ => Err(mismatch(array)),
        }
    }
}

/// The value, if the integer type `ty` holds it.
#[inline]
fn within(value: i64, ty: &HiveType) -> Option<i64> {
    let held: i64 = match ty {
        HiveType::TinyInt => (value as i8).into(),
        HiveType::SmallInt => (value as i16).into(),
        HiveType::Int => (value as i32).into(),
        _ => value,
    };
    (held == value).then_some(value)
}

fn double_as(b: &Batch, to: &HiveType) -> Computed {
    // Hive goes through the digits that it would print, so that 0.1 becomes exactly 0.1.
    let exact =
        |x: f64, precision, scale| text::parse_decimal(ryu::Buffer::new().format(x).as_bytes(), precision, scale);
    match *to {
        HiveType::Boolean => b.map(|x: f64| Some(x != 0.0)),
        HiveType::BigInt => b.map(|x: f64| Some(x as i64)),
        HiveType::Decimal(precision, scale) => b.map(|x| exact(x, precision, scale)),
        HiveType::Timestamp => b.map(|x| time::in_range(exact(x, 38, 18)? / i128::from(NANOS))),
        _ => b.map(|x: f64| Some(i64::from(x as i32))),
    }
}

fn decimal_as(b: &Batch, precision: u8, scale: u8, to: &HiveType) -> Computed {
    match *to {
        HiveType::Boolean => b.map(|x: i128| Some(x != 0)),
        HiveType::Float | HiveType::Double => b.map(|x| Some(decimal::to_double(x, scale))),
        HiveType::Decimal(wider, same) if same == scale && wider >= precision => {
            let decimals = b.column(0)?.as_primitive_opt::<arrow::datatypes::Decimal128Type>();
            Ok(Arc::new(decimals.ok_or_else(|| mismatch(&b.columns[0]))?.clone().with_data_type(arrow_type(to))))
        }
        HiveType::Decimal(precision, new) => b.map(|x| decimal::fit(decimal::rescale(x, scale, new)?, precision)),
        HiveType::Timestamp => b.map(|x| {
            let cut = decimal::divide(x, decimal::power(scale.saturating_sub(9)), Rounding::TowardZero);
            time::in_range(decimal::rescale(cut, scale.min(9), 9)?)
        }),
        _ => b.map(|x| within(decimal::divide(x, decimal::power(scale), Rounding::TowardZero).try_into().ok()?, to)),
    }
}
