//! What the names in an expression can mean.

use datafusion::logical_expr::Expr;
use hashbrown::HashMap;
use skep_functions::Typed;
use skep_hiveql::ast::{self, Ident};
use skep_schemas::{Error, Result};

use super::Output;

#[derive(Clone)]
pub struct Name {
    pub table: Option<String>,
    pub name: String,
    pub value: Typed,
    pub reach: Reach,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Everywhere,
    /// A virtual column, which no `*` gives.
    ByName,
    /// A column that USING has merged with its partner.
    Qualified,
}

/// The columns of a FROM clause.
#[derive(Clone, Default)]
pub struct Names {
    columns: Vec<Name>,
    by_name: HashMap<String, Vec<usize>>,
    tables: Vec<String>,
}

impl Names {
    pub fn of_values<'a>(values: impl IntoIterator<Item = (&'a str, Typed)>) -> Self {
        let mut names = Self::default();
        values.into_iter().for_each(|(name, value)| names.add(None, name, value, Reach::Everywhere));
        names
    }

    /// The columns of a subquery, a view or a CTE.
    pub(super) fn of_outputs(alias: &Ident, outputs: &[Output]) -> Result<Self> {
        let mut names = Self::default();
        for output in outputs {
            let mut namesakes = names.by_name.get(&output.name).into_iter().flatten();
            if namesakes.any(|&other| outputs[other].slot != output.slot) {
                let error = Error::invalid(format!("{} has two columns named {}", alias.name, output.name));
                return Err(error.hint("give one of them an alias").at(alias.span));
            }
            names.add(Some(&alias.name), &output.name, output.slot.typed(), Reach::Everywhere);
        }
        Ok(names)
    }

    pub fn add(&mut self, table: Option<&str>, name: &str, value: Typed, reach: Reach) {
        self.push(Name { table: table.map(str::to_owned), name: name.to_owned(), value, reach });
    }

    pub fn push(&mut self, name: Name) {
        if let Some(table) = name.table.as_ref().filter(|table| !self.has_table(table)) {
            self.tables.push(table.clone());
        }
        self.by_name.entry_ref(&name.name).or_default().push(self.columns.len());
        self.columns.push(name);
    }

    /// Adds the columns of another table of the same FROM.
    pub fn join(&mut self, other: Names) -> Result<()> {
        if let Some(table) = other.tables.iter().find(|table| self.has_table(table)) {
            return Err(Error::invalid(format!("two tables are named {table} here")).hint("give each its own alias"));
        }
        other.columns.into_iter().for_each(|name| self.push(name));
        Ok(())
    }

    pub fn columns(&self) -> &[Name] {
        &self.columns
    }

    pub fn has_table(&self, table: &str) -> bool {
        self.tables.iter().rev().any(|known| known == table)
    }

    pub fn tables(&self) -> &[String] {
        &self.tables
    }

    pub fn find(&self, table: Option<&str>, name: &Ident) -> Result<Option<&Name>> {
        self.find_among(table, name, |_| true)
    }

    fn find_among(&self, table: Option<&str>, name: &Ident, eligible: impl Fn(&Name) -> bool) -> Result<Option<&Name>> {
        let candidates = self.by_name.get(&name.name).into_iter().flatten().map(|&index| &self.columns[index]);
        let mut found = candidates.filter(|column| eligible(column)).filter(|column| match table {
            Some(_) => column.table.as_deref() == table,
            None => column.reach != Reach::Qualified,
        });
        match (found.next(), found.next()) {
            (Some(first), Some(second)) if first.value != second.value => {
                let error = Error::invalid(format!("the column {} is ambiguous", name.name)).at(name.span);
                Err(match (&first.table, &second.table) {
                    (Some(a), Some(b)) => error.hint(format!("write {a}.{0} or {b}.{0}", name.name)),
                    _ => error,
                })
            }
            (first, _) => Ok(first),
        }
    }

    /// What `*` or `table.*` gives.
    pub fn star<'a>(&'a self, table: Option<&'a Ident>) -> Result<impl Iterator<Item = &'a Name>> {
        if let Some(table) = table.filter(|table| !self.has_table(&table.name)) {
            let error = Error::not_found(format!("there is no table {} here", table.name)).at(table.span);
            return Err(error.suggest(&table.name, &self.tables));
        }
        Ok(self.columns.iter().filter(move |column| match table {
            Some(table) => column.reach != Reach::ByName && column.table.as_ref() == Some(&table.name),
            None => column.reach == Reach::Everywhere,
        }))
    }
}

