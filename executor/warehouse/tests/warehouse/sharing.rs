//! Handles that are opened apart share a home as processes do.

use skep_warehouse::WriteMode::Append;
use skep_warehouse::{NewFile, Operation, Warehouse};
use tempfile::TempDir;

use crate::{change, key, read, table};

#[test]
fn the_catalog_changes_hands_without_failing_anyone() {
    let folder = TempDir::new().unwrap();
    let home = folder.path().join("longer than a socket's address allows ".repeat(4));
    let (t, first) = (table("t", &[]), Warehouse::open(&home).unwrap());
    first.commit(change(&first.snapshot().unwrap(), [Operation::CreateTable(t.clone())])).unwrap();
    let append = || {
        let warehouse = Warehouse::open(&home).unwrap();
        let (snapshot, staging) = (warehouse.snapshot().unwrap(), warehouse.staging().unwrap());
        let file = NewFile::new(staging.new_file(), "000000_0");
        std::fs::write(&file.path, "row").unwrap();
        let write = Operation::Write { table: t.clone(), mode: Append, partitions: vec![(key(&[]), vec![file])] };
        warehouse.commit(change(&snapshot, [write])).unwrap();
    };
    std::thread::scope(|scope| {
        (0..8).for_each(|_| drop(scope.spawn(|| (0..5).for_each(|_| append()))));
        drop(first);
    });
    let last = Warehouse::open(&home).unwrap();
    assert_eq!(read(&last.snapshot().unwrap(), &t).len(), 40);
    last.verify().unwrap();
}
