//! Other machines: executors that run a statement's stages, and standbys that follow the log.
//!
//! ```text
//! statement --Job, on the home's socket--> scheduler --Launch, over TLS--> executor
//!           <--reports, then its rows----            <--Ended-------------    |  Arrow Flight, over TLS
//!                                                                          executor
//! ```
//!
//! Ballista's scheduler keeps each job's stages, and decides what is ready and what must run again. Its writers, its
//! Flight service and its client move rows between stages. Skep cuts the stages, since Ballista's planner knows nothing
//! of Skep's joins and shared plans, and hands out the executors' slots by queue. Orders travel on a connection that the
//! executor opens, because Ballista's own port for them cannot ask who is calling.

mod messages;
mod scheduler;
mod secret;
mod shuffle;
mod standby;
mod submit;
mod wire;
mod worker;

use std::io::Write;

pub use messages::{Claim, Job, Notice, Report, Terms};
pub use scheduler::{Census, Queues, Scheduler};
pub use secret::{Secret, tls_provider};
pub use shuffle::Fetched;
pub use standby::{enlist, follow, promote};
pub use submit::{pack, sees_home, submit};
pub use worker::{Worker, work};

/// A line for whoever runs the process.
fn say(line: std::fmt::Arguments) {
    let _ = writeln!(std::io::stderr(), "{line}");
}
