//! The rules for a table's columns, and the ALTER forms that change them.

use itertools::Itertools;
use skep_hiveql::ast::{ColumnPosition, Ident};
use skep_schemas::{Column, Error, HiveType, Result, Storage};

/// The catalog's records nest no deeper than their reader allows.
const DEEPEST_TYPE: usize = 32;
const MOST_BUCKETS: u32 = 100_000;

pub(crate) fn check(storage: &Storage, keys: &[Column]) -> Result<()> {
    if storage.columns.is_empty() {
        return Err(Error::invalid("a table needs at least one column that is not a partition key"));
    }
    if let Some(key) = keys.iter().find(|key| storage.columns.iter().any(|column| column.name == key.name)) {
        let error = Error::invalid(format!("{} is both a column and a partition key", key.name));
        return Err(error.hint("name it only after PARTITIONED BY"));
    }
    check_distinct(&storage.columns)?;
    check_distinct(keys)?;
    if let Some(key) = keys.iter().find(|key| !key.ty.is_primitive() || key.ty == HiveType::Void) {
        return Err(Error::invalid(format!("the partition key {} needs a primitive type, not {}", key.name, key.ty)));
    }
    if let Some(column) = storage.columns.iter().find(|column| column.ty.depth() > DEEPEST_TYPE) {
        return Err(Error::limit(format!("the type of {} nests more than {DEEPEST_TYPE} deep", column.name)));
    }
    let check_names = |clause: &str, names: Vec<&String>| match names.iter().duplicates().next() {
        Some(name) => Err(Error::invalid(format!("{clause} names {name} twice"))),
        None => names.iter().try_for_each(|name| position(&storage.columns, name).map(drop)),
    };
    if let Some(buckets) = &storage.buckets {
        check_names("CLUSTERED BY", buckets.columns.iter().collect())?;
        check_names("SORTED BY", buckets.sorted_by.iter().map(|column| &column.name).collect())?;
        if !(1..=MOST_BUCKETS).contains(&buckets.count) {
            return Err(Error::invalid(format!("a table has 1 to {MOST_BUCKETS} buckets, not {}", buckets.count)));
        }
    }
    if let Some(skew) = &storage.skew {
        check_names("SKEWED BY", skew.columns.iter().collect())?;
        if skew.values.iter().any(|value| value.len() != skew.columns.len()) {
            return Err(Error::invalid("each skewed value needs one constant for each column after SKEWED BY"));
        }
    }
    Ok(())
}

pub(super) fn check_distinct(columns: &[Column]) -> Result<()> {
    match columns.iter().map(|column| &column.name).duplicates().next() {
        Some(name) => Err(Error::invalid(format!("duplicate column name: {name}"))),
        None => Ok(()),
    }
}

pub(super) fn unknown<'a>(name: &str, known: impl IntoIterator<Item = &'a Column>) -> Error {
    Error::not_found(format!("there is no column {name}")).suggest(name, known.into_iter().map(|column| &column.name))
}

pub(super) fn position(columns: &[Column], name: &str) -> Result<usize> {
    columns.iter().position(|column| column.name == name).ok_or_else(|| unknown(name, columns))
}

pub(super) fn find(columns: &[Column], name: &Ident) -> Result<usize> {
    position(columns, &name.name).map_err(|error| error.at(name.span))
}

fn members(ty: &HiveType) -> Vec<&HiveType> {
    match ty {
        HiveType::Array(element) => vec![element],
        HiveType::Map(key, value) => vec![key, value],
        HiveType::Struct(fields) => fields.iter().map(|field| &field.ty).collect(),
        HiveType::Union(members) => members.iter().collect(),
        _ => Vec::new(),
    }
}

pub(super) fn holds_void(ty: &HiveType) -> bool {
    *ty == HiveType::Void || members(ty).into_iter().any(holds_void)
}

/// CHANGE COLUMN. The column keeps its comment unless it is given another, and its place in the buckets.
pub(super) fn change(storage: &mut Storage, old: &Ident, new: &Column, place: Option<&ColumnPosition>) -> Result<()> {
    let index = find(&storage.columns, old)?;
    let comment = new.comment.clone().or(storage.columns.remove(index).comment);
    let index = match place {
        Some(ColumnPosition::First) => 0,
        Some(ColumnPosition::After(other)) if other.name != old.name => find(&storage.columns, other)? + 1,
        _ => index,
    };
    storage.columns.insert(index, Column { comment, ..new.clone() });
    rename_references(storage, &old.name, &new.name);
    Ok(())
}

pub(super) fn rename_references(storage: &mut Storage, old: &str, new: &str) {
    let buckets = storage.buckets.iter_mut().flat_map(|buckets| {
        buckets.columns.iter_mut().chain(buckets.sorted_by.iter_mut().map(|column| &mut column.name))
    });
    let names = buckets.chain(storage.skew.iter_mut().flat_map(|skew| &mut skew.columns));
    names.filter(|name| *name == old).for_each(|name| new.clone_into(name));
}

/// Hive compares old and new types position by position, whether or not the table has rows.
pub fn check_compatible(old: &[Column], new: &[Column]) -> Result<()> {
    match old.iter().zip(new).find(|(old, new)| !can_become(&old.ty, &new.ty)) {
        Some((old, new)) => {
            let message = format!("{} {} cannot take the place of {} {}", new.name, new.ty, old.name, old.ty);
            Err(Error::invalid(message)
                .hint("set hive.metastore.disallow.incompatible.col.type.changes=false to allow it"))
        }
        None => Ok(()),
    }
}

/// Lengths, precisions and the members of nested types do not count.
fn can_become(old: &HiveType, new: &HiveType) -> bool {
    use HiveType::{BigInt, Date, Decimal, Double, Float, Int, SmallInt, Timestamp, TinyInt, Void};
    let is_same = |a: &HiveType, b: &HiveType| std::mem::discriminant(a) == std::mem::discriminant(b);
    let rank =
        |ty| [TinyInt, SmallInt, Int, BigInt, Decimal(0, 0), Float, Double].iter().position(|step| is_same(step, ty));
    is_same(old, new)
        || *old == Void
        || new.is_text() && (old.is_text() || old.is_numeric() || matches!(old, Date | Timestamp))
        || old.is_text() && matches!(new, Double | Decimal(..))
        || rank(old).zip(rank(new)).is_some_and(|(old, new)| old < new)
}
