//! Hive's file formats: bytes to Arrow batches, and back. Everything here blocks.
//!
//! A [`Layout`] says how a partition's rows lie in its files, and is the way in:
//!
//! ```text
//! read    layout.splits(file)  ->  layout.read(split, columns)  ->  batches, one split on each core
//! scan    layout.splits(file)  ->  layout.cursor(split, ...)    ->  a column at a time, for chosen rows
//! write   layout.create(path)  ->  writer.part() on each core   ->  chunks appended to one file  ->  statistics
//! load    layout.check(file)   ->  statistics and warnings, or the reason why the file is not the table's
//! ```
//!
//! Layouts and splits are plain data, so a task can carry them to another machine. Each format is a folder behind the
//! trait `Format`.

mod arrays;
mod avro;
mod classes;
mod codec;
mod cursor;
mod dictionary;
mod evolve;
mod filters;
mod hadoop;
mod layout;
mod measure;
mod orc;
mod parquet;
mod split;
mod statistics;
mod strays;
mod synced;
mod text;
mod wire;
mod writer;

pub use avro::{SCHEMA_FETCHED, SCHEMA_LITERAL, SCHEMA_URL};
pub use classes::{AVRO, Classes, ORC, PARQUET, RCFILE, SEQUENCEFILE, TEXTFILE};
pub use codec::decompressed;
pub use cursor::Cursor;
pub use filters::{has_filter, may_contain};
pub use layout::{Checked, Layout, check_definition};
pub use orc::{AcidFile, is_acid};
pub use parquet::allow_cache;
pub use skep_filesystem::{FileStream, OpenFile, RemoteFile, Source, Stamp};
pub use split::{Batches, ColumnRange, DataFile, Split};
pub use statistics::estimate_distinct;
pub use strays::Strays;
pub use writer::{FileWriter, PartWriter};

/// In a projection, a BIGINT column with the offset in its file of each row's line or row group.
pub const ROW_OFFSET: usize = usize::MAX;

/// The most rows in a batch that a reader gives.
pub const BATCH_ROWS: usize = 8192;
