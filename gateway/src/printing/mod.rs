//! Rows as text, for the command line and for REST.

mod hive;
pub mod rows;
mod table;

pub use self::table::Table;
