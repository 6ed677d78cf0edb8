//! Variance, covariance and linear regression. A pair counts only if neither of its values is NULL.

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use skep_schemas::{HiveType, Result};

use super::basic::{mean, mean_type};
use super::fold::{Fold, Rows};
use super::{Aggregate, Usage};
use crate::Typed;
use crate::call::{Call, apply};
use crate::kernel::{Computed, collect};
use crate::registry::declare;

declare! {
    /// The variance of a population.
    aggregate "variance" | "var_pop" ("double x") "variance(x) from (select explode(array(1, 3)) x) t" => "1.0",
        |c, usage| moments(c, usage, |m| Some(m.yy / m.count));
    /// The variance of a sample.
    aggregate "var_samp" ("double x") "var_samp(x) from (select explode(array(1, 3)) x) t" => "2.0",
        |c, usage| moments(c, usage, |m| Some(m.yy / m.freedom()?));
    /// The standard deviation of a population.
    aggregate "stddev" | "std" | "stddev_pop" ("double x") "stddev(x) from (select explode(array(1, 5)) x) t" => "2.0",
        |c, usage| moments(c, usage, |m| Some((m.yy / m.count).sqrt()));
    /// The standard deviation of a sample.
    aggregate "stddev_samp" ("double x") "stddev_samp(x) from (select explode(array(1, 2, 3)) x) t" => "1.0",
        |c, usage| moments(c, usage, |m| Some((m.yy / m.freedom()?).sqrt()));
    /// The covariance of a population.
    aggregate "covar_pop" ("double y, double x") "covar_pop(2 * x, x) from (select explode(array(1, 3)) x) t" => "2.0",
        |c, usage| moments(c, usage, |m| Some(m.xy / m.count));
    /// The covariance of a sample.
    aggregate "covar_samp" ("double y, double x") "covar_samp(2 * x, x) from (select explode(array(1, 3)) x) t" => "4.0",
        |c, usage| moments(c, usage, |m| Some(m.xy / m.freedom()?));
    /// Pearson's coefficient of correlation.
    aggregate "corr" ("double y, double x") "corr(-x, x) from (select explode(array(1, 3)) x) t" => "-1.0",
        |c, usage| moments(c, usage, |m| (m.xx != 0.0 && m.yy != 0.0).then(|| m.xy / (m.xx * m.yy).sqrt()));
    /// The slope of the line of least squares.
    aggregate "regr_slope" ("double y, double x") "regr_slope(2 * x + 1, x) from (select explode(array(1, 3)) x) t" => "2.0",
        |c, usage| moments(c, usage, Moments::slope);
    /// Where the line of least squares crosses x = 0.
    aggregate "regr_intercept" ("double y, double x")
        "regr_intercept(2 * x + 1, x) from (select explode(array(1, 3)) x) t" => "1.0",
        |c, usage| moments(c, usage, |m| Some(m.mean_y - m.slope()? * m.mean_x));
    /// The share of y's variance that the line of least squares explains.
    aggregate "regr_r2" ("double y, double x") "regr_r2(2 * x, x) from (select explode(array(1, 3)) x) t" => "1.0",
        |c, usage| moments(c, usage, |m| m.slope().map(|slope| if m.yy == 0.0 { 1.0 } else { slope * m.xy / m.yy }));
    /// The sum of the squares of x's distances from its mean.
    aggregate "regr_sxx" ("double y, double x") "regr_sxx(2 * x, x) from (select explode(array(1, 3)) x) t" => "2.0",
        |c, usage| moments(c, usage, |m| Some(m.xx));
    /// The sum of the squares of y's distances from its mean.
    aggregate "regr_syy" ("double y, double x") "regr_syy(2 * x, x) from (select explode(array(1, 3)) x) t" => "8.0",
        |c, usage| moments(c, usage, |m| Some(m.yy));
    /// The sum of the products of the two distances from the means.
    aggregate "regr_sxy" ("double y, double x") "regr_sxy(2 * x, x) from (select explode(array(1, 3)) x) t" => "4.0",
        |c, usage| moments(c, usage, |m| Some(m.xy));
    /// The mean of x over the pairs.
    aggregate "regr_avgx" ("number y, number x") "regr_avgx(2 * x, x) from (select explode(array(1, 3)) x) t" => "2.0",
        |c, usage| paired_mean(c, usage, 1);
    /// The mean of y over the pairs.
    aggregate "regr_avgy" ("number y, number x") "regr_avgy(2 * x, x) from (select explode(array(1, 3)) x) t" => "4.0",
        |c, usage| paired_mean(c, usage, 0);
    /// The number of pairs.
    aggregate "regr_count" ("number y, number x") "regr_count(x, x) from (select explode(array(1, null)) x) t" => "1",
        |c, usage| super::aggregate_in(usage.scope, "count", c.args, usage.distinct, c.ctx);
}

