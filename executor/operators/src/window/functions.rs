//! The functions that exist only over a window.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Float64Array, Int32Array, UInt32Array};
use arrow::compute::{interleave, take};
use datafusion::error::Result;

use super::aggregates::{self, Carried};
use super::ordered::{Ordered, Peers};
use super::{Frame, Function};
use crate::sort::Direction;

/// Some positions: those of whole partitions, or a part of one.
pub(super) struct Chunk<'a> {
    pub ordered: &'a Ordered,
    pub rows: Range<usize>,
    pub is_part: bool,
    /// The first sort key, which a frame may measure.
    pub key: Option<(usize, Direction)>,
}

impl Function {
    /// Whether a part of a partition can be done without holding all of it.
    pub(super) fn is_divisible(&self) -> bool {
        match self {
            Self::Edge { skip_nulls, frame, .. } => !skip_nulls && !frame.is_measured(),
            Self::Aggregate { distinct, frame, .. } => {
                !distinct && !frame.is_measured() && (frame.start.is_none() || !frame.by_value && frame.end.is_some())
            }
            _ => true,
        }
    }

    pub(super) fn needs_peers(&self) -> bool {
        match self {
            Self::RowNumber | Self::Ntile(_) | Self::Shift(_) => false,
            Self::Edge { frame, .. } | Self::Aggregate { frame, .. } => {
                frame.by_value && frame.start.or(frame.end).is_some()
            }
            _ => true,
        }
    }
}

impl Chunk<'_> {
    /// `carried` is what the call has kept from the chunk before.
    pub fn evaluate(
        &self,
        function: &Function,
        arguments: &[usize],
        carried: &mut Option<Carried>,
    ) -> Result<ArrayRef> {
        let integers = |values: Vec<i32>| Arc::new(Int32Array::from(values)) as ArrayRef;
        let fractions = |values: Vec<f64>| Arc::new(Float64Array::from(values)) as ArrayRef;
        let (before, size) = (|run: &Peers| run.all.start - run.partition.start, |run: &Peers| run.partition.len());
        let (ordered, first) = (self.ordered, self.rows.start);
        Ok(match function {
            Function::RowNumber => integers(self.each(|row, run| (row - run.partition.start) as i32 + 1)),
            Function::Rank => integers(self.each(|_, run| before(run) as i32 + 1)),
            Function::DenseRank => integers(self.each(|_, run| run.index as i32 + 1)),
            Function::PercentRank => fractions(self.each(|_, run| before(run) as f64 / (size(run) - 1).max(1) as f64)),
            Function::CumeDist => {
                fractions(self.each(|_, run| (before(run) + run.all.len()) as f64 / size(run) as f64))
            }
            Function::Ntile(tiles) => integers(self.each(|row, run| {
                // The first tiles have one row more than the others.
                let (row, small, larger) =
                    (row - run.partition.start, size(run) / *tiles as usize, size(run) % *tiles as usize);
                1 + if row < larger * (small + 1) { row / (small + 1) } else { (row - larger) / small } as i32
            })),
            Function::Shift(by) => {
                let other = |row: usize| row.saturating_add_signed(*by as isize).min(ordered.len() - 1);
                let shifted = ordered.take(&arguments[..1], self.rows.clone().map(other))?;
                let defaults = ordered.take(&arguments[1..], self.rows.clone())?;
                let is_inside = |row: usize, run: &Peers| {
                    row.checked_add_signed(*by as isize).is_some_and(|at| run.partition.contains(&at))
                };
                interleave(
                    &[&defaults[0], &shifted[0]],
                    &self.each(|row, run| (is_inside(row, run).into(), row - first)),
                )?
            }
            Function::Edge { last, skip_nulls: false, frame } => {
                let frames = self.frames(frame)?;
                let edge = |frame: &Range<u32>| {
                    (if *last { frame.end.saturating_sub(1) } else { frame.start } as usize).min(ordered.len() - 1)
                };
                let edges = ordered.take(&arguments[..1], frames.iter().map(edge))?;
                let present = (0..).zip(&frames).map(|(row, frame)| (!frame.is_empty()).then_some(row));
                take(&edges[0], &UInt32Array::from_iter(present), None)?
            }
            Function::Edge { last, frame, .. } => {
                let values = ordered.take(&arguments[..1], self.rows.clone())?.remove(0);
                let nulls = values.logical_nulls();
                let valid = Vec::from_iter(
                    (0..values.len() as u32).filter(|row| nulls.as_ref().is_none_or(|it| it.is_valid(*row as usize))),
                );
                let edge = |frame: Range<u32>| {
                    let frame = frame.start - first as u32..frame.end - first as u32;
                    let index = match last {
                        false => valid.partition_point(|&row| row < frame.start),
                        true => valid.partition_point(|&row| row < frame.end).checked_sub(1)?,
                    };
                    valid.get(index).copied().filter(|row| frame.contains(row))
                };
                take(&values, &UInt32Array::from_iter(self.frames(frame)?.into_iter().map(edge)), None)?
            }
            Function::Aggregate { function, frame, .. } if self.is_part && frame.start.is_none() => {
                Carried::evaluate(carried, function, &self.frames(frame)?, |rows| ordered.take(arguments, rows))?
            }
            Function::Aggregate { function, distinct, frame } => {
                let mut frames = self.frames(frame)?;
                let start = frames[0].start.min(ordered.len() as u32 - 1);
                let end = frames[frames.len() - 1].end.max(start + 1);
                frames.iter_mut().for_each(|frame| *frame = frame.start - start..frame.end - start);
                aggregates::evaluate(
                    function,
                    *distinct,
                    &ordered.take(arguments, start as usize..end as usize)?,
                    &frames,
                )?
            }
        })
    }

    fn each<T>(&self, value: impl Fn(usize, &Peers) -> T) -> Vec<T> {
        let mut values = Vec::with_capacity(self.rows.len());
        self.ordered
            .peers(self.rows.clone())
            .for_each(|run| values.extend(run.rows.clone().map(|row| value(row, &run))));
        values
    }

    fn frames(&self, frame: &Frame) -> Result<Vec<Range<u32>>> {
        let read = |(index, direction)| {
            Result::<_>::Ok((self.ordered.take(&[index], self.rows.clone())?.remove(0), direction))
        };
        frame.ranges(self.ordered, self.rows.clone(), self.key.filter(|_| frame.is_measured()).map(read).transpose()?)
    }
}
