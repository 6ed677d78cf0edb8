//! `/v1/statements`: runs a script, and answers with the result of its last statement.

use actix_web::web::{self, Bytes, Data, Json, ServiceConfig};
use arrow::array::RecordBatch;
use serde_json::value::RawValue;
use skep_functions::TimeZone;
use skep_runtime::Output;
use skep_schemas::api::{ResultColumn, SessionRequest, StatementRequest, StatementResult};
use skep_schemas::catalog::StatementId;
use skep_schemas::{Column, Error, HiveType, Result, Version};

use super::problem::Refusal;
use super::sessions::Handle;
use super::{Server, parse, rows};
use crate::session::{Client, Failure, Script, Started};

/// A result is held whole until it is sent.
const MAX_RESULT_BYTES: usize = 64 << 20;

pub fn routes(routes: &mut ServiceConfig) {
    routes.route("/statements", web::post().to(run));
}

async fn run(server: Data<Server>, body: actix_web::Result<Bytes>) -> Result<Json<StatementResult>, Refusal> {
    let request: StatementRequest = parse(body)?;
    let handle = match request.session {
        Some(id) => server.sessions.get(id)?,
        None => Handle::new(&server, &SessionRequest::default())?,
    };
    let cancel = handle.closed.child_token();
    // This future is dropped if the client hangs up.
    let _hang_up = cancel.clone().drop_guard();
    let (mut session, service) = (handle.session.lock_owned().await, server.service.clone());
    let work = move || {
        let mut answer = Answer::default();
        let _ = session.run_script(Script { text: &request.sql, ..Script::default() }, &mut answer, &cancel)?;
        let last = answer.last.ok_or_else(|| Error::syntax("`sql` holds no statement"))?;
        let version = last.version.map_or_else(|| service.warehouse.version(), Ok)?;
        Ok(last.into_result(version, answer.warnings)?)
    };
    server.blocking(work).await.map(Json)
}

#[derive(Default)]
struct Answer {
    last: Option<Gathered>,
    warnings: Vec<String>,
}

/// One statement's result.
struct Gathered {
    statement: StatementId,
    trace: String,
    zone: TimeZone,
    version: Option<Version>,
    columns: Vec<Column>,
    /// JSON arrays, each followed by a comma.
    rows: Vec<u8>,
    /// What came as bytes, such as the output of `dfs`, and becomes a row for each line.
    bytes: Vec<u8>,
}

impl Gathered {
    fn into_result(mut self, version: Version, warnings: Vec<String>) -> Result<StatementResult> {
        for line in String::from_utf8_lossy(&self.bytes).lines() {
            self.columns.resize(1, Column::new("output", HiveType::String));
            self.rows.extend(format!("{},", serde_json::json!([line])).bytes());
        }
        self.rows.pop();
        let rows = RawValue::from_string(format!("[{}]", String::from_utf8_lossy(&self.rows)));
        let columns =
            self.columns.into_iter().map(|column| ResultColumn { name: column.name, ty: column.ty.to_string() });
        let rows = rows.map_err(|cause| Error::internal(cause.to_string()))?;
        Ok(StatementResult {
            statement: self.statement,
            trace: self.trace,
            version,
            columns: columns.collect(),
            rows,
            warnings,
        })
    }
}

impl Answer {
    /// Adds to the running statement's result, within the limit.
    fn gather(&mut self, add: impl FnOnce(&mut Gathered) -> Result<()>) -> Result<()> {
        let last = self.last.as_mut().ok_or_else(|| Error::internal("a result came before its statement"))?;
        add(last)?;
        if last.rows.len() + last.bytes.len() > MAX_RESULT_BYTES {
            return Err(Error::limit(format!("the result is larger than the limit of {} MiB", MAX_RESULT_BYTES >> 20))
                .hint("add a LIMIT, or write it to files with INSERT OVERWRITE DIRECTORY"));
        }
        Ok(())
    }
}

impl Output for Answer {
    fn columns(&mut self, columns: &[Column]) -> Result<()> {
        self.gather(|last| {
            last.columns = columns.to_vec();
            Ok(())
        })
    }

    fn rows(&mut self, batch: &RecordBatch) -> Result<()> {
        self.gather(|last| rows::write(batch, &last.columns, &last.zone, &mut last.rows))
    }

    fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.gather(|last| {
            last.bytes.extend(bytes);
            Ok(())
        })
    }

    fn warning(&mut self, message: &str) {
        self.warnings.push(message.to_owned());
    }
}

impl Client for Answer {
    fn begin(&mut self, started: &Started) {
        self.last = Some(Gathered {
            statement: started.request.id,
            trace: started.request.trace_id.clone().unwrap_or_default(),
            zone: started.zone,
            version: None,
            columns: Vec::new(),
            rows: Vec::new(),
            bytes: Vec::new(),
        });
    }

    fn end(&mut self, version: Option<Version>) -> Result<()> {
        self.last.iter_mut().for_each(|last| last.version = version);
        Ok(())
    }

    /// If the script goes on, its failures are warnings.
    fn failed(&mut self, failure: &Failure) {
        self.warnings.push(format!("FAILED: {failure}"));
    }
}
