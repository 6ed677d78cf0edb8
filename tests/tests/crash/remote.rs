use std::path::Path;
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::StdRng;
use skep_schemas::catalog::Location;
use skep_schemas::events::Origin;
use skep_schemas::{Database, Version};
use skep_tests::s3::Bucket;
use skep_warehouse::{Change, Config, Moment, Operation, Options, PartitionRange, Warehouse, WriteMode};
use tempfile::TempDir;

use crate::model::{Contents, Statement, queried, read};
use crate::past::random_statement;
use crate::power::seeds;

fn open(home: &Path, bucket: &Bucket, retention: Duration) -> Warehouse {
    let remote = Config::default().with(bucket.settings()).with([("fs.s3a.retry.limit", "0")]);
    Warehouse::open_with(home, Options { remote, retention, ..Options::default() }).unwrap()
}

/// A home at version 1, whose tables go in the bucket.
fn start(is_encrypted: bool, retention: Duration) -> (TempDir, Bucket, Warehouse) {
    let (home, bucket) = (TempDir::new().unwrap(), Bucket::start().unwrap());
    bucket.state().is_encrypted = is_encrypted;
    let warehouse = open(home.path(), &bucket, retention);
    let mut change = Change::new(&warehouse.snapshot().unwrap(), Origin::new("tester"));
    let after = Database { location: Location("s3://bucket/warehouse".into()), ..Database::initial() };
    change.push(Operation::AlterDatabase { before: Database::initial(), after });
    warehouse.commit(change).unwrap();
    (home, bucket, warehouse)
}

/// What another engine sees.
fn published(bucket: &Bucket) -> Contents {
    let mut found = Contents::new();
    for (key, content) in bucket.objects("warehouse/") {
        let parts: Vec<_> = key.split('/').collect();
        let table = found.entry(parts[0].to_owned()).or_default();
        if let [_, partition, name] = parts[..] {
            let files = table.entry(partition[2..].to_owned()).or_default();
            files.extend((!name.is_empty()).then_some(content));
            files.sort();
        }
    }
    found
}

fn overwrite(files: &[&str]) -> Statement {
    let files = files.iter().map(|file| (*file).to_owned()).collect();
    Statement::Write(WriteMode::Overwrite, vec![("a".into(), "p0".into(), files)])
}

/// To the bucket, a process that is killed looks the same as one that can no longer reach it.
#[test]
fn stopping_at_any_request_leaves_a_statement_whole_or_absent() {
    let (mut refused, mut delayed) = (0, 0);
    for seed in seeds() {
        let (mut random, week) = (StdRng::seed_from_u64(seed), Options::default().retention);
        // The second writes what the first did, which on S3 gives a file that cannot be told from the one it replaces.
        let (mut statements, mut versions) = (vec![overwrite(&["x", "y"]); 2], vec![Contents::new(); 2]);
        for index in 0..8 {
            statements.extend((index >= 2).then(|| random_statement(&mut random, &versions)));
            versions.push(statements[index].applied_to(versions.last().unwrap()));
        }
        for (index, statement) in statements.iter().enumerate() {
            let (before, after) = (&versions[index + 1], &versions[index + 2]);
            for changes in 1.. {
                let story = format!("seed {seed}, {statement:?}, stopped at change {changes}");
                let (home, bucket, warehouse) = start(seed % 2 == 1, week);
                statements[..index]
                    .iter()
                    .for_each(|earlier| assert_eq!(earlier.run(&warehouse).unwrap().warning, None));
                let reader = warehouse.snapshot().unwrap();
                bucket.state().changes_left = Some(changes);
                let outcome = statement.run(&warehouse);
                let has_stopped = bucket.state().changes_left.take() == Some(0);
                refused += usize::from(outcome.is_err());
                delayed += usize::from(outcome.as_ref().is_ok_and(|committed| committed.warning.is_some()));
                assert!(has_stopped || outcome.is_ok(), "{story}: {outcome:?}");

                let expected = if outcome.is_ok() { after } else { before };
                assert_eq!((&queried(&warehouse), &read(&reader).unwrap()), (expected, before), "{story}");
                drop((reader, warehouse));
                let warehouse = open(home.path(), &bucket, week);
                assert_eq!((&queried(&warehouse), &published(&bucket)), (expected, expected), "{story}");
                let snapshot = warehouse.snapshot().unwrap();
                for (version, expected) in versions[..=index + 1].iter().enumerate() {
                    let past = snapshot.as_of(Moment::Version(Version(version as u64))).unwrap();
                    assert_eq!(read(&past).unwrap(), *expected, "{story}, as of {version}");
                }
                assert_eq!(warehouse.verify().unwrap(), [""; 0], "{story}");
                if !has_stopped {
                    break;
                }
            }
        }
    }
    assert!(refused > 5 && delayed > 20, "{refused} were refused and {delayed} delayed");
}

