//! An expression with its Hive type, and the literals.

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;
pub use skep_schemas::types::IntervalUnit;
use skep_schemas::types::MAX_DECIMAL_PRECISION;
use skep_schemas::{Error, HiveType, Result};

use crate::call::apply;
use crate::kernel::fault;
use crate::types::decimal;
use crate::{CallContext, arrow_type, cast, text};

/// An expression, whose Arrow type is exactly `arrow_type(&ty)`.
#[derive(Debug, Clone, PartialEq)]
pub struct Typed {
    pub expr: Expr,
    pub ty: HiveType,
}

fn malformed(what: &str, text: &str, form: &str) -> Error {
    Error::invalid(format!("'{text}' is not {what}")).hint(format!("write it like {form}"))
}

impl Typed {
    pub fn new(expr: Expr, ty: HiveType) -> Self {
        Self { expr, ty }
    }

    pub fn literal(value: ScalarValue, ty: HiveType) -> Self {
        Self::new(Expr::Literal(value, None), ty)
    }

    pub fn constant(&self) -> Option<&ScalarValue> {
        self.expr.as_literal()
    }

    /// Whether the expression has more than so many nodes.
    pub(crate) fn is_larger_than(&self, nodes: usize) -> bool {
        let mut sizes = 1..;
        self.expr.exists(|_| Ok(sizes.next() > Some(nodes))).unwrap_or(true)
    }

    /// A copy, for a place that needs the value again. Copies of copies double at each level, hence the limit.
    pub fn copy(&self) -> Result<Self> {
        const MOST_NODES: usize = 20_000;
        if self.is_larger_than(MOST_NODES) {
            return Err(Error::limit(format!("this expression expands to more than {MOST_NODES} operations"))
                .hint("compute its inner part in a subquery"));
        }
        Ok(self.clone())
    }

    /// The value of an integer constant of any width.
    pub fn constant_integer(&self) -> Option<i64> {
        match *self.constant().filter(|_| self.ty.is_integer())? {
            ScalarValue::Int8(value) => value.map(i64::from),
            ScalarValue::Int16(value) => value.map(i64::from),
            ScalarValue::Int32(value) => value.map(i64::from),
            ScalarValue::Int64(value) => value,
            _ => None,
        }
    }

    pub fn constant_text(&self) -> Option<&str> {
        self.constant()?.try_as_str()?
    }

    /// A bare NULL, of type void.
    pub fn null() -> Self {
        Self::literal(ScalarValue::Null, HiveType::Void)
    }

    pub fn null_of(ty: &HiveType) -> Result<Self> {
        Ok(Self::literal(ScalarValue::try_new_null(&arrow_type(ty)).map_err(fault)?, ty.clone()))
    }

    pub fn boolean(value: bool) -> Self {
        Self::literal(value.into(), HiveType::Boolean)
    }

    pub fn int(value: i32) -> Self {
        Self::literal(value.into(), HiveType::Int)
    }

    pub fn bigint(value: i64) -> Self {
        Self::literal(value.into(), HiveType::BigInt)
    }

    pub fn double(value: f64) -> Self {
        Self::literal(value.into(), HiveType::Double)
    }

    pub fn string(value: impl Into<String>) -> Self {
        Self::literal(ScalarValue::Utf8View(Some(value.into())), HiveType::String)
    }

    /// A decimal of the least type that holds it.
    fn decimal(value: i128, scale: u8) -> Self {
        let (value, scale) = decimal::normalize(value, scale);
        let precision = decimal::precision_of(value, scale);
        Self::literal(ScalarValue::Decimal128(Some(value), precision, scale as i8), HiveType::Decimal(precision, scale))
    }

    /// A value of one of the types that are held as nanoseconds.
    pub(crate) fn nanos(value: i128, ty: HiveType) -> Self {
        Self::literal(ScalarValue::Decimal128(Some(value), 38, 9), ty)
    }

    /// A decimal constant with the least type that holds it; anything else as it is.
    ///
    /// Hive sizes arithmetic by a constant's own digits, and prints a constant column of a result without padding:
    /// `select cast(1 as decimal(10,2))` shows `1`.
    pub fn trimmed(self) -> Self {
        match (self.constant(), &self.ty) {
            (Some(ScalarValue::Decimal128(Some(value), ..)), HiveType::Decimal(_, scale)) => {
                Self::decimal(*value, *scale)
            }
            _ => self,
        }
    }

