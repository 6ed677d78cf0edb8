//! Binding a call: its arguments are checked and converted by the declared parameters, then its body builds on them.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarUDF, Signature, Volatility};
use datafusion::physical_expr::create_physical_expr;
use skep_schemas::{Error, HiveType, Result};

use crate::kernel::{self, Batch, Binding, Bound, Computed, Kernel};
use crate::registry::{self, Body, Function};
use crate::types::{self, cast::cast};
use crate::{CallContext, Typed, arrow_type};

/// The size of the largest expression that is copied where it is needed twice, and so stays open to the optimizer.
const MOST_REPEATED_NODES: usize = 16;
/// Arrow compares and copies whole types at every level, which takes more than linear time.
const MOST_TYPE_DEPTH: usize = 100;

/// Calls a function or an operator by Hive's name, in any case.
///
/// Operators: `+ - * / % div & | ^ ~ || negative positive = == <> != < <= > >= <=> and or not ! like rlike regexp
/// likeany likeall isnull isnotnull istrue isnottrue isfalse isnotfalse`; `in(x, a, b...)`; `between(x, low, high)`;
/// `case(x, when, then, ..., [else])`; `when(condition, then, ..., [else])`; `index(a, i)`. For NOT IN, NOT BETWEEN
/// and NOT LIKE, call `not` on the result. `EXTRACT(f FROM x)` is `f(x)`; `FLOOR(x TO f)` is `floor_f(x)`.
pub fn call(name: &str, args: Vec<Typed>, ctx: &CallContext) -> Result<Typed> {
    bind(registry::find_public(name)?, args, None, ctx)
}

/// Calls any function, even one that users cannot, and tells it its result type if it needs that.
pub(crate) fn targeted(name: &str, args: Vec<Typed>, target: Option<HiveType>, ctx: &CallContext) -> Result<Typed> {
    bind(registry::find(name)?, args, target, ctx)
}

pub(crate) fn apply(name: &str, args: impl Into<Vec<Typed>>, ctx: &CallContext) -> Result<Typed> {
    targeted(name, args.into(), None, ctx)
}

fn bind(function: &'static Function, args: Vec<Typed>, target: Option<HiveType>, ctx: &CallContext) -> Result<Typed> {
    let Body::Scalar(body) = function.body else { return Err(function.misplaced()) };
    body(Call::new(function, args, target, ctx)?)
}

/// One of DataFusion's own expressions, evaluated now if its operands are constants.
pub(crate) fn native(expr: Expr, ty: HiveType) -> Result<Typed> {
    let literal = |operand: &Expr| {
        Ok(if operand.as_literal().is_some() { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
    };
    let is_constant = expr.apply_children(literal).map_err(kernel::fault)? == TreeNodeRecursion::Continue;
    Ok(match is_constant.then(|| evaluate(&expr)).flatten() {
        Some(value) => Typed::literal(value, ty),
        None => Typed::new(expr, ty),
    })
}

/// Calls the function that the first argument names on the values of the others.
pub(crate) fn once(c: Call) -> Result<Typed> {
    let stand_ins = c.binding().arguments().split_off(1);
    let columns = stand_ins
        .iter()
        .zip(1..)
        .filter_map(|(arg, index)| Some((index, Field::new(arg.expr.try_as_col()?.name(), arrow_type(&arg.ty), true))));
    let (indexes, fields): (Vec<usize>, Vec<Field>) = columns.unzip();
    let schema = Arc::new(Schema::new(fields));
    let inner = apply(c.constant_text(0).unwrap_or_default(), stand_ins, c.ctx)?;
    let physical = DFSchema::try_from(schema.clone())
        .and_then(|schema| create_physical_expr(&inner.expr, &schema, &ExecutionProps::new(), &Default::default()))
        .map_err(kernel::fault)?;
    c.fallible(kernel::can_fail(&inner.expr)).kernel(inner.ty, move |b| {
        let columns = indexes.iter().map(|index| b.expanded(*index)).collect::<Computed<_>>()?;
        Ok(physical.evaluate(&RecordBatch::try_new(schema.clone(), columns)?)?.into_array(b.rows)?)
    })
}

fn evaluate(expr: &Expr) -> Option<ScalarValue> {
    let options = RecordBatchOptions::new().with_row_count(Some(1));
    let row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options).ok()?;
    let physical = create_physical_expr(expr, &DFSchema::empty(), &ExecutionProps::new(), &Default::default()).ok()?;
    match physical.evaluate(&row).ok()? {
        ColumnarValue::Scalar(value) => Some(value),
        ColumnarValue::Array(array) => ScalarValue::try_from_array(&array, 0).ok(),
    }
}

/// A call that is being bound.
pub(crate) struct Call<'a> {
    function: &'static Function,
    pub args: Vec<Typed>,
    pub ctx: &'a CallContext,
    /// The types and constant values of the arguments as they were given.
    given: (Vec<HiveType>, Vec<Option<ScalarValue>>),
    target: Option<HiveType>,
    is_volatile: bool,
    can_fail: bool,
}