fn paired_mean(mut c: Call, usage: Usage, index: usize) -> Result<Aggregate> {
    let (value, other) = (c.args.swap_remove(index), c.args.swap_remove(0));
    let size =
        if let HiveType::Decimal(precision, scale) = value.ty { Some(mean_type(precision, scale)) } else { None };
    c.args.push(apply("if", [apply("isnull", [other], c.ctx)?, Typed::null(), value], c.ctx)?);
    mean(c, usage, size)
}

/// Sums of distances from the first pair. Sums of the values themselves would lose the variance of large, close values.
#[derive(Default, Serialize, Deserialize)]
struct Sums {
    count: f64,
    origin: (f64, f64),
    x: f64,
    y: f64,
    xx: f64,
    yy: f64,
    xy: f64,
    /// The plain sum of y and of its squares, from which Hive computes a variance.
    plain: (f64, f64),
}

/// The means, and the sums of squares and products of distances from them.
struct Moments {
    count: f64,
    mean_x: f64,
    mean_y: f64,
    xx: f64,
    yy: f64,
    xy: f64,
}

impl Moments {
    fn of(sums: &Sums) -> Option<Self> {
        let count = Some(sums.count).filter(|count| *count > 0.0)?;
        let square =
            |squares: f64, sum: f64| Some(squares - sum * sum / count).filter(|rest| rest.is_nan() || *rest > 0.0);
        // Hive's formula gives Hive's last digits, so it serves unless it cancels too many of them.
        let plain = square(sums.plain.1, sums.plain.0).filter(|rest| *rest > sums.plain.1 * 1e-4);
        Some(Self {
            count,
            mean_x: sums.origin.0 + sums.x / count,
            mean_y: sums.origin.1 + sums.y / count,
            xx: square(sums.xx, sums.x).unwrap_or(0.0),
            yy: plain.or(square(sums.yy, sums.y)).unwrap_or(0.0),
            xy: sums.xy - sums.x * sums.y / count,
        })
    }

    fn freedom(&self) -> Option<f64> {
        (self.count > 1.0).then_some(self.count - 1.0)
    }

    fn slope(&self) -> Option<f64> {
        (self.xx != 0.0).then(|| self.xy / self.xx)
    }
}

struct Statistic(fn(&Moments) -> Option<f64>);

fn moments(c: Call, usage: Usage, statistic: fn(&Moments) -> Option<f64>) -> Result<Aggregate> {
    c.fold(usage, HiveType::Double, Statistic(statistic))
}

impl Fold for Statistic {
    type State = Sums;

    fn update(&self, rows: Rows<Sums>) -> Computed<()> {
        let add = |sums: &mut Sums, (y, x): (f64, f64)| {
            if sums.count == 0.0 {
                sums.origin = (x, y);
            }
            sums.plain = (sums.plain.0 + y, sums.plain.1 + y * y);
            let (x, y) = (x - sums.origin.0, y - sums.origin.1);
            (sums.count, sums.x, sums.y) = (sums.count + 1.0, sums.x + x, sums.y + y);
            (sums.xx, sums.yy, sums.xy) = (sums.xx + x * x, sums.yy + y * y, sums.xy + x * y);
        };
        if rows.batch.columns.len() == 1 { rows.each(|sums, y| add(sums, (y, 0.0))) } else { rows.each(add) }
    }

    fn merge(&self, sums: &mut Sums, other: Sums) {
        if sums.count == 0.0 {
            *sums = other;
        } else if other.count > 0.0 {
            let (dx, dy) = (other.origin.0 - sums.origin.0, other.origin.1 - sums.origin.1);
            sums.xx += other.xx + dx * (2.0 * other.x + other.count * dx);
            sums.yy += other.yy + dy * (2.0 * other.y + other.count * dy);
            sums.xy += other.xy + dx * other.y + dy * other.x + other.count * dx * dy;
            sums.x += other.x + other.count * dx;
            sums.y += other.y + other.count * dy;
            sums.count += other.count;
            sums.plain = (sums.plain.0 + other.plain.0, sums.plain.1 + other.plain.1);
        }
    }

    fn finish(&self, states: &[Sums], ty: &DataType) -> Computed {
        Ok(collect(states.len(), ty, |group| self.0(&Moments::of(&states[group])?)))
    }
}
