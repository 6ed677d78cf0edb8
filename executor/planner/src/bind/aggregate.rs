//! GROUP BY, grouping sets, and the aggregates of a SELECT.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};
use hashbrown::HashMap;
use skep_functions::{Aggregate, Kind, Scope as Place, Typed};
use skep_hiveql::ast::{self, Call, ExprKind, GroupBy, Grouping, Select};
use skep_operators::IntoSkep;
use skep_operators::aggregate::bind_aggregate;
use skep_schemas::{Error, HiveType, Result, settings};

use super::arrange::position;
use super::scope::{Grouped, Results, Scope};
use super::{Computed, Planner, walk};
use crate::expressions::name_of;
use crate::plan::{AggregateCall, Node, Plan, Slot};

/// A set's id has a bit for each key.
const MAX_SET_KEYS: usize = 63;
const MAX_CUBE_KEYS: usize = 16;

impl Planner<'_> {
    /// Groups `plan` if the SELECT has a GROUP BY or an aggregate. `late` are the expressions that see the groups.
    pub(super) fn group(
        &mut self,
        select: &Select,
        late: &[&ast::Expr],
        scope: Scope,
        plan: &mut Plan,
        results: &mut Results,
    ) -> Result<Option<Grouped>> {
        let mut found: Vec<(&Call, &ast::Expr)> = Vec::new();
        // No aggregate of its own can stand in a subquery's WHERE, so in HAVING, one there is this query's.
        let mut filters = Vec::new();
        select.having.iter().for_each(|having| {
            walk::visit(having, &mut |part| {
                filters.extend(walk::subquery(part).and_then(|query| match &query.body {
                    ast::QueryBody::Select(select) => select.filter.as_ref(),
                    _ => None,
                }));
                true
            });
        });
        let windows = select.windows.iter().flat_map(|(_, window)| walk::of_window(window));
        for expr in late.iter().copied().chain(&select.having).chain(windows).chain(filters) {
            walk::visit(expr, &mut |part| match &part.kind {
                ExprKind::Call(call) if self.is_kind(call, Kind::Aggregate) => {
                    found.push((call, part));
                    false
                }
                _ => true,
            });
        }
        if found.is_empty() && select.group_by.is_none() {
            return match &select.having {
                Some(having) => {
                    Err(Error::invalid("HAVING needs GROUP BY or an aggregate").hint("use WHERE").at(having.span))
                }
                None => Ok(None),
            };
        }

        let (mut computed, mut grouped, mut keys) = (Computed::default(), Grouped::default(), Vec::new());
        for key in select.group_by.iter().flat_map(|group_by| &group_by.keys) {
            let value = self.key(key, select, scope)?;
            if grouped.by_expr.try_insert(value.expr.clone(), keys.len()).is_ok() {
                grouped.numbered |= value.constant_integer().is_some();
                grouped.computed |= name_of(&value.expr).is_none();
                keys.push(computed.slot(&mut self.slots, "key", value));
            }
        }
        let mut calls: Vec<(Slot, AggregateCall)> = Vec::new();
        let place = if keys.is_empty() { Place::Whole } else { Place::Groups };
        let (mut known, mut finishes) = (HashMap::new(), Vec::new());
        for (call, part) in found {
            let aggregate = self.aggregate(call, place, scope, plan).map_err(|error| error.at(part.span))?;
            let argument = |argument: &Expr| match argument {
                Expr::Literal(..) => Ok(argument.clone()),
                _ => Ok(computed.raw(&mut self.slots, "argument", argument.clone())?.expr()),
            };
            let arguments = aggregate.args.iter().map(argument).collect::<Result<_>>()?;
            let bound = AggregateCall {
                function: aggregate.udf.clone(),
                arguments,
                distinct: aggregate.distinct,
                merges: None,
            };
            let index = *known.entry(bound.clone()).or_insert(calls.len());
            if index == calls.len() {
                calls.push((self.slots.raw(&call.name.name, self.result_type(&aggregate)?), bound));
            }
            finishes.push((call, aggregate, index));
        }
        computed.apply(plan);

        let sets = select.group_by.as_ref().map(|group_by| self.sets(group_by, select, scope, &grouped)).transpose()?;
        let mut raw: Vec<Slot> = calls.iter().map(|(slot, _)| slot.clone()).collect();
        match sets.flatten() {
            None => plan.push(Node::Aggregate { keys: keys.clone(), calls }),
            Some(sets) => {
                let slots = self.group_by_sets(plan, &keys, calls, sets)?;
                grouped.id = Some(slots[keys.len()].typed());
                (keys, raw) = (slots[..keys.len()].to_vec(), slots[keys.len() + 1..].to_vec());
            }
        }
        grouped.keys = keys.iter().map(Slot::typed).collect();
        for (call, aggregate, index) in finishes {
            results.insert(call.name.span.start, aggregate.finish(raw[index].expr())?);
        }
        Ok(Some(grouped))
    }

    fn key(&mut self, key: &ast::Expr, select: &Select, scope: Scope) -> Result<Typed> {
        let mut key = key;
        if (self.settings.get(&settings::GROUP_BY_POSITION) || self.settings.get(&settings::BY_POSITION))
            && let Some(index) = position(key, select.items.len())?
        {
            key = &select.items[index].expr;
        }
        walk::refuse_subqueries(key)?;
        self.expr(key, Scope { items: &select.items, ..scope }, &mut Plan::one_row())
    }

    pub(super) fn aggregate(&mut self, call: &Call, place: Place, scope: Scope, plan: &mut Plan) -> Result<Aggregate> {
        let (name, _) = self.resolve_function(&call.name)?;
        let star = matches!(&call.arguments[..], [ast::Expr { kind: ExprKind::Star(_), .. }]);
        if name == "count" && (call.arguments.is_empty() || star && call.distinct) || star && name != "count" {
            return Err(Error::invalid(format!("{name} needs a value as its argument here")));
        }
        let arguments = if star { Vec::new() } else { self.exprs(&call.arguments, scope, plan)? };
        skep_functions::aggregate_in(place, &name, arguments, call.distinct, self.call)
    }

    /// The type of an aggregate's unfinished result.
    pub(super) fn result_type(&self, aggregate: &Aggregate) -> Result<DataType> {
        Ok(bind_aggregate(&aggregate.udf, self.types(&aggregate.args)?).skep()?.field().data_type().clone())
    }

    pub(super) fn of_no_rows(&self, call: &AggregateCall) -> Result<ScalarValue> {
        let aggregate = bind_aggregate(&call.function, self.types(&call.arguments)?).skep()?;
        aggregate.create_accumulator().and_then(|mut accumulator| accumulator.evaluate()).skep()
    }

    fn types(&self, arguments: &[Expr]) -> Result<Vec<DataType>> {
        arguments.iter().map(|argument| self.slots.type_of(argument)).collect()
    }

    /// The id of each grouping set, if there are any.
    fn sets(
        &mut self,
        group_by: &GroupBy,
        select: &Select,
        scope: Scope,
        grouped: &Grouped,
    ) -> Result<Option<Vec<i64>>> {
        let count = grouped.by_expr.len();
        let most = match group_by.grouping {
            Grouping::Plain => return Ok(None),
            Grouping::Cube => MAX_CUBE_KEYS,
            _ => MAX_SET_KEYS,
        };
        if count > most {
            return Err(Error::limit(format!("these grouping sets can have {most} keys at most")).at(select.span));
        }
        let none = i64::MAX >> (63 - count);
        let mut id = |set: &[ast::Expr]| {
            set.iter().try_fold(none, |id, key| {
                let index = grouped.by_expr.get(&self.key(key, select, scope)?.expr);
                let index = index
                    .ok_or_else(|| Error::invalid("this is in a grouping set but not in GROUP BY").at(key.span))?;
                Ok::<_, Error>(id & !(1 << (count - 1 - index)))
            })
        };
        Ok(Some(match &group_by.grouping {
            Grouping::Sets(sets) => sets.iter().map(|set| id(set)).collect::<Result<_>>()?,
            Grouping::Cube => (0..=none).collect(),
            _ => (0..=group_by.keys.len()).map(|kept| id(&group_by.keys[..kept])).collect::<Result<_>>()?,
        }))
    }

    /// Gives the slots of the keys, the set's id, and the calls.
    fn group_by_sets(
        &mut self,
        plan: &mut Plan,
        sources: &[Slot],
        calls: Vec<(Slot, AggregateCall)>,
        mut sets: Vec<i64>,
    ) -> Result<Vec<Slot>> {
        sets.sort_unstable();
        sets.dedup();
        let empty_set = sets.last().copied().filter(|id| id.count_ones() as usize == sources.len());

        let id = self.slots.fresh("grouping", HiveType::BigInt);
        let pairs: Vec<(Slot, Slot)> = sources.iter().map(|source| (self.slots.like(source), source.clone())).collect();
        let keys: Vec<Slot> = pairs.iter().map(|(key, _)| key.clone()).chain([id.clone()]).collect();
        plan.push(Node::Expand { keys: pairs, id, sets });
        plan.push(Node::Aggregate { keys: keys.clone(), calls: calls.clone() });
        let Some(empty_set) = empty_set else { return Ok(plan.slots.clone()) };

        // The grand total has a row even when the input has none.
        let nulls = sources.iter().map(|source| Ok(Typed::null_of(source.ty())?.expr));
        let results = calls.iter().map(|(_, call)| Ok(lit(self.of_no_rows(call)?)));
        let values: Vec<Expr> = nulls.chain([Ok(lit(empty_set))]).chain(results).collect::<Result<_>>()?;
        let total: Vec<(Slot, Expr)> = plan.slots.iter().map(|slot| self.slots.like(slot)).zip(values).collect();
        let pairs = plan.slots.iter().zip(&total);
        let columns =
            pairs.map(|(slot, (other, _))| (self.slots.like(slot), vec![slot.clone(), other.clone()])).collect();
        let total = Plan::one_row().then(Node::Compute(total));
        *plan = Plan::new(Node::Union { columns, or_else: true }, vec![plan.take(), total]);
        Ok(plan.slots.clone())
    }

    /// `grouping(a, b)`: a bit for each argument, set where the row's grouping set leaves it out.
    pub(super) fn grouping(&mut self, call: &Call, scope: Scope) -> Result<Typed> {
        let grouped = scope.grouped.filter(|_| !call.arguments.is_empty());
        let grouped = grouped.ok_or_else(|| Error::invalid("grouping needs keys of a GROUP BY as its arguments"))?;
        let mut bits = Typed::bigint(0);
        for argument in &call.arguments {
            let key = self.expr(argument, scope.ungrouped(), &mut Plan::one_row())?;
            let index = grouped
                .by_expr
                .get(&key.expr)
                .ok_or_else(|| Error::invalid("this is not in GROUP BY").at(argument.span))?;
            let id = grouped.id.clone().unwrap_or(Typed::bigint(0));
            let bit = self.apply("shiftright", vec![id, Typed::int((grouped.keys.len() - 1 - index) as i32)])?;
            let bit = self.apply("&", vec![bit, Typed::bigint(1)])?;
            bits = self.apply("|", vec![self.apply("*", vec![bits, Typed::bigint(2)])?, bit])?;
        }
        Ok(bits)
    }
}
