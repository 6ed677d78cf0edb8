//! HiveQL text to a syntax tree.
//!
//! A script is read in three steps, as Hive's command line reads it. [`split`] cuts it at semicolons, knowing only
//! quotes and comments. The session then substitutes variables in each piece. [`parse_command`] looks at the piece's
//! first word: `set`, `dfs`, `add` and their like are plain words, and all else is HiveQL.
//!
//! ```text
//! set x=1; select ${hiveconf:x} + 1    ->  "set x=1"       ->  Command::Set
//!                                          "select 1 + 1"  ->  Command::Statement(Query)
//! ```
//!
//! The parser never backtracks, so its time is linear. Lists, AND, OR, joins and set operations are flat vectors, and
//! a tree deeper than [`MAX_NESTING`] is refused, so that whoever walks or drops one needs only a bounded stack.

pub mod ast;
mod command;
mod lexer;
mod parser;
mod report;
mod script;
mod secrets;

pub use command::{parse_bound_command, parse_command};
pub use lexer::{back_quoted, is_reserved, keywords};
pub use parser::{Parameter, Parameters};
pub use report::{Position, render_error};
pub use script::{Piece, split};
pub use secrets::{error_without_secrets, without_secrets};

use skep_schemas::{HiveType, Result};

use parser::Parser;

/// The deepest that expressions, subqueries and types may nest. Each operator of `a + b + c` counts as a level.
pub const MAX_NESTING: usize = 1000;

/// The longest statement, in bytes.
pub const MAX_STATEMENT_BYTES: usize = 64 << 20;

pub fn parse_statement(text: &str) -> Result<ast::Statement> {
    Parser::whole(text, Parser::statement)
}

pub fn parse_query(text: &str) -> Result<ast::Query> {
    Parser::whole(text, Parser::query)
}

pub fn parse_expression(text: &str) -> Result<ast::Expr> {
    Parser::whole(text, Parser::expression)
}

/// Reads a type as CREATE TABLE takes it, or as Hive prints it.
pub fn parse_type(text: &str) -> Result<HiveType> {
    Parser::whole(text, Parser::data_type)
}
