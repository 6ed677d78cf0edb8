//! Comparisons and logic. Once the types agree these are DataFusion's own, so that its optimizer understands them.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Operator, binary_expr};
use skep_schemas::HiveType::{self, *};
use skep_schemas::{Error, Result};

use crate::call::{Call, native};
use crate::registry::declare;
use crate::types::{self, comparison_type};
use crate::{CallContext, Typed, cast};

declare! {
    /// Whether the two are equal.
    scalar "=" | "==" ("any a, any b") "1 = '1.0'" => "true", |c| compare(c, Operator::Eq);
    /// Whether the two differ.
    scalar "<>" | "!=" ("any a, any b") "1 <> null" => "NULL", |c| compare(c, Operator::NotEq);
    /// Whether a is less.
    scalar "<" ("any a, any b") "'10' < '9'" => "true", |c| compare(c, Operator::Lt);
    /// Whether a is less or equal.
    scalar "<=" ("any a, any b") "'10' <= 9" => "false", |c| compare(c, Operator::LtEq);
    /// Whether a is greater.
    scalar ">" ("any a, any b") "true > false" => "true", |c| compare(c, Operator::Gt);
    /// Whether a is greater or equal.
    scalar ">=" ("any a, any b") "2 >= 2.0" => "true", |c| compare(c, Operator::GtEq);
    /// Whether the two are equal or both NULL.
    scalar "<=>" ("any a, any b") "null <=> null" => "true", |c| compare(c, Operator::IsNotDistinctFrom);
    /// Whether the value equals one of the candidates.
    scalar "in" ("any value, any candidate, any candidates...") "2 in (1, null)" => "NULL", one_of;
    /// Whether the value is at least low and at most high.
    scalar "between" ("any value, any low, any high") "2 between 2 and '3'" => "true", |c| c.repeating(between);
    /// Whether all are true.
    scalar "and" ("primitive a, primitive b...") "null and false" => "false", |c| connect(c.args, Operator::And);
    /// Whether any is true.
    scalar "or" ("primitive a, primitive b...") "null or true" => "true", |c| connect(c.args, Operator::Or);
    /// The opposite.
    scalar "not" | "!" ("primitive a") "not true" => "false", |c| truth(c, Expr::Not);
    /// Whether the value is NULL.
    scalar "isnull" ("any value") "isnull(1)" => "false", |c| test(c, Expr::IsNull);
    /// Whether the value is not NULL.
    scalar "isnotnull" ("any value") "isnotnull(1)" => "true", |c| test(c, Expr::IsNotNull);
    /// Whether the value is true, and so not NULL.
    scalar "istrue" ("primitive value") "null is true" => "false", |c| truth(c, Expr::IsTrue);
    /// Whether the value is false or NULL.
    scalar "isnottrue" ("primitive value") "null is not true" => "true", |c| truth(c, Expr::IsNotTrue);
    /// Whether the value is false, and so not NULL.
    scalar "isfalse" ("primitive value") "false is false" => "true", |c| truth(c, Expr::IsFalse);
    /// Whether the value is true or NULL.
    scalar "isnotfalse" ("primitive value") "null is not false" => "true", |c| truth(c, Expr::IsNotFalse);
}

/// The boolean that WHERE, ON and HAVING test.
pub fn to_condition(value: Typed) -> Result<Expr> {
    if !value.ty.is_primitive() {
        return Err(Error::invalid(format!("a condition must be a boolean, not {}", value.ty)));
    }
    Ok(cast(value, &Boolean, &CallContext::default())?.expr)
}

/// Both sides, cast to the type in which Hive compares them.
pub fn comparable(left: Typed, right: Typed, ctx: &CallContext) -> Result<(Typed, Typed)> {
    let swapped = left.constant().is_some();
    let (value, other) = if swapped { (right, left) } else { (left, right) };
    let (value, mut others) = comparable_with_all(value, vec![other], comparison_type, ctx)?;
    let other = others.swap_remove(0);
    Ok(if swapped { (other, value) } else { (value, other) })
}

