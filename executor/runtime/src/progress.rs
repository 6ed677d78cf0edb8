//! How far a plan has come: for EXPLAIN ANALYZE once it has ended, and for whoever watches while it runs.

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use hashbrown::{HashMap, HashSet};
use skep_operators::{Figures, Operator, OperatorExec};
use skep_schemas::api::{OperatorProgress, PlanProgress};

use crate::Usage;

/// A watcher gets no more of an operator's text, which can have a whole IN list.
const MOST_LETTERS: usize = 300;

#[derive(Clone, Default)]
pub struct Progress {
    pub roots: Vec<Arc<dyn ExecutionPlan>>,
    /// By each operator's address, what a cluster's tasks have reported of it.
    remote: HashMap<usize, Figures>,
}

fn address(plan: &dyn ExecutionPlan) -> usize {
    std::ptr::from_ref(plan).addr()
}

pub fn text_of(plan: &dyn ExecutionPlan) -> String {
    DisplayableExecutionPlan::new(plan).one_line().to_string().trim_end().to_owned()
}

impl Progress {
    pub fn new(roots: Vec<Arc<dyn ExecutionPlan>>) -> Self {
        Self { roots, remote: HashMap::new() }
    }

    pub fn add_remote(&mut self, plan: &dyn ExecutionPlan, figures: Figures) {
        *self.remote.entry(address(plan)).or_default() += figures;
    }

    pub fn forget_remote(&mut self) {
        self.remote.clear();
    }

    pub fn of(&self, plan: &dyn ExecutionPlan) -> Figures {
        self.remote.get(&address(plan)).copied().unwrap_or_else(|| Figures::of(plan))
    }

    /// Each operator and its depth, before its inputs. What several roots share comes once.
    pub fn operators(&self) -> impl Iterator<Item = (&dyn ExecutionPlan, usize)> {
        let (mut pending, mut seen) = (Vec::from_iter(self.roots.iter().rev().map(|root| (root, 0))), HashSet::new());
        std::iter::from_fn(move || {
            let (plan, depth) = std::iter::from_fn(|| pending.pop()).find(|it| seen.insert(address(&**it.0)))?;
            pending.extend(plan.children().into_iter().rev().map(|input| (input, depth + 1)));
            Some((&**plan, depth))
        })
    }

    /// The bytes that the scans have read or passed over, and all that they have to.
    pub fn scanned(&self) -> (u64, u64) {
        self.operators().fold((0, 0), |(done, all), (plan, _)| match OperatorExec::operator_of(plan) {
            Some(Operator::Scan(scan)) => (done + self.of(plan).scanned_bytes, all + scan.bytes()),
            _ => (done, all),
        })
    }
}

impl Usage {
    /// The part of its files that the running plan has read.
    pub fn share_read(&self) -> Option<f64> {
        let (done, all) = self.progress.lock().scanned();
        (all > 0).then(|| done as f64 / all as f64)
    }

    /// Empty unless a plan is running.
    pub fn plan(&self) -> PlanProgress {
        let progress = self.progress.lock().clone();
        let describe = |(plan, depth)| {
            let (text, Figures { rows, time, .. }) = (text_of(plan), progress.of(plan));
            OperatorProgress {
                depth,
                text: text.chars().take(MOST_LETTERS).collect(),
                rows,
                seconds: time.as_secs_f64(),
            }
        };
        PlanProgress { share_read: self.share_read(), operators: progress.operators().map(describe).collect() }
    }
}
