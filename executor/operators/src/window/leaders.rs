//! For a window of which only the first few ranks are wanted: drops each row that so many earlier ones already beat.

use arrow::array::{BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use arrow::row::RowConverter;
use datafusion::error::Result;

use super::{Function, Window};
use crate::batches::pick;
use crate::groups::Groups;
use crate::sort::{converter, padded};

const MOST_RANKS: i32 = 1000;
/// With more leaders than this in all, partitions are too many and small for it to pay.
const MOST_LEADERS: usize = 1 << 19;

pub(super) struct Leaders {
    groups: Groups,
    order_by: Vec<usize>,
    converter: RowConverter,
    ranks: usize,
    /// For each partition, the starts of its least sort keys so far, in order.
    least: Vec<u128>,
    has_given_up: bool,
}

impl Window {
    /// None if a call can depend on rows that come later in the order.
    pub(super) fn leaders(&self, rows: &SchemaRef) -> Result<Option<Leaders>> {
        let looks_back =
            self.calls.iter().all(|(function, _)| matches!(function, Function::RowNumber | Function::Rank));
        let Some((_, ranks @ 1..=MOST_RANKS)) = self.top.filter(|_| looks_back && !self.order_by.is_empty()) else {
            return Ok(None);
        };
        Ok(Some(Leaders {
            groups: Groups::new(rows, &self.partition_by)?,
            order_by: self.order_by.iter().map(|(index, _)| *index).collect(),
            converter: converter(rows, &self.order_by)?,
            ranks: ranks as usize,
            least: Vec::new(),
            has_given_up: false,
        }))
    }
}

impl Leaders {
    pub fn sift(&mut self, rows: &RecordBatch) -> Result<RecordBatch> {
        if !self.has_given_up {
            self.groups.number(rows)?;
            self.has_given_up = self.groups.count() * self.ranks > MOST_LEADERS;
        }
        if self.has_given_up {
            return Ok(rows.clone());
        }
        self.least.resize(self.groups.count() * self.ranks, u128::MAX);
        let (keys, numbers) = (self.converter.convert_columns(&pick(rows, &self.order_by))?, self.groups.last().0);
        let kept = BooleanBuffer::collect_bool(rows.num_rows(), |row| {
            let (start, least) = (
                u128::from_be_bytes(padded(keys.row(row).data())),
                &mut self.least[numbers[row] * self.ranks..][..self.ranks],
            );
            let is_kept = start <= least[self.ranks - 1];
            if start < least[self.ranks - 1] {
                let place = least.partition_point(|other| *other <= start);
                least[place..].rotate_right(1);
                least[place] = start;
            }
            is_kept
        });
        Ok(filter_record_batch(rows, &BooleanArray::new(kept, None))?)
    }
}
