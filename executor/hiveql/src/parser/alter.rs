//! ALTER.

use skep_schemas::{Properties, Result};

use super::Parser;
use crate::ast::{AlterDatabase, AlterTable, ColumnPosition, CreateView, ObjectKind, Statement, TableTarget};

impl Parser<'_> {
    pub(super) fn alter(&mut self) -> Result<Statement> {
        if self.eat_any(&["DATABASE", "SCHEMA"]) {
            let name = self.name()?;
            let action = if self.eat("SET DBPROPERTIES") {
                AlterDatabase::SetProperties(self.properties()?)
            } else if self.eat("SET OWNER") {
                AlterDatabase::SetOwner(self.principal()?)
            } else {
                self.expect("SET LOCATION")?;
                AlterDatabase::SetLocation(self.string()?)
            };
            return Ok(Statement::AlterDatabase(name, action));
        }
        let kind = self.object_kind()?;
        let mut target = self.table_target()?;
        if kind == ObjectKind::View {
            if self.is(0, "AS") && !self.is_any(1, &["RENAME", "SET", "UNSET", "ADD", "DROP"]) {
                let view = CreateView { alter: true, ..self.view(target.name, false)? };
                return Ok(Statement::CreateView(Box::new(view)));
            }
            self.eat("AS");
        }
        let action = match self.alter_storage()? {
            Some(action) => action,
            None if target.partition.is_some() => {
                self.expect("RENAME TO")?;
                AlterTable::RenamePartition(self.partition(false)?)
            }
            None => self.alter_table(&mut target)?,
        };
        Ok(Statement::Alter { kind, target, action: Box::new(action) })
    }

    fn principal(&mut self) -> Result<String> {
        if self.eat("GROUP") { self.user() } else { self.grantee().map(|owner| owner.name) }
    }

    fn cascade(&mut self) -> bool {
        self.choose(&[("CASCADE", true), ("RESTRICT", false)]).unwrap_or(false)
    }

    /// The changes that a partition can take as well as a table.
    fn alter_storage(&mut self) -> Result<Option<AlterTable>> {
        Ok(Some(if self.eat("SET FILEFORMAT") {
            AlterTable::SetFileFormat(self.format(true)?)
        } else if self.eat("SET LOCATION") {
            AlterTable::SetLocation(self.string()?)
        } else if let Some(class) = self.after("SET SERDE", Self::string)? {
            AlterTable::SetSerde { class: Some(class), properties: self.properties_after("WITH SERDEPROPERTIES")? }
        } else if self.eat("SET SERDEPROPERTIES") {
            AlterTable::SetSerde { class: None, properties: self.properties()? }
        } else if self.eat("SET SKEWED LOCATION") {
            AlterTable::SetSkewedLocations(self.parenthesized_list(|parser| {
                let value = parser.skewed_value()?;
                parser.expect("=")?;
                Ok((value, parser.string()?))
            })?)
        } else if self.eat("CLUSTERED BY") {
            AlterTable::SetBuckets(Some(self.buckets()?))
        } else if self.eat("NOT CLUSTERED") {
            AlterTable::SetBuckets(None)
        } else if self.eat("NOT SORTED") {
            AlterTable::NotSorted
        } else if self.eat("INTO") {
            AlterTable::SetBucketCount(self.bucket_count()?)
        } else if self.eat("CONCATENATE") {
            AlterTable::Concatenate
        } else if let Some(kind) = self.after("COMPACT", Self::string)? {
            self.eat("AND WAIT");
            self.properties_after("WITH OVERWRITE TBLPROPERTIES")?;
            AlterTable::Compact(kind)
        } else if self.eat("UPDATE STATISTICS") {
            let column = self.after("FOR", |parser| {
                parser.eat("COLUMN");
                parser.name()
            })?;
            self.expect("SET")?;
            AlterTable::UpdateStatistics { column, properties: self.properties()? }
        } else if self.eat("UPDATE COLUMNS") {
            AlterTable::UpdateColumns { cascade: self.cascade() }
        } else if self.eat("ADD COLUMNS") {
            AlterTable::AddColumns { columns: self.parenthesized_list(Self::column)?, cascade: self.cascade() }
        } else if self.eat("REPLACE COLUMNS") {
            AlterTable::ReplaceColumns { columns: self.parenthesized_list(Self::column)?, cascade: self.cascade() }
        } else if self.eat("CHANGE") {
            self.change_column()?
        } else {
            return Ok(None);
        }))
    }

    fn change_column(&mut self) -> Result<AlterTable> {
        self.eat("COLUMN");
        let (old, mut constraints) = (self.name()?, Vec::new());
        let column = self.constrained_column(&mut constraints)?;
        let position = match self.eat("FIRST") {
            true => Some(ColumnPosition::First),
            false => self.after("AFTER", Self::name)?.map(ColumnPosition::After),
        };
        Ok(AlterTable::ChangeColumn { old, column, constraints, position, cascade: self.cascade() })
    }

    fn alter_table(&mut self, target: &mut TableTarget) -> Result<AlterTable> {
        Ok(if self.eat("RENAME TO") {
            AlterTable::Rename(self.object_name()?)
        } else if self.eat("SET TBLPROPERTIES") {
            AlterTable::SetProperties(self.properties()?)
        } else if self.eat("UNSET TBLPROPERTIES") {
            let key = |parser: &mut Self| {
                let key = parser.string()?;
                parser.after("=", Self::string)?;
                Ok(key)
            };
            AlterTable::UnsetProperties { if_exists: self.eat("IF EXISTS"), keys: self.parenthesized_list(key)? }
        } else if self.eat("SET COMMENT") {
            AlterTable::SetProperties(Properties::from([("comment".to_owned(), self.string()?)]))
        } else if self.eat("SET OWNER") {
            AlterTable::SetOwner(self.principal()?)
        } else if self.sees("ADD CONSTRAINT") {
            self.advance();
            AlterTable::AddConstraint(self.table_constraint()?)
        } else if self.eat("DROP CONSTRAINT") {
            AlterTable::DropConstraint(self.name()?)
        } else if self.sees("ADD PARTITION") || self.sees("ADD IF") {
            self.add_partitions()?
        } else if self.eat("DROP") {
            let (if_exists, partitions) = (self.eat("IF EXISTS"), self.list(|parser| parser.partition(true))?);
            self.eat("IGNORE PROTECTION");
            AlterTable::DropPartitions { if_exists, partitions, purge: self.eat("PURGE") }
        } else if self.eat("EXCHANGE") {
            let partition = self.partition(false)?;
            self.expect("WITH TABLE")?;
            AlterTable::ExchangePartition { partition, source: self.object_name()? }
        } else if self.eat("RECOVER PARTITIONS") {
            AlterTable::RecoverPartitions
        } else if self.eat("PARTITION COLUMN") {
            AlterTable::ChangePartitionKey(self.parenthesized(Self::column)?)
        } else if self.eat("SKEWED BY") {
            AlterTable::SetSkew(Some(self.skew()?))
        } else if self.eat("NOT SKEWED") {
            AlterTable::SetSkew(None)
        } else if self.eat("NOT STORED AS DIRECTORIES") {
            AlterTable::NotStoredAsDirectories
        } else if let Some(enabled) = self.choose(&[("ENABLE REWRITE", true), ("DISABLE REWRITE", false)]) {
            AlterTable::SetRewrite(enabled)
        } else if self.eat("REBUILD") {
            AlterTable::Rebuild
        } else {
            let actions =
                [("TOUCH", AlterTable::Touch), ("ARCHIVE", AlterTable::Archive), ("UNARCHIVE", AlterTable::Unarchive)];
            let action = actions.into_iter().find(|(word, _)| self.eat(word));
            let (_, action) = action.ok_or_else(|| self.expected("a change, such as RENAME TO, ADD, DROP or SET"))?;
            target.partition = self.optional_partition()?;
            action
        })
    }

    fn add_partitions(&mut self) -> Result<AlterTable> {
        self.expect("ADD")?;
        let if_not_exists = self.eat("IF NOT EXISTS");
        let mut partitions = Vec::new();
        while partitions.is_empty() || self.sees("PARTITION") {
            partitions.push((self.partition(false)?, self.after("LOCATION", Self::string)?));
        }
        if self.is(0, ",") {
            return Err(self.expected("PARTITION").hint("ADD takes no commas between its partitions"));
        }
        Ok(AlterTable::AddPartitions { if_not_exists, partitions })
    }
}
