//! Telling why a text file is not its table's, and which clause would make it so.

use std::sync::LazyLock;

use bytes::Bytes;
use regex::RegexSet;
use skep_schemas::{Error, HiveType, Result};

use super::Text;
use super::columns::{ColumnParser, Misses};
use super::fields::Fields;
use super::serdes::Serde;
use crate::arrays::Cell;
use crate::codec::Codec;
use crate::strays::quote;

const SAMPLE_LINES: usize = 200;

/// How far down a header is looked for, below titles and notes.
const HEADER_DEPTH: usize = 8;

/// The separators that files commonly have, as HiveQL spells them.
const SEPARATORS: &[(u8, &str)] =
    &[(b'\t', "\\t"), (b',', ","), (b';', "\\073"), (b'|', "|"), (1, "\\001"), (b' ', " ")];

/// Refuses what, by its first bytes, is not plain text.
pub fn check_head(head: &[u8]) -> Result<()> {
    let zeros = |first: usize| head.len() >= 8 && head.iter().skip(first).step_by(2).take(16).all(|byte| *byte == 0);
    if head.starts_with(b"\xFF\xFE") || head.starts_with(b"\xFE\xFF") || zeros(0) != zeros(1) {
        return Err(Error::data("it is in UTF-16").hint("convert it with `iconv -f UTF-16 -t UTF-8`"));
    }
    if head.starts_with(b"PK\x03\x04") || head.starts_with(b"\xD0\xCF\x11\xE0") {
        return Err(Error::data("it is a spreadsheet or a ZIP archive").hint("save or unpack it as delimited text"));
    }
    match Codec::of_content(head).map(Codec::extension) {
        Some(extension) => Err(Error::data("it is compressed, but its name does not say so")
            .hint(format!("give it a name that ends in {extension}"))),
        None => Ok(()),
    }
}

pub fn other_encoding(line: usize, text: &[u8]) -> Error {
    // Chinese text has its high bytes in runs; the accents of Western text stand alone.
    let runs = text.split(u8::is_ascii).filter(|run| !run.is_empty());
    let likely = if runs.clone().any(|run| run.len() >= 4) || runs.clone().all(|run| run.len() > 1) {
        "GBK"
    } else {
        "windows-1252"
    };
    Error::data(format!("line {line} is not UTF-8: {}", quote(text)))
        .hint(format!("name its encoding, as in TBLPROPERTIES ('serialization.encoding'='{likely}')"))
}

/// Refuses UTF-8 for a table that declares another encoding.
pub fn check_encoding(text: &Text, block: &[u8]) -> Result<()> {
    let Some(lines) = simdutf8::basic::from_utf8(block).ok().filter(|_| !text.encoding.is_utf8()) else {
        return Ok(());
    };
    // Two bytes of an Asian encoding are often UTF-8 by chance, and three hardly ever.
    let width = if text.encoding.is_single_byte() { 2 } else { 3 };
    let is_telling = |(_, line): &(usize, &str)| line.chars().any(|character| character.len_utf8() >= width);
    let Some((row, line)) = lines.lines().enumerate().find(is_telling) else { return Ok(()) };
    let (number, declared) =
        (text.header + row + 1, text.layout.property("serialization.encoding").unwrap_or_default());
    Err(Error::data(format!("line {number} is UTF-8, not {declared}: {}", quote(line.as_bytes())))
        .hint(format!("convert it with `iconv -f UTF-8 -t {declared}`, or use a table with no serialization.encoding")))
}

pub fn open_quote(line: usize, text: &[u8]) -> Error {
    Error::data(format!(
        "a quote in line {line} is not closed, and OpenCSVSerde reads no field past its line: {}",
        quote(text)
    ))
    .hint("take the line ends out of the values and put fields that hold a quote in quotes, or name another quoteChar")
}

pub fn quoted_fields(line: usize, text: &[u8], separator: u8) -> Error {
    let separator = SEPARATORS.iter().find(|(known, _)| *known == separator).map_or(",", |(_, spelt)| spelt);
    Error::data(format!("line {line} has fields in quotes, which ROW FORMAT DELIMITED does not read: {}", quote(text))).hint(
        format!("use ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde' WITH SERDEPROPERTIES ('separatorChar'='{separator}')"),
    )
}

