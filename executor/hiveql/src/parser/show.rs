//! SHOW and DESCRIBE.

use skep_schemas::{Error, Result};

use super::Parser;
use crate::ast::{Describe, Detail, Ident, ObjectKind, Show};
use crate::lexer::Kind;

impl Parser<'_> {
    pub(super) fn show(&mut self) -> Result<Show> {
        let listings = [
            ("TABLES", ObjectKind::Table),
            ("VIEWS", ObjectKind::View),
            ("MATERIALIZED VIEWS", ObjectKind::MaterializedView),
        ];
        Ok(if self.eat_any(&["DATABASES", "SCHEMAS"]) {
            Show::Databases { pattern: self.optional_pattern()? }
        } else if let Some(kind) = self.choose(&listings) {
            Show::Tables { kind, database: self.in_database()?, pattern: self.optional_pattern()? }
        } else if self.eat("TABLE EXTENDED") {
            let database = self.in_database()?;
            self.expect("LIKE")?;
            Show::TableExtended { database, pattern: self.pattern()?, partition: self.optional_partition()? }
        } else if self.eat_any(&["COLUMNS FROM", "COLUMNS IN"]) {
            let mut table = self.object_name()?;
            if let Some(database) = self.in_database()?
                && let Some(first) = table.database.replace(database)
            {
                return Err(Error::invalid("the database is named twice").at(first.span));
            }
            Show::Columns { table, pattern: self.optional_pattern()? }
        } else if self.eat("PARTITIONS") {
            Show::Partitions(self.table_target()?)
        } else if self.eat("TBLPROPERTIES") {
            let table = self.object_name()?;
            Show::Properties { table, key: self.sees("(").then(|| self.parenthesized(Self::string)).transpose()? }
        } else if self.eat("CREATE TABLE") {
            Show::CreateTable(self.object_name()?)
        } else if self.eat_any(&["CREATE DATABASE", "CREATE SCHEMA"]) {
            Show::CreateDatabase(self.name()?)
        } else if self.eat("FUNCTIONS") {
            Show::Functions { like: self.is(0, "LIKE"), pattern: self.optional_pattern()? }
        } else if self.eat("CONF") {
            Show::Conf(self.string()?)
        } else if self.eat("LOCKS") {
            if self.eat_any(&["DATABASE", "SCHEMA"]) || self.is_name(0) {
                self.table_target()?;
            }
            self.eat("EXTENDED");
            Show::Locks
        } else if self.eat("QUEUES") {
            Show::Queues
        } else if self.eat("QUERIES") {
            Show::Queries
        } else if self.eat("COMPACTIONS") {
            Show::Compactions
        } else if self.eat("TRANSACTIONS") {
            Show::Transactions
        } else {
            self.refuse_administration()?;
            return Err(self.expected("what to show, such as TABLES, DATABASES or PARTITIONS"));
        })
    }

    pub(super) fn in_database(&mut self) -> Result<Option<Ident>> {
        self.eat_any(&["FROM", "IN"]).then(|| self.name()).transpose()
    }

    fn pattern(&mut self) -> Result<String> {
        if self.kind(0) == Kind::String { self.string() } else { self.name().map(|name| name.name) }
    }

    fn optional_pattern(&mut self) -> Result<Option<String>> {
        (self.eat("LIKE") || self.kind(0) == Kind::String || self.is_name(0)).then(|| self.pattern()).transpose()
    }

    pub(super) fn describe(&mut self) -> Result<Describe> {
        // SCHEMA and FORMATTED are not reserved, so alone they name a table.
        let more = self.kind(1) != Kind::End && !self.is(1, ".");
        if more && self.eat_any(&["DATABASE", "SCHEMA"]) {
            return Ok(Describe::Database { extended: self.eat("EXTENDED"), name: self.name()? });
        }
        if self.eat("FUNCTION") {
            let extended = self.eat("EXTENDED");
            let name = match self.kind(0) {
                Kind::String => self.string()?.to_lowercase(),
                Kind::Symbol => self.advance().to_owned(),
                _ if self.is(1, ".") => self.object_name()?.resolve("").to_string(),
                _ => self.any_name()?.name,
            };
            return Ok(Describe::Function { name, extended });
        }
        let details = [("EXTENDED", Detail::Extended), ("FORMATTED", Detail::Formatted)];
        let detail = more.then(|| self.choose(&details)).flatten().unwrap_or(Detail::Plain);
        let target = self.table_target()?;
        let mut column = Vec::new();
        if self.is_name(0) {
            column.push(self.name()?);
            while let Some(step) = self.after(".", Self::any_name)? {
                column.push(step);
            }
        }
        Ok(Describe::Table { target, column, detail })
    }
}
