//! The Parquet schema that Hive writes for a table.

use std::sync::Arc;

use parquet::basic::{ConvertedType, LogicalType, Repetition, Type as Physical};
use parquet::schema::types::{Type, TypePtr};
use skep_schemas::{Column, Error, HiveType, Result};

use crate::split::internal;

/// The schema, and the type of each of its leaves.
pub fn schema(columns: &[Column]) -> Result<(TypePtr, Vec<HiveType>)> {
    let mut leaves = Vec::new();
    let fields = columns.iter().map(|column| field(&column.name, &column.ty, Repetition::OPTIONAL, &mut leaves));
    let root = Type::group_type_builder("hive_schema").with_fields(fields.collect::<Result<_>>()?);
    Ok((Arc::new(root.build().map_err(internal)?), leaves))
}

/// The fewest bytes that hold any number of `precision` digits, with its sign.
pub fn decimal_bytes(precision: u8) -> usize {
    (129 - (10_u128.pow(precision.into()) - 1).leading_zeros() as usize).div_ceil(8)
}

fn group(name: &str, repetition: Repetition, logical: Option<LogicalType>, fields: Vec<TypePtr>) -> Result<TypePtr> {
    let group = Type::group_type_builder(name).with_repetition(repetition).with_logical_type(logical);
    group.with_fields(fields).build().map(Arc::new).map_err(internal)
}

fn field(name: &str, ty: &HiveType, repetition: Repetition, leaves: &mut Vec<HiveType>) -> Result<TypePtr> {
    let primitive = |physical| Type::primitive_type_builder(name, physical).with_repetition(repetition);
    let leaf = match ty {
        HiveType::Array(element) => {
            let element = field("array_element", element, Repetition::OPTIONAL, leaves)?;
            let bag = group("bag", Repetition::REPEATED, None, vec![element])?;
            return group(name, repetition, Some(LogicalType::List), vec![bag]);
        }
        HiveType::Map(key, value) => {
            let key = field("key", key, Repetition::REQUIRED, leaves)?;
            let value = field("value", value, Repetition::OPTIONAL, leaves)?;
            let entries = group("key_value", Repetition::REPEATED, None, vec![key, value])?;
            return group(name, repetition, Some(LogicalType::Map), vec![entries]);
        }
        HiveType::Struct(members) => {
            let members = members.iter().map(|member| field(&member.name, &member.ty, Repetition::OPTIONAL, leaves));
            return group(name, repetition, None, members.collect::<Result<_>>()?);
        }
        HiveType::Boolean => primitive(Physical::BOOLEAN),
        HiveType::TinyInt => primitive(Physical::INT32).with_converted_type(ConvertedType::INT_8),
        HiveType::SmallInt => primitive(Physical::INT32).with_converted_type(ConvertedType::INT_16),
        HiveType::Int => primitive(Physical::INT32),
        HiveType::BigInt => primitive(Physical::INT64),
        HiveType::Float => primitive(Physical::FLOAT),
        HiveType::Double => primitive(Physical::DOUBLE),
        HiveType::Date => primitive(Physical::INT32).with_logical_type(Some(LogicalType::Date)),
        HiveType::Timestamp => primitive(Physical::INT96),
        HiveType::Binary => primitive(Physical::BYTE_ARRAY),
        HiveType::String | HiveType::Varchar(_) | HiveType::Char(_) => {
            primitive(Physical::BYTE_ARRAY).with_logical_type(Some(LogicalType::String))
        }
        &HiveType::Decimal(precision, scale) => primitive(Physical::FIXED_LEN_BYTE_ARRAY)
            .with_length(decimal_bytes(precision) as i32)
            .with_logical_type(Some(LogicalType::decimal(scale.into(), precision.into())))
            .with_precision(precision.into())
            .with_scale(scale.into()),
        _ => {
            return Err(
                Error::invalid(format!("Parquet cannot hold {name}, of the type {ty}")).hint("cast it to another")
            );
        }
    };
    leaves.push(ty.clone());
    leaf.build().map(Arc::new).map_err(internal)
}
