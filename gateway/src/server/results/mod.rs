//! Results pass through a file. So memory does not grow with them, a slow reader holds no place in a queue, and a
//! statement that fails halfway gives an error and not half its rows.

mod export;

use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::Path;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::error::ArrowError;
use arrow::ipc::reader::{FileReader, FileReaderBuilder};
use arrow::ipc::writer::{FileWriter, StreamWriter};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use skep_functions::TimeZone;
use skep_schemas::api::Format;
use skep_schemas::settings::{ESCAPE_LINE_ENDS, HTTP_MAX_RESULT, PRINT_HEADER};
use skep_schemas::{Column, Error, ErrorKind, Result};

use crate::printing::rows;
use crate::session::Started;

/// As deep as a table's columns.
const MAX_DEPTH: usize = 32;
/// The most rows that are turned into text at a time.
const SLICE: u64 = 1024;

/// What is needed to read a result's file.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Shape {
    pub columns: Vec<Column>,
    /// The number of rows in each batch.
    pub batches: Vec<u64>,
    pub zone: TimeZone,
    pub header: bool,
    pub escape_line_ends: bool,
}

impl Shape {
    /// Before the columns are known.
    pub fn of(started: &Started) -> Self {
        Self {
            zone: started.zone,
            header: started.is_statement && started.settings.get(&PRINT_HEADER),
            escape_line_ends: started.settings.get(&ESCAPE_LINE_ENDS),
            ..Self::default()
        }
    }

    pub fn set_columns(&mut self, columns: &[Column]) -> Result<()> {
        if let Some(column) = columns.iter().find(|column| column.ty.depth() > MAX_DEPTH) {
            return Err(Error::limit(format!(
                "the type of {} nests deeper than the limit of {MAX_DEPTH}",
                column.name
            )));
        }
        self.columns = columns.iter().map(|column| Column::new(&column.name, column.ty.clone())).collect();
        Ok(())
    }
}

fn failed(cause: ArrowError) -> Error {
    Error::new(ErrorKind::Io, format!("cannot keep or read the result: {cause}"))
}

pub struct Spool {
    writer: FileWriter<BufWriter<File>>,
    room: u64,
}

impl Spool {
    pub fn create(path: &Path, columns: &[ArrayRef], room: u64) -> Result<Self> {
        let file = File::create(path).map_err(|cause| Error::io("create", path, cause))?;
        let fields: Vec<_> = columns.iter().map(|column| Field::new("", column.data_type().clone(), true)).collect();
        Ok(Self { writer: FileWriter::try_new_buffered(file, &Schema::new(fields)).map_err(failed)?, room })
    }

    pub fn write(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let columns = columns.iter().map(compact).collect::<Result<_, _>>().map_err(failed)?;
        let batch = RecordBatch::try_new(self.writer.schema().clone(), columns).map_err(failed)?;
        self.writer.write(&batch).map_err(failed)?;
        if self.writer.get_ref().get_ref().metadata().map_err(|cause| failed(cause.into()))?.len() > self.room {
            return Err(too_large(self.room));
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.writer.finish().map_err(failed)
    }
}

pub fn too_large(limit: u64) -> Error {
    Error::limit(format!("the result is larger than the limit of {} MiB", limit >> 20)).hint(format!(
        "ask for pages or for CSV, which can have {}, or write it to files with INSERT OVERWRITE DIRECTORY",
        HTTP_MAX_RESULT.key
    ))
}

/// A few strings can hold on to the buffers of a whole file, which would all be written.
fn compact(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    Ok(match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        DataType::List(_) | DataType::Struct(_) => {
            let data = array.to_data();
            let children = data.child_data().iter().map(|child| Ok(compact(&make_array(child.clone()))?.to_data()));
            let children = children.collect::<Result<_, ArrowError>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => array.clone(),
    })
}

/// Reads a range of a result's rows.
pub struct Cursor {
    pub shape: Shape,
    file: Option<FileReader<BufReader<File>>>,
    /// The batch that is being read, and how many of its rows have been.
    batch: Option<RecordBatch>,
    within: u64,
    /// The rows that have been passed in the whole result.
    pub position: u64,
    end: u64,
}

impl Cursor {
    pub fn open(path: &Path, shape: Shape, offset: u64, limit: u64) -> Result<Self> {
        let end = shape.batches.iter().sum::<u64>().min(offset.saturating_add(limit));
        let (mut index, mut within, mut file) = (0, offset, None);
        while let Some(rest) = shape.batches.get(index).and_then(|rows| within.checked_sub(*rows)) {
            (index, within) = (index + 1, rest);
        }
        if offset < end {
            let opened = File::open(path).map_err(|cause| match cause.kind() {
                std::io::ErrorKind::NotFound => Error::not_found("the result has expired, or its table was purged"),
                _ => Error::io("read", path, cause),
            })?;
            let reader = FileReaderBuilder::new().with_max_footer_fb_depth(4 * MAX_DEPTH).build(BufReader::new(opened));
            file.insert(reader.map_err(failed)?).set_index(index).map_err(failed)?;
        }
        Ok(Self { shape, file, batch: None, within, position: offset, end })
    }

