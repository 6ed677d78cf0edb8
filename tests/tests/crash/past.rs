use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};
use skep_schemas::{ErrorKind, Version};
use skep_warehouse::{Moment, Options, Warehouse};
use tempfile::TempDir;

use crate::disk::SimulatedDisk;
use crate::model::{Contents, Statement, published, queried, read};
use crate::power::seeds;

/// What each version holds.
type Versions = [Contents];

pub fn random_statement(random: &mut StdRng, versions: &Versions) -> Statement {
    let (now, earlier) = (versions.last().unwrap(), random.random_range(0..versions.len()));
    match (random.random_range(0..4), versions[earlier].iter().choose(random)) {
        (0, Some((table, partitions))) => {
            Statement::Restore(table.clone(), Version(earlier as u64), partitions.clone())
        }
        (1, _) => {
            let mut now = now.clone();
            let part = |_| {
                let part = Statement::random(random, &now);
                now = part.applied_to(&now);
                part
            };
            Statement::Transaction((0..3).map(part).collect())
        }
        _ => Statement::random(random, now),
    }
}

/// Recovers a home, cutting the power during that too. It must be at version `least` or later, and each version up to
/// there must read as the model has it, or say that it has expired.
fn check(home: &Path, options: &Options, versions: &Versions, least: usize, chance: f64, story: &str) {
    let disk = Arc::new(SimulatedDisk::new(home, story.len() as u64, chance));
    let warehouse = Warehouse::open_with(home, Options { disk: disk.clone(), ..options.clone() }).unwrap();
    let snapshot = warehouse.snapshot().unwrap();
    let last = snapshot.version().0 as usize;
    assert!(last >= least, "{story}: version {least} is lost");
    assert_eq!((&queried(&warehouse), &published(home)), (&versions[last], &versions[last]), "{story}");
    for (version, expected) in versions[..=last].iter().enumerate() {
        match read(&snapshot.as_of(Moment::Version(Version(version as u64))).unwrap()) {
            Ok(found) => assert_eq!(found, *expected, "{story}, as of {version}"),
            Err(error) => {
                let is_gone = error.message.contains("expired")
                    || error.message.contains("far/") && error.kind == ErrorKind::Data;
                assert!(options.retention.is_zero() && is_gone, "{story}: {error}");
            }
        }
    }
    assert_eq!(warehouse.verify().unwrap(), [""; 0], "{story}");
    for (step, image) in disk.take_images() {
        check(image.path(), options, versions, last, 0.0, &format!("{story}, then in recovery at {step}"));
    }
}

/// The seed chooses the statements and the faults; the threads choose their order, which the story tells.
#[test]
fn every_version_reads_as_the_model_has_it() {
    // `SKEP_CRASH_CHANCE=1` cuts the power at every step, and `SKEP_RECOVERY_CHANCE=1` at every step of each recovery.
    let [chance, recovery] = ["SKEP_CRASH_CHANCE", "SKEP_RECOVERY_CHANCE"]
        .map(|name| std::env::var(name).map_or(0.02, |chance| chance.parse().unwrap()));
    for seed in seeds() {
        let (home, mut random) = (TempDir::new().unwrap(), StdRng::seed_from_u64(seed));
        Warehouse::open(home.path()).unwrap();
        let disk = Arc::new(SimulatedDisk::new(home.path(), seed, chance));
        // With no retention, each commit is followed by clean-up.
        let retention = if seed % 2 == 0 { Options::default().retention } else { Duration::ZERO };
        let options = Options { disk: disk.clone(), retention, ..Options::default() };
        let (warehouse, mut versions) =
            (Warehouse::open_with(home.path(), options.clone()).unwrap(), vec![Contents::new()]);
        for round in 0..6 {
            let statements = Vec::from_iter((0..4).map(|_| random_statement(&mut random, &versions)));
            disk.fill(random.random_range(0..60), random.random_range(0..3));
            let outcomes: Vec<_> = std::thread::scope(|scope| {
                let threads =
                    Vec::from_iter(statements.iter().map(|statement| scope.spawn(|| statement.run(&warehouse))));
                threads.into_iter().map(|thread| thread.join().unwrap()).collect()
            });
            let (story, before) =
                (format!("seed {seed}, round {round}: {statements:?} gave {outcomes:?}"), versions.len() - 1);
            assert!(
                outcomes.iter().all(|outcome| !outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Internal)),
                "{story}"
            );
            let mut done = Vec::from_iter(
                outcomes
                    .iter()
                    .zip(&statements)
                    .filter_map(|(outcome, statement)| Some((outcome.as_ref().ok()?.version, statement))),
            );
            done.sort_by_key(|(version, _)| *version);
            for (version, statement) in done {
                assert!(version.0 as usize >= versions.len(), "{story}");
                // A copy in `far` passes for a file that was replaced by hand, so commits that adopt it come between.
                versions.resize(version.0 as usize, versions.last().unwrap().clone());
                versions.push(statement.applied_to(versions.last().unwrap()));
            }
            assert_eq!(queried(&warehouse), *versions.last().unwrap(), "{story}");
            for (step, image) in disk.take_images() {
                check(image.path(), &options, &versions, before, recovery, &format!("{story}, cut at {step}"));
            }
            check(disk.cut_power().path(), &options, &versions, versions.len() - 1, 0.0, &story);
        }
        assert!(versions.len() > 4, "seed {seed} committed only {} statements", versions.len());
    }
}
