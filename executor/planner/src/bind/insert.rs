//! Inserts: from a query's columns to a table's, and from rows to files.

use std::sync::Arc;

use hashbrown::HashMap;
use skep_functions::Typed;
use skep_hiveql::ast::{Insert, QueryBody};
use skep_operators::scan::key_value;
use skep_operators::sort::Direction;
use skep_operators::write::Write;
use skep_schemas::catalog::{ConstraintRule, Location};
use skep_schemas::{Column, Error, HiveType, Result, Table, settings};
use skep_storage::Layout;

use super::scope::{Name, Names, Scope};
use super::{Computed, Planned, Planner, Rows, within};
use crate::expressions::substitute;
use crate::plan::{Node, Plan, Slot, SortKey};

/// The table that an insert fills.
#[derive(Clone)]
pub struct Target {
    pub table: Arc<Table>,
    /// For each partition key, its value, or none if the rows give it.
    pub partition: Vec<Option<String>>,
    /// The columns that the query's stand for, in order.
    pub fed: Vec<Column>,
}

impl Target {
    /// A target whose query gives every stored column and then the dynamic keys.
    pub fn new(table: Arc<Table>, partition: Vec<Option<String>>) -> Self {
        let mut target = Self { table, partition, fed: Vec::new() };
        target.fed = target.table.storage.columns.iter().chain(target.dynamic()).cloned().collect();
        target
    }

    pub fn dynamic(&self) -> impl Iterator<Item = &Column> {
        self.table.partition_keys.iter().zip(&self.partition).filter(|(_, value)| value.is_none()).map(|(key, _)| key)
    }
}

/// Where the rows of a query go. With no target, that is a directory.
pub struct Destination {
    pub rows: Rows,
    pub layout: Layout,
    pub target: Option<Target>,
    /// The directory, or the table's, if that is on HDFS or S3.
    pub remote: Option<Location>,
}

impl Destination {
    /// How many files each partition gets, if their numbers mean something.
    pub fn numbered_files(&self) -> Option<u32> {
        let buckets = self.target.as_ref().and_then(|target| target.table.storage.buckets.as_ref());
        buckets.map(|buckets| buckets.count).or(self.rows.reducer.as_ref().map(|(_, count)| *count))
    }
}

