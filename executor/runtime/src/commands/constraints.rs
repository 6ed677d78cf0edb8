//! Constraints. As in Hive, keys only inform; inserts apply NOT NULL, DEFAULT and CHECK.

use itertools::Itertools;
use skep_hiveql::ast::{ConstraintDefinition, ConstraintKind, Expr, ExprKind, Ident, ObjectName};
use skep_schemas::catalog::{Constraint, ConstraintRule};
use skep_schemas::{Column, Error, HiveType, Result, Table, TableKind};

use super::{columns, now};
use crate::context::Context;

/// The functions that a DEFAULT may call.
const DEFAULT_FUNCTIONS: &[&str] = &["current_date", "current_timestamp", "current_user"];

pub(super) fn add(context: &Context, table: &mut Table, definitions: &[ConstraintDefinition]) -> Result<()> {
    // A foreign key may refer to a key that the same statement defines after it.
    let in_order =
        definitions.iter().sorted_by_key(|definition| matches!(definition.kind, ConstraintKind::ForeignKey { .. }));
    let mut names: Vec<_> = table.constraints.iter().map(|constraint| constraint.name.clone()).collect();
    if definitions.iter().any(|definition| definition.name.is_some()) {
        let others = context.snapshot.tables(&table.name.database)?.into_iter().filter(|other| other.id != table.id);
        names.extend(others.flat_map(|other| other.constraints.clone()).map(|constraint| constraint.name));
    }
    for definition in in_order {
        let (prefix, rule) = rule(context, table, definition).map_err(|error| error.at(definition.span))?;
        let name = match &definition.name {
            Some(name) if names.contains(&name.name) => {
                return Err(Error::already_exists(format!("there is already a constraint {}", name.name)).at(name.span));
            }
            Some(name) => name.name.clone(),
            None => {
                let mut generated =
                    (names.len()..).map(|number| format!("{prefix}_{}_{}_{number}", table.name.table, now(context)));
                generated.find(|name| !names.contains(name)).unwrap_or_default()
            }
        };
        names.push(name.clone());
        let columns = definition.columns.iter().map(|column| column.name.clone()).collect();
        table.constraints.push(Constraint { name, columns, rule, enabled: definition.enabled, rely: definition.rely });
    }
    Ok(())
}

pub(super) fn drop(table: &mut Table, name: &Ident) -> Result<()> {
    let Some(index) = table.constraints.iter().position(|constraint| constraint.name == name.name) else {
        let error = Error::not_found(format!("{} has no constraint {}", table.name, name.name));
        return Err(error
            .suggest(&name.name, table.constraints.iter().map(|constraint| &constraint.name))
            .at(name.span));
    };
    table.constraints.remove(index);
    Ok(())
}

/// After a change of columns, constraints follow a renamed one and go with one that is gone.
pub(super) fn follow(context: &Context, table: &mut Table, renamed: Option<(&str, &str)>) -> Result<()> {
    let names = table.constraints.iter_mut().flat_map(|constraint| &mut constraint.columns);
    if let Some((old, new)) = renamed {
        names.filter(|name| *name == old).for_each(|name| new.clone_into(name));
    }
    let all: Vec<_> = table.columns().cloned().collect();
    table.constraints.retain(|constraint| constraint.columns.iter().all(|name| columns::position(&all, name).is_ok()));
    table.constraints.iter().try_for_each(|constraint| match &constraint.rule {
        ConstraintRule::Check(text) if context.planner().check_expression(text, &all).is_err() => {
            let error = Error::invalid(format!("CHECK {text} needs the columns as they are"));
            Err(error.hint(format!("drop the constraint {} first", constraint.name)))
        }
        _ => Ok(()),
    })
}

