//! A column's statistics, for a group of rows, a stripe or the file.

use orc_rust::proto::{
    BinaryStatistics, BucketStatistics, ColumnStatistics, DateStatistics, DecimalStatistics, DoubleStatistics,
    IntegerStatistics, StringStatistics, TimestampStatistics,
};
use skep_functions::text::write_decimal_trimmed;
use skep_schemas::HiveType;
use skep_schemas::statistics::Bound;

use crate::statistics::ColumnSummary;

#[derive(Clone, Default)]
pub struct Tally {
    pub summary: ColumnSummary,
    pub values: u64,
    /// The true booleans, or the bytes of the strings.
    pub total: u64,
}

impl Tally {
    pub fn merge(&mut self, other: &Tally) {
        self.summary.merge(other.summary.clone());
        self.values += other.values;
        self.total += other.total;
    }

    /// Hive takes a column with no bounds for one of NULLs, so values that have none get the widest.
    pub fn statistics(&self, ty: &HiveType) -> ColumnStatistics {
        let (number_of_values, has_null) = (Some(self.values), Some(self.summary.nulls > 0));
        let mut all = ColumnStatistics { number_of_values, has_null, ..Default::default() };
        let (range, sum, any) = (self.summary.range(), Some(self.total as i64), self.values > 0);
        let (least, most) = match range {
            Some((Bound::Integer(least), Bound::Integer(most))) => (Some(*least), Some(*most)),
            _ => (None, None),
        };
        match ty {
            HiveType::Boolean => all.bucket_statistics = Some(BucketStatistics { count: vec![self.total] }),
            HiveType::Binary => all.binary_statistics = Some(BinaryStatistics { sum }),
            _ if ty.is_integer() => {
                let [minimum, maximum] = [least, most].map(|bound| Some(bound? as i64));
                all.int_statistics = Some(IntegerStatistics { minimum, maximum, sum: None });
            }
            HiveType::Date => {
                let [minimum, maximum] = [least, most].map(|bound| Some(bound? as i32));
                all.date_statistics = Some(DateStatistics { minimum, maximum });
            }
            HiveType::Decimal(_, scale) => {
                let [minimum, maximum] = [least, most].map(|bound| {
                    let mut text = Vec::new();
                    write_decimal_trimmed(bound?, *scale, &mut text);
                    String::from_utf8(text).ok()
                });
                all.decimal_statistics = Some(DecimalStatistics { minimum, maximum, sum: None });
            }
            HiveType::Timestamp | HiveType::TimestampLocal => {
                let millis = |nanos: Option<i128>| Some(nanos?.div_euclid(1_000_000) as i64);
                let (minimum_utc, maximum_utc) = (millis(least), millis(most.map(|most| most + 999_999)));
                all.timestamp_statistics = Some(TimestampStatistics { minimum_utc, maximum_utc, ..Default::default() });
            }
            HiveType::Float | HiveType::Double => {
                let (least, most, sum) = match range {
                    Some((Bound::Float(least), Bound::Float(most))) => (*least, *most, None),
                    _ => (f64::NEG_INFINITY, f64::NAN, any.then_some(f64::NAN)),
                };
                let (minimum, maximum) = (any.then_some(least), any.then_some(most));
                all.double_statistics = Some(DoubleStatistics { minimum, maximum, sum });
            }
            _ if ty.is_text() => {
                let (least, most) = match range {
                    Some((Bound::Text(least), Bound::Text(most))) => (least.clone(), most.clone()),
                    _ => (String::new(), char::MAX.to_string().repeat(64)),
                };
                let (minimum, maximum) = (any.then_some(least), any.then_some(most));
                all.string_statistics = Some(StringStatistics { minimum, maximum, sum, ..Default::default() });
            }
            _ => {}
        }
        all
    }
}
