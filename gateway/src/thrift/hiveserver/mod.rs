//! HiveServer2's Thrift service, for Beeline, JDBC, PyHive and their like. Its sessions and its statements are the
//! server's, just as REST's are.

mod columns;
mod errors;
pub mod http;
mod login;
mod metadata;
mod operations;

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use skep_schemas::api::SessionRequest;
use skep_schemas::catalog::SessionId;
use skep_schemas::{Error, Properties, Result};

use self::errors::Fault;
use self::metadata::Listing;
use self::operations::{Operation, Statement};
use super::connection::{Connection, has_hung_up};
use super::messages::Exchange;
use super::wire::{Binary, Decode, Encode, Opaque, fields};
use crate::server::Server;
use crate::session::guarded;

/// Versions of the protocol are numbered from 0. Results have come in columns since the sixth.
const OLDEST_PROTOCOL: i32 = 5;
const NEWEST_PROTOCOL: i32 = 10;
/// In one session.
const MAX_OPERATIONS: usize = 10_000;

/// The id of a session or an operation, and the secret of that session.
type Identifier = (Binary, Binary);
type Handle = (Identifier,);

pub struct HiveServer {
    server: Arc<Server>,
    runtime: tokio::runtime::Handle,
    /// By their secrets.
    sessions: Mutex<HashMap<Binary, Arc<Session>>>,
}

struct Session {
    id: SessionId,
    user: String,
    protocol: i32,
    operations: Mutex<HashMap<Binary, Arc<Operation>>>,
}

/// The other end of a connection, or of one request over HTTP.
struct Peer<'a> {
    hive: &'a HiveServer,
    /// Known from SASL or HTTP. With neither, each session is opened with a password.
    user: Option<String>,
    /// The secrets of the sessions that it has opened.
    opened: Vec<Binary>,
    /// The users and secrets with which a connection got in. It ends once one of them is no longer right.
    logins: BTreeSet<(String, String)>,
    is_gone: &'a dyn Fn() -> bool,
}

impl HiveServer {
    pub fn start(server: &Arc<Server>) -> Arc<Self> {
        let runtime = tokio::runtime::Handle::current();
        let hive = Arc::new(Self { server: server.clone(), runtime, sessions: Mutex::default() });
        let kept = hive.clone();
        // The server ends the sessions that are idle.
        tokio::spawn(async move {
            while kept.server.stopping.run_until_cancelled(tokio::time::sleep(Duration::from_secs(10))).await.is_some()
            {
                kept.sessions.lock().retain(|_, session| kept.server.sessions.has(session.id));
            }
        });
        hive
    }

    pub fn converse(&self, mut connection: Connection) -> io::Result<()> {
        let (login, socket) = (login::negotiate(&self.server.service, &mut connection)?, connection.socket.clone());
        let (user, logins) = (login.clone().map(|(user, _)| user), login.into_iter().collect());
        let mut peer = Peer { hive: self, user, logins, opened: Vec::new(), is_gone: &|| has_hung_up(&socket) };
        let ended = loop {
            let is_known = peer.user.is_some() || !peer.opened.is_empty();
            if let Err(cause) = connection.exchange(is_known, |exchange| peer.answer(exchange)) {
                break cause;
            }
        };
        peer.opened.iter().for_each(|secret| self.close(secret));
        Err(ended)
    }

    /// Cancels the session's statements too.
    fn close(&self, secret: &Binary) {
        let closed = self.sessions.lock().remove(secret);
        closed.iter().for_each(|session| self.server.sessions.close(session.id));
    }
}

/// Each call takes one request. Its response has a status in field 1, and the fields that `answer` gives.
fn serve<A: Decode>(exchange: &mut Exchange, answer: impl FnOnce(A) -> Result<Opaque, Fault>) -> io::Result<()> {
    let (request,) = exchange.arguments()?;
    let (mut response, status) = match guarded(|| Ok(answer(request))).unwrap_or_else(|error| Err(error.into())) {
        Ok(response) => (response, fields!(1 => 0)),
        // These two responses need their second field even so.
        Err(fault) if exchange.heading.method == "OpenSession" => (fields!(2 => NEWEST_PROTOCOL), fault.status()),
        Err(fault) if exchange.heading.method == "GetInfo" => (fields!(2 => ("",)), fault.status()),
        Err(fault) => (Opaque::default(), fault.status()),
    };
    let end = response.0.pop();
    status.encode_field(1, &mut response.0);
    response.0.extend(end);
    exchange.reply(0, &response);
    Ok(())
}