    /// For rows that are in memory.
    pub fn over(shape: Shape, batch: RecordBatch) -> Self {
        Self { shape, file: None, end: batch.num_rows() as u64, batch: Some(batch), within: 0, position: 0 }
    }

    pub fn has_more(&self) -> bool {
        self.position < self.end
    }

    fn next(&mut self) -> Result<Option<RecordBatch>> {
        self.next_at_most(SLICE)
    }

    pub fn next_at_most(&mut self, most: u64) -> Result<Option<RecordBatch>> {
        if !self.has_more() {
            return Ok(None);
        }
        let batch = match self.batch.take() {
            Some(batch) => batch,
            None => self
                .file
                .as_mut()
                .and_then(Iterator::next)
                .ok_or_else(|| Error::internal("the result's file ends early"))?
                .map_err(failed)?,
        };
        let left = batch.num_rows() as u64 - self.within;
        let rows = left.min(self.end - self.position).min(SLICE).min(most);
        let slice = batch.slice(self.within as usize, rows as usize);
        self.position += rows;
        (self.batch, self.within) = if rows < left { (Some(batch), self.within + rows) } else { (None, 0) };
        Ok(Some(slice))
    }

    /// A JSON array of rows, which ends early once it is longer than `bytes`.
    pub fn page(&mut self, bytes: usize) -> Result<Box<RawValue>> {
        let mut out = b"[".to_vec();
        while out.len() <= bytes
            && let Some(batch) = self.next()?
        {
            rows::arrays(&batch, &self.shape, &mut out)?;
        }
        out.pop_if(|last| *last == b',');
        out.push(b']');
        let text = String::from_utf8(out).map_err(|cause| Error::internal(cause.to_string()))?;
        RawValue::from_string(text).map_err(|cause| Error::internal(cause.to_string()))
    }
}

/// A result as the chunks of a body.
pub struct Download {
    cursor: Cursor,
    format: Format,
    arrow: Option<StreamWriter<Vec<u8>>>,
    out: Vec<u8>,
}

impl Download {
    pub fn new(cursor: Cursor, format: Format) -> Result<Self> {
        let (mut out, mut arrow) = (Vec::new(), None);
        match format {
            Format::Arrow => {
                arrow = Some(StreamWriter::try_new(Vec::new(), &*export::schema(&cursor.shape)?).map_err(failed)?)
            }
            _ => rows::heading(format, &cursor.shape, &mut out),
        }
        Ok(Self { cursor, format, arrow, out })
    }

    /// Empty at the end.
    pub fn chunk(&mut self) -> Result<Vec<u8>> {
        while self.out.len() < 256 << 10 {
            let (batch, shape) = (self.cursor.next()?, &self.cursor.shape);
            match (batch, &mut self.arrow) {
                (Some(batch), Some(arrow)) => {
                    arrow.write(&export::batch(&batch, shape)?).map_err(failed)?;
                    self.out.append(arrow.get_mut());
                }
                (Some(batch), None) => rows::lines(self.format, &batch, shape, &mut self.out)?,
                (None, _) => {
                    self.out
                        .extend(self.arrow.take().map_or(Ok(Vec::new()), StreamWriter::into_inner).map_err(failed)?);
                    break;
                }
            }
        }
        Ok(std::mem::take(&mut self.out))
    }
}
