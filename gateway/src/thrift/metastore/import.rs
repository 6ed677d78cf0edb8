//! `skep import-metastore`: copies a live Metastore's catalog. No file is moved, written or deleted.
//!
//! What it brings is marked with where it came from, and with a digest of what the source said. So a later run, or one
//! after an interruption, changes only what the source has changed, and leaves alone what was made in Skep.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};
use skep_runtime::Session;
use skep_schemas::catalog::{Function, IMPORTED_FROM};
use skep_schemas::{Database, Error, ErrorKind, Partition, Properties, Result, Table, TableKind, TableName};
use skep_warehouse::{Operation, PartitionRange};

use super::constraints::Constraints;
use super::databases::{HiveFunction, find_function};
use super::objects::{HiveDatabase, HivePartition, HiveTable, PartitionReader};
use super::{Call, partitions, tables};
use crate::thrift::connection::Connection;
use crate::thrift::messages::{CALL, EXCEPTION, Heading, UNKNOWN_METHOD};
use crate::thrift::patterns::Pattern;
use crate::thrift::wire::{Decode, Encode, Input, Opaque};

const DIGEST: &str = "skep.import.digest";
/// How many partitions are fetched and committed at once.
const BATCH: usize = 1000;
/// A Metastore can think for a long time, and list millions of partitions.
const PATIENCE: Duration = Duration::from_secs(600);
const MAX_REPLY: usize = 1 << 30;
/// What Hive 3 wants to hear before it shows an insert-only table.
const INSERT_ONLY_TABLES: i32 = 2;

#[derive(Default)]
pub struct Tally {
    pub databases: usize,
    pub tables: usize,
    pub partitions: usize,
    pub functions: usize,
    /// Tables, partitions and databases that the source no longer has.
    pub dropped: usize,
    pub failed: usize,
}

struct Source {
    connection: RefCell<Connection>,
    /// The calls that its version does not have.
    unknown: RefCell<BTreeSet<&'static str>>,
    /// Set once the connection is of no more use.
    broken: RefCell<Option<Error>>,
}

impl Source {
    fn connect(address: &str) -> io::Result<Self> {
        let connection = Connection::new(TcpStream::connect(address)?, None)?;
        connection.socket.set_read_timeout(Some(PATIENCE))?;
        Ok(Self { connection: connection.into(), unknown: RefCell::default(), broken: RefCell::default() })
    }

    /// It gives nothing if the source has no such call.
    fn attempt<R: Decode>(&self, method: &'static str, arguments: impl Encode) -> Result<Option<R>> {
        if self.unknown.borrow().contains(method) {
            return Ok(None);
        }
        let (mut out, mut connection) = (Vec::new(), self.connection.borrow_mut());
        Heading { method: method.to_owned(), ..Heading::default() }.write(CALL, &mut out);
        arguments.encode(&mut out);
        let (mut result, mut failure) = (R::default(), None::<(String, i32)>);
        let exchanged = connection.send(&out).and_then(|()| {
            let mut input = Input::new(&mut *connection, MAX_REPLY);
            if Heading::read(&mut input)?.kind == EXCEPTION {
                return input.read().map(|exception| failure = exception);
            }
            input.fields(
                |input, id, kind| {
                    if id == 0 { input.field(kind, &mut result) } else { input.field(kind, &mut failure) }
                },
            )
        });
        if let Err(cause) = exchanged {
            let error = Error::new(ErrorKind::Io, format!("the Metastore did not answer {method}: {cause}"))
                .hint("run the import again to go on; it needs a Metastore with no Kerberos or TLS");
            return Err(self.broken.borrow_mut().insert(error).clone());
        }
        match failure {
            None => Ok(Some(result)),
            Some((_, UNKNOWN_METHOD)) => Ok(self.unknown.borrow_mut().insert(method)).map(|_| None),
            Some((message, _)) => Err(Error::data(format!("the Metastore refused {method}: {message}"))),
        }
    }

