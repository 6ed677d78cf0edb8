//! Results in columns, straight from Arrow's.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanBufferBuilder, RecordBatch};
use arrow::datatypes::{Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type};
use skep_functions::TimeZone;
use skep_functions::text::{self, Printer};
use skep_schemas::{Column, Error, HiveType, Result};

use super::NEWEST_PROTOCOL;
use crate::thrift::wire::{self, Encode, Opaque, begin_field, begin_list, encode_bytes, fields};

/// A type's number in this protocol, its name, and its number in JDBC.
pub fn identify(ty: &HiveType) -> (i32, &'static str, i32) {
    match ty {
        HiveType::Boolean => (0, "BOOLEAN", 16),
        HiveType::TinyInt => (1, "TINYINT", -6),
        HiveType::SmallInt => (2, "SMALLINT", 5),
        HiveType::Int => (3, "INT", 4),
        HiveType::BigInt => (4, "BIGINT", -5),
        HiveType::Float => (5, "FLOAT", 6),
        HiveType::Double => (6, "DOUBLE", 8),
        HiveType::String => (7, "STRING", 12),
        HiveType::Timestamp => (8, "TIMESTAMP", 93),
        HiveType::Binary => (9, "BINARY", -2),
        HiveType::Array(_) => (10, "ARRAY", 2003),
        HiveType::Map(..) => (11, "MAP", 2000),
        HiveType::Struct(_) => (12, "STRUCT", 2002),
        HiveType::Union(_) => (13, "UNIONTYPE", 1111),
        HiveType::Decimal(..) => (15, "DECIMAL", 3),
        HiveType::Void => (16, "VOID", 0),
        HiveType::Date => (17, "DATE", 91),
        HiveType::Varchar(_) => (18, "VARCHAR", 12),
        HiveType::Char(_) => (19, "CHAR", 1),
        HiveType::IntervalYearMonth => (20, "INTERVAL_YEAR_MONTH", 1111),
        HiveType::IntervalDayTime => (21, "INTERVAL_DAY_TIME", 1111),
        HiveType::TimestampLocal => (22, "TIMESTAMP WITH LOCAL TIME ZONE", 1111),
    }
}

pub fn schema(columns: &[Column], protocol: i32) -> impl Encode {
    let describe = |(position, Column { name, ty, .. }): (i32, &Column)| {
        let qualifiers = match *ty {
            HiveType::Decimal(precision, scale) => vec![("precision", (precision.into(),)), ("scale", (scale.into(),))],
            HiveType::Varchar(length) | HiveType::Char(length) => vec![("characterMaximumLength", (length as i32,))],
            _ => Vec::new(),
        };
        let qualifiers = (!qualifiers.is_empty()).then(|| (BTreeMap::from_iter(qualifiers),));
        let known = if *ty == HiveType::TimestampLocal && protocol < NEWEST_PROTOCOL { &HiveType::String } else { ty };
        fields!(1 => name, 2 => (vec![((identify(known).0, qualifiers),)],), 3 => position)
    };
    ((1..).zip(columns).map(describe).collect::<Vec<_>>(),)
}

/// The rows of one fetch.
pub struct RowSet<'a> {
    columns: &'a [Column],
    zone: &'a TimeZone,
    /// For each column, its encoded values, and a bit for each that is NULL.
    parts: Vec<(Vec<u8>, BooleanBufferBuilder)>,
    pub rows: usize,
}

/// Which member of TColumn holds a type, and the kind of its values. All but numbers go as text.
fn carrier(ty: &HiveType) -> (i16, u8) {
    match ty {
        HiveType::Boolean => (1, wire::BOOL),
        HiveType::TinyInt => (2, wire::BYTE),
        HiveType::SmallInt => (3, wire::I16),
        HiveType::Int => (4, wire::I32),
        HiveType::BigInt => (5, wire::I64),
        HiveType::Float | HiveType::Double => (6, wire::DOUBLE),
        HiveType::Binary => (8, wire::STRING),
        _ => (7, wire::STRING),
    }
}

