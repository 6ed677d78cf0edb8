//! Each change is written as the statement that makes it, which then has the same rules and the same place in the
//! log as any other. Names and values go into it only through [`name`] and [`text`].

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use itertools::Itertools;
use sha2::{Digest, Sha256};
pub(super) use skep_hiveql::back_quoted as name;
use skep_hiveql::{parse_type, split};
use skep_schemas::api::{
    Changed, DropQuery, NewDatabase, NewPartition, NewTable, PropertiesChange, ResultColumn, SessionRequest,
    UploadQuery,
};
use skep_schemas::settings::{HTTP_MAX_RESULT, HTTP_MAX_UPLOAD, IGNORE_MISSING, SUBSTITUTE, UNIQUE_COLUMN_NAMES};
use skep_schemas::{Error, Properties, Result};
use tempfile::TempDir;
use tokio::io::{AsyncWriteExt, BufWriter};

use super::partitions::pairs;
use crate::rest::call::{Call, Reply};
use crate::rest::statements::outcome;
use crate::server::Refusal;
use crate::server::requests::{Order, fingerprint, submit};

fn text(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

fn clause(words: &str, value: &Option<String>) -> String {
    value.as_ref().map(|value| format!(" {words} {}", text(value))).unwrap_or_default()
}

fn properties(words: &str, properties: &Properties) -> String {
    let list = properties.iter().map(|(key, value)| format!("{} = {}", text(key), text(value))).join(", ");
    if list.is_empty() { list } else { format!(" {words} ({list})") }
}

pub(super) fn partition(values: impl IntoIterator<Item = (String, String)>) -> String {
    format!(
        "PARTITION ({})",
        values.into_iter().map(|(key, value)| format!("{} = {}", name(&key), text(&value))).join(", ")
    )
}

fn columns(columns: &[ResultColumn]) -> Result<String> {
    let column = |column: &ResultColumn| {
        // A whole type, on a line of its own in case it ends with a comment.
        parse_type(&column.ty)
            .map_err(|error| Error { message: format!("the type of {}: {}", column.name, error.message), ..error })?;
        let ty = split(&column.ty).next().map(|piece| piece.text).unwrap_or_default();
        Ok(format!("{} {ty}\n{}", name(&column.name), clause("COMMENT", &column.comment)))
    };
    Ok(format!("({})", columns.iter().map(column).collect::<Result<Vec<_>>>()?.join(", ")))
}

pub(super) fn table(call: &Call) -> String {
    format!("{}.{}", name(&call.part("database")), name(&call.part("table")))
}

pub(super) async fn apply(call: &Call, sql: String, status: StatusCode) -> Reply {
    apply_with(call, fingerprint(&sql), sql, None, status).await
}

pub(super) fn order(call: &Call, sql: String) -> Order {
    let settings = [SUBSTITUTE.key, IGNORE_MISSING.key, UNIQUE_COLUMN_NAMES.key]
        .map(|key| (key.to_owned(), "false".to_owned()))
        .into();
    let (setup, room) = (
        SessionRequest { settings, ..SessionRequest::default() },
        call.server.service.settings.get(&HTTP_MAX_RESULT).0,
    );
    Order { sql, setup, user: call.user.clone(), trace: call.trace.clone(), room, ..Order::default() }
}

async fn apply_with(
    call: &Call,
    fingerprint: String,
    sql: String,
    files: Option<TempDir>,
    status: StatusCode,
) -> Reply {
    let order = Order { fingerprint, files, key: call.idempotency_key()?, ..order(call, sql) };
    let request = submit(&call.server, order).await?;
    let done = outcome(&request).await.map_err(Refusal::without_position)?;
    let changed = Changed { version: done.status.version.unwrap_or_default(), warnings: done.status.warnings };
    Ok(HttpResponse::build(status).json(changed))
}

pub async fn create_database(mut call: Call) -> Reply {
    let new: NewDatabase = call.body().await?;
    let clauses = [
        clause("COMMENT", &new.comment),
        clause("LOCATION", &new.location),
        properties("WITH DBPROPERTIES", &new.properties),
    ];
    apply(&call, format!("CREATE DATABASE {}{}", name(&new.name), clauses.concat()), StatusCode::CREATED).await
}

async fn alter(mut call: Call, subject: String, words: &str) -> Reply {
    let change: PropertiesChange = call.body().await?;
    if change.properties.is_empty() {
        return Err(Error::invalid("`properties` is empty").into());
    }
    apply(&call, format!("ALTER {subject}{}", properties(words, &change.properties)), StatusCode::OK).await
}

pub async fn alter_database(call: Call) -> Reply {
    let subject = format!("DATABASE {}", name(&call.part("database")));
    alter(call, subject, "SET DBPROPERTIES").await
}

pub async fn drop_database(call: Call) -> Reply {
    let DropQuery { cascade } = call.query()?;
    let sql = format!("DROP DATABASE {}{}", name(&call.part("database")), if cascade { " CASCADE" } else { "" });
    apply(&call, sql, StatusCode::OK).await
}

pub async fn create_table(mut call: Call) -> Reply {
    let new: NewTable = call.body().await?;
    let (database, external) = (name(&call.part("database")), if new.external { "EXTERNAL " } else { "" });
    let parts = [
        format!("CREATE {external}TABLE {database}.{} {}", name(&new.name), columns(&new.columns)?),
        clause("COMMENT", &new.comment),
        if new.partition_keys.is_empty() {
            String::new()
        } else {
            format!(" PARTITIONED BY {}", columns(&new.partition_keys)?)
        },
        clause("ROW FORMAT DELIMITED FIELDS TERMINATED BY", &new.delimiter),
        new.format.map(|format| format!(" STORED AS {}", name(&format))).unwrap_or_default(),
        clause("LOCATION", &new.location),
        properties("TBLPROPERTIES", &new.properties),
    ];
    apply(&call, parts.concat(), StatusCode::CREATED).await
}

pub async fn alter_table(call: Call) -> Reply {
    let subject = format!("TABLE {}", table(&call));
    alter(call, subject, "SET TBLPROPERTIES").await
}

pub async fn drop_table(call: Call) -> Reply {
    apply(&call, format!("DROP TABLE {}", table(&call)), StatusCode::OK).await
}

pub async fn add_partition(mut call: Call) -> Reply {
    let new: NewPartition = call.body().await?;
    let sql =
        format!("ALTER TABLE {} ADD {}{}", table(&call), partition(new.values), clause("LOCATION", &new.location));
    apply(&call, sql, StatusCode::CREATED).await
}

pub async fn drop_partition(call: Call) -> Reply {
    let sql = format!("ALTER TABLE {} DROP {}", table(&call), partition(pairs(&call.part("partition"))?));
    apply(&call, sql, StatusCode::OK).await
}

pub async fn upload(mut call: Call) -> Reply {
    let query: UploadQuery = call.query()?;
    let file_name = query.name.as_deref().unwrap_or("upload");
    let is_plain = file_name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if !is_plain || file_name.len() > 200 || !file_name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        let message =
            "`name` has up to 200 letters, digits, dots, dashes and underscores, and starts with a letter or digit";
        return Err(Error::invalid(message).into());
    }
    let target = format!(
        "{}INTO TABLE {} {}",
        if query.overwrite { "OVERWRITE " } else { "" },
        table(&call),
        query.partition.as_deref().map(pairs).transpose()?.map(partition).unwrap_or_default()
    );
    let server = call.server.clone();
    let failed = |cause| Error::io("keep the upload in", server.requests.folder(), cause);
    let folder = tempfile::Builder::new().prefix("upload-").tempdir_in(server.requests.folder()).map_err(failed)?;
    let path = folder.path().join(file_name);
    let mut file = BufWriter::with_capacity(1 << 20, tokio::fs::File::create(&path).await.map_err(failed)?);
    let (mut room, mut digest) = (server.service.settings.get(&HTTP_MAX_UPLOAD).0, Sha256::new());
    while let Some(chunk) = call.chunk(room, HTTP_MAX_UPLOAD.key).await? {
        room -= chunk.len() as u64;
        digest.update(&chunk);
        file.write_all(&chunk).await.map_err(failed)?;
    }
    file.flush().await.map_err(failed)?;
    let fingerprint = fingerprint(&(&target, file_name, hex::encode(digest.finalize())));
    let sql = format!("LOAD DATA LOCAL INPATH {} {target}", text(&path.to_string_lossy()));
    apply_with(&call, fingerprint, sql, Some(folder), StatusCode::CREATED).await
}
