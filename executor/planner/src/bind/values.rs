//! VALUES.

use datafusion::common::ScalarValue;
use skep_functions::Typed;
use skep_hiveql::ast::{Expr, ExprKind};
use skep_operators::IntoSkep;
use skep_schemas::{Column, Error, HiveType, Result, Table};

use super::query::common_type;
use super::scope::Names;
use super::select::Item;
use super::{Output, Planner, Rows};
use crate::plan::{Node, Plan};

impl Planner<'_> {
    /// A value of a VALUES row, which for a table's column may be the word DEFAULT.
    pub(super) fn value_for(&mut self, cell: &Expr, column: Option<(&Table, &Column)>, names: &Names) -> Result<Typed> {
        match (&cell.kind, column) {
            (ExprKind::Column(word), Some((table, column))) if word.name == "default" && !word.quoted => {
                self.default_value(table, column)
            }
            _ => self.plain(cell, names),
        }
    }

    /// In an insert, each value is converted on its own to the column that it feeds.
    pub(super) fn values(&mut self, rows: &[Vec<Expr>], fed: Option<(&Table, &[Column])>) -> Result<Rows> {
        let width = rows.first().map_or(0, Vec::len);
        let fed = fed.filter(|(_, columns)| columns.len() == width);
        let (nothing, mut columns) = (Names::default(), vec![Vec::with_capacity(rows.len()); width]);
        for row in rows {
            if let Some(first) = row.first().filter(|_| row.len() != width) {
                return Err(Error::invalid(format!("this row has {} values, and the first has {width}", row.len()))
                    .at(first.span));
            }
            for (index, cell) in row.iter().enumerate() {
                let value = self.value_for(cell, fed.map(|(table, fed)| (table, &fed[index])), &nothing)?;
                columns[index].push(value);
            }
        }
        let name = |index: usize| format!("col{}", index + 1);
        for (index, column) in columns.iter_mut().enumerate() {
            if column.iter().all(|value| value.ty == column[0].ty) {
                continue;
            }
            let ty = match fed {
                Some((_, fed)) => fed[index].ty.clone(),
                None => {
                    column.iter().try_fold(HiveType::Void, |ty, value| common_type(&ty, &value.ty, &name(index)))?
                }
            };
            let converted = std::mem::take(column).into_iter().zip(rows).map(|(value, row)| {
                skep_functions::assign(value, &ty, self.call).map_err(|error| error.at(row[index].span))
            });
            *column = converted.collect::<Result<_>>()?;
        }

        if !columns.iter().flatten().all(|value| value.constant().is_some()) {
            let item = |(index, column): (usize, &Vec<Typed>), row: usize| Item {
                name: name(index),
                table: None,
                value: column[row].clone(),
            };
            let row = |row| {
                self.outputs(columns.iter().enumerate().map(|column| item(column, row)).collect(), Plan::one_row())
            };
            let rows = (0..rows.len()).map(row).collect();
            return Ok(self.union(rows));
        }
        let (mut outputs, mut arrays) = (Vec::new(), Vec::new());
        for (index, column) in columns.iter().enumerate() {
            let slot = self.slots.fresh(&name(index), column[0].ty.clone());
            arrays.push((
                slot.clone(),
                ScalarValue::iter_to_array(column.iter().filter_map(Typed::constant).cloned()).skep()?,
            ));
            outputs.push(Output { name: name(index), table: None, slot });
        }
        Ok(Rows::new(Plan::new(Node::Values { columns: arrays, rows: rows.len() }, Vec::new()), outputs))
    }
}
