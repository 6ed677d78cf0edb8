//! Cuts a plan into stages wherever rows pass from one partition to another, and each stage into tasks.
//!
//! A task is a plan of its own with one partition. It has only its own pieces of each scan, and an [`Input`] in place of
//! each earlier stage:
//!
//! ```text
//! Aggregate: last              stage 2, task 3:   Aggregate: last
//!   Repartition: by hash                            Input: partition 3 of stage 1
//!     Aggregate: first         stage 1, task 5:   Aggregate: first, dealt out by hash
//!       Scan: 8 tasks                               Scan: the pieces of its sixth task
//! ```

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use datafusion::common::{internal_datafusion_err, internal_err};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning, replace_children_if_necessary};
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::exec::partitions_of;
use crate::input::Input;
use crate::join::Meeting;
use crate::{Operator, OperatorExec, encode};

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Stage {
    pub tasks: Vec<TaskPlan>,
    /// The columns by which its rows are dealt out, and into how many partitions. With none, each task gives one.
    pub hash: Option<(Vec<usize>, usize)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TaskPlan {
    /// For [`crate::decode`].
    pub bytes: Vec<u8>,
    /// The earlier stages that it reads, each with some of its partitions.
    pub reads: Vec<(usize, Range<usize>)>,
}

impl Stage {
    pub fn inputs(&self) -> BTreeSet<usize> {
        self.tasks.iter().flat_map(|task| &task.reads).map(|(stage, _)| *stage).collect()
    }
}

/// For each operator of a task, before its inputs: the one of the whole plan that it is a part of.
pub type Originals = Vec<Option<Plan>>;

#[derive(Default)]
pub struct Cut {
    /// Each reads only those before it.
    pub stages: Vec<Stage>,
    /// By stage and task.
    pub originals: Vec<Vec<Originals>>,
    /// What is left to run at home: for each root, a plan that reads its last stage.
    pub roots: Vec<Plan>,
    /// Those last stages.
    pub results: Vec<usize>,
}

/// Executors are to reach remote files as they would those of `home`.
pub fn cut(roots: &[Plan], home: &Path) -> Result<Cut> {
    let mut cutter = Cutter { home, cut: Cut::default(), shared: Vec::new(), known: HashMap::new() };
    for mut root in roots {
        if let Some(Operator::With) = OperatorExec::operator_of(&**root) {
            cutter.shared = root.children()[1..].to_vec();
            root = root.children()[0];
        }
        let stays = matches!(OperatorExec::operator_of(&**root), Some(Operator::Write(write)) if !write.is_apart);
        let sent = if stays { root.children()[0] } else { root };
        let stage = cutter.stage(sent, None)?;
        // A file that is written here gets its rows from all cores, and each task's rows stay together.
        let width = if stays { std::thread::available_parallelism()?.get().min(partitions_of(sent)) } else { 1 };
        let rows = input(stage, (0..width).map(|part| share(partitions_of(sent), part, width)).collect(), sent);
        cutter.cut.roots.push(if stays { replace_children_if_necessary(root.clone(), vec![rows])? } else { rows });
        cutter.cut.results.push(stage);
    }
    Ok(cutter.cut)
}

struct Cutter<'a> {
    home: &'a Path,
    cut: Cut,
    shared: Vec<&'a Plan>,
    /// The stage that runs each plan, by the plan's address and whether its rows are dealt out.
    known: HashMap<(usize, bool), usize>,
}

/// A task that is being cut out.
#[derive(Default)]
struct Slice {
    reads: Vec<(usize, Range<usize>)>,
    originals: Originals,
}

/// The `part`th of `parts` runs, of about equal length, of `all` partitions.
fn share(all: usize, part: usize, parts: usize) -> Range<usize> {
    all * part / parts..all * (part + 1) / parts
}

fn input(stage: usize, partitions: Vec<Range<usize>>, stored: &Plan) -> Plan {
    let input =
        Input { stage, partitions, stored: stored.schema(), columns: (0..stored.schema().fields().len()).collect() };
    OperatorExec::plan(Operator::Input(input), Vec::new(), stored.schema())
}

