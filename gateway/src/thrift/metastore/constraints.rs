//! Constraints, which the Metastore gives as a row for each column of each.

use itertools::Itertools;
use skep_schemas::catalog::{Constraint, ConstraintRule};
use skep_schemas::{Error, Result, Table, TableName};

use super::Call;
use super::objects::{CATALOG, Name};
use crate::thrift::wire::structs;

structs! {
    PrimaryKey {
        1 database: Name, 2 table: Name, 3 column: Name, 4 position: i32, 5 name: Name, 6 enabled: bool,
        7 validated: bool, 8 rely: bool,
    }
    ForeignKey {
        1 parent_database: Name, 2 parent_table: Name, 3 parent_column: Name, 4 database: Name, 5 table: Name,
        6 column: Name, 7 position: i32, 8 on_update: i32, 9 on_delete: i32, 10 name: Name, 12 enabled: bool,
        13 validated: bool, 14 rely: bool,
    }
    UniqueKey {
        1 catalog: String, 2 database: Name, 3 table: Name, 4 column: Name, 5 position: i32, 6 name: Name,
        7 enabled: bool, 8 validated: bool, 9 rely: bool,
    }
    NotNull {
        1 catalog: String, 2 database: Name, 3 table: Name, 4 column: Name, 5 name: Name, 6 enabled: bool,
        7 validated: bool, 8 rely: bool,
    }
    /// A DEFAULT or a CHECK.
    Formula {
        1 catalog: String, 2 database: Name, 3 table: Name, 4 column: Name, 5 text: String, 6 name: Name,
        7 enabled: bool, 8 validated: bool, 9 rely: bool,
    }
    Constraints {
        1 primary: Vec<PrimaryKey>, 2 foreign: Vec<ForeignKey>, 3 unique: Vec<UniqueKey>, 4 not_null: Vec<NotNull>,
        5 defaults: Vec<Formula>, 6 checks: Vec<Formula>,
    }
}

pub fn get(call: &Call, database: &str, name: &str) -> Result<Constraints> {
    call.table(database, name).map(|table| Constraints::from(&*table))
}

/// Either end may be left open by an empty name.
pub fn foreign_keys(call: &Call, parent: (&str, &str), child: (&str, &str)) -> Result<Vec<ForeignKey>> {
    let fits = |(database, table): (&str, &str), found: (&str, &str)| {
        (database.is_empty() || database == found.0) && (table.is_empty() || table == found.1)
    };
    let mut keys = Vec::new();
    if child.0.is_empty() || child.1.is_empty() {
        for database in call.catalog.databases()? {
            keys.extend(call.tables(&database.name)?.iter().flat_map(|table| Constraints::from(table).foreign));
        }
    } else {
        keys = get(call, child.0, child.1)?.foreign;
    }
    keys.retain(|key| {
        fits(parent, (&key.parent_database, &key.parent_table)) && fits(child, (&key.database, &key.table))
    });
    Ok(keys)
}

