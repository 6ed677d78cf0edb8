//! What Hive inherits from Java's library: its regular expressions, date patterns, number formats and charsets.

mod charset;
mod date_pattern;
pub mod format;
mod regex;
mod regex_syntax;

pub use charset::Charset;
pub use date_pattern::{DatePattern, WEEKDAYS};
pub use regex::{Groups, Regex, Replacement};
