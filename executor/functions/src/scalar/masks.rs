//! Hiding values. Texts, integers and dates can be masked; any other type gives NULL.
//!
//! The optional arguments are constants: what replaces a capital, a small letter, a digit and any other character; what
//! replaces each digit of an integer; and the day, the month (from 0) and the year of a date. -1 leaves that part alone.

use std::ops::Range;

use skep_schemas::HiveType::*;
use skep_schemas::Result;

use super::encodings::write_digest;
use crate::call::Call;
use crate::registry::declare;
use crate::text::{self, push_char};
use crate::time::{self, Civil};
use crate::{Typed, cast};

declare! {
    /// The value hidden: capitals become X, small letters x and digits n. Constants can choose, in order, what replaces
    /// capitals, small letters, digits, other characters, an integer's digits, and a date's day, month and year.
    scalar "mask" ("primitive value, primitive replacements...") "mask('Ab-12')" => "Xx-nn", |c| mask(c, None, |_, length| 0..length);
    /// The value with its first n (default 4) characters hidden as by mask.
    scalar "mask_first_n" ("primitive value, int n?, primitive replacements...") "mask_first_n('Ab-12', 2)" => "Xx-12",
        |c| mask(c, Some(1), |n, _| 0..n);
    /// The value with its last n (default 4) characters hidden as by mask.
    scalar "mask_last_n" ("primitive value, int n?, primitive replacements...") "mask_last_n('Ab-12', 2)" => "Ab-nn",
        |c| mask(c, Some(1), |n, length| length.saturating_sub(n)..length);
    /// The value with all but its first n (default 4) characters hidden as by mask.
    scalar "mask_show_first_n" ("primitive value, int n?, primitive replacements...") "mask_show_first_n(54321, 2)" => "54111",
        |c| mask(c, Some(1), |n, length| n..length);
    /// The value with all but its last n (default 4) characters hidden as by mask.
    scalar "mask_show_last_n" ("primitive value, int n?, primitive replacements...") "mask_show_last_n('Ab-12', 1)" => "Xx-n2",
        |c| mask(c, Some(1), |n, length| 0..length.saturating_sub(n));
    /// The SHA-256 digest of a text, in base 16.
    scalar "mask_hash" ("primitive value") "substr(mask_hash('ABC'), 1, 8)" => "b5d4045c", |c| match c.ty(0).is_text() {
        true => masked_text(c, |text, out| write_digest::<sha2::Sha256>(text.as_bytes(), out)),
        false => Typed::null_of(c.ty(0)),
    };
}

/// Hive masks a CHAR with its padding, and gives the longest CHAR or VARCHAR that there is.
fn masked_text(c: Call, mask: impl Fn(&str, &mut Vec<u8>) -> Option<()> + Send + Sync + 'static) -> Result<Typed> {
    let (ctx, (length, ty)) = (
        c.ctx,
        match *c.ty(0) {
            Char(length) => (length as usize, Char(255)),
            Varchar(_) => (0, Varchar(65_535)),
            _ => (0, String),
        },
    );
    cast(c.kernel(String, move |b| b.text(|text: &str, out| mask(&format!("{text:length$}"), out)))?, &ty, ctx)
}

/// `hidden` says which characters to hide, given the argument at `count` and how many there are.
fn mask(mut c: Call, count: Option<usize>, hidden: fn(usize, usize) -> Range<usize>) -> Result<Typed> {
    (1..c.args.len()).try_for_each(|index| c.require_constant(index))?;
    let n = count.and_then(|index| c.constant_integer(index)).unwrap_or(4).max(0) as usize;
    let first = count.unwrap_or(0) + 1;
    let character = |place: usize, default| match c.constant_integer(first + place) {
        Some(code) => u32::try_from(code).ok().and_then(char::from_u32),
        None => c.constant_text(first + place).and_then(|text| text.chars().next()).or(default),
    };
    let number = |place: usize, allowed: Range<i64>, default| {
        let given = c
            .constant_integer(first + place)
            .or_else(|| text::parse_integer(c.constant_text(first + place)?.as_bytes()));
        given.filter(|number| allowed.contains(number)).unwrap_or(default)
    };
    let [upper, lower, digit, other] =
        [(0, Some('X')), (1, Some('x')), (2, Some('n')), (3, None)].map(|(at, c)| character(at, c));
    let numeral = number(4, 0..10, 1);
    let day = Some(number(5, -1..32, 1)).filter(|day| *day != 0).unwrap_or(1);
    let (month, year) = (number(6, -1..12, 0), number(7, -1..10_000, 0));
    match c.ty(0).clone() {
        String | Varchar(_) | Char(_) => masked_text(c, move |text, out| {
            let hidden = hidden(n, text.chars().count());
            for (place, plain) in text.chars().enumerate() {
                let kinds = [(plain.is_uppercase(), upper), (plain.is_lowercase(), lower), (plain.is_numeric(), digit)];
                let masked = kinds.into_iter().find(|(is_kind, _)| *is_kind).map_or(other, |(_, masked)| masked);
                push_char(masked.filter(|_| hidden.contains(&place)).unwrap_or(plain), out);
            }
            Some(())
        }),
        Date => c.kernel(Date, move |b| {
            let or = |masked: i64, plain: i64| if masked == -1 { plain } else { masked };
            b.map(|days| {
                let date = Civil::of(days);
                time::days_of(
                    or(year, date.year.into()),
                    or(month, i64::from(date.month) - 1) + 1,
                    or(day, date.day.into()),
                )
            })
        }),
        ty if ty.is_integer() => {
            c.cast(0, &BigInt)?;
            c.kernel(ty, move |b| {
                b.map(|value: i64| {
                    let digits = value.unsigned_abs().to_string();
                    let hidden = hidden(n, digits.len());
                    let digit = |(place, plain): (usize, u8)| {
                        if hidden.contains(&place) { numeral } else { (plain - b'0').into() }
                    };
                    let size = digits
                        .bytes()
                        .enumerate()
                        .map(digit)
                        .fold(0i64, |size, digit| size.wrapping_mul(10).wrapping_add(digit));
                    Some(size.wrapping_mul(value.signum()))
                })
            })
        }
        ty => Typed::null_of(&ty),
    }
}
