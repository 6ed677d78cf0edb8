//! Takes the filter that a join makes of its build side's keys down to the scans of its probe side.

use datafusion::common::JoinType;
use datafusion::logical_expr::Expr;

use crate::expressions::{equality, name_of};
use crate::plan::{Node, Plan, Slot};

/// A filter is carried over so many equalities at most, each of which doubles its ways.
const MOST_CROSSINGS: usize = 2;

/// The slot that `expr` is, perhaps as a wider integer.
pub fn source(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Cast(cast) if cast.field.data_type().is_integer() => name_of(&cast.expr),
        _ => name_of(expr),
    }
}

/// Tells the scans in `plan` that its rows are unwanted unless the slot `name` passes the filter, which NULL does not.
/// Gives whether any could be told.
pub fn attach(plan: &mut Plan, name: &str, id: usize) -> bool {
    carry(plan, name, id, MOST_CROSSINGS)
}

fn carry(plan: &mut Plan, name: &str, id: usize, crossings: usize) -> bool {
    let among = |slots: &[Slot]| slots.iter().any(|slot| slot.name() == name);
    // Each input to go on with, the slot there, and whether an equality led to it.
    let mut ways: Vec<(usize, String, bool)> = Vec::new();
    let holder = plan.inputs.iter().position(|input| among(&input.slots));
    let straight = holder.map(|input| (input, name.to_owned(), false));
    match &mut plan.node {
        Node::Scan(scan) => {
            scan.filters.push((name.to_owned(), id));
            return true;
        }
        Node::Compute(items) => match items.iter().find(|(slot, _)| slot.name() == name) {
            Some((_, expr)) => ways.extend(source(expr).map(|name| (0, name.to_owned(), false))),
            None => ways.extend(straight),
        },
        Node::Filter(_) | Node::Generate { .. } | Node::Sort { fetch: None, .. } => ways.extend(straight),
        Node::Aggregate { keys, .. } | Node::Partial { keys, .. } if among(keys) => ways.extend(straight),
        Node::Window(window) if among(&window.partition_by) => ways.extend(straight),
        Node::Union { columns, or_else: false } => {
            let sources = columns.iter().filter(|(slot, _)| slot.name() == name).flat_map(|(_, sources)| sources);
            ways.extend(sources.enumerate().map(|(input, slot)| (input, slot.name().to_owned(), false)));
        }
        // An outer join gives NULLs in place of a row that is gone, and those are unwanted too.
        Node::Join { kind, conditions, .. } => {
            ways.extend(straight);
            if let Some(side) = holder
                .filter(|side| crossings > 0 && (*side == 0 || *kind == JoinType::Inner) && *kind != JoinType::Full)
            {
                let own = plan.inputs[side].names();
                let pairs = conditions.iter().filter_map(|condition| equality(condition, &own));
                let equal = pairs.filter(|pair| source(pair.left) == Some(name)).find_map(|pair| source(pair.right));
                ways.extend(equal.map(|other| (1 - side, other.to_owned(), true)));
            }
        }
        _ => {}
    }
    let mut is_told = false;
    for (input, name, crosses) in ways {
        is_told |= carry(&mut plan.inputs[input], &name, id, crossings - usize::from(crosses));
    }
    is_told
}