/// The rule, and the start of a name for it.
fn rule(context: &Context, table: &Table, definition: &ConstraintDefinition) -> Result<(&'static str, ConstraintRule)> {
    let all: Vec<_> = table.columns().cloned().collect();
    let own = named(&all, &definition.columns)?;
    let is_key = matches!(
        definition.kind,
        ConstraintKind::PrimaryKey | ConstraintKind::Unique | ConstraintKind::ForeignKey { .. }
    );
    if definition.validate {
        return Err(Error::invalid("existing rows cannot be validated against a constraint").hint("write NOVALIDATE"));
    }
    if definition.enabled && (is_key || table.kind == TableKind::External) {
        let what = if is_key { "a key" } else { "a constraint on an external table" };
        return Err(Error::invalid(format!("{what} cannot be enforced")).hint("add DISABLE NOVALIDATE"));
    }
    Ok(match &definition.kind {
        ConstraintKind::PrimaryKey
            if table.constraints.iter().any(|other| other.rule == ConstraintRule::PrimaryKey) =>
        {
            return Err(Error::invalid(format!("{} already has a primary key", table.name)));
        }
        ConstraintKind::PrimaryKey => ("pk", ConstraintRule::PrimaryKey),
        ConstraintKind::Unique => ("uk", ConstraintRule::Unique),
        ConstraintKind::NotNull => ("nn", ConstraintRule::NotNull),
        ConstraintKind::Default(value, text) => {
            if !is_default_value(value) {
                let error = Error::invalid(format!("{text} cannot be a default"));
                return Err(error
                    .hint(format!("use a constant or one of {}, with or without CAST", DEFAULT_FUNCTIONS.join(", "))));
            }
            let ty = context.planner().check_expression(text, &[])?.ty;
            if let Some(column) = own.iter().find(|column| column.ty != ty && ty != HiveType::Void) {
                let error = Error::invalid(format!(
                    "the default {text} has the type {ty}, and {} has {}",
                    column.name, column.ty
                ));
                return Err(error.hint(format!("write CAST({text} AS {})", column.ty)));
            }
            ("dc", ConstraintRule::Default(text.clone()))
        }
        ConstraintKind::Check(_, text) => match context.planner().check_expression(text, &all)?.ty {
            HiveType::Boolean => ("ch", ConstraintRule::Check(text.clone())),
            ty => return Err(Error::invalid(format!("CHECK needs a condition, and {text} has the type {ty}"))),
        },
        ConstraintKind::ForeignKey { table: parent, columns } => {
            ("fk", foreign_key(context, table, &own, parent, columns)?)
        }
    })
}

fn foreign_key(
    context: &Context,
    table: &Table,
    own: &[&Column],
    parent: &ObjectName,
    names: &[Ident],
) -> Result<ConstraintRule> {
    let other = (parent.resolve(&context.session.database) != table.name).then(|| context.table(parent)).transpose()?;
    let parent = other.as_deref().unwrap_or(table);
    let all: Vec<_> = parent.columns().cloned().collect();
    let referred = named(&all, names)?;
    let columns: Vec<_> = referred.iter().map(|column| column.name.clone()).collect();
    let is_key = |key: &Constraint| {
        matches!(key.rule, ConstraintRule::PrimaryKey | ConstraintRule::Unique) && key.columns == columns
    };
    if !parent.constraints.iter().any(is_key) {
        return Err(Error::invalid(format!("({}) is no primary or unique key of {}", columns.join(", "), parent.name)));
    }
    if !own.iter().map(|column| &column.ty).eq(referred.iter().map(|column| &column.ty)) {
        return Err(Error::invalid("a foreign key needs the number and types of the columns that it refers to"));
    }
    if other.is_none() && own == referred {
        return Err(Error::invalid("a foreign key cannot refer to itself"));
    }
    Ok(ConstraintRule::ForeignKey { table: parent.name.clone(), columns })
}

fn named<'a>(all: &'a [Column], names: &[Ident]) -> Result<Vec<&'a Column>> {
    names.iter().map(|name| Ok(&all[columns::find(all, name)?])).collect()
}

fn is_default_value(value: &Expr) -> bool {
    match &value.kind {
        ExprKind::Literal(_) => true,
        ExprKind::Cast(operand, _) | ExprKind::Unary(_, operand) => is_default_value(operand),
        ExprKind::Call(call) => call.arguments.is_empty() && DEFAULT_FUNCTIONS.contains(&call.name.name.as_str()),
        _ => false,
    }
}