    fn call<R: Decode>(&self, method: &'static str, arguments: impl Encode) -> Result<R> {
        self.attempt(method, arguments)?.ok_or_else(|| Error::unsupported(format!("the Metastore has no {method}")))
    }

    fn table(&self, database: &str, name: &str) -> Result<HiveTable> {
        match self.attempt("get_table_req", ((database, name, (vec![INSERT_ONLY_TABLES],)),))? {
            Some((table,)) => Ok(table),
            None => self.call("get_table", (database, name)),
        }
    }

    fn partitions(&self, TableName { database, table }: &TableName, paths: &[String]) -> Result<Vec<HivePartition>> {
        match self.attempt("get_partitions_by_names", (database, table, paths))? {
            Some(partitions) => Ok(partitions),
            None => self.call("get_partitions_by_names_req", ((database, table, paths),)).map(|(list,)| list),
        }
    }

    fn constraints(&self, database: &str, name: &str) -> Result<Constraints> {
        let of = ((super::objects::CATALOG, database, name),);
        Ok(Constraints {
            primary: self.list("get_primary_keys", ((database, name),))?,
            foreign: self.list("get_foreign_keys", (((), (), database, name),))?,
            unique: self.list("get_unique_constraints", of)?,
            not_null: self.list("get_not_null_constraints", of)?,
            defaults: self.list("get_default_constraints", of)?,
            checks: self.list("get_check_constraints", of)?,
        })
    }

    fn list<T: Decode>(&self, method: &'static str, arguments: impl Encode) -> Result<Vec<T>> {
        Ok(self.attempt(method, arguments)?.map(|(list,)| list).unwrap_or_default())
    }
}

struct Import<'a> {
    session: &'a Session,
    url: &'a str,
    source: Source,
    tell: &'a dyn Fn(&str),
    tally: Tally,
}

fn digest(object: &impl Encode) -> String {
    hex::encode(&Sha256::digest(object.encoded())[..8])
}

fn is_marked(properties: &Properties, key: &str, value: &str) -> bool {
    properties.get(key).is_some_and(|known| known == value)
}

fn marks(origin: &str, digest: &str) -> [(String, String); 2] {
    [(IMPORTED_FROM, origin), (DIGEST, digest)].map(|(key, value)| (key.to_owned(), value.to_owned()))
}

/// Brings in the databases whose names match `pattern`. An object that cannot be brought is told of, and passed over.
pub fn run(session: &Session, url: &str, pattern: &str, tell: &dyn Fn(&str)) -> Result<Tally> {
    let url = url.trim_end_matches('/');
    let address = url.strip_prefix("thrift://");
    let address = address
        .ok_or_else(|| Error::invalid(format!("{url} is no Metastore's address")).hint("write thrift://HOST:PORT"))?;
    let source = Source::connect(address).map_err(|cause| Error::io("reach", url.as_ref(), cause))?;
    let (mut import, pattern) =
        (Import { session, url, source, tell, tally: Tally::default() }, Pattern::metastore(pattern)?);
    let mut names: Vec<String> = import.source.call("get_all_databases", Opaque::default())?;
    names.retain(|name| pattern.matches(name) && !skep_warehouse::is_system(name));
    for name in &names {
        import.step(name, |import| import.database(name))?;
    }
    for database in session.warehouse.glance(None)?.databases()? {
        let name = &database.name;
        if pattern.matches(name)
            && !names.contains(name)
            && is_marked(&database.properties, IMPORTED_FROM, &import.origin(name))
        {
            import.step(name, |import| import.drop_database(&database))?;
        }
    }
    Ok(import.tally)
}

