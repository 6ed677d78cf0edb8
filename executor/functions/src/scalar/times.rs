//! Times of day, date patterns and zones. Hive 3.1 counts Unix time from a TIMESTAMP as if it were in UTC.

use skep_schemas::HiveType::*;
use skep_schemas::Result;

use super::Latest;
use crate::call::{Call, apply};
use crate::java::DatePattern;
use crate::registry::declare;
use crate::time::{self, Civil, DAY, NANOS};
use crate::{TimeZone, Typed, text};

declare! {
    /// The hour of a time, or the hours of an interval beyond its days.
    scalar "hour" ("primitive t") "hour('2024-03-15 08:30:05')" => "8", part::<3600, 24>;
    /// The minute of a time, or the minutes of an interval beyond its hours.
    scalar "minute" ("primitive t") "minute('2024-03-15 08:30:05')" => "30", part::<60, 60>;
    /// The second of a time, or the seconds of an interval beyond its minutes.
    scalar "second" ("primitive t") "second('2024-03-15 08:30:05')" => "5", part::<1, 60>;
    /// A time written by one of Java's date patterns.
    scalar "date_format" ("primitive t, text pattern") "date_format('2024-12-30', 'YYYY-ww, EEE d MMM')" => "2025-01, Mon 30 Dec",
        |c| as_moment(c, 0)?.kernel(String, |b| {
            let mut write = write_by_pattern();
            b.text(|(at, pattern), out| {
                let (seconds, nanos) = time::split(at);
                write(pattern, seconds, nanos, out)
            })
        });
    /// Seconds since 1970 written by one of Java's date patterns (default yyyy-MM-dd HH:mm:ss).
    scalar "from_unixtime" ("bigint seconds, string pattern?") "from_unixtime(1226446340)" => "2008-11-11 23:32:20", from_unixtime;
    /// The seconds since 1970 of a time, or of a text that fits a pattern (default yyyy-MM-dd HH:mm:ss), or of now.
    scalar "unix_timestamp" ("primitive t?, text pattern?") "unix_timestamp('20240315', 'yyyyMMdd')" => "1710460800",
        |c| if c.args.is_empty() { Ok(Typed::bigint(c.ctx.now_millis / 1000)) } else { unix_timestamp(c) };
    /// The seconds since 1970 of a time, or of a text that fits a pattern.
    scalar "to_unix_timestamp" ("primitive t, text pattern?") "to_unix_timestamp(date '1970-01-02')" => "86400", unix_timestamp;
    /// The milliseconds since 1970 of an instant.
    scalar "to_epoch_milli" ("primitive t") "to_epoch_milli(timestamp '1970-01-01 00:00:01.5')" => "1500", |mut c| {
        if *c.ty(0) != TimestampLocal {
            c.expect(0, "timestamp")?;
        }
        c.kernel(BigInt, |b| b.map(|at: i128| Some(at.div_euclid(1_000_000) as i64)))
    };
    /// What the clocks of a zone show when it is t in UTC. An unknown zone is UTC.
    scalar "from_utc_timestamp" ("primitive t, string zone")
        "from_utc_timestamp('2024-03-15 00:00:00', 'Asia/Shanghai')" => "2024-03-15 08:00:00", |c| shift(c, TimeZone::clock_of);
    /// What time it is in UTC when the clocks of a zone show t.
    scalar "to_utc_timestamp" ("primitive t, string zone")
        "to_utc_timestamp('2024-03-15 00:00:00', 'PST')" => "2024-03-15 07:00:00", |c| shift(c, TimeZone::instant_of);
    /// The start of the year.
    scalar "floor_year" ("primitive t") "floor_year('2024-03-15 08:30:05')" => "2024-01-01 00:00:00",
        |c| floor(c, |seconds| start_of_months(seconds, 12));
    /// The start of the quarter.
    scalar "floor_quarter" ("primitive t") "floor_quarter('2024-05-15 08:30:05')" => "2024-04-01 00:00:00",
        |c| floor(c, |seconds| start_of_months(seconds, 3));
    /// The start of the month.
    scalar "floor_month" ("primitive t") "floor_month('2024-03-15 08:30:05')" => "2024-03-01 00:00:00",
        |c| floor(c, |seconds| start_of_months(seconds, 1));
    /// The start of the week, on Monday.
    scalar "floor_week" ("primitive t") "floor_week('2024-03-15 08:30:05')" => "2024-03-11 00:00:00",
        |c| floor(c, |seconds| Some(seconds - (seconds + 3 * DAY).rem_euclid(7 * DAY)));
    /// The start of the day.
    scalar "floor_day" ("primitive t") "floor_day('2024-03-15 08:30:05')" => "2024-03-15 00:00:00",
        |c| floor(c, |seconds| Some(seconds - seconds.rem_euclid(DAY)));
    /// The start of the hour.
    scalar "floor_hour" ("primitive t") "floor_hour('2024-03-15 08:30:05')" => "2024-03-15 08:00:00",
        |c| floor(c, |seconds| Some(seconds - seconds.rem_euclid(3600)));
    /// The start of the minute.
    scalar "floor_minute" ("primitive t") "floor_minute('2024-03-15 08:30:05')" => "2024-03-15 08:30:00",
        |c| floor(c, |seconds| Some(seconds - seconds.rem_euclid(60)));
    /// The start of the second.
    scalar "floor_second" ("primitive t") "floor_second('2024-03-15 08:30:05.7')" => "2024-03-15 08:30:05", |c| floor(c, Some);
    /// A text as a timestamp, or failing that, the midnight of the date that it starts with.
    scalar "moment" ("text t"), |c| c.kernel(Timestamp, |b| {
        b.map(|t| text::parse_timestamp(t).or_else(|| text::lazy_date(t).map(time::midnight)))
    });
}

