//! Parsing the cells of one column into an array, by LazySimpleSerDe's rules.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowPrimitiveType, BinaryViewArray, BooleanArray, Int8Array, NullArray, PrimitiveArray, StringViewArray,
};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use bytes::Bytes;
use hashbrown::HashSet;
use skep_functions::{arrow_type, text};
use skep_schemas::{Column, HiveType, Result};

use super::dialect::Dialect;
use crate::arrays::{Cell, Gaps, INLINE, lists, maps, structs, view};
use crate::strays::{Strays, quote};

/// The values of a column that were there but did not parse.
#[derive(Clone, Default)]
pub struct Misses {
    pub count: u64,
    /// The first of them, and in a column of a primitive type, its row.
    pub example: Vec<u8>,
    pub position: usize,
}

impl Misses {
    #[cold]
    pub fn add(&mut self, text: &[u8], position: usize) {
        // These say "no value" as plainly as `\N` does.
        if text.trim_ascii().is_empty() || text.eq_ignore_ascii_case(b"null") || text == b"\\N" {
            return;
        }
        if self.count == 0 {
            (self.example, self.position) = (text.to_vec(), position);
        }
        self.count += 1;
    }

    pub fn report(&self, file: &str, column: &Column, strays: &Strays) {
        if self.count > 0 {
            let example = || format!("{} in {file} does not fit {} {}", quote(&self.example), column.name, column.ty);
            strays.add(self.count, example);
        }
    }
}

pub struct ColumnParser<'a> {
    block: Bytes,
    dialect: &'a Dialect,
    /// Whether every cell is sure to be UTF-8.
    valid: bool,
}

impl<'a> ColumnParser<'a> {
    pub fn new(block: Bytes, dialect: &'a Dialect, wants_text: bool) -> Self {
        // A separator beyond ASCII could cut a character in two.
        let valid = wants_text && dialect.separators.is_ascii() && simdutf8::basic::from_utf8(&block).is_ok();
        Self { block, dialect, valid }
    }

    /// The cell's text, unless it is missing or spells NULL.
    #[inline(always)]
    fn text(&self, cell: Cell) -> Option<&[u8]> {
        let null = &self.dialect.null;
        cell.text(&self.block).filter(|text| text.len() != null.len() || text.iter().zip(null).any(|(a, b)| a != b))
    }

    /// `level` is the index of the separator between the parts of a value of `ty`.
    pub fn parse(&self, cells: &[Cell], ty: &HiveType, level: usize, misses: &mut Misses) -> Result<ArrayRef> {
        Ok(match ty {
            HiveType::Void => Arc::new(NullArray::new(cells.len())),
            HiveType::Boolean => self.booleans(cells, misses),
            HiveType::TinyInt => self.primitives::<Int8Type>(cells, ty, misses, text::lazy_integer),
            HiveType::SmallInt => self.primitives::<Int16Type>(cells, ty, misses, text::lazy_integer),
            HiveType::Int => self.primitives::<Int32Type>(cells, ty, misses, text::lazy_integer),
            HiveType::BigInt => self.primitives::<Int64Type>(cells, ty, misses, text::lazy_integer),
            HiveType::Float => self.primitives::<Float32Type>(cells, ty, misses, text::lazy_float),
            HiveType::Double => self.primitives::<Float64Type>(cells, ty, misses, text::lazy_double),
            HiveType::Date => self.primitives::<Date32Type>(cells, ty, misses, text::lazy_date),
            HiveType::IntervalYearMonth => self.primitives::<Int32Type>(cells, ty, misses, text::parse_year_month),
            HiveType::IntervalDayTime => self.primitives::<Decimal128Type>(cells, ty, misses, text::parse_day_time),
            &HiveType::Decimal(precision, scale) => {
                self.primitives::<Decimal128Type>(cells, ty, misses, |text| text::parse_decimal(text, precision, scale))
            }
            HiveType::Timestamp => self.primitives::<Decimal128Type>(cells, ty, misses, |text| {
                let mut formats = self.dialect.timestamp_formats.iter();
                formats.find_map(|format| format.parse(text)).or_else(|| text::lazy_timestamp(text))
            }),
            HiveType::TimestampLocal => self.primitives::<Decimal128Type>(cells, ty, misses, |text| {
                text::parse_timestamp_local(text, &self.dialect.zone)
            }),
            HiveType::String if self.valid && self.dialect.escape.is_none() => self.views(cells),
            HiveType::String => self.strings(cells, |text| text),
            HiveType::Varchar(length) => self.strings(cells, |text| text::fit_varchar(text, *length)),
            HiveType::Char(length) => self.strings(cells, |text| text::fit_char(text, *length)),
            HiveType::Binary => {
                let decode = |text| if self.dialect.base64 { text::lazy_binary(text) } else { Cow::Borrowed(text) };
                Arc::new(cells.iter().map(|cell| self.text(*cell).map(decode)).collect::<BinaryViewArray>())
            }
            HiveType::Array(element) => self.arrays(cells, element, level, misses)?,
            HiveType::Map(key, value) => self.maps(cells, key, value, level, misses)?,
            HiveType::Struct(fields) => {
                let mut parts = vec![Vec::with_capacity(cells.len()); fields.len()];
                for cell in cells {
                    let mut pieces = self.pieces(*cell, level);
                    parts.iter_mut().for_each(|part| part.push(pieces.next().unwrap_or(Cell::MISSING)));
                }
                let members =
                    parts.iter().zip(fields).map(|(part, field)| self.parse(part, &field.ty, level + 1, misses));
                structs(ty, members.collect::<Result<_>>()?, self.presence(cells))?
            }
            HiveType::Union(members) => self.unions(cells, ty, members, level, misses)?,
        })
    }

