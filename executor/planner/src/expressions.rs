//! Taking DataFusion's expressions apart, and putting them together.

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::utils::{split_binary, split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr};
use hashbrown::{HashMap, HashSet};
use itertools::Itertools;
use skep_operators::IntoSkep;
use skep_schemas::Result;

pub fn names_in(expr: &Expr) -> Vec<&str> {
    match expr {
        Expr::Column(column) => vec![&column.name],
        _ => expr.column_refs().into_iter().map(|column| column.name.as_str()).sorted().collect(),
    }
}

pub fn name_of(expr: &Expr) -> Option<&str> {
    expr.try_as_col().map(|column| column.name.as_str())
}

/// Whether `expr` reads no slot but these.
pub fn within(expr: &Expr, names: &HashSet<&str>) -> bool {
    names_in(expr).iter().all(|name| names.contains(name))
}

pub fn touches(expr: &Expr, names: &HashSet<&str>) -> bool {
    names_in(expr).iter().any(|name| names.contains(name))
}

pub fn substitute(expr: Expr, values: &HashMap<&str, Expr>) -> Result<Expr> {
    let replace = |expr: Expr| {
        Ok(name_of(&expr).and_then(|name| values.get(name)).cloned().map_or(Transformed::no(expr), Transformed::yes))
    };
    Ok(expr.transform_up(replace).skep()?.data)
}

/// The AND of conditions, as a balanced tree.
pub fn all(conditions: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    conditions.into_iter().tree_reduce(Expr::and)
}

pub fn any(conditions: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    conditions.into_iter().tree_reduce(Expr::or)
}

pub fn null_safe_equal(left: Expr, right: Expr) -> Expr {
    binary_expr(left, Operator::IsNotDistinctFrom, right)
}

/// Conditions whose AND is `expr`. What all sides of an OR have in common becomes a condition of its own.
pub fn conditions(expr: Expr) -> Vec<Expr> {
    let mut found = Vec::new();
    for condition in split_conjunction_owned(expr) {
        let sides: Vec<Vec<&Expr>> =
            split_binary(&condition, Operator::Or).into_iter().map(split_conjunction).collect();
        let shared =
            |part: &&Expr| sides.len() > 1 && sides.iter().all(|side| side.contains(part)) && !part.is_volatile();
        let common: Vec<&Expr> = sides[0].iter().copied().filter(shared).collect();
        if common.is_empty() {
            found.push(condition);
            continue;
        }
        let rest = |side: &Vec<&Expr>| all(side.iter().filter(|part| !common.contains(part)).map(|&part| part.clone()));
        found.extend(sides.iter().map(rest).collect::<Option<Vec<_>>>().and_then(any));
        found.extend(common.into_iter().cloned());
    }
    found.retain(|condition| condition.as_literal() != Some(&ScalarValue::Boolean(Some(true))));
    found
}

/// A condition on `names` alone that holds wherever the OR `expr` does.
pub fn implied(expr: &Expr, names: &HashSet<&str>) -> Option<Expr> {
    let sides = split_binary(expr, Operator::Or);
    let part = |side| all(split_conjunction(side).into_iter().filter(|part| within(part, names)).cloned());
    any(sides.into_iter().map(part).collect::<Option<Vec<_>>>()?.into_iter().unique())
}

/// An equality between an expression over `left` and one over none of `left`.
pub struct Equality<'a> {
    pub left: &'a Expr,
    pub right: &'a Expr,
    pub null_safe: bool,
}

pub fn equality<'a>(condition: &'a Expr, names: &HashSet<&str>) -> Option<Equality<'a>> {
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Eq | Operator::IsNotDistinctFrom), right }) = condition
    else {
        return None;
    };
    let fits = |(left, right): &(&Expr, &Expr)| {
        left.any_column_refs() && within(left, names) && right.any_column_refs() && !touches(right, names)
    };
    let (left, right) = [(&**left, &**right), (&**right, &**left)].into_iter().find(fits)?;
    Some(Equality { left, right, null_safe: *op != Operator::Eq })
}

/// `slot operator constant`, whichever way round it was written.
pub fn comparison(condition: &Expr) -> Option<(&str, Operator, &ScalarValue)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
    let forward = || Some((name_of(left)?, *op, right.as_literal()?));
    forward().or_else(|| Some((name_of(right)?, op.swap()?, left.as_literal()?)))
}

/// Whether `condition` cannot hold for a row in which all of `names` are NULL.
pub fn rejects_nulls(condition: &Expr, names: &HashSet<&str>) -> bool {
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
            rejects_nulls(left, names) || rejects_nulls(right, names)
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            rejects_nulls(left, names) && rejects_nulls(right, names)
        }
        Expr::IsNotNull(value) => becomes_null(value, names),
        value => becomes_null(value, names),
    }
}

fn becomes_null(expr: &Expr, names: &HashSet<&str>) -> bool {
    match expr {
        Expr::Column(column) => names.contains(column.name.as_str()),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            op.returns_null_on_null() && (becomes_null(left, names) || becomes_null(right, names))
        }
        Expr::Not(value) | Expr::Negative(value) => becomes_null(value, names),
        Expr::Cast(cast) => becomes_null(&cast.expr, names),
        Expr::InList(list) => becomes_null(&list.expr, names),
        _ => false,
    }
}