/// A value and those that it is compared with, all of one type.
pub(crate) fn comparable_with_all(
    value: Typed,
    others: Vec<Typed>,
    rule: types::Rule,
    ctx: &CallContext,
) -> Result<(Typed, Vec<Typed>)> {
    let is_lossy = |a: &HiveType, b: &HiveType| *a == BigInt && (b.is_text() || *b == Double);
    if let Some(other) =
        others.iter().find(|o| ctx.strict_types && (is_lossy(&value.ty, &o.ty) || is_lossy(&o.ty, &value.ty)))
    {
        return Err(Error::invalid(format!("strict mode does not compare {} with {}", value.ty, other.ty))
            .hint("cast one side, or set hive.mapred.mode=nonstrict"));
    }
    let narrow = |other: Typed| match value.constant() {
        None => narrowed(&other, &value.ty, ctx).unwrap_or_else(|| other.trimmed()),
        Some(_) => other.trimmed(),
    };
    let others: Vec<Typed> = others.into_iter().map(narrow).collect();
    let common = others.iter().try_fold(value.ty.clone(), |common, other| {
        rule(&common, &other.ty).ok_or_else(|| Error::invalid(format!("cannot compare {common} with {}", other.ty)))
    })?;
    let common = if common == Void { Boolean } else { common };
    let others = others.into_iter().map(|other| cast(other, &common, ctx)).collect::<Result<_>>()?;
    Ok((cast(value, &common, ctx)?, others))
}

/// A constant in the type of the column that it is compared with, if that changes no answer. The column then stays
/// bare, for pruning and for speed.
fn narrowed(constant: &Typed, ty: &HiveType, ctx: &CallContext) -> Option<Typed> {
    let value = constant.constant().filter(|_| constant.ty != *ty)?;
    let via = |ty: &HiveType| cast(constant.clone(), ty, ctx).ok();
    let is_exact = |ty: &HiveType| types::digits(ty).is_some();
    let is_worth_trying = match (ty, value) {
        // Hive pads a constant to compare it with a CHAR, so its trailing spaces do not count.
        (Char(_), ScalarValue::Utf8View(Some(text))) => return Some(Typed::string(text.trim_end_matches(' '))),
        (_, ScalarValue::Utf8View(Some(text))) if ty.is_integer() => {
            return via(ty).filter(|narrow| narrow.constant_integer().is_some_and(|n| n.to_string() == *text));
        }
        (_, ScalarValue::Float64(Some(number))) => ty.is_integer() && number.abs() < (1u64 << 53) as f64,
        (Date, _) => constant.ty == Timestamp,
        _ => is_exact(ty) && is_exact(&constant.ty),
    };
    let narrow = is_worth_trying.then(|| via(ty))??;
    (cast(narrow.clone(), &constant.ty, ctx).ok()?.constant() == Some(value)).then_some(narrow)
}

fn compare(c: Call, operator: Operator) -> Result<Typed> {
    let ctx = c.ctx;
    let [left, right] = c.into_args()?;
    let (left, right) = comparable(left, right, ctx)?;
    native(binary_expr(left.expr, operator, right.expr), Boolean)
}

fn one_of(mut c: Call) -> Result<Typed> {
    let candidates = c.args.split_off(1);
    let (value, candidates) = comparable_with_all(c.args.swap_remove(0), candidates, types::candidate_type, c.ctx)?;
    native(value.expr.in_list(candidates.into_iter().map(|candidate| candidate.expr).collect(), false), Boolean)
}

fn between(c: Call) -> Result<Typed> {
    let ctx = c.ctx;
    let [value, low, high] = c.into_args()?;
    let (value, bounds) = comparable_with_all(value, vec![low, high], comparison_type, ctx)?;
    let sides = bounds.into_iter().zip([Operator::GtEq, Operator::LtEq]);
    let sides = sides.map(|(bound, operator)| native(binary_expr(value.expr.clone(), operator, bound.expr), Boolean));
    connect(sides.collect::<Result<_>>()?, Operator::And)
}

/// A balanced tree, so that its depth is logarithmic however many conditions there are.
pub(crate) fn connect(mut conditions: Vec<Typed>, operator: Operator) -> Result<Typed> {
    if conditions.len() < 2 {
        return Ok(Typed::new(to_condition(conditions.pop().unwrap_or_else(Typed::null))?, Boolean));
    }
    let later = conditions.split_off(conditions.len().div_ceil(2));
    native(binary_expr(connect(conditions, operator)?.expr, operator, connect(later, operator)?.expr), Boolean)
}

fn test(c: Call, test: fn(Box<Expr>) -> Expr) -> Result<Typed> {
    let [value] = c.into_args()?;
    native(test(Box::new(if value.ty == Void { Typed::null().expr } else { value.expr })), Boolean)
}

fn truth(c: Call, truth: fn(Box<Expr>) -> Expr) -> Result<Typed> {
    test(c.cast_all(&Boolean)?, truth)
}
