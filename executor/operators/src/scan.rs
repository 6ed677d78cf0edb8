//! Reads a table's files, and adds what is not in them: partition values and virtual columns.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{ArrayRef, Int64Array, RecordBatch, UInt32Array};
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::error::Result;

use serde::{Deserialize, Serialize};
use skep_functions::{TimeZone, arrow_type, cast_array, text_to_scalar};
use skep_schemas::partition::DEFAULT_PARTITION;
use skep_schemas::statistics::Bound;
use skep_schemas::{HiveType, PartitionName};
use skep_storage::{ColumnRange, Cursor, Layout, Split};

use crate::batches::Batches;
use crate::join::KeyFilter;
use crate::outlet::{pause, produced};
use crate::sieve::{Columns, Sieve};
use crate::task::Task;
use crate::{Condition, Execution, IntoEngine, batch};

const FILES_AHEAD: usize = 16;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Scan {
    pub table: String,
    pub columns: Arc<Vec<(Source, HiveType)>>,
    /// For each partition of the plan, what it reads, in order.
    pub tasks: Arc<Vec<Vec<Piece>>>,
    /// How many pieces come before these, in the tasks of other executors.
    pub pieces_before: usize,
    /// Whether each task instead takes the next piece that none has, which keeps all cores busy to the end.
    pub in_any_order: bool,
    pub zone: TimeZone,
    /// What rows must meet: conditions that may be tested in any order, and then those that are tested as written.
    pub free: Vec<Condition>,
    pub ordered: Vec<Condition>,
    /// Columns, each with the id of a join's filter. If that is there when the scan starts, rows that fail it may go.
    pub filters: Vec<(usize, usize)>,
    /// The columns that it gives.
    pub output: Vec<usize>,
    pub is_cached: bool,
    /// How many files the planner found that it need not read.
    pub files_skipped: usize,
}

/// Where a column's values come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    /// The column at this position in the files; NULL in those that were written before it was added.
    Stored(usize),
    PartitionKey(usize),
    FileName,
    /// Where the row's line or row group starts in its file.
    Offset,
    /// A number that no other row of the scan has.
    RowId,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Piece {
    pub split: Split,
    pub layout: Arc<Layout>,
    pub partition: Arc<PartitionName>,
    pub ranges: Arc<Vec<ColumnRange>>,
}

enum Filler {
    Read { position: usize, conversion: Option<(HiveType, HiveType)> },
    Constant { value: ScalarValue, repeated: ArrayRef },
    Count { first: i64 },
}

/// The value of a partition key. As in Hive, that of the default partition is NULL unless the key is a STRING.
pub fn key_value(text: &str, ty: &HiveType) -> skep_schemas::Result<ScalarValue> {
    if text == DEFAULT_PARTITION && *ty != HiveType::String {
        return crate::IntoSkep::skep(ScalarValue::try_new_null(&arrow_type(ty)));
    }
    text_to_scalar(text, ty)
}

impl Scan {
    fn first_piece(&self, task: usize) -> usize {
        self.pieces_before + self.tasks[..task].iter().map(Vec::len).sum::<usize>()
    }

    /// One of its tasks, for an executor that reaches remote files as it would those of `home`.
    pub(crate) fn only(&self, task: usize, home: &Path) -> Self {
        let mut pieces = self.tasks[task].clone();
        for piece in &mut pieces {
            if let skep_storage::Source::Remote(file) = &mut piece.split.file.path {
                Arc::make_mut(file).home = home.to_owned();
            }
        }
        let pieces_before = self.first_piece(task);
        Self { tasks: Arc::new(vec![pieces]), pieces_before, in_any_order: false, ..self.clone() }
    }

    pub fn bytes(&self) -> u64 {
        self.tasks.iter().flatten().map(|piece| piece.split.end - piece.split.start).sum()
    }

    pub(crate) fn start(&self, schema: SchemaRef, task: Task) -> Result<Batches> {
        let (scan, execution) = (self.clone(), task.execution.clone());
        let cache = if scan.is_cached { task.among(1).allowance().most as u64 } else { 0 };
        let (own, taken): (_, Arc<AtomicUsize>) = match self.in_any_order {
            true => (0..task.count, execution.common(self, task.count, || Ok(Arc::default()))?),
            false => (task.number..task.number + 1, Arc::default()),
        };
        Ok(produced(move |out| async move {
            let filters = Vec::from_iter(
                scan.filters.iter().filter_map(|(column, id)| Some((*column, execution.builds.filter(*id)?))),
            );
            let (mut sieve, mut pieces, mut skipped) = (Sieve::new(&scan.free, &scan.ordered), Vec::new(), Vec::new());
            filters.iter().for_each(|(column, filter)| sieve.add(*column, filter.clone()));
            let first = scan.first_piece(own.start);
            for (number, piece) in (first..).zip(scan.tasks[own].iter().flatten()) {
                match scan.may_match(piece, &filters)? {
                    true => pieces.push((number, piece)),
                    false => skipped.push(&piece.split),
                }
            }
            let mut index = taken.fetch_add(1, Ordering::Relaxed);
            for split in skipped.into_iter().filter(|_| index == 0) {
                task.gauge.skipped_files.fetch_add(usize::from(split.start == 0), Ordering::Relaxed);
                task.gauge.scanned_bytes.fetch_add(split.end - split.start, Ordering::Relaxed);
            }
            while let Some((number, piece)) = pieces.get(index) {
                // The round trips for the next remote files are made while this one is read.
                let ahead =
                    pieces.iter().take(index + FILES_AHEAD + 1).skip(if index == 0 { 1 } else { index + FILES_AHEAD });
                ahead.for_each(|(_, next)| next.split.file.path.warm());
                let mut reading = scan.open(piece, *number, &filters, &execution, cache)?;
                while let Some(length) = reading.advance()? {
                    let rows = sieve.sift(&mut reading, length)?;
                    let count = rows.as_ref().map_or(length, UInt32Array::len);
                    let columns =
                        scan.output.iter().filter(|_| count > 0).map(|index| reading.column(*index, rows.as_ref()));
                    let columns = columns.collect::<Result<_>>()?;
                    out.send(if count > 0 {
                        batch(&schema, columns, count)?
                    } else {
                        RecordBatch::new_empty(schema.clone())
                    })
                    .await?;
                }
                task.gauge.scanned_bytes.fetch_add(piece.split.end - piece.split.start, Ordering::Relaxed);
                pause().await;
                index = taken.fetch_add(1, Ordering::Relaxed);
            }
            Ok(())
        }))
    }

