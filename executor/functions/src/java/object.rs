//! One row's value as the Java object that Hive would pass to a method.

use arrow::array::ArrayRef;
use bigdecimal::BigDecimal;
use skep_schemas::HiveType;

use crate::TimeZone;
use crate::kernel::{Batch, Computed, Reader, Value, mismatch};
use crate::text::{self, Printer, Style};

#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    Null,
    Boolean(bool),
    /// The value and its width in bits.
    Integer(i64, u32),
    Float(f32),
    Double(f64),
    /// The unscaled value and the scale.
    Decimal(i128, u8),
    Text(String),
    Bytes(Vec<u8>),
}

type Read<'a> = Box<dyn Fn(usize) -> Object + 'a>;

fn each<'a, V: Value<'a> + 'a>(
    array: &'a ArrayRef,
    rows: usize,
    make: impl Fn(V) -> Object + 'a,
) -> Computed<Read<'a>> {
    let values = Reader::new(array, rows)?;
    Ok(Box::new(move |row| values.get(row).map_or(Object::Null, &make)))
}

impl Object {
    /// Reads each row's arguments, which are primitives of the given types. Times and intervals come as their text.
    pub fn reader<'a>(
        b: &Batch<'a>,
        types: &'a [HiveType],
        zone: &'a TimeZone,
    ) -> Computed<impl Fn(usize) -> Vec<Object> + use<'a>> {
        let rows = b.rows;
        let open = |(array, ty): (&'a ArrayRef, &'a HiveType)| match *ty {
            HiveType::Boolean => each(array, rows, Self::Boolean),
            HiveType::TinyInt => each(array, rows, |x: i8| Self::Integer(x.into(), 8)),
            HiveType::SmallInt => each(array, rows, |x: i16| Self::Integer(x.into(), 16)),
            HiveType::Int => each(array, rows, |x: i32| Self::Integer(x.into(), 32)),
            HiveType::BigInt => each(array, rows, |x| Self::Integer(x, 64)),
            HiveType::Float => each(array, rows, Self::Float),
            HiveType::Double => each(array, rows, Self::Double),
            HiveType::Decimal(_, scale) => each(array, rows, move |x| Self::Decimal(x, scale)),
            HiveType::Binary => each(array, rows, |bytes: &[u8]| Self::Bytes(bytes.to_vec())),
            _ => {
                let printer = Printer::styled(array, ty, zone, Style::Cast).ok_or_else(|| mismatch(array))?;
                Ok(Box::new(move |row| {
                    let (row, mut out) = (if array.len() == rows { row } else { 0 }, Vec::new());
                    printer.write(row, &mut out);
                    if printer.is_null(row) {
                        Self::Null
                    } else {
                        Self::Text(String::from_utf8_lossy(&out).into_owned())
                    }
                }) as Read)
            }
        };
        let columns = b.columns.iter().zip(types).map(open).collect::<Computed<Vec<_>>>()?;
        Ok(move |row| columns.iter().map(|read| read(row)).collect())
    }

    /// Java's `String.valueOf`.
    pub fn text(&self) -> String {
        let mut out = Vec::new();
        match self {
            Self::Null => return "null".to_owned(),
            Self::Text(text) => return text.clone(),
            Self::Boolean(value) => text::write_boolean(*value, &mut out),
            Self::Integer(value, _) => text::write_integer(*value, &mut out),
            Self::Float(value) => text::write_float(*value, &mut out),
            Self::Double(value) => text::write_double(*value, &mut out),
            Self::Decimal(value, scale) => text::write_decimal_trimmed(*value, *scale, &mut out),
            Self::Bytes(bytes) => out.clone_from(bytes),
        }
        String::from_utf8_lossy(&out).into_owned()
    }

    /// Java's `hashCode`. An array of bytes has none that depends on its content.
    pub fn hash_code(&self) -> Option<u32> {
        let halves = |bits: u64| (bits >> 32 ^ bits) as u32;
        Some(match self {
            Self::Boolean(value) => [1237, 1231][usize::from(*value)],
            Self::Integer(value, 64) => halves(*value as u64),
            Self::Integer(value, _) => *value as u32,
            Self::Float(value) => value.to_bits(),
            // Hive hands a DECIMAL to the formatter as a double.
            Self::Double(_) | Self::Decimal(..) => halves(self.double()?.to_bits()),
            Self::Text(text) => {
                text.encode_utf16().fold(0, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
            }
            Self::Null | Self::Bytes(_) => return None,
        })
    }

    pub fn double(&self) -> Option<f64> {
        match *self {
            Self::Integer(value, _) => Some(value as f64),
            Self::Float(value) => Some(value.into()),
            Self::Double(value) => Some(value),
            Self::Decimal(value, scale) => Some(crate::types::decimal::to_double(value, scale)),
            _ => None,
        }
    }

    /// A finite number's digits; of a double, the fewest that tell it from its neighbours.
    pub fn digits(&self) -> Option<BigDecimal> {
        match self {
            Self::Integer(..) | Self::Decimal(..) => self.text().parse().ok(),
            _ => ryu::Buffer::new().format(self.double()?).parse().ok(),
        }
    }
}
