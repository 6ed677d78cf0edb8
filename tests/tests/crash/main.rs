//! After any crash, every acknowledged statement is there, no other is half there, and the log replays to the views.
//!
//! `power` cuts the power, and fills the disk, at every step of commit, publish and recovery. `processes` kills the
//! real binary, and runs many of it on one home. `past` does as `power` with statements that run at once, and
//! reads every version. `remote` stops at every request that a commit makes to S3.

#![cfg(test)]

mod disk;
mod model;
mod past;
mod power;
mod processes;
mod remote;
