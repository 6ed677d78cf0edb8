//! Numbers as Java reads and writes them.

use super::trim;
use crate::types::decimal::{self, POWERS};

#[inline]
fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

#[inline]
fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}

/// `T` is `i8`, `i16`, `i32` or `i64`. A fraction is dropped; an exponent or a value out of range gives none.
#[inline]
pub fn lazy_integer<T: TryFrom<i64>>(text: &[u8]) -> Option<T> {
    let (negative, digits) = split_sign(text);
    if digits.is_empty() || digits.len() > 18 {
        return T::try_from(unusual_integer(text)?).ok();
    }
    let mut value = 0i64;
    for byte in digits {
        let digit = byte.wrapping_sub(b'0');
        if digit > 9 {
            return T::try_from(unusual_integer(text)?).ok();
        }
        value = value * 10 + i64::from(digit);
    }
    T::try_from(if negative { -value } else { value }).ok()
}

#[cold]
fn unusual_integer(text: &[u8]) -> Option<i64> {
    let (negative, text) = split_sign(text);
    let (whole, rest) = split_digits(text);
    let fraction = if rest.is_empty() { rest } else { rest.strip_prefix(b".")? };
    if whole.len() + fraction.len() == 0 || !fraction.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let value = accumulate(whole.iter())?;
    i64::try_from(if negative { -value } else { value }).ok()
}

fn accumulate<'a>(mut digits: impl Iterator<Item = &'a u8>) -> Option<i128> {
    digits.try_fold(0i128, |value, digit| value.checked_mul(10)?.checked_add(i128::from(digit - b'0')))
}

#[inline]
pub fn parse_integer<T: TryFrom<i64>>(text: &[u8]) -> Option<T> {
    lazy_integer(trim(text))
}

/// The part of `text` that is a number to Java, which allows a suffix but spells its infinity and NaN one way only.
#[inline]
fn java_float(text: &[u8]) -> Option<&[u8]> {
    let text = trim(text);
    match text {
        [.., b'0'..=b'9' | b'.'] => Some(text),
        [.., b'0'..=b'9' | b'.', b'd' | b'D' | b'f' | b'F'] => Some(&text[..text.len() - 1]),
        _ => matches!(split_sign(text).1, b"NaN" | b"Infinity").then_some(text),
    }
}

/// Serves CAST and files alike.
#[inline]
pub fn lazy_float(text: &[u8]) -> Option<f32> {
    fast_float2::parse(java_float(text)?).ok()
}

/// Serves CAST and files alike.
#[inline]
pub fn lazy_double(text: &[u8]) -> Option<f64> {
    fast_float2::parse(java_float(text)?).ok()
}

/// The unscaled value, rounded half up; none if it does not fit. Serves CAST and files alike.
#[inline]
pub fn parse_decimal(text: &[u8], precision: u8, scale: u8) -> Option<i128> {
    let value = short_decimal(text, scale).or_else(|| any_decimal(text, scale))?;
    decimal::fit(value, precision)
}

/// A plain number that needs no rounding and fits 64 bits.
#[inline]
fn short_decimal(text: &[u8], scale: u8) -> Option<i128> {
    let (negative, text) = split_sign(text);
    if text.len() > 18 || matches!(text, b"" | b".") {
        return None;
    }
    let (mut value, mut point) = (0i64, None);
    for (index, byte) in text.iter().enumerate() {
        match byte.wrapping_sub(b'0') {
            digit @ ..=9 => value = value * 10 + i64::from(digit),
            _ if *byte == b'.' && point.is_none() => point = Some(index),
            _ => return None,
        }
    }
    let shift = usize::from(scale).checked_sub(point.map_or(0, |point| text.len() - point - 1))?;
    (shift <= 18).then(|| i128::from(if negative { -value } else { value }) * i128::from(POWERS[shift] as i64))
}