impl<'a> Call<'a> {
    pub fn new(
        function: &'static Function,
        args: Vec<Typed>,
        target: Option<HiveType>,
        ctx: &'a CallContext,
    ) -> Result<Self> {
        let given = args.iter().map(|arg| (arg.ty.clone(), arg.constant().cloned())).unzip();
        let mut call = Self { function, args, ctx, given, target, is_volatile: false, can_fail: false };
        let parameters: Vec<&str> = function.parameters.split(", ").filter(|text| !text.is_empty()).collect();
        let least = parameters.iter().filter(|text| !text.ends_with(['?', '.'])).count();
        let most = if function.parameters.ends_with('.') { usize::MAX } else { parameters.len() };
        if !(least..=most).contains(&call.args.len()) {
            let count = call.args.len();
            return Err(call.invalid(format!("cannot take {count} argument{}", if count == 1 { "" } else { "s" })));
        }
        for index in 0..call.args.len() {
            let parameter = parameters[index.min(parameters.len() - 1)];
            call.expect(index, parameter.split(' ').next().unwrap_or(parameter))?;
        }
        Ok(call)
    }

    /// Checks an argument against a kind of parameter, and converts it.
    pub fn expect(&mut self, index: usize, kind: &str) -> Result<()> {
        use HiveType::*;
        let ty = self.ty(index);
        let (is_void, is_text) = (*ty == Void, ty.is_text());
        let (accepts, converted) = match kind {
            "any" => (true, None),
            "primitive" => (ty.is_primitive(), None),
            "string" => (ty.is_primitive(), Some(String)),
            "text" => (is_text, Some(String)),
            "binary" => (is_text || *ty == Binary, is_void.then_some(Binary)),
            "boolean" => (*ty == Boolean, Some(Boolean)),
            "int" => (ty.is_integer() || is_text, Some(Int)),
            "bigint" => (ty.is_integer() || is_text, Some(BigInt)),
            "integer" => (ty.is_integer(), is_void.then_some(Int)),
            "double" => (ty.is_numeric() || is_text || *ty == Timestamp, Some(Double)),
            "number" => (ty.is_numeric() || is_text, (is_text || is_void).then_some(Double)),
            "date" => (types::is_time(ty) || is_text, Some(Date)),
            "timestamp" => (types::is_time(ty) || is_text, Some(Timestamp)),
            "array" => (matches!(ty, Array(_)), is_void.then(|| types::array_of(String))),
            "map" => (matches!(ty, Map(..)), is_void.then(|| Map(Box::new(String), Box::new(String)))),
            _ => return Err(Error::internal(format!("{} declares a parameter of the kind {kind}", self.name()))),
        };
        if !accepts && !is_void {
            return Err(self.wrong_type(index, kind));
        }
        converted.map_or(Ok(()), |to| self.cast(index, &to))
    }

