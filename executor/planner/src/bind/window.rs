//! Calls with OVER.

use skep_functions::{Aggregate, Kind, Typed};
use skep_hiveql::ast::{self, Call, Expr, ExprKind, FrameBound, FrameUnits, Select};
use skep_operators::window::{Frame, Function};
use skep_schemas::{Error, HiveType, Result};

use super::arrange::direction;
use super::scope::{Results, Scope};
use super::{Computed, Planner, walk};
use crate::plan::{Node, Plan, Slot, Window, unique};

/// Hive lets these two stand with no OVER inside the argument of a call that has one, whose window they take.
fn is_shift(call: &Call) -> bool {
    matches!(call.name.name.as_str(), "lead" | "lag")
}

impl Planner<'_> {
    /// Adds to `plan` the window calls in `late`. Those with equal partitions and order share an operator.
    pub(super) fn windows(
        &mut self,
        select: &Select,
        late: &[&Expr],
        scope: Scope,
        plan: &mut Plan,
        results: &mut Results,
    ) -> Result<()> {
        let mut seen = hashbrown::HashSet::new();
        if let Some((twice, _)) = select.windows.iter().find(|(name, _)| !seen.insert(&name.name)) {
            return Err(Error::invalid(format!("WINDOW defines {} twice", twice.name)).at(twice.span));
        }
        self.window_level(select, late, None, scope, plan, results)
    }

    fn window_level(
        &mut self,
        select: &Select,
        exprs: &[&Expr],
        enclosing: Option<&ast::Window>,
        scope: Scope,
        plan: &mut Plan,
        results: &mut Results,
    ) -> Result<()> {
        let mut found = Vec::new();
        for expr in exprs {
            walk::visit(expr, &mut |part| {
                let ExprKind::Call(call) = &part.kind else { return true };
                let over = call.over.as_ref().or(enclosing.filter(|_| is_shift(call)));
                found.extend(over.map(|over| (&**call, over, part.span)));
                over.is_none()
            });
        }
        let (mut computed, mut windows) = (Computed::default(), Vec::<Window>::new());
        for (call, over, span) in found {
            let over = resolve(over, select, select.windows.len())?;
            let inherited = ast::Window { frame: None, ..over.clone() };
            self.window_level(
                select,
                &call.arguments.iter().collect::<Vec<_>>(),
                Some(&inherited),
                scope,
                plan,
                results,
            )?;
            let scope = Scope { results: Some(results), ..scope };

            let mut slot = |planner: &mut Self, expr: &Expr| {
                let value = planner.expr(expr, Scope { items: &select.items, ..scope }, plan)?;
                Ok(value.constant().is_none().then(|| computed.slot(&mut planner.slots, "key", value)))
            };
            let partition_by: Vec<Option<Slot>> =
                over.partition_by.iter().map(|key| slot(self, key)).collect::<Result<_>>()?;
            let partition_by = unique(&partition_by.into_iter().flatten().collect::<Vec<_>>());
            let mut order_by = Vec::new();
            for item in &over.order_by {
                order_by.extend(slot(self, &item.expr)?.map(|key| (key, direction(item))));
            }
            let bound = self.window_call(call, &over, scope, plan, &mut computed).map_err(|error| error.at(span))?;
            let (slot, function, arguments, aggregate) = bound;
            results.insert(
                call.name.span.start,
                aggregate.map_or_else(|| Ok(slot.typed()), |aggregate| aggregate.finish(slot.expr()))?,
            );
            let call = (slot, function, arguments);
            match windows.iter_mut().find(|window| window.partition_by == partition_by && window.order_by == order_by) {
                Some(window) => window.calls.push(call),
                None => windows.push(Window { partition_by, order_by, calls: vec![call], top: None }),
            }
        }
        computed.apply(plan);
        windows.into_iter().for_each(|window| plan.push(Node::Window(window)));
        Ok(())
    }

    fn window_call(
        &mut self,
        call: &Call,
        over: &ast::Window,
        scope: Scope,
        plan: &mut Plan,
        computed: &mut Computed,
    ) -> Result<(Slot, Function, Vec<Slot>, Option<Aggregate>)> {
        let (name, kind) = self.resolve_function(&call.name)?;
        let frame = frame(over)?;
        if kind == Kind::Aggregate {
            let aggregate = self.aggregate(call, skep_functions::Scope::Window, scope, plan)?;
            let arguments =
                aggregate.args.iter().map(|argument| computed.raw(&mut self.slots, "argument", argument.clone()));
            let arguments = arguments.collect::<Result<_>>()?;
            let function = Function::Aggregate { function: aggregate.udf.clone(), distinct: aggregate.distinct, frame };
            return Ok((self.slots.raw(&name, self.result_type(&aggregate)?), function, arguments, Some(aggregate)));
        }
        let given = self.exprs(&call.arguments, scope, plan)?;
        let misuse = |wanted: &str| Error::invalid(format!("{name} takes {wanted}"));
        let (function, arguments, ty) = match (name.as_str(), &given[..]) {
            _ if call.distinct => return Err(misuse("no DISTINCT")),
            ("row_number", []) => (Function::RowNumber, vec![], HiveType::Int),
            ("rank", _) => (Function::Rank, vec![], HiveType::Int),
            ("dense_rank", _) => (Function::DenseRank, vec![], HiveType::Int),
            ("percent_rank", _) => (Function::PercentRank, vec![], HiveType::Double),
            ("cume_dist", _) => (Function::CumeDist, vec![], HiveType::Double),
            ("ntile", [tiles]) => {
                let tiles =
                    tiles.constant_integer().and_then(|tiles| u32::try_from(tiles).ok()).filter(|&tiles| tiles > 0);
                (Function::Ntile(tiles.ok_or_else(|| misuse("a constant above 0"))?), vec![], HiveType::Int)
            }
            ("lead" | "lag", [value, rest @ ..]) if rest.len() <= 2 => {
                let by = rest.first().map_or(Some(1), Typed::constant_integer).filter(|&by| by >= 0);
                let by = by.ok_or_else(|| misuse("a constant of 0 or more as its offset"))?;
                let fallback =
                    skep_functions::cast(rest.get(1).cloned().unwrap_or_else(Typed::null), &value.ty, self.call)?;
                (Function::Shift(if name == "lag" { -by } else { by }), vec![value.clone(), fallback], value.ty.clone())
            }
            ("first_value" | "last_value", [value, rest @ ..]) if rest.len() <= 1 => {
                let skip_nulls = match rest.first().map(Typed::constant) {
                    None => false,
                    Some(Some(datafusion::common::ScalarValue::Boolean(Some(skip)))) => *skip,
                    Some(_) => return Err(misuse("true or false as its second argument")),
                };
                (
                    Function::Edge { last: name == "last_value", skip_nulls, frame },
                    vec![value.clone()],
                    value.ty.clone(),
                )
            }
            _ if kind == Kind::Window => {
                return Err(misuse("other arguments").hint(format!("see DESCRIBE FUNCTION {name}")));
            }
            _ => return Err(Error::invalid(format!("{name} is neither an aggregate nor a window function"))),
        };
        if !matches!(function, Function::Edge { .. })
            && over.frame.is_some()
            && (frame.start.is_some() || frame.end.is_some_and(|by| by != 0))
        {
            return Err(misuse("no frame"));
        }
        let arguments =
            arguments.into_iter().map(|argument| computed.slot(&mut self.slots, "argument", argument)).collect();
        Ok((self.slots.fresh(&name, ty), function, arguments, None))
    }
}