/// What GROUP BY has left of the input's columns.
#[derive(Default)]
pub struct Grouped {
    /// Each key's value after grouping.
    pub keys: Vec<Typed>,
    /// Which key an expression over the input is.
    pub by_expr: HashMap<Expr, usize>,
    /// Whether some key is more than a column, so that whole expressions must be compared with the keys.
    pub computed: bool,
    /// Whether some key is a number, which was likely meant as a position.
    pub numbered: bool,
    pub id: Option<Typed>,
}

impl Grouped {
    pub fn key(&self, value: &Typed) -> Option<Typed> {
        self.by_expr.get(&value.expr).map(|&index| Typed::new(self.keys[index].expr.clone(), value.ty.clone()))
    }
}

/// The results of the aggregate and window calls of a SELECT, by where each starts in the text.
pub type Results = HashMap<usize, Typed>;

#[derive(Clone, Copy)]
pub struct Scope<'s> {
    pub names: &'s Names,
    pub outer: Option<&'s Scope<'s>>,
    pub grouped: Option<&'s Grouped>,
    pub results: Option<&'s Results>,
    /// In ORDER BY and its kin, the selected columns, which come before the input's.
    pub selected: Option<&'s Names>,
    /// In GROUP BY, HAVING and OVER, the select list, whose aliases come after the columns.
    pub items: &'s [ast::SelectItem],
}

impl<'s> Scope<'s> {
    pub fn new(names: &'s Names, outer: Option<&'s Scope<'s>>) -> Self {
        Self { names, outer, grouped: None, results: None, selected: None, items: &[] }
    }

    /// The scope of an aggregate's arguments.
    pub fn ungrouped(self) -> Self {
        Self::new(self.names, self.outer)
    }

    /// The value of an input column, which after GROUP BY must be a key.
    pub fn value(&self, column: &Name) -> Result<Typed> {
        let Some(grouped) = self.grouped else { return column.value.copy() };
        grouped.key(&column.value).ok_or_else(|| {
            let error = Error::invalid(format!("{} is not in GROUP BY", column.name));
            error.hint(match grouped.numbered {
                true => "to group by position, set hive.groupby.position.alias=true",
                false => "add it there, or put it in an aggregate such as max()",
            })
        })
    }

    pub fn column(&self, table: Option<&str>, name: &Ident) -> Result<Option<Typed>> {
        if let Some(selected) = self.selected.filter(|_| table.is_none())
            && let Some(column) = selected.find(None, name)?
        {
            return Ok(Some(column.value.clone()));
        }
        // After GROUP BY, a name that two tables have means the one that is a key.
        let key = self.names.find_among(table, name, |column| {
            self.grouped.is_some_and(|grouped| grouped.key(&column.value).is_some())
        })?;
        match (key.map_or_else(|| self.names.find(table, name), |key| Ok(Some(key)))?, self.outer) {
            (Some(column), _) => self.value(column).map(Some),
            (None, Some(outer)) => outer.column(table, name),
            (None, None) => Ok(None),
        }
    }

    pub fn result(&self, call: &ast::Call) -> Option<&Typed> {
        self.results.and_then(|results| results.get(&call.name.span.start)).or_else(|| self.outer?.result(call))
    }

    pub fn has_table(&self, table: &str) -> bool {
        self.names.has_table(table) || self.outer.is_some_and(|outer| outer.has_table(table))
    }

    pub fn missing(&self, table: Option<&str>, name: &Ident) -> Error {
        let columns = self.names.columns().iter().chain(self.selected.iter().flat_map(|selected| selected.columns()));
        let columns = columns.filter(|column| table.is_none() || column.table.as_deref() == table);
        let place = table.map_or_else(|| "here".to_owned(), |table| format!("in {table}"));
        let error = Error::not_found(format!("there is no column {} {place}", name.name)).at(name.span);
        if name.quoted && name.name.contains(['*', '+', '?']) {
            return error.hint("to select columns by a regular expression, set hive.support.quoted.identifiers=none");
        }
        error.suggest(&name.name, columns.map(|column| &column.name).chain(self.names.tables()))
    }
}
