//! How a bound function runs: one adapter presents every kernel to DataFusion.

mod batch;
mod binding;
mod texts;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DataFusionError, ScalarValue};
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};
use skep_schemas::{Error, Result};

pub use batch::{Batch, Reader, Row, Value, collect, list, record};
pub use binding::{Binding, row_converter};
pub use texts::{Put, Texts};

pub type Computed<T = ArrayRef> = Result<T, ArrowError>;
pub type Kernel = Box<dyn Fn(&Batch) -> Computed + Send + Sync>;

/// A library's complaint about something that this crate should have ruled out.
pub fn fault(cause: impl fmt::Display) -> Error {
    Error::internal(cause.to_string())
}

pub fn mismatch(array: &dyn Array) -> ArrowError {
    ArrowError::InvalidArgumentError(format!("a function was not bound for a column of {}", array.data_type()))
}

/// Carries one of Skep's errors out of a kernel.
pub fn raise(error: Error) -> ArrowError {
    ArrowError::ExternalError(Box::new(error))
}

/// A kernel, with the description from which it can be made again.
pub struct Bound {
    pub binding: Binding,
    pub label: String,
    pub signature: Signature,
    pub output: DataType,
    pub can_fail: bool,
    pub kernel: Kernel,
}

impl Bound {
    /// The function and arguments of `expr`, if it calls one of this crate's kernels.
    pub fn called_by(expr: &Expr) -> Option<(&Bound, &[Expr])> {
        let Expr::ScalarFunction(call) = expr else { return None };
        Some((call.func.inner().downcast_ref()?, &call.args))
    }
}

/// Whether evaluating `expr` on a row that does not need it could fail the query.
pub fn can_fail(expr: &Expr) -> bool {
    expr.exists(|expr| {
        Ok(match expr {
            Expr::ScalarFunction(_) => Bound::called_by(expr).is_none_or(|(bound, _)| bound.can_fail),
            _ => false,
        })
    })
    .unwrap_or(true)
}

/// Runs a kernel on one row of constants.
pub fn evaluate(kernel: &Kernel, args: &[&ScalarValue], output: &DataType) -> Option<ScalarValue> {
    let columns: Vec<ArrayRef> = args.iter().map(|value| value.to_array().ok()).collect::<Option<_>>()?;
    ScalarValue::try_from_array(&Batch::new(&columns, 1, output).run(kernel).ok()?, 0).ok()
}

impl ScalarUDFImpl for Bound {
    fn name(&self) -> &str {
        &self.label
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> datafusion::common::Result<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::common::Result<DataType> {
        Ok(self.output.clone())
    }

    fn is_strict(&self) -> bool {
        self.binding.name == "cast"
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::common::Result<ColumnarValue> {
        let is_constant = self.signature.volatility != datafusion::logical_expr::Volatility::Volatile
            && call.args.iter().all(|arg| matches!(arg, ColumnarValue::Scalar(_)));
        if call.number_rows == 0 && (self.can_fail || !is_constant) {
            return Ok(ColumnarValue::Array(arrow::array::new_empty_array(&self.output)));
        }
        let columns: Vec<ArrayRef> = call.args.into_iter().map(|arg| arg.into_array(1)).collect::<Result<_, _>>()?;
        let rows = if is_constant { 1 } else { call.number_rows };
        let result = Batch::new(&columns, rows, &self.output).run(&self.kernel).map_err(|error| match error {
            ArrowError::ExternalError(ours) => DataFusionError::External(ours),
            other => other.into(),
        })?;
        Ok(if is_constant { ScalarValue::try_from_array(&result, 0)?.into() } else { result.into() })
    }
}

impl fmt::Debug for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}

impl PartialEq for Bound {
    fn eq(&self, other: &Self) -> bool {
        self.binding == other.binding
    }
}

impl Eq for Bound {}

impl Hash for Bound {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.label.hash(state);
    }
}

/// The bytes from which [`decode`] makes the same function; none if it is not one of this crate's.
pub fn encode(udf: &ScalarUDF) -> Option<Vec<u8>> {
    udf.inner().downcast_ref::<Bound>()?.binding.encode()
}

pub fn decode(bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
    let binding = Binding::decode(bytes)?;
    let again = crate::call::targeted(&binding.name, binding.arguments(), binding.target.clone(), &binding.ctx)?;
    let mut found = None;
    let search = again.expr.exists(|expr| {
        if let Expr::ScalarFunction(call) = expr
            && Bound::called_by(expr).is_some_and(|(bound, _)| bound.binding == binding)
        {
            found = Some(call.func.clone());
        }
        Ok(found.is_some())
    });
    search.map_err(fault)?;
    found.ok_or_else(|| Error::internal(format!("{} did not bind again as it did before", binding.name)))
}
