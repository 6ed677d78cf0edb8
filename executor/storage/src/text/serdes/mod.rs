//! The SerDes that read text. All but JSON and LazyBinary only cut a line into fields their own way, and share the column parser.

pub mod csv;
pub mod json;
mod keys;

use std::sync::Arc;

use bytes::Bytes;
use skep_functions::{Groups, Regex};
use skep_schemas::{Error, Result};

use self::keys::Keys;
use super::dialect::Dialect;
use super::fields::{Fields, lines};
use crate::Layout;
use crate::classes::simple_name;

/// Stands for NULL among copied fields. No UTF-8 text holds this byte.
const NULL: &[u8] = &[0xFF];

#[derive(Clone)]
pub enum Serde {
    /// LazySimpleSerDe.
    Delimited,
    /// MultiDelimitSerDe.
    MultiDelimited(String),
    /// OpenCSVSerde.
    Csv(csv::Quoting),
    Regex(Arc<Regex>),
    /// LazyBinarySerDe, whose rows are lines only while none of their bytes is a line end.
    Binary,
    /// With `lenient`, a line that is not JSON is a row of NULLs.
    Json {
        keys: Arc<Keys>,
        lenient: bool,
    },
}

impl Serde {
    pub fn new(layout: &Layout) -> Result<Self> {
        let required = |key: &str| {
            let missing = || Error::invalid(format!("{} needs the SerDe property {key}", simple_name(&layout.serde)));
            layout.property(key).filter(|value| !value.is_empty()).ok_or_else(missing)
        };
        match simple_name(&layout.serde) {
            "LazySimpleSerDe" | "MetadataTypedColumnsetSerDe" | "DelimitedJSONSerDe" => Ok(Self::Delimited),
            "MultiDelimitSerDe" => Ok(Self::MultiDelimited(required("field.delim")?.to_owned())),
            "LazyBinarySerDe" => Ok(Self::Binary),
            "OpenCSVSerde" => Ok(Self::Csv(csv::Quoting::new(layout))),
            "RegexSerDe" => regex(required("input.regex")?, layout).map(Arc::new).map(Self::Regex),
            "JsonSerDe" => {
                Ok(Self::Json { keys: Arc::new(Keys::new(layout)), lenient: layout.flag("ignore.malformed.json") })
            }
            _ => Err(Error::unsupported(format!("Skep has no SerDe {} for text", layout.serde))
                .hint("it has LazySimpleSerDe, OpenCSVSerde, RegexSerDe, JsonSerDe and MultiDelimitSerDe")),
        }
    }

    pub fn dialect(&self, layout: &Layout) -> Result<Dialect> {
        let dialect = Dialect::new(layout)?;
        Ok(match self {
            Self::Delimited => dialect,
            Self::MultiDelimited(_) => {
                let separators = std::iter::once(1).chain(dialect.separators.iter().skip(1).copied()).collect();
                Dialect { separators, ..dialect }
            }
            Self::Json { .. } => Dialect { null: NULL.to_vec(), escape: None, base64: true, ..dialect },
            _ => Dialect { null: NULL.to_vec(), escape: None, ..dialect },
        })
    }

    /// What is written between fields.
    pub fn delimiter(&self, dialect: &Dialect) -> Vec<u8> {
        match self {
            Self::MultiDelimited(delimiter) => delimiter.clone().into(),
            Self::Csv(quoting) => quoting.separator.to_string().into(),
            _ => vec![dialect.separators[0]],
        }
    }

    /// Finds the fields of a block, and gives the bytes that they lie in: the block itself, or a copy of their values.
    pub fn split(&self, block: Bytes, ends: Option<&[usize]>, dialect: &Dialect, fields: &mut Fields) -> Result<Bytes> {
        if let Self::Delimited | Self::Json { .. } = self {
            fields.find(&block, ends, dialect);
            return Ok(block);
        }
        fields.clear();
        let (mut values, mut groups) = (Vec::with_capacity(block.len()), Groups::default());
        for line in lines(&block, ends).map(|line| &block[line]) {
            let line = simdutf8::basic::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Into::into);
            let line = &*line;
            let mut field = |value: Option<&str>| {
                values.extend(value.map_or(NULL, str::as_bytes));
                values.push(b'\n');
                fields.end_field(values.len());
            };
            match self {
                Self::MultiDelimited(delimiter) => line.split(delimiter.as_str()).for_each(|value| field(Some(value))),
                Self::Csv(quoting) => _ = csv::split(line, quoting, |value| field(Some(value))),
                // A line that does not match has no fields, and so is a row of NULLs.
                Self::Regex(regex) => {
                    if regex.find(line, 0, Some(&mut groups))?.is_some() {
                        (1..regex.groups()).for_each(|group| field(groups.get(group).map(|range| &line[range])));
                    }
                }
                Self::Delimited | Self::Json { .. } | Self::Binary => {}
            }
            fields.end_line();
        }
        Ok(values.into())
    }
}

fn regex(pattern: &str, layout: &Layout) -> Result<Regex> {
    if let Some(column) = layout.columns().iter().find(|column| !column.ty.is_primitive()) {
        return Err(Error::invalid(format!("RegexSerDe cannot read {}, of the type {}", column.name, column.ty)));
    }
    let flags = if layout.flag("input.regex.case.insensitive") { "si" } else { "s" };
    let regex = Regex::new(&format!(r"(?{flags})\A(?:{pattern})\z"))?;
    let (groups, columns) = (regex.groups() - 1, layout.columns().len());
    if groups != columns {
        return Err(Error::invalid(format!("input.regex has {groups} groups, but the table has {columns} columns")));
    }
    Ok(regex)
}
