//! The pass that LOAD makes over a text file: statistics, bad values and blank lines.

use std::path::Path;

use bytes::Bytes;
use skep_schemas::{Error, Result};

use super::columns::Misses;
use super::diagnosis::{self, Sample};
use super::fields::Fields;
use super::lines::Blocks;
use super::serdes::{Serde, csv};
use super::{Text, holds_text};
use crate::codec::{Codec, Joiner};
use crate::split::Projection;
use crate::statistics::Summary;
use crate::strays::quote;
use crate::writer::Appender;
use crate::{Checked, DataFile, Split};

/// What a run of lines holds. Positions count lines from its start.
struct Findings {
    summary: Summary,
    misses: Vec<Misses>,
    blank: u64,
    /// Lines of nothing but separators, which spreadsheets leave below a table.
    hollow: u64,
    /// Lines that are not UTF-8, and lines beyond ASCII that are.
    garbled: Misses,
    accented: u64,
    /// Lines that a quoted field puts out of step.
    quoted: Misses,
    /// Lines from which OpenCSVSerde drops an escape.
    escaped: Misses,
    /// The most fields in a line.
    widest: usize,
}

impl Findings {
    fn new(columns: usize) -> Self {
        let (summary, misses) = (Summary::new(columns), vec![Misses::default(); columns]);
        Self {
            summary,
            misses,
            blank: 0,
            hollow: 0,
            garbled: Misses::default(),
            accented: 0,
            quoted: Misses::default(),
            escaped: Misses::default(),
            widest: 0,
        }
    }

    fn append(&mut self, next: Findings) {
        let lines = self.summary.rows as usize;
        let ours = self.misses.iter_mut().chain([&mut self.garbled, &mut self.quoted, &mut self.escaped]);
        for (ours, theirs) in ours.zip(next.misses.into_iter().chain([next.garbled, next.quoted, next.escaped])) {
            if ours.count == 0 {
                *ours = Misses { position: lines + theirs.position, ..theirs };
            } else {
                ours.count += theirs.count;
            }
        }
        self.summary.merge(next.summary);
        self.blank += next.blank;
        self.hollow += next.hollow;
        self.accented += next.accented;
        self.widest = self.widest.max(next.widest);
    }
}

pub fn check(text: &Text, file: &DataFile, cleaned: &Path) -> Result<Checked> {
    let refusal = |error: Error| {
        let hint = format!("{}, or set skep.load.check=false to load it as it is", error.hint.unwrap_or_default());
        Error::data(format!("cannot load {}: {}", file.name, error.message)).hint(hint)
    };
    if Codec::of_file(&file.name).is_none() {
        diagnosis::check_head(&file.head()?).map_err(refusal)?;
    }
    let whole = Split { file: file.clone(), start: 0, end: file.size };
    if file.size > 0
        && let Some(block) = Blocks::open(&whole, text.header, text.footer)?.next()
    {
        let block = block?;
        diagnosis::check_encoding(text, &block).map_err(refusal)?;
        Sample::new(text, text.encoding.decode(block), text.header)?.diagnose().map_err(refusal)?;
    }
    let top = (text.header > 0).then(|| Blocks::open(&whole, 0, 0)).transpose()?.and_then(|mut blocks| blocks.next());
    let top = top.map(|block| Sample::new(text, text.encoding.decode(block?), 0)).transpose()?;
    let mut findings = survey(text, file)?;
    let mut warnings = judge(text, file, &findings).map_err(refusal)?;
    let doubt = top.and_then(|top| top.misplaced_column().or_else(|| top.skipped_row()));
    warnings.extend(doubt.map(|doubt| format!("the header of {} {doubt}", file.name)));
    let blank = findings.blank > 0 || (text.footer > 0 && ends_blank(text, &whole)?);
    if blank {
        let dropped = drop_blank_lines(text, &whole, cleaned)?;
        findings = survey(text, &DataFile::local(cleaned, &file.name)?)?;
        warnings.push(format!("left out {dropped} blank line{} of {}", if dropped == 1 { "" } else { "s" }, file.name));
    }
    Ok(Checked { statistics: Some(text.layout.statistics([findings.summary])), warnings, cleaned: blank })
}

