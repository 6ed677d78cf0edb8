//! A set of (group, value) pairs that is filled a batch at a time.
//!
//! Such a set soon outgrows the caches, and then the time goes to waiting for memory. So a run of keys first has
//! all its slots read, which the processor overlaps, and is only then inserted.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashSet;

const EMPTY: u64 = u64::MAX;
pub(crate) const RUN: usize = 128;

pub(crate) struct Pairs {
    /// Open addressing, for pairs that fit one word. Its length is a power of two.
    slots: Vec<u64>,
    filled: usize,
    hasher: RandomState,
    wide: HashSet<(usize, i64)>,
}

impl Default for Pairs {
    fn default() -> Self {
        Self { slots: vec![EMPTY; 4 * RUN], filled: 0, hasher: RandomState::default(), wide: HashSet::new() }
    }
}

fn packed(group: usize, value: i64) -> Option<u64> {
    (group < (1 << 26) - 1 && (value as u64) < 1 << 38).then_some((group as u64) << 38 | value as u64)
}

impl Pairs {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.slots[..]) + self.wide.allocation_size()
    }

    /// The high bits choose the slot, so that growing walks both tables in order.
    fn home(&self, key: u64) -> usize {
        (self.hasher.hash_one(key) >> (64 - self.slots.len().trailing_zeros())) as usize
    }

    /// Call it before inserting these pairs, of which there are at most [`RUN`].
    pub fn prepare(&mut self, pairs: impl Iterator<Item = (usize, i64)>) {
        if 2 * (self.filled + RUN) > self.slots.len() {
            let larger = vec![EMPTY; 2 * self.slots.len()];
            for key in std::mem::replace(&mut self.slots, larger).into_iter().filter(|&key| key != EMPTY) {
                self.place(key);
            }
        }
        let keys = pairs.filter_map(|(group, value)| packed(group, value));
        std::hint::black_box(keys.fold(0, |all, key| all ^ self.slots[self.home(key)]));
    }

    /// Tells whether the pair is new.
    #[inline]
    pub fn insert(&mut self, group: usize, value: i64) -> bool {
        let Some(key) = packed(group, value) else { return self.wide.insert((group, value)) };
        let new = self.place(key);
        self.filled += usize::from(new);
        new
    }

    pub fn contains(&self, group: usize, value: i64) -> bool {
        packed(group, value)
            .map_or_else(|| self.wide.contains(&(group, value)), |key| self.slots[self.slot(key)] == key)
    }

    #[inline]
    fn place(&mut self, key: u64) -> bool {
        let at = self.slot(key);
        std::mem::replace(&mut self.slots[at], key) == EMPTY
    }

    /// Where the key is, or belongs.
    #[inline]
    fn slot(&self, key: u64) -> usize {
        let mut at = self.home(key);
        while self.slots[at] != EMPTY && self.slots[at] != key {
            at = (at + 1) & (self.slots.len() - 1);
        }
        at
    }
}