/// Whether a field of `line` is in quotes because it holds the separator, a quote or a line's end.
pub fn is_cut_in_quotes(line: &[u8], separator: u8, columns: usize) -> bool {
    // No program that quotes fields separates them with Hive's control characters.
    if columns < 2 || (separator < b' ' && separator != b'\t') || !line.contains(&b'"') {
        return false;
    }
    let (mut fields, mut open, mut spanned) = (0, false, false);
    for field in line.split(|byte| *byte == separator) {
        fields += 1;
        let odd = field.iter().filter(|byte| **byte == b'"').count() % 2 == 1;
        if open && odd && field.ends_with(b"\"") {
            (open, spanned) = (false, true);
        } else if odd && field.starts_with(b"\"") {
            open = true;
        } else if let [b'"', inner @ .., b'"'] = field
            && !odd
            && inner.len() > 2
            && inner.windows(2).any(|pair| pair == b"\"\"")
        {
            return true;
        }
    }
    (spanned && fields > columns) || (open && fields < columns)
}

/// The remedy, if `value` is a value of `ty` that is only spelt in a way that Hive does not read.
pub fn spelling(value: &[u8], ty: &HiveType) -> Option<&'static str> {
    const NUMBERS: &[(&str, &str)] = &[
        (r#"^".*"$"#, "the values are in quotes: use OpenCSVSerde"),
        (
            r"^\s+\S+\s*$|^\S+\s+$",
            "the values have spaces around them: declare the column STRING and select cast(trim(c) as ...)",
        ),
        (
            r"^[-+]?\d{1,3}(,\d{3})+(\.\d+)?$",
            "the numbers have commas in them: declare the column STRING and convert it with regexp_replace",
        ),
        (
            r"^[-+]?[\d. \x{A0}\x{202F}]*,\d+$",
            "the numbers have decimal commas: declare the column STRING and select cast(translate(c, ',.', '.') as ...)",
        ),
        (
            r"^[-+]?\d{1,3}([. '\x{A0}\x{202F}]\d{3})+(\.\d+)?$",
            "the numbers have thousands separators: declare the column STRING and convert it with regexp_replace",
        ),
    ];
    static PATTERNS: LazyLock<Option<RegexSet>> =
        LazyLock::new(|| RegexSet::new(NUMBERS.iter().map(|(pattern, _)| pattern)).ok());
    let text = std::str::from_utf8(value).ok()?;
    let dated = text.bytes().filter(u8::is_ascii_digit).count() >= 4;
    match ty {
        HiveType::Date if dated => Some(
            "a DATE is spelt yyyy-MM-dd: declare the column STRING and convert it with to_date(from_unixtime(unix_timestamp(c, 'pattern')))",
        ),
        HiveType::Timestamp if dated => Some(
            "a TIMESTAMP is spelt yyyy-MM-dd HH:mm:ss: give the file's pattern in TBLPROPERTIES ('timestamp.formats'='...')",
        ),
        _ if ty.is_numeric() || *ty == HiveType::Boolean => {
            PATTERNS.as_ref()?.matches(text).iter().next().map(|index| NUMBERS[index].1)
        }
        _ => None,
    }
}

/// The first lines of a file, with or without the header that the table skips.
pub struct Sample<'a> {
    text: &'a Text,
    /// Those that are not blank.
    lines: Vec<Line>,
}

struct Line {
    number: usize,
    text: Vec<u8>,
    fields: Vec<Vec<u8>>,
}

