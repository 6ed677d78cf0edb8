//! A hash table from keys of a fixed number of words to their numbers.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use super::ABSENT;
use super::direct::Direct;
use crate::outlet::pause;

const RUN: usize = 128;
/// The words that are moved between pauses.
const STEP: usize = 1 << 17;
/// A table of up to so many slots stays in the cache, and is kept emptier, since a collision costs a wrong guess.
const CACHED_SLOTS: usize = 1 << 14;

pub(super) struct Table {
    /// Open addressing. Each has the high half of a hash, whose first bits choose the slot, over a number plus one.
    slots: Vec<u64>,
    /// By number.
    keys: Vec<u64>,
    width: usize,
    seed: u64,
    /// Stands in for the slots while it can.
    direct: Option<Direct>,
    /// At how many keys it is tried next.
    trial: usize,
}

/// Runs `$work`, with `$width` a constant for the common widths.
macro_rules! by_width {
    ($table:expr, $width:ident => $work:expr) => {
        match $table.width {
            1 => {
                let $width = 1;
                $work
            }
            2 => {
                let $width = 2;
                $work
            }
            3 => {
                let $width = 3;
                $work
            }
            4 => {
                let $width = 4;
                $work
            }
            $width => $work,
        }
    };
}

impl Table {
    pub fn new(width: usize) -> Self {
        Self {
            slots: vec![0; 8 * RUN],
            keys: Vec::new(),
            width,
            seed: RandomState::default().hash_one(0),
            direct: None,
            trial: 0,
        }
    }

    pub fn count(&self) -> usize {
        self.keys.len() / self.width
    }

    pub fn bytes(&self) -> usize {
        8 * (self.slots.len() + self.keys.len()) + self.direct.as_ref().map_or(0, Direct::bytes)
    }

    /// Fills up each key with zeros.
    pub fn widen(&mut self, width: usize) {
        let narrow = std::mem::replace(self, Self { trial: 2 * self.count(), ..Self::new(width) });
        for keys in narrow.keys.chunks(RUN * narrow.width) {
            let padded = keys
                .chunks(narrow.width)
                .flat_map(|key| key.iter().copied().chain([0].into_iter().cycle()).take(width));
            self.insert(&Vec::from_iter(padded), &mut Vec::new(), &mut Vec::new());
        }
    }

    #[inline(always)]
    fn tags(&self, run: &[u64], width: usize) -> [u32; RUN] {
        let mut tags = [0; RUN];
        for (tag, key) in tags.iter_mut().zip(run.chunks_exact(width)) {
            let mix = |hash: u64, word: &u64| {
                let product = u128::from(hash ^ word) * 0x9E37_79B9_7F4A_7C15;
                product as u64 ^ (product >> 64) as u64
            };
            *tag = (key.iter().fold(self.seed, mix).wrapping_mul(0xD6E8_FEB8_6659_FD93) >> 32) as u32;
        }
        if self.slots.len() > CACHED_SLOTS {
            let homes = || tags[..run.len() / width].iter().map(|tag| (*tag, self.slots[self.home(*tag)]));
            std::hint::black_box(homes().fold(0, |all, (_, slot)| all ^ slot));
            let likely = |(tag, slot): (u32, u64)| {
                if (slot >> 32) as u32 == tag { (slot as u32 as usize).saturating_sub(1) } else { 0 }
            };
            std::hint::black_box(homes().fold(0, |all, home| all ^ self.keys.get(likely(home) * width).unwrap_or(&0)));
        }
        tags
    }

    #[inline(always)]
    fn home(&self, tag: u32) -> usize {
        ((u64::from(tag) * self.slots.len() as u64) >> 32) as usize
    }

    /// The key's number, or else the free slot where it belongs.
    #[inline(always)]
    fn look_up(&self, key: &[u64], tag: u32, width: usize) -> Result<usize, usize> {
        let mut at = self.home(tag);
        loop {
            let slot = self.slots[at];
            if slot == 0 {
                return Err(at);
            }
            let number = slot as u32 as usize - 1;
            if (slot >> 32) as u32 == tag
                && self.keys[number * width..][..width].iter().zip(key).fold(0, |differ, (a, b)| differ | (a ^ b)) == 0
            {
                return Ok(number);
            }
            at = (at + 1) & (self.slots.len() - 1);
        }
    }

