//! Frees a subquery of its references to the outer query, so that it can run once.
//!
//! The conditions that hold such references are pulled up, until they can be the conditions of a join:
//!
//! ```text
//! where price > (select avg(price) from part p where p.brand = outer.brand)
//!   => outer left join (select brand, avg(price) from part group by brand) p on p.brand = outer.brand
//! ```
//!
//! Only equalities can pass an aggregate or a window, as more keys. For anything else, the subquery is joined with
//! the *domain*, the distinct values of the outer columns, and what is pulled up is equality with those.

use datafusion::common::JoinType;
use datafusion::logical_expr::{BinaryExpr, Expr, binary_expr, lit, when};
use hashbrown::{HashMap, HashSet};
use itertools::Itertools;
use skep_operators::IntoSkep;
use skep_operators::window::Function;
use skep_schemas::{Error, HiveType, Result};

use super::{Computed, Planner};
use crate::expressions::{equality, names_in, null_safe_equal, substitute, touches, within};
use crate::plan::{AggregateCall, Node, Plan, Slot, Window, unique};

fn is_correlated(plan: &Plan) -> bool {
    plan.any(&|plan| {
        let own: HashSet<&str> = plan.inputs.iter().flat_map(|input| &input.slots).map(Slot::name).collect();
        plan.node.used().iter().any(|name| !own.contains(name))
    })
}

fn out_of_reach(place: &str) -> Error {
    Error::unsupported(format!("a subquery cannot use the outer query's columns {place}")).hint("write it as a join")
}

/// The distinct values of some outer slots.
struct Domain {
    plan: Plan,
    /// Each outer slot, and its counterpart here.
    pairs: Vec<(Slot, Slot)>,
}

impl Domain {
    fn rewrite(&self, expr: Expr) -> Result<Expr> {
        substitute(expr, &self.pairs.iter().map(|(outer, own)| (outer.name(), own.expr())).collect::<HashMap<_, _>>())
    }

    fn ties(&self) -> Vec<Expr> {
        self.pairs.iter().map(|(outer, own)| null_safe_equal(own.expr(), outer.expr())).collect()
    }
}

