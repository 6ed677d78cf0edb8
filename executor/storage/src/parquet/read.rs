//! Choosing the row groups and columns of a file, and reading them.

use std::fmt::Display;
use std::io::BufReader;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::Type as Physical;
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::statistics::Statistics;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};
use skep_functions::{TimeZone, arrow_type};
use skep_schemas::settings::PARQUET_BY_POSITION;
use skep_schemas::statistics::Bound;
use skep_schemas::{Error, HiveType, Result};

use super::WRITER_ZONE;
use super::cache::{self, Identity};
use super::cursor::{File, Groups};
use crate::split::{Offsets, Projection};
use crate::wire::big_integer;
use crate::{ColumnRange, Cursor, DataFile, FileStream, Layout, OpenFile, Split};

pub fn cursor(
    layout: &Layout,
    split: &Split,
    projection: &Projection,
    ranges: &[ColumnRange],
    cache: u64,
) -> Result<Box<dyn Cursor>> {
    let (source, metadata, identity) = open(&split.file)?;
    let (places, name) = (places(layout, &metadata), &split.file.name);
    let columns = Vec::from_iter(projection.columns.iter().map(|(index, column)| (column.clone(), places[*index])));
    let cached = identity.filter(|_| cache > 0).map(|identity| (identity, cache));
    guarded(name, || {
        let ranges: Vec<_> = ranges
            .iter()
            .filter_map(|range| Some((comparable_leaf(layout, &metadata, &places, range)?, range)))
            .collect();
        let wanted = |group: &RowGroupMetaData| {
            belongs(group, split) && ranges.iter().all(|(leaf, range)| may_hold(group, *leaf, range))
        };
        let groups = metadata.metadata().row_groups().iter().enumerate().filter(|(_, group)| wanted(group));
        let groups: Vec<usize> = groups.map(|(index, _)| index).collect();
        let (schema, mut leaves) = (metadata.parquet_schema(), vec![0..0; metadata.schema().fields().len()]);
        for leaf in 0..schema.num_columns() {
            let own = &mut leaves[schema.get_column_root_idx(leaf)];
            *own = if own.start == own.end { leaf } else { own.start }..leaf + 1;
        }
        let read = || columns.iter().filter_map(|(_, root)| Some(leaves[(*root)?].clone())).flatten();
        let chunks = groups.iter().flat_map(|group| read().map(move |leaf| (*group, leaf)));
        let chunks = chunks.filter(|(group, leaf)| {
            !cached.as_ref().is_some_and(|(file, _)| cache::has_pages(&(file.clone(), *group, *leaf)))
        });
        let chunks = chunks.map(|(group, leaf)| metadata.metadata().row_group(group).column(leaf).byte_range());
        let source =
            Arc::new(Source(source.0.prefetched(chunks.map(|(start, length)| start..start.saturating_add(length)))?));
        let file =
            File { name: name.clone(), source, zone: writer_zone(metadata.metadata()), metadata, cached, leaves };
        Ok::<Box<dyn Cursor>, std::io::Error>(Box::new(Groups::new(file, columns, groups)))
    })
}

fn start(group: &RowGroupMetaData) -> i64 {
    group.columns().first().map_or(0, |first| {
        first.dictionary_page_offset().filter(|offset| *offset > 0).unwrap_or(first.data_page_offset())
    })
}

fn belongs(group: &RowGroupMetaData, split: &Split) -> bool {
    // Every split asks this of every group, so it looks only at the first column and the last.
    let end = group.columns().last().map_or(0, |last| last.data_page_offset().saturating_add(last.compressed_size()));
    let is_in_order = (0..end).contains(&start(group));
    let middle =
        start(group).saturating_add(if is_in_order { end - start(group) } else { group.compressed_size() } / 2);
    (split.start..split.end).contains(&(middle as u64).min(split.file.size - 1))
}

