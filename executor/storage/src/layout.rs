//! How a partition's rows lie in its files.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use skep_schemas::settings::{
    AVRO_CODEC, COMPRESS_OUTPUT, ORC_BY_POSITION, ORC_COMPRESSION, OUTPUT_CODEC, PARQUET_BY_POSITION,
    PARQUET_COMPRESSION, RECORD_DELIMITER, Setting,
};
use skep_schemas::statistics::FileStatistics;
use skep_schemas::{Column, Error, HiveType, Properties, Result, Settings, Storage, Table};

use crate::ROW_OFFSET;
use crate::avro::{self, Avro};
use crate::classes::{
    AVRO, Classes, FORMAT_NAMES, LZO_INPUT_FORMAT, ORC, PARQUET, RCFILE, SEQUENCEFILE, TEXTFILE, simple_name,
};
use crate::codec::Codec;
use crate::cursor::{Cursor, Whole};
use crate::hadoop::{RcFile, SequenceFile};
use crate::orc::{Events, Orc};
use crate::parquet::Parquet;
use crate::split::{Batches, ColumnRange, DataFile, Offsets, Projection, Split};
use crate::statistics::Summary;
use crate::strays::Strays;
use crate::text::Text;
use crate::writer::{Appender, FileWriter, Sink};

/// The properties that change how a file is read, by their beginnings.
#[rustfmt::skip]
const READING_PROPERTIES: &[&str] = &[
    "field.delim", "collection.delim", "colelction.delim", "mapkey.delim", "escape.delim", "serialization.", "skip.",
    "timestamp.formats", "hive.lazysimple.", "hive.serialization.", "separatorChar", "quoteChar", "escapeChar",
    "input.regex", "ignore.malformed.json", "parquet.", "orc.", "avro.schema.", "mapping.", "dots.in.keys",
    "case.insensitive", "textinputformat.record.delimiter",
];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Layout {
    columns: Vec<Column>,
    pub(crate) serde: String,
    input_format: String,
    pub(crate) properties: Properties,
    /// For writing. A reader learns the codec from the file.
    pub(crate) codec: Option<Codec>,
    /// For one file of a partition that Hive keeps as a base and deltas.
    pub(crate) events: Option<Events>,
}

/// What the check of a file to be loaded found.
#[derive(Debug)]
pub struct Checked {
    /// None for a format that Skep cannot read.
    pub statistics: Option<FileStatistics>,
    pub warnings: Vec<String>,
    /// Whether a cleaned copy was written, which is to be loaded in the file's place and under its name.
    pub cleaned: bool,
}

pub(crate) trait Format {
    /// How many bytes of `file` one task reads, if several can share it.
    fn split_size(&self, file: &DataFile) -> Option<u64>;
    fn read(&self, split: &Split, columns: Projection, ranges: &[ColumnRange], strays: &Arc<Strays>)
    -> Result<Batches>;
    fn cursor(
        &self,
        split: &Split,
        columns: Projection,
        ranges: &[ColumnRange],
        strays: &Arc<Strays>,
        _cache: u64,
    ) -> Result<Box<dyn Cursor>> {
        Ok(Box::new(Whole(self.read(split, columns, ranges, strays)?, None)))
    }
    /// Where in the file each of the split's rows lies.
    fn row_offsets(&self, split: &Split) -> Result<Offsets>;
    fn sink(&self, file: Appender) -> Result<Arc<dyn Sink>>;
    /// Reads all of a file for LOAD. A cleaned copy, if one is needed, goes to `cleaned`.
    fn check(&self, file: &DataFile, cleaned: &Path) -> Result<Checked>;
}

impl Layout {
    pub fn new(storage: &Storage, table_properties: &Properties) -> Self {
        // As in Hive, the table's properties override the SerDe's.
        let properties = storage.serde_properties.iter().chain(table_properties);
        let properties = properties.filter(|(key, _)| READING_PROPERTIES.iter().any(|start| key.starts_with(start)));
        Self {
            columns: storage.columns.iter().map(|column| Column::new(&column.name, column.ty.clone())).collect(),
            serde: storage.serde.clone(),
            input_format: storage.input_format.clone(),
            properties: properties.map(|(key, value)| (key.clone(), value.clone())).collect(),
            codec: None,
            events: None,
        }
    }

    /// A partition is read by the columns that it was written with, unless its files name their columns themselves.
    pub fn of_partition(table: &Table, storage: &Storage) -> Self {
        let mut storage = storage.clone();
        if Classes::of(&storage).is_some_and(Classes::describes_itself) {
            storage.columns.clone_from(&table.storage.columns);
            let schema = table.storage.serde_properties.iter().filter(|(key, _)| key.starts_with("avro.schema."));
            storage.serde_properties.extend(schema.map(|(key, value)| (key.clone(), value.clone())));
        }
        Self::new(&storage, &table.properties)
    }