fn numbers<T: ArrowPrimitiveType<Native: Encode>>(array: &ArrayRef, out: &mut Vec<u8>) -> Option<()> {
    array.as_primitive_opt::<T>().map(|array| array.values().iter().for_each(|value| value.encode(out)))
}

/// Hive widens a FLOAT by way of its text, so that 0.1 stays 0.1.
fn floats(array: &ArrayRef, out: &mut Vec<u8>) -> Option<()> {
    let mut digits = Vec::new();
    for value in array.as_primitive_opt::<Float32Type>()?.values() {
        digits.clear();
        text::write_float(*value, &mut digits);
        text::lazy_double(&digits).unwrap_or((*value).into()).encode(out);
    }
    Some(())
}

impl<'a> RowSet<'a> {
    pub fn new(columns: &'a [Column], zone: &'a TimeZone) -> Self {
        Self {
            columns,
            zone,
            parts: columns.iter().map(|_| (Vec::new(), BooleanBufferBuilder::new(0))).collect(),
            rows: 0,
        }
    }

    pub fn bytes(&self) -> usize {
        self.parts.iter().map(|(values, _)| values.len()).sum()
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        self.rows += batch.num_rows();
        for ((array, Column { ty, .. }), (out, nulls)) in batch.columns().iter().zip(self.columns).zip(&mut self.parts)
        {
            match array.logical_nulls() {
                Some(valid) => nulls.append_buffer(&!valid.inner()),
                None => nulls.append_n(array.len(), false),
            }
            let written = match ty {
                HiveType::Boolean => {
                    array.as_boolean_opt().map(|array| out.extend(array.values().iter().map(u8::from)))
                }
                HiveType::TinyInt => numbers::<Int8Type>(array, out),
                HiveType::SmallInt => numbers::<Int16Type>(array, out),
                HiveType::Int => numbers::<Int32Type>(array, out),
                HiveType::BigInt => numbers::<Int64Type>(array, out),
                HiveType::Float => floats(array, out),
                HiveType::Double => numbers::<Float64Type>(array, out),
                _ => {
                    let printer = Printer::new(array, ty, self.zone)?;
                    for row in 0..array.len() {
                        let start = out.len() + 4;
                        out.extend([0; 4]);
                        if !printer.is_null(row) {
                            printer.write(row, out);
                            let length = (out.len() - start) as u32;
                            out[start - 4..start].copy_from_slice(&length.to_be_bytes());
                        }
                    }
                    Some(())
                }
            };
            written.ok_or_else(|| Error::internal(format!("a column of {ty} is held as {}", array.data_type())))?;
        }
        Ok(())
    }

    /// The response to a fetch, for rows that start at `offset`.
    pub fn response(&self, offset: u64, has_more: bool) -> Opaque {
        let mut out = Vec::with_capacity(self.bytes() + self.parts.len() * (self.rows / 8 + 32) + 64);
        has_more.encode_field(2, &mut out);
        begin_field(wire::STRUCT, 3, &mut out);
        (offset as i64).encode_field(1, &mut out);
        // Rows one by one, as before version 6.
        Vec::<Opaque>::new().encode_field(2, &mut out);
        begin_field(wire::LIST, 3, &mut out);
        begin_list(wire::STRUCT, self.parts.len(), &mut out);
        for (column, (values, nulls)) in self.columns.iter().zip(&self.parts) {
            let (member, kind) = carrier(&column.ty);
            begin_field(wire::STRUCT, member, &mut out);
            begin_field(wire::LIST, 1, &mut out);
            begin_list(kind, self.rows, &mut out);
            out.extend_from_slice(values);
            begin_field(wire::STRING, 2, &mut out);
            // As in Hive, the bits end with the last NULL.
            let bits = nulls.as_slice();
            encode_bytes(&bits[..bits.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)], &mut out);
            out.extend([wire::STOP; 2]);
        }
        out.extend([wire::STOP; 2]);
        Opaque(out)
    }
}
