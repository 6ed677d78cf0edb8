//! From a syntax tree and a snapshot to a plan that can run.
//!
//! ```text
//! bind       names -> slots, Hive's types -> explicit casts, subqueries -> joins
//! optimize   conditions down to the scans, unused slots out, partitions chosen, joins ordered by cost
//! place      here, or on a cluster
//! lower      logical nodes -> DataFusion's operators and Skep's
//! ```
//!
//! Expressions are DataFusion's throughout, typed by `skep-functions`. The relational plan is Skep's own (see
//! `plan.rs`): Hive's types have no place in DataFusion's, and a plan whose columns are never renamed can be
//! rewritten in time that grows with its size alone.

mod bind;
mod definitions;
mod deltas;
mod expressions;
mod key_ranges;
mod lower;
mod optimize;
mod placement;
mod plan;
mod scan;
mod slots;

pub use bind::{Destination, Modification, Planned, Planner, Rows, Target, arrays_of};
pub use definitions::{Definitions, Macro};
pub use deltas::{delta_root, may_have_deltas, read_only};
pub use placement::{Cluster, Distribution, Offer};

/// The stack that planning and running the most deeply nested statement may need.
pub const MAX_STACK: usize = 512 << 20;
