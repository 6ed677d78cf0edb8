//! The messages of the REST API. Their JSON Schemas are generated into `schemas/json`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::catalog::{SessionId, StatementId};
use crate::{ErrorKind, Version};

/// The body of `POST /v1/statements`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StatementRequest {
    /// One statement, or several with semicolons between them.
    pub sql: String,
    /// Without one, the request has a session of its own.
    pub session: Option<SessionId>,
}

/// The result of a request's last statement.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct StatementResult {
    pub statement: StatementId,
    /// The OpenTelemetry trace id, which the statement's commit has too.
    pub trace: String,
    /// The catalog's version that the statement read or made.
    pub version: Version,
    pub columns: Vec<ResultColumn>,
    /// An array of values for each row.
    #[schemars(with = "Vec<Vec<serde_json::Value>>")]
    pub rows: Box<RawValue>,
    /// Those of all the request's statements.
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ResultColumn {
    pub name: String,
    /// As Hive spells it, such as `decimal(10,2)` or `array<string>`.
    #[serde(rename = "type")]
    pub ty: String,
}

/// The body of `POST /v1/sessions`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SessionRequest {
    pub database: Option<String>,
    /// As `--hiveconf` gives them.
    pub settings: BTreeMap<String, String>,
    /// As `--hivevar` gives them.
    pub variables: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SessionInfo {
    pub id: SessionId,
    pub user: String,
    pub database: String,
}

/// The body of every error, as `application/problem+json`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    /// The name of the HTTP status.
    pub title: String,
    pub status: u16,
    pub code: ErrorKind,
    pub detail: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// Where in `sql` the fault is, or else the statement that failed. Both count from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<usize>,
}
