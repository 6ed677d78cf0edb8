#![allow(clippy::unwrap_used, clippy::panic)]

mod errors;
mod expressions;
mod limits;
mod scripts;
mod secrets;
mod statements;
