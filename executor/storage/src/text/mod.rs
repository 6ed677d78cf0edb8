//! Text files: one row a line.
//!
//! Reading has three stages, each over a block of about a megabyte. `lines` cuts the stream into blocks of whole
//! lines. `fields` finds every delimiter of a block at once. `columns` then parses only the wanted columns, one at a
//! time; strings stay where they are, as views into the block.

mod check;
mod columns;
mod diagnosis;
mod dialect;
mod faithful;
mod fields;
mod lines;
mod records;
mod separated;
mod serdes;
mod write;

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use bytes::Bytes;
use skep_schemas::settings::RECORD_DELIMITER;
use skep_schemas::{Error, HiveType, Result};

use self::columns::{ColumnParser, Misses};
pub(crate) use self::dialect::Dialect;
use self::dialect::Encoding;
use self::fields::Fields;
use self::lines::Blocks;
use self::separated::Separated;
use self::serdes::Serde;
use crate::arrays::{Cell, portions};
use crate::codec::Codec;
use crate::hadoop::lazy_binary;
use crate::layout::Format;
use crate::split::{Offsets, Projection};
use crate::writer::{Appender, Sink};
use crate::{Batches, Checked, ColumnRange, DataFile, Layout, Split, Strays};

const SPLIT_BYTES: u64 = 16 << 20;

/// Every split reads the header to learn where it ends, so a file with a longer one is read whole.
const MAX_SPLIT_HEADER: usize = 100;

#[derive(Clone)]
pub(crate) struct Text {
    layout: Arc<Layout>,
    serde: Serde,
    dialect: Dialect,
    encoding: Encoding,
    header: usize,
    footer: usize,
}

impl Text {
    pub fn new(layout: &Layout) -> Result<Self> {
        let lines = |key: &str| {
            let value = layout.property(key).unwrap_or("0");
            value.trim().parse().map_err(|_| Error::invalid(format!("{key} takes a number of lines, not '{value}'")))
        };
        let serde = Serde::new(layout)?;
        Ok(Self {
            dialect: serde.dialect(layout)?,
            serde,
            encoding: Encoding::named(layout.property("serialization.encoding").unwrap_or("UTF-8"))?,
            header: lines("skip.header.line.count")?,
            footer: lines("skip.footer.line.count")?,
            layout: Arc::new(layout.clone()),
        })
    }

    /// What ends a row, unless any line end does.
    fn row_end(&self) -> Option<&str> {
        self.layout.property(RECORD_DELIMITER.key).filter(|delimiter| !delimiter.is_empty())
    }

    pub fn read_stream(&self, name: &str, stream: Box<dyn Read + Send>) -> Batches {
        let blocks = Blocks::new(name, stream, true).skipping(self.header, self.footer);
        self.batches(blocks, Projection::all(self.layout.columns()), Arc::default())
    }

    fn batches(&self, blocks: Blocks, projection: Projection, strays: Arc<Strays>) -> Batches {
        let (text, name, mut fields) = (self.clone(), blocks.name.clone(), Fields::default());
        Box::new(blocks.flat_map(move |block| {
            let mut misses = vec![Misses::default(); projection.columns.len()];
            let parsed = block.and_then(|block| text.parse(&name, block, &projection, &mut fields, &mut misses));
            misses
                .iter()
                .zip(&projection.columns)
                .for_each(|(misses, (_, column))| misses.report(&name, column, &strays));
            parsed.map_or_else(|error| vec![Err(error)], |batches| batches.into_iter().map(Ok).collect())
        }))
    }

    /// The rows of a block of lines. `fields` is left holding their fields.
    fn parse(
        &self,
        name: &str,
        block: Bytes,
        projection: &Projection,
        fields: &mut Fields,
        misses: &mut [Misses],
    ) -> Result<Vec<RecordBatch>> {
        if projection.columns.is_empty() {
            let rows = memchr::memchr_iter(b'\n', &block).count();
            return portions(rows).map(|rows| projection.batch(Vec::new(), rows.len())).collect();
        }
        self.parse_decoded(name, self.encoding.decode(block), None, projection, fields, misses)
    }

