//! ALTER TABLE and ALTER VIEW: the forms that change a definition. No form rewrites a file.

use std::sync::Arc;

use skep_hiveql::ast::{AlterTable, ObjectKind, ObjectName, PartitionSpec, TableTarget};
use skep_schemas::partition::PartitionLocation;
use skep_schemas::{Error, Partition, Properties, Result, Storage, Table, settings};
use skep_warehouse::{Operation, PartitionRange, Snapshot};

use super::{
    columns, commit, constraints, deltas, formats, indexes, maintenance, partitions, repair, resolve_source, tables,
    views,
};
use crate::context::Context;

pub(super) fn run(context: &mut Context, kind: ObjectKind, target: &TableTarget, action: &AlterTable) -> Result<()> {
    use AlterTable as A;
    let table = context.table(&target.name)?;
    if tables::kind_of(&table) != kind {
        return Err(tables::wrong_kind(&table, "ALTER").at(target.name.span));
    }
    let applies = match action {
        A::Rename(_) | A::SetProperties(_) | A::UnsetProperties { .. } | A::SetOwner(_) => true,
        A::AddPartitions { .. } | A::DropPartitions { .. } => kind != ObjectKind::MaterializedView,
        A::SetRewrite(_) | A::Rebuild => kind == ObjectKind::MaterializedView,
        _ => kind == ObjectKind::Table,
    };
    if !applies {
        return Err(Error::invalid(format!("{} does not take this change", table.name)).at(target.name.span));
    }
    match (action, &target.partition) {
        (A::AddPartitions { if_not_exists, partitions }, _) => {
            partitions::add(context, &table, partitions, *if_not_exists)
        }
        (A::DropPartitions { if_exists, partitions, purge }, _) => {
            partitions::drop(context, &table, partitions, *if_exists, *purge)
        }
        (A::RenamePartition(new), Some(old)) => partitions::rename(context, &table, old, new),
        (A::ExchangePartition { partition, source }, _) => partitions::exchange(context, &table, partition, source),
        (A::RecoverPartitions, _) => repair::run(context, target, true, false),
        (A::Compact(_), spec) if deltas::convert(context, &table, spec.as_ref())? => Ok(()),
        (A::Concatenate | A::Compact(_), spec) => maintenance::rewrite(context, table, spec.as_ref(), &[]),
        (A::Rebuild, _) => views::rebuild(context, table),
        (A::Archive | A::Unarchive, _) => {
            Err(Error::unsupported("Skep does not write Hadoop archives").hint("use CONCATENATE"))
        }
        (A::SetSkewedLocations(_), _) => Err(Error::unsupported("skewed values cannot have locations of their own")),
        (_, Some(spec)) => alter_partitions(context, &table, spec, action),
        (_, None) => alter_table(context, Arc::unwrap_or_clone(table), action),
    }
}

fn alter_table(context: &mut Context, before: Table, action: &AlterTable) -> Result<()> {
    use AlterTable as A;
    let (mut table, mut operations) = (before.clone(), Vec::new());
    match action {
        A::Rename(name) => operations.extend(rename(context, &mut table, name)?),
        A::SetProperties(properties) => table.properties.extend(properties.clone()),
        A::UnsetProperties { keys, if_exists } => {
            for key in keys {
                if table.properties.remove(key).is_none() && !if_exists {
                    return Err(
                        Error::not_found(format!("{} has no property '{key}'", table.name)).hint("add IF EXISTS")
                    );
                }
            }
        }
        A::SetOwner(owner) => table.owner.clone_from(owner),
        A::SetRewrite(enabled) => drop(table.properties.insert(views::REWRITE.to_owned(), enabled.to_string())),
        A::AddConstraint(definition) => constraints::add(context, &mut table, std::slice::from_ref(definition))?,
        A::DropConstraint(name) => constraints::drop(&mut table, name)?,
        A::ChangePartitionKey(key) => partitions::change_key(context, &mut table, key)?,
        A::SetLocation(text) => {
            // As in Hive, the partitions stay where they are.
            operations.extend(each_partition(&context.snapshot, &before, |partition| {
                partition.location = PartitionLocation::Absolute(partition.directory(&before)?);
                Ok(())
            })?);
            table.location = Some(resolve_source(context, text)?);
        }
        _ => alter_storage(&mut table.storage, &mut table.properties, action)?,
    }
    tables::touch(context, &mut table.properties);
    if formats::has_schema(&table) && table.storage.columns != before.storage.columns {
        let error = Error::invalid(format!("the columns of {} come from its Avro schema", table.name));
        return Err(error.hint("change that, or unset avro.schema.literal and avro.schema.url"));
    }
    formats::fetch_schema(context, &mut table)?;
    tables::settle(&mut table)?;
    if tables::is_set(&before, "transactional") && !tables::is_set(&table, "transactional") {
        return Err(Error::invalid(format!("{} is transactional, and that cannot be undone", table.name)));
    }

    if let A::AddColumns { cascade, .. }
    | A::ReplaceColumns { cascade, .. }
    | A::ChangeColumn { cascade, .. }
    | A::UpdateColumns { cascade } = action
    {
        if context.session.settings.get(&settings::CHECK_TYPE_CHANGES) {
            columns::check_compatible(&before.storage.columns, &table.storage.columns)?;
        }
        if let A::ChangeColumn { old, column, constraints, .. } = action {
            constraints::follow(context, &mut table, Some((&old.name, &column.name)))?;
            constraints::add(context, &mut table, constraints)?;
            indexes::follow_rename(&mut table, &old.name, &column.name);
        } else {
            constraints::follow(context, &mut table, None)?;
        }
        if *cascade {
            operations.extend(each_partition(&context.snapshot, &before, |partition| {
                let storage = Arc::make_mut(&mut partition.storage);
                if let A::ChangeColumn { old, column, .. } = action {
                    columns::rename_references(storage, &old.name, &column.name);
                }
                storage.columns.clone_from(&table.storage.columns);
                Ok(())
            })?);
        }
    }
    operations.push(Operation::AlterTable { before, after: Box::new(table) });
    commit(context, operations)
}

