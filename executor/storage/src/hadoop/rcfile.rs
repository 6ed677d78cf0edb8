//! RCFile: groups of rows, each a key with the length of every value, and then the values column by column.

use std::io;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use bytes::Bytes;
use skep_schemas::{Column, Error, HiveType, Result};

use super::{ESCAPE, Header, has_record, lazy_binary, put_counted};
use crate::arrays::Cell;
use crate::classes::simple_name;
use crate::codec::Codec;
use crate::layout::Format;
use crate::split::{Offsets, Projection, internal};
use crate::statistics::Summary;
use crate::synced::{Reader, SPLIT_BYTES, Writer};
use crate::text::Dialect;
use crate::wire::{Input, MAX_BLOCK_BYTES, corrupt, cut_short, length, put_vlong};
use crate::writer::{Appender, Encoder, Sink};
use crate::{BATCH_ROWS, Batches, Checked, ColumnRange, DataFile, Layout, Split, Strays};

const NAME: &str = "RCFile";
const TEXT_SERDE: &str = "ColumnarSerDe";
const BINARY_SERDE: &str = "LazyBinaryColumnarSerDe";
const COLUMN_COUNT: &str = "hive.io.rcfile.column.number";
const GROUP_BYTES: usize = 4 << 20;

/// Little, since a query passes over the columns that it does not want.
const READ_AHEAD: usize = 16 << 10;

/// In LazyBinaryColumnarSerDe no bytes mean NULL, so the empty STRING is this, which is not UTF-8.
const EMPTY_STRING: u8 = 0xBF;

#[derive(Clone)]
pub(crate) struct RcFile {
    layout: Arc<Layout>,
    /// That of ColumnarSerDe, whose values are text; none for LazyBinaryColumnarSerDe.
    dialect: Option<Dialect>,
}

/// One column of a group.
#[derive(Clone, Default)]
struct Values {
    bytes: Bytes,
    /// Those that are still to be read: a length, and after it the complement of how often it repeats, if it does.
    lengths: Bytes,
    /// The last length, how many more values have it, and where the next value starts.
    last: usize,
    repeats: usize,
    at: usize,
}

impl Values {
    fn next(&mut self, rows: usize, cells: &mut Vec<Cell>) -> io::Result<()> {
        let (mut lengths, mut last, mut repeats, mut at) = (&self.lengths[..], self.last, self.repeats, self.at);
        cells.clear();
        cells.resize(rows, Cell::MISSING);
        for cell in cells {
            if repeats == 0 {
                let number = lengths.vlong()?;
                (last, repeats) = if number < 0 { (last, !number as usize) } else { (number as usize, 1) };
            }
            if repeats == 0 || last > self.bytes.len() - at {
                return Err(cut_short());
            }
            *cell = Cell { start: at as u32, end: (at + last) as u32 };
            (at, repeats) = (at + last, repeats - 1);
        }
        (self.lengths, self.last, self.repeats, self.at) = (self.lengths.slice_ref(lengths), last, repeats, at);
        Ok(())
    }

    fn is_used_up(&self) -> bool {
        self.lengths.is_empty() && self.repeats == 0 && self.at == self.bytes.len()
    }
}

struct Groups {
    reader: Reader,
    codec: Option<Codec>,
    columns: usize,
}

#[derive(Default)]
struct Group {
    start: u64,
    rows: usize,
    /// For each wanted column; none if the file lacks it.
    columns: Vec<Option<Values>>,
}

impl Groups {
    fn open(split: &Split) -> Result<Self> {
        let mut reader = Reader::new(split.file.open()?);
        let opened = Header::read(&mut reader, split, READ_AHEAD).and_then(|header| {
            let count = header.metadata.iter().find(|(key, _)| key == COLUMN_COUNT);
            let columns = count.and_then(|(_, count)| count.parse().ok());
            Ok(Self { reader, codec: header.codec, columns: columns.ok_or_else(|| corrupt("it has no columns"))? })
        });
        opened.map_err(|cause| split.file.failure(NAME, cause))
    }

