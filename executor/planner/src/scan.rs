//! What a query reads of a table: which partitions, which of their files, and what is known of those.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use datafusion::common::ScalarValue;
use datafusion::common::cast::as_boolean_array;
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{Expr, Operator};
use hashbrown::{HashMap, HashSet};
use skep_operators::scan::{Piece, Source, key_value};
use skep_operators::{IntoSkep, batch};
use skep_schemas::catalog::Buckets;
use skep_schemas::statistics::{Bound, FileStatistics};
use skep_schemas::{Error, Partition, PartitionName, Result, Settings, Storage, Table, settings};
use skep_storage::{AcidFile, ColumnRange, Layout, may_contain};
use skep_warehouse::{DataFile, Snapshot};

use crate::deltas::{delta_root, may_have_deltas, read_only};
use crate::expressions::{all, comparison, name_of, within};
use crate::key_ranges::key_ranges;
use crate::lower::physical;
use crate::plan::{Slot, schema};

#[derive(Debug, Clone)]
pub struct Scan {
    pub table: Arc<Table>,
    pub columns: Vec<(Slot, Source)>,
    /// The partition keys, wanted or not.
    pub keys: Vec<Slot>,
    /// Conditions on the keys alone. Choosing partitions applies them fully.
    pub key_conditions: Vec<Expr>,
    /// Only for skipping files and row groups; a filter above applies the conditions that they come from.
    pub ranges: Vec<ColumnRange>,
    /// Stored columns that must have one of a few values, which an index can look up.
    lookups: Vec<(usize, Vec<Bound>)>,
    pub sample: Option<Sample>,
    /// Set if it is not the statement's: the table is read as of the past, or with the rights of a view.
    pub snapshot: Option<Snapshot>,
    /// If set, the locations of the only files to read.
    pub only: Option<HashSet<String>>,
    /// The names of columns, each with the id of the filter that a join above will make for it.
    pub filters: Vec<(String, usize)>,
    /// Whether it is large, and nothing above depends on the order of its rows.
    pub in_any_order: bool,
    /// How many files their statistics have ruled out.
    pub skipped: usize,
    /// Set once the partitions have been chosen.
    pub files: Option<Vec<File>>,
}

#[derive(Debug, Clone, Copy)]
pub enum Sample {
    /// The files that can hold the rows whose hash is `bucket` modulo `of`.
    Bucket {
        bucket: u32,
        of: u32,
    },
    Percent(f64),
    Bytes(u64),
}

#[derive(Debug, Clone)]
pub struct File {
    pub file: skep_storage::DataFile,
    pub layout: Arc<Layout>,
    pub partition: Arc<PartitionName>,
    /// Only if they were gathered under the table's present columns.
    pub statistics: Option<Arc<FileStatistics>>,
    /// Whether its columns have the table's types, so that ranges apply.
    current: bool,
}

impl Scan {
    pub fn of(table: Arc<Table>) -> Self {
        let (columns, keys, key_conditions, ranges, lookups) = Default::default();
        Self {
            table,
            columns,
            keys,
            key_conditions,
            ranges,
            lookups,
            sample: None,
            snapshot: None,
            only: None,
            filters: Vec::new(),
            in_any_order: false,
            skipped: 0,
            files: None,
        }
    }

    /// Takes over a condition on the partition keys, or else notes its range and hands it back.
    pub fn absorb(&mut self, condition: Expr) -> Option<Expr> {
        if !self.keys.is_empty() && within(&condition, &self.keys.iter().map(Slot::name).collect()) {
            self.key_conditions.push(condition);
            return None;
        }
        self.ranges.extend(self.range(&condition));
        self.lookups.extend(alternatives(&condition).and_then(|(name, values)| Some((self.stored(name)?, values))));
        Some(condition)
    }

    fn stored(&self, name: &str) -> Option<usize> {
        match self.columns.iter().find(|(slot, _)| slot.name() == name)? {
            (_, Source::Stored(column)) => Some(*column),
            _ => None,
        }
    }

    fn range(&self, condition: &Expr) -> Option<ColumnRange> {
        let (name, operator, value) = comparison(condition)?;
        let column = self.stored(name)?;
        // A float's statistics may leave NaN out, which sorts above everything.
        let value = bound(value).filter(|value| !matches!(value, Bound::Float(_)));
        let (low, high) = match operator {
            Operator::Eq => (Some(value.clone()?), value),
            Operator::Lt | Operator::LtEq => (None, Some(value?)),
            Operator::Gt | Operator::GtEq => (Some(value?), None),
            _ => return None,
        };
        Some(ColumnRange { column, low, high })
    }

