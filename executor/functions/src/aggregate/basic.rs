//! Counting, adding up, extremes and collections. All leave NULLs out.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, new_null_array};
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::functions_aggregate::sum::sum_udaf;
use serde::{Deserialize, Serialize};
use skep_schemas::HiveType::{self, *};
use skep_schemas::Result;

use super::collect::Collect;
use super::fold::{Fold, Rows};
use super::{Aggregate, Scope, Usage};
use crate::call::{Call, apply};
use crate::kernel::{Computed, Put, collect, fault};
use crate::registry::declare;
use crate::types::{self, array_of, computed_decimal, decimal};
use crate::{Typed, arrow_type, text};

declare! {
    /// The number of rows in which no argument is NULL; count(*) counts every row.
    aggregate "count" ("any values...") "count(x) from (select explode(array(1, null, 4)) x) t" => "2", count;
    /// The sum. Integers add up as BIGINT, and texts as DOUBLE.
    aggregate "sum" ("primitive x") "sum(x) from (select explode(array(1, null, 4)) x) t" => "5", sum;
    /// The mean.
    aggregate "avg" ("primitive x") "avg(x) from (select explode(array(1, null, 4)) x) t" => "2.5", avg;
    /// The least value.
    aggregate "min" ("any x") "min(x) from (select explode(array(1, null, 4)) x) t" => "1", |c, usage| extreme(c, usage, false);
    /// The greatest value.
    aggregate "max" ("any x") "max(x) from (select explode(array(1, null, 4)) x) t" => "4", |c, usage| extreme(c, usage, true);
    /// An array of the values.
    aggregate "collect_list" ("any x") "collect_list(x) from (select explode(array(1, null, 1)) x) t" => "[1,1]",
        |c, usage| collection(c, usage, false);
    /// An array of the different values.
    aggregate "collect_set" ("any x") "collect_set(x) from (select explode(array(1, null, 1)) x) t" => "[1]",
        |c, usage| collection(c, usage, true);
    /// Bytes that are equal where all the arguments are; NULL if any is NULL.
    scalar "row_key" ("any values..."), |c| c.kernel(Binary, |b| {
        let columns = b.all_expanded()?;
        let converter = RowConverter::new(columns.iter().map(|column| SortField::new(column.data_type().clone())).collect())?;
        let (keys, nulls) = (converter.convert_columns(&columns)?, columns.iter().filter_map(|column| column.logical_nulls()));
        let nulls: Vec<_> = nulls.collect();
        b.text_by_row(|row, out| out.put(nulls.iter().all(|nulls| nulls.is_valid(row)).then(|| keys.row(row))?))
    });
    /// A text as Hive's SUM reads it: what is not a number counts as 0.
    scalar "summand" ("text x"), |c| c.kernel(Double, |b| b.map(|x| Some(text::lazy_double(x).unwrap_or(0.0))));
}

fn count(mut c: Call, usage: Usage) -> Result<Aggregate> {
    match &c.args[..] {
        [] if usage.distinct => return Err(c.invalid("cannot be DISTINCT over *")),
        [] => c.args.push(Typed::bigint(1)),
        [only] if only.ty == Void => c.cast(0, &Boolean)?,
        [only] if only.ty.is_primitive() || !usage.distinct => {}
        _ => c.args = vec![apply("row_key", std::mem::take(&mut c.args), c.ctx)?],
    }
    c.native(usage, count_udaf(), BigInt)
}

/// Makes the argument a DOUBLE, unless it is exact.
fn summable(c: &mut Call, skips_bad_text: bool) -> Result<()> {
    let ctx = c.ctx;
    match c.ty(0) {
        ty if ty.is_text() && !skips_bad_text => c.rewrite(0, |text| apply("summand", [text], ctx)),
        ty if ty.is_integer() => c.cast(0, &BigInt),
        Decimal(..) => Ok(()),
        _ => c.expect(0, "double"),
    }
}

