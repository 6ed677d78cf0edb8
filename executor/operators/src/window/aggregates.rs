//! Any aggregate, over each row's frame.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, AsArray, BooleanArray, Int64Array, PrimitiveArray, UInt32Array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{SortOptions, concat, take, take_arrays};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Int64Type};
use arrow::row::{RowConverter, SortField};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions_aggregate::{count, min_max, sum};
use datafusion::logical_expr::{Accumulator, AggregateUDF, EmitTo};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use hashbrown::HashSet;

use crate::aggregate::{accumulator, bind_aggregate};
use crate::batches::BATCH_ROWS;

/// Frames are aggregated one by one, as if each were a group, while that reads each row at most this often.
const MOST_REREADS: usize = 16;
/// Moving frames that are wider than this are put together from blocks.
const WIDE_ROWS: usize = 128;

pub(super) fn evaluate(
    function: &Arc<AggregateUDF>,
    distinct: bool,
    arguments: &[ArrayRef],
    frames: &[Range<u32>],
) -> Result<ArrayRef> {
    let aggregate = bind_aggregate(function, arguments.iter().map(|array| array.data_type().clone()).collect())?;
    if !distinct && let Some(result) = in_one_pass(&aggregate, arguments, frames)? {
        return Ok(result);
    }
    // Rows that share a frame, as all do when the window has no order, share its result.
    let (mut unique, mut shared) = (Vec::new(), Vec::with_capacity(frames.len()));
    for run in frames.chunk_by(PartialEq::eq) {
        shared.resize(shared.len() + run.len(), unique.len() as u32);
        unique.push(run[0].start as usize..run[0].end as usize);
    }
    let mut repeats = Repeats::new(arguments, distinct)?;
    let reads: usize = unique.iter().map(Range::len).sum();
    let growing = unique.windows(2).all(|pair| pair[1].start == pair[0].start || pair[1].start >= pair[0].end);
    // A list has its values in order, and is as long as its frame anyway.
    let is_wide = reads > WIDE_ROWS * frames.len() && !distinct && !aggregate.field().data_type().is_nested();
    let results = match growing && reads > MOST_REREADS * frames.len() {
        true => running(&aggregate, arguments, &unique, &mut repeats)?,
        false if is_wide => super::blocks::evaluate(&aggregate, arguments, &unique)?,
        false => as_groups(&aggregate, arguments, &unique, &mut repeats)?,
    };
    Ok(take(&results, &UInt32Array::from(shared), None)?)
}

/// COUNT, exact SUM, MIN and MAX, whose cost need not depend on the frames' size.
fn in_one_pass(
    aggregate: &AggregateFunctionExpr,
    arguments: &[ArrayRef],
    frames: &[Range<u32>],
) -> Result<Option<ArrayRef>> {
    let [values] = arguments else { return Ok(None) };
    let nulls = values.logical_nulls();
    let valid = |row: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    let counts = || over_prefixes((0..values.len()).map(|row| i64::from(valid(row))), frames);
    let function = aggregate.fun();
    let ty = aggregate.field().data_type().clone();
    Ok(Some(if *function == *count::count_udaf() {
        Arc::new(Int64Array::from(counts()))
    } else if *function == *sum::sum_udaf() && ty == DataType::Int64 {
        sums::<Int64Type>(values, frames, &counts(), ty)
    } else if *function == *sum::sum_udaf() && matches!(ty, DataType::Decimal128(..)) {
        sums::<Decimal128Type>(values, frames, &counts(), ty)
    } else if *function == *min_max::min_udaf() || *function == *min_max::max_udaf() {
        let options = SortOptions { descending: *function == *min_max::max_udaf(), nulls_first: false };
        let compare = arrow::array::make_comparator(values, values, options)?;
        // The rows that may yet be the best of a frame, best first.
        let (mut candidates, mut next) = (VecDeque::<usize>::new(), 0);
        let best = frames.iter().map(|frame| {
            for row in (next..frame.end as usize).filter(|&row| valid(row)) {
                while candidates.pop_back_if(|other| compare(row, *other).is_le()).is_some() {}
                candidates.push_back(row);
            }
            next = next.max(frame.end as usize);
            while candidates.pop_front_if(|row| *row < frame.start as usize).is_some() {}
            candidates.front().map(|&row| row as u32)
        });
        take(values, &best.collect::<UInt32Array>(), None)?
    } else {
        return Ok(None);
    }))
}

fn over_prefixes<T: ArrowNativeTypeOp>(values: impl Iterator<Item = T>, frames: &[Range<u32>]) -> Vec<T> {
    let mut prefixes = vec![T::ZERO];
    prefixes.extend(values.scan(T::ZERO, |total, value| {
        *total = total.add_wrapping(value);
        Some(*total)
    }));
    frames.iter().map(|frame| prefixes[frame.end as usize].sub_wrapping(prefixes[frame.start as usize])).collect()
}

fn sums<T: ArrowPrimitiveType>(values: &ArrayRef, frames: &[Range<u32>], counts: &[i64], ty: DataType) -> ArrayRef {
    let sums = over_prefixes(values.as_primitive::<T>().iter().map(Option::unwrap_or_default), frames);
    let nulls = counts.iter().map(|&count| count > 0).collect();
    Arc::new(PrimitiveArray::<T>::new(sums.into(), Some(nulls)).with_data_type(ty))
}