    /// Chooses the partitions, and lists their files.
    pub fn resolve(&mut self, snapshot: &Snapshot, settings: &Settings) -> Result<()> {
        if self.files.is_some() {
            return Ok(());
        }
        if !self.keys.is_empty()
            && self.key_conditions.is_empty()
            && settings.strict(&settings::STRICT_PARTITION_FILTER)
        {
            let error = Error::invalid(format!("strict mode wants a filter on the partitions of {}", self.table.name));
            return Err(error.hint("add one, or set hive.mapred.mode=nonstrict"));
        }
        let snapshot = self.snapshot.as_ref().unwrap_or(snapshot).clone();
        let read = self.columns.iter().filter_map(|(_, source)| match source {
            Source::Stored(index) => self.table.storage.columns.get(*index),
            Source::PartitionKey(index) => self.table.partition_keys.get(*index),
            _ => None,
        });
        snapshot.note_columns(&self.table, read.map(|column| &column.name));
        let mut partitions = Vec::new();
        for range in key_ranges(&self.keys, &self.key_conditions) {
            partitions.extend(snapshot.partitions(&self.table, &range)?);
        }
        if let Some(condition) = all(self.key_conditions.iter().cloned()).filter(|_| !partitions.is_empty()) {
            let mut wanted = self.evaluate(&condition, &partitions)?.into_iter();
            partitions.retain(|_| wanted.next() == Some(true));
        }
        let files = snapshot.files(&self.table, &partitions)?;
        self.set_files(&snapshot, settings, &partitions, files)?;
        let row_end = settings.get(&settings::RECORD_DELIMITER);
        let is_cut_otherwise = |file: &File| file.layout.is_text() && !["", "\n"].contains(&row_end.as_str());
        if self.only.is_some() && self.files().iter().any(is_cut_otherwise) {
            let message = format!("rows of {} would be written back with line ends", self.table.name);
            return Err(Error::invalid(message).hint("reset textinputformat.record.delimiter"));
        }
        // Rows that replace such a file's would be read by the partition's columns, and so lose what was set.
        if let Some(stale) = self.files().iter().find(|file| self.only.is_some() && !file.current) {
            let (path, table) = (stale.partition.path(&self.table.partition_keys), &self.table.name);
            let error = Error::invalid(format!("the partition {path} of {table} still has the table's former columns"));
            return Err(error.hint("change the columns with CASCADE, or for that partition"));
        }
        Ok(())
    }

    /// `files` has those of each partition.
    pub fn set_files(
        &mut self,
        snapshot: &Snapshot,
        settings: &Settings,
        partitions: &[Partition],
        files: Vec<Vec<DataFile>>,
    ) -> Result<()> {
        let mut layouts: HashMap<&Storage, (Arc<Layout>, u64)> = HashMap::new();
        let (mut chosen, mut skipped) = (Vec::new(), 0);
        for (partition, files) in partitions.iter().zip(files) {
            let (layout, digest) = layouts.entry(&partition.storage).or_insert_with(|| {
                let layout = Layout::of_partition(&self.table, &partition.storage).read_as(settings);
                (Arc::new(layout.clone()), layout.digest())
            });
            let types =
                |columns: &[skep_schemas::Column]| columns.iter().map(|column| column.ty.clone()).collect::<Vec<_>>();
            let current = types(layout.columns()) == types(&self.table.storage.columns);
            let name = Arc::new(partition.name.clone());
            let is_wanted =
                |file: &DataFile| self.is_named(file) && self.in_sample(file, partition.storage.buckets.as_ref());
            let planned = |file: &DataFile, layout, statistics| File {
                file: readable(file),
                layout,
                partition: name.clone(),
                statistics,
                current,
            };
            let directory = may_have_deltas(&self.table).then(|| partition.directory(&self.table)).transpose()?;
            let root = directory.map(|directory| delta_root(snapshot, &self.table, &directory, &files)).transpose()?;
            if let Some(root) = root.flatten() {
                if self.only.is_some() && files.iter().any(is_wanted) {
                    return Err(read_only(&self.table));
                }
                let named = files.iter().map(|file| (file.location.below(&root).unwrap_or_default(), readable(file)));
                for live in AcidFile::choose(&named.collect::<Vec<_>>()) {
                    let file = &files[live.index];
                    chosen.extend(is_wanted(file).then(|| planned(file, Arc::new(live.layout(layout)), None)));
                }
                continue;
            }
            for file in files.iter().filter(|file| is_wanted(file)) {
                let statistics = file.statistics.clone().filter(|statistics| current && statistics.layout == *digest);
                if statistics.as_ref().is_none_or(|statistics| self.may_match(statistics)) {
                    chosen.push(planned(file, layout.clone(), statistics));
                } else {
                    skipped += 1;
                }
            }
        }
        (self.files, self.skipped) = (Some(chosen), skipped);
        Ok(())
    }

    fn evaluate(&self, condition: &Expr, partitions: &[Partition]) -> Result<Vec<bool>> {
        let column = |(index, key): (usize, &Slot)| -> Result<ArrayRef> {
            let values = partitions.iter().map(|partition| key_value(&partition.name.0[index], key.ty()));
            ScalarValue::iter_to_array(values.collect::<Result<Vec<_>>>()?).skep()
        };
        let schema = schema(&self.keys);
        let keys = batch(&schema, self.keys.iter().enumerate().map(column).collect::<Result<_>>()?, partitions.len());
        let wanted =
            physical(condition, &schema)?.evaluate(&keys.skep()?).skep()?.into_array(partitions.len()).skep()?;
        let wanted = as_boolean_array(&wanted).skep()?;
        Ok((0..wanted.len()).map(|row| wanted.is_valid(row) && wanted.value(row)).collect())
    }

