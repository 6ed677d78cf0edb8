//! Builds a column of texts with no allocation for each row, and no copy of what is a part of an argument.

use std::sync::Arc;

use arrow::array::{Array, BinaryViewArray, NullBufferBuilder, StringViewArray};
use arrow::buffer::Buffer;
use skep_schemas::Error;

use super::{Computed, raise};
use crate::text::load;

/// Arrow keeps a text of up to this many bytes inside its view.
const INLINE: usize = 12;
/// The most bytes that one call may write: a view's offset has 31 bits.
const MOST_BYTES: usize = i32::MAX as usize;
/// Even an empty part takes a view.
const MOST_PARTS: usize = (MOST_BYTES + 1) / size_of::<u128>();

/// Appending, in the shape that a kernel's closure returns.
pub trait Put {
    fn put(&mut self, bytes: impl AsRef<[u8]>) -> Option<()>;
}

impl Put for Vec<u8> {
    #[inline]
    fn put(&mut self, bytes: impl AsRef<[u8]>) -> Option<()> {
        self.extend_from_slice(bytes.as_ref());
        Some(())
    }
}

pub struct Texts<'a> {
    views: Vec<u128>,
    null_rows: Vec<usize>,
    /// The bytes of new texts: the result's buffer 0. The buffers of `source` follow it.
    written: Vec<u8>,
    source: Option<&'a StringViewArray>,
    shares_source: bool,
    is_binary: bool,
    is_full: bool,
}

#[inline(always)]
fn inline_view(bytes: &[u8]) -> u128 {
    load(bytes) << 32 | bytes.len() as u128
}

#[inline(always)]
fn long_view(bytes: &[u8], buffer: u32, offset: u32) -> u128 {
    let prefix = bytes.first_chunk().map_or(0, |prefix| u32::from_le_bytes(*prefix));
    u128::from(offset) << 96 | u128::from(buffer) << 64 | u128::from(prefix) << 32 | u128::from(bytes.len() as u32)
}

impl<'a> Texts<'a> {
    pub fn new(rows: usize) -> Self {
        let (views, null_rows, written) = (Vec::with_capacity(rows), Vec::new(), Vec::new());
        Self { views, null_rows, written, source: None, shares_source: false, is_binary: false, is_full: false }
    }

    pub fn binary(rows: usize) -> Self {
        Self { is_binary: true, ..Self::new(rows) }
    }

    pub fn parts_of(source: &'a StringViewArray, rows: usize) -> Self {
        Self { source: Some(source), ..Self::new(rows) }
    }

    pub fn count(&self) -> usize {
        self.views.len()
    }

    #[inline]
    pub fn push_null(&mut self) {
        self.null_rows.push(self.views.len());
        self.views.push(0);
    }

    #[inline]
    pub fn push(&mut self, text: &str) {
        if text.len() <= INLINE {
            self.views.push(inline_view(text.as_bytes()))
        } else {
            self.write(|out| out.put(text))
        }
    }

    /// Adds a text that most likely lies within the source's `row`.
    #[inline(always)]
    pub fn push_part(&mut self, row: usize, part: &str) {
        if self.views.len() >= MOST_PARTS {
            self.is_full = true;
            return;
        }
        if part.len() <= INLINE {
            return self.views.push(inline_view(part.as_bytes()));
        }
        if let Some(source) = self.source.filter(|source| row < source.len()) {
            let whole = source.value(row);
            let start = part.as_ptr().addr().wrapping_sub(whole.as_ptr().addr());
            if start <= whole.len() && part.len() <= whole.len() - start {
                let view = source.views()[row];
                self.shares_source = true;
                return self.views.push(long_view(
                    part.as_bytes(),
                    (view >> 64) as u32 + 1,
                    (view >> 96) as u32 + start as u32,
                ));
            }
        }
        self.push(part);
    }

    /// Adds what `write` appends, or NULL if it gives none. In a text, bytes that are not UTF-8 become U+FFFD.
    #[inline(always)]
    pub fn write(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Option<()>) {
        let start = self.written.len();
        if self.is_full || write(&mut self.written).is_none() {
            self.written.truncate(start);
            return self.push_null();
        }
        if !self.is_binary && !self.written[start..].is_ascii() {
            self.repair(start);
        }
        self.is_full = self.written.len() > MOST_BYTES;
        let bytes = &self.written[start..];
        if bytes.len() <= INLINE {
            self.views.push(inline_view(bytes));
            self.written.truncate(start);
        } else {
            self.views.push(long_view(bytes, 0, start as u32));
        }
    }

    fn repair(&mut self, start: usize) {
        if simdutf8::basic::from_utf8(&self.written[start..]).is_err() {
            let bytes = self.written.split_off(start);
            self.written.put(String::from_utf8_lossy(&bytes).as_bytes());
        }
    }

    #[allow(unsafe_code)]
    pub fn finish(self) -> Computed {
        if self.is_full {
            return Err(raise(Error::limit("a function's results for one batch of rows exceed 2 GB")));
        }
        let shared = self.source.filter(|_| self.shares_source).map_or(&[][..], |source| source.data_buffers());
        let is_needed = !self.written.is_empty() || self.shares_source;
        let written = is_needed.then(|| Buffer::from_vec(self.written));
        let buffers: Vec<Buffer> = written.into_iter().chain(shared.iter().cloned()).collect();
        let mut valid = NullBufferBuilder::new_with_len(self.views.len());
        self.null_rows.iter().for_each(|row| valid.set_bit(*row, false));
        let (views, nulls) = (self.views.into(), valid.finish());
        // SAFETY: each view is inline with zero padding, or points at bytes that `write` left in buffer 0, or at a
        // range that `push_part` found inside a value of `source`. In a column of texts each of these was a `&str` or
        // was checked by `write`, whose closures change only what they append. Validating would read every text a second time.
        Ok(unsafe {
            if self.is_binary {
                Arc::new(BinaryViewArray::new_unchecked(views, buffers, nulls))
            } else {
                Arc::new(StringViewArray::new_unchecked(views, buffers, nulls))
            }
        })
    }
}
