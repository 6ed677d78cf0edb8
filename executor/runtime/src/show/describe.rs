//! DESCRIBE of a database, a function, a table or a column.

use skep_hiveql::ast::{Describe, Detail, Ident, TableTarget};
use skep_schemas::settings::PARTITION_KEYS_APART;
use skep_schemas::{Column, Error, HiveType, Result, Table};

use super::facts::{self, visible};
use super::{Row, formatted, one_partition, row, thrift};
use crate::context::Context;

pub const HEADINGS: [&str; 3] = ["col_name", "data_type", "comment"];

pub fn describe(context: &mut Context, statement: &Describe) -> Result<()> {
    match statement {
        Describe::Database { name, extended } => {
            let database = context.snapshot.database(&name.name).map_err(|error| error.at(name.span))?;
            let shown = Some(&database.properties).filter(|properties| *extended && !properties.is_empty());
            let (comment, properties) =
                (database.comment.unwrap_or_default(), shown.map(facts::map).unwrap_or_default());
            context.print(
                &["db_name", "comment", "location", "owner_name", "owner_type", "parameters"],
                &[row([
                    &*database.name,
                    &visible(&comment),
                    &database.location.0,
                    &database.owner,
                    "USER",
                    &properties,
                ])],
            )
        }
        Describe::Function { name, extended } => context.print_lines("tab_name", function(context, name, *extended)?),
        Describe::Table { target, column, detail } => {
            context.print(&HEADINGS, &table(context, target, column, *detail)?)
        }
    }
}

fn function(context: &Context, name: &str, extended: bool) -> Result<Vec<String>> {
    let own = &context.session.definitions;
    if let Some(definition) = own.macros.get(name) {
        let parameters = definition.parameters.iter().map(|parameter| format!("{} {}", parameter.name, parameter.ty));
        return Ok(vec![format!("{name}({}) - A macro of this session.", itertools::join(parameters, ", "))]);
    }
    let (database, bare) = name.split_once('.').unwrap_or((&context.session.database, name));
    let mut lasting = context.snapshot.functions()?.into_iter();
    let lasting = lasting.find(|function| function.database == database && function.name == bare);
    let defined = |class: &String| vec![format!("{name} is defined as {class}")];
    let lines = own.functions.get(name).map(defined).or_else(|| skep_functions::help(name, extended));
    let lines = lines.or_else(|| lasting.map(|function| defined(&function.class)));
    Ok(lines.unwrap_or_else(|| vec![format!("Function '{name}' does not exist.")]))
}

/// Hive's command line pads the cells that describe columns, and its server does not.
pub fn width(context: &Context) -> usize {
    if context.output.is_terminal() { formatted::WIDTH } else { 0 }
}

/// Rows in the three columns of a description.
pub struct Sheet {
    pub rows: Vec<Row>,
    width: usize,
    /// That of the rows that list columns, from which tools take names as they are.
    column_width: usize,
    /// What a cell that is not given holds: on a terminal a space, and otherwise NULL.
    filler: Option<String>,
}

impl Sheet {
    pub fn push<S: ToString>(&mut self, cells: impl IntoIterator<Item = S>) {
        let mut cells = row(cells);
        cells.resize(HEADINGS.len(), self.filler.clone());
        self.rows.push(cells);
    }

    pub fn padded(&mut self, cells: &[&str]) {
        self.padded_to(self.width, cells);
    }

    fn padded_to(&mut self, width: usize, cells: &[&str]) {
        self.push(cells.iter().map(|cell| format!("{:width$}", visible(cell))));
    }

    /// A key and its value, in the second and third columns.
    pub fn parameter(&mut self, key: &str, value: &str) {
        let width = self.width;
        self.push([String::new(), format!("{:width$}", visible(key)), format!("{:width$}", visible(value))]);
    }

    pub fn section(&mut self, title: &str) {
        self.push([""]);
        self.push([format!("# {title}")]);
    }