    fn plain_bytes(&mut self, stored: usize, plain: usize) -> io::Result<Bytes> {
        let mut bytes = self.reader.shared_bytes(stored)?;
        if let Some(codec) = self.codec.filter(|_| plain > 0) {
            let mut out = Vec::new();
            codec.decompress_all(&bytes, plain.min(MAX_BLOCK_BYTES), &mut out)?;
            bytes = out.into();
        } else if plain == 0 {
            bytes.clear();
        }
        if bytes.len() == plain && plain <= MAX_BLOCK_BYTES { Ok(bytes) } else { Err(cut_short()) }
    }

    fn next(&mut self, wanted: &[usize]) -> io::Result<Option<Group>> {
        if !has_record(&mut self.reader, true)? {
            return Ok(None);
        }
        let start = self.reader.position();
        let (whole, plain, stored) = (self.reader.length()?, self.reader.length()?, self.reader.length()?);
        let key = self.plain_bytes(stored, plain)?;
        let mut rest = &key[..];
        let (rows, mut columns, mut total) = (length(rest.vlong()?)?, vec![None; wanted.len()], plain);
        for column in 0..self.columns {
            let (stored, plain, lengths) = (length(rest.vlong()?)?, length(rest.vlong()?)?, length(rest.vlong()?)?);
            let lengths = key.slice_ref(rest.front(lengths)?);
            if wanted.contains(&column) {
                let values = Values { bytes: self.plain_bytes(stored, plain)?, lengths, ..Values::default() };
                let places = columns.iter_mut().zip(wanted).filter(|(_, wanted)| **wanted == column);
                places.for_each(|(place, _)| *place = Some(values.clone()));
            } else {
                self.reader.skip(stored)?;
            }
            total += stored;
        }
        let is_whole = total == whole && rest.is_empty() && rows <= i32::MAX as usize;
        if is_whole { Ok(Some(Group { start, rows, columns })) } else { Err(cut_short()) }
    }
}

impl RcFile {
    pub fn new(layout: &Layout) -> Result<Self> {
        let dialect = match simple_name(&layout.serde) {
            TEXT_SERDE => Some(Dialect::new(layout)?),
            BINARY_SERDE => None,
            other => {
                let error = Error::invalid(format!("an RCFile cannot hold the rows of {other}"));
                return Err(error.hint("use ColumnarSerDe or LazyBinaryColumnarSerDe"));
            }
        };
        Ok(Self { layout: Arc::new(layout.clone()), dialect })
    }

    fn parse(
        &self,
        name: &str,
        block: &Bytes,
        cells: &mut [Cell],
        column: &Column,
        strays: &Strays,
    ) -> io::Result<ArrayRef> {
        if let Some(dialect) = &self.dialect {
            return dialect.parse_values(name, block, cells, column, strays).map_err(io::Error::other);
        }
        for cell in cells.iter_mut() {
            match cell.end - cell.start {
                0 => *cell = Cell::MISSING,
                // Trino marks an empty VARCHAR so too.
                1 if column.ty.is_text() && block[cell.start as usize] == EMPTY_STRING => cell.end = cell.start,
                _ => {}
            }
        }
        lazy_binary::parse(block, cells, &column.ty).map_err(|cause| {
            let error = Error::data(format!(
                "{} does not hold {} as {BINARY_SERDE} writes it: {cause}",
                column.name, column.ty
            ));
            io::Error::other(
                error.hint(format!("declare the types that the file was written with, or try {TEXT_SERDE}")),
            )
        })
    }
}

impl Format for RcFile {
    fn split_size(&self, _: &DataFile) -> Option<u64> {
        Some(SPLIT_BYTES)
    }

