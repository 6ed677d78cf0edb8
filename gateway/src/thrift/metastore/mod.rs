//! The Metastore's Thrift service, through which Spark, Trino and others share the catalog.
//!
//! A call reads the latest version, turns what it is given into the operations that a statement would make, and
//! commits them. The clients send no password, so all act as one configured user, whose grants the warehouse applies.

mod calls;
mod constraints;
mod databases;
mod filter;
pub mod import;
mod locks;
mod notifications;
mod objects;
mod partitions;
mod statistics;
mod tables;

use std::cell::RefCell;
use std::fmt::Display;
use std::io;
use std::sync::Arc;

use skep_runtime::Session;
use skep_schemas::catalog::Location;
use skep_schemas::settings::{LOCK_TIMEOUT, METASTORE_USER};
use skep_schemas::{Database, Error, ErrorKind, Properties, Result, Table, TableName};
use skep_warehouse::{Need, Operation, Snapshot, Warehouse, is_system};

use self::locks::Locks;
use self::notifications::Notifications;
use super::connection::Connection;
use super::messages::{Exchange, INTERNAL_ERROR};
use super::wire::{Decode, Encode};
use crate::server::Server;
use crate::session::guarded;

/// How often a call that loses to concurrent commits is made again.
const MOST_ATTEMPTS: usize = 100;

pub struct Metastore {
    server: Arc<Server>,
    locks: Locks,
    notifications: Notifications,
}

/// One connection.
struct Client<'a> {
    metastore: &'a Metastore,
    session: Session,
    /// The name that it gave for itself, which nothing proves.
    claimed: RefCell<String>,
}

/// One attempt at a call.
pub struct Call<'a> {
    session: &'a Session,
    catalog: Snapshot,
    /// What the log keeps in place of a statement's text: these words, and then what the call changed.
    text: &'a str,
    /// Seconds since the epoch.
    now: i64,
}

impl Metastore {
    pub fn new(server: &Arc<Server>) -> Self {
        let locks = Locks::new(server.service.settings.get(&LOCK_TIMEOUT).0);
        Self { server: server.clone(), locks, notifications: Notifications::default() }
    }

    pub fn converse(&self, mut connection: Connection) -> io::Result<()> {
        let service = &self.server.service;
        let user = service.settings.get(&METASTORE_USER);
        let warehouse = service.warehouse_of(&user).map_err(io::Error::other)?;
        let session = Session::new(&warehouse, user, service.settings.without_secrets(), service.directory.clone());
        let client = Client { metastore: self, session, claimed: RefCell::default() };
        // A message starts with its protocol's version, and a frame with its length.
        if connection.peek(true)? != 0x80 {
            connection.use_frames();
        }
        loop {
            connection.exchange(true, |exchange| calls::answer(&client, exchange))?;
        }
    }
}

impl Drop for Client<'_> {
    fn drop(&mut self) {
        self.metastore.locks.abandon(self.session.id);
    }
}

impl Client<'_> {
    /// `throws` has a letter for each exception that the call declares, in order: N for no such object, E for one that
    /// exists, I for an invalid object or operation, and M for MetaException.
    fn serve<A: Decode, R: Encode>(
        &self,
        exchange: &mut Exchange,
        throws: &str,
        answer: impl Fn(&Call, &A) -> Result<R>,
    ) -> io::Result<()> {
        let (arguments, server) = (exchange.arguments()?, &self.metastore.server);
        let _working = server.work.token();
        if server.stopping.is_cancelled() {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        let text = match self.claimed.borrow().as_str() {
            "" => format!("-- Metastore: {}", exchange.heading.method),
            claimed => format!("-- Metastore, for {claimed:.128?}: {}", exchange.heading.method),
        };
        match guarded(|| Call::run(&self.session, &text, |call| answer(call, &arguments))) {
            Ok(result) => exchange.reply(0, &result),
            Err(error) => self.fail(exchange, throws, &text, &error),
        }
        Ok(())
    }

    fn fail(&self, exchange: &mut Exchange, throws: &str, text: &str, error: &Error) {
        // Clients ask in order to learn whether something is there.
        if !matches!(error.kind, ErrorKind::NotFound | ErrorKind::AlreadyExists) {
            self.session.record_failure(None, text, error);
        }
        let fitting = match error.kind {
            ErrorKind::NotFound => "NIM",
            ErrorKind::AlreadyExists => "EIM",
            ErrorKind::Invalid | ErrorKind::Syntax => "IM",
            _ => "M",
        };
        match fitting.chars().find_map(|letter| throws.find(letter)) {
            Some(index) => exchange.reply(index as i16 + 1, &(error.to_string(),)),
            None => exchange.refuse(INTERNAL_ERROR, &error.to_string()),
        }
    }
}

impl<'a> Call<'a> {
    fn run<T>(session: &'a Session, text: &'a str, mut work: impl FnMut(&Self) -> Result<T>) -> Result<T> {
        let mut attempt = 1;
        loop {
            let (catalog, now) = (session.warehouse.glance(None)?, chrono::Utc::now().timestamp());
            match work(&Self { session, catalog, text, now }) {
                Err(error) if error.kind == ErrorKind::Conflict && attempt < MOST_ATTEMPTS => attempt += 1,
                outcome => return outcome,
            }
        }
    }

    fn commit(&self, subject: impl Display, operations: Vec<Operation>) -> Result<()> {
        self.session.commit(&self.catalog, operations, format!("{} {subject}", self.text))
    }

    /// The system's databases have no files for another engine to read.
    fn database(&self, name: &str) -> Result<Database> {
        let found = self.catalog.find_database(name)?.filter(|_| !is_system(name));
        found.ok_or_else(|| Error::not_found(format!("There is no database named {name}")))
    }

    fn tables(&self, database: &str) -> Result<Vec<Table>> {
        let tables = if is_system(database) { Vec::new() } else { self.catalog.tables(database)? };
        Ok(tables.into_iter().map(Arc::unwrap_or_clone).collect())
    }

    fn table(&self, database: &str, name: &str) -> Result<Arc<Table>> {
        let name = TableName { database: database.to_owned(), table: name.to_owned() };
        let found = self.catalog.find_table(&name)?.filter(|_| !is_system(database));
        found.ok_or_else(|| Error::not_found(format!("{name} table not found")))
    }

    /// An empty location is none.
    fn locate(&self, text: Option<&str>) -> Result<Option<Location>> {
        text.filter(|text| !text.is_empty()).map(|text| self.session.locate(text, false)).transpose()
    }

    /// Only an administrator can give an object to another. Otherwise it keeps the `present` owner, if it has one.
    fn owner(&self, given: &str, present: Option<&str>) -> String {
        let is_free = !given.is_empty() && self.catalog.require(Need::Administrator).is_ok();
        if is_free { given } else { present.unwrap_or(&self.session.user) }.to_owned()
    }

    fn stamp(&self, properties: &mut Properties) {
        let time = properties.entry("transient_lastDdlTime".to_owned()).or_default();
        if matches!(time.as_str(), "" | "0") {
            *time = self.now.to_string();
        }
    }

    /// Events are numbered without gaps, so none can be hidden.
    fn whole_log(&self) -> Result<&Warehouse> {
        self.catalog.require(Need::Administrator).map(|()| &self.session.warehouse)
    }
}
