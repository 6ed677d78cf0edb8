//! Skep's vocabulary: Hive's types, catalog objects, settings, errors and the messages of the API.
//!
//! Every other crate speaks in these terms. Nothing here does I/O.

pub mod access;
pub mod api;
pub mod catalog;
pub mod error;
pub mod events;
pub mod partition;
pub mod queues;
pub mod secrets;
pub mod settings;
pub mod statistics;
pub mod types;

pub use catalog::{Column, Database, Properties, Storage, Table, TableKind, TableName, Version};
pub use error::{Error, ErrorKind, Result, Span};
pub use partition::{Partition, PartitionName};
pub use settings::Settings;
pub use types::{HiveType, StructField};
