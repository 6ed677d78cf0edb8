//! Building arrays from the values that lie in a block of bytes. Every format but Parquet ends here.

use std::io;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BinaryViewArray, BooleanArray, BooleanBufferBuilder, ListArray,
    PrimitiveArray, StringViewArray, StructArray, make_view,
};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use bytes::Bytes;
use skep_functions::{TimeZone, arrow_type, cast_array, entry_fields, list_field};
use skep_schemas::{Error, HiveType, Result};

use crate::BATCH_ROWS;
use crate::split::internal;

/// The longest string that a view holds in itself.
pub const INLINE: usize = 12;

/// By a string's length, a mask for the bytes that its view holds: all of a short one, and four of a longer.
const KEPT_IN_VIEW: [u128; INLINE + 2] = {
    let (mut masks, mut length) = ([u32::MAX as u128; INLINE + 2], 0);
    while length <= INLINE {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks
};

/// Where a value lies in its block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cell {
    pub start: u32,
    pub end: u32,
}

impl Cell {
    /// A value that its row does not have. Its range is in no block.
    pub const MISSING: Cell = Cell { start: 1, end: 0 };

    /// Where `part`, a slice of `block`, lies in it.
    #[inline(always)]
    pub fn of(part: &[u8], block: &[u8]) -> Cell {
        let start = part.as_ptr().addr().wrapping_sub(block.as_ptr().addr());
        Cell { start: start as u32, end: (start + part.len()) as u32 }
    }

    pub fn part(self, (start, end): (usize, usize)) -> Cell {
        Cell { start: self.start + start as u32, end: self.start + end as u32 }
    }

    #[inline]
    pub fn text(self, block: &[u8]) -> Option<&[u8]> {
        block.get(self.start as usize..self.end as usize)
    }
}

/// The NULLs of a column. Unlike Arrow's builder, it costs nothing for a value that is there.
pub struct Gaps(BooleanBufferBuilder);

impl Gaps {
    pub fn new(rows: usize) -> Self {
        let mut present = BooleanBufferBuilder::new(rows);
        present.append_n(rows, true);
        Self(present)
    }

    #[inline]
    pub fn add(&mut self, row: usize) {
        self.0.set_bit(row, false);
    }

    pub fn finish(mut self) -> Option<NullBuffer> {
        Some(NullBuffer::new(self.0.finish())).filter(|nulls| nulls.null_count() > 0)
    }
}

/// Cuts `rows` into batches of nearly one size.
pub fn portions(rows: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    let size = rows.div_ceil(rows.div_ceil(BATCH_ROWS).max(1)).max(1);
    (0..rows).step_by(size).map(move |start| start..rows.min(start + size))
}

pub fn presence(cells: &[Cell]) -> NullBuffer {
    cells.iter().map(|cell| *cell != Cell::MISSING).collect()
}

/// `decode` gives none for a value that the type cannot hold.
#[inline]
pub fn primitives<T: ArrowPrimitiveType>(
    block: &[u8],
    cells: &[Cell],
    ty: &HiveType,
    decode: impl Fn(&[u8]) -> io::Result<Option<T::Native>>,
) -> io::Result<ArrayRef> {
    let (mut values, mut gaps) = (vec![T::Native::default(); cells.len()], Gaps::new(cells.len()));
    for (row, (cell, value)) in cells.iter().zip(&mut values).enumerate() {
        match cell.text(block).map_or(Ok(None), &decode)? {
            Some(decoded) => *value = decoded,
            None => gaps.add(row),
        }
    }
    Ok(Arc::new(PrimitiveArray::<T>::new(values.into(), gaps.finish()).with_data_type(arrow_type(ty))))
}

pub fn booleans(block: &[u8], cells: &[Cell]) -> ArrayRef {
    Arc::new(cells.iter().map(|cell| Some(*cell.text(block)?.first()? != 0)).collect::<BooleanArray>())
}

/// The view of `text`, which starts at `start` in `block`, the array's only buffer.
#[inline(always)]
pub fn view(block: &[u8], start: u32, text: &[u8]) -> u128 {
    // Sixteen bytes in one load and a mask are quicker than a copy of any length.
    match block[start as usize..].first_chunk() {
        Some(window) => {
            let offset = if text.len() > INLINE { start } else { 0 };
            let kept = u128::from_le_bytes(*window) & KEPT_IN_VIEW[text.len().min(INLINE + 1)];
            text.len() as u128 | kept << 32 | u128::from(offset) << 96
        }
        None => make_view(text, 0, start),
    }
}

