//! Dates, timestamps and intervals as Hive 3.1 reads and writes them.
//!
//! Hive is lenient here: a field past its range carries over, so that `2014-01-34` is the third of February.

use super::{trim, trim_fraction, write_integer, write_padded};
use crate::time::{self, Civil, DAY, TimeZone};

/// The unread rest of a text.
struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    #[inline]
    fn skip(&mut self, byte: u8) -> Option<()> {
        self.0 = self.0.strip_prefix(&[byte])?;
        Some(())
    }

    #[inline]
    fn sign(&mut self) -> i64 {
        if self.skip(b'-').is_some() {
            return -1;
        }
        self.skip(b'+');
        1
    }

    /// From one to `most` digits.
    #[inline]
    fn number(&mut self, most: usize) -> Option<i64> {
        let (mut value, mut length) = (0, 0);
        while length < most
            && let Some(digit @ b'0'..=b'9') = self.0.get(length)
        {
            (value, length) = (value * 10 + i64::from(digit - b'0'), length + 1);
        }
        self.0 = &self.0[length..];
        (length > 0).then_some(value)
    }

    #[inline]
    fn after(&mut self, separator: u8) -> Option<i64> {
        self.skip(separator)?;
        self.number(2)
    }

    #[inline]
    fn date(&mut self) -> Option<i32> {
        if let [y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1, rest @ ..] = self.0 {
            let digits = [y0, y1, y2, y3, m0, m1, d0, d1].map(|byte| byte.wrapping_sub(b'0'));
            if digits.iter().all(|digit| *digit < 10) {
                self.0 = rest;
                let pair = |at: usize| i64::from(digits[at] * 10 + digits[at + 1]);
                return time::days_of(pair(0) * 100 + pair(2), pair(4), pair(6));
            }
        }
        time::days_of(self.sign() * self.number(7)?, self.after(b'-')?, self.after(b'-')?)
    }

    /// The nanoseconds of an optional `.123`. Digits past the ninth are dropped.
    #[inline]
    fn fraction(&mut self) -> Option<i64> {
        if self.skip(b'.').is_none() {
            return Some(0);
        }
        let before = self.0.len();
        let nanos = self.number(9)? * 10i64.pow(9 - (before - self.0.len()) as u32);
        while self.number(9).is_some() {}
        Some(nanos)
    }

    /// A date with an optional time, in nanoseconds. Only ISO's form, with a `T`, may leave out the seconds.
    #[inline]
    fn timestamp(&mut self) -> Option<i128> {
        let midnight = i64::from(self.date()?) * DAY;
        let [separator @ (b' ' | b'T'), b'0'..=b'9', ..] = *self.0 else { return Some(time::join(midnight, 0)) };
        let minutes = self.after(separator)? * 60 + self.after(b':')?;
        let seconds = self.after(b':').or((separator == b'T').then_some(0))?;
        Some(time::join(midnight + minutes * 60 + seconds, self.fraction()?))
    }

    /// The zone that the rest names, if there is any rest.
    fn zone(&self) -> Option<Option<TimeZone>> {
        match trim(self.0) {
            b"" => Some(None),
            name => TimeZone::parse(str::from_utf8(name).ok()?).map(Some),
        }
    }
}

/// Days since 1970. A time after the date is ignored. Serves CAST and files alike.
#[inline]
pub fn lazy_date(text: &[u8]) -> Option<i32> {
    let mut cursor = Cursor(trim(text));
    cursor.date().filter(|_| matches!(cursor.0, [] | [b' ' | b'T', ..]))
}

/// Nanoseconds since 1970.
#[inline]
pub fn lazy_timestamp(text: &[u8]) -> Option<i128> {
    let mut cursor = Cursor(trim(text));
    cursor.timestamp().filter(|_| cursor.0.is_empty())
}

/// Nanoseconds since 1970. A zone after the time is ignored.
#[inline]
pub fn parse_timestamp(text: &[u8]) -> Option<i128> {
    let mut cursor = Cursor(trim(text));
    cursor.timestamp().filter(|_| cursor.0.is_empty() || cursor.zone().is_some())
}

