//! Hive's rules for mixing types, and the conversions between them.

pub mod cast;
pub mod convert;
pub mod decimal;

use skep_schemas::types::MAX_DECIMAL_PRECISION;
use skep_schemas::{HiveType, StructField};

/// Finds the type in which two types meet, if they do.
pub type Rule = fn(&HiveType, &HiveType) -> Option<HiveType>;

/// The place of a number in the order of implicit conversion.
fn numeric_rank(ty: &HiveType) -> Option<u8> {
    use HiveType::*;
    Some(match ty {
        TinyInt => 0,
        SmallInt => 1,
        Int => 2,
        BigInt => 3,
        Decimal(..) => 4,
        Float => 5,
        Double => 6,
        _ => return None,
    })
}

fn time_rank(ty: &HiveType) -> Option<usize> {
    [HiveType::Date, HiveType::Timestamp, HiveType::TimestampLocal].iter().position(|time| time == ty)
}

/// DATE or either TIMESTAMP.
pub fn is_time(ty: &HiveType) -> bool {
    time_rank(ty).is_some()
}

pub fn is_interval(ty: &HiveType) -> bool {
    matches!(ty, HiveType::IntervalYearMonth | HiveType::IntervalDayTime)
}

/// The precision and scale of an exact number.
pub fn digits(ty: &HiveType) -> Option<(u8, u8)> {
    Some(match ty {
        HiveType::TinyInt => (3, 0),
        HiveType::SmallInt => (5, 0),
        HiveType::Int => (10, 0),
        HiveType::BigInt => (19, 0),
        HiveType::Decimal(precision, scale) => (*precision, *scale),
        _ => return None,
    })
}

/// The type of a computed decimal. Past 38 digits it gives up decimals for whole digits, but keeps six.
pub fn computed_decimal(whole: u8, scale: u8) -> HiveType {
    let scale = scale.min(MAX_DECIMAL_PRECISION.saturating_sub(whole).max(6));
    HiveType::Decimal((whole + scale).clamp(1, MAX_DECIMAL_PRECISION), scale)
}

/// Whether `ty`, or a type inside it, passes `test`.
pub fn contains(ty: &HiveType, test: fn(&HiveType) -> bool) -> bool {
    test(ty)
        || match ty {
            HiveType::Array(element) => contains(element, test),
            HiveType::Map(key, value) => contains(key, test) || contains(value, test),
            HiveType::Struct(fields) => fields.iter().any(|field| contains(&field.ty, test)),
            HiveType::Union(members) => members.iter().any(|member| contains(member, test)),
            _ => false,
        }
}

pub fn array_of(element: HiveType) -> HiveType {
    HiveType::Array(Box::new(element))
}

pub fn struct_of<N: Into<String>>(fields: impl IntoIterator<Item = (N, HiveType)>) -> HiveType {
    HiveType::Struct(fields.into_iter().map(|(name, ty)| StructField { name: name.into(), ty }).collect())
}

/// The wider of two types of one family: numbers, texts or times. `across` decides for primitives of two families.
fn wider(left: &HiveType, right: &HiveType, across: Rule) -> Option<HiveType> {
    use HiveType::*;
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Void, other) | (other, Void) => other.clone(),
        (Char(a), Char(b)) => Char(*a.max(b)),
        (Varchar(a), Varchar(b)) => Varchar(*a.max(b)),
        _ if left.is_text() && right.is_text() => String,
        _ if is_time(left) && is_time(right) => if time_rank(left) > time_rank(right) { left } else { right }.clone(),
        _ if left.is_numeric() && right.is_numeric() => {
            match (if numeric_rank(left) > numeric_rank(right) { left } else { right }, digits(left), digits(right)) {
                (Decimal(..), Some((p1, s1)), Some((p2, s2))) => {
                    let whole = (p1 - s1).max(p2 - s2);
                    let scale = s1.max(s2).min(MAX_DECIMAL_PRECISION - whole);
                    Decimal(whole + scale, scale)
                }
                (higher, ..) => higher.clone(),
            }
        }
        (Array(a), Array(b)) => array_of(wider(a, b, across)?),
        (Map(k1, v1), Map(k2, v2)) => Map(Box::new(wider(k1, k2, across)?), Box::new(wider(v1, v2, across)?)),
        (Struct(a), Struct(b)) if a.len() == b.len() => {
            let fields = a.iter().zip(b).map(|(a, b)| Some((&a.name, wider(&a.ty, &b.ty, across)?)));
            struct_of(fields.collect::<Option<Vec<_>>>()?)
        }
        _ if left.is_primitive() && right.is_primitive() => across(left, right).or_else(|| across(right, left))?,
        _ => return None,
    })
}

/// The type of a column of UNION. Hive 3 does not mix numbers, texts and times there.
pub fn common_type_for_union(left: &HiveType, right: &HiveType) -> Option<HiveType> {
    wider(left, right, |_, _| None)
}

/// The type of the branches of CASE or the elements of an array: text wins over numbers and times.
pub fn common_type(left: &HiveType, right: &HiveType) -> Option<HiveType> {
    wider(left, right, |a, b| (a.is_text() && (b.is_numeric() || is_time(b))).then_some(HiveType::String))
}

/// The type in which two values are compared: text gives way to times, and other mixtures meet as doubles.
pub fn comparison_type(left: &HiveType, right: &HiveType) -> Option<HiveType> {
    use HiveType::*;
    wider(left, right, |a, b| match b {
        Binary if a.is_text() => Some(String),
        _ if a.is_text() && (is_time(b) || is_interval(b)) => Some(b.clone()),
        Boolean if a.is_text() => Some(Double),
        _ => (a.is_numeric() && (b.is_text() || matches!(b, Boolean | Date | Timestamp))).then_some(Double),
    })
}

/// The type in which IN and CASE compare a value with its candidates. Unlike `=`, they compare numbers with text as text.
pub fn candidate_type(left: &HiveType, right: &HiveType) -> Option<HiveType> {
    wider(left, right, |a, b| {
        let is_mixed = a.is_text() && b.is_numeric() || a.is_numeric() && b.is_text();
        if is_mixed { Some(HiveType::String) } else { comparison_type(a, b) }
    })
}