    fn primitives<T: ArrowPrimitiveType>(
        &self,
        cells: &[Cell],
        ty: &HiveType,
        misses: &mut Misses,
        parse: impl Fn(&[u8]) -> Option<T::Native>,
    ) -> ArrayRef {
        let (mut values, mut gaps) = (vec![T::Native::default(); cells.len()], Gaps::new(cells.len()));
        for (row, (cell, value)) in cells.iter().zip(&mut values).enumerate() {
            let Some(text) = self.text(*cell) else {
                gaps.add(row);
                continue;
            };
            match parse(text) {
                Some(parsed) => *value = parsed,
                None => {
                    misses.add(text, row);
                    gaps.add(row);
                }
            }
        }
        Arc::new(PrimitiveArray::<T>::new(values.into(), gaps.finish()).with_data_type(arrow_type(ty)))
    }

    fn booleans(&self, cells: &[Cell], misses: &mut Misses) -> ArrayRef {
        let values = cells.iter().enumerate().map(|(row, cell)| {
            let text = self.text(*cell)?;
            let value = match text {
                [b't' | b'T' | b'1'] if self.dialect.short_booleans => Some(true),
                [b'f' | b'F' | b'0'] if self.dialect.short_booleans => Some(false),
                _ => text::lazy_boolean(text),
            };
            if value.is_none() {
                misses.add(text, row);
            }
            value
        });
        Arc::new(values.collect::<BooleanArray>())
    }