/// For each of the split's rows, where its row group starts.
pub fn offsets(split: &Split) -> Result<Offsets> {
    let (_, metadata, _) = open(&split.file)?;
    let groups = metadata.metadata().row_groups().iter().filter(|group| belongs(group, split));
    let runs: Vec<_> = groups.map(|group| std::iter::repeat_n(start(group), group.num_rows() as usize)).collect();
    Ok(Box::new(runs.into_iter().flatten()))
}

/// For LOAD: refuses a file that has none of the table's columns, and warns of those that it lacks.
pub fn check_columns(layout: &Layout, file: &DataFile) -> Result<Vec<String>> {
    let (_, metadata, _) = open(file)?;
    let found = places(layout, &metadata).into_iter().map(|place| place.is_some());
    let names = metadata.schema().fields().iter().map(|field| field.name().as_str());
    layout.check_names(file, found, names, Some(PARQUET_BY_POSITION.key))
}

/// The library can panic on a corrupt file, and that too must be an error that names the file.
pub(super) fn guarded<T, E: Display>(name: &str, work: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let corrupt = |cause: &dyn Display| Error::data(format!("{name} is not a readable Parquet file: {cause}"));
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| corrupt(&"it is corrupt"))?.map_err(|cause| corrupt(&cause))
}

fn open(file: &DataFile) -> Result<(Source, ArrowReaderMetadata, Option<Identity>)> {
    let (source, identity) = (Source(file.open()?), Identity::of(&file.path));
    if let Some(metadata) = identity.as_ref().and_then(|identity| cache::FOOTERS.get(identity)) {
        return Ok((source, metadata, identity));
    }
    let metadata = guarded(&file.name, || {
        let mut metadata = ParquetMetaDataReader::new().parse_and_finish(&source)?;
        let stored = metadata.file_metadata().schema_descr();
        if stored.columns().iter().any(|leaf| leaf.physical_type() == Physical::INT96) {
            let schema = Arc::new(SchemaDescriptor::new(without_int96(&stored.root_schema_ptr())?));
            let options = ParquetMetaDataOptions::new().with_schema(schema);
            metadata = ParquetMetaDataReader::new().with_metadata_options(Some(options)).parse_and_finish(&source)?;
        }
        let plain = parquet_to_arrow_schema(metadata.file_metadata().schema_descr(), None)?;
        let schema = Schema::new(plain.fields().iter().map(with_views).collect::<Vec<_>>());
        ArrowReaderMetadata::try_new(Arc::new(metadata), ArrowReaderOptions::new().with_schema(Arc::new(schema)))
    })?;
    identity.iter().for_each(|identity| cache::FOOTERS.insert(identity.clone(), metadata.clone()));
    Ok((source, metadata, identity))
}

/// Declares each INT96 as twelve plain bytes, which are encoded alike. The library would squeeze it into 64 bits, and
/// lose either its nanoseconds or the years past 2262.
fn without_int96(ty: &TypePtr) -> ParquetResult<TypePtr> {
    Ok(match &**ty {
        Type::GroupType { basic_info, fields } => {
            let fields = fields.iter().map(without_int96).collect::<ParquetResult<_>>()?;
            Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields })
        }
        Type::PrimitiveType { basic_info, physical_type: Physical::INT96, .. } => {
            let bytes = Type::primitive_type_builder(basic_info.name(), Physical::FIXED_LEN_BYTE_ARRAY);
            Arc::new(bytes.with_length(12).with_repetition(basic_info.repetition()).build()?)
        }
        Type::PrimitiveType { .. } => ty.clone(),
    })
}

fn with_views(field: &FieldRef) -> FieldRef {
    let ty = match field.data_type() {
        DataType::Utf8 => DataType::Utf8View,
        DataType::Binary => DataType::BinaryView,
        DataType::List(item) => DataType::List(with_views(item)),
        DataType::Map(entries, sorted) => DataType::Map(with_views(entries), *sorted),
        DataType::Struct(members) => DataType::Struct(members.iter().map(with_views).collect()),
        _ => return field.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(ty))
}

