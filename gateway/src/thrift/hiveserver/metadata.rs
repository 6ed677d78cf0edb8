//! What JDBC's DatabaseMetaData asks for, in the columns that it prescribes.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int16Array, Int32Array, RecordBatch, StringViewArray};
use serde_json::{Value, json};
use skep_schemas::catalog::{Constraint, ConstraintRule};
use skep_schemas::{Column, Error, HiveType, Result, Table, TableKind};
use skep_warehouse::Snapshot;

use super::columns::identify;
use crate::thrift::patterns::Pattern;
use crate::thrift::wire::{Opaque, fields};

pub type Listing = (Vec<Column>, RecordBatch);

/// A column of `heading` holds text, unless its name ends in `:i` for INT, `:s` for SMALLINT or `:b` for BOOLEAN. A row
/// is an array, which may stop before its last NULLs.
fn listing(heading: &str, rows: impl IntoIterator<Item = Value>) -> Result<Listing> {
    let rows: Vec<Value> = rows.into_iter().collect();
    let column = |(index, word): (usize, &str)| {
        let (cells, (name, kind)) = (rows.iter().map(|row| &row[index]), word.split_once(':').unwrap_or((word, "")));
        let (ty, array): (_, ArrayRef) = match kind {
            "i" => (HiveType::Int, Arc::new(cells.map(|cell| Some(cell.as_i64()? as i32)).collect::<Int32Array>())),
            "s" => {
                (HiveType::SmallInt, Arc::new(cells.map(|cell| Some(cell.as_i64()? as i16)).collect::<Int16Array>()))
            }
            "b" => (HiveType::Boolean, Arc::new(cells.map(Value::as_bool).collect::<BooleanArray>())),
            _ => (HiveType::String, Arc::new(cells.map(Value::as_str).collect::<StringViewArray>())),
        };
        (Column::new(name, ty), ("", array, true))
    };
    let (columns, arrays): (_, Vec<_>) = heading.split_whitespace().enumerate().map(column).unzip();
    Ok((columns, RecordBatch::try_from_iter_with_nullable(arrays).map_err(|cause| Error::internal(cause.to_string()))?))
}

/// By ODBC's numbers.
pub fn info(kind: i32, user: &str) -> Result<Opaque> {
    let longest_name = 128i64;
    Ok(match kind {
        13 => fields!(1 => "Hive"),
        14 => fields!(1 => "\\"),
        17 => fields!(1 => "Apache Hive"),
        18 => fields!(1 => "3.1.3"),
        29 => fields!(1 => "`"),
        30 | 32 | 35 => fields!(6 => longest_name),
        47 => fields!(1 => user),
        // The keywords beyond ODBC's own.
        10006 => fields!(1 => "CLUSTER,DISTRIBUTE,LATERAL,OVERWRITE,PARTITION,REGEXP,RLIKE,TABLESAMPLE,TRANSFORM"),
        _ => return Err(Error::unsupported(format!("Unrecognized GetInfoType value: {kind}"))),
    })
}

pub fn catalogs() -> Result<Listing> {
    listing("TABLE_CAT", [])
}

fn databases(catalog: &Snapshot, pattern: &str) -> Result<Vec<String>> {
    let (pattern, all) = (Pattern::jdbc(pattern)?, catalog.databases()?.into_iter());
    Ok(all.map(|database| database.name).filter(|name| pattern.matches(name)).collect())
}

fn matching(catalog: &Snapshot, schema: &str, table: &str) -> Result<Vec<Arc<Table>>> {
    let (pattern, mut found) = (Pattern::jdbc(table)?, Vec::new());
    for database in databases(catalog, schema)? {
        for name in catalog.table_names(&database)?.into_iter().filter(|name| pattern.matches(name)) {
            found.extend(catalog.find_table(&skep_schemas::TableName { database: database.clone(), table: name })?);
        }
    }
    Ok(found)
}

pub fn schemas(catalog: &Snapshot, pattern: &str) -> Result<Listing> {
    listing("TABLE_SCHEM TABLE_CATALOG", databases(catalog, pattern)?.iter().map(|name| json!([name, ""])))
}

pub fn table_types() -> Result<Listing> {
    listing("TABLE_TYPE", ["MATERIALIZED_VIEW", "TABLE", "VIEW"].map(|name| json!([name])))
}

