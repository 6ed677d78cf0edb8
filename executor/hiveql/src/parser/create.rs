//! CREATE, with columns and constraints.

use skep_schemas::{Column, HiveType, Result, Span};

use super::Parser;
use crate::ast::{
    ConstraintDefinition, ConstraintKind, CreateDatabase, CreateTable, CreateView, Ident, ObjectName, ResourceKind,
    Statement, StorageClauses,
};

impl Parser<'_> {
    pub(super) fn create(&mut self) -> Result<Statement> {
        if self.eat_any(&["DATABASE", "SCHEMA"]) {
            return Ok(Statement::CreateDatabase(CreateDatabase {
                if_not_exists: self.eat("IF NOT EXISTS"),
                name: self.name()?,
                comment: self.after("COMMENT", Self::string)?,
                location: self.after("LOCATION", Self::string)?,
                properties: self.properties_after("WITH DBPROPERTIES")?,
            }));
        }
        let views =
            [("VIEW", (false, false)), ("OR REPLACE VIEW", (true, false)), ("MATERIALIZED VIEW", (false, true))];
        if let Some((or_replace, materialized)) = self.choose(&views) {
            let (if_not_exists, name) = (self.eat("IF NOT EXISTS"), self.object_name()?);
            let view = CreateView { or_replace, if_not_exists, ..self.view(name, materialized)? };
            return Ok(Statement::CreateView(Box::new(view)));
        }
        if self.eat("TEMPORARY MACRO") {
            let name = self.name()?;
            let parameters = if self.eat("( )") { Vec::new() } else { self.parenthesized_list(Self::column)? };
            return Ok(Statement::CreateMacro { name, parameters, body: self.expression()? });
        }
        if let Some(temporary) = self.choose(&[("TEMPORARY FUNCTION", true), ("FUNCTION", false)]) {
            return self.create_function(temporary);
        }
        self.refuse_administration()?;
        self.create_table()
    }

    fn create_function(&mut self, temporary: bool) -> Result<Statement> {
        let name = self.object_name()?;
        self.expect("AS")?;
        let class = self.string()?;
        let resource = |parser: &mut Self| {
            let kinds = [("JAR", ResourceKind::Jar), ("FILE", ResourceKind::File), ("ARCHIVE", ResourceKind::Archive)];
            let kind = parser.choose(&kinds).ok_or_else(|| parser.expected("JAR, FILE or ARCHIVE"))?;
            Ok((kind, parser.string()?))
        };
        let resources = self.after("USING", |parser| parser.list(resource))?.unwrap_or_default();
        Ok(Statement::CreateFunction { name, temporary, class, resources })
    }

    fn create_table(&mut self) -> Result<Statement> {
        let (temporary, transactional, external) =
            (self.eat("TEMPORARY"), self.eat("TRANSACTIONAL"), self.eat("EXTERNAL"));
        self.expect("TABLE")?;
        let (if_not_exists, name) = (self.eat("IF NOT EXISTS"), self.object_name()?);
        let like = self.after("LIKE", Self::object_name)?;
        let (mut columns, mut constraints) = (Vec::new(), Vec::new());
        if like.is_none() {
            self.optional_list(|parser| {
                if parser.is_any(0, &["CONSTRAINT", "PRIMARY", "FOREIGN", "UNIQUE"]) || parser.sees("CHECK (") {
                    constraints.push(parser.table_constraint()?);
                } else {
                    columns.push(parser.constrained_column(&mut constraints)?);
                }
                Ok(())
            })?;
        }
        let key = |parser: &mut Self| match parser.is_any(1, &[",", ")"]) {
            true => Ok(Column::new(parser.name()?.name, HiveType::Void)),
            false => parser.constrained_column(&mut constraints),
        };
        let comment = self.after("COMMENT", Self::string)?;
        let partitioned_by = self.after("PARTITIONED BY", |parser| parser.parenthesized_list(key))?.unwrap_or_default();
        let mut table = CreateTable {
            name,
            temporary,
            external,
            if_not_exists,
            columns,
            constraints,
            comment,
            partitioned_by,
            buckets: self.after("CLUSTERED BY", Self::buckets)?,
            skew: self.after("SKEWED BY", Self::skew)?,
            storage: self.storage_clauses()?,
            properties: self.properties_after("TBLPROPERTIES")?,
            query: if like.is_none() { self.after("AS", Self::query)? } else { None },
            like,
        };
        if transactional {
            table.properties.insert("transactional".to_owned(), "true".to_owned());
        }
        if self.is_any(0, &["COMMENT", "PARTITIONED", "CLUSTERED", "SKEWED", "ROW", "STORED", "LOCATION"]) {
            let error = self.expected("the end of the statement");
            let order = "the clauses go in this order: COMMENT, PARTITIONED BY, CLUSTERED BY, SKEWED BY, ROW FORMAT, \
                         STORED AS, LOCATION, TBLPROPERTIES";
            return Err(if error.hint.is_some() { error } else { error.hint(order) });
        }
        Ok(Statement::CreateTable(Box::new(table)))
    }

    /// What follows a view's name.
    pub(super) fn view(&mut self, name: ObjectName, materialized: bool) -> Result<CreateView> {
        let rewrite_clause = [("ENABLE REWRITE", true), ("DISABLE REWRITE", false)];
        let columns = self.optional_list(|parser| Ok((parser.name()?, parser.after("COMMENT", Self::string)?)))?;
        let rewrite = materialized && self.choose(&rewrite_clause).unwrap_or(true);
        let comment = self.after("COMMENT", Self::string)?;
        let partitioned_on = self.after("PARTITIONED ON", Self::names)?.unwrap_or_default();
        let storage = if materialized { self.storage_clauses()? } else { StorageClauses::default() };
        let properties = self.properties_after("TBLPROPERTIES")?;
        self.expect("AS")?;
        let query = self.query()?;
        Ok(CreateView {
            name,
            materialized,
            or_replace: false,
            alter: false,
            if_not_exists: false,
            columns,
            comment,
            partitioned_on,
            rewrite,
            storage,
            properties,
            text: self.kept_text(query.span)?,
            query,
        })
    }

    pub(super) fn column(&mut self) -> Result<Column> {
        let (name, ty) = (self.name()?.name, self.data_type()?);
        Ok(Column { name, ty, comment: self.after("COMMENT", Self::string)? })
    }

    pub(super) fn constrained_column(&mut self, constraints: &mut Vec<ConstraintDefinition>) -> Result<Column> {
        let (name, ty) = (self.name()?, self.data_type()?);
        while let Some(constraint) = self.column_constraint(&name)? {
            constraints.push(constraint);
        }
        Ok(Column { name: name.name, ty, comment: self.after("COMMENT", Self::string)? })
    }

    fn column_constraint(&mut self, column: &Ident) -> Result<Option<ConstraintDefinition>> {
        let (start, name) = (self.span(), self.after("CONSTRAINT", Self::name)?);
        let kind = if self.eat("NOT NULL") {
            ConstraintKind::NotNull
        } else if self.eat("PRIMARY KEY") {
            ConstraintKind::PrimaryKey
        } else if self.eat("UNIQUE") {
            ConstraintKind::Unique
        } else if let Some(value) = self.after("DEFAULT", Self::arithmetic)? {
            let text = self.kept_text(value.span)?;
            ConstraintKind::Default(value, text)
        } else if self.sees("CHECK") {
            self.check()?
        } else if self.sees("REFERENCES") {
            self.references()?
        } else {
            return if name.is_some() { Err(self.expected("a constraint")) } else { Ok(None) };
        };
        Ok(Some(self.finish_constraint(start, name, vec![column.clone()], kind)))
    }

    pub(super) fn table_constraint(&mut self) -> Result<ConstraintDefinition> {
        let (start, name) = (self.span(), self.after("CONSTRAINT", Self::name)?);
        let (columns, kind) = if self.eat("PRIMARY KEY") {
            (self.names()?, ConstraintKind::PrimaryKey)
        } else if self.eat("UNIQUE") {
            (self.names()?, ConstraintKind::Unique)
        } else if self.eat("FOREIGN KEY") {
            (self.names()?, self.references()?)
        } else {
            (Vec::new(), self.check()?)
        };
        Ok(self.finish_constraint(start, name, columns, kind))
    }

    fn check(&mut self) -> Result<ConstraintKind> {
        self.expect("CHECK")?;
        let condition = self.expression()?;
        let text = self.kept_text(condition.span)?;
        Ok(ConstraintKind::Check(condition, text))
    }

    fn references(&mut self) -> Result<ConstraintKind> {
        self.expect("REFERENCES")?;
        Ok(ConstraintKind::ForeignKey { table: self.object_name()?, columns: self.names()? })
    }

    fn finish_constraint(
        &mut self,
        start: Span,
        name: Option<Ident>,
        columns: Vec<Ident>,
        kind: ConstraintKind,
    ) -> ConstraintDefinition {
        let states = [("ENABLE", true), ("ENFORCED", true), ("DISABLE", false), ("NOT ENFORCED", false)];
        let enabled = self.choose(&states).unwrap_or(true);
        let validate = self.choose(&[("VALIDATE", true), ("NOVALIDATE", false)]).unwrap_or(false);
        let rely = self.choose(&[("RELY", true), ("NORELY", false)]).unwrap_or(enabled);
        ConstraintDefinition { name, columns, kind, enabled, validate, rely, span: self.since(start) }
    }
}