    /// Strings as views into the block. Only for a block that is `valid`.
    fn views(&self, cells: &[Cell]) -> ArrayRef {
        let (mut views, mut gaps, mut longest) = (Vec::with_capacity(cells.len()), Gaps::new(cells.len()), 0);
        for cell in cells {
            let Some(text) = self.text(*cell) else {
                gaps.add(views.len());
                views.push(0);
                continue;
            };
            longest = longest.max(text.len());
            views.push(view(&self.block, cell.start, text));
        }
        let buffers: Vec<Buffer> = (longest > INLINE).then(|| self.block.clone().into()).into_iter().collect();
        // SAFETY: each view is a range of the block, whose only buffer it is. The block is UTF-8, and the ranges end at
        // ASCII separators, or at the ends of whole strings that a SerDe copied in. Checking again would read it twice.
        #[allow(unsafe_code)]
        Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), buffers, gaps.finish()) })
    }

    /// Strings that must be copied: to be unescaped, cut to length, or rid of bytes that are not UTF-8.
    fn strings(&self, cells: &[Cell], fit: impl Fn(&str) -> &str) -> ArrayRef {
        let mut strings = arrow::array::StringViewBuilder::with_capacity(cells.len());
        for cell in cells {
            match self.text(*cell) {
                Some(text) => strings.append_value(fit(&String::from_utf8_lossy(&self.dialect.unescape(text)))),
                None => strings.append_null(),
            }
        }
        Arc::new(strings.finish())
    }

    /// The parts of a nested value; none if it is NULL.
    fn pieces(&self, cell: Cell, level: usize) -> impl Iterator<Item = Cell> {
        let pieces = self.text(cell).map(|text| self.dialect.split(text, self.dialect.separators[level]));
        pieces.into_iter().flatten().map(move |piece| cell.part(piece))
    }

    /// As `pieces`, but empty text is an empty collection.
    fn items(&self, cell: Cell, level: usize) -> impl Iterator<Item = Cell> {
        self.pieces(if cell.start == cell.end { Cell::MISSING } else { cell }, level)
    }

    /// What lies before the first separator, and all that lies after it.
    fn halves(&self, cell: Cell, level: usize) -> (Cell, Cell) {
        let first = self.pieces(cell, level).next().unwrap_or(Cell::MISSING);
        let divided = first != Cell::MISSING && first.end < cell.end;
        (first, if divided { Cell { start: first.end + 1, end: cell.end } } else { Cell::MISSING })
    }

    fn presence(&self, cells: &[Cell]) -> NullBuffer {
        cells.iter().map(|cell| self.text(*cell).is_some()).collect()
    }

    fn arrays(&self, cells: &[Cell], element: &HiveType, level: usize, misses: &mut Misses) -> Result<ArrayRef> {
        let (mut items, mut offsets) = (Vec::new(), vec![0]);
        for cell in cells {
            items.extend(self.items(*cell, level));
            offsets.push(items.len() as i32);
        }
        lists(offsets, self.parse(&items, element, level + 1, misses)?, self.presence(cells))
    }

    /// Hive drops an entry whose key is NULL or has come before.
    fn maps(
        &self,
        cells: &[Cell],
        key: &HiveType,
        value: &HiveType,
        level: usize,
        misses: &mut Misses,
    ) -> Result<ArrayRef> {
        let (mut keys, mut values, mut offsets) = (Vec::new(), Vec::new(), vec![0]);
        let mut seen = HashSet::with_hasher(foldhash::fast::RandomState::default());
        for cell in cells {
            seen.clear();
            seen.shrink_to(64);
            for (key, value) in self.items(*cell, level).map(|entry| self.halves(entry, level + 1)) {
                if self.text(key).is_some_and(|text| seen.insert(text)) {
                    keys.push(key);
                    values.push(value);
                }
            }
            offsets.push(keys.len() as i32);
        }
        let (keys, values) =
            (self.parse(&keys, key, level + 2, misses)?, self.parse(&values, value, level + 2, misses)?);
        maps(offsets, keys, values, self.presence(cells))
    }

    fn unions(
        &self,
        cells: &[Cell],
        ty: &HiveType,
        members: &[HiveType],
        level: usize,
        misses: &mut Misses,
    ) -> Result<ArrayRef> {
        let tagged = |cell: &Cell| {
            let (tag, value) = self.halves(*cell, level);
            let tag = text::lazy_integer::<i8>(self.text(tag)?).filter(|tag| (*tag as usize) < members.len())?;
            Some((tag, value))
        };
        let values: Vec<Option<(i8, Cell)>> = cells.iter().map(tagged).collect();
        let mut arrays: Vec<ArrayRef> =
            vec![Arc::new(values.iter().map(|value| Some((*value)?.0)).collect::<Int8Array>())];
        for (tag, member) in members.iter().enumerate() {
            let chosen = values
                .iter()
                .map(|value| value.filter(|value| value.0 as usize == tag).map_or(Cell::MISSING, |value| value.1));
            arrays.push(self.parse(&chosen.collect::<Vec<_>>(), member, level + 1, misses)?);
        }
        structs(ty, arrays, values.iter().map(Option::is_some).collect())
    }
}
