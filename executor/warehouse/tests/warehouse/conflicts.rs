use skep_schemas::{Column, ErrorKind, HiveType, Table};
use skep_warehouse::Operation;
use skep_warehouse::WriteMode::{Append, Overwrite};

use crate::{Fixture, change, key, read, table};

#[test]
fn writes_conflict_only_over_what_they_read_or_relied_on() {
    type Other = fn(&Fixture, &Table) -> Operation;
    let append_to_1: Other = |fixture, t| fixture.write(t, &["1"], Append, "other");
    let append_to_new: Other = |fixture, t| fixture.write(t, &["new"], Append, "other");
    let drop_1: Other =
        |_, t| Operation::DropPartitions { table: t.clone(), names: vec![key(&["1"])], with_files: true };
    let drop_table: Other = |_, t| Operation::DropTable(t.clone());
    let add_column: Other = |_, t| {
        let mut after = Box::new(t.clone());
        after.storage.columns.push(Column::new("more", HiveType::Int));
        Operation::AlterTable { before: t.clone(), after }
    };
    let set_owner: Other =
        |_, t| Operation::AlterTable { before: t.clone(), after: Box::new(Table { owner: "x".into(), ..t.clone() }) };
    // What this statement reads and writes, what commits meanwhile, and whether they conflict.
    let cases = [
        (None, "1", Append, append_to_1, false),
        (None, "1", Overwrite, append_to_1, false),
        (None, "new", Append, append_to_new, false),
        (Some("1"), "1", Overwrite, append_to_1, true),
        (Some("1"), "2", Append, append_to_1, true),
        (Some("2"), "1", Append, append_to_1, false),
        (Some("new"), "new", Overwrite, append_to_new, true),
        (None, "1", Append, drop_1, true),
        (None, "2", Append, drop_1, false),
        (None, "1", Append, drop_table, true),
        (None, "1", Append, add_column, true),
        (None, "1", Append, set_owner, false),
    ];
    let fixture = Fixture::new();
    for (index, (reads, writes, mode, other, conflicts)) in cases.into_iter().enumerate() {
        let t = fixture.create(table(&format!("t{index}"), &["p"]));
        fixture.commit([fixture.write(&t, &["1"], Append, "one"), fixture.write(&t, &["2"], Append, "two")]);
        let snapshot = fixture.snapshot();
        if let Some(value) = reads {
            snapshot.files(&t, snapshot.partition(&t, &key(&[value])).unwrap().as_slice()).unwrap();
        }
        fixture.commit([other(&fixture, &t)]);
        let outcome = fixture.commit_at(&snapshot, [fixture.write(&t, &[writes], mode, "mine")]);
        assert_eq!(outcome.err().map(|error| error.kind), conflicts.then_some(ErrorKind::Conflict), "case {index}");
    }
    fixture.warehouse.verify().unwrap();
}

#[test]
fn concurrent_appends_all_succeed_and_readers_never_see_a_mixture() {
    let fixture = Fixture::new();
    let (log, pair) = (fixture.create(table("log", &[])), fixture.create(table("pair", &["p"])));
    std::thread::scope(|scope| {
        for writer in 0..8 {
            let (fixture, log, pair) = (&fixture, &log, &pair);
            scope.spawn(move || {
                for round in 0..10 {
                    let mark = format!("{writer}-{round}");
                    let halves = ["left", "right"].map(|half| fixture.write(pair, &[half], Overwrite, &mark));
                    fixture.commit(halves.into_iter().chain([fixture.write(log, &[], Append, &mark)]));
                    let seen = read(&fixture.snapshot(), pair);
                    assert!(seen.len() == 2 && seen[0] == seen[1], "{seen:?}");
                }
            });
        }
    });
    assert_eq!(read(&fixture.snapshot(), &log).len(), 80);
    assert_eq!(std::fs::read_dir(fixture.path(&log, "")).unwrap().count(), 80);
    fixture.warehouse.verify().unwrap();
}

#[test]
fn a_retried_commit_is_recognised() {
    let fixture = Fixture::new();
    let t = fixture.create(table("t", &[]));
    let change = change(&fixture.snapshot(), [fixture.write(&t, &[], Append, "once")]);
    let first = fixture.warehouse.commit(change.clone()).unwrap().version;
    fixture.create(table("u", &[]));
    assert_eq!(fixture.warehouse.commit(change).unwrap().version, first);
    assert_eq!(read(&fixture.snapshot(), &t), ["000000_0=once"]);
}
