//! Arithmetic on numbers, times and intervals. Integers wrap; a zero divisor or a decimal too large gives NULL.

use arrow::datatypes::i256;
use datafusion::logical_expr::{Operator, binary_expr};
use skep_schemas::HiveType::{self, *};
use skep_schemas::{Error, Result};

use crate::Typed;
use crate::call::{Call, apply, native};
use crate::registry::declare;
use crate::time::{self, Civil};
use crate::types::{self, computed_decimal, decimal, is_interval, is_time};

declare! {
    /// The sum of two numbers or intervals, or a time moved forward by an interval.
    scalar "+" ("primitive a, primitive b") "1 + '2'" => "3.0", |c| add(c, 1);
    /// The difference of two numbers, intervals or times, or a time moved back by an interval.
    scalar "-" ("primitive a, primitive b?") "date '2024-03-01' - date '2024-02-28'" => "2 00:00:00.000000000",
        |c| if c.args.len() == 1 { apply("negative", c.args, c.ctx) } else { add(c, -1) };
    /// The product.
    scalar "*" ("number a, number b") "1.5 * 3" => "4.5", multiply;
    /// The quotient: a DOUBLE, unless one side is a DECIMAL and the other is exact.
    scalar "/" ("number a, number b") "7 / 2" => "3.5", divide;
    /// The quotient without its fraction.
    scalar "div" ("number a, number b") "7 div 2" => "3", whole_quotient;
    /// The remainder, with the sign of a.
    scalar "%" | "mod" ("number a, number b") "-7 % 3" => "-1", |c| remainder(c, false);
    /// The remainder, with the sign of b.
    scalar "pmod" ("number a, number b") "pmod(-7, 3)" => "2", |c| remainder(c, true);
    /// The number or interval with the other sign.
    scalar "negative" ("primitive a") "negative(3)" => "-3", |c| {
        let c = signed(c)?;
        let ty = c.ty(0).clone();
        c.kernel(ty, |b| arrow::compute::kernels::numeric::neg_wrapping(b.column(0)?))
    };
    /// The number or interval itself.
    scalar "positive" ("primitive a") "positive(3)" => "3", |c| signed(c)?.into_args().map(|[a]| a);
    /// The bits set in both.
    scalar "&" ("integer a, integer b") "6 & 3" => "2", |c| bitwise(c, |a, b| a & b);
    /// The bits set in either.
    scalar "|" ("integer a, integer b") "6 | 3" => "7", |c| bitwise(c, |a, b| a | b);
    /// The bits set in just one.
    scalar "^" ("integer a, integer b") "6 ^ 3" => "5", |c| bitwise(c, |a, b| a ^ b);
    /// Every bit flipped.
    scalar "~" ("integer a") "~0" => "-1", |c| {
        let ty = c.ty(0).clone();
        c.cast_all(&BigInt)?.kernel(ty, |b| b.map(|a: i64| Some(!a)))
    };
    /// The bits moved left.
    scalar "shiftleft" ("integer a, int bits") "shiftleft(1, 4)" => "16",
        |c| shift(c, i32::wrapping_shl, i64::wrapping_shl);
    /// The bits moved right, keeping the sign.
    scalar "shiftright" ("integer a, int bits") "shiftright(-16, 2)" => "-4",
        |c| shift(c, i32::wrapping_shr, i64::wrapping_shr);
    /// The bits moved right, with zeros coming in.
    scalar "shiftrightunsigned" ("integer a, int bits") "shiftrightunsigned(-1, 28)" => "15",
        |c| shift(c, |a, n| (a as u32).wrapping_shr(n) as i32, |a, n| (a as u64).wrapping_shr(n) as i64);
}

fn signed(mut c: Call) -> Result<Call> {
    if !is_interval(c.ty(0)) {
        c.expect(0, "number")?;
    }
    Ok(c)
}

/// Casts two numbers to their common type, and gives it. Decimals keep their own precision and scale.
fn promote(c: &mut Call) -> Result<HiveType> {
    let common = types::common_type(c.ty(0), c.ty(1)).unwrap_or(Double);
    match common {
        Decimal(..) => as_decimals(c).map(|_| common),
        _ => c.unify(0..2, types::common_type),
    }
}

/// Makes decimals of two exact numbers, and gives the whole digits and the scale of each. A constant counts only the
/// digits that it has.
fn as_decimals(c: &mut Call) -> Result<[(u8, u8); 2]> {
    let mut sizes = [(0, 0); 2];
    for (index, size) in sizes.iter_mut().enumerate() {
        let (precision, scale) = types::digits(c.ty(index)).ok_or_else(|| c.wrong_type(index, "an exact number"))?;
        c.cast(index, &Decimal(precision, scale))?;
        c.rewrite(index, |arg| Ok(arg.trimmed()))?;
        *size = types::digits(c.ty(index)).map_or((0, 0), |(precision, scale)| (precision - scale, scale));
    }
    Ok(sizes)
}

