//! INSERT: checks its destinations, runs the plans that write staged files, and commits them all at once.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashSet;
use skep_hiveql::ast::{self, Ident, Insert, Query, TableTarget};
use skep_operators::IntoSkep;
use skep_operators::write::{Written, WrittenFile, too_many_partitions};
use skep_planner::{Destination, Planned, Rows, Target};
use skep_schemas::access::Privilege;
use skep_schemas::catalog::Location;
use skep_schemas::{Column, Error, HiveType, PartitionName, Properties, Result, Table, TableKind, settings};
use skep_storage::Layout;
use skep_warehouse::{Change, DataFile, Need, NewFile, Operation, PartitionRange, Reach, Scratch, WriteMode};

use crate::context::Context;
use crate::{commands, query};

/// What a statement other than INSERT writes into a table.
pub struct Fill {
    pub table: Arc<Table>,
    /// For each partition key, its value, or none if the rows give it.
    pub partition: Vec<Option<String>>,
    pub mode: WriteMode,
    /// What the same commit does first.
    pub before: Vec<Operation>,
    /// Files that the query reads under this table's name.
    pub source: Option<(Arc<Table>, Vec<DataFile>)>,
}

/// What becomes of the files of one destination.
pub struct Delivery {
    place: Place,
    layout: Layout,
    /// How many files each partition must have, for buckets and reducers.
    numbered: Option<u32>,
    /// Whether those that get no rows are written too.
    pub fills_gaps: bool,
}

pub enum Place {
    Table(Target, WriteMode),
    Directory(Location),
}

impl Place {
    pub fn with(self, context: &Context, rows: Rows, layout: Layout) -> Result<(Delivery, Destination)> {
        let layout = layout.compressed_as(&context.session.settings)?;
        let (target, near) = match &self {
            Self::Table(target, _) => {
                (Some(target.clone()), target.table.location.as_ref().filter(|_| !target.table.temporary))
            }
            Self::Directory(location) => (None, Some(location)),
        };
        let remote = near.filter(|near| near.is_remote()).cloned();
        let destination = Destination { rows, layout: layout.clone(), target, remote };
        Ok((Delivery { place: self, layout, numbered: destination.numbered_files(), fills_gaps: true }, destination))
    }
}

pub fn layout_of(table: &Table) -> Layout {
    Layout::new(&table.storage, &table.properties)
}

pub fn run(context: &mut Context, insert: &Insert) -> Result<()> {
    let (deliveries, planned) = plan(context, insert)?;
    write(context, deliveries, planned, Vec::new())
}

pub fn fill(context: &mut Context, query: &Query, fill: Fill) -> Result<()> {
    fill_all(context, [(query.clone(), fill)])
}

/// Runs the queries one after another, and commits once.
pub fn fill_all(context: &mut Context, fills: impl IntoIterator<Item = (Query, Fill)>) -> Result<()> {
    let mut staged = Vec::new();
    for (query, fill) in fills {
        let mut planner = context.planner().reading(fill.source);
        let layout = layout_of(&fill.table);
        let place = Place::Table(Target::new(fill.table, fill.partition), fill.mode);
        let (delivery, destination) = place.with(context, planner.bind(&query)?, layout)?;
        let planned = planner.write(vec![destination])?;
        staged.push(Staged::run(context, vec![delivery], planned, fill.before)?);
    }
    commit(context, staged)
}

