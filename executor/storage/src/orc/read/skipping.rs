//! Which stripes and groups of rows cannot hold what a filter wants.

use orc_rust::proto::ColumnStatistics;
use skep_functions::text::parse_decimal;
use skep_functions::time::{DAY, NANOS, join};
use skep_schemas::HiveType;
use skep_schemas::statistics::Bound;

use super::tail::Tail;
use super::times::GREGORIAN_START;
use crate::ColumnRange;
use crate::orc::types::Node;

/// The first version of the Java writer that merged the statistics of text, dates and decimals rightly, and the one
/// that got those of short decimals wrong.
const MERGES_RIGHTLY: u32 = 1;
const BREAKS_DECIMALS: u32 = 6;

pub struct Condition {
    pub column: u32,
    ty: HiveType,
    range: ColumnRange,
}

impl Condition {
    /// None unless the column's values reach the table as its statistics have them.
    pub fn new(tail: &Tail, node: &Node, wanted: &HiveType, range: &ColumnRange) -> Option<Self> {
        let is_trusted = match (&node.ty, tail.java_version) {
            (stored, _) if stored.is_integer() => wanted.is_integer(),
            (_, Some(..MERGES_RIGHTLY)) | (HiveType::Decimal(..=18, _), Some(BREAKS_DECIMALS)) => false,
            (stored, _) => stored == wanted,
        };
        is_trusted.then(|| Self { column: node.id, ty: node.ty.clone(), range: range.clone() })
    }

    pub fn may_hold(&self, statistics: Option<&ColumnStatistics>) -> bool {
        let Some(statistics) = statistics else { return true };
        statistics.number_of_values != Some(0)
            && self.bounds(statistics).is_none_or(|(least, most)| self.range.meets(Some(&least), Some(&most)))
    }

    fn bounds(&self, statistics: &ColumnStatistics) -> Option<(Bound, Bound)> {
        let (least, most): (i128, i128) = match self.ty {
            HiveType::TinyInt | HiveType::SmallInt | HiveType::Int | HiveType::BigInt => {
                let known = statistics.int_statistics.as_ref()?;
                (known.minimum?.into(), known.maximum?.into())
            }
            HiveType::Date => {
                let known = statistics.date_statistics.as_ref()?;
                (known.minimum.filter(|days| i64::from(*days) >= GREGORIAN_START)?.into(), known.maximum?.into())
            }
            HiveType::Decimal(precision, scale) => {
                let known = statistics.decimal_statistics.as_ref()?;
                let parse = |text: &Option<String>| parse_decimal(text.as_ref()?.as_bytes(), precision, scale);
                (parse(&known.minimum)?, parse(&known.maximum)?)
            }
            // Writers disagree on the zone of these, so they get a day's room.
            HiveType::Timestamp => {
                let known = statistics.timestamp_statistics.as_ref()?;
                let nanos = |millis: Option<i64>| Some(i128::from(millis?) * i128::from(NANOS / 1000));
                let least = nanos(known.minimum_utc).filter(|least| *least >= join(GREGORIAN_START * DAY, 0))?;
                (least - join(DAY, 0), nanos(known.maximum_utc)? + join(DAY, 0))
            }
            HiveType::String | HiveType::Varchar(_) => {
                let known = statistics.string_statistics.as_ref()?;
                // Java has replaced bytes that are not UTF-8, after it ordered them.
                let text = |text: &Option<String>| text.clone().filter(|text| !text.contains('\u{FFFD}'));
                return Some((Bound::Text(text(&known.minimum)?), Bound::Text(text(&known.maximum)?)));
            }
            _ => return None,
        };
        Some((Bound::Integer(least), Bound::Integer(most)))
    }
}
