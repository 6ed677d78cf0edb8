//! Cutting, joining and searching text. Positions count characters from 1.

use std::ops::Range;

use memchr::memmem;
use skep_schemas::HiveType::{self, *};
use skep_schemas::{Error, Result};

use crate::Typed;
use crate::call::Call;
use crate::kernel::{Batch, Put, Reader};
use crate::registry::declare;
use crate::text::push_char;

declare! {
    /// The texts, or the BINARY values, one after another; NULL if any is NULL.
    scalar "concat" | "||" ("primitive s, primitive more...") "concat('a', 1, 'b')" => "a1b", concat;
    /// The texts and the elements of the arrays, with the separator between them. A NULL argument is left out; a NULL element is written `null`.
    scalar "concat_ws" ("text separator, any s, any more...") "concat_ws('-', 'a', null, array('b', 'c'))" => "a-b-c", concat_ws;
    /// The part from a position (from the end if negative), to the end or of a given length.
    scalar "substr" | "substring" ("primitive s, int start, int length?") "substr('铁观音', -2, 1)" => "观", substr;
    /// The text before the nth delimiter; if n is negative, after the nth from the end.
    scalar "substring_index" ("string s, string delimiter, int n") "substring_index('a.b.c', '.', -2)" => "b.c",
        |c| c.kernel(String, |b| b.slice(substring_index));
    /// The number of characters, or of a BINARY's bytes.
    scalar "length" ("primitive s") "length('龙井')" => "2", |c| if *c.ty(0) == Binary { bytes(c) } else { characters(c) };
    /// The number of characters.
    scalar "character_length" | "char_length" ("primitive s") "char_length('龙井')" => "2", characters;
    /// The number of bytes.
    scalar "octet_length" ("primitive s") "octet_length('龙井')" => "6", |c| bytes(text_or_binary(c)?);
    /// The text in capitals.
    scalar "upper" | "ucase" ("primitive s") "upper('Skep')" => "SKEP",
        |c| change_case(c, <[u8]>::make_ascii_uppercase, str::to_uppercase);
    /// The text in small letters.
    scalar "lower" | "lcase" ("primitive s") "lower('Skep')" => "skep",
        |c| change_case(c, <[u8]>::make_ascii_lowercase, str::to_lowercase);
    /// The text without spaces at either end.
    scalar "trim" ("string s") "trim('  a b ')" => "a b", |c| c.kernel(String, |b| b.slice(|s: &str| Some(s.trim_matches(' '))));
    /// The text without spaces at its start.
    scalar "ltrim" ("string s") "ltrim('  a')" => "a",
        |c| c.kernel(String, |b| b.slice(|s: &str| Some(s.trim_start_matches(' '))));
    /// The text without spaces at its end.
    scalar "rtrim" ("string s") "rtrim('a  ')" => "a",
        |c| c.kernel(String, |b| b.slice(|s: &str| Some(s.trim_end_matches(' '))));
    /// The text cut to a length, or filled to it on the left.
    scalar "lpad" ("string s, int length, string fill") "lpad('7', 4, '01')" => "0107", |c| pad(c, true);
    /// The text cut to a length, or filled to it on the right.
    scalar "rpad" ("string s, int length, string fill") "rpad('hello', 2, '.')" => "he", |c| pad(c, false);
    /// The text n times over.
    scalar "repeat" ("string s, int n") "repeat('ab', 3)" => "ababab",
        |c| c.fallible(true).kernel(String, |b| b.text(|(s, n), out| repeat(b, s, n, out)));
    /// So many spaces.
    scalar "space" ("int n") "concat('[', space(2), ']')" => "[  ]",
        |c| c.fallible(true).kernel(String, |b| b.text(|n, out| repeat(b, " ", n, out)));
    /// The characters in the opposite order.
    scalar "reverse" ("string s") "reverse('abé')" => "éba", |c| c.kernel(String, |b| b.text(|s: &str, out| {
        s.chars().rev().for_each(|character| push_char(character, out));
        Some(())
    }));
    /// The text with each occurrence of old changed to new.
    scalar "replace" ("string s, string old, string new") "replace('a.b.c', '.', '::')" => "a::b::c",
        |c| c.kernel(String, |b| b.text(replace));
    /// The text with each character of from changed to the one at the same place in to, or dropped if there is none.
    scalar "translate" ("string s, string from, string to") "translate('abcd', 'abc', '12')" => "12d",
        |c| c.kernel(String, |b| b.text(translate));
    /// Where the part first occurs in the text; 0 if nowhere.
    scalar "instr" ("string s, string part") "instr('铁观音', '音')" => "3",
        |c| c.kernel(Int, |b| b.map(|(s, part)| Some(locate(part, s, 1))));
    /// Where the part first occurs in the text, from a position on; 0 if nowhere.
    scalar "locate" ("string part, string s, int start?") "locate('a', 'banana', 3)" => "4",
        |c| c.or_default(2, Typed::int(1)).kernel(Int, |b| {
            b.map(|(part, s, start): (_, _, Option<i32>)| Some(locate(part, s, start.unwrap_or(0))))
        });
    /// The place of a text in a list with commas between its items; 0 if it is not there.
    scalar "find_in_set" ("string s, string list") "find_in_set('b', 'a,b,c')" => "2", |c| c.kernel(Int, |b| {
        b.map(|(s, list): (&str, &str)| Some(list.split(',').position(|item| item == s).map_or(0, |at| at as i32 + 1)))
    });
    /// The place of the value among the candidates; 0 if it is not there or is NULL.
    scalar "field" ("primitive value, primitive candidate, primitive more...") "field('b', 'a', 'b')" => "2", |c| c.repeating(field);
    /// The nth of the texts.
    scalar "elt" ("int n, string s, string more...") "elt(2, 'a', 'b')" => "b", |c| c.kernel(String, |b| {
        let (places, texts) = (b.reader::<i32>(0)?, b.readers::<&str>(1)?);
        b.text_by_row(|row, out| out.put(texts.get(usize::try_from(places.get(row)?).ok()?.checked_sub(1)?)?.get(row)?))
    });
    /// The first byte of the text, as a signed number; 0 if it is empty.
    scalar "ascii" ("string s") "ascii('A')" => "65",
        |c| c.kernel(Int, |b| b.map(|s: &[u8]| Some(s.first().map_or(0, |byte| i32::from(*byte as i8)))));
    /// The character whose code is n modulo 256; the empty text if n is negative.
    scalar "chr" ("number n") "chr(321)" => "A", |c| c.cast_all(&BigInt)?.kernel(String, |b| b.text(|n: i64, out| {
        (n >= 0).then(|| push_char(char::from(n as u8), out)).or(Some(()))
    }));
}

