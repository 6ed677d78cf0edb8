//! What stands between operators: literals, names, calls, CASE, CAST and subqueries.

use skep_schemas::{Error, Result};

use super::Parser;
use super::expression::call;
use crate::ast::{
    Call, Expr, ExprKind, Frame, FrameBound, FrameUnits, IntervalUnit, Literal, NumberKind, OrderItem, Window,
};
use crate::lexer::{Kind, is_reserved};

/// The reserved words that are also names of functions.
const RESERVED_FUNCTIONS: &[&str] = &[
    "IF",
    "ARRAY",
    "MAP",
    "BIGINT",
    "BINARY",
    "BOOLEAN",
    "CURRENT_DATE",
    "CURRENT_TIMESTAMP",
    "DATE",
    "DOUBLE",
    "FLOAT",
    "GROUPING",
    "INT",
    "SMALLINT",
    "TIMESTAMP",
];

/// Each unit of time, the function that EXTRACT calls for it, and its meaning in an interval.
const TIME_UNITS: &[(&str, &str, Option<IntervalUnit>)] = &[
    ("year", "year", Some(IntervalUnit::Year)),
    ("quarter", "quarter", None),
    ("month", "month", Some(IntervalUnit::Month)),
    ("week", "weekofyear", None),
    ("day", "day", Some(IntervalUnit::Day)),
    ("dayofweek", "dayofweek", None),
    ("hour", "hour", Some(IntervalUnit::Hour)),
    ("minute", "minute", Some(IntervalUnit::Minute)),
    ("second", "second", Some(IntervalUnit::Second)),
];

pub(super) fn number(text: &str) -> Literal {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let kind = match text[digits.len()..].to_ascii_uppercase().as_str() {
        "Y" => NumberKind::TinyInt,
        "S" => NumberKind::SmallInt,
        "L" => NumberKind::BigInt,
        "BD" => NumberKind::Decimal,
        "D" => NumberKind::Double,
        _ if digits.bytes().all(|byte| byte.is_ascii_digit()) => NumberKind::Integral,
        _ => NumberKind::Fractional,
    };
    Literal::Number(digits.to_owned(), kind)
}