fn lines(block: &[u8]) -> impl Iterator<Item = &[u8]> {
    super::fields::lines(block, None).map(|line| &block[line])
}

/// In a table of one column, an empty line is a value, but for JSON.
fn is_blank(text: &Text, line: &[u8]) -> bool {
    let separator = text.dialect.separators[0];
    (text.layout.columns().len() > 1 || matches!(text.serde, Serde::Json { .. }))
        && line.iter().all(|byte| matches!(byte, b' ' | b'\t') && *byte != separator)
}

/// Whether blank lines stand where the footer is looked for, and so let it in as a row.
fn ends_blank(text: &Text, whole: &Split) -> Result<bool> {
    let Some(block) = Blocks::open(whole, text.header, 0)?.last().transpose()? else { return Ok(false) };
    Ok(lines(&block).last().is_some_and(|line| is_blank(text, line)))
}

fn survey(text: &Text, file: &DataFile) -> Result<Findings> {
    let (columns, projection) = (text.layout.columns().len(), Projection::all(text.layout.columns()));
    let parts = text.layout.each_split(file, |split| {
        let (mut findings, mut fields) = (Findings::new(columns), Fields::default());
        for block in Blocks::open(split, text.header, text.footer)? {
            findings.append(survey_block(text, &file.name, block?, &projection, &mut fields)?);
        }
        Ok(findings)
    })?;
    let mut findings = Findings::new(columns);
    parts.into_iter().for_each(|part| findings.append(part));
    Ok(findings)
}

fn survey_block(
    text: &Text,
    name: &str,
    block: Bytes,
    projection: &Projection,
    fields: &mut Fields,
) -> Result<Findings> {
    let columns = text.layout.columns();
    let mut findings = Findings::new(columns.len());
    for batch in text.parse(name, block.clone(), projection, fields, &mut findings.misses)? {
        findings.summary.add(&batch);
    }
    findings.widest = (0..fields.rows()).map(|row| fields.row(row, &[]).len()).max().unwrap_or(0);
    let only_text = columns.iter().any(|column| holds_text(&column.ty))
        && columns.iter().all(|column| column.ty != skep_schemas::HiveType::Binary);
    let unicode = text.encoding.is_utf8() && text.dialect.separators.is_ascii() && only_text && !block.is_ascii();
    let valid = !unicode || simdutf8::basic::from_utf8(&block).is_ok();
    let quotes = matches!(text.serde, Serde::Delimited) && memchr::memchr(b'"', &block).is_some();
    let delimiter = text.serde.delimiter(&text.dialect);
    for (row, line) in lines(&block).enumerate() {
        findings.blank += u64::from(is_blank(text, line));
        findings.hollow += u64::from(!line.is_empty() && line.chunks(delimiter.len()).all(|part| part == delimiter));
        if !valid && std::str::from_utf8(line).is_err() {
            findings.garbled.add(line, row);
        } else if unicode {
            findings.accented += u64::from(!line.is_ascii());
        }
        if quotes && diagnosis::is_cut_in_quotes(line, text.dialect.separators[0], columns.len()) {
            findings.quoted.add(line, row);
        }
        if let Serde::Csv(quoting) = &text.serde {
            let lost =
                csv::split(&String::from_utf8_lossy(&text.encoding.decode(block.slice_ref(line))), quoting, |_| {});
            for (is_lost, lines) in [(lost.open_field, &mut findings.quoted), (lost.escape, &mut findings.escaped)] {
                if is_lost {
                    lines.add(line, row);
                }
            }
        }
    }
    Ok(findings)
}

