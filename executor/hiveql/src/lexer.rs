//! Text to tokens. Keywords are plain words here, since most of them can also be names.

use logos::{Lexer, Logos};
use skep_schemas::{Error, Result, Span};

use crate::{MAX_NESTING, MAX_STATEMENT_BYTES};

const LONGEST_CHARSET: usize = 40;

#[derive(Logos, Debug, Clone, Copy, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\x0C]+")]
#[allow(clippy::duplicated_attributes, reason = "each pattern has its own priority")]
pub enum Kind {
    /// A name may start with a digit, and unlike in Hive with `_`, as those that dbt makes up do.
    #[regex(r"[A-Za-z0-9_\u{80}-\u{10FFFF}]+", priority = 1)]
    #[regex(r"\$[A-Za-z]+\$")]
    Word,
    /// The character set of a literal, such as `_UTF-8`.
    Charset,
    #[token("`", quoted)]
    QuotedName,
    #[regex("['\"]", quoted)]
    String,
    #[regex(r"[0-9]+(\.[0-9]*)?([eE][+\-]?[0-9]+)?([bB]?[dD])?", priority = 3)]
    #[regex(r"[0-9]+[lLsSyY]", priority = 4)]
    Number,
    #[regex(r"[()\[\],.:;+\-*/%&|^~!=<>]|==|!=|<>|<=|>=|<=>|\|\|")]
    Symbol,
    #[token("--", |lexer| lexer.bump(lexer.remainder().find('\n').unwrap_or(lexer.remainder().len())))]
    #[token("/*", |lexer| lexer.remainder().find("*/").map(|end| lexer.bump(end + 2)).is_some())]
    Comment,
    End,
}

#[derive(Debug, Clone, Copy)]
pub struct Token {
    pub kind: Kind,
    pub span: Span,
    /// For `(`, the index of its `)`, or of the end if it has none.
    pub partner: usize,
}

fn quoted(lexer: &mut Lexer<Kind>) -> bool {
    let text = &lexer.source().as_bytes()[lexer.span().start..];
    quoted_length(text).map(|length| lexer.bump(length - 1)).is_some()
}

/// The length of the string or quoted name that starts `text`, quotes included, if it is closed.
pub fn quoted_length(text: &[u8]) -> Option<usize> {
    let quote = *text.first()?;
    let mut at = 1;
    loop {
        at += match *text.get(at)? {
            b'\\' if quote != b'`' => 2,
            b'`' if quote == b'`' && text.get(at + 1) == Some(&b'`') => 2,
            byte if byte == quote => return Some(at + 1),
            _ => 1,
        };
    }
}

/// Takes in the rest of a character set's name, if the word starts one. A literal follows that, and never a name.
fn is_charset(lexer: &mut Lexer<Kind>) -> bool {
    if !lexer.slice().starts_with('_') {
        return false;
    }
    let rest = lexer.remainder();
    let is_part = |c: &u8| c.is_ascii_alphanumeric() || b"_.:-".contains(c);
    let (name, after) = rest.split_at(rest.bytes().take(LONGEST_CHARSET).take_while(is_part).count());
    let is_one = !name.ends_with('-') && ["'", "\"", "0x"].iter().any(|start| after.trim_start().starts_with(start));
    lexer.bump(if is_one { name.len() } else { 0 });
    is_one
}

/// The tokens of `text`, and then one of the kind `End`.
pub fn tokenize(text: &str) -> Result<Vec<Token>> {
    if text.len() > MAX_STATEMENT_BYTES {
        let message = format!("the statement is longer than the limit of {} MiB", MAX_STATEMENT_BYTES >> 20);
        return Err(Error::limit(message).hint("put the data in a file and LOAD it"));
    }
    let mut tokens: Vec<Token> = Vec::new();
    let mut open = Vec::new();
    let mut lexer = Kind::lexer(text);
    while let Some(kind) = lexer.next() {
        let kind = kind.map(|kind| if is_charset(&mut lexer) { Kind::Charset } else { kind });
        let range = lexer.span();
        let span = Span { start: range.start, end: range.end };
        let kind = kind.map_err(|()| stray_character(text, span.start))?;
        match (kind, &text[range]) {
            (Kind::Comment, _) => continue,
            (Kind::Word, word) => {
                if let Some(at) = word.find(is_punctuation) {
                    return Err(stray_character(text, span.start + at));
                }
            }
            (Kind::Symbol, "(") if open.len() == MAX_NESTING => return Err(too_deep(span)),
            (Kind::Symbol, "(") => open.push(tokens.len()),
            (Kind::Symbol, ")") => {
                if let Some(opening) = open.pop() {
                    tokens[opening].partner = tokens.len();
                }
            }
            _ => {}
        }
        tokens.push(Token { kind, span, partner: 0 });
    }
    for opening in open {
        tokens[opening].partner = tokens.len();
    }
    let end = tokens.last().map_or(0, |last| last.span.end);
    tokens.push(Token { kind: Kind::End, span: Span { start: end, end }, partner: 0 });
    Ok(tokens)
}

pub fn too_deep(span: Span) -> Error {
    Error::limit(format!("the statement nests deeper than the limit of {MAX_NESTING} levels"))
        .hint("move a part of it into a WITH clause or a view")
        .at(span)
}

/// The spaces, quotes and signs beyond ASCII, which word processors and input methods slip into scripts.
fn is_punctuation(character: char) -> bool {
    matches!(character as u32, 0x80..=0xBF | 0xD7 | 0xF7 | 0x2000..=0x2BFF | 0x3000..=0x303F | 0xFE10..=0xFFFD)
        && !character.is_alphanumeric()
}

