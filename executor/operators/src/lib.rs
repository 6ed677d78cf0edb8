//! The physical operators that Skep adds to DataFusion's.
//!
//! Each is plain data, an [`Operator`], that names its input's columns by position; whatever needs an expression is
//! computed by a projection below it. So one `ExecutionPlan`, [`OperatorExec`], carries them all, and one codec
//! makes every plan serialisable. Joins, aggregates, sorts, filters and projections are DataFusion's own.

mod batches;
pub mod checks;
mod codec;
pub mod distinct;
mod errors;
mod exec;
pub mod expand;
mod gather;
pub mod generate;
mod groups;
mod pairs;
pub mod scan;
pub mod share;
pub mod transform;
pub mod window;
pub mod write;

pub use batches::batch;
pub use codec::restore;
pub use errors::{IntoEngine, IntoSkep};
pub use exec::{Execution, Operator, OperatorExec};
