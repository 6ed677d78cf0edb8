//! SequenceFile: records of a key, which Hive ignores, and a value, which is a row. Values are stored plain, compressed
//! one by one, or compressed in blocks.

use std::io;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use skep_schemas::{Error, Result};

use super::{ESCAPE, Header, has_record, lazy_binary, put_counted, read_length};
use crate::arrays::Cell;
use crate::classes::simple_name;
use crate::layout::Format;
use crate::split::{Offsets, Projection, internal};
use crate::statistics::Summary;
use crate::synced::{RUN_BYTES, Reader, SPLIT_BYTES, Writer};
use crate::text::Text;
use crate::wire::{Input, MAX_BLOCK_BYTES, corrupt, cut_short, length, put_vlong};
use crate::writer::{Appender, Encoder, Sink};
use crate::{BATCH_ROWS, Batches, Checked, ColumnRange, DataFile, Layout, Split, Strays};

const NAME: &str = "SequenceFile";
const TEXT: &str = "org.apache.hadoop.io.Text";
const BYTES: &str = "org.apache.hadoop.io.BytesWritable";

/// A `BytesWritable` of no bytes.
const KEY: [u8; 4] = [0; 4];

#[derive(Clone)]
pub(crate) struct SequenceFile {
    layout: Arc<Layout>,
    /// None for LazyBinarySerDe.
    text: Option<Text>,
}

/// Rows' bytes, each followed by a line end, so that rows of text are mostly read just as lines are.
#[derive(Default)]
struct Rows {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Rows {
    fn cells(&self) -> impl Iterator<Item = Cell> {
        let starts = std::iter::once(0).chain(self.ends.iter().map(|end| end + 1));
        starts.zip(&self.ends).map(|(start, end)| Cell { start: start as u32, end: *end as u32 })
    }

    #[inline]
    fn push(&mut self, mut value: &[u8], is_text: bool) -> io::Result<()> {
        let claimed = if is_text { value.vlong()? } else { value.int()?.into() };
        if claimed != value.len() as i64 || self.bytes.len() + value.len() > MAX_BLOCK_BYTES {
            return Err(cut_short());
        }
        self.bytes.extend_from_slice(value);
        self.ends.push(self.bytes.len());
        self.bytes.push(b'\n');
        Ok(())
    }
}

struct Records {
    reader: Reader,
    header: Header,
    is_text: bool,
}

impl Records {
    fn open(split: &Split) -> Result<Self> {
        let mut reader = Reader::new(split.file.open()?);
        let opened = Header::read(&mut reader, split, RUN_BYTES).and_then(|header| match &header.classes {
            Some([_, class]) if class == TEXT || class == BYTES => Ok(Self { reader, is_text: class == TEXT, header }),
            Some([_, class]) => Err(corrupt(format!("its values are of the class {class}, not Text or BytesWritable"))),
            None => Err(corrupt("it is an RCFile")),
        });
        opened.map_err(|cause| split.file.failure(NAME, cause))
    }

    /// Adds the rows of the next record or block, and gives where that starts.
    #[inline]
    fn advance(&mut self, rows: &mut Rows) -> io::Result<Option<u64>> {
        let Self { reader, header, is_text } = self;
        if !has_record(reader, header.in_blocks)? {
            return Ok(None);
        }
        let (start, mut plain) = (reader.position(), Vec::new());
        let Some(codec) = header.codec.filter(|_| header.in_blocks) else {
            let (whole, key) = (reader.length()?, reader.length()?);
            let value = reader.bytes(whole)?.get(key..).ok_or_else(cut_short)?;
            header.codec.iter().try_for_each(|codec| codec.decompress_all(value, MAX_BLOCK_BYTES, &mut plain))?;
            return rows.push(if header.codec.is_some() { &plain } else { value }, *is_text).map(|()| Some(start));
        };
        // The lengths of the keys, the keys, the lengths of the values, and the values.
        let (count, mut lengths) = (read_length(reader)?, Vec::new());
        for out in [None, None, Some(&mut lengths), Some(&mut plain)] {
            let size = read_length(reader)?;
            let compressed = reader.bytes(size)?;
            out.into_iter().try_for_each(|out| codec.decompress_all(compressed, MAX_BLOCK_BYTES, out))?;
        }
        let (mut lengths, mut values) = (&lengths[..], &plain[..]);
        (0..count).try_for_each(|_| rows.push(values.front(length(lengths.vlong()?)?)?, *is_text))?;
        if values.is_empty() { Ok(Some(start)) } else { Err(corrupt("a block holds more rows than it says")) }
    }
}

impl SequenceFile {
    pub fn new(layout: &Layout) -> Result<Self> {
        let is_binary = simple_name(&layout.serde) == "LazyBinarySerDe";
        Ok(Self { layout: Arc::new(layout.clone()), text: (!is_binary).then(|| Text::new(layout)).transpose()? })
    }

    fn parse(&self, name: &str, rows: Rows, wanted: &Projection, strays: &Strays) -> io::Result<Vec<RecordBatch>> {
        if let Some(text) = &self.text {
            return text.parse_records(name, rows.bytes, &rows.ends, wanted, strays).map_err(io::Error::other);
        }
        let cells = Vec::from_iter(rows.cells());
        lazy_binary::parse_rows(&rows.bytes.into(), &cells, self.layout.columns(), wanted)
    }
}

impl Format for SequenceFile {
    fn split_size(&self, _: &DataFile) -> Option<u64> {
        Some(SPLIT_BYTES)
    }

