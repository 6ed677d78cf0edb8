//! What Hive keeps among a table's parameters, and Skep works out from its files when asked.

use chrono::DateTime;
use skep_schemas::catalog::Location;
use skep_schemas::secrets::{HoldsSecrets, shown};
use skep_schemas::statistics::FileStatistics;
use skep_schemas::{Partition, Properties, Result, Table};
use skep_storage::Layout;
use skep_warehouse::{DataFile, PartitionRange};

use crate::context::Context;

/// The files of a table or of one partition.
pub struct Contents {
    pub partitions: usize,
    pub files: Vec<DataFile>,
    /// One for each file, unless one was not measured under its present layout.
    pub statistics: Option<Vec<FileStatistics>>,
}

pub fn contents(context: &Context, table: &Table, partition: Option<&Partition>) -> Result<Contents> {
    let partitions = match partition {
        Some(partition) => vec![partition.clone()],
        None => context.snapshot.partitions(table, &PartitionRange::default())?,
    };
    let files = if table.location.is_some() { context.snapshot.files(table, &partitions)? } else { Vec::new() };
    let statistics = partitions.iter().zip(&files).flat_map(|(partition, files)| {
        let layout = Layout::of_partition(table, &partition.storage).digest();
        files.iter().map(move |file| file.statistics.as_deref().filter(|known| known.layout == layout).cloned())
    });
    Ok(Contents { partitions: partitions.len(), statistics: statistics.collect(), files: files.concat() })
}

pub fn parameters(context: &Context, table: &Table, partition: Option<&Partition>) -> Result<Properties> {
    let mut parameters =
        partition.map_or(&table.properties, |partition| &partition.properties).clone().without_secrets();
    if table.location.is_none() {
        return Ok(parameters);
    }
    let Contents { partitions, files, statistics } = contents(context, table, partition)?;
    let counts = [
        ("numFiles", Some(files.len() as u64)),
        ("totalSize", Some(files.iter().map(|file| file.size).sum())),
        ("numRows", statistics.map(|files| files.iter().map(|file| file.rows).sum())),
        ("numPartitions", (partition.is_none() && !table.partition_keys.is_empty()).then_some(partitions as u64)),
    ];
    parameters.extend(counts.into_iter().filter_map(|(key, count)| Some((key.to_owned(), count?.to_string()))));
    Ok(parameters)
}

pub fn location(table: &Table, partition: Option<&Partition>) -> Option<Location> {
    partition.map_or_else(|| table.location.clone(), |partition| partition.directory(table).ok())
}

/// A time as Java's `Date` prints it.
pub fn date(context: &Context, seconds: i64) -> String {
    // A zone is serialised as its name. One that is only an offset has none here, and its times are shown in UTC.
    let name = serde_json::json!(context.call.zone);
    let zone: chrono_tz::Tz = name.as_str().and_then(|name| name.parse().ok()).unwrap_or_default();
    DateTime::from_timestamp(seconds, 0)
        .unwrap_or_default()
        .with_timezone(&zone)
        .format("%a %b %d %T %Z %Y")
        .to_string()
}

/// Text with its control characters spelt out, so that it stays in its cell.
pub fn visible(text: &str) -> String {
    let spelt = |character: char| match character {
        '\t' | '\n' | '\r' => character.escape_default().to_string(),
        _ if character.is_control() => format!("\\u{:04X}", character as u32),
        _ => character.to_string(),
    };
    text.chars().map(spelt).collect()
}

/// Items as a Java list prints them.
pub fn list<T: std::fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    format!("[{}]", itertools::join(items, ", "))
}

/// Properties as a Java map prints them.
pub fn map(properties: &Properties) -> String {
    let pairs = properties.iter().map(|(key, value)| visible(&format!("{key}={}", shown(key, value))));
    format!("{{{}}}", itertools::join(pairs, ", "))
}

/// The number of buckets, their columns and their order, as Hive prints them.
pub fn buckets(storage: &skep_schemas::Storage) -> [String; 3] {
    let Some(buckets) = &storage.buckets else { return ["-1", "[]", "[]"].map(str::to_owned) };
    let order = buckets
        .sorted_by
        .iter()
        .map(|column| format!("Order(col:{}, order:{})", column.name, u8::from(column.ascending)));
    [buckets.count.to_string(), list(&buckets.columns), list(order)]
}
