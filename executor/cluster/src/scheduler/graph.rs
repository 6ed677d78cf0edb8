//! A job as Ballista sees it: stages with their numbers of tasks, and which reads which.
//!
//! The tasks' plans stay out of it, so the server never decodes one. Each task reports one location, by which Ballista
//! knows what is lost with an executor.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use ballista_core::JobId;
use ballista_core::execution_plans::{ShuffleWriter, ShuffleWriterExec, UnresolvedShuffleExec};
use ballista_core::serde::protobuf::task_status::Status;
use ballista_scheduler::planner::DistributedPlanner;
use ballista_scheduler::state::execution_graph::ExecutionGraphBox;
use ballista_scheduler::state::execution_stage::ExecutionStage;
use datafusion::config::ConfigOptions;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};
use skep_operators::{Operator, OperatorExec};

use super::board::{Run, Stored};
use crate::messages::{Block, Job, Outputs};
use crate::shuffle::is_one_file;

pub struct Outline<'a>(pub &'a Job);

fn no_columns() -> SchemaRef {
    Arc::new(Schema::empty())
}

pub fn nothing(partitions: usize) -> Arc<dyn ExecutionPlan> {
    Arc::new(EmptyExec::new(no_columns()).with_partitions(partitions))
}

impl DistributedPlanner for Outline<'_> {
    fn plan_query_stages<'a>(
        &'a mut self,
        id: &'a JobId,
        _: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> ballista_core::error::Result<Vec<Arc<dyn ShuffleWriter>>> {
        let read = |stage| {
            Arc::new(UnresolvedShuffleExec::new(stage, no_columns(), Partitioning::UnknownPartitioning(1))) as _
        };
        let stages = self.0.stages.iter().enumerate().map(|(number, stage)| {
            let inputs = [nothing(stage.tasks.len())].into_iter().chain(stage.inputs().into_iter().map(read));
            let plan = OperatorExec::plan(Operator::With, inputs.collect(), no_columns());
            Ok(Arc::new(ShuffleWriterExec::try_new(id.clone(), number, plan, String::new())?) as _)
        });
        stages.collect()
    }
}

/// Where a stage that has succeeded has these partitions.
///
/// Ballista's own list for the reading stage is no guide: when a stage is rolled back, the outputs of its first round stay
/// in that list beside those of the second.
pub fn outputs(graph: &ExecutionGraphBox, run: &Run, (stage, partitions): (usize, Range<usize>)) -> Option<Outputs> {
    let ExecutionStage::Successful(done) = graph.stages().get(&stage)? else { return None };
    let width = run.job.stages[stage].hash.as_ref().map(|(_, width)| *width);
    let (is_dealt, shares_file) = (width.is_some(), width.is_some_and(is_one_file));
    let tasks = if is_dealt { 0..done.partitions } else { partitions.clone() };
    let (mut files, mut blocks) = (vec![None; tasks.len()], Vec::new());
    for info in &done.task_infos {
        if let (Status::Successful(success), &[task]) = (&info.task_status, &info.global_input_partition_ids[..])
            && tasks.contains(&task)
        {
            files[task - tasks.start] = Some(run.stored.get(&success.partitions.first()?.file_id?)?);
        }
    }
    for (task, file) in tasks.zip(files) {
        let Stored { holder, number, blocks: places } = file?;
        let block = |partition, bytes| Block { holder: *holder, number: *number, partition, bytes, shares_file };
        if is_dealt {
            let places = partitions.clone().zip(places.get(partitions.clone())?).filter(|(_, bytes)| !bytes.is_empty());
            blocks.extend(places.map(|(partition, bytes)| block(partition, Some(bytes.clone()))));
        } else {
            blocks.push(block(task, None));
        }
    }
    Some(Outputs { stage, partitions, blocks })
}
