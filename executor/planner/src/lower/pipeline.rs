//! A run of filters and computations, planned as a whole so that what they have in common is evaluated once.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, ident};
use datafusion::physical_plan::filter::FilterExecBuilder;
use datafusion::physical_plan::projection::ProjectionExec;
use hashbrown::{HashMap, HashSet};
use skep_operators::{IntoSkep, Operator};
use skep_schemas::Result;

use super::flow::{Flow, Spread};
use super::{Lowering, compile};
use crate::expressions::{all, name_of, names_in, substitute};
use crate::plan::{Node, Plan};

/// A batch may have about this many copies of constant lists' elements.
const REPEATED_ELEMENTS: usize = 1 << 17;

/// An expression, and the name of the column that it fills; with no name, it is a filter.
type Step = (Option<String>, Expr);

enum Stage {
    Compute(Vec<(String, Expr)>),
    Filter(Expr),
}

impl Lowering<'_> {
    pub(super) fn pipeline(&mut self, mut plan: Plan) -> Result<Flow> {
        let wanted = plan.slots.clone();
        let mut steps: Vec<Step> = Vec::new();
        loop {
            match &mut plan.node {
                Node::Filter(conditions) => steps.extend(all(conditions.drain(..)).map(|condition| (None, condition))),
                Node::Compute(items) => {
                    steps.extend(items.drain(..).rev().map(|(slot, expr)| (Some(slot.name().to_owned()), expr)));
                }
                _ => break,
            }
            plan = plan.inputs.remove(0);
        }
        steps.reverse();
        // A scan tests conditions itself: those that call no function, and then the others if they share no work.
        let (is_scan, mut tested) = (matches!(plan.node, Node::Scan(_)), [Vec::new(), Vec::new()]);
        if is_scan && let Some((None, first)) = steps.first() {
            let is_plain =
                |part: &Expr| part.exists(|part| Ok(matches!(part, Expr::ScalarFunction(_)))).is_ok_and(|found| !found);
            let others: Vec<Expr>;
            (tested[0], others) = split_conjunction_owned(first.clone()).into_iter().partition(is_plain);
            steps.splice(..1, all(others).map(|condition| (None, condition)));
        }
        let mut stages = stages(share_work(steps)?);
        if is_scan
            && let Some(Stage::Filter(first)) = stages.first()
            && !first.is_volatile()
        {
            tested[1] = split_conjunction_owned(first.clone());
            stages.remove(0);
        }

        // What is still needed after each stage, and before the first.
        let mut live = vec![wanted.iter().map(|slot| slot.name()).collect::<HashSet<&str>>()];
        for stage in stages.iter().rev() {
            let mut before = live[live.len() - 1].clone();
            match stage {
                Stage::Filter(condition) => before.extend(names_in(condition)),
                Stage::Compute(items) => before.extend(items.iter().flat_map(|(_, expr)| names_in(expr))),
            }
            live.push(before);
        }
        let mut flow = match &plan.node {
            Node::Scan(scan) => self.scan(scan, plan.rows, tested, &live[live.len() - 1])?,
            _ => self.lower(plan)?,
        };
        for (stage, live) in stages.iter().zip(live.iter().rev().skip(1)) {
            flow = run(flow, stage, live)?;
        }
        Ok(flow)
    }
}

fn run(input: Flow, stage: &Stage, live: &HashSet<&str>) -> Result<Flow> {
    let (schema, positions) = (input.schema(), input.positions());
    let kept = schema.fields().iter().map(|field| field.name()).filter(|name| live.contains(name.as_str()));
    let logical = DFSchema::try_from(schema.clone()).skep()?;
    match stage {
        Stage::Filter(condition) => {
            let filter = FilterExecBuilder::new(compile(condition, &logical)?, input.exec);
            let filter =
                filter.apply_projection(Some(kept.filter_map(|name| positions.find(name)).collect())).skep()?;
            Ok(Flow::new(filter.build().skep()?, input.spread))
        }
        Stage::Compute(items) => {
            let mut input = shorten(input, items);
            if let Spread::Hashed(names) = &mut input.spread {
                for name in names.iter_mut().filter(|name| !live.contains(name.as_str())) {
                    let is_alias =
                        |(new, expr): &&(String, Expr)| live.contains(new.as_str()) && name_of(expr) == Some(name);
                    *name = items.iter().find(is_alias).map_or(&*name, |(new, _)| new).clone();
                }
            }
            let kept = kept.map(|name| Ok((positions.column(name)?, name.clone())));
            let items = items.iter().filter(|(name, _)| live.contains(name.as_str())).map(|(name, expr)| {
                let value = name_of(expr).map_or_else(|| compile(expr, &logical), |source| positions.column(source));
                Ok((value?, name.clone()))
            });
            let columns: Vec<(Arc<_>, String)> = kept.chain(items).collect::<Result<_>>()?;
            Ok(Flow::new(ProjectionExec::try_new(columns, input.exec).skep()?, input.spread))
        }
    }
}

