//! UPDATE, DELETE and MERGE. The first two are a MERGE with no source and one clause.
//!
//! One plan finds the files that hold affected rows. A second reads those files alone, and gives their rows as they
//! are to be; the files that it writes take their place.

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::logical_expr::Expr;
use hashbrown::{HashMap, HashSet};
use skep_functions::Typed;
use skep_hiveql::ast::{self, Ident, MergeAction, ObjectName};
use skep_operators::scan::Source;
use skep_schemas::{Error, HiveType, Result, Table};

use super::scope::{Names, Scope};
use super::select::Item;
use super::{Planner, Rows, walk};
use crate::plan::{Node, Plan, Slot};

pub struct Modification<'q> {
    pub table: Arc<Table>,
    pub name: &'q ObjectName,
    pub alias: Option<&'q Ident>,
    /// USING and ON.
    pub source: Option<(&'q ast::Relation, &'q ast::Expr)>,
    /// Each WHEN, with its AND.
    pub clauses: &'q [(Option<ast::Expr>, MergeAction)],
}

impl Modification<'_> {
    fn when_matched(&self) -> impl Iterator<Item = &(Option<ast::Expr>, MergeAction)> {
        self.clauses.iter().filter(|(_, action)| !matches!(action, MergeAction::Insert(..)))
    }
}

/// The target's rows, each beside its match in the source.
struct Matched {
    plan: Plan,
    own: Names,
    all: Names,
    file: Slot,
    /// Whether the row has a match.
    found: Typed,
}

impl Planner<'_> {
    /// The names of the files that hold a row to update or delete.
    pub fn affected_files(&mut self, change: &Modification) -> Result<Option<Rows>> {
        if change.when_matched().next().is_none() {
            return Ok(None);
        }
        let Matched { mut plan, all, file, .. } = self.matched(change, JoinType::Inner, None)?;
        let scope = Scope::new(&all, None);
        match change.when_matched().map(|(condition, _)| condition.as_ref()).collect::<Option<Vec<_>>>().as_deref() {
            Some([only]) => self.filter(only, scope, &mut plan)?,
            Some(several) => {
                let conditions = self.exprs(several.iter().copied(), scope, &mut plan)?;
                plan.push(Node::Filter(vec![self.apply("or", conditions)?.expr]));
            }
            None => {}
        }
        let item = Item { name: "file".to_owned(), table: None, value: file.typed() };
        Ok(Some(self.outputs(vec![item], plan.distinct(&[file]))))
    }

    /// What is to become of the rows in `files`: all the table's columns, partition keys included.
    pub fn rewritten(&mut self, change: &Modification, files: HashSet<String>) -> Result<Rows> {
        let Matched { mut plan, own, all, found, .. } = self.matched(change, JoinType::Left, Some(files))?;
        let scope = Scope::new(&all, None);
        let mut values: HashMap<&str, Typed> = own.star(None)?.map(|name| (&*name.name, name.value.clone())).collect();
        // Whether the row has a match, and no earlier clause has taken it.
        let mut open = found;
        for (condition, action) in change.when_matched() {
            let mut taken = open.clone();
            if let Some(condition) = condition {
                let holds = skep_functions::to_condition(self.expr(condition, scope, &mut plan)?)?;
                let holds = self.apply("istrue", vec![Typed::new(holds, HiveType::Boolean)])?;
                taken = self.apply("and", vec![taken, holds])?;
            }
            let taken = self.materialize(&mut plan, "taken", taken).typed();
            let left = self.apply("not", vec![taken.clone()])?;
            open = self.apply("and", vec![open, left.clone()])?;
            let MergeAction::Update(assignments) = action else {
                plan.push(Node::Filter(vec![left.expr]));
                continue;
            };
            let mut seen = HashSet::new();
            for (column, value) in assignments {
                let (name, old) = updatable(&change.table, column, &own, seen.insert(&column.name))?;
                let stored =
                    change.table.columns().find(|stored| stored.name == name).map(|stored| (&*change.table, stored));
                let new = skep_functions::assign(self.value_for(value, stored, &all)?, &old.ty, self.call);
                let new = new.map_err(|error| error.at(value.span))?.expr;
                let chosen = datafusion::logical_expr::Case::new(
                    None,
                    vec![(taken.expr.clone().into(), new.into())],
                    Some(old.expr.into()),
                );
                values.insert(name, Typed::new(Expr::Case(chosen), old.ty));
            }
        }
        let item = |name: &String| Some(Item { name: name.clone(), table: None, value: values.remove(&**name)? });
        Ok(self.outputs(change.table.columns().map(|column| &column.name).filter_map(item).collect(), plan))
    }

    /// The rows of WHEN NOT MATCHED.
    pub fn inserted(&mut self, change: &Modification) -> Result<Option<Rows>> {
        let (Some((source, on)), Some((condition, MergeAction::Insert(named, values)))) =
            (change.source, change.clauses.last())
        else {
            return Ok(None);
        };
        let (mut plan, names) = self.relation(source, None)?;
        let (target, mut all) = self.table(change.name, change.alias.unwrap_or(&change.name.name), None, &[])?;
        all.join(names.clone())?;
        walk::refuse_subqueries(on)?;
        let on = self.conditions(on, Scope::new(&all, None), &mut plan)?;
        let mut plan = plan.join(JoinType::LeftAnti, target, on);
        if let Some(condition) = condition {
            self.filter(condition, Scope::new(&names, None), &mut plan)?;
        }
        let (table, mut cells) = (&*change.table, Vec::new());
        if named.is_empty() {
            let mut columns = table.columns();
            for value in values {
                cells.push(self.value_for(value, columns.next().map(|column| (table, column)), &names)?);
            }
        } else {
            let given = by_column(table, named, values)?;
            for column in table.columns() {
                cells.push(match given.get(&*column.name) {
                    Some(value) => self.value_for(value, Some((table, column)), &names)?,
                    None => self.default_value(table, column)?,
                });
            }
        }
        let items = cells
            .into_iter()
            .enumerate()
            .map(|(at, value)| Item { name: format!("_c{at}"), table: None, value })
            .collect();
        Ok(Some(self.outputs(items, plan)))
    }

    fn matched(&mut self, change: &Modification, kind: JoinType, files: Option<HashSet<String>>) -> Result<Matched> {
        let (Plan { node: Node::Scan(mut scan), .. }, own) =
            self.table(change.name, change.alias.unwrap_or(&change.name.name), None, &[])?
        else {
            return Err(Error::invalid(format!("{} is not a table", change.table.name)));
        };
        let (file, row) = (self.slots.fresh("file", HiveType::String), self.slots.fresh("row", HiveType::BigInt));
        scan.columns.extend([(file.clone(), Source::FileName), (row.clone(), Source::RowId)]);
        scan.only = files;
        let (mut plan, mut all, mut found) =
            (Plan::new(Node::Scan(scan), Vec::new()), own.clone(), Typed::boolean(true));
        if let Some((source, on)) = change.source {
            let (mut source, names) = self.relation(source, None)?;
            all.join(names)?;
            walk::refuse_subqueries(on)?;
            let on = self.conditions(on, Scope::new(&all, None), &mut plan)?;
            let present = self.materialize(&mut source, "present", Typed::boolean(true));
            found = self.apply("isnotnull", vec![present.typed()])?;
            let message = format!("MERGE matches a row of {} with more than one row of its source", change.table.name);
            plan = plan.join(kind, source, on).then(Node::Unique { keys: vec![row], message });
        }
        Ok(Matched { plan, own, all, file, found })
    }
}

