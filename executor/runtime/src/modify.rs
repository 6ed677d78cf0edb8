//! UPDATE, DELETE and MERGE: replaces the files that hold affected rows, and leaves all others.

use arrow::array::AsArray;
use hashbrown::HashSet;
use itertools::Itertools;
use skep_hiveql::ast::{self, Merge, MergeAction, ObjectName};
use skep_planner::{Modification, Target};
use skep_schemas::access::Privilege;
use skep_schemas::catalog::Location;
use skep_schemas::{Error, Result, Table};
use skep_warehouse::{Operation, PartitionRange, WriteMode};

use crate::context::Context;
use crate::insert::{self, Place};
use crate::{commands, query};

pub fn merge(context: &mut Context, merge: &Merge) -> Result<()> {
    let count = |test: fn(&MergeAction) -> bool| merge.clauses.iter().filter(|(_, action)| test(action)).count();
    let updates = count(|action| matches!(action, MergeAction::Update(_)));
    let deletes = count(|action| matches!(action, MergeAction::Delete));
    if updates > 1 || deletes > 1 {
        return Err(Error::invalid("MERGE takes one UPDATE and one DELETE at most"));
    } else if updates + deletes == 2 && merge.clauses[0].0.is_none() {
        return Err(Error::invalid("the first of two WHEN MATCHED clauses needs an AND"));
    }
    let (table, source) = (context.table(&merge.table)?, Some((&merge.source, &merge.on)));
    run(
        context,
        &Modification { table, name: &merge.table, alias: merge.alias.as_ref(), source, clauses: &merge.clauses },
    )
}

/// UPDATE or DELETE.
pub fn rows(context: &mut Context, name: &ObjectName, filter: Option<&ast::Expr>, action: MergeAction) -> Result<()> {
    let table = context.table(name)?;
    run(context, &Modification { table, name, alias: None, source: None, clauses: &[(filter.cloned(), action)] })
}

fn check(table: &Table) -> Result<()> {
    if commands::changes_rows(table) {
        return Ok(());
    }
    let error =
        Error::invalid(format!("{} is not transactional, so its rows cannot be updated or deleted", table.name));
    Err(error.hint("store it as ORC or PARQUET, with TBLPROPERTIES ('transactional'='true')"))
}

fn run(context: &mut Context, change: &Modification) -> Result<()> {
    let table = &change.table;
    check(table).map_err(|error| error.at(change.name.span))?;
    for (_, action) in change.clauses {
        let needed = match action {
            MergeAction::Update(_) => Privilege::Update,
            MergeAction::Delete => Privilege::Delete,
            MergeAction::Insert(..) => Privilege::Insert,
        };
        context.snapshot.require_on(table, needed)?;
    }
    let (mut planner, mut affected) = (context.planner(), HashSet::new());
    if let Some(files) = planner.affected_files(change)? {
        let planned = planner.select(files)?;
        context.repeatable &= !planned.runs_programs;
        query::execute(context, planned, |batch, _| {
            affected.extend(batch.column(0).as_string_view().iter().flatten().map(str::to_owned));
            Ok(())
        })?;
    }
    let removals = if table.temporary && !affected.is_empty() {
        // Its files are in the session's own catalog, which only operations on a table reach. So all are replaced.
        let partitions = context.snapshot.partitions(table, &PartitionRange::default())?;
        affected.extend(context.snapshot.files(table, &partitions)?.into_iter().flatten().map(|file| file.location.0));
        let names = partitions.into_iter().map(|partition| partition.name).collect();
        vec![Operation::Truncate { table: (**table).clone(), names }]
    } else {
        let directories = affected.iter().filter_map(|file| Location(file.clone()).parent()).unique().collect_vec();
        let files = context.snapshot.files_in(&directories)?.into_iter().flatten();
        let files = files.filter(|file| affected.contains(&file.location.0)).unique_by(|file| file.location.clone());
        commands::removals(&files.collect_vec())
    };

    let mut planner = context.planner();
    let rows = [Some(planner.rewritten(change, affected)?), planner.inserted(change)?];
    let place = || Place::Table(Target::new(table.clone(), vec![None; table.partition_keys.len()]), WriteMode::Append);
    let deliveries = rows.into_iter().flatten().map(|rows| place().with(context, rows, insert::layout_of(table)));
    let (mut deliveries, destinations) = deliveries.collect::<Result<(Vec<_>, Vec<_>)>>()?;
    // The buckets that get no rows keep their files, and need no empty ones.
    deliveries.iter_mut().for_each(|delivery| delivery.fills_gaps = false);
    let planned = planner.write(destinations)?;
    // To the commit, an update is files removed and added, which take other privileges than it does.
    context.snapshot = context.snapshot.unrestricted();
    insert::write(context, deliveries, planned, removals)
}
