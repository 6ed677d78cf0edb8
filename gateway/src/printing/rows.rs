//! Rows as JSON and as CSV. In JSON, integers and finite floats are numbers; decimals, which a reader would round, are strings.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use skep_functions::TimeZone;
use skep_functions::text::Printer;
use skep_schemas::api::Format;
use skep_schemas::{HiveType, Result};

use super::hive::write_rows;
use crate::server::results::Shape;

/// Appends one value of an array.
type Writer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

fn writers<'a>(batch: &'a RecordBatch, shape: &'a Shape) -> Result<Vec<Writer<'a>>> {
    batch.columns().iter().zip(&shape.columns).map(|(array, column)| writer(array, &column.ty, &shape.zone)).collect()
}

/// Appends each row as an array, and a comma.
pub fn arrays(batch: &RecordBatch, shape: &Shape, out: &mut Vec<u8>) -> Result<()> {
    let writers = writers(batch, shape)?;
    for row in 0..batch.num_rows() {
        enclose(*b"[]", &writers, out, |writer, out| writer(row, out));
        out.push(b',');
    }
    Ok(())
}

/// The line of column names, in the formats that have one.
pub fn heading(format: Format, shape: &Shape, out: &mut Vec<u8>) {
    let names: Vec<&str> = shape.columns.iter().map(|column| column.name.as_str()).collect();
    match format {
        _ if names.is_empty() => {}
        Format::Csv => {
            record(names.iter().map(|name| move |out: &mut Vec<u8>| out.extend(name.bytes())).map(Some), out)
        }
        Format::Tsv if shape.header => out.extend(format!("{}\n", names.join("\t")).bytes()),
        _ => {}
    }
}

pub fn lines(format: Format, batch: &RecordBatch, shape: &Shape, out: &mut Vec<u8>) -> Result<()> {
    match format {
        Format::Tsv => write_rows(batch, &shape.columns, &shape.zone, shape.escape_line_ends, out)?,
        Format::Csv => {
            let cells = batch.columns().iter().zip(&shape.columns);
            let cells = cells.map(|(array, column)| Ok((array.logical_nulls(), cell(array, &column.ty, &shape.zone)?)));
            let cells = cells.collect::<Result<Vec<_>>>()?;
            for row in 0..batch.num_rows() {
                let values = cells.iter().map(|(nulls, write)| {
                    nulls
                        .as_ref()
                        .is_none_or(|nulls| nulls.is_valid(row))
                        .then_some(move |out: &mut Vec<u8>| write(row, out))
                });
                record(values, out);
            }
        }
        _ => {
            let writers = writers(batch, shape)?;
            for row in 0..batch.num_rows() {
                let members = shape.columns.iter().zip(&writers);
                enclose(*b"{}", members, out, |(column, value), out| member(&column.name, value, row, out));
                out.push(b'\n');
            }
        }
    }
    Ok(())
}

fn cell<'a>(array: &'a ArrayRef, ty: &'a HiveType, zone: &'a TimeZone) -> Result<Writer<'a>> {
    Ok(match ty {
        HiveType::Array(_) | HiveType::Map(..) | HiveType::Struct(_) | HiveType::Union(_) => writer(array, ty, zone)?,
        HiveType::Binary => {
            Box::new(|row, out| out.extend(BASE64_STANDARD.encode(array.as_binary_view().value(row)).bytes()))
        }
        _ => {
            let printer = Printer::new(array, ty, zone)?;
            Box::new(move |row, out| printer.write(row, out))
        }
    })
}

/// A line of CSV. NULL is nothing at all, and so an empty string is `""`.
fn record(values: impl Iterator<Item = Option<impl Fn(&mut Vec<u8>)>>, out: &mut Vec<u8>) {
    for (index, value) in values.enumerate() {
        out.extend((index > 0).then_some(b','));
        let Some(write) = value else { continue };
        let start = out.len();
        write(out);
        if out.len() == start || out[start..].iter().any(|byte| b"\",\r\n".contains(byte)) {
            let text = out.split_off(start);
            out.push(b'"');
            out.extend(text.into_iter().flat_map(|byte| std::iter::repeat_n(byte, 1 + usize::from(byte == b'"'))));
            out.push(b'"');
        }
    }
    out.extend(b"\r\n");
}

fn enclose<T>(
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        write(item, out);
    }
    out.push(close);
}

fn string(text: &str, out: &mut Vec<u8>) {
    // Writing to memory cannot fail.
    let _ = serde_json::to_writer(out, text);
}

/// Makes a string of what `out` holds from `start` on.
fn quote_from(start: usize, out: &mut Vec<u8>) {
    let text = out.split_off(start);
    string(&String::from_utf8_lossy(&text), out);
}

fn writer<'a>(array: &'a ArrayRef, ty: &'a HiveType, zone: &'a TimeZone) -> Result<Writer<'a>> {
    let items = |row: usize| {
        let offsets = array.as_list::<i32>().value_offsets();
        offsets[row] as usize..offsets[row + 1] as usize
    };
    let present: Writer = match ty {
        HiveType::Array(element) => {
            let element = writer(array.as_list::<i32>().values(), element, zone)?;
            Box::new(move |row, out| enclose(*b"[]", items(row), out, &element))
        }
        HiveType::Map(key, value) => {
            let entries = array.as_list::<i32>().values().as_struct();
            let (key, value) = (writer(entries.column(0), key, zone)?, writer(entries.column(1), value, zone)?);
            let entry = move |entry, out: &mut Vec<u8>| {
                let start = out.len();
                key(entry, out);
                if out.get(start) != Some(&b'"') {
                    quote_from(start, out);
                }
                out.push(b':');
                value(entry, out);
            };
            Box::new(move |row, out| enclose(*b"{}", items(row), out, &entry))
        }
        HiveType::Struct(fields) => {
            let members = array.as_struct().columns().iter().zip(fields);
            let members = members.map(|(member, field)| Ok((&field.name, writer(member, &field.ty, zone)?)));
            let members = members.collect::<Result<Vec<_>>>()?;
            Box::new(move |row, out| enclose(*b"{}", &members, out, |(name, value), out| member(name, value, row, out)))
        }
        HiveType::Union(types) => {
            let arrays = array.as_struct().columns();
            let members = arrays[1..].iter().zip(types).map(|(member, ty)| writer(member, ty, zone));
            let (tags, members) =
                (arrays[0].as_primitive::<arrow::datatypes::Int8Type>(), members.collect::<Result<Vec<_>>>()?);
            Box::new(move |row, out| {
                let tag = tags.value(row);
                enclose(*b"{}", members.get(tag as usize), out, |value, out| member(&tag.to_string(), value, row, out));
            })
        }
        HiveType::Binary => {
            Box::new(|row, out| string(&BASE64_STANDARD.encode(array.as_binary_view().value(row)), out))
        }
        _ => {
            let printer = Printer::new(array, ty, zone)?;
            Box::new(move |row, out| {
                let start = out.len();
                printer.write(row, out);
                let finite =
                    matches!(ty, HiveType::Float | HiveType::Double) && out.last().is_some_and(u8::is_ascii_digit);
                if !(finite || ty.is_integer() || *ty == HiveType::Boolean) {
                    quote_from(start, out);
                }
            })
        }
    };
    let nulls = array.logical_nulls();
    Ok(Box::new(move |row, out| match nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
        true => out.extend(b"null"),
        false => present(row, out),
    }))
}

fn member(name: &str, value: &Writer, row: usize, out: &mut Vec<u8>) {
    string(name, out);
    out.push(b':');
    value(row, out);
}
