//! Writing rows as lines.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, Int8Array, ListArray, RecordBatch};
use arrow::datatypes::Int8Type;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use skep_functions::text::Printer;
use skep_schemas::{Error, HiveType, Result};

use super::Text;
use super::dialect::Dialect;
use super::lines::Blocks;
use super::separated::Separated;
use super::serdes::{Serde, csv, json};
use crate::codec::Joiner;
use crate::split::Projection;
use crate::statistics::Summary;
use crate::writer::{Appender, Encoder, Sink};
use crate::{DataFile, Source};

const CHUNK_BYTES: usize = 1 << 20;

pub struct TextSink {
    text: Text,
    file: Joiner,
}

impl TextSink {
    pub fn new(text: Text, file: Appender) -> Result<Self> {
        if text.row_end().is_some_and(|end| end != "\n") {
            return Err(Error::invalid("a table with textinputformat.record.delimiter can only be read")
                .hint("LOAD files into it"));
        }
        // Every reader skips the table's header and footer lines, and would lose rows if the file had none.
        let names: Vec<&[u8]> = text.layout.columns().iter().map(|column| column.name.as_bytes()).collect();
        let mut header = names.join(text.serde.delimiter(&text.dialect).as_slice());
        header.push(b'\n');
        let header = (0..text.header).flat_map(|line| if line == 0 { &header[..] } else { b"\n" }).copied().collect();
        let sink = Self { file: Joiner::new(text.layout.codec, file)?, text };
        if sink.text.header > 0 {
            sink.file.append(&sink.text.encoding.encode(header))?;
        }
        Ok(sink)
    }
}

impl Sink for TextSink {
    fn encoder(self: Arc<Self>) -> Box<dyn Encoder> {
        let summary = self.text.may_be_faithful().then(|| Summary::new(self.text.layout.columns().len()));
        Box::new(TextEncoder { sink: self, lines: Vec::new(), summary })
    }

    fn finish(&self) -> Result<()> {
        if self.text.footer > 0 {
            self.file.append(&vec![b'\n'; self.text.footer])?;
        }
        self.file.finish()
    }
}

struct TextEncoder {
    sink: Arc<TextSink>,
    lines: Vec<u8>,
    /// That of their rows, until some lines have had to be read back.
    summary: Option<Summary>,
}

impl Encoder for TextEncoder {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.summary.iter_mut().for_each(|summary| summary.add(batch));
        self.sink.text.write_rows(batch, &mut self.lines)
    }

    fn buffered_bytes(&self) -> usize {
        self.lines.capacity()
    }

    fn is_full(&self) -> bool {
        self.lines.len() >= CHUNK_BYTES
    }

    fn flush(&mut self) -> Result<Summary> {
        let text = &self.sink.text;
        let lines = text.encoding.encode(std::mem::take(&mut self.lines));
        self.sink.file.append(&lines)?;
        if let Some(summary) = self.summary.take().filter(|summary| text.is_faithful(&lines, summary)) {
            self.summary = Some(Summary::new(summary.columns.len()));
            return Ok(summary);
        }
        // Statistics must describe what a reader will see.
        let (name, all) = ("a file being written", Projection::all(text.layout.columns()));
        let stream = Box::new(std::io::Cursor::new(lines));
        let batches = match text.row_end() {
            Some(end) => {
                let file = DataFile { path: Source::Local(name.into()), name: name.to_owned(), size: 0 };
                Separated::new(stream, end).batches(text, &file, all, Arc::default())
            }
            None => text.batches(Blocks::new(name, stream, false), all, Arc::default()),
        };
        let mut summary = Summary::new(text.layout.columns().len());
        for batch in batches {
            summary.add(&batch?);
        }
        Ok(summary)
    }
}

impl Text {
    pub fn write_rows(&self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        self.write_marked(batch, out, drop)
    }

    /// `mark` is told where each row's line end goes.
    pub(super) fn write_marked(
        &self,
        batch: &RecordBatch,
        out: &mut Vec<u8>,
        mut mark: impl FnMut(usize),
    ) -> Result<()> {
        let (columns, dialect) = (self.layout.columns(), &self.dialect);
        if let Serde::Json { keys, .. } = &self.serde {
            return json::write(batch, columns, keys, &dialect.zone, out, mark);
        }
        if let Serde::Binary = self.serde {
            let start = out.len();
            crate::hadoop::lazy_binary::write_rows(batch, columns, out, mark);
            if memchr::memchr2_iter(b'\n', b'\r', &out[start..]).count() > batch.num_rows() {
                let error =
                    Error::data("a row of LazyBinarySerDe holds the byte of a line end, and would be cut in two");
                return Err(error.hint("store the table as SEQUENCEFILE"));
            }
            return Ok(());
        }
        if let Serde::Regex(_) = self.serde {
            return Err(Error::invalid("a table with RegexSerDe can only be read").hint("LOAD files into it"));
        }
        let writers = batch.columns().iter().zip(columns).map(|(array, column)| Value::new(array, &column.ty, dialect));
        let (writers, delimiter) = (writers.collect::<Result<Vec<_>>>()?, self.serde.delimiter(dialect));
        for row in 0..batch.num_rows() {
            for (index, writer) in writers.iter().enumerate() {
                if index > 0 {
                    delimiter.iter().for_each(|byte| out.push(*byte));
                }
                match &self.serde {
                    Serde::Csv(_) if writer.array.is_null(row) => {}
                    Serde::Csv(quoting) => csv::quoted(quoting, out, |out| writer.write(row, 1, dialect, out)),
                    _ => writer.write(row, 1, dialect, out),
                }
            }
            mark(out.len());
            out.push(b'\n');
        }
        Ok(())
    }
}

