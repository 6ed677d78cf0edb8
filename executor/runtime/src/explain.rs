//! EXPLAIN: the operators that would run, and with ANALYZE, what each did.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use datafusion::common::human_readable_size;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use skep_operators::OperatorExec;
use skep_hiveql::ast::Statement;
use skep_schemas::{Column, HiveType, Result};

use crate::context::Context;
use crate::{insert, query};

pub fn run(context: &mut Context, options: &[String], statement: &Statement) -> Result<()> {
    let definition = match statement {
        Statement::CreateTable(create) => create.query.as_ref(),
        Statement::Query(query) => Some(&**query),
        _ => None,
    };
    let roots = match (definition, statement) {
        (Some(definition), _) => query::plan(context, definition, false)?.1.roots,
        (_, Statement::Insert(statement)) => insert::plan(context, statement)?.1.roots,
        _ => return context.print_lines("explain", ["Only queries and inserts have a plan to show.".to_owned()]),
    };
    // As in Hive, ANALYZE runs the plan and keeps nothing that it writes.
    let analyze = options.iter().any(|option| option == "analyze");
    if analyze {
        // A client takes a statement that runs with no columns for one with no result.
        context.output.columns(&[Column::new("explain", HiveType::String)])?;
        query::execute(context, roots.clone(), |_, _| Ok(()))?;
    }
    let (mut pending, mut lines) = (Vec::from_iter(roots.iter().rev().map(|root| (root, 0))), Vec::new());
    while let Some((plan, depth)) = pending.pop() {
        let mut line = "  ".repeat(depth) + DisplayableExecutionPlan::new(&**plan).one_line().to_string().trim_end();
        let own = plan.downcast_ref::<OperatorExec>();
        line.extend(own.and_then(OperatorExec::skipped_files).map(|files| format!(", {files} files skipped")));
        line.extend(analyze.then(|| format!(" ({})", usage(&**plan, own))));
        lines.push(line);
        pending.extend(plan.children().into_iter().rev().map(|input| (input, depth + 1)));
    }
    context.print_lines("explain", lines)
}

/// The time is that of all cores together, without the inputs'. DataFusion's operators hold only a few batches.
fn usage(plan: &dyn ExecutionPlan, own: Option<&OperatorExec>) -> String {
    let metrics = plan.metrics().unwrap_or_default();
    let counted = metrics.elapsed_compute().into_iter().chain(metrics.sum_by_name("repartition_time").map(|it| it.as_usize()));
    let time = own.map_or(Duration::from_nanos(counted.sum::<usize>() as u64), |own| own.gauge.time());
    let mut text = format!("{} rows, {:.1} ms", metrics.output_rows().unwrap_or(0), time.as_secs_f64() * 1e3);
    for (bytes, what) in own.iter().flat_map(|own| [(&own.gauge.peak_bytes, "of memory"), (&own.gauge.spilled_bytes, "spilled")]) {
        text.extend(Some(bytes.load(Relaxed)).filter(|bytes| *bytes > 0).map(|bytes| format!(", {} {what}", human_readable_size(bytes))));
    }
    text
}
