//! From logical plans to operators: chooses each join's build side, and where rows move between cores.
//!
//! Small inputs stay in one partition from end to end. That spares them all exchanges, and keeps their rows in the
//! order that Hive's single task would give.

mod aggregate;
mod flow;
mod join;
mod key_filters;
mod pipeline;
mod scan;
mod width;

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::context::ExecutionProps;
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::union::UnionExec;
use itertools::Itertools;
use skep_functions::TimeZone;
use skep_operators::sort::Direction;
use skep_operators::write::Written;
use skep_operators::{Condition, IntoSkep, Operator, OperatorExec, batch, checks, generate, share, window};
use skep_schemas::{Result, Settings};

use self::flow::{Flow, Positions, Spread};
pub use self::width::Width;
use crate::expressions::{name_of, names_in};
use crate::optimize::Forest;
use crate::plan::{Node, Plan, Slot, SortKey, Window, schema};

/// Fewer rows than this are not worth a second core.
const SMALL_ROWS: f64 = 50_000.0;

pub fn physical(expr: &Expr, schema: &SchemaRef) -> Result<Arc<dyn PhysicalExpr>> {
    compile(expr, &DFSchema::try_from(schema.clone()).skep()?)
}

fn compile(expr: &Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
    create_physical_expr(expr, schema, &ExecutionProps::new(), &Default::default()).skep()
}

/// For an operator whose columns are those of `schema`.
fn condition(expr: &Expr, schema: &Schema, positions: &Positions) -> Result<Condition> {
    let columns: Vec<usize> = names_in(expr).into_iter().map(|name| positions.get(name)).try_collect()?;
    let read = Arc::new(Schema::new(Vec::from_iter(
        columns.iter().map(|index| schema.field(*index).clone().with_nullable(true)),
    )));
    Ok(Condition { columns, test: (read.clone(), physical(expr, &read)?) })
}

pub struct Lowering<'a> {
    pub settings: &'a Settings,
    pub zone: TimeZone,
    pub width: Width,
    /// The shared plan that only the branches of a multi-insert read.
    pub paced: Option<usize>,
    pub shared: Vec<Source>,
    /// How many filters and tables the joins have been given to share.
    pub filters: usize,
}

pub struct Source {
    flow: Flow,
    readers: usize,
    started: usize,
}

