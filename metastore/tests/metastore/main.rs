#![cfg(test)]

use std::path::Path;

use skep_metastore::{Entry, FORMAT, Metastore, PartitionRange};
use skep_schemas::catalog::TableId;
use skep_schemas::events::{Digest, Event, Origin, PartitionRecord};
use skep_schemas::partition::PartitionLocation;
use skep_schemas::{Database, ErrorKind, PartitionName, Version};
use tempfile::TempDir;

fn database(name: &str, owner: &str) -> Database {
    Database { name: name.into(), owner: owner.into(), ..Database::initial() }
}

/// A log with each event in a commit of its own.
fn log(events: impl IntoIterator<Item = Event>) -> TempDir {
    let folder = TempDir::new().unwrap();
    let store = Metastore::open(folder.path()).unwrap();
    let mut draft = store.draft();
    for event in events {
        let (origin, text, base) = (Origin::new("ann"), Some("a secret".into()), draft.version());
        draft
            .append(Entry { origin, text, base, reads: Vec::new(), events: vec![event], side_records: Vec::new() })
            .unwrap();
    }
    draft.write(true).unwrap();
    folder
}

/// Rewrites the first value whose key starts with `space`, behind the metastore's back.
fn tamper(folder: &Path, space: u8, edit: impl Fn(String) -> Option<String>) {
    let db = rocksdb::DB::open_default(folder).unwrap();
    let (key, value) = db.prefix_iterator([space]).next().unwrap().unwrap();
    match edit(String::from_utf8_lossy(&value).into_owned()) {
        Some(value) => db.put(key, value).unwrap(),
        None => db.delete(key).unwrap(),
    }
}

#[test]
fn every_version_reads_as_it_was() {
    let altered = (0..10).map(|owner| Event::DatabaseAltered(database("a", &owner.to_string())));
    let dropped = Event::DatabaseDropped { id: Database::initial().id, name: "a".into() };
    let folder = log([Event::DatabaseCreated(database("a\0z", "z"))].into_iter().chain(altered).chain([dropped]));
    let store = Metastore::open(folder.path()).unwrap();
    for (version, expected) in [(0, "public"), (1, "z public"), (2, "0 z public"), (11, "9 z public"), (12, "z public")]
    {
        let owners: Vec<_> =
            store.at(Version(version)).databases().unwrap().into_iter().map(|found| found.owner).collect();
        assert_eq!(owners.join(" "), expected, "version {version}");
    }
}

#[test]
fn the_names_of_partitions_come_back_from_their_keys() {
    let names = [["", "\0"], ["a", ""], ["a\0", "\0\0b"], ["thé", "z"]];
    let (table, names) = (TableId::generate(), names.map(|name| PartitionName(name.map(str::to_owned).into())));
    let partitions = names.clone().map(|name| PartitionRecord {
        name,
        location: PartitionLocation::Relative(String::new()),
        storage: Digest::default(),
        properties: Default::default(),
        created_at: 0,
    });
    let dropped = Event::PartitionsDropped { table, names: names[..1].into() };
    let folder = log([Event::PartitionsAdded { table, partitions: partitions.into() }, dropped]);
    let store = Metastore::open(folder.path()).unwrap();
    let found = |version, range| store.at(Version(version)).partition_names(table, &range).unwrap();
    assert_eq!(found(1, PartitionRange::default()), names);
    assert_eq!(found(2, PartitionRange::default()), names[1..]);
    assert_eq!(found(2, PartitionRange::prefix(vec!["a".into()])), names[1..2]);
}

#[test]
fn verifying_finds_changes_to_the_log_or_the_views_but_not_erased_side_records() {
    type Edit = fn(String) -> Option<String>;
    let cases: [(u8, Edit, &str); 5] = [
        (1, |commit| Some(commit.replace("ann", "bob")), "the commit before it was altered"),
        (1, |_| None, "version 1: it is missing"),
        (18, |row| Some(row.replace("ann", "bob")), "the views differ"),
        (18, |_| None, "the views differ"),
        (2, |_| None, "sound"),
    ];
    for (space, edit, expected) in cases {
        let folder = log(["a", "b"].map(|name| Event::DatabaseCreated(database(name, "ann"))));
        tamper(folder.path(), space, edit);
        let verdict = Metastore::open(folder.path()).unwrap().verify(TempDir::new().unwrap().path());
        let verdict = verdict.map_or_else(|error| error.message, |()| "sound".into());
        assert!(verdict.contains(expected), "{verdict}");
    }
}

#[test]
fn a_newer_format_is_refused() {
    let folder = log([Event::DatabaseCreated(database("a", "ann"))]);
    tamper(folder.path(), 0, |_| Some((FORMAT + 1).to_string()));
    assert_eq!(Metastore::open(folder.path()).err().map(|error| error.kind), Some(ErrorKind::Unsupported));
}
