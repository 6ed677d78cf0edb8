//! The spans of a table's partition names that conditions on its first keys leave, so that only those are listed.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Operator};
use skep_schemas::HiveType;
use skep_schemas::statistics::Bound;
use skep_warehouse::PartitionRange;

use crate::expressions::comparison;
use crate::plan::Slot;
use crate::scan::bound;

/// In order. They have every partition that can match, and perhaps others.
pub fn key_ranges(keys: &[Slot], conditions: &[Expr]) -> Vec<PartitionRange> {
    let (mut range, mut before, mut after) = (PartitionRange::default(), Vec::new(), Vec::new());
    let compared = |key: &Slot, operators: &[Operator]| {
        let mut comparisons = conditions.iter().filter_map(comparison);
        comparisons.find(|(name, operator, _)| *name == key.name() && operators.contains(operator)).map(|it| it.2)
    };
    let text = |value: &ScalarValue| Some(value.try_as_str()??.to_owned());
    for key in keys {
        let value = |operators: &[Operator]| compared(key, operators);
        if key.ty().is_integer() {
            let Some(Bound::Integer(number)) = value(&[Operator::Eq]).and_then(bound) else { break };
            // A directory may spell 7 as `07`, `+7` or ` 7`, which come before any `1`; or as `7.0` or `7 `.
            let within = |from, to| PartitionRange { prefix: range.prefix.clone(), from, to: Some(to), then: None };
            let low = within(None, format!("0{}", char::MAX));
            if number <= 0 {
                range = low;
                break;
            }
            before.push(low);
            after.insert(0, within(Some(format!("{number}\x01")), format!("{number}/")));
            range.prefix.push(number.to_string());
        } else if *key.ty() != HiveType::String {
            break;
        } else if let Some(equal) = value(&[Operator::Eq]).and_then(text) {
            range.prefix.push(equal);
        } else {
            range.from = value(&[Operator::Gt, Operator::GtEq]).and_then(text);
            range.to = value(&[Operator::Lt, Operator::LtEq]).and_then(text);
            break;
        }
    }
    let next = keys.get(range.prefix.len() + 1).filter(|key| *key.ty() == HiveType::String);
    range.then = next.and_then(|key| compared(key, &[Operator::Eq])).and_then(text);
    [before, vec![range], after].concat()
}
