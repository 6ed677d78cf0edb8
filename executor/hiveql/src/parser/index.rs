//! CREATE, ALTER, DROP and SHOW INDEX.

use skep_schemas::Result;

use super::Parser;
use crate::ast::IndexStatement;

impl Parser<'_> {
    pub(super) fn index_statement(&mut self) -> Result<Option<IndexStatement>> {
        let listings = [
            ("SHOW INDEX", false),
            ("SHOW INDEXES", false),
            ("SHOW FORMATTED INDEX", true),
            ("SHOW FORMATTED INDEXES", true),
        ];
        Ok(Some(if self.eat("CREATE INDEX") {
            self.create_index()?
        } else if self.eat("ALTER INDEX") {
            let name = self.name()?;
            self.expect("ON")?;
            let (target, rebuild) = (self.table_target()?, self.eat("REBUILD"));
            if !rebuild {
                self.expect("SET IDXPROPERTIES")?;
                self.properties()?;
            }
            IndexStatement::Alter { name, target, rebuild }
        } else if self.eat("DROP INDEX") {
            let (if_exists, name) = (self.eat("IF EXISTS"), self.name()?);
            self.expect("ON")?;
            IndexStatement::Drop { name, table: self.object_name()?, if_exists }
        } else if let Some(formatted) = self.choose(&listings) {
            self.expect("ON")?;
            let mut table = self.object_name()?;
            table.database = self.in_database()?.or(table.database);
            IndexStatement::Show { table, formatted }
        } else {
            return Ok(None);
        }))
    }

    fn create_index(&mut self) -> Result<IndexStatement> {
        let name = self.name()?;
        self.expect("ON TABLE")?;
        let (table, columns) = (self.object_name()?, self.parenthesized_list(Self::name)?);
        self.expect("AS")?;
        let handler = self.string()?;
        // These say when and how Hive fills a table of the index's own, which Skep does not need.
        self.eat("WITH DEFERRED REBUILD");
        self.properties_after("IDXPROPERTIES")?;
        self.after("IN TABLE", Self::object_name)?;
        self.storage_clauses()?;
        self.properties_after("TBLPROPERTIES")?;
        Ok(IndexStatement::Create { name, table, columns, handler, comment: self.after("COMMENT", Self::string)? })
    }
}
