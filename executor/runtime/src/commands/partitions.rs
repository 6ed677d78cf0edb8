//! Naming partitions, and the ALTER forms that add, drop, rename and exchange them.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use skep_functions::text_to_scalar;
use skep_hiveql::ast::{BinaryOperator, Expr, ExprKind, Literal, ObjectName, PartitionSpec, PartitionValue};
use skep_schemas::catalog::Location;
use skep_schemas::partition::{DEFAULT_PARTITION, PartitionLocation};
use skep_schemas::{Column, Error, HiveType, Partition, PartitionName, Result, Table, TableKind, settings};
use skep_warehouse::{Operation, PartitionRange};

use super::{columns, commit, now, resolve_source, tables};
use crate::context::Context;

/// The value that a specification gives each of the table's keys.
pub(crate) fn values(context: &Context, table: &Table, spec: &PartitionSpec) -> Result<Vec<Option<String>>> {
    if let Some(twice) = spec.values.iter().duplicates_by(|value| &value.key.name).next() {
        return Err(Error::invalid(format!("the key {} is named twice", twice.key.name)).at(twice.key.span));
    }
    let mut values = vec![None; table.partition_keys.len()];
    for given in &spec.values {
        let index = key_index(table, given)?;
        values[index] =
            given.value.as_ref().map(|value| text(context, value, &table.partition_keys[index])).transpose()?;
    }
    Ok(values)
}

pub(crate) fn whole_name(context: &Context, table: &Table, spec: &PartitionSpec) -> Result<PartitionName> {
    let values = values(context, table, spec)?.into_iter().zip(&table.partition_keys);
    let missing = |key: &Column| Error::invalid(format!("the partition key {} needs a value", key.name)).at(spec.span);
    values.map(|(value, key)| value.ok_or_else(|| missing(key))).collect::<Result<_>>().map(PartitionName)
}

/// The partitions that a specification, which may be partial, names; without one, all. Naming none is an error.
pub(crate) fn selected(context: &Context, table: &Table, spec: Option<&PartitionSpec>) -> Result<Vec<Partition>> {
    let Some(spec) = spec else { return context.snapshot.partitions(table, &PartitionRange::default()) };
    let values = values(context, table, spec)?;
    let found = matching(context, table, &values)?;
    if found.is_empty() && values.iter().any(Option::is_some) {
        return Err(not_found(context, table, spec));
    }
    Ok(found)
}

pub(crate) fn matching(context: &Context, table: &Table, values: &[Option<String>]) -> Result<Vec<Partition>> {
    let prefix = PartitionRange::prefix(values.iter().map_while(Clone::clone).collect());
    let mut found = context.snapshot.partitions(table, &prefix)?;
    found.retain(|partition| partition.name.fits(values));
    Ok(found)
}

/// A directory within the table's moves with it.
pub fn place(table: &Table, directory: Location) -> PartitionLocation {
    match table.location.as_ref().and_then(|root| directory.below(root)) {
        Some(path) => PartitionLocation::Relative(path.to_owned()),
        None => PartitionLocation::Absolute(directory),
    }
}

/// New partitions in their usual places, which share one storage.
pub(super) fn maker<'a>(context: &Context, table: &'a Table) -> impl Fn(PartitionName) -> Partition + use<'a> {
    let model = Partition::of(table, PartitionName::default(), now(context));
    move |name| Partition {
        location: PartitionLocation::Relative(name.path(&table.partition_keys)),
        name,
        ..model.clone()
    }
}

pub(super) fn add(
    context: &mut Context,
    table: &Table,
    specs: &[(PartitionSpec, Option<String>)],
    if_not_exists: bool,
) -> Result<()> {
    let (mut partitions, new) = (BTreeMap::new(), maker(context, table));
    for (spec, location) in specs {
        let mut partition = new(new_name(context, table, spec)?);
        if partitions.contains_key(&partition.name) || context.snapshot.partition(table, &partition.name)?.is_some() {
            if if_not_exists {
                continue;
            }
            return Err(taken(table, &partition.name).at(spec.span));
        }
        partition.location = match (location, &table.location) {
            (Some(_), None) => return Err(Error::invalid("a view's partition has no location").at(spec.span)),
            // Hive takes a relative location to be below the table's.
            (Some(text), Some(root)) if !text.starts_with('/') && !text.contains(":/") => {
                place(table, resolve_source(context, &root.join(text).0)?)
            }
            (Some(text), _) => place(table, resolve_source(context, text)?),
            (None, _) => partition.location,
        };
        partitions.insert(partition.name.clone(), partition);
    }
    commit(context, [Operation::AddPartitions { table: table.clone(), partitions: partitions.into_values().collect() }])
}

