//! The details of DESCRIBE FORMATTED.

use skep_functions::text;
use skep_schemas::catalog::{Constraint, ConstraintRule};
use skep_schemas::secrets::HoldsSecrets;
use skep_schemas::statistics::Bound;
use skep_schemas::{Column, HiveType, Partition, Properties, Result, Storage, Table, TableKind};

use super::describe::Sheet;
use super::facts::{self, list};
use crate::context::Context;

/// Cells are padded to this many characters.
pub const WIDTH: usize = 20;

pub fn table(context: &Context, table: &Table, partition: Option<&Partition>, sheet: &mut Sheet) -> Result<()> {
    let subject = if partition.is_some() { "Partition" } else { "Table" };
    let created = facts::date(context, partition.map_or(table.created_at, |partition| partition.created_at));
    let (location, whole) = (facts::location(table, partition), |value| partition.is_none().then_some(value));
    let values = partition.map(|partition| list(&partition.name.0));
    let details = [
        ("Partition Value:", values.as_deref()),
        ("Database:", Some(&*table.name.database)),
        ("Table:", partition.map(|_| &*table.name.table)),
        ("OwnerType:", whole("USER")),
        ("Owner:", whole(&table.owner)),
        ("CreateTime:", Some(&created)),
        ("LastAccessTime:", Some("UNKNOWN")),
        ("Retention:", whole("0")),
        ("Location:", location.as_ref().map(|location| &*location.0)),
        ("Table Type:", whole(table.kind.hive_name())),
    ];
    sheet.section(&format!("Detailed {subject} Information"));
    details.iter().filter_map(|(label, value)| Some([*label, (*value)?])).for_each(|cells| sheet.padded(&cells));
    parameters(&format!("{subject} Parameters:"), &facts::parameters(context, table, partition)?, sheet);
    storage(table, partition.map_or(&table.storage, |partition| &partition.storage), sheet);
    if let Some(view) = &table.view {
        sheet.section(if table.kind == TableKind::View { "View Information" } else { "Materialized View Information" });
        for label in ["View Original Text:", "View Expanded Text:"] {
            let mut lines = view.query.lines();
            sheet.padded(&[label, lines.next().unwrap_or_default()]);
            lines.for_each(|line| sheet.parameter("", line));
        }
        sheet.padded(&["View Rewrite Enabled:", "No"]);
    }
    if partition.is_none() && !table.constraints.is_empty() {
        constraints(table, sheet);
    }
    Ok(())
}

fn parameters(title: &str, parameters: &Properties, sheet: &mut Sheet) {
    if !parameters.is_empty() {
        sheet.push([title]);
        parameters.iter().for_each(|(key, value)| sheet.parameter(key, value));
    }
}

fn storage(table: &Table, storage: &Storage, sheet: &mut Sheet) {
    let [count, columns, order] = facts::buckets(storage);
    sheet.section("Storage Information");
    sheet.padded(&["SerDe Library:", if table.kind == TableKind::View { "null" } else { &storage.serde }]);
    sheet.padded(&["InputFormat:", &storage.input_format]);
    sheet.padded(&["OutputFormat:", &storage.output_format]);
    sheet.padded(&["Compressed:", "No"]);
    sheet.padded(&["Num Buckets:", &count]);
    sheet.padded(&["Bucket Columns:", &columns]);
    sheet.padded(&["Sort Columns:", &order]);
    if let Some(skew) = &storage.skew {
        if skew.as_directories {
            sheet.padded(&["Stored As SubDirectories:", "Yes"]);
        }
        sheet.padded(&["Skewed Columns:", &list(&skew.columns)]);
        sheet.padded(&["Skewed Values:", &list(skew.values.iter().map(list))]);
    }
    if table.kind != TableKind::View {
        parameters("Storage Desc Params:", &storage.serde_properties.clone().without_secrets(), sheet);
    }
}