impl From<&Table> for Constraints {
    fn from(owner: &Table) -> Self {
        let mut all = Self::default();
        for Constraint { name, columns, rule, enabled, rely } in &owner.constraints {
            // A CHECK need not be on a column.
            let columns = if columns.is_empty() { &vec![String::new()] } else { columns };
            for (position, column) in (1..).zip(columns) {
                let [database, table, column, name] =
                    [&owner.name.database, &owner.name.table, column, name].map(|text| Name(text.clone()));
                let (catalog, enabled, validated, rely) = (CATALOG.to_owned(), *enabled, false, *rely);
                match rule {
                    ConstraintRule::PrimaryKey => all.primary.push(PrimaryKey {
                        database,
                        table,
                        column,
                        position,
                        name,
                        enabled,
                        validated,
                        rely,
                    }),
                    ConstraintRule::Unique => all.unique.push(UniqueKey {
                        catalog,
                        database,
                        table,
                        column,
                        position,
                        name,
                        enabled,
                        validated,
                        rely,
                    }),
                    ConstraintRule::NotNull => {
                        all.not_null.push(NotNull { catalog, database, table, column, name, enabled, validated, rely })
                    }
                    ConstraintRule::Default(text) | ConstraintRule::Check(text) => {
                        let list =
                            if matches!(rule, ConstraintRule::Check(_)) { &mut all.checks } else { &mut all.defaults };
                        let text = text.clone();
                        list.push(Formula { catalog, database, table, column, text, name, enabled, validated, rely });
                    }
                    ConstraintRule::ForeignKey { table: parent, columns } => all.foreign.push(ForeignKey {
                        parent_database: Name(parent.database.clone()),
                        parent_table: Name(parent.table.clone()),
                        parent_column: Name(columns.get(position as usize - 1).cloned().unwrap_or_default()),
                        database,
                        table,
                        column,
                        position,
                        name,
                        enabled,
                        rely,
                        ..ForeignKey::default()
                    }),
                }
            }
        }
        all
    }
}

impl Constraints {
    pub fn new(
        primary: &[PrimaryKey],
        foreign: &[ForeignKey],
        unique: &[UniqueKey],
        not_null: &[NotNull],
        defaults: &[Formula],
        checks: &[Formula],
    ) -> Self {
        Self {
            primary: primary.into(),
            foreign: foreign.into(),
            unique: unique.into(),
            not_null: not_null.into(),
            defaults: defaults.into(),
            checks: checks.into(),
        }
    }

    /// Joins the rows into the constraints of a table.
    pub fn of(&self, table: &Table) -> Result<Vec<Constraint>> {
        use ConstraintRule as R;
        macro_rules! rows {
            ($list:ident, $row:ident => $position:expr, $rule:expr) => {
                self.$list.iter().map(|$row| {
                    let columns = Vec::from_iter(Some($row.column.0.clone()).filter(|column| !column.is_empty()));
                    let (name, enabled, rely) = ($row.name.0.clone(), $row.enabled, $row.rely);
                    ($position, Constraint { name, columns, rule: $rule, enabled, rely })
                })
            };
        }
        let parent = |key: &ForeignKey| R::ForeignKey {
            table: TableName { database: key.parent_database.0.clone(), table: key.parent_table.0.clone() },
            columns: vec![key.parent_column.0.clone()],
        };
        let rows = rows!(primary, key => key.position, R::PrimaryKey)
            .chain(rows!(foreign, key => key.position, parent(key)))
            .chain(rows!(unique, key => key.position, R::Unique))
            .chain(rows!(not_null, rule => 1, R::NotNull))
            .chain(rows!(defaults, rule => 1, R::Default(rule.text.clone())))
            .chain(rows!(checks, rule => 1, R::Check(rule.text.clone())));
        let mut all: Vec<Constraint> = Vec::new();
        // Those with no names keep their order, in which a later column follows the one before.
        for (position, mut row) in
            rows.sorted_by_key(|(at, row)| (row.name.clone(), *at * i32::from(!row.name.is_empty())))
        {
            if let Some(unknown) = row.columns.iter().find(|name| table.columns().all(|column| column.name != **name)) {
                return Err(Error::invalid(format!(
                    "a constraint names {unknown}, which is no column of {}",
                    table.name
                )));
            }
            match all.last_mut().filter(|_| position > 1) {
                Some(whole) => {
                    whole.columns.append(&mut row.columns);
                    if let (R::ForeignKey { columns, .. }, R::ForeignKey { columns: more, .. }) =
                        (&mut whole.rule, row.rule)
                    {
                        columns.extend(more);
                    }
                }
                None if row.name.is_empty() => {
                    all.push(Constraint { name: format!("c_{}_{}", table.id.0.simple(), all.len()), ..row });
                }
                None => all.push(row),
            }
        }
        Ok(all)
    }
}
