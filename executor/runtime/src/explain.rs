//! EXPLAIN: the operators that would run, and with ANALYZE, what each did.

use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::human_readable_size;
use datafusion::physical_plan::ExecutionPlan;
use skep_hiveql::ast::Statement;
use skep_operators::OperatorExec;
use skep_schemas::{Column, HiveType, Result};

use crate::context::Context;
use crate::{insert, progress, query};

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
    let line = |(plan, depth): (&dyn ExecutionPlan, usize)| {
        let (done, own) = (progress::of_operator(plan, depth), plan.downcast_ref::<OperatorExec>());
        let mut line = "  ".repeat(depth) + &done.text;
        line.extend(own.and_then(OperatorExec::skipped_files).map(|files| format!(", {files} files skipped")));
        let memory = own.map(memory).unwrap_or_default();
        line.extend(analyze.then(|| format!(" ({} rows, {:.1} ms{memory})", done.rows, done.seconds * 1e3)));
        line
    };
    context.print_lines("explain", Vec::from_iter(progress::operators(&roots).map(line)))
}

/// DataFusion's operators hold only a few batches.
fn memory(operator: &OperatorExec) -> String {
    let amounts = [(&operator.gauge.peak_bytes, "of memory"), (&operator.gauge.spilled_bytes, "spilled")];
    let amounts = amounts.into_iter().map(|(bytes, what)| (bytes.load(Relaxed), what)).filter(|(bytes, _)| *bytes > 0);
    amounts.map(|(bytes, what)| format!(", {} {what}", human_readable_size(bytes))).collect()
}