impl Lowering<'_> {
    /// A physical plan for each root.
    pub fn forest(mut self, mut forest: Forest) -> Result<Vec<Arc<dyn ExecutionPlan>>> {
        for (readers, plan) in forest.readers().into_iter().zip(forest.shared) {
            let width = self.width.even_if_few(plan.rows);
            let flow = self.lower(if readers > 0 { plan } else { Plan::one_row() })?;
            // A UNION has the partitions of all its sides, which in a chain of shared plans would double at each step.
            let flow = if flow.partitions() > self.slack() * width { flow.spread_over(width)? } else { flow };
            self.shared.push(Source { flow, readers, started: 0 });
        }
        let root = |root| {
            let exec = self.lower(root)?.exec;
            if self.shared.iter().all(|source| source.readers == 0) {
                return Ok(exec);
            }
            let inputs = [exec.clone()].into_iter().chain(self.shared.iter().map(|source| source.flow.exec.clone()));
            Ok(OperatorExec::plan(Operator::With, inputs.collect(), exec.schema()))
        };
        forest.roots.into_iter().map(root).collect()
    }

    /// How many times too many partitions a plan may have. On a cluster, mending that takes another stage.
    fn slack(&self) -> usize {
        if self.width.is_cluster() { 8 } else { 2 }
    }

    /// Operators that give exactly `plan.slots`, in any order.
    fn lower(&mut self, plan: Plan) -> Result<Flow> {
        match plan.node {
            Node::Filter(_) | Node::Compute(_) => return self.pipeline(plan),
            Node::Join { .. } => return self.join(plan),
            Node::Aggregate { .. } => return self.aggregate(plan),
            Node::Expand { .. } => return self.sets_alone(plan),
            _ => {}
        }
        let runs = runs_for(&plan);
        let Plan { node, inputs, slots, rows: own_rows } = plan;
        let rows = inputs.first().map_or(0.0, |input| input.rows);
        let mut inputs: Vec<Flow> = inputs.into_iter().map(|input| self.lower(input)).try_collect()?;
        let flow = match node {
            Node::Scan(scan) => {
                self.scan(&scan, own_rows, [Vec::new(), Vec::new()], &slots.iter().map(Slot::name).collect())?
            }
            Node::Values { columns, rows } => {
                let (slots, columns): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
                let values = batch(&schema(&slots), columns, rows).skep()?;
                let exec = MemorySourceConfig::try_new_exec(&[vec![values]], schema(&slots), None).skep()?;
                Flow { exec, spread: Spread::InOrder }
            }
            Node::Shared { id, columns } => self.read_shared(id, columns)?,
            Node::Union { columns, or_else } => {
                // Many small sides are not worth a task each.
                let is_few = self.width.is_cluster() && self.width.of(own_rows) == 1;
                let in_turn = is_few && inputs.iter().all(|input| input.partitions() == 1);
                let operator = if or_else { Some(Operator::OrElse) } else { in_turn.then_some(Operator::Gather) };
                union(inputs, &columns, operator)?
            }
            // A cluster's results are read in the order of their tasks.
            Node::Return(columns) if self.width.is_cluster() => return inputs.remove(0).numbered(&columns),
            Node::Return(columns) => return inputs.remove(0).gather().numbered(&columns),
            Node::Write { write, columns, keys, order } => {
                let (keys, mut flow) = (&columns[columns.len() - keys..], inputs.remove(0));
                if write.is_apart {
                    flow = self.among_writers(flow, write.numbered.then_some(keys), rows)?;
                }
                let flow = self.arrange(flow, keys, &order, rows)?;
                let flow = flow.numbered(&columns)?.pause();
                let exec = OperatorExec::plan(Operator::Write(*write), vec![flow.exec], Written::schema());
                return Ok(Flow { exec, spread: Spread::Anyhow });
            }
            Node::Partial { keys, calls, groups } => aggregate::partial(inputs.remove(0), &keys, &calls, rows, groups)?,
            node => self.unary(node, inputs.remove(0), &slots, rows, &runs)?,
        };
        if flow.schema().fields().len() == slots.len() { Ok(flow) } else { flow.keep(&slots) }
    }

    fn unary(&mut self, node: Node, input: Flow, wanted: &[Slot], rows: f64, runs: &[Slot]) -> Result<Flow> {
        let positions = input.positions();
        let keep: Vec<usize> = wanted.iter().filter_map(|slot| positions.find(slot.name())).collect();
        let added: Vec<_> = node.made().iter().map(Slot::field).collect();
        Ok(match node {
            Node::Generate { list, outer, .. } => {
                let generate = generate::Generate { keep: keep.clone(), list: positions.get(list.name())?, outer };
                input.operator(Operator::Generate(generate), &keep, added)
            }
            Node::Window(Window { partition_by, order_by, calls, top }) => {
                let compared = order_by.iter().map(|(slot, _)| slot).chain(calls.iter().flat_map(|(_, _, used)| used));
                let input = input.with_one_nan(compared.map(Slot::name))?;
                let window = window::Window {
                    keep: keep.clone(),
                    // An exchange would break them up.
                    runs: positions.all(if input.is_grouped_by(&partition_by) { runs } else { &[] })?,
                    partition_by: positions.all(&partition_by)?,
                    order_by: order_by
                        .iter()
                        .map(|(slot, order)| Ok((positions.get(slot.name())?, *order)))
                        .collect::<Result<_>>()?,
                    top: top.and_then(|(rank, most)| Some((calls.iter().position(|(slot, ..)| *slot == rank)?, most))),
                    calls: calls
                        .into_iter()
                        .map(|(_, function, used)| Ok((function, positions.all(&used)?)))
                        .collect::<Result<_>>()?,
                };
                input.group_by(&partition_by, self.width.of(rows))?.operator(Operator::Window(window), &keep, added)
            }
            Node::Sort { keys, spread, .. }
                if self.width.is_cluster() && !spread.is_empty() && self.width.of(rows) > 1 =>
            {
                input.group_by(&spread, self.width.of(rows))?.sort_each(&keys, None)?.pause()
            }
            Node::Sort { keys, .. } if keys.is_empty() && !self.width.is_cluster() => input,
            Node::Sort { keys, fetch, .. } => input.sort(&keys, fetch)?.pause(),
            Node::Limit { skip, fetch } => {
                let each = Flow::new(LocalLimitExec::new(input.exec, skip.saturating_add(fetch)), input.spread);
                Flow::new(GlobalLimitExec::new(each.gather().exec, skip, Some(fetch)), Spread::InOrder)
            }
            Node::Unique { keys, message } => {
                let unique = checks::Unique { keys: positions.all(&keys)?, message };
                input.group_by(&keys, self.width.of(rows))?.pass(Operator::Unique(unique))
            }
            Node::Require { condition, message } => {
                input.pass(Operator::Require(checks::Require { condition: positions.get(condition.name())?, message }))
            }
            Node::Transform { script, arguments, is_reducer, .. } => {
                let input = if is_reducer && !self.width.is_cluster() { input.gather() } else { input };
                let flow = input.numbered(&arguments)?.operator(Operator::Transform(*script), &[], added);
                Flow { spread: Spread::InOrder, ..flow }
            }
            _ => return Err(skep_schemas::Error::internal("a plan has the wrong number of inputs")),
        })
    }

    fn read_shared(&mut self, id: usize, columns: Vec<(Slot, Slot)>) -> Result<Flow> {
        let source = &mut self.shared[id];
        let (slots, sources): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        let columns = source.flow.positions().all(&sources)?;
        let share = share::Share {
            id,
            reader: source.started,
            readers: source.readers,
            partitions: source.flow.partitions(),
            columns,
            paced: self.paced == Some(id),
        };
        source.started += 1;
        let exec = OperatorExec::plan(Operator::Share(share), Vec::new(), schema(&slots));
        Ok(Flow { exec, spread: if source.flow.spread == Spread::InOrder { Spread::InOrder } else { Spread::Anyhow } })
    }

    /// Where each task writes files of its own. A bucket's file must have one writer, and few rows need no more.
    fn among_writers(&self, input: Flow, numbered: Option<&[Slot]>, rows: f64) -> Result<Flow> {
        match (numbered, self.width.of(rows)) {
            (Some(_), _) | (_, 1) if input.partitions() == 1 => Ok(input),
            (_, 1) => Ok(input.gather()),
            (Some(keys), width) => input.group_by(keys, width),
            (None, width) if input.partitions() > self.slack() * width => input.spread_over(width),
            _ => Ok(input),
        }
    }

    /// For files whose rows have an order: brings each file's rows to one core, and sorts them there.
    fn arrange(&self, input: Flow, keys: &[Slot], order: &[SortKey], rows: f64) -> Result<Flow> {
        if order.is_empty() {
            return Ok(input);
        }
        let by_file: Vec<SortKey> =
            keys.iter().map(|key| (key.clone(), Direction::ASCENDING)).chain(order.iter().cloned()).collect();
        if keys.is_empty() {
            input.sort(order, None)
        } else {
            input.group_by(keys, self.width.of(rows))?.sort_each(&by_file, None)
        }
    }
}

