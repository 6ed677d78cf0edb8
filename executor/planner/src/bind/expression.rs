//! Expressions. Their types and casts come from `skep-functions`; here are only their names and their shape.

use skep_functions::Typed;
use skep_hiveql::ast::{Expr, ExprKind, Ident, IsTest, Literal, NumberKind, UnaryOperator};
use skep_schemas::{Error, Result};

use super::scope::Scope;
use super::{Planner, walk};
use crate::plan::Plan;

impl Planner<'_> {
    /// A subquery in `expr` is joined to `plan`.
    pub(super) fn expr(&mut self, expr: &Expr, scope: Scope, plan: &mut Plan) -> Result<Typed> {
        if let Some(key) = self.grouping_key(expr, scope) {
            return Ok(key);
        }
        self.expr_kind(expr, scope, plan).map_err(|error| error.at(expr.span))
    }

    /// The key of GROUP BY that `expr` spells out, if any.
    fn grouping_key(&mut self, expr: &Expr, scope: Scope) -> Option<Typed> {
        let grouped = scope.grouped.filter(|grouped| grouped.computed)?;
        if matches!(expr.kind, ExprKind::Column(_) | ExprKind::Literal(_)) || walk::find_subquery(expr).is_some() {
            return None;
        }
        grouped.key(
            &self
                .expr(expr, scope.ungrouped(), &mut Plan::one_row())
                .ok()
                .filter(|value| value.constant().is_none())?,
        )
    }

    /// Binds a list in which `*` stands for columns.
    pub(super) fn exprs<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Expr>,
        scope: Scope,
        plan: &mut Plan,
    ) -> Result<Vec<Typed>> {
        let mut values = Vec::new();
        for expr in exprs {
            match &expr.kind {
                ExprKind::Star(table) => {
                    for column in scope.names.star(table.last())? {
                        values.push(scope.value(column).map_err(|error| error.at(expr.span))?);
                    }
                }
                _ => values.push(self.expr(expr, scope, plan)?),
            }
        }
        Ok(values)
    }

    fn expr_kind(&mut self, expr: &Expr, scope: Scope, plan: &mut Plan) -> Result<Typed> {
        let (operator, negated) = match &expr.kind {
            ExprKind::Literal(literal) => return self.literal(literal),
            ExprKind::Column(name) => return self.column(name, scope, plan),
            ExprKind::Field(base, name) => return self.field(base, name, scope, plan),
            ExprKind::Star(_) => return Err(Error::invalid("no * may stand here")),
            ExprKind::Call(call) => return self.function(call, scope, plan),
            ExprKind::Cast(value, ty) => return skep_functions::cast(self.expr(value, scope, plan)?, ty, self.call),
            ExprKind::Interval(value, unit) => {
                return Typed::interval(self.expr(value, scope, plan)?, *unit, self.call);
            }
            ExprKind::Subquery(query) => return self.scalar_subquery(query, scope, plan),
            ExprKind::Exists(query) => return self.exists(query, scope, plan),
            ExprKind::InSubquery { operand, query, negated } => {
                let found = self.in_subquery(operand, query, scope, plan)?;
                return self.negate(found, *negated);
            }
            ExprKind::Index(..) => ("index", false),
            ExprKind::Unary(UnaryOperator::Plus, _) => ("positive", false),
            ExprKind::Unary(UnaryOperator::Minus, _) => ("negative", false),
            ExprKind::Unary(UnaryOperator::BitNot, _) => ("~", false),
            ExprKind::Unary(UnaryOperator::Not, _) => ("not", false),
            ExprKind::Binary(_, operator, _) => (operator.symbol(), false),
            ExprKind::And(_) => ("and", false),
            ExprKind::Or(_) => ("or", false),
            ExprKind::Is { test, negated, .. } => match (test, negated) {
                (IsTest::Null, false) => ("isnull", false),
                (IsTest::Null, true) => ("isnotnull", false),
                (IsTest::True, _) => ("istrue", *negated),
                (IsTest::False, _) => ("isfalse", *negated),
            },
            ExprKind::Between { negated, .. } => ("between", *negated),
            ExprKind::InList { negated, .. } => ("in", *negated),
            ExprKind::LikeList { all, .. } => (if *all { "likeall" } else { "likeany" }, false),
            ExprKind::Case { operand, .. } => (if operand.is_some() { "case" } else { "when" }, false),
        };
        let operands = walk::children(expr).into_iter().map(|operand| self.expr(operand, scope, plan));
        let operands = operands.collect::<Result<_>>()?;
        self.negate(self.apply(operator, operands)?, negated)
    }

    fn negate(&self, value: Typed, negated: bool) -> Result<Typed> {
        if negated { self.apply("not", vec![value]) } else { Ok(value) }
    }

    fn literal(&self, literal: &Literal) -> Result<Typed> {
        match literal {
            Literal::Null => Ok(Typed::null()),
            Literal::Boolean(value) => Ok(Typed::boolean(*value)),
            Literal::String(text) => Ok(Typed::string(text)),
            Literal::Number(digits, kind) => Typed::number(&format!("{digits}{}", suffix(*kind))),
            Literal::Date(text) => Typed::date(text),
            Literal::Timestamp(text) => Typed::timestamp(text),
            Literal::TimestampLocal(text) => Typed::timestamp_local(text, self.call),
        }
    }

    fn column(&mut self, name: &Ident, scope: Scope, plan: &mut Plan) -> Result<Typed> {
        if let Some(id) = scope.grouped.and_then(|grouped| grouped.id.as_ref()).filter(|_| name.name == "grouping__id")
        {
            return Ok(id.clone());
        }
        let aliased = scope.items.iter().find(|item| item.aliases.iter().any(|alias| alias.name == name.name));
        match (scope.column(None, name), aliased) {
            (Ok(Some(value)), _) => Ok(value),
            (_, Some(item)) => self.expr(&item.expr, Scope { items: &[], ..scope }, plan),
            (found, None) => found?.ok_or_else(|| scope.missing(None, name)),
        }
    }

    /// `table.column`, `database.table.column` or `struct.field`.
    fn field(&mut self, base: &Expr, name: &Ident, scope: Scope, plan: &mut Plan) -> Result<Typed> {
        let table = match &base.kind {
            ExprKind::Column(table) => Some((table, table)),
            ExprKind::Field(database, table) => match &database.kind {
                ExprKind::Column(database) if !scope.has_table(&database.name) => Some((database, table)),
                _ => None,
            },
            _ => None,
        };
        if let Some((first, table)) = table.filter(|(_, table)| scope.has_table(&table.name)) {
            let is_column = matches!(scope.column(None, first), Ok(Some(_)));
            if std::ptr::eq(first, table) || !is_column {
                match scope.column(Some(&table.name), name)? {
                    Some(value) => return Ok(value),
                    None if !is_column => return Err(scope.missing(Some(&table.name), name)),
                    None => {}
                }
            }
        }
        skep_functions::field(self.expr(base, scope, plan)?, &name.name)
    }
}

fn suffix(kind: NumberKind) -> &'static str {
    match kind {
        NumberKind::Integral | NumberKind::Fractional => "",
        NumberKind::TinyInt => "Y",
        NumberKind::SmallInt => "S",
        NumberKind::BigInt => "L",
        NumberKind::Decimal => "BD",
        NumberKind::Double => "D",
    }
}