    fn read(&self, split: &Split, wanted: Projection, _: &[ColumnRange], strays: &Arc<Strays>) -> Result<Batches> {
        let (mut groups, mut group, mut cells) = (Groups::open(split)?, Group::default(), Vec::new());
        let (format, strays, name) = (self.clone(), strays.clone(), split.file.name.clone());
        let indexes: Vec<usize> = wanted.columns.iter().map(|(index, _)| *index).collect();
        Ok(split.file.batches(NAME, move || {
            while group.rows == 0 {
                if !group.columns.iter().flatten().all(Values::is_used_up) {
                    return Err(corrupt("a group holds more rows than it says"));
                }
                let Some(next) = groups.next(&indexes)? else { return Ok(None) };
                group = next;
            }
            let rows = group.rows.div_ceil(group.rows.div_ceil(BATCH_ROWS));
            group.rows -= rows;
            let arrays = group.columns.iter_mut().zip(&wanted.columns).map(|(values, (_, column))| match values {
                Some(values) => {
                    values.next(rows, &mut cells)?;
                    format.parse(&name, &values.bytes, &mut cells, column, &strays)
                }
                None => Ok(arrow::array::new_null_array(&skep_functions::arrow_type(&column.ty), rows)),
            });
            Ok(Some(vec![wanted.batch(arrays.collect::<io::Result<_>>()?, rows).map_err(io::Error::other)?]))
        }))
    }

    fn row_offsets(&self, split: &Split) -> Result<Offsets> {
        let mut groups = Groups::open(split)?;
        let groups = std::iter::from_fn(move || groups.next(&[]).ok()?);
        Ok(Box::new(groups.flat_map(|group| std::iter::repeat_n(group.start as i64, group.rows))))
    }

    fn sink(&self, file: Appender) -> Result<Arc<dyn Sink>> {
        let metadata = vec![(COLUMN_COUNT.to_owned(), self.layout.columns().len().to_string())];
        let header = Header { codec: self.layout.codec, metadata, ..Header::default() };
        Ok(Arc::new(RcSink { format: self.clone(), file: Writer::new(file, header.encode())? }))
    }

    /// Nothing in a file says which SerDe wrote it, and installations of Hive differ in the one that RCFILE stands for.
    fn check(&self, file: &DataFile, cleaned: &Path) -> Result<Checked> {
        let own = self.layout.checked(file, || Ok(Vec::new()));
        let mut other = (*self.layout).clone();
        TEXT_SERDE.clone_into(&mut other.serde);
        if own.is_ok() || !other.checked(file, || Ok(Vec::new())).is_ok_and(|checked| checked.warnings.is_empty()) {
            return own;
        }
        let (copy, columns) = (self.layout.create(cleaned)?, Vec::from_iter(0..other.columns().len()));
        let mut part = copy.part();
        for split in other.splits(file)? {
            other.read(&split, &columns, &[], &Arc::default())?.try_for_each(|batch| part.write(&batch?))?;
        }
        part.flush()?;
        let warning = format!("{} holds the rows of {TEXT_SERDE}, and was converted to the table's SerDe", file.name);
        Ok(Checked { statistics: Some(copy.finish()?), warnings: vec![warning], cleaned: true })
    }
}

struct RcSink {
    format: RcFile,
    file: Writer,
}

impl Sink for RcSink {
    fn encoder(self: Arc<Self>) -> Box<dyn Encoder> {
        Box::new(OpenGroup { sink: self, columns: Vec::new(), summary: Summary::new(0) })
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }
}

struct OpenGroup {
    sink: Arc<RcSink>,
    /// The values and the lengths of each, from the first row on.
    columns: Vec<(Vec<u8>, Vec<u8>)>,
    summary: Summary,
}

fn put_binary(array: &ArrayRef, column: &Column, out: &mut Vec<u8>, ends: &mut Vec<usize>) -> Result<()> {
    let (write, nulls) = (lazy_binary::writer(array, &column.ty, false), array.logical_nulls());
    for row in 0..array.len() {
        let start = out.len();
        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
            write(row, out);
            match column.ty {
                HiveType::String if out.len() == start => out.push(EMPTY_STRING),
                HiveType::Binary if out.len() == start => {
                    let error =
                        Error::data(format!("LazyBinaryColumnarSerDe cannot hold an empty BINARY in {}", column.name));
                    return Err(error.hint("use ColumnarSerDe, or another format"));
                }
                _ => {}
            }
        }
        ends.push(out.len());
    }
    Ok(())
}

