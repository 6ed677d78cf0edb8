//! A physical plan under construction, and how its rows are spread over cores.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, ident, lit, when};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};
use hashbrown::HashMap;
use itertools::Itertools;
use skep_operators::sort::Sort;
use skep_operators::{IntoSkep, Operator, OperatorExec};
use skep_schemas::{Error, Result};

use crate::expressions::name_of;
use crate::plan::{Slot, SortKey};

/// A larger LIMIT sorts all the rows, since that can spill.
const MOST_FETCHED: usize = 100_000;

/// The start of the name of a column that [`Flow::computing`] adds.
pub const COMPUTED: &str = "value@";

#[derive(Clone)]
pub struct Flow {
    pub exec: Arc<dyn ExecutionPlan>,
    pub spread: Spread,
}

#[derive(Clone, PartialEq)]
pub enum Spread {
    /// The partitions, one after another, give the rows in file order.
    InOrder,
    /// Rows that agree on these slots are in one partition.
    Hashed(Vec<String>),
    Anyhow,
}

/// The positions of a schema's columns.
pub struct Positions(HashMap<String, usize>);

impl Positions {
    pub fn of(schema: &Schema) -> Self {
        Self(schema.fields().iter().enumerate().map(|(index, field)| (field.name().clone(), index)).collect())
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.0.get(name).copied()
    }

    pub fn get(&self, name: &str) -> Result<usize> {
        self.find(name).ok_or_else(|| Error::internal(format!("the plan has lost the column {name}")))
    }

    pub fn all(&self, slots: &[Slot]) -> Result<Vec<usize>> {
        slots.iter().map(|slot| self.get(slot.name())).collect()
    }

    pub fn column(&self, name: &str) -> Result<Arc<dyn PhysicalExpr>> {
        Ok(Arc::new(Column::new(name, self.get(name)?)))
    }
}

impl Flow {
    pub fn new(exec: impl ExecutionPlan, spread: Spread) -> Self {
        Self { exec: Arc::new(exec), spread }
    }

    pub fn schema(&self) -> SchemaRef {
        self.exec.schema()
    }

    pub fn positions(&self) -> Positions {
        Positions::of(&self.schema())
    }

    pub fn partitions(&self) -> usize {
        self.exec.properties().partitioning.partition_count()
    }

    /// Adds an operator that gives the `keep` columns and then the `added` ones.
    pub fn operator(self, operator: Operator, keep: &[usize], added: impl IntoIterator<Item = Field>) -> Self {
        let input = self.schema();
        let fields: Vec<Field> = keep.iter().map(|&index| input.field(index).clone()).chain(added).collect();
        Self { exec: OperatorExec::plan(operator, vec![self.exec], Arc::new(Schema::new(fields))), ..self }
    }

    /// Adds an operator that gives its input's columns.
    pub fn pass(self, operator: Operator) -> Self {
        Self { exec: OperatorExec::plan(operator, vec![self.exec.clone()], self.schema()), ..self }
    }

    /// Lets the task be cancelled, and other queues have their turn, after each batch.
    pub fn pause(self) -> Self {
        self.pass(Operator::Pause(usize::MAX))
    }

