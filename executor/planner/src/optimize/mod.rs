//! Rewrites a statement's plans into ones that give the same rows sooner.

mod columns;
mod estimates;
mod filters;
mod joins;
mod metadata;
mod partials;
mod sides;

use std::convert::Infallible;

use skep_schemas::{Result, Settings};
use skep_warehouse::Snapshot;

use self::estimates::Estimates;
use crate::plan::{Node, Plan};

/// The plans of one statement.
pub struct Forest {
    /// One for a query, and one for each destination of an insert.
    pub roots: Vec<Plan>,
    /// By id. One reads only those before it.
    pub shared: Vec<Plan>,
}

/// Smaller scans keep the order of their files whatever is done with the rows, as Hive's single task would.
const ORDERED_BYTES: u64 = 16 << 20;

/// Tells the large scans whose order of rows is lost anyway that they need not keep it.
fn free_order(plan: &mut Plan, is_lost: bool) {
    let is_lost = match &mut plan.node {
        Node::Scan(scan) => {
            scan.in_any_order = is_lost && scan.files().iter().map(|file| file.file.size).sum::<u64>() > ORDERED_BYTES;
            return;
        }
        Node::Aggregate { .. } | Node::Partial { .. } | Node::Join { .. } | Node::Write { .. } | Node::Sort { .. } => {
            true
        }
        Node::Window(window) => !window.partition_by.is_empty(),
        Node::Limit { .. } | Node::Transform { .. } => false,
        _ => is_lost,
    };
    plan.inputs.iter_mut().for_each(|input| free_order(input, is_lost));
}

impl Forest {
    pub fn optimize(&mut self, snapshot: &Snapshot, settings: &Settings) -> Result<()> {
        self.inline_single_readers();
        filters::push_down(self)?;
        columns::prune(self);
        let (mut estimates, mut hoisted) = (Estimates::default(), 0);
        for plan in self.shared.iter_mut().chain(&mut self.roots) {
            plan.each(&mut |plan| -> Result<()> {
                if let Node::Scan(scan) = &mut plan.node {
                    scan.resolve(snapshot, settings)?;
                }
                metadata::answer(plan);
                Ok(())
            })?;
            joins::reorder(plan, &mut estimates);
            plan.each(&mut |plan| partials::place(plan, &estimates))?;
            plan.each(&mut |plan| sides::hoist(plan, &estimates, &mut hoisted))?;
            estimates.finished.push(plan.rows);
        }
        columns::prune(self);
        self.roots.iter_mut().chain(&mut self.shared).for_each(|plan| free_order(plan, false));
        Ok(())
    }

    /// How many readers each shared plan has, not counting those in plans that nothing reads.
    pub fn readers(&mut self) -> Vec<usize> {
        let mut readers = vec![0; self.shared.len()];
        let count = |plan: &mut Plan, readers: &mut [usize]| {
            let Ok(()) = plan.each::<Infallible>(&mut |plan| {
                if let Node::Shared { id, .. } = plan.node {
                    readers[id] += 1;
                }
                Ok(())
            });
        };
        self.roots.iter_mut().for_each(|root| count(root, &mut readers));
        for (id, plan) in self.shared.iter_mut().enumerate().rev() {
            if readers[id] > 0 {
                count(plan, &mut readers);
            }
        }
        readers
    }

    /// Puts a shared plan that has one reader in that reader's place, and empties those that have none.
    fn inline_single_readers(&mut self) {
        let readers = self.readers();
        let inline = |plan: &mut Plan, shared: &mut [Plan]| {
            let Ok(()) = plan.each::<Infallible>(&mut |plan| {
                if let Node::Shared { id, columns } = &plan.node
                    && readers[*id] == 1
                {
                    let renamed = columns.iter().filter(|(slot, source)| slot != source);
                    let items = renamed.map(|(slot, source)| (slot.clone(), source.expr())).collect();
                    *plan = shared[*id].take().then(Node::Compute(items));
                }
                Ok(())
            });
        };
        for (id, &count) in readers.iter().enumerate() {
            let mut plan = self.shared[id].take();
            if count > 0 {
                inline(&mut plan, &mut self.shared);
                self.shared[id] = plan;
            }
        }
        self.roots.iter_mut().for_each(|root| inline(root, &mut self.shared));
    }
}