    /// Whether the piece's partition has keys that the joins above want.
    fn may_match(&self, piece: &Piece, filters: &[(usize, Arc<KeyFilter>)]) -> Result<bool> {
        for (column, filter) in filters {
            if let (Source::PartitionKey(index), ty) = &self.columns[*column]
                && !filter.passes(&key_value(&piece.partition.0[*index], ty).engine()?.to_array()?)?.value(0)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn open(
        &self,
        piece: &Piece,
        number: usize,
        filters: &[(usize, Arc<KeyFilter>)],
        execution: &Execution,
        cache: u64,
    ) -> Result<Reading> {
        let (mut projection, mut fillers) = (Vec::new(), Vec::new());
        let stored = piece.layout.columns();
        for (source, ty) in self.columns.iter() {
            let value = match *source {
                Source::Stored(index) if index < stored.len() => {
                    let conversion = (stored[index].ty != *ty).then(|| (stored[index].ty.clone(), ty.clone()));
                    fillers.push(Filler::Read { position: projection.len(), conversion });
                    projection.push(index);
                    continue;
                }
                Source::Offset => {
                    fillers.push(Filler::Read { position: projection.len(), conversion: None });
                    projection.push(skep_storage::ROW_OFFSET);
                    continue;
                }
                Source::RowId => {
                    fillers.push(Filler::Count { first: (number as i64) << 36 });
                    continue;
                }
                Source::Stored(_) => ScalarValue::try_new_null(&arrow_type(ty))?,
                Source::PartitionKey(index) => key_value(&piece.partition.0[index], ty).engine()?,
                Source::FileName => ScalarValue::Utf8View(Some(piece.split.file.name.clone())),
            };
            fillers.push(Filler::Constant { repeated: value.to_array_of_size(0)?, value });
        }
        let range = |(column, filter): &(usize, Arc<KeyFilter>)| {
            let (Filler::Read { position, conversion: None }, (least, most)) = (&fillers[*column], filter.range?)
            else {
                return None;
            };
            let [low, high] = [least, most].map(|end| Some(Bound::Integer(end.into())));
            Some(ColumnRange { column: projection[*position], low, high })
        };
        let ranges = Vec::from_iter(piece.ranges.iter().cloned().chain(filters.iter().filter_map(range)));
        let cursor = piece.layout.cursor(&piece.split, &projection, &ranges, &execution.strays, cache).engine()?;
        Ok(Reading { cursor, fillers, zone: self.zone, before: 0, length: 0 })
    }
}

/// A piece that is being read.
struct Reading {
    cursor: Box<dyn Cursor>,
    fillers: Vec<Filler>,
    zone: TimeZone,
    /// The rows before the batch, and in it.
    before: usize,
    length: usize,
}

impl Reading {
    fn advance(&mut self) -> Result<Option<usize>> {
        let length = self.cursor.advance().engine()?;
        (self.before, self.length) = (self.before + self.length, length.unwrap_or(0));
        Ok(length)
    }
}

impl Columns for Reading {
    fn column(&mut self, index: usize, rows: Option<&UInt32Array>) -> Result<ArrayRef> {
        let count = rows.map_or(self.length, UInt32Array::len);
        match &mut self.fillers[index] {
            Filler::Read { position, conversion } => {
                let read = self.cursor.column(*position, rows).engine()?;
                conversion
                    .as_ref()
                    .map_or_else(|| Ok(read.clone()), |(from, to)| cast_array(&read, from, to, &self.zone).engine())
            }
            Filler::Count { first } => {
                let id = |row: usize| *first + (self.before + rows.map_or(row, |rows| rows.value(row) as usize)) as i64;
                Ok(Arc::new(Int64Array::from_iter_values((0..count).map(id))))
            }
            Filler::Constant { value, repeated } => {
                if repeated.len() < count {
                    *repeated = value.to_array_of_size(count)?;
                }
                Ok(repeated.slice(0, count))
            }
        }
    }

    fn coded(&mut self, index: usize, rows: Option<&UInt32Array>) -> Result<Option<(ArrayRef, UInt32Array)>> {
        let Filler::Read { position, conversion: None } = self.fillers[index] else { return Ok(None) };
        self.cursor.coded(position, rows).engine()
    }
}

impl fmt::Display for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = self.bytes();
        write!(f, "{}, {} columns, {bytes} bytes, {} tasks", self.table, self.columns.len(), self.tasks.len())?;

        self.free.iter().chain(&self.ordered).try_for_each(|condition| write!(f, ", where {}", condition.test.1))?;
        if self.filters.is_empty() { Ok(()) } else { write!(f, ", {} filters from joins", self.filters.len()) }
    }
}
