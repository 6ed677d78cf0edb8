//! The distinct values of a column in a row group or a stripe, while they are few.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashTable};

/// Past this many entries, a dictionary is kept only if its values repeat.
const FEW: usize = 2048;

/// With one more batch, indexes still fit 16 bits.
const MOST: usize = 32 << 10;
const MOST_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Dictionary {
    /// The entries in Parquet's PLAIN encoding: its dictionary page.
    pub page: Vec<u8>,
    /// Numbers, and strings short enough to lie in their views.
    small: HashMap<(u64, u64), u16, RandomState>,
    /// Longer strings: where each lies in `page`, and its index.
    long: HashTable<(u32, u32, u16)>,
    hasher: RandomState,
}

impl Dictionary {
    pub fn len(&self) -> usize {
        self.small.len() + self.long.len()
    }

    pub fn memory(&self) -> usize {
        self.page.capacity() + self.small.allocation_size() + self.long.allocation_size()
    }

    /// Whether it is still worth its cost after so many `values`.
    pub fn pays(&self, values: usize) -> bool {
        self.len() <= MOST && self.page.len() <= MOST_BYTES && (self.len() <= FEW || 2 * self.len() <= values)
    }

    /// The index of the value that `key` stands for. A new one is appended to the page by `write`.
    #[inline(always)]
    pub fn index(&mut self, key: u128, write: impl FnOnce(&mut Vec<u8>)) -> u16 {
        let key = (key as u64, (key >> 64) as u64);
        if let Some(index) = self.small.get(&key) {
            return *index;
        }
        let index = self.len() as u16;
        // A column that has come so far mostly has a new value in each row of its first batch.
        self.small.reserve(if index == 1024 { 6 << 10 } else { 0 });
        self.small.insert(key, index);
        write(&mut self.page);
        index
    }

    /// The entries, if they are strings.
    pub fn byte_arrays(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = self.page.as_slice();
        std::iter::from_fn(move || {
            let length = u32::from_le_bytes(*rest.split_off(..4)?.first_chunk()?);
            rest.split_off(..length as usize)
        })
    }

    #[inline]
    pub fn index_of_long(&mut self, value: &[u8]) -> u16 {
        let (hash, index) = (self.hasher.hash_one(value), self.len() as u16);
        let page = &mut self.page;
        if let Some((.., known)) =
            self.long.find(hash, |(start, end, _)| page[*start as usize..*end as usize] == *value)
        {
            return *known;
        }
        plain_bytes(value, page);
        let entry = ((page.len() - value.len()) as u32, page.len() as u32, index);
        self.long
            .insert_unique(hash, entry, |(start, end, _)| self.hasher.hash_one(&page[*start as usize..*end as usize]));
        index
    }
}

#[inline]
pub fn plain_bytes(value: &[u8], out: &mut Vec<u8>) {
    out.extend((value.len() as u32).to_le_bytes());
    out.extend_from_slice(value);
}
