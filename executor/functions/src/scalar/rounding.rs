//! Rounding. A double is rounded by the digits that it prints as, so that 2.675 rounds up although its bits are less.

use bigdecimal::{BigDecimal, RoundingMode};
use skep_schemas::HiveType::*;
use skep_schemas::Result;

use crate::Typed;
use crate::call::Call;
use crate::registry::declare;
use crate::types::decimal::{self, POWERS, Rounding};

declare! {
    /// The number rounded half up to so many decimals (default 0; if negative, to tens, hundreds and so on).
    scalar "round" ("number x, integer decimals?") "round(2.675D, 2)" => "2.68", |c| round(c, Rounding::HalfUp);
    /// The number rounded half to even.
    scalar "bround" ("number x, integer decimals?") "bround(2.5)" => "2", |c| round(c, Rounding::HalfEven);
    /// The greatest whole number that is not above x.
    scalar "floor" ("number x") "floor(-1.5)" => "-2", |c| whole(c, Rounding::Floor, f64::floor);
    /// The least whole number that is not below x.
    scalar "ceil" | "ceiling" ("number x") "ceil(1.2D)" => "2", |c| whole(c, Rounding::Ceiling, f64::ceil);
}

fn whole(c: Call, rounding: Rounding, function: fn(f64) -> f64) -> Result<Typed> {
    match *c.ty(0) {
        Decimal(precision, scale) => c.kernel(Decimal((precision - scale + 1).min(38), 0), move |b| {
            b.map(|x| Some(decimal::divide(x, decimal::power(scale), rounding)))
        }),
        Float | Double => c.cast_all(&Double)?.kernel(BigInt, move |b| b.map(|x| Some(function(x) as i64))),
        _ => c.cast_all(&BigInt)?.into_args().map(|[x]| x),
    }
}

/// The unscaled value with its last `dropped` digits rounded away.
fn drop_digits(value: i128, dropped: i64, rounding: Rounding) -> i128 {
    POWERS.get(dropped.max(0) as usize).map_or(0, |unit| decimal::divide(value, *unit, rounding))
}

pub fn round(c: Call, rounding: Rounding) -> Result<Typed> {
    let mut c = c.or_default(1, Typed::int(0));
    c.cast(1, &BigInt)?;
    match c.ty(0).clone() {
        Decimal(precision, scale) => {
            c.require_constant(1)?;
            let decimals = c.constant_integer(1).unwrap_or(0).clamp(-100, 38);
            let whole = precision - scale + u8::from(decimals < scale.into());
            let kept = (decimals.max(0) as u8).min(scale.max(38u8.saturating_sub(whole)));
            let precision = (whole + kept).clamp(1, 38);
            c.kernel(Decimal(precision, kept), move |b| {
                let zeros = (i64::from(kept) - decimals.min(scale.into())).min(38) as u8;
                b.map(|(x, _): (i128, i64)| {
                    let rounded = drop_digits(x, i64::from(scale) - decimals, rounding);
                    decimal::fit(decimal::multiply(rounded, decimal::power(zeros))?, precision)
                })
            })
        }
        ty @ (Float | Double) => {
            c.cast(0, &Double)?;
            c.kernel(ty, move |b| b.map(|(x, decimals)| round_double(x, decimals, rounding)))
        }
        integer => c.cast_all(&BigInt)?.kernel(integer, move |b| {
            b.map(|(x, decimals): (i64, i64)| {
                let zeros = decimals.saturating_neg().clamp(0, 20);
                Some((drop_digits(x.into(), zeros, rounding) * decimal::power(zeros as u8)) as i64)
            })
        }),
    }
}

fn round_double(x: f64, decimals: i64, rounding: Rounding) -> Option<f64> {
    if !x.is_finite() {
        return Some(x);
    }
    // Away from a tie, the error of scaling cannot change which way the value goes.
    if (0..=18).contains(&decimals) && rounding != Rounding::TowardZero {
        let unit = decimal::power(decimals as u8) as i64 as f64;
        let scaled = x * unit;
        if (scaled.fract().abs() - 0.5).abs() > scaled.abs() * 1e-15 {
            return Some(scaled.round() / unit + 0.0);
        }
    }
    let mode = match rounding {
        Rounding::HalfEven => RoundingMode::HalfEven,
        Rounding::TowardZero => RoundingMode::Down,
        _ => RoundingMode::HalfUp,
    };
    let digits: BigDecimal = ryu::Buffer::new().format(x).parse().ok()?;
    digits.with_scale_round(decimals.clamp(-400, 400), mode).to_scientific_notation().parse().ok()
}