    /// `ends` are those of the rows, if not every line end is one.
    fn parse_decoded(
        &self,
        name: &str,
        block: Bytes,
        ends: Option<&[usize]>,
        projection: &Projection,
        fields: &mut Fields,
        misses: &mut [Misses],
    ) -> Result<Vec<RecordBatch>> {
        if let Serde::Json { keys, lenient } = &self.serde {
            return serdes::json::parse(name, block, projection, &self.dialect, (keys, *lenient), misses);
        }
        if let Serde::Binary = self.serde {
            let rows = fields::lines(&block, ends).map(|line| Cell::of(&block[line], &block));
            let batches = lazy_binary::parse_rows(&block, &Vec::from_iter(rows), self.layout.columns(), projection);
            return batches.map_err(|cause| in_file(name, Error::data(cause.to_string())));
        }
        let block = self.serde.split(block, ends, &self.dialect, fields).map_err(|error| in_file(name, error))?;
        let wants_text = projection.columns.iter().any(|(_, column)| holds_text(&column.ty));
        let last = self.layout.columns().len() - 1;
        let mut cells = Vec::new();
        let batch = |rows: std::ops::Range<usize>| {
            let bytes = fields.extent(rows.clone());
            let parser = ColumnParser::new(block.slice(bytes.clone()), &self.dialect, wants_text);
            let arrays = projection.columns.iter().zip(misses.iter_mut()).map(|((index, column), misses)| {
                let takes_rest = self.dialect.last_takes_rest && *index == last;
                fields.column(rows.clone(), *index, takes_rest, &mut cells);
                let known = misses.count;
                let array = parser.parse(&cells, &column.ty, 1, misses);
                misses.position += if known == 0 && misses.count > 0 { rows.start } else { 0 };
                array
            });
            projection.batch(arrays.collect::<Result<Vec<ArrayRef>>>()?, rows.len())
        };
        portions(fields.rows()).map(batch).collect()
    }
}

fn holds_text(ty: &HiveType) -> bool {
    ty.is_text() || !ty.is_primitive()
}

fn in_file(name: &str, error: Error) -> Error {
    Error { message: format!("cannot read {name}: {}", error.message), ..error }
}

impl Format for Text {
    fn split_size(&self, file: &DataFile) -> Option<u64> {
        let plain = Codec::of_file(&file.name).is_none() && self.row_end().is_none();
        (plain && self.footer == 0 && self.header <= MAX_SPLIT_HEADER).then_some(SPLIT_BYTES)
    }

    fn read(&self, split: &Split, columns: Projection, _: &[ColumnRange], strays: &Arc<Strays>) -> Result<Batches> {
        Ok(match self.row_end() {
            Some(end) => Separated::open(self, &split.file, end)?.batches(self, &split.file, columns, strays.clone()),
            None => self.batches(Blocks::open(split, self.header, self.footer)?, columns, strays.clone()),
        })
    }

    fn row_offsets(&self, split: &Split) -> Result<Offsets> {
        match self.row_end() {
            Some(end) => Separated::open(self, &split.file, end).map(Separated::offsets),
            None => lines::offsets(split, self.header),
        }
    }

    fn sink(&self, file: Appender) -> Result<Arc<dyn Sink>> {
        Ok(Arc::new(write::TextSink::new(self.clone(), file)?))
    }

    fn check(&self, file: &DataFile, cleaned: &Path) -> Result<Checked> {
        match (&self.serde, self.row_end()) {
            (Serde::Binary, _) | (_, Some(_)) => self.layout.checked(file, || Ok(Vec::new())),
            _ => check::check(self, file, cleaned),
        }
    }
}