fn constraints(table: &Table, sheet: &mut Sheet) {
    let title = |constraint: &Constraint| match constraint.rule {
        ConstraintRule::PrimaryKey => (0, "Primary Key"),
        ConstraintRule::ForeignKey { .. } => (1, "Foreign Keys"),
        ConstraintRule::Unique => (2, "Unique Constraints"),
        ConstraintRule::NotNull => (3, "Not Null Constraints"),
        ConstraintRule::Default(_) => (4, "Default Constraints"),
        ConstraintRule::Check(_) => (5, "Check Constraints"),
    };
    let mut sorted: Vec<_> = table.constraints.iter().collect();
    sorted.sort_by_key(|constraint| (title(constraint), &constraint.name));
    sheet.section("Constraints");
    for group in sorted.chunk_by(|a, b| title(a) == title(b)) {
        sheet.section(title(group[0]).1);
        sheet.padded(&["Table:", &table.name.to_string()]);
        for Constraint { name, columns, rule, .. } in group {
            sheet.padded(&["Constraint Name:", name]);
            let column = format!("Column Name:{}", columns.join(","));
            match rule {
                ConstraintRule::PrimaryKey => sheet.padded(&["Column Names:", &columns.join(",")]),
                ConstraintRule::NotNull => sheet.padded(&["Column Name:", &columns.join(",")]),
                ConstraintRule::Default(value) => sheet.padded(&[&column, &format!("Default Value:{value}")]),
                ConstraintRule::Check(condition) => sheet.padded(&[&column, &format!("Check Value:{condition}")]),
                ConstraintRule::Unique | ConstraintRule::ForeignKey { .. } => {
                    for (index, column) in columns.iter().enumerate() {
                        let own = [format!("Column Name:{column}"), format!("Key Sequence:{}", index + 1)];
                        match rule {
                            ConstraintRule::ForeignKey { table, columns } if let Some(parent) = columns.get(index) => {
                                sheet.padded(&[&format!("Parent Column Name:{table}.{parent}"), &own[0], &own[1]]);
                            }
                            _ => sheet.padded(&[&own[0], &own[1]]),
                        }
                    }
                }
            }
        }
    }
}

/// A column's statistics, from those that its files were written with. `whole` is false for a field inside one.
pub fn column(
    context: &Context,
    table: &Table,
    partition: Option<&Partition>,
    column: &Column,
    whole: bool,
    sheet: &mut Sheet,
) -> Result<()> {
    let stored = &partition.map_or(&table.storage, |partition| &partition.storage).columns;
    let index = stored.iter().position(|stored| whole && stored.name == column.name);
    let files = facts::contents(context, table, partition)?.statistics;
    let measured: Option<Vec<_>> =
        files.as_ref().and_then(|files| files.iter().map(|file| file.columns.get(index?)).collect());
    let measured = measured.unwrap_or_default();
    let bounds = || measured.iter().filter_map(|file| file.range.as_ref()).flat_map(|(low, high)| [low, high]);
    let order = |a: &&Bound, b: &&Bound| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal);
    let [min, max] = [bounds().min_by(order), bounds().max_by(order)].map(|bound| spell(bound?, &column.ty));
    let sketches: Vec<&[u8]> = measured.iter().map(|file| file.distinct.as_slice()).collect();
    let rows = [
        ("col_name", Some(column.name.clone())),
        ("data_type", Some(column.ty.to_string())),
        ("min", min),
        ("max", max),
        ("num_nulls", (!measured.is_empty()).then(|| measured.iter().map(|file| file.nulls).sum::<u64>().to_string())),
        ("distinct_count", skep_storage::estimate_distinct(&sketches).map(|count| count.to_string())),
        ("avg_col_len", None),
        ("max_col_len", None),
        ("num_trues", None),
        ("num_falses", None),
        ("bitVector", None),
        ("comment", Some(column.comment.clone().unwrap_or_else(|| "from deserializer".to_owned()))),
    ];
    rows.iter().for_each(|(label, value)| sheet.padded(&[label, value.as_deref().unwrap_or_default()]));
    Ok(())
}

/// Hive shows a range only for numbers and times.
fn spell(bound: &Bound, ty: &HiveType) -> Option<String> {
    let mut out = Vec::new();
    match (bound, ty) {
        (Bound::Integer(days), HiveType::Date) => text::write_date(*days as i32, &mut out),
        (Bound::Integer(nanos), HiveType::Timestamp) => text::write_timestamp(*nanos, &mut out),
        (Bound::Integer(value), HiveType::Decimal(_, scale)) => text::write_decimal(*value, *scale, &mut out),
        (Bound::Integer(value), _) if ty.is_integer() => text::write_integer(*value, &mut out),
        (Bound::Float(value), _) => text::write_double(*value, &mut out),
        _ => return None,
    }
    String::from_utf8(out).ok()
}
