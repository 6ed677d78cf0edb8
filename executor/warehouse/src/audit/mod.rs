//! What the log says, as rows: the tables of `sys` and `information_schema`, SHOW HISTORY and SHOW CHANGES.

mod changes;
mod commits;
mod files;
mod hive;

use std::sync::Arc;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use skep_metastore::{Metastore, View};
use skep_schemas::catalog::{DatabaseId, TableId};
use skep_schemas::events::Commit;
use skep_schemas::{
    Column, Database, Error, HiveType, PartitionName, Result, Storage, Table, TableKind, TableName, Version,
};
use uuid::Uuid;

pub(crate) use self::changes::Touched;
pub(crate) use self::commits::subject;
pub(crate) use self::files::vacuumed;
use crate::access::Judge;
use crate::holder::{At, Holder};
use crate::{Caller, Change, Operation};

/// Every cell is text. A timestamp's is its milliseconds since the epoch.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
}

type Row = Vec<Option<String>>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Question {
    /// The rows of a system table.
    Table(TableName),
    /// The newest commits first.
    History {
        scope: Scope,
        limit: usize,
    },
    Changes {
        from: Version,
        to: Version,
        table: Option<TableId>,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Scope {
    Everything,
    Database(String),
    /// With a value for each of the partition keys that the partitions must have.
    Table(TableId, Vec<Option<String>>),
}

/// A value that can be a cell.
trait Cell {
    fn cell(&self) -> Option<String>;
}

macro_rules! cells {
    ($($ty:ty),*) => {$(impl Cell for $ty {
        fn cell(&self) -> Option<String> {
            Some(self.to_string())
        }
    })*};
}
cells!(str, String, bool, i64, u32, u64, usize, Uuid, HiveType, TableName, skep_schemas::catalog::Location);

impl<T: Cell + ?Sized> Cell for &T {
    fn cell(&self) -> Option<String> {
        T::cell(self)
    }
}

impl<T: Cell> Cell for Option<T> {
    fn cell(&self) -> Option<String> {
        self.as_ref()?.cell()
    }
}

const NULL: Option<bool> = None;

macro_rules! row {
    ($($value:expr),* $(,)?) => { vec![$($crate::audit::Cell::cell(&$value)),*] };
}
use row;

/// A system table's name, its columns, and what gives its rows.
type Definition = (&'static str, &'static str, fn(&mut Reader<'_>) -> Result<Vec<Row>>);

fn definitions() -> impl Iterator<Item = &'static Definition> {
    [commits::TABLES, files::TABLES, hive::TABLES].into_iter().flatten()
}

/// Each is `name`, for a string, or `name:type`.
fn columns(list: &str) -> Vec<Column> {
    let column = |word: &str| match word.split_once(':') {
        Some((name, "bigint")) => Column::new(name, HiveType::BigInt),
        Some((name, "int")) => Column::new(name, HiveType::Int),
        Some((name, "boolean")) => Column::new(name, HiveType::Boolean),
        Some((name, _)) => Column::new(name, HiveType::Timestamp),
        None => Column::new(word, HiveType::String),
    };
    list.split_whitespace().map(column).collect()
}

pub fn is_system(database: &str) -> bool {
    ["sys", "information_schema"].contains(&database)
}

pub(crate) fn system_database(name: &str) -> Database {
    let comment = Some("Read-only views of Skep's catalog".to_owned());
    Database { id: DatabaseId(Uuid::max()), name: name.to_owned(), comment, ..Database::initial() }
}

/// They are views with no query, which the planner knows by their database.
pub(crate) fn system_tables(database: &str) -> Vec<Table> {
    let table = |(name, list, _): &Definition| {
        let name = name.strip_prefix(database)?.strip_prefix('.')?;
        Some(Table {
            id: TableId(Uuid::max()),
            name: TableName { database: database.to_owned(), table: name.to_owned() },
            kind: TableKind::View,
            owner: "public".to_owned(),
            created_at: 0,
            location: None,
            storage: Storage { columns: columns(list), ..Storage::default() },
            partition_keys: Vec::new(),
            properties: Default::default(),
            view: None,
            constraints: Vec::new(),
            temporary: false,
        })
    };
    let mut tables: Vec<_> = definitions().filter_map(table).collect();
    tables.sort_by(|a, b| a.name.cmp(&b.name));
    tables
}

pub(crate) fn check_not_system(change: &Change) -> Result<()> {
    for operation in &change.operations {
        let other = match operation {
            Operation::AlterDatabase { before: database, .. } | Operation::DropDatabase(database) => {
                Some(&database.name)
            }
            Operation::AlterTable { after, .. } => Some(&after.name.database),
            Operation::CreateFunction(function) => Some(&function.database),
            _ => None,
        };
        if let Some(name) =
            operation.table().map(|table| &table.name.database).into_iter().chain(other).find(|name| is_system(name))
        {
            return Err(Error::denied(format!("the database {name} is read-only")));
        }
    }
    Ok(())
}

/// One version, with the last name of every table that is asked for.
struct Reader<'a> {
    holder: &'a Holder,
    log: &'a Metastore,
    view: View<'a>,
    version: Version,
    tables: HashMap<TableId, Option<Table>>,
    /// Set unless the rows are for an administrator.
    judge: Option<Judge<'a>>,
}

impl<'a> Reader<'a> {
    fn new(holder: &'a Holder, at: &'a At) -> Self {
        Self {
            holder,
            log: &holder.log,
            view: holder.view(at),
            version: at.head.version,
            tables: HashMap::new(),
            judge: None,
        }
    }

    fn table(&mut self, id: TableId) -> Result<Option<&Table>> {
        if !self.tables.contains_key(&id) {
            self.tables.insert(id, self.view.last_table(id)?.map(|(table, _)| table));
        }
        Ok(self.tables.get(&id).and_then(Option::as_ref))
    }

    /// The cells `db_name`, `table_name` and `partition_name`.
    fn place(&mut self, id: Option<TableId>, partition: Option<&PartitionName>) -> Result<Row> {
        let Some(table) = id.map_or(Ok(None), |id| self.table(id))? else { return Ok(vec![None; 3]) };
        let partition = partition.filter(|name| !name.0.is_empty()).map(|name| name.path(&table.partition_keys));
        Ok(row![table.name.database, table.name.table, partition])
    }

    fn sees(&self, id: TableId) -> Result<bool> {
        self.judge.as_ref().map_or(Ok(true), |judge| judge.sees_table(id))
    }

    fn reads(&self, id: TableId) -> Result<bool> {
        self.judge.as_ref().map_or(Ok(true), |judge| judge.reads_table(id))
    }

    fn databases(&self) -> Result<Vec<Database>> {
        self.seen(self.view.databases()?)
    }

    fn seen(&self, databases: Vec<Database>) -> Result<Vec<Database>> {
        match &self.judge {
            Some(judge) => judge.seen_databases(databases),
            None => Ok(databases),
        }
    }

    /// What may be known of a commit, if anything.
    fn known(&self, commit: Commit) -> Result<Option<Commit>> {
        let Some(judge) = &self.judge else { return Ok(Some(commit)) };
        Ok(Some(judge.redact(commit)?).filter(|commit| !commit.events.is_empty()))
    }

    fn all_tables(&self) -> Result<Vec<Table>> {
        let mut tables = Vec::new();
        for database in self.view.databases()? {
            for (_, id) in self.view.table_names(&database.name)? {
                if self.sees(id)? {
                    tables.extend(self.view.table_by_id(id)?);
                }
            }
        }
        Ok(tables)
    }
}

impl Holder {
    pub(crate) fn report(&self, at: At, caller: Option<Arc<Caller>>, question: Question) -> Result<Report> {
        let judge = caller.as_ref().map(|caller| self.judge(&at, caller)).transpose()?;
        let mut reader = Reader { judge: judge.filter(|judge| !judge.is_admin), ..Reader::new(self, &at) };
        let (list, rows) = match question {
            Question::Table(name) => {
                let found = definitions().find(|(known, ..)| *known == name.to_string());
                let (_, list, rows) = found.ok_or_else(|| Error::not_found(format!("table not found: {name}")))?;
                (*list, rows(&mut reader)?)
            }
            Question::History { scope, limit } => (commits::HISTORY, commits::history(&mut reader, &scope, limit)?),
            Question::Changes { from, to, table } => (changes::COLUMNS, changes::between(&reader, from, to, table)?),
        };
        Ok(Report { columns: columns(list), rows })
    }
}
