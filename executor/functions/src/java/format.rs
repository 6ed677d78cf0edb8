//! `java.util.Formatter` and `java.text.DecimalFormat`, in US English.

use bigdecimal::{BigDecimal, RoundingMode, Zero};
use skep_schemas::{Error, Result};

use super::{DatePattern, Object};
use crate::text::lazy_timestamp;
use crate::time::{self, TimeZone};

/// The greatest width or precision that a format may ask for.
const WIDEST: usize = 1 << 16;

/// The digits before and after the point of a size that is rounded to `places`.
fn parts(size: &BigDecimal, places: usize, mode: RoundingMode) -> (String, String) {
    let digits = size.with_scale_round(places as i64, mode).as_bigint_and_exponent().0.magnitude().to_string();
    let mut whole = "0".repeat((places + 1).saturating_sub(digits.len())) + &digits;
    let fraction = whole.split_off(whole.len() - places);
    (whole, fraction)
}

fn grouped(digits: &str, size: usize) -> String {
    let groups = digits.as_bytes().rchunks(if size == 0 { usize::MAX } else { size }).rev();
    groups.map(String::from_utf8_lossy).collect::<Vec<_>>().join(",")
}

fn pointed((whole, fraction): (String, String)) -> String {
    if fraction.is_empty() { whole } else { format!("{whole}.{fraction}") }
}

/// The power of ten of the first digit, once the size is rounded to `digits` of them.
fn magnitude(size: &BigDecimal, digits: usize) -> i64 {
    let rounded = size.with_prec(digits as u64);
    if size.is_zero() { 0 } else { rounded.digits() as i64 - 1 - rounded.fractional_digit_count() }
}

fn shifted(size: &BigDecimal, places: i64) -> BigDecimal {
    let (digits, scale) = size.as_bigint_and_exponent();
    BigDecimal::new(digits, scale - places)
}

/// `%[index$][flags][width][.precision]conversion`.
struct Specifier<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    conversion: char,
}

fn take<'a>(rest: &mut &'a str, test: impl Fn(char) -> bool) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.find(|c| !test(c)).unwrap_or(rest.len()));
    taken
}

/// `String.format`.
pub fn printf(format: &str, args: &[Object], zone: &TimeZone) -> Result<String> {
    let refusal = |why: String| Error::invalid(format!("the format '{format}' {why}"));
    let (mut out, mut rest, mut next, mut last) = (String::new(), format, 0, 0);
    while let Some((before, after)) = rest.split_once('%') {
        out += before;
        let indexed = after
            .split_once('$')
            .and_then(|(index, after)| Some((index.parse::<usize>().ok()?.checked_sub(1)?, after)));
        rest = indexed.map_or(after, |(_, after)| after);
        let flags = take(&mut rest, |c| "-#+ 0,(<".contains(c));
        let number = |rest: &mut &str| take(rest, |c| c.is_ascii_digit()).parse::<usize>().ok();
        let width = number(&mut rest).unwrap_or(0);
        let precision = take(&mut rest, |c| c == '.').len().checked_sub(1).and_then(|_| number(&mut rest));
        let conversion = rest.chars().next().ok_or_else(|| refusal("ends in the middle of a %".to_owned()))?;
        rest = &rest[conversion.len_utf8()..];
        if width.max(precision.unwrap_or(0)) > WIDEST {
            return Err(refusal(format!("asks for more than {WIDEST} characters")));
        }
        let specifier = Specifier { flags, width, precision, conversion };
        let text = match conversion {
            '%' => "%".to_owned(),
            'n' => "\n".to_owned(),
            _ => {
                if !flags.contains('<') {
                    (last, next) = indexed.map_or((next, next + 1), |(index, _)| (index, next));
                }
                let arg = args.get(last).ok_or_else(|| refusal("needs more arguments".to_owned()))?;
                let field = matches!(conversion, 't' | 'T').then(|| rest.split_at_checked(1)).flatten();
                rest = field.map_or(rest, |(_, after)| after);
                let field = field.map_or("", |(field, _)| field);
                if field.is_empty() { specifier.convert(arg) } else { time_field(field, arg, zone) }
                    .ok_or_else(|| refusal(format!("cannot write {} by %{conversion}{field}", arg.text())))?
            }
        };
        let text = if conversion.is_ascii_uppercase() { text.to_uppercase() } else { text };
        let fill = " ".repeat(width.saturating_sub(text.chars().count()));
        out.extend(if flags.contains('-') { [text, fill] } else { [fill, text] });
    }
    Ok(out + rest)
}

