//! The properties of LazySimpleSerDe: delimiters, escapes, NULL and the character set.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use chrono::Datelike;
use skep_functions::time::in_range;
use skep_functions::{Charset, DatePattern, TimeZone, text};
use skep_schemas::{Error, HiveType, Result};

use crate::Layout;
use crate::classes::is_openx;

#[derive(Clone)]
pub struct Dialect {
    /// One for each level of nesting that the table has; the first lies between fields.
    pub separators: Vec<u8>,
    pub null: Vec<u8>,
    pub escape: Option<u8>,
    pub escape_line_ends: bool,
    pub last_takes_rest: bool,
    /// Whether `t`, `f`, `1` and `0` are booleans too.
    pub short_booleans: bool,
    pub base64: bool,
    pub timestamp_formats: Arc<[TimestampFormat]>,
    pub zone: TimeZone,
}

/// Hive reads a delimiter as a byte's number if it can, and otherwise takes the low byte of its first character.
fn delimiter(text: &str) -> Option<u8> {
    text.parse::<i8>().map(|number| number as u8).ok().or_else(|| text.encode_utf16().next().map(|unit| unit as u8))
}

/// How many separators the values of a type use.
fn levels(ty: &HiveType) -> usize {
    match ty {
        HiveType::Array(element) => 1 + levels(element),
        HiveType::Map(_, value) => 2 + levels(value),
        HiveType::Struct(fields) => 1 + fields.iter().map(|field| levels(&field.ty)).max().unwrap_or(0),
        HiveType::Union(members) => 1 + members.iter().map(levels).max().unwrap_or(0),
        _ => 0,
    }
}

impl Dialect {
    pub fn new(layout: &Layout) -> Result<Self> {
        let first =
            |keys: &[&str], default| keys.iter().find_map(|key| delimiter(layout.property(key)?)).unwrap_or(default);
        let named = [
            first(&["field.delim", "serialization.format"], 1),
            // Hive 2 misspelt the key, and its tables live on.
            first(&["collection.delim", "colelction.delim"], 2),
            first(&["mapkey.delim"], 3),
        ];
        let needed = 1 + layout.columns().iter().map(|column| levels(&column.ty)).max().unwrap_or(0);
        let further = (4..=8).chain([11]).chain(14..=26).chain(28..=31).chain(128..=255);
        let separators: Vec<u8> = named.into_iter().chain(further).take(needed).collect();
        if separators.len() < needed {
            return Err(Error::limit(format!("a text table's types can nest {} levels deep", separators.len() - 1)));
        }
        let formats = layout.property("timestamp.formats").unwrap_or_default().replace("\\,", "\0");
        let formats = formats.split_terminator(',').map(TimestampFormat::new);
        let formats = formats.chain(is_openx(&layout.serde).then_some(Ok(TimestampFormat::OpenX)));
        Ok(Self {
            separators,
            null: layout.property("serialization.null.format").unwrap_or("\\N").into(),
            escape: layout.property("escape.delim").map(|text| delimiter(text).unwrap_or(b'\\')),
            escape_line_ends: layout.flag("serialization.escape.crlf"),
            last_takes_rest: layout.flag("serialization.last.column.takes.rest"),
            short_booleans: layout.flag("hive.lazysimple.extended_boolean_literal"),
            base64: layout.property("hive.serialization.decode.binary.as.base64") != Some("false"),
            timestamp_formats: formats.collect::<Result<_>>()?,
            zone: TimeZone::system(),
        })
    }

    /// The pieces of `text` between separators that are not escaped, as ranges.
    pub fn split<'a>(&self, text: &'a [u8], separator: u8) -> impl Iterator<Item = (usize, usize)> + 'a {
        let (escape, mut start) = (self.escape, 0);
        std::iter::from_fn(move || {
            let mut end = start;
            while end < text.len() && text[end] != separator {
                end += if Some(text[end]) == escape && end + 1 < text.len() { 2 } else { 1 };
            }
            (start <= text.len()).then(|| (std::mem::replace(&mut start, end + 1), end))
        })
    }

    pub fn unescape<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let Some(escape) = self.escape.filter(|escape| text.contains(escape)) else { return Cow::Borrowed(text) };
        let (mut plain, mut bytes) = (Vec::with_capacity(text.len()), text.iter().copied());
        while let Some(byte) = bytes.next() {
            plain.push(match (byte == escape).then(|| bytes.next()).flatten() {
                Some(b'n') => b'\n',
                Some(b'r') => b'\r',
                escaped => escaped.unwrap_or(byte),
            });
        }
        Cow::Owned(plain)
    }
}

/// One of `timestamp.formats`.
pub enum TimestampFormat {
    Millis,
    /// What OpenX's JsonSerDe takes unasked: a time with an offset, or seconds or milliseconds since 1970. All in UTC.
    OpenX,
    /// With the present year, by which a year of two digits is read.
    Pattern(DatePattern, i32),
}

impl TimestampFormat {
    /// A NUL stands for an escaped comma.
    fn new(format: &str) -> Result<Self> {
        match format.replace('\0', ",") {
            format if format.eq_ignore_ascii_case("millis") => Ok(Self::Millis),
            format => DatePattern::new(&format)
                .map(|pattern| Self::Pattern(pattern, chrono::Utc::now().year()))
                .ok_or_else(|| Error::invalid(format!("'{format}' in timestamp.formats is not a date pattern"))),
        }
    }

    pub fn parse(&self, text: &[u8]) -> Option<i128> {
        match self {
            Self::Millis => text::lazy_integer::<i64>(text).map(|millis| i128::from(millis) * 1_000_000),
            Self::OpenX if text.contains(&b':') => text::parse_timestamp_local(text, &TimeZone::default()),
            Self::OpenX => {
                let is_millis = text.len() >= 13 && !text.contains(&b'.');
                text::parse_decimal(text, 18, if is_millis { 0 } else { 3 }).and_then(|ms| in_range(ms * 1_000_000))
            }
            Self::Pattern(pattern, this_year) => pattern.parse_whole(text, *this_year),
        }
    }
}

/// The character set of a table's files; none for UTF-8, which needs no conversion.
#[derive(Clone, Copy)]
pub struct Encoding(Option<Charset>);

impl Encoding {
    pub fn named(name: &str) -> Result<Self> {
        match Charset::named(name)? {
            Charset::Other(encoding) if encoding == encoding_rs::UTF_8 => Ok(Self(None)),
            charset @ Charset::Bytes(_) => Ok(Self(Some(charset))),
            charset @ Charset::Other(encoding) if encoding.is_ascii_compatible() => Ok(Self(Some(charset))),
            // Lines are found before they are decoded.
            _ => Err(Error::unsupported(format!("a text table cannot have the encoding {name}"))
                .hint("convert the files to UTF-8, for example with iconv")),
        }
    }

    pub fn is_utf8(self) -> bool {
        self.0.is_none()
    }

    pub fn is_single_byte(self) -> bool {
        self.0.is_some_and(|charset| !matches!(charset, Charset::Other(encoding) if !encoding.is_single_byte()))
    }

    pub fn decode(self, block: Bytes) -> Bytes {
        self.0.map(|charset| charset.decode(&block).into()).unwrap_or(block)
    }

    pub fn encode(self, block: Vec<u8>) -> Vec<u8> {
        let Some(charset) = self.0 else { return block };
        let mut encoded = Vec::with_capacity(block.len());
        charset.encode(&String::from_utf8_lossy(&block), &mut encoded);
        encoded
    }
}
