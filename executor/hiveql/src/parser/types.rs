//! Data types.

use std::ops::RangeInclusive;

use skep_schemas::types::MAX_DECIMAL_PRECISION;
use skep_schemas::{Error, HiveType, Result, StructField};

use super::Parser;

/// Longer phrases come before their beginnings.
const PLAIN_TYPES: &[(&str, HiveType)] = &[
    ("STRING", HiveType::String),
    ("INT", HiveType::Int),
    ("INTEGER", HiveType::Int),
    ("BIGINT", HiveType::BigInt),
    ("SMALLINT", HiveType::SmallInt),
    ("TINYINT", HiveType::TinyInt),
    ("DOUBLE PRECISION", HiveType::Double),
    ("DOUBLE", HiveType::Double),
    ("FLOAT", HiveType::Float),
    ("BOOLEAN", HiveType::Boolean),
    ("BINARY", HiveType::Binary),
    ("DATE", HiveType::Date),
    ("TIMESTAMP WITH LOCAL TIME ZONE", HiveType::TimestampLocal),
    ("TIMESTAMPLOCALTZ", HiveType::TimestampLocal),
    ("TIMESTAMP", HiveType::Timestamp),
    ("INTERVAL_YEAR_MONTH", HiveType::IntervalYearMonth),
    ("INTERVAL_DAY_TIME", HiveType::IntervalDayTime),
    ("VOID", HiveType::Void),
];

const TYPES_WITH_ARGUMENTS: &[&str] =
    &["DECIMAL", "NUMERIC", "DEC", "VARCHAR", "CHAR", "ARRAY", "MAP", "STRUCT", "UNIONTYPE"];

/// What other databases call a type, and what Hive does.
const FOREIGN_TYPES: &[(&str, &str)] = &[
    ("DATETIME", "TIMESTAMP"),
    ("TEXT", "STRING"),
    ("VARCHAR2", "VARCHAR"),
    ("LONG", "BIGINT"),
    ("NUMBER", "DECIMAL"),
    ("REAL", "FLOAT"),
    ("BOOL", "BOOLEAN"),
    ("BLOB", "BINARY"),
];

impl Parser<'_> {
    pub(super) fn is_type(&self) -> bool {
        PLAIN_TYPES.iter().any(|(name, _)| self.is(0, name)) || self.is_any(0, TYPES_WITH_ARGUMENTS)
    }

    pub fn data_type(&mut self) -> Result<HiveType> {
        self.nested(|parser, _| parser.any_type(), 0)
    }

    fn any_type(&mut self) -> Result<HiveType> {
        if let Some((_, ty)) = PLAIN_TYPES.iter().find(|(phrase, _)| self.eat(phrase)) {
            return Ok(ty.clone());
        }
        if self.eat_any(&["DECIMAL", "NUMERIC", "DEC"]) {
            return self.decimal();
        }
        if self.eat("VARCHAR") {
            return self
                .parenthesized(|parser| parser.bounded("length of a VARCHAR", 1..=65535))
                .map(HiveType::Varchar);
        }
        if self.eat("CHAR") {
            return self.parenthesized(|parser| parser.bounded("length of a CHAR", 1..=255)).map(HiveType::Char);
        }
        let ty = if self.eat("ARRAY <") {
            HiveType::Array(Box::new(self.data_type()?))
        } else if self.eat("MAP <") {
            let (start, key) = (self.span(), self.data_type()?);
            if !key.is_primitive() {
                return Err(Error::syntax("a map's key must have a primitive type").at(self.since(start)));
            }
            self.expect(",")?;
            HiveType::Map(Box::new(key), Box::new(self.data_type()?))
        } else if self.eat("STRUCT <") {
            HiveType::Struct(self.list(Self::struct_field)?)
        } else if self.eat("UNIONTYPE <") {
            HiveType::Union(self.list(Self::data_type)?)
        } else {
            let error = self.expected("a type");
            return Err(match FOREIGN_TYPES.iter().find(|(foreign, _)| self.is(0, foreign)) {
                Some((_, ours)) => error.hint(format!("Hive calls it {ours}")),
                None => error,
            });
        };
        self.expect(">")?;
        Ok(ty)
    }

    fn decimal(&mut self) -> Result<HiveType> {
        if !self.eat("(") {
            return Ok(HiveType::Decimal(10, 0));
        }
        let precision = self.bounded("precision of a DECIMAL", 1..=MAX_DECIMAL_PRECISION.into())?;
        let scale = self.after(",", |parser| parser.bounded("scale of this DECIMAL", 0..=precision))?;
        self.expect(")")?;
        Ok(HiveType::Decimal(precision as u8, scale.unwrap_or(0) as u8))
    }

    fn bounded(&mut self, what: &str, range: RangeInclusive<u32>) -> Result<u32> {
        let (span, number) = (self.span(), self.number()?);
        if range.contains(&number) {
            return Ok(number);
        }
        Err(Error::invalid(format!("the {what} must be from {} to {}, not {number}", range.start(), range.end()))
            .at(span))
    }

    fn struct_field(&mut self) -> Result<StructField> {
        let name = self.any_name()?.name;
        self.expect(":")?;
        let ty = self.data_type()?;
        // Hive takes a comment on a field, and keeps none.
        self.after("COMMENT", Self::string)?;
        Ok(StructField { name, ty })
    }
}
