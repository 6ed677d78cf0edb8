//! A build side's rows, found by key.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::Schema;
use datafusion::common::resources_datafusion_err;
use datafusion::error::Result;

use super::Join;
use super::keys::{Integers, KeyFilter};
use crate::batches::{BATCH_ROWS, compact_column};
use crate::groups::{ABSENT, Groups, arrange, forget_nulls};
use crate::outlet::pause;

enum Index {
    Integers(Arc<Integers>),
    Hashed(Box<Groups>),
}

pub(super) struct Table {
    pub columns: Vec<ArrayRef>,
    pub length: usize,
    index: Index,
    /// The rows in order of their keys' numbers; None if that is the order in which they are.
    order: Option<Vec<u32>>,
    /// Where each number's rows start in that order; None if each has one.
    starts: Option<Vec<u32>>,
    null_safe: bool,
}

impl Table {
    pub async fn build(join: &Join, schema: &Schema, batches: Vec<RecordBatch>) -> Result<Self> {
        let length = batches.iter().map(RecordBatch::num_rows).sum();
        if length >= ABSENT as usize {
            return Err(resources_datafusion_err!("a join's smaller side has too many rows"));
        }
        // One column at a time, so that only that one is held twice.
        let mut parts = vec![Vec::new(); schema.fields().len()];
        batches
            .into_iter()
            .for_each(|batch| parts.iter_mut().zip(batch.columns()).for_each(|(parts, part)| parts.push(part.clone())));
        let mut columns = Vec::new();
        for (parts, field) in parts.into_iter().zip(schema.fields()) {
            let parts = Vec::from_iter(parts.iter().map(AsRef::as_ref));
            columns.push(if parts.is_empty() {
                new_empty_array(field.data_type())
            } else {
                compact_column(&concat(&parts)?, 0)?
            });
            pause().await;
        }
        let positions = Vec::from_iter(join.keys.iter().map(|(build, _)| *build));
        let keys = Vec::from_iter(positions.iter().map(|&index| columns[index].clone()));
        let (index, mut numbers, count) = match &keys[..] {
            [only]
                if !join.null_safe
                    && let Some(set) = Integers::of(only) =>
            {
                let (numbers, count) = (set.find(only), set.count);
                (Index::Integers(Arc::new(set)), numbers, count)
            }
            _ => {
                let (mut groups, mut numbers) = (Groups::new(schema, &positions)?, Vec::with_capacity(length));
                for start in (0..length).step_by(BATCH_ROWS) {
                    let rows = BATCH_ROWS.min(length - start);
                    let some = Vec::from_iter(keys.iter().map(|key| key.slice(start, rows)));
                    groups.make_room(rows).await;
                    numbers.extend(groups.number_keys(&some, rows)?.iter().map(|&number| number as u32));
                    pause().await;
                }
                let count = groups.count();
                (Index::Hashed(Box::new(groups)), numbers, count)
            }
        };
        if !join.null_safe {
            forget_nulls(&keys, &mut numbers);
        }
        pause().await;
        let is_unique = count == length && !numbers.contains(&ABSENT);
        let (order, starts) = match is_unique {
            true if numbers.is_sorted() => (None, None),
            true => {
                let mut order = vec![0; length];
                (0..).zip(&numbers).for_each(|(row, number)| order[*number as usize] = row);
                (Some(order), None)
            }
            false => {
                let (order, starts) = arrange(&numbers, count);
                (Some(order), Some(starts))
            }
        };
        Ok(Self { columns, length, index, order, starts, null_safe: join.null_safe })
    }

    pub fn filter(&self, column: usize) -> Result<Option<KeyFilter>> {
        match &self.index {
            Index::Integers(set) => Ok(Some(KeyFilter::exact(set.clone()))),
            Index::Hashed(_) => KeyFilter::of(&self.columns[column]),
        }
    }

    pub fn bytes(&self) -> usize {
        let index = match &self.index {
            Index::Integers(set) => set.bytes(),
            Index::Hashed(groups) => groups.bytes(),
        };
        let lists = [&self.order, &self.starts].into_iter().flatten().map(|list| 4 * list.len());
        index + lists.chain(self.columns.iter().map(|column| column.get_buffer_memory_size())).sum::<usize>()
    }

    /// The number of each probe row's key, or [`ABSENT`].
    pub fn find(&self, keys: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        let mut numbers = match &self.index {
            Index::Integers(set) => set.find(&keys[0]),
            Index::Hashed(groups) => groups.find(keys, rows)?,
        };
        if !self.null_safe {
            forget_nulls(keys, &mut numbers);
        }
        Ok(numbers)
    }

    pub fn is_unique(&self) -> bool {
        self.starts.is_none()
    }

    /// The places of a number's rows.
    #[inline]
    pub fn places(&self, number: u32) -> Range<u32> {
        match &self.starts {
            _ if number == ABSENT => 0..0,
            Some(starts) => starts[number as usize]..starts[number as usize + 1],
            None => number..number + 1,
        }
    }

    #[inline]
    pub fn row(&self, place: u32) -> u32 {
        self.order.as_ref().map_or(place, |order| order[place as usize])
    }
}