fn sum(mut c: Call, usage: Usage) -> Result<Aggregate> {
    summable(&mut c, false)?;
    match c.ty(0).clone() {
        // DataFusion's sum does not notice a decimal's overflow.
        Decimal(precision, scale) if precision > 28 => {
            let precision = (precision + 10).min(38);
            c.fold(usage, Decimal(precision, scale), Exact { precision, mean_shift: None })
        }
        Decimal(precision, scale) => c.native(usage, sum_udaf(), Decimal(precision + 10, scale)),
        ty => c.native(usage, sum_udaf(), ty),
    }
}

/// The type that Hive declares for the mean of decimals: four more places.
pub fn mean_type(precision: u8, scale: u8) -> (u8, u8) {
    let places = (scale + 4).min(38 - (precision - scale));
    (precision - scale + places, places)
}

fn avg(mut c: Call, usage: Usage) -> Result<Aggregate> {
    summable(&mut c, true)?;
    let &Decimal(precision, scale) = c.ty(0) else { return mean(c, usage, None) };
    // Outside a window, Hive's optimizer writes a sum over a BIGINT count, and the result has that quotient's type.
    let quotient = |(precision, scale): (u8, u8)| types::digits(&computed_decimal(precision - scale, scale + 20));
    let size = match usage.scope {
        Scope::Window => Some(mean_type(precision, scale)),
        Scope::Groups => quotient(mean_type(precision, scale)),
        Scope::Whole => quotient(((precision + 10).min(38), scale)),
    };
    mean(c, usage, size)
}

/// The mean of the first argument: a decimal of the given precision and scale, or else a DOUBLE.
pub fn mean(c: Call, usage: Usage, size: Option<(u8, u8)>) -> Result<Aggregate> {
    match (size, c.ty(0)) {
        (Some((precision, places)), &Decimal(_, scale)) => {
            let mean_shift = Some(i32::from(places) - i32::from(scale));
            c.fold(usage, Decimal(precision, places), Exact { precision, mean_shift })
        }
        _ => c.cast_all(&Double)?.fold(usage, Double, Mean),
    }
}

/// The mean of doubles.
struct Mean;

impl Fold for Mean {
    type State = (f64, u64);

    fn update(&self, rows: Rows<Self::State>) -> Computed<()> {
        rows.each(|state, x: f64| self.merge(state, (x, 1)))
    }

    #[inline]
    fn merge(&self, state: &mut Self::State, (sum, count): Self::State) {
        *state = (state.0 + sum, state.1 + count);
    }

    fn finish(&self, states: &[Self::State], ty: &DataType) -> Computed {
        Ok(collect(states.len(), ty, |group| {
            let (sum, count) = states[group];
            (count > 0).then(|| sum / count as f64)
        }))
    }
}

/// The sum or the mean of decimals; NULL if it does not fit.
struct Exact {
    precision: u8,
    /// For a mean, how many more decimals it has than its values.
    mean_shift: Option<i32>,
}

#[derive(Default, Serialize, Deserialize)]
struct Total {
    sum: i128,
    count: i64,
    /// How often the sum has wrapped upward, less how often downward; the order of rows then does not matter.
    wraps: i64,
}

impl Fold for Exact {
    type State = Total;

    fn update(&self, rows: Rows<Total>) -> Computed<()> {
        rows.each(|total, sum: i128| self.merge(total, Total { sum, count: 1, wraps: 0 }))
    }

    #[inline]
    fn merge(&self, total: &mut Total, other: Total) {
        let (sum, has_wrapped) = total.sum.overflowing_add(other.sum);
        let wraps = total.wraps + other.wraps + if has_wrapped { other.sum.signum() as i64 } else { 0 };
        *total = Total { sum, count: total.count + other.count, wraps };
    }

    fn finish(&self, totals: &[Total], ty: &DataType) -> Computed {
        Ok(collect(totals.len(), ty, |group| {
            let total = Some(&totals[group]).filter(|total| total.count > 0 && total.wraps == 0)?;
            let value = self
                .mean_shift
                .map_or(Some(total.sum), |shift| decimal::quotient(total.sum, total.count.into(), shift));
            decimal::fit(value?, self.precision)
        }))
    }
}

