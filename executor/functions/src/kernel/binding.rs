//! The description of a call: all that its kernel depends on.

use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::ident;
use serde::{Deserialize, Serialize};
use skep_schemas::{HiveType, Result};

use super::{Computed, fault};
use crate::{CallContext, Typed, arrow_type, types};

/// Binding the same description again gives the same kernel, so it is both a function's identity and its wire form.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Binding {
    pub name: String,
    pub types: Vec<HiveType>,
    #[serde(skip)]
    pub constants: Vec<Option<ScalarValue>>,
    /// The result type, for the few functions that are told it.
    pub target: Option<HiveType>,
    pub ctx: CallContext,
}

/// Encodes values of one type as bytes that compare as the values do.
pub fn row_converter(ty: &DataType) -> Computed<RowConverter> {
    RowConverter::new(vec![SortField::new(ty.clone())])
}

impl Binding {
    /// The function's name in plans. It shows what the argument expressions cannot: the target, and the Hive types
    /// that share their Arrow type with another.
    pub fn label(&self) -> String {
        use HiveType::*;
        let mut label = self.name.clone();
        let is_hidden = |ty: &HiveType| matches!(ty, Char(_) | Varchar(_) | TimestampLocal) || types::is_interval(ty);
        if self.types.iter().any(|ty| types::contains(ty, is_hidden)) {
            label += &format!("[{}]", self.types.iter().map(HiveType::to_string).collect::<Vec<_>>().join(","));
        }
        label.extend(self.target.iter().map(|target| format!("<{target}>")));
        label
    }

    /// Stand-ins for the arguments: the constants themselves, and columns for the rest.
    pub fn arguments(&self) -> Vec<Typed> {
        let arguments = self.types.iter().cloned().zip(self.constants.iter().cloned()).enumerate();
        let stand_in = |(index, (ty, constant))| match constant {
            Some(value) => Typed::literal(value, ty),
            None => Typed::new(ident(format!("argument{index}")), ty),
        };
        arguments.map(stand_in).collect()
    }

    pub fn encode(&self) -> Option<Vec<u8>> {
        let bytes = |value: &ScalarValue| {
            let rows = row_converter(&value.data_type()).ok()?.convert_columns(&[value.to_array().ok()?]).ok()?;
            Some(rows.row(0).data().to_vec())
        };
        let constants = self.constants.iter().map(|value| value.as_ref().map_or(Some(None), |v| bytes(v).map(Some)));
        postcard::to_vec(&(self, constants.collect::<Option<Vec<_>>>()?)).ok()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let (mut binding, constants): (Self, Vec<Option<Vec<u8>>>) = postcard::from_bytes(bytes).map_err(fault)?;
        let value = |bytes: Vec<u8>, ty: &HiveType| {
            let converter = row_converter(&arrow_type(ty))?;
            ScalarValue::try_from_array(&converter.convert_rows([converter.parser().parse(&bytes)])?[0], 0)
        };
        let values =
            constants.into_iter().zip(&binding.types).map(|(bytes, ty)| bytes.map(|b| value(b, ty)).transpose());
        binding.constants = values.collect::<Result<_, _>>().map_err(fault)?;
        Ok(binding)
    }
}
