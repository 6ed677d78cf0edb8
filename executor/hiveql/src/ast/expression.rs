//! Expressions. Parentheses leave no node.

pub use skep_schemas::types::IntervalUnit;
use skep_schemas::{HiveType, Span};

use super::{Ident, OrderItem, Query};

#[derive(Debug, Clone)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub enum ExprKind {
    Literal(Literal),
    /// A bare name. `t.c` and `c.field` are both a `Field` of a `Column`.
    Column(Ident),
    Field(Box<Expr>, Ident),
    /// `base[index]`.
    Index(Box<Expr>, Box<Expr>),
    /// `*`, `t.*` or `db.t.*`, as a select item or a function's argument (`count(*)` too).
    Star(Vec<Ident>),
    Unary(UnaryOperator, Box<Expr>),
    Binary(Box<Expr>, BinaryOperator, Box<Expr>),
    /// Two or more operands.
    And(Vec<Expr>),
    /// Two or more operands.
    Or(Vec<Expr>),
    /// `IS [NOT] NULL`, `TRUE` or `FALSE`.
    Is {
        operand: Box<Expr>,
        test: IsTest,
        negated: bool,
    },
    Between {
        operand: Box<Expr>,
        low: Box<Expr>,
        high: Box<Expr>,
        negated: bool,
    },
    InList {
        operand: Box<Expr>,
        list: Vec<Expr>,
        negated: bool,
    },
    InSubquery {
        operand: Box<Expr>,
        query: Box<Query>,
        negated: bool,
    },
    /// `operand LIKE ANY (patterns)` or, with `all`, `LIKE ALL`.
    LikeList {
        operand: Box<Expr>,
        all: bool,
        patterns: Vec<Expr>,
    },
    Exists(Box<Query>),
    Subquery(Box<Query>),
    Case {
        operand: Option<Box<Expr>>,
        branches: Vec<(Expr, Expr)>,
        otherwise: Option<Box<Expr>>,
    },
    Cast(Box<Expr>, HiveType),
    /// Also what Hive's parser turns into calls: `a || b` is `concat`, `(a, b)` is `struct`, `CURRENT_DATE` is
    /// `current_date()`, `EXTRACT(YEAR FROM x)` is `year(x)`, `FLOOR(x TO DAY)` is `floor_day(x)`.
    Call(Box<Call>),
    /// `INTERVAL '1-2' YEAR TO MONTH`, `INTERVAL (n) DAY`, `3 DAYS`.
    Interval(Box<Expr>, IntervalUnit),
}

/// A minus sign is never part of a literal.
#[derive(Debug, Clone, PartialEq)]
pub enum Literal {
    Null,
    Boolean(bool),
    /// With its escapes resolved and its adjacent pieces joined.
    String(String),
    /// The digits, point and exponent as written, without the suffix.
    Number(String, NumberKind),
    /// `DATE '...'`; the text has not been checked.
    Date(String),
    Timestamp(String),
    TimestampLocal(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NumberKind {
    /// `12`: the type follows from the size.
    Integral,
    /// `1.5`, `1e3`.
    Fractional,
    /// `1Y`
    TinyInt,
    /// `1S`
    SmallInt,
    /// `1L`
    BigInt,
    /// `1.5BD`
    Decimal,
    /// `1.5D`
    Double,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum UnaryOperator {
    Plus,
    Minus,
    BitNot,
    Not,
}

/// `NOT LIKE` and `NOT RLIKE` are a `Not` around the operator; so is `IS DISTINCT FROM` around `NullSafeEqual`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum BinaryOperator {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// `DIV`
    IntegerDivide,
    Modulo,
    BitAnd,
    BitOr,
    BitXor,
    Equal,
    NotEqual,
    /// `<=>`
    NullSafeEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Like,
    /// `RLIKE` or `REGEXP`.
    Rlike,
}

impl BinaryOperator {
    /// The name of the function that Hive registers for the operator.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::IntegerDivide => "div",
            Self::Modulo => "%",
            Self::BitAnd => "&",
            Self::BitOr => "|",
            Self::BitXor => "^",
            Self::Equal => "=",
            Self::NotEqual => "<>",
            Self::NullSafeEqual => "<=>",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::Like => "like",
            Self::Rlike => "rlike",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IsTest {
    Null,
    True,
    False,
}

#[derive(Debug, Clone)]
pub struct Call {
    /// `db.f` is one name here, with its dot.
    pub name: Ident,
    pub distinct: bool,
    pub arguments: Vec<Expr>,
    pub over: Option<Window>,
}

/// `OVER w`, `OVER (w ORDER BY ...)` or `OVER (PARTITION BY ...)`. DISTRIBUTE, SORT and CLUSTER BY are folded in.
#[derive(Debug, Clone, Default)]
pub struct Window {
    pub base: Option<Ident>,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<OrderItem>,
    pub frame: Option<Frame>,
    pub span: Span,
}

/// A frame written with no BETWEEN ends at `CurrentRow`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Frame {
    pub units: FrameUnits,
    pub start: FrameBound,
    pub end: FrameBound,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrameUnits {
    Rows,
    Range,
}

/// `None` is UNBOUNDED.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrameBound {
    Preceding(Option<u64>),
    CurrentRow,
    Following(Option<u64>),
}