pub fn tables(catalog: &Snapshot, schema: &str, table: &str, kinds: &[String]) -> Result<Listing> {
    let rows = matching(catalog, schema, table)?.into_iter().filter_map(|table| {
        let kind = match table.kind {
            TableKind::Managed | TableKind::External => "TABLE",
            TableKind::View => "VIEW",
            TableKind::MaterializedView => "MATERIALIZED_VIEW",
        };
        let is_it =
            |wanted: &String| [kind, table.kind.hive_name()].iter().any(|name| name.eq_ignore_ascii_case(wanted));
        (kinds.is_empty() || kinds.iter().any(is_it))
            .then(|| json!(["", table.name.database, table.name.table, kind, table.properties.get("comment")]))
    });
    let heading = "TABLE_CAT TABLE_SCHEM TABLE_NAME TABLE_TYPE REMARKS TYPE_CAT TYPE_SCHEM TYPE_NAME \
        SELF_REFERENCING_COL_NAME REF_GENERATION";
    listing(heading, rows)
}

/// A type's size, its digits after the point, and its radix.
fn measures(ty: &HiveType) -> [Option<u32>; 3] {
    let number = |size, digits| [Some(size), Some(digits), Some(10)];
    match *ty {
        HiveType::Boolean => [None, Some(0), None],
        HiveType::TinyInt => number(3, 0),
        HiveType::SmallInt => number(5, 0),
        HiveType::Int => number(10, 0),
        HiveType::BigInt => number(19, 0),
        HiveType::Float => number(7, 7),
        HiveType::Double => number(15, 15),
        HiveType::Decimal(precision, scale) => number(precision.into(), scale.into()),
        HiveType::String | HiveType::Binary => [Some(i32::MAX as u32), None, None],
        HiveType::Varchar(length) | HiveType::Char(length) => [Some(length), None, None],
        HiveType::Date => [Some(10), None, None],
        HiveType::Timestamp => [Some(29), Some(9), None],
        HiveType::TimestampLocal => [Some(31), Some(9), None],
        _ => [None; 3],
    }
}

pub fn columns(catalog: &Snapshot, schema: &str, table: &str, column: &str) -> Result<Listing> {
    let (pattern, mut rows) = (Pattern::jdbc(column)?, Vec::new());
    for table in matching(catalog, schema, table)? {
        for (position, Column { name, ty, comment }) in
            (1..).zip(table.columns()).filter(|(_, it)| pattern.matches(&it.name))
        {
            let rules = || table.constraints.iter().filter(|it| it.columns.contains(name)).map(|it| &it.rule);
            let is_nullable = !rules().any(|rule| matches!(rule, ConstraintRule::NotNull | ConstraintRule::PrimaryKey));
            let default =
                rules().find_map(|rule| if let ConstraintRule::Default(text) = rule { Some(text) } else { None });
            let ([size, digits, radix], (_, plain, number)) = (measures(ty), identify(ty));
            let spelt = if ty.is_primitive() { ty.to_string().to_uppercase() } else { ty.to_string() };
            let spelt = if matches!(ty, HiveType::Varchar(_) | HiveType::Char(_)) { plain } else { &spelt };
            rows.push(json!([
                null,
                table.name.database,
                table.name.table,
                name,
                number,
                spelt,
                size,
                null,
                digits,
                radix,
                u8::from(is_nullable),
                comment,
                default,
                null,
                null,
                null,
                position,
                if is_nullable { "YES" } else { "NO" },
                null,
                null,
                null,
                null,
                "NO"
            ]));
        }
    }
    let heading = "TABLE_CAT TABLE_SCHEM TABLE_NAME COLUMN_NAME DATA_TYPE:i TYPE_NAME COLUMN_SIZE:i BUFFER_LENGTH:i \
        DECIMAL_DIGITS:i NUM_PREC_RADIX:i NULLABLE:i REMARKS COLUMN_DEF SQL_DATA_TYPE:i SQL_DATETIME_SUB:i \
        CHAR_OCTET_LENGTH:i ORDINAL_POSITION:i IS_NULLABLE SCOPE_CATALOG SCOPE_SCHEMA SCOPE_TABLE SOURCE_DATA_TYPE:s \
        IS_AUTO_INCREMENT";
    listing(heading, rows)
}

