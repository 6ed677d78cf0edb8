//! Skep through its front doors.
#![allow(clippy::unwrap_used, clippy::panic)]

mod cli;
mod home;
mod rest;
mod sql;
