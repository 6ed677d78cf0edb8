//! Arithmetic on unscaled decimals. Hive rounds half up, and gives NULL for what does not fit.

use arrow::datatypes::i256;

use crate::text;

/// The powers of ten that fit 128 bits.
pub const POWERS: [i128; 39] = {
    let mut powers = [1; 39];
    let mut index = 1;
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};

#[inline]
pub fn power(exponent: u8) -> i128 {
    POWERS[usize::from(exponent.min(38))]
}

#[inline]
pub fn fit(value: i128, precision: u8) -> Option<i128> {
    (value.unsigned_abs() < power(precision) as u128).then_some(value)
}

#[inline]
pub fn multiply(left: i128, right: i128) -> Option<i128> {
    match (i64::try_from(left), i64::try_from(right)) {
        (Ok(left), Ok(right)) => Some(i128::from(left) * i128::from(right)),
        _ => left.checked_mul(right),
    }
}

/// Which way a quotient with a remainder goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    HalfUp,
    HalfEven,
    TowardZero,
    Floor,
    Ceiling,
}

/// `divisor` must not be zero.
#[inline]
pub fn divide(value: i128, divisor: i128, rounding: Rounding) -> i128 {
    let (size, unit) = (value.unsigned_abs(), divisor.unsigned_abs());
    let quotient = match (u64::try_from(size), u64::try_from(unit)) {
        (Ok(size), Ok(unit)) => (size / unit).into(),
        _ => size / unit,
    };
    let (rest, negative) = (size - quotient * unit, (value < 0) != (divisor < 0));
    let away = match rounding {
        Rounding::HalfUp => rest >= unit - rest,
        Rounding::HalfEven => rest + quotient % 2 > unit - rest,
        Rounding::TowardZero => false,
        Rounding::Floor => rest > 0 && negative,
        Rounding::Ceiling => rest > 0 && !negative,
    };
    let quotient = (quotient + u128::from(away)) as i128;
    if negative { quotient.wrapping_neg() } else { quotient }
}

#[inline]
pub fn rescale(value: i128, from: u8, to: u8) -> Option<i128> {
    if to >= from { multiply(value, power(to - from)) } else { Some(divide(value, power(from - to), Rounding::HalfUp)) }
}

/// As [`rescale`], from a scale that a file gives, which can be any.
#[inline]
pub fn at_scale(value: i128, from: i64, to: u8) -> Option<i128> {
    match i64::from(to).saturating_sub(from) {
        0 => Some(value),
        up @ 1..=38 => rescale(value, 0, up as u8),
        down @ -38..0 => rescale(value, -down as u8, 0),
        ..-38 => Some(0),
        39.. => (value == 0).then_some(0),
    }
}

/// `value` times ten to the `exponent`.
pub fn widen(value: i128, exponent: u8) -> Option<i256> {
    let first = exponent.min(38);
    i256::from_i128(value)
        .wrapping_mul(i256::from_i128(power(first)))
        .checked_mul(i256::from_i128(power(exponent - first)))
}

/// The quotient rounded half up, if it fits 128 bits.
pub fn divide_wide(value: i256, divisor: i256) -> Option<i128> {
    let unit = divisor.wrapping_abs();
    let size = value.wrapping_abs().checked_add(unit >> 1u8)?.checked_div(unit)?.to_i128()?;
    Some(if value.is_negative() == divisor.is_negative() { size } else { -size })
}

/// `left / right`, times ten to the `shift`; none for a zero divisor.
#[inline]
pub fn quotient(left: i128, right: i128, shift: i32) -> Option<i128> {
    if right == 0 {
        return None;
    }
    match usize::try_from(shift).ok().and_then(|shift| multiply(left, *POWERS.get(shift)?)) {
        Some(left) => Some(divide(left, right, Rounding::HalfUp)),
        None => divide_wide(widen(left, shift.max(0) as u8)?, widen(right, (-shift).max(0) as u8)?),
    }
}

/// The value and scale without trailing zeros, which is how Hive holds a decimal.
pub fn normalize(mut value: i128, mut scale: u8) -> (i128, u8) {
    while scale > 0 && value % 10 == 0 {
        (value, scale) = (value / 10, scale - 1);
    }
    (value, scale)
}

/// The least precision that holds a value at a scale.
pub fn precision_of(value: i128, scale: u8) -> u8 {
    (value.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1).max(scale)
}

/// The nearest double.
#[inline]
pub fn to_double(value: i128, scale: u8) -> f64 {
    // Both sides of this division are exact, so it rounds once.
    if value.unsigned_abs() < 1 << 53 && scale <= 18 {
        return value as i64 as f64 / power(scale) as i64 as f64;
    }
    let mut digits = [0; 48];
    let mut length = 0;
    for part in [itoa::Buffer::new().format(value), "e-", itoa::Buffer::new().format(scale)] {
        digits[length..][..part.len()].copy_from_slice(part.as_bytes());
        length += part.len();
    }
    text::lazy_double(&digits[..length]).unwrap_or(f64::NAN)
}
