use std::fs;
use std::time::Duration;

use skep_schemas::catalog::Location;
use skep_schemas::statistics::{Bound, ColumnStatistics, FileStatistics};
use skep_schemas::{ErrorKind, Table, TableKind};
use skep_warehouse::WriteMode::{Append, Overwrite};
use skep_warehouse::{Operation, Options, PartitionRange, Warehouse};

use crate::{Fixture, change, key, read, table};

fn stored(fixture: &Fixture) -> Vec<String> {
    let files = walkdir::WalkDir::new(fixture.home.path().join("store")).min_depth(2).into_iter();
    let mut contents: Vec<_> = files.map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap()).collect();
    contents.sort();
    contents
}

#[test]
fn appends_take_hives_names() {
    let fixture = Fixture::new();
    let t = fixture.create(table("t", &[]));
    for content in ["a", "b"] {
        let files = ["000001_0", "000000_0.gz", "tea.tsv"].map(|name| fixture.file(name, content)).to_vec();
        fixture.commit([Operation::Write { table: t.clone(), mode: Append, partitions: vec![(key(&[]), files)] }]);
    }
    let expected = "000000_0.gz=a 000000_0_copy_1.gz=b 000001_0=a 000001_0_copy_1=b tea.tsv=a tea_copy_1.tsv=b";
    assert_eq!(read(&fixture.snapshot(), &t).join(" "), expected);
}

#[test]
fn a_snapshot_keeps_its_files_whatever_happens_to_the_table() {
    let changes: [fn(&Fixture, &Table) -> Operation; 4] = [
        |fixture, t| fixture.write(t, &[], Overwrite, "new"),
        |fixture, t| fixture.write(t, &[], Append, "new"),
        |_, t| Operation::DropTable(t.clone()),
        |_, t| Operation::MoveDirectory { from: t.location.clone().unwrap(), to: Location("dfs:/elsewhere/t".into()) },
    ];
    for change in changes {
        let fixture = Fixture::with(Options { retention: Duration::ZERO, ..Options::default() });
        let t = fixture.create(table("t", &[]));
        fixture.commit([fixture.write(&t, &[], Append, "written")]);
        fs::write(fixture.path(&t, "by_hand"), "placed").unwrap();
        let (listed_before, listed_after) = (fixture.snapshot(), fixture.snapshot());
        read(&listed_before, &t);
        fixture.commit([change(&fixture, &t)]);
        for snapshot in [listed_before, listed_after] {
            assert_eq!(read(&snapshot, &t), ["000000_0=written", "by_hand=placed"]);
        }
    }
}

#[test]
fn reading_overlays_what_others_did_and_commits_nothing() {
    let fixture = Fixture::new();
    let t = fixture.create(table("t", &[]));
    let version = fixture.commit(["kept", "deleted", "edited"].map(|content| fixture.write(&t, &[], Append, content)));
    fs::remove_file(fixture.path(&t, "000000_0_copy_1")).unwrap();
    fs::create_dir(fixture.path(&t, "sub")).unwrap();
    fs::create_dir(fixture.path(&t, "_temporary")).unwrap();
    for name in ["000000_0_copy_2", "new", "sub/deep", "_SUCCESS", ".crc", "big._COPYING_", "_temporary/part"] {
        fs::write(fixture.path(&t, name), "theirs!").unwrap();
    }
    assert_eq!(
        read(&fixture.snapshot(), &t),
        ["000000_0=kept", "000000_0_copy_2=theirs!", "new=theirs!", "deep=theirs!"]
    );
    assert_eq!(fixture.warehouse.version().unwrap(), version);
}

#[test]
fn statistics_come_back_through_another_process() {
    let fixture = Fixture::new();
    let (t, client) = (fixture.create(table("t", &[])), Warehouse::open(fixture.home.path()).unwrap());
    let range = Some((Bound::Float(f64::NEG_INFINITY), Bound::Integer(i128::MAX)));
    let statistics = FileStatistics {
        layout: 7,
        rows: 1,
        filters: Vec::new(),
        columns: vec![ColumnStatistics { nulls: 0, range, distinct: vec![1] }],
    };
    let mut file = fixture.file("000000_0", "row");
    file.statistics = Some(statistics.clone());
    let write = Operation::Write { table: t.clone(), mode: Append, partitions: vec![(key(&[]), vec![file])] };
    client.commit(change(&client.snapshot().unwrap(), [write])).unwrap();
    let files = client.snapshot().unwrap().files_in(t.location.as_slice()).unwrap();
    assert_eq!(files[0][0].statistics.as_deref(), Some(&statistics));
}

#[test]
fn displaced_files_stay_until_retention_ends_and_no_snapshot_needs_them() {
    for (retention, expected) in
        [(Duration::ZERO, &["new"][..]), (Duration::from_secs(3600), &["new", "old", "placed"])]
    {
        let fixture = Fixture::with(Options { retention, ..Options::default() });
        let t = fixture.create(table("t", &[]));
        fixture.commit([fixture.write(&t, &[], Append, "old")]);
        fs::write(fixture.path(&t, "by_hand"), "placed").unwrap();
        let pin = fixture.snapshot();
        fixture.commit([fixture.write(&t, &[], Overwrite, "new")]);
        let _later = fixture.snapshot();
        fixture.create(table("u", &[]));
        assert_eq!(stored(&fixture), ["new", "old", "placed"]);
        drop(pin);
        fixture.create(table("v", &[]));
        assert_eq!(stored(&fixture), expected);
    }
}

