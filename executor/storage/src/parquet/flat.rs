//! One row group's column of a type that is not nested, in the PLAIN or the dictionary encoding.
//!
//! The library decodes every value of a batch before it can drop one. Here a page that no batch asks for is not even
//! read, a dictionary is converted once, and its codes are given as they are to whoever can test them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{concat, take};
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;

use super::places::places;
use super::plain::{Plain, Shape, Values};
use super::runs::{Codes, Runs, cut_short};

/// A larger dictionary of numbers is never converted: as the file has it, it takes no more of the cache.
const SMALL_DICTIONARY: usize = 1024;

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
struct Part {
    stored: Stored,
    rows: usize,
    nulls: Option<NullBuffer>,
}

/// The values of those that are not NULL.
enum Stored {
    Coded(Codes),
    Plain(Values),
}

struct Dictionary {
    values: Values,
    length: usize,
    /// How many codes have been looked up. Converting all of it pays once those are as many as it has values.
    asked: usize,
    converted: Option<ArrayRef>,
}

pub(super) struct Flat {
    pages: Pages,
    shape: Shape,
    is_optional: bool,
    dictionary: Dictionary,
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
            is_optional,
            dictionary: Dictionary { values: Values::none(&shape), length: 0, asked: 0, converted: None },
            shape,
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
                self.dictionary = Dictionary { values, length: num_values as usize, asked: 0, converted: None };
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
            let stored = match &mut open.values {
                Encoded::Codes(codes) => Stored::Coded(codes.codes(present)?),
                Encoded::Plain(plain) => Stored::Plain(plain.take(present, &self.shape)?),
            };
            self.parts.extend((unwanted == 0).then_some(Part { stored, rows: count, nulls }));
            (open.rows, self.reached) = (open.rows - count, self.reached + count);
        }
        Ok(())
    }

    /// Calls `read` with each part and the places of its wanted rows, and joins what it gives.
    fn each_part(
        &self,
        wanted: Option<&UInt32Array>,
        read: impl Fn(&Stored, Option<&[u32]>, Option<NullBuffer>) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let (mut arrays, mut start) = (Vec::new(), 0);
        for part in &self.parts {
            let end = start + part.rows as u32;
            let within = |all: &[u32]| {
                let [from, to] = [start, end].map(|row| all.partition_point(|other| *other < row));
                Vec::from_iter(all[from..to].iter().map(|row| row - start))
            };
            let places = places(part.nulls.as_ref(), wanted.map(|rows| within(rows.values())).as_deref());
            let nulls = places.as_ref().and_then(|places| places.nulls().cloned());
            arrays.push(read(&part.stored, places.as_ref().map(|places| &places.values()[..]), nulls)?);
            start = end;
        }
        Ok(concat(&Vec::from_iter(arrays.iter().map(AsRef::as_ref)))?)
    }

    fn codes(&self, codes: &Codes, places: Option<&[u32]>, nulls: Option<NullBuffer>) -> Result<UInt32Array> {
        let (found, last) = (codes.at(places), (self.dictionary.length.min(i32::MAX as usize) as u32).wrapping_sub(1));
        // A code that is too great has its top bit set, or sets it here.
        if codes.count > 0 && found.iter().fold(0, |all, code| all | code | last.wrapping_sub(*code)) >> 31 != 0 {
            return Err(refused("a code is not in the dictionary"));
        }
        Ok(UInt32Array::new(found, nulls))
    }

    /// The dictionary in the table's type, unless that is more work than to take these rows from the file's.
    fn converted(&mut self, wanted: Option<&UInt32Array>, convert: &Convert) -> Result<Option<ArrayRef>> {
        let dictionary = &mut self.dictionary;
        dictionary.asked += wanted.map_or(self.parts.iter().map(|part| part.rows).sum(), UInt32Array::len);
        if dictionary.converted.is_none() && (1..=dictionary.asked).contains(&dictionary.length) {
            dictionary.converted = Some(convert(&dictionary.values.array(&self.shape, None, None)?)?);
        }
        Ok(dictionary.converted.clone())
    }

    pub fn coded(
        &mut self,
        wanted: Option<&UInt32Array>,
        convert: &Convert,
    ) -> Result<Option<(ArrayRef, UInt32Array)>> {
        let is_coded = self.parts.iter().all(|part| matches!(part.stored, Stored::Coded(_)));
        let Some(dictionary) = is_coded.then(|| self.converted(wanted, convert)).transpose()?.flatten() else {
            return Ok(None);
        };
        let codes = self.each_part(wanted, |stored, places, nulls| match stored {
            Stored::Coded(codes) => Ok(Arc::new(self.codes(codes, places, nulls)?)),
            Stored::Plain(_) => Err(cut_short()),
        })?;
        Ok(Some((dictionary, codes.to_data().into())))
    }

    pub fn column(&mut self, wanted: Option<&UInt32Array>, convert: &Convert) -> Result<ArrayRef> {
        let is_coded = self.parts.iter().any(|part| matches!(part.stored, Stored::Coded(_)));
        let is_direct = self.shape.is_native() && self.dictionary.length > SMALL_DICTIONARY;
        let converted = (is_coded && !is_direct).then(|| self.converted(wanted, convert)).transpose()?.flatten();
        self.each_part(wanted, |stored, places, nulls| match (stored, &converted) {
            (Stored::Plain(values), _) => convert(&values.array(&self.shape, places, nulls)?),
            (Stored::Coded(codes), Some(converted)) => Ok(take(converted, &self.codes(codes, places, nulls)?, None)?),
            (Stored::Coded(codes), None) => {
                let (_, codes, nulls) = self.codes(codes, places, nulls)?.into_parts();
                convert(&self.dictionary.values.array(&self.shape, Some(&codes), nulls)?)
            }
        })
    }
}

/// From the file's type to the table's.
pub(super) type Convert<'a> = dyn Fn(&ArrayRef) -> Result<ArrayRef> + 'a;
