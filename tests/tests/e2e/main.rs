//! Skep through its front doors.
#![allow(clippy::unwrap_used, clippy::panic)]

mod check;
mod cli;
mod cluster;
mod history;
mod home;
mod indexes;
mod limits;
mod manual;
#[allow(dead_code)]
#[path = "../../examples/million.rs"]
mod million;
mod operators;
mod queues;
mod remote;
mod resources;
mod rest;
mod security;
mod server;
mod shell;
mod sql;
mod standby;
mod telemetry;
mod thrift;
