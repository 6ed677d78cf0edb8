//! Resolves a statement's names against a snapshot, and builds its logical plan.

mod aggregate;
mod arrange;
mod call;
mod correlate;
mod expression;
mod generate;
mod history;
mod insert;
mod modify;
mod query;
mod relation;
mod scope;
mod select;
mod subquery;
mod table;
mod transform;
mod values;
mod walk;
mod window;

use std::path::PathBuf;
use std::sync::Arc;

use datafusion::logical_expr::Expr;
use datafusion::physical_plan::ExecutionPlan;
use hashbrown::HashMap;
use itertools::Itertools;
use skep_functions::{CallContext, Typed};
use skep_hiveql::{MAX_NESTING, ast};
use skep_schemas::catalog::{BucketingVersion, Location};
use skep_schemas::partition::DEFAULT_PARTITION;
use skep_schemas::{Column, Error, HiveType, Result, Settings, Table, settings};
use skep_warehouse::{DataFile, Snapshot};

pub use history::arrays_of;
pub use insert::{Destination, Target};
pub use modify::Modification;

use self::query::Cte;
use self::scope::{Names, Scope};
use crate::Definitions;
use crate::expressions::name_of;
use crate::lower::{Lowering, Width};
use crate::optimize::Forest;
use crate::placement::{Cluster, Distribution, Placement};
use crate::plan::{Node, Plan, Slot, Slots};

/// How deep views, CTEs and macros may refer to one another.
const MAX_EXPANSION_DEPTH: usize = 200;
/// How many times they may be expanded in one statement, which would otherwise double with each level.
const MAX_EXPANSIONS: usize = 10_000;

/// Plans one statement.
pub struct Planner<'a> {
    snapshot: &'a Snapshot,
    /// Set while a table or view is bound AS OF.
    past: Option<Snapshot>,
    /// Set within another user's view: the present, with that user's rights.
    lent: Option<Snapshot>,
    settings: &'a Settings,
    definitions: &'a Definitions,
    call: &'a CallContext,
    /// Where unqualified table names are looked up; inside a view, not the session's.
    database: String,
    slots: Slots,
    shared: Vec<Plan>,
    /// The shared plan that is the FROM of a multi-insert.
    paced: Option<usize>,
    ctes: Vec<Cte>,
    depth: usize,
    expansions: usize,
    /// That of the first table read, which Hive also uses for DISTRIBUTE BY.
    bucketing: Option<BucketingVersion>,
    loose_files: Option<(Arc<Table>, Vec<DataFile>)>,
    runs_programs: bool,
    /// Whether a DISTRIBUTE BY has been bound.
    has_distributed: bool,
    /// Those that `in_file` reads.
    opened_files: Vec<PathBuf>,
    cluster: Option<&'a dyn Cluster>,
}

/// A bound query.
#[derive(Clone)]
pub struct Rows {
    plan: Plan,
    outputs: Vec<Output>,
    /// The reducer that each row goes to, and how many there are.
    reducer: Option<(Slot, u32)>,
}

#[derive(Clone)]
struct Output {
    name: String,
    /// Set if the column comes from a `*`.
    table: Option<String>,
    slot: Slot,
}

impl Rows {
    fn new(plan: Plan, outputs: Vec<Output>) -> Self {
        Self { plan, outputs, reducer: None }
    }

    fn slots(&self) -> Vec<Slot> {
        self.outputs.iter().map(|output| output.slot.clone()).collect()
    }

    /// With `qualified`, the columns of a `*` are named `table.column`, as in Hive's result headers.
    pub fn columns(&self, qualified: bool) -> Vec<Column> {
        let name = |output: &Output| match &output.table {
            Some(table) if qualified => format!("{table}.{}", output.name),
            _ => output.name.clone(),
        };
        self.outputs.iter().map(|output| Column::new(name(output), output.slot.ty().clone())).collect()
    }
}

pub struct Planned {
    /// One for a query, and one for each destination of an insert. Each has one partition, unless it is distributed.
    pub roots: Vec<Arc<dyn ExecutionPlan>>,
    /// Whether running it has effects that a second run would repeat.
    pub runs_programs: bool,
    /// Set if it is to run on the cluster.
    pub distribution: Option<Distribution>,
    pub warning: Option<String>,
}

/// Gives expressions slots, with one `Compute` for them all.
#[derive(Default)]
struct Computed {
    items: Vec<(Slot, Expr)>,
    known: HashMap<Expr, Slot>,
}

impl Computed {
    fn slot(&mut self, slots: &mut Slots, label: &str, value: Typed) -> Slot {
        let slot = self
            .known(slots, &value.expr)
            .unwrap_or_else(|| self.add(slots.fresh(label, value.ty.clone()), value.expr));
        if *slot.ty() == value.ty { slot } else { Slot::named(slot.name(), value.ty) }
    }

