//! The locks by which clients keep out of one another's way, as Iceberg's do around a commit. Skep's own statements
//! neither take nor heed them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use skep_schemas::catalog::SessionId;
use skep_schemas::{Error, Result};

use super::objects::Name;
use crate::thrift::wire::{Encode, Opaque, fields, structs};

/// How long a lock outlasts its connection. Trino opens one for each call.
const GRACE: Duration = Duration::from_secs(3);
const MAX_COMPONENTS: usize = 10_000;
/// Of the names that go with one locked object.
const MAX_BYTES: usize = 8 << 10;

const SHARED_READ: i32 = 1;
const EXCLUSIVE: i32 = 3;
const ACQUIRED: i32 = 1;
const WAITING: i32 = 2;

structs! {
    Component { 1 kind: i32, 3 database: Name, 4 table: Option<Name>, 5 partition: Option<String> }
    LockRequest { 1 components: Vec<Component>, 3 user: String, 4 host: String, 5 agent: Option<String> }
}

impl Component {
    fn excludes(&self, other: &Self) -> bool {
        fn meet<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
            a.is_none() || b.is_none() || a == b
        }
        let kinds = [self.kind, other.kind];
        (kinds.contains(&EXCLUSIVE) || !kinds.contains(&SHARED_READ))
            && self.database == other.database
            && meet(&self.table, &other.table)
            && meet(&self.partition, &other.partition)
    }
}

struct Lock {
    request: LockRequest,
    /// The connection that last spoke of it.
    holder: SessionId,
    expires: Instant,
}

struct Queue {
    /// By id, which is the order of arrival.
    locks: BTreeMap<i64, Lock>,
    last_id: i64,
}

pub struct Locks {
    queue: Mutex<Queue>,
    timeout: Duration,
}

impl Queue {
    fn state(&self, id: i64, request: &LockRequest) -> i32 {
        let mut earlier = self.locks.range(..id).flat_map(|(_, lock)| &lock.request.components);
        if earlier.any(|other| request.components.iter().any(|own| own.excludes(other))) { WAITING } else { ACQUIRED }
    }
}

fn missing(id: i64) -> Error {
    Error::not_found(format!("No such lock lockid:{id}")).hint("it was released, or has expired")
}

impl Locks {
    pub fn new(timeout: Duration) -> Self {
        // An id from before a restart must not name another's lock.
        let last_id = chrono::Utc::now().timestamp_micros();
        Self { queue: Mutex::new(Queue { locks: BTreeMap::new(), last_id }), timeout }
    }

    fn live(&self) -> parking_lot::MutexGuard<'_, Queue> {
        let (mut queue, now) = (self.queue.lock(), Instant::now());
        queue.locks.retain(|_, lock| lock.expires > now);
        queue
    }

    /// The new lock's id and state.
    pub fn lock(&self, holder: SessionId, request: &LockRequest) -> Result<(i64, i32)> {
        let who = (&request.user, &request.host, &request.agent).encoded().len();
        if who + request.components.iter().map(|part| part.encoded().len()).max().unwrap_or(0) > MAX_BYTES {
            return Err(Error::limit(format!("a lock's names are longer than the limit of {} KiB", MAX_BYTES >> 10)));
        }
        let mut queue = self.live();
        let held: usize = queue.locks.values().map(|lock| lock.request.components.len().max(1)).sum();
        if held + request.components.len().max(1) > MAX_COMPONENTS {
            return Err(Error::limit(format!("no more than {MAX_COMPONENTS} objects can be locked at once")));
        }
        queue.last_id += 1;
        let id = queue.last_id;
        queue.locks.insert(id, Lock { request: request.clone(), holder, expires: Instant::now() + self.timeout });
        Ok((id, queue.state(id, request)))
    }

    /// Its id and state. Asking keeps it alive.
    pub fn check(&self, holder: SessionId, id: i64) -> Result<(i64, i32)> {
        let mut queue = self.live();
        let lock = queue.locks.get_mut(&id).ok_or_else(|| missing(id))?;
        (lock.holder, lock.expires) = (holder, Instant::now() + self.timeout);
        let request = lock.request.clone();
        Ok((id, queue.state(id, &request)))
    }

    pub fn unlock(&self, id: i64) -> Result<()> {
        self.live().locks.remove(&id).map(drop).ok_or_else(|| missing(id))
    }

    pub fn abandon(&self, holder: SessionId) {
        for lock in self.live().locks.values_mut().filter(|lock| lock.holder == holder) {
            lock.expires = lock.expires.min(Instant::now() + GRACE);
        }
    }

    pub fn show(&self, database: &Option<Name>, table: &Option<Name>) -> Vec<Opaque> {
        let (queue, mut rows) = (self.live(), Vec::new());
        for (id, Lock { request, .. }) in &queue.locks {
            let state = queue.state(*id, request);
            let is_wanted = |part: &&Component| {
                database.as_ref().is_none_or(|name| *name == part.database) && (table.is_none() || *table == part.table)
            };
            rows.extend(request.components.iter().filter(is_wanted).map(|part| {
                fields!(1 => id, 2 => part.database, 3 => part.table, 4 => part.partition, 5 => state, 6 => part.kind,
                    8 => 0i64, 10 => request.user, 11 => request.host, 13 => request.agent)
            }));
        }
        rows
    }
}