pub(super) fn drop(
    context: &mut Context,
    table: &Table,
    filters: &[PartitionSpec],
    if_exists: bool,
    purge: bool,
) -> Result<()> {
    let mut names = BTreeSet::new();
    for filter in filters {
        let found = filtered(context, table, filter)?;
        if found.is_empty() && !if_exists && !context.session.settings.get(&settings::IGNORE_MISSING) {
            return Err(not_found(context, table, filter));
        }
        names.extend(found);
    }
    let (names, with_files) = (Vec::from_iter(names), table.owns_files());
    let purge =
        (purge && !table.temporary).then(|| Operation::Purge { table: table.clone(), partitions: Some(names.clone()) });
    commit(context, [Operation::DropPartitions { table: table.clone(), names, with_files }].into_iter().chain(purge))
}

/// The partitions that pass each comparison, made in the key's type.
fn filtered(context: &Context, table: &Table, filter: &PartitionSpec) -> Result<Vec<PartitionName>> {
    use BinaryOperator::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
    let mut tests = Vec::new();
    for given in &filter.values {
        let index = key_index(table, given)?;
        let key = &table.partition_keys[index];
        let value = given
            .value
            .as_ref()
            .ok_or_else(|| Error::invalid(format!("{} needs a value", key.name)).at(given.key.span))?;
        let wanted = text(context, value, key)?;
        if wanted == DEFAULT_PARTITION && !matches!(given.operator, Equal | NotEqual) {
            return Err(Error::invalid("the default partition can only be compared by = and !=").at(value.span));
        }
        tests.push((index, given.operator, text_to_scalar(&wanted, &key.ty)?, wanted));
    }
    // A number can be spelt in many ways, so only text narrows the scan.
    let exact = |(index, key): (usize, &Column)| {
        let test = tests.iter().find(|test| (test.0, test.1) == (index, Equal) && key.ty == HiveType::String);
        test.map(|(.., wanted)| wanted.clone())
    };
    let range = PartitionRange::prefix(table.partition_keys.iter().enumerate().map_while(exact).collect());
    let passes = |name: &PartitionName| {
        tests.iter().all(|(index, operator, scalar, wanted)| {
            let value = &name.0[*index];
            if wanted == DEFAULT_PARTITION || value == wanted && *operator == Equal {
                return (value == wanted) == (*operator == Equal);
            }
            let value =
                text_to_scalar(value, &table.partition_keys[*index].ty).ok().filter(|_| value != DEFAULT_PARTITION);
            let order =
                value.filter(|value| !value.is_null() && !scalar.is_null()).and_then(|value| value.partial_cmp(scalar));
            order.is_some_and(|order| match operator {
                Less => order.is_lt(),
                LessOrEqual => order.is_le(),
                Greater => order.is_gt(),
                GreaterOrEqual => order.is_ge(),
                NotEqual => order.is_ne(),
                _ => order.is_eq(),
            })
        })
    };
    Ok(context.snapshot.partitions(table, &range)?.into_iter().map(|partition| partition.name).filter(passes).collect())
}

/// A managed table's partition takes its files to the new name's directory.
pub(super) fn rename(context: &mut Context, table: &Table, old: &PartitionSpec, new: &PartitionSpec) -> Result<()> {
    let found = context.snapshot.partition(table, &whole_name(context, table, old)?)?;
    let (before, name) = (found.ok_or_else(|| not_found(context, table, old))?, new_name(context, table, new)?);
    if context.snapshot.partition(table, &name)?.is_some() {
        return Err(taken(table, &name).at(new.span));
    }
    let mut after = Partition { name, ..before.clone() };
    if table.kind == TableKind::Managed && !table.temporary {
        after.location = PartitionLocation::Relative(after.name.path(&table.partition_keys));
    }
    commit(context, transfer(table, table, vec![(before, after)])?)
}