    /// For a value that has no Hive type.
    fn raw(&mut self, slots: &mut Slots, label: &str, expr: Expr) -> Result<Slot> {
        match self.known(slots, &expr) {
            Some(slot) => Ok(slot),
            None => Ok(self.add(slots.raw(label, slots.type_of(&expr)?), expr)),
        }
    }

    fn known(&self, slots: &Slots, expr: &Expr) -> Option<Slot> {
        name_of(expr).map_or_else(|| self.known.get(expr), |name| slots.get(name)).cloned()
    }

    fn add(&mut self, slot: Slot, expr: Expr) -> Slot {
        if !expr.is_volatile() {
            self.known.insert(expr.clone(), slot.clone());
        }
        self.items.push((slot.clone(), expr));
        slot
    }

    fn apply(&mut self, plan: &mut Plan) {
        plan.push(Node::Compute(std::mem::take(&mut self.items)));
    }
}

impl<'a> Planner<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        settings: &'a Settings,
        definitions: &'a Definitions,
        call: &'a CallContext,
    ) -> Self {
        Self {
            snapshot,
            past: None,
            lent: None,
            settings,
            definitions,
            call,
            database: call.database.clone(),
            slots: Slots::default(),
            shared: Vec::new(),
            paced: None,
            ctes: Vec::new(),
            depth: 0,
            expansions: 0,

            bucketing: None,
            loose_files: None,
            runs_programs: false,
            has_distributed: false,
            opened_files: Vec::new(),
            cluster: None,
        }
    }

    pub fn with_cluster(self, cluster: &'a dyn Cluster) -> Self {
        Self { cluster: Some(cluster), ..self }
    }

    /// Makes `table`'s name stand for exactly `files`, which need not be in any table yet.
    pub fn reading(self, loose_files: Option<(Arc<Table>, Vec<DataFile>)>) -> Self {
        Self { loose_files, ..self }
    }

    pub fn bind(&mut self, query: &ast::Query) -> Result<Rows> {
        self.query(query, None)
    }

    /// Binds a query whose rows go to the client, where Hive shows a constant decimal without its padding.
    pub fn bind_result(&mut self, query: &ast::Query) -> Result<Rows> {
        let mut rows = self.bind(query)?;
        let mut computed = Computed::default();
        for output in rows.outputs.iter_mut().filter(|output| matches!(output.slot.ty(), HiveType::Decimal(..))) {
            if let Some(constant) = rows.plan.constant(&output.slot) {
                let value = Typed::new(constant.clone(), output.slot.ty().clone()).trimmed();
                output.slot = computed.slot(&mut self.slots, &output.name, value);
            }
        }
        computed.apply(&mut rows.plan);
        Ok(rows)
    }

    pub fn columns_of(&mut self, query: &ast::Query) -> Result<Vec<Column>> {
        Ok(self.bind(query)?.columns(false))
    }

    /// The plan that gives a query's rows.
    pub fn select(self, rows: Rows) -> Result<Planned> {
        let slots = rows.slots();
        self.finish(vec![rows.plan.then(Node::Return(slots))], Vec::new())
    }

    fn finish(self, roots: Vec<Plan>, remote: Vec<Option<Location>>) -> Result<Planned> {
        let (mut forest, settings) = (Forest { roots, shared: self.shared }, self.settings);
        forest.optimize(self.snapshot, settings)?;
        let (width, distribution, warning) = match forest.place(self.cluster, settings, &remote)? {
            Placement::Here(warning) => (Width::cores(), None, warning),
            Placement::Cluster { needs_home, is_repeatable } => {
                let added = self.definitions.files().filter(|_| self.runs_programs).cloned();
                let files = added.chain(self.opened_files).unique().collect();
                (Width::tasks(settings), Some(Distribution { remote, files, needs_home, is_repeatable }), None)
            }
        };
        let (zone, paced) = (self.call.zone, self.paced);
        let roots = Lowering { settings, zone, width, paced, shared: Vec::new(), filters: 0 }.forest(forest)?;
        Ok(Planned { roots, runs_programs: self.runs_programs, distribution, warning })
    }

    pub fn constant(&mut self, expr: &ast::Expr) -> Result<Typed> {
        let value = self.over_columns(expr, &[])?;
        value.constant().ok_or_else(|| Error::invalid("a constant is needed here").at(expr.span))?;
        Ok(value)
    }

    /// The text under which the catalog keeps a constant as a value of a partition key.
    pub fn partition_value(&mut self, expr: &ast::Expr, key: &Column) -> Result<String> {
        let value = self.constant(expr)?;
        if value.constant_text() == Some("") {
            let error = Error::invalid(format!("the value of the partition key {} is empty", key.name));
            return Err(error.hint("check that its variable is set").at(expr.span));
        } else if value.ty == HiveType::Void || value.constant_text() == Some(DEFAULT_PARTITION) {
            return Ok(DEFAULT_PARTITION.to_owned());
        }
        let ty = if self.settings.get(&settings::CHECK_PARTITION_VALUES) { &key.ty } else { &HiveType::String };
        let value = skep_functions::cast(value, ty, self.call).map_err(|error| error.at(expr.span))?;
        let text = value.constant().map(|constant| skep_functions::scalar_to_text(constant, ty)).transpose()?;
        let misfit =
            || Error::invalid(format!("this is no value for the partition key {} of type {}", key.name, key.ty));
        text.flatten().ok_or_else(|| misfit().at(expr.span))
    }

    /// Types the text of a DEFAULT or CHECK constraint.
    pub fn check_expression(&mut self, text: &str, columns: &[Column]) -> Result<Typed> {
        let bound = skep_hiveql::parse_expression(text).and_then(|expr| self.over_columns(&expr, columns));
        bound.map_err(|error| within(error, &format!("the expression {text}")))
    }

    /// Types an expression that may read `columns`, and nothing else.
    pub fn over_columns(&mut self, expr: &ast::Expr, columns: &[Column]) -> Result<Typed> {
        let values =
            columns.iter().map(|column| (&*column.name, self.slots.fresh(&column.name, column.ty.clone()).typed()));
        let names = Names::of_values(values.collect::<Vec<_>>());
        self.plain(expr, &names)
    }

    /// Binds an expression in which no subquery may stand.
    fn plain(&mut self, expr: &ast::Expr, names: &Names) -> Result<Typed> {
        walk::refuse_subqueries(expr)?;
        self.expr(expr, Scope::new(names, None), &mut Plan::one_row())
    }

    /// The present, with the rights that hold where binding has come to.
    fn catalog(&self) -> &Snapshot {
        self.lent.as_ref().unwrap_or(self.snapshot)
    }

    fn apply(&self, name: &str, arguments: Vec<Typed>) -> Result<Typed> {
        skep_functions::call(name, arguments, self.call)
    }

    /// Gives `value` a slot in `plan`.
    fn materialize(&mut self, plan: &mut Plan, label: &str, value: Typed) -> Slot {
        let mut computed = Computed::default();
        let slot = computed.slot(&mut self.slots, label, value);
        computed.apply(plan);
        slot
    }

    /// Runs `bind` one level deeper in a view, a CTE or a macro.
    fn expand<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expansions += 1;
        if self.depth == MAX_EXPANSION_DEPTH {
            let message = format!("views, CTEs and macros build on one another more than {MAX_EXPANSION_DEPTH} deep");
            return Err(Error::limit(message).hint("if they do not form a circle, store one of them as a table"));
        } else if self.expansions > MAX_EXPANSIONS {
            return Err(Error::limit(format!(
                "the statement uses views, CTEs and macros more than {MAX_EXPANSIONS} times"
            )));
        }
        self.depth += 1;
        let bound = bind(self);
        self.depth -= 1;
        bound
    }

    /// Makes `plan` a shared one, and leaves a reader of it in its place.
    fn share(&mut self, plan: &mut Plan) -> usize {
        let (id, columns) = (self.shared.len(), plan.slots.iter().map(|slot| (slot.clone(), slot.clone())).collect());
        self.shared.push(std::mem::replace(plan, Plan::new(Node::Shared { id, columns }, Vec::new())));
        id
    }

    /// Another reader of a shared plan, with new slots for `sources`.
    fn reader(&mut self, id: usize, sources: &[Slot]) -> (Plan, Vec<Slot>) {
        let columns: Vec<_> = sources.iter().map(|source| (self.slots.like(source), source.clone())).collect();
        let slots = columns.iter().map(|(slot, _)| slot.clone()).collect();
        (Plan::new(Node::Shared { id, columns }, Vec::new()), slots)
    }
}

/// Each step of a chain of joins or set operations lies one level deeper in the plan.
fn check_chain(steps: usize, what: &str) -> Result<()> {
    if steps > MAX_NESTING {
        Err(Error::limit(format!("a query can chain {MAX_NESTING} {what} at most")))
    } else {
        Ok(())
    }
}

/// An error in stored text, whose spans mean nothing in the statement.
fn within(mut error: Error, place: &str) -> Error {
    if error.span.take().is_some() && error.kind != skep_schemas::ErrorKind::Limit {
        error.message = format!("in {place}: {}", error.message);
    }
    error
}
