//! Days: their parts, and arithmetic on them. Several of these give STRING, not DATE, as in Hive.

use skep_schemas::HiveType::*;
use skep_schemas::Result;

use super::times::{as_moment, write_by_pattern};
use crate::Typed;
use crate::call::{Call, apply};
use crate::java::WEEKDAYS;
use crate::registry::declare;
use crate::text::write_date;
use crate::time::{self, Civil, DAY};
use crate::types::decimal::Rounding;

declare! {
    /// The day of a time.
    scalar "to_date" ("date d") "to_date('2024-03-15 08:30:00')" => "2024-03-15", |c| c.into_args().map(|[d]| d);
    /// The year of a day, or the years of an interval.
    scalar "year" ("primitive d") "year('2024-03-15')" => "2024", |c| match c.ty(0) {
        IntervalYearMonth => c.kernel(Int, |b| b.map(|months: i32| Some(months / 12))),
        _ => part(c, |days| Some(Civil::of(days).year)),
    };
    /// The quarter of the year, from 1.
    scalar "quarter" ("date d") "quarter('2024-04-01')" => "2", |c| part(c, |days| Some(Civil::of(days).month.div_ceil(3) as i32));
    /// The month of a day, from 1, or the months of an interval beyond its years.
    scalar "month" ("primitive d") "month('2024-03-15')" => "3", |c| match c.ty(0) {
        IntervalYearMonth => c.kernel(Int, |b| b.map(|months: i32| Some(months % 12))),
        _ => part(c, |days| Some(Civil::of(days).month as i32)),
    };
    /// The day of the month, or the days of an interval.
    scalar "day" | "dayofmonth" ("primitive d") "day('2024-03-15')" => "15", |c| match c.ty(0) {
        IntervalDayTime => c.kernel(Int, |b| b.map(|nanos: i128| Some((nanos / time::midnight(1)) as i32))),
        _ => part(c, |days| Some(Civil::of(days).day as i32)),
    };
    /// The day of the week, with Sunday as 1.
    scalar "dayofweek" ("date d") "dayofweek('2024-03-15')" => "6", |c| part(c, |days| Some((time::weekday(days) + 1) % 7 + 1));
    /// The ISO week of the year.
    scalar "weekofyear" ("date d") "weekofyear('1980-12-31')" => "1", |c| part(c, |days| Some(time::week_of(days, 0, 4)?.1));
    /// The day so many days later.
    scalar "date_add" ("date d, int days") "date_add('2024-02-28', 2)" => "2024-03-01",
        |c| c.kernel(Date, |b| b.combine(i32::wrapping_add));
    /// The day so many days earlier.
    scalar "date_sub" ("date d, int days") "date_sub('2024-03-01', 1)" => "2024-02-29",
        |c| c.kernel(Date, |b| b.combine(i32::wrapping_sub));
    /// The days from start to end.
    scalar "datediff" ("date end, date start") "datediff('2024-03-01', '2024-02-01')" => "29",
        |c| c.kernel(Int, |b| b.combine(i32::wrapping_sub));
    /// The day so many months later; the last of a month stays the last. A pattern formats the result.
    scalar "add_months" ("primitive d, int months, text pattern?") "add_months('2024-02-29', 1)" => "2024-03-31", add_months;
    /// The months from start to end, where a day is a 31st of a month.
    scalar "months_between" ("primitive end, primitive start") "months_between('1995-02-02', '1995-01-01')" => "1.03225806",
        |c| as_moment(as_moment(c, 0)?, 1)?.kernel(Double, |b| b.map(months_between));
    /// The last day of the month.
    scalar "last_day" ("date d") "last_day('2024-02-03')" => "2024-02-29",
        |c| c.kernel(String, |b| b.text(|days, out| Civil::of(days).later(1, 0).map(|last| write_date(last, out))));
    /// The first later day that falls on a weekday, which is named by two, three or all of its letters.
    scalar "next_day" ("date d, text weekday") "next_day('2024-03-15', 'MO')" => "2024-03-18",
        |c| c.kernel(String, |b| b.text(|row, out| next_day(row).map(|day| write_date(day, out))));
    /// The first day of the month (MONTH, MON, MM), quarter (QUARTER, Q) or year (YEAR, YYYY, YY) of a day; or a
    /// number cut to so many decimals.
    scalar "trunc" ("primitive d, primitive unit?") "trunc('2024-03-15', 'MM')" => "2024-03-01", trunc;
    /// The day or time that a calendar which is Julian before 1582 shows for the same instant.
    scalar "datetime_legacy_hybrid_calendar" ("primitive d")
        "datetime_legacy_hybrid_calendar(date '0601-03-07')" => "0601-03-04", |c| match c.ty(0) {
            Date => c.kernel(Date, |b| b.map(hybrid)),
            Timestamp => c.kernel(Timestamp, |b| b.map(|at| {
                let day = time::day_of(at)?;
                Some(at - time::midnight(day) + time::midnight(hybrid(day)?))
            })),
            _ => Err(c.wrong_type(0, "a date or a timestamp")),
        };
}