/// The warnings about a file that may be loaded.
fn judge(text: &Text, file: &DataFile, findings: &Findings) -> Result<Vec<String>> {
    let line = |misses: &Misses| text.header + misses.position + 1;
    let Findings { garbled, quoted, escaped, .. } = findings;
    if garbled.count > findings.accented {
        return Err(diagnosis::other_encoding(line(garbled), &garbled.example));
    }
    if quoted.count > 0 && matches!(text.serde, Serde::Csv(_)) {
        return Err(diagnosis::open_quote(line(quoted), &quoted.example));
    }
    if quoted.count > 0 {
        return Err(diagnosis::quoted_fields(line(quoted), &quoted.example, text.dialect.separators[0]));
    }
    let mut warnings = Vec::from_iter(missing_columns(text, file, findings)?);
    if escaped.count > 0 {
        let (count, name, first) = (escaped.count, &file.name, line(escaped));
        warnings.push(format!(
            "OpenCSVSerde will drop its escapeChar, by default a backslash, from {count} of the lines of {name}, first from line {first}"
        ));
    }
    if findings.hollow > 0 {
        warnings
            .push(format!("{} has only separators in {} of its lines, which load as rows", file.name, findings.hollow));
    }
    if garbled.count > 0 {
        let (count, name, first) = (garbled.count, &file.name, line(garbled));
        warnings.push(format!("{name} has bytes that are not UTF-8 in {count} of its lines, first in line {first}"));
    }
    for ((column, misses), summary) in text.layout.columns().iter().zip(&findings.misses).zip(&findings.summary.columns)
    {
        if misses.count == 0 {
            continue;
        }
        let (value, name, ty) = (quote(&misses.example), &column.name, &column.ty);
        let place = if ty.is_primitive() { format!("in line {}", line(misses)) } else { "inside it".to_owned() };
        let (parsed, cause) = (findings.summary.rows - summary.nulls, diagnosis::spelling(&misses.example, ty));
        // Whole numbers parse in any spelling, so that some do proves nothing.
        let misspelt = ty.is_numeric() && cause.is_some() && misses.count >= parsed.max(2);
        if ty.is_primitive() && (parsed == 0 || misspelt) {
            let share = if parsed == 0 { "no value".to_owned() } else { format!("only {parsed} of the values") };
            let remedy =
                cause.unwrap_or("check that the file's columns are in the table's order, or declare this one STRING");
            return Err(Error::data(format!("{share} of {name} can be read as {ty}, starting with {value} {place}"))
                .hint(remedy));
        }
        let (count, file) = (misses.count, &file.name);
        warnings.push(format!(
            "{name} {ty} will read as NULL for {count} of the values in {file}, first for {value} {place}"
        ));
    }
    Ok(warnings)
}

/// The columns that no line reaches. JSON names its columns, so there one with no value may well be misnamed.
fn missing_columns(text: &Text, file: &DataFile, findings: &Findings) -> Result<Option<String>> {
    let (Findings { summary, misses, blank, .. }, columns) = (findings, text.layout.columns());
    if summary.rows == *blank {
        return Ok(None);
    }
    let is_missing = |index: &usize| match text.serde {
        Serde::Json { .. } => summary.columns[*index].nulls == summary.rows && misses[*index].count == 0,
        _ => *index >= findings.widest.max(1),
    };
    let missing = Vec::from_iter((0..columns.len()).filter(is_missing).map(|index| columns[index].name.as_str()));
    if missing.len() == columns.len() {
        return Err(Error::data("none of its lines has a value for any of the table's columns")
            .hint("name the columns as the objects' outermost keys are named"));
    }
    let warning = format!("no line of {} has a value for {}", file.name, missing.join(", "));
    Ok((!missing.is_empty()).then_some(warning))
}

fn drop_blank_lines(text: &Text, whole: &Split, cleaned: &Path) -> Result<u64> {
    let copy = Joiner::new(Codec::of_file(&whole.file.name), Appender::create(cleaned)?)?;
    let (mut header, mut dropped) = (text.header, 0);
    for block in Blocks::open(whole, 0, 0)? {
        let mut kept = Vec::new();
        for line in lines(&block?) {
            if header == 0 && is_blank(text, line) {
                dropped += 1;
            } else {
                header = header.saturating_sub(1);
                kept.extend(line);
                kept.push(b'\n');
            }
        }
        copy.append(&kept)?;
    }
    copy.finish()?;
    Ok(dropped)
}
