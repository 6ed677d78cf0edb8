//! Text, which goes through a dictionary for as long as that pays.

use arrow::array::{Array, BinaryViewArray, StringViewArray, UInt32Array};
use orc_rust::proto::stream::Kind;

use super::streams::{Finished, Stream};
use super::tally::Tally;
use crate::BATCH_ROWS;
use crate::arrays::{INLINE, put_viewed};
use crate::dictionary::Dictionary;
use crate::statistics::present;
use crate::wire::put;

#[derive(Default)]
pub struct Strings {
    /// A stripe's column has one encoding, so giving the dictionary up means writing its rows again.
    indexed: Option<Indexed>,
    bytes: Stream,
    lengths: Stream,
}

#[derive(Default)]
struct Indexed {
    dictionary: Dictionary,
    indexes: Vec<u16>,
    marks: Vec<usize>,
    /// For each entry, whether the present group's statistics have seen it.
    seen: Vec<bool>,
}

impl Indexed {
    fn groups(&self) -> impl Iterator<Item = &[u16]> {
        let ends = self.marks.iter().copied().skip(1).chain([self.indexes.len()]);
        self.marks.iter().zip(ends).map(|(start, end)| &self.indexes[*start..end])
    }

    /// Gives the rows whose value is new to the group.
    fn add(&mut self, texts: &StringViewArray) -> UInt32Array {
        let mut fresh = Vec::new();
        self.seen.resize(self.dictionary.len() + texts.len(), false);
        self.indexes.reserve(texts.len());
        for (row, &view) in texts.views().iter().enumerate().filter(|(row, _)| texts.is_valid(*row)) {
            let index = match view as u32 as usize {
                length @ ..=INLINE => self.dictionary.index(view, |page| put(view.to_le_bytes(), 4 + length, page)),
                _ => self.dictionary.index_of_long(texts.value(row).as_bytes()),
            };
            self.indexes.push(index);
            if !std::mem::replace(&mut self.seen[usize::from(index)], true) {
                fresh.push(row as u32);
            }
        }
        fresh.into()
    }
}

impl Strings {
    pub fn new(is_text: bool) -> Self {
        Self { indexed: is_text.then(Indexed::default), ..Self::default() }
    }

    pub fn memory(&self) -> usize {
        let indexed = self.indexed.as_ref().map(|indexed| indexed.dictionary.memory() + 2 * indexed.indexes.len());
        indexed.unwrap_or(0) + self.bytes.bytes.len() + self.lengths.bytes.len()
    }

    pub fn mark(&mut self) {
        match &mut self.indexed {
            Some(indexed) => {
                indexed.marks.push(indexed.indexes.len());
                indexed.seen.clear();
            }
            None => [&mut self.bytes, &mut self.lengths].into_iter().for_each(Stream::mark),
        }
    }

    pub fn put_texts(&mut self, texts: &StringViewArray, tally: &mut Tally) -> arrow::error::Result<()> {
        for start in (0..texts.len()).step_by(BATCH_ROWS) {
            let texts = texts.slice(start, BATCH_ROWS.min(texts.len() - start));
            let Some(indexed) = &mut self.indexed else {
                tally.summary.add_values(&texts);
                self.put_bytes(&texts.to_binary_view(), tally);
                continue;
            };
            tally.total += total_bytes(&present(texts.views(), texts.nulls()));
            tally.summary.add_values(&arrow::compute::take(&texts, &indexed.add(&texts), None)?);
            if !indexed.dictionary.pays(indexed.indexes.len()) {
                self.give_up();
            }
        }
        Ok(())
    }

    pub fn put_bytes(&mut self, values: &BinaryViewArray, tally: &mut Tally) {
        let (views, buffers) = (present(values.views(), values.nulls()), values.data_buffers());
        tally.total += total_bytes(&views);
        self.lengths.put_integers::<false>(views.iter().map(|view| i64::from(*view as u32)));
        views.iter().for_each(|view| put_viewed(*view, buffers, &mut self.bytes.bytes));
    }

    fn give_up(&mut self) {
        let Some(indexed) = self.indexed.take() else { return };
        let entries: Vec<&[u8]> = indexed.dictionary.byte_arrays().collect();
        for group in indexed.groups() {
            self.mark();
            let values = || group.iter().map(|index| entries[usize::from(*index)]);
            self.lengths.put_integers::<false>(values().map(|value| value.len() as i64));
            values().for_each(|value| self.bytes.bytes.extend_from_slice(value));
        }
    }

    /// The streams, and the size of the dictionary if there is one.
    pub fn finish(mut self) -> (Vec<Finished>, Option<u32>) {
        if self.indexed.as_ref().is_some_and(|indexed| 5 * indexed.dictionary.len() >= 4 * indexed.indexes.len()) {
            self.give_up();
        }
        let Some(indexed) = self.indexed else {
            return (vec![self.bytes.of_plain(Kind::Data), self.lengths.of_runs(Kind::Length)], None);
        };
        let mut indexes = Stream::default();
        for group in indexed.groups() {
            indexes.mark();
            indexes.put_integers::<false>(group.iter().map(|index| i64::from(*index)));
        }
        self.lengths.put_integers::<false>(indexed.dictionary.byte_arrays().map(|entry| entry.len() as i64));
        indexed.dictionary.byte_arrays().for_each(|entry| self.bytes.bytes.extend_from_slice(entry));
        let (entries, lengths) = (self.bytes.of_plain(Kind::DictionaryData), self.lengths.of_runs(Kind::Length));
        (vec![indexes.of_runs(Kind::Data), lengths, entries], Some(indexed.dictionary.len() as u32))
    }
}

fn total_bytes(views: &[u128]) -> u64 {
    views.iter().map(|view| u64::from(*view as u32)).sum()
}