/// The longest text that one row may make.
const LONGEST: usize = 1 << 30;

#[inline]
fn count(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().count() }
}

/// Where the character after the first `characters` starts.
#[inline]
fn offset(text: &str, characters: usize) -> usize {
    let head = &text.as_bytes()[..characters.min(text.len())];
    if head.is_ascii() { head.len() } else { text.char_indices().nth(characters).map_or(text.len(), |(at, _)| at) }
}

fn text_or_binary(c: Call) -> Result<Call> {
    if *c.ty(0) == Binary { Ok(c) } else { c.cast_all(&String) }
}

fn bytes(c: Call) -> Result<Typed> {
    c.kernel(Int, |b| b.map(|s: &[u8]| Some(s.len() as i32)))
}

fn characters(c: Call) -> Result<Typed> {
    c.cast_all(&String)?.kernel(Int, |b| b.map(|s| Some(count(s) as i32)))
}

fn concat(c: Call) -> Result<Typed> {
    let joined = |ty: HiveType, next: &HiveType| match (ty, next) {
        (Binary, Binary) => Binary,
        (Char(a), Char(b)) if a + b <= 255 => Char(a + b),
        (Char(a) | Varchar(a), Char(b) | Varchar(b)) if a + b <= 65_535 => Varchar(a + b),
        _ => String,
    };
    let first = Some(c.ty(0).clone()).filter(|ty| ty.is_text() || *ty == Binary).unwrap_or(String);
    let ty = c.args[1..].iter().map(|arg| &arg.ty).fold(first, joined);
    c.cast_all(if ty == Binary { &Binary } else { &String })?.kernel(ty, |b| {
        let parts = b.readers::<&[u8]>(0)?;
        b.text_by_row(|row, out| parts.iter().try_for_each(|part| out.put(part.get(row)?)))
    })
}

fn concat_ws(mut c: Call) -> Result<Typed> {
    for index in 1..c.args.len() {
        match c.ty(index) {
            Array(element) if element.is_text() || **element == Void => {
                c.cast(index, &crate::types::array_of(String))?
            }
            ty if ty.is_text() || *ty == Void => c.cast(index, &String)?,
            _ => return Err(c.wrong_type(index, "text or an array of texts")),
        }
    }
    c.kernel(String, |b| {
        let separators = b.reader::<&str>(0)?;
        let open = |index| match b.elements(index) {
            Ok(texts) => Ok((Some(b.reader::<Range<usize>>(index)?), Reader::<&str>::new(texts, texts.len())?)),
            Err(_) => b.reader(index).map(|texts| (None, texts)),
        };
        let parts = (1..b.columns.len()).map(open).collect::<Result<Vec<_>, _>>()?;
        b.text_by_row(|row, out| {
            let (separator, mut is_first) = (separators.get(row)?, true);
            for (lists, texts) in &parts {
                let slots = match lists {
                    Some(lists) => lists.get(row),
                    None => texts.get(row).map(|_| row..row + 1),
                };
                let Some(slots) = slots else { continue };
                // As in Hive, an empty array still takes a separator.
                if !std::mem::take(&mut is_first) {
                    out.put(separator);
                }
                for slot in slots.clone() {
                    if slot > slots.start {
                        out.put(separator);
                    }
                    out.put(texts.get(slot).unwrap_or("null"));
                }
            }
            Some(())
        })
    })
}

