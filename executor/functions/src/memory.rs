//! How each Hive type is held in Arrow. Equal Hive types give equal Arrow types.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use skep_schemas::HiveType;

/// Seconds with nine decimals: the raw `i128` is nanoseconds. Hive needs both nanoseconds and the year 9999, which
/// Arrow's 64-bit timestamps cannot hold together.
pub const NANOS_TYPE: DataType = DataType::Decimal128(38, 9);

/// The Arrow type that holds values of `ty`.
///
/// A CHAR is held without its trailing spaces. A TIMESTAMP is its wall-clock time read as UTC; a TIMESTAMP WITH
/// LOCAL TIME ZONE is the instant. A MAP is a list of entries, so that it can be grouped and sorted.
pub fn arrow_type(ty: &HiveType) -> DataType {
    match ty {
        HiveType::Void => DataType::Null,
        HiveType::Boolean => DataType::Boolean,
        HiveType::TinyInt => DataType::Int8,
        HiveType::SmallInt => DataType::Int16,
        HiveType::Int | HiveType::IntervalYearMonth => DataType::Int32,
        HiveType::BigInt => DataType::Int64,
        HiveType::Float => DataType::Float32,
        HiveType::Double => DataType::Float64,
        HiveType::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale as i8),
        HiveType::String | HiveType::Varchar(_) | HiveType::Char(_) => DataType::Utf8View,
        HiveType::Binary => DataType::BinaryView,
        HiveType::Date => DataType::Date32,
        HiveType::Timestamp | HiveType::TimestampLocal | HiveType::IntervalDayTime => NANOS_TYPE,
        HiveType::Array(element) => DataType::List(list_field(arrow_type(element))),
        HiveType::Map(key, value) => {
            DataType::List(list_field(DataType::Struct(entry_fields(arrow_type(key), arrow_type(value)))))
        }
        HiveType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| Field::new(&field.name, arrow_type(&field.ty), true)).collect())
        }
        HiveType::Union(members) => {
            let members =
                members.iter().enumerate().map(|(tag, ty)| Field::new(format!("field{tag}"), arrow_type(ty), true));
            DataType::Struct(std::iter::once(Field::new("tag", DataType::Int8, true)).chain(members).collect())
        }
    }
}

/// The element field of every list.
pub fn list_field(element: DataType) -> FieldRef {
    Arc::new(Field::new_list_field(element, true))
}

/// The fields of a map's entries.
pub fn entry_fields(key: DataType, value: DataType) -> Fields {
    Fields::from(vec![Field::new("key", key, true), Field::new("value", value, true)])
}
