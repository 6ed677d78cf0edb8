//! One catalog for many processes. Whoever locks `run/lock` opens RocksDB and answers the others on a socket. When it
//! ends, however it ends, their calls fail to connect, one of them gets the lock, and each makes its call again.

mod server;
mod wire;

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use skep_filesystem::RemoteFile;
use skep_metastore::{Failure, Head, PartitionRange, Partitions};
use skep_schemas::access::{Credential, Rule};
use skep_schemas::catalog::{Function, Location, TableId};
use skep_schemas::events::{Commit, Digest, Origin};
use skep_schemas::{Database, Error, ErrorKind, PartitionName, Result, Table, TableName, Version};

use self::server::Server;
pub use self::wire::Packed;
pub(crate) use self::wire::packed;
use crate::commit::Rehearsed;
use crate::holder::{At, Holder, LoggedDirectory, LoggedFile};
use crate::pins::Pins;
use crate::{
    Caller, Change, Committed, Disk, Moment, Need, Options, Paths, Pull, Question, Report, Shipment, Standing,
};

/// How long a call keeps trying while the catalog is locked and nobody answers.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Catalog {
    paths: Paths,
    pub options: Options,
    /// Present while this process holds the catalog.
    server: Mutex<Option<Arc<Server>>>,
    /// Idle connections to the process that does.
    connections: Mutex<Vec<UnixStream>>,
    pub pins: Arc<Pins>,
}

/// Declares each call once: its message, the method that makes it, and the way to the holder's method of that name.
macro_rules! calls {
    ($($name:ident($($argument:ident: $ty:ty),*) -> $reply:ty;)*) => {
        #[derive(Serialize, Deserialize)]
        #[allow(non_camel_case_types)]
        enum Request {
            $($name { $($argument: $ty),* }),*
        }

        impl Request {
            fn answer(self, holder: &Holder) -> Result<Vec<u8>> {
                match self {
                    $(Self::$name { $($argument),* } => wire::encode(&holder.$name($($argument),*))),*
                }
            }
        }

        impl Catalog {$(
            pub(crate) fn $name(&self, $($argument: $ty),*) -> Result<$reply> {
                self.call(Request::$name { $($argument),* }, |holder, request| match request {
                    Request::$name { $($argument),* } => holder.$name($($argument),*),
                    _ => Err(Error::internal("a call to the catalog was mixed up")),
                })
            }
        )*}
    };
}

calls! {
    head() -> Head;
    databases(at: At) -> Vec<Database>;
    database(at: At, name: String) -> Option<Database>;
    table_names(at: At, database: String) -> Vec<String>;
    tables(at: At, database: String) -> Vec<Table>;
    table(at: At, name: TableName) -> Option<Table>;
    functions(at: At) -> Vec<Function>;
    partitions(at: At, table: TableId, range: PartitionRange, after: Option<PartitionName>, limit: usize) -> Partitions;
    partition_names(at: At, table: TableId, range: PartitionRange) -> Vec<PartitionName>;
    partitions_named(at: At, table: TableId, names: Vec<PartitionName>) -> Partitions;
    directories(at: At, roots: Vec<Location>) -> Vec<Vec<LoggedDirectory>>;
    committed(origin: Origin) -> Option<Version>;
    commits(first: Version, limit: usize) -> Vec<(Commit, Option<String>)>;
    attachment(table: TableId, name: String) -> Option<Vec<u8>>;
    commit(change: Change) -> Committed;
    rehearse(at: At, change: Change) -> Rehearsed;
    moment(latest: Version, moment: Moment) -> (Version, i64);
    past_files(at: At, roots: Vec<Location>) -> Vec<Vec<(Location, LoggedFile)>>;
    trail(file: RemoteFile) -> Vec<Location>;
    table_by_id(at: At, id: TableId) -> Option<Table>;
    dropped_table(at: At, name: TableName) -> Option<(Table, Version)>;
    dropped_database(at: At, name: String) -> Option<(Database, Version)>;
    report(at: At, caller: Option<Arc<Caller>>, question: Question) -> Report;
    require(at: At, caller: Arc<Caller>, need: Need) -> ();
    standing(caller: Arc<Caller>) -> Standing;
    seen_tables(at: At, caller: Arc<Caller>, database: String) -> BTreeSet<String>;
    seen_databases(at: At, caller: Arc<Caller>, all: Vec<Database>) -> Vec<Database>;
    redact(caller: Arc<Caller>, commits: Vec<Commit>) -> Vec<Commit>;
    rules(at: At, caller: Option<Arc<Caller>>) -> Vec<Rule>;
    credentials(user: String) -> Vec<(Credential, String)>;
    add_failure(failure: Failure) -> ();
    tidy() -> usize;
    vacuum(table: Option<TableId>, dry_run: bool) -> Report;
    verify() -> Vec<String>;
    back_up(folder: PathBuf) -> Version;
    catch_up() -> bool;
    tip() -> (Version, Option<Digest>);
    ship(pull: Pull) -> Shipment;
    receive(shipment: Shipment) -> bool;
    begin_term() -> ();
}