    /// Gives these columns, each a new name and a present one.
    pub fn select<'a>(self, columns: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        let (schema, columns) = (self.schema(), columns.into_iter().collect::<Vec<_>>());
        let present = schema.fields().iter().map(|field| (field.name().as_str(), field.name().as_str()));
        if present.eq(columns.iter().copied()) {
            return Ok(self);
        }
        let positions = self.positions();
        let item = |(new, old): (&str, &str)| Ok((positions.column(old)?, new.to_owned()));
        let items: Vec<_> = columns.into_iter().map(item).collect::<Result<_>>()?;
        Ok(Self::new(ProjectionExec::try_new(items, self.exec).skep()?, self.spread))
    }

    /// Adds a column for each expression that is not one already, and gives the position of each.
    pub fn computing<'a>(self, exprs: impl Iterator<Item = &'a Expr>) -> Result<(Self, Vec<usize>)> {
        let (schema, positions, mut added, mut found) = (self.schema(), self.positions(), Vec::new(), Vec::new());
        for expr in exprs {
            found.push(name_of(expr).map_or(Ok(schema.fields().len() + added.len()), |name| positions.get(name))?);
            if name_of(expr).is_none() {
                added.push((super::physical(expr, &schema)?, format!("{COMPUTED}{}", found.len())));
            }
        }
        if added.is_empty() {
            return Ok((self, found));
        }
        let kept = schema
            .fields()
            .iter()
            .enumerate()
            .map(|(index, it)| (Arc::new(Column::new(it.name(), index)) as _, it.name().clone()));
        Ok((
            Self::new(ProjectionExec::try_new(Vec::from_iter(kept.chain(added)), self.exec).skep()?, self.spread),
            found,
        ))
    }

    /// Arrow orders and hashes a NaN by its bits, and some arithmetic gives one with a sign. This makes those of some
    /// columns all alike.
    pub fn with_one_nan<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let (schema, positions, names) = (self.schema(), self.positions(), Vec::from_iter(names));
        let is_meant = |field: &Field| field.data_type().is_floating() && names.contains(&field.name().as_str());
        if !schema.fields().iter().any(|field| is_meant(field)) {
            return Ok(self);
        }
        let item = |field: &Arc<Field>| {
            let (value, name) = (ident(field.name()), field.name().clone());
            if !is_meant(field) {
                return Ok((positions.column(&name)?, name));
            }
            let constant = |value: f64| ScalarValue::from(value).cast_to(field.data_type()).map(lit).skep();
            let is_nan = value.clone().not_between(constant(f64::NEG_INFINITY)?, constant(f64::INFINITY)?);
            Ok((super::physical(&when(is_nan, constant(f64::NAN)?).otherwise(value).skep()?, &schema)?, name))
        };
        let items = schema.fields().iter().map(item).collect::<Result<Vec<_>>>()?;
        Ok(Self::new(ProjectionExec::try_new(items, self.exec).skep()?, self.spread))
    }

    pub fn keep(self, slots: &[Slot]) -> Result<Self> {
        self.select(slots.iter().map(|slot| (slot.name(), slot.name())))
    }

    /// Gives `slots` under names by position, since one may be among them twice.
    pub fn numbered(self, slots: &[Slot]) -> Result<Self> {
        let names: Vec<String> = (0..slots.len()).map(|index| format!("_c{index}")).collect();
        self.select(names.iter().map(String::as_str).zip(slots.iter().map(Slot::name)))
    }

    /// All rows in one partition, in file order if they still have it.
    pub fn gather(self) -> Self {
        match self.spread {
            _ if self.partitions() == 1 => self,
            Spread::InOrder => self.pass(Operator::Gather),
            _ => self.merge(),
        }
    }

    /// All rows in one partition, as they come.
    pub fn merge(self) -> Self {
        if self.partitions() == 1 { self } else { Self::new(CoalescePartitionsExec::new(self.exec), Spread::Anyhow) }
    }

    /// Whether rows that agree on `keys` are in one partition.
    pub fn is_grouped_by(&self, keys: &[Slot]) -> bool {
        let among = |name: &String| keys.iter().any(|key| key.name() == name);
        self.partitions() == 1 || matches!(&self.spread, Spread::Hashed(names) if names.iter().all(among))
    }

    /// Brings rows that agree on `keys` together, in up to `width` partitions.
    pub fn group_by(self, keys: &[Slot], width: usize) -> Result<Self> {
        if keys.is_empty() || width == 1 {
            return Ok(if self.is_grouped_by(keys) { self } else { self.gather() });
        }
        if self.partitions() > 1 && self.is_grouped_by(keys) {
            return Ok(self);
        }
        let flow = self.hash(&Vec::from_iter(keys.iter().map(Slot::name)), width)?;
        Ok(Self { spread: Spread::Hashed(keys.iter().map(|key| key.name().to_owned()).collect()), ..flow })
    }

    pub fn spread_over(self, width: usize) -> Result<Self> {
        Ok(Self::new(RepartitionExec::try_new(self.exec, Partitioning::RoundRobinBatch(width)).skep()?, Spread::Anyhow))
    }

    pub fn hash(self, names: &[&str], width: usize) -> Result<Self> {
        let positions = self.positions();
        let partitioning = Partitioning::Hash(names.iter().map(|name| positions.column(name)).try_collect()?, width);
        let rows = self.with_one_nan(names.iter().copied())?.exec;
        Ok(Self::new(RepartitionExec::try_new(rows, partitioning).skep()?, Spread::Anyhow))
    }

    fn sorting(&self, keys: &[SortKey]) -> Result<Sort> {
        let positions = self.positions();
        keys.iter()
            .map(|(slot, direction)| Ok((positions.get(slot.name())?, *direction)))
            .collect::<Result<_>>()
            .map(Sort)
    }

    /// DataFusion's sort keeps the first few rows without sorting the others.
    pub fn sort_each(mut self, keys: &[SortKey], fetch: Option<usize>) -> Result<Self> {
        self = self.with_one_nan(keys.iter().map(|(slot, _)| slot.name()))?;
        let sort = self.sorting(keys)?;
        Ok(match (sort.ordering(&self.schema()), fetch.filter(|fetch| *fetch <= MOST_FETCHED)) {
            (None, _) => self,
            (Some(_), None) => self.pass(Operator::Sort(sort)),
            (Some(ordering), fetch) => Self::new(
                SortExec::new(ordering, self.exec).with_preserve_partitioning(true).with_fetch(fetch),
                self.spread,
            ),
        })
    }

    pub fn sort(self, keys: &[SortKey], fetch: Option<usize>) -> Result<Self> {
        let sorted = self.sort_each(keys, fetch)?;
        Ok(match sorted.sorting(keys)?.ordering(&sorted.schema()) {
            Some(ordering) if sorted.partitions() > 1 => {
                Self::new(SortPreservingMergeExec::new(ordering, sorted.exec).with_fetch(fetch), Spread::InOrder)
            }
            _ if fetch.is_some_and(|fetch| fetch > MOST_FETCHED) => {
                Self::new(GlobalLimitExec::new(sorted.gather().exec, 0, fetch), Spread::InOrder)
            }
            _ => sorted.gather(),
        })
    }
}