pub fn plan(context: &Context, insert: &Insert) -> Result<(Vec<Delivery>, Planned)> {
    let mut targets = Vec::new();
    for branch in &insert.branches {
        targets.push(match &branch.destination {
            ast::Destination::Table { target: name, columns, .. } => {
                Some(target(context, name, columns).map_err(|error| error.at(name.name.span))?)
            }
            ast::Destination::Directory { .. } => None,
        });
    }
    let mut planner = context.planner();
    let branches = insert.branches.iter().zip(planner.branches(insert, &targets)?).zip(targets);
    let (mut deliveries, mut destinations) = (Vec::<Delivery>::new(), Vec::new());
    for ((branch, rows), target) in branches {
        let (place, layout) = match (&branch.destination, target) {
            (ast::Destination::Table { overwrite, if_not_exists, .. }, Some(target)) => {
                if *if_not_exists && partition_exists(context, &target).map_err(|error| error.at(branch.span))? {
                    continue;
                }
                if !*overwrite {
                    check_mutable(context, &target).map_err(|error| error.at(branch.span))?;
                }
                let layout = layout_of(&target.table);
                (Place::Table(target, if *overwrite { WriteMode::Overwrite } else { WriteMode::Append }), layout)
            }
            (ast::Destination::Directory { local, path, row_format, file_format }, _) => {
                let column = |(index, column): (usize, Column)| {
                    Column::new(
                        format!("_col{index}"),
                        if column.ty == HiveType::Void { HiveType::String } else { column.ty },
                    )
                };
                let columns = rows.columns(false).into_iter().enumerate().map(column).collect();
                let storage = commands::storage(row_format.as_ref(), file_format.as_ref(), columns)?;
                let location = context.session.locate(path, *local)?;
                context.snapshot.require(Need::OnPath(location.clone(), Reach::Replace))?;
                (Place::Directory(location), Layout::new(&storage, &Properties::new()))
            }
            _ => return Err(Error::internal("a table was not looked up")),
        };
        if deliveries.iter().any(|earlier| overlap(&earlier.place, &place)) {
            return Err(Error::invalid("two inserts of the statement write the same place").at(branch.span));
        }
        let (delivery, destination) = place.with(context, rows, layout)?;
        deliveries.push(delivery);
        destinations.push(destination);
    }
    Ok((deliveries, planner.write(destinations)?))
}

/// Checks the table, the PARTITION clause and the column list.
fn target(context: &Context, name: &TableTarget, listed: &[Ident]) -> Result<Target> {
    let (table, settings) = (context.table(&name.name)?, &context.session.settings);
    table.check_native()?;
    if matches!(table.kind, TableKind::View | TableKind::MaterializedView) {
        return Err(Error::invalid(format!("{} is a view, which takes no rows", table.name)));
    }
    // The commit would refuse too, but only after all the work.
    context.snapshot.require_on(&table, Privilege::Insert)?;
    if table.kind == TableKind::External && !settings.get(&settings::INSERT_INTO_EXTERNAL) {
        return Err(Error::denied(format!(
            "{} is external, and {} is off",
            table.name,
            settings::INSERT_INTO_EXTERNAL.key
        )));
    }
    let mut partition = vec![None; table.partition_keys.len()];
    if let Some(spec) = &name.partition {
        let mut seen = HashSet::new();
        for given in &spec.values {
            let Some(index) = table.partition_keys.iter().position(|key| key.name == given.key.name) else {
                let error = Error::not_found(format!("{} has no partition key {}", table.name, given.key.name));
                return Err(error
                    .suggest(&given.key.name, table.partition_keys.iter().map(|key| &key.name))
                    .at(given.key.span));
            };
            if !seen.insert(index) {
                return Err(Error::invalid(format!("PARTITION names {} twice", given.key.name)).at(given.key.span));
            }
            let value = given
                .value
                .as_ref()
                .map(|value| context.planner().partition_value(value, &table.partition_keys[index]));
            partition[index] = value.transpose()?;
        }
        if let Some((_, missing)) = table.partition_keys.iter().enumerate().find(|(index, _)| !seen.contains(index)) {
            return Err(Error::invalid(format!("PARTITION must name {} too", missing.name)).at(spec.span));
        }
    }
    if let Some(first) = partition.iter().position(Option::is_none) {
        if partition[first..].iter().any(Option::is_some) {
            return Err(Error::invalid("a dynamic partition key cannot come before one with a value"));
        } else if !settings.get(&settings::DYNAMIC_PARTITION) {
            return Err(
                Error::invalid("dynamic partitions are turned off").hint("set hive.exec.dynamic.partition=true")
            );
        } else if first == 0
            && name.partition.is_some()
            && settings.get(&settings::DYNAMIC_PARTITION_MODE).eq_ignore_ascii_case("strict")
        {
            let error = Error::invalid("strict mode wants a value for at least the first partition key");
            return Err(error.hint("give one, or set hive.exec.dynamic.partition.mode=nonstrict"));
        }
    }
    let mut target = Target::new(table, partition);
    if !listed.is_empty() {
        target.fed = listed_columns(&target, listed)?;
    }
    Ok(target)
}