fn operator(c: Call, operator: Operator, ty: HiveType) -> Result<Typed> {
    let [left, right] = c.into_args()?;
    native(binary_expr(left.expr, operator, right.expr), ty)
}

/// Brings an exact result of `scale` decimals to the type `to`.
#[inline]
fn narrow(value: i256, scale: u8, (precision, kept): (u8, u8)) -> Option<i128> {
    decimal::fit(decimal::divide_wide(value, decimal::widen(1, scale - kept)?)?, precision)
}

fn size(ty: &HiveType) -> (u8, u8) {
    types::digits(ty).unwrap_or_default()
}

fn add(mut c: Call, sign: i64) -> Result<Typed> {
    if (0..2).any(|index| is_time(c.ty(index)) || is_interval(c.ty(index))) {
        return add_times(c, sign);
    }
    (0..2).try_for_each(|index| c.expect(index, "number"))?;
    let common = promote(&mut c)?;
    if !matches!(common, Decimal(..)) {
        return operator(c, if sign > 0 { Operator::Plus } else { Operator::Minus }, common);
    }
    let [(w1, s1), (w2, s2)] = as_decimals(&mut c)?;
    let (whole, scale) = (w1.max(w2) + 1, s1.max(s2));
    let ty = computed_decimal(whole, scale);
    let to = size(&ty);
    if whole + scale > 38 {
        return c.kernel(ty, move |b| {
            let exact = |x: i128, y: i128| decimal::rescale(x, s1, scale)?.checked_add(decimal::rescale(y, s2, scale)?);
            b.map(|(x, y): (i128, i128)| {
                let y = if sign > 0 { y } else { -y };
                match exact(x, y) {
                    Some(sum) => decimal::fit(decimal::rescale(sum, scale, to.1)?, to.0),
                    None => {
                        narrow(decimal::widen(x, scale - s1)?.checked_add(decimal::widen(y, scale - s2)?)?, scale, to)
                    }
                }
            })
        });
    }
    let (left, right) = (decimal::power(scale - s1), decimal::power(scale - s2) * i128::from(sign));
    c.kernel(ty, move |b| b.combine(|x: i128, y| x.wrapping_mul(left).wrapping_add(y.wrapping_mul(right))))
}

fn multiply(mut c: Call) -> Result<Typed> {
    let common = promote(&mut c)?;
    if !matches!(common, Decimal(..)) {
        return operator(c, Operator::Multiply, common);
    }
    let [(w1, s1), (w2, s2)] = as_decimals(&mut c)?;
    let (whole, scale) = (w1 + w2 + 1, s1 + s2);
    let ty = computed_decimal(whole, scale);
    let to = size(&ty);
    if whole + scale <= 38 {
        return c.kernel(ty, |b| b.combine(i128::wrapping_mul));
    }
    c.kernel(ty, move |b| {
        b.map(|(x, y)| match decimal::multiply(x, y) {
            Some(product) if scale - to.1 <= 38 => decimal::fit(decimal::rescale(product, scale, to.1)?, to.0),
            _ => narrow(i256::from_i128(x).wrapping_mul(i256::from_i128(y)), scale, to),
        })
    })
}

fn divide(mut c: Call) -> Result<Typed> {
    let common = types::common_type(c.ty(0), c.ty(1)).unwrap_or(Double);
    if !(matches!(common, Decimal(..)) || common.is_integer() && c.ctx.exact_division) {
        return c.cast_all(&Double)?.kernel(Double, |b| b.map(|(x, y): (f64, f64)| (y != 0.0).then_some(x / y)));
    }
    let [(w1, s1), (w2, s2)] = as_decimals(&mut c)?;
    let ty = computed_decimal(w1 + s2, (s1 + w2 + s2 + 1).max(6));
    let (precision, scale) = size(&ty);
    let shift = i32::from(scale) + i32::from(s2) - i32::from(s1);
    c.kernel(ty, move |b| b.map(|(x, y)| decimal::fit(decimal::quotient(x, y, shift)?, precision)))
}

fn whole_quotient(c: Call) -> Result<Typed> {
    if !c.args.iter().all(|arg| arg.ty.is_integer()) {
        return crate::cast(apply("/", c.args, c.ctx)?, &BigInt, c.ctx);
    }
    c.cast_all(&BigInt)?.kernel(BigInt, |b| b.map(|(x, y): (i64, i64)| (y != 0).then(|| x.wrapping_div(y))))
}

