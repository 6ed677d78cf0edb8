//! The directories of Hive 3's transactional tables.
//!
//! ```text
//! 000000_0                           rows from before the table was transactional; a base replaces them
//! base_0000005/                      all rows as of write 5
//! delta_0000006_0000006_0000/        the rows that write 6 inserted
//! delete_delta_0000007_0000009/      the identities of the rows that writes 7 to 9 deleted
//! ```
//!
//! An update is a delete and an insert. A row's identity is the write that inserted it, its bucket and its number.
//! Hive's own files hold *events*, each an identity and a row; in any other file, identities follow from its place.
//! Compaction leaves what it has replaced for a while, so a directory that another covers is passed over.

use std::cmp::Reverse;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::datatypes::{Int32Type, Int64Type};
use hashbrown::{HashMap, HashSet};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skep_schemas::{Error, HiveType, Result};

use super::NAME;
use super::read::{Rows, open};
use super::types::Node;
use crate::wire::corrupt;
use crate::{DataFile, Layout, Split};

const EVENT_FIELDS: [(&str, HiveType); 5] = [
    ("operation", HiveType::Int),
    ("originaltransaction", HiveType::BigInt),
    ("bucket", HiveType::Int),
    ("rowid", HiveType::BigInt),
    ("currenttransaction", HiveType::BigInt),
];

const INSERT: i32 = 0;
const DELETE: i32 = 2;

/// The write, the bucket with its statement, and the row's number.
type Identity = (i64, i32, i64);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Base,
    Delta,
    Deletes,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Directory {
    kind: Kind,
    first: i64,
    last: i64,
    /// What compaction has made has none.
    statement: Option<i32>,
    /// Of several attempts at one compaction, the latest counts.
    attempt: i64,
}

impl Directory {
    /// The directory that a path within a partition starts with, if that is one of Hive's.
    fn of(path: &str) -> Option<Self> {
        let (name, _) = path.split_once('/')?;
        let (name, attempt) = name.split_once("_v").unwrap_or((name, "0"));
        let kinds = [("base_", Kind::Base), ("delta_", Kind::Delta), ("delete_delta_", Kind::Deletes)];
        let (numbers, kind) = kinds.into_iter().find_map(|(start, kind)| Some((name.strip_prefix(start)?, kind)))?;
        let write = |number: &str| number.parse::<i64>().ok().filter(|_| number.len() >= 7);
        let (first, last, statement) = match (kind, &numbers.split('_').collect::<Vec<_>>()[..]) {
            (Kind::Base, [last]) => (write(last)?, write(last)?, None),
            (Kind::Delta | Kind::Deletes, [first, last]) => (write(first)?, write(last)?, None),
            (Kind::Delta | Kind::Deletes, [first, last, statement]) => {
                (write(first)?, write(last)?, Some(statement.parse().ok()?))
            }
            _ => return None,
        };
        Some(Self { kind, first, last, statement, attempt: attempt.parse().ok()? })
    }

    /// The latest base, and the deltas after it that no other covers.
    fn current(all: HashSet<Self>) -> HashSet<Self> {
        let (bases, mut deltas): (Vec<_>, Vec<_>) = all.into_iter().partition(|found| found.kind == Kind::Base);
        let base = bases.into_iter().max_by_key(|base| (base.last, base.attempt));
        let (mut current, mut widest) = (HashSet::from_iter(base), None::<Self>);
        let writes =
            |delta: &Self| (delta.first, Reverse(delta.last), delta.statement.is_some(), Reverse(delta.attempt));
        deltas.sort_by_key(writes);
        for delta in deltas {
            if widest.or(base).is_none_or(|known| delta.last > known.last) {
                widest = Some(delta);
            }
            if widest.is_some_and(|widest| writes(&widest) == writes(&delta)) {
                current.insert(delta);
            }
        }
        current
    }
}

/// Whether a file, by its path within its partition, lies in one of Hive's transactional directories.
pub fn is_acid(path: &str) -> bool {
    Directory::of(path).is_some()
}

/// A file that holds present rows of a transactional partition.
pub struct AcidFile {
    /// Its place among those that were given.
    pub index: usize,
    events: Events,
}

