//! Operators, by Hive's precedence.

use skep_schemas::{Result, Span};

use super::Parser;
use crate::ast::{BinaryOperator, Call, Expr, ExprKind, Ident, IsTest, UnaryOperator};
use crate::lexer::Kind;

// From the loosest to the tightest. `a = b < c` is `a = (b < c)`, and `a = b IS NULL` is `a = (b IS NULL)`.
const OR: u8 = 1;
const AND: u8 = 2;
const NOT: u8 = 3;
const EQUALITY: u8 = 4;
const COMPARISON: u8 = 5;
const IS: u8 = 6;
const BIT_OR: u8 = 7;
const BIT_AND: u8 = 8;
const CONCATENATION: u8 = 9;
const SUM: u8 = 10;
const PRODUCT: u8 = 11;
const BIT_XOR: u8 = 12;
const SIGN: u8 = 13;

#[derive(Clone, Copy)]
enum Infix {
    Binary(BinaryOperator),
    Or,
    And,
    Concatenate,
    Is,
    /// `[NOT] IN`, `BETWEEN`, `LIKE` or `RLIKE`.
    Predicate,
}

const PREDICATES: &[&str] = &["IN", "BETWEEN", "LIKE", "RLIKE", "REGEXP"];

pub(super) fn call(name: &str, span: Span, arguments: Vec<Expr>) -> ExprKind {
    let name = Ident { name: name.to_owned(), span, quoted: false };
    ExprKind::Call(Box::new(Call { name, distinct: false, arguments, over: None }))
}

fn negated_if(negated: bool, kind: ExprKind, span: Span) -> ExprKind {
    if negated { ExprKind::Unary(UnaryOperator::Not, Box::new(Expr { kind, span })) } else { kind }
}