/// For DISTINCT: drops the rows whose arguments the frame has already had.
struct Repeats {
    /// Equal arguments have equal numbers.
    numbers: Option<Vec<usize>>,
    seen: HashSet<usize>,
}

impl Repeats {
    fn new(arguments: &[ArrayRef], distinct: bool) -> Result<Self> {
        let mut numbers = None;
        if distinct {
            let fields = arguments.iter().map(|array| SortField::new(array.data_type().clone())).collect();
            let rows = RowConverter::new(fields)?.convert_columns(arguments)?;
            let mut first = hashbrown::HashMap::new();
            numbers = Some(rows.iter().enumerate().map(|(index, row)| *first.entry(row).or_insert(index)).collect());
        }
        Ok(Self { numbers, seen: HashSet::new() })
    }

    fn fresh(&mut self, rows: Range<usize>) -> impl Iterator<Item = u32> {
        rows.filter(|&row| self.numbers.as_ref().is_none_or(|numbers| self.seen.insert(numbers[row])))
            .map(|row| row as u32)
    }

    fn forget(&mut self) {
        self.seen = HashSet::new();
    }
}

fn as_groups(
    aggregate: &Arc<AggregateFunctionExpr>,
    arguments: &[ArrayRef],
    frames: &[Range<usize>],
    repeats: &mut Repeats,
) -> Result<ArrayRef> {
    let mut results = Vec::new();
    for frames in frames.chunks(BATCH_ROWS) {
        let mut accumulator = accumulator(aggregate)?;
        let (mut rows, mut groups) = (Vec::new(), Vec::new());
        for (group, frame) in frames.iter().enumerate() {
            repeats.forget();
            rows.extend(repeats.fresh(frame.clone()));
            groups.resize(rows.len(), group);
            if rows.len() >= BATCH_ROWS || group + 1 == frames.len() {
                let values = take_arrays(arguments, &UInt32Array::from(std::mem::take(&mut rows)), None)?;
                // With no filter, DataFusion takes every group to have a row, and would sum an empty frame to 0.
                let all = BooleanArray::new(BooleanBuffer::new_set(groups.len()), None);
                accumulator.update_batch(&values, &groups, Some(&all), frames.len())?;
                groups.clear();
            }
        }
        results.push(accumulator.evaluate(EmitTo::All)?);
    }
    Ok(concat(&results.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?)
}

/// For frames that either extend the one before or share no row with it.
fn running(
    aggregate: &AggregateFunctionExpr,
    arguments: &[ArrayRef],
    frames: &[Range<usize>],
    repeats: &mut Repeats,
) -> Result<ArrayRef> {
    let mut results = Vec::with_capacity(frames.len());
    for run in frames.chunk_by(|a, b| a.start == b.start) {
        let (mut accumulator, mut read) = (aggregate.create_accumulator()?, run[0].start);
        repeats.forget();
        for frame in run {
            let rows = UInt32Array::from_iter_values(repeats.fresh(read..frame.end).collect::<Vec<_>>());
            accumulator.update_batch(&take_arrays(arguments, &rows, None)?)?;
            read = frame.end;
            results.push(accumulator.evaluate()?);
        }
    }
    ScalarValue::iter_to_array(results)
}

/// An aggregate of a partition's first rows, for frames that all begin at the first.
pub(super) struct Carried {
    accumulator: Box<dyn Accumulator>,
    rows: Range<usize>,
}

impl Carried {
    pub fn evaluate(
        carried: &mut Option<Self>,
        function: &Arc<AggregateUDF>,
        frames: &[Range<u32>],
        read: impl Fn(Range<usize>) -> Result<Vec<ArrayRef>>,
    ) -> Result<ArrayRef> {
        let (first, last) = (frames[0].start as usize, frames[frames.len() - 1].end as usize);
        let Self { accumulator, rows } = match carried.take().filter(|carried| carried.rows.start == first) {
            Some(going_on) => carried.insert(going_on),
            None => {
                let types = read(first..first + 1)?.iter().map(|values| values.data_type().clone()).collect();
                carried.insert(Self {
                    accumulator: bind_aggregate(function, types)?.create_accumulator()?,
                    rows: first..first,
                })
            }
        };
        let (mut results, mut shared, mut ahead, mut values) = (Vec::new(), Vec::new(), 0..0, Vec::new());
        for run in frames.chunk_by(PartialEq::eq) {
            while rows.end < run[0].end as usize {
                if !ahead.contains(&rows.end) {
                    ahead = rows.end..last.min(rows.end + 4 * BATCH_ROWS);
                    values = read(ahead.clone())?;
                }
                let (from, count) = (rows.end - ahead.start, ahead.end.min(run[0].end as usize) - rows.end);
                accumulator.update_batch(&Vec::from_iter(values.iter().map(|values| values.slice(from, count))))?;
                rows.end += count;
            }
            shared.resize(shared.len() + run.len(), results.len() as u32);
            results.push(accumulator.evaluate()?);
        }
        Ok(take(&ScalarValue::iter_to_array(results)?, &UInt32Array::from(shared), None)?)
    }
}