/// How many units come before the position `start`; none if it lies before the first.
#[inline]
fn skipped(start: i32, length: impl FnOnce() -> usize) -> Option<usize> {
    if start >= 0 {
        Some((start as usize).saturating_sub(1))
    } else {
        length().checked_sub(start.unsigned_abs() as usize)
    }
}

fn substr(c: Call) -> Result<Typed> {
    let mut c = c.or_default(2, Typed::int(i32::MAX));
    if *c.ty(0) == Binary {
        return c.kernel(Binary, |b| {
            b.text(|(s, start, length): (&[u8], i32, i32), out| {
                let rest = skipped(start, || s.len()).and_then(|skipped| s.get(skipped..)).unwrap_or_default();
                out.put(&rest[..rest.len().min(length.max(0) as usize)])
            })
        });
    }
    c.cast(0, &String)?;
    c.kernel(String, |b| {
        b.slice(|(s, start, length): (&str, i32, i32)| {
            let rest = skipped(start, || count(s)).map_or("", |skipped| &s[offset(s, skipped)..]);
            Some(if length as usize >= rest.len() && length > 0 {
                rest
            } else {
                &rest[..offset(rest, length.max(0) as usize)]
            })
        })
    })
}

fn substring_index<'a>((s, delimiter, n): (&'a str, &str, i32)) -> Option<&'a str> {
    let Some(nth) = (n.unsigned_abs() as usize).checked_sub(1).filter(|_| !delimiter.is_empty()) else {
        return Some("");
    };
    Some(match n {
        1.. => s.match_indices(delimiter).nth(nth).map_or(s, |(at, _)| &s[..at]),
        _ => s.rmatch_indices(delimiter).nth(nth).map_or(s, |(at, _)| &s[at + delimiter.len()..]),
    })
}

fn change_case(c: Call, ascii: fn(&mut [u8]), unicode: fn(&str) -> std::string::String) -> Result<Typed> {
    let ty = Some(c.ty(0).clone()).filter(HiveType::is_text).unwrap_or(String);
    c.cast_all(&String)?.kernel(ty, move |b| {
        b.text(|s: &str, out| {
            if !s.is_ascii() {
                return out.put(unicode(s));
            }
            let start = out.len();
            out.put(s).map(|()| ascii(&mut out[start..]))
        })
    })
}

fn repeat(b: &Batch, text: &str, times: i32, out: &mut Vec<u8>) -> Option<()> {
    let times = if text.is_empty() { 0 } else { times.max(0) as usize };
    if text.len().saturating_mul(times) > LONGEST {
        return b.check(Err(Error::limit("a text would be longer than 1 GB")));
    }
    (0..times).try_for_each(|_| out.put(text))
}

fn pad(c: Call, on_left: bool) -> Result<Typed> {
    c.kernel(String, move |b| {
        b.text(|(s, length, fill): (&str, i32, &str), out| {
            let length = usize::try_from(length).ok()?;
            let Some(missing @ 1..) = length.checked_sub(count(s)) else { return out.put(&s[..offset(s, length)]) };
            out.put(if on_left { "" } else { s });
            repeat(b, fill, missing.checked_div(count(fill))? as i32, out)?;
            out.put(&fill[..offset(fill, missing % count(fill))]);
            out.put(if on_left { s } else { "" })
        })
    })
}

fn replace((s, old, new): (&str, &str, &str), out: &mut Vec<u8>) -> Option<()> {
    // Java finds the empty text before and after every character.
    if old.is_empty() {
        return out.put(s.replace(old, new));
    }
    let mut rest = s.as_bytes();
    while let Some(at) = memmem::find(rest, old.as_bytes()) {
        out.put(&rest[..at]);
        out.put(new);
        rest = &rest[at + old.len()..];
    }
    out.put(rest)
}

fn translate((s, from, to): (&str, &str, &str), out: &mut Vec<u8>) -> Option<()> {
    let changed = |old| from.chars().position(|listed| listed == old).map_or(Some(old), |at| to.chars().nth(at));
    s.chars().filter_map(changed).for_each(|character| push_char(character, out));
    Some(())
}

fn locate(part: &str, text: &str, start: i32) -> i32 {
    if start < 1 || start > 1 && start as usize - 1 > count(text) {
        return 0;
    }
    let rest = &text[offset(text, start as usize - 1)..];
    memmem::find(rest.as_bytes(), part.as_bytes()).map_or(0, |at| start + count(&rest[..at]) as i32)
}

fn field(c: Call) -> Result<Typed> {
    let (value, ctx) = (&c.args[0], c.ctx);
    let mut branches = Vec::new();
    // Hive compares Java objects here, so values of different types are never equal.
    for (place, candidate) in c.args.iter().enumerate().skip(1) {
        if std::mem::discriminant(&candidate.ty) == std::mem::discriminant(&value.ty) {
            branches
                .extend([crate::call::apply("=", [value.clone(), candidate.clone()], ctx)?, Typed::int(place as i32)]);
        }
    }
    if branches.is_empty() {
        return Ok(Typed::int(0));
    }
    branches.push(Typed::int(0));
    crate::call::apply("when", branches, ctx)
}
