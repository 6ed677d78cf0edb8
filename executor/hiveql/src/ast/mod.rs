//! The syntax tree. It says what was written, and resolves nothing.

mod access;
mod definition;
mod expression;
mod history;
mod index;
mod query;
mod statement;

pub use access::*;
pub use definition::*;
pub use expression::*;
pub use history::*;
pub use index::*;
pub use query::*;
pub use statement::*;

use skep_schemas::{Span, TableName};

/// A name, in lower case and without its back quotes.
#[derive(Debug, Clone)]
pub struct Ident {
    pub name: String,
    pub span: Span,
    /// Whether it was in back quotes, where `hive.support.quoted.identifiers=none` reads a regular expression.
    pub quoted: bool,
}

/// `name` or `database.name`.
#[derive(Debug, Clone)]
pub struct ObjectName {
    pub database: Option<Ident>,
    pub name: Ident,
    pub span: Span,
}

impl ObjectName {
    /// The full name, for a session whose database is `current`.
    pub fn resolve(&self, current: &str) -> TableName {
        let database = self.database.as_ref().map_or(current, |database| &database.name);
        TableName { database: database.to_owned(), table: self.name.name.clone() }
    }
}

/// `PARTITION (dt = '2024-01-01', hour)`.
#[derive(Debug, Clone)]
pub struct PartitionSpec {
    pub values: Vec<PartitionValue>,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub struct PartitionValue {
    pub key: Ident,
    /// `Equal`, except in DROP PARTITION.
    pub operator: BinaryOperator,
    /// A constant, perhaps negated. A dynamic key has none.
    pub value: Option<Expr>,
}

/// `table [PARTITION (...)]`.
#[derive(Debug, Clone)]
pub struct TableTarget {
    pub name: ObjectName,
    pub partition: Option<PartitionSpec>,
}
