//! `java.text.SimpleDateFormat`, in UTC and US English, which is how Hive 3.1 uses it.

use crate::kernel::Put;
use crate::text::{write_integer, write_padded};
use crate::time::{self, Civil, DAY, TimeZone};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const SUNDAY: i32 = 6;

enum Token {
    Byte(u8),
    /// A pattern letter, and how often it is repeated.
    Field(u8, usize),
}

pub struct DatePattern(Vec<Token>);

impl DatePattern {
    /// None if the pattern has an unknown letter or an open quote.
    pub fn new(pattern: &str) -> Option<Self> {
        let (mut tokens, mut is_quoted, mut rest) = (Vec::new(), false, pattern.bytes().peekable());
        while let Some(byte) = rest.next() {
            if byte == b'\'' && rest.next_if_eq(&b'\'').is_none() {
                is_quoted = !is_quoted;
            } else if is_quoted || !byte.is_ascii_alphabetic() {
                tokens.push(Token::Byte(byte));
            } else if b"GyYMLwWDdFEuaHkKhmsSzZX".contains(&byte) {
                tokens.push(Token::Field(byte, 1 + std::iter::from_fn(|| rest.next_if_eq(&byte)).count()));
            } else {
                return None;
            }
        }
        (!is_quoted).then_some(Self(tokens))
    }

    #[inline]
    pub fn write(&self, seconds: i64, nanos: i64, out: &mut Vec<u8>) -> Option<()> {
        let (days, clock) = (i32::try_from(seconds.div_euclid(DAY)).ok()?, seconds.rem_euclid(DAY) as u32);
        let (date, hour) = (Civil::of(days), clock / 3600);
        for token in &self.0 {
            let (letter, width) = match *token {
                Token::Byte(byte) => {
                    out.push(byte);
                    continue;
                }
                Token::Field(letter, width) => (letter, width),
            };
            let number = match letter {
                b'y' if width != 2 => date.year_of_era() as u32,
                b'M' | b'L' if width < 3 => date.month,
                b'd' => date.day,
                b'H' => hour,
                b'm' => clock / 60 % 60,
                b's' => clock % 60,
                b'S' => (nanos / 1_000_000) as u32,
                _ => {
                    write_rare(letter, width, days, hour, out)?;
                    continue;
                }
            };
            write_padded(number.into(), width, out);
        }
        Some(())
    }

    /// The seconds since 1970 that the start of `text` stands for. A field past its range carries over.
    pub fn parse(&self, text: &str, this_year: i32) -> Option<i64> {
        self.read(text.as_bytes(), this_year, false)?.0.seconds()
    }

    /// The nanoseconds since 1970 that all of `text` stands for, as Joda-Time reads a table's `timestamp.formats`: the
    /// date must exist, and `S` is a fraction, of which milliseconds are kept.
    pub fn parse_whole(&self, text: &[u8], this_year: i32) -> Option<i128> {
        let (mut fields, rest) = self.read(text, this_year, true)?;
        fields.is_week_year &= fields.week.is_some();
        let month = i64::from(Civil::of(time::days_of(fields.year, fields.month, fields.day)?).month);
        let exists = rest.is_empty() && month == fields.month && fields.hour_of_day.is_none_or(|hour| hour < 24);
        exists.then_some(time::join(fields.seconds()?, fields.millis.rem_euclid(1000) * 1_000_000))
    }

    fn read<'a>(&self, mut rest: &'a [u8], this_year: i32, fractions: bool) -> Option<(Fields, &'a [u8])> {
        let mut fields = Fields::new();
        for (index, token) in self.0.iter().enumerate() {
            match *token {
                Token::Byte(byte) => rest = rest.strip_prefix(&[byte])?,
                Token::Field(b'S', width) if fractions => {
                    let count = rest.iter().take(width).take_while(|byte| byte.is_ascii_digit()).count();
                    let digits = rest.split_off(..count).filter(|digits| !digits.is_empty())?;
                    let places = digits.iter().zip([100, 10, 1]);
                    fields.millis += places.map(|(digit, place)| i64::from(digit - b'0') * place).sum::<i64>();
                }
                Token::Field(letter, width) => {
                    while let [b' ' | b'\t', after @ ..] = rest {
                        rest = after;
                    }
                    // Only where two fields touch does the width say where the first ends.
                    let most = if matches!(self.0.get(index + 1), Some(Token::Field(..))) { width } else { 9 };
                    fields.read(letter, width, most.min(9), this_year, &mut rest)?;
                }
            }
        }
        Some((fields, rest))
    }
}