/// The views and the buffers of text or BINARY.
pub fn views_of(array: &ArrayRef) -> (&[u128], &[Buffer]) {
    match array.as_string_view_opt() {
        Some(texts) => (texts.views(), texts.data_buffers()),
        None => (array.as_binary_view().views(), array.as_binary_view().data_buffers()),
    }
}

/// The bytes of a view, whose array has these buffers.
#[inline(always)]
pub fn put_viewed(view: u128, buffers: &[Buffer], out: &mut Vec<u8>) {
    let (length, start) = (view as u32 as usize, (view >> 96) as usize);
    match length {
        ..=INLINE => crate::wire::put((view >> 32).to_le_bytes(), length, out),
        _ => out.extend_from_slice(&buffers[(view >> 64) as u32 as usize][start..start + length]),
    }
}

/// Bytes that are not UTF-8 are replaced, as Java does.
pub(crate) fn lossy(bytes: &BinaryViewArray) -> StringViewArray {
    bytes.iter().map(|bytes| bytes.map(String::from_utf8_lossy)).collect()
}

/// Text or BINARY, as views into the block.
pub fn strings(block: &Bytes, cells: &[Cell], ty: &HiveType) -> io::Result<ArrayRef> {
    const HIGH_BITS: u128 = u128::from_le_bytes([0x80; 16]) << 32;
    let (mut views, mut gaps) = (Vec::with_capacity(cells.len()), Gaps::new(cells.len()));
    let (mut long, mut valid, is_text) = (false, true, *ty != HiveType::Binary);
    for cell in cells {
        let Some(text) = cell.text(block) else {
            gaps.add(views.len());
            views.push(0);
            continue;
        };
        let view = view(block, cell.start, text);
        long |= text.len() > INLINE;
        if is_text && (if text.len() > INLINE { !text.is_ascii() } else { view & HIGH_BITS != 0 }) {
            valid &= simdutf8::basic::from_utf8(text).is_ok();
        }
        views.push(view);
    }
    let buffers: Vec<Buffer> = long.then(|| block.clone().into()).into_iter().collect();
    // SAFETY: each view is a range of the block, whose only buffer it is. Checking again would read it twice.
    #[allow(unsafe_code)]
    let bytes = unsafe { BinaryViewArray::new_unchecked(views.into(), buffers, gaps.finish()) };
    let texts: StringViewArray = match (is_text, valid) {
        (false, _) => return Ok(Arc::new(bytes)),
        // SAFETY: every value has just been found to be ASCII or UTF-8.
        #[allow(unsafe_code)]
        (_, true) => unsafe { bytes.to_string_view_unchecked() },
        (_, false) => lossy(&bytes),
    };
    cast_array(&(Arc::new(texts) as _), &HiveType::String, ty, &TimeZone::default()).map_err(io::Error::other)
}

pub fn structs(ty: &HiveType, members: Vec<ArrayRef>, present: NullBuffer) -> Result<ArrayRef> {
    let DataType::Struct(fields) = arrow_type(ty) else { return Err(Error::internal(format!("{ty} is no struct"))) };
    Ok(Arc::new(StructArray::try_new(fields, members, Some(present)).map_err(internal)?))
}

pub fn lists(offsets: Vec<i32>, items: ArrayRef, present: NullBuffer) -> Result<ArrayRef> {
    let (field, offsets) = (list_field(items.data_type().clone()), OffsetBuffer::new(offsets.into()));
    Ok(Arc::new(ListArray::try_new(field, offsets, items, Some(present)).map_err(internal)?))
}

/// Leaves out the entries whose key did not parse.
pub fn maps(mut offsets: Vec<i32>, keys: ArrayRef, values: ArrayRef, present: NullBuffer) -> Result<ArrayRef> {
    let fields = entry_fields(keys.data_type().clone(), values.data_type().clone());
    let mut entries: ArrayRef =
        Arc::new(StructArray::try_new(fields, vec![keys.clone(), values], None).map_err(internal)?);
    if let Some(kept) = keys.nulls().filter(|nulls| nulls.null_count() > 0) {
        let mut survivors = kept.valid_indices().peekable();
        let mut count = 0;
        for offset in &mut offsets {
            while survivors.next_if(|entry| *entry < *offset as usize).is_some() {
                count += 1;
            }
            *offset = count;
        }
        entries = arrow::compute::filter(&entries, &BooleanArray::from(kept.inner().clone())).map_err(internal)?;
    }
    lists(offsets, entries, present)
}
