//! Recursive descent over the tokens. This file is the cursor; each of the others is a part of the grammar.

mod access;
mod alter;
mod create;
mod expression;
mod history;
mod index;
mod insert;
mod operand;
mod parameters;
mod query;
mod relation;
mod show;
mod statement;
mod storage;
mod types;

use std::str::FromStr;

use skep_schemas::{Error, Result, Span};

pub use self::parameters::{Parameter, Parameters};
use crate::MAX_NESTING;
use crate::ast::{Ident, ObjectName};
use crate::lexer::{Kind, Token, is_reserved, tokenize, too_deep, unescape};

/// Keywords that, misspelt, are taken for an alias, so that the error shows one token later.
const CLAUSE_KEYWORDS: &[&str] = &[
    "FROM",
    "WHERE",
    "GROUP",
    "HAVING",
    "ORDER",
    "LIMIT",
    "JOIN",
    "LEFT",
    "RIGHT",
    "INNER",
    "UNION",
    "LATERAL",
    "SORT",
    "DISTRIBUTE",
    "CLUSTER",
    "DISTINCT",
    "BETWEEN",
    "SELECT",
    "INSERT",
];

pub struct Parser<'a> {
    text: &'a str,
    tokens: Vec<Token>,
    at: usize,
    /// What has been tried at the present token, for the hint of an error.
    tried: Vec<&'static str>,
    /// How many levels of the tree lie above the one being parsed.
    depth: usize,
    /// The height of the tallest subtree finished at this level.
    height: usize,
    parameters: &'a Parameters,
    /// Where parameters have been used.
    bound: Vec<Span>,
}

impl<'a> Parser<'a> {
    /// Parses all of `text` by one rule.
    pub fn whole<T>(text: &'a str, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        static NONE: Parameters = Parameters::new();
        Self::bound(text, &NONE, rule)
    }

    pub fn bound<T>(text: &'a str, parameters: &'a Parameters, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (tried, bound) = Default::default();
        let mut parser = Self { text, tokens: tokenize(text)?, at: 0, tried, depth: 0, height: 0, parameters, bound };
        let parsed = rule(&mut parser)?;
        parser.eat(";");
        if parser.kind(0) == Kind::End { Ok(parsed) } else { Err(parser.expected("the end of the statement")) }
    }

    fn token(&self, ahead: usize) -> Token {
        self.tokens[(self.at + ahead).min(self.tokens.len() - 1)]
    }

    fn kind(&self, ahead: usize) -> Kind {
        self.token(ahead).kind
    }

    fn span(&self) -> Span {
        self.token(0).span
    }