fn extreme(mut c: Call, usage: Usage, is_max: bool) -> Result<Aggregate> {
    let (ty, usage) = (c.ty(0).clone(), Usage { distinct: false, ..usage });
    if types::contains(&ty, |ty| matches!(ty, Map(..))) {
        return Err(c.invalid("cannot order maps"));
    }
    if !ty.is_primitive() {
        // A NULL inside a value loses to anything, for the least as for the greatest.
        let order =
            SortField::new_with_options(arrow_type(&ty), SortOptions { descending: is_max, nulls_first: false });
        return c.fold(usage, ty, First(RowConverter::new(vec![order]).map_err(fault)?));
    }
    // DataFusion's would lose a group's infinity, and keep a NaN only if it came last. Windows compare by themselves.
    if matches!(ty, Float | Double) && usage.scope != Scope::Window {
        let wins = if is_max { Ordering::Greater } else { Ordering::Less };
        return c.cast_all(&Double)?.fold(usage, ty, Extreme { wins });
    }
    if ty == Void {
        c.cast(0, &Boolean)?;
    }
    c.native(usage, if is_max { max_udaf() } else { min_udaf() }, ty)
}

/// The least or the greatest of floats. As in Java, NaN is greater than all others, whatever its sign.
struct Extreme {
    wins: Ordering,
}

impl Fold for Extreme {
    type State = Option<f64>;

    fn update(&self, rows: Rows<Self::State>) -> Computed<()> {
        rows.each(|best, x: f64| self.merge(best, Some(if x.is_nan() { x.abs() } else { x })))
    }

    #[inline]
    fn merge(&self, best: &mut Self::State, other: Self::State) {
        if other.is_some_and(|x| best.is_none_or(|known| x.total_cmp(&known) == self.wins)) {
            *best = other;
        }
    }

    fn finish(&self, states: &[Self::State], ty: &DataType) -> Computed {
        Ok(collect(states.len(), ty, |group| states[group]))
    }
}

/// The value that sorts first.
struct First(RowConverter);

impl Fold for First {
    type State = Option<Vec<u8>>;
    const GROWS: bool = true;

    fn update(&self, rows: Rows<Self::State>) -> Computed<()> {
        let (values, keys) = (rows.batch.column(0)?, self.0.convert_columns(rows.batch.columns)?);
        rows.each_row(|first, row| {
            if values.is_valid(row) && first.as_deref().is_none_or(|first| keys.row(row).data() < first) {
                *first = Some(keys.row(row).data().to_vec());
            }
        })
    }

    fn merge(&self, first: &mut Self::State, other: Self::State) {
        *first = first.take().into_iter().chain(other).min();
    }

    fn finish(&self, states: &[Self::State], ty: &DataType) -> Computed {
        let (parser, null) = (self.0.parser(), self.0.convert_columns(&[new_null_array(ty, 1)])?);
        let rows = states.iter().map(|first| first.as_deref().map_or(null.row(0), |bytes| parser.parse(bytes)));
        Ok(self.0.convert_rows(rows)?.swap_remove(0))
    }

    fn heap(first: &Self::State) -> usize {
        first.as_ref().map_or(0, Vec::capacity)
    }
}

fn collection(mut c: Call, usage: Usage, is_set: bool) -> Result<Aggregate> {
    let element: HiveType = Some(c.ty(0).clone()).filter(|ty| *ty != Void).unwrap_or(String);
    c.cast(0, &element)?;
    let (held, is_set) = (arrow_type(&element), is_set || usage.distinct);
    let factory = move || Ok(Box::new(Collect::new(held.clone(), is_set)?) as _);
    let aggregate = c.groups(usage, array_of(element), Arc::new(factory))?;
    Ok(Aggregate { distinct: false, ..aggregate })
}
