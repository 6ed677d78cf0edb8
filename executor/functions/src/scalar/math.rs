//! Mathematics. An argument outside a function's domain gives NULL.

use std::f64::consts;
use std::sync::atomic::{AtomicU64, Ordering};

use rand::RngExt;
use skep_schemas::HiveType::*;
use skep_schemas::Result;

use crate::Typed;
use crate::call::Call;
use crate::registry::declare;
use crate::types::{self, decimal};

declare! {
    /// The number without its sign.
    scalar "abs" ("number x") "abs(-2.5)" => "2.5", abs;
    /// -1, 0 or 1, as the number is negative, zero or positive.
    scalar "sign" ("number x") "sign(-45)" => "-1.0", |c| match c.ty(0) {
        Decimal(..) => c.kernel(Int, |b| b.map(|x: i128| Some(x.signum() as i32))),
        _ => real(c.cast_all(&Double)?, |x| Some(f64::from(i8::from(x > 0.0) - i8::from(x < 0.0)))),
    };
    /// The square root.
    scalar "sqrt" ("double x") "sqrt(-1)" => "NULL", |c| real(c, |x| (x >= 0.0 || x.is_nan()).then(|| x.sqrt()));
    /// The cube root.
    scalar "cbrt" ("double x") "cbrt(27)" => "3.0", |c| real(c, |x| Some(x.cbrt()));
    /// e to the power x.
    scalar "exp" ("double x") "exp(0)" => "1.0", |c| real(c, |x| Some(x.exp()));
    /// The natural logarithm.
    scalar "ln" ("double x") "ln(0)" => "NULL", |c| real(c, ln);
    /// The logarithm to base 2.
    scalar "log2" ("double x") "log2(8)" => "3.0", |c| real(c, |x| Some(ln(x)? / consts::LN_2));
    /// The logarithm to base 10.
    scalar "log10" ("double x") "log10(100)" => "2.0", |c| real(c, |x| Some(ln(x)? / consts::LN_10));
    /// The logarithm of x to a base above 1; with one argument, the natural logarithm.
    scalar "log" ("double base, double x?") "log(3, 9)" => "2.0", |c| match c.args.len() {
        1 => real(c, ln),
        _ => c.kernel(Double, |b| b.map(|(base, x): (f64, f64)| Some(ln(x)? / ln(base).filter(|_| base > 1.0)?))),
    };
    /// x to the power y.
    scalar "power" | "pow" ("double x, double y") "power(2, 10)" => "1024.0", |c| c.kernel(Double, |b| b.combine(f64::powf));
    /// The sine of an angle in radians.
    scalar "sin" ("double x") "sin(0)" => "0.0", |c| real(c, |x| Some(x.sin()));
    /// The cosine of an angle in radians.
    scalar "cos" ("double x") "cos(0)" => "1.0", |c| real(c, |x| Some(x.cos()));
    /// The tangent of an angle in radians.
    scalar "tan" ("double x") "tan(0)" => "0.0", |c| real(c, |x| Some(x.tan()));
    /// The angle whose sine is x.
    scalar "asin" ("double x") "asin(2)" => "NULL", |c| real(c, |x| (x.abs() <= 1.0).then(|| x.asin()));
    /// The angle whose cosine is x.
    scalar "acos" ("double x") "acos(1)" => "0.0", |c| real(c, |x| (x.abs() <= 1.0).then(|| x.acos()));
    /// The angle whose tangent is x.
    scalar "atan" ("double x") "atan(0)" => "0.0", |c| real(c, |x| Some(x.atan()));
    /// Radians as degrees.
    scalar "degrees" ("double x") "degrees(pi())" => "180.0", |c| real(c, |x| Some(x * 180.0 / consts::PI));
    /// Degrees as radians.
    scalar "radians" ("double x") "radians(180)" => "3.141592653589793", |c| real(c, |x| Some(x * consts::PI / 180.0));
    /// The ratio of a circle to its diameter.
    scalar "pi" ("") "pi()" => "3.141592653589793", |_| Ok(Typed::double(consts::PI));
    /// The base of the natural logarithm.
    scalar "e" ("") "e()" => "2.718281828459045", |_| Ok(Typed::double(consts::E));
    /// The product of 1 to n, for n from 0 to 20.
    scalar "factorial" ("int n") "factorial(5)" => "120",
        |c| c.kernel(BigInt, |b| b.map(|n: i32| (0..=20).contains(&n).then(|| (1..=i64::from(n)).product::<i64>())));
    /// A random number from 0 up to 1. With a seed, the numbers that Java gives for it.
    scalar "rand" ("bigint seed?") "rand(3)" => "0.731057369148862", rand;
    /// Which of so many equal buckets from low to high holds x: 0 if it is before them, and one more if after.
    scalar "width_bucket" ("number x, number low, number high, int buckets") "width_bucket(10, 5, 25, 4)" => "2", width_bucket;
}