impl Specifier<'_> {
    fn convert(&self, arg: &Object) -> Option<String> {
        let cut = |text: String| text.chars().take(self.precision.unwrap_or(usize::MAX)).collect();
        let group = |digits: &str| grouped(digits, if self.flags.contains(',') { 3 } else { 0 });
        let prefix = |prefix| if self.flags.contains('#') { prefix } else { "" };
        Some(match (self.conversion.to_ascii_lowercase(), arg) {
            ('b', _) => cut((!matches!(arg, Object::Null | Object::Boolean(false))).to_string()),
            ('s', Object::Bytes(bytes)) => {
                cut(bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" "))
            }
            ('s', _) | ('h' | 'c' | 'd' | 'o' | 'x' | 'e' | 'f' | 'g' | 'a', Object::Null) => cut(arg.text()),
            ('h', _) => cut(format!("{:x}", arg.hash_code()?)),
            ('c', Object::Integer(code, _)) => char::from_u32((*code).try_into().ok()?)?.into(),
            ('d', Object::Integer(value, _)) => self.signed(*value < 0, &group(&value.unsigned_abs().to_string())),
            ('o', Object::Integer(value, bits)) => {
                self.filled(prefix("0"), &format!("{:o}", *value as u64 & u64::MAX >> (64 - bits)), "")
            }
            ('x', Object::Integer(value, bits)) => {
                self.filled(prefix("0x"), &format!("{:x}", *value as u64 & u64::MAX >> (64 - bits)), "")
            }
            (conversion @ ('e' | 'f' | 'g' | 'a'), Object::Float(_) | Object::Double(_) | Object::Decimal(..)) => {
                let (value, places) = (arg.double()?, self.precision.unwrap_or(6));
                let Some(size) = arg.digits().map(|digits| digits.abs()) else { return Some(arg.text()) };
                let plain = |places| {
                    let (whole, fraction) = parts(&size, places, RoundingMode::HalfUp);
                    pointed((group(&whole), fraction))
                };
                let scientific = |places| {
                    let exponent = magnitude(&size, places + 1);
                    format!(
                        "{}e{exponent:+03}",
                        pointed(parts(&shifted(&size, -exponent), places, RoundingMode::HalfUp))
                    )
                };
                let text = match (conversion, magnitude(&size, places.max(1))) {
                    ('f', _) => plain(places),
                    ('e', _) => scientific(places),
                    ('a', _) => hexadecimal(value.abs()),
                    (_, exponent) if (-4..places.max(1) as i64).contains(&exponent) => {
                        plain((places.max(1) as i64 - 1 - exponent) as usize)
                    }
                    _ => scientific(places.max(1) - 1),
                };
                self.signed(value.is_sign_negative(), &text)
            }
            _ => return None,
        })
    }

    fn signed(&self, is_negative: bool, digits: &str) -> String {
        match is_negative {
            true if self.flags.contains('(') => self.filled("(", digits, ")"),
            true => self.filled("-", digits, ""),
            false => {
                self.filled(["+", " "].into_iter().find(|sign| self.flags.contains(sign)).unwrap_or(""), digits, "")
            }
        }
    }

    fn filled(&self, before: &str, digits: &str, after: &str) -> String {
        let zeros = if self.flags.contains('0') {
            self.width.saturating_sub(before.len() + digits.len() + after.len())
        } else {
            0
        };
        [before, &"0".repeat(zeros), digits, after].concat()
    }
}

/// What `%t` and a letter write of a time, or of a BIGINT of milliseconds since 1970.
fn time_field(letter: &str, arg: &Object, zone: &TimeZone) -> Option<String> {
    const PATTERNS: &str = "H=HH;I=hh;k=H;l=h;M=mm;S=ss;L=SSS;B=MMMM;b=MMM;h=MMM;A=EEEE;a=EEE;Y=yyyy;y=yy;j=DDD;m=MM;\
        d=dd;e=d;R=HH:mm;T=HH:mm:ss;r=hh:mm:ss a;D=MM/dd/yy;F=yyyy-MM-dd";
    let instant = match arg {
        Object::Null => return Some(arg.text()),
        Object::Integer(millis, 64) => time::in_range(i128::from(*millis) * 1_000_000)?,
        Object::Text(text) => zone.instant_of(lazy_timestamp(text.as_bytes())?),
        _ => return None,
    };
    let (seconds, nanos) = time::split(instant);
    let offset = zone.offset(seconds);
    let by = |pattern: &str| {
        let mut out = Vec::new();
        DatePattern::new(pattern)?.write(seconds + offset, nanos, &mut out)?;
        String::from_utf8(out).ok()
    };
    Some(match letter {
        "N" => format!("{nanos:09}"),
        "s" => seconds.to_string(),
        "Q" => instant.div_euclid(1_000_000).to_string(),
        "p" => by("a")?.to_lowercase(),
        "C" => format!("{:02}", by("y")?.parse::<u32>().ok()? / 100),
        "z" => format!("{:+05}", offset / 3600 * 100 + offset / 60 % 60),
        "Z" => zone.abbreviation(seconds)?,
        "c" => format!("{} {} {}", by("EEE MMM dd HH:mm:ss")?, zone.abbreviation(seconds)?, by("yyyy")?),
        _ => by(PATTERNS.split(';').find_map(|entry| entry.strip_prefix(letter)?.strip_prefix('='))?)?,
    })
}

