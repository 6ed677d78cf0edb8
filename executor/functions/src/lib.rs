//! Hive's type rules for expressions, and its built-in functions. (The API; the bodies follow.)
#![allow(unused_variables)]

mod memory;
pub mod text;

use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{AggregateUDF, Expr, ScalarUDF};
use serde::{Deserialize, Serialize};
use skep_schemas::catalog::BucketingVersion;
use skep_schemas::{Column, Error, HiveType, Result, Settings};

pub use memory::{NANOS_TYPE, arrow_type, entry_fields, list_field};

fn later<T>() -> Result<T> {
    Err(Error::unsupported("functions are not written yet"))
}

/// A time zone. The default is UTC.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TimeZone(i32);
impl TimeZone {
    /// The zone of this process.
    pub fn system() -> Self {
        Self(0)
    }
    pub fn parse(name: &str) -> Option<Self> {
        None
    }
}

/// What a function may know of its statement.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallContext {
    pub zone: TimeZone,
    /// The statement's time, in milliseconds since 1970.
    pub now_millis: i64,
    pub user: String,
    pub database: String,
    pub strict_types: bool,
}
impl CallContext {
    /// The context of a statement that starts now.
    pub fn new(settings: &Settings, user: &str, database: &str) -> Result<Self> {
        Ok(Self::default())
    }
}

