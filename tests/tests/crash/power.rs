use std::path::Path;
use std::sync::Arc;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use skep_schemas::ErrorKind;
use skep_schemas::catalog::Location;
use skep_schemas::events::Origin;
use skep_warehouse::{Change, Operation, Options, Warehouse};
use tempfile::TempDir;

use crate::disk::SimulatedDisk;
use crate::model::{Contents, Statement, assert_recoverable, published, queried};

/// `SKEP_CRASH_SEEDS=500` searches for longer.
pub fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("SKEP_CRASH_SEEDS").map_or(2, |count| count.parse().unwrap())
}

fn open(home: &Path, disk: &Arc<SimulatedDisk>) -> Warehouse {
    Warehouse::open_with(home, Options { disk: disk.clone(), ..Options::default() }).unwrap()
}

fn new_home() -> TempDir {
    let home = TempDir::new().unwrap();
    Warehouse::open(home.path()).unwrap();
    home
}

/// Recovers a home, cutting the power during that too, and checks that it is in one of the `allowed` states.
fn check(home: &Path, allowed: &[&Contents], chance: f64, story: &str) {
    let disk = Arc::new(SimulatedDisk::new(home, story.len() as u64, chance));
    let warehouse = open(home, &disk);
    let found = queried(&warehouse);
    assert!(allowed.contains(&&found), "{story}\nfound {found:?}\nallowed {allowed:?}");
    assert_eq!(published(home), found, "the directories differ from the catalog: {story}");
    warehouse.verify().unwrap();
    assert_recoverable(&warehouse);
    for (step, image) in disk.take_images() {
        check(image.path(), &[&found], 0.0, &format!("{story}, then in recovery at {step}"));
    }
}

#[test]
fn a_power_cut_at_any_step_leaves_a_statement_whole_or_absent() {
    for seed in seeds() {
        let (home, mut random) = (new_home(), StdRng::seed_from_u64(seed));
        let disk = Arc::new(SimulatedDisk::new(home.path(), seed, 1.0));
        let warehouse = open(home.path(), &disk);
        let mut before = Contents::new();
        for _ in 0..12 {
            let statement = Statement::random(&mut random, &before);
            let after = statement.applied_to(&before);
            assert_eq!(statement.run(&warehouse).unwrap().warning, None);
            for (step, image) in disk.take_images() {
                check(image.path(), &[&before, &after], 0.03, &format!("seed {seed}, {statement:?}, cut at {step}"));
            }
            check(
                disk.cut_power().path(),
                &[&after],
                0.1,
                &format!("seed {seed}, {statement:?}, cut once acknowledged"),
            );
            before = after;
        }
    }
}

#[test]
fn new_directories_outlast_a_power_cut_and_removed_ones_stay_away() {
    let (home, at) = (new_home(), |name: &str| Location(format!("dfs:/made/{name}")));
    let disk = Arc::new(SimulatedDisk::new(home.path(), 0, 0.0));
    let warehouse = open(home.path(), &disk);
    for (operation, expected) in [
        (Operation::CreateDirectory(at("a")), "a"),
        (Operation::CreateDirectory(at("b")), "ab"),
        (Operation::RemoveDirectory(at("a")), "b"),
        (Operation::CreateDirectory(at("c")), "bc"),
        (Operation::MoveDirectory { from: at("c"), to: at("d") }, "bd"),
    ] {
        let mut change = Change::new(&warehouse.snapshot().unwrap(), Origin::new("tester"));
        change.push(operation);
        warehouse.commit(change).unwrap();
        for _ in 0..8 {
            let image = disk.cut_power();
            Warehouse::open(image.path()).unwrap().snapshot().unwrap();
            let is_there = |name: &&str| image.path().join("dfs/made").join(name).is_dir();
            assert_eq!(["a", "b", "c", "d"].into_iter().filter(is_there).collect::<String>(), expected);
        }
    }
}

/// A disk that stays full until the catalog is reopened is also what a killed process leaves: steps taken, none synced.
#[test]
fn a_full_disk_fails_a_statement_whole_or_delays_its_publishing() {
    let (mut refused, mut delayed) = (0, 0);
    for seed in seeds() {
        let (home, mut random) = (new_home(), StdRng::seed_from_u64(seed));
        let disk = Arc::new(SimulatedDisk::new(home.path(), seed, 0.0));
        let mut warehouse = open(home.path(), &disk);
        let mut now = Contents::new();
        for _ in 0..60 {
            let statement = Statement::random(&mut random, &now);
            let (skip, count) = (random.random_range(0..25), if random.random() { 1 } else { usize::MAX });
            let story = format!("seed {seed}, {statement:?}, full after {skip} steps for {count}");
            disk.fill(skip, count);
            match statement.run(&warehouse) {
                Ok(committed) => {
                    delayed += usize::from(committed.warning.is_some());
                    now = statement.applied_to(&now);
                }
                Err(error) => {
                    assert!(
                        disk.was_full() && matches!(error.kind, ErrorKind::Io | ErrorKind::Invalid),
                        "{story}: {error}"
                    );
                    refused += 1;
                }
            }
            assert_eq!(queried(&warehouse), now, "{story}");
            check(disk.cut_power().path(), &[&now], 0.0, &story);
            if random.random_bool(0.1) {
                disk.fill(0, 0);
                drop(warehouse);
                warehouse = open(home.path(), &disk);
                assert_eq!(published(home.path()), now, "{story}");
                check(disk.cut_power().path(), &[&now], 0.0, &format!("{story}, then reopened"));
            }
        }
    }
    assert!(refused > 0 && delayed > 0, "{refused} refused, {delayed} delayed");
}
