//! The physical operators that Skep adds to DataFusion's.
//!
//! Each is plain data, an [`Operator`], that names its input's columns by position; whatever needs an expression is
//! computed by a projection below it. So one `ExecutionPlan`, [`OperatorExec`], carries them all, and one codec
//! makes every plan serialisable. Filters, projections, merges and accumulators are DataFusion's own.

pub mod aggregate;
mod batches;
pub mod checks;
mod codec;
mod condition;
pub mod distinct;
mod errors;
mod exec;
mod execution;
pub mod expand;
mod figures;
mod gather;
pub mod generate;
mod groups;
pub mod input;
pub mod join;
mod outlet;
mod pairs;
pub mod scan;
pub mod share;
mod sieve;
pub mod sort;
mod spill;
pub mod stages;
mod task;
pub mod transform;
pub mod window;
pub mod write;

pub use batches::{Batches, batch, compact};
pub use codec::{decode, encode};
pub use condition::Condition;
pub use errors::{IntoEngine, IntoSkep, translate};
pub use exec::{Operator, OperatorExec};
pub use execution::Execution;
pub use figures::Figures;
