//! The clauses that say how and where rows are stored.

use skep_schemas::catalog::{Buckets, Skew, SortColumn};
use skep_schemas::{Error, Properties, Result};

use super::Parser;
use crate::ast::{
    BinaryOperator, Expr, ExprKind, FileFormat, PartitionSpec, PartitionValue, RowFormat, StorageClauses, TableTarget,
};
use crate::lexer::Kind;

/// The clauses of ROW FORMAT DELIMITED, and the SerDe properties that each sets.
const DELIMITERS: &[(&str, &[&str])] = &[
    ("FIELDS TERMINATED BY", &["field.delim", "serialization.format"]),
    ("ESCAPED BY", &["escape.delim"]),
    ("COLLECTION ITEMS TERMINATED BY", &["collection.delim"]),
    ("MAP KEYS TERMINATED BY", &["mapkey.delim"]),
    ("LINES TERMINATED BY", &["line.delim"]),
    ("NULL DEFINED AS", &["serialization.null.format"]),
];

const COMPARISONS: &[(&str, BinaryOperator)] = &[
    ("=", BinaryOperator::Equal),
    ("==", BinaryOperator::Equal),
    ("<>", BinaryOperator::NotEqual),
    ("!=", BinaryOperator::NotEqual),
    ("<", BinaryOperator::Less),
    ("<=", BinaryOperator::LessOrEqual),
    (">", BinaryOperator::Greater),
    (">=", BinaryOperator::GreaterOrEqual),
];

