//! History, lineage and undo, each through its statement.

use actix_web::http::StatusCode;
use skep_schemas::api::{DiffQuery, Format, HistoryQuery, Restoration};
use skep_schemas::{Database, Error, Result};

use super::changes::{apply, name, order, partition, table};
use crate::rest::call::{Call, Reply};
use crate::rest::statements::{outcome, rows};
use crate::server::Refusal;
use crate::server::requests::submit;

async fn report(call: &Call, sql: String) -> Reply {
    let request = submit(&call.server, order(call, sql)).await?;
    let receipt = outcome(&request).await.map_err(Refusal::without_position)?;
    rows(&call.server, request, receipt, Format::Json, 0, None).await
}

fn subject(database: Option<String>, table: Option<String>) -> String {
    match (database.as_deref(), table) {
        (database, Some(table)) => {
            format!(" FOR TABLE {}.{}", name(database.unwrap_or(Database::DEFAULT)), name(&table))
        }
        (Some(database), None) => format!(" FOR DATABASE {}", name(database)),
        (None, None) => String::new(),
    }
}

fn version(call: &Call) -> Result<u64> {
    call.part("version").parse().map_err(|_| Error::invalid("a version is a whole number"))
}

pub async fn commits(call: Call) -> Reply {
    let HistoryQuery { database, table, limit } = call.query()?;
    report(&call, format!("SHOW HISTORY{} LIMIT {}", subject(database, table), limit.unwrap_or(100))).await
}

pub async fn diff(call: Call) -> Reply {
    let DiffQuery { from, to, database, table } = call.query()?;
    if database.is_some() && table.is_none() {
        return Err(Error::invalid("`database` needs a `table`").into());
    }
    let to = to.map(|to| format!(" TO {to}")).unwrap_or_default();
    report(&call, format!("SHOW CHANGES FROM VERSION {from}{to}{}", subject(database, table))).await
}

pub async fn lineage(call: Call) -> Reply {
    report(&call, format!("SELECT * FROM sys.lineage WHERE version = {}", version(&call)?)).await
}

pub async fn revert(call: Call) -> Reply {
    apply(&call, format!("REVERT VERSION {}", version(&call)?), StatusCode::OK).await
}

pub async fn restore(mut call: Call) -> Reply {
    let Restoration { version, partition: values } = call.body().await?;
    let only = if values.is_empty() { String::new() } else { partition(values) };
    apply(&call, format!("RESTORE TABLE {} {only} TO VERSION AS OF {version}", table(&call)), StatusCode::OK).await
}

pub async fn undrop_table(call: Call) -> Reply {
    apply(&call, format!("UNDROP TABLE {}", table(&call)), StatusCode::OK).await
}

pub async fn undrop_database(call: Call) -> Reply {
    apply(&call, format!("UNDROP DATABASE {}", name(&call.part("database"))), StatusCode::OK).await
}
