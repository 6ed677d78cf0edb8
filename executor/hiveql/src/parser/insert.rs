//! Statements that read or change rows: queries, INSERT, UPDATE, DELETE and MERGE.

use skep_schemas::Result;

use super::Parser;
use crate::ast::{Destination, Expr, Ident, Insert, InsertBranch, Merge, MergeAction, Query, QueryBody, Statement};

impl Parser<'_> {
    /// Both may start with WITH, and then with FROM.
    pub(super) fn query_or_insert(&mut self) -> Result<Statement> {
        let (start, with) = (self.span(), self.with()?);
        let source = self.after("FROM", Self::relation)?;
        if !self.sees("INSERT") {
            let first = match source {
                Some(source) => self.select_from(start, source)?,
                None => self.query_term()?,
            };
            return Ok(Statement::Query(Box::new(self.finish_query(start, with, first)?)));
        }
        let mut branches = Vec::new();
        while branches.is_empty() || (source.is_some() && self.sees("INSERT")) {
            let (start, destination) = (self.span(), self.destination()?);
            let (lateral_views, query) = match source {
                Some(_) => self.select_branch()?,
                None if self.sees("VALUES") => (Vec::new(), self.values()?),
                None => (Vec::new(), self.query()?),
            };
            branches.push(InsertBranch { destination, lateral_views, query, span: self.since(start) });
        }
        Ok(Statement::Insert(Insert { with, source, branches }))
    }

    fn destination(&mut self) -> Result<Destination> {
        self.expect("INSERT")?;
        let overwrite = self.choose(&[("OVERWRITE", true), ("INTO", false)]);
        let overwrite = overwrite.ok_or_else(|| self.expected("INTO or OVERWRITE"))?;
        if overwrite && let Some(local) = self.choose(&[("LOCAL DIRECTORY", true), ("DIRECTORY", false)]) {
            let (path, row_format, file_format) = (self.string()?, self.row_format()?, self.file_format()?);
            return Ok(Destination::Directory { local, path, row_format, file_format });
        }
        if !self.eat("TABLE") && overwrite {
            return Err(self.expected("TABLE or DIRECTORY"));
        }
        let target = self.table_target()?;
        let if_not_exists = overwrite && self.eat("IF NOT EXISTS");
        let columns = if self.is_subquery(0) { Vec::new() } else { self.optional_list(Self::name)? };
        Ok(Destination::Table { target, overwrite, if_not_exists, columns })
    }

    pub(super) fn values(&mut self) -> Result<Query> {
        let start = self.span();
        self.expect("VALUES")?;
        let rows = self.list(|parser| parser.parenthesized(Self::expressions))?;
        Ok(self.plain(start, QueryBody::Values(rows)))
    }

    pub(super) fn update(&mut self) -> Result<Statement> {
        let (table, assignments) = (self.object_name()?, self.assignments()?);
        Ok(Statement::Update { table, assignments, filter: self.after("WHERE", Self::expression)? })
    }

    fn assignments(&mut self) -> Result<Vec<(Ident, Expr)>> {
        self.expect("SET")?;
        self.list(|parser| {
            let column = parser.name()?;
            parser.expect("=")?;
            Ok((column, parser.expression()?))
        })
    }

    pub(super) fn delete(&mut self) -> Result<Statement> {
        Ok(Statement::Delete { table: self.object_name()?, filter: self.after("WHERE", Self::expression)? })
    }

    pub(super) fn merge(&mut self) -> Result<Statement> {
        let (table, alias) = (self.object_name()?, self.alias()?);
        self.expect("USING")?;
        let source = self.table_source()?;
        self.expect("ON")?;
        let on = self.expression()?;
        let mut clauses = Vec::new();
        while clauses.is_empty() || self.sees("WHEN") {
            self.expect("WHEN")?;
            let matched = !self.eat("NOT");
            self.expect("MATCHED")?;
            let condition = self.after("AND", Self::expression)?;
            self.expect("THEN")?;
            let action = if !matched {
                self.expect("INSERT")?;
                let columns = self.optional_list(Self::name)?;
                self.expect("VALUES")?;
                MergeAction::Insert(columns, self.parenthesized(Self::expressions)?)
            } else if self.eat("DELETE") {
                MergeAction::Delete
            } else {
                self.expect("UPDATE")?;
                MergeAction::Update(self.assignments()?)
            };
            clauses.push((condition, action));
        }
        Ok(Statement::Merge(Box::new(Merge { table, alias, source, on, clauses })))
    }
}
