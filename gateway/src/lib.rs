//! The front doors, and the one way that a statement takes behind them.
//!
//! ```text
//! cli  ----------------\                          set, reset, source, !   answered by the session
//!                       Session::run_script  -->
//! rest, thrift: server /                          HiveQL                  parsed, and handed to the engine
//! ```
//!
//! A [`service::Service`] is what a process has one of: the home, the engine and the tracer. A [`session::Session`]
//! holds one user's settings and variables. A door only turns its protocol into a script, and is the
//! [`session::Client`] to which the results go.

pub mod cli;
mod printing;
mod rest;
mod server;
pub mod service;
pub mod session;
mod site;
pub mod telemetry;
mod thrift;
mod tls;
mod token;