    fn is_named(&self, file: &DataFile) -> bool {
        self.only.as_ref().is_none_or(|only| only.contains(&file.location.0))
    }

    fn in_sample(&self, file: &DataFile, buckets: Option<&Buckets>) -> bool {
        let (Some(Sample::Bucket { bucket, of }), Some(buckets)) = (self.sample, buckets) else { return true };
        let number = file.name.split_once('_').and_then(|(number, _)| number.parse::<u32>().ok());
        let step = of.min(buckets.count);
        let comparable = self.table.storage.buckets.as_ref().is_some_and(|table| table.columns == buckets.columns)
            && of.max(buckets.count).is_multiple_of(step);
        number.filter(|_| comparable).is_none_or(|number| number % step == bucket % step)
    }

    fn may_match(&self, statistics: &FileStatistics) -> bool {
        let passes = |(column, values): &(usize, Vec<Bound>)| {
            let filter = statistics.filters.iter().find(|filter| filter.column == *column);
            filter.is_none_or(|filter| values.iter().any(|value| may_contain(filter, value)))
        };
        self.lookups.iter().all(passes)
            && self.ranges.iter().all(|range| {
                let known = statistics.columns.get(range.column).and_then(|column| column.range.as_ref());
                known.is_none_or(|(least, most)| {
                    range.low.as_ref().is_none_or(|low| low <= most)
                        && range.high.as_ref().is_none_or(|high| high >= least)
                })
            })
    }

    pub fn files(&self) -> &[File] {
        self.files.as_deref().unwrap_or_default()
    }

    /// The splits to read, in file order.
    pub fn pieces(&self) -> Result<Vec<Piece>> {
        let total: u64 = self.files().iter().map(|file| file.file.size).sum();
        // As in Hive, a sample by size takes whole splits, and at least one.
        let mut wanted = match self.sample {
            Some(Sample::Percent(percent)) => (total as f64 * percent / 100.0).ceil() as u64,
            Some(Sample::Bytes(bytes)) => bytes.max(1),
            _ => u64::MAX,
        };
        let ranges = [Arc::default(), Arc::new(self.ranges.clone())];
        let mut pieces = Vec::new();
        for file in self.files() {
            for split in file.layout.splits(&file.file)? {
                if wanted == 0 {
                    return Ok(pieces);
                }
                wanted = wanted.saturating_sub(split.end - split.start);
                let (layout, partition) = (file.layout.clone(), file.partition.clone());
                pieces.push(Piece { split, layout, partition, ranges: ranges[usize::from(file.current)].clone() });
            }
        }
        Ok(pieces)
    }

    pub fn distinct_key_values(&self, key: usize) -> usize {
        self.files().iter().filter_map(|file| file.partition.0.get(key)).collect::<HashSet<_>>().len()
    }
}

fn readable(file: &DataFile) -> skep_storage::DataFile {
    skep_storage::DataFile { path: file.path.clone(), name: file.location.0.clone(), size: file.size }
}

/// The column that a condition compares with constants by `=`, IN and OR, and those constants.
fn alternatives(condition: &Expr) -> Option<(&str, Vec<Bound>)> {
    let (mut column, mut values) = (None, Vec::new());
    for branch in split_binary(condition, Operator::Or) {
        let name = match (branch, comparison(branch)) {
            (_, Some((name, Operator::Eq, value))) => {
                values.push(bound(value)?);
                name
            }
            (Expr::InList(list), _) if !list.negated => {
                values.extend(list.list.iter().map(|item| bound(item.as_literal()?)).collect::<Option<Vec<_>>>()?);
                name_of(&list.expr)?
            }
            _ => return None,
        };
        if *column.get_or_insert(name) != name {
            return None;
        }
    }
    Some((column?, values))
}

/// A constant in the form of the statistics.
pub fn bound(value: &ScalarValue) -> Option<Bound> {
    Some(match value {
        ScalarValue::Int8(value) => Bound::Integer((*value)?.into()),
        ScalarValue::Int16(value) => Bound::Integer((*value)?.into()),
        ScalarValue::Int32(value) | ScalarValue::Date32(value) => Bound::Integer((*value)?.into()),
        ScalarValue::Int64(value) => Bound::Integer((*value)?.into()),
        ScalarValue::Decimal128(value, ..) => Bound::Integer((*value)?),
        ScalarValue::Float32(value) => Bound::Float((*value)?.into()),
        ScalarValue::Float64(value) => Bound::Float((*value)?),
        ScalarValue::Utf8View(value) => Bound::Text(value.clone()?),
        _ => return None,
    })
}
