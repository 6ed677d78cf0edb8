//! Table functions, in a LATERAL VIEW or as all that is selected.

use arrow::datatypes::DataType;
use datafusion::logical_expr::Expr;
use skep_functions::{Kind, Shape, Typed};
use skep_hiveql::ast::{Call, ExprKind, Ident, LateralView, SelectItem};
use skep_schemas::{Error, Result};

use super::scope::{Names, Scope};
use super::select::Item;
use super::{Computed, Planner, Rows, walk};
use crate::expressions::within;
use crate::plan::{Node, Plan, Slot};

impl Planner<'_> {
    pub(super) fn lateral_view(&mut self, view: &LateralView, plan: &mut Plan, names: &mut Names) -> Result<()> {
        let rows = self.generate(&view.call, &view.columns, view.outer, Scope::new(names, None), plan.take());
        let rows = rows.map_err(|error| error.at(view.span))?;
        *plan = rows.plan;
        // Hive lets lateral views share an alias.
        Names::of_outputs(&view.alias, &rows.outputs)?.columns().iter().for_each(|name| names.push(name.clone()));
        Ok(())
    }

    pub(super) fn select_generator(&mut self, item: &SelectItem, scope: Scope, plan: Plan) -> Result<Rows> {
        let ExprKind::Call(call) = &item.expr.kind else { return Err(Error::internal("a table function is no call")) };
        self.generate(call, &item.aliases, false, scope, plan).map_err(|error| error.at(item.expr.span))
    }

    fn generate(&mut self, call: &Call, aliases: &[Ident], outer: bool, scope: Scope, mut plan: Plan) -> Result<Rows> {
        let (name, Kind::Table) = self.resolve_function(&call.name)? else {
            return Err(Error::invalid(format!("{} is not a table function", call.name.name)));
        };
        if call.distinct {
            return Err(Error::invalid(format!("{name} takes no DISTINCT")));
        }
        call.arguments.iter().try_for_each(walk::refuse_subqueries)?;
        let arguments = self.exprs(&call.arguments, scope, &mut plan)?;
        let generator = skep_functions::table_function(&name, arguments, self.call)?;
        let count = generator.columns.len();
        if !aliases.is_empty() && aliases.len() != count {
            return Err(Error::invalid(format!(
                "{name} gives {count} columns here, but there are {} aliases",
                aliases.len()
            )));
        }
        let values = match &generator.shape {
            Shape::OneRow(exprs) => exprs
                .iter()
                .zip(&generator.columns)
                .map(|(expr, column)| Typed::new(expr.clone(), column.ty.clone()))
                .collect(),
            Shape::Rows(list) => {
                let mut computed = Computed::default();
                let list = computed.raw(&mut self.slots, &name, list.clone())?;
                let DataType::List(field) = list.data_type() else {
                    return Err(Error::internal(format!("{name} gives no list")));
                };
                let element = self.slots.raw("element", field.data_type().clone());
                plan = compute_early(plan, computed.items);
                plan.push(Node::Generate { list, element: element.clone(), outer });
                generator.split(element.expr())?
            }
        };
        let name =
            |index: usize| aliases.get(index).map_or(&generator.columns[index].name, |alias| &alias.name).clone();
        let items = values.into_iter().enumerate().map(|(index, value)| Item { name: name(index), table: None, value });
        Ok(self.outputs(items.collect(), plan))
    }
}

/// Computes a list before the lateral views that it does not depend on have multiplied the rows.
fn compute_early(mut plan: Plan, items: Vec<(Slot, Expr)>) -> Plan {
    let steady = |input: &Plan| items.iter().all(|(_, expr)| !expr.is_volatile() && within(expr, &input.names()));
    if matches!(plan.node, Node::Generate { .. } | Node::Compute(_)) && steady(&plan.inputs[0]) {
        return compute_early(plan.inputs.remove(0), items).then(plan.node);
    }
    plan.then(Node::Compute(items))
}