    pub fn name(&self) -> &'static str {
        self.function.names[0]
    }

    /// The type of an argument; void if there is no such argument.
    pub fn ty(&self, index: usize) -> &HiveType {
        self.args.get(index).map_or(&HiveType::Void, |arg| &arg.ty)
    }

    pub fn types(&self) -> Vec<HiveType> {
        self.args.iter().map(|arg| arg.ty.clone()).collect()
    }

    pub fn target(&self) -> Result<HiveType> {
        self.target.clone().ok_or_else(|| Error::internal(format!("{} was not told its type", self.name())))
    }

    pub fn invalid(&self, complaint: impl std::fmt::Display) -> Error {
        let error = Error::invalid(format!("{} {complaint}", self.name()));
        let is_word = self.name().starts_with(|first: char| first.is_ascii_alphabetic());
        if is_word { error.hint(format!("write {}({})", self.name(), self.function.parameters)) } else { error }
    }

    pub fn wrong_type(&self, index: usize, wanted: &str) -> Error {
        self.invalid(format!("takes {wanted} as argument {}, not {}", index + 1, self.ty(index)))
    }

    pub fn constant_text(&self, index: usize) -> Option<&str> {
        self.args.get(index)?.constant_text()
    }

    pub fn constant_integer(&self, index: usize) -> Option<i64> {
        self.args.get(index)?.constant_integer()
    }

    /// Refuses an argument that is given but is not a constant.
    pub fn require_constant(&self, index: usize) -> Result<()> {
        match self.args.get(index) {
            Some(arg) if arg.constant().is_none() => {
                Err(self.invalid(format!("takes a constant as argument {}", index + 1)))
            }
            _ => Ok(()),
        }
    }

    /// Replaces an argument by what `change` makes of it.
    pub fn rewrite(&mut self, index: usize, change: impl FnOnce(Typed) -> Result<Typed>) -> Result<()> {
        if let Some(arg) = self.args.get_mut(index) {
            *arg = change(std::mem::replace(arg, Typed::null()))?;
        }
        Ok(())
    }

    pub fn cast(&mut self, index: usize, to: &HiveType) -> Result<()> {
        let ctx = self.ctx;
        self.rewrite(index, |arg| cast(arg, to, ctx))
    }

    pub fn cast_all(mut self, to: &HiveType) -> Result<Self> {
        (0..self.args.len()).try_for_each(|index| self.cast(index, to))?;
        Ok(self)
    }

    /// Casts the arguments at `indexes` to the type that `rule` finds for them all, and gives that type.
    pub fn unify(&mut self, mut indexes: impl Iterator<Item = usize> + Clone, rule: types::Rule) -> Result<HiveType> {
        let common = indexes.clone().try_fold(HiveType::Void, |common, index| {
            rule(&common, self.ty(index))
                .ok_or_else(|| Error::invalid(format!("{} cannot mix {common} and {}", self.name(), self.ty(index))))
        })?;
        indexes.try_for_each(|index| self.cast(index, &common))?;
        Ok(common)
    }

    /// Supplies the argument at `index` if the call stops just before it.
    pub fn or_default(mut self, index: usize, value: Typed) -> Self {
        if self.args.len() == index {
            self.args.push(value);
        }
        self
    }

    pub fn into_args<const N: usize>(self) -> Result<[Typed; N]> {
        let name = self.name();
        self.args.try_into().map_err(|_| Error::invalid(format!("{name} takes {N} arguments")))
    }

    /// Says that the result may differ from row to row whatever the arguments.
    pub fn volatile(self) -> Self {
        Self { is_volatile: true, ..self }
    }

    /// Says whether some rows can fail the query, so that it must not be evaluated on rows that do not need it.
    pub fn fallible(self, can_fail: bool) -> Self {
        Self { can_fail, ..self }
    }

    pub fn binding(&self) -> Binding {
        let (types, constants) = self.given.clone();
        Binding { name: self.name().to_owned(), types, constants, target: self.target.clone(), ctx: self.ctx.clone() }
    }

    /// Finishes the call with a kernel over its arguments, which runs now if they are all constants.
    pub fn kernel(self, ty: HiveType, kernel: impl Fn(&Batch) -> Computed + Send + Sync + 'static) -> Result<Typed> {
        if ty.depth() > MOST_TYPE_DEPTH {
            return Err(Error::limit(format!("arrays, maps and structs can nest {MOST_TYPE_DEPTH} deep at most")));
        }
        Ok(self.finish(ty, Box::new(kernel)))
    }

    /// Finishes a call whose `body` mentions its first argument more than once. A large or volatile argument is
    /// evaluated first, since copies of it would double with each level of nesting, or disagree with one another.
    pub fn repeating(self, body: impl FnOnce(Call) -> Result<Typed>) -> Result<Typed> {
        if self.args.first().is_none_or(|arg| !arg.is_larger_than(MOST_REPEATED_NODES) && !arg.expr.is_volatile()) {
            return body(self);
        }
        apply("once", [Typed::string(self.name())].into_iter().chain(self.args).collect::<Vec<_>>(), self.ctx)
    }

    fn finish(self, ty: HiveType, kernel: Kernel) -> Typed {
        let output = arrow_type(&ty);
        let constants: Option<Vec<_>> = self.args.iter().map(Typed::constant).collect();
        // A constant call that fails is left for later, since a CASE may never reach it.
        if let Some(value) =
            constants.filter(|_| !self.is_volatile).and_then(|c| kernel::evaluate(&kernel, &c, &output))
        {
            return Typed::literal(value, ty);
        }
        let binding = self.binding();
        let signature =
            Signature::user_defined(if self.is_volatile { Volatility::Volatile } else { Volatility::Immutable });
        let bound = Bound { label: binding.label(), binding, signature, output, can_fail: self.can_fail, kernel };
        Typed::new(ScalarUDF::new_from_impl(bound).call(self.args.into_iter().map(|arg| arg.expr).collect()), ty)
    }
}