    fn headings(&mut self) {
        self.padded_to(self.column_width, &["# col_name", "data_type", "comment"]);
    }

    fn columns<'a>(&mut self, columns: impl IntoIterator<Item = &'a Column>) {
        for column in columns {
            let comment = column.comment.as_deref().unwrap_or_default();
            // On a terminal, a comment's further lines are rows of their own.
            let mut lines = comment.splitn(if self.filler.is_some() { usize::MAX } else { 1 }, '\n');
            self.padded_to(
                self.column_width,
                &[&column.name, &column.ty.to_string(), lines.next().unwrap_or_default()],
            );
            lines.for_each(|line| self.padded(&["", "", line]));
        }
    }
}

fn table(context: &Context, target: &TableTarget, path: &[Ident], detail: Detail) -> Result<Vec<Row>> {
    let table = context.table(&target.name)?;
    let partition = one_partition(context, &table, target.partition.as_ref())?;
    let (partition, formatted) = (partition.as_ref(), detail == Detail::Formatted);
    let stored = &partition.map_or(&table.storage, |partition| &partition.storage).columns;
    let column_width = width(context);
    let width = if formatted { formatted::WIDTH } else { column_width };
    let mut sheet =
        Sheet { rows: Vec::new(), width, column_width, filler: context.output.is_terminal().then(|| " ".to_owned()) };
    if !path.is_empty() {
        let column = follow(&table, stored, path)?;
        let described = |name: &str, ty: &HiveType| Column {
            comment: Some("from deserializer".to_owned()),
            ..Column::new(name, ty.clone())
        };
        match &column.ty {
            _ if formatted => formatted::column(context, &table, partition, &column, path.len() == 1, &mut sheet)?,
            HiveType::Struct(fields) => {
                fields.iter().for_each(|field| sheet.columns([&described(&field.name, &field.ty)]))
            }
            ty => sheet.columns([&described(&column.name, ty)]),
        }
        return Ok(sheet.rows);
    }
    if formatted {
        sheet.headings();
    }
    let apart = context.session.settings.get(&PARTITION_KEYS_APART);
    sheet.columns(stored.iter().chain(table.partition_keys.iter().filter(|_| !(formatted && apart))));
    if apart && !table.partition_keys.is_empty() {
        sheet.section("Partition Information");
        sheet.headings();
        sheet.columns(&table.partition_keys);
    }
    match detail {
        Detail::Plain => {}
        Detail::Formatted => formatted::table(context, &table, partition, &mut sheet)?,
        Detail::Extended => {
            let subject = if partition.is_some() { "Partition" } else { "Table" };
            sheet.push([""]);
            sheet.push([
                format!("Detailed {subject} Information"),
                thrift::object(context, &table, partition)?,
                String::new(),
            ]);
        }
    }
    Ok(sheet.rows)
}

/// The column, or the part of one, that a path such as `address.lines.$elem$` names.
fn follow(table: &Table, stored: &[Column], path: &[Ident]) -> Result<Column> {
    let mut choices: Vec<Column> = stored.iter().chain(&table.partition_keys).cloned().collect();
    let mut found = None;
    for step in path {
        let missing = || {
            let error = Error::not_found(format!("{} has no column or field {}", table.name, step.name));
            error.suggest(&step.name, choices.iter().map(|column| &column.name)).at(step.span)
        };
        let column = choices.iter().find(|column| column.name == step.name).ok_or_else(missing)?.clone();
        choices = match column.ty.clone() {
            HiveType::Struct(fields) => fields.into_iter().map(|field| Column::new(field.name, field.ty)).collect(),
            HiveType::Array(element) => vec![Column::new("$elem$", *element)],
            HiveType::Map(key, value) => vec![Column::new("$key$", *key), Column::new("$value$", *value)],
            _ => Vec::new(),
        };
        found = Some(column);
    }
    found.ok_or_else(|| Error::internal("a column's path is empty"))
}
