//! Reads JSON in place, with the leniency that Hive asks of Jackson: a string may hold control characters, a backslash
//! may stand before any character, and what follows the document is ignored.
//!
//! No tree is built. A value is the slice of the document that spells it.

use std::borrow::Cow;

use crate::kernel::Put;
use crate::text::{self, find_any, find_non_digit, push_char};

/// A document nested deeper than this counts as malformed.
const DEEPEST: u32 = 500;

pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
    depth: u32,
    /// No string so far has had an escape, and no number a form that Hive rewrites.
    pub is_plain: bool,
}

/// A string between its quotes, still escaped.
#[derive(Clone, Copy)]
pub struct Quoted<'a> {
    raw: &'a [u8],
    has_escapes: bool,
}

impl<'a> Quoted<'a> {
    #[inline(always)]
    pub fn bytes(self) -> Cow<'a, [u8]> {
        if self.has_escapes { self.unescaped() } else { self.raw.into() }
    }

    #[cold]
    fn unescaped(self) -> Cow<'a, [u8]> {
        let mut plain = Vec::new();
        unescape(self.raw, &mut plain);
        plain.into()
    }
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, depth: 0, is_plain: true }
    }

    #[inline(always)]
    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    /// The next byte that is not white space.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.byte()? {
                byte @ 33.. => return Some(byte),
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                _ => return None,
            }
        }
    }

    #[inline(always)]
    fn next(&mut self) -> Option<u8> {
        self.peek().inspect(|_| self.at += 1)
    }

    /// What `read` passes over, which is one value.
    #[inline(always)]
    pub fn spelling(&mut self, read: impl FnOnce(&mut Self) -> Option<()>) -> Option<&'a str> {
        self.peek()?;
        let start = self.at;
        read(self)?;
        self.text.get(start..self.at)
    }

    pub fn value(&mut self) -> Option<&'a str> {
        self.spelling(Self::skip)
    }

    /// Reads on from just after an opening quote.
    #[inline(always)]
    fn string(&mut self) -> Option<Quoted<'a>> {
        let (bytes, start) = (self.text.as_bytes(), self.at);
        let stop = find_any(bytes, start, *b"\"\\")?;
        let end = if bytes[stop] == b'"' { stop } else { self.end_of_escaped(stop)? };
        self.at = end + 1;
        Some(Quoted { raw: &bytes[start..end], has_escapes: end != stop })
    }

    #[cold]
    fn end_of_escaped(&mut self, mut stop: usize) -> Option<usize> {
        let bytes = self.text.as_bytes();
        self.is_plain = false;
        while bytes[stop] == b'\\' {
            if bytes.get(stop + 1) == Some(&b'u') {
                code_unit(&bytes[stop + 2..])?;
            }
            stop = find_any(bytes, stop + 2, *b"\"\\")?;
        }
        Some(stop)
    }

    #[inline(always)]
    fn digits(&mut self) -> Option<()> {
        let end = find_non_digit(self.text.as_bytes(), self.at).unwrap_or(self.text.len());
        (std::mem::replace(&mut self.at, end) < end).then_some(())
    }

    #[inline(always)]
    fn number(&mut self) -> Option<()> {
        let is_negative = self.byte() == Some(b'-');
        self.at += usize::from(is_negative);
        if self.byte() == Some(b'0') {
            (self.at, self.is_plain) = (self.at + 1, self.is_plain && !is_negative);
        } else {
            self.digits()?;
        }
        if matches!(self.byte(), Some(b'.' | b'e' | b'E')) { self.rest_of_double() } else { Some(()) }
    }

    fn rest_of_double(&mut self) -> Option<()> {
        self.is_plain = false;
        if self.byte() == Some(b'.') {
            self.at += 1;
            self.digits()?;
        }
        if let Some(b'e' | b'E') = self.byte() {
            self.at += 1;
            self.at += usize::from(matches!(self.byte(), Some(b'+' | b'-')));
            self.digits()?;
        }
        Some(())
    }

    #[inline(always)]
    fn word(&mut self, word: &[u8]) -> Option<()> {
        self.text.as_bytes()[self.at..].starts_with(word).then(|| self.at += word.len())
    }

    /// Passes over one value, checking it.
    #[inline(always)]
    pub fn skip(&mut self) -> Option<()> {
        match self.peek()? {
            b'"' => {
                self.at += 1;
                self.string().map(|_| ())
            }
            b'{' | b'[' => self.skip_container(),
            b't' => self.word(b"true"),
            b'f' => self.word(b"false"),
            b'n' => self.word(b"null"),
            _ => self.number(),
        }
    }

    fn skip_container(&mut self) -> Option<()> {
        if self.peek()? == b'{' { self.members(|scanner, _| scanner.skip()) } else { self.elements(Self::skip) }
    }

    #[inline(always)]
    fn items(&mut self, [open, close]: [u8; 2], mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.depth += 1;
        self.next().filter(|byte| *byte == open && self.depth <= DEEPEST)?;
        let mut separator = if self.peek()? == close { self.next()? } else { b',' };
        while separator == b',' {
            item(self)?;
            separator = self.next()?;
        }
        self.depth -= 1;
        (separator == close).then_some(())
    }

    /// Reads an object; `member` must pass over the value of each key.
    #[inline(always)]
    pub fn members(&mut self, mut member: impl FnMut(&mut Self, Quoted<'a>) -> Option<()>) -> Option<()> {
        self.items(*b"{}", |scanner| {
            scanner.next().filter(|byte| *byte == b'"')?;
            let key = scanner.string()?;
            scanner.next().filter(|byte| *byte == b':')?;
            member(scanner, key)
        })
    }

    /// Reads an array; `element` must pass over each value.
    #[inline(always)]
    pub fn elements(&mut self, element: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.items(*b"[]", element)
    }

    /// Writes the next value as Jackson does: without white space, with its own escapes, and doubles in Java's form.
    pub fn rewrite(&mut self, out: &mut Vec<u8>) -> Option<()> {
        let first = self.peek()?;
        if first == b'"' {
            self.at += 1;
            return self.string().map(|string| write_string(string, out));
        }
        if !matches!(first, b'{' | b'[') {
            return match self.value()? {
                "-0" => out.put("0"),
                number if is_double(number) => text::lazy_double(number.as_bytes()).map(|x| text::write_double(x, out)),
                other => out.put(other),
            };
        }
        out.push(first);
        if first == b'[' {
            self.elements(|scanner| scanner.rewrite(out).and_then(|()| out.put(",")))?;
        } else {
            self.members(|scanner, key| {
                write_string(key, out);
                out.push(b':');
                scanner.rewrite(out).and_then(|()| out.put(","))
            })?;
        }
        out.pop_if(|byte| *byte == b',');
        out.put(if first == b'[' { "]" } else { "}" })
    }
}

