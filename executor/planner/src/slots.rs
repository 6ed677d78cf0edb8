//! The columns of a plan.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, ExprSchemable, ident};
use hashbrown::HashMap;
use skep_functions::{Typed, arrow_type};
use skep_operators::IntoSkep;
use skep_schemas::{HiveType, Result};

use crate::expressions::names_in;

/// A column, under a name that no other in the statement has.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Slot(Arc<(String, HiveType, DataType)>);

impl Slot {
    /// The slot that a column expression reads, perhaps as another type that is held the same way.
    pub fn named(name: &str, ty: HiveType) -> Self {
        let held = arrow_type(&ty);
        Self(Arc::new((name.to_owned(), ty, held)))
    }

    /// For a value of the optimizer's that goes with this one.
    pub fn derived(&self, label: &str, held: DataType) -> Self {
        Self(Arc::new((format!("{}@{label}", self.name()), HiveType::Void, held)))
    }

    pub fn name(&self) -> &str {
        &self.0.0
    }

    pub fn ty(&self) -> &HiveType {
        &self.0.1
    }

    pub fn data_type(&self) -> &DataType {
        &self.0.2
    }

    pub fn expr(&self) -> Expr {
        ident(self.name())
    }

    pub fn typed(&self) -> Typed {
        Typed::new(self.expr(), self.ty().clone())
    }

    pub fn field(&self) -> Field {
        Field::new(self.name(), self.data_type().clone(), true)
    }
}

pub fn schema<'a>(slots: impl IntoIterator<Item = &'a Slot>) -> SchemaRef {
    Arc::new(Schema::new(slots.into_iter().map(Slot::field).collect::<Vec<_>>()))
}

/// Hands out the slots of one statement.
#[derive(Default)]
pub struct Slots(HashMap<String, Slot>);

impl Slots {
    fn add(&mut self, label: &str, ty: HiveType, held: DataType) -> Slot {
        let slot = Slot(Arc::new((format!("{label}#{}", self.0.len()), ty, held)));
        self.0.insert(slot.name().to_owned(), slot.clone());
        slot
    }

    pub fn fresh(&mut self, label: &str, ty: HiveType) -> Slot {
        let held = arrow_type(&ty);
        self.add(label, ty, held)
    }

    /// A slot for a value that no user sees and that has no Hive type, such as an aggregate's unfinished result.
    pub fn raw(&mut self, label: &str, held: DataType) -> Slot {
        self.add(label, HiveType::Void, held)
    }

    pub fn like(&mut self, slot: &Slot) -> Slot {
        let label = slot.name().rsplit_once('#').map_or("", |(label, _)| label);
        self.add(label, slot.ty().clone(), slot.data_type().clone())
    }

    pub fn get(&self, name: &str) -> Option<&Slot> {
        self.0.get(name)
    }

    pub fn type_of(&self, expr: &Expr) -> Result<DataType> {
        let read = schema(names_in(expr).into_iter().filter_map(|name| self.get(name)));
        expr.get_type(&DFSchema::try_from(read).skep()?).skep()
    }
}
