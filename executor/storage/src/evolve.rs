//! Bringing a column from the type that it was written with to the one that the table has now.

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use skep_functions::{TimeZone, arrow_type, cast_array};
use skep_schemas::{Error, HiveType, Result, StructField};

use crate::arrays::{lists, maps, structs};
use crate::split::internal;

/// A struct's fields are found by name, and those that `from` lacks are NULL.
pub fn evolve(array: &ArrayRef, from: &HiveType, to: &HiveType) -> Result<ArrayRef> {
    use HiveType::*;
    let present = || array.nulls().cloned().unwrap_or_else(|| NullBuffer::new_valid(array.len()));
    let absent = |ty: &HiveType| Ok(new_null_array(&arrow_type(ty), array.len()));
    let offsets = || array.as_list::<i32>().offsets().to_vec();
    match (from, to) {
        _ if from == to => Ok(array.clone()),
        (Array(from), Array(to)) => lists(offsets(), evolve(array.as_list::<i32>().values(), from, to)?, present()),
        (Map(from_key, from_value), Map(key, value)) => {
            let entries = array.as_list::<i32>().values().as_struct();
            let (keys, values) = (entries.column(0), entries.column(1));
            maps(offsets(), evolve(keys, from_key, key)?, evolve(values, from_value, value)?, present())
        }
        (Struct(stored), Struct(fields)) => {
            let member = |field: &StructField| match stored.iter().position(|stored| stored.name == field.name) {
                Some(index) => evolve(array.as_struct().column(index), &stored[index].ty, &field.ty),
                None => absent(&field.ty),
            };
            structs(to, fields.iter().map(member).collect::<Result<_>>()?, present())
        }
        (Union(stored), Union(members)) if stored.len() <= members.len() => {
            let arrays = array.as_struct().columns();
            let member =
                |(tag, ty)| stored.get(tag).map_or_else(|| absent(ty), |from| evolve(&arrays[tag + 1], from, ty));
            let members = std::iter::once(Ok(arrays[0].clone())).chain(members.iter().enumerate().map(member));
            structs(to, members.collect::<Result<_>>()?, present())
        }
        // Unlike a CAST, this gives NULL for what does not fit.
        _ if (from.is_integer() || matches!(from, Float | Double)) && to.is_integer() => {
            cast(array, &arrow_type(to)).map_err(internal)
        }
        _ => cast_array(array, from, to, &TimeZone::system()).map_err(|_| mismatch(from, to)),
    }
}

pub fn mismatch(stored: &impl std::fmt::Display, wanted: &HiveType) -> Error {
    Error::data(format!("the file has {stored} where the table has {wanted}"))
        .hint("declare the type that the file has")
}

pub fn in_column(name: &str, error: Error) -> Error {
    Error { message: format!("in the column {name}, {}", error.message), ..error }
}