    /// A number as written, with its suffix: `1`, `1Y`, `1S`, `1L`, `1.5`, `1.5BD`, `1e3`, `1D`.
    pub fn number(text: &str) -> Result<Self> {
        let exact = |digits: &str| {
            let parse = |scale| Some(Self::decimal(text::parse_decimal(digits.as_bytes(), 38, scale)?, scale));
            let decimals = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len().min(38) as u8);
            (0..=if digits.contains(['e', 'E']) { MAX_DECIMAL_PRECISION } else { decimals }).rev().find_map(parse)
        };
        let double = || text::lazy_double(text.as_bytes()).map(Self::double);
        let digits = text.trim_end_matches(|last: char| last.is_ascii_alphabetic());
        let number = match &text[digits.len()..] {
            "Y" => digits.parse::<i8>().ok().map(|value| Self::literal(value.into(), HiveType::TinyInt)),
            "S" => digits.parse::<i16>().ok().map(|value| Self::literal(value.into(), HiveType::SmallInt)),
            "L" => digits.parse().ok().map(Self::bigint),
            "BD" => exact(digits),
            "" if !digits.contains(['e', 'E']) => {
                let integer = digits.parse().map(Self::int).or_else(|_| digits.parse().map(Self::bigint));
                integer.ok().or_else(|| exact(digits)).or_else(double)
            }
            _ => double(),
        };
        number.ok_or_else(|| {
            Error::invalid(format!("{text} is not a valid number"))
                .hint("a suffix (Y, S, L, D or BD) must be in capitals, and the number must fit its type")
        })
    }

    /// `_charset 0xHEX` or `_charset 'text'`.
    pub fn charset_string(charset: &str, bytes: &[u8]) -> Result<Self> {
        Ok(Self::string(crate::java::Charset::named(charset.trim_start_matches('_'))?.decode(bytes)))
    }

    pub fn date(text: &str) -> Result<Self> {
        let days = text::lazy_date(text.as_bytes()).ok_or_else(|| malformed("a date", text, "2024-03-15"))?;
        Ok(Self::literal(ScalarValue::Date32(Some(days)), HiveType::Date))
    }

    pub fn timestamp(text: &str) -> Result<Self> {
        let nanos = text::lazy_timestamp(text.as_bytes());
        Ok(Self::nanos(
            nanos.ok_or_else(|| malformed("a timestamp", text, "2024-03-15 08:30:00"))?,
            HiveType::Timestamp,
        ))
    }

    pub fn timestamp_local(text: &str, ctx: &CallContext) -> Result<Self> {
        let nanos = text::parse_timestamp_local(text.as_bytes(), &ctx.zone)
            .ok_or_else(|| malformed("a timestamp", text, "2024-03-15 08:30:00 Asia/Shanghai"))?;
        Ok(Self::nanos(nanos, HiveType::TimestampLocal))
    }

    /// `INTERVAL value unit`, where `value` is text or an integer, constant or not.
    pub fn interval(value: Typed, unit: IntervalUnit, ctx: &CallContext) -> Result<Self> {
        use HiveType::{IntervalDayTime, IntervalYearMonth};
        let written = value.constant_text().map(str::to_owned);
        let counted = |count: Typed, as_type: HiveType, size: i32, ty: HiveType| {
            let units = apply("*", [cast(count, &as_type, ctx)?, Self::int(size)], ctx)?;
            let held_as = if ty == IntervalDayTime { HiveType::Decimal(38, 9) } else { HiveType::Int };
            Ok::<_, Error>(Self::new(cast(units, &held_as, ctx)?.expr, ty))
        };
        let (interval, form) = match unit {
            IntervalUnit::YearToMonth => (cast(value, &IntervalYearMonth, ctx)?, "1-6"),
            IntervalUnit::DayToSecond => (cast(value, &IntervalDayTime, ctx)?, "1 12:30:00"),
            IntervalUnit::Year => (counted(value, HiveType::Int, 12, IntervalYearMonth)?, "2"),
            IntervalUnit::Month => (counted(value, HiveType::Int, 1, IntervalYearMonth)?, "2"),
            IntervalUnit::Day => (counted(value, HiveType::BigInt, 86_400, IntervalDayTime)?, "2"),
            IntervalUnit::Hour => (counted(value, HiveType::BigInt, 3600, IntervalDayTime)?, "2"),
            IntervalUnit::Minute => (counted(value, HiveType::BigInt, 60, IntervalDayTime)?, "2"),
            IntervalUnit::Second => (counted(value, HiveType::Decimal(28, 9), 1, IntervalDayTime)?, "2.5"),
        };
        match written {
            Some(text) if interval.constant().is_some_and(ScalarValue::is_null) => {
                Err(malformed("an interval", &text, form))
            }
            _ => Ok(interval),
        }
    }
}
