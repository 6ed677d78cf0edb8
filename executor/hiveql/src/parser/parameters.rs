//! `:name` where a literal could stand. The value goes into the tree, and is never read as HiveQL.

use std::collections::BTreeMap;

use skep_schemas::{Error, Result, Span};

use super::Parser;
use super::operand::number;
use crate::ast::{Expr, ExprKind, Literal, UnaryOperator};
use crate::lexer::Kind;

#[derive(Debug, Clone)]
pub enum Parameter {
    Null,
    Boolean(bool),
    Text(String),
    /// As JSON writes it, so that no digit is lost.
    Number(String),
}

pub type Parameters = BTreeMap<String, Parameter>;

impl<'a> Parser<'a> {
    pub(super) fn is_parameter(&self) -> bool {
        self.is(0, ":") && self.kind(1) == Kind::Word && self.span().end == self.token(1).span.start
    }

    fn parameter(&mut self) -> Result<(&'a Parameter, Span)> {
        let start = self.span();
        self.advance();
        let (name, span) = (self.advance(), self.since(start));
        self.bound.push(span);
        let missing =
            || Error::syntax(format!("the parameter :{name} has no value")).suggest(name, self.parameters.keys());
        self.parameters.get(name).map(|value| (value, span)).ok_or_else(|| missing().at(span))
    }

    pub(super) fn bound_operand(&mut self) -> Result<ExprKind> {
        let (value, span) = self.parameter()?;
        let literal = match value {
            Parameter::Null => Literal::Null,
            Parameter::Boolean(value) => Literal::Boolean(*value),
            Parameter::Text(text) => Literal::String(text.clone()),
            Parameter::Number(text) => match text.strip_prefix('-') {
                Some(digits) => {
                    let positive = Expr { kind: ExprKind::Literal(number(digits)), span };
                    return Ok(ExprKind::Unary(UnaryOperator::Minus, Box::new(positive)));
                }
                None => number(text),
            },
        };
        self.perhaps_interval(Expr { kind: ExprKind::Literal(literal), span })
    }

    pub(super) fn bound_string(&mut self) -> Result<String> {
        match self.parameter()? {
            (Parameter::Text(text), _) => Ok(text.clone()),
            (_, span) => Err(Error::invalid("this parameter must be a string").at(span)),
        }
    }

    pub(super) fn bound_number<T: std::str::FromStr>(&mut self) -> Result<T> {
        match self.parameter()? {
            (Parameter::Number(text), _)
                if !text.starts_with('-')
                    && let Ok(number) = text.parse() =>
            {
                Ok(number)
            }
            (_, span) => Err(Error::invalid("this parameter must be a whole number in range").at(span)),
        }
    }

    /// Text that the catalog keeps and parses again later, when no parameter has a value.
    pub(super) fn kept_text(&self, span: Span) -> Result<String> {
        match self.bound.iter().rev().take_while(|bound| bound.start >= span.start).find(|bound| bound.end <= span.end)
        {
            Some(bound) => Err(Error::invalid("a view or a constraint cannot have a parameter").at(*bound)),
            None => Ok(self.source(span).to_owned()),
        }
    }
}