/// The name and present value of a column that SET names.
fn updatable<'n>(table: &Table, column: &Ident, own: &'n Names, first_time: bool) -> Result<(&'n str, Typed)> {
    let found = own.star(None)?.find(|known| known.name == column.name);
    let found = found.ok_or_else(|| Scope::new(own, None).missing(None, column))?;
    let obstacle = if table.partition_keys.iter().any(|key| key.name == column.name) {
        "is a partition key, and cannot be updated"
    } else if table.storage.buckets.as_ref().is_some_and(|buckets| buckets.columns.contains(&column.name)) {
        "chooses the bucket, and cannot be updated"
    } else if !first_time {
        "is set twice"
    } else {
        return Ok((&found.name, found.value.clone()));
    };
    Err(Error::invalid(format!("{} {obstacle}", column.name)).at(column.span))
}

fn by_column<'a>(
    table: &Table,
    named: &'a [Ident],
    values: &'a [ast::Expr],
) -> Result<HashMap<&'a str, &'a ast::Expr>> {
    if named.len() != values.len() {
        return Err(Error::invalid(format!("INSERT names {} columns, but has {} values", named.len(), values.len())));
    }
    let (known, mut given) = (table.columns().map(|column| &*column.name).collect::<HashSet<_>>(), HashMap::new());
    for (Ident { name, span, .. }, value) in named.iter().zip(values) {
        if !known.contains(&**name) {
            return Err(Error::not_found(format!("{} has no column {name}", table.name))
                .suggest(name, known)
                .at(*span));
        } else if given.insert(&**name, value).is_some() {
            return Err(Error::invalid(format!("{name} is named twice")).at(*span));
        }
    }
    Ok(given)
}
