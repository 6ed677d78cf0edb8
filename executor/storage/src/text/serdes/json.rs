//! JsonSerDe: one object a line, whose keys name columns in any case.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, RecordBatch};
use serde_json::value::RawValue;
use skep_functions::TimeZone;
use skep_functions::text::Printer;
use skep_schemas::{Column, Error, HiveType, Result, StructField};

use crate::arrays::{Cell, lists, maps, portions, structs};
use crate::split::Projection;
use crate::strays::quote;
use crate::text::columns::{ColumnParser, Misses};
use crate::text::dialect::Dialect;

/// Values stay text until their column's type is known, so that a decimal loses no digit.
type Object<'a> = BTreeMap<String, &'a RawValue>;

fn fold_keys(object: Object) -> Object {
    object.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect()
}

pub fn parse(
    name: &str,
    block: &[u8],
    projection: &Projection,
    dialect: &Dialect,
    lenient: bool,
    misses: &mut [Misses],
) -> Result<Vec<RecordBatch>> {
    let text = String::from_utf8_lossy(block);
    let object = |line| match serde_json::from_str(line) {
        Ok(object) => Ok(fold_keys(object)),
        Err(_) if lenient || line.trim().is_empty() => Ok(Object::new()),
        Err(cause) => {
            Err(Error::data(format!("{name} has a line that is no JSON object ({cause}): {}", quote(line.as_bytes())))
                .hint(
                    "JsonSerDe reads one object a line; the SerDe property ignore.malformed.json=true skips the rest",
                ))
        }
    };
    let objects = text.split_terminator('\n').map(object).collect::<Result<Vec<_>>>()?;
    let batch = |rows: std::ops::Range<usize>| {
        let arrays = projection.columns.iter().zip(misses.iter_mut()).map(|((_, column), misses)| {
            let values: Vec<_> = objects[rows.clone()].iter().map(|object| object.get(&column.name).copied()).collect();
            array(&values, &column.ty, dialect, misses)
        });
        projection.batch(arrays.collect::<Result<_>>()?, rows.len())
    };
    portions(objects.len()).map(batch).collect()
}

/// Each value as a `T`. One of another shape is a miss.
fn shaped<'a, T: serde::Deserialize<'a>>(values: &[Option<&'a RawValue>], misses: &mut Misses) -> Vec<Option<T>> {
    let shape = |(row, value): (usize, &Option<&'a RawValue>)| {
        let text = (*value)?.get();
        serde_json::from_str(text).inspect_err(|_| misses.add(text.as_bytes(), row)).ok()
    };
    values.iter().enumerate().map(shape).collect()
}

fn offsets(lengths: impl Iterator<Item = usize>) -> Vec<i32> {
    let ends = lengths.scan(0, |end, length| {
        *end += length as i32;
        Some(*end)
    });
    std::iter::once(0).chain(ends).collect()
}

fn array(values: &[Option<&RawValue>], ty: &HiveType, dialect: &Dialect, misses: &mut Misses) -> Result<ArrayRef> {
    match ty {
        HiveType::Array(element) => {
            let rows = shaped::<Vec<&RawValue>>(values, misses);
            let items: Vec<_> = rows.iter().flatten().flatten().map(|item| Some(*item)).collect();
            let offsets = offsets(rows.iter().map(|row| row.as_ref().map_or(0, Vec::len)));
            lists(offsets, array(&items, element, dialect, misses)?, rows.iter().map(Option::is_some).collect())
        }
        HiveType::Map(key, value) => {
            let rows = shaped::<Object>(values, misses);
            let entries = || rows.iter().flatten().flatten();
            let keys = primitives(entries().map(|(key, _)| Some(key.clone())), key, dialect, misses)?;
            let values = array(&entries().map(|(_, value)| Some(*value)).collect::<Vec<_>>(), value, dialect, misses)?;
            let offsets = offsets(rows.iter().map(|row| row.as_ref().map_or(0, Object::len)));
            maps(offsets, keys, values, rows.iter().map(Option::is_some).collect())
        }
        HiveType::Struct(fields) => {
            let rows: Vec<_> = shaped::<Object>(values, misses).into_iter().map(|row| row.map(fold_keys)).collect();
            let member = |field: &StructField| {
                let values: Vec<_> = rows.iter().map(|row| row.as_ref()?.get(&field.name).copied()).collect();
                array(&values, &field.ty, dialect, misses)
            };
            structs(ty, fields.iter().map(member).collect::<Result<_>>()?, rows.iter().map(Option::is_some).collect())
        }
        HiveType::Union(_) => Err(Error::unsupported("JsonSerDe cannot read a UNIONTYPE")),
        _ => {
            let text = |value: &Option<&RawValue>| match (*value)?.get() {
                "null" => None,
                string if string.starts_with('"') => serde_json::from_str(string).ok(),
                other => Some(other.to_owned()),
            };
            primitives(values.iter().map(text), ty, dialect, misses)
        }
    }
}

fn primitives(
    texts: impl Iterator<Item = Option<String>>,
    ty: &HiveType,
    dialect: &Dialect,
    misses: &mut Misses,
) -> Result<ArrayRef> {
    let mut block = String::new();
    let cell = |text: Option<String>| {
        let Some(text) = text else { return Cell::MISSING };
        let start = block.len() as u32;
        block.push_str(&text);
        Cell { start, end: block.len() as u32 }
    };
    let cells: Vec<Cell> = texts.map(cell).collect();
    ColumnParser::new(block.into(), dialect, ty.is_text()).parse(&cells, ty, 0, misses)
}

/// A row is written as Hive prints a struct of its columns.
pub fn write(
    batch: &RecordBatch,
    columns: &[Column],
    zone: &TimeZone,
    out: &mut Vec<u8>,
    mut mark: impl FnMut(usize),
) -> Result<()> {
    let fields = columns.iter().map(|column| StructField { name: column.name.clone(), ty: column.ty.clone() });
    let ty = HiveType::Struct(fields.collect());
    let rows = structs(&ty, batch.columns().to_vec(), arrow::buffer::NullBuffer::new_valid(batch.num_rows()))?;
    let printer = Printer::new(&rows, &ty, zone)?;
    for row in 0..batch.num_rows() {
        printer.write(row, out);
        mark(out.len());
        out.push(b'\n');
    }
    Ok(())
}
