//! Subqueries in expressions. Each becomes a join with the rows of the query around it.

use datafusion::common::JoinType;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::{Expr, lit, when};
use skep_functions::Typed;
use skep_hiveql::ast::{self, ExprKind, Query, UnaryOperator};
use skep_operators::IntoSkep;
use skep_schemas::{Error, HiveType, Result};

use super::scope::Scope;
use super::{Planner, Rows, walk};
use crate::expressions::{all, any};
use crate::plan::{AggregateCall, Node, Plan, Slot};

impl Planner<'_> {
    /// Applies a whole condition of WHERE as a semi or anti join, if it is IN, EXISTS or NOT EXISTS.
    pub(super) fn filter_by_join(&mut self, condition: &ast::Expr, scope: Scope, plan: &mut Plan) -> Result<bool> {
        let (kind, (inner, conditions)) = match &condition.kind {
            ExprKind::Exists(query) => (JoinType::LeftSemi, self.matches(query, scope, plan)?),
            ExprKind::Unary(UnaryOperator::Not, negated) => match &negated.kind {
                ExprKind::Exists(query) => (JoinType::LeftAnti, self.matches(query, scope, plan)?),
                _ => return Ok(false),
            },
            ExprKind::InSubquery { operand, query, negated: false } => {
                let (rows, pairs) = self.in_operands(operand, query, scope, plan)?;
                let (inner, mut conditions) = self.pull_up(rows.plan, plan)?;
                conditions.extend(pairs.into_iter().map(|(left, right)| left.eq(right.expr())));
                (JoinType::LeftSemi, (inner, conditions))
            }
            _ => return Ok(false),
        };
        *plan = plan.take().join(kind, inner, conditions);
        Ok(true)
    }

    pub(super) fn exists(&mut self, query: &Query, scope: Scope, plan: &mut Plan) -> Result<Typed> {
        let (inner, conditions) = self.matches(query, scope, plan)?;
        Ok(self.mark(plan, inner, conditions).typed())
    }

    /// The rows of an EXISTS, and what ties them to an outer row.
    fn matches(&mut self, query: &Query, scope: Scope, plan: &mut Plan) -> Result<(Plan, Vec<Expr>)> {
        let mut inner = self.subquery(query, scope)?.plan;
        while matches!(inner.node, Node::Limit { skip: 0, fetch: 1.. } | Node::Sort { .. } | Node::Compute(_)) {
            inner = inner.inputs.remove(0);
        }
        let (inner, conditions) = self.pull_up(inner, plan)?;
        Ok((if conditions.is_empty() { inner.then(Node::Limit { skip: 0, fetch: 1 }) } else { inner }, conditions))
    }

    fn subquery(&mut self, query: &Query, scope: Scope) -> Result<Rows> {
        self.query(query, Some(&Scope { selected: None, items: &[], ..scope }))
    }

    fn mark(&mut self, plan: &mut Plan, inner: Plan, conditions: Vec<Expr>) -> Slot {
        let mark = self.slots.fresh("exists", HiveType::Boolean);
        *plan = Plan::new(
            Node::Join { kind: JoinType::LeftMark, conditions, mark: Some(mark.clone()) },
            vec![plan.take(), inner],
        );
        mark
    }

    /// The subquery, and each operand beside its column there, both in the type in which they are compared.
    fn in_operands(
        &mut self,
        operand: &ast::Expr,
        query: &Query,
        scope: Scope,
        plan: &mut Plan,
    ) -> Result<(Rows, Vec<(Expr, Slot)>)> {
        walk::refuse_subqueries(operand)?;
        let mut rows = self.subquery(query, scope)?;
        let operands = match &operand.kind {
            ExprKind::Call(row) if row.name.name == "struct" && rows.outputs.len() > 1 => {
                self.exprs(&row.arguments, scope, plan)?
            }
            _ => vec![self.expr(operand, scope, plan)?],
        };
        if operands.len() != rows.outputs.len() {
            let message =
                format!("IN compares {} values with a subquery of {} columns", operands.len(), rows.outputs.len());
            return Err(Error::invalid(message).at(query.span));
        }
        let mut pairs = Vec::new();
        for (operand, column) in operands.into_iter().zip(rows.slots()) {
            let (left, right) = skep_functions::comparable(operand, column.typed(), self.call)?;
            let left = if left.expr.is_volatile() { self.materialize(plan, "operand", left).expr() } else { left.expr };
            pairs.push((left, self.materialize(&mut rows.plan, "member", right)));
        }
        Ok((rows, pairs))
    }

    /// True if a row matches; otherwise NULL if, but for NULLs, one might; otherwise false.
    pub(super) fn in_subquery(
        &mut self,
        operand: &ast::Expr,
        query: &Query,
        scope: Scope,
        plan: &mut Plan,
    ) -> Result<Typed> {
        let (rows, pairs) = self.in_operands(operand, query, scope, plan)?;
        let (inner, conditions) = self.pull_up(rows.plan, plan)?;
        let (mut inner, keys, conditions) = self.by_keys(inner, conditions, plan)?;
        let (operands, members): (Vec<Expr>, Vec<Slot>) = pairs.into_iter().unzip();

        let id = self.share(&mut inner);
        let sources = [&keys[..], &members[..]].concat();
        let (again, copies) = self.reader(id, &sources);
        let copied = keys.iter().map(Slot::name).zip(copies.iter().map(Slot::expr)).collect();
        let again_conditions =
            conditions.iter().map(|condition| crate::expressions::substitute(condition.clone(), &copied));
        let mut again_conditions = again_conditions.collect::<Result<Vec<_>>>()?;
        let (again_keys, again_members) = copies.split_at(keys.len());

        let equal = operands.iter().zip(&members).map(|(operand, member)| operand.clone().eq(member.expr()));
        let found = self.mark(plan, inner, conditions.into_iter().chain(equal).collect());
        let maybe = if let ([operand], [member]) = (&operands[..], again_members) {
            let mut count = |argument: Expr| {
                let call =
                    AggregateCall { function: count_udaf(), arguments: vec![argument], distinct: false, merges: None };
                (self.slots.fresh("count", HiveType::BigInt), call)
            };
            let calls = vec![count(lit(1i64)), count(member.expr())];
            let (rows, values) = (calls[0].0.expr(), calls[1].0.expr());
            let counts = again.then(Node::Aggregate { keys: again_keys.to_vec(), calls });
            *plan = plan.take().join(JoinType::Left, counts, again_conditions);
            rows.clone().gt(lit(0i64)).and(operand.clone().is_null().or(values.lt(rows)))
        } else {
            let pairs = || operands.iter().cloned().zip(again_members.iter().map(Slot::expr));
            again_conditions.extend(any(pairs().map(|(operand, member)| operand.is_null().or(member.is_null()))));
            again_conditions.extend(all(pairs().map(|(operand, member)| operand.eq(member).is_not_false())));
            self.mark(plan, again, again_conditions).expr()
        };
        let unknown = Typed::null_of(&HiveType::Boolean)?.expr;
        Ok(Typed::new(
            when(found.expr(), lit(true)).when(maybe, unknown).otherwise(lit(false)).skep()?,
            HiveType::Boolean,
        ))
    }

    pub(super) fn scalar_subquery(&mut self, query: &Query, scope: Scope, plan: &mut Plan) -> Result<Typed> {
        let rows = self.subquery(query, scope)?;
        let [output] = &rows.outputs[..] else {
            return Err(Error::invalid(format!(
                "a subquery that is used as a value must have one column, not {}",
                rows.outputs.len()
            )));
        };
        let value = output.slot.typed();
        let mut inner = rows.plan;
        if is_one_row(&inner) {
            self.attach(inner, plan)?;
            return Ok(value);
        }
        // The value may be an outer column, and must still be NULL where the subquery has no row.
        let own = self.slots.fresh(&output.name, value.ty);
        inner.push(Node::Compute(vec![(own.clone(), value.expr)]));
        let (inner, conditions) = self.pull_up(inner, plan)?;
        let (inner, keys, conditions) = self.by_keys(inner, conditions, plan)?;
        let message = "a subquery that is used as a value gave more than one row".to_owned();
        if keys.is_empty() {
            *plan = plan.take().join(JoinType::Left, inner.then(Node::Unique { keys, message }), conditions);
            return Ok(own.typed());
        }
        // Several rows are a fault only for keys that some outer row has.
        let copy = self.slots.fresh("copy", HiveType::Int);
        let calls = vec![(copy.clone(), skep_operators::window::Function::RowNumber, Vec::new())];
        let inner = inner.then(Node::Window(crate::plan::Window {
            partition_by: keys,
            order_by: Vec::new(),
            calls,
            top: None,
        }));
        *plan = plan.take().join(JoinType::Left, inner.then(Node::Filter(vec![copy.expr().lt_eq(lit(2))])), conditions);
        let condition = self.materialize(plan, "single", Typed::new(copy.expr().eq(lit(1)), HiveType::Boolean));
        plan.push(Node::Require { condition, message });
        Ok(own.typed())
    }
}

/// Whether `plan` only computes on an aggregate with no keys.
fn is_one_row(plan: &Plan) -> bool {
    match &plan.node {
        Node::Compute(_) => is_one_row(&plan.inputs[0]),
        Node::Aggregate { keys, .. } => keys.is_empty(),
        _ => false,
    }
}
