//! What a function may know of its statement.

use serde::{Deserialize, Serialize};
use skep_schemas::{Error, Result, Settings, settings};

use crate::TimeZone;

/// What a function may know of its statement. It travels with each bound function, so any executor gives one answer.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallContext {
    pub zone: TimeZone,
    /// The statement's time, in milliseconds since 1970.
    pub now_millis: i64,
    pub user: String,
    pub database: String,
    /// The version of the catalog that the statement reads.
    pub version: u64,
    /// Refuse to compare a BIGINT with text or a DOUBLE.
    pub strict_types: bool,
    /// An integer that is cast to TIMESTAMP counts seconds, not milliseconds.
    pub integers_are_seconds: bool,
    /// The quotient of two integers is a DECIMAL, not a DOUBLE.
    pub exact_division: bool,
}

impl CallContext {
    /// The context of a statement that starts now.
    pub fn new(settings: &Settings, user: &str, database: &str) -> Result<Self> {
        let zone = match settings.get(&settings::LOCAL_TIME_ZONE).trim() {
            name if name.is_empty() || name.eq_ignore_ascii_case("local") => TimeZone::system(),
            name => TimeZone::parse(name).ok_or_else(|| {
                Error::invalid(format!("there is no time zone {name}"))
                    .hint("write one like Asia/Shanghai or GMT+08:00")
            })?,
        };
        Ok(Self {
            zone,
            now_millis: chrono::Utc::now().timestamp_millis(),
            user: user.to_owned(),
            database: database.to_owned(),
            version: 0,
            strict_types: settings.get(&settings::MAPRED_MODE) == "strict",
            integers_are_seconds: settings.get(&settings::INTEGER_TIMESTAMP_SECONDS),
            exact_division: settings.get(&settings::COMPATIBILITY) != "0.12",
        })
    }
}