fn stray_character(text: &str, start: usize) -> Error {
    let rest = &text[start..];
    let character = rest.chars().next().unwrap_or_default();
    let span = Span { start, end: start + character.len_utf8() };
    let unexpected = Error::syntax(format!("unexpected character {character} (U+{:04X})", character as u32));
    let twin = match character {
        '\u{FF01}'..='\u{FF5E}' => char::from_u32(character as u32 - 0xFEE0),
        '‘' | '’' => Some('\''),
        '“' | '”' => Some('"'),
        '。' => Some('.'),
        '、' => Some(','),
        '–' | '—' | '−' => Some('-'),
        _ => None,
    };
    let error = match (character, twin) {
        (_, Some(twin)) => unexpected.hint(format!("it only looks like {twin}: type the ASCII {twin} in its place")),
        ('\'' | '"', _) => Error::syntax("this string has no closing quote"),
        ('`', _) => Error::syntax("this name has no closing back quote"),
        ('/', _) => Error::syntax("this comment has no closing */"),
        ('$', _) if rest.starts_with("${") => {
            let name = rest.split_inclusive(['}', '\n']).next().unwrap_or(rest).trim_end();
            Error::syntax(format!("the variable {name} has no value"))
                .hint("give it one with --hivevar NAME=VALUE or `set hivevar:NAME=VALUE`")
        }
        ('#', _) => unexpected.hint("a comment starts with --"),
        _ if character.is_whitespace() => unexpected.hint("type a plain space in its place"),
        _ => unexpected,
    };
    error.at(span)
}

/// The value of a string token, by Hive's rules: `\%` and `\_` keep their backslash for LIKE, and an unknown escape
/// stands for its character.
pub fn unescape(token: &str) -> String {
    let body = &token[1..token.len() - 1];
    if !body.contains('\\') {
        return body.to_owned();
    }
    let number = |digits: Option<&str>, radix| {
        let digits = digits.filter(|digits| digits.chars().all(|digit| digit.is_digit(radix)))?;
        u16::from_str_radix(digits, radix).ok()
    };
    // UTF-16, because a character beyond the first plane is written as two \u escapes.
    let mut units = Vec::with_capacity(body.len());
    let mut rest = body;
    while let Some((plain, escape)) = rest.split_once('\\') {
        units.extend(plain.encode_utf16());
        let Some(first) = escape.chars().next() else { break };
        let (unit, length) = match first {
            'u' if let Some(unit) = number(escape.get(1..5), 16) => (unit, 5),
            '0' | '1' if let Some(unit) = number(escape.get(..3), 8) => (unit, 3),
            '0' => (0, 1),
            'b' => (8, 1),
            't' => (9, 1),
            'n' => (10, 1),
            'r' => (13, 1),
            'Z' => (26, 1),
            '\\' => (92, 1),
            '%' | '_' => (92, 0),
            _ => {
                rest = escape;
                continue;
            }
        };
        units.push(unit);
        rest = &escape[length..];
    }
    units.extend(rest.encode_utf16());
    String::from_utf16_lossy(&units)
}

/// In order. TIME, NUMERIC and SYNC, which Hive 3 added, are left out so that scripts for Hive 2 still run.
#[rustfmt::skip]
const RESERVED: &[&str] = &[
    "all", "alter", "and", "array", "as", "authorization", "between", "bigint", "binary", "boolean", "both", "by",
    "case", "cast", "char", "column", "commit", "conf", "constraint", "create", "cross", "cube", "current",
    "current_date", "current_timestamp", "cursor", "database", "date", "decimal", "delete", "describe", "distinct",
    "div", "double", "drop", "else", "end", "except", "exchange", "exists", "extended", "external", "extract", "false",
    "fetch", "float", "floor", "following", "for", "foreign", "from", "full", "function", "grant", "group", "grouping",
    "having", "if", "import", "in", "inner", "insert", "int", "integer", "intersect", "interval", "into", "is", "join",
    "lateral", "left", "less", "like", "local", "macro", "map", "merge", "minus", "more", "none", "not", "null", "of",
    "on", "only", "or", "order", "out", "outer", "over", "partition", "percent", "preceding", "precision", "preserve",
    "primary", "procedure", "range", "reads", "reduce", "references", "regexp", "revoke", "right", "rlike", "rollback",
    "rollup", "row", "rows", "select", "set", "smallint", "start", "table", "tablesample", "then", "timestamp", "to",
    "transform", "trigger", "true", "truncate", "unbounded", "union", "unique", "uniquejoin", "update", "user", "using",
    "values", "varchar", "when", "where", "window", "with",
];

/// The common words that are names too.
#[rustfmt::skip]
const UNRESERVED: &[&str] = &[
    "add", "analyze", "asc", "avro", "buckets", "cascade", "changes", "cluster", "clustered", "columns", "comment",
    "data", "databases", "delimited", "desc", "directory", "distribute", "explain", "fields", "format", "formatted",
    "functions", "history", "inpath", "limit", "load", "location", "matched", "msck", "orc", "overwrite", "parquet",
    "partitioned", "partitions", "queries", "queues", "rename", "repair", "restore", "revert", "semi", "sets", "show",
    "sort", "sorted", "stored", "string", "struct", "system_time", "system_version", "tables", "tblproperties",
    "temporary", "terminated", "textfile", "tinyint", "transaction", "undrop", "use", "version", "view",
];

/// For editors to colour and to complete.
pub fn keywords() -> impl Iterator<Item = &'static str> {
    RESERVED.iter().chain(UNRESERVED).copied()
}

/// Any text as a name.
pub fn back_quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// Whether `word` is a name only in back quotes.
pub fn is_reserved(word: &str) -> bool {
    RESERVED.binary_search_by(|known| known.bytes().cmp(word.bytes().map(|byte| byte.to_ascii_lowercase()))).is_ok()
}