fn hexadecimal(size: f64) -> String {
    let (exponent, fraction) = ((size.to_bits() >> 52) as i64, format!("{:013x}", size.to_bits() & ((1 << 52) - 1)));
    let fraction = &fraction[..fraction.trim_end_matches('0').len().max(1)];
    format!("0x{}.{fraction}p{}", exponent.min(1), if size == 0.0 { 0 } else { exponent.max(1) - 1023 })
}

/// A pattern such as `#,##0.00`, with an optional second one after `;` for negative numbers.
pub struct DecimalPattern {
    positive: (String, String),
    negative: (String, String),
    least_whole: usize,
    least_places: usize,
    most_places: usize,
    group: usize,
    exponent_digits: usize,
    /// The power of ten of a percent or per mille sign.
    shift: i64,
}

impl DecimalPattern {
    /// Commas between thousands, and exactly so many decimals.
    pub fn with_places(places: usize) -> Self {
        let places = places.min(340);
        Self { least_places: places, most_places: places, ..Self::new("#,##0") }
    }

    pub fn new(pattern: &str) -> Self {
        let cut = |mut rest: &str| {
            let is_quoted = std::cell::Cell::new(false);
            let prefix = take(&mut rest, |c| {
                is_quoted.set(is_quoted.get() != (c == '\''));
                is_quoted.get() || !"#0,.".contains(c)
            });
            let number = take(&mut rest, |c| "#0,.E".contains(c));
            let unquoted =
                |affix: &str| affix.split("''").map(|part| part.replace('\'', "")).collect::<Vec<_>>().join("'");
            (number.to_owned(), (unquoted(prefix), unquoted(rest)))
        };
        let (first, second) = pattern.split_once(';').map_or((pattern, None), |(first, second)| (first, Some(second)));
        let (number, positive) = cut(first);
        let (mantissa, exponent) = number.split_once('E').unwrap_or((&number, ""));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        Self {
            negative: second.map_or_else(|| (format!("-{}", positive.0), positive.1.clone()), |second| cut(second).1),
            positive,
            // A pattern with no zero at all still writes one before the point.
            least_whole: whole.matches('0').count().max(usize::from(!mantissa.contains('0') && !whole.is_empty())),
            least_places: fraction.matches('0').count(),
            most_places: fraction.len(),
            group: whole.rsplit_once(',').map_or(0, |(_, last)| last.len()),
            exponent_digits: exponent.len(),
            shift: [('%', 2), ('‰', 3)]
                .into_iter()
                .find(|(sign, _)| first.contains(*sign))
                .map_or(0, |(_, shift)| shift),
        }
    }

    pub fn format(&self, number: &Object) -> Option<String> {
        let value = number.double().filter(|value| !value.is_nan());
        let Some(value) = value else { return number.double().map(|_| "\u{fffd}".to_owned()) };
        let (prefix, suffix) = if value.is_sign_negative() { &self.negative } else { &self.positive };
        let Some(mut digits) = number.digits() else { return Some(format!("{prefix}∞{suffix}")) };
        // A double that must lose digits is rounded by its exact binary value.
        if matches!(number, Object::Float(_) | Object::Double(_))
            && digits.fractional_digit_count() > self.most_places as i64 + self.shift
        {
            digits = BigDecimal::try_from(value).ok()?;
        }
        let (mut size, mut exponent) = (shifted(&digits.abs(), self.shift), String::new());
        if self.exponent_digits > 0 {
            let power =
                magnitude(&size, self.least_whole.max(1) + self.most_places) + 1 - self.least_whole.max(1) as i64;
            exponent =
                format!("E{}{:0>2$}", if power < 0 { "-" } else { "" }, power.abs(), self.exponent_digits.min(9));
            size = shifted(&size, -power);
        }
        let (whole, mut fraction) = parts(&size, self.most_places, RoundingMode::HalfEven);
        fraction.truncate(fraction.trim_end_matches('0').len().max(self.least_places));
        let whole = whole.trim_start_matches('0');
        let zeros = self.least_whole.max(usize::from(fraction.is_empty())).saturating_sub(whole.len());
        Some(format!(
            "{prefix}{}{exponent}{suffix}",
            pointed((grouped(&("0".repeat(zeros) + whole), self.group), fraction))
        ))
    }
}
