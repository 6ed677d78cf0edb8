//! Random statements, what each should leave, and what a home really holds.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use skep_schemas::catalog::{Location, TableId};
use skep_schemas::events::{Event, Origin};
use skep_schemas::{Column, Error, HiveType, PartitionName, Result, Storage, Table, TableKind, TableName, Version};
use skep_warehouse::{
    Change, Committed, Moment, NewFile, Operation, PartitionRange, Snapshot, Warehouse, WriteMode, is_hidden,
};

/// By table and partition, the sorted contents of the files.
pub type Contents = BTreeMap<String, BTreeMap<String, Vec<String>>>;

#[derive(Debug, Clone)]
pub enum Statement {
    /// Creates the tables that are missing. Each part is a table, a partition and the contents of its new files.
    Write(WriteMode, Vec<(String, String, Vec<String>)>),
    /// Moves the first file of a partition to one of another table, as LOAD DATA INPATH does.
    Load {
        from: (String, String),
        content: String,
        to: (String, String),
    },
    DropPartition(String, String),
    DropTable(String),
    Rename(String, String),
    /// Gives a table what it had at a version.
    Restore(String, Version, BTreeMap<String, Vec<String>>),
    Transaction(Vec<Statement>),
}

/// The table `far` lies on another file system.
const TABLES: [&str; 3] = ["a", "b", "far"];

impl Statement {
    pub fn random(random: &mut StdRng, now: &Contents) -> Self {
        let partitions =
            now.iter().flat_map(|(table, partitions)| partitions.iter().map(move |partition| (table, partition)));
        let existing = partitions.choose(random);
        let partition = |random: &mut StdRng| format!("p{}", random.random_range(0..2));
        let elsewhere = existing.and_then(|(table, _)| now.keys().find(|other| *other != table));
        match (random.random_range(0..10), existing, elsewhere) {
            (0, Some((table, (name, _))), _) => Self::DropPartition(table.clone(), name.clone()),
            (1, Some((table, _)), _) => Self::DropTable(table.clone()),
            (2, Some((table, _)), _) if table != "far" => {
                Self::Rename(table.clone(), format!("t{}", random.random::<u32>()))
            }
            (3 | 4, Some((table, (name, files))), Some(other)) if !files.is_empty() => Self::Load {
                from: (table.clone(), name.clone()),
                content: files[0].clone(),
                to: (other.clone(), partition(random)),
            },
            (choice, ..) => {
                let mut parts = BTreeMap::new();
                for _ in 0..random.random_range(1..4) {
                    let files =
                        (0..random.random_range(0..3)).map(|_| format!("{:08x}", random.random::<u32>())).collect();
                    parts.insert((TABLES[random.random_range(0..TABLES.len())].to_owned(), partition(random)), files);
                }
                let parts = parts.into_iter().map(|((table, partition), files)| (table, partition, files)).collect();
                Self::Write(if choice % 2 == 0 { WriteMode::Append } else { WriteMode::Overwrite }, parts)
            }
        }
    }

    pub fn applied_to(&self, before: &Contents) -> Contents {
        let mut after = before.clone();
        fn files<'a>(all: &'a mut Contents, table: &str, partition: &str) -> &'a mut Vec<String> {
            all.entry(table.to_owned()).or_default().entry(partition.to_owned()).or_default()
        }
        match self {
            Self::Write(mode, parts) => parts.iter().for_each(|(table, partition, new)| {
                let files = files(&mut after, table, partition);
                files.retain(|_| *mode == WriteMode::Append);
                files.extend(new.clone());
            }),
            Self::Load { from, content, to } => {
                files(&mut after, &from.0, &from.1).retain(|file| file != content);
                files(&mut after, &to.0, &to.1).push(content.clone());
            }
            Self::DropPartition(table, partition) => drop(after.get_mut(table).unwrap().remove(partition)),
            Self::Restore(table, _, partitions) => drop(after.insert(table.clone(), partitions.clone())),
            Self::Transaction(parts) => return parts.iter().fold(after, |now, part| part.applied_to(&now)),
            Self::DropTable(table) => drop(after.remove(table)),
            Self::Rename(from, to) => {
                let partitions = after.remove(from).unwrap();
                after.insert(to.clone(), partitions);
            }
        }
        after.values_mut().flat_map(BTreeMap::values_mut).for_each(|files| files.sort());
        after
    }

    pub fn run(&self, warehouse: &Warehouse) -> Result<Committed> {
        if let Self::Transaction(parts) = self {
            let session = warehouse.session();
            session.begin()?;
            parts.iter().try_for_each(|part| part.run(&session).map(drop))?;
            return session.commit_transaction(Origin::new("tester"));
        }
        let gone = || Error::conflict("it is gone");
        let (snapshot, staging) = (warehouse.snapshot()?, warehouse.staging()?);
        let mut change = Change::new(&snapshot, Origin::new("tester"));
        let root = Some(snapshot.database("default")?.location).filter(Location::is_remote);
        let new_table = |name: &str| new_table(root.as_ref().unwrap_or(&Location("dfs:/warehouse".into())), name);
        let table = |name: &str| snapshot.table(&new_table(name).name).map(|table| (*table).clone());
        let key = |value: &String| PartitionName(vec![value.clone()]);
        let stage = |content: &String| {
            let path = staging.new_file();
            fs::write(&path, content).unwrap();
            NewFile::new(path, "000000_0")
        };
        match self {
            Self::Write(mode, parts) => {
                let mut created = BTreeMap::new();
                for (name, partition, files) in parts {
                    let table = created.entry(name).or_insert_with(|| {
                        table(name).unwrap_or_else(|_| {
                            let table = new_table(name);
                            change.create_table(table.clone());
                            table
                        })
                    });
                    change.write(table, key(partition), *mode, files.iter().map(stage).collect());
                }
            }
            Self::Load { from, content, to } => {
                let source = table(&from.0)?;
                let files =
                    snapshot.files(&source, &[snapshot.partition(&source, &key(&from.1))?.ok_or_else(gone)?])?.concat();
                let file = files
                    .iter()
                    .find(|file| String::from_utf8(file.read().unwrap()).unwrap() == *content)
                    .ok_or_else(gone)?;
                let files = vec![(file.name.clone(), file.stamp())];
                change.push(Operation::RemoveFiles { directory: file.location.parent().unwrap(), files });
                change.write(&table(&to.0)?, key(&to.1), WriteMode::Append, vec![stage(content)]);
            }
            Self::DropPartition(name, partition) => {
                change.push(Operation::DropPartitions {
                    table: table(name)?,
                    names: vec![key(partition)],
                    with_files: true,
                });
            }
            Self::Restore(name, version, _) => {
                let old = snapshot.as_of(Moment::Version(*version))?.table(&new_table(name).name)?;
                if snapshot.table_by_id(old.id)?.is_some_and(|now| now.name != old.name) {
                    return Err(gone());
                }
                // Altering it first makes the statement conflict with a rename.
                match table(name) {
                    Ok(now) if now.id == old.id => {
                        change.push(Operation::AlterTable { after: Box::new(now.clone()), before: now })
                    }
                    Ok(other) => change.push(Operation::DropTable(other)),
                    Err(_) => {}
                }
                change.push(Operation::Restore { table: (*old).clone(), partition: Vec::new(), version: *version });
            }
            Self::Transaction(_) => {}
            Self::DropTable(name) => change.push(Operation::DropTable(table(name)?)),
            Self::Rename(from, to) => {
                let before = table(from)?;
                let after = Box::new(Table { id: before.id, ..new_table(to) });
                change.push(Operation::MoveDirectory {
                    from: before.location.clone().unwrap(),
                    to: after.location.clone().unwrap(),
                });
                change.push(Operation::AlterTable { before, after });
            }
        }
        warehouse.commit(change)
    }
}

