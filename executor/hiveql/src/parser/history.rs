//! Audit, time travel and undo.

use skep_schemas::Result;

use super::Parser;
use crate::ast::{AsOf, History};
use crate::lexer::Kind;

impl Parser<'_> {
    /// After a table's name in FROM.
    pub(super) fn as_of(&mut self) -> Result<Option<Box<AsOf>>> {
        if !self.is(0, "FOR") {
            return Ok(None);
        }
        self.advance();
        self.moment().map(|moment| Some(Box::new(moment)))
    }

    fn moment(&mut self) -> Result<AsOf> {
        if self.eat_any(&["SYSTEM_VERSION AS OF", "VERSION AS OF"]) {
            self.expression().map(AsOf::Version)
        } else if self.eat_any(&["SYSTEM_TIME AS OF", "TIMESTAMP AS OF"]) {
            self.expression().map(AsOf::Time)
        } else {
            Err(self.expected("SYSTEM_VERSION AS OF or SYSTEM_TIME AS OF"))
        }
    }

    pub(super) fn history(&mut self) -> Result<Option<History>> {
        // Hive's statements should get no hints about these.
        let is_show = self.is(0, "SHOW") && self.is_any(1, &["HISTORY", "CHANGES"]);
        if !is_show && !self.is_any(0, &["UNDROP", "RESTORE", "REVERT", "VACUUM", "PURGE"]) {
            return Ok(None);
        }
        Ok(Some(if self.eat("SHOW HISTORY") {
            let table = self.after("FOR TABLE", Self::table_target)?;
            let database =
                (table.is_none() && self.eat_any(&["FOR DATABASE", "FOR SCHEMA"])).then(|| self.name()).transpose()?;
            History::Show { table, database, limit: self.after("LIMIT", Self::number)? }
        } else if self.eat("SHOW CHANGES FROM VERSION") {
            let (from, has_end) = (self.number()?, self.eat_any(&["TO VERSION", "TO"]));
            let to = has_end.then(|| self.number()).transpose()?;
            History::Changes { from, to, table: self.after("FOR TABLE", Self::object_name)? }
        } else if self.eat_any(&["UNDROP TABLE", "UNDROP VIEW", "UNDROP MATERIALIZED VIEW"]) {
            History::UndropTable(self.object_name()?)
        } else if self.eat_any(&["UNDROP DATABASE", "UNDROP SCHEMA"]) {
            History::UndropDatabase(self.name()?)
        } else if let Some(target) = self.after("RESTORE TABLE", Self::table_target)? {
            self.expect("TO")?;
            History::Restore { target, to: self.moment()? }
        } else if let Some(version) = self.after("REVERT VERSION", Self::number)? {
            History::Revert(version)
        } else if let Some(target) = self.after("PURGE TABLE", Self::table_target)? {
            History::Purge(target)
        } else if self.eat("VACUUM") {
            let is_named = self.eat("TABLE") || self.kind(0) != Kind::End && !self.is(0, ";") && !self.sees("DRY RUN");
            History::Vacuum { table: is_named.then(|| self.object_name()).transpose()?, dry_run: self.eat("DRY RUN") }
        } else {
            return Err(self.expected("a statement"));
        }))
    }
}
