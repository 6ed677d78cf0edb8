//! A word for each text, which is equal where the texts are.

use std::hash::BuildHasher;

use arrow::array::GenericByteViewArray;
use arrow::buffer::Buffer;
use arrow::datatypes::ByteViewType;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// A text of up to so many bytes is its own word, over its length.
const SHORT: u32 = 7;
/// The low byte of the word of a longer one, which is over its place among the texts.
const LONG: u64 = 0xFF;
const UNKNOWN: u64 = 0xFE;
/// So many texts go through each step of a look-up together, so that the processor overlaps their waits for memory.
const RUN: usize = 128;

/// Each longer text once.
#[derive(Default)]
pub(super) struct Texts {
    /// Each text's length, and then its bytes.
    bytes: Vec<u8>,
    /// A hash and a place.
    table: HashTable<(u64, usize)>,
    hasher: RandomState,
}

impl Texts {
    pub fn bytes(&self) -> usize {
        self.bytes.len() + self.table.allocation_size()
    }

    fn is_at(&self, place: usize, text: &[u8]) -> bool {
        let stored = self.bytes[place..].split_first_chunk();
        stored
            .is_some_and(|(length, rest)| u32::from_le_bytes(*length) as usize == text.len() && rest.starts_with(text))
    }

    fn add(&mut self, hash: u64, text: &[u8]) -> usize {
        let place = self.table.insert_unique(hash, (hash, self.bytes.len()), |known| known.0).get().1;
        self.bytes.extend((text.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(text);
        place
    }
}

pub(super) enum Lookup<'a> {
    Adding(&'a mut Texts),
    Finding(&'a Texts),
}

impl Lookup<'_> {
    fn texts(&self) -> &Texts {
        match self {
            Self::Adding(texts) => texts,
            Self::Finding(texts) => texts,
        }
    }

    /// Calls `take` with the index and the word of each text.
    pub fn words(&mut self, texts: &[&[u8]], mut take: impl FnMut(usize, u64)) {
        for (first, run) in (0..).step_by(RUN).zip(texts.chunks(RUN)) {
            let (known, mut hashes, mut guesses) = (self.texts(), [0; RUN], [None; RUN]);
            std::hint::black_box(run.iter().fold(0, |all, text| all ^ text.first().unwrap_or(&0)));
            hashes.iter_mut().zip(run).for_each(|(hash, text)| *hash = known.hasher.hash_one(text));
            for (guess, hash) in guesses.iter_mut().zip(&hashes[..run.len()]) {
                *guess = known.table.find(*hash, |other| other.0 == *hash).map(|other| other.1);
            }
            std::hint::black_box(guesses[..run.len()].iter().flatten().fold(0, |all, place| all ^ known.bytes[*place]));
            for (index, ((text, hash), guess)) in (first..).zip(run.iter().zip(hashes).zip(guesses)) {
                let known = self.texts();
                let search = || known.table.find(hash, |other| other.0 == hash && known.is_at(other.1, text));
                let found = guess.filter(|place| known.is_at(*place, text)).or_else(|| Some(search()?.1));
                let place = match (found, &mut *self) {
                    (None, Self::Adding(known)) => Some(known.add(hash, text)),
                    _ => found,
                };
                take(index, place.map_or(UNKNOWN, |place| (place as u64) << 8 | LONG));
            }
        }
    }
}

/// The words of a column's latest views. Texts from a file's dictionary, or from a join's build side, come with the same
/// view again and again.
#[derive(Default)]
pub(super) struct Recent {
    /// Those that the views point into. Held, they cannot give their addresses to others.
    buffers: Vec<Buffer>,
    words: Vec<(u128, u64)>,
}

impl Recent {
    const FEW: usize = 512;
    const MANY: usize = 1 << 15;

    /// Remembering many pays only where the buffers stay the same.
    fn prepare(&mut self, buffers: &[Buffer]) {
        let has_same =
            buffers.len() == self.buffers.len() && buffers.iter().zip(&self.buffers).all(|(a, b)| a.ptr_eq(b));
        let size = if has_same && !buffers.is_empty() { Self::MANY } else { Self::FEW };
        if !has_same || self.words.len() != size {
            (self.buffers, self.words) = (buffers.to_vec(), vec![(0, 0); size]);
        }
    }

    /// Sets every `width`th word of `out`.
    pub fn encode<T: ByteViewType>(
        &mut self,
        array: &GenericByteViewArray<T>,
        lookup: &mut Lookup,
        out: &mut [u64],
        width: usize,
    ) {
        self.prepare(array.data_buffers());
        let (shift, views, mut rows, mut texts) =
            (64 - self.words.len().ilog2(), array.views(), Vec::new(), Vec::new());
        let slot = |view: u128| {
            ((view as u64 ^ ((view >> 64) as u64).rotate_left(32)).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> shift)
                as usize
        };
        for (first, run) in (0..).step_by(RUN).zip(views.chunks(RUN)) {
            for (row, &view) in (first..).zip(run) {
                if view as u32 <= SHORT {
                    out[row * width] = ((view >> 32) as u64) << 8 | u64::from(view as u32);
                } else if let (known, word) = self.words[slot(view)]
                    && known == view
                {
                    out[row * width] = word;
                } else {
                    rows.push(row);
                }
            }
            texts.extend(rows.iter().map(|row| AsRef::<[u8]>::as_ref(array.value(*row))));
            lookup.words(&texts, |index, word| {
                let view = views[rows[index]];
                (out[rows[index] * width], self.words[slot(view)]) = (word, (view, word));
            });
            rows.clear();
            texts.clear();
        }
    }
}