/// Moves partitions, with their files, from `source` to `table`.
pub(super) fn exchange(context: &mut Context, table: &Table, spec: &PartitionSpec, source: &ObjectName) -> Result<()> {
    let source = tables::stored(context, source, "take partitions from")?;
    let shape =
        |columns: &[Column]| columns.iter().map(|column| (column.name.clone(), column.ty.clone())).collect_vec();
    let shape = |table: &Table| (shape(&table.storage.columns), shape(&table.partition_keys));
    if shape(table) != shape(&source) {
        return Err(Error::invalid(format!("{} and {} differ in their columns or keys", table.name, source.name)));
    }
    if table.temporary || source.temporary {
        return Err(Error::invalid("temporary tables cannot exchange partitions"));
    }
    let values = values(context, table, spec)?;
    if values.iter().skip_while(|value| value.is_some()).any(Option::is_some) {
        return Err(Error::invalid("EXCHANGE needs values for the first keys, with none left out").at(spec.span));
    }
    if let Some(partition) = matching(context, table, &values)?.first() {
        return Err(taken(table, &partition.name).at(spec.span));
    }
    let moved = selected(context, &source, Some(spec))?.into_iter().map(|before| {
        let location = PartitionLocation::Relative(before.name.path(&table.partition_keys));
        (before.clone(), Partition { location, ..before })
    });
    commit(context, transfer(&source, table, moved.collect())?)
}

/// Gives partitions new names or a new table, and moves their files if their places change.
pub fn transfer(source: &Table, table: &Table, pairs: Vec<(Partition, Partition)>) -> Result<Vec<Operation>> {
    let names = pairs.iter().map(|(before, _)| before.name.clone()).collect();
    let mut operations = vec![Operation::DropPartitions { table: source.clone(), names, with_files: false }];
    for (before, after) in &pairs {
        let (from, to) = (before.directory(source)?, after.directory(table)?);
        operations.extend((from != to).then_some(Operation::MoveDirectory { from, to }));
    }
    operations.push(Operation::AddPartitions {
        table: table.clone(),
        partitions: pairs.into_iter().map(|(_, after)| after).collect(),
    });
    Ok(operations)
}

/// PARTITION COLUMN. Every value must be one of the new type.
pub(super) fn change_key(context: &Context, table: &mut Table, key: &Column) -> Result<()> {
    let index = columns::position(&table.partition_keys, &key.name)?;
    if context.session.settings.get(&settings::CHECK_PARTITION_VALUES) && key.ty.is_primitive() {
        for partition in context.snapshot.partitions(table, &PartitionRange::default())? {
            let value = &partition.name.0[index];
            if value != DEFAULT_PARTITION && text_to_scalar(value, &key.ty)?.is_null() {
                return Err(Error::invalid(format!("the partition value '{value}' is no {}", key.ty)));
            }
        }
    }
    let comment = key.comment.clone().or(table.partition_keys[index].comment.take());
    table.partition_keys[index] = Column { comment, ..key.clone() };
    Ok(())
}

/// The name of a partition that may be about to be created.
pub(super) fn new_name(context: &Context, table: &Table, spec: &PartitionSpec) -> Result<PartitionName> {
    let name = whole_name(context, table, spec)?;
    if let Some((_, key)) = name.0.iter().zip(&table.partition_keys).find(|(value, _)| value.is_empty()) {
        return Err(Error::invalid(format!("the value of the partition key {} is empty", key.name)).at(spec.span));
    }
    context.session.check_partition_values(&name.0).map_err(|error| error.at(spec.span))?;
    Ok(name)
}

fn key_index(table: &Table, given: &PartitionValue) -> Result<usize> {
    let (name, keys) = (&given.key.name, &table.partition_keys);
    let error = || match keys.is_empty() {
        true => Error::invalid(format!("{} is not partitioned", table.name)),
        false => Error::not_found(format!("{name} is no partition key of {}", table.name))
            .hint(format!("its keys are {}", keys.iter().map(|key| &key.name).join(", "))),
    };
    keys.iter().position(|key| key.name == *name).ok_or_else(|| error().at(given.key.span))
}

fn text(context: &Context, value: &Expr, key: &Column) -> Result<String> {
    match &value.kind {
        ExprKind::Literal(Literal::String(text)) if text == DEFAULT_PARTITION || text.is_empty() => Ok(text.clone()),
        _ => context.planner().partition_value(value, key),
    }
}

pub(super) fn taken(table: &Table, name: &PartitionName) -> Error {
    Error::already_exists(format!("{} already has the partition {}", table.name, name.path(&table.partition_keys)))
}

fn not_found(context: &Context, table: &Table, spec: &PartitionSpec) -> Error {
    let written = context.request.text.get(spec.span.start..spec.span.end).unwrap_or_default();
    Error::not_found(format!("{} has no {written}", table.name)).at(spec.span)
}
