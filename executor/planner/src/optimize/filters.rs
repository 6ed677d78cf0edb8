//! Moves each condition as near to the files as it can go.

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{JoinType, ScalarValue};
use datafusion::logical_expr::{Expr, Operator};
use hashbrown::{HashMap, HashSet};
use itertools::Itertools;
use skep_operators::window::Function;
use skep_schemas::Result;

use super::Forest;
use crate::expressions::{
    all, any, comparison, equality, implied, name_of, names_in, rejects_nulls, substitute, touches, within,
};
use crate::plan::{Node, Plan, Slot, Window};

pub fn push_down(forest: &mut Forest) -> Result<()> {
    let mut pusher = Pusher { wanted: vec![Vec::new(); forest.shared.len()] };
    for root in &mut forest.roots {
        *root = pusher.push(root.take(), Vec::new())?;
    }
    for (id, plan) in forest.shared.iter_mut().enumerate().rev() {
        // A shared plan needs only the rows that some reader wants. Each slot's conditions are also joined on their
        // own, so that they can go further down, or choose partitions.
        let readers = std::mem::take(&mut pusher.wanted[id]);
        let either = readers.into_iter().map(all).collect::<Option<Vec<_>>>().and_then(any);
        let slots = either.iter().flat_map(names_in);
        let by_slot = slots.filter_map(|name| implied(either.as_ref()?, &HashSet::from([name])));
        *plan = pusher.push(plan.take(), by_slot.flat_map(crate::expressions::conditions).collect())?;
    }
    Ok(())
}

struct Pusher {
    /// For each shared plan, the conditions of each of its readers.
    wanted: Vec<Vec<Vec<Expr>>>,
}

fn filter(plan: Plan, conditions: Vec<Expr>) -> Plan {
    plan.then(Node::Filter(conditions.into_iter().unique().collect()))
}

fn names(slots: &[Slot]) -> HashSet<&str> {
    slots.iter().map(Slot::name).collect()
}

impl Pusher {
    /// A plan for the rows of `plan` that meet `conditions`, none of which is volatile.
    fn push(&mut self, plan: Plan, mut conditions: Vec<Expr>) -> Result<Plan> {
        let Plan { mut node, mut inputs, .. } = plan;
        let mut sink = |names: HashSet<&str>| {
            conditions.extract_if(.., |condition| condition.any_column_refs() && within(condition, &names)).collect()
        };
        let below: Vec<Expr> = match &mut node {
            Node::Filter(own) => {
                // A volatile condition must see the same rows, once each, so it stays where it is.
                let volatile = own.extract_if(.., |condition| condition.is_volatile()).collect();
                own.append(&mut conditions);
                return Ok(filter(self.push(inputs.remove(0), std::mem::take(own))?, volatile));
            }
            Node::Compute(items) => return self.compute(std::mem::take(items), inputs.remove(0), conditions),
            Node::Join { .. } => return self.join(node, inputs, conditions),
            Node::Scan(scan) => {
                conditions = conditions.into_iter().filter_map(|condition| scan.absorb(condition)).collect();
                Vec::new()
            }
            Node::Shared { id, columns } => {
                let sources = columns.iter().map(|(slot, source)| (slot.name(), source.expr())).collect();
                self.wanted[*id].push(conditions.iter().map(|each| substitute(each.clone(), &sources)).try_collect()?);
                Vec::new()
            }
            Node::Union { columns, or_else: false } => {
                for (index, input) in inputs.iter_mut().enumerate() {
                    let sources = columns.iter().map(|(slot, sources)| (slot.name(), sources[index].expr())).collect();
                    let conditions = conditions.iter().map(|each| substitute(each.clone(), &sources)).try_collect()?;
                    *input = self.push(input.take(), conditions)?;
                }
                return Ok(Plan::new(node, inputs));
            }
            Node::Aggregate { keys, .. } => sink(names(keys)),
            Node::Window(window) => {
                let below = sink(names(&window.partition_by));
                window.top = conditions.iter().find_map(|condition| top(window, condition));
                below
            }
            Node::Generate { .. } | Node::Sort { fetch: None, .. } => sink(inputs[0].names()),
            _ => Vec::new(),
        };
        let mut below = Some(below);
        for input in &mut inputs {
            *input = self.push(input.take(), below.take().unwrap_or_default())?;
        }
        Ok(filter(Plan::new(node, inputs), conditions))
    }