impl Parser<'_> {
    pub fn expression(&mut self) -> Result<Expr> {
        self.binding(OR)
    }

    pub(super) fn expressions(&mut self) -> Result<Vec<Expr>> {
        self.list(Self::expression)
    }

    /// An expression with no comparison or logic at its top.
    pub(super) fn arithmetic(&mut self) -> Result<Expr> {
        self.binding(BIT_OR)
    }

    /// An expression whose operators bind at least as tightly as `level`.
    fn binding(&mut self, level: u8) -> Result<Expr> {
        self.nested(Self::operations, level)
    }

    fn operations(&mut self, loosest: u8) -> Result<Expr> {
        let start = self.span();
        let mut left = self.prefixed()?;
        while let Some((level, infix)) = self.infix().filter(|(level, _)| *level >= loosest) {
            let kind = match infix {
                Infix::Or => ExprKind::Or(self.chain(left, "OR", level)?),
                Infix::And => ExprKind::And(self.chain(left, "AND", level)?),
                Infix::Concatenate => call("concat", self.span(), self.chain(left, "||", level)?),
                Infix::Is => self.is_test(left)?,
                Infix::Predicate => self.predicate(left)?,
                Infix::Binary(operator) => {
                    self.advance();
                    ExprKind::Binary(Box::new(left), operator, Box::new(self.binding(level + 1)?))
                }
            };
            self.grow()?;
            left = Expr { kind, span: self.since(start) };
        }
        Ok(left)
    }

    fn infix(&self) -> Option<(u8, Infix)> {
        use BinaryOperator::*;
        let (level, operator) = match self.spelling(0) {
            "," | ")" => return None,
            "=" | "==" => (EQUALITY, Equal),
            "<>" | "!=" => (EQUALITY, NotEqual),
            "<=>" => (EQUALITY, NullSafeEqual),
            "<" => (COMPARISON, Less),
            "<=" => (COMPARISON, LessOrEqual),
            ">" => (COMPARISON, Greater),
            ">=" => (COMPARISON, GreaterOrEqual),
            "|" => (BIT_OR, BitOr),
            "&" => (BIT_AND, BitAnd),
            "+" => (SUM, Add),
            "-" => (SUM, Subtract),
            "*" => (PRODUCT, Multiply),
            "/" => (PRODUCT, Divide),
            "%" => (PRODUCT, Modulo),
            "^" => (BIT_XOR, BitXor),
            "||" => return Some((CONCATENATION, Infix::Concatenate)),
            _ if self.is(0, "DIV") => (PRODUCT, IntegerDivide),
            _ if self.is(0, "OR") => return Some((OR, Infix::Or)),
            _ if self.is(0, "AND") => return Some((AND, Infix::And)),
            _ if self.is(0, "IS") => {
                let distinct = self.is(1, "DISTINCT") || self.is(2, "DISTINCT");
                return Some((if distinct { EQUALITY } else { IS }, Infix::Is));
            }
            _ => {
                let word = usize::from(self.is_any(0, &["NOT", "!"]));
                return self.is_any(word, PREDICATES).then_some((COMPARISON, Infix::Predicate));
            }
        };
        Some((level, Infix::Binary(operator)))
    }

    fn chain(&mut self, first: Expr, operator: &'static str, level: u8) -> Result<Vec<Expr>> {
        let mut operands = vec![first];
        while self.eat(operator) {
            operands.push(self.binding(level + 1)?);
        }
        Ok(operands)
    }

    fn is_test(&mut self, left: Expr) -> Result<ExprKind> {
        self.expect("IS")?;
        let (start, operand, negated) = (left.span, Box::new(left), self.eat("NOT"));
        if let Some(right) = self.after("DISTINCT FROM", |parser| parser.binding(COMPARISON))? {
            let same = ExprKind::Binary(operand, BinaryOperator::NullSafeEqual, Box::new(right));
            return Ok(negated_if(!negated, same, self.since(start)));
        }
        let test = self.choose(&[("NULL", IsTest::Null), ("TRUE", IsTest::True), ("FALSE", IsTest::False)]);
        Ok(ExprKind::Is { operand, negated, test: test.ok_or_else(|| self.expected("NULL, TRUE or FALSE"))? })
    }

    fn predicate(&mut self, left: Expr) -> Result<ExprKind> {
        let (start, operand, negated) = (left.span, Box::new(left), self.eat_any(&["NOT", "!"]));
        if self.eat("IN") {
            return Ok(if self.is_subquery(0) {
                ExprKind::InSubquery { operand, query: self.subquery()?, negated }
            } else {
                ExprKind::InList { operand, list: self.parenthesized(Self::expressions)?, negated }
            });
        }
        if self.eat("BETWEEN") {
            let low = Box::new(self.arithmetic()?);
            self.expect("AND")?;
            return Ok(ExprKind::Between { operand, low, high: Box::new(self.arithmetic()?), negated });
        }
        let quantified = self.is(2, "(").then(|| self.choose(&[("LIKE ANY", false), ("LIKE ALL", true)]));
        let kind = if let Some(all) = quantified.flatten() {
            ExprKind::LikeList { operand, all, patterns: self.parenthesized(Self::expressions)? }
        } else {
            let operator = if self.is(0, "LIKE") { BinaryOperator::Like } else { BinaryOperator::Rlike };
            self.advance();
            ExprKind::Binary(operand, operator, Box::new(self.arithmetic()?))
        };
        Ok(negated_if(negated, kind, self.since(start)))
    }

    fn prefixed(&mut self) -> Result<Expr> {
        let start = self.span();
        let (operator, level) = match self.spelling(0) {
            "-" => (UnaryOperator::Minus, SIGN),
            "+" => (UnaryOperator::Plus, SIGN),
            "~" => (UnaryOperator::BitNot, SIGN),
            _ if self.is_any(0, &["NOT", "!"]) => (UnaryOperator::Not, NOT),
            _ => return self.suffixed(),
        };
        self.advance();
        let kind = ExprKind::Unary(operator, Box::new(self.binding(level)?));
        Ok(Expr { kind, span: self.since(start) })
    }

    fn suffixed(&mut self) -> Result<Expr> {
        let start = self.span();
        let mut base = Expr { kind: self.operand()?, span: start };
        loop {
            base.span = self.since(start);
            if self.kind(0) != Kind::Symbol || !self.is_any(0, &[".", "["]) {
                return Ok(base);
            }
            let kind = if self.advance() == "." {
                ExprKind::Field(Box::new(base), self.name()?)
            } else {
                let index = self.expression()?;
                self.expect("]")?;
                ExprKind::Index(Box::new(base), Box::new(index))
            };
            self.grow()?;
            base = Expr { kind, span: start };
        }
    }
}