impl Request {
    fn reaches_files(&self) -> bool {
        self.writes() || matches!(self, Self::rehearse { .. } | Self::past_files { .. } | Self::verify {})
    }

    fn writes(&self) -> bool {
        match self {
            Self::commit { change } => !change.operations.is_empty(),
            Self::vacuum { dry_run, .. } => !dry_run,
            _ => matches!(self, Self::add_failure { .. } | Self::tidy {} | Self::receive { .. }),
        }
    }
}

impl Catalog {
    pub(crate) fn new(paths: Paths, options: Options) -> Arc<Self> {
        let (server, connections, pins) = Default::default();
        let catalog = Arc::new(Self { paths, options, server, connections, pins });
        skep_filesystem::register(catalog.paths.state(), Arc::<Self>::downgrade(&catalog));
        catalog
    }

    pub(crate) fn paths(&self) -> &Paths {
        &self.paths
    }

    pub(crate) fn disk(&self) -> &dyn Disk {
        &*self.options.disk
    }

    /// Closes the catalog if this process holds it, once the calls under way have ended.
    pub(crate) fn release(&self) {
        self.server.lock().take().inspect(|server| server.close());
    }

    fn call<T: DeserializeOwned>(&self, request: Request, here: impl Fn(&Holder, Request) -> Result<T>) -> Result<T> {
        let mut first_failure = None;
        loop {
            if let Some(server) = self.hold()? {
                server.prepare(&request)?;
                if let Some(holder) = &*server.holder() {
                    return here(holder, request);
                }
            }
            // The holder may have been started with no credentials. The socket is the owner's alone.
            let config = Some(self.paths.config()).filter(|config| request.reaches_files() && !config.is_empty());
            match self.send(&wire::encode(&(config, &request))?) {
                Ok(reply) => return wire::decode(&reply)?,
                Err(cause) if first_failure.get_or_insert_with(Instant::now).elapsed() > PATIENCE => {
                    let message =
                        format!("the process that holds {} does not answer: {cause}", self.paths.home().display());
                    return Err(Error::new(ErrorKind::Io, message));
                }
                Err(_) => std::thread::sleep(Duration::from_millis(1)),
            }
        }
    }

    /// The server, if this process holds the catalog or can take it now.
    fn hold(&self) -> Result<Option<Arc<Server>>> {
        let mut server = self.server.lock();
        if server.is_none() && self.connections.lock().is_empty() {
            let path = self.paths.run().join("lock");
            let lock = File::options()
                .create(true)
                .append(true)
                .open(&path)
                .map_err(|cause| Error::io("open", &path, cause))?;
            match lock.try_lock() {
                Ok(()) => *server = Some(Server::start(lock, self.paths.clone(), self.options.clone())?),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(cause)) => return Err(Error::io("lock", &path, cause)),
            }
        }
        Ok(server.clone())
    }

    fn send(&self, request: &[u8]) -> std::io::Result<Vec<u8>> {
        let idle = self.connections.lock().pop();
        let mut stream =
            idle.map_or_else(|| self.paths.at_socket(wire::SOCKET, |path| UnixStream::connect(path)), Ok)?;
        wire::send(&mut stream, request)?;
        let reply = wire::receive(&mut stream)?;
        self.connections.lock().push(stream);
        Ok(reply)
    }
}

impl Drop for Catalog {
    fn drop(&mut self) {
        self.release();
    }
}
