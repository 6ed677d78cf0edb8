//! The one `ExecutionPlan` behind all of Skep's operators.

use std::any::Any;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::task::Poll;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{internal_datafusion_err, internal_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::StreamExt;
use hashbrown::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skep_storage::Strays;

use crate::batches::{self, Batches};
use crate::join::KeyFilter;
use crate::share::Shares;
use crate::{aggregate, checks, distinct, expand, gather, generate, join, scan, share, transform, window, write};

#[derive(Debug, Serialize, Deserialize)]
pub enum Operator {
    Scan(scan::Scan),
    /// The input's partitions, one after another.
    Gather,
    /// The first input's rows, or if it has none, the second's. Each has one partition.
    OrElse,
    /// Its input, in batches of at most so many rows. Like every operator here it yields after each, which
    /// DataFusion's sorts and loops never do while they have rows to give.
    Pause(usize),
    /// Its input, in batches that keep no more memory alive than they need, for an operator that holds them.
    Compact,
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

/// What the operators of one run of a plan have in common. It travels as an extension of the session's config.
pub struct Execution {
    pub strays: Arc<Strays>,
    /// A folder that ends with the statement.
    pub(crate) scratch: PathBuf,
    pub(crate) shares: Shares,
    /// The bytes that Skep's operators have written for want of memory.
    pub spilled: AtomicU64,
    /// By operator, what its tasks have in common, and how many have yet to start. None once the run is over.
    common: Mutex<Option<HashMap<usize, Arc<Common>>>>,
    filters: Mutex<HashMap<usize, Arc<KeyFilter>>>,
}

type Common = Mutex<Option<(Box<dyn Any + Send>, usize)>>;

impl Execution {
    pub fn new(scratch: PathBuf) -> Self {
        let (strays, shares, spilled, filters) = Default::default();
        Self { strays, scratch, shares, spilled, common: Mutex::new(Some(HashMap::new())), filters }
    }

    /// Gives each of an operator's `tasks` a clone of what the first one made.
    pub(crate) fn common<O, T: Clone + Send + 'static>(
        &self,
        operator: &O,
        tasks: usize,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let place =
            self.common.lock().as_mut().map(|all| all.entry(std::ptr::from_ref(operator).addr()).or_default().clone());
        let place = place.ok_or_else(|| internal_datafusion_err!("the run is over"))?;
        let mut place = place.lock();
        let (value, waiting) = match place.take() {
            Some(made) => made,
            None => (Box::new(make()?) as _, tasks),
        };
        let own =
            value.downcast_ref::<T>().cloned().ok_or_else(|| internal_datafusion_err!("two operators were mixed up"));
        *place = (waiting > 1).then(|| (value, waiting - 1));
        own
    }

    pub(crate) fn publish(&self, id: usize, filter: KeyFilter) {
        self.filters.lock().insert(id, Arc::new(filter));
    }

    pub(crate) fn filter(&self, id: usize) -> Option<Arc<KeyFilter>> {
        self.filters.lock().get(&id).cloned()
    }

    pub(crate) fn of(context: &TaskContext) -> Result<Arc<Self>> {
        context.session_config().get_extension().ok_or_else(|| internal_datafusion_err!("a task has no execution"))
    }

    /// Stops the work that no single task owns.
    pub fn close(&self) {
        self.shares.close();
        let common = self.common.lock().take();
        drop(common);
    }
}

#[derive(Debug)]
pub struct OperatorExec {
    pub(crate) operator: Arc<Operator>,
    inputs: Vec<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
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
            (Operator::Gather | Operator::Write(_), _) | (_, None) => 1,
            (Operator::Join(_), _) => {
                inputs.last().map_or(1, |probe| probe.properties().partitioning.partition_count())
            }
            (_, Some(input)) => input.properties().partitioning.partition_count(),
        };
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Both,
            Boundedness::Bounded,
        );
        Arc::new(Self { operator, inputs, properties: Arc::new(properties), metrics: ExecutionPlanMetricsSet::new() })
    }

    /// The size of the files that `plan` is to read, itself and not through its inputs.
    pub fn bytes_to_scan(plan: &dyn ExecutionPlan) -> u64 {
        match plan.downcast_ref::<Self>().map(|exec| &*exec.operator) {
            Some(Operator::Scan(scan)) => scan.bytes(),
            _ => 0,
        }
    }

    fn start(&self, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let (schema, tasks) = (self.schema(), self.properties.partitioning.partition_count());
        let open = |input: &Arc<dyn ExecutionPlan>| input.execute(partition, context.clone());
        match (&*self.operator, self.inputs.as_slice()) {
            (Operator::Scan(scan), []) => scan.start(
                partition,
                schema,
                &context,
                MetricBuilder::new(&self.metrics).counter("splits_skipped", partition),
            ),
            (Operator::Compact, [input]) => Ok(open(input)?.map(|rows| batches::compact(&rows?, 16 << 10)).boxed()),
            (Operator::Join(join), [build, probe]) => join.start([build, probe], partition, schema, context),
            (Operator::Aggregate(aggregate), [input]) => aggregate.start(open(input)?.boxed(), schema, context, tasks),
            (Operator::Gather, [input]) => gather::in_order(input, &context),
            (Operator::OrElse, [first, second]) => Ok(gather::or_else(open(first)?, open(second)?)),
            (Operator::Pause(rows), [input]) => Ok(batches::cut(open(input)?, *rows)),
            (Operator::Generate(generate), [input]) => Ok(generate.start(open(input)?, schema)),
            (Operator::Expand(expand), [input]) => Ok(expand.start(open(input)?, schema)),
            (Operator::MarkFirst(mark), [input]) => mark.start(open(input)?, schema, context, tasks),
            (Operator::Unique(unique), [input]) => unique.start(open(input)?),
            (Operator::Require(require), [input]) => Ok(require.start(open(input)?)),
            (Operator::Window(window), [input]) => {
                Ok(window.start(open(input)?.boxed(), input.schema(), schema, context, tasks))
            }
            (Operator::With, [input, shared @ ..]) => {
                Execution::of(&context)?.shares.define(shared);
                Ok(open(input)?.boxed())
            }
            (Operator::Share(share), []) => share.start(partition, schema, &context),
            (Operator::Transform(transform), [input]) => {
                Ok(transform.start(open(input)?, schema, Execution::of(&context)?.scratch.clone()))
            }
            (Operator::Write(write), [input]) => write.start(input, &context),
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
            Operator::Gather => "Gather",
            Operator::OrElse => "OrElse",
            Operator::Pause(_) => "Pause",
            Operator::Compact => "Compact",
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
        let mut due = false;
        let stream = futures::stream::poll_fn(move |task| {
            if std::mem::take(&mut due) {
                task.waker().wake_by_ref();
                return Poll::Pending;
            }
            let poll = metrics.record_poll(batches.poll_next_unpin(task));
            due = poll.is_ready();
            poll
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
