//! Aggregates. DataFusion's own count, sum, min and max serve where they are exact; the rest are [`Groups`].

mod adapter;
pub mod basic;
mod collect;
pub mod distributions;
mod fold;
pub mod statistics;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::logical_expr::{AggregateUDF, Expr};
use skep_schemas::{Error, HiveType, Result};

use self::adapter::BoundAggregate;
use crate::call::Call;
use crate::kernel::{Binding, Computed};
use crate::registry::{self, Body};
use crate::{CallContext, Typed, arrow_type};

/// Where an aggregate is used. Hive's results differ a little from one place to another.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Scope {
    /// With GROUP BY.
    #[default]
    Groups,
    /// Over the whole input.
    Whole,
    /// With OVER.
    Window,
}

/// A bound aggregate.
pub struct Aggregate {
    pub udf: Arc<AggregateUDF>,
    pub args: Vec<Expr>,
    /// Whether the operator must leave out repeated rows; the function itself does not.
    pub distinct: bool,
    /// The type of what [`finish`](Self::finish) gives.
    pub ty: HiveType,
}

impl Aggregate {
    /// Converts the aggregate's raw result (its output column) to Hive's.
    pub fn finish(&self, raw: Expr) -> Result<Typed> {
        Ok(if self.ty == HiveType::Void { Typed::null() } else { Typed::new(raw, self.ty.clone()) })
    }
}

/// Binds an aggregate of a query with GROUP BY. No arguments to `count` is `count(*)`.
pub fn aggregate(name: &str, args: Vec<Typed>, distinct: bool, ctx: &CallContext) -> Result<Aggregate> {
    aggregate_in(Scope::Groups, name, args, distinct, ctx)
}

pub fn aggregate_in(
    scope: Scope,
    name: &str,
    args: Vec<Typed>,
    distinct: bool,
    ctx: &CallContext,
) -> Result<Aggregate> {
    let function = registry::find_public(name)?;
    let Body::Aggregate(body) = function.body else { return Err(function.misplaced()) };
    body(Call::new(function, args, None, ctx)?, Usage { scope, distinct })
}

/// How an aggregate is called.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct Usage {
    scope: Scope,
    distinct: bool,
}

/// The running state of one aggregate for many groups, which are numbered from 0.
trait Groups: Send {
    /// Adds rows; `groups` says to which group each belongs, and `count` how many groups there now are.
    fn update(&mut self, args: &[ArrayRef], groups: &[usize], count: usize) -> Computed<()>;

    /// Adds what other instances gave as [`Emit::State`].
    fn merge(&mut self, states: &ArrayRef, groups: &[usize], count: usize) -> Computed<()>;

    /// Gives a value for each of the first `count` groups. Unless it only peeks, they are gone and the rest renumbered.
    fn emit(&mut self, count: usize, emit: Emit) -> Computed;

    fn state_type(&self) -> DataType;

    /// The bytes of memory held.
    fn size(&self) -> usize;
}

#[derive(Clone, Copy, PartialEq)]
enum Emit {
    State,
    Result,
    /// The result so far.
    Peek,
}

type Factory = Arc<dyn Fn() -> Computed<Box<dyn Groups>> + Send + Sync>;

impl Call<'_> {
    /// Finishes the call with one of DataFusion's aggregates.
    fn native(self, usage: Usage, udf: Arc<AggregateUDF>, ty: HiveType) -> Result<Aggregate> {
        Ok(Aggregate { udf, args: self.args.into_iter().map(|arg| arg.expr).collect(), distinct: usage.distinct, ty })
    }

    /// Finishes the call with an aggregate of this crate, over the arguments that are left.
    fn groups(self, usage: Usage, ty: HiveType, factory: Factory) -> Result<Aggregate> {
        let udf = BoundAggregate::new(self.binding(), usage, self.args.len(), arrow_type(&ty), factory);
        self.native(usage, Arc::new(udf.into()), ty)
    }
}

/// The bytes from which [`decode_aggregate`] makes the same aggregate; none if it is not one of this crate's.
pub fn encode_aggregate(udf: &AggregateUDF) -> Option<Vec<u8>> {
    let bound = udf.inner().downcast_ref::<BoundAggregate>()?;
    postcard::to_vec(&(bound.usage, bound.binding.encode()?)).ok()
}

pub fn decode_aggregate(bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
    let (usage, binding): (Usage, Vec<u8>) =
        postcard::from_bytes(bytes).map_err(|cause| Error::internal(cause.to_string()))?;
    let binding = Binding::decode(&binding)?;
    Ok(aggregate_in(usage.scope, &binding.name, binding.arguments(), usage.distinct, &binding.ctx)?.udf)
}
