//! Stripes, each encoded by one thread and appended to the shared file.

mod columns;
mod streams;
mod strings;
mod tally;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StructArray};
use orc_rust::proto::stream::Kind;
use orc_rust::proto::{
    self, CalendarKind, ColumnStatistics, CompressionKind, Footer, Metadata, PostScript, RowIndex, RowIndexEntry,
    StripeFooter, StripeInformation, StripeStatistics, Type,
};
use parking_lot::Mutex;
use prost::Message;
use skep_schemas::{Error, HiveType, Result};

use self::columns::{Column, Encoded};
use self::streams::Compression;
use self::tally::Tally;
use super::types::{Node, describe};
use super::{CODECS, MAX_CHUNK_BYTES};
use crate::Layout;
use crate::split::internal;
use crate::statistics::Summary;
use crate::writer::{Appender, Encoder, Sink};

const MAGIC: &str = "ORC";
const STRIPE_ROWS: usize = 256 << 10;

/// Readers take a writer that they do not know, of this version, to have none of the old bugs.
const WRITER: u32 = u32::MAX;
const WRITER_VERSION: u32 = 6;

pub struct OrcSink {
    types: Vec<Type>,
    root: Node,
    compression: Compression,
    stride: usize,
    stripe_bytes: usize,
    path: PathBuf,
    written: Mutex<Written>,
}

struct Written {
    file: Appender,
    size: u64,
    stripes: Vec<StripeInformation>,
    statistics: Vec<StripeStatistics>,
    /// One for each node.
    tallies: Vec<Tally>,
}

impl OrcSink {
    pub fn new(layout: &Layout, mut file: Appender) -> Result<Self> {
        let number = |key: &str, default: usize| match layout.property(key) {
            Some(text) => {
                text.trim().parse().map_err(|_| Error::invalid(format!("{key} takes a number, not '{text}'")))
            }
            None => Ok(default),
        };
        let types = describe(layout.columns())?;
        file.append(MAGIC.as_bytes())?;
        let (size, tallies) = (MAGIC.len() as u64, vec![Tally::default(); types.len()]);
        let chunk_bytes = number("orc.compress.size", 256 << 10)?.clamp(4 << 10, MAX_CHUNK_BYTES);
        Ok(Self {
            root: Node::root(&types).map_err(internal)?,
            types,
            compression: Compression { codec: layout.codec, chunk_bytes },
            stride: number("orc.row.index.stride", 10_000)?.clamp(1000, STRIPE_ROWS),
            stripe_bytes: number("orc.stripe.size", usize::MAX)?.min(64 << 20),
            path: file.path.clone(),
            written: Mutex::new(Written { file, size, stripes: Vec::new(), statistics: Vec::new(), tallies }),
        })
    }

    /// Appends a message, and gives its length.
    fn put(&self, message: &impl Message, out: &mut Vec<u8>) -> io::Result<u64> {
        let start = out.len();
        self.compression.compress(&message.encode_to_vec(), out)?;
        Ok((out.len() - start) as u64)
    }

    /// The index, the values and the footer of a stripe.
    fn lay_out(&self, columns: &[Encoded], zone: String) -> io::Result<[Vec<u8>; 3]> {
        let [mut index, mut data, mut footer] = [const { Vec::new() }; 3];
        data.reserve(columns.iter().flat_map(|column| &column.streams).map(|part| part.stream.bytes.len()).sum());
        let (mut index_streams, mut data_streams) = (Vec::new(), Vec::new());
        for (id, column) in (0..).zip(columns) {
            let listed =
                |kind: Kind, length| proto::Stream { kind: Some(kind.into()), column: Some(id), length: Some(length) };
            let entry =
                |tally: &Tally| RowIndexEntry { positions: Vec::new(), statistics: Some(tally.statistics(&column.ty)) };
            let mut entries: Vec<RowIndexEntry> = column.tallies.iter().map(entry).collect();
            for part in &column.streams {
                let start = data.len();
                let starts = self.compression.compress(&part.stream.bytes, &mut data)?;
                data_streams.push(listed(part.kind, (data.len() - start) as u64));
                for ((entry, mark), beyond) in entries.iter_mut().zip(&part.stream.marks).zip(&part.beyond) {
                    entry.positions.extend(self.compression.position(*mark, &starts).iter().chain(beyond));
                }
            }
            index_streams.push(listed(Kind::RowIndex, self.put(&RowIndex { entry: entries }, &mut index)?));
        }
        let described = StripeFooter {
            streams: [index_streams, data_streams].concat(),
            columns: columns.iter().map(|column| column.encoding.clone()).collect(),
            writer_timezone: Some(zone),
            encryption: Vec::new(),
        };
        self.put(&described, &mut footer)?;
        Ok([index, data, footer])
    }

    fn statistics(&self, tallies: &[Tally]) -> Vec<ColumnStatistics> {
        let (mut all, mut waiting) = (Vec::new(), vec![&self.root]);
        while let Some(node) = waiting.pop() {
            all.push(tallies[node.id as usize].statistics(&node.ty));
            waiting.extend(node.children.iter().rev());
        }
        all
    }