    /// For reading: takes from the session what the table's properties leave open.
    pub fn read_as(mut self, settings: &Settings) -> Self {
        let flag = |setting: &Setting<bool>| settings.get(setting).then(|| (setting.key, "true".to_owned()));
        let set = match self.classes() {
            Some(&TEXTFILE) => Some((RECORD_DELIMITER.key, settings.get(&RECORD_DELIMITER))),
            Some(&PARQUET) => flag(&PARQUET_BY_POSITION),
            Some(&ORC) => flag(&ORC_BY_POSITION),
            _ => None,
        };
        if let Some((key, value)) = set.filter(|(_, value)| !value.is_empty()) {
            self.properties.entry(key.to_owned()).or_insert(value);
        }
        self
    }

    /// For writing: takes the codec from the table's properties or the session.
    pub fn compressed_as(self, settings: &Settings) -> Result<Self> {
        let chosen =
            |setting: &Setting<String>| self.property(setting.key).map_or_else(|| settings.get(setting), str::to_owned);
        let codec = match self.classes() {
            Some(&PARQUET) => Codec::for_parquet(&chosen(&PARQUET_COMPRESSION))?,
            Some(&ORC) => Codec::for_orc(&chosen(&ORC_COMPRESSION))?,
            Some(&AVRO) if settings.get(&COMPRESS_OUTPUT) => avro::codec(&settings.get(&AVRO_CODEC))?,
            _ if settings.get(&COMPRESS_OUTPUT) => Some(Codec::of_class(&settings.get(&OUTPUT_CODEC))?),
            // This input format passes over files with other names.
            _ if simple_name(&self.input_format) == LZO_INPUT_FORMAT => Some(Codec::Lzop),
            _ => None,
        };
        Ok(Self { codec, ..self })
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// Equal for layouts under which a file gives the same rows.
    pub fn digest(&self) -> u64 {
        let described = serde_json::json!([self.columns, self.serde, self.input_format, self.properties]);
        Sha256::digest(described.to_string()).iter().take(8).fold(0, |digest, byte| digest << 8 | u64::from(*byte))
    }

    /// What follows `000000_0` in the name of a file that is written.
    pub fn extension(&self) -> &'static str {
        self.codec.filter(|_| self.is_text()).map_or("", Codec::extension)
    }

    /// In file order; none for an empty file. Their sizes do not depend on the machine.
    pub fn splits(&self, file: &DataFile) -> Result<Vec<Split>> {
        // hadoop-lzo leaves an index beside each file that it has made splittable.
        if file.size == 0 || file.name.ends_with(".lzo.index") {
            return Ok(Vec::new());
        }
        let count = self.format()?.split_size(file).map_or(1, |size| file.size.div_ceil(size));
        let size = file.size.div_ceil(count);
        let split =
            |index: u64| Split { file: file.clone(), start: index * size, end: file.size.min((index + 1) * size) };
        Ok((0..count).map(split).collect())
    }

    /// `projection` indexes [`Self::columns`], in any order, and may be empty. `ranges` only let the reader skip row
    /// groups, so the caller still filters.
    pub fn read(
        &self,
        split: &Split,
        projection: &[usize],
        ranges: &[ColumnRange],
        strays: &Arc<Strays>,
    ) -> Result<Batches> {
        let (format, wanted) = (self.format()?, Projection::new(&self.columns, projection)?);
        if !projection.contains(&ROW_OFFSET) {
            return format.read(split, wanted, ranges, strays);
        }
        // Offsets are seldom asked for, so they come from a pass of their own and cost other reads nothing.
        let stored: Vec<usize> = projection.iter().copied().filter(|index| *index != ROW_OFFSET).collect();
        let batches = format.read(split, Projection::new(&self.columns, &stored)?, &[], strays)?;
        let mut offsets = format.row_offsets(split)?;
        Ok(Box::new(batches.map(move |batch| {
            let batch = batch?;
            let offsets: ArrayRef = Arc::new(Int64Array::from_iter_values(offsets.by_ref().take(batch.num_rows())));
            let mut stored = batch.columns().iter().cloned();
            let array =
                |(index, _): &(usize, Column)| if *index == ROW_OFFSET { Some(offsets.clone()) } else { stored.next() };
            wanted.batch(wanted.columns.iter().filter_map(array).collect(), batch.num_rows())
        })))
    }

    /// As [`Self::read`]. For this read, the process's cache of columns may grow to `cache` bytes; with 0 it is unused.
    pub fn cursor(
        &self,
        split: &Split,
        projection: &[usize],
        ranges: &[ColumnRange],
        strays: &Arc<Strays>,
        cache: u64,
    ) -> Result<Box<dyn Cursor>> {
        if projection.contains(&ROW_OFFSET) {
            return Ok(Box::new(Whole(self.read(split, projection, ranges, strays)?, None)));
        }
        self.format()?.cursor(split, Projection::new(&self.columns, projection)?, ranges, strays, cache)
    }