fn rename(context: &Context, table: &mut Table, name: &ObjectName) -> Result<Option<Operation>> {
    let new = tables::new_name(context, name)?;
    if new != table.name && !tables::is_free(context, &new, table.temporary)? {
        return Err(tables::taken(&new).at(name.span));
    }
    let old = std::mem::replace(&mut table.name, new);
    context.session.relocate(&context.snapshot, &old, table)
}

fn alter_partitions(context: &mut Context, table: &Table, spec: &PartitionSpec, action: &AlterTable) -> Result<()> {
    let values = partitions::values(context, table, spec)?;
    if values.contains(&None) {
        if matches!(action, AlterTable::SetLocation(_)) {
            partitions::whole_name(context, table, spec)?;
        }
        if !context.session.settings.get(&settings::DYNAMIC_PARTITION) {
            let error = Error::invalid("dynamic partitions are turned off, so every key needs a value");
            return Err(error.hint("set hive.exec.dynamic.partition=true").at(spec.span));
        }
    }
    let mut partitions = Vec::new();
    for before in partitions::selected(context, table, Some(spec))? {
        let mut after = before.clone();
        match action {
            AlterTable::SetLocation(text) => after.location = partitions::place(table, resolve_source(context, text)?),
            _ => {
                let storage = Arc::make_mut(&mut after.storage);
                alter_storage(storage, &mut after.properties, action)?;
                storage.columns = skep_storage::check_definition(storage, &table.properties)?;
                columns::check(storage, &table.partition_keys)?;
            }
        }
        tables::touch(context, &mut after.properties);
        partitions.push((before, after));
    }
    commit(context, [Operation::AlterPartitions { table: table.clone(), partitions }])
}

/// The changes that a table and a partition take alike.
fn alter_storage(storage: &mut Storage, properties: &mut Properties, action: &AlterTable) -> Result<()> {
    use AlterTable as A;
    match action {
        A::AddColumns { columns, .. } => storage.columns.extend(columns.clone()),
        A::ReplaceColumns { columns, .. } => storage.columns.clone_from(columns),
        A::ChangeColumn { old, column, position, .. } => columns::change(storage, old, column, position.as_ref())?,
        A::SetSerde { class, properties } => {
            class.iter().for_each(|class| storage.serde.clone_from(class));
            storage.serde_properties.extend(properties.clone());
        }
        A::SetFileFormat(format) => formats::apply(storage, None, Some(format))?,
        A::SetBuckets(buckets) => storage.buckets.clone_from(buckets),
        A::SetBucketCount(count) => match &mut storage.buckets {
            Some(buckets) => buckets.count = *count,
            None => {
                return Err(
                    Error::invalid("there are no buckets to count").hint("write CLUSTERED BY (...) INTO n BUCKETS")
                );
            }
        },
        A::NotSorted => storage.buckets.iter_mut().for_each(|buckets| buckets.sorted_by.clear()),
        A::SetSkew(skew) => storage.skew.clone_from(skew),
        A::NotStoredAsDirectories => match &mut storage.skew {
            Some(skew) => skew.as_directories = false,
            None => return Err(Error::invalid("the table is not skewed")),
        },
        // The planner trusts only what it measured in the files, so these are kept for other readers.
        A::UpdateStatistics { column: Some(column), properties: figures } => {
            columns::find(&storage.columns, column)?;
            properties.extend(
                figures.iter().map(|(key, value)| (format!("statistics.{}.{key}", column.name), value.clone())),
            );
        }
        A::UpdateStatistics { column: None, properties: figures } => {
            let is_valid = |(key, value): &(&String, &String)| {
                ["numRows", "rawDataSize"].contains(&key.as_str()) && value.parse::<i64>().is_ok()
            };
            if let Some((key, value)) = figures.iter().find(|figure| !is_valid(figure)) {
                let error = Error::invalid(format!("cannot set the statistic '{key}' to '{value}'"));
                return Err(error.hint("numRows and rawDataSize take whole numbers"));
            }
            properties.extend(figures.clone());
        }
        // The SerDe has its say on the columns after every change.
        A::Touch | A::UpdateColumns { .. } => {}
        _ => return Err(Error::invalid("a partition does not take this change").hint("leave out PARTITION (...)")),
    }
    Ok(())
}

/// The operation that changes each of a table's partitions, if it has keys.
pub fn each_partition(
    snapshot: &Snapshot,
    table: &Table,
    change: impl Fn(&mut Partition) -> Result<()>,
) -> Result<Option<Operation>> {
    if table.partition_keys.is_empty() {
        return Ok(None);
    }
    let changed = snapshot.partitions(table, &PartitionRange::default())?.into_iter().map(|before| {
        let mut after = before.clone();
        change(&mut after).map(|()| (before, after))
    });
    Ok(Some(Operation::AlterPartitions { table: table.clone(), partitions: changed.collect::<Result<_>>()? }))
}
