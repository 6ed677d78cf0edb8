//! The Metastore's filters, such as `dt >= "2024-01-01" and (hour = 3 or hour between 6 and 9)`. They are not HiveQL:
//! a date needs no quotes, and a backslash in a string stands for itself.

use std::cmp::Ordering;

use skep_hiveql::MAX_NESTING;
use skep_schemas::{Error, Result};
use skep_warehouse::PartitionRange;

use crate::thrift::patterns::Pattern;

/// Keys are known by their numbers.
pub enum Filter {
    All(Vec<Filter>),
    Any(Vec<Filter>),
    /// It passes if the key's value compares to the constant in one of these ways.
    Compare(usize, &'static [Ordering], Constant),
    Like(usize, Pattern),
}

pub enum Constant {
    Text(String),
    Integer(i128),
    Fraction(f64),
}

enum Token<'a> {
    Word(&'a str),
    Quoted(&'a str),
    Symbol(&'a str),
}

/// Gives a key's number, and whether its values are numbers.
type Keys<'a> = &'a mut dyn FnMut(&str) -> Result<(usize, bool)>;

struct Parser<'a, 'k> {
    /// The next is the last.
    tokens: Vec<Token<'a>>,
    keys: Keys<'k>,
}

const LESS: &[Ordering] = &[Ordering::Less];
const AT_MOST: &[Ordering] = &[Ordering::Less, Ordering::Equal];
const EQUAL: &[Ordering] = &[Ordering::Equal];
const AT_LEAST: &[Ordering] = &[Ordering::Greater, Ordering::Equal];
const GREATER: &[Ordering] = &[Ordering::Greater];
const UNEQUAL: &[Ordering] = &[Ordering::Less, Ordering::Greater];

/// Each with what it means, and what it means when the constant comes first.
const OPERATORS: [(&str, &[Ordering], &[Ordering]); 7] = [
    ("=", EQUAL, EQUAL),
    ("<>", UNEQUAL, UNEQUAL),
    ("!=", UNEQUAL, UNEQUAL),
    ("<", LESS, GREATER),
    ("<=", AT_MOST, AT_LEAST),
    (">", GREATER, LESS),
    (">=", AT_LEAST, AT_MOST),
];

const MAX_BYTES: usize = 1 << 20;

fn unreadable(why: &str) -> Error {
    Error::invalid(format!("Error parsing partition filter: {why}"))
}

fn tokens(mut text: &str) -> Result<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    loop {
        text = text.trim_start();
        let run = |belongs: fn(char) -> bool| text.find(|c| !belongs(c)).unwrap_or(text.len());
        let (token, length) = match text.chars().next() {
            None => return Ok(tokens),
            Some(quote @ ('"' | '\'' | '`')) => {
                let mut is_escaped = false;
                let is_end = |c| !std::mem::replace(&mut is_escaped, c == '\\') && c == quote;
                let end = text[1..].find(is_end).or_else(|| text[1..].find(quote));
                let inner = &text[1..=end.ok_or_else(|| unreadable("a string does not end"))?];
                (if quote == '`' { Token::Word(inner) } else { Token::Quoted(inner) }, inner.len() + 2)
            }
            Some('(' | ')' | ',') => (Token::Symbol(&text[..1]), 1),
            Some('<' | '>' | '=' | '!') => {
                let length = run(|c| "<>=!".contains(c));
                (Token::Symbol(&text[..length]), length)
            }
            Some(_) => {
                let length = run(|c| !c.is_whitespace() && !"<>=!(),\"'`".contains(c));
                (Token::Word(&text[..length]), length)
            }
        };
        tokens.push(token);
        text = &text[length..];
    }
}

impl<'a> Parser<'a, '_> {
    fn eat(&mut self, text: &str) -> bool {
        let is_it =
            |token: &mut Token| matches!(token, Token::Word(is) | Token::Symbol(is) if is.eq_ignore_ascii_case(text));
        self.tokens.pop_if(is_it).is_some()
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(unreadable(&format!("expected {text}"))) }
    }

