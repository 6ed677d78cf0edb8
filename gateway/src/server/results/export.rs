//! Skep's arrays in the types that other readers of Arrow expect.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, RecordBatchOptions, StructArray, new_empty_array,
};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Decimal128Type, DurationMicrosecondType, Field, Fields, IntervalUnit, Schema, SchemaRef,
    TimestampMicrosecondType,
};
use arrow::error::ArrowError;
use skep_functions::arrow_type;
use skep_schemas::{HiveType, Result};

use super::{Shape, failed};

pub fn schema(shape: &Shape) -> Result<SchemaRef> {
    let empty = shape.columns.iter().map(|column| new_empty_array(&arrow_type(&column.ty)));
    Ok(converted(&empty.collect::<Vec<_>>(), 0, shape)?.schema())
}

pub fn batch(batch: &RecordBatch, shape: &Shape) -> Result<RecordBatch> {
    converted(batch.columns(), batch.num_rows(), shape)
}

fn converted(arrays: &[ArrayRef], rows: usize, shape: &Shape) -> Result<RecordBatch> {
    let members = shape.columns.iter().map(|column| (column.name.clone(), &column.ty));
    let (fields, arrays) = convert_all(arrays, members).map_err(failed)?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options).map_err(failed)
}

fn convert_all<'a>(
    arrays: &[ArrayRef],
    members: impl Iterator<Item = (String, &'a HiveType)>,
) -> Result<(Fields, Vec<ArrayRef>), ArrowError> {
    let one = |(array, (name, ty)): (_, (String, _))| {
        convert(array, ty).map(|array| (Field::new(name, array.data_type().clone(), true), array))
    };
    let (fields, arrays): (Vec<_>, _) = arrays.iter().zip(members).map(one).collect::<Result<_, _>>()?;
    Ok((fields.into(), arrays))
}

fn convert(array: &ArrayRef, ty: &HiveType) -> Result<ArrayRef, ArrowError> {
    // In nanoseconds, 64 bits would end in 2262, and 9999-12-31 is a common value.
    let micros = |nanos: i128| nanos.div_euclid(1000) as i64;
    let record =
        |(fields, arrays)| StructArray::try_new_with_length(fields, arrays, array.nulls().cloned(), array.len());
    // The items of a slice alone.
    let items = || {
        let offsets = array.as_list::<i32>().offsets();
        let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        (
            arrow::buffer::OffsetBuffer::<i32>::from_lengths(offsets.lengths()),
            array.as_list::<i32>().values().slice(first, last - first),
        )
    };
    Ok(match ty {
        HiveType::String | HiveType::Varchar(_) | HiveType::Char(_) => cast(array, &DataType::Utf8)?,
        HiveType::Binary => cast(array, &DataType::Binary)?,
        HiveType::Timestamp | HiveType::TimestampLocal => {
            let times = array.as_primitive::<Decimal128Type>().unary::<_, TimestampMicrosecondType>(micros);
            Arc::new(times.with_timezone_opt((*ty == HiveType::TimestampLocal).then_some("UTC")))
        }
        HiveType::IntervalDayTime => {
            Arc::new(array.as_primitive::<Decimal128Type>().unary::<_, DurationMicrosecondType>(micros))
        }
        HiveType::IntervalYearMonth => cast(array, &DataType::Interval(IntervalUnit::YearMonth))?,
        HiveType::Array(element) => {
            let (offsets, values) = items();
            let values = convert(&values, element)?;
            let field = Field::new_list_field(values.data_type().clone(), true);
            Arc::new(ListArray::try_new(field.into(), offsets, values, array.nulls().cloned())?)
        }
        HiveType::Map(key, value) => {
            let (offsets, entries) = items();
            let (keys, values) =
                (convert(entries.as_struct().column(0), key)?, convert(entries.as_struct().column(1), value)?);
            let fields = [("key", &keys), ("value", &values)]
                .map(|(name, array)| Field::new(name, array.data_type().clone(), name == "value"));
            let entries = StructArray::try_new(fields.into_iter().collect(), vec![keys, values], None)?;
            let field = Field::new("entries", entries.data_type().clone(), false);
            Arc::new(MapArray::try_new(field.into(), offsets, entries, array.nulls().cloned(), false)?)
        }
        HiveType::Struct(fields) => {
            let members = fields.iter().map(|field| (field.name.clone(), &field.ty));
            Arc::new(record(convert_all(array.as_struct().columns(), members)?)?)
        }
        HiveType::Union(types) => {
            let names = array.as_struct().fields().iter().map(|field| field.name().clone());
            let members = names.zip(std::iter::once(&HiveType::TinyInt).chain(types));
            Arc::new(record(convert_all(array.as_struct().columns(), members)?)?)
        }
        _ => array.clone(),
    })
}
