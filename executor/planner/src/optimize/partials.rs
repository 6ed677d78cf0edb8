//! Aggregates rows early where that leaves few of them: before the joins that only add their names, say, or before
//! grouping sets repeat them. The aggregate itself then merges states. A join that repeats a state counts its rows
//! again, just as it would have repeated them.

use datafusion::common::JoinType;
use datafusion::logical_expr::Expr;
use hashbrown::HashMap;
use itertools::Itertools;
use skep_operators::IntoSkep;
use skep_operators::aggregate::bind_aggregate;
use skep_schemas::Result;

use super::Estimates;
use crate::expressions::{name_of, names_in, substitute, within};
use crate::plan::{AggregateCall, Node, Plan, Slot};

/// With fewer rows there is nothing to gain, and their order is kept.
const LEAST_ROWS: f64 = 200_000.0;
/// More groups than this do not stay in the processor's cache.
const CACHED_GROUPS: f64 = 100_000.0;
/// The work of a join for each row, where that of grouping by one number is 1.
const JOIN_WORK: f64 = 2.0;

/// A place below the aggregate.
#[derive(Clone)]
struct Place {
    /// The input to take at each node on the way.
    path: Vec<usize>,
    /// What the nodes above read there, besides the arguments.
    keys: Vec<Slot>,
    /// Those of all calls, over the slots there.
    arguments: Vec<Expr>,
    groups: f64,
}

fn work(keys: &[Slot], groups: f64) -> f64 {
    let width: f64 = keys.iter().map(|key| if key.data_type().is_primitive() { 1.0 } else { 3.0 }).sum();
    1.0 + width * if groups > CACHED_GROUPS { 2.5 } else { 1.0 }
}

impl Place {
    /// Moves to an input of `plan`, if states can pass from there.
    fn descend<'a>(&mut self, plan: &'a Plan) -> Result<Option<&'a Plan>> {
        let mut read = Vec::from_iter(self.keys.iter().map(Slot::name));
        let has_arguments = |side: &usize| self.arguments.iter().all(|each| within(each, &plan.inputs[*side].names()));
        let side = match &plan.node {
            Node::Compute(items) if !items.iter().any(|(_, expr)| expr.is_volatile()) => {
                let values: HashMap<_, _> = items.iter().map(|(slot, expr)| (slot.name(), expr.clone())).collect();
                self.arguments = self.arguments.drain(..).map(|each| substitute(each, &values)).try_collect()?;
                // By name, since a key can be a slot under another type.
                let is_key = |slot: &Slot| self.keys.iter().any(|key| key.name() == slot.name());
                read.extend(items.iter().filter(|(slot, _)| is_key(slot)).flat_map(|it| names_in(&it.1)));
                Some(0)
            }
            Node::Expand { .. } => Some(0).filter(has_arguments),
            // The join may be what keeps a row from an argument that would fail on it.
            Node::Join { .. } if self.arguments.iter().any(skep_functions::can_fail) => None,
            Node::Join { kind, conditions, .. } if !conditions.iter().any(Expr::is_volatile) => {
                let sides = if *kind == JoinType::Inner { 0..2 } else { 0..usize::from(*kind == JoinType::Left) };
                sides.filter(has_arguments).max_by_key(|side| plan.inputs[*side].rows as u64)
            }
            _ => None,
        };
        let Some(side) = side else { return Ok(None) };
        if !matches!(plan.node, Node::Compute(_)) {
            read.extend(plan.node.used());
        }
        self.keys = plan.inputs[side].slots.iter().filter(|slot| read.contains(&slot.name())).cloned().collect();
        self.path.push(side);
        Ok(Some(&plan.inputs[side]))
    }
}

/// Where most work is saved, if much is anywhere.
fn best_place(plan: &Plan, mut place: Place, estimates: &Estimates) -> Result<Option<Place>> {
    let (mut at, mut best, mut most_saved) = (&plan.inputs[0], None, 0.0);
    // The rows that reach the place, of which a join's keys have kept the unwanted ones away, and the work on each.
    let (mut rows, mut above) = (at.rows, work(&place.keys, plan.rows));
    while let Some(input) = place.descend(at)? {
        let passed = std::mem::replace(&mut at, input);
        if matches!(passed.node, Node::Compute(_)) {
            continue;
        }
        (rows, above) = (rows.min(at.rows), above * (rows / at.rows).max(1.0) + JOIN_WORK);
        place.groups = estimates.groups(at, &Vec::from_iter(place.keys.iter().map(Slot::name)));
        let share = place.groups / at.rows;
        let saved = rows * (above * (0.8 - 1.5 * share) - work(&place.keys, share * rows));
        // As keys, the two zeros of a float would become one.
        let are_plain = !place.keys.iter().any(|key| key.data_type().is_nested() || key.data_type().is_floating());
        if rows >= LEAST_ROWS && saved > most_saved && are_plain && !place.keys.is_empty() {
            (best, most_saved) = (Some(place.clone()), saved);
        }
    }
    Ok(best)
}

pub fn place(plan: &mut Plan, estimates: &Estimates) -> Result<()> {
    let Node::Aggregate { keys, calls } = &plan.node else { return Ok(()) };
    if keys.is_empty() || plan.inputs[0].rows < LEAST_ROWS || calls.iter().any(|(_, call)| call.distinct) {
        return Ok(());
    }
    let arguments = Vec::from_iter(calls.iter().flat_map(|(_, call)| call.arguments.iter().cloned()));
    let start = Place { path: Vec::new(), keys: keys.clone(), arguments, groups: 0.0 };
    let Some(place) = best_place(plan, start, estimates)? else { return Ok(()) };

    let (mut early, mut late, mut items, mut sunk) = (Vec::new(), Vec::new(), Vec::new(), place.arguments.into_iter());
    for (result, call) in calls {
        let (mut types, mut arguments) = (Vec::new(), Vec::new());
        for (argument, value) in call.arguments.iter().zip(&mut sunk) {
            let slot = plan.inputs[0].slots.iter().find(|slot| Some(slot.name()) == name_of(argument));
            let literal = || argument.as_literal().map(|value| value.data_type());
            let Some(ty) = slot.map(|slot| slot.data_type().clone()).or_else(literal) else { return Ok(()) };
            let own = slot.map(|slot| slot.derived("early", ty.clone()));
            arguments.push(own.as_ref().map_or_else(|| value.clone(), Slot::expr));
            items.extend(own.map(|own| (own, value)));
            types.push(ty);
        }
        let states = bind_aggregate(&call.function, types.clone()).and_then(|bound| bound.state_fields()).skep()?;
        // A list has all the values anyway.
        let state = match &states[..] {
            [only] if !only.data_type().is_nested() => result.derived("state", only.data_type().clone()),
            _ => return Ok(()),
        };
        late.push((
            result.clone(),
            AggregateCall { arguments: vec![state.expr()], merges: Some(types), ..call.clone() },
        ));
        early.push((state, AggregateCall { arguments, ..call.clone() }));
    }
    let (states, items) = (Vec::from_iter(early.iter().map(|it| it.0.clone())), items.into_iter().unique().collect());
    plan.node = Node::Aggregate { keys: keys.clone(), calls: late };
    let mut at = &mut plan.inputs[0];
    for side in place.path {
        at.slots.extend(states.iter().cloned());
        at = &mut at.inputs[side];
    }
    // The estimates above stay as they were, and so do the sides that are built.
    let rows = at.rows;
    let input = Plan { rows, ..at.take().then(Node::Compute(items)) };
    *at = Plan { rows, ..input.then(Node::Partial { keys: place.keys, calls: early, groups: place.groups }) };
    Ok(())
}
