//! JsonSerDe: one object a line, whose keys name columns in any case.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use arrow::array::{ArrayRef, RecordBatch};
use bytes::Bytes;
use hashbrown::HashMap;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use skep_functions::TimeZone;
use skep_functions::text::Printer;
use skep_schemas::{Column, Error, HiveType, Result, StructField};

use super::keys::Keys;
use crate::arrays::{Cell, lists, maps, portions, structs};
use crate::split::Projection;
use crate::strays::quote;
use crate::text::columns::{ColumnParser, Misses};
use crate::text::dialect::Dialect;
use crate::text::fields::lines;

/// Values stay text until their column's type is known, so that a decimal loses no digit.
type Object<'a> = BTreeMap<String, &'a RawValue>;

/// Sorts the members of objects into columns, by their names.
struct Members<'a, 'n> {
    keys: &'n Keys,
    /// Each column's key, folded.
    names: &'n [Cow<'n, str>],
    places: HashMap<&'n str, usize>,
    columns: Vec<Vec<Option<&'a RawValue>>>,
    row: usize,
}

impl<'a, 'n> Members<'a, 'n> {
    fn new(keys: &'n Keys, names: &'n [Cow<'n, str>], rows: usize) -> Self {
        let places = names.iter().map(AsRef::as_ref).zip(0..).collect();
        Self { keys, names, places, columns: vec![vec![None; rows]; names.len()], row: 0 }
    }

    /// Text that is no object leaves its row NULL.
    fn add(&mut self, row: usize, text: &'a str) -> serde_json::Result<()> {
        let mut json = serde_json::Deserializer::from_str(text);
        self.row = row;
        let outcome = json.deserialize_map(&mut *self).and_then(|()| json.end());
        outcome.inspect_err(|_| self.columns.iter_mut().for_each(|column| column[row] = None))
    }

    fn column(&self, name: &str) -> &[Option<&'a RawValue>] {
        self.places.get(&*self.keys.of(name)).map_or(&[], |place| &self.columns[*place])
    }
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Visitor<'a> for &mut Members<'a, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut members: M) -> Result<(), M::Error> {
        // Members mostly come in the order of the columns.
        let mut next = 0;
        while let Some((Key(key), value)) = members.next_entry()? {
            let place = (self.places.len() == self.names.len() && self.names.get(next) == Some(&key)).then_some(next);
            if let Some(place) = place.or_else(|| self.places.get(&*self.keys.fold(&key)).copied()) {
                (self.columns[place][self.row], next) = (Some(value), place + 1);
            }
        }
        Ok(())
    }
}

/// Reads a string even if it has half of a surrogate pair, as text that was cut in Java or JavaScript does.
struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        // Such a half comes as three bad bytes, the first 0xED. Java writes one question mark for it.
        let mut text = String::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            text.extend([chunk.valid(), if chunk.invalid().starts_with(&[0xED]) { "?" } else { "" }]);
        }
        Ok(text)
    }
}

pub fn parse(
    name: &str,
    block: Bytes,
    projection: &Projection,
    dialect: &Dialect,
    (keys, lenient): (&Keys, bool),
    misses: &mut [Misses],
) -> Result<Vec<RecordBatch>> {
    let Ok(text) = simdutf8::basic::from_utf8(&block) else {
        return parse(
            name,
            String::from_utf8_lossy(&block).into_owned().into(),
            projection,
            dialect,
            (keys, lenient),
            misses,
        );
    };
    let lines: Vec<&str> = lines(&block, None).map(|line| &text[line]).collect();
    let names = Vec::from_iter(projection.columns.iter().map(|(_, column)| keys.of(&column.name)));
    let source = Source { parser: ColumnParser::new(block.clone(), dialect, true), block: &block, dialect, keys };
    let batch = |rows: std::ops::Range<usize>| {
        let mut members = Members::new(keys, &names, rows.len());
        for (row, line) in lines[rows.clone()].iter().enumerate() {
            if let Some(cause) = members.add(row, line).err().filter(|_| !lenient && !line.trim().is_empty()) {
                let message = format!("{name} has a line that is no JSON object ({cause}): {}", quote(line.as_bytes()));
                let hint =
                    "JsonSerDe reads one object a line; the SerDe property ignore.malformed.json=true skips the rest";
                return Err(Error::data(message).hint(hint));
            }
        }
        let arrays = projection.columns.iter().zip(misses.iter_mut());
        let arrays =
            arrays.map(|((_, column), misses)| array(members.column(&column.name), &column.ty, &source, misses));
        projection.batch(arrays.collect::<Result<_>>()?, rows.len())
    };
    portions(lines.len()).map(batch).collect()
}