fn remainder(mut c: Call, positive: bool) -> Result<Typed> {
    match promote(&mut c)? {
        Decimal(..) => {
            let [(w1, s1), (w2, s2)] = as_decimals(&mut c)?;
            let scale = s1.max(s2);
            let precision = (if positive { w2 } else { w1.min(w2) } + scale).clamp(1, 38);
            c.kernel(Decimal(precision, scale), move |b| {
                b.map(|(x, y)| {
                    let (x, y) = (decimal::widen(x, scale - s1)?, decimal::widen(y, scale - s2)?);
                    let rest = x.checked_rem(y)?;
                    decimal::fit(
                        if positive { rest.checked_add(y)?.checked_rem(y)? } else { rest }.to_i128()?,
                        precision,
                    )
                })
            })
        }
        Float => c.kernel(Float, move |b| {
            b.map(|(x, y): (f32, f32)| (y != 0.0).then(|| if positive { (x % y + y) % y } else { x % y }))
        }),
        Double => c.kernel(Double, move |b| {
            b.map(|(x, y): (f64, f64)| (y != 0.0).then(|| if positive { (x % y + y) % y } else { x % y }))
        }),
        integer => {
            // Hive's pmod adds the divisor in the operands' own width, where the sum may wrap.
            let spare_bits = if integer == BigInt { 0 } else { 32 };
            c.cast_all(&BigInt)?.kernel(integer, move |b| {
                b.map(|(x, y): (i64, i64)| {
                    let rest = (y != 0).then(|| x.wrapping_rem(y))?;
                    Some(if positive {
                        (rest.wrapping_add(y) << spare_bits >> spare_bits).wrapping_rem(y)
                    } else {
                        rest
                    })
                })
            })
        }
    }
}

fn bitwise(mut c: Call, function: fn(i64, i64) -> i64) -> Result<Typed> {
    let ty = promote(&mut c)?;
    c.cast_all(&BigInt)?.kernel(ty, move |b| b.combine(function))
}

fn shift(c: Call, short: fn(i32, u32) -> i32, long: fn(i64, u32) -> i64) -> Result<Typed> {
    if *c.ty(0) == BigInt {
        return c.kernel(BigInt, move |b| b.map(|(a, bits): (i64, i32)| Some(long(a, bits as u32))));
    }
    c.cast_all(&Int)?.kernel(Int, move |b| b.map(|(a, bits): (i32, i32)| Some(short(a, bits as u32))))
}

fn add_times(mut c: Call, sign: i64) -> Result<Typed> {
    let refusal = Error::invalid(format!("cannot compute {} {} {}", c.ty(0), c.name(), c.ty(1)));
    if sign > 0 && is_interval(c.ty(0)) && !is_interval(c.ty(1)) {
        c.args.swap(0, 1);
    }
    if c.ty(0).is_text() {
        c.cast(0, &Timestamp)?;
    }
    let nanos = move |c: Call, ty| {
        c.kernel(ty, move |b| b.map(|(x, y): (i128, i128)| time::in_range(x.checked_add(y.checked_mul(sign.into())?)?)))
    };
    match (c.ty(0).clone(), c.ty(1).clone()) {
        (Void, ty) | (ty, Void) => Typed::null_of(&ty),
        (IntervalYearMonth, IntervalYearMonth) => {
            operator(c, if sign > 0 { Operator::Plus } else { Operator::Minus }, IntervalYearMonth)
        }
        (ty @ (IntervalDayTime | Timestamp | TimestampLocal), IntervalDayTime) => nanos(c, ty),
        (Date, IntervalDayTime) => {
            c.cast(0, &Timestamp)?;
            nanos(c, Timestamp)
        }
        (Date, IntervalYearMonth) => c.kernel(Date, move |b| {
            b.map(|(days, months): (i32, i32)| Civil::of(days).add_months(sign * i64::from(months)))
        }),
        (ty @ (Timestamp | TimestampLocal), IntervalYearMonth) => {
            let zone = if ty == Timestamp { Default::default() } else { c.ctx.zone };
            c.kernel(ty, move |b| {
                b.map(|(at, months): (i128, i32)| {
                    let clock = zone.clock_of(at);
                    let day = time::day_of(clock)?;
                    let moved = Civil::of(day).add_months(sign * i64::from(months))?;
                    Some(zone.instant_of(clock - time::midnight(day) + time::midnight(moved)))
                })
            })
        }
        (Date, days) if days.is_integer() => apply(if sign > 0 { "date_add" } else { "date_sub" }, c.args, c.ctx),
        (from, to) if sign < 0 && is_time(&from) && is_time(&to) => {
            let common = if from == TimestampLocal || to == TimestampLocal { TimestampLocal } else { Timestamp };
            nanos(c.cast_all(&common)?, IntervalDayTime)
        }
        _ => Err(refusal),
    }
}
