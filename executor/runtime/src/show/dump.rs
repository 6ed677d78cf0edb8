//! The whole catalog as a script that Hive, or another Skep, can run. It points at the files where they lie.

use std::collections::BTreeSet;

use itertools::{Itertools, join};
use skep_functions::CallContext;
use skep_planner::Planner;
use skep_schemas::catalog::{Constraint, ConstraintRule, Function, Location, TableId};
use skep_schemas::{Database, Partition, Properties, Result, Table, TableKind, TableName};
use skep_warehouse::{PartitionRange, Snapshot};

use super::create::{self, name, string};
use crate::Session;

/// How many partitions one statement adds.
const BATCH: usize = 500;

fn qualified(table: &TableName) -> String {
    format!("{}.{}", name(&table.database), name(&table.table))
}

fn names<'a>(all: impl IntoIterator<Item = &'a String>) -> String {
    join(all.into_iter().map(|one| name(one)), ", ")
}

fn pairs(properties: &Properties) -> String {
    join(properties.iter().map(|(key, value)| format!("{}={}", string(key), string(value))), ", ")
}

struct Dump<'a> {
    snapshot: Snapshot,
    write: &'a mut dyn FnMut(&str) -> Result<()>,
}

/// Hands `write` the script, a piece at a time. It plans views, so it needs [`crate::STATEMENT_STACK`].
pub fn dump(session: &Session, write: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
    let mut dump = Dump { snapshot: session.warehouse.snapshot()?, write };
    dump.comment(&format!("The catalog at version {}", dump.snapshot.version().0))?;
    let mut tables = Vec::new();
    for database in dump.snapshot.databases()? {
        tables.extend(dump.snapshot.lasting_tables(&database.name)?);
        dump.database(database)?;
    }
    dump.snapshot.functions()?.iter().try_for_each(|function| dump.function(function))?;
    // A view that Skep cannot plan comes last.
    let depth = |table: &Table| sources(session, &dump.snapshot, table).map_or(usize::MAX, |all| all.len());
    tables.sort_by_cached_key(|table| (table.view.is_some(), depth(table)));
    tables.iter().try_for_each(|table| dump.table(table))?;
    // A foreign key needs its parent's key.
    let constraints = tables.iter().flat_map(|table| table.constraints.iter().map(move |one| (table, one)));
    let is_foreign = |(_, one): &(_, &Constraint)| matches!(one.rule, ConstraintRule::ForeignKey { .. });
    constraints.sorted_by_key(is_foreign).try_for_each(|(table, constraint)| dump.constraint(table, constraint))
}

/// The tables and views that a view is made from, directly or not. They are more than for any one of them.
fn sources(session: &Session, snapshot: &Snapshot, table: &Table) -> Result<BTreeSet<TableId>> {
    let (mut found, mut waiting) = (BTreeSet::new(), Vec::from_iter(table.view.clone()));
    while let Some(view) = waiting.pop() {
        let call = CallContext::new(&session.settings, &session.user, &view.database)?;
        let planner = || Planner::new(snapshot, &session.settings, &session.definitions, &call);
        let query = skep_hiveql::parse_query(&view.query)?;
        let (planned, read) = snapshot.noting_tables(|| planner().columns_of(&query));
        planned?;
        // Planning looks into views, but not into materialized ones.
        let new = read.iter().filter(|source| found.insert(source.id) && source.kind == TableKind::MaterializedView);
        waiting.extend(new.filter_map(|source| source.view.clone()));
    }
    Ok(found)
}