#[test]
fn a_reader_follows_its_files_and_keeps_them_from_expiring() {
    for is_encrypted in [false, true] {
        let (_home, bucket, warehouse) = start(is_encrypted, Duration::ZERO);
        overwrite(&["old"]).run(&warehouse).unwrap();
        bucket.state().put("warehouse/a/p=p0/by-hand", "his");
        let snapshot = warehouse.snapshot().unwrap();
        let table = snapshot.tables("default").unwrap().remove(0);
        let partitions = snapshot.partitions(&table, &PartitionRange::default()).unwrap();
        let files = snapshot.files(&table, &partitions).unwrap().concat();

        for statement in
            [overwrite(&["new"]), Statement::Rename("a".into(), "b".into()), Statement::DropTable("b".into())]
        {
            assert_eq!(statement.run(&warehouse).unwrap().warning, None);
        }
        overwrite(&["3rd"]).run(&warehouse).unwrap();
        assert_eq!(Vec::from_iter(files.iter().map(|file| file.read().unwrap())), [b"old", b"his"]);

        drop(snapshot);
        warehouse.tidy().unwrap();
        let left = bucket.objects("").into_values().filter(|content| !content.is_empty());
        assert_eq!(Vec::from_iter(left), ["3rd"]);
    }
}

#[test]
fn a_file_that_another_program_replaces_under_a_reader_is_an_error() {
    let (_home, bucket, warehouse) = start(false, Duration::ZERO);
    overwrite(&["old"]).run(&warehouse).unwrap();
    let snapshot = warehouse.snapshot().unwrap();
    let files = snapshot.files_in(&[Location("s3a://bucket/warehouse/a".into())]).unwrap().concat();
    bucket.state().put("warehouse/a/p=p0/000000_0", "new");
    let error = files[0].read().unwrap_err().message;
    assert!(error.contains("p=p0/000000_0") && error.contains("changed or deleted from outside"), "{error}");
    assert_eq!(queried(&warehouse)["a"]["p0"], ["new"]);
}

#[test]
fn the_upload_of_a_statement_that_never_committed_is_erased_in_time() {
    let (home, bucket, warehouse) = start(false, Duration::ZERO);
    let stored = || Vec::from_iter(bucket.objects("").into_values().filter(|content| !content.is_empty()));
    overwrite(&["kept"]).run(&warehouse).unwrap();
    bucket.state().changes_left = Some(1);
    overwrite(&["lost"]).run(&warehouse).unwrap_err();
    bucket.state().changes_left = None;
    warehouse.tidy().unwrap();
    assert_eq!(stored(), ["lost", "kept"]);

    drop(warehouse);
    let (remote, retention, abandonment) = (Config::default().with(bucket.settings()), Duration::ZERO, Duration::ZERO);
    let options = Options { remote, retention, abandonment, ..Options::default() };
    Warehouse::open_with(home.path(), options).unwrap().tidy().unwrap();
    assert_eq!(stored(), ["kept"]);
}

#[test]
fn commits_that_wait_for_the_bucket_are_published_in_order() {
    for seed in seeds() {
        let (_home, bucket, warehouse) = start(seed % 2 == 1, Options::default().retention);
        let (mut random, mut now) = (StdRng::seed_from_u64(seed), Contents::new());
        for round in 0..60 {
            // Few contents, so that files often replace their like.
            let statement = match round % 3 {
                0 => Statement::random(&mut random, &now),
                _ => overwrite(&[["x", "x", "y"][round % 5 % 3]]),
            };
            bucket.state().changes_left = Some(rand::RngExt::random_range(&mut random, 2..9));
            if statement.run(&warehouse).is_ok() {
                now = statement.applied_to(&now);
            }
            bucket.state().changes_left = None;
            assert_eq!(queried(&warehouse), now, "seed {seed}, round {round}: {statement:?}");
        }
        warehouse.tidy().unwrap();
        assert_eq!((published(&bucket), warehouse.verify().unwrap()), (now, Vec::new()), "seed {seed}");
    }
}