fn write_rare(letter: u8, width: usize, days: i32, hour: u32, out: &mut Vec<u8>) -> Option<()> {
    let date = Civil::of(days);
    let name = |name: &'static str| if width < 4 { &name[..3] } else { name };
    let year = |year: u64| (if width == 2 { year % 100 } else { year }) as i32;
    let number = match letter {
        b'G' => return out.put(if date.year > 0 { "AD" } else { "BC" }),
        b'M' | b'L' => return out.put(name(MONTHS[date.month as usize - 1])),
        b'E' => return out.put(name(WEEKDAYS[time::weekday(days) as usize])),
        b'a' => return out.put(if hour < 12 { "AM" } else { "PM" }),
        b'z' => return out.put(if width < 4 { "UTC" } else { "Coordinated Universal Time" }),
        b'Z' => return out.put("+0000"),
        b'X' => return out.put("Z"),
        b'y' => year(date.year_of_era()),
        b'Y' => year(time::week_of(days, SUNDAY, 1)?.0.unsigned_abs().into()),
        b'w' => time::week_of(days, SUNDAY, 1)?.1,
        b'W' => (date.day as i32 - 1 + (time::weekday(date.later(0, 1)?) + 1) % 7) / 7 + 1,
        b'D' => days - time::days_of(date.year.into(), 1, 0)?,
        b'F' => (date.day as i32 - 1) / 7 + 1,
        b'u' => time::weekday(days) + 1,
        b'k' => (hour as i32 + 23) % 24 + 1,
        b'K' => hour as i32 % 12,
        _ => (hour as i32 + 11) % 12 + 1,
    };
    match u64::try_from(number) {
        Ok(number) => write_padded(number, width, out),
        Err(_) => write_integer(number, out),
    }
    Some(())
}

#[derive(Default)]
struct Fields {
    year: i64,
    month: i64,
    day: i64,
    is_week_year: bool,
    is_before_era: bool,
    week: Option<i64>,
    weekday: Option<i64>,
    has_day: bool,
    hour_of_day: Option<i64>,
    hour_of_half: i64,
    millis: i64,
    zone: TimeZone,
}

/// The place of the name that `rest` starts with, in full or by three letters.
fn read_name(names: &[&str], rest: &mut &[u8]) -> Option<i64> {
    let forms =
        names.iter().enumerate().flat_map(|(index, name)| [(index, *name), (index, &name[..name.len().min(3)])]);
    let starts = |name: &str| rest.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name.as_bytes()));
    let (index, name) = forms.into_iter().find(|(_, name)| starts(name))?;
    *rest = &rest[name.len()..];
    Some(index as i64)
}

impl Fields {
    fn new() -> Self {
        Self { year: 1970, month: 1, day: 1, ..Self::default() }
    }

    #[inline]
    fn read(&mut self, letter: u8, width: usize, most: usize, this_year: i32, rest: &mut &[u8]) -> Option<()> {
        match letter {
            b'G' => self.is_before_era = read_name(&["AD", "BC"], rest)? == 1,
            b'M' | b'L' if width > 2 => self.month = read_name(&MONTHS, rest)? + 1,
            b'E' => self.weekday = Some(read_name(&WEEKDAYS, rest)?),
            b'a' => self.hour_of_half += 12 * read_name(&["AM", "PM"], rest)?,
            b'z' | b'Z' | b'X' => {
                let length =
                    rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-:".contains(byte)).count();
                self.zone = TimeZone::parse(str::from_utf8(rest.split_off(..length)?).ok()?)?;
            }
            _ => {
                let sign = usize::from(rest.first() == Some(&b'-'));
                let digits = rest[sign..].iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
                let number: i64 = crate::text::lazy_integer(rest.split_off(..sign + digits)?)?;
                match letter {
                    b'y' | b'Y' => {
                        // Two digits mean a year in the century that started 80 years ago.
                        let first = i64::from(this_year) - 80;
                        self.year =
                            if width <= 2 && digits == 2 { first + (number - first).rem_euclid(100) } else { number };
                        self.is_week_year = letter == b'Y';
                    }
                    b'M' | b'L' => self.month = number,
                    b'd' => (self.day, self.has_day) = (number, true),
                    b'D' => (self.month, self.day, self.has_day) = (1, number, true),
                    b'w' => self.week = Some(number),
                    b'u' => self.weekday = Some(number - 1),
                    b'H' => self.hour_of_day = Some(number),
                    b'k' => self.hour_of_day = Some(if number == 24 { 0 } else { number }),
                    b'K' => self.hour_of_half += number,
                    b'h' => self.hour_of_half += if number == 12 { 0 } else { number },
                    b'm' => self.millis += number * 60_000,
                    b's' => self.millis += number * 1000,
                    b'S' => self.millis += number,
                    _ => {}
                }
            }
        }
        Some(())
    }

    fn seconds(&self) -> Option<i64> {
        let year = if self.is_before_era { 1 - self.year } else { self.year };
        // A week year, as in the common slip `YYYY-MM-dd`, makes Java ignore the month and the day.
        let days = if self.is_week_year || self.week.is_some() && !self.has_day {
            let new_year = time::days_of(year, 1, 1)?;
            let sunday = i64::from(new_year) - i64::from(time::weekday(new_year) + 1) % 7;
            sunday + 7 * (self.week.unwrap_or(1) - 1) + self.weekday.map_or(0, |weekday| (weekday + 1).rem_euclid(7))
        } else {
            time::days_of(year, self.month, self.day)?.into()
        };
        let clock = days * DAY + self.hour_of_day.unwrap_or(self.hour_of_half) * 3600 + self.millis.div_euclid(1000);
        Some(if self.zone == TimeZone::default() {
            clock
        } else {
            time::split(self.zone.instant_of(time::join(clock, 0))).0
        })
    }
}
