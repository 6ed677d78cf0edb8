//! The names of Hive's formats, and the Java classes by which the catalog and other engines know them.

use skep_schemas::{Column, Error, Properties, Result, Storage};

#[derive(Debug, PartialEq, Eq)]
pub struct Classes {
    /// What follows STORED AS.
    pub name: &'static str,
    pub serde: &'static str,
    pub input_format: &'static str,
    pub output_format: &'static str,
    /// How a file of the format starts.
    magic: &'static [&'static [u8]],
}

pub const TEXTFILE: Classes = Classes {
    name: "TEXTFILE",
    serde: "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
    input_format: "org.apache.hadoop.mapred.TextInputFormat",
    output_format: "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat",
    magic: &[],
};

pub const PARQUET: Classes = Classes {
    name: "PARQUET",
    serde: "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
    input_format: "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
    output_format: "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
    magic: &[b"PAR1"],
};

pub const ORC: Classes = Classes {
    name: "ORC",
    serde: "org.apache.hadoop.hive.ql.io.orc.OrcSerde",
    input_format: "org.apache.hadoop.hive.ql.io.orc.OrcInputFormat",
    output_format: "org.apache.hadoop.hive.ql.io.orc.OrcOutputFormat",
    magic: &[b"ORC"],
};

pub const AVRO: Classes = Classes {
    name: "AVRO",
    serde: "org.apache.hadoop.hive.serde2.avro.AvroSerDe",
    input_format: "org.apache.hadoop.hive.ql.io.avro.AvroContainerInputFormat",
    output_format: "org.apache.hadoop.hive.ql.io.avro.AvroContainerOutputFormat",
    magic: &[b"Obj\x01"],
};

pub const SEQUENCEFILE: Classes = Classes {
    name: "SEQUENCEFILE",
    serde: TEXTFILE.serde,
    input_format: "org.apache.hadoop.mapred.SequenceFileInputFormat",
    output_format: "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat",
    magic: &[b"SEQ\x06"],
};

pub const RCFILE: Classes = Classes {
    name: "RCFILE",
    serde: "org.apache.hadoop.hive.serde2.columnar.LazyBinaryColumnarSerDe",
    input_format: "org.apache.hadoop.hive.ql.io.RCFileInputFormat",
    output_format: "org.apache.hadoop.hive.ql.io.RCFileOutputFormat",
    magic: &[b"RCF\x01", b"SEQ\x06"],
};

const JSONFILE: Classes = Classes { name: "JSONFILE", serde: "org.apache.hadoop.hive.serde2.JsonSerDe", ..TEXTFILE };

const FORMATS: &[Classes] = &[TEXTFILE, PARQUET, JSONFILE, ORC, AVRO, SEQUENCEFILE, RCFILE];

pub(crate) const FORMAT_NAMES: &str = "the formats are TEXTFILE, PARQUET, ORC, AVRO, JSONFILE, SEQUENCEFILE and RCFILE";

pub(crate) const LZO_INPUT_FORMAT: &str = "DeprecatedLzoTextInputFormat";

/// Other classes that read the same files, without their packages.
const SYNONYMS: &[(&str, &Classes)] = &[
    (LZO_INPUT_FORMAT, &TEXTFILE),
    ("LzoTextInputFormat", &TEXTFILE),
    ("CombineTextInputFormat", &TEXTFILE),
    ("VectorizedOrcInputFormat", &ORC),
    // Not Hudi's, whose directories hold several versions of each row.
    ("DeprecatedParquetInputFormat", &PARQUET),
    ("VectorizedParquetInputFormat", &PARQUET),
    ("ParquetInputFormat", &PARQUET),
];

impl Classes {
    /// `STORED AS name`, in any case.
    pub fn named(name: &str) -> Result<&'static Classes> {
        let upper = name.to_ascii_uppercase();
        let found = FORMATS.iter().find(|format| format.name == upper || format!("{}FILE", format.name) == upper);
        found.ok_or_else(|| {
            Error::invalid(format!("there is no file format {upper}"))
                .hint(FORMAT_NAMES)
                .suggest(name, FORMATS.iter().map(|format| format.name))
        })
    }

    /// The format that the storage's input format reads.
    pub fn of(storage: &Storage) -> Option<&'static Classes> {
        Self::reading(&storage.input_format)
    }

    pub(crate) fn reading(input_format: &str) -> Option<&'static Classes> {
        let (name, formats) =
            (simple_name(input_format), FORMATS.iter().map(|format| (simple_name(format.input_format), format)));
        formats.chain(SYNONYMS.iter().copied()).find(|(known, _)| *known == name).map(|(_, format)| format)
    }

    /// Whether its files name their columns and types, so that they can be read by any others.
    pub fn describes_itself(&self) -> bool {
        [PARQUET, ORC, AVRO].contains(self)
    }

    pub fn storage(&self, columns: Vec<Column>) -> Storage {
        Storage {
            columns,
            serde: self.serde.to_owned(),
            input_format: self.input_format.to_owned(),
            output_format: self.output_format.to_owned(),
            serde_properties: Properties::from([("serialization.format".to_owned(), "1".to_owned())]),
            buckets: None,
            skew: None,
        }
    }

    /// Refuses a file that, by its first bytes, is of another format.
    pub(crate) fn check_magic(&self, name: &str, head: &[u8]) -> Result<()> {
        // A line of text can start with ORC too.
        let binary = head.iter().any(|byte| matches!(byte, 0 | 0x0E..=0x1A)) || self.name != TEXTFILE.name;
        let starts = |format: &&Classes| binary && format.magic.iter().any(|magic| head.starts_with(magic));
        let found = if starts(&self) { Some(self) } else { FORMATS.iter().find(starts) };
        match found.unwrap_or(&TEXTFILE).name {
            found if found == self.name || head.is_empty() => Ok(()),
            found => Err(Error::data(format!("{name} looks like {found}, but the table is stored as {}", self.name))
                .hint(format!("load it into a table that is STORED AS {found}, and INSERT from there"))),
        }
    }
}

/// A class's name without its package.
pub(crate) fn simple_name(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or(class)
}

/// OpenX's JsonSerDe has the same simple name as Hive's, and other rules.
pub(crate) fn is_openx(serde: &str) -> bool {
    serde.starts_with("org.openx.")
}
