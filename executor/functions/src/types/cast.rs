//! CAST, and the conversions that Hive adds by itself.

use arrow::array::ArrayRef;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{self, Expr};
use skep_schemas::{Error, HiveType, Result};

use super::convert::{Converter, is_convertible, is_identity};
use crate::call::Call;
use crate::kernel::fault;
use crate::registry::declare;
use crate::text::Printer;
use crate::{CallContext, TimeZone, Typed, arrow_type};

declare! {
    /// Converts a value; NULL if it has no counterpart in the new type.
    scalar "cast" ("any value"), kernel;
    /// The same as CAST to BOOLEAN.
    scalar "boolean" ("primitive value") "boolean(2)" => "true", |c| to(c, HiveType::Boolean);
    /// The same as CAST to TINYINT.
    scalar "tinyint" ("primitive value") "tinyint(129)" => "-127", |c| to(c, HiveType::TinyInt);
    /// The same as CAST to SMALLINT.
    scalar "smallint" ("primitive value") "smallint('12')" => "12", |c| to(c, HiveType::SmallInt);
    /// The same as CAST to INT.
    scalar "int" ("primitive value") "int('1.9')" => "1", |c| to(c, HiveType::Int);
    /// The same as CAST to BIGINT.
    scalar "bigint" ("primitive value") "bigint('x')" => "NULL", |c| to(c, HiveType::BigInt);
    /// The same as CAST to FLOAT.
    scalar "float" ("primitive value") "float(1)" => "1.0", |c| to(c, HiveType::Float);
    /// The same as CAST to DOUBLE.
    scalar "double" ("primitive value") "double('1e7')" => "1.0E7", |c| to(c, HiveType::Double);
    /// The same as CAST to DECIMAL(10,0).
    scalar "decimal" ("primitive value") "`decimal`(2.5)" => "3", |c| to(c, HiveType::Decimal(10, 0));
    /// The same as CAST to STRING.
    scalar "string" ("primitive value") "string(true)" => "TRUE", |c| to(c, HiveType::String);
    /// The same as CAST to BINARY.
    scalar "binary" ("primitive value") "hex(binary('a'))" => "61", |c| to(c, HiveType::Binary);
    /// The same as CAST to DATE.
    scalar "date" ("primitive value") "date('2024-2-9')" => "2024-02-09", |c| to(c, HiveType::Date);
    /// The same as CAST to TIMESTAMP.
    scalar "timestamp" ("primitive value") "timestamp(1.5)" => "1970-01-01 00:00:01.5", |c| to(c, HiveType::Timestamp);
    /// Reads an interval written as years-months.
    scalar "interval_year_month" ("primitive value") "interval_year_month('1-2')" => "1-2",
        |c| to(c, HiveType::IntervalYearMonth);
    /// Reads an interval written as days hours:minutes:seconds.
    scalar "interval_day_time" ("primitive value") "interval_day_time('1 2:3:4')" => "1 02:03:04.000000000",
        |c| to(c, HiveType::IntervalDayTime);
}

fn to(c: Call, ty: HiveType) -> Result<Typed> {
    let ctx = c.ctx;
    let [value] = c.into_args()?;
    cast(value, &ty, ctx)
}

fn kernel(c: Call) -> Result<Typed> {
    let (from, to) = (c.ty(0).clone(), c.target()?);
    let converter = Converter { zone: c.ctx.zone, integers_are_seconds: c.ctx.integers_are_seconds };
    c.kernel(to.clone(), move |b| converter.convert(b.column(0)?, &from, &to))
}

pub fn cast(value: Typed, to: &HiveType, ctx: &CallContext) -> Result<Typed> {
    use HiveType::*;
    if is_identity(&value.ty, to) {
        return Ok(Typed::new(value.expr, to.clone()));
    }
    if !is_convertible(&value.ty, to) {
        return Err(Error::invalid(format!("cannot convert {} to {to}", value.ty)));
    }
    match (&value.ty, to) {
        (Void, _) => Typed::null_of(to),
        // DataFusion's optimizer sees through its own casts, so those serve where they are exact.
        (TinyInt, SmallInt | Int | BigInt) | (SmallInt, Int | BigInt) | (Int, BigInt) | (Float, Double)
            if !matches!(value.expr, Expr::Literal(..)) =>
        {
            Ok(Typed::new(logical_expr::cast(value.expr, arrow_type(to)), to.clone()))
        }
        _ => crate::call::targeted("cast", vec![value], Some(to.clone()), ctx),
    }
}

/// The conversion that INSERT does; it also brings a branch of a UNION to the common type.
pub fn assign(value: Typed, to: &HiveType, ctx: &CallContext) -> Result<Typed> {
    if let (HiveType::Struct(given), HiveType::Struct(wanted)) = (&value.ty, to)
        && given.len() != wanted.len()
    {
        return Err(Error::invalid(format!("cannot convert {} to {to}: the numbers of fields differ", value.ty)));
    }
    cast(value, to, ctx)
}

/// Converts a column by the rules of CAST; nested types convert member by member.
pub fn cast_array(array: &ArrayRef, from: &HiveType, to: &HiveType, zone: &TimeZone) -> Result<ArrayRef> {
    if !is_convertible(from, to) {
        return Err(Error::data(format!("cannot convert {from} to {to}")));
    }
    Converter { zone: *zone, integers_are_seconds: false }.convert(array, from, to).map_err(fault)
}

/// A partition's value; NULL if the text is not of the type.
pub fn text_to_scalar(text: &str, ty: &HiveType) -> Result<ScalarValue> {
    let text = ScalarValue::Utf8View(Some(text.to_owned())).to_array().map_err(fault)?;
    ScalarValue::try_from_array(&cast_array(&text, &HiveType::String, ty, &TimeZone::default())?, 0).map_err(fault)
}

/// The text of a partition's value; none for NULL.
pub fn scalar_to_text(value: &ScalarValue, ty: &HiveType) -> Result<Option<String>> {
    if value.is_null() {
        return Ok(None);
    }
    let (array, mut text) = (value.to_array().map_err(fault)?, Vec::new());
    match (value, ty) {
        (ScalarValue::Decimal128(Some(value), ..), HiveType::Decimal(_, scale)) => {
            crate::text::write_decimal_trimmed(*value, *scale, &mut text);
        }
        _ => Printer::new(&array, ty, &TimeZone::default())?.write(0, &mut text),
    }
    Ok(Some(String::from_utf8_lossy(&text).into_owned()))
}
