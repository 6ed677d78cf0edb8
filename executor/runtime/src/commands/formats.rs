//! From ROW FORMAT and STORED AS to the classes and properties that the catalog keeps.

use skep_hiveql::ast::{FileFormat, RowFormat, StorageClauses};
use skep_schemas::{Column, Error, Result, Settings, Storage, Table, TableKind, settings};
use skep_storage::{AVRO, Classes, RCFILE, SCHEMA_FETCHED, SCHEMA_LITERAL, SCHEMA_URL, TEXTFILE};

use crate::context::Context;

/// Output formats that Hive replaces with its own.
const SUBSTITUTES: &[(&str, &str)] = &[
    ("org.apache.hadoop.hive.ql.io.IgnoreKeyTextOutputFormat", TEXTFILE.output_format),
    ("org.apache.hadoop.mapred.SequenceFileOutputFormat", "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat"),
];

/// Delimited text, unless the clauses say otherwise.
pub(crate) fn storage(
    row_format: Option<&RowFormat>,
    file_format: Option<&FileFormat>,
    columns: Vec<Column>,
) -> Result<Storage> {
    let mut storage = TEXTFILE.storage(columns);
    apply(&mut storage, row_format, file_format)?;
    Ok(storage)
}

/// The session's default format for such a table, unless the clauses say otherwise.
pub(super) fn table_storage(
    settings: &Settings,
    clauses: &StorageClauses,
    columns: Vec<Column>,
    kind: TableKind,
) -> Result<Storage> {
    let own = match kind {
        TableKind::Managed => Some(settings.get(&settings::MANAGED_FILE_FORMAT)),
        TableKind::MaterializedView => Some(settings.get(&settings::VIEW_FILE_FORMAT)),
        _ => None,
    };
    let default =
        own.filter(|name| !name.eq_ignore_ascii_case("none")).unwrap_or_else(|| settings.get(&settings::FILE_FORMAT));
    let mut storage =
        if clauses.file_format.is_some() { &TEXTFILE } else { Classes::named(&default)? }.storage(columns);
    apply(&mut storage, None, clauses.file_format.as_ref())?;
    if storage.serde == RCFILE.serde {
        storage.serde = settings.get(&settings::RCFILE_SERDE);
    }
    apply(&mut storage, clauses.row_format.as_ref(), None)?;
    Ok(storage)
}

pub(super) fn apply(
    storage: &mut Storage,
    row_format: Option<&RowFormat>,
    file_format: Option<&FileFormat>,
) -> Result<()> {
    match file_format {
        Some(FileFormat::Named(name)) => {
            let classes = Classes::named(&name.name).map_err(|error| error.at(name.span))?;
            storage.serde = classes.serde.to_owned();
            storage.input_format = classes.input_format.to_owned();
            storage.output_format = classes.output_format.to_owned();
        }
        Some(FileFormat::Classes { input, output, serde }) => {
            let substitute = SUBSTITUTES.iter().find(|(class, _)| class == output);
            storage.input_format.clone_from(input);
            storage.output_format = substitute.map_or(output.as_str(), |(_, substitute)| substitute).to_owned();
            serde.iter().for_each(|serde| storage.serde.clone_from(serde));
        }
        Some(FileFormat::Handler { class, .. }) => {
            return Err(Error::unsupported(format!("Skep cannot run the storage handler {class}")));
        }
        None => {}
    }
    if let Some(RowFormat { serde, properties }) = row_format {
        serde.iter().for_each(|serde| storage.serde.clone_from(serde));
        storage.serde_properties.extend(properties.clone());
    }
    Ok(())
}

fn avro_property<'a>(table: &'a Table, key: &str) -> Option<&'a String> {
    let value = table.properties.get(key).or(table.storage.serde_properties.get(key));
    value.filter(|value| table.storage.serde == AVRO.serde && *value != "none")
}

/// Whether an Avro schema gives the table its columns.
pub(super) fn has_schema(table: &Table) -> bool {
    [SCHEMA_LITERAL, SCHEMA_URL].iter().any(|key| avro_property(table, key).is_some())
}

/// Keeps a copy of what `avro.schema.url` holds, so that each version of the table has the schema that it was read by.
pub(super) fn fetch_schema(context: &Context, table: &mut Table) -> Result<()> {
    table.properties.remove(SCHEMA_FETCHED);
    if let (None, Some(url)) = (avro_property(table, SCHEMA_LITERAL), avro_property(table, SCHEMA_URL)) {
        let bytes = context.snapshot.file_at(&super::resolve(context, url, false)?)?.read()?;
        let text = String::from_utf8_lossy(&bytes);
        table.properties.insert(SCHEMA_FETCHED.to_owned(), text.trim_start_matches('\u{FEFF}').to_owned());
    }
    Ok(())
}
