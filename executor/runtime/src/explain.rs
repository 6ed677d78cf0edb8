//! EXPLAIN: the operators that would run, and with ANALYZE, what each did.

use datafusion::common::human_readable_size;
use datafusion::physical_plan::ExecutionPlan;
use skep_hiveql::ast::Statement;
use skep_operators::{Figures, Operator, OperatorExec};
use skep_schemas::{Column, HiveType, Result};

use crate::context::Context;
use crate::progress::{Progress, text_of};
use crate::{insert, query};

pub fn run(context: &mut Context, options: &[String], statement: &Statement) -> Result<()> {
    let definition = match statement {
        Statement::CreateTable(create) => create.query.as_ref(),
        Statement::Query(query) => Some(&**query),
        _ => None,
    };
    let planned = match (definition, statement) {
        (Some(definition), _) => query::plan(context, definition, false)?.1,
        (_, Statement::Insert(statement)) => insert::plan(context, statement)?.1,
        _ => return context.print_lines("explain", ["Only queries and inserts have a plan to show.".to_owned()]),
    };
    // As in Hive, ANALYZE runs the plan and keeps nothing that it writes.
    let analyze = options.iter().any(|option| option == "analyze");
    let place = planned.distribution.is_some().then(|| "On the cluster:".to_owned());
    let progress = if analyze {
        // A client takes a statement that runs with no columns for one with no result.
        context.output.columns(&[Column::new("explain", HiveType::String)])?;
        query::execute(context, planned, |_, _| Ok(()))?.1
    } else {
        planned.warning.iter().for_each(|warning| context.output.warning(warning));
        Progress::new(planned.roots)
    };
    let line = |(plan, depth): (&dyn ExecutionPlan, usize)| {
        let (mut line, done) = ("  ".repeat(depth) + &text_of(plan), progress.of(plan));
        if let Some(Operator::Scan(scan)) = OperatorExec::operator_of(plan) {
            line += &format!(", {} files skipped", scan.files_skipped + done.skipped_files);
        }
        let milliseconds = done.time.as_secs_f64() * 1e3;
        line.extend(analyze.then(|| format!(" ({} rows, {milliseconds:.1} ms{})", done.rows, memory(&done))));
        line
    };
    context.print_lines("explain", Vec::from_iter(place.into_iter().chain(progress.operators().map(line))))
}

fn memory(done: &Figures) -> String {
    let amounts = [(done.peak_bytes, "of memory"), (done.spilled_bytes, "spilled")].into_iter().filter(|it| it.0 > 0);
    amounts.map(|(bytes, what)| format!(", {} {what}", human_readable_size(bytes))).collect()
}
