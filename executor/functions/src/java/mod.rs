//! What Hive inherits from Java's library: its regular expressions, date patterns, number formats and charsets.

mod charset;
mod date_pattern;
mod format;
mod object;
mod regex;
mod regex_syntax;

pub use charset::Charset;
pub use date_pattern::{DatePattern, WEEKDAYS};
pub use format::{DecimalPattern, printf};
pub use object::Object;
pub use regex::{Groups, Regex, Replacement};
