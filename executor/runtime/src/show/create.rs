//! SHOW CREATE: the statement that would make a table, view or database again.

use itertools::join;
pub use skep_hiveql::back_quoted as name;
use skep_schemas::catalog::Buckets;
use skep_schemas::{Column, Database, HiveType, Properties, Table, TableKind};

use super::facts::visible;

/// A name that Hive prints bare, where it can be read back so.
fn bare(text: &str) -> String {
    let plain = !text.starts_with('_') && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if plain && !skep_hiveql::is_reserved(text) { text.to_owned() } else { name(text) }
}

pub fn string(text: &str) -> String {
    format!("'{}'", visible(&text.replace('\\', "\\\\").replace('\'', "\\'").replace(';', "\\;")))
}

pub fn type_text(ty: &HiveType) -> String {
    match ty {
        HiveType::Array(element) => format!("array<{}>", type_text(element)),
        HiveType::Map(key, value) => format!("map<{key},{}>", type_text(value)),
        HiveType::Union(members) => format!("uniontype<{}>", join(members.iter().map(type_text), ",")),
        HiveType::Struct(fields) => {
            format!(
                "struct<{}>",
                join(fields.iter().map(|field| format!("{}:{}", bare(&field.name), type_text(&field.ty))), ",")
            )
        }
        _ => ty.to_string(),
    }
}

/// The rest of a list whose `(` has been written: an item a line.
fn indented(items: impl IntoIterator<Item = String>) -> String {
    format!("\n  {})", join(items, ", \n  "))
}

fn comment(column: &Column) -> String {
    column.comment.as_ref().map(|comment| format!(" COMMENT {}", string(comment))).unwrap_or_default()
}

pub fn columns(columns: &[Column]) -> String {
    indented(
        columns.iter().map(|column| format!("{} {}{}", name(&column.name), type_text(&column.ty), comment(column))),
    )
}

/// The clause with those of `properties` that are `shown`, if there are any.
fn properties(clause: &str, properties: &Properties, shown: impl Fn(&str, &str) -> bool) -> Option<String> {
    let pairs = properties.iter().filter(|(key, value)| shown(key, value));
    let pairs: Vec<_> = pairs.map(|(key, value)| format!("{}={}", string(key), string(value))).collect();
    (!pairs.is_empty()).then(|| format!("{clause}{}", indented(pairs)))
}

pub fn buckets(buckets: &Buckets) -> String {
    let order = buckets
        .sorted_by
        .iter()
        .map(|key| format!("{} {}", bare(&key.name), if key.ascending { "ASC" } else { "DESC" }));
    let order =
        if buckets.sorted_by.is_empty() { String::new() } else { format!("SORTED BY ( {} \n", indented(order)) };
    format!(
        "CLUSTERED BY ( {} \n{order}INTO {} BUCKETS",
        indented(buckets.columns.iter().map(|key| bare(key))),
        buckets.count
    )
}

pub fn database(database: &Database) -> String {
    let clauses = [
        Some(format!("CREATE DATABASE {}", name(&database.name))),
        database.comment.as_ref().map(|comment| format!("COMMENT\n  {}", string(comment))),
        Some(format!("LOCATION\n  {}", string(&database.location.0))),
        properties("WITH DBPROPERTIES (", &database.properties, |_, _| true),
    ];
    join(clauses.iter().flatten(), "\n")
}

pub fn table(table: &Table, qualified: bool) -> String {
    titled(table, &name(&if qualified { table.name.to_string() } else { table.name.table.clone() }))
}

pub fn titled(table: &Table, title: &str) -> String {
    let storage = &table.storage;
    if let Some(view) = &table.view {
        if table.kind == TableKind::MaterializedView {
            return format!("CREATE MATERIALIZED VIEW {title} AS {}", view.query);
        }
        // The stored query does not carry the names that the view gave its columns.
        let names = join(table.columns().map(|column| format!("{}{}", name(&column.name), comment(column))), ", ");
        let keys = join(table.partition_keys.iter().map(|key| name(&key.name)), ", ");
        let keys = if keys.is_empty() { keys } else { format!(" PARTITIONED ON ({keys})") };
        return format!("CREATE VIEW {title} ({names}){keys} AS {}", view.query);
    }
    let temporary = if table.temporary { "TEMPORARY " } else { "" };
    let external = if table.kind == TableKind::External { "EXTERNAL " } else { "" };
    let skew = storage.skew.as_ref().map(|skew| {
        let values =
            skew.values.iter().map(|values| format!("({})", join(values.iter().map(|value| string(value)), ",")));
        let directories = if skew.as_directories { "\n  STORED AS DIRECTORIES" } else { "" };
        format!(
            "SKEWED BY ({})\n  ON ({}){directories}",
            join(skew.columns.iter().map(|key| bare(key)), ","),
            join(values, ",")
        )
    });
    let serde_properties = properties("WITH SERDEPROPERTIES ( ", &storage.serde_properties, |key, value| {
        (key, value) != ("serialization.format", "1")
    });
    let clauses = [
        Some(format!("CREATE {temporary}{external}TABLE {title}({}", columns(&storage.columns))),
        table.properties.get("comment").map(|comment| format!("COMMENT {}", string(comment))),
        (!table.partition_keys.is_empty()).then(|| format!("PARTITIONED BY ( {}", columns(&table.partition_keys))),
        storage.buckets.as_ref().map(buckets),
        skew,
        Some(format!("ROW FORMAT SERDE \n  {} ", string(&storage.serde))),
        serde_properties.map(|clause| clause + " "),
        Some(format!("STORED AS INPUTFORMAT \n  {} ", string(&storage.input_format))),
        Some(format!("OUTPUTFORMAT \n  {}", string(&storage.output_format))),
        table.location.as_ref().map(|location| format!("LOCATION\n  {}", string(&location.0))),
        properties("TBLPROPERTIES (", &table.properties, |key, _| !["comment", "EXTERNAL"].contains(&key)),
    ];
    join(clauses.iter().flatten(), "\n")
}