impl Dump<'_> {
    fn statement(&mut self, text: &str) -> Result<()> {
        // A view's query can end in a comment.
        let end = if text.lines().last().is_some_and(|line| line.contains("--")) { "\n;" } else { ";" };
        (self.write)(&format!("{text}{end}\n"))
    }

    /// Hive's command line splits even a comment at a semicolon.
    fn comment(&mut self, text: &str) -> Result<()> {
        (self.write)(&format!("-- {}\n", text.replace(|c: char| c.is_control() || c == ';', " ")))
    }

    fn uri(&self, location: &Location) -> Location {
        Location(self.snapshot.paths().uri(location))
    }

    fn database(&mut self, mut database: Database) -> Result<()> {
        database.properties.retain(|key, _| !key.starts_with("skep.import."));
        if database.name != Database::DEFAULT {
            database.location = self.uri(&database.location);
            return self.statement(&create::database(&database));
        }
        match database.properties.is_empty() {
            true => Ok(()),
            false => {
                self.statement(&format!("ALTER DATABASE `default` SET DBPROPERTIES ({})", pairs(&database.properties)))
            }
        }
    }

    fn function(&mut self, Function { database, name: own, class, resources, .. }: &Function) -> Result<()> {
        let resources =
            join(resources.iter().map(|(kind, uri)| format!("{} {}", kind.to_uppercase(), string(uri))), ", ");
        let using = if resources.is_empty() { "" } else { " USING " };
        self.statement(&format!(
            "CREATE FUNCTION {}.{} AS {}{using}{resources}",
            name(database),
            name(own),
            string(class)
        ))
    }

    fn table(&mut self, table: &Table) -> Result<()> {
        (self.write)("\n")?;
        if table.kind == TableKind::View && table.check_native().is_err() {
            return self.comment(&format!("{} is a view of another engine, and is left out", table.name));
        }
        let mut shown = Table { location: table.location.as_ref().map(|root| self.uri(root)), ..table.clone() };
        shown.properties.retain(|key, _| table.shares(key));
        // A new table would have the second hash.
        if table.storage.buckets.is_some() {
            shown.properties.entry("bucketing_version".to_owned()).or_insert_with(|| "1".to_owned());
        }
        let title = qualified(&table.name);
        let database = table.view.as_ref().map_or(&table.name.database, |view| &view.database);
        self.statement(&format!("USE {}", name(database)))?;
        self.statement(&create::titled(&shown, &title))?;
        if table.kind == TableKind::View {
            shown.properties.retain(|key, _| !["bucketing_version", "transient_lastDdlTime"].contains(&key.as_str()));
            if !shown.properties.is_empty() {
                self.statement(&format!("ALTER VIEW {title} SET TBLPROPERTIES ({})", pairs(&shown.properties)))?;
            }
        }
        let hidden: Properties = table
            .properties
            .clone()
            .into_iter()
            .filter(|(key, _)| key.starts_with("transactional") && !table.shares(key))
            .collect();
        if !hidden.is_empty() {
            self.comment(&format!(
                "Its files are plain. To change its rows: ALTER TABLE {title} SET TBLPROPERTIES ({})",
                pairs(&hidden)
            ))?;
        }
        if table.partition_keys.is_empty() || table.kind == TableKind::MaterializedView {
            return Ok(());
        }
        let partitions = self.snapshot.partitions(table, &PartitionRange::default())?;
        partitions.chunks(BATCH).try_for_each(|batch| self.partitions(table, batch))
    }

    fn partitions(&mut self, table: &Table, batch: &[Partition]) -> Result<()> {
        let spec = |partition: &Partition| {
            let values = table.partition_keys.iter().zip(&partition.name.0);
            format!(
                "PARTITION ({})",
                join(values.map(|(key, value)| format!("{}={}", name(&key.name), string(value))), ", ")
            )
        };
        let added = batch.iter().map(|partition| match partition.directory(table) {
            Ok(directory) => format!("\n  {} LOCATION {}", spec(partition), string(&self.uri(&directory).0)),
            Err(_) => format!("\n  {}", spec(partition)),
        });
        let (kind, title) = (if table.location.is_some() { "TABLE" } else { "VIEW" }, qualified(&table.name));
        self.statement(&format!("ALTER {kind} {title} ADD{}", join(added, "")))?;
        // A partition keeps the format and the columns that it was written with.
        for partition in batch.iter().filter(|one| table.location.is_some() && *one.storage != table.storage) {
            let (own, usual, start) =
                (&*partition.storage, &table.storage, format!("ALTER TABLE {title} {}", spec(partition)));
            if !own.writes_like(usual) || own.serde_properties != usual.serde_properties {
                let [input, output, serde] =
                    [&own.input_format, &own.output_format, &own.serde].map(|class| string(class));
                self.statement(&format!(
                    "{start} SET FILEFORMAT INPUTFORMAT {input} OUTPUTFORMAT {output} SERDE {serde}"
                ))?;
                let mut properties = own.serde_properties.clone();
                // No statement removes a property, so a delimiter that only the table has is set to its default.
                for (key, default) in
                    [("field.delim", "\u{1}"), ("collection.delim", "\u{2}"), ("mapkey.delim", "\u{3}")]
                {
                    if usual.serde_properties.contains_key(key) {
                        properties.entry(key.to_owned()).or_insert_with(|| default.to_owned());
                    }
                }
                if !properties.is_empty() {
                    self.statement(&format!("{start} SET SERDEPROPERTIES ({})", pairs(&properties)))?;
                }
            }
            if own.columns != usual.columns {
                self.statement(&format!("{start} REPLACE COLUMNS ({}", create::columns(&own.columns)))?;
            }
            if own.buckets != usual.buckets {
                let clause = own.buckets.as_ref().map_or("NOT CLUSTERED".to_owned(), create::buckets);
                self.statement(&format!("{start} {clause}"))?;
            }
        }
        Ok(())
    }

    fn constraint(&mut self, table: &Table, constraint: &Constraint) -> Result<()> {
        let Constraint { columns, rule, enabled, rely, .. } = constraint;
        let (own, title) = (names(columns), name(&constraint.name));
        let added = |text: String| format!("ADD CONSTRAINT {title} {text}");
        let on_column = |text: String| {
            let column = table.storage.columns.iter().find(|column| columns.contains(&column.name))?;
            Some(format!("CHANGE {own} {own} {} CONSTRAINT {title} {text}", create::type_text(&column.ty)))
        };
        let action = match rule {
            ConstraintRule::PrimaryKey => Some(added(format!("PRIMARY KEY ({own})"))),
            ConstraintRule::Unique => Some(added(format!("UNIQUE ({own})"))),
            ConstraintRule::ForeignKey { table, columns } => {
                Some(added(format!("FOREIGN KEY ({own}) REFERENCES {} ({})", qualified(table), names(columns))))
            }
            ConstraintRule::Check(condition) => Some(added(format!("CHECK ({condition})"))),
            ConstraintRule::NotNull => on_column("NOT NULL".to_owned()),
            ConstraintRule::Default(value) => on_column(format!("DEFAULT {value}")),
        };
        let Some(action) = action else {
            return self.comment(&format!("{title} is on a partition key, and is left out"));
        };
        let (state, trust) = (if *enabled { "ENABLE" } else { "DISABLE" }, if *rely { "RELY" } else { "NORELY" });
        self.statement(&format!("ALTER TABLE {} {action} {state} NOVALIDATE {trust}", qualified(&table.name)))
    }
}
