//! MSCK: comparing a table's partitions with the directories below it.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use skep_hiveql::ast::TableTarget;
use skep_schemas::catalog::Location;
use skep_schemas::partition::{PartitionLocation, unescape};
use skep_schemas::{Error, Partition, PartitionName, Result, Table, settings};
use skep_warehouse::{Lister, Operation, is_hidden};

use super::{commit, partitions, tables};
use crate::context::Context;

pub(super) fn run(context: &mut Context, target: &TableTarget, add: bool, drop: bool) -> Result<()> {
    let table = tables::stored(context, &target.name, "repair")?;
    let values = target
        .partition
        .as_ref()
        .map(|spec| partitions::values(context, &table, spec))
        .transpose()?
        .unwrap_or_default();
    let (mut found, mut missing) = (BTreeMap::new(), Vec::new());
    if let Some(root) = table.location.as_ref().filter(|_| !table.partition_keys.is_empty()) {
        context.session.warehouse.check_published(root)?;
        let paths = context.snapshot.paths().clone();
        let lister = Lister::new(&paths);
        lister.look_ahead([root], false);
        found = directories(context, &lister, &table, root)?;
        found.retain(|name, _| name.fits(&values));
        let mut claimed = BTreeSet::new();
        for partition in partitions::matching(context, &table, &values)? {
            found.remove(&partition.name);
            let directory = partition.directory(&table)?;
            if !lister.is_directory(&directory)? && paths.status(&directory)?.is_none() {
                missing.push(partition.name);
            }
            claimed.insert(directory);
        }
        found.retain(|_, path| !claimed.contains(&root.join(path)));
    }

    let label = |name: &PartitionName| format!("{}:{}", table.name.table, name.path(&table.partition_keys));
    let summary = |title: &str, names: Vec<&PartitionName>| {
        (!names.is_empty()).then(|| format!("{title}:\t{}", names.into_iter().map(label).join("\t")))
    };
    let mut report = Vec::from_iter(summary("Partitions not in metastore", found.keys().collect()));
    report.extend(summary("Partitions missing from filesystem", missing.iter().collect()));
    let mut operations = Vec::new();
    if add {
        report.extend(found.keys().map(|name| format!("Repair: Added partition to metastore {}", label(name))));
        let new = partitions::maker(context, &table);
        let partitions = found
            .into_iter()
            .map(|(name, path)| Partition { location: PartitionLocation::Relative(path), ..new(name) });
        operations.push(Operation::AddPartitions { table: (*table).clone(), partitions: partitions.collect() });
        operations.extend((!table.temporary).then(|| Operation::Adopt(Vec::from_iter(table.location.clone()))));
    }
    if drop {
        report.extend(missing.iter().map(|name| format!("Repair: Dropped partition from metastore {}", label(name))));
        operations.push(Operation::DropPartitions { table: (*table).clone(), names: missing, with_files: false });
    }
    commit(context, operations)?;
    context.print_lines("result", report)
}

/// The partitions that the directories spell, each with its path below `root`.
fn directories(
    context: &mut Context,
    lister: &Lister<'_>,
    table: &Table,
    root: &Location,
) -> Result<BTreeMap<PartitionName, String>> {
    let validation = context.session.settings.get(&settings::MSCK_VALIDATION).to_lowercase();
    let mut level = vec![(Vec::new(), String::new())];
    for key in &table.partition_keys {
        let mut next = Vec::new();
        for (values, parent) in level {
            context.check_cancelled()?;
            for (name, status) in lister.entries(&root.join(parent.trim_end_matches('/')))?.unwrap_or_default() {
                let value = name
                    .split_once('=')
                    .filter(|(given, _)| unescape(given).to_lowercase() == key.name)
                    .map(|(_, value)| value);
                let is_spelt_well =
                    |value: &&str| !value.is_empty() && (validation == "ignore" || !value.contains(char::is_control));
                match value.filter(is_spelt_well) {
                    Some(value) if status.is_dir() => {
                        next.push(([values.clone(), vec![unescape(value)]].concat(), format!("{parent}{name}/")));
                    }
                    _ if is_hidden(&name) => {}
                    _ => {
                        let message =
                            format!("{parent}{name} in {} is no directory of the form {}=VALUE", table.name, key.name);
                        if validation == "throw" {
                            return Err(Error::data(message).hint("move it, or set hive.msck.path.validation=skip"));
                        }
                        context.output.warning(&message);
                    }
                }
            }
        }
        level = next;
    }
    Ok(level
        .into_iter()
        .sorted()
        .map(|(values, path)| (PartitionName(values), path.trim_end_matches('/').to_owned()))
        .collect())
}