/// Those keys of a window or an aggregate by which its rows come in runs, since a window below has left them so.
fn runs_for(plan: &Plan) -> Vec<Slot> {
    let (Node::Window(Window { partition_by: keys, .. }) | Node::Aggregate { keys, .. }) = &plan.node else {
        return Vec::new();
    };
    // Each key, and its name further down.
    let (mut below, mut sources) = (&plan.inputs[0], Vec::from_iter(keys.iter().map(|key| (key, key.name()))));
    while matches!(below.node, Node::Compute(_) | Node::Filter(_)) {
        if let Node::Compute(items) = &below.node {
            for (_, name) in &mut sources {
                *name = items
                    .iter()
                    .find(|(slot, _)| slot.name() == *name)
                    .and_then(|(_, expr)| name_of(expr))
                    .unwrap_or(name);
            }
        }
        below = &below.inputs[0];
    }
    let Node::Window(window) = &below.node else { return Vec::new() };
    // Runs are told apart by their bits, and a float has two zeros.
    let is_plain =
        |key: &Slot| !(key.data_type().is_floating() || key.data_type().is_nested() || key.data_type().is_null());
    let own =
        |key: &Slot| sources.iter().find(|(own, name)| *name == key.name() && is_plain(own)).map(|it| it.0.clone());
    window.partition_by.iter().map(own).collect::<Option<_>>().unwrap_or_default()
}

/// Side by side, unless `operator` makes one partition of them.
fn union(inputs: Vec<Flow>, columns: &[(Slot, Vec<Slot>)], operator: Option<Operator>) -> Result<Flow> {
    let rename = |(index, input): (usize, Flow)| {
        let flow = input.select(columns.iter().map(|(slot, sources)| (slot.name(), sources[index].name())))?;
        Ok(if operator.is_some() { flow.merge() } else { flow })
    };
    let inputs: Vec<Flow> = inputs.into_iter().enumerate().map(rename).collect::<Result<_>>()?;
    let in_order = inputs.iter().all(|input| input.partitions() == 1 || input.spread == Spread::InOrder);
    let inputs = inputs.into_iter().map(|input| input.exec).collect();
    let exec = match operator {
        Some(operator) => OperatorExec::plan(operator, inputs, schema(columns.iter().map(|(slot, _)| slot))),
        None => UnionExec::try_new(inputs).skep()?,
    };
    Ok(Flow { exec, spread: if in_order { Spread::InOrder } else { Spread::Anyhow } })
}
