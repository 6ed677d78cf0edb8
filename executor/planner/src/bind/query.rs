//! Queries: their CTEs, and set operations.

use std::cell::Cell;
use std::rc::Rc;

use datafusion::common::JoinType;
use skep_functions::Typed;
use skep_hiveql::ast::{self, Ident, Query, QueryBody, SetKind, SetOperator};
use skep_operators::window::Function;
use skep_schemas::{Error, HiveType, Result};

use super::scope::{Names, Scope};
use super::{Computed, Output, Planner, Rows, check_chain};
use crate::expressions::null_safe_equal;
use crate::plan::{Node, Plan, Slot, Window, unique};

pub(super) struct Cte {
    definition: Rc<ast::Cte>,
    state: State,
}

enum State {
    /// Bound anew for each use.
    Cheap,
    Binding,
    Shared(usize, Vec<Output>),
}

impl Planner<'_> {
    pub(super) fn query(&mut self, query: &Query, outer: Option<&Scope>) -> Result<Rows> {
        self.with(&query.with, |planner| match &query.body {
            QueryBody::Select(select) => {
                let (plan, names) = match &select.from {
                    Some(from) => planner.relation(from, outer)?,
                    None => (Plan::one_row(), Names::default()),
                };
                planner.select_from(select, &query.arrangement, plan, Scope::new(&names, outer))
            }
            QueryBody::Set(first, rest) => {
                let rows = planner.set_operations(first, rest, outer)?;
                planner.arrange_outputs(rows, &query.arrangement)
            }
            QueryBody::Values(rows) => {
                let rows = planner.values(rows, None)?;
                planner.arrange_outputs(rows, &query.arrangement)
            }
        })
    }

    /// Runs `bind` with `ctes` in scope.
    pub(super) fn with<T>(&mut self, ctes: &[ast::Cte], bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut seen = hashbrown::HashSet::new();
        if let Some(twice) = ctes.iter().find(|cte| !seen.insert(&cte.name.name)) {
            return Err(Error::invalid(format!("WITH defines {} twice", twice.name.name)).at(twice.name.span));
        }
        let before = self.ctes.len();
        self.ctes.extend(ctes.iter().map(|cte| Cte { definition: Rc::new(cte.clone()), state: State::Cheap }));
        let bound = bind(self);
        self.ctes.truncate(before);
        bound
    }

    /// The rows of the CTE of this name. One that does more than read and filter is run once for all its uses.
    pub(super) fn cte(&mut self, name: &Ident) -> Result<Option<Rows>> {
        // Inside its own definition, a CTE's name means whatever it would mean without the CTE.
        let visible = |cte: &Cte| cte.definition.name.name == name.name && !matches!(cte.state, State::Binding);
        let Some(index) = self.ctes.iter().rposition(visible) else { return Ok(None) };
        let (id, mut outputs) = match &self.ctes[index].state {
            State::Shared(id, outputs) => (*id, outputs.clone()),
            _ => {
                let definition = self.ctes[index].definition.clone();
                self.ctes[index].state = State::Binding;
                let rows = self.expand(|planner| planner.query(&definition.query, None));
                self.ctes[index].state = State::Cheap;
                let mut rows = rows?;
                if !is_worth_sharing(&rows.plan) {
                    return Ok(Some(rows));
                }
                let id = self.share(&mut rows.plan);
                self.ctes[index].state = State::Shared(id, rows.outputs.clone());
                (id, rows.outputs)
            }
        };
        let (plan, slots) = self.reader(id, &outputs.iter().map(|output| output.slot.clone()).collect::<Vec<_>>());
        outputs.iter_mut().zip(slots).for_each(|(output, slot)| output.slot = slot);
        Ok(Some(Rows::new(plan, outputs)))
    }

    fn set_operations(&mut self, first: &Query, rest: &[(SetOperator, Query)], outer: Option<&Scope>) -> Result<Rows> {
        let mut left = self.query(first, outer)?;
        // A run of one kind of UNION is one operation.
        let runs = rest.chunk_by(|a, b| a.0 == b.0 && a.0.kind == SetKind::Union);
        check_chain(runs.clone().count(), "set operations, where a run of one kind of UNION counts once,")?;
        for run in runs {
            let (operator, span) = (run[0].0, run[0].1.span);
            let mut sides = vec![left];
            for (_, query) in run {
                let side = self.query(query, outer)?;
                let counts = (sides[0].outputs.len(), side.outputs.len());
                if counts.0 != counts.1 {
                    let message = format!("the sides of a set operation have {} and {} columns", counts.0, counts.1);
                    return Err(Error::invalid(message).at(query.span));
                }
                sides.push(side);
            }
            self.unify(&mut sides).map_err(|error| error.at(span))?;
            left = match operator.kind {
                SetKind::Union => self.union(sides),
                SetKind::Intersect => self.compare_sets(sides, JoinType::LeftSemi, operator.all),
                SetKind::Except => self.compare_sets(sides, JoinType::LeftAnti, operator.all),
            };
            if !operator.all {
                left.plan = left.plan.take().distinct(&left.slots());
            }
        }
        Ok(left)
    }

    /// Converts each column of all sides to one type.
    pub(super) fn unify(&mut self, sides: &mut [Rows]) -> Result<()> {
        let mut types: Vec<HiveType> = sides[0].outputs.iter().map(|output| output.slot.ty().clone()).collect();
        for side in &sides[1..] {
            for (ty, output) in types.iter_mut().zip(&side.outputs) {
                *ty = common_type(ty, output.slot.ty(), &output.name)?;
            }
        }
        for side in sides {
            let mut computed = Computed::default();
            for (output, ty) in side.outputs.iter_mut().zip(&types) {
                let value = skep_functions::assign(output.slot.typed(), ty, self.call)?;
                output.slot = computed.slot(&mut self.slots, &output.name, value);
            }
            computed.apply(&mut side.plan);
        }
        Ok(())
    }

    /// UNION ALL of sides with equal types.
    pub(super) fn union(&mut self, sides: Vec<Rows>) -> Rows {
        let first = sides[0].outputs.iter();
        let outputs: Vec<Output> =
            first.map(|output| Output { slot: self.slots.like(&output.slot), ..output.clone() }).collect();
        let sources = |index: usize| sides.iter().map(|side| side.outputs[index].slot.clone()).collect();
        let columns = outputs.iter().enumerate().map(|(index, output)| (output.slot.clone(), sources(index))).collect();
        let inputs = sides.into_iter().map(|side| side.plan).collect();
        Rows::new(Plan::new(Node::Union { columns, or_else: false }, inputs), outputs)
    }

    /// INTERSECT or EXCEPT. With ALL, the copies of a row are numbered, and so become different rows.
    fn compare_sets(&mut self, mut sides: Vec<Rows>, kind: JoinType, all: bool) -> Rows {
        let mut keys: Vec<Vec<Slot>> = sides.iter().map(Rows::slots).collect();
        for (side, keys) in sides.iter_mut().zip(&mut keys).filter(|_| all) {
            let copy = self.slots.fresh("copy", HiveType::Int);
            let calls = vec![(copy.clone(), Function::RowNumber, Vec::new())];
            side.plan.push(Node::Window(Window { partition_by: unique(keys), order_by: Vec::new(), calls, top: None }));
            keys.push(copy);
        }
        let pairs = keys[0].iter().zip(&keys[1]).filter(|(left, _)| *left.ty() != HiveType::Void);
        let conditions = pairs.map(|(left, right)| null_safe_equal(left.expr(), right.expr())).collect();
        let (left, right) = (sides.remove(0), sides.remove(0));
        Rows::new(left.plan.join(kind, right.plan, conditions), left.outputs)
    }
}

/// Reading and filtering a few tables again is cheaper than keeping their rows.
fn is_worth_sharing(plan: &Plan) -> bool {
    const FEW_TABLES: usize = 8;
    let tables = Cell::new(0);
    plan.any(&|plan| {
        tables.set(tables.get() + usize::from(plan.inputs.is_empty()));
        tables.get() > FEW_TABLES
            || matches!(plan.node, Node::Join { .. } | Node::Aggregate { .. } | Node::Window(_) | Node::Shared { .. })
    })
}

pub(super) fn common_type(left: &HiveType, right: &HiveType, column: &str) -> Result<HiveType> {
    skep_functions::common_type_for_union(left, right).ok_or_else(|| {
        Error::invalid(format!("the column {column} is {left} in some rows and {right} in others"))
            .hint("cast one of them")
    })
}

/// The names by which ORDER BY knows the selected columns.
pub(super) fn selected(outputs: &[Output]) -> Names {
    Names::of_values(outputs.iter().map(|output| -> (&str, Typed) { (&output.name, output.slot.typed()) }))
}
