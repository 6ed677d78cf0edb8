use std::fs;
use std::path::Path;

use skep_schemas::{ErrorKind, Settings};
use skep_warehouse::{Operation, Warehouse};
use tempfile::TempDir;

use crate::{Fixture, change, table};

#[test]
fn paths_resolve_on_the_right_file_system() {
    let fixture = Fixture::new();
    let in_dfs = format!("file://{}/dfs/a", fixture.warehouse.paths().home().display());
    let cases = [
        ("dfs:///", "/a//b/", Ok("dfs:/a/b")),
        ("dfs:///", "/../../a", Ok("dfs:/a")),
        ("dfs:///", "a", Ok("dfs:/user/ann/a")),
        ("dfs:///", "file:///a/../b", Ok("file:/b")),
        ("dfs:///", &in_dfs, Ok("dfs:/a")),
        ("file:///", "/a", Ok("file:/a")),
        ("file:///", "a:b", Ok("file:/here/a:b")),
        ("dfs:///", "gs://bucket/a", Err(ErrorKind::Unsupported)),
        ("dfs:///", "hdfs://node:9000/a/../../b/", Ok("hdfs://node:9000/b")),
        ("dfs:///", "S3://bucket", Ok("s3://bucket/")),
        ("dfs:///", "hdfs:///a", Err(ErrorKind::Invalid)),
        ("dfs:///", "s3a://key:secret@bucket/a", Err(ErrorKind::Invalid)),
        ("dfs:///", "s3a://host#/a", Err(ErrorKind::Invalid)),
        ("hdfs://service", "hdfs:///a", Ok("hdfs://service/a")),
        ("hdfs://service/", "a", Ok("hdfs://service/user/ann/a")),
        ("s3a://bucket", "dfs:/a", Ok("dfs:/a")),
        ("dfs:///", "file://node/a", Err(ErrorKind::Invalid)),
        ("dfs:///", "", Err(ErrorKind::Invalid)),
    ];
    for (default, text, expected) in cases {
        let mut settings = Settings::default();
        settings.set("fs.defaultFS", default).unwrap();
        let found = fixture.warehouse.paths().resolve(text, &settings, "ann", Path::new("/here"));
        assert_eq!(found.as_ref().map(|location| &*location.0).map_err(|error| error.kind), expected, "{text}");
    }
}

#[test]
fn a_bare_path_that_was_meant_to_be_local_is_refused() {
    let (fixture, local) = (Fixture::new(), TempDir::new().unwrap());
    let resolve = || {
        fixture.warehouse.paths().resolve_source(
            local.path().to_str().unwrap(),
            &Settings::default(),
            "ann",
            local.path(),
        )
    };
    resolve().unwrap();
    fs::write(local.path().join("data"), "").unwrap();
    let message = resolve().unwrap_err().to_string();
    assert!(message.contains("file://") && message.contains("dfs -mkdir"), "{message}");
}

#[test]
fn many_short_runs_leave_few_files() {
    let home = TempDir::new().unwrap();
    for run in 0..150 {
        let warehouse = Warehouse::open(home.path()).unwrap();
        if run < 100 {
            let create = Operation::CreateTable(table(&format!("t{run}"), &[]));
            warehouse.commit(change(&warehouse.snapshot().unwrap(), [create])).unwrap();
        }
    }
    let names: Vec<_> =
        fs::read_dir(home.path().join("catalog")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert!(names.len() < 30, "{names:?}");
    assert_eq!(fs::read_dir(home.path().join("scratch")).unwrap().count(), 0);
}