#[test]
fn dropping_an_external_table_leaves_its_files() {
    let fixture = Fixture::new();
    let t = fixture.create(Table { kind: TableKind::External, ..table("t", &[]) });
    fixture.commit([fixture.write(&t, &[], Append, "stays"), Operation::DropTable(t.clone())]);
    assert_eq!(fs::read_to_string(fixture.path(&t, "000000_0")).unwrap(), "stays");
}

#[test]
fn dangerous_directories_are_refused() {
    let outer = tempfile::TempDir::new().unwrap();
    let home = outer.path().join("inner/home");
    let warehouse = Warehouse::open(&home).unwrap();
    warehouse.commit(change(&warehouse.snapshot().unwrap(), [Operation::CreateTable(table("t", &[]))])).unwrap();
    std::os::unix::fs::symlink(home.join("dfs/warehouse"), outer.path().join("alias")).unwrap();
    let local = ["inner", "inner/home", "inner/home/store", "inner/home/catalog/x", "alias"];
    let local = local.map(|path| format!("file:{}/{path}", outer.path().display()));
    for directory in local.into_iter().chain(["dfs:/", "dfs:/warehouse", "dfs:/user/ann"].map(String::from)) {
        let overwrite =
            Operation::WriteDirectory { directory: Location(directory.clone()), mode: Overwrite, files: Vec::new() };
        let error = warehouse.commit(change(&warehouse.snapshot().unwrap(), [overwrite])).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Denied, "{directory}: {error}");
    }
}

#[test]
fn what_could_not_be_published_is_refused_beforehand() {
    let fixture = Fixture::new();
    let t = fixture.create(table("t", &["p"]));
    fs::write(fixture.path(&t, "p=file"), "").unwrap();
    for value in ["x".repeat(300), "file".to_owned()] {
        let error = fixture.commit_at(&fixture.snapshot(), [fixture.write(&t, &[&value], Append, "row")]).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Io, "{error}");
    }
    assert!(read(&fixture.snapshot(), &t).is_empty());
}

#[test]
fn partitions_are_found_by_prefix_and_range() {
    let fixture = Fixture::new();
    let t = fixture.create(table("t", &["a", "b"]));
    fixture.commit(
        [["1", "x"], ["1", "y"], ["1", "z"], ["10", "x"], ["2", "x"]].map(|name| fixture.write(&t, &name, Append, "")),
    );
    let cases: [(&[&str], _, _, _); 5] = [
        (&[], None, None, "1/x 1/y 1/z 10/x 2/x"),
        (&["1"], None, None, "1/x 1/y 1/z"),
        (&["1"], Some("y"), None, "1/y 1/z"),
        (&[], Some("10"), Some("2"), "10/x 2/x"),
        (&[], Some("2"), Some("1"), ""),
    ];
    for (prefix, from, to, expected) in cases {
        let (from, to) = (from.map(String::from), to.map(String::from));
        let range = PartitionRange { from, to, ..PartitionRange::prefix(key(prefix).0) };
        let found = fixture.snapshot().partitions(&t, &range).unwrap();
        assert_eq!(found.iter().map(|partition| partition.name.0.join("/")).collect::<Vec<_>>().join(" "), expected);
    }
}

#[test]
fn partitions_are_found_by_a_later_key_alone() {
    let fixture = Fixture::new();
    let t = fixture.create(table("t", &["a", "b", "c"]));
    let (firsts, seconds) = (["1", "10", "2"], ["a", "b", "c", "d", "e", "f", "m", "mm", "n", "o", "p", "q", "r", "z"]);
    let names = firsts.iter().flat_map(|a| seconds.iter().flat_map(move |b| [[*a, *b, "x"], [*a, *b, "y"]]));
    let names: Vec<_> = names.filter(|name| name[..2] != ["10", "m"]).collect();
    fixture.commit(names.iter().map(|name| fixture.write(&t, name, Append, "")).collect::<Vec<_>>());
    for (prefix, then) in [(&[][..], "a"), (&[], "m"), (&[], "z"), (&[], "g"), (&["10"], "y")] {
        let range = PartitionRange { then: Some(then.into()), ..PartitionRange::prefix(key(prefix).0) };
        let expected = names.iter().filter(|name| name.starts_with(prefix) && name[prefix.len() + 1] == then);
        let expected: Vec<_> = expected.map(|name| key(name)).collect();
        let snapshot = fixture.snapshot();
        assert_eq!(snapshot.partition_names(&t, &range).unwrap(), expected);
        assert_eq!(snapshot.partitions(&t, &range).unwrap().len(), expected.len());
    }
}

#[test]
fn a_temporary_table_hides_a_lasting_one_in_its_session_only() {
    let fixture = Fixture::new();
    let lasting = fixture.create(table("t", &[]));
    let (session, version) = (fixture.warehouse.session(), fixture.warehouse.version().unwrap());
    let t = Table { temporary: true, location: Some(session.temporary_location().unwrap()), ..table("t", &[]) };
    let operations = [Operation::CreateTable(t.clone()), fixture.write(&t, &[], Append, "mine")];
    assert_eq!(session.commit(change(&session.snapshot().unwrap(), operations)).unwrap().version, version);
    assert_eq!(session.snapshot().unwrap().table(&t.name).unwrap().id, t.id);
    assert_eq!(read(&session.snapshot().unwrap(), &t), ["000000_0=mine"]);
    assert_eq!(fixture.snapshot().table(&t.name).unwrap().id, lasting.id);
    drop(session);
    assert!(!fixture.path(&t, "").exists());
}