/// The block that values lie in.
struct Source<'a> {
    block: &'a [u8],
    parser: ColumnParser<'a>,
    dialect: &'a Dialect,
    keys: &'a Keys,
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

fn array<'a>(values: &[Option<&'a RawValue>], ty: &HiveType, source: &Source, misses: &mut Misses) -> Result<ArrayRef> {
    match ty {
        HiveType::Array(element) => {
            let rows = shaped::<Vec<&RawValue>>(values, misses);
            let items: Vec<_> = rows.iter().flatten().flatten().map(|item| Some(*item)).collect();
            let offsets = offsets(rows.iter().map(|row| row.as_ref().map_or(0, Vec::len)));
            lists(offsets, array(&items, element, source, misses)?, rows.iter().map(Option::is_some).collect())
        }
        HiveType::Map(key, value) => {
            let folded =
                |row: Object<'a>| row.into_iter().map(|(key, value)| (source.keys.of_entry(key), value)).collect();
            let rows: Vec<Option<Object>> = shaped(values, misses).into_iter().map(|row| row.map(folded)).collect();
            let entries = || rows.iter().flatten().flatten();
            let keys = primitives(entries().map(|(key, _)| Some(key.clone())), key, source.dialect, misses)?;
            let values = array(&entries().map(|(_, value)| Some(*value)).collect::<Vec<_>>(), value, source, misses)?;
            let offsets = offsets(rows.iter().map(|row| row.as_ref().map_or(0, Object::len)));
            maps(offsets, keys, values, rows.iter().map(Option::is_some).collect())
        }
        HiveType::Struct(fields) => {
            let names = Vec::from_iter(fields.iter().map(|field| source.keys.of(&field.name)));
            let mut members = Members::new(source.keys, &names, values.len());
            let is_object = |(row, value): (usize, &Option<&'a RawValue>)| {
                value.is_some_and(|value| {
                    members.add(row, value.get()).inspect_err(|_| misses.add(value.get().as_bytes(), row)).is_ok()
                })
            };
            let present = values.iter().enumerate().map(is_object).collect();
            let member = |field: &StructField| array(members.column(&field.name), &field.ty, source, misses);
            structs(ty, fields.iter().map(member).collect::<Result<_>>()?, present)
        }
        HiveType::Union(_) => Err(Error::unsupported("JsonSerDe cannot read a UNIONTYPE")),
        _ => {
            let text = |value: &Option<&RawValue>| match (*value)?.get() {
                "null" => None,
                string if string.starts_with('"') => {
                    serde_json::Deserializer::from_str(string).deserialize_bytes(Lossy).ok()
                }
                other => Some(other.to_owned()),
            };
            // Unless a string has an escape, the values are read where they lie.
            let cell = |value: &Option<&RawValue>| match value.map_or(&b"null"[..], |value| value.get().as_bytes()) {
                b"null" => Some(Cell::MISSING),
                [b'"', inside @ .., b'"'] => (!inside.contains(&b'\\')).then(|| Cell::of(inside, source.block)),
                other => Some(Cell::of(other, source.block)),
            };
            match values.iter().map(cell).collect::<Option<Vec<Cell>>>() {
                Some(cells) => source.parser.parse(&cells, ty, 1, misses),
                None => primitives(values.iter().map(text), ty, source.dialect, misses),
            }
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

pub fn write(
    batch: &RecordBatch,
    columns: &[Column],
    keys: &Keys,
    zone: &TimeZone,
    out: &mut Vec<u8>,
    mut mark: impl FnMut(usize),
) -> Result<()> {
    let fields = columns.iter().map(|column| StructField { name: column.name.clone(), ty: column.ty.clone() });
    let ty = HiveType::Struct(fields.collect());
    let rows = structs(&ty, batch.columns().to_vec(), arrow::buffer::NullBuffer::new_valid(batch.num_rows()))?;
    let ty = keys.written(&ty);
    let printer = Printer::json(&rows, &ty, zone)?;
    for row in 0..batch.num_rows() {
        printer.write(row, out);
        mark(out.len());
        out.push(b'\n');
    }
    Ok(())
}
