//! Walking the syntax of an expression.

use skep_hiveql::ast::{Expr, ExprKind, Query, Window};
use skep_schemas::{Error, Result};

/// The expressions directly inside `expr`, a window's included, and a subquery's not.
pub fn children(expr: &Expr) -> Vec<&Expr> {
    match &expr.kind {
        ExprKind::Literal(_)
        | ExprKind::Column(_)
        | ExprKind::Star(_)
        | ExprKind::Exists(_)
        | ExprKind::Subquery(_) => Vec::new(),
        ExprKind::Field(operand, _)
        | ExprKind::Unary(_, operand)
        | ExprKind::Is { operand, .. }
        | ExprKind::InSubquery { operand, .. }
        | ExprKind::Cast(operand, _)
        | ExprKind::Interval(operand, _) => vec![operand],
        ExprKind::Index(left, right) | ExprKind::Binary(left, _, right) => vec![left, right],
        ExprKind::And(operands) | ExprKind::Or(operands) => operands.iter().collect(),
        ExprKind::Between { operand, low, high, .. } => vec![operand, low, high],
        ExprKind::InList { operand, list, .. } | ExprKind::LikeList { operand, patterns: list, .. } => {
            std::iter::once(&**operand).chain(list).collect()
        }
        ExprKind::Case { operand, branches, otherwise } => {
            let branches = branches.iter().flat_map(|(when, then)| [when, then]);
            operand.as_deref().into_iter().chain(branches).chain(otherwise.as_deref()).collect()
        }
        ExprKind::Call(call) => call.arguments.iter().chain(call.over.iter().flat_map(of_window)).collect(),
    }
}

pub fn of_window(window: &Window) -> impl Iterator<Item = &Expr> {
    window.partition_by.iter().chain(window.order_by.iter().map(|item| &item.expr))
}

/// Calls `visit` on `expr` and all inside it, outermost first, but does not go into one for which it gives false.
pub fn visit<'e>(expr: &'e Expr, visit: &mut impl FnMut(&'e Expr) -> bool) {
    let mut pending = vec![expr];
    while let Some(expr) = pending.pop() {
        if visit(expr) {
            pending.extend(children(expr).into_iter().rev());
        }
    }
}

pub fn subquery(expr: &Expr) -> Option<&Query> {
    match &expr.kind {
        ExprKind::Exists(query) | ExprKind::Subquery(query) | ExprKind::InSubquery { query, .. } => Some(query),
        _ => None,
    }
}

pub fn find_subquery(expr: &Expr) -> Option<&Expr> {
    let mut found = None;
    visit(expr, &mut |part| {
        if subquery(part).is_some() {
            found.get_or_insert(part);
        }
        found.is_none()
    });
    found
}

pub fn refuse_subqueries(expr: &Expr) -> Result<()> {
    find_subquery(expr).map_or(Ok(()), |subquery| Err(Error::invalid("no subquery may stand here").at(subquery.span)))
}

/// The operands of the top-level ANDs.
pub fn conjuncts(expr: &Expr) -> Vec<&Expr> {
    match &expr.kind {
        ExprKind::And(operands) => operands.iter().flat_map(conjuncts).collect(),
        _ => vec![expr],
    }
}