/// Each row gets a copy of a constant list. A full batch of a long one would hold a core and memory past any budget.
fn shorten(input: Flow, items: &[(String, Expr)]) -> Flow {
    let elements = items.iter().map(|(_, expr)| match expr {
        Expr::Literal(ScalarValue::List(list), _) => list.values().len(),
        _ => 0,
    });
    match REPEATED_ELEMENTS.checked_div(elements.sum()) {
        Some(rows) if rows < skep_storage::BATCH_ROWS => input.pass(Operator::Pause(rows.max(1))),
        _ => input,
    }
}

/// Puts each computation in the earliest stage, since the last filter, that has what it reads.
fn stages(steps: Vec<Step>) -> Vec<Stage> {
    let (mut stages, mut first, mut ready) = (Vec::new(), 0, HashMap::<String, usize>::new());
    for (name, expr) in steps {
        let Some(name) = name else {
            stages.push(Stage::Filter(expr));
            first = stages.len();
            continue;
        };
        let stage = names_in(&expr).iter().filter_map(|name| ready.get(*name).copied()).fold(first, usize::max);
        ready.insert(name.clone(), stage + 1);
        match stages.get_mut(stage) {
            Some(Stage::Compute(items)) => items.push((name, expr)),
            _ => stages.push(Stage::Compute(vec![(name, expr)])),
        }
    }
    stages
}

/// Gives a step of its own to each part that several expressions have, calls on one JSON document among them.
fn share_work(steps: Vec<Step>) -> Result<Vec<Step>> {
    let (names, mut exprs): (Vec<_>, Vec<_>) = steps.into_iter().unzip();
    // Other names for a column would hide that two calls read the same one.
    let mut aliases = HashMap::new();
    for (name, expr) in names.iter().zip(&mut exprs) {
        if !aliases.is_empty() {
            *expr = substitute(std::mem::take(expr), &aliases)?;
        }
        aliases.extend(name.as_deref().filter(|_| name_of(expr).is_some()).map(|name| (name, expr.clone())));
    }
    drop(aliases);
    let exprs = skep_functions::fuse(exprs)?;

    let mut uses: HashMap<&Expr, usize> = HashMap::new();
    for expr in &exprs {
        let count = |part| {
            if !matches!(part, &Expr::ScalarFunction(_) | &Expr::Case(_)) {
                return Ok(TreeNodeRecursion::Continue);
            }
            let uses = uses.entry(part).or_default();
            *uses += 1;
            Ok(if *uses > 1 { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
        };
        expr.apply(count).skep()?;
    }
    let repeated = uses.into_iter().filter(|(part, uses)| *uses > 1 && !part.is_volatile());
    let mut sharing = Sharing { repeated: repeated.map(|(part, _)| (part.clone(), None)).collect(), steps: Vec::new() };
    for (name, expr) in names.into_iter().zip(exprs) {
        let expr = if sharing.repeated.is_empty() { expr } else { sharing.rewrite(expr, true).skep()? };
        sharing.steps.push((name, expr));
    }
    Ok(sharing.steps)
}

struct Sharing {
    /// Each repeated part, and its column once it has one.
    repeated: HashMap<Expr, Option<String>>,
    steps: Vec<Step>,
}

impl Sharing {
    /// A part gets its column only where it is evaluated for all rows anyway: a CASE may be guarding it.
    fn rewrite(&mut self, expr: Expr, always: bool) -> datafusion::error::Result<Expr> {
        let original = match self.repeated.get(&expr) {
            Some(Some(name)) => return Ok(ident(name)),
            Some(None) if always => Some(expr.clone()),
            _ => None,
        };
        // The first operand of CASE, AND and OR is never skipped.
        let (guards, mut first) = (expr.short_circuits(), true);
        let rewritten = expr.map_children(|child| {
            let always = always && (std::mem::take(&mut first) || !guards);
            self.rewrite(child, always).map(Transformed::yes)
        });
        let rewritten = rewritten?.data;
        let Some(original) = original else { return Ok(rewritten) };
        let name = format!("shared@{}", self.steps.len());
        self.steps.push((Some(name.clone()), rewritten));
        self.repeated.insert(original, Some(name.clone()));
        Ok(ident(name))
    }
}