fn part(mut c: Call, part: impl Fn(i32) -> Option<i32> + Send + Sync + 'static) -> Result<Typed> {
    c.expect(0, "date")?;
    c.kernel(Int, move |b| b.map(&part))
}

fn months_later(days: i32, months: i32) -> Option<i32> {
    let date = Civil::of(days);
    if date.is_last_of_month() { date.later(i64::from(months) + 1, 0) } else { date.add_months(months.into()) }
}

fn add_months(mut c: Call) -> Result<Typed> {
    if c.args.len() == 2 {
        c.expect(0, "date")?;
        return c.kernel(String, |b| {
            b.text(|(days, months), out| months_later(days, months).map(|day| write_date(day, out)))
        });
    }
    as_moment(c, 0)?.kernel(String, |b| {
        let mut write = write_by_pattern();
        b.text(|(at, months, pattern): (i128, i32, &str), out| {
            let (seconds, nanos) = time::split(at);
            write(
                pattern,
                i64::from(months_later(time::day_of(at)?, months)?) * DAY + seconds.rem_euclid(DAY),
                nanos,
                out,
            )
        })
    })
}

fn months_between((end, start): (i128, i128)) -> Option<f64> {
    let (to, from) = (Civil::of(time::day_of(end)?), Civil::of(time::day_of(start)?));
    let months = f64::from(to.year - from.year) * 12.0 + f64::from(to.month) - f64::from(from.month);
    if to.day == from.day || to.is_last_of_month() && from.is_last_of_month() {
        return Some(months);
    }
    let in_month = |date: Civil, at| i64::from(date.day) * DAY + time::split(at).0.rem_euclid(DAY);
    let rest = (in_month(to, end) - in_month(from, start)) as f64 / (31 * DAY) as f64;
    Some(((months + rest) * 1e8).round() / 1e8)
}

fn next_day((days, name): (i32, &str)) -> Option<i32> {
    let is_named = |day: &&str| [&day[..2], &day[..3], day].iter().any(|form| form.eq_ignore_ascii_case(name));
    let wanted = WEEKDAYS.iter().position(is_named)? as i32;
    days.checked_add((wanted - time::weekday(days) + 6).rem_euclid(7) + 1)
}

fn trunc(mut c: Call) -> Result<Typed> {
    if c.ty(0).is_numeric() {
        if c.args.len() == 2 {
            c.expect(1, "integer")?;
        }
        return super::rounding::round(c, Rounding::TowardZero);
    }
    if c.args.len() < 2 {
        return apply("trunc", [c.args.swap_remove(0), Typed::int(0)], c.ctx);
    }
    c.expect(0, "date")?;
    c.expect(1, "text")?;
    c.kernel(String, |b| {
        b.text(|(days, unit): (i32, &str), out| {
            let date = Civil::of(days);
            let months = match unit {
                "MONTH" | "MON" | "MM" => 1,
                "QUARTER" | "Q" => 3,
                "YEAR" | "YYYY" | "YY" => 12,
                _ => return None,
            };
            date.later(-i64::from((date.month - 1) % months), 1).map(|first| write_date(first, out))
        })
    })
}

fn hybrid(days: i32) -> Option<i32> {
    if days >= time::days_of(1582, 10, 15)? {
        return Some(days);
    }
    // Days since the Julian calendar's 0000-03-01, which has a leap day every fourth year.
    let since = i64::from(days) + 719_470;
    let year = (4 * since + 3).div_euclid(1461);
    let in_year = since - (1461 * year).div_euclid(4);
    let month = (5 * in_year + 2) / 153;
    time::days_of(year, month + 3, in_year - (153 * month + 2) / 5 + 1)
}
