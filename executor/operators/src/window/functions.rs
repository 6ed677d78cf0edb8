//! The functions that exist only over a window.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Float64Array, Int32Array, UInt32Array};
use arrow::compute::{interleave, take};
use datafusion::error::Result;

use super::{Direction, Function, Ordered, aggregates};

/// `arguments` and the result are in window order, and so is `key`, the sort key that a frame measures.
pub(super) fn evaluate(
    function: &Function,
    arguments: &[ArrayRef],
    ordered: &Ordered,
    key: Option<(ArrayRef, Direction)>,
) -> Result<ArrayRef> {
    let integers = |values: Vec<i32>| Arc::new(Int32Array::from(values)) as ArrayRef;
    let fractions = |values: Vec<f64>| Arc::new(Float64Array::from(values)) as ArrayRef;
    Ok(match function {
        Function::RowNumber => integers(ordered.partitions().flat_map(|rows| 1..=rows.len() as i32).collect()),
        Function::Rank => integers(by_peers(ordered, |_, peers, _| peers.start as i32 + 1)),
        Function::DenseRank => integers(by_peers(ordered, |index, _, _| index as i32 + 1)),
        Function::PercentRank => {
            fractions(by_peers(ordered, |_, peers, rows| peers.start as f64 / (rows - 1).max(1) as f64))
        }
        Function::CumeDist => fractions(by_peers(ordered, |_, peers, rows| peers.end as f64 / rows as f64)),
        Function::Ntile(tiles) => {
            let tiles = *tiles as usize;
            let of_partition = |rows: usize| {
                let sizes = (0..tiles.min(rows)).map(move |tile| rows / tiles + usize::from(tile < rows % tiles));
                sizes.zip(1..).flat_map(|(size, tile)| std::iter::repeat_n(tile, size))
            };
            integers(ordered.partitions().flat_map(|rows| of_partition(rows.len())).collect())
        }
        Function::Shift(by) => {
            let source = |rows: Range<usize>| {
                rows.clone().map(move |row| match row.checked_add_signed(*by as isize) {
                    Some(other) if rows.contains(&other) => (0, other),
                    _ => (1, row),
                })
            };
            interleave(&[&arguments[0], &arguments[1]], &ordered.partitions().flat_map(source).collect::<Vec<_>>())?
        }
        Function::Edge { last, skip_nulls, frame } => {
            let values = &arguments[0];
            let nulls = values.logical_nulls().filter(|_| *skip_nulls);
            let valid: Option<Vec<u32>> = nulls.map(|nulls| nulls.valid_indices().map(|row| row as u32).collect());
            let edge = |frame: &Range<u32>| {
                let row = match (&valid, last) {
                    (None, false) => frame.start,
                    (None, true) => frame.end.checked_sub(1)?,
                    (Some(valid), false) => *valid.get(valid.partition_point(|&row| row < frame.start))?,
                    (Some(valid), true) => valid[valid.partition_point(|&row| row < frame.end).checked_sub(1)?],
                };
                frame.contains(&row).then_some(row)
            };
            take(values, &frame.ranges(ordered, key)?.iter().map(edge).collect::<UInt32Array>(), None)?
        }
        Function::Aggregate { function, distinct, frame } => {
            aggregates::evaluate(function, *distinct, arguments, &frame.ranges(ordered, key)?)?
        }
    })
}

/// Gives all rows with equal keys the value of (the run's index, its rows within the partition, the partition's size).
fn by_peers<T: Copy>(ordered: &Ordered, value: impl Fn(usize, Range<usize>, usize) -> T) -> Vec<T> {
    let mut values = Vec::with_capacity(ordered.rows.len());
    for partition in ordered.partitions() {
        for (index, peers) in ordered.peers(partition.clone()).enumerate() {
            let within = peers.start - partition.start..peers.end - partition.start;
            values.resize(peers.end, value(index, within, partition.len()));
        }
    }
    values
}
