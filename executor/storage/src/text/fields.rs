//! Finding the fields of a block of lines.

use std::ops::Range;

use wide::u8x16;

use super::dialect::Dialect;
use crate::arrays::Cell;

/// Where each line of a block lies: between its line ends, unless `ends` says which of those count.
pub fn lines<'a>(block: &'a [u8], ends: Option<&'a [usize]>) -> impl Iterator<Item = Range<usize>> + 'a {
    let (found, mut start) = (memchr::memchr_iter(b'\n', if ends.is_some() { &[] } else { block }), 0);
    found.chain(ends.into_iter().flatten().copied()).map(move |end| std::mem::replace(&mut start, end + 1)..end)
}

/// The fields of a block. Each is followed by one byte, its delimiter or the end of its line.
#[derive(Default)]
pub struct Fields {
    /// Where each field starts, and then where the block ends.
    starts: Vec<u32>,
    /// The index in `starts` of each line's first field, and then of the block's end.
    lines: Vec<u32>,
}

impl Fields {
    pub fn clear(&mut self) {
        for indexes in [&mut self.starts, &mut self.lines] {
            indexes.clear();
            indexes.push(0);
        }
    }

    /// Records a field that ends just before `next`.
    pub fn end_field(&mut self, next: usize) {
        self.starts.push(next as u32);
    }

    pub fn end_line(&mut self) {
        self.lines.push(self.starts.len() as u32 - 1);
    }

    pub fn find(&mut self, block: &[u8], ends: Option<&[usize]>, dialect: &Dialect) {
        self.clear();
        let separator = dialect.separators[0];
        if ends.is_some() || dialect.escape.is_some_and(|escape| memchr::memchr(escape, block).is_some()) {
            return self.find_by_line(block, ends, dialect);
        }
        let (chunks, rest) = block.as_chunks::<64>();
        for (index, chunk) in chunks.iter().enumerate() {
            self.take(64 * index, positions(chunk, separator), positions(chunk, b'\n'));
        }
        let mut last = [0; 64];
        last[..rest.len()].copy_from_slice(rest);
        self.take(64 * chunks.len(), positions(&last, separator) & ((1 << rest.len()) - 1), positions(&last, b'\n'));
    }

    /// Records 64 bytes, given a bit for each separator and for each end of a line.
    #[inline(always)]
    fn take(&mut self, offset: usize, separators: u64, mut line_ends: u64) {
        let mut ends = separators | line_ends;
        let known = self.starts.len() as u32;
        while line_ends != 0 {
            let earlier = (line_ends - 1) & !line_ends;
            self.lines.push(known + (ends & earlier).count_ones());
            line_ends &= line_ends - 1;
        }
        // Eight at a time, whether there are so many or not: a loop of varying length is mispredicted at its end.
        let count = known as usize + ends.count_ones() as usize;
        while ends != 0 {
            self.starts.extend([(); 8].map(|()| {
                let start = offset as u32 + (ends | 1 << 63).trailing_zeros() + 1;
                ends &= ends.wrapping_sub(1);
                start
            }));
        }
        self.starts.truncate(count);
    }

    fn find_by_line(&mut self, block: &[u8], ends: Option<&[usize]>, dialect: &Dialect) {
        for Range { start, end } in lines(block, ends) {
            for (_, field_end) in dialect.split(&block[start..end], dialect.separators[0]) {
                self.end_field(start + field_end + 1);
            }
            self.end_line();
        }
    }

    pub fn rows(&self) -> usize {
        self.lines.len().saturating_sub(1)
    }

    /// The bytes of the block that hold these rows.
    pub fn extent(&self, rows: Range<usize>) -> Range<usize> {
        let start = |row: usize| self.starts[self.lines[row] as usize] as usize;
        start(rows.start)..start(rows.end)
    }

    /// Replaces `cells` with one field of each row, counted from the start of the rows' extent.
    pub fn column(&self, rows: Range<usize>, index: usize, takes_rest: bool, cells: &mut Vec<Cell>) {
        let base = self.extent(rows.clone()).start as u32;
        cells.clear();
        cells.extend(self.lines[rows.start..=rows.end].windows(2).map(|line| {
            let (field, next_line) = (line[0] as usize + index, line[1] as usize);
            if field >= next_line {
                return Cell::MISSING;
            }
            let next = if takes_rest { next_line } else { field + 1 };
            Cell { start: self.starts[field] - base, end: self.starts[next] - 1 - base }
        }));
    }

    /// The text of each field of one row.
    pub fn row<'a>(&'a self, row: usize, block: &'a [u8]) -> impl ExactSizeIterator<Item = &'a [u8]> {
        let starts = &self.starts[self.lines[row] as usize..=self.lines[row + 1] as usize];
        starts.windows(2).map(|field| &block[field[0] as usize..field[1] as usize - 1])
    }
}

/// A bit for each byte of `chunk` that is `wanted`.
#[inline]
fn positions(chunk: &[u8; 64], wanted: u8) -> u64 {
    let lanes = chunk.as_chunks::<16>().0.iter().enumerate();
    lanes.fold(0, |bits, (index, lane)| {
        bits | u64::from(u8x16::from(*lane).simd_eq(u8x16::splat(wanted)).to_bitmask()) << (16 * index)
    })
}
