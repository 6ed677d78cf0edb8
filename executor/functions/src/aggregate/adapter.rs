//! Presents [`Groups`] to DataFusion in the two shapes that it asks for: many groups, and one.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility};

use super::{Emit, Factory, Groups, Usage};
use crate::kernel::{Binding, Computed};

pub struct BoundAggregate {
    pub binding: Binding,
    pub usage: Usage,
    label: String,
    signature: Signature,
    output: DataType,
    factory: Factory,
}

impl BoundAggregate {
    pub fn new(binding: Binding, usage: Usage, inputs: usize, output: DataType, factory: Factory) -> Self {
        // The optimizer takes any aggregate that is called `sum`, `min` or `max` for DataFusion's own.
        let mut label = format!("hive_{}", binding.label());
        for constant in binding.constants.iter().skip(inputs).flatten() {
            label += &format!("[{constant}]");
        }
        Self { binding, usage, label, signature: Signature::user_defined(Volatility::Immutable), output, factory }
    }
}

impl AggregateUDFImpl for BoundAggregate {
    fn name(&self) -> &str {
        &self.label
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.output.clone())
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn default_value(&self, _: &DataType) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&(self.factory)()?.emit(1, Emit::Result)?, 0)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let ty = (self.factory)()?.state_type();
        Ok(vec![Arc::new(Field::new(format!("{}[state]", args.name), ty, true))])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(OneGroup { groups: Mutex::new((self.factory)()?), zeros: Vec::new() }))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        let factory = self.factory.clone();
        Ok(Box::new(ManyGroups { groups: factory()?, factory, count: 0 }))
    }
}

impl fmt::Debug for BoundAggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}

impl PartialEq for BoundAggregate {
    fn eq(&self, other: &Self) -> bool {
        (&self.binding, self.usage) == (&other.binding, other.usage)
    }
}

impl Eq for BoundAggregate {}

impl Hash for BoundAggregate {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.label.hash(state);
    }
}

struct ManyGroups {
    groups: Box<dyn Groups>,
    factory: Factory,
    count: usize,
}

fn update(
    target: &mut dyn Groups,
    args: &[ArrayRef],
    groups: &[usize],
    filter: Option<&BooleanArray>,
    count: usize,
) -> Computed<()> {
    let Some(filter) = filter else { return target.update(args, groups, count) };
    let args = args.iter().map(|arg| arrow::compute::filter(arg, filter)).collect::<Computed<Vec<_>>>()?;
    let groups = groups.iter().zip(filter).filter_map(|(group, passes)| passes?.then_some(*group));
    target.update(&args, &groups.collect::<Vec<_>>(), count)
}

impl ManyGroups {
    fn emit(&mut self, emit_to: EmitTo, emit: Emit) -> Result<ArrayRef> {
        let count = if let EmitTo::First(count) = emit_to { count } else { self.count };
        self.count -= count;
        Ok(self.groups.emit(count, emit)?)
    }
}

impl GroupsAccumulator for ManyGroups {
    fn update_batch(
        &mut self,
        args: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.count = count;
        Ok(update(self.groups.as_mut(), args, groups, filter, count)?)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.count = count;
        Ok(self.groups.merge(&states[0], groups, count)?)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        self.emit(emit_to, Emit::Result)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.emit(emit_to, Emit::State)?])
    }

    fn convert_to_state(&self, args: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (mut each, rows) = ((self.factory)()?, args[0].len());
        update(each.as_mut(), args, &(0..rows).collect::<Vec<_>>(), filter, rows)?;
        Ok(vec![each.emit(rows, Emit::State)?])
    }

    fn size(&self) -> usize {
        self.groups.size()
    }
}

struct OneGroup {
    /// The lock is never contended; DataFusion wants an accumulator to be `Sync`.
    groups: Mutex<Box<dyn Groups>>,
    zeros: Vec<usize>,
}

impl OneGroup {
    fn groups(&self) -> MutexGuard<'_, Box<dyn Groups>> {
        self.groups.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Accumulator for OneGroup {
    fn update_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        self.zeros.resize(args[0].len(), 0);
        Ok(self.groups().update(args, &self.zeros, 1)?)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        Ok(self.groups().merge(&states[0], &vec![0; states[0].len()], 1)?)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.groups().emit(1, Emit::Peek)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::try_from_array(&self.groups().emit(1, Emit::State)?, 0)?])
    }

    fn size(&self) -> usize {
        self.groups().size()
    }
}

impl fmt::Debug for OneGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OneGroup")
    }
}
