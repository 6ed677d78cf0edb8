//! Answers COUNT, MIN and MAX of whole files from their statistics, without opening them.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::{Expr, lit};
use skep_operators::scan::Source;
use skep_schemas::statistics::{Bound, ColumnStatistics, FileStatistics};

use crate::expressions::name_of;
use crate::plan::{AggregateCall, Node, Plan};
use crate::scan::Scan;

/// Replaces `plan` with its one row, if it aggregates a bare scan whose every file has what each call needs.
pub fn answer(plan: &mut Plan) {
    let (Node::Aggregate { keys, calls }, [Plan { node: Node::Scan(scan), .. }]) = (&plan.node, &plan.inputs[..])
    else {
        return;
    };
    let files: Option<Vec<&FileStatistics>> = scan.files().iter().map(|file| file.statistics.as_deref()).collect();
    let Some(files) = files.filter(|_| keys.is_empty() && scan.sample.is_none()) else { return };
    let items =
        calls.iter().map(|(slot, call)| Some((slot.clone(), lit(result(call, slot.data_type(), scan, &files)?))));
    if let Some(items) = items.collect() {
        *plan = Plan::one_row().then(Node::Compute(items));
    }
}

fn result(call: &AggregateCall, ty: &DataType, scan: &Scan, files: &[&FileStatistics]) -> Option<ScalarValue> {
    let rows: u64 = files.iter().map(|file| file.rows).sum();
    let counts = call.function == count_udaf() && !call.distinct;
    let name = match &call.arguments[..] {
        [Expr::Literal(value, _)] if counts && !value.is_null() => return Some((rows as i64).into()),
        [argument] => name_of(argument)?,
        _ => return None,
    };
    let (_, Source::Stored(index)) = scan.columns.iter().find(|(slot, _)| slot.name() == name)? else { return None };
    let columns: Vec<(&ColumnStatistics, u64)> =
        files.iter().map(|file| Some((file.columns.get(*index)?, file.rows))).collect::<Option<_>>()?;
    if counts {
        return Some((rows.checked_sub(columns.iter().map(|(column, _)| column.nulls).sum())? as i64).into());
    }
    // Only whole numbers, dates, timestamps and decimals have exact bounds: text is cut, and floats have two zeros.
    let bounds = columns.iter().filter(|(column, rows)| column.nulls < *rows).map(|(column, _)| match &column.range {
        Some((Bound::Integer(least), Bound::Integer(most))) => Some([*least, *most]),
        _ => None,
    });
    let bounds = bounds.collect::<Option<Vec<_>>>()?.into_iter().flatten();
    let value = match &call.function {
        function if *function == min_udaf() => bounds.min(),
        function if *function == max_udaf() => bounds.max(),
        _ => return None,
    };
    match *ty {
        DataType::Decimal128(precision, scale) => Some(ScalarValue::Decimal128(value, precision, scale)),
        DataType::Date32 => Some(ScalarValue::Date32(value.map(|days| days as i32))),
        _ if ty.is_integer() => ScalarValue::Int64(value.map(|value| value as i64)).cast_to(ty).ok(),
        _ => None,
    }
}
