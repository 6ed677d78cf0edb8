//! ORC.
//!
//! A file is stripes and then a footer. A stripe holds a few streams for each node of the schema: which values are
//! there, the values, their lengths. Each stream is run-length coded and then compressed in chunks, and an index says
//! where in them every 10,000th row starts.
//!
//! Only the messages are `orc-rust`'s. Its decoders allocate the lengths that a file claims, panic on a time zone or a
//! chunk that they cannot read, and make arrays that would have to be copied into ours; its writer has no decimals,
//! nested types or statistics.

mod acid;
mod read;
mod types;
mod write;

use std::path::Path;
use std::sync::Arc;

use orc_rust::proto::CompressionKind;
use skep_schemas::Result;

pub(crate) use self::acid::Events;
pub use self::acid::{AcidFile, is_acid};
use crate::codec::Codec;
use crate::layout::Format;
use crate::split::{Offsets, Projection};
use crate::writer::{Appender, Sink};
use crate::{Batches, Checked, ColumnRange, DataFile, Layout, Split, Strays};

const NAME: &str = "ORC";
const SPLIT_BYTES: u64 = 8 << 20;

/// A chunk's header has 23 bits for its length.
const MAX_CHUNK_BYTES: usize = (1 << 23) - 1;

/// Timestamps count their seconds from 2015.
const EPOCH: i64 = 1_420_070_400;

const CODECS: [(CompressionKind, Codec); 5] = [
    (CompressionKind::Zlib, Codec::Deflate),
    (CompressionKind::Snappy, Codec::Snappy),
    (CompressionKind::Lzo, Codec::Lzo),
    (CompressionKind::Lz4, Codec::Lz4),
    (CompressionKind::Zstd, Codec::Zstd),
];

/// The widths of packed numbers, by their codes.
const WIDTHS: [u8; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28, 30, 32, 40, 48, 56,
    64,
];

pub(crate) struct Orc(pub Layout);

impl Format for Orc {
    fn split_size(&self, _: &DataFile) -> Option<u64> {
        Some(SPLIT_BYTES)
    }

    fn read(&self, split: &Split, columns: Projection, ranges: &[ColumnRange], _: &Arc<Strays>) -> Result<Batches> {
        read::read(&self.0, split, columns, ranges)
    }

    fn row_offsets(&self, split: &Split) -> Result<Offsets> {
        read::offsets(split)
    }

    fn sink(&self, file: Appender) -> Result<Arc<dyn Sink>> {
        Ok(Arc::new(write::OrcSink::new(&self.0, file)?))
    }

    fn check(&self, file: &DataFile, _: &Path) -> Result<Checked> {
        self.0.checked(file, || read::check_columns(&self.0, file))
    }
}
