//! Values as JSON. Integers and finite floats are numbers; decimals, which a reader would round, are strings.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use skep_functions::TimeZone;
use skep_functions::text::Printer;
use skep_schemas::{Column, HiveType, Result};

/// Appends one value of an array.
type Writer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

/// Appends each row as an array, and a comma.
pub fn write(batch: &RecordBatch, columns: &[Column], zone: &TimeZone, out: &mut Vec<u8>) -> Result<()> {
    let writers = batch.columns().iter().zip(columns).map(|(array, column)| writer(array, &column.ty, zone));
    let writers = writers.collect::<Result<Vec<_>>>()?;
    for row in 0..batch.num_rows() {
        enclose(*b"[]", &writers, out, |writer, out| writer(row, out));
        out.push(b',');
    }
    Ok(())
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