impl Planner<'_> {
    /// The rows of each branch. The leading FROM of a multi-insert is read once for them all.
    pub fn branches(&mut self, insert: &Insert, targets: &[Option<Target>]) -> Result<Vec<Rows>> {
        self.with(&insert.with, |planner| {
            let mut source = insert.source.as_ref().map(|source| planner.relation(source, None)).transpose()?;
            let shared = source.as_mut().map(|(plan, _)| (plan.slots.clone(), planner.share(plan)));
            planner.paced = shared.as_ref().map(|(_, id)| *id);
            let mut bound = Vec::new();
            for (branch, target) in insert.branches.iter().zip(targets) {
                let query = &branch.query;
                bound.push(match (&query.body, source.as_ref().zip(shared.as_ref())) {
                    (QueryBody::Select(select), Some(((_, names), (slots, id)))) if select.from.is_none() => {
                        let (mut plan, mut names) = planner.read_source(*id, slots, names)?;
                        for view in &branch.lateral_views {
                            planner.lateral_view(view, &mut plan, &mut names)?;
                        }
                        planner.select_from(select, &query.arrangement, plan, Scope::new(&names, None))?
                    }
                    (QueryBody::Values(rows), _) => {
                        planner.values(rows, target.as_ref().map(|target| (&*target.table, &target.fed[..])))?
                    }
                    _ => planner.query(query, None)?,
                });
            }
            Ok(bound)
        })
    }

    fn read_source(&mut self, id: usize, sources: &[Slot], names: &Names) -> Result<(Plan, Names)> {
        let (plan, slots) = self.reader(id, sources);
        let own = sources.iter().map(Slot::name).zip(slots.iter().map(Slot::expr)).collect();
        let mut renamed = Names::default();
        for name in names.columns() {
            let value = Typed::new(substitute(name.value.expr.clone(), &own)?, name.value.ty.clone());
            renamed.push(Name { value, ..name.clone() });
        }
        Ok((plan, renamed))
    }

    /// The plans that write each destination's files.
    pub fn write(mut self, destinations: Vec<Destination>) -> Result<Planned> {
        let remote = destinations.iter().map(|destination| destination.remote.clone()).collect();
        let roots = destinations.into_iter().enumerate().map(|(index, destination)| self.root(index, destination));
        let roots = roots.collect::<Result<_>>()?;
        self.finish(roots, remote)
    }

    fn root(&mut self, index: usize, Destination { mut rows, layout, target, .. }: Destination) -> Result<Plan> {
        let mut computed = Computed::default();
        let (mut columns, mut dynamic, mut order) = (Vec::new(), Vec::new(), Vec::new());
        let mut number = rows.reducer.as_ref().map(|(reducer, _)| reducer.clone());
        match &target {
            None => {
                for (output, column) in rows.outputs.iter().zip(layout.columns()) {
                    let value = skep_functions::assign(output.slot.typed(), &column.ty, self.call)?;
                    columns.push(computed.slot(&mut self.slots, &column.name, value));
                }
                computed.apply(&mut rows.plan);
            }
            Some(target) => {
                let row = self.row(&mut rows, target)?;
                self.enforce(&target.table, &row, &mut rows.plan)?;
                let slot =
                    |name: &String| row.iter().find(|(column, _)| column.name == *name).map(|(_, slot)| slot.clone());
                columns.extend(row.iter().take(target.table.storage.columns.len()).map(|(_, slot)| slot.clone()));
                columns.extend(target.dynamic().filter_map(|key| slot(&key.name)));
                dynamic.extend(target.dynamic().map(|key| key.ty.clone()));
                if let Some(buckets) = &target.table.storage.buckets {
                    let keys = buckets.columns.iter().filter_map(slot).map(|key| key.typed()).collect();
                    let bucket = skep_functions::bucket(keys, target.table.bucketing_version(), buckets.count)?;
                    number = Some(self.materialize(&mut rows.plan, "bucket", bucket));
                    let key = |key: &skep_schemas::catalog::SortColumn| -> Option<SortKey> {
                        Some((slot(&key.name)?, Direction { ascending: key.ascending, nulls_first: key.ascending }))
                    };
                    order.extend(buckets.sorted_by.iter().filter_map(key));
                }
            }
        }
        let (keys, numbered) = (dynamic.len() + usize::from(number.is_some()), number.is_some());
        columns.extend(number);
        let max_partitions = usize::try_from(self.settings.get(&settings::MAX_DYNAMIC_PARTITIONS)).unwrap_or(0);
        let write = Box::new(Write { destination: index, layout, dynamic, numbered, max_partitions, is_apart: false });
        Ok(rows.plan.then(Node::Write { write, columns, keys, order }))
    }

    /// A slot for each column of the table, partition keys included.
    fn row<'t>(&mut self, rows: &mut Rows, target: &'t Target) -> Result<Vec<(&'t Column, Slot)>> {
        let (table, counts) = (&*target.table, (target.fed.len(), rows.outputs.len()));
        if counts.0 != counts.1 {
            let error = Error::invalid(format!(
                "{} takes {} columns here, but the query gives {}",
                table.name, counts.0, counts.1
            ));
            return Err(if target.dynamic().count() > 0 {
                error.hint("the dynamic partition keys come last")
            } else {
                error
            });
        }
        let given: HashMap<&str, &Slot> =
            target.fed.iter().zip(&rows.outputs).map(|(column, output)| (&*column.name, &output.slot)).collect();
        let fixed = std::iter::repeat_n(&None, table.storage.columns.len()).chain(&target.partition);
        let (mut computed, mut row) = (Computed::default(), Vec::new());
        for (column, fixed) in table.columns().zip(fixed) {
            let value = match (fixed, given.get(&*column.name)) {
                (Some(text), _) => Typed::literal(key_value(text, &column.ty)?, column.ty.clone()),
                (None, Some(slot)) => slot.typed(),
                (None, None) => self.default_value(table, column)?,
            };
            let value = skep_functions::assign(value, &column.ty, self.call).map_err(|mut error| {
                error.message = format!("in the column {} of {}: {}", column.name, table.name, error.message);
                error
            })?;
            row.push((column, computed.slot(&mut self.slots, &column.name, value)));
        }
        computed.apply(&mut rows.plan);
        Ok(row)
    }

    pub(super) fn default_value(&mut self, table: &Table, column: &Column) -> Result<Typed> {
        let mut own =
            table.constraints.iter().filter(|constraint| constraint.enabled && constraint.columns == [&*column.name]);
        let text = own.find_map(|constraint| match &constraint.rule {
            ConstraintRule::Default(text) => Some(text),
            _ => None,
        });
        text.map_or_else(|| Typed::null_of(&column.ty), |text| self.check_expression(text, &[]))
    }

    /// NOT NULL and CHECK.
    fn enforce(&mut self, table: &Table, row: &[(&Column, Slot)], plan: &mut Plan) -> Result<()> {
        let mut enabled = table.constraints.iter().filter(|constraint| constraint.enabled).peekable();
        if enabled.peek().is_none() {
            return Ok(());
        }
        let names = Names::of_values(row.iter().map(|(column, slot)| (&*column.name, slot.typed())));
        for constraint in enabled {
            let (condition, rule) = match &constraint.rule {
                ConstraintRule::NotNull => {
                    let columns = row.iter().filter(|(column, _)| constraint.columns.contains(&column.name));
                    let condition = crate::expressions::all(columns.map(|(_, slot)| slot.expr().is_not_null()));
                    (condition, format!("NOT NULL on {}", constraint.columns.join(", ")))
                }
                ConstraintRule::Check(text) => {
                    let bound = skep_hiveql::parse_expression(text).and_then(|check| self.plain(&check, &names));
                    let rule = format!("CHECK ({text})");
                    (Some(skep_functions::to_condition(bound.map_err(|error| within(error, &rule))?)?), rule)
                }
                _ => continue,
            };
            if let Some(condition) = condition {
                let condition = self.materialize(plan, "holds", Typed::new(condition, HiveType::Boolean));
                plan.push(Node::Require {
                    condition,
                    message: format!("a row breaks the constraint {rule} of {}", table.name),
                });
            }
        }
        Ok(())
    }
}
