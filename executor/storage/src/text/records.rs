//! Text that a container has already cut up: the rows of a SequenceFile, and the single values of an RCFile. Unlike
//! lines, they can hold line ends.

use arrow::array::{ArrayRef, RecordBatch};
use bytes::Bytes;
use memchr::memchr_iter;
use skep_schemas::{Column, HiveType, Result};

use super::columns::{ColumnParser, Misses};
use super::dialect::Dialect;
use super::fields::Fields;
use super::serdes::Serde;
use super::write::Value;
use super::{Text, holds_text};
use crate::Strays;
use crate::arrays::Cell;
use crate::split::Projection;

/// Passes each record through `convert`, and notes where it then ends.
fn each_record(block: &[u8], ends: &mut [usize], convert: impl Fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
    let (mut converted, mut start) = (Vec::with_capacity(block.len()), 0);
    for end in ends {
        converted.extend(convert(&block[std::mem::replace(&mut start, *end + 1)..*end]));
        *end = converted.len();
        converted.push(b'\n');
    }
    converted
}

impl Text {
    /// Each record is followed by a line end, at its place in `ends`.
    pub fn parse_records(
        &self,
        name: &str,
        mut block: Vec<u8>,
        ends: &[usize],
        projection: &Projection,
        strays: &Strays,
    ) -> Result<Vec<RecordBatch>> {
        let (mut fields, mut misses) = (Fields::default(), vec![Misses::default(); projection.columns.len()]);
        let batches = if memchr_iter(b'\n', &block).count() == ends.len() {
            self.parse(name, block.into(), projection, &mut fields, &mut misses)?
        } else {
            let (mut ends, is_json) = (ends.to_vec(), matches!(self.serde, Serde::Json { .. }));
            block = each_record(&block, &mut ends, |record| {
                let record = self.encoding.decode(Bytes::copy_from_slice(record));
                record.iter().map(|byte| if is_json && *byte == b'\n' { b' ' } else { *byte }).collect()
            });
            self.parse_decoded(name, block.into(), Some(&ends), projection, &mut fields, &mut misses)?
        };
        misses.iter().zip(&projection.columns).for_each(|(misses, (_, column))| misses.report(name, column, strays));
        Ok(batches)
    }

    pub fn write_records(&self, batch: &RecordBatch, out: &mut Vec<u8>, ends: &mut Vec<usize>) -> Result<()> {
        if self.encoding.is_utf8() {
            return self.write_marked(batch, out, |end| ends.push(end));
        }
        let (mut rows, mut own) = (Vec::new(), Vec::new());
        self.write_marked(batch, &mut rows, |end| own.push(end))?;
        let encoded = each_record(&rows, &mut own, |record| self.encoding.encode(record.to_vec()));
        ends.extend(own.iter().map(|end| out.len() + end));
        out.extend(encoded);
        Ok(())
    }
}

impl Dialect {
    /// The cells lie in order, with nothing between them.
    pub fn parse_values(
        &self,
        name: &str,
        block: &Bytes,
        cells: &[Cell],
        column: &Column,
        strays: &Strays,
    ) -> Result<ArrayRef> {
        let (start, end) = (cells.first().map_or(0, |cell| cell.start), cells.last().map_or(0, |cell| cell.end));
        let cells: Vec<Cell> =
            cells.iter().map(|cell| Cell { start: cell.start - start, end: cell.end - start }).collect();
        let (block, mut misses) = (block.slice(start as usize..end as usize), Misses::default());
        // Together they could be UTF-8 even if one ends within a character.
        let starts_whole = |cell: &Cell| block.get(cell.start as usize).is_none_or(|byte| byte & 0xC0 != 0x80);
        let wants_text = holds_text(&column.ty) && cells.iter().all(starts_whole);
        let array = ColumnParser::new(block, self, wants_text).parse(&cells, &column.ty, 1, &mut misses)?;
        misses.report(name, column, strays);
        Ok(array)
    }

    pub fn write_values(
        &self,
        array: &ArrayRef,
        ty: &HiveType,
        out: &mut Vec<u8>,
        ends: &mut Vec<usize>,
    ) -> Result<()> {
        let values = Value::new(array, ty, self)?;
        ends.extend((0..array.len()).map(|row| {
            values.write(row, 1, self, out);
            out.len()
        }));
        Ok(())
    }

    /// Whether every single value of the type is sure to read back as itself.
    pub fn keeps(&self, ty: &HiveType) -> bool {
        self.null == b"\\N" && (ty.is_numeric() || *ty == HiveType::Boolean)
    }
}