impl Import<'_> {
    fn origin(&self, name: &(impl std::fmt::Display + ?Sized)) -> String {
        format!("{}/{name}", self.url)
    }

    /// It fails only if there is no going on.
    fn step(&mut self, subject: &str, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let outcome = work(self);
        self.source.broken.borrow().clone().map_or(Ok(()), Err)?;
        if let Err(error) = outcome {
            self.tally.failed += 1;
            (self.tell)(&format!("WARNING: {subject} is not imported: {error}"));
        }
        Ok(())
    }

    /// Commits what `plan` gives, and says whether that was anything.
    fn change(&self, subject: &str, plan: impl Fn(&Call) -> Result<Vec<Operation>>) -> Result<bool> {
        Call::run(self.session, &format!("-- skep import-metastore {}:", self.url), |call| {
            let operations = plan(call)?;
            let is_any = !operations.is_empty();
            call.commit(subject, operations).map(|()| is_any)
        })
    }

    fn database(&mut self, name: &str) -> Result<()> {
        let given: HiveDatabase = match self.source.attempt("get_database", (name,))? {
            Some(given) => given,
            None => self.source.call("get_database_req", ((name,),))?,
        };
        let (origin, digest) = (self.origin(name), digest(&given));
        self.tally.databases += usize::from(self.change(name, |call| {
            let mut after = given.database(call)?;
            after.properties.extend(marks(&origin, &digest));
            let is_stale =
                |known: &Properties| is_marked(known, IMPORTED_FROM, &origin) && !is_marked(known, DIGEST, &digest);
            Ok(match call.catalog.find_database(name)? {
                None => vec![Operation::CreateDatabase(after)],
                Some(before) if is_stale(&before.properties) => {
                    vec![Operation::AlterDatabase { after: Database { id: before.id, ..after }, before }]
                }
                Some(_) => Vec::new(),
            })
        })?);

        let names: Vec<String> = self.source.call("get_all_tables", (name,))?;
        self.drop_tables(name, &names.iter().collect())?;
        for (number, table) in (1..).zip(&names) {
            let table = TableName { database: name.to_owned(), table: table.clone() };
            (self.tell)(&format!("{table} ({number} of {})", names.len()));
            self.step(&table.to_string(), |import| import.table(&table))?;
        }
        for function in self.source.call::<Vec<String>>("get_functions", (name, "*"))? {
            self.step(&format!("the function {name}.{function}"), |import| import.function(name, &function))?;
        }
        Ok(())
    }

    /// Drops the tables that came from the source, other than those that it still has.
    fn drop_tables(&mut self, database: &str, kept: &BTreeSet<&String>) -> Result<()> {
        for table in self.session.warehouse.glance(None)?.lasting_tables(database)? {
            if !kept.contains(&table.name.table)
                && is_marked(&table.properties, IMPORTED_FROM, &self.origin(&table.name))
            {
                self.change(&table.name.to_string(), |_| Ok(tables::removal(table.clone(), false)))?;
                self.tally.dropped += 1;
            }
        }
        Ok(())
    }

    /// One that holds anything of Skep's own stays.
    fn drop_database(&mut self, database: &Database) -> Result<()> {
        self.drop_tables(&database.name, &BTreeSet::new())?;
        self.tally.dropped += usize::from(self.change(&database.name, |call| {
            let operations = skep_runtime::rules::database_removal(&call.catalog, database.clone())?;
            Ok(if operations.len() == 1 { operations } else { Vec::new() })
        })?);
        Ok(())
    }

    fn table(&mut self, name: &TableName) -> Result<()> {
        let given = HiveTable { read_at: 0, ..self.source.table(&name.database, &name.table)? };
        let constraints = self.source.constraints(&name.database, &name.table)?;
        let (origin, digest) = (self.origin(name), digest(&(&given, &constraints)));
        self.tally.tables += usize::from(self.change(&name.to_string(), |call| {
            let before = call.catalog.find_table(name)?.map(Arc::unwrap_or_clone);
            match &before {
                Some(before) if !is_marked(&before.properties, IMPORTED_FROM, &origin) => {
                    return Err(
                        Error::already_exists("Skep has a table of its own by that name").hint("rename or drop it")
                    );
                }
                Some(before) if is_marked(&before.properties, DIGEST, &digest) => return Ok(Vec::new()),
                _ => {}
            }
            let mut after = Table { created_at: given.created_at.into(), ..given.table(call)? };
            if after.location.is_none() && after.kind != TableKind::View {
                after.location = Some(call.session.table_directory(&call.catalog, name)?);
            }
            after.properties.extend(marks(&origin, &digest));
            after.constraints = constraints.of(&after)?;
            let identity = |table: &Table| {
                (
                    table.created_at,
                    table.view.is_some(),
                    table.partition_keys.iter().map(|key| key.name.clone()).collect::<Vec<_>>(),
                )
            };
            Ok(match before {
                Some(before) if identity(&before) == identity(&after) => {
                    after.id = before.id;
                    let partitions = tables::follow(call, &before, &after, true, false)?;
                    partitions.into_iter().chain([Operation::AlterTable { before, after: Box::new(after) }]).collect()
                }
                other => other
                    .into_iter()
                    .flat_map(|old| tables::removal(old, false))
                    .chain([Operation::CreateTable(after)])
                    .collect(),
            })
        })?);
        if given.keys.is_empty() { Ok(()) } else { self.partitions(name) }
    }

    fn partitions(&mut self, name: &TableName) -> Result<()> {
        let paths: Vec<String> = self.source.call("get_partition_names", (&name.database, &name.table, -1i16))?;
        let (subject, count) = (name.to_string(), std::cell::Cell::new(0));
        self.change(&subject, |call| {
            let table = Arc::unwrap_or_clone(call.catalog.table(name)?);
            let kept = paths.iter().map(|path| partitions::name_of(&table, path)).collect::<Result<BTreeSet<_>>>()?;
            let mut gone = call.catalog.partitions(&table, &PartitionRange::default())?;
            gone.retain(|partition| partition.properties.contains_key(DIGEST) && !kept.contains(&partition.name));
            count.set(gone.len());
            Ok(vec![Operation::DropPartitions {
                table,
                names: gone.into_iter().map(|one| one.name).collect(),
                with_files: false,
            }])
        })?;
        self.tally.dropped += count.get();
        for (index, batch) in paths.chunks(BATCH).enumerate() {
            let given = self.source.partitions(name, batch)?;
            self.change(&subject, |call| {
                let table = Arc::unwrap_or_clone(call.catalog.table(name)?);
                let (mut reader, mut added, mut altered) =
                    (PartitionReader::new(call, &table), BTreeMap::new(), Vec::new());
                for one in &given {
                    let (mut after, digest) =
                        (Partition { created_at: one.created_at.into(), ..reader.read(one)? }, digest(one));
                    after.properties.insert(DIGEST.to_owned(), digest.clone());
                    match call.catalog.partition(&table, &after.name)? {
                        None => _ = added.insert(after.name.clone(), after),
                        Some(before) if before.properties.get(DIGEST).is_some_and(|known| *known != digest) => {
                            altered.push((before, after))
                        }
                        Some(_) => {}
                    }
                }
                count.set(added.len() + altered.len());
                Ok(vec![
                    Operation::AddPartitions { table: table.clone(), partitions: added.into_values().collect() },
                    Operation::AlterPartitions { table, partitions: altered },
                ])
            })?;
            self.tally.partitions += count.get();
            (self.tell)(&format!("  {} of {} partitions", index * BATCH + batch.len(), paths.len()));
        }
        Ok(())
    }

    fn function(&mut self, database: &str, name: &str) -> Result<()> {
        let given: HiveFunction = self.source.call("get_function", (database, name))?;
        self.tally.functions += usize::from(self.change(&format!("{database}.{name}"), |call| {
            let after = Function { created_at: given.created_at.into(), ..given.function(call)? };
            Ok(match find_function(call, database, name) {
                Ok(before) if before == after => Vec::new(),
                // Its Java class will have been replaced by something that Skep can run.
                Ok(before) if before.created_at != after.created_at => Vec::new(),
                Ok(before) => vec![Operation::DropFunction(before), Operation::CreateFunction(after)],
                Err(_) => vec![Operation::CreateFunction(after)],
            })
        })?);
        Ok(())
    }
}
