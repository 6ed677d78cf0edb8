//! Tables as of an earlier moment, and the system tables.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, StringViewArray};
use datafusion::common::ScalarValue;
use skep_functions::{NANOS_TYPE, TimeZone, Typed};
use skep_hiveql::ast::{AsOf, ObjectName};
use skep_schemas::access::Privilege;
use skep_schemas::{Column, Error, HiveType, Result, Table, TableName, Version, settings};
use skep_warehouse::{Moment, Question, Report, Snapshot};

use super::scope::Names;
use super::{Output, Planner, Rows};
use crate::plan::{Node, Plan};

const NANOS_A_MILLI: i128 = 1_000_000;

/// A report's columns, in their types.
pub fn arrays_of(report: &Report, zone: &TimeZone) -> Result<Vec<ArrayRef>> {
    let array = |(index, column): (usize, &Column)| -> Result<ArrayRef> {
        let cells = report.rows.iter().map(|row| row.get(index)?.as_deref());
        if column.ty == HiveType::Timestamp {
            let clocks = cells.map(|cell| Some(zone.clock_of(cell?.parse::<i128>().ok()? * NANOS_A_MILLI)));
            return Ok(Arc::new(clocks.collect::<Decimal128Array>().with_data_type(NANOS_TYPE)));
        }
        let texts: ArrayRef = Arc::new(cells.collect::<StringViewArray>());
        skep_functions::cast_array(&texts, &HiveType::String, &column.ty, zone)
    };
    report.columns.iter().enumerate().map(array).collect()
}

impl Planner<'_> {
    pub fn moment(&mut self, as_of: &AsOf) -> Result<Moment> {
        let (AsOf::Version(expr) | AsOf::Time(expr)) = as_of;
        let value = self.plain(expr, &Names::default())?;
        let found = match as_of {
            AsOf::Version(_) => value
                .constant_integer()
                .and_then(|number| number.try_into().ok())
                .or_else(|| value.constant_text()?.parse().ok())
                .map(|number| Moment::Version(Version(number))),
            AsOf::Time(_) => self.instant(value),
        };
        let wanted = if matches!(as_of, AsOf::Version(_)) {
            "a version's number"
        } else {
            "a time such as '2024-03-01 12:00:00'"
        };
        found.ok_or_else(|| Error::invalid(format!("AS OF needs a constant: {wanted}")).at(expr.span))
    }

    /// The moment that `skep.as.of` names, if it is set.
    pub fn session_moment(&self) -> Result<Option<Moment>> {
        let text = self.settings.get(&settings::AS_OF);
        let text = text.trim().trim_matches(['\'', '"']);
        let moment = match text.parse() {
            _ if text.is_empty() => return Ok(None),
            Ok(number) => Some(Moment::Version(Version(number))),
            Err(_) => self.instant(Typed::string(text)),
        };
        let error = || {
            Error::invalid(format!("skep.as.of is '{text}', which is neither a version nor a time"))
                .hint("reset skep.as.of")
        };
        moment.map(Some).ok_or_else(error)
    }

    fn instant(&self, value: Typed) -> Option<Moment> {
        // A number would be cast, and mean 1970.
        let clock = skep_functions::cast(
            Some(value).filter(|value| value.constant_integer().is_none())?,
            &HiveType::Timestamp,
            self.call,
        )
        .ok()?;
        let ScalarValue::Decimal128(Some(nanos), ..) = clock.constant()? else { return None };
        self.call.zone.instant_of(*nanos).div_euclid(NANOS_A_MILLI).try_into().ok().map(Moment::Time)
    }

    /// Binds a table, or a view with all that it reads, as it was.
    pub(super) fn in_the_past(
        &mut self,
        as_of: Option<&AsOf>,
        bind: impl FnOnce(&mut Self) -> Result<(Plan, Names)>,
    ) -> Result<(Plan, Names)> {
        let Some(as_of) = as_of else { return bind(self) };
        let moment = self.moment(as_of)?;
        let outer = self.past.replace(self.catalog().as_of(moment)?);
        // The clause makes the name a table's, never a CTE's.
        let ctes = std::mem::take(&mut self.ctes);
        let bound = bind(self);
        (self.past, self.ctes) = (outer, ctes);
        bound
    }

    pub(super) fn look_up(&self, name: &TableName, written: &ObjectName) -> Result<Arc<Table>> {
        let found =
            self.past.as_ref().map_or_else(|| self.catalog().table(name), |past| self.catalog().table_in(past, name));
        let readable = |table: Arc<Table>| match self.lent {
            Some(_) if table.temporary => {
                Err(Error::denied(format!("the temporary table {name} hides one that the view reads")).hint("drop it"))
            }
            _ => self.catalog().require_on(&table, Privilege::Select).map(|()| table),
        };
        found.and_then(readable).map_err(|error| error.at(written.span))
    }

    pub(super) fn system_table(&mut self, name: TableName) -> Result<Rows> {
        let snapshot: &Snapshot = self.past.as_ref().unwrap_or(self.catalog());
        let report = snapshot.report(Question::Table(name))?;
        let slots: Vec<_> =
            report.columns.iter().map(|column| self.slots.fresh(&column.name, column.ty.clone())).collect();
        let outputs = report
            .columns
            .iter()
            .zip(&slots)
            .map(|(column, slot)| Output { name: column.name.clone(), table: None, slot: slot.clone() })
            .collect();
        let columns = slots.into_iter().zip(arrays_of(&report, &self.call.zone)?).collect();
        Ok(Rows::new(Plan::new(Node::Values { columns, rows: report.rows.len() }, Vec::new()), outputs))
    }
}