fn any_decimal(text: &[u8], scale: u8) -> Option<i128> {
    let (negative, text) = split_sign(trim(text));
    let (whole, rest) = split_digits(text);
    let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
    let exponent = match rest {
        [] => 0,
        [b'e' | b'E', exponent @ ..] if !exponent.contains(&b'.') => i64::from(lazy_integer::<i32>(exponent)?),
        _ => return None,
    };
    let length = (whole.len() + fraction.len()) as i64;
    if length == 0 {
        return None;
    }
    let kept = whole.len() as i64 + exponent + i64::from(scale);
    let Ok(taken) = usize::try_from(kept) else { return Some(0) };
    let mut digits = whole.iter().chain(fraction);
    let mut value = accumulate(digits.by_ref().take(taken))?;
    if kept > length && value != 0 {
        value = value.checked_mul(*POWERS.get((kept - length) as usize)?)?;
    }
    value = value.checked_add(digits.next().is_some_and(|digit| *digit >= b'5').into())?;
    Some(if negative { -value } else { value })
}

#[inline]
pub fn write_integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// With leading zeros up to `width` digits.
#[inline]
pub(crate) fn write_padded(value: u64, width: usize, out: &mut Vec<u8>) {
    if width == 2 && value < 100 {
        return out.extend_from_slice(&[b'0' + value as u8 / 10, b'0' + value as u8 % 10]);
    }
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value);
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits.as_bytes());
}

/// Java 8's `Float.toString`.
#[inline]
pub fn write_float(value: f32, out: &mut Vec<u8>) {
    write_java_float(value.into(), ryu::Buffer::new().format(value), f32::MANTISSA_DIGITS, out);
}

/// Java 8's `Double.toString`.
#[inline]
pub fn write_double(value: f64, out: &mut Vec<u8>) {
    write_java_float(value, ryu::Buffer::new().format(value), f64::MANTISSA_DIGITS, out);
}

#[inline]
fn write_java_float(value: f64, shortest: &str, mantissa_bits: u32, out: &mut Vec<u8>) {
    if value == 0.0 || value.is_nan() || (1e-3..1e7).contains(&value.abs()) {
        out.extend_from_slice(shortest.as_bytes());
    } else {
        out.extend_from_slice(if value < 0.0 { b"-" } else { b"" });
        write_scientific(value.abs(), shortest.trim_start_matches('-'), mantissa_bits, out);
    }
}

fn write_scientific(value: f64, shortest: &str, mantissa_bits: u32, out: &mut Vec<u8>) {
    if value.is_infinite() {
        return out.extend_from_slice(b"Infinity");
    }
    let longer;
    let text = if value.fract() == 0.0 && value < i64::MAX as f64 {
        // Java prints a whole number with every digit that its last bit can affect, not with the fewest.
        let whole = value as u64;
        let unit = 10u64.pow((1u64 << whole.ilog2().saturating_sub(mantissa_bits + 1)).ilog10());
        longer = ((whole + unit / 2) / unit * unit).to_string();
        &longer
    } else if !shortest.contains('.') && value < 1.0 {
        // It also makes its second digit count: the least double is 4.9E-324.
        longer = format!("{value:.1e}");
        &longer
    } else {
        shortest
    };
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let point = mantissa.find('.').unwrap_or(mantissa.len());
    let all = mantissa.replace('.', "");
    let digits = all.trim_start_matches('0');
    let exponent = exponent.parse().unwrap_or(0) + point as i32 - 1 - (all.len() - digits.len()) as i32;
    let (first, rest) = digits.trim_end_matches('0').split_at_checked(1).unwrap_or(("0", ""));
    for part in [first, ".", if rest.is_empty() { "0" } else { rest }, "E"] {
        out.extend_from_slice(part.as_bytes());
    }
    write_integer(exponent, out);
}

/// With all `scale` decimals, as files and results have it.
#[inline]
pub fn write_decimal(value: i128, scale: u8, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(value.unsigned_abs()) {
        Ok(small) => buffer.format(small),
        Err(_) => buffer.format(value.unsigned_abs()),
    };
    if value < 0 {
        out.push(b'-');
    }
    let (whole, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(scale.into()));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + usize::from(scale) - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

/// Without trailing zeros, as CAST and the insides of arrays, maps and structs have it.
pub fn write_decimal_trimmed(value: i128, scale: u8, out: &mut Vec<u8>) {
    write_decimal(value, scale, out);
    if scale > 0 {
        trim_fraction(out);
    }
}

/// Drops the zeros that end a number with a point, and then a bare point.
pub(crate) fn trim_fraction(out: &mut Vec<u8>) {
    while out.pop_if(|byte| *byte == b'0').is_some() {}
    out.pop_if(|byte| *byte == b'.');
}
