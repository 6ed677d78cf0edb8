//! Avro's container files: a header with the writer's schema, and blocks of rows.
//!
//! Fields are found by name. A table's own schema, if it has one, adds aliases and defaults, and is what is written.
//!
//! `arrow-avro` reads one stream from its start, by Avro's rules of resolution and into Arrow's maps, unions and
//! dictionaries. A scan needs splits, Hive's looser rules and our own arrays, so the decoders are here.

mod read;
mod schema;
mod write;

use std::io;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::Decimal128Type;
use bytes::Bytes;
use regex::Regex;
use skep_functions::{NANOS_TYPE, TimeZone};
use skep_schemas::{Column, Error, HiveType, Result};

use self::read::{Decoder, Source, scatter};
use self::schema::{Field, Node};
use self::write::{Refusal, Refuse, millis, put_counted, put_long};
use crate::arrays::portions;
use crate::codec::Codec;
use crate::evolve::{evolve, in_column};
use crate::layout::Format;
use crate::parquet::WRITER_ZONE;
use crate::split::{Offsets, Projection};
use crate::statistics::Summary;
use crate::synced::{RUN_BYTES, Reader, SPLIT_BYTES, Writer};
use crate::wire::{Input, MAX_BLOCK_BYTES, corrupt, cut_short, length};
use crate::writer::{Appender, Encoder, Sink};
use crate::{BATCH_ROWS, Batches, Checked, ColumnRange, DataFile, Layout, Split, Strays};

const NAME: &str = "Avro";
const MAGIC: &[u8] = b"Obj\x01";

pub const SCHEMA_LITERAL: &str = "avro.schema.literal";
pub const SCHEMA_URL: &str = "avro.schema.url";
/// What the URL held when the table was last defined.
pub const SCHEMA_FETCHED: &str = "avro.schema.fetched";

const CODECS: [(&str, Option<Codec>); 5] = [
    ("null", None),
    ("deflate", Some(Codec::Deflate)),
    ("snappy", Some(Codec::Snappy)),
    ("bzip2", Some(Codec::Bzip2)),
    ("zstandard", Some(Codec::Zstd)),
];

pub(crate) fn codec(name: &str) -> Result<Option<Codec>> {
    let found = CODECS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, codec)| *codec);
    found.ok_or_else(|| {
        Error::unsupported(format!("Skep has no Avro codec {name}"))
            .hint("it has null, deflate, snappy, bzip2 and zstandard")
    })
}