    fn list<T>(&mut self, separator: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn filter(&mut self, depth: usize) -> Result<Filter> {
        if depth > MAX_NESTING {
            return Err(Error::limit(format!("the filter nests deeper than the limit of {MAX_NESTING}")));
        }
        self.list("or", |parser| parser.list("and", |parser| parser.term(depth)).map(Filter::All)).map(Filter::Any)
    }

    /// A key's name or a constant, and whether it is plainly the second.
    fn operand(&mut self) -> Result<(&'a str, bool)> {
        match self.tokens.pop() {
            Some(Token::Quoted(text)) => Ok((text, true)),
            Some(Token::Word(word)) => {
                let is_type = ["date", "timestamp"].iter().any(|name| word.eq_ignore_ascii_case(name));
                match self.tokens.pop_if(|next| is_type && matches!(next, Token::Quoted(_))) {
                    Some(Token::Quoted(text)) => Ok((text, true)),
                    _ => Ok((word, word.chars().all(|c| c.is_ascii_digit() || "-.".contains(c)))),
                }
            }
            _ => Err(unreadable("expected a key or a value")),
        }
    }

    fn compare(&mut self, key: &str, orders: &'static [Ordering], text: &str) -> Result<Filter> {
        let (index, is_number) = (self.keys)(key)?;
        let constant = match is_number {
            true => text.parse().map(Constant::Integer).or_else(|_| text.parse().map(Constant::Fraction)),
            false => Ok(Constant::Text(text.to_owned())),
        };
        Ok(Filter::Compare(index, orders, constant.map_err(|_| unreadable(&format!("{key} takes a number")))?))
    }

    fn compare_to_next(&mut self, key: &str, orders: &'static [Ordering]) -> Result<Filter> {
        match self.operand()? {
            (text, true) => self.compare(key, orders, text),
            _ => Err(unreadable("expected a value")),
        }
    }

    fn term(&mut self, depth: usize) -> Result<Filter> {
        // Hive 4 writes `(key) in (1, 2)`.
        let opens = self.eat("(");
        if opens && !matches!(self.tokens[..], [.., Token::Symbol(")"), Token::Word(_)]) {
            return self.filter(depth + 1).and_then(|inner| self.expect(")").map(|()| inner));
        }
        let (first, is_constant) = self.operand()?;
        if opens {
            self.expect(")")?;
        }
        if let Some((_, orders, mirrored)) = OPERATORS.into_iter().find(|(symbol, ..)| self.eat(symbol)) {
            return match is_constant {
                true => self.operand().and_then(|(key, _)| self.compare(key, mirrored, first)),
                false => self.compare_to_next(first, orders),
            };
        }
        if self.eat("like") {
            return Ok(Filter::Like((self.keys)(first)?.0, Pattern::like(self.operand()?.0)?));
        }
        let is_negated = self.eat("not");
        if self.eat("between") {
            let low = self.compare_to_next(first, if is_negated { LESS } else { AT_LEAST })?;
            self.expect("and")?;
            let ends = vec![low, self.compare_to_next(first, if is_negated { GREATER } else { AT_MOST })?];
            return Ok(if is_negated { Filter::Any(ends) } else { Filter::All(ends) });
        }
        self.expect("in").map_err(|_| unreadable(&format!("expected a comparison after {first}")))?;
        self.expect("(")?;
        let values =
            self.list(",", |parser| parser.compare_to_next(first, if is_negated { UNEQUAL } else { EQUAL }))?;
        self.expect(")").map(|()| if is_negated { Filter::All(values) } else { Filter::Any(values) })
    }
}

impl Filter {
    pub fn parse(text: &str, keys: Keys) -> Result<Self> {
        if text.len() > MAX_BYTES {
            return Err(Error::limit(format!("the filter is longer than the limit of {} MiB", MAX_BYTES >> 20)));
        }
        let mut parser = Parser { tokens: tokens(text)?.into_iter().rev().collect(), keys };
        let filter = if text.trim().is_empty() { Self::All(Vec::new()) } else { parser.filter(0)? };
        parser.tokens.pop().map_or(Ok(filter), |_| Err(unreadable("expected AND, OR or the end")))
    }

    pub fn passes<'a>(&self, value: &dyn Fn(usize) -> Option<&'a str>) -> bool {
        match self {
            Self::All(filters) => filters.iter().all(|filter| filter.passes(value)),
            Self::Any(filters) => filters.iter().any(|filter| filter.passes(value)),
            Self::Like(key, pattern) => value(*key).is_some_and(|value| pattern.matches(value)),
            Self::Compare(key, orders, constant) => {
                let order = value(*key).and_then(|value| match constant {
                    Constant::Text(text) => Some(value.cmp(text)),
                    Constant::Integer(number) if let Ok(value) = value.parse::<i128>() => Some(value.cmp(number)),
                    Constant::Integer(number) => value.parse::<f64>().ok()?.partial_cmp(&(*number as f64)),
                    Constant::Fraction(number) => value.parse::<f64>().ok()?.partial_cmp(number),
                });
                order.is_some_and(|order| orders.contains(&order))
            }
        }
    }

    /// The span of names outside which nothing passes. A number can be spelt in many ways, so only text narrows it.
    pub fn range(&self) -> PartitionRange {
        let mut prefix = Vec::new();
        loop {
            match self.bounds(prefix.len()) {
                (Some(from), Some(to)) if from == to => prefix.push(from.clone()),
                (from, to) => {
                    let (least, greatest) = self.bounds(prefix.len() + 1);
                    let then = least.filter(|_| least == greatest).cloned();
                    return PartitionRange { prefix, from: from.cloned(), to: to.cloned(), then };
                }
            }
        }
    }

    /// The least and the greatest text that the key can have.
    fn bounds(&self, key: usize) -> (Option<&String>, Option<&String>) {
        match self {
            Self::Compare(index, orders, Constant::Text(text)) if *index == key => {
                let unless = |open| (!orders.contains(&open)).then_some(text);
                (unless(Ordering::Less), unless(Ordering::Greater))
            }
            Self::All(filters) => {
                let (lows, highs): (Vec<_>, Vec<_>) = filters.iter().map(|filter| filter.bounds(key)).unzip();
                (lows.into_iter().flatten().max(), highs.into_iter().flatten().min())
            }
            Self::Any(filters) => {
                let (lows, highs): (Vec<_>, Vec<_>) = filters.iter().map(|filter| filter.bounds(key)).unzip();
                let highest = highs.iter().all(Option::is_some).then(|| highs.into_iter().flatten().max());
                (lows.into_iter().min().flatten(), highest.flatten())
            }
            _ => (None, None),
        }
    }
}
