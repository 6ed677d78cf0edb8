//! Whether lines that have just been written are sure to read back as the rows that they were made from. Only then can
//! their statistics be taken from those rows: a value that holds a delimiter, say, becomes something else.

use memchr::{memchr, memchr_iter, memmem};
use skep_schemas::statistics::Bound;
use skep_schemas::{Column, HiveType};

use super::Text;
use super::serdes::Serde;
use crate::statistics::{ColumnSummary, Summary};

const NULL: &[u8] = b"\\N";
/// From the year 1 to the year 9999.
const DAYS: std::ops::Range<i128> = -719_162..2_932_897;
const DAY_NANOS: i128 = 86_400_000_000_000;

impl Text {
    /// What the table's definition says.
    pub(super) fn may_be_faithful(&self) -> bool {
        use HiveType::{BigInt, Boolean, Date, Decimal, Double, Float, Int, SmallInt, String, Timestamp, TinyInt};
        let dialect = &self.dialect;
        let is_plain = |Column { name, ty, .. }: &Column| {
            name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
                && matches!(
                    ty,
                    Boolean
                        | TinyInt
                        | SmallInt
                        | Int
                        | BigInt
                        | Float
                        | Double
                        | Decimal { .. }
                        | Date
                        | Timestamp
                        | String
                )
        };
        let has_plain_serde = match &self.serde {
            Serde::Delimited => {
                dialect.escape.is_none() && dialect.null == NULL && b"\x01\t,;|".contains(&dialect.separators[0])
            }
            Serde::Csv(quoting) => quoting.is_usual(),
            Serde::Json { .. } => !crate::classes::is_openx(&self.layout.serde),
            _ => false,
        };
        has_plain_serde
            && self.encoding.is_utf8()
            && self.row_end().is_none()
            && dialect.timestamp_formats.is_empty()
            && self.layout.columns().iter().all(is_plain)
    }

    /// What the lines say, and the summary of their rows.
    pub(super) fn is_faithful(&self, lines: &[u8], Summary { rows, columns }: &Summary) -> bool {
        let count = |byte: u8| memchr_iter(byte, lines).count() as u64;
        let (values, nulls) = (rows * columns.len() as u64, columns.iter().map(|column| column.nulls).sum::<u64>());
        let typed = || self.layout.columns().iter().map(|column| &column.ty).zip(columns);
        let has_plain_values = match &self.serde {
            Serde::Delimited => {
                count(self.dialect.separators[0]) + rows == values
                    && memmem::find_iter(lines, NULL).count() as u64 == nulls
            }
            // It writes NULL as it does an empty text.
            Serde::Csv(_) => {
                count(b'"') == 2 * (values - nulls)
                    && memchr(b'\\', lines).is_none()
                    && typed().all(|(ty, column)| *ty != HiveType::String || column.nulls == 0)
            }
            _ => true,
        };
        has_plain_values
            && count(b'\n') == *rows
            && memchr(b'\r', lines).is_none()
            && typed().all(|(ty, column)| column.nulls == *rows || is_ordinary(ty, column))
    }
}

fn is_ordinary(ty: &HiveType, column: &ColumnSummary) -> bool {
    let fits = |bound: &Bound| match (ty, bound) {
        (HiveType::Date, Bound::Integer(days)) => DAYS.contains(days),
        (HiveType::Timestamp, Bound::Integer(nanos)) => DAYS.contains(&nanos.div_euclid(DAY_NANOS)),
        (_, Bound::Float(value)) => value.is_finite(),
        _ => true,
    };
    *ty == HiveType::String || column.range().is_some_and(|(least, most)| fits(least) && fits(most))
}
