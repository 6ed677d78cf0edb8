//! Where a join tests each row against many others, what its conditions make of one side is computed once for each row.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, ExprSchemable};
use hashbrown::HashMap;
use skep_operators::IntoSkep;
use skep_schemas::Result;

use super::Estimates;
use crate::expressions::{equality, names_in, within};
use crate::plan::{Node, Plan, Slot, schema};

/// With fewer pairs for each row of a side, or in all, it is not worth a column.
const PAIRS_FOR_EACH: f64 = 2.0;
const LEAST_PAIRS: f64 = 50_000.0;

/// `made` counts the statement's new slots.
pub fn hoist(plan: &mut Plan, estimates: &Estimates, made: &mut usize) -> Result<()> {
    let (Node::Join { conditions, .. }, [left, right]) = (&mut plan.node, &plan.inputs[..]) else { return Ok(()) };
    let left_names = left.names();
    let (keys, mut rest): (Vec<_>, Vec<_>) = conditions.iter_mut().partition(|it| equality(it, &left_names).is_some());
    let pairs = estimates.join(left.rows, right.rows, keys.iter().map(|key| &**key), &left_names);
    drop(left_names);
    for side in plan.inputs.iter_mut().filter(|side| pairs >= LEAST_PAIRS.max(PAIRS_FOR_EACH * side.rows)) {
        let (names, columns) = (side.names(), DFSchema::try_from(schema(&side.slots)).skep()?);
        let (mut items, mut known) = (Vec::<(Slot, Expr)>::new(), HashMap::new());
        let mut replace = |part: Expr| {
            let is_own =
                matches!(part, Expr::ScalarFunction(_)) && !names_in(&part).is_empty() && within(&part, &names);
            if !is_own || part.is_volatile() || skep_functions::can_fail(&part) {
                return Ok(Transformed::no(part));
            }
            let held = part.get_type(&columns)?;
            let slot = known.entry(part.clone()).or_insert_with(|| {
                *made += 1;
                let slot = side.slots[0].derived(&format!("side{made}"), held);
                items.push((slot.clone(), part));
                slot
            });
            Ok(Transformed::yes(slot.expr()))
        };
        for condition in &mut rest {
            **condition = std::mem::take(*condition).transform_down(&mut replace).skep()?.data;
        }
        drop(names);
        *side = Plan { rows: side.rows, ..side.take().then(Node::Compute(items)) };
    }
    Ok(())
}