fn real(c: Call, function: fn(f64) -> Option<f64>) -> Result<Typed> {
    c.kernel(Double, move |b| b.map(function))
}

fn ln(x: f64) -> Option<f64> {
    (x > 0.0 || x.is_nan()).then(|| x.ln())
}

fn abs(c: Call) -> Result<Typed> {
    match c.ty(0).clone() {
        ty @ Decimal(..) => c.kernel(ty, |b| b.map(|x: i128| Some(x.wrapping_abs()))),
        BigInt => c.kernel(BigInt, |b| b.map(|x: i64| Some(x.wrapping_abs()))),
        Float | Double => c.cast_all(&Double)?.kernel(Double, |b| b.map(|x: f64| Some(x.abs()))),
        _ => c.cast_all(&Int)?.kernel(Int, |b| b.map(|x: i32| Some(x.wrapping_abs()))),
    }
}

fn rand(c: Call) -> Result<Typed> {
    const MULTIPLIER: u64 = 0x5_DEEC_E66D;
    const MASK: u64 = (1 << 48) - 1;
    const UNSEEDED: u64 = u64::MAX;
    if c.args.is_empty() {
        return c.volatile().kernel(Double, |b| {
            let mut random = rand::rng();
            b.by_row(|_| Some(random.random::<f64>()))
        });
    }
    // java.util.Random, seeded by the first row. Each task of a cluster but the first has a sequence of its own.
    let (state, salt) = (AtomicU64::new(UNSEEDED), (crate::task::number() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    c.volatile().kernel(Double, move |b| {
        b.map(|seed: Option<i64>| {
            let step = |state: u64| state.wrapping_mul(MULTIPLIER).wrapping_add(11) & MASK;
            let seeded =
                |state| if state == UNSEEDED { (seed.unwrap_or(0) as u64 ^ MULTIPLIER ^ salt) & MASK } else { state };
            let before =
                state.try_update(Ordering::Relaxed, Ordering::Relaxed, |state| Some(step(step(seeded(state)))));
            let first = step(seeded(before.ok()?));
            Some(((first >> 22 << 27) + (step(first) >> 21)) as f64 / (1u64 << 53) as f64)
        })
    })
}

fn width_bucket(mut c: Call) -> Result<Typed> {
    fn place<T: PartialOrd + Copy>(
        (x, low, high, count): (T, T, T, i32),
        inside: impl Fn() -> Option<i32>,
    ) -> Option<i32> {
        let (is_before, is_after) = if low < high { (x < low, x >= high) } else { (x > low, x <= high) };
        match () {
            () if count <= 0 || low == high => None,
            () if is_before => Some(0),
            () if is_after => count.checked_add(1),
            () => inside()?.checked_add(1),
        }
    }
    let common = c.unify(0..3, types::common_type)?;
    let Some((precision, scale)) = types::digits(&common) else {
        (0..3).try_for_each(|index| c.cast(index, &Double))?;
        return c.kernel(Int, |b| {
            b.map(|row @ (x, low, high, n): (f64, f64, f64, i32)| {
                place(row, || Some((f64::from(n) * (x - low) / (high - low)) as i32))
            })
        });
    };
    (0..3).try_for_each(|index| c.cast(index, &Decimal(precision, scale)))?;
    c.kernel(Int, |b| {
        b.map(|row @ (x, low, high, n): (i128, i128, i128, i32)| {
            place(row, || Some((decimal::multiply(x.checked_sub(low)?, n.into())? / high.checked_sub(low)?) as i32))
        })
    })
}
