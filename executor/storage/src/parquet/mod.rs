//! Parquet, as Hive lays it out.
//!
//! The `parquet` crate reads and writes the headers and the footer, and reads nested columns and rarer encodings.
//! Other columns are decoded here, by [`flat`], so that a scan pays only for the rows that it keeps. All pages are
//! encoded here, by [`chunk`], because the crate's Arrow writer cannot write Hive's INT96 timestamps, and so that one
//! pass over a column serves its dictionary and all of its statistics.

mod cache;
mod chunk;
mod convert;
mod cursor;
mod flat;
mod hybrid;
mod pages;
mod places;
mod plain;
mod read;
mod runs;
mod schema;
mod shred;
mod snappy;
mod write;

use std::path::Path;
use std::sync::Arc;

use skep_schemas::Result;

pub use self::cache::allow_cache;
use crate::Cursor;
use crate::layout::Format;
use crate::split::{Offsets, Projection};
use crate::writer::{Appender, Sink};
use crate::{Batches, Checked, ColumnRange, DataFile, Layout, Split, Strays};

const SPLIT_BYTES: u64 = 8 << 20;

/// An INT96 timestamp is the nanoseconds of its day, and then the Julian day.
const JULIAN_DAY_OF_1970: i64 = 2_440_588;
const NANOS_PER_DAY: i64 = 86_400_000_000_000;

/// The key under which Hive 3 records the zone from which it converted timestamps to UTC.
pub(crate) const WRITER_ZONE: &str = "writer.time.zone";

pub(crate) struct Parquet(Layout);

impl Parquet {
    pub fn new(layout: &Layout) -> Self {
        Self(layout.clone())
    }
}

impl Format for Parquet {
    fn split_size(&self, _: &DataFile) -> Option<u64> {
        Some(SPLIT_BYTES)
    }

    fn read(&self, split: &Split, columns: Projection, ranges: &[ColumnRange], _: &Arc<Strays>) -> Result<Batches> {
        Ok(crate::cursor::batches(read::cursor(&self.0, split, &columns, ranges, 0)?, columns))
    }

    fn cursor(
        &self,
        split: &Split,
        columns: Projection,
        ranges: &[ColumnRange],
        _: &Arc<Strays>,
        cache: u64,
    ) -> Result<Box<dyn Cursor>> {
        read::cursor(&self.0, split, &columns, ranges, cache)
    }

    fn row_offsets(&self, split: &Split) -> Result<Offsets> {
        read::offsets(split)
    }

    fn sink(&self, file: Appender) -> Result<Arc<dyn Sink>> {
        Ok(Arc::new(write::ParquetSink::new(&self.0, file)?))
    }

    fn check(&self, file: &DataFile, _: &Path) -> Result<Checked> {
        self.0.checked(file, || read::check_columns(&self.0, file))
    }
}
