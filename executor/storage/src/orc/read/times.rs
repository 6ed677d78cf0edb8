//! Dates and timestamps as their writer saw them.

use skep_functions::TimeZone;
use skep_functions::time::{DAY, days_of, join};
use skep_schemas::HiveType;

use crate::orc::EPOCH;

/// The first day of the Gregorian calendar, in 1582.
pub const GREGORIAN_START: i64 = -141_427;

const START_OF_1900: i64 = -2_208_988_800;

/// More seconds than any date has.
const FARTHEST: i64 = 1 << 47;

#[derive(Clone, Copy)]
pub struct Clock {
    /// None for UTC.
    zone: Option<TimeZone>,
    /// When 2015 began there.
    epoch: i64,
    /// Before 1900, Java gives a zone the standard offset that it has today.
    standard_offset: i64,
    /// Whether the file says that its early days are those of the Julian calendar.
    pub is_julian: bool,
}

impl Clock {
    pub fn new(zone: TimeZone, is_julian: bool) -> Self {
        let is_utc = ["UTC", "GMT", "Etc/UTC", "Etc/GMT"].contains(&zone.to_string().as_str());
        let standard_offset = zone.offset(EPOCH).min(zone.offset(EPOCH + 180 * DAY));
        Self { zone: (!is_utc).then_some(zone), epoch: EPOCH - zone.offset(EPOCH), standard_offset, is_julian }
    }

    pub fn for_type(&self, ty: &HiveType) -> Self {
        if *ty == HiveType::TimestampLocal { Self::new(TimeZone::default(), self.is_julian) } else { *self }
    }

    /// The day that has the same name in the proleptic Gregorian calendar.
    #[inline]
    pub fn day(&self, days: i64) -> i64 {
        if days >= GREGORIAN_START || !self.is_julian {
            return days;
        }
        // Years are counted from March, so that the leap day comes last.
        let since_year_0 = days.max(i32::MIN.into()) + 719_470;
        let year = (4 * since_year_0 + 3).div_euclid(1461);
        let since_march = since_year_0 - (1461 * year).div_euclid(4);
        days_of(year, 3, 1 + since_march).map_or(days, i64::from)
    }

    /// The lowest three bits of `nanos` say how many zeros were dropped from the rest.
    #[inline]
    pub fn time(&self, seconds: i64, nanos: i64) -> i128 {
        const SCALES: [i64; 8] = [1, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
        let nanos = i64::from((nanos >> 3) as i32) * SCALES[nanos as usize & 7];
        let mut seconds = seconds.clamp(-FARTHEST, FARTHEST) + self.epoch;
        // The writer rounded its milliseconds towards 1970.
        seconds -= i64::from(seconds < 0 && nanos >= 1_000_000);
        if let Some(zone) = &self.zone {
            seconds += if seconds < START_OF_1900 { self.standard_offset } else { zone.offset(seconds) };
        }
        if seconds < GREGORIAN_START * DAY {
            seconds = self.day(seconds.div_euclid(DAY)) * DAY + seconds.rem_euclid(DAY);
        }
        join(seconds, nanos)
    }
}