    /// Reads lines of text from a stream, such as a script's output. Errors call it `name`.
    pub fn read_lines(&self, name: &str, stream: impl Read + Send + 'static) -> Result<Batches> {
        Ok(Text::new(self)?.read_stream(name, Box::new(stream)))
    }

    /// Appends the batch's rows as lines of text, such as a script's input.
    pub fn write_lines(&self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        Text::new(self)?.write_rows(batch, out)
    }

    pub fn create(&self, path: &Path) -> Result<FileWriter> {
        let sink = self.format()?.sink(Appender::create(path)?)?;
        Ok(FileWriter::new(self, sink))
    }

    /// Reads a file that is to be loaded, on all cores, and refuses one that plainly is not the table's.
    pub fn check(&self, file: &DataFile, cleaned: &Path) -> Result<Checked> {
        self.check_format(file)?;
        match self.format() {
            Ok(_) if self.splits(file)?.is_empty() => self.checked(file, || Ok(Vec::new())),
            Ok(format) => format.check(file, cleaned),
            Err(_) => Ok(Checked { statistics: None, warnings: Vec::new(), cleaned: false }),
        }
    }

    /// The part of the check that Hive does too: that the file starts as files of the table's format do.
    pub fn check_format(&self, file: &DataFile) -> Result<()> {
        match self.classes() {
            Some(classes) if Codec::of_file(&file.name).is_none() || !self.is_text() => {
                classes.check_magic(&file.name, &file.head()?)
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn property(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(String::as_str)
    }

    pub(crate) fn flag(&self, key: &str) -> bool {
        self.property(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// Runs `work` on each split of `file`, on all cores, and gives the results in file order.
    pub(crate) fn each_split<T: Send>(
        &self,
        file: &DataFile,
        work: impl Fn(&Split) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let splits = self.splits(file)?;
        let share = splits.len().div_ceil(std::thread::available_parallelism().map_or(1, usize::from)).max(1);
        let run = |splits: &[Split]| splits.iter().map(&work).collect::<Result<Vec<T>>>();
        std::thread::scope(|scope| {
            let mut shares = splits.chunks(share);
            let first = shares.next().unwrap_or_default();
            let others: Vec<_> = shares.map(|splits| scope.spawn(move || run(splits))).collect();
            let mut results = run(first)?;
            for other in others {
                results.extend(other.join().map_err(|_| Error::internal(format!("checking {} failed", file.name)))??);
            }
            Ok(results)
        })
    }

    pub(crate) fn statistics(&self, parts: impl IntoIterator<Item = Summary>) -> FileStatistics {
        let mut whole = Summary::new(self.columns.len());
        parts.into_iter().for_each(|part| whole.merge(part));
        whole.finish(self.digest())
    }

    pub(crate) fn with_events(self, events: Events) -> Self {
        Self { events: Some(events), ..self }
    }

    fn classes(&self) -> Option<&'static Classes> {
        Classes::reading(&self.input_format)
    }

    pub fn is_text(&self) -> bool {
        self.classes() == Some(&TEXTFILE)
    }

    fn format(&self) -> Result<Box<dyn Format>> {
        Ok(match self.classes() {
            Some(&TEXTFILE) => Box::new(Text::new(self)?),
            Some(&PARQUET) => Box::new(Parquet::new(self)),
            Some(&ORC) => Box::new(Orc(self.clone())),
            Some(&AVRO) => Box::new(Avro(self.clone())),
            Some(&SEQUENCEFILE) => Box::new(SequenceFile::new(self)?),
            Some(&RCFILE) => Box::new(RcFile::new(self)?),
            _ => {
                let error = Error::unsupported(format!("Skep cannot read or write the files of {}", self.input_format));
                return Err(error.hint(FORMAT_NAMES));
            }
        })
    }
}

/// Checks a SerDe's class, properties and column types at CREATE. Gives the columns as the SerDe sees them, since
/// OpenCSVSerde makes every column a string, and AvroSerDe takes them from its schema.
pub fn check_definition(storage: &Storage, table_properties: &Properties) -> Result<Vec<Column>> {
    let mut storage = storage.clone();
    if simple_name(&storage.serde) == "OpenCSVSerde" {
        storage.columns.iter_mut().for_each(|column| column.ty = HiveType::String);
    }
    let layout = Layout::new(&storage, table_properties);
    if simple_name(&storage.serde) == simple_name(AVRO.serde) {
        return avro::columns(&layout, storage.columns);
    }
    let binary = ["ParquetHiveSerDe", "OrcSerde", "ColumnarSerDe", "LazyBinaryColumnarSerDe", "LazyBinarySerDe"];
    if !binary.contains(&simple_name(&storage.serde)) {
        Text::new(&layout)?;
    }
    Ok(storage.columns)
}
