//! The messages of `/v1/statements`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use uuid::Uuid;

use super::{Problem, Seconds};
use crate::catalog::{SessionId, StatementId};
use crate::{Column, Version};

/// The body of `POST /v1/statements`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StatementRequest {
    /// One statement, or several with semicolons between them.
    #[schemars(example = &"select 1")]
    pub sql: String,
    /// The value of each `:name` in `sql`: a string, a number, a boolean or null.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Option<Scalar>>")]
    pub parameters: BTreeMap<String, Box<RawValue>>,
    /// Without one, the request has a session of its own.
    pub session: Option<SessionId>,
    /// The database of the request's own session.
    pub database: Option<String>,
    /// The settings of the request's own session.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
    /// The variables of the request's own session.
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
    /// Seconds after which the request is cancelled, those that it waits in a queue included.
    pub timeout: Option<Seconds>,
    /// Seconds after which the answer is 202, while the request goes on.
    pub wait: Option<Seconds>,
    /// The most rows in the answer; `next` leads to the others.
    pub page: Option<u32>,
    /// Pads the cells of DESCRIBE for a person to read, as the `skep` command does.
    #[serde(default)]
    pub terminal: bool,
}

/// What a parameter can be, besides null.
#[derive(JsonSchema)]
#[serde(untagged)]
pub enum Scalar {
    Text(String),
    Number(f64),
    Boolean(bool),
}

/// The result of a request's last statement, or a page of it.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct StatementResult {
    /// The request's id, if it is kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<Uuid>,
    pub statement: StatementId,
    /// The OpenTelemetry trace id, which the statement's commit has too.
    pub trace: String,
    /// The catalog's version that the statement read or made.
    pub version: Version,
    pub columns: Vec<ResultColumn>,
    /// An array of values for each row.
    #[schemars(with = "Vec<Vec<serde_json::Value>>")]
    pub rows: Box<RawValue>,
    /// The path of the next page, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
    /// Those of all the request's statements.
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResultColumn {
    pub name: String,
    /// As Hive spells it, such as `decimal(10,2)` or `array<string>`.
    #[serde(rename = "type")]
    #[schemars(example = &"int")]
    pub ty: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

impl From<&Column> for ResultColumn {
    fn from(column: &Column) -> Self {
        Self { name: column.name.clone(), ty: column.ty.to_string(), comment: column.comment.clone() }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// For its session, or in its queue.
    #[default]
    Waiting,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

impl State {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Waiting | Self::Running)
    }
}

/// How a request stands.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct StatementStatus {
    pub id: Uuid,
    pub state: State,
    /// The statement that is running, or that ran last. KILL QUERY takes this id.
    pub statement: Option<StatementId>,
    pub trace: String,
    /// The catalog's version that the last finished statement read or made.
    pub version: Option<Version>,
    pub progress: Progress,
    pub warnings: Vec<String>,
    pub error: Option<Problem>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    pub statements: usize,
    pub statements_done: usize,
    /// The rows that the latest statement has given.
    pub rows: u64,
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// The size of the files that were to be scanned.
    pub bytes: u64,
}

/// Empty unless a plan is running.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct PlanProgress {
    /// The part of its files that it has read, from 0 to 1.
    pub share_read: Option<f64>,
    /// Each comes before its inputs.
    pub operators: Vec<OperatorProgress>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct OperatorProgress {
    pub depth: usize,
    pub text: String,
    /// Those that it has given.
    pub rows: u64,
    /// On all cores together, without its inputs'.
    pub seconds: f64,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WaitQuery {
    /// Seconds to wait for it.
    pub wait: Option<Seconds>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResultQuery {
    /// In place of the Accept header.
    pub format: Option<Format>,
    /// The rows to skip.
    pub offset: u64,
    /// The most rows to give; by default 1000 of JSON, and all in the other formats.
    pub limit: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum Format {
    Json,
    Csv,
    Jsonl,
    Arrow,
    Tsv,
}

impl Format {
    pub const ALL: [Self; 5] = [Self::Json, Self::Csv, Self::Jsonl, Self::Arrow, Self::Tsv];

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Csv => "text/csv",
            Self::Jsonl => "application/x-ndjson",
            Self::Arrow => "application/vnd.apache.arrow.stream",
            Self::Tsv => "text/tab-separated-values",
        }
    }
}
