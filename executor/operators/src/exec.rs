//! The one `ExecutionPlan` behind all of Skep's operators.

use std::fmt;
use std::sync::Arc;

use std::task::Poll;

use arrow::datatypes::SchemaRef;
use datafusion::common::internal_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::StreamExt;
use serde::{Deserialize, Serialize};

use crate::batches::{self, Batches};
use crate::task::{Gauge, Task};
use crate::{
    Execution, aggregate, checks, distinct, expand, gather, generate, input, join, scan, share, sort, transform,
    window, write,
};

#[derive(Debug, Serialize, Deserialize)]
pub enum Operator {
    Scan(scan::Scan),
    Input(input::Input),
    /// The inputs' partitions, one after another.
    Gather,
    /// The first input's rows, or if it has none, the second's. Each has one partition.
    OrElse,
    /// Its input, in batches of at most so many rows. Like every operator here it yields after each, which
    /// DataFusion's own never do while they have rows to give.
    Pause(usize),
    Sort(sort::Sort),
    Join(join::Join),
    Aggregate(aggregate::Aggregate),
    Generate(generate::Generate),
    Expand(expand::Expand),
    MarkFirst(distinct::MarkFirst),
    Unique(checks::Unique),
    Require(checks::Require),
    Window(window::Window),
    /// The first input's rows. The others are the plans that its `Share` operators read, by id.
    With,
    Share(share::Share),
    Transform(transform::Transform),
    Write(write::Write),
}

#[derive(Debug)]
pub struct OperatorExec {
    pub(crate) operator: Arc<Operator>,
    inputs: Vec<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    pub(crate) gauge: Arc<Gauge>,
}

pub(crate) fn partitions_of(plan: &Arc<dyn ExecutionPlan>) -> usize {
    plan.properties().partitioning.partition_count()
}

impl OperatorExec {
    pub fn plan(
        operator: impl Into<Arc<Operator>>,
        inputs: Vec<Arc<dyn ExecutionPlan>>,
        schema: SchemaRef,
    ) -> Arc<dyn ExecutionPlan> {
        let operator = operator.into();
        let partitions = match (&*operator, inputs.first()) {
            (Operator::Scan(scan), _) => scan.tasks.len(),
            (Operator::Share(share), _) => share.partitions,
            (Operator::Input(input), _) => input.partitions.len(),
            (Operator::Gather | Operator::Write(write::Write { is_apart: false, .. }), _) | (_, None) => 1,
            (Operator::Join(_), _) => inputs.last().map_or(1, partitions_of),
            (_, Some(input)) => partitions_of(input),
        };
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Both,
            Boundedness::Bounded,
        );
        Arc::new(Self {
            operator,
            inputs,
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
            gauge: Arc::default(),
        })
    }

    pub fn operator_of(plan: &dyn ExecutionPlan) -> Option<&Operator> {
        plan.downcast_ref::<Self>().map(|exec| &*exec.operator)
    }

    fn start(&self, number: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let (schema, count) = (self.schema(), self.properties.partitioning.partition_count());
        let task = Task { execution: Execution::of(&context)?, context, gauge: self.gauge.clone(), number, count };
        let open = |input: &Arc<dyn ExecutionPlan>| task.open(input, number);
        match (&*self.operator, self.inputs.as_slice()) {
            (Operator::Scan(scan), []) => scan.start(schema, task),
            (Operator::Sort(sort), [input]) => Ok(sort.start(open(input)?.boxed(), schema, task)),
            (Operator::Join(join), [build, probe]) => join.start([build, probe], schema, task),
            (Operator::Aggregate(aggregate), [input]) => aggregate.start(open(input)?.boxed(), schema, task),
            (Operator::Input(input), []) => input.start(schema, &task),
            (Operator::Gather, inputs) => gather::in_order(inputs, &task.context),
            (Operator::OrElse, [first, second]) => Ok(gather::or_else(open(first)?, open(second)?)),
            (Operator::Pause(rows), [input]) => Ok(batches::cut(open(input)?, *rows)),
            (Operator::Generate(generate), [input]) => Ok(generate.start(open(input)?, schema)),
            (Operator::Expand(expand), [input]) => expand.start(open(input)?, schema),
            (Operator::MarkFirst(mark), [input]) => mark.start(open(input)?, schema, task),
            (Operator::Unique(unique), [input]) => unique.start(open(input)?),
            (Operator::Require(require), [input]) => Ok(require.start(open(input)?)),
            (Operator::Window(window), [input]) => Ok(window.start(open(input)?, schema, task)),
            (Operator::With, [input, shared @ ..]) => {
                task.execution.shares.define(shared);
                Ok(open(input)?.boxed())
            }
            (Operator::Share(share), []) => share.start(schema, &task),
            (Operator::Transform(transform), [input]) => {
                Ok(transform.start(open(input)?, schema, task.execution.scratch.clone()))
            }
            (Operator::Write(write), [input]) => write.start(input, &task),
            _ => internal_err!("{} has the wrong number of inputs", self.name()),
        }
    }
}

impl DisplayAs for OperatorExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())?;
        match &*self.operator {
            Operator::Scan(scan) => write!(f, ": {scan}"),
            Operator::Join(join) => write!(f, ": {}", join.describe(&self.inputs)),
            Operator::Aggregate(aggregate) => write!(f, ": {aggregate}"),
            Operator::Share(share) => write!(f, ": shared plan {}", share.id + 1),
            _ => Ok(()),
        }
    }
}

impl ExecutionPlan for OperatorExec {
    fn name(&self) -> &str {
        match *self.operator {
            Operator::Scan(_) => "Scan",
            Operator::Input(_) => "Input",
            Operator::Gather => "Gather",
            Operator::OrElse => "OrElse",
            Operator::Pause(_) => "Pause",
            Operator::Sort(_) => "Sort",
            Operator::Join(_) => "Join",
            Operator::Aggregate(_) => "Aggregate",
            Operator::Generate(_) => "Generate",
            Operator::Expand(_) => "Expand",
            Operator::MarkFirst(_) => "MarkFirst",
            Operator::Unique(_) => "Unique",
            Operator::Require(_) => "Require",
            Operator::Window(_) => "Window",
            Operator::With => "With",
            Operator::Share(_) => "Share",
            Operator::Transform(_) => "Transform",
            Operator::Write(_) => "Write",
        }
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.inputs.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::plan(self.operator.clone(), inputs, self.schema()))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let mut batches = self.start(partition, context)?;
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        // The task yields after each batch: that is when it passes its queue's gate, and notices a cancellation.
        let (mut due, gauge) = (false, self.gauge.clone());
        let stream = futures::stream::poll_fn(move |task| {
            if std::mem::take(&mut due) {
                task.waker().wake_by_ref();
                return Poll::Pending;
            }
            let poll = metrics.record_poll(gauge.count(1, || batches.poll_next_unpin(task)));
            due = poll.is_ready();
            poll
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
