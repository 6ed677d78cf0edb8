//! Hive's type rules for expressions, and its built-in functions, as vectorised kernels under DataFusion.
//!
//! The planner hands [`call`] a name and [`Typed`] arguments, and gets back a typed DataFusion expression in which
//! every conversion is explicit; DataFusion's own coercion never runs. All that can be decided is decided then: which
//! kernel serves these types, what a constant pattern compiles to, and the value of a call on constants.
//!
//! A function is declared once, in the file of its family:
//!
//! ```text
//! /// The number of bytes.
//! scalar "octet_length" ("binary s") "octet_length('é')" => "2",
//!     |c| c.kernel(Int, |b| b.map(|s: &[u8]| Some(s.len() as i32)));
//! ```
//!
//! The comment is its help, the parameters check and convert its arguments, and the example is also a test. The outer
//! closure runs once, at planning; the next once a batch; the innermost once a row. Where DataFusion's own expression
//! means exactly what Hive's does (comparisons, logic, CASE), a body returns that instead, for the optimizer to see.
//!
//! [`arrow_type`] says how values are held, and [`text`] how they are read and written. Arrow's types do not tell
//! Hive's apart, so a kernel is known by its *binding*: name, Hive types, constants and [`CallContext`]. [`encode`]
//! writes that down, and [`decode`] binds it again on another executor.

mod aggregate;
mod call;
mod context;
mod java;
mod kernel;
mod memory;
mod registry;
mod scalar;
mod table;
mod task;
pub mod text;
pub mod time;
mod typed;
mod types;
mod window;

pub use aggregate::{Aggregate, Scope, aggregate, aggregate_in, decode_aggregate, encode_aggregate};
pub use call::call;
pub use context::CallContext;
pub use java::{Charset, DatePattern, Groups, Regex};
pub use kernel::{can_fail, decode, encode};
pub use memory::{NANOS_TYPE, arrow_type, entry_fields, list_field};
pub use registry::{FAMILIES, Function, Kind, help, kind, names};
pub use scalar::collections::field;
pub use scalar::comparison::{comparable, to_condition};
pub use scalar::hashes::bucket;
pub use scalar::json::fuse;
pub use scalar::programs::{printed, program};
pub use table::{Generator, Shape, table_function};
pub use task::{Copies, as_task, copy_of};
pub use time::TimeZone;
pub use typed::{IntervalUnit, Typed};
pub use types::cast::{assign, cast, cast_array, scalar_to_text, text_to_scalar};
pub use types::decimal;
pub use types::{common_type, common_type_for_union, comparison_type};