impl Parser<'_> {
    pub(super) fn properties(&mut self) -> Result<Properties> {
        let property = |parser: &mut Self| {
            let key = parser.string()?;
            parser.expect("=")?;
            Ok((key, parser.string()?))
        };
        Ok(self.parenthesized_list(property)?.into_iter().collect())
    }

    pub(super) fn properties_after(&mut self, phrase: &'static str) -> Result<Properties> {
        Ok(self.after(phrase, Self::properties)?.unwrap_or_default())
    }

    pub(super) fn storage_clauses(&mut self) -> Result<StorageClauses> {
        let (row_format, file_format) = (self.row_format()?, self.file_format()?);
        Ok(StorageClauses { row_format, file_format, location: self.after("LOCATION", Self::string)? })
    }

    pub(super) fn row_format(&mut self) -> Result<Option<RowFormat>> {
        if let Some(class) = self.after("ROW FORMAT SERDE", Self::string)? {
            return Ok(Some(RowFormat {
                serde: Some(class),
                properties: self.properties_after("WITH SERDEPROPERTIES")?,
            }));
        }
        if !self.eat("ROW FORMAT DELIMITED") {
            return Ok(None);
        }
        let mut properties = Properties::new();
        while let Some(keys) = self.choose(DELIMITERS) {
            let (span, value) = (self.span(), self.string()?);
            if keys == ["line.delim"] && value != "\n" && value != "10" {
                let error = Error::invalid("LINES TERMINATED BY takes only '\\n'");
                return Err(error.hint("lines that end in \\r\\n are read without it").at(span));
            }
            properties.extend(keys.iter().map(|key| ((*key).to_owned(), value.clone())));
        }
        Ok(Some(RowFormat { serde: None, properties }))
    }

    pub(super) fn file_format(&mut self) -> Result<Option<FileFormat>> {
        if let Some(class) = self.after("STORED BY", Self::string)? {
            return Ok(Some(FileFormat::Handler { class, properties: self.properties_after("WITH SERDEPROPERTIES")? }));
        }
        self.after("STORED AS", |parser| parser.format(false))
    }

    /// A format's name or its classes, among which SET FILEFORMAT needs the SerDe.
    pub(super) fn format(&mut self, with_serde: bool) -> Result<FileFormat> {
        let Some(input) = self.after("INPUTFORMAT", Self::string)? else { return self.name().map(FileFormat::Named) };
        self.expect("OUTPUTFORMAT")?;
        let output = self.string()?;
        let serde = with_serde.then(|| self.expect("SERDE").and_then(|()| self.string())).transpose()?;
        // Hive has long ignored these two.
        self.after("INPUTDRIVER", Self::string)?;
        self.after("OUTPUTDRIVER", Self::string)?;
        Ok(FileFormat::Classes { input, output, serde })
    }

    fn column_names(&mut self) -> Result<Vec<String>> {
        Ok(self.names()?.into_iter().map(|column| column.name).collect())
    }

    /// What follows CLUSTERED BY.
    pub(super) fn buckets(&mut self) -> Result<Buckets> {
        let sort_column = |parser: &mut Self| {
            let name = parser.name()?.name;
            let ascending = parser.choose(&[("ASC", true), ("DESC", false)]).unwrap_or(true);
            let span = parser.span();
            if parser.choose(&[("NULLS FIRST", true), ("NULLS LAST", false)]).is_some_and(|first| first != ascending) {
                return Err(
                    Error::invalid("a sorted table keeps NULLs first when ascending, last when descending").at(span)
                );
            }
            Ok(SortColumn { name, ascending })
        };
        let columns = self.column_names()?;
        let sorted_by = self.after("SORTED BY", |parser| parser.parenthesized_list(sort_column))?.unwrap_or_default();
        self.expect("INTO")?;
        Ok(Buckets { columns, sorted_by, count: self.bucket_count()? })
    }

    pub(super) fn bucket_count(&mut self) -> Result<u32> {
        let count = self.number()?;
        self.expect("BUCKETS")?;
        Ok(count)
    }

    /// What follows SKEWED BY.
    pub(super) fn skew(&mut self) -> Result<Skew> {
        let columns = self.column_names()?;
        self.expect("ON")?;
        let values = self.parenthesized_list(Self::skewed_value)?;
        Ok(Skew { columns, values, as_directories: self.eat("STORED AS DIRECTORIES") })
    }

    pub(super) fn skewed_value(&mut self) -> Result<Vec<String>> {
        let constant = |parser: &mut Self| match parser.kind(0) {
            Kind::Number => Ok(parser.advance().to_owned()),
            _ if parser.is_any(0, &["TRUE", "FALSE", "NULL"]) => Ok(parser.advance().to_owned()),
            _ => parser.string(),
        };
        if self.sees("(") { self.parenthesized_list(constant) } else { Ok(vec![constant(self)?]) }
    }

    pub(super) fn table_target(&mut self) -> Result<TableTarget> {
        Ok(TableTarget { name: self.object_name()?, partition: self.optional_partition()? })
    }

    pub(super) fn optional_partition(&mut self) -> Result<Option<PartitionSpec>> {
        self.sees("PARTITION (").then(|| self.partition(false)).transpose()
    }

    /// With `filter`, as DROP PARTITION takes it: every key is compared with a value.
    pub(super) fn partition(&mut self, filter: bool) -> Result<PartitionSpec> {
        let start = self.span();
        self.expect("PARTITION")?;
        let values = self.parenthesized_list(|parser| {
            let key = parser.name()?;
            match parser.choose(if filter { COMPARISONS } else { &COMPARISONS[..2] }) {
                Some(operator) => Ok(PartitionValue { key, operator, value: Some(parser.partition_value()?) }),
                None if filter => Err(parser.expected("a comparison, such as = 'value'")),
                None => Ok(PartitionValue { key, operator: BinaryOperator::Equal, value: None }),
            }
        })?;
        Ok(PartitionSpec { values, span: self.since(start) })
    }

    /// Hive takes no arithmetic here, and with reason: a date that lost its quotes would name the partition 2017.
    fn partition_value(&mut self) -> Result<Expr> {
        let value = self.arithmetic()?;
        if matches!(value.kind, ExprKind::Binary(..)) {
            let hint = format!("if it is text, put it in quotes: '{}'", self.source(value.span));
            return Err(Error::syntax("a partition's value cannot be arithmetic").at(value.span).hint(hint));
        }
        Ok(value)
    }
}
