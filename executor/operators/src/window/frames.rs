//! Which rows each row's frame holds.

use std::cmp::Ordering;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use datafusion::error::Result;
use serde::{Deserialize, Serialize};

use super::ordered::{Ordered, Peers};
use crate::sort::Direction;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    /// Whether offsets measure the sort key (RANGE) rather than count rows.
    pub by_value: bool,
    pub start: Bound,
    pub end: Bound,
}

/// An offset from the current row, negative for PRECEDING; none for UNBOUNDED.
pub type Bound = Option<i64>;

/// Compares the key at one position with that at another plus an offset.
type Distance = Box<dyn Fn(usize, usize, i64) -> Ordering>;

impl Frame {
    /// Whether finding it takes the distance between keys.
    pub fn is_measured(&self) -> bool {
        self.by_value && [self.start, self.end].iter().any(|bound| bound.is_some_and(|by| by != 0))
    }

    /// The positions in the frame of each row of `chunk`. Neither end ever moves back. A measured frame needs whole
    /// partitions, and their sort key.
    pub(super) fn ranges(
        &self,
        ordered: &Ordered,
        chunk: Range<usize>,
        key: Option<(ArrayRef, Direction)>,
    ) -> Result<Vec<Range<u32>>> {
        let distance = match &key {
            Some((key, direction)) => distance(key, *direction)?,
            None => None,
        };
        let (mut ranges, base, mut low, mut high) = (Vec::with_capacity(chunk.len()), chunk.start, 0, 0);
        let mut push = |start: usize, end: usize| ranges.push(start as u32..end.max(start) as u32);
        for Peers { rows, all: peers, index, partition } in ordered.peers(chunk) {
            if !self.by_value {
                let shift =
                    |row: usize, by: i64| row.saturating_add_signed(by as isize).clamp(partition.start, partition.end);
                for row in rows {
                    let end = self.end.map_or(partition.end, |by| shift(row + 1, by));
                    push(self.start.map_or(partition.start, |by| shift(row, by)), end);
                }
                continue;
            }
            // NULL keys lie at one end, and are at no distance from a value.
            let valid = |row: &usize| key.as_ref().is_some_and(|(key, _)| key.is_valid(*row - base));
            if index == 0 && key.is_some() {
                low = partition.clone().find(valid).unwrap_or(partition.end);
                high = low;
            }
            let distance = distance.as_ref().filter(|_| valid(&peers.start));
            let seek = |cursor: &mut usize, by: i64, until: Ordering| {
                let distance = distance?;
                while *cursor < partition.end
                    && valid(cursor)
                    && distance(*cursor - base, peers.start - base, by) < until
                {
                    *cursor += 1;
                }
                Some(*cursor)
            };
            // As in Hive, a frame that lies wholly on one side leaves out the rows exactly at its near edge.
            let start = match self.start {
                None => partition.start,
                Some(by @ 1..) => seek(&mut low, by, Ordering::Greater).unwrap_or(peers.end),
                Some(by) => seek(&mut low, by, Ordering::Equal).unwrap_or(peers.start),
            };
            let end = match self.end {
                None => partition.end,
                Some(by @ ..0) => seek(&mut high, by, Ordering::Equal).unwrap_or(peers.start),
                Some(by) => seek(&mut high, by, Ordering::Greater).unwrap_or(peers.end),
            };
            rows.for_each(|_| push(start, end));
        }
        Ok(ranges)
    }
}

/// None for keys such as text, where Hive takes any different value to be too far away.
fn distance(key: &ArrayRef, direction: Direction) -> Result<Option<Distance>> {
    let sign: i64 = if direction.ascending { 1 } else { -1 };
    let orient = move |order: Ordering| if direction.ascending { order } else { order.reverse() };
    let exact = |values: Vec<i128>, unit: i128| -> Distance {
        Box::new(move |at, from, by| {
            orient(values[at].cmp(&values[from].saturating_add(i128::from(by * sign).saturating_mul(unit))))
        })
    };
    Ok(match key.data_type() {
        DataType::Float32 | DataType::Float64 => {
            let values = cast(key, &DataType::Float64)?.as_primitive::<Float64Type>().values().clone();
            Some(Box::new(move |at, from, by| orient(values[at].total_cmp(&(values[from] + (by * sign) as f64)))))
        }
        // Timestamps are among these, in seconds.
        DataType::Decimal128(_, scale) => {
            Some(exact(key.as_primitive::<Decimal128Type>().values().to_vec(), 10i128.pow(*scale as u32)))
        }
        ty if ty.is_integer() || *ty == DataType::Date32 => {
            let values = cast(key, &DataType::Int64)?;
            Some(exact(values.as_primitive::<Int64Type>().values().iter().map(|&value| value.into()).collect(), 1))
        }
        _ => None,
    })
}