impl Parser<'_> {
    pub(super) fn operand(&mut self) -> Result<ExprKind> {
        let start = self.span();
        let literal = match self.kind(0) {
            Kind::Number => number(self.advance()),
            Kind::String => Literal::String(self.string()?),
            Kind::Charset => self.encoded()?,
            Kind::Symbol if self.is_parameter() => return self.bound_operand(),
            Kind::Symbol if self.is(0, "(") => return self.in_parentheses(),
            Kind::Symbol if self.is(0, ".") && self.kind(1) == Kind::Number && !self.spelling(1).contains('.') => {
                number(&format!("0{}{}", self.advance(), self.advance()))
            }
            _ => return self.worded(),
        };
        self.perhaps_interval(Expr { kind: ExprKind::Literal(literal), span: self.since(start) })
    }

    /// `3 days` and `('1') day` are intervals, without the word.
    pub(super) fn perhaps_interval(&mut self, value: Expr) -> Result<ExprKind> {
        let constant = matches!(value.kind, ExprKind::Literal(Literal::String(_) | Literal::Number(..)));
        let unit = if constant { self.interval_unit()? } else { None };
        Ok(match unit {
            Some(unit) => ExprKind::Interval(Box::new(value), unit),
            None => value.kind,
        })
    }

    /// `_UTF-8 0xE982B5`, or a string in place of the digits.
    fn encoded(&mut self) -> Result<Literal> {
        let start = self.span();
        let charset = self.advance()[1..].to_ascii_uppercase().replace('-', "");
        if self.kind(0) == Kind::String {
            return self.string().map(Literal::String);
        }
        let digits = &self.advance()[2..];
        let bytes = (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok());
        let text = match (charset.as_str(), bytes.collect::<Option<Vec<u8>>>()) {
            (_, None) => return Err(Error::syntax("expected pairs of hexadecimal digits").at(self.since(start))),
            ("UTF8" | "ASCII" | "USASCII", Some(bytes)) => String::from_utf8_lossy(&bytes).into_owned(),
            ("ISO88591" | "LATIN1", Some(bytes)) => bytes.into_iter().map(char::from).collect(),
            _ => return Err(Error::unsupported("Skep reads literals in UTF-8 and ISO-8859-1 only").at(start)),
        };
        Ok(Literal::String(text))
    }

    fn in_parentheses(&mut self) -> Result<ExprKind> {
        let start = self.span();
        if self.is_subquery(0) {
            return self.subquery().map(ExprKind::Subquery);
        }
        match <[Expr; 1]>::try_from(self.parenthesized(Self::expressions)?) {
            Ok([only]) => self.perhaps_interval(only),
            Err(several) => Ok(call("struct", start, several)),
        }
    }

    fn worded(&mut self) -> Result<ExprKind> {
        let start = self.span();
        if self.is_name(0) || (self.is(1, "(") && self.is_any(0, RESERVED_FUNCTIONS)) {
            if self.is(1, "(") || (self.is(1, ".") && self.is(3, "(") && self.is_name(2)) {
                return Ok(ExprKind::Call(Box::new(self.call()?)));
            }
            if !(self.is(0, "TIMESTAMPLOCALTZ") && self.kind(1) == Kind::String) {
                return self.name().map(ExprKind::Column);
            }
        }
        let word = self.spelling(0).to_ascii_lowercase();
        let known = match word.as_str() {
            "null" | "true" | "false" | "current_date" | "current_timestamp" | "case" => true,
            "date" | "timestamp" | "timestamplocaltz" => self.kind(1) == Kind::String,
            "interval" => matches!(self.kind(1), Kind::String | Kind::Number) || self.is_any(1, &["(", "-"]),
            "cast" | "exists" | "extract" | "floor" => self.is(1, "("),
            _ => false,
        };
        if !known {
            return Err(self.expected_name("an expression"));
        }
        self.advance();
        Ok(match word.as_str() {
            "null" => ExprKind::Literal(Literal::Null),
            "true" | "false" => ExprKind::Literal(Literal::Boolean(word == "true")),
            "date" => ExprKind::Literal(Literal::Date(self.string()?)),
            "timestamp" => ExprKind::Literal(Literal::Timestamp(self.string()?)),
            "timestamplocaltz" => ExprKind::Literal(Literal::TimestampLocal(self.string()?)),
            "case" => self.case()?,
            "interval" => self.interval()?,
            "exists" => ExprKind::Exists(self.subquery()?),
            "cast" => self.parenthesized(|parser| {
                let operand = Box::new(parser.expression()?);
                parser.expect("AS")?;
                Ok(ExprKind::Cast(operand, parser.data_type()?))
            })?,
            "extract" => self.parenthesized(|parser| {
                let (_, function, _) = parser.time_unit()?;
                parser.expect("FROM")?;
                Ok(call(function, start, vec![parser.expression()?]))
            })?,
            "floor" => self.parenthesized(|parser| {
                let arguments = parser.expressions()?;
                let unit = parser.after("TO", Self::time_unit)?;
                Ok(call(&unit.map_or(word, |(unit, ..)| format!("floor_{unit}")), start, arguments))
            })?,
            _ => call(&word, start, Vec::new()),
        })
    }

    fn case(&mut self) -> Result<ExprKind> {
        let operand = if self.sees("WHEN") { None } else { Some(Box::new(self.expression()?)) };
        let mut branches = Vec::new();
        while branches.is_empty() || self.sees("WHEN") {
            self.expect("WHEN")?;
            let condition = self.expression()?;
            self.expect("THEN")?;
            branches.push((condition, self.expression()?));
        }
        let otherwise = self.after("ELSE", Self::expression)?.map(Box::new);
        self.expect("END")?;
        Ok(ExprKind::Case { operand, branches, otherwise })
    }

    fn interval(&mut self) -> Result<ExprKind> {
        let start = self.span();
        let value = if self.sees("(") {
            self.parenthesized(Self::expression)?
        } else {
            let sign = if self.eat("-") { "-" } else { "" };
            let literal = match self.kind(0) {
                Kind::Number if sign.is_empty() => number(self.advance()),
                Kind::Number => Literal::String(format!("-{}", self.advance())),
                _ => Literal::String(format!("{sign}{}", self.string()?)),
            };
            Expr { kind: ExprKind::Literal(literal), span: self.since(start) }
        };
        let unit = self.interval_unit()?.ok_or_else(|| self.expected("YEAR, MONTH, DAY, HOUR, MINUTE or SECOND"))?;
        Ok(ExprKind::Interval(Box::new(value), unit))
    }

    /// The unit of time that is next, in the singular or the plural.
    fn next_time_unit(&self) -> Option<(&'static str, &'static str, Option<IntervalUnit>)> {
        let word = (self.kind(0) == Kind::Word).then(|| self.spelling(0))?;
        let singular = word.strip_suffix(['s', 'S']).unwrap_or(word);
        TIME_UNITS.iter().copied().find(|(unit, ..)| singular.eq_ignore_ascii_case(unit))
    }

    fn time_unit(&mut self) -> Result<(&'static str, &'static str, Option<IntervalUnit>)> {
        let unit = self.next_time_unit().ok_or_else(|| self.expected("a unit of time, such as DAY"))?;
        self.advance();
        Ok(unit)
    }

    fn interval_unit(&mut self) -> Result<Option<IntervalUnit>> {
        let Some((_, _, Some(first))) = self.next_time_unit() else { return Ok(None) };
        let start = self.span();
        self.advance();
        match (first, self.after("TO", Self::time_unit)?) {
            (_, None) => Ok(Some(first)),
            (IntervalUnit::Year, Some(("month", ..))) => Ok(Some(IntervalUnit::YearToMonth)),
            (IntervalUnit::Day, Some(("second", ..))) => Ok(Some(IntervalUnit::DayToSecond)),
            _ => Err(Error::syntax("expected YEAR TO MONTH or DAY TO SECOND").at(self.since(start))),
        }
    }

    pub(super) fn call(&mut self) -> Result<Call> {
        let mut name = if is_reserved(self.spelling(0)) && self.is(1, "(") { self.any_name()? } else { self.name()? };
        if let Some(function) = self.after(".", Self::name)? {
            name.name = format!("{}.{}", name.name, function.name);
            name.span = self.since(name.span);
        }
        self.expect("(")?;
        let distinct = self.choose(&[("DISTINCT", true), ("ALL", false)]).unwrap_or(false);
        let arguments = if self.sees(")") { Vec::new() } else { self.list(Self::star_or_expression)? };
        self.expect(")")?;
        Ok(Call { name, distinct, arguments, over: self.after("OVER", Self::window)? })
    }

    pub(super) fn star_or_expression(&mut self) -> Result<Expr> {
        let start = self.span();
        let qualifiers = (0..2).take_while(|index| self.is(2 * index + 1, ".") && self.is_name(2 * index)).count();
        if !self.is(2 * qualifiers, "*") {
            return self.expression();
        }
        let mut path = Vec::new();
        while !self.eat("*") {
            path.push(self.name()?);
            self.expect(".")?;
        }
        Ok(Expr { kind: ExprKind::Star(path), span: self.since(start) })
    }

    pub(super) fn window(&mut self) -> Result<Window> {
        let start = self.span();
        if !self.eat("(") {
            return Ok(Window { base: Some(self.name()?), span: start, ..Window::default() });
        }
        let base = if self.is_name(0) && !self.is(1, "BY") { Some(self.name()?) } else { None };
        let (partition_by, order_by) = self.partitioning()?;
        let units = self.choose(&[("ROWS", FrameUnits::Rows), ("RANGE", FrameUnits::Range)]);
        let frame = units.map(|units| self.frame(units)).transpose()?;
        self.expect(")")?;
        Ok(Window { base, partition_by, order_by, frame, span: self.since(start) })
    }

    pub(super) fn partitioning(&mut self) -> Result<(Vec<Expr>, Vec<OrderItem>)> {
        let first = self.at;
        if let Some(keys) = self.after("CLUSTER BY", Self::keys)? {
            // The keys are copied, so each level of nesting would double the tree.
            let inner = self.tokens[first + 1..self.at].windows(2).find(|pair| {
                [(pair[0], "CLUSTER"), (pair[1], "BY")]
                    .iter()
                    .all(|(token, word)| self.source(token.span).eq_ignore_ascii_case(word))
            });
            if let Some(inner) = inner {
                return Err(Error::invalid("CLUSTER BY cannot stand in the keys of another").at(inner[0].span));
            }
            let ascending = |expr: &Expr| OrderItem { expr: expr.clone(), ascending: true, nulls_first: true };
            let order = keys.iter().map(ascending).collect();
            return Ok((keys, order));
        }
        let partition_by = if self.eat_any(&["PARTITION BY", "DISTRIBUTE BY"]) { self.keys()? } else { Vec::new() };
        let order_by = if self.eat_any(&["ORDER BY", "SORT BY"]) { self.order_items()? } else { Vec::new() };
        Ok((partition_by, order_by))
    }

    fn frame(&mut self, units: FrameUnits) -> Result<Frame> {
        let (at, between) = (self.span(), self.eat("BETWEEN"));
        let start = self.frame_bound()?;
        if between {
            self.expect("AND")?;
            return Ok(Frame { units, start, end: self.frame_bound()? });
        }
        if matches!(start, FrameBound::Following(_)) {
            let error = Error::syntax("a frame with one bound cannot start after the current row");
            return Err(error.hint("write BETWEEN CURRENT ROW AND ... FOLLOWING").at(self.since(at)));
        }
        Ok(Frame { units, start, end: FrameBound::CurrentRow })
    }

    fn frame_bound(&mut self) -> Result<FrameBound> {
        if self.eat("CURRENT ROW") {
            return Ok(FrameBound::CurrentRow);
        }
        let distance = if self.eat("UNBOUNDED") { None } else { Some(self.number()?) };
        self.choose(&[("PRECEDING", FrameBound::Preceding(distance)), ("FOLLOWING", FrameBound::Following(distance))])
            .ok_or_else(|| self.expected("PRECEDING or FOLLOWING"))
    }
}
