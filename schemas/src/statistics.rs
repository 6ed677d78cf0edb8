//! What a write learns about each file, so that the planner needs no `ANALYZE`.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileStatistics {
    /// A digest of the columns, SerDe and properties under which the rest was gathered. It holds for no others.
    pub layout: u64,
    pub rows: u64,
    /// One for each stored column, in order.
    pub columns: Vec<ColumnStatistics>,
    /// One for each indexed column. Records from before there were indexes end without this.
    pub filters: Vec<Filter>,
}

/// A Bloom filter of a column's values.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Filter {
    pub column: usize,
    pub bits: Vec<u8>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ColumnStatistics {
    pub nulls: u64,
    /// No value is below the first or above the second. Absent for nested types, and where all values are NULL.
    pub range: Option<(Bound, Bound)>,
    /// The registers of a HyperLogLog sketch of the values; empty if none was made.
    pub distinct: Vec<u8>,
}

/// A value in the form that it has in memory: dates are days, decimals and timestamps are unscaled.
#[derive(Debug, Clone, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Bound {
    Integer(i128),
    Float(f64),
    Text(String),
}
