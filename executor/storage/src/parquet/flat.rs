//! One row group's column of a type that is not nested, in the PLAIN or the dictionary encoding.
//!
//! The library decodes every value of a batch before it can drop one. Here a page that no batch asks for is not even
//! read, a dictionary is converted once, and its codes are given as they are to whoever can test them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{concat, take};
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;

use super::plain::{Plain, Shape, Values};
use super::runs::{Runs, cut_short};

pub(super) enum Pages {
    Stored(Box<dyn PageReader>),
    Kept(Arc<[Page]>, usize),
}

impl Pages {
    fn next(&mut self) -> Result<Option<Page>> {
        match self {
            Self::Stored(pages) => pages.get_next_page(),
            Self::Kept(pages, next) => Ok(pages.get(std::mem::replace(next, *next + 1)).cloned()),
        }
    }

    /// Passes over the next page if it has values and no more than `rows` of them, and gives how many.
    fn skip(&mut self, rows: usize) -> Result<usize> {
        let Self::Stored(pages) = self else { return Ok(0) };
        let count = if rows == 0 {
            None
        } else {
            pages.peek_next_page()?.filter(|page| !page.is_dict).and_then(|page| page.num_levels)
        };
        count.filter(|count| (1..=rows).contains(count)).map_or(Ok(0), |count| pages.skip_next_page().map(|()| count))
    }
}

/// A page that is being read.
struct Open {
    rows: usize,
    levels: Option<Runs>,
    values: Encoded,
}

enum Encoded {
    Plain(Plain),
    Codes(Runs),
}

/// A batch's rows that lie in one page.
enum Part {
    /// A NULL has any code.
    Coded(UInt32Array),
    Plain {
        values: Values,
        rows: usize,
        nulls: Option<NullBuffer>,
    },
}

pub(super) struct Flat {
    pages: Pages,
    shape: Shape,
    is_optional: bool,
    /// As the file has it, until [`Flat::dictionary`] converts it.
    dictionary: Option<ArrayRef>,
    is_converted: bool,
    open: Option<Open>,
    /// The row after those that have been decoded, and the parts of the batch that ends there.
    reached: usize,
    parts: Vec<Part>,
}

fn refused(what: &str) -> ParquetError {
    ParquetError::General(what.to_owned())
}

/// Whether its footer says that it has only the encodings that are read here.
#[allow(deprecated)]
pub(super) fn is_simple(chunk: &ColumnChunkMetaData) -> bool {
    use Encoding::*;
    let has = |encoding| chunk.encodings().any(|used| used == encoding);
    chunk.encodings().all(|used| matches!(used, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY | RLE | BIT_PACKED))
        && (chunk.column_descr().max_def_level() == 0 || has(RLE) || !has(BIT_PACKED))
}

impl Flat {
    pub fn new(pages: Pages, shape: Shape, is_optional: bool) -> Self {
        Self {
            pages,
            shape,
            is_optional,
            dictionary: None,
            is_converted: false,
            open: None,
            reached: 0,
            parts: Vec::new(),
        }
    }