    /// A condition goes below the items that it reads only if that repeats no real work. The items that no remaining
    /// condition reads are computed after the filter, for fewer rows.
    fn compute(&mut self, items: Vec<(Slot, Expr)>, input: Plan, conditions: Vec<Expr>) -> Result<Plan> {
        if conditions.is_empty() {
            return Ok(self.push(input, conditions)?.then(Node::Compute(items)));
        }
        let keys = partition_keys(&input);
        let repeatable = |expr: &Expr| is_trivial(expr) || (!expr.is_volatile() && within(expr, &keys));
        let (cheap, dear): (Vec<_>, Vec<_>) = items.iter().partition(|(_, expr)| repeatable(expr));
        let cheap: HashMap<&str, Expr> = cheap.iter().map(|(slot, expr)| (slot.name(), expr.clone())).collect();
        let dear: HashSet<&str> = dear.iter().map(|(slot, _)| slot.name()).collect();
        let conditions: Vec<Expr> = conditions.into_iter().map(|each| substitute(each, &cheap)).try_collect()?;
        let (held, below): (Vec<_>, Vec<_>) = conditions.into_iter().partition(|each| touches(each, &dear));
        drop((keys, cheap, dear));
        let read: HashSet<String> = held.iter().flat_map(names_in).map(str::to_owned).collect();
        let (before, after) = items.into_iter().partition(|(slot, _)| read.contains(slot.name()));
        Ok(filter(self.push(input, below)?.then(Node::Compute(before)), held).then(Node::Compute(after)))
    }

    fn join(&mut self, mut node: Node, inputs: Vec<Plan>, mut above: Vec<Expr>) -> Result<Plan> {
        let Node::Join { kind, conditions: on, .. } = &mut node else { return Ok(Plan::new(node, inputs)) };
        let sides = [inputs[0].names(), inputs[1].names()];
        let rejects = |side: usize| above.iter().any(|condition| rejects_nulls(condition, &sides[side]));
        *kind = match (*kind, rejects(0), rejects(1)) {
            (JoinType::Left, _, true) | (JoinType::Right, true, _) | (JoinType::Full, true, true) => JoinType::Inner,
            (JoinType::Full, true, _) => JoinType::Left,
            (JoinType::Full, _, true) => JoinType::Right,
            (kind, ..) => kind,
        };
        // For each side: whether WHERE conditions may go into it, and whether ON conditions may.
        let (takes_where, takes_on) = match kind {
            JoinType::Inner => ([true, true], [true, true]),
            JoinType::LeftSemi => ([true, false], [true, true]),
            JoinType::Right => ([false, true], [true, false]),
            JoinType::Full => ([false, false], [false, false]),
            _ => ([true, false], [false, true]),
        };
        let mut below = [Vec::new(), Vec::new()];
        for side in 0..2 {
            for (conditions, allowed) in [(&mut above, takes_where[side]), (&mut *on, takes_on[side])] {
                if allowed {
                    below[side]
                        .extend(conditions.extract_if(.., |each| within(each, &sides[side]) && !each.is_volatile()));
                    let steady = conditions.iter().filter(|each| !each.is_volatile());
                    below[side].extend(steady.filter_map(|each| implied(each, &sides[side])));
                }
            }
        }
        if *kind == JoinType::Inner {
            on.append(&mut above);
        }
        // What holds for one side's key holds for the other's, in the rows that match.
        let pairs = on.iter().filter_map(|condition| equality(condition, &sides[0]));
        let pairs: Vec<[&Expr; 2]> = pairs.map(|pair| [pair.left, pair.right]).collect();
        let mut carried = [Vec::new(), Vec::new()];
        for (from, to) in [(0, 1), (1, 0)].into_iter().filter(|&(_, to)| takes_on[to]) {
            let equal = pairs.iter().filter(|pair| name_of(pair[to]).is_some());
            let equal: HashMap<&str, Expr> =
                equal.filter_map(|pair| Some((name_of(pair[from])?, pair[to].clone()))).collect();
            let keys = equal.keys().copied().collect();
            for condition in below[from].iter().filter(|each| each.any_column_refs() && within(each, &keys)) {
                carried[to].push(substitute(condition.clone(), &equal)?);
            }
        }
        drop(sides);
        let sides = inputs.into_iter().zip(below).zip(carried);
        let inputs =
            sides.map(|((input, below), carried)| self.push(input, [below, carried].concat())).try_collect()?;
        Ok(filter(Plan::new(node, inputs), above))
    }
}

fn is_trivial(expr: &Expr) -> bool {
    matches!(expr, Expr::Column(_) | Expr::Literal(..))
        || matches!(expr, Expr::Cast(_))
            && expr.exists(|part| Ok(matches!(part, Expr::ScalarFunction(_)))).is_ok_and(|found| !found)
}

/// The partition keys of the scans in `plan`. Work on them alone is done once for each partition, if it reaches a scan.
fn partition_keys(plan: &Plan) -> HashSet<&str> {
    match &plan.node {
        Node::Scan(scan) => names(&scan.keys),
        _ => plan.inputs.iter().flat_map(partition_keys).collect(),
    }
}

/// Reads `rank <= 10` and the like.
fn top(window: &Window, condition: &Expr) -> Option<(Slot, i32)> {
    let (name, Operator::Eq | Operator::Lt | Operator::LtEq, ScalarValue::Int32(Some(most))) = comparison(condition)?
    else {
        return None;
    };
    let (slot, function, _) = window.calls.iter().find(|(slot, ..)| slot.name() == name)?;
    matches!(function, Function::RowNumber | Function::Rank | Function::DenseRank).then(|| (slot.clone(), *most))
}