    fn source(&self, span: Span) -> &'a str {
        &self.text[span.start..span.end]
    }

    fn spelling(&self, ahead: usize) -> &'a str {
        self.source(self.token(ahead).span)
    }

    /// From `start` to the end of the last token taken.
    fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.at.saturating_sub(1)].span)
    }

    /// Takes a token, and gives its text.
    fn advance(&mut self) -> &'a str {
        let spelling = self.spelling(0);
        self.at = (self.at + 1).min(self.tokens.len() - 1);
        self.tried.clear();
        spelling
    }

    /// Whether the token so far `ahead` is this keyword or symbol.
    fn is(&self, ahead: usize, word: &str) -> bool {
        self.spelling(ahead).eq_ignore_ascii_case(word)
    }

    fn is_any(&self, ahead: usize, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(ahead, word))
    }

    /// Whether the next tokens are the keywords or symbols of `phrase`, such as `"GROUP BY"`.
    fn sees(&mut self, phrase: &'static str) -> bool {
        self.tried.push(phrase);
        phrase.split(' ').enumerate().all(|(ahead, word)| self.is(ahead, word))
    }

    fn eat(&mut self, phrase: &'static str) -> bool {
        let seen = self.sees(phrase);
        if seen {
            phrase.split(' ').for_each(|_| _ = self.advance());
        }
        seen
    }

    fn eat_any(&mut self, phrases: &[&'static str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    /// Takes the first of the phrases that is next, and gives its meaning.
    fn choose<T: Copy>(&mut self, choices: &[(&'static str, T)]) -> Option<T> {
        choices.iter().find(|(phrase, _)| self.eat(phrase)).map(|(_, meaning)| *meaning)
    }

    fn expect(&mut self, phrase: &'static str) -> Result<()> {
        phrase.split(' ').try_for_each(|word| if self.eat(word) { Ok(()) } else { Err(self.expected(word)) })
    }

    /// Parses by `rule` if `phrase` comes first.
    fn after<T>(&mut self, phrase: &'static str, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.eat(phrase).then(|| rule(self)).transpose()
    }

    /// One or more, with commas between.
    fn list<T>(&mut self, mut rule: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![rule(self)?];
        while self.eat(",") {
            items.push(rule(self)?);
        }
        Ok(items)
    }

    fn parenthesized<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        let inner = rule(self)?;
        self.expect(")")?;
        Ok(inner)
    }

    fn parenthesized_list<T>(&mut self, rule: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.parenthesized(|parser| parser.list(rule))
    }

    /// A list in parentheses if one is next, and else no items.
    fn optional_list<T>(&mut self, rule: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.sees("(") { self.parenthesized_list(rule) } else { Ok(Vec::new()) }
    }

    /// How far ahead the token after the `)` is that closes the `(` so far `ahead`.
    fn past_parentheses(&self, ahead: usize) -> usize {
        self.token(ahead).partner + 1 - self.at
    }

    /// Parses one level further down the tree. Every cycle in the grammar passes through here.
    #[recursive::recursive]
    fn nested<T>(&mut self, rule: fn(&mut Self, u8) -> Result<T>, argument: u8) -> Result<T> {
        let siblings = std::mem::take(&mut self.height);
        self.depth += 1;
        let parsed = if self.depth > MAX_NESTING { Err(too_deep(self.span())) } else { rule(self, argument) };
        self.depth -= 1;
        self.height = siblings.max(self.height + 1);
        parsed
    }

    /// Counts a node that is put on top of what this level has parsed, as each `+` of `a + b + c` is.
    fn grow(&mut self) -> Result<()> {
        self.height += 1;
        if self.depth + self.height > MAX_NESTING { Err(too_deep(self.span())) } else { Ok(()) }
    }

    fn expected(&self, what: &str) -> Error {
        // Where a phrase such as GROUP BY has begun, the fault is in its first word that differs.
        let progress = |phrase: &str| phrase.split(' ').enumerate().take_while(|(i, word)| self.is(*i, word)).count();
        let ahead = self.tried.iter().map(|phrase| progress(phrase)).max().unwrap_or(0);
        let begun = self.tried.iter().filter(|phrase| progress(phrase) == ahead);
        let mut candidates: Vec<&str> = begun.filter_map(|phrase| phrase.split(' ').nth(ahead)).collect();
        candidates.dedup();
        let ahead = if candidates.is_empty() { 0 } else { ahead };
        let what = if ahead == 0 { what.to_owned() } else { candidates.join(" or ") };
        let found = match self.kind(ahead) {
            Kind::End => "the end of the statement".to_owned(),
            _ => format!("'{}'", self.spelling(ahead).chars().take_while(|c| *c != '\n').take(40).collect::<String>()),
        };
        let mut error = Error::syntax(format!("expected {what}, found {found}")).at(self.token(ahead).span);
        let previous = self.at.checked_sub(1).map(|at| self.source(self.tokens[at].span)).unwrap_or_default();
        if previous.len() > 2 && !is_reserved(previous) {
            error = error.suggest(previous, CLAUSE_KEYWORDS);
        }
        if self.kind(ahead) == Kind::Word && !is_reserved(self.spelling(ahead)) {
            error = error.suggest(self.spelling(ahead), candidates.iter().filter(|word| word.len() > 1));
        }
        error
    }

    fn unsupported(&self, what: &str) -> Error {
        Error::unsupported(format!("Skep does not support {what}")).at(self.span())
    }

    fn is_name(&self, ahead: usize) -> bool {
        match self.kind(ahead) {
            Kind::Word => !is_reserved(self.spelling(ahead)),
            kind => kind == Kind::QuotedName,
        }
    }

    fn name(&mut self) -> Result<Ident> {
        if self.is_name(0) { self.any_name() } else { Err(self.expected_name("a name")) }
    }

    fn expected_name(&self, what: &str) -> Error {
        let (error, word) = (self.expected(what), self.spelling(0));
        match self.kind(0) {
            _ if error.span != Some(self.span()) => error,
            Kind::Word if self.at > 0 && self.is(0, "FROM") && self.source(self.tokens[self.at - 1].span) == "," => {
                error.hint("remove the comma before FROM")
            }
            Kind::Word if is_reserved(word) => {
                error.hint(format!("{word} is a reserved word; as a name, write `{word}`"))
            }
            _ => error,
        }
    }

    /// A name, in a place where a reserved word can mean nothing else.
    fn any_name(&mut self) -> Result<Ident> {
        let (span, quoted) = (self.span(), self.kind(0) == Kind::QuotedName);
        let name = match self.spelling(0) {
            word if self.kind(0) == Kind::Word => word.to_lowercase(),
            word if quoted && word.len() > 2 => word[1..word.len() - 1].replace("``", "`").to_lowercase(),
            _ => return Err(self.expected_name("a name")),
        };
        self.advance();
        Ok(Ident { name, span, quoted })
    }

    fn names(&mut self) -> Result<Vec<Ident>> {
        self.parenthesized_list(Self::name)
    }

    fn object_name(&mut self) -> Result<ObjectName> {
        let first = self.name()?;
        let start = first.span;
        let (database, name) = match (self.after(".", Self::name)?, first.name.split_once('.')) {
            (Some(name), _) => (Some(first), name),
            // SHOW CREATE TABLE prints `db.table` in one pair of back quotes, and Hive reads that back.
            (None, Some((database, name))) => {
                (Some(Ident { name: database.to_owned(), ..first }), Ident { name: name.to_owned(), ..first })
            }
            (None, None) => (None, first),
        };
        Ok(ObjectName { database, name, span: self.since(start) })
    }

    /// Strings that follow one another are one string.
    fn string(&mut self) -> Result<String> {
        if self.is_parameter() {
            return self.bound_string();
        }
        if self.kind(0) != Kind::String {
            return Err(self.expected("a string in quotes"));
        }
        let mut value = unescape(self.advance());
        while self.kind(0) == Kind::String {
            value += &unescape(self.advance());
        }
        Ok(value)
    }

    fn number<T: FromStr>(&mut self) -> Result<T> {
        if self.is_parameter() {
            return self.bound_number();
        }
        let number = self.spelling(0).parse().ok().filter(|_| self.kind(0) == Kind::Number);
        let number = number.ok_or_else(|| self.expected("a whole number in range"))?;
        self.advance();
        Ok(number)
    }
}
