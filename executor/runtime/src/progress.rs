//! How far a plan has come: for EXPLAIN ANALYZE once it has ended, and for whoever watches while it runs.

use std::sync::Arc;
use std::time::Duration;

use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use skep_operators::OperatorExec;
use skep_schemas::api::{OperatorProgress, PlanProgress};

use crate::Usage;

/// A watcher gets no more of an operator's text, which can have a whole IN list.
const MOST_LETTERS: usize = 300;

/// Each operator and its depth, before its inputs. What several roots share comes once.
pub(crate) fn operators(roots: &[Arc<dyn ExecutionPlan>]) -> impl Iterator<Item = (&dyn ExecutionPlan, usize)> {
    let (mut pending, mut seen) = (Vec::from_iter(roots.iter().rev().map(|root| (root, 0))), hashbrown::HashSet::new());
    std::iter::from_fn(move || {
        let (plan, depth) =
            std::iter::from_fn(|| pending.pop()).find(|it| seen.insert(Arc::as_ptr(it.0).cast::<()>()))?;
        pending.extend(plan.children().into_iter().rev().map(|input| (input, depth + 1)));
        Some((&**plan, depth))
    })
}

pub(crate) fn of_operator(plan: &dyn ExecutionPlan, depth: usize) -> OperatorProgress {
    let (metrics, own) = (plan.metrics().unwrap_or_default(), plan.downcast_ref::<OperatorExec>());
    let exchange = metrics.sum_by_name("repartition_time").map(|time| time.as_usize());
    let counted = Duration::from_nanos(metrics.elapsed_compute().into_iter().chain(exchange).sum::<usize>() as u64);
    OperatorProgress {
        depth,
        text: DisplayableExecutionPlan::new(plan).one_line().to_string().trim_end().to_owned(),
        rows: metrics.output_rows().unwrap_or(0) as u64,
        seconds: own.map_or(counted, |own| own.gauge.time()).as_secs_f64(),
    }
}

/// The bytes that the scans have read or passed over, and all that they have to.
pub(crate) fn scanned(roots: &[Arc<dyn ExecutionPlan>]) -> (u64, u64) {
    let scans = operators(roots).filter_map(|(plan, _)| plan.downcast_ref::<OperatorExec>()?.scanned());
    scans.fold((0, 0), |(done, all), scan| (done + scan.0, all + scan.1))
}

impl Usage {
    /// The part of its files that the running plan has read.
    pub fn share_read(&self) -> Option<f64> {
        let (done, all) = scanned(&self.roots.lock());
        (all > 0).then(|| done as f64 / all as f64)
    }

    /// Empty unless a plan is running.
    pub fn plan(&self) -> PlanProgress {
        let roots = self.roots.lock().clone();
        let cut = |it: OperatorProgress| OperatorProgress { text: it.text.chars().take(MOST_LETTERS).collect(), ..it };
        let operators = operators(&roots).map(|(plan, depth)| cut(of_operator(plan, depth))).collect();
        PlanProgress { share_read: self.share_read(), operators }
    }
}