    fn read(&self, split: &Split, columns: Projection, _: &[ColumnRange], strays: &Arc<Strays>) -> Result<Batches> {
        let (mut records, name) = (Records::open(split)?, split.file.name.clone());
        let (format, strays, room) = (self.clone(), strays.clone(), RUN_BYTES.min(split.file.size as usize) * 9 / 8);
        Ok(split.file.batches(NAME, move || {
            let mut rows = Rows { bytes: Vec::with_capacity(room), ends: Vec::new() };
            while rows.bytes.len() < RUN_BYTES && rows.ends.len() < BATCH_ROWS && records.advance(&mut rows)?.is_some()
            {
            }
            (!rows.ends.is_empty()).then(|| format.parse(&name, rows, &columns, &strays)).transpose()
        }))
    }

    fn row_offsets(&self, split: &Split) -> Result<Offsets> {
        let mut records = Records::open(split)?;
        let runs = std::iter::from_fn(move || {
            let mut rows = Rows::default();
            Some(std::iter::repeat_n(records.advance(&mut rows).ok()?? as i64, rows.ends.len()))
        });
        Ok(Box::new(runs.flatten()))
    }

    fn sink(&self, file: Appender) -> Result<Arc<dyn Sink>> {
        let (classes, codec) = ([BYTES, if self.text.is_some() { TEXT } else { BYTES }], self.layout.codec);
        let header = Header {
            classes: Some(classes.map(str::to_owned)),
            codec,
            in_blocks: codec.is_some(),
            metadata: Vec::new(),
        };
        Ok(Arc::new(SequenceSink { format: self.clone(), file: Writer::new(file, header.encode())? }))
    }

    fn check(&self, file: &DataFile, _: &Path) -> Result<Checked> {
        self.layout.checked(file, || Ok(Vec::new()))
    }
}

struct SequenceSink {
    format: SequenceFile,
    file: Writer,
}

impl Sink for SequenceSink {
    fn encoder(self: Arc<Self>) -> Box<dyn Encoder> {
        Box::new(Block { summary: Summary::new(self.format.layout.columns().len()), sink: self, rows: Rows::default() })
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }
}

struct Block {
    sink: Arc<SequenceSink>,
    rows: Rows,
    summary: Summary,
}

impl Block {
    fn encode(&self, out: &mut Vec<u8>) -> io::Result<()> {
        let (SequenceFile { layout, text }, count) = (&self.sink.format, self.rows.ends.len());
        let rows = self.rows.cells().filter_map(|cell| cell.text(&self.rows.bytes));
        // Gives the length of what it appends.
        let put_value = |row: &[u8], out: &mut Vec<u8>| {
            let start = out.len();
            if text.is_some() {
                put_vlong(row.len() as i64, out)
            } else {
                out.extend((row.len() as u32).to_be_bytes())
            }
            out.extend_from_slice(row);
            out.len() - start
        };
        out.extend(ESCAPE.iter().chain(&self.sink.file.marker));
        let Some(codec) = layout.codec else {
            out.reserve(self.rows.bytes.len() + 16 * count);
            for row in rows {
                let start = out.len();
                out.extend([[0; 4], (KEY.len() as u32).to_be_bytes(), KEY].as_flattened());
                let whole = (KEY.len() + put_value(row, out)) as u32;
                out[start..start + 4].copy_from_slice(&whole.to_be_bytes());
            }
            return Ok(());
        };
        let (mut lengths, mut values) = (Vec::new(), Vec::with_capacity(self.rows.bytes.len() + 4 * count));
        rows.for_each(|row| put_vlong(put_value(row, &mut values) as i64, &mut lengths));
        put_vlong(count as i64, out);
        let parts = [vec![KEY.len() as u8; count], KEY.repeat(count), lengths, values];
        parts.iter().try_for_each(|part| codec.compress_whole(part).map(|part| put_counted(&part, out)))
    }
}

impl Encoder for Block {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let (SequenceFile { layout, text }, Rows { bytes, ends }) = (&self.sink.format, &mut self.rows);
        if let Some(text) = text {
            return text.write_records(batch, bytes, ends);
        }
        self.summary.add(batch);
        lazy_binary::write_rows(batch, layout.columns(), bytes, |end| ends.push(end));
        Ok(())
    }

    fn buffered_bytes(&self) -> usize {
        self.rows.bytes.capacity() + size_of_val(&self.rows.ends[..])
    }

    fn is_full(&self) -> bool {
        self.rows.bytes.len() >= RUN_BYTES
    }

    fn flush(&mut self) -> Result<Summary> {
        if self.rows.bytes.len() > MAX_BLOCK_BYTES {
            return Err(Error::limit("a block of a SequenceFile can hold 1 GiB"));
        }
        self.sink.file.append(|out| self.encode(out))?;
        let (format, rows) = (&self.sink.format, std::mem::take(&mut self.rows));
        let mut summary = std::mem::replace(&mut self.summary, Summary::new(format.layout.columns().len()));
        // A value that holds a delimiter reads back as something else.
        if format.text.is_some() {
            let all = Projection::all(format.layout.columns());
            let batches = format.parse("a file being written", rows, &all, &Strays::default()).map_err(internal)?;
            batches.iter().for_each(|batch| summary.add(batch));
        }
        Ok(summary)
    }
}