/// What a reader needs to tell which rows of one file are left.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Events {
    deletes: Arc<Deletes>,
    in_base: bool,
    /// For a file that holds plain rows: their write and bucket, and the files whose rows are numbered before them.
    write: i64,
    bucket: i32,
    siblings: Arc<Siblings>,
    place: usize,
}

#[derive(Debug, Serialize, Deserialize)]
struct Deletes {
    files: Vec<DataFile>,
    /// In order. The first reader fills it for all.
    #[serde(skip)]
    identities: Mutex<Option<Arc<Vec<Identity>>>>,
}

/// The files of one bucket in one directory.
#[derive(Debug, Serialize, Deserialize)]
struct Siblings {
    files: Vec<DataFile>,
    /// How many rows there are up to the end of each, as far as that has been needed.
    #[serde(skip)]
    ends: Mutex<Vec<u64>>,
}

impl AcidFile {
    /// Chooses among a partition's files, which come in order and each with its path within the partition.
    pub fn choose(files: &[(&str, DataFile)]) -> Vec<Self> {
        let current = Directory::current(files.iter().filter_map(|(path, _)| Directory::of(path)).collect());
        let has_base = current.iter().any(|directory| directory.kind == Kind::Base);
        let (mut deletes, mut buckets) = (Vec::new(), HashMap::<_, Vec<usize>>::new());
        // A stream of events that is being written has its length so far in a file beside it.
        for (index, (path, file)) in files.iter().enumerate().filter(|(_, (path, _))| !path.ends_with("_flush_length"))
        {
            match Directory::of(path) {
                Some(directory) if !current.contains(&directory) => {}
                None if has_base => {}
                Some(Directory { kind: Kind::Deletes, .. }) => deletes.push(file.clone()),
                directory => {
                    let name = path.rsplit('/').next().unwrap_or_default();
                    let bucket = name.split_once('_').and_then(|(number, _)| number.parse::<i32>().ok());
                    buckets.entry((directory, bucket.unwrap_or(0))).or_default().push(index);
                }
            }
        }
        let (deletes, mut chosen) = (Arc::new(Deletes { files: deletes, identities: Mutex::default() }), Vec::new());
        for ((directory, bucket), indexes) in buckets {
            let files = indexes.iter().map(|index| files[*index].1.clone()).collect();
            let siblings = Arc::new(Siblings { files, ends: Mutex::default() });
            let statement = directory.and_then(|directory| directory.statement).unwrap_or(0);
            chosen.extend(indexes.into_iter().enumerate().map(|(place, index)| {
                let events = Events {
                    deletes: deletes.clone(),
                    in_base: directory.is_some_and(|directory| directory.kind == Kind::Base),
                    write: directory.map_or(0, |directory| directory.first),
                    // The version of this packing, the bucket and the statement.
                    bucket: 1 << 29 | (bucket & 0xFFF) << 16 | statement & 0xFFF,
                    siblings: siblings.clone(),
                    place,
                };
                Self { index, events }
            }));
        }
        chosen.sort_by_key(|file| file.index);
        chosen
    }

    /// The layout under which the file gives only the rows that have not been deleted.
    pub fn layout(self, partition: &Layout) -> Layout {
        partition.clone().with_events(self.events)
    }
}

/// The node of the row, if the file holds events.
pub(super) fn row_of(root: &Node) -> Option<&Node> {
    let fields = root.names().zip(root.children.iter().map(|child| &child.ty));
    let is_event = fields.take(5).eq(EVENT_FIELDS.iter().map(|(name, ty)| (*name, ty)));
    root.children.get(5).filter(|row| is_event && root.children.len() == 6 && matches!(row.ty, HiveType::Struct(_)))
}

/// A table can also declare the events' own fields, to look at them.
pub(super) fn wants_rows(layout: &Layout) -> bool {
    !layout.columns().iter().any(|column| column.name == EVENT_FIELDS[1].0)
}

/// Each event's operation and identity, from the first four of its fields.
fn events(arrays: &[ArrayRef]) -> impl Iterator<Item = (i32, Identity)> {
    let int = |field: usize| arrays[field].as_primitive::<Int32Type>().values().iter().copied();
    let long = |field: usize| arrays[field].as_primitive::<Int64Type>().values().iter().copied();
    // Hive 2 wrote a bucket's bare number, and Hive 3 deletes its rows by the packed one or by that.
    let packed = |bucket: i32| if bucket >> 29 == 0 { 1 << 29 | bucket << 16 } else { bucket };
    let identities = long(1).zip(int(2).map(packed)).zip(long(3)).map(|((write, bucket), row)| (write, bucket, row));
    int(0).zip(identities)
}