/// Fills in what a window leaves to the named one that it builds on.
fn resolve(window: &ast::Window, select: &Select, steps_left: usize) -> Result<ast::Window> {
    let Some(name) = &window.base else { return Ok(window.clone()) };
    let Some((_, base)) = select.windows.iter().find(|(known, _)| known.name == name.name) else {
        let error = Error::not_found(format!("there is no window {}", name.name)).at(name.span);
        return Err(error.suggest(&name.name, select.windows.iter().map(|(known, _)| &known.name)));
    };
    let circle = || Error::invalid(format!("the window {} builds on itself", name.name)).at(name.span);
    let mut merged = resolve(base, select, steps_left.checked_sub(1).ok_or_else(circle)?)?;
    if !window.partition_by.is_empty() {
        merged.partition_by.clone_from(&window.partition_by);
    }
    if !window.order_by.is_empty() {
        merged.order_by.clone_from(&window.order_by);
    }
    Ok(ast::Window { frame: window.frame.or(merged.frame), span: window.span, ..merged })
}

fn frame(window: &ast::Window) -> Result<Frame> {
    let Some(written) = window.frame else { return Ok(Frame { by_value: true, start: None, end: Some(0) }) };
    let amount = |amount: u64| amount.min(i32::MAX as u64) as i64;
    let offset = |bound: FrameBound| match bound {
        FrameBound::Preceding(by) => by.map(|by| -amount(by)),
        FrameBound::CurrentRow => Some(0),
        FrameBound::Following(by) => by.map(amount),
    };
    let frame =
        Frame { by_value: written.units == FrameUnits::Range, start: offset(written.start), end: offset(written.end) };
    let backwards = frame.start.zip(frame.end).is_some_and(|(start, end)| start > end);
    if backwards || written.start == FrameBound::Following(None) || written.end == FrameBound::Preceding(None) {
        return Err(Error::invalid("the frame ends before it starts"));
    }
    // With no ORDER BY, Hive orders by the partition keys.
    let keys = if window.order_by.is_empty() { window.partition_by.len() } else { window.order_by.len() };
    if frame.is_measured() && keys > 1 {
        return Err(Error::invalid("a RANGE with a distance needs exactly one sort key"));
    }
    Ok(frame)
}