/// A name as it is compared with a header's.
fn plain(name: &[u8]) -> String {
    String::from_utf8_lossy(name).chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl<'a> Sample<'a> {
    /// `skipped` lines come before the block.
    pub fn new(text: &'a Text, block: Bytes, skipped: usize) -> Result<Self> {
        let end = memchr::memchr_iter(b'\n', &block).take(SAMPLE_LINES).last().map_or(0, |newline| newline + 1);
        let mut fields = Fields::default();
        let values = text.serde.split(block.slice(..end), None, &text.dialect, &mut fields)?;
        let line = |(row, line): (usize, &[u8])| Line {
            number: skipped + row + 1,
            text: line.to_vec(),
            fields: fields.row(row, &values).map(<[u8]>::to_vec).collect(),
        };
        let lines = block.split(|byte| *byte == b'\n').take(fields.rows()).enumerate().map(line);
        Ok(Self { text, lines: lines.filter(|line| !line.text.trim_ascii().is_empty()).collect() })
    }

    pub fn diagnose(&self) -> Result<()> {
        match (&self.text.serde, self.lines.first()) {
            (Serde::Json { .. }, _) | (_, None) => Ok(()),
            (Serde::Regex(_), Some(first)) if self.lines.iter().all(|line| line.fields.is_empty()) => {
                let message = format!("input.regex matches none of its first lines, such as {}", quote(&first.text));
                Err(Error::data(message).hint("the pattern must match a whole line"))
            }
            (Serde::Regex(_), _) => Ok(()),
            _ => self
                .long_separator()
                .and_then(|()| self.separator())
                .and_then(|()| self.header())
                .and_then(|()| self.quotes()),
        }
    }

    /// Hive takes one byte of the separator that a table declares, and so misreads the very files that it describes.
    fn long_separator(&self) -> Result<()> {
        let declared = self.text.layout.property("field.delim").unwrap_or_default();
        let is_cut =
            matches!(self.text.serde, Serde::Delimited) && declared.len() > 1 && declared.parse::<i8>().is_err();
        let holds = |line: &&Line| memchr::memmem::find(&line.text, declared.as_bytes()).is_some();
        let holding = self.lines.iter().filter(holds).count();
        // In a file that Hive wrote, `||` is an empty field, and the lines have just the table's columns.
        let is_doubled = declared.bytes().all(|byte| byte == self.text.dialect.separators[0]);
        let fits = |line: &Line| is_doubled && line.fields.len() == self.text.layout.columns().len();
        if !is_cut || 3 * holding < 2 * self.lines.len() || self.lines.iter().all(fits) {
            return Ok(());
        }
        let declared = quote(declared.as_bytes());
        Err(Error::data(format!("its fields are separated by {declared}, but FIELDS TERMINATED BY uses only one byte of that")).hint(format!(
            "use ROW FORMAT SERDE 'org.apache.hadoop.hive.contrib.serde2.MultiDelimitSerDe' WITH SERDEPROPERTIES ('field.delim'={declared})"
        )))
    }

    fn separator(&self) -> Result<()> {
        let (columns, lines) = (self.text.layout.columns().len(), self.lines.len());
        let fitting = self.lines.iter().filter(|line| line.fields.len() >= columns.min(2)).count();
        let exact = self.lines.iter().filter(|line| line.fields.len() >= columns).count();
        let delimiter = self.text.serde.delimiter(&self.text.dialect);
        let share = |separator: u8, fits: &dyn Fn(usize) -> bool| {
            let fields = |line: &&Line| fits(line.text.split(|byte| *byte == separator).count());
            3 * self.lines.iter().filter(fields).count() >= 2 * lines
        };
        // Another separator is plain where it gives just the table's columns and ours does not, or where ours is absent.
        let others = || {
            SEPARATORS
                .iter()
                .filter(|(byte, _)| delimiter != [*byte] && !self.text.dialect.separators[1..].contains(byte))
        };
        let giving = others().find(|(byte, _)| {
            let ours_fails = if *byte == b' ' { fitting == 0 } else { 3 * exact < lines };
            ours_fails && share(*byte, &|fields| fields == columns)
        });
        let present = || others().find(|(byte, _)| *byte != b' ' && fitting == 0 && share(*byte, &|fields| fields > 1));
        let Some(((_, spelt), line)) = giving.or_else(present).zip(self.lines.first()) else { return Ok(()) };
        let clause = match self.text.serde {
            Serde::Csv(_) => format!("WITH SERDEPROPERTIES ('separatorChar'='{spelt}')"),
            _ => format!("ROW FORMAT DELIMITED FIELDS TERMINATED BY '{spelt}'"),
        };
        let ours = SEPARATORS
            .iter()
            .find(|(byte, _)| delimiter == [*byte])
            .map_or_else(|| quote(&delimiter), |(_, ours)| format!("'{ours}'"));
        let message = format!(
            "its fields are separated by '{spelt}', but the table's by {ours}; line {} is {}",
            line.number,
            quote(&line.text)
        );
        Err(Error::data(message).hint(format!("create the table with {clause}")))
    }

    /// For each column of a type that can fail to parse, whether the line's field parses; nothing for an absent field.
    fn parses(&self, line: &Line) -> Vec<Option<bool>> {
        let parses = |(field, column): (&Vec<u8>, &skep_schemas::Column)| {
            let fallible = column.ty.is_primitive() && !column.ty.is_text() && column.ty != HiveType::Binary;
            let (cell, mut misses) = (Cell { start: 0, end: field.len() as u32 }, Misses::default());
            let parser = fallible.then(|| ColumnParser::new(field.clone().into(), &self.text.dialect, false))?;
            let parsed = parser.parse(&[cell], &column.ty, 1, &mut misses).ok()?.null_count() == 0;
            (parsed || misses.count > 0).then_some(parsed)
        };
        line.fields.iter().zip(self.text.layout.columns()).map(parses).collect()
    }

    fn names_columns(&self, line: &Line) -> bool {
        let names: hashbrown::HashSet<String> =
            self.text.layout.columns().iter().map(|column| plain(column.name.as_bytes())).collect();
        let fields = line.fields.iter().map(|field| plain(field));
        let named: hashbrown::HashSet<String> = fields.filter(|field| names.contains(field)).collect();
        // Values such as `a` and `b` are too likely to be data.
        let telling = named.iter().any(|name| name.len() > 1) || self.parses(line).contains(&Some(false));
        telling && 2 * named.len() > names.len().min(line.fields.len()) && (named.len() > 1 || names.len() == 1)
    }

    /// Fields are taken by position, whatever the header that is skipped calls them.
    pub fn misplaced_column(&self) -> Option<String> {
        let header = self.lines.iter().rfind(|line| line.number <= self.text.header && self.names_columns(line))?;
        let (fields, columns) =
            (Vec::from_iter(header.fields.iter().map(|field| plain(field))), self.text.layout.columns());
        columns.iter().enumerate().find_map(|(place, column)| {
            let name = plain(column.name.as_bytes());
            let found = fields.iter().position(|field| *field == name).filter(|_| fields.get(place) != Some(&name))?;
            let (name, field, place) = (&column.name, found + 1, place + 1);
            Some(format!(
                "has {name} as field {field}, but the table has it as column {place}; fields are read by position"
            ))
        })
    }

    /// A table that skips a header skips the first row of a file that has none.
    pub fn skipped_row(&self) -> Option<String> {
        let last = self.lines.iter().find(|line| line.number == self.text.header)?;
        let verdict = self.parses(last);
        (verdict.contains(&Some(true)) && !verdict.contains(&Some(false)))
            .then(|| format!("looks like a row, but skip.header.line.count leaves it out: {}", quote(&last.text)))
    }

    fn header(&self) -> Result<()> {
        let top = &self.lines[..self.lines.len().min(HEADER_DEPTH)];
        let verdicts: Vec<_> = self.lines.iter().take(3 * HEADER_DEPTH).map(|line| self.parses(line)).collect();
        let is_data = |verdict: &Vec<Option<bool>>| verdict.contains(&Some(true));
        let first_data = verdicts.iter().position(is_data);
        let body = &verdicts[first_data.unwrap_or(verdicts.len())..];
        // Words above a column that otherwise parses; "N/A" and its like are values.
        let is_wordy = |(line, verdict): (&Line, &Vec<Option<bool>>)| {
            let mut failed = verdict.iter().enumerate().filter(|(_, parses)| **parses == Some(false));
            failed.any(|(column, _)| {
                let field = line.fields[column].to_ascii_lowercase();
                let word =
                    field.iter().any(|byte| byte.is_ascii_alphabetic() || b"$%".contains(byte) || !byte.is_ascii());
                let value = [&b"n/a"[..], b"na", b"nan", b"none", b"unknown"].contains(&field.trim_ascii());
                let below = || body.iter().filter_map(|verdict| *verdict.get(column)?);
                word && !value && below().next().is_some() && below().all(|parses| parses)
            })
        };
        let above_data = || top.iter().zip(&verdicts).take(first_data.unwrap_or(HEADER_DEPTH));
        let named = above_data().rposition(|(line, _)| self.names_columns(line));
        let wordy = above_data().rposition(is_wordy).filter(|_| first_data.is_some_and(|first| first < HEADER_DEPTH));
        let full = |line: &Line| line.fields.len() >= self.text.layout.columns().len().max(2);
        let title = matches!(self.lines.as_slice(), [first, rest @ ..] if first.fields.len() == 1 && rest.len() > 1
            && first.text.contains(&b' ') && !is_data(&verdicts[0]) && rest.iter().all(full));
        let Some(line) = named.max(wordy).or(title.then_some(0)).map(|index| &top[index]) else { return Ok(()) };
        let what = if line.fields.len() == 1 && named.is_none() { "a title" } else { "a header" };
        Err(Error::data(format!("line {} is {what}, not a row: {}", line.number, quote(&line.text)))
            .hint(format!("skip it with TBLPROPERTIES ('skip.header.line.count'='{}')", line.number)))
    }

    fn quotes(&self) -> Result<()> {
        let separator = self.text.dialect.separators[0];
        if !matches!(self.text.serde, Serde::Delimited) || (separator < b' ' && separator != b'\t') {
            return Ok(());
        }
        let columns = self.text.layout.columns().len();
        let all_quoted = |column: usize| {
            let fields = self.lines.iter().filter_map(|line| line.fields.get(column));
            let mut fields = fields.filter(|field| !field.is_empty() && **field != self.text.dialect.null).peekable();
            fields.peek().is_some() && fields.all(|field| matches!(field.as_slice(), [b'"', .., b'"']))
        };
        match self.lines.first() {
            Some(line) if columns > 1 && (0..columns).any(all_quoted) => {
                Err(quoted_fields(line.number, &line.text, separator))
            }
            _ => Ok(()),
        }
    }
}
