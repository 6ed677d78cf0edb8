//! Numbers the distinct values of some columns, in order of first appearance.
//!
//! Each row's key becomes a few machine words, a column at a time, so that the table below never looks at a type. That
//! soon outgrows the caches, and then the time goes to waiting for memory. So a run of keys first has its slots read,
//! which the processor overlaps, and is only then looked up.

mod direct;
mod table;
mod texts;
mod words;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{cast, take_arrays};
use arrow::datatypes::{DataType, Float64Type, Int64Type, Schema, UInt32Type};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::error::Result;

use self::table::Table;
use self::texts::{Lookup, Recent, Texts};
use self::words::{Coder, float_word};
use crate::batches::pick;

/// The number of a key that is not there.
pub(crate) const ABSENT: u32 = u32::MAX;

pub(crate) struct Groups {
    /// With none, all rows are in group 0.
    columns: Vec<usize>,
    coder: Coder,
    texts: Texts,
    table: Table,
    words: Vec<u64>,
    recent: Vec<Recent>,
    /// The number for each alias so far.
    aliased: Vec<u32>,
    numbers: Vec<usize>,
    firsts: Vec<u32>,
}

impl Groups {
    pub fn new(schema: &Schema, columns: &[usize]) -> Result<Self> {
        let coder = Coder::new(columns.iter().map(|&index| schema.field(index).data_type()))?;
        let (texts, words, recent, aliased, numbers, firsts) = Default::default();
        Ok(Self {
            columns: columns.to_vec(),
            table: Table::new(coder.width()),
            coder,
            texts,
            words,
            recent,
            aliased,
            numbers,
            firsts,
        })
    }

    /// The group of each row.
    pub fn number(&mut self, batch: &RecordBatch) -> Result<&[usize]> {
        self.number_keys(&pick(batch, &self.columns), batch.num_rows())
    }

    pub fn number_keys(&mut self, keys: &[ArrayRef], rows: usize) -> Result<&[usize]> {
        self.firsts.clear();
        if keys.is_empty() {
            self.numbers.resize(rows, 0);
            return Ok(&self.numbers);
        }
        if self.coder.admit_nulls(keys) {
            self.table.widen(self.coder.width());
        }
        self.coder.encode(keys, &mut self.words, &mut self.recent, Lookup::Adding(&mut self.texts))?;
        self.table.insert(&self.words, &mut self.numbers, &mut self.firsts);
        Ok(&self.numbers)
    }

    /// The same, for rows that may have aliases: small numbers that are equal only where the keys are. Only the first
    /// row with each alias has its key looked at.
    pub fn number_aliased(&mut self, keys: &[ArrayRef], rows: usize, aliases: Option<&ArrayRef>) -> Result<&[usize]> {
        let Some(aliases) = aliases.filter(|aliases| aliases.null_count() == 0) else {
            return self.number_keys(keys, rows);
        };
        let aliases: &[u32] = aliases.as_primitive::<UInt32Type>().values();
        let mut new = Vec::new();
        self.aliased.resize(self.aliased.len().max(aliases.iter().max().map_or(0, |most| *most as usize + 1)), ABSENT);
        for (row, alias) in (0..).zip(aliases) {
            if self.aliased[*alias as usize] == ABSENT {
                self.aliased[*alias as usize] = 0;
                new.push(row);
            }
        }
        let new = UInt32Array::from(new);
        self.number_keys(&take_arrays(keys, &new, None)?, new.len())?;
        for (row, number) in new.values().iter().zip(&self.numbers) {
            self.aliased[aliases[*row as usize] as usize] = *number as u32;
        }
        self.firsts.iter_mut().for_each(|first| *first = new.value(*first as usize));
        self.numbers.clear();
        self.numbers.extend(aliases.iter().map(|alias| self.aliased[*alias as usize] as usize));
        Ok(&self.numbers)
    }

    /// Call it before each batch where the groups can be many, so that no one batch takes long.
    pub async fn make_room(&mut self, rows: usize) {
        self.table.make_room(rows).await;
    }

    /// What the last call gave, and the rows in it that began a group.
    pub fn last(&self) -> (&[usize], &[u32]) {
        (&self.numbers, &self.firsts)
    }

    /// The group of each row, or [`ABSENT`]. It adds none.
    pub fn find(&self, keys: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        if keys.is_empty() {
            return Ok(vec![0; rows]);
        }
        let mut words = Vec::new();
        self.coder.encode(keys, &mut words, &mut Vec::new(), Lookup::Finding(&self.texts))?;
        let mut numbers = self.table.find(&words);
        if !self.coder.has_nulls() {
            forget_nulls(keys, &mut numbers);
        }
        Ok(numbers)
    }

    pub fn count(&self) -> usize {
        if self.columns.is_empty() { 1 } else { self.table.count() }
    }

    pub fn bytes(&self) -> usize {
        self.table.bytes() + self.texts.bytes()
    }
}

/// The same for equal keys, in every task. An exchange has used DataFusion's hash, so that is mixed once more.
pub(crate) fn hashes(keys: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    let plain = |key: &ArrayRef| -> Result<ArrayRef> {
        if !key.data_type().is_floating() {
            return Ok(key.clone());
        }
        let doubles = cast(key, &DataType::Float64)?;
        Ok(Arc::new(doubles.as_primitive::<Float64Type>().unary::<_, Int64Type>(|it| float_word(it) as i64)))
    };
    let mut hashes = vec![0; rows];
    create_hashes(&keys.iter().map(plain).collect::<Result<Vec<_>>>()?, &RandomState::with_seed(0), &mut hashes)?;
    hashes.iter_mut().for_each(|hash| *hash = (*hash ^ *hash >> 31).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    Ok(hashes)
}

/// Gives [`ABSENT`] to each row in which a key is NULL.
pub(crate) fn forget_nulls(keys: &[ArrayRef], numbers: &mut [u32]) {
    for nulls in keys.iter().filter_map(|key| key.logical_nulls()).filter(|nulls| nulls.null_count() > 0) {
        (!nulls.inner()).set_indices().for_each(|row| numbers[row] = ABSENT);
    }
}

/// A counting sort. Gives the rows in order of their group, those of one group in their first order, and where each
/// group starts, with the number of rows as a last entry. It leaves out those that are [`ABSENT`].
pub(crate) fn arrange(groups: &[u32], count: usize) -> (Vec<u32>, Vec<u32>) {
    let present = || (0..).zip(groups).filter(|(_, group)| **group != ABSENT);
    let mut starts = vec![0u32; count + 2];
    present().for_each(|(_, &group)| starts[group as usize + 2] += 1);
    (2..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
    let mut rows = vec![0; starts[count + 1] as usize];
    for (row, &group) in present() {
        let next = &mut starts[group as usize + 1];
        rows[*next as usize] = row;
        *next += 1;
    }
    starts.pop();
    (rows, starts)
}