    /// None for a dictionary.
    fn open(&mut self, page: Page) -> Result<Option<Open>> {
        let (bytes, rows, encoding, levels) = match page {
            Page::DictionaryPage { buf, num_values, .. } => {
                let values = Plain::new(buf).take(num_values as usize, &self.shape)?;
                (self.dictionary, self.is_converted) = (Some(values.array(&self.shape, None, None)?), false);
                return Ok(None);
            }
            Page::DataPage { buf, num_values, encoding, .. } if !self.is_optional => (buf, num_values, encoding, 0..0),
            Page::DataPage { buf, num_values, encoding, def_level_encoding: Encoding::RLE, .. } => {
                let length = u32::from_le_bytes(*buf.first_chunk().ok_or_else(cut_short)?) as usize;
                (buf, num_values, encoding, 4..4 + length)
            }
            Page::DataPage { .. } => {
                return Err(refused("a page's levels are not in the encoding that the footer says"));
            }
            Page::DataPageV2 {
                buf,
                num_values,
                encoding,
                def_levels_byte_len: length,
                rep_levels_byte_len: start,
                ..
            } => (buf, num_values, encoding, start as usize..start as usize + length as usize),
        };
        let rest = bytes.get(levels.end..).map(|rest| bytes.slice_ref(rest)).ok_or_else(cut_short)?;
        let values = match encoding {
            Encoding::PLAIN => Encoded::Plain(Plain::new(rest)),
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                Encoded::Codes(Runs::new(rest.slice(rest.len().min(1)..), rest.first().copied().unwrap_or(0))?)
            }
            _ => return Err(refused("a page is not in an encoding that the footer says")),
        };
        Ok(Some(Open {
            rows: rows as usize,
            levels: self.is_optional.then(|| Runs::new(bytes.slice(levels), 1)).transpose()?,
            values,
        }))
    }

    /// Makes the batch that of these rows of the row group, which are not before the last one's.
    pub fn reach(&mut self, start: usize, rows: usize) -> Result<()> {
        if self.reached == start + rows {
            return Ok(());
        }
        self.parts.clear();
        while self.reached < start + rows {
            let unwanted = start.saturating_sub(self.reached);
            if let Some(passed) = self.open.take_if(|open| open.rows <= unwanted) {
                self.reached += passed.rows;
                continue;
            }
            let Some(open) = &mut self.open else {
                match self.pages.skip(unwanted)? {
                    0 => self.open = self.pages.next()?.ok_or_else(cut_short).and_then(|page| self.open(page))?,
                    skipped => self.reached += skipped,
                }
                continue;
            };
            let count =
                open.rows.min(if unwanted > 0 { unwanted.min(crate::BATCH_ROWS) } else { start + rows - self.reached });
            let nulls = open.levels.as_mut().map_or(Ok(None), |levels| levels.nulls(count))?;
            let present = count - nulls.as_ref().map_or(0, NullBuffer::null_count);
            match &mut open.values {
                Encoded::Codes(codes) if unwanted > 0 => codes.skip(present)?,
                Encoded::Codes(codes) => {
                    let codes = codes.codes(present)?;
                    let size =
                        self.dictionary.as_ref().map_or(0, |dictionary| dictionary.len()).min(i32::MAX as usize) as u32;
                    // A code that is too great has its top bit set, or sets it here.
                    if codes.iter().fold(0, |all, code| all | code | size.wrapping_sub(1).wrapping_sub(*code)) >> 31
                        != 0
                    {
                        return Err(refused("a code is not in the dictionary"));
                    }
                    let spread = |nulls: &NullBuffer| {
                        Vec::from_iter(indexes(nulls).map(|index| codes.get(index as usize).copied().unwrap_or(0)))
                    };
                    self.parts
                        .push(Part::Coded(UInt32Array::new(nulls.as_ref().map(spread).unwrap_or(codes).into(), nulls)));
                }
                Encoded::Plain(plain) => {
                    let values = plain.take(present, &self.shape)?;
                    self.parts.extend((unwanted == 0).then_some(Part::Plain { values, rows: count, nulls }));
                }
            }
            (open.rows, self.reached) = (open.rows - count, self.reached + count);
        }
        if self.parts.len() > 1 {
            let codes = self
                .parts
                .iter()
                .map(|part| if let Part::Coded(codes) = part { Some(codes as &dyn Array) } else { None });
            if let Some(codes) = codes.collect::<Option<Vec<_>>>() {
                self.parts = vec![Part::Coded(concat(&codes)?.to_data().into())];
            }
        }
        Ok(())
    }

    fn dictionary(&mut self, convert: &Convert) -> Result<ArrayRef> {
        let stored = self.dictionary.take().unwrap_or_else(|| arrow::array::new_empty_array(&self.shape.ty));
        let converted = if std::mem::replace(&mut self.is_converted, true) { stored } else { convert(&stored)? };
        Ok(self.dictionary.insert(converted).clone())
    }

    pub fn coded(&mut self, convert: &Convert) -> Result<Option<(ArrayRef, UInt32Array)>> {
        let [Part::Coded(codes)] = &self.parts[..] else { return Ok(None) };
        let codes = codes.clone();
        Ok(Some((self.dictionary(convert)?, codes)))
    }

    pub fn column(&mut self, wanted: Option<&UInt32Array>, convert: &Convert) -> Result<ArrayRef> {
        let is_coded = self.parts.iter().any(|part| matches!(part, Part::Coded(_)));
        let dictionary = is_coded.then(|| self.dictionary(convert)).transpose()?;
        let decode = |part: &Part, wanted: Option<&UInt32Array>| match (part, &dictionary, wanted) {
            (Part::Coded(codes), Some(dictionary), None) => Ok(take(dictionary, codes, None)?),
            (Part::Coded(codes), Some(dictionary), Some(wanted)) => {
                Ok(take(dictionary, &take(codes, wanted, None)?, None)?)
            }
            (Part::Coded(_), None, _) => Err(cut_short()),
            (Part::Plain { values, nulls: None, .. }, _, _) => {
                convert(&values.array(&self.shape, wanted.map(|it| &it.values()[..]), None)?)
            }
            (Part::Plain { values, nulls: Some(nulls), .. }, _, _) => {
                let (mut picks, mut nulls) = (Vec::from_iter(indexes(nulls)), nulls.clone());
                if let Some(wanted) = wanted.map(UInt32Array::values) {
                    picks = wanted.iter().map(|row| picks[*row as usize]).collect();
                    nulls = BooleanBuffer::collect_bool(wanted.len(), |index| nulls.is_valid(wanted[index] as usize))
                        .into();
                }
                convert(&values.array(&self.shape, Some(&picks), Some(nulls))?)
            }
        };
        if let [only] = &self.parts[..] {
            return decode(only, wanted);
        }
        let (mut arrays, mut start) = (Vec::new(), 0);
        for part in &self.parts {
            let end = start
                + match part {
                    Part::Coded(codes) => codes.len(),
                    Part::Plain { rows, .. } => *rows,
                } as u32;
            let within = |all: &UInt32Array| {
                all.values().iter().filter(|row| (start..end).contains(row)).map(|row| row - start).collect()
            };
            arrays.push(decode(part, wanted.map(within).as_ref())?);
            start = end;
        }
        Ok(concat(&Vec::from_iter(arrays.iter().map(AsRef::as_ref)))?)
    }
}

/// From the file's type to the table's.
pub(super) type Convert<'a> = dyn Fn(&ArrayRef) -> Result<ArrayRef> + 'a;

/// For each row, how many values that are not NULL come before it.
fn indexes(nulls: &NullBuffer) -> impl Iterator<Item = u32> {
    let mut before = 0;
    (0..nulls.len()).map(move |row| (before, before += u32::from(nulls.is_valid(row))).0)
}