#[inline]
pub fn is_double(value: &str) -> bool {
    !value.starts_with(['t', 'f']) && value.bytes().any(|byte| matches!(byte, b'.' | b'e' | b'E'))
}

fn write_string(string: Quoted, out: &mut Vec<u8>) {
    text::write_json_string(&String::from_utf8_lossy(&string.bytes()), out);
}

fn code_unit(hex: &[u8]) -> Option<u16> {
    hex.get(..4)?.iter().try_fold(0, |unit, digit| Some(unit << 4 | char::from(*digit).to_digit(16)? as u16))
}

pub fn unescape(mut raw: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = memchr::memchr(b'\\', raw) {
        out.put(&raw[..at]);
        raw = &raw[at..];
        let units = std::iter::from_fn(|| raw.strip_prefix(b"\\u").and_then(code_unit).inspect(|_| raw = &raw[6..]));
        char::decode_utf16(units).for_each(|character| push_char(character.unwrap_or('?'), out));
        if let [b'\\', escaped, rest @ ..] = raw {
            let known = b"bfnrt".iter().position(|letter| letter == escaped);
            out.push(known.map_or(*escaped, |at| b"\x08\x0c\n\r\t"[at]));
            raw = rest;
        } else if raw == b"\\" {
            break;
        }
    }
    out.put(raw);
}