impl Encoder for OpenGroup {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let (format, mut ends, mut cells) = (&self.sink.format, Vec::new(), Vec::new());
        if self.columns.is_empty() {
            self.columns.resize(batch.num_columns(), Default::default());
            self.summary = Summary::new(batch.num_columns());
        }
        self.summary.rows += batch.num_rows() as u64;
        let columns = batch.columns().iter().zip(format.layout.columns()).zip(&mut self.summary.columns);
        for (((array, column), summary), (values, lengths)) in columns.zip(&mut self.columns) {
            let first = values.len();
            ends.clear();
            match &format.dialect {
                Some(dialect) => dialect.write_values(array, &column.ty, values, &mut ends)?,
                None => put_binary(array, column, values, &mut ends)?,
            }
            cells.clear();
            let starts = std::iter::once(&first).chain(&ends);
            cells.extend(
                starts.zip(&ends).map(|(start, end)| Cell { start: (start - first) as u32, end: (end - first) as u32 }),
            );
            for run in cells.chunk_by(|a, b| a.end - a.start == b.end - b.start) {
                put_vlong((run[0].end - run[0].start).into(), lengths);
                if run.len() > 1 {
                    put_vlong(!(run.len() as i64 - 1), lengths);
                }
            }
            // Text that spells NULL reads back as NULL, and so, as in Hive, does an empty VARCHAR in binary.
            let may_change = match &format.dialect {
                Some(dialect) => !dialect.keeps(&column.ty),
                None => matches!(column.ty, HiveType::Varchar(_)),
            };
            if may_change {
                let block = Bytes::copy_from_slice(&values[first..]);
                summary.add(&format.parse("", &block, &mut cells, column, &Strays::default()).map_err(internal)?);
            } else {
                summary.add(array);
            }
        }
        Ok(())
    }

    fn buffered_bytes(&self) -> usize {
        self.columns.iter().map(|(values, lengths)| values.len() + lengths.len()).sum()
    }

    fn is_full(&self) -> bool {
        self.buffered_bytes() >= GROUP_BYTES || self.summary.rows >= 1 << 20
    }

    fn flush(&mut self) -> Result<Summary> {
        if self.buffered_bytes() > MAX_BLOCK_BYTES {
            return Err(Error::limit("a group of an RCFile can hold 1 GiB"));
        }
        let (columns, summary) =
            (std::mem::take(&mut self.columns), std::mem::replace(&mut self.summary, Summary::new(0)));
        let compress = |plain: Vec<u8>| match self.sink.format.layout.codec {
            Some(codec) => codec.compress_whole(&plain),
            None => Ok(plain),
        };
        self.sink.file.append(|out| {
            let (mut key, mut stored) = (Vec::new(), Vec::new());
            put_vlong(summary.rows as i64, &mut key);
            for (values, lengths) in columns {
                let (plain, values) = (values.len(), compress(values)?);
                [values.len(), plain].into_iter().for_each(|size| put_vlong(size as i64, &mut key));
                put_counted(&lengths, &mut key);
                stored.push(values);
            }
            let (plain, key, values) = (key.len(), compress(key)?, stored.iter().map(Vec::len).sum::<usize>());
            out.reserve(32 + key.len() + values);
            out.extend(ESCAPE.iter().chain(&self.sink.file.marker));
            out.extend([plain + values, plain, key.len()].into_iter().flat_map(|size| (size as u32).to_be_bytes()));
            std::iter::once(key).chain(stored).for_each(|bytes| out.extend(bytes));
            Ok(())
        })?;
        Ok(summary)
    }
}