fn listed_columns(target: &Target, listed: &[Ident]) -> Result<Vec<Column>> {
    let mut open: BTreeMap<&str, &Column> = target.fed.iter().map(|column| (&*column.name, column)).collect();
    let take = |name: &Ident| {
        open.remove(&*name.name).cloned().ok_or_else(|| {
            let error =
                Error::invalid(format!("{} is listed twice, or is no column that the query can fill", name.name));
            error.suggest(&name.name, open.keys()).at(name.span)
        })
    };
    listed.iter().map(take).collect()
}

fn partition_exists(context: &Context, target: &Target) -> Result<bool> {
    let name = target.partition.iter().cloned().collect::<Option<Vec<_>>>().filter(|values| !values.is_empty());
    let name = name.ok_or_else(|| Error::invalid("IF NOT EXISTS needs a value for every partition key"))?;
    Ok(context.snapshot.partition(&target.table, &PartitionName(name))?.is_some())
}

/// A table with `immutable=true` takes INSERT INTO only where it has no files.
fn check_mutable(context: &Context, target: &Target) -> Result<()> {
    let table = &target.table;
    if !commands::is_set(table, "immutable") {
        return Ok(());
    }
    let range = PartitionRange::prefix(target.partition.iter().flatten().cloned().collect());
    if context
        .snapshot
        .unrestricted()
        .files(table, &context.snapshot.partitions(table, &range)?)?
        .iter()
        .all(Vec::is_empty)
    {
        return Ok(());
    }
    Err(Error::invalid(format!("{} is immutable, and has rows there already", table.name)).hint("use INSERT OVERWRITE"))
}

/// Whether two destinations are sure to displace each other's files.
fn overlap(first: &Place, second: &Place) -> bool {
    match (first, second) {
        (Place::Directory(first), Place::Directory(second)) => first == second,
        (Place::Table(first, first_mode), Place::Table(second, second_mode)) => {
            first.table.id == second.table.id
                && [first_mode, second_mode].contains(&&WriteMode::Overwrite)
                && first.partition == second.partition
        }
        _ => false,
    }
}

pub fn write(context: &mut Context, deliveries: Vec<Delivery>, planned: Planned, before: Vec<Operation>) -> Result<()> {
    let staged = Staged::run(context, deliveries, planned, before)?;
    commit(context, vec![staged])
}

/// The files that a plan has written for its destinations.
struct Staged {
    deliveries: Vec<Delivery>,
    before: Vec<Operation>,
    written: BTreeMap<usize, Vec<WrittenFile>>,
    scratch: Scratch,
}

impl Staged {
    fn run(context: &mut Context, deliveries: Vec<Delivery>, planned: Planned, before: Vec<Operation>) -> Result<Self> {
        context.repeatable &= !planned.runs_programs;
        let mut written = BTreeMap::<_, Vec<_>>::new();
        let (scratch, _) = query::execute(context, planned, |batch, _| {
            let Written { destination, files } = Written::decode(&batch).skep()?;
            written.entry(destination).or_default().extend(files);
            Ok(())
        })?;
        Ok(Self { deliveries, before, written, scratch })
    }
}