    /// Gives each key's number, and appends the rows of the keys that are new.
    pub fn insert(&mut self, words: &[u64], numbers: &mut Vec<usize>, firsts: &mut Vec<u32>) {
        numbers.resize(words.len() / self.width, 0);
        if self.width == 1 && self.direct.is_none() && self.count() >= self.trial {
            (self.direct, self.trial) = (Direct::of(&self.keys, words), 2 * self.count() + 1);
            if self.direct.is_some() {
                self.slots = Vec::new();
            }
        }
        let mut done = 0;
        while let Some(direct) = &mut self.direct {
            done = direct.insert(words, done, &mut self.keys, numbers, firsts);
            if done == words.len() {
                return;
            }
            self.direct = Direct::of(&self.keys, &words[done..]);
            if self.direct.is_none() {
                self.widen(1);
            }
        }
        by_width!(self, width => self.insert_as(&words[done..], width, done as u32, &mut numbers[done..], firsts))
    }

    #[inline(always)]
    fn insert_as(&mut self, words: &[u64], width: usize, start: u32, numbers: &mut [usize], firsts: &mut Vec<u32>) {
        let mut count = self.count();
        for (first, (run, numbers)) in
            (start..).step_by(RUN).zip(words.chunks(RUN * width).zip(numbers.chunks_mut(RUN)))
        {
            if (count + RUN) * if self.slots.len() < CACHED_SLOTS { 4 } else { 2 } > self.slots.len() {
                let larger = vec![0; 2 * self.slots.len()];
                let smaller = std::mem::replace(&mut self.slots, larger);
                self.adopt(&smaller);
            }
            let tags = self.tags(run, width);
            for (row, ((key, tag), number)) in (first..).zip(run.chunks_exact(width).zip(tags).zip(numbers)) {
                *number = match self.look_up(key, tag, width) {
                    Ok(known) => known,
                    Err(free) => {
                        count += 1;
                        self.slots[free] = u64::from(tag) << 32 | count as u64;
                        self.keys.extend_from_slice(key);
                        firsts.push(row);
                        count - 1
                    }
                };
            }
        }
    }

    /// Moves some slots of a smaller table here. This walks both tables in order, and reads no key.
    fn adopt(&mut self, slots: &[u64]) {
        for slot in slots.iter().copied().filter(|&slot| slot != 0) {
            let mut at = self.home((slot >> 32) as u32);
            while self.slots[at] != 0 {
                at = (at + 1) & (self.slots.len() - 1);
            }
            self.slots[at] = slot;
        }
    }

    /// Does in steps the growing that so many more keys could bring, which for a large table takes long.
    pub async fn make_room(&mut self, rows: usize) {
        if self.slots.len() >= STEP && 2 * (self.count() + rows + RUN) > self.slots.len() {
            let larger = Vec::with_capacity(2 * self.slots.len());
            let smaller = std::mem::replace(&mut self.slots, larger);
            while self.slots.len() < 2 * smaller.len() {
                self.slots.resize(self.slots.len() + STEP, 0);
                pause().await;
            }
            for slots in smaller.chunks(STEP) {
                self.adopt(slots);
                pause().await;
            }
        }
        if self.keys.len() >= STEP && self.keys.len() + rows * self.width > self.keys.capacity() {
            let larger = Vec::with_capacity(2 * self.keys.capacity());
            for keys in std::mem::replace(&mut self.keys, larger).chunks(STEP) {
                self.keys.extend_from_slice(keys);
                pause().await;
            }
        }
    }

    pub fn find(&self, words: &[u64]) -> Vec<u32> {
        match &self.direct {
            Some(direct) => direct.find(words),
            None => by_width!(self, width => self.find_as(words, width)),
        }
    }

    #[inline(always)]
    fn find_as(&self, words: &[u64], width: usize) -> Vec<u32> {
        let mut numbers = Vec::with_capacity(words.len() / width);
        for run in words.chunks(RUN * width) {
            let found = |(key, tag)| self.look_up(key, tag, width).map_or(ABSENT, |number| number as u32);
            numbers.extend(run.chunks_exact(width).zip(self.tags(run, width)).map(found));
        }
        numbers
    }
}