/// Where each of the table's columns is among the file's.
fn places(layout: &Layout, metadata: &ArrowReaderMetadata) -> Vec<Option<usize>> {
    let fields = metadata.schema().fields();
    if layout.flag(PARQUET_BY_POSITION.key) {
        return (0..layout.columns().len()).map(|index| (index < fields.len()).then_some(index)).collect();
    }
    let names = fields.iter().enumerate().rev().map(|(index, field)| (field.name().to_lowercase(), index));
    let names: hashbrown::HashMap<String, usize> = names.collect();
    layout.columns().iter().map(|column| names.get(&column.name).copied()).collect()
}

/// Hive and Spark shift a timestamp from their zone to UTC as they write it. Hive shifts it back only for their files.
fn writer_zone(metadata: &ParquetMetaData) -> Option<TimeZone> {
    let file = metadata.file_metadata();
    let recorded = file.key_value_metadata().into_iter().flatten().find(|entry| entry.key == WRITER_ZONE);
    let recorded = recorded.and_then(|entry| TimeZone::parse(entry.value.as_deref()?));
    file.created_by()?.starts_with("parquet-mr").then(|| recorded.unwrap_or_else(TimeZone::system))
}

/// The leaf whose statistics speak of the range's column, if its values reach the table unchanged.
fn comparable_leaf(
    layout: &Layout,
    metadata: &ArrowReaderMetadata,
    places: &[Option<usize>],
    range: &ColumnRange,
) -> Option<usize> {
    let (root, ty) = ((*places.get(range.column)?)?, &layout.columns()[range.column].ty);
    let unchanged = *metadata.schema().field(root).data_type() == arrow_type(ty);
    // A float's statistics leave out NaN, which Hive orders above every number.
    let ordered = ty.is_integer() || matches!(ty, HiveType::Decimal(..) | HiveType::Date | HiveType::String);
    let schema = metadata.parquet_schema();
    (0..schema.num_columns()).find(|leaf| unchanged && ordered && schema.get_column_root_idx(*leaf) == root)
}

fn may_hold(group: &RowGroupMetaData, leaf: usize, range: &ColumnRange) -> bool {
    let Some(statistics) = group.column(leaf).statistics() else { return true };
    let integer = |value: Option<i128>| value.map(Bound::Integer);
    let text = |bytes: Option<&[u8]>| Some(Bound::Text(std::str::from_utf8(bytes?).ok()?.to_owned()));
    let decimal = |bytes: Option<&[u8]>| integer(bytes.and_then(big_integer));
    let is_decimal = group.column(leaf).column_descr().type_precision() > 0;
    let (least, most) = match statistics {
        Statistics::Int32(values) => {
            (integer(values.min_opt().map(|v| (*v).into())), integer(values.max_opt().map(|v| (*v).into())))
        }
        Statistics::Int64(values) => {
            (integer(values.min_opt().map(|v| (*v).into())), integer(values.max_opt().map(|v| (*v).into())))
        }
        // Old writers compared bytes as if they had signs.
        _ if statistics.is_min_max_deprecated() => (None, None),
        _ if is_decimal => (decimal(statistics.min_bytes_opt()), decimal(statistics.max_bytes_opt())),
        _ => (text(statistics.min_bytes_opt()), text(statistics.max_bytes_opt())),
    };
    statistics.null_count_opt() != Some(group.num_rows() as u64) && range.meets(least.as_ref(), most.as_ref())
}

pub struct Source(OpenFile);

impl Length for Source {
    fn len(&self) -> u64 {
        self.0.size()
    }
}

impl ChunkReader for Source {
    type T = BufReader<FileStream>;

    /// Only headers are read this way.
    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        Ok(BufReader::with_capacity(256, self.0.stream(start..self.0.size())))
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        Ok(self.0.read(start, length as u64)?)
    }
}
