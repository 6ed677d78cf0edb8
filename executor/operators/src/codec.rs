//! Plans to bytes and back, with Skep's operators and functions in them.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::internal_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::bytes;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};

use crate::{IntoEngine, Operator, OperatorExec};

pub fn encode(plan: Arc<dyn ExecutionPlan>) -> Result<Vec<u8>> {
    bytes::physical_plan_to_bytes_with_extension_codec(plan, &Codec).map(Vec::from)
}

pub fn decode(bytes: &[u8]) -> Result<Arc<dyn ExecutionPlan>> {
    bytes::physical_plan_from_bytes_with_extension_codec(bytes, &TaskContext::default(), &Codec)
}

pub(crate) fn malformed(cause: impl std::fmt::Display) -> DataFusionError {
    internal_datafusion_err!("cannot serialise or restore a plan: {cause}")
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Columns(#[serde(with = "schema")] SchemaRef);

#[derive(Debug)]
struct Codec;

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        buffer: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let exec = node.downcast_ref::<OperatorExec>().ok_or_else(|| malformed(node.name()))?;
        serde_json::to_writer(buffer, &(&exec.operator, Columns(exec.schema()))).map_err(malformed)
    }

    fn try_decode(
        &self,
        buffer: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (mut operator, Columns(schema)): (Operator, _) = serde_json::from_slice(buffer).map_err(malformed)?;
        if let Operator::Transform(transform) = &mut operator {
            transform.files.iter_mut().for_each(|file| *file = skep_functions::copy_of(file));
        }
        Ok(OperatorExec::plan(operator, inputs.to_vec(), schema))
    }

    fn try_encode_udf(&self, function: &ScalarUDF, buffer: &mut Vec<u8>) -> Result<()> {
        buffer.extend(skep_functions::encode(function).ok_or_else(|| malformed(function.name()))?);
        Ok(())
    }

    fn try_decode_udf(&self, _: &str, buffer: &[u8]) -> Result<Arc<ScalarUDF>> {
        skep_functions::decode(buffer).engine()
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, buffer: &mut Vec<u8>) -> Result<()> {
        buffer.extend(skep_functions::encode_aggregate(function).unwrap_or_default());
        Ok(())
    }

    /// An aggregate with no description is one of DataFusion's.
    fn try_decode_udaf(&self, name: &str, buffer: &[u8]) -> Result<Arc<AggregateUDF>> {
        if !buffer.is_empty() {
            return skep_functions::decode_aggregate(buffer).engine();
        }
        all_default_aggregate_functions().into_iter().find(|known| known.name() == name).ok_or_else(|| malformed(name))
    }
}

/// For an aggregate inside an operator: `#[serde(with = "aggregate")]`.
pub(crate) mod aggregate {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

    use super::{AggregateUDF, Arc, Codec, PhysicalExtensionCodec};

    pub fn serialize<S: Serializer>(function: &Arc<AggregateUDF>, serializer: S) -> Result<S::Ok, S::Error> {
        let mut description = Vec::new();
        Codec.try_encode_udaf(function, &mut description).map_err(ser::Error::custom)?;
        (function.name(), description).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<AggregateUDF>, D::Error> {
        let (name, description) = <(String, Vec<u8>)>::deserialize(deserializer)?;
        Codec.try_decode_udaf(&name, &description).map_err(de::Error::custom)
    }
}

pub(crate) mod schema {
    use arrow::datatypes::SchemaRef;
    use arrow::ipc::convert::{IpcSchemaEncoder, fb_to_schema};
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(schema: &SchemaRef, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(IpcSchemaEncoder::new().schema_to_fb(schema).finished_data())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SchemaRef, D::Error> {
        let bytes = Vec::<u8>::deserialize(deserializer)?;
        Ok(fb_to_schema(arrow::ipc::root_as_schema(&bytes).map_err(de::Error::custom)?).into())
    }
}

/// An expression with the schema that it reads. The two travel as a projection of no rows.
pub(crate) mod expression {
    use datafusion::physical_expr::PhysicalExpr;
    use datafusion::physical_plan::empty::EmptyExec;
    use datafusion::physical_plan::projection::ProjectionExec;
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    use super::{Arc, SchemaRef, decode, encode};

    type Bound = (SchemaRef, Arc<dyn PhysicalExpr>);

    pub fn serialize<S: Serializer>((schema, expr): &Bound, serializer: S) -> Result<S::Ok, S::Error> {
        let plan = ProjectionExec::try_new([(expr.clone(), String::new())], Arc::new(EmptyExec::new(schema.clone())));
        let bytes = plan.and_then(|plan| encode(Arc::new(plan)));
        serializer.serialize_bytes(&bytes.map_err(ser::Error::custom)?)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bound, D::Error> {
        let plan = decode(&Vec::<u8>::deserialize(deserializer)?).map_err(de::Error::custom)?;
        let bound = |it: &ProjectionExec| Some((it.input().schema(), it.expr().first()?.expr.clone()));
        plan.downcast_ref().and_then(bound).ok_or_else(|| de::Error::custom("an expression is lost"))
    }
}