pub fn types() -> Result<Listing> {
    use HiveType::*;
    let any = || Box::new(Void);
    let all = [
        Void,
        Boolean,
        TinyInt,
        SmallInt,
        Int,
        BigInt,
        Float,
        Double,
        String,
        Char(255),
        Varchar(65535),
        Date,
        Timestamp,
        TimestampLocal,
        IntervalYearMonth,
        IntervalDayTime,
        Binary,
        Decimal(38, 0),
        Array(any()),
        Map(any(), any()),
        Struct(Vec::new()),
        Union(Vec::new()),
    ];
    let rows = all.map(|ty| {
        let ([size, _, radix], (_, name, number)) = (measures(&ty), identify(&ty));
        let (precision, searchable) = (size.filter(|_| ty.is_numeric()), if ty.is_primitive() { 3 } else { 0 });
        json!([
            name,
            number,
            precision,
            null,
            null,
            null,
            1,
            ty.is_text(),
            searchable,
            !ty.is_numeric(),
            false,
            false,
            null,
            0,
            0,
            null,
            null,
            radix
        ])
    });
    let heading = "TYPE_NAME DATA_TYPE:i PRECISION:i LITERAL_PREFIX LITERAL_SUFFIX CREATE_PARAMS NULLABLE:s \
        CASE_SENSITIVE:b SEARCHABLE:s UNSIGNED_ATTRIBUTE:b FIXED_PREC_SCALE:b AUTO_INCREMENT:b LOCAL_TYPE_NAME \
        MINIMUM_SCALE:s MAXIMUM_SCALE:s SQL_DATA_TYPE:i SQL_DATETIME_SUB:i NUM_PREC_RADIX:i";
    listing(heading, rows)
}

pub fn functions(catalog: &Snapshot, pattern: &str) -> Result<Listing> {
    let pattern = Pattern::jdbc(pattern)?;
    let built_in = skep_functions::names().into_iter().filter(|name| pattern.matches(name)).map(|name| {
        let gives_table = matches!(skep_functions::kind(name), Some(skep_functions::Kind::Table));
        let help = skep_functions::help(name, false).unwrap_or_default().join(" ");
        json!([null, null, name, help, if gives_table { 2 } else { 1 }, name])
    });
    let own = catalog.functions()?.into_iter().filter(|function| pattern.matches(&function.name));
    let own = own.map(|function| json!([null, function.database, function.name, "", 0, function.class]));
    listing("FUNCTION_CAT FUNCTION_SCHEM FUNCTION_NAME REMARKS FUNCTION_TYPE:i SPECIFIC_NAME", built_in.chain(own))
}

/// The calls about keys take names, not patterns. An empty one stands for any.
fn named(catalog: &Snapshot, schema: &str, table: &str) -> Result<Vec<Arc<Table>>> {
    matching(catalog, &schema.replace('_', "\\_"), &table.replace('_', "\\_"))
}

pub fn primary_keys(catalog: &Snapshot, schema: &str, table: &str) -> Result<Listing> {
    let mut rows = Vec::new();
    for table in named(catalog, schema, table)? {
        for Constraint { name, columns, .. } in
            table.constraints.iter().filter(|it| it.rule == ConstraintRule::PrimaryKey)
        {
            rows.extend(
                (1..)
                    .zip(columns)
                    .map(|(at, column)| json!([null, table.name.database, table.name.table, column, at, name])),
            );
        }
    }
    listing("TABLE_CAT TABLE_SCHEM TABLE_NAME COLUMN_NAME KEY_SEQ:i PK_NAME", rows)
}

pub fn foreign_keys(catalog: &Snapshot, [parent_schema, parent, schema, table]: [&str; 4]) -> Result<Listing> {
    let (no_action, not_deferrable, mut rows) = (3, 7, Vec::new());
    let fits = |wanted: &str, name: &str| wanted.is_empty() || wanted.eq_ignore_ascii_case(name);
    for child in named(catalog, schema, table)? {
        for Constraint { name, columns: own, rule, .. } in &child.constraints {
            let ConstraintRule::ForeignKey { table, columns } = rule else { continue };
            if fits(parent_schema, &table.database) && fits(parent, &table.table) {
                let key = catalog.find_table(table).ok().flatten().and_then(|parent| {
                    Some(parent.constraints.iter().find(|it| it.rule == ConstraintRule::PrimaryKey)?.name.clone())
                });
                rows.extend((1..).zip(columns.iter().zip(own)).map(|(at, (theirs, own))| {
                    json!([
                        null,
                        table.database,
                        table.table,
                        theirs,
                        null,
                        child.name.database,
                        child.name.table,
                        own,
                        at,
                        no_action,
                        no_action,
                        name,
                        key,
                        not_deferrable
                    ])
                }));
            }
        }
    }
    let heading = "PKTABLE_CAT PKTABLE_SCHEM PKTABLE_NAME PKCOLUMN_NAME FKTABLE_CAT FKTABLE_SCHEM FKTABLE_NAME \
        FKCOLUMN_NAME KEY_SEQ:i UPDATE_RULE:i DELETE_RULE:i FK_NAME PK_NAME DEFERRABILITY:i";
    listing(heading, rows)
}