const DEFAULT_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

pub fn as_moment(mut c: Call, index: usize) -> Result<Call> {
    let ctx = c.ctx;
    if c.ty(index).is_text() {
        c.rewrite(index, |text| apply("moment", [text], ctx))?;
    }
    c.expect(index, "timestamp").map(|()| c)
}

/// Writes seconds and nanoseconds by a pattern; an invalid pattern gives NULL.
pub fn write_by_pattern<'a>() -> impl FnMut(&'a str, i64, i64, &mut Vec<u8>) -> Option<()> {
    let mut latest = Latest::new();
    move |pattern, seconds, nanos, out| latest.get(pattern, DatePattern::new).as_ref()?.write(seconds, nanos, out)
}

fn part<const UNIT: i64, const COUNT: i64>(mut c: Call) -> Result<Typed> {
    if *c.ty(0) == IntervalDayTime {
        return c.kernel(Int, |b| b.map(|nanos: i128| Some((nanos / i128::from(UNIT * NANOS)) as i64 % COUNT)));
    }
    c.expect(0, "timestamp")?;
    c.kernel(Int, |b| b.map(|at| Some(time::split(at).0.div_euclid(UNIT).rem_euclid(COUNT) as i32)))
}

fn from_unixtime(c: Call) -> Result<Typed> {
    let c = c.or_default(1, Typed::string(DEFAULT_PATTERN));
    if let Some(pattern) = c.constant_text(1).filter(|pattern| DatePattern::new(pattern).is_none()) {
        return Err(c.invalid(format!("cannot use '{pattern}', which is not one of Java's date patterns")));
    }
    let is_default = c.constant_text(1) == Some(DEFAULT_PATTERN);
    c.kernel(String, move |b| {
        let mut write = write_by_pattern();
        // In these years the default pattern is a timestamp's own form, which is quicker to write.
        let plain = 0..253_402_300_800;
        b.text(|(seconds, pattern): (i64, &str), out| match is_default && plain.contains(&seconds) {
            true => Some(time::join(seconds, 0)).map(|at| text::write_timestamp(at, out)),
            false => write(pattern, seconds, 0, out),
        })
    })
}

fn unix_timestamp(mut c: Call) -> Result<Typed> {
    if c.ty(0).is_text() {
        let this_year = Civil::of((c.ctx.now_millis / 1000 / DAY) as i32).year;
        return c.or_default(1, Typed::string(DEFAULT_PATTERN)).kernel(BigInt, move |b| {
            let mut latest = Latest::new();
            b.map(|(text, pattern)| latest.get(pattern, DatePattern::new).as_ref()?.parse(text, this_year))
        });
    }
    if *c.ty(0) != TimestampLocal {
        c.expect(0, "timestamp")?;
    }
    c.kernel(BigInt, |b| b.map(|at| Some(time::split(at).0)))
}

fn shift(mut c: Call, shift: fn(&TimeZone, i128) -> i128) -> Result<Typed> {
    c.cast(0, &Timestamp)?;
    c.kernel(Timestamp, move |b| {
        let mut latest = Latest::new();
        b.map(|(at, zone)| Some(shift(latest.get(zone, |name| TimeZone::parse(name).unwrap_or_default()), at)))
    })
}

fn start_of_months(seconds: i64, months: u32) -> Option<i64> {
    let date = Civil::of(seconds.div_euclid(DAY).try_into().ok()?);
    Some(i64::from(date.later(-i64::from((date.month - 1) % months), 1)?) * DAY)
}

fn floor(mut c: Call, floor: fn(i64) -> Option<i64>) -> Result<Typed> {
    let (ty, zone) =
        if *c.ty(0) == TimestampLocal { (TimestampLocal, c.ctx.zone) } else { (Timestamp, TimeZone::default()) };
    c.expect(0, "timestamp")?;
    c.kernel(ty, move |b| b.map(|clock| Some(zone.instant_of(time::join(floor(time::split(clock).0)?, 0)))))
}
