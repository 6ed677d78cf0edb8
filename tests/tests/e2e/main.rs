//! Skep through its front doors.
#![allow(clippy::unwrap_used, clippy::panic)]

mod check;
mod cli;
mod home;
mod limits;
mod rest;
mod sql;
