//! Going through the chosen row groups of a file. Each column is read by [`Flat`] if it can be, or else by the library.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array, new_null_array};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::column::page::PageReader;
use parquet::errors::{ParquetError, Result as ParquetResult};
use skep_functions::{TimeZone, arrow_type};
use skep_schemas::{Column, Error, Result};

use super::cache::{self, Identity};
use super::convert::convert;
use super::flat::{Convert, Flat, Pages, is_simple};
use super::pages::Chosen;
use super::plain::Shape;
use super::read::{Source, guarded};
use crate::BATCH_ROWS;
use crate::cursor::{Cursor, of_rows};

pub(super) struct File {
    pub name: String,
    pub source: Arc<Source>,
    pub metadata: ArrowReaderMetadata,
    pub zone: Option<TimeZone>,
    /// Set if its columns may be cached, with how far the cache may grow for that.
    pub cached: Option<(Identity, u64)>,
    /// The leaves of each of its columns.
    pub leaves: Vec<std::ops::Range<usize>>,
}

enum Reader {
    Flat(Box<Flat>),
    /// With the batch's values, and the row after them.
    Library(ParquetRecordBatchReader, Option<ArrayRef>, usize),
}

pub(super) struct Groups {
    file: File,
    /// Each wanted column, its place in the file, and its reader in the present row group once that is needed.
    columns: Vec<(Column, Option<usize>, Option<Reader>)>,
    groups: std::vec::IntoIter<usize>,
    group: usize,
    group_rows: usize,
    /// The batch, within its row group.
    start: usize,
    rows: usize,
}

impl File {
    fn chosen(&self, group: usize) -> Chosen {
        Chosen { source: self.source.clone(), metadata: self.metadata.metadata().clone(), groups: vec![group] }
    }

    fn reader(&self, group: usize, root: usize) -> ParquetResult<Reader> {
        let (schema, leaf, chosen) = (self.metadata.parquet_schema(), self.leaves[root].start, self.chosen(group));
        let is_flat = self.leaves[root].len() == 1
            && schema.column(leaf).max_rep_level() == 0
            && schema.column(leaf).max_def_level() <= 1;
        let shape =
            is_flat.then(|| Shape::of(&schema.column(leaf), self.metadata.schema().field(root).data_type())).flatten();
        let Some(shape) = shape.filter(|_| is_simple(self.metadata.metadata().row_group(group).column(leaf))) else {
            let levels = parquet_to_arrow_field_levels(
                schema,
                ProjectionMask::roots(schema, [root]),
                Some(self.metadata.schema().fields()),
            )?;
            let rows = BATCH_ROWS.min(chosen.num_rows()).max(1);
            return Ok(Reader::Library(
                ParquetRecordBatchReader::try_new_with_row_groups(&levels, &chosen, rows, None)?,
                None,
                0,
            ));
        };
        let stored = || -> ParquetResult<Box<dyn PageReader>> {
            chosen.column_chunks(leaf)?.next().ok_or_else(super::runs::cut_short)?
        };
        let kept =
            self.cached.clone().map(|(file, room)| cache::pages((file, group, leaf), room, || stored()?.collect()));
        let pages =
            kept.transpose()?.flatten().map_or_else(|| stored().map(Pages::Stored), |kept| Ok(Pages::Kept(kept, 0)))?;
        Ok(Reader::Flat(Box::new(Flat::new(pages, shape, schema.column(leaf).max_def_level() == 1))))
    }
}

impl Groups {
    pub fn new(file: File, columns: Vec<(Column, Option<usize>)>, groups: Vec<usize>) -> Self {
        let columns = columns.into_iter().map(|(column, root)| (column, root, None)).collect();
        Self { file, columns, groups: groups.into_iter(), group: 0, group_rows: 0, start: 0, rows: 0 }
    }

    /// Brings a column's reader to the batch, and runs `work` on it. None if the file lacks the column.
    fn with<T>(
        &mut self,
        position: usize,
        work: impl FnOnce(&mut Reader, &Convert) -> ParquetResult<T>,
    ) -> Result<Option<T>> {
        let (group, start, rows, failure) = (self.group, self.start, self.rows, std::cell::Cell::new(None));
        let (file, (column, root, reader)) = (&self.file, &mut self.columns[position]);
        let Some(root) = *root else { return Ok(None) };
        let converted = |array: &ArrayRef| {
            convert(array, &column.ty, file.zone.as_ref()).map_err(|error| {
                let message = format!("cannot read the column {} of {}: {}", column.name, file.name, error.message);
                failure.set(Some(Error { message, ..error }));
                ParquetError::General(String::new())
            })
        };
        let done = guarded(&file.name, || {
            let reader = match reader {
                Some(reader) => reader,
                none => none.insert(file.reader(group, root)?),
            };
            match reader {
                Reader::Flat(flat) => flat.reach(start, rows)?,
                Reader::Library(batches, values, reached) => {
                    while *reached < start + rows {
                        let batch = batches.next().transpose()?.ok_or_else(super::runs::cut_short)?;
                        *reached += batch.num_rows();
                        *values = batch
                            .columns()
                            .first()
                            .cloned()
                            .filter(|values| (*reached, values.len()) == (start + rows, rows));
                    }
                }
            }
            work(reader, &converted)
        });
        done.map(Some).map_err(|error| failure.take().unwrap_or(error))
    }
}

impl Cursor for Groups {
    fn advance(&mut self) -> Result<Option<usize>> {
        self.start += self.rows;
        while self.start == self.group_rows {
            self.columns.iter_mut().for_each(|(.., reader)| *reader = None);
            let Some(group) = self.groups.next() else {
                self.rows = 0;
                return Ok(None);
            };
            let stored = self.file.metadata.metadata().row_group(group);
            // With no column to read, nothing else would show the count to be wrong.
            let is_flat =
                |chunk: &&parquet::file::metadata::ColumnChunkMetaData| chunk.column_descr().max_rep_level() == 0;
            let agrees = stored.columns().iter().filter(is_flat).all(|chunk| chunk.num_values() == stored.num_rows());
            let rows = usize::try_from(stored.num_rows()).ok().filter(|_| agrees);
            let rows =
                guarded(&self.file.name, || rows.ok_or("its footer disagrees with itself on how many rows it has"))?;
            (self.group, self.group_rows, self.start) = (group, rows, 0);
        }
        self.rows = BATCH_ROWS.min(self.group_rows - self.start);
        Ok(Some(self.rows))
    }

    fn column(&mut self, position: usize, rows: Option<&UInt32Array>) -> Result<ArrayRef> {
        let read = self.with(position, |reader, convert| match reader {
            Reader::Flat(flat) => flat.column(rows, convert),
            Reader::Library(_, values, _) => {
                let values = values.as_ref().ok_or_else(super::runs::cut_short)?;
                convert(&of_rows(values, rows).map_err(|error| ParquetError::General(error.message))?)
            }
        })?;
        let missing =
            || new_null_array(&arrow_type(&self.columns[position].0.ty), rows.map_or(self.rows, UInt32Array::len));
        Ok(read.unwrap_or_else(missing))
    }

    fn coded(&mut self, position: usize, rows: Option<&UInt32Array>) -> Result<Option<(ArrayRef, UInt32Array)>> {
        let coded = |reader: &mut Reader, convert: &Convert| {
            if let Reader::Flat(flat) = reader { flat.coded(rows, convert) } else { Ok(None) }
        };
        self.with(position, coded).map(Option::flatten)
    }
}
