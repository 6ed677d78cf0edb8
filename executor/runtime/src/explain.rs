//! EXPLAIN: the operators that would run, and with ANALYZE, what each did.

use datafusion::physical_plan::display::DisplayableExecutionPlan;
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
    let display = if analyze { DisplayableExecutionPlan::with_metrics } else { DisplayableExecutionPlan::new };
    let text: String = roots.iter().map(|root| display(root.as_ref()).indent(false).to_string()).collect();
    context.print_lines("explain", text.lines().map(str::to_owned))
}
