//! Sort keys that mostly compare as one number.
//!
//! Arrow's row format gives each key as bytes that order as the rows do. Most of those are the same in all keys: the
//! flags for NULL, and the high bytes of numbers. The first twelve that are not make a key's *head*.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::error::Result;

use super::Direction;
use super::steps::{self, STEP};
use crate::outlet::pause;

const HEAD_BYTES: usize = 12;
/// How far into the keys a head's bytes are looked for.
const REACH: usize = 48;

pub(crate) fn converter(schema: &Schema, order: &[(usize, Direction)]) -> Result<RowConverter> {
    let field = |&(index, direction): &(usize, Direction)| {
        SortField::new_with_options(schema.field(index).data_type().clone(), direction.into())
    };
    Ok(RowConverter::new(order.iter().map(field).collect())?)
}

/// No key is the start of another, so zeros after its end change no order.
#[inline(always)]
pub(crate) fn padded<const N: usize>(key: &[u8]) -> [u8; N] {
    key.first_chunk().copied().unwrap_or_else(|| {
        let mut all = [0; N];
        all[..key.len()].copy_from_slice(key);
        all
    })
}

pub(crate) struct SortKeys {
    /// Each row's head, over its number.
    heads: Vec<u128>,
    /// None if rows with the same head have the same key.
    whole: Option<Rows>,
}

impl SortKeys {
    /// About how much they take for each row, unless the keys are long.
    pub const BYTES: usize = 64;

    pub async fn of(schema: &Schema, batches: &[RecordBatch], order: &[(usize, Direction)]) -> Result<Self> {
        let converter = converter(schema, order)?;
        let mut keys = converter.empty_rows(batches.iter().map(RecordBatch::num_rows).sum(), 0);
        for batch in batches {
            converter
                .append(&mut keys, &Vec::from_iter(order.iter().map(|(index, _)| batch.column(*index).clone())))?;
            pause().await;
        }
        let first = keys.iter().next().map_or([0; REACH], |key| padded(key.data()));
        let (mut differs, mut longest) = ([0; REACH], 0);
        for (row, key) in (1usize..).zip(&keys) {
            if row % STEP == 0 {
                pause().await;
            }
            differs.iter_mut().zip(first).zip(key.data()).for_each(|((differs, a), b)| *differs |= a ^ b);
            longest = longest.max(key.data().len());
        }
        let mut places = Vec::from_iter((0..REACH).filter(|place| differs[*place] != 0));
        let is_whole = longest <= REACH && places.len() <= HEAD_BYTES;
        places.truncate(HEAD_BYTES);
        let head = |(row, key): (u32, arrow::row::Row)| {
            let byte = |place: &usize| u128::from(key.data().get(*place).copied().unwrap_or(0));
            places.iter().fold(0, |head, place| head << 8 | byte(place)) << 32 | u128::from(row)
        };
        let mut heads = Vec::with_capacity(keys.num_rows());
        while heads.len() < keys.num_rows() {
            heads.extend((heads.len()..keys.num_rows()).take(STEP).map(|row| head((row as u32, keys.row(row)))));
            pause().await;
        }
        Ok(Self { heads, whole: (!is_whole).then_some(keys) })
    }

    /// Sorts each run of `rows`, from one of the `starts` to the next. Equal keys come in order of their rows.
    pub async fn sort(&self, rows: &mut [u32], starts: &[u32]) {
        let (mut heads, mut paused) = (Vec::with_capacity(rows.len()), 0);
        for some in rows.chunks(STEP) {
            heads.extend(some.iter().map(|row| self.heads[*row as usize]));
            pause().await;
        }
        for bounds in starts.windows(2).filter(|bounds| bounds[1] - bounds[0] > 1) {
            let heads = &mut heads[bounds[0] as usize..bounds[1] as usize];
            match &self.whole {
                None if heads.len() <= STEP => heads.sort_unstable(),
                None => steps::sort(heads, u128::cmp).await,
                Some(keys) => {
                    let key = |head: &u128| (keys.row(*head as u32 as usize), *head);
                    let compare = |a: &u128, b: &u128| (a >> 32).cmp(&(b >> 32)).then_with(|| key(a).cmp(&key(b)));
                    if heads.len() <= STEP {
                        heads.sort_unstable_by(compare)
                    } else {
                        steps::sort(heads, compare).await
                    }
                }
            }
            if bounds[1] - paused > STEP as u32 {
                paused = bounds[1];
                pause().await;
            }
        }
        rows.iter_mut().zip(heads).for_each(|(row, head)| *row = head as u32);
    }

    #[inline]
    pub fn are_equal(&self, a: u32, b: u32) -> bool {
        let (a, b) = (a as usize, b as usize);
        self.heads[a] >> 32 == self.heads[b] >> 32 && self.whole.as_ref().is_none_or(|keys| keys.row(a) == keys.row(b))
    }
}
