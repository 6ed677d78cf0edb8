//! The REST API: its messages, and the list of its operations. `schemas/json` is generated from them.

mod catalog;
mod openapi;
mod operations;
mod statements;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::catalog::*;
pub use self::openapi::document;
pub use self::operations::{Endpoint, Operation, endpoints};
pub use self::statements::*;
use crate::catalog::SessionId;
use crate::events::Commit;
use crate::{ErrorKind, Version};

/// The body of `POST /v1/sessions`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    /// Whether it has an open transaction with changes, which closing it would roll back.
    #[serde(default)]
    pub uncommitted: bool,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EventsQuery {
    /// The last version that the client has seen; by default 0.
    pub after: Option<u64>,
    /// The most commits to give, up to 1000; by default 100.
    pub limit: Option<u32>,
    /// Seconds to wait if there is none yet.
    pub wait: Option<Seconds>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Events {
    pub commits: Vec<Commit>,
    /// What to give as `after` next.
    pub after: Version,
}

/// A span of time, from 0 to a year.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Seconds(pub f64);

impl Seconds {
    const MOST: f64 = 366.0 * 86400.0;

    pub fn duration(self) -> std::time::Duration {
        std::time::Duration::try_from_secs_f64(self.0).unwrap_or_default()
    }
}

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        (0.0..=Self::MOST).contains(&seconds).then_some(Self(seconds)).ok_or("seconds run from 0 to a year")
    }
}

impl JsonSchema for Seconds {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Seconds".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": "number", "minimum": 0, "maximum": Self::MOST })
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Health {
    pub status: String,
}

/// A queue, and what it has used since the server started.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct QueueInfo {
    /// The whole path, such as `etl.night`.
    pub name: String,
    /// The percentage of the cores that it gets while all queues are busy; absent if no queues are configured.
    pub share: Option<f64>,
    /// The percentage that it never passes.
    pub cap: Option<f64>,
    pub users: BTreeMap<String, Account>,
}

/// One user's work in one queue.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Account {
    pub running: u64,
    pub waiting: u64,
    pub finished: u64,
    /// Turned away because the queue was full.
    pub refused: u64,
    pub cpu_seconds: f64,
    pub wait_seconds: f64,
    /// The size of the files that were to be scanned.
    pub bytes: u64,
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
