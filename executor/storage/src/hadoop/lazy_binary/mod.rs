//! The values of LazyBinarySerDe and LazyBinaryColumnarSerDe.
//!
//! A row or a struct has a byte before every eight fields, whose bits say which of them are there. A list or a map has
//! its count, all such bits, and its items. Inside those, text has its length before it, and a nested value its size.

mod read;
mod write;

pub use read::{parse, parse_rows};
pub use write::{write_rows, writer};
