//! Running a query.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::physical_plan::ExecutionPlan;
use skep_hiveql::ast::Query;
use skep_planner::Planned;
use skep_schemas::{Column, Result, settings};
use skep_warehouse::Scratch;

use crate::context::Context;
use crate::{Output, spans};

pub fn plan(context: &Context, query: &Query, qualified: bool) -> Result<(Vec<Column>, Planned)> {
    let mut planner = context.planner();
    let rows = planner.bind_result(query)?;
    Ok((rows.columns(qualified), planner.select(rows)?))
}

pub fn run(context: &mut Context, query: &Query) -> Result<()> {
    let (columns, planned) = plan(context, query, context.session.settings.get(&settings::UNIQUE_COLUMN_NAMES))?;
    context.output.columns(&columns)?;
    context.snapshot.reads().iter().try_for_each(|read| context.output.source(read.table))?;
    execute(context, planned.roots, |batch, output| output.rows(&batch)).map(drop)
}

/// Runs plans in the session's queue. The files that they write last as long as the folder that this gives.
pub fn execute(
    context: &mut Context,
    roots: Vec<Arc<dyn ExecutionPlan>>,
    mut take: impl FnMut(RecordBatch, &mut dyn Output) -> Result<()>,
) -> Result<Scratch> {
    let scratch = context.session.warehouse.staging()?;
    if context.is_checking() {
        return Ok(scratch);
    }
    let (engine, session, request, output) = (context.engine, &*context.session, context.request, &mut *context.output);
    spans::step("plan", context.planning_since);
    let warnings = engine.run(roots, session, request, scratch.path(), |batch| take(batch, output))?;
    context.planning_since = std::time::SystemTime::now();
    warnings.iter().for_each(|warning| context.output.warning(warning));
    Ok(scratch)
}
