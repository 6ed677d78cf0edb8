//! The column statistics that engines report for one another. Skep's planner trusts only what it measured itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use skep_schemas::{Error, Properties, Result, Table};
use skep_warehouse::{ATTACHED_STATISTICS, Operation};

use super::Call;
use super::objects::{CATALOG, Name, Partitions};
use super::partitions::{self, Choice};
use crate::thrift::wire::{Encode, Input, Opaque, structs};

structs! {
    Subject { 1 is_table: bool, 2 database: Name, 3 table: Name, 4 partition: Option<String>, 6 catalog: String }
    Figures { 1 column: Name, 2 ty: String, 3 data: Opaque }
    Statistics { 1 subject: Subject, 2 columns: Vec<Figures> }
}

/// Those of the columns that still have their names and types.
fn kept(call: &Call, table: &Table, properties: &Properties) -> Result<Vec<Figures>> {
    let name = properties.get(ATTACHED_STATISTICS);
    let Some(bytes) = name.map_or(Ok(None), |name| call.catalog.attachment(table.id, name))? else {
        return Ok(Vec::new());
    };
    let read = Input::new(&mut bytes.as_slice(), bytes.len()).read::<Vec<Figures>>();
    let mut all = read.map_err(|cause| Error::internal(format!("the statistics of {}: {cause}", table.name)))?;
    all.retain(|figures| {
        table.columns().any(|column| column.name == *figures.column && column.ty.to_string() == figures.ty)
    });
    Ok(all)
}

fn wanted(call: &Call, table: &Table, properties: &Properties, columns: &[Name]) -> Result<Vec<Figures>> {
    Ok(kept(call, table, properties)?.into_iter().filter(|figures| columns.contains(&figures.column)).collect())
}

pub fn of_table(call: &Call, database: &str, name: &str, columns: &[Name]) -> Result<Vec<Figures>> {
    let table = call.table(database, name)?;
    wanted(call, &table, &table.properties, columns)
}

pub fn of_partitions(
    call: &Call,
    (database, name): (&str, &str),
    columns: &[Name],
    paths: &[String],
) -> Result<BTreeMap<String, Vec<Figures>>> {
    let Partitions { table, list, .. } = partitions::list(call, database, name, Choice::Paths(paths), None)?;
    let all = list
        .iter()
        .map(|one| Ok((one.name.path(&table.partition_keys), wanted(call, &table, &one.properties, columns)?)));
    all.filter_ok(|(_, figures)| !figures.is_empty()).collect()
}

pub fn subject(database: &Name, table: &Name, partition: Option<&String>) -> Subject {
    let (database, table, partition) = (database.clone(), table.clone(), partition.cloned());
    Subject { is_table: partition.is_none(), database, table, partition, catalog: CATALOG.to_owned() }
}

pub fn of_column(call: &Call, subject: Subject, column: &Name) -> Result<Statistics> {
    let table = call.table(&subject.database, &subject.table)?;
    let partition = subject.partition.as_ref().map(|path| partitions::at(call, &table, path)).transpose()?;
    let properties = partition.as_ref().map_or(&table.properties, |partition| &partition.properties);
    match wanted(call, &table, properties, std::slice::from_ref(column))? {
        columns if columns.is_empty() => Err(Error::not_found(format!("{} has no statistics", &**column))),
        columns => Ok(Statistics { subject, columns }),
    }
}

/// The operations that put `added` in place of the figures that `goes` picks.
fn replacement(
    call: &Call,
    subject: &Subject,
    goes: impl Fn(&Name) -> bool,
    added: &[Figures],
) -> Result<Vec<Operation>> {
    let (table, mut operations) = (Arc::unwrap_or_clone(call.table(&subject.database, &subject.table)?), Vec::new());
    let mut edit = |properties: &mut Properties| {
        let before = kept(call, &table, properties)?;
        let mut all: Vec<_> = before.iter().filter(|figures| !goes(&figures.column)).cloned().collect();
        for figures in added {
            let column = table.columns().find(|column| column.name == *figures.column);
            let column =
                column.ok_or_else(|| Error::invalid(format!("{} has no column {}", table.name, &*figures.column)))?;
            all.push(Figures { ty: column.ty.to_string(), ..figures.clone() });
        }
        if all != before {
            let (name, operation) = Operation::attach(table.id, &all.encoded());
            properties.insert(ATTACHED_STATISTICS.to_owned(), name);
            operations.push(operation);
        }
        Result::<_>::Ok(all != before)
    };
    let change = match subject.partition.as_ref().filter(|_| !subject.is_table) {
        Some(path) => {
            let before = partitions::at(call, &table, path)?;
            let mut after = before.clone();
            edit(&mut after.properties)?
                .then(|| Operation::AlterPartitions { table: table.clone(), partitions: vec![(before, after)] })
        }
        None => {
            let mut after = Box::new(table.clone());
            edit(&mut after.properties)?.then(|| Operation::AlterTable { before: table.clone(), after })
        }
    };
    Ok(operations.into_iter().chain(change).collect())
}

/// Figures that are only to be `merged` with earlier ones describe a part of the rows, so neither are kept.
pub fn update(call: &Call, reports: &[Statistics], merged: bool) -> Result<bool> {
    let key = |Statistics { subject, .. }: &&Statistics| {
        (subject.database.0.clone(), subject.table.0.clone(), subject.partition.clone())
    };
    let (mut operations, mut name) = (Vec::new(), String::new());
    for group in reports.iter().into_group_map_by(key).into_values() {
        let Some(Statistics { subject, .. }) = group.first() else { continue };
        let added: Vec<_> =
            group.iter().rev().flat_map(|report| &report.columns).unique_by(|one| &one.column.0).cloned().collect();
        let goes = |column: &Name| added.iter().any(|figures| figures.column == *column);
        operations.extend(replacement(call, subject, goes, if merged { &[] } else { &added })?);
        name = format!("{}.{}", &*subject.database, &*subject.table);
    }
    call.commit(name, operations).map(|()| true)
}

/// Those of one column, or of all.
pub fn delete(call: &Call, subject: Subject, column: &Option<Name>) -> Result<bool> {
    let operations = replacement(call, &subject, |name| column.as_ref().is_none_or(|column| column == name), &[])?;
    call.commit(format!("{}.{}", &*subject.database, &*subject.table), operations).map(|()| true)
}