/// Writes the values of one array.
pub(super) struct Value<'a> {
    array: &'a ArrayRef,
    shape: Shape<'a>,
}

enum Shape<'a> {
    Primitive(Printer<'a>),
    Binary(&'a BinaryViewArray),
    /// A map is a list of structs, whose key and value have a separator of their own just as a struct's fields do.
    List(&'a ListArray, Box<Value<'a>>),
    Struct(Vec<Value<'a>>),
    Union(&'a Int8Array, Vec<Value<'a>>),
}

impl<'a> Value<'a> {
    pub fn new(array: &'a ArrayRef, ty: &'a HiveType, dialect: &'a Dialect) -> Result<Self> {
        let members = |arrays: &'a [ArrayRef], types: Vec<&'a HiveType>| {
            arrays.iter().zip(types).map(|(array, ty)| Self::new(array, ty, dialect)).collect::<Result<Vec<_>>>()
        };
        let shape = match ty {
            HiveType::Binary => Shape::Binary(array.as_binary_view()),
            HiveType::Array(element) => {
                let list = array.as_list();
                Shape::List(list, Box::new(Self::new(list.values(), element, dialect)?))
            }
            HiveType::Map(key, value) => {
                let list = array.as_list();
                let shape = Shape::Struct(members(list.values().as_struct().columns(), vec![key, value])?);
                Shape::List(list, Box::new(Self { array: list.values(), shape }))
            }
            HiveType::Struct(fields) => {
                Shape::Struct(members(array.as_struct().columns(), fields.iter().map(|field| &field.ty).collect())?)
            }
            HiveType::Union(types) => {
                let arrays = array.as_struct().columns();
                Shape::Union(arrays[0].as_primitive::<Int8Type>(), members(&arrays[1..], types.iter().collect())?)
            }
            _ => Shape::Primitive(Printer::new(array, ty, &dialect.zone)?),
        };
        Ok(Self { array, shape })
    }

    pub fn write(&self, row: usize, level: usize, dialect: &Dialect, out: &mut Vec<u8>) {
        let separate = |index: usize, out: &mut Vec<u8>| out.extend((index > 0).then(|| dialect.separators[level]));
        match &self.shape {
            Shape::Primitive(printer) if printer.is_null(row) => out.extend(&dialect.null),
            Shape::Primitive(printer) => {
                let start = out.len();
                printer.write(row, out);
                if let Some(escape) = dialect.escape.filter(|_| self.array.as_string_view_opt().is_some()) {
                    escape_from(start, escape, dialect, out);
                }
            }
            _ if self.array.is_null(row) => out.extend(&dialect.null),
            Shape::Binary(values) if dialect.base64 => out.extend(BASE64_STANDARD.encode(values.value(row)).bytes()),
            Shape::Binary(values) => out.extend(values.value(row)),
            Shape::List(list, items) => {
                for (index, item) in (list.value_offsets()[row]..list.value_offsets()[row + 1]).enumerate() {
                    separate(index, out);
                    items.write(item as usize, level + 1, dialect, out);
                }
            }
            Shape::Struct(fields) => {
                for (index, field) in fields.iter().enumerate() {
                    separate(index, out);
                    field.write(row, level + 1, dialect, out);
                }
            }
            Shape::Union(tags, members) => {
                skep_functions::text::write_integer(tags.value(row), out);
                separate(1, out);
                if let Some(member) = members.get(tags.value(row) as usize) {
                    member.write(row, level + 1, dialect, out);
                }
            }
        }
    }
}

/// Escapes what `out` holds from `start` on.
fn escape_from(start: usize, escape: u8, dialect: &Dialect, out: &mut Vec<u8>) {
    let is_line_end = |byte: u8| dialect.escape_line_ends && matches!(byte, b'\n' | b'\r');
    let is_special = |byte: u8| byte == escape || dialect.separators.contains(&byte) || is_line_end(byte);
    let Some(first) = out[start..].iter().position(|byte| is_special(*byte)) else { return };
    for byte in out.split_off(start + first) {
        match byte {
            b'\n' if is_line_end(byte) => out.extend([escape, b'n']),
            b'\r' if is_line_end(byte) => out.extend([escape, b'r']),
            _ if is_special(byte) => out.extend([escape, byte]),
            _ => out.push(byte),
        }
    }
}
