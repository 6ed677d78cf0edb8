//! An aggregate over wide frames that move. Each run of eight rows has a state, as has each run of eight such states, and
//! so on. A frame is then a few of those, however many rows it has.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, UInt32Array};
use arrow::compute::{concat, take_arrays};
use datafusion::error::Result;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use crate::aggregate::accumulator;
use crate::batches::BATCH_ROWS;

const FAN: usize = 8;

fn joined<'a>(arrays: impl Iterator<Item = &'a ArrayRef>) -> Result<ArrayRef> {
    Ok(concat(&Vec::from_iter(arrays.map(AsRef::as_ref)))?)
}

/// For an aggregate that takes its rows in any order. There is at least one row.
pub(super) fn evaluate(
    aggregate: &Arc<AggregateFunctionExpr>,
    arguments: &[ArrayRef],
    frames: &[Range<usize>],
) -> Result<ArrayRef> {
    // Every frame starts with the state of no rows, which is all that an empty one has.
    let one = Vec::from_iter(arguments.iter().map(|values| values.slice(0, 1)));
    let nothing = accumulator(aggregate)?.convert_to_state(&one, Some(&BooleanArray::from(vec![false])))?;
    let mut levels = vec![nothing, accumulator(aggregate)?.convert_to_state(arguments, None)?];
    while let Some(below) = levels.last().filter(|states| states[0].len() >= FAN) {
        let (mut above, count) = (accumulator(aggregate)?, below[0].len());
        above.merge_batch(below, &Vec::from_iter((0..count).map(|index| index / FAN)), count.div_ceil(FAN))?;
        levels.push(above.state(EmitTo::All)?);
    }
    let lengths = Vec::from_iter(levels[1..].iter().map(|states| states[0].len()));
    let states = (0..levels[0].len()).map(|column| joined(levels.iter().map(|states| &states[column])));
    let (states, mut results) = (states.collect::<Result<Vec<_>>>()?, Vec::new());
    drop(levels);
    for frames in frames.chunks(BATCH_ROWS / FAN) {
        let (mut chosen, mut groups) = (Vec::new(), Vec::new());
        for (group, frame) in frames.iter().enumerate() {
            let (Range { mut start, mut end }, mut first) = (frame.clone(), 1);
            chosen.push(0);
            for length in &lengths {
                let inner = start.next_multiple_of(FAN).min(end);
                let inner = inner..inner.max(end - end % FAN);
                chosen.extend((start..inner.start).chain(inner.end..end).map(|index| (first + index) as u32));
                (start, end, first) = (inner.start / FAN, inner.end / FAN, first + length);
            }
            groups.resize(chosen.len(), group);
        }
        let mut merged = accumulator(aggregate)?;
        merged.merge_batch(&take_arrays(&states, &UInt32Array::from(chosen), None)?, &groups, frames.len())?;
        results.push(merged.evaluate(EmitTo::All)?);
    }
    joined(results.iter())
}