fn new_table(root: &Location, name: &str) -> Table {
    let (serde, input_format, output_format, serde_properties) = Default::default();
    let columns = vec![Column::new("line", HiveType::String)];
    Table {
        id: TableId::generate(),
        name: TableName { database: "default".into(), table: name.into() },
        kind: TableKind::Managed,
        owner: "tester".into(),
        created_at: 0,
        location: Some(root.join(name)),
        storage: Storage { columns, serde, input_format, output_format, serde_properties, buckets: None, skew: None },
        partition_keys: vec![Column::new("p", HiveType::String)],
        properties: Default::default(),
        view: None,
        constraints: Vec::new(),
        temporary: false,
    }
}

fn sorted(contents: impl Iterator<Item = String>) -> Vec<String> {
    let mut contents: Vec<_> = contents.collect();
    contents.sort();
    contents
}

/// What Skep's queries see.
pub fn queried(warehouse: &Warehouse) -> Contents {
    read(&warehouse.snapshot().unwrap()).unwrap()
}

pub fn read(snapshot: &Snapshot) -> Result<Contents> {
    let read = |table: &Table| {
        let partitions = snapshot.partitions(table, &PartitionRange::default())?;
        let files = snapshot.files(table, &partitions)?;
        let contents =
            files.iter().map(|files| sorted(files.iter().map(|file| String::from_utf8(file.read().unwrap()).unwrap())));
        Ok(partitions.iter().map(|partition| partition.name.0[0].clone()).zip(contents).collect())
    };
    snapshot.tables("default")?.iter().map(|table| read(table).map(|found| (table.name.table.clone(), found))).collect()
}

/// What another engine sees.
pub fn published(home: &Path) -> Contents {
    let list = |path: &Path| {
        let entries = fs::read_dir(path).into_iter().flatten().map(|entry| entry.unwrap());
        entries
            .map(|entry| (entry.file_name().into_string().unwrap(), entry.path()))
            .filter(|(name, _)| !is_hidden(name))
    };
    let partition = |(name, path): (String, std::path::PathBuf)| {
        (name[2..].to_owned(), sorted(list(&path).map(|(_, path)| fs::read_to_string(path).unwrap())))
    };
    list(&home.join("dfs/warehouse")).map(|(table, path)| (table, list(&path).map(partition).collect())).collect()
}

/// Every file that a commit displaced can still be had.
pub fn assert_recoverable(warehouse: &Warehouse) {
    let store = walkdir::WalkDir::new(warehouse.paths().home().join("store")).into_iter().map(Result::unwrap);
    let store: BTreeMap<_, _> =
        store.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.into_path())).collect();
    for event in warehouse.commits(Version(1), usize::MAX).unwrap().iter().flat_map(|(commit, _)| &commit.events) {
        let Event::FilesReplaced { retired, .. } = event else { continue };
        for file in retired {
            let content = fs::read(&store[&file.id.to_string()]).unwrap();
            assert!(content.len() as u64 == file.size && !content.contains(&0), "{file:?} is damaged");
        }
    }
}
