#![cfg(test)]

mod conflicts;
mod files;
mod home;
mod sharing;

use std::fs;
use std::path::PathBuf;

use skep_schemas::catalog::{Location, TableId};
use skep_schemas::events::Origin;
use skep_schemas::{Column, HiveType, PartitionName, Result, Storage, Table, TableKind, TableName, Version};
use skep_warehouse::{Change, NewFile, Operation, Options, PartitionRange, Scratch, Snapshot, Warehouse, WriteMode};
use tempfile::TempDir;

struct Fixture {
    warehouse: Warehouse,
    staging: Scratch,
    home: TempDir,
}

impl Fixture {
    fn new() -> Self {
        Self::with(Options::default())
    }

    fn with(options: Options) -> Self {
        let home = TempDir::new().unwrap();
        let warehouse = Warehouse::open_with(home.path(), options).unwrap();
        Self { staging: warehouse.staging().unwrap(), warehouse, home }
    }

    fn snapshot(&self) -> Snapshot {
        self.warehouse.snapshot().unwrap()
    }

    fn commit_at(&self, snapshot: &Snapshot, operations: impl IntoIterator<Item = Operation>) -> Result<Version> {
        Ok(self.warehouse.commit(change(snapshot, operations))?.version)
    }

    fn commit(&self, operations: impl IntoIterator<Item = Operation>) -> Version {
        self.commit_at(&self.snapshot(), operations).unwrap()
    }

    fn create(&self, table: Table) -> Table {
        self.commit([Operation::CreateTable(table.clone())]);
        table
    }

    fn file(&self, name: &str, content: &str) -> NewFile {
        let path = self.staging.new_file();
        fs::write(&path, content).unwrap();
        NewFile::new(path, name)
    }

    fn write(&self, table: &Table, partition: &[&str], mode: WriteMode, content: &str) -> Operation {
        Operation::Write {
            table: table.clone(),
            mode,
            partitions: vec![(key(partition), vec![self.file("000000_0", content)])],
        }
    }

    fn path(&self, table: &Table, below: &str) -> PathBuf {
        self.warehouse.paths().path(&table.location.as_ref().unwrap().join(below)).unwrap()
    }
}

fn change(snapshot: &Snapshot, operations: impl IntoIterator<Item = Operation>) -> Change {
    let mut change = Change::new(snapshot, Origin::new("tester"));
    operations.into_iter().for_each(|operation| change.push(operation));
    change
}

fn key(values: &[&str]) -> PartitionName {
    PartitionName(values.iter().map(|value| (*value).to_owned()).collect())
}

fn table(name: &str, keys: &[&str]) -> Table {
    let (serde, input_format, output_format, serde_properties) = Default::default();
    let columns = vec![Column::new("line", HiveType::String)];
    Table {
        id: TableId::generate(),
        name: TableName { database: "default".into(), table: name.into() },
        kind: TableKind::Managed,
        owner: "tester".into(),
        created_at: 0,
        location: Some(Location(format!("dfs:/warehouse/{name}"))),
        storage: Storage { columns, serde, input_format, output_format, serde_properties, buckets: None, skew: None },
        partition_keys: keys.iter().map(|key| Column::new(*key, HiveType::String)).collect(),
        properties: Default::default(),
        view: None,
        constraints: Vec::new(),
        temporary: false,
    }
}

/// Each file of the table as `name=content`.
fn read(snapshot: &Snapshot, table: &Table) -> Vec<String> {
    let files = snapshot.files(table, &snapshot.partitions(table, &PartitionRange::default()).unwrap()).unwrap();
    files
        .concat()
        .iter()
        .map(|file| format!("{}={}", file.name, String::from_utf8(file.read().unwrap()).unwrap()))
        .collect()
}
