//! Running a query.

use arrow::array::RecordBatch;
use skep_hiveql::ast::Query;
use skep_planner::Planned;
use skep_schemas::{Column, Result, settings};
use skep_warehouse::Scratch;

use crate::context::Context;
use crate::progress::Progress;
use crate::{Output, spans};

pub fn plan(context: &Context, query: &Query, qualified: bool) -> Result<(Vec<Column>, Planned)> {
    let mut planner = context.planner();
    let rows = planner.bind_result(query)?;
    Ok((rows.columns(qualified), planner.select(rows)?))
}

pub fn run(context: &mut Context, query: &Query) -> Result<()> {
    let (columns, planned) = plan(context, query, context.session.settings.get(&settings::UNIQUE_COLUMN_NAMES))?;
    context.session.warehouse.doubt().inspect(|doubt| context.output.warning(doubt));
    context.output.columns(&columns)?;
    context.snapshot.reads().iter().try_for_each(|read| context.output.source(read.table))?;
    execute(context, planned, |batch, output| output.rows(&batch)).map(drop)
}

/// Runs plans in the session's queue. The files that they write last as long as the folder that this gives.
pub fn execute(
    context: &mut Context,
    planned: Planned,
    mut take: impl FnMut(RecordBatch, &mut dyn Output) -> Result<()>,
) -> Result<(Scratch, Progress)> {
    let mut scratch = context.session.warehouse.staging()?;
    if context.is_checking() {
        return Ok((scratch, Progress::new(planned.roots)));
    }
    let (engine, session, request, output) = (context.engine, &*context.session, context.request, &mut *context.output);
    spans::step("plan", context.planning_since);
    let (progress, warnings) = engine.run(planned, session, request, &mut scratch, |batch| take(batch, output))?;
    context.planning_since = std::time::SystemTime::now();
    warnings.iter().for_each(|warning| context.output.warning(warning));
    Ok((scratch, progress))
}