impl Slice {
    fn read(&mut self, stage: usize, partitions: Range<usize>, stored: &Plan, original: Option<&Plan>) -> Plan {
        self.reads.push((stage, partitions.clone()));
        self.originals.push(original.cloned());
        input(stage, vec![partitions], stored)
    }
}

impl Cutter<'_> {
    fn stage(&mut self, plan: &Plan, hash: Option<(Vec<usize>, usize)>) -> Result<usize> {
        let key = (Arc::as_ptr(plan).addr(), hash.is_some());
        if let Some(stage) = self.known.get(&key) {
            return Ok(*stage);
        }
        let (mut tasks, mut originals) = (Vec::new(), Vec::new());
        for partition in 0..partitions_of(plan) {
            let mut slice = Slice::default();
            let bytes = encode(self.slice(plan, partition, &mut slice)?)?;
            tasks.push(TaskPlan { bytes, reads: slice.reads });
            originals.push(slice.originals);
        }
        self.cut.stages.push(Stage { tasks, hash });
        self.cut.originals.push(originals);
        Ok(*self.known.entry(key).or_insert(self.cut.stages.len() - 1))
    }

    /// A plan with one partition, which gives the rows of that one of `plan`.
    fn slice(&mut self, plan: &Plan, mut partition: usize, slice: &mut Slice) -> Result<Plan> {
        let inputs = plan.children();
        if let Some(exchange) = plan.downcast_ref::<RepartitionExec>() {
            let (hash, partitions) = match exchange.partitioning() {
                Partitioning::Hash(keys, width) => {
                    let keys = keys.iter().map(|key| key.downcast_ref().map(Column::index)).collect::<Option<_>>();
                    let keys =
                        keys.ok_or_else(|| internal_datafusion_err!("an exchange has a key that is no column"))?;
                    (Some((keys, *width)), partition..partition + 1)
                }
                other => (None, share(partitions_of(inputs[0]), partition, other.partition_count())),
            };
            return Ok(slice.read(self.stage(inputs[0], hash)?, partitions, inputs[0], Some(plan)));
        }
        if plan.is::<UnionExec>() {
            for input in inputs {
                match partition.checked_sub(partitions_of(input)) {
                    Some(later) => partition = later,
                    None => return self.slice(input, partition, slice),
                }
            }
            return internal_err!("a union has no such partition");
        }
        slice.originals.push(Some(plan.clone()));
        let operator = OperatorExec::operator_of(&**plan);
        let leaf = |operator| Ok(OperatorExec::plan(operator, Vec::new(), plan.schema()));
        let wholes = match operator {
            Some(Operator::Scan(scan)) => return leaf(Operator::Scan(scan.only(partition, self.home))),
            Some(Operator::Share(share)) => {
                let (source, partitions) = (self.shared[share.id], partition..partition + 1);
                let (stage, columns) = (self.stage(source, None)?, share.columns.clone());
                slice.reads.push((stage, partitions.clone()));
                return leaf(Operator::Input(Input {
                    stage,
                    partitions: vec![partitions],
                    stored: source.schema(),
                    columns,
                }));
            }
            Some(Operator::Gather) => inputs.len(),
            Some(Operator::Join(join)) => usize::from(join.meeting != Meeting::Dealt),
            _ => usize::from(plan.is::<CoalescePartitionsExec>() || plan.is::<NestedLoopJoinExec>()),
        };
        let mut sliced = Vec::new();
        for (index, below) in inputs.into_iter().enumerate() {
            let count = partitions_of(below);
            sliced.push(if plan.is::<SortPreservingMergeExec>() {
                let stage = self.stage(below, None)?;
                slice.reads.push((stage, 0..count));
                slice.originals.push(None);
                input(stage, (0..count).map(|run| run..run + 1).collect(), below)
            } else if index < wholes && count * partitions_of(plan) > 1 {
                slice.read(self.stage(below, None)?, 0..count, below, None)
            } else {
                self.slice(below, partition, slice)?
            });
        }
        replace_children_if_necessary(plan.clone(), sliced)
    }
}