    fn tail(&self, written: &mut Written) -> io::Result<Vec<u8>> {
        let mut tail = Vec::new();
        let metadata = self.put(&Metadata { stripe_stats: std::mem::take(&mut written.statistics) }, &mut tail)?;
        let footer = Footer {
            header_length: Some(MAGIC.len() as u64),
            content_length: Some(written.size),
            stripes: std::mem::take(&mut written.stripes),
            types: self.types.clone(),
            number_of_rows: Some(written.tallies[0].values),
            statistics: self.statistics(&written.tallies),
            row_index_stride: Some(self.stride as u32),
            writer: Some(WRITER),
            calendar: Some(CalendarKind::ProlepticGregorian.into()),
            software_version: Some(format!("skep {}", env!("CARGO_PKG_VERSION"))),
            ..Footer::default()
        };
        let kind = CODECS.iter().find(|(_, codec)| Some(*codec) == self.compression.codec);
        let script = PostScript {
            footer_length: Some(self.put(&footer, &mut tail)?),
            compression: Some(kind.map_or(CompressionKind::None, |(kind, _)| *kind).into()),
            compression_block_size: Some(self.compression.chunk_bytes as u64),
            version: vec![0, 12],
            metadata_length: Some(metadata),
            writer_version: Some(WRITER_VERSION),
            stripe_statistics_length: None,
            magic: Some(MAGIC.to_owned()),
        };
        tail.extend(script.encode_to_vec());
        tail.push(script.encoded_len() as u8);
        Ok(tail)
    }
}

impl Sink for OrcSink {
    fn encoder(self: Arc<Self>) -> Box<dyn Encoder> {
        Box::new(Stripe { sink: self, root: None, summary: Summary::new(0) })
    }

    fn finish(&self) -> Result<()> {
        let mut written = self.written.lock();
        let tail = self.tail(&mut written).map_err(|cause| Error::io("compress", &self.path, cause))?;
        written.file.append(&tail)
    }
}

struct Stripe {
    sink: Arc<OrcSink>,
    /// From the first row on.
    root: Option<Column>,
    /// Until the flush, only of the CHARs, whose tallies have their spaces.
    summary: Summary,
}

impl Encoder for Stripe {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let OrcSink { root: node, stride, .. } = &*self.sink;
        let root = self.root.get_or_insert_with(|| {
            self.summary = Summary::new(node.children.len());
            Column::new(node)
        });
        for ((node, array), summary) in node.children.iter().zip(batch.columns()).zip(&mut self.summary.columns) {
            if let HiveType::Char(_) = node.ty {
                summary.add(array);
            }
        }
        let mut rest: ArrayRef = Arc::new(StructArray::from(batch.clone()));
        while !rest.is_empty() {
            let in_group = self.summary.rows as usize % stride;
            if in_group == 0 {
                root.mark();
            }
            let count = rest.len().min(stride - in_group);
            root.write(&rest.slice(0, count)).map_err(internal)?;
            rest = rest.slice(count, rest.len() - count);
            self.summary.rows += count as u64;
        }
        Ok(())
    }

    fn buffered_bytes(&self) -> usize {
        self.root.as_ref().map_or(0, Column::memory)
    }

    fn is_full(&self) -> bool {
        self.summary.rows as usize >= STRIPE_ROWS || self.buffered_bytes() >= self.sink.stripe_bytes
    }

    fn flush(&mut self) -> Result<Summary> {
        let (sink, mut summary) = (&self.sink, std::mem::replace(&mut self.summary, Summary::new(0)));
        let Some(root) = self.root.take() else { return Ok(summary) };
        // Timestamps are written as they read in any zone of a fixed offset, so the first in which all fit is taken.
        let Some(hours) = (0..=14).chain(-12..0).find(|hours| root.fits_zone(hours * 3600)) else {
            return Err(Error::data("ORC cannot hold a fraction of the last second before 1970")
                .hint("round the timestamps to whole seconds, or store them as PARQUET"));
        };
        let zone = if hours == 0 { "UTC".to_owned() } else { format!("Etc/GMT{:+}", -hours) };
        let mut columns = Vec::new();
        root.finish(hours * 3600, &mut columns);
        let parts = sink.lay_out(&columns, zone).map_err(|cause| Error::io("compress", &sink.path, cause))?;

        let mut tallies = vec![Tally::default(); columns.len()];
        for (whole, column) in tallies.iter_mut().zip(&columns) {
            column.tallies.iter().for_each(|tally| whole.merge(tally));
        }
        for (node, summary) in sink.root.children.iter().zip(&mut summary.columns) {
            if !matches!(node.ty, HiveType::Char(_)) {
                summary.clone_from(&tallies[node.id as usize].summary);
            }
        }
        let col_stats = sink.statistics(&tallies);
        let [index_length, data_length, footer_length] = parts.each_ref().map(|part| Some(part.len() as u64));

        let written = &mut *sink.written.lock();
        let (offset, number_of_rows) = (Some(written.size), Some(summary.rows));
        for part in parts {
            written.file.append(&part)?;
            written.size += part.len() as u64;
        }
        let place = StripeInformation {
            offset,
            index_length,
            data_length,
            footer_length,
            number_of_rows,
            ..Default::default()
        };
        written.stripes.push(place);
        written.statistics.push(StripeStatistics { col_stats });
        written.tallies.iter_mut().zip(&tallies).for_each(|(whole, tally)| whole.merge(tally));
        Ok(summary)
    }
}
