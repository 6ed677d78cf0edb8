//! The text form of each type, for casts, delimited files and results.
//!
//! `parse_*` follow CAST. `lazy_*` follow LazySimpleSerDe, which is stricter about white space, booleans and zones.

mod numbers;
mod printer;
mod search;
mod times;

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

pub use numbers::*;
pub use printer::Printer;
pub(crate) use printer::{Style, write_json_string};
pub(crate) use search::{find_any, find_non_digit, load};
pub use times::*;

/// Java's `String.trim`: control characters count as white space.
#[inline]
pub(crate) fn trim(mut text: &[u8]) -> &[u8] {
    while let [..=b' ', rest @ ..] = text {
        text = rest;
    }
    while let [rest @ .., ..=b' '] = text {
        text = rest;
    }
    text
}

#[inline]
pub fn lazy_boolean(text: &[u8]) -> Option<bool> {
    if text.eq_ignore_ascii_case(b"true") { Some(true) } else { text.eq_ignore_ascii_case(b"false").then_some(false) }
}

/// Any text is true but a few words.
pub fn parse_boolean(text: &[u8]) -> bool {
    !["", "false", "off", "no", "0"].iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
}

#[inline]
pub fn write_boolean(value: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(if value { b"true" } else { b"false" });
}

/// Base64 if the text is Base64, and otherwise the bytes themselves.
pub fn lazy_binary(text: &[u8]) -> Cow<'_, [u8]> {
    let is_base64 = text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/-_= \t\r\n".contains(byte));
    if is_base64 { decode_base64(text).into() } else { text.into() }
}

/// Decodes as commons-codec does: either alphabet, skipping what is not Base64, up to the first `=`.
pub(crate) fn decode_base64(text: &[u8]) -> Vec<u8> {
    let symbols = text.iter().take_while(|byte| **byte != b'=').filter_map(|byte| match byte {
        b'-' | b'+' => Some(b'+'),
        b'_' | b'/' => Some(b'/'),
        _ => byte.is_ascii_alphanumeric().then_some(*byte),
    });
    let mut symbols: Vec<u8> = symbols.collect();
    let length = symbols.len() * 3 / 4;
    symbols.resize(symbols.len().next_multiple_of(4), b'A');
    let mut bytes = BASE64_STANDARD_NO_PAD.decode(symbols).unwrap_or_default();
    bytes.truncate(length);
    bytes
}

/// The first `length` characters: a VARCHAR's memory form.
#[inline]
pub fn fit_varchar(text: &str, length: u32) -> &str {
    let length = length as usize;
    if text.len() <= length {
        return text;
    }
    text.char_indices().nth(length).map_or(text, |(end, _)| &text[..end])
}

/// The first `length` characters without trailing spaces: a CHAR's memory form.
#[inline]
pub fn fit_char(text: &str, length: u32) -> &str {
    fit_varchar(text, length).trim_end_matches(' ')
}

/// Padded to `length` characters.
#[inline]
pub fn write_char(value: &str, length: u32, out: &mut Vec<u8>) {
    out.extend_from_slice(value.as_bytes());
    out.resize(out.len() + (length as usize).saturating_sub(value.chars().count()), b' ');
}

#[inline]
pub(crate) fn push_char(character: char, out: &mut Vec<u8>) {
    out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
}
