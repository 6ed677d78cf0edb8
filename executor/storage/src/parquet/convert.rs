//! Bringing a column as the file has it to the type that the table declares.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Int32Array, ListArray, StructArray, new_null_array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Decimal128Type, Int64Type, TimeUnit};
use arrow::row::{RowConverter, SortField};
use skep_functions::{NANOS_TYPE, TimeZone, arrow_type, cast_array, entry_fields, list_field};
use skep_schemas::{Error, HiveType, Result, StructField};

use super::{JULIAN_DAY_OF_1970, NANOS_PER_DAY};
use crate::evolve::mismatch;
use crate::split::internal;

/// `zone` is that from which the writer shifted its INT96 timestamps, if it did.
pub fn convert(array: &ArrayRef, ty: &HiveType, zone: Option<&TimeZone>) -> Result<ArrayRef> {
    let list = |offsets: &OffsetBuffer<i32>, items: ArrayRef| {
        let field = list_field(items.data_type().clone());
        Ok(Arc::new(ListArray::try_new(field, offsets.clone(), items, array.nulls().cloned()).map_err(internal)?) as _)
    };
    let entries = |entries: &StructArray, key, value| {
        let (keys, values) = (convert(entries.column(0), key, zone)?, convert(entries.column(1), value, zone)?);
        let fields = entry_fields(arrow_type(key), arrow_type(value));
        Result::<ArrayRef>::Ok(Arc::new(StructArray::try_new(fields, vec![keys, values], None).map_err(internal)?))
    };
    match (array.data_type(), ty) {
        (DataType::Null, _) => Ok(new_null_array(&arrow_type(ty), array.len())),
        (DataType::List(_), HiveType::Array(element)) => {
            let lists = array.as_list();
            list(lists.offsets(), convert(lists.values(), element, zone)?)
        }
        (DataType::Map(..), HiveType::Map(key, value)) => {
            let maps = array.as_map();
            list(maps.offsets(), entries(maps.entries(), key, value)?)
        }
        (DataType::List(item), HiveType::Map(key, value)) if matches!(item.data_type(), DataType::Struct(pair) if pair.len() >= 2) =>
        {
            let lists = array.as_list();
            let entries = entries(lists.values().as_struct(), key, value)?;
            let (offsets, kept) = last_of_each_key(lists.offsets(), entries.as_struct().column(0))?;
            list(&offsets, take(&entries, &kept, None).map_err(internal)?)
        }
        (DataType::Struct(stored), HiveType::Struct(fields)) => {
            let member =
                |field: &StructField| match stored.iter().position(|stored| stored.name().to_lowercase() == field.name)
                {
                    Some(index) => convert(array.as_struct().column(index), &field.ty, zone),
                    None => Ok(new_null_array(&arrow_type(&field.ty), array.len())),
                };
            structs(ty, fields.iter().map(member).collect::<Result<_>>()?, array)
        }
        // Writers disagree on whether a list's repeated group of one field is the element or only holds it.
        (_, HiveType::Struct(fields)) if fields.len() == 1 => {
            structs(ty, vec![convert(array, &fields[0].ty, zone)?], array)
        }
        (DataType::Struct(stored), _) if stored.len() == 1 => convert(array.as_struct().column(0), ty, zone),
        _ => primitive(array, ty, zone),
    }
}

/// A list of pairs that is read as a map can repeat a key. Gives the entries to keep, and their offsets.
fn last_of_each_key(offsets: &OffsetBuffer<i32>, keys: &ArrayRef) -> Result<(OffsetBuffer<i32>, Int32Array)> {
    let converter = RowConverter::new(vec![SortField::new(keys.data_type().clone())]).map_err(internal)?;
    let (rows, mut kept) = (converter.convert_columns(std::slice::from_ref(keys)).map_err(internal)?, Vec::new());
    let lengths = offsets.windows(2).map(|ends| {
        let (entries, known) = ((ends[0]..ends[1]).filter(|entry| keys.is_valid(*entry as usize)), kept.len());
        kept.extend(entries.map(|entry| (rows.row(entry as usize), entry)).collect::<HashMap<_, _>>().into_values());
        kept[known..].sort_unstable();
        kept.len() - known
    });
    Ok((OffsetBuffer::from_lengths(lengths), kept.into()))
}

