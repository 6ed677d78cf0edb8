//! The proleptic Gregorian calendar, over days and nanoseconds since 1970.

mod zone;

pub use zone::TimeZone;

/// Nanoseconds in a second.
pub const NANOS: i64 = 1_000_000_000;
/// Seconds in a day.
pub const DAY: i64 = 86_400;

/// Whole seconds, rounded down, and the nanoseconds after them.
#[inline]
pub fn split(nanos: i128) -> (i64, i64) {
    match i64::try_from(nanos) {
        Ok(nanos) => (nanos.div_euclid(NANOS), nanos.rem_euclid(NANOS)),
        Err(_) => (nanos.div_euclid(NANOS.into()) as i64, nanos.rem_euclid(NANOS.into()) as i64),
    }
}

#[inline]
pub fn join(seconds: i64, nanos: i64) -> i128 {
    i128::from(seconds) * i128::from(NANOS) + i128::from(nanos)
}

#[inline]
pub fn midnight(days: i32) -> i128 {
    join(i64::from(days) * DAY, 0)
}

/// The day of a timestamp.
#[inline]
pub fn day_of(nanos: i128) -> Option<i32> {
    split(nanos).0.div_euclid(DAY).try_into().ok()
}

/// None for a time so far off that its day cannot be held.
#[inline]
pub fn in_range(nanos: i128) -> Option<i128> {
    (midnight(i32::MIN)..midnight(i32::MAX)).contains(&nanos).then_some(nanos)
}

/// Monday is 0.
#[inline]
pub fn weekday(days: i32) -> i32 {
    (i64::from(days) + 3).rem_euclid(7) as i32
}

/// Days from 0000-03-01, where a cycle of 400 years starts, to 1970-01-01.
const EPOCH: i64 = 719_468;
const CYCLE: i64 = 146_097;

/// The days since 1970 of a date. A month or a day out of range carries over.
#[inline]
pub fn days_of(year: i64, month: i64, day: i64) -> Option<i32> {
    let (year, month) = (year + (month - 3).div_euclid(12), (month - 3).rem_euclid(12));
    let leap_days = (year >> 2) - year.div_euclid(100) + year.div_euclid(400);
    (year * 365 + leap_days + (153 * month + 2) / 5 + day - 1 - EPOCH).try_into().ok()
}

/// A date by its parts.
#[derive(Clone, Copy)]
pub struct Civil {
    pub year: i32,
    pub month: u32,
    pub day: u32,
}

impl Civil {
    #[inline]
    pub fn of(days: i32) -> Self {
        let days = i64::from(days) + EPOCH;
        let in_cycle = days.rem_euclid(CYCLE) as u32;
        let year = (in_cycle - in_cycle / 1460 + in_cycle / 36_524 - in_cycle / 146_096) / 365;
        let since_march = in_cycle - (365 * year + year / 4 - year / 100);
        let month = (5 * since_march + 2) / 153;
        Self {
            year: (days.div_euclid(CYCLE) * 400) as i32 + (year + month / 10) as i32,
            month: (month + 2) % 12 + 1,
            day: since_march - (153 * month + 2) / 5 + 1,
        }
    }

    /// The year as Java prints it: the year 0 is 1 BC.
    #[inline]
    pub fn year_of_era(self) -> u64 {
        (if self.year > 0 { self.year } else { 1 - self.year }) as u64
    }

    /// The given day of the month that is `months` later. Day 0 is the last of the month before.
    #[inline]
    pub fn later(self, months: i64, day: i64) -> Option<i32> {
        days_of(self.year.into(), i64::from(self.month) + months, day)
    }

    /// The same day `months` later, or that month's last if it is shorter.
    pub fn add_months(self, months: i64) -> Option<i32> {
        Some(self.later(months, self.day.into())?.min(self.later(months + 1, 0)?))
    }

    pub fn is_last_of_month(self) -> bool {
        self.later(0, self.day.into()) == self.later(1, 0)
    }
}

/// The year and number of the week that holds `days`, where the weekday `first` starts a week and a year's first week
/// is the one that holds January's day `anchor`: Monday and 4 for ISO, Sunday and 1 for the US.
pub fn week_of(days: i32, first: i32, anchor: i32) -> Option<(i32, i32)> {
    let deciding_day = days.checked_add(7 - anchor - (weekday(days) - first).rem_euclid(7))?;
    let year = Civil::of(deciding_day).year;
    Some((year, (deciding_day - days_of(year.into(), 1, 1)?) / 7 + 1))
}