impl Peer<'_> {
    fn answer(&mut self, exchange: &mut Exchange) -> io::Result<()> {
        type Names = (Handle, (), String, String, String);
        for (user, secret) in &self.logins {
            login::admit(&self.hive.server.service, user, secret).map_err(io::Error::other)?;
        }
        let done = || Ok(Opaque::default());
        match exchange.heading.method.as_str() {
            "OpenSession" => {
                serve(exchange, |(protocol, user, password, given)| self.open(protocol, user, password, given))
            }
            "CloseSession" => serve(exchange, |(session,): (Handle,)| {
                self.session(&session)?;
                self.hive.close(&session.0.1);
                self.opened.retain(|secret| *secret != session.0.1);
                done()
            }),
            "SetClientInfo" => serve(exchange, |(session,)| self.session(&session).and_then(|_| done())),
            "GetInfo" => serve(exchange, |(session, kind)| {
                Ok(fields!(2 => metadata::info(kind, &self.session(&session)?.user)?))
            }),
            "ExecuteStatement" => serve(exchange, |(session, sql, settings, is_async, timeout)| {
                self.start(&session, 0, |session| {
                    Operation::execute(self.hive, session, Statement { sql, settings, is_async, timeout }, self.is_gone)
                })
            }),
            "GetTypeInfo" => serve(exchange, |(session,)| self.list(&session, 1, |_| metadata::types())),
            "GetCatalogs" => serve(exchange, |(session,)| self.list(&session, 2, |_| metadata::catalogs())),
            "GetSchemas" => serve(exchange, |(session, (), schema, ..): Names| {
                self.list(&session, 3, |catalog| metadata::schemas(catalog, &schema))
            }),
            "GetTables" => {
                serve(exchange, |(session, (), schema, table, kinds): (_, _, String, String, Vec<String>)| {
                    self.list(&session, 4, |catalog| metadata::tables(catalog, &schema, &table, &kinds))
                })
            }
            "GetTableTypes" => serve(exchange, |(session,)| self.list(&session, 5, |_| metadata::table_types())),
            "GetColumns" => serve(exchange, |(session, (), schema, table, column): Names| {
                self.list(&session, 6, |catalog| metadata::columns(catalog, &schema, &table, &column))
            }),
            "GetFunctions" => serve(exchange, |(session, (), _, function, _): Names| {
                self.list(&session, 7, |catalog| metadata::functions(catalog, &function))
            }),
            "GetPrimaryKeys" => serve(exchange, |(session, (), schema, table, _): Names| {
                self.list(&session, 7, |catalog| metadata::primary_keys(catalog, &schema, &table))
            }),
            "GetCrossReference" => {
                serve(exchange, |(session, (), a, b, (), c, d): (_, _, String, String, _, String, String)| {
                    self.list(&session, 7, |catalog| metadata::foreign_keys(catalog, [&a, &b, &c, &d]))
                })
            }
            "GetOperationStatus" => {
                serve(exchange, |(operation, progress)| Ok(self.operation(&operation)?.1.status(self.hive, progress)))
            }
            "GetQueryId" => {
                let ((operation,),) = exchange.arguments()?;
                let id = self.operation(&operation).map(|(_, operation)| operation.query_id());
                exchange.reply(0, &(id.unwrap_or_default(),));
                Ok(())
            }
            "GetResultSetMetadata" => serve(exchange, |(operation,)| {
                let (session, operation) = self.operation(&operation)?;
                Ok(fields!(2 => columns::schema(&operation.columns(self.hive, self.is_gone)?, session.protocol)))
            }),
            "FetchResults" => serve(exchange, |(operation, orientation, most, kind): (_, i32, i64, i16)| {
                self.operation(&operation)?.1.fetch(self.hive, orientation, most, kind == 1, self.is_gone)
            }),
            "CancelOperation" => serve(exchange, |(operation,)| {
                self.operation(&operation)?.1.cancel(self.hive, self.is_gone);
                done()
            }),
            "CloseOperation" => serve(exchange, |(handle,): (Handle,)| {
                let (session, operation) = self.operation(&handle)?;
                session.operations.lock().remove(&handle.0.0);
                operation.cancel(self.hive, self.is_gone);
                done()
            }),
            _ => exchange.unknown(),
        }
    }

    fn open(&mut self, protocol: i32, name: String, password: String, given: Properties) -> Result<Opaque, Fault> {
        let server = &self.hive.server;
        let user = self.user.clone().map_or_else(|| login::admit(&server.service, &name, &password), Ok)?;
        self.logins.extend(self.user.is_none().then(|| (user.clone(), password)));
        if protocol < OLDEST_PROTOCOL {
            return Err(Error::unsupported("the client is older than Hive 0.13").hint("use a newer driver").into());
        }
        let mut request = SessionRequest::default();
        for (key, value) in given {
            let key = key.strip_prefix("set:").unwrap_or(&key);
            match key.split_once(':') {
                Some(("use", "database")) => request.database = Some(value).filter(|name| !name.is_empty()),
                Some(("hivevar", name)) => _ = request.variables.insert(name.to_owned(), value),
                Some(("hiveconf" | "metaconf", key)) => _ = request.settings.insert(key.to_owned(), value),
                _ if key == "hive.server2.proxy.user" && value != user => {
                    return Err(Error::denied(format!("{user} cannot act as {value}"))
                        .hint("log in as that user")
                        .into());
                }
                _ => _ = request.settings.insert(key.to_owned(), value),
            }
        }
        let (id, protocol) = (server.sessions.open(server, &user, &request)?.id, protocol.min(NEWEST_PROTOCOL));
        let secret = Binary(rand::random::<[u8; 16]>().into());
        let session = Session { id, user, protocol, operations: Mutex::default() };
        self.hive.sessions.lock().insert(secret.clone(), Arc::new(session));
        self.opened.push(secret.clone());
        // Hive 3's driver takes its fetch size from here.
        let settings =
            Properties::from([("hive.server2.thrift.resultset.default.fetch.size".to_owned(), "10000".to_owned())]);
        Ok(fields!(2 => protocol, 3 => ((Binary(id.0.into()), secret),), 4 => settings))
    }

    fn session(&self, ((_, secret),): &Handle) -> Result<Arc<Session>, Fault> {
        let found = self.hive.sessions.lock().get(secret).cloned();
        let is_own = |session: &Arc<Session>| self.user.as_ref() == Some(&session.user) || self.opened.contains(secret);
        let is_open = |session: &Arc<Session>| self.hive.server.sessions.get(session.id, &session.user).is_ok();
        // Clients open a new session when they read these words.
        found.filter(is_own).filter(is_open).ok_or_else(|| Fault::plain("Invalid SessionHandle: the session has ended"))
    }

    fn operation(&self, handle: &Handle) -> Result<(Arc<Session>, Arc<Operation>), Fault> {
        let session = self.session(handle)?;
        let operation = session.operations.lock().get(&handle.0.0).cloned();
        Ok((session, operation.ok_or_else(|| Fault::plain("Invalid OperationHandle: the operation is closed"))?))
    }

    fn start(
        &self,
        handle: &Handle,
        kind: i32,
        make: impl FnOnce(&Session) -> Result<Operation, Fault>,
    ) -> Result<Opaque, Fault> {
        let session = self.session(handle)?;
        if session.operations.lock().len() >= MAX_OPERATIONS {
            return Err(Error::limit(format!("the session has {MAX_OPERATIONS} open statements"))
                .hint("close some")
                .into());
        }
        let (operation, id) = (make(&session)?, Binary(rand::random::<[u8; 16]>().into()));
        let response = fields!(2 => ((&id, &handle.0.1), kind, operation.has_result()));
        session.operations.lock().insert(id, Arc::new(operation));
        Ok(response)
    }

    fn list(
        &self,
        handle: &Handle,
        kind: i32,
        look: impl FnOnce(&skep_warehouse::Snapshot) -> Result<Listing>,
    ) -> Result<Opaque, Fault> {
        self.start(handle, kind, |session| {
            Ok(Operation::listed(look(&self.hive.server.service.warehouse_of(&session.user)?.glance(None)?)?))
        })
    }
}
