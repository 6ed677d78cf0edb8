//! The FROM clause.

use datafusion::common::JoinType;
use skep_functions::Typed;
use skep_hiveql::ast::{
    Ident, Join, JoinCondition, JoinKind, PartitionedFunction, Relation, RelationKind, UniqueJoinSource,
};
use skep_schemas::{Error, Result};

use super::arrange::direction;
use super::scope::{Name, Names, Reach, Scope};
use super::{Planner, check_chain, walk};
use crate::expressions::conditions;
use crate::plan::{Node, Plan};
use skep_operators::sort::Direction;

impl Planner<'_> {
    pub(super) fn relation(&mut self, relation: &Relation, outer: Option<&Scope>) -> Result<(Plan, Names)> {
        let bound = match &relation.kind {
            RelationKind::Table { name, alias, sample, properties, as_of } => self
                .in_the_past(as_of.as_deref(), |planner| {
                    planner.table(name, alias.as_ref().unwrap_or(&name.name), sample.as_ref(), properties)
                }),
            RelationKind::Subquery { query, alias, columns } => {
                let mut rows = self.query(query, outer)?;
                if !columns.is_empty() && columns.len() != rows.outputs.len() {
                    let message = format!("{} names {} columns of {}", alias.name, columns.len(), rows.outputs.len());
                    return Err(Error::invalid(message).at(alias.span));
                }
                rows.outputs.iter_mut().zip(columns).for_each(|(output, name)| output.name.clone_from(&name.name));
                Ok((rows.plan, Names::of_outputs(alias, &rows.outputs)?))
            }
            RelationKind::Join(first, joins) => {
                check_chain(joins.len(), "joins")?;
                let first = self.relation(first, outer)?;
                joins.iter().try_fold(first, |left, join| {
                    self.join(left, join, outer).map_err(|error| error.at(join.right.span))
                })
            }
            RelationKind::LateralView(input, view) => {
                let (mut plan, mut names) = self.relation(input, outer)?;
                self.lateral_view(view, &mut plan, &mut names).map(|()| (plan, names))
            }
            RelationKind::UniqueJoin(sources) => self.unique_join(sources),
            RelationKind::Function(function) => self.partitioned_function(function),
        };
        bound.map_err(|error| error.at(relation.span))
    }

    fn join(
        &mut self,
        (mut left, left_names): (Plan, Names),
        join: &Join,
        outer: Option<&Scope>,
    ) -> Result<(Plan, Names)> {
        let (right, right_names) = self.relation(&join.right, outer)?;
        let kind = match join.kind {
            JoinKind::Inner => JoinType::Inner,
            JoinKind::Left => JoinType::Left,
            JoinKind::Right => JoinType::Right,
            JoinKind::Full => JoinType::Full,
            JoinKind::LeftSemi => JoinType::LeftSemi,
        };
        let only_left = (kind == JoinType::LeftSemi).then(|| left_names.clone());
        let (on, names) = match &join.condition {
            Some(JoinCondition::Using(columns)) => self.using(columns, kind, left_names, right_names)?,
            condition => {
                let mut names = left_names;
                names.join(right_names)?;
                let scope = Scope::new(&names, outer);
                let on = match condition {
                    Some(JoinCondition::On(on)) if kind == JoinType::Inner && walk::find_subquery(on).is_some() => {
                        let mut plan = left.join(kind, right, Vec::new());
                        self.filter(on, scope, &mut plan)?;
                        return Ok((plan, names));
                    }
                    Some(JoinCondition::On(on)) => {
                        walk::refuse_subqueries(on).and_then(|()| self.conditions(on, scope, &mut left))?
                    }
                    _ => Vec::new(),
                };
                (on, names)
            }
        };
        Ok((left.join(kind, right, on), only_left.unwrap_or(names)))
    }

    /// Each pair of columns becomes one, which comes first in a `*`.
    fn using(
        &self,
        columns: &[Ident],
        kind: JoinType,
        mut left: Names,
        right: Names,
    ) -> Result<(Vec<datafusion::logical_expr::Expr>, Names)> {
        let (mut on, mut names) = (Vec::new(), Names::default());
        for column in columns {
            let side = |names: &Names| match names.find(None, column)? {
                Some(found) => Ok(found.value.clone()),
                None => Err(Scope::new(names, None).missing(None, column)),
            };
            let (first, second) = (side(&left)?, side(&right)?);
            on.extend(conditions(self.apply("=", vec![first.clone(), second.clone()])?.expr));
            let merged = match kind {
                JoinType::Right => second,
                JoinType::Full => self.apply("coalesce", vec![first, second])?,
                _ => first,
            };
            names.add(None, &column.name, merged, Reach::Everywhere);
        }
        left.join(right)?;
        for name in left.columns() {
            let merged = columns.iter().any(|column| column.name == name.name);
            names.push(Name { reach: if merged { Reach::Qualified } else { name.reach }, ..name.clone() });
        }
        Ok((on, names))
    }

    /// A full join on all the keys, of which only the rows stay that a PRESERVE table has, or that all tables have.
    fn unique_join(&mut self, sources: &[UniqueJoinSource]) -> Result<(Plan, Names)> {
        let (mut joined, mut names, mut keys) = (None::<Plan>, Names::default(), Vec::<Typed>::new());
        let (mut present, mut preserved) = (Vec::new(), Vec::new());
        for source in sources {
            let (mut plan, own) = self.relation(&source.relation, None)?;
            let own_keys = source.keys.iter().map(|key| self.plain(key, &own)).collect::<Result<Vec<_>>>()?;
            let own_keys: Vec<Typed> =
                own_keys.into_iter().map(|key| self.materialize(&mut plan, "key", key).typed()).collect();
            let here = self.materialize(&mut plan, "present", Typed::boolean(true)).expr().is_not_null();
            preserved.extend(source.preserve.then(|| here.clone()));
            present.push(here);
            names.join(own)?;
            let Some(left) = joined.take() else {
                (joined, keys) = (Some(plan), own_keys);
                continue;
            };
            if own_keys.len() != keys.len() {
                return Err(Error::invalid("each table of a UNIQUEJOIN needs the same number of keys"));
            }
            let mut on = Vec::new();
            for (key, own) in keys.iter_mut().zip(own_keys) {
                let (first, second) = skep_functions::comparable(key.clone(), own, self.call)?;
                on.push(first.expr.clone().eq(second.expr.clone()));
                *key = self.apply("coalesce", vec![first, second])?;
            }
            joined = Some(left.join(JoinType::Full, plan, on));
        }
        let wanted = crate::expressions::any(preserved.into_iter().chain(crate::expressions::all(present)));
        Ok((joined.unwrap_or_else(Plan::one_row).then(Node::Filter(wanted.into_iter().collect())), names))
    }

    /// The functions that Hive ships to partition and order rows, and do nothing more.
    fn partitioned_function(&mut self, function: &PartitionedFunction) -> Result<(Plan, Names)> {
        let name = &function.name;
        if !["noop", "noopwithmap", "noopstreaming", "noopwithmapstreaming"].contains(&name.name.as_str()) {
            return Err(
                Error::unsupported(format!("Skep has no partitioned table function {}", name.name)).at(name.span)
            );
        }
        let (mut plan, names) = self.relation(&function.input, None)?;
        let mut keys = Vec::new();
        let partition_by = function.partition_by.iter().map(|key| (key, Direction::ASCENDING));
        for (key, direction) in partition_by.chain(function.order_by.iter().map(|item| (&item.expr, direction(item)))) {
            let key = self.plain(key, &names)?;
            keys.push((self.materialize(&mut plan, "key", key), direction));
        }
        let mut renamed = Names::default();
        for column in names.columns() {
            let table = function.alias.as_ref().map(|alias| alias.name.clone()).or_else(|| column.table.clone());
            renamed.push(Name { table, ..column.clone() });
        }
        Ok((plan.then(Node::Sort { keys, fetch: None, spread: Vec::new() }), renamed))
    }
}
