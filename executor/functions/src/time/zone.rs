//! Time zones, by the names that Java knows.

use std::fmt;

use chrono::{DateTime, Offset, TimeZone as _};
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use super::{Civil, DAY, days_of, join, split};

/// A time zone. The default is UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TimeZone(Rules);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Rules {
    Named(Tz),
    Fixed { prefix: &'static str, seconds: i32 },
}

/// Java's three-letter names that the time zone database lacks.
const SHORT_NAMES: &[(&str, Tz)] = &[
    ("ACT", Tz::Australia__Darwin),
    ("AET", Tz::Australia__Sydney),
    ("AGT", Tz::America__Argentina__Buenos_Aires),
    ("ART", Tz::Africa__Cairo),
    ("AST", Tz::America__Anchorage),
    ("BET", Tz::America__Sao_Paulo),
    ("BST", Tz::Asia__Dhaka),
    ("CAT", Tz::Africa__Harare),
    ("CNT", Tz::America__St_Johns),
    ("CST", Tz::America__Chicago),
    ("CTT", Tz::Asia__Shanghai),
    ("EAT", Tz::Africa__Addis_Ababa),
    ("ECT", Tz::Europe__Paris),
    ("IET", Tz::America__Indiana__Indianapolis),
    ("IST", Tz::Asia__Kolkata),
    ("JST", Tz::Asia__Tokyo),
    ("MIT", Tz::Pacific__Apia),
    ("NET", Tz::Asia__Yerevan),
    ("NST", Tz::Pacific__Auckland),
    ("PLT", Tz::Asia__Karachi),
    ("PNT", Tz::America__Phoenix),
    ("PRT", Tz::America__Puerto_Rico),
    ("PST", Tz::America__Los_Angeles),
    ("SST", Tz::Pacific__Guadalcanal),
    ("VST", Tz::Asia__Ho_Chi_Minh),
    ("Z", Tz::UTC),
];

/// The library's tables end with 2099, but Java applies a zone's last rules for ever. So a later instant is moved to a
/// year whose days fall on the same weekdays from March on.
fn within_tables(seconds: i64) -> i64 {
    const START_OF_2100: i64 = 4_102_444_800;
    let moved = || {
        let march = |year: i32| days_of(year.into(), 3, 1).map(i64::from);
        let own = march(Civil::of((seconds / DAY).try_into().ok()?).year)?;
        let alike = (2070..2099).filter_map(march).find(|other| (own - other) % 7 == 0)?;
        Some(seconds - (own - alike) * DAY)
    };
    if seconds < START_OF_2100 { seconds } else { moved().unwrap_or(seconds) }
}

impl Default for TimeZone {
    fn default() -> Self {
        Self(Rules::Named(Tz::UTC))
    }
}

impl TimeZone {
    /// The zone of this process.
    pub fn system() -> Self {
        let name = std::env::var("TZ").ok().or_else(|| iana_time_zone::get_timezone().ok());
        name.and_then(|name| Self::parse(name.trim_start_matches(':'))).unwrap_or_default()
    }

    /// `Asia/Shanghai`, `PST`, `GMT+8` or `-05:30`.
    pub fn parse(name: &str) -> Option<Self> {
        let named = name.parse().ok().or_else(|| Some(SHORT_NAMES.iter().find(|(short, _)| *short == name)?.1));
        if let Some(zone) = named {
            return Some(Self(Rules::Named(zone)));
        }
        let prefix = ["GMT", "UTC", ""].into_iter().find(|prefix| name.starts_with(prefix))?;
        let (sign, digits) = name[prefix.len()..].split_at_checked(1)?;
        let sign = [("+", 1), ("-", -1)].into_iter().find(|(known, _)| *known == sign)?.1;
        let parts: Vec<&str> = match digits.len() {
            3 | 4 if !digits.contains(':') => <[&str; 2]>::from(digits.split_at_checked(digits.len() - 2)?).into(),
            _ => digits.split(':').collect(),
        };
        let mut seconds = 0;
        for (index, part) in parts.iter().enumerate() {
            let (unit, limit) = [(3600, 24), (60, 60), (1, 60)].get(index)?;
            seconds += unit * i32::from(part.parse::<u8>().ok().filter(|value| value < limit)?);
        }
        Some(Self(Rules::Fixed { prefix, seconds: sign * seconds }))
    }

    /// The seconds that this zone is ahead of UTC at an instant.
    pub fn offset(&self, seconds: i64) -> i64 {
        match self.0 {
            Rules::Named(Tz::UTC) => 0,
            Rules::Named(zone) => DateTime::from_timestamp(within_tables(seconds), 0)
                .map_or(0, |at| zone.offset_from_utc_datetime(&at.naive_utc()).fix().local_minus_utc().into()),
            Rules::Fixed { seconds, .. } => seconds.into(),
        }
    }

    /// The zone's short name at an instant, such as `PDT`.
    pub(crate) fn abbreviation(&self, seconds: i64) -> Option<String> {
        let Rules::Named(zone) = self.0 else { return Some(self.to_string()) };
        Some(zone.offset_from_utc_datetime(&DateTime::from_timestamp(seconds, 0)?.naive_utc()).to_string())
    }

    /// What a clock in this zone shows at an instant. Both are nanoseconds since 1970.
    pub fn clock_of(&self, instant: i128) -> i128 {
        instant + join(self.offset(split(instant).0), 0)
    }

    /// When a clock in this zone shows `clock`. As in Java, a time that is skipped or repeated takes the offset from
    /// before the change.
    pub fn instant_of(&self, clock: i128) -> i128 {
        let seconds = split(clock).0;
        let (before, after) = (self.offset(seconds.saturating_sub(DAY)), self.offset(seconds.saturating_add(DAY)));
        let holds = |offset: i64| self.offset(seconds.saturating_sub(offset)) == offset;
        clock - join(if before == after || holds(before) || !holds(after) { before } else { after }, 0)
    }
}

impl fmt::Display for TimeZone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Rules::Named(zone) => f.write_str(zone.name()),
            Rules::Fixed { prefix, seconds } => {
                let (sign, size) = (if seconds < 0 { '-' } else { '+' }, seconds.abs());
                write!(f, "{prefix}{sign}{:02}:{:02}", size / 3600, size / 60 % 60)?;
                if size % 60 == 0 { Ok(()) } else { write!(f, ":{:02}", size % 60) }
            }
        }
    }
}

impl From<TimeZone> for String {
    fn from(zone: TimeZone) -> String {
        zone.to_string()
    }
}

impl TryFrom<String> for TimeZone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::parse(&name).ok_or_else(|| format!("there is no time zone {name}"))
    }
}