/// The instant, in nanoseconds since 1970, of a time in the zone that the text names, or else in `zone`.
pub fn parse_timestamp_local(text: &[u8], zone: &TimeZone) -> Option<i128> {
    let mut cursor = Cursor(trim(text));
    let clock = cursor.timestamp()?;
    Some(cursor.zone()?.unwrap_or(*zone).instant_of(clock))
}

/// The months of `1-2`.
pub fn parse_year_month(text: &[u8]) -> Option<i32> {
    let mut cursor = Cursor(trim(text));
    let (sign, years, months) = (cursor.sign(), cursor.number(10)?, cursor.after(b'-')?);
    i32::try_from(sign * (years * 12 + months)).ok().filter(|_| months < 12 && cursor.0.is_empty())
}

/// The nanoseconds of `1 02:03:04.5`.
pub fn parse_day_time(text: &[u8]) -> Option<i128> {
    let mut cursor = Cursor(trim(text));
    let (sign, days) = (cursor.sign(), cursor.number(10)?);
    let (hours, minutes, seconds) = (cursor.after(b' ')?, cursor.after(b':')?, cursor.after(b':')?);
    let nanos = time::join(days * DAY + hours * 3600 + minutes * 60 + seconds, cursor.fraction()?);
    (hours < 24 && minutes < 60 && seconds < 60 && cursor.0.is_empty()).then_some(i128::from(sign) * nanos)
}

#[inline]
pub fn write_date(days: i32, out: &mut Vec<u8>) {
    let date = Civil::of(days);
    let year = date.year_of_era();
    if year > 9999 {
        out.push(b'+');
    }
    write_padded(year / 100, 2, out);
    let [y, m, d] = [(year % 100) as u32, date.month, date.day].map(two_digits);
    out.extend_from_slice(&[y[0], y[1], b'-', m[0], m[1], b'-', d[0], d[1]]);
}

#[inline]
fn two_digits(value: u32) -> [u8; 2] {
    [b'0' + (value / 10) as u8, b'0' + (value % 10) as u8]
}

#[inline]
fn write_clock(seconds: u32, out: &mut Vec<u8>) {
    let [h, m, s] = [seconds / 3600, seconds / 60 % 60, seconds % 60].map(two_digits);
    out.extend_from_slice(&[b' ', h[0], h[1], b':', m[0], m[1], b':', s[0], s[1]]);
}

#[inline]
pub fn write_timestamp(nanos: i128, out: &mut Vec<u8>) {
    let (seconds, fraction) = time::split(nanos);
    write_date(seconds.div_euclid(DAY) as i32, out);
    write_clock(seconds.rem_euclid(DAY) as u32, out);
    if fraction > 0 {
        out.push(b'.');
        write_padded(fraction as u64, 9, out);
        trim_fraction(out);
    }
}

pub fn write_timestamp_local(nanos: i128, zone: &TimeZone, out: &mut Vec<u8>) {
    write_timestamp(zone.clock_of(nanos), out);
    out.extend_from_slice(if time::split(nanos).1 == 0 { b".0 " } else { b" " });
    out.extend_from_slice(zone.to_string().as_bytes());
}

pub fn write_year_month(months: i32, out: &mut Vec<u8>) {
    out.extend_from_slice(if months < 0 { b"-" } else { b"" });
    write_integer(months.unsigned_abs() / 12, out);
    out.push(b'-');
    write_integer(months.unsigned_abs() % 12, out);
}

pub fn write_day_time(nanos: i128, out: &mut Vec<u8>) {
    out.extend_from_slice(if nanos < 0 { b"-" } else { b"" });
    let (seconds, fraction) = time::split(nanos.saturating_abs());
    write_integer(seconds / DAY, out);
    write_clock(seconds.rem_euclid(DAY) as u32, out);
    out.push(b'.');
    write_padded(fraction as u64, 9, out);
}