/// An expression, whose Arrow type is exactly `arrow_type(&ty)`.
#[derive(Debug, Clone, PartialEq)]
pub struct Typed {
    pub expr: Expr,
    pub ty: HiveType,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IntervalUnit {
    YearToMonth,
    DayToSecond,
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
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
    /// The value of an integer constant of any width.
    pub fn constant_integer(&self) -> Option<i64> {
        None
    }
    pub fn constant_text(&self) -> Option<&str> {
        None
    }
    /// A bare NULL, of type void.
    pub fn null() -> Self {
        Self::literal(ScalarValue::Null, HiveType::Void)
    }
    pub fn null_of(ty: &HiveType) -> Result<Self> {
        later()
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
    pub fn string(value: impl Into<String>) -> Self {
        Self::literal(ScalarValue::Utf8View(Some(value.into())), HiveType::String)
    }
    /// A number as written, with its suffix: `1`, `1Y`, `1S`, `1L`, `1.5`, `1.5BD`, `1e3`, `1D`.
    pub fn number(text: &str) -> Result<Self> {
        later()
    }
    /// `_charset 0xHEX` or `_charset 'text'`.
    pub fn charset_string(charset: &str, bytes: &[u8]) -> Result<Self> {
        later()
    }
    pub fn date(text: &str) -> Result<Self> {
        later()
    }
    pub fn timestamp(text: &str) -> Result<Self> {
        later()
    }
    pub fn timestamp_local(text: &str, ctx: &CallContext) -> Result<Self> {
        later()
    }
    /// `INTERVAL value unit`, where `value` is text or an integer, constant or not.
    pub fn interval(value: Typed, unit: IntervalUnit, ctx: &CallContext) -> Result<Self> {
        later()
    }
}

/// Calls a function or an operator by Hive's name, in any case.
///
/// Operators: `+ - * / % div & | ^ ~ || negative positive = == <> != < <= > >= <=> and or not ! like rlike regexp
/// likeany likeall isnull isnotnull istrue isnottrue isfalse isnotfalse`; `in(x, a, b...)`; `between(x, low, high)`;
/// `case(x, when, then, ..., [else])`; `when(condition, then, ..., [else])`; `index(a, i)`. For NOT IN, NOT BETWEEN
/// and NOT LIKE, call `not` on the result. `EXTRACT(f FROM x)` is `f(x)`; `FLOOR(x TO f)` is `floor_f(x)`.
pub fn call(name: &str, args: Vec<Typed>, ctx: &CallContext) -> Result<Typed> {
    later()
}
/// `value.name`, of a struct or an array of structs.
pub fn field(value: Typed, name: &str) -> Result<Typed> {
    later()
}
pub fn cast(value: Typed, to: &HiveType, ctx: &CallContext) -> Result<Typed> {
    later()
}
/// The conversion that INSERT does; also brings a UNION branch to the common type.
pub fn assign(value: Typed, to: &HiveType, ctx: &CallContext) -> Result<Typed> {
    later()
}
pub fn common_type_for_union(left: &HiveType, right: &HiveType) -> Option<HiveType> {
    None
}
/// Both sides, cast to the type in which Hive compares them.
pub fn comparable(left: Typed, right: Typed, ctx: &CallContext) -> Result<(Typed, Typed)> {
    later()
}
/// The boolean that WHERE, ON and HAVING test.
pub fn to_condition(value: Typed) -> Result<Expr> {
    later()
}
/// Makes calls that parse the same input share one parse. Same length, order and types as `exprs`.
pub fn fuse(exprs: Vec<Expr>) -> Result<Vec<Expr>> {
    Ok(exprs)
}
/// The INT bucket number of a row.
pub fn bucket(args: Vec<Typed>, version: BucketingVersion, count: u32) -> Result<Typed> {
    later()
}

pub struct Aggregate {
    pub udf: Arc<AggregateUDF>,
    pub args: Vec<Expr>,
    pub distinct: bool,
    /// The type of what `finish` gives.
    pub ty: HiveType,
}
impl Aggregate {
    /// The call, as an expression for an Aggregate node.
    pub fn expr(&self) -> Expr {
        self.udf.call(self.args.clone())
    }
    /// Converts the aggregate's raw result (its output column) to Hive's.
    pub fn finish(&self, raw: Expr) -> Result<Typed> {
        later()
    }
}
/// No arguments to `count` is `count(*)`.
pub fn aggregate(name: &str, args: Vec<Typed>, distinct: bool, ctx: &CallContext) -> Result<Aggregate> {
    later()
}

pub struct Generator {
    pub columns: Vec<Column>,
    pub shape: Shape,
}
pub enum Shape {
    /// Exactly one output row for each input row: an expression for each column. (Pass them through `fuse`.)
    OneRow(Vec<Expr>),
    /// A list to unnest: of the values if there is one column, and otherwise of structs (see `Generator::split`).
    Rows(Expr),
}
impl Generator {
    /// The columns of one unnested element of `Shape::Rows`.
    pub fn split(&self, element: Expr) -> Result<Vec<Typed>> {
        later()
    }
}
pub fn table_function(name: &str, args: Vec<Typed>, ctx: &CallContext) -> Result<Generator> {
    later()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Scalar,
    Aggregate,
    Window,
    Table,
}
pub fn kind(name: &str) -> Option<Kind> {
    None
}
/// Every name, synonyms and operators too, in order.
pub fn names() -> Vec<&'static str> {
    vec![]
}
/// The lines of DESCRIBE FUNCTION [EXTENDED].
pub fn help(name: &str, extended: bool) -> Option<Vec<String>> {
    None
}

/// None if the function is not one of this crate's.
pub fn encode(udf: &ScalarUDF) -> Option<Vec<u8>> {
    None
}
pub fn decode(bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
    later()
}
pub fn encode_aggregate(udf: &AggregateUDF) -> Option<Vec<u8>> {
    None
}
pub fn decode_aggregate(bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
    later()
}

/// Converts a column by the rules of CAST; nested types convert member by member.
pub fn cast_array(array: &ArrayRef, from: &HiveType, to: &HiveType, zone: &TimeZone) -> Result<ArrayRef> {
    later()
}
/// A partition's value; NULL if the text is not of the type.
pub fn text_to_scalar(text: &str, ty: &HiveType) -> Result<ScalarValue> {
    later()
}
/// The text of a partition's value; none for NULL.
pub fn scalar_to_text(value: &ScalarValue, ty: &HiveType) -> Result<Option<String>> {
    later()
}
