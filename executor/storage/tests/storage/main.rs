#![allow(clippy::unwrap_used, clippy::panic)]

mod acid;
mod binary;
mod damage;
mod load;
mod parquet;
mod text;

use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use skep_functions::TimeZone;
use skep_functions::text::Printer;
use skep_schemas::{Column, Properties, Result};
use skep_storage::{Classes, DataFile, Layout, Split, TEXTFILE};

/// `columns` is like `a int; b string`. The property `serde` stands for the SerDe's class.
fn layout(classes: &Classes, columns: &str, properties: &[(&str, &str)]) -> Layout {
    let column = |text: &str| {
        let (name, ty) = text.split_once(' ').unwrap();
        Column::new(name, skep_hiveql::parse_type(ty).unwrap())
    };
    let mut storage = classes.storage(columns.split("; ").map(column).collect());
    let mut properties: Properties =
        properties.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    storage.serde = properties.remove("serde").unwrap_or(storage.serde);
    Layout::new(&storage, &properties)
}

/// Text with `,` between fields, `|` between items and `:` after keys, unless `properties` say otherwise.
fn delimited(columns: &str, properties: &[(&str, &str)]) -> Layout {
    let delimiters = [("field.delim", ","), ("collection.delim", "|"), ("mapkey.delim", ":")];
    layout(&TEXTFILE, columns, &[&delimiters, properties].concat())
}

fn file(path: &Path) -> DataFile {
    let name = path.file_name().unwrap().to_str().unwrap().to_owned();
    DataFile::local(path, &name).unwrap()
}

fn saved(folder: &Path, name: &str, bytes: &[u8]) -> DataFile {
    std::fs::write(folder.join(name), bytes).unwrap();
    file(&folder.join(name))
}

fn read_splits(layout: &Layout, splits: &[Split]) -> Result<Vec<RecordBatch>> {
    let all = Vec::from_iter(0..layout.columns().len());
    let batches = splits.iter().map(|split| layout.read(split, &all, &[], &Arc::default()));
    batches.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect()
}

fn read(layout: &Layout, file: &DataFile) -> Result<Vec<RecordBatch>> {
    read_splits(layout, &layout.splits(file)?)
}

fn parsed(layout: &Layout, bytes: &[u8]) -> Vec<RecordBatch> {
    layout.read_lines("lines", std::io::Cursor::new(bytes.to_vec())).unwrap().map(Result::unwrap).collect()
}

/// Each row as Hive prints it, with `;` for the tab.
fn printed(layout: &Layout, batches: &[RecordBatch]) -> Vec<String> {
    let (zone, mut rows) = (TimeZone::default(), Vec::new());
    for batch in batches {
        batch.columns().iter().for_each(|array| array.to_data().validate_full().unwrap());
        let columns = batch.columns().iter().zip(layout.columns());
        let printers: Vec<_> = columns.map(|(array, column)| Printer::new(array, &column.ty, &zone).unwrap()).collect();
        for row in 0..batch.num_rows() {
            let mut line = Vec::new();
            for printer in &printers {
                printer.write(row, &mut line);
                line.push(b';');
            }
            rows.push(String::from_utf8_lossy(&line[..line.len() - 1]).into_owned());
        }
    }
    rows
}

fn write(layout: &Layout, path: &Path, batches: &[RecordBatch]) -> skep_schemas::statistics::FileStatistics {
    let writer = layout.create(path).unwrap();
    let mut part = writer.part();
    batches.iter().for_each(|batch| part.write(batch).unwrap());
    part.flush().unwrap();
    writer.finish().unwrap()
}
