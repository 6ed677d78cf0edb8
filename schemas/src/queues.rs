//! The queues' configuration file.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

/// A queue and those below it. The file as a whole is the root.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct QueueConfig {
    /// Its weight against its siblings; by default 1.
    pub share: Option<f64>,
    /// The percentage of the machine's cores that it never passes, even if they are idle.
    pub cap: Option<f64>,
    /// What its statements may hold together, such as `8GB`.
    pub memory: Option<String>,
    /// What each may hold; by default `memory` divided by `running`, or by 4.
    pub statement_memory: Option<String>,
    /// The most statements that run at once.
    pub running: Option<usize>,
    /// The most that wait; more are refused.
    pub waiting: Option<usize>,
    /// Who may use it; by default, those who may use its parent.
    pub users: Option<Vec<String>>,
    pub queues: BTreeMap<String, QueueConfig>,
}