/// Without the comments that Avro's Java library allows, and its others do not.
fn own_schema(layout: &Layout) -> Option<String> {
    static STRING_OR_COMMENT: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"(?s)("(?:[^"\\]|\\.)*")|/\*.*?\*/|//[^\n]*"#).ok());
    let given = |key| layout.property(key).filter(|text| *text != "none");
    let text = given(SCHEMA_LITERAL).or(given(SCHEMA_FETCHED))?;
    Some(if text.contains('/') { STRING_OR_COMMENT.as_ref()?.replace_all(text, "$1").into() } else { text.into() })
}

/// A table's columns: those of its schema, or else its own as Avro holds them, in which every small integer is an INT.
pub(crate) fn columns(layout: &Layout, declared: Vec<Column>) -> Result<Vec<Column>> {
    match own_schema(layout) {
        Some(text) => Ok(schema::columns(&Node::parse(&text)?)),
        None if declared.is_empty() => Ok(declared),
        None => {
            let held = schema::columns(&Node::parse(&schema::describe(&declared)?)?);
            Ok(declared.into_iter().zip(held).map(|(column, held)| Column { ty: held.ty, ..column }).collect())
        }
    }
}

pub(crate) struct Avro(pub Layout);

struct Blocks {
    reader: Reader,
    fields: Arc<[Field]>,
    codec: Option<Codec>,
    zone: TimeZone,
}

fn read_length(reader: &mut Reader) -> io::Result<usize> {
    length(reader.number(|rest| rest.zigzag())?)
}

impl Blocks {
    fn open(split: &Split) -> Result<Self> {
        Self::read_header(Reader::new(split.file.open()?), split).map_err(|cause| split.file.failure(NAME, cause))
    }

    fn read_header(mut reader: Reader, split: &Split) -> io::Result<Self> {
        if reader.bytes(MAGIC.len())? != MAGIC {
            return Err(corrupt("it does not start as one"));
        }
        let (mut schema, mut codec_name, mut zone) = (String::new(), "null".to_owned(), String::new());
        while let Some(count) = Some(reader.number(|rest| rest.zigzag())?).filter(|count| *count != 0) {
            if count < 0 {
                read_length(&mut reader)?;
            }
            for _ in 0..count.unsigned_abs() {
                let mut text = || {
                    let count = read_length(&mut reader)?;
                    io::Result::Ok(String::from_utf8_lossy(reader.bytes(count)?).into_owned())
                };
                match (text()?.as_str(), text()?) {
                    ("avro.schema", value) => schema = value,
                    ("avro.codec", value) => codec_name = value,
                    (WRITER_ZONE, value) => zone = value,
                    _ => {}
                }
            }
        }
        let marker = reader.bytes(16)?.to_vec();
        reader.enter(split, marker, RUN_BYTES)?;
        let (fields, codec) = (Node::parse(&schema).map_err(corrupt)?, codec(&codec_name).map_err(io::Error::other)?);
        Ok(Self { reader, fields, codec, zone: TimeZone::parse(&zone).unwrap_or_else(TimeZone::system) })
    }

    /// Appends the next block's rows, and gives where it starts and how many they are.
    fn next(&mut self, out: &mut Vec<u8>) -> io::Result<Option<(u64, usize)>> {
        if self.reader.is_done() {
            return Ok(None);
        }
        let (start, first) = (self.reader.position(), out.len());
        let (rows, size) = (read_length(&mut self.reader)?, read_length(&mut self.reader)?);
        match (self.codec, self.reader.bytes(size)?) {
            (None, plain) => out.extend_from_slice(plain),
            (Some(Codec::Snappy), stored) => {
                let (compressed, sum) = stored.split_last_chunk().ok_or_else(cut_short)?;
                Codec::Snappy.decompress_block(compressed, MAX_BLOCK_BYTES, out)?;
                if crc32fast::hash(&out[first..]) != u32::from_be_bytes(*sum) {
                    return Err(corrupt("a block does not match its checksum"));
                }
            }
            (Some(codec), stored) => codec.decompress_block(stored, MAX_BLOCK_BYTES, out)?,
        }
        self.reader.pass_marker()?;
        // A row takes at least a byte.
        if (rows..=MAX_BLOCK_BYTES).contains(&(out.len() - first)) { Ok(Some((start, rows))) } else { Err(cut_short()) }
    }
}

impl Avro {
    fn declared(&self) -> Result<Arc<[Field]>> {
        own_schema(&self.0).map_or(Ok(Arc::default()), |text| Node::parse(&text))
    }
}

impl Format for Avro {
    fn split_size(&self, _: &DataFile) -> Option<u64> {
        Some(SPLIT_BYTES)
    }

    fn read(&self, split: &Split, wanted: Projection, _: &[ColumnRange], _: &Arc<Strays>) -> Result<Batches> {
        let (mut blocks, declared) = (Blocks::open(split)?, self.declared()?);
        Ok(split.file.batches(NAME, move || {
            let (mut bytes, mut runs, mut rows) = (Vec::new(), Vec::new(), 0);
            while bytes.len() < RUN_BYTES
                && rows < BATCH_ROWS / 2
                && let Some((_, count)) = blocks.next(&mut bytes)?
            {
                runs.push((bytes.len(), count));
                rows += count;
            }
            if runs.is_empty() {
                return Ok(None);
            }
            let (block, written) = (Bytes::from(bytes), &blocks.fields);
            let sources =
                wanted.columns.iter().map(|(_, column)| Source::new(&column.name, &column.ty, written, &declared));
            let (sources, mut cells, mut start) = (sources.collect::<Vec<_>>(), vec![None; written.len()], 0);
            sources
                .iter()
                .filter_map(|source| source.place)
                .for_each(|place| cells[place] = Some(Vec::with_capacity(rows.min(2 * BATCH_ROWS))));
            for (end, count) in runs {
                let mut rest = &block[std::mem::replace(&mut start, end)..end];
                (0..count).try_for_each(|_| scatter(&mut rest, written, &block, &mut cells))?;
                if !rest.is_empty() {
                    return Err(corrupt("a block holds more rows than it says"));
                }
            }
            let decoder = Decoder { block: &block, zone: blocks.zone };
            let batch = |rows: std::ops::Range<usize>| {
                let arrays = sources.iter().map(|source| {
                    let cells = source.place.and_then(|place| cells[place].as_ref()?.get(rows.clone()));
                    decoder.field(source, written, cells.unwrap_or_default(), rows.len())
                });
                wanted.batch(arrays.collect::<io::Result<_>>()?, rows.len()).map_err(io::Error::other)
            };
            portions(rows).map(batch).collect::<io::Result<_>>().map(Some)
        }))
    }

    fn row_offsets(&self, split: &Split) -> Result<Offsets> {
        let mut blocks = Blocks::open(split)?;
        let blocks = std::iter::from_fn(move || blocks.next(&mut Vec::new()).ok()?);
        Ok(Box::new(blocks.flat_map(|(start, rows)| std::iter::repeat_n(start as i64, rows))))
    }

    fn sink(&self, file: Appender) -> Result<Arc<dyn Sink>> {
        let layout = self.0.clone();
        let schema = own_schema(&layout).map_or_else(|| schema::describe(layout.columns()), Ok)?;
        let fields = Node::parse(&schema)?;
        if !fields.iter().map(|field| &field.names[0]).eq(layout.columns().iter().map(|column| &column.name)) {
            let error = Error::invalid("the table's columns are not those of its Avro schema");
            return Err(error.hint("run ALTER TABLE ... UPDATE COLUMNS"));
        }
        let codec = CODECS.iter().find(|(_, codec)| *codec == layout.codec).map_or("null", |(name, _)| name);
        // Timestamps are written as they read, which is what a writer in UTC does.
        let (metadata, mut header) =
            ([["avro.schema", &schema], ["avro.codec", codec], [WRITER_ZONE, "UTC"]], MAGIC.to_vec());
        put_long(metadata.len() as i64, &mut header);
        metadata.as_flattened().iter().for_each(|text| put_counted(text.as_bytes(), &mut header));
        header.push(0);
        Ok(Arc::new(AvroSink { file: Writer::new(file, header)?, layout, fields }))
    }

    fn check(&self, file: &DataFile, _: &Path) -> Result<Checked> {
        self.0.checked(file, || {
            let (written, declared) =
                (Blocks::open(&Split { file: file.clone(), start: 0, end: 0 })?.fields, self.declared()?);
            let sources =
                self.0.columns().iter().map(|column| Source::new(&column.name, &column.ty, &written, &declared));
            let names = written.iter().map(|field| field.names[0].as_str());
            self.0.check_names(file, sources.map(|source| source.has_values()), names, None)
        })
    }
}

struct AvroSink {
    layout: Layout,
    fields: Arc<[Field]>,
    file: Writer,
}

impl Sink for AvroSink {
    fn encoder(self: Arc<Self>) -> Box<dyn Encoder> {
        Box::new(Block { summary: Summary::new(self.fields.len()), sink: self, bytes: Vec::new() })
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }
}

struct Block {
    sink: Arc<AvroSink>,
    bytes: Vec<u8>,
    summary: Summary,
}

impl Encoder for Block {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let (AvroSink { layout, fields, .. }, mut arrays) = (&*self.sink, Vec::new());
        let columns = batch.columns().iter().zip(layout.columns()).zip(fields.iter());
        for (((array, column), field), summary) in columns.zip(&mut self.summary.columns) {
            let held = |error| in_column(&column.name, error);
            let array: ArrayRef = match (evolve(array, &column.ty, &field.node.ty).map_err(held)?, &field.node.ty) {
                (times, HiveType::Timestamp) => {
                    let cut = |time| i128::from(millis(time)) * 1_000_000;
                    let times = times
                        .as_primitive::<Decimal128Type>()
                        .try_unary::<_, Decimal128Type, Error>(|time| Ok(cut(time)))?;
                    Arc::new(times.with_data_type(NANOS_TYPE))
                }
                (array, _) => array,
            };
            // Statistics describe what a reader will see.
            summary.add(&evolve(&array, &field.node.ty, &column.ty).map_err(held)?);
            arrays.push(array);
        }
        self.summary.rows += batch.num_rows() as u64;
        let refusal = Refusal::default();
        let writers = arrays.iter().zip(fields.iter()).enumerate();
        let writers: Vec<_> = writers
            .map(|(index, (array, field))| write::Writer::new(array, &field.node, Refuse(&refusal, index)))
            .collect();
        for row in 0..batch.num_rows() {
            writers.iter().for_each(|writer| writer.put(row, &mut self.bytes));
        }
        refusal.get().map_or(Ok(()), |(index, value)| {
            Err(Error::data(format!("the table's Avro schema does not allow {value} in {}", fields[index].names[0])))
        })
    }

    fn buffered_bytes(&self) -> usize {
        self.bytes.capacity()
    }

    fn is_full(&self) -> bool {
        self.bytes.len() >= RUN_BYTES / 4
    }

    fn flush(&mut self) -> Result<Summary> {
        let (sink, plain) = (&self.sink, std::mem::take(&mut self.bytes));
        if plain.len() > MAX_BLOCK_BYTES {
            return Err(Error::limit("a block of an Avro file can hold 1 GiB"));
        }
        let summary = std::mem::replace(&mut self.summary, Summary::new(sink.fields.len()));
        sink.file.append(|out| {
            let (codec, mut compressed) = (sink.layout.codec, Vec::new());
            codec.iter().try_for_each(|codec| codec.compress_block(&plain, &mut compressed))?;
            if codec == Some(Codec::Snappy) {
                compressed.extend(crc32fast::hash(&plain).to_be_bytes());
            }
            put_long(summary.rows as i64, out);
            let stored = if codec.is_some() { &compressed } else { &plain };
            out.reserve(stored.len() + 32);
            put_counted(stored, out);
            out.extend(sink.file.marker);
            Ok(())
        })?;
        Ok(summary)
    }
}
