//! Drops the slots that nothing above reads, and the work that only they needed.

use hashbrown::HashSet;

use super::Forest;
use crate::plan::{Node, Plan, Slot};

type Names = HashSet<String>;

pub fn prune(forest: &mut Forest) {
    let mut read = vec![Names::new(); forest.shared.len()];
    forest.roots.iter_mut().for_each(|root| keep(root, &Names::new(), &mut read));
    for (id, plan) in forest.shared.iter_mut().enumerate().rev() {
        keep(plan, &std::mem::take(&mut read[id]), &mut read);
    }
}

/// Leaves in `plan.slots` exactly those that are `wanted`, and notes what is read of each shared plan.
fn keep(plan: &mut Plan, wanted: &Names, read: &mut [Names]) {
    let is_wanted = |slot: &Slot| wanted.contains(slot.name());
    plan.slots.retain(is_wanted);
    let mut idle = false;
    match &mut plan.node {
        Node::Scan(scan) => scan.columns.retain(|(slot, _)| is_wanted(slot)),
        Node::Values { columns, .. } => columns.retain(|(slot, _)| is_wanted(slot)),
        Node::Shared { id, columns } => {
            columns.retain(|(slot, _)| is_wanted(slot));
            read[*id].extend(columns.iter().map(|(_, source)| source.name().to_owned()));
        }
        Node::Union { columns, .. } => columns.retain(|(slot, _)| is_wanted(slot)),
        Node::Compute(items) => {
            items.retain(|(slot, _)| is_wanted(slot));
            idle = items.is_empty();
        }
        Node::Window(window) => {
            let top = window.top.as_ref().map(|(slot, _)| slot);
            window.calls.retain(|(slot, ..)| is_wanted(slot) || Some(slot) == top);
            idle = window.calls.is_empty();
        }
        Node::Aggregate { keys, calls } => {
            calls.retain(|(slot, _)| is_wanted(slot));
            if keys.is_empty() && calls.is_empty() {
                *plan = Plan::one_row();
            }
        }
        _ => {}
    }
    if idle {
        *plan = plan.inputs[0].take();
        return keep(plan, wanted, read);
    }
    let needed: Names = plan.slots.iter().map(Slot::name).chain(plan.node.used()).map(str::to_owned).collect();
    plan.inputs.iter_mut().for_each(|input| keep(input, &needed, read));
}