fn commit(context: &mut Context, staged: Vec<Staged>) -> Result<()> {
    let mut change = context.change();
    let folders = staged.into_iter().map(|staged| deliver(context, staged, &mut change));
    // They hold the files until the commit has taken them.
    let _folders = folders.collect::<Result<Vec<Scratch>>>()?;
    context.commit(change)
}

fn deliver(context: &Context, staged: Staged, change: &mut Change) -> Result<Scratch> {
    let Staged { deliveries, before, mut written, scratch } = staged;
    let mut touched = BTreeMap::new();
    before.into_iter().for_each(|operation| change.push(operation));
    for (index, delivery) in deliveries.iter().enumerate() {
        let mut partitions = delivery.by_partition(written.remove(&index).unwrap_or_default());
        let most = context.session.settings.get(&settings::MAX_DYNAMIC_PARTITIONS).max(1) as usize;
        if partitions.len() > most {
            return Err(too_many_partitions(most));
        }
        match &delivery.place {
            Place::Directory(location) => {
                let files = partitions.into_values().next().unwrap_or_default();
                change.overwrite_directory(location.clone(), delivery.complete(files, true, &scratch)?);
            }
            Place::Table(target, mode) => {
                if target.dynamic().next().is_none() {
                    partitions.entry(Vec::new()).or_default();
                } else if partitions.is_empty()
                    && !context.is_checking()
                    && context.session.settings.get(&settings::ERROR_ON_EMPTY_PARTITION)
                {
                    return Err(Error::data(format!(
                        "the insert gives {} no partition, and hive.error.on.empty.partition is on",
                        target.table.name
                    )));
                }
                for (values, files) in partitions {
                    let name = PartitionName(target.partition.iter().flatten().cloned().chain(values).collect());
                    let overwrite = *mode == WriteMode::Overwrite;
                    if touched
                        .insert((target.table.id, name.clone()), overwrite)
                        .is_some_and(|earlier| earlier || overwrite)
                    {
                        let path = name.path(&target.table.partition_keys);
                        return Err(Error::invalid(format!(
                            "two inserts of the statement write {path} of {}, and one overwrites it",
                            target.table.name
                        )));
                    }
                    change.write(&target.table, name, *mode, delivery.complete(files, overwrite, &scratch)?);
                }
            }
        }
    }
    Ok(scratch)
}

impl Delivery {
    fn file(&self, path: std::path::PathBuf, number: u32) -> NewFile {
        NewFile::new(path, format!("{number:06}_0{}", self.layout.extension()))
    }

    /// Where rows have no numbers, each task of a cluster has written a file 0, and they are numbered in its order.
    fn by_partition(&self, files: Vec<WrittenFile>) -> BTreeMap<Vec<String>, Vec<(u32, NewFile)>> {
        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        for WrittenFile { values, number, path, statistics, sent } in files {
            let partition = partitions.entry(values).or_default();
            let number = if self.numbered.is_some() { number } else { partition.len() as u32 };
            partition.push((number, NewFile { statistics: Some(statistics), sent, ..self.file(path, number) }));
        }
        partitions
    }

    /// Adds the empty files that Hive leaves in an overwritten place: other engines find a bucket by counting files.
    fn complete(&self, mut files: Vec<(u32, NewFile)>, overwrite: bool, scratch: &Scratch) -> Result<Vec<NewFile>> {
        let wanted = if self.fills_gaps && (overwrite || !files.is_empty()) { self.numbered.unwrap_or(1) } else { 0 };
        let written = HashSet::<u32>::from_iter(files.iter().map(|(number, _)| *number));
        for number in (0..wanted).filter(|number| !written.contains(number)) {
            let path = scratch.new_file();
            let statistics = Some(self.layout.create(&path)?.finish()?);
            files.push((number, NewFile { statistics, ..self.file(path, number) }));
        }
        files.sort_by_key(|(number, _)| *number);
        Ok(files.into_iter().map(|(_, file)| file).collect())
    }
}