impl Planner<'_> {
    /// A plan with no outer references, and the conditions under which its rows are those of `plan` for an outer row.
    pub(super) fn pull_up(&mut self, plan: Plan, outer: &mut Plan) -> Result<(Plan, Vec<Expr>)> {
        if !is_correlated(&plan) {
            return Ok((plan, Vec::new()));
        }
        let Plan { node, mut inputs, .. } = plan;
        if let Node::Union { .. } = node {
            return Err(out_of_reach("in a UNION or under grouping sets"));
        }
        let first = inputs.remove(0);
        if let Node::Limit { skip, fetch } = node {
            return self.limit_each(first, skip, fetch, outer);
        }
        let (mut input, mut pulled) = self.pull_up(first, outer)?;
        let mut node = match node {
            Node::Filter(own) => {
                let names = input.names();
                let (own, free): (Vec<_>, Vec<_>) = own.into_iter().partition(|condition| within(condition, &names));
                drop(names);
                pulled.extend(free);
                Node::Filter(own)
            }
            Node::Join { kind, conditions, mark } => {
                let (right, from_right) = self.pull_up(inputs.remove(0), outer)?;
                let names = &input.names() | &right.names();
                let (conditions, free): (Vec<_>, Vec<_>) =
                    conditions.into_iter().partition(|each| within(each, &names));
                drop(names);
                let free = [from_right, free].concat();
                let left_may_be_null = matches!(kind, JoinType::Right | JoinType::Full);
                if left_may_be_null && !(pulled.is_empty() && free.is_empty()) {
                    return Err(out_of_reach("in a right or full join"));
                }
                let mut conditions = conditions;
                if kind == JoinType::Inner {
                    pulled.extend(free);
                } else if !free.is_empty() {
                    let domain;
                    (input, domain) = self.join_domain(input, pulled, free.iter(), Some(&right), outer)?;
                    conditions.extend(free.into_iter().map(|each| domain.rewrite(each)).collect::<Result<Vec<_>>>()?);
                    pulled = domain.ties();
                }
                return Ok((Plan::new(Node::Join { kind, conditions, mark }, vec![input, right]), pulled));
            }
            Node::Sort { fetch: None, .. } => return Ok((input, pulled)),
            Node::Transform { .. } | Node::Sort { .. } => return Err(out_of_reach("under TRANSFORM")),
            node => node,
        };

        // Where the node itself reads outer slots, it reads the domain instead.
        let names = input.names();
        let read: Vec<Expr> = node
            .used()
            .into_iter()
            .filter(|name| !names.contains(name))
            .unique()
            .map(datafusion::logical_expr::ident)
            .collect();
        drop(names);
        if !read.is_empty() {
            let domain;
            (input, domain) = self.join_domain(input, pulled, read.iter(), None, outer)?;
            pulled = domain.ties();
            match &mut node {
                Node::Compute(items) => {
                    items.iter_mut().try_for_each(|(_, expr)| domain.rewrite(expr.clone()).map(|new| *expr = new))?
                }
                Node::Aggregate { keys, calls } => {
                    keys.retain(|key| domain.pairs.iter().all(|(outer, _)| outer.name() != key.name()));
                    let mut arguments = calls.iter_mut().flat_map(|(_, call)| &mut call.arguments);
                    arguments.try_for_each(|expr| domain.rewrite(expr.clone()).map(|new| *expr = new))?;
                }
                _ => return Err(out_of_reach("as a key, or as a table function's argument")),
            }
        }
        if let Node::Aggregate { keys, calls } = &mut node
            && keys.is_empty()
        {
            // Each outer row gets a row of this aggregate, even if it has no input.
            let mut domain = self.domain(pulled.iter(), &input.names(), outer)?;
            let conditions = pulled.into_iter().map(|condition| domain.rewrite(condition)).try_collect()?;
            self.join_aggregate(&mut domain.plan, input, conditions, std::mem::take(calls))?;
            return Ok((domain.plan.take(), domain.ties()));
        }
        if let Node::Aggregate { keys, .. }
        | Node::Window(Window { partition_by: keys, .. })
        | Node::Unique { keys, .. } = &mut node
        {
            let more;
            (input, more, pulled) = self.by_keys(input, pulled, outer)?;
            *keys = unique(&[&keys[..], &more[..]].concat());
        }
        Ok((input.then(node), pulled))
    }

    /// A LIMIT for each outer row.
    fn limit_each(&mut self, mut plan: Plan, skip: usize, fetch: usize, outer: &mut Plan) -> Result<(Plan, Vec<Expr>)> {
        let mut order_by = Vec::new();
        if let Node::Sort { keys, .. } = plan.node {
            (order_by, plan) = (keys, plan.inputs.remove(0));
        }
        let number = self.slots.fresh("number", HiveType::Int);
        let calls = vec![(number.clone(), Function::RowNumber, Vec::new())];
        let plan = plan.then(Node::Window(Window { partition_by: Vec::new(), order_by, calls, top: None }));
        let bound = |rows: usize| lit(i32::try_from(rows).unwrap_or(i32::MAX));
        let wanted = vec![number.expr().lt_eq(bound(skip + fetch)), number.expr().gt(bound(skip))];
        self.pull_up(plan.then(Node::Filter(wanted)), outer)
    }

    /// Turns pulled-up conditions into ones that read of `inner` only some keys, which they equate with outer values.
    pub(super) fn by_keys(
        &mut self,
        mut inner: Plan,
        pulled: Vec<Expr>,
        outer: &mut Plan,
    ) -> Result<(Plan, Vec<Slot>, Vec<Expr>)> {
        let names = inner.names();
        if !pulled.iter().all(|condition| equality(condition, &names).is_some() || !touches(condition, &names)) {
            drop(names);
            let (inner, domain) = self.join_domain(inner, pulled, [].into_iter(), None, outer)?;
            return Ok((inner, domain.pairs.iter().map(|(_, own)| own.clone()).collect(), domain.ties()));
        }
        let (mut computed, mut keys, mut conditions) = (Computed::default(), Vec::new(), Vec::new());
        for condition in &pulled {
            conditions.push(match (equality(condition, &names), condition) {
                (Some(pair), Expr::BinaryExpr(BinaryExpr { op, .. })) => {
                    let key = computed.raw(&mut self.slots, "key", pair.left.clone())?;
                    keys.push(key.clone());
                    binary_expr(key.expr(), *op, pair.right.clone())
                }
                _ => condition.clone(),
            });
        }
        drop(names);
        computed.apply(&mut inner);
        Ok((inner, unique(&keys), conditions))
    }

    /// Joins `inner` with the domain of the outer slots in `pulled` and `more`, on `pulled`.
    fn join_domain<'e>(
        &mut self,
        inner: Plan,
        pulled: Vec<Expr>,
        more: impl Iterator<Item = &'e Expr>,
        beside: Option<&Plan>,
        outer: &mut Plan,
    ) -> Result<(Plan, Domain)> {
        let own = &inner.names() | &beside.map(Plan::names).unwrap_or_default();
        let exprs: Vec<&Expr> = more.collect();
        let mut domain = self.domain(pulled.iter().chain(exprs), &own, outer)?;
        drop(own);
        let conditions = pulled.into_iter().map(|condition| domain.rewrite(condition)).try_collect()?;
        Ok((inner.join(JoinType::Inner, domain.plan.take(), conditions), domain))
    }

    fn domain<'e>(
        &mut self,
        exprs: impl Iterator<Item = &'e Expr>,
        own: &HashSet<&str>,
        outer: &mut Plan,
    ) -> Result<Domain> {
        let free = exprs.flat_map(names_in).filter(|name| !own.contains(name)).unique();
        let free: Option<Vec<Slot>> =
            free.map(|name| outer.slots.iter().find(|slot| slot.name() == name).cloned()).collect();
        let free =
            free.filter(|_| !is_correlated(outer)).ok_or_else(|| out_of_reach("this way from two levels down"))?;
        let id = self.share(outer);
        let (plan, slots) = self.reader(id, &free);
        Ok(Domain { plan: plan.distinct(&slots), pairs: free.into_iter().zip(slots).collect() })
    }

    /// Adds to each row of `outer` the one row of a subquery that only computes on an aggregate with no keys.
    pub(super) fn attach(&mut self, plan: Plan, outer: &mut Plan) -> Result<()> {
        if !is_correlated(&plan) {
            *outer = outer.take().join(JoinType::Left, plan, Vec::new());
            return Ok(());
        }
        let simple = |plan: &Plan| {
            plan.node.used().iter().all(|name| plan.inputs[0].slots.iter().any(|slot| slot.name() == *name))
        };
        match plan {
            Plan { node: node @ Node::Compute(_), mut inputs, .. } => {
                self.attach(inputs.remove(0), outer)?;
                outer.push(node);
            }
            plan if !simple(&plan) => {
                let (inner, conditions) = self.pull_up(plan, outer)?;
                *outer = outer.take().join(JoinType::Left, inner, conditions);
            }
            Plan { node, mut inputs, .. } => {
                let Node::Aggregate { calls, .. } = node else {
                    return Err(Error::internal("a subquery is no aggregate"));
                };
                let (inner, conditions) = self.pull_up(inputs.remove(0), outer)?;
                self.join_aggregate(outer, inner, conditions, calls)?;
            }
        }
        Ok(())
    }

    /// Gives each row of `outer` the aggregates of the rows of `inner` that meet `conditions` for it.
    fn join_aggregate(
        &mut self,
        outer: &mut Plan,
        inner: Plan,
        conditions: Vec<Expr>,
        mut calls: Vec<(Slot, AggregateCall)>,
    ) -> Result<()> {
        let (inner, keys, conditions) = self.by_keys(inner, conditions, outer)?;
        // The join gives NULL where there is no group, but the count of no rows is 0.
        let mut repairs = Vec::new();
        for (slot, call) in &mut calls {
            let nothing = self.of_no_rows(call)?;
            if !nothing.is_null() {
                let raw = self.slots.like(slot);
                let repaired = when(raw.expr().is_null(), lit(nothing)).otherwise(raw.expr()).skep()?;
                repairs.push((std::mem::replace(slot, raw), repaired));
            }
        }
        *outer = outer
            .take()
            .join(JoinType::Left, inner.then(Node::Aggregate { keys, calls }), conditions)
            .then(Node::Compute(repairs));
        Ok(())
    }
}