impl Deletes {
    fn identities(&self) -> Result<Arc<Vec<Identity>>> {
        let mut known = self.identities.lock();
        if let Some(identities) = &*known {
            return Ok(identities.clone());
        }
        let mut identities = Vec::new();
        for file in self.files.iter().filter(|file| file.size > 0) {
            let (tail, whole) = (open(file)?, Split { file: file.clone(), start: 0, end: file.size });
            let read = || {
                row_of(&tail.root).ok_or_else(|| corrupt("it lies among deletes, but holds none"))?;
                let nodes = tail.root.children[..4].to_vec();
                let mut rows = Rows::new(tail, &whole, nodes, Vec::new())?;
                while let Some((_, arrays)) = rows.next()? {
                    identities.extend(events(&arrays).map(|(_, identity)| identity));
                }
                Ok(())
            };
            read().map_err(|cause| file.failure(NAME, cause))?;
        }
        identities.sort_unstable();
        Ok(known.insert(Arc::new(identities)).clone())
    }
}

impl Siblings {
    fn rows_before(&self, place: usize) -> Result<u64> {
        let mut ends = self.ends.lock();
        for file in self.files.iter().take(place).skip(ends.len()) {
            let rows = if file.size == 0 { 0 } else { open(file)?.rows };
            let end = ends.last().map_or(rows, |before| before.saturating_add(rows));
            ends.push(end);
        }
        Ok(place.checked_sub(1).and_then(|last| ends.get(last)).copied().unwrap_or(0))
    }
}

/// Tells which rows of a file are left.
pub(super) struct Survivors {
    deleted: Arc<Vec<Identity>>,
    in_base: bool,
    /// The identity of the first row, unless the file holds events.
    first: Option<Identity>,
}

impl Survivors {
    pub fn new(layout: &Layout, holds_events: bool) -> Result<Self> {
        let Some(events) = &layout.events else {
            return Ok(Self { deleted: Arc::default(), in_base: false, first: (!holds_events).then_some((0, 0, 0)) });
        };
        let deleted = events.deletes.identities()?;
        let before = if holds_events || deleted.is_empty() { 0 } else { events.siblings.rows_before(events.place)? };
        let first = (!holds_events).then_some((events.write, events.bucket, before as i64));
        Ok(Self { deleted, in_base: events.in_base, first })
    }

    /// What [`Self::of`] needs to have read.
    pub fn columns<'a>(&self, root: &'a Node) -> &'a [Node] {
        &root.children[..if self.first.is_some() { 0 } else { 4 }]
    }

    /// None if all of the rows are left.
    pub fn of(&self, numbers: Range<u64>, columns: &[ArrayRef]) -> io::Result<Option<BooleanArray>> {
        // Rows come in the order of their identities, so the place of the last one mostly serves for the next.
        let (deleted, mut place) = (&self.deleted[..], 0_usize);
        let mut is_left = |identity: Identity| {
            let is_stale = deleted.get(place).is_some_and(|next| *next < identity)
                || place.checked_sub(1).is_some_and(|before| deleted[before] >= identity);
            if is_stale {
                place = deleted.partition_point(|other| *other < identity);
            }
            deleted.get(place) != Some(&identity)
        };
        let left: Vec<bool> = match self.first {
            Some(_) if deleted.is_empty() => return Ok(None),
            Some((write, bucket, first)) => {
                numbers.map(|number| is_left((write, bucket, first.wrapping_add(number as i64)))).collect()
            }
            None if !self.in_base && events(columns).any(|(operation, _)| operation != INSERT) => {
                let error = Error::unsupported("it holds updates or deletes as Hive 2 wrote them");
                return Err(io::Error::other(error.hint("run ALTER TABLE ... COMPACT 'major' in that Hive first")));
            }
            None => events(columns).map(|(operation, identity)| operation != DELETE && is_left(identity)).collect(),
        };
        Ok(left.contains(&false).then(|| left.into()))
    }
}