fn structs(ty: &HiveType, members: Vec<ArrayRef>, like: &ArrayRef) -> Result<ArrayRef> {
    let DataType::Struct(fields) = arrow_type(ty) else { return Err(Error::internal(format!("{ty} is no struct"))) };
    Ok(Arc::new(StructArray::try_new(fields, members, like.nulls().cloned()).map_err(internal)?))
}

fn primitive(array: &ArrayRef, ty: &HiveType, zone: Option<&TimeZone>) -> Result<ArrayRef> {
    let recast = |stored: HiveType| Ok::<_, Error>((cast(array, &arrow_type(&stored)).map_err(internal)?, stored));
    let nanos = |nanos: Decimal128Array| Arc::new(nanos.with_data_type(NANOS_TYPE)) as ArrayRef;
    let (array, stored) = match array.data_type() {
        _ if !ty.is_primitive() => return Err(mismatch(array.data_type(), ty)),
        DataType::Boolean => recast(HiveType::Boolean)?,
        DataType::Int8 => recast(HiveType::TinyInt)?,
        DataType::Int16 | DataType::UInt8 => recast(HiveType::SmallInt)?,
        DataType::Int32 | DataType::UInt16 => recast(HiveType::Int)?,
        DataType::Int64 | DataType::UInt32 => recast(HiveType::BigInt)?,
        DataType::UInt64 => recast(HiveType::Decimal(20, 0))?,
        DataType::Float16 | DataType::Float32 => recast(HiveType::Float)?,
        DataType::Float64 => recast(HiveType::Double)?,
        DataType::Date32 => recast(HiveType::Date)?,
        DataType::Decimal128(precision, scale @ 0..) => recast(HiveType::Decimal(*precision, *scale as u8))?,
        DataType::FixedSizeBinary(12) if *ty != HiveType::Binary => {
            let times = nanos(Decimal128Array::from_unary(array.as_fixed_size_binary(), int96));
            match zone {
                Some(zone) => {
                    (cast_array(&times, &HiveType::TimestampLocal, &HiveType::Timestamp, zone)?, HiveType::Timestamp)
                }
                None => (times, HiveType::Timestamp),
            }
        }
        DataType::Timestamp(unit, _) => {
            let scale = match unit {
                TimeUnit::Second => 1_000_000_000,
                TimeUnit::Millisecond => 1_000_000,
                TimeUnit::Microsecond => 1_000,
                TimeUnit::Nanosecond => 1,
            };
            let ticks = cast(array, &DataType::Int64).map_err(internal)?;
            // Hive reads these as plain numbers too.
            if *ty == HiveType::BigInt {
                return Ok(ticks);
            }
            let times = ticks.as_primitive::<Int64Type>().unary::<_, Decimal128Type>(|ticks| i128::from(ticks) * scale);
            (nanos(times), HiveType::Timestamp)
        }
        DataType::BinaryView if *ty != HiveType::Binary => {
            (Arc::new(crate::arrays::lossy(array.as_binary_view())) as _, HiveType::String)
        }
        DataType::Utf8View if *ty != HiveType::Binary => recast(HiveType::String)?,
        DataType::Utf8View | DataType::BinaryView | DataType::FixedSizeBinary(_) => recast(HiveType::Binary)?,
        other => return Err(mismatch(other, ty)),
    };
    if stored == *ty {
        return Ok(array);
    }
    if stored.is_integer() && ty.is_integer() {
        // Unlike a CAST, this gives NULL for what does not fit.
        return cast(&array, &arrow_type(ty)).map_err(internal);
    }
    let is_time = |ty: &HiveType| matches!(ty, HiveType::Date | HiveType::Timestamp);
    if ty.is_text() || stored.is_text() || (stored.is_numeric() && ty.is_numeric()) || (is_time(&stored) && is_time(ty))
    {
        return cast_array(&array, &stored, ty, &TimeZone::default());
    }
    Err(mismatch(&stored, ty))
}

fn int96(bytes: &[u8]) -> i128 {
    let time = bytes.first_chunk().map_or(0, |time| i64::from_le_bytes(*time));
    let day = bytes.last_chunk().map_or(0, |day| i32::from_le_bytes(*day));
    i128::from(i64::from(day) - JULIAN_DAY_OF_1970) * i128::from(NANOS_PER_DAY) + i128::from(time)
}
