//! Orders inner joins by cost: again and again, joins the two connected inputs whose result is smallest.

use datafusion::common::JoinType;
use datafusion::logical_expr::Expr;
use hashbrown::HashMap;

use super::Estimates;
use crate::expressions::{equality, names_in, within};
use crate::plan::{Node, Plan, Slot};

/// Reorders the joins of `plan`, and estimates the rows of all its nodes.
pub fn reorder(plan: &mut Plan, estimates: &mut Estimates) {
    sink_semi_join(plan);
    if !is_free(plan) {
        plan.inputs.iter_mut().for_each(|input| reorder(input, estimates));
        drop_repeats(plan, estimates);
        return estimates.estimate(plan);
    }
    let (mut leaves, mut conditions) = (Vec::new(), Vec::new());
    flatten(plan.take(), &mut leaves, &mut conditions);
    leaves.iter_mut().for_each(|leaf| reorder(leaf, estimates));

    let owners =
        leaves.iter().enumerate().flat_map(|(index, leaf)| leaf.slots.iter().map(move |slot| (slot.name(), index)));
    let owners: HashMap<&str, usize> = owners.collect();
    let edge = |condition: Expr| {
        let mut ends: Vec<usize> = names_in(&condition).iter().filter_map(|name| owners.get(name).copied()).collect();
        ends.sort_unstable();
        ends.dedup();
        (ends, condition)
    };
    let mut edges: Vec<(Vec<usize>, Expr)> = conditions.into_iter().map(edge).collect();
    drop(owners);
    let mut parts: Vec<Option<Plan>> = leaves.into_iter().map(Some).collect();
    while let Some([first, second]) = best_pair(&parts, &edges, estimates) {
        let (Some(left), Some(right)) = (parts[first].take(), parts[second].take()) else { break };
        let between = edges.extract_if(.., |(ends, _)| ends.iter().all(|&end| end == first || end == second));
        let mut joined = left.join(JoinType::Inner, right, between.map(|(_, condition)| condition).collect());
        estimates.estimate(&mut joined);
        parts[first] = Some(joined);
        for (ends, _) in &mut edges {
            ends.iter_mut().filter(|end| **end == second).for_each(|end| *end = first);
            ends.sort_unstable();
            ends.dedup();
        }
    }
    *plan = parts.into_iter().flatten().next().unwrap_or_else(Plan::one_row);
}

/// An IN or EXISTS on the columns of one table, with equalities alone, filters that table before it is joined.
fn sink_semi_join(plan: &mut Plan) {
    let Node::Join { kind: JoinType::LeftSemi, conditions, .. } = &plan.node else { return };
    let (joined, own) = (&plan.inputs[0], plan.inputs[1].names());
    let fits = |side: &Plan| {
        let names = side.names();
        conditions.iter().all(|each| equality(each, &own).is_some_and(|pair| within(pair.right, &names)))
    };
    let Some(side) = joined.inputs.iter().position(fits).filter(|_| is_free(joined) && !conditions.is_empty()) else {
        return;
    };
    drop(own);
    let Plan { node, mut inputs, .. } = plan.take();
    let (filter, mut joined) = (inputs.remove(1), inputs.remove(0));
    joined.inputs[side] = Plan::new(node, vec![joined.inputs[side].take(), filter]);
    sink_semi_join(&mut joined.inputs[side]);
    *plan = joined;
}

/// A semi, anti or mark join visits every pair of matching rows, though one would do. Unless statistics say that the
/// pairs are few, its right side is made distinct first.
fn drop_repeats(plan: &mut Plan, estimates: &mut Estimates) {
    let Node::Join { kind: JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark, conditions, .. } = &plan.node
    else {
        return;
    };
    let ([left, right], used) = (&mut plan.inputs[..], plan.node.used()) else { return };
    let keys: Vec<Slot> = right.slots.iter().filter(|slot| used.contains(&slot.name())).cloned().collect();
    let few_pairs = estimates.is_counted(used.iter().copied())
        && estimates.join(left.rows, right.rows, conditions.iter(), &left.names()) <= 4.0 * (left.rows + right.rows);
    let distinct_already =
        matches!(&right.node, Node::Aggregate { keys: own, .. } if own.iter().all(|key| keys.contains(key)));
    if !(few_pairs || distinct_already || keys.is_empty()) {
        *right = right.take().distinct(&keys);
        estimates.estimate(right);
    }
}

fn is_free(plan: &Plan) -> bool {
    matches!(&plan.node, Node::Join { kind: JoinType::Inner, conditions, .. } if !conditions.iter().any(Expr::is_volatile))
}

fn flatten(plan: Plan, leaves: &mut Vec<Plan>, all: &mut Vec<Expr>) {
    if !is_free(&plan) {
        return leaves.push(plan);
    }
    if let Node::Join { conditions, .. } = plan.node {
        all.extend(conditions);
    }
    plan.inputs.into_iter().for_each(|input| flatten(input, leaves, all));
}

/// Of the pairs that an equality connects, the one with the fewest rows to give and to hold;
/// if there is none, the two smallest parts.
fn best_pair(parts: &[Option<Plan>], edges: &[(Vec<usize>, Expr)], estimates: &Estimates) -> Option<[usize; 2]> {
    let mut between = std::collections::BTreeMap::<[usize; 2], Vec<&Expr>>::new();
    for (ends, condition) in edges {
        if let [first, second] = ends[..] {
            between.entry([first, second]).or_default().push(condition);
        }
    }
    let rows = |(pair, conditions): ([usize; 2], Vec<&Expr>)| {
        let (left, right) = (parts[pair[0]].as_ref()?, parts[pair[1]].as_ref()?);
        let names = left.names();
        conditions.iter().find(|condition| equality(condition, &names).is_some())?;
        Some((pair, estimates.join(left.rows, right.rows, conditions.into_iter(), &names) + left.rows.min(right.rows)))
    };
    if let Some((pair, _)) = between.into_iter().filter_map(rows).min_by(|a, b| a.1.total_cmp(&b.1)) {
        return Some(pair);
    }
    let mut sizes: Vec<(usize, f64)> =
        parts.iter().enumerate().filter_map(|(index, part)| Some((index, part.as_ref()?.rows))).collect();
    sizes.sort_by(|a, b| a.1.total_cmp(&b.1));
    let (first, second) = (sizes.first()?.0, sizes.get(1)?.0);
    Some([first.min(second), first.max(second)])
}
