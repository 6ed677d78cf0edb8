//! ORDER BY, SORT BY, DISTRIBUTE BY, CLUSTER BY and LIMIT.

use datafusion::common::tree_node::{Transformed, TreeNode};
use hashbrown::HashMap;
use skep_functions::Typed;
use skep_hiveql::ast::{Arrangement, Expr, ExprKind, Literal, NumberKind, OrderItem};
use skep_operators::IntoSkep;
use skep_operators::sort::Direction;
use skep_schemas::catalog::BucketingVersion;
use skep_schemas::{Error, HiveType, Result, settings};

use super::query::selected;
use super::scope::{Reach, Scope};
use super::{Computed, Planner, Rows, walk};
use crate::expressions::within;
use crate::plan::{Node, Plan, Slot};

/// The most files that DISTRIBUTE BY makes in a directory.
const MAX_REDUCERS: i64 = 100_000;

pub(super) fn direction(item: &OrderItem) -> Direction {
    Direction { ascending: item.ascending, nulls_first: item.nulls_first }
}

/// The `n` of `ORDER BY n` or `GROUP BY n`, less one.
pub(super) fn position(expr: &Expr, columns: usize) -> Result<Option<usize>> {
    let ExprKind::Literal(Literal::Number(digits, NumberKind::Integral)) = &expr.kind else { return Ok(None) };
    match digits.parse::<usize>() {
        Ok(number) if (1..=columns).contains(&number) => Ok(Some(number - 1)),
        _ => Err(Error::invalid(format!("there is no column {digits}: the query selects {columns}")).at(expr.span)),
    }
}

impl Planner<'_> {
    /// For a result whose input is out of sight.
    pub(super) fn arrange_outputs(&mut self, rows: Rows, arrangement: &Arrangement) -> Result<Rows> {
        let mut names = selected(&rows.outputs);
        for output in rows.outputs.iter().filter(|output| output.table.is_some()) {
            names.add(output.table.as_deref(), &output.name, output.slot.typed(), Reach::Qualified);
        }
        let values: Vec<Typed> = rows.outputs.iter().map(|output| output.slot.typed()).collect();
        self.arrange(rows, &values, arrangement, Scope::new(&names, None), false)
    }

    /// `values` are the selected expressions. With `open`, ORDER BY may also use what is not selected.
    pub(super) fn arrange(
        &mut self,
        mut rows: Rows,
        values: &[Typed],
        arrangement: &Arrangement,
        scope: Scope,
        open: bool,
    ) -> Result<Rows> {
        if arrangement.is_empty() {
            return Ok(rows);
        }
        let Arrangement { order_by, cluster_by, distribute_by, sort_by, limit } = arrangement;
        let clauses = [
            order_by.first().map(|item| &item.expr),
            cluster_by.first(),
            distribute_by.first().or(sort_by.first().map(|item| &item.expr)),
        ];
        if let Some(second) = clauses.into_iter().flatten().nth(1) {
            let error = Error::invalid("ORDER BY and CLUSTER BY go with no other clause that sorts or distributes");
            return Err(error.at(second.span));
        }
        if let Some(first) =
            order_by.first().filter(|_| limit.is_none() && self.settings.strict(&settings::STRICT_ORDER_BY))
        {
            let error = Error::invalid("strict mode refuses ORDER BY without LIMIT");
            return Err(error.hint("add one, or set hive.mapred.mode=nonstrict").at(first.expr.span));
        }
        let (slots, names) = (rows.slots(), selected(&rows.outputs));
        let computed_values = values.iter().zip(&slots).filter(|(value, _)| value.constant().is_none());
        let sight =
            Sight { slots: &slots, by_expr: computed_values.map(|(value, slot)| (&value.expr, slot)).collect() };
        let scope = Scope { selected: Some(&names), ..scope };
        let by_position = self.settings.get(&settings::ORDER_BY_POSITION) || self.settings.get(&settings::BY_POSITION);

        let (mut computed, mut keys) = (Computed::default(), Vec::new());
        let spread = cluster_by.iter().chain(distribute_by).map(|expr| self.sort_key(expr, &sight, scope, false));
        let spread: Vec<Typed> = spread.collect::<Result<_>>()?;
        self.has_distributed |= !distribute_by.is_empty();
        let reducers = self.settings.get(&settings::REDUCERS).min(MAX_REDUCERS);
        if reducers > 1 && order_by.is_empty() && limit.is_none() && (!spread.is_empty() || !sort_by.is_empty()) {
            // With only SORT BY, Hive sends rows to reducers at random.
            let spread =
                if spread.is_empty() { vec![self.apply("rand", vec![Typed::int(0)])?] } else { spread.clone() };
            let reducer =
                skep_functions::bucket(spread, self.bucketing.unwrap_or(BucketingVersion::V2), reducers as u32)?;
            let reducer = computed.slot(&mut self.slots, "reducer", reducer);
            keys.push((reducer.clone(), Direction::ASCENDING));
            rows.reducer = Some((reducer, reducers as u32));
        }
        let together = match &rows.reducer {
            _ if limit.is_some() || spread.is_empty() => Vec::new(),
            Some((reducer, _)) => vec![reducer.clone()],
            None if reducers == 1 => vec![computed.slot(&mut self.slots, "reducer", Typed::int(0))],
            None => spread.iter().map(|key| computed.slot(&mut self.slots, "key", key.clone())).collect(),
        };
        let mut sorted: Vec<(Typed, Direction)> =
            spread.into_iter().take(cluster_by.len()).map(|key| (key, Direction::ASCENDING)).collect();
        for item in order_by.iter().chain(sort_by) {
            let key = match by_position && !order_by.is_empty() {
                true => position(&item.expr, slots.len())?.map(|index| slots[index].typed()),
                false => None,
            };
            let key = key.map_or_else(|| self.sort_key(&item.expr, &sight, scope, open && !order_by.is_empty()), Ok)?;
            sorted.push((key, direction(item)));
        }
        for (key, direction) in
            sorted.into_iter().filter(|(key, _)| key.constant().is_none() && key.ty != HiveType::Void)
        {
            keys.push((computed.slot(&mut self.slots, "key", key), direction));
        }
        computed.apply(&mut rows.plan);

        let size = |count: u64| usize::try_from(count).unwrap_or(usize::MAX).min(i64::MAX as usize / 2);
        if !keys.is_empty() || !together.is_empty() {
            rows.plan.push(Node::Sort {
                keys,
                spread: together,
                fetch: limit.map(|limit| size(limit.offset) + size(limit.count)).filter(|&rows| rows > 0),
            });
        }
        if let Some(limit) = limit {
            rows.plan.push(Node::Limit { skip: size(limit.offset), fetch: size(limit.count) });
        }
        Ok(rows)
    }

    fn sort_key(&mut self, expr: &Expr, sight: &Sight, scope: Scope, open: bool) -> Result<Typed> {
        walk::refuse_subqueries(expr)?;
        // An expression that is selected as it stands is that column, whatever the aliases would make of it.
        if !matches!(expr.kind, ExprKind::Column(_))
            && let Ok(value) = self.expr(expr, Scope { selected: None, ..scope }, &mut Plan::one_row())
            && let Some(slot) = sight.by_expr.get(&value.expr)
        {
            return Ok(slot.typed());
        }
        let Typed { expr: value, ty } = self.expr(expr, scope, &mut Plan::one_row())?;
        let replace =
            |part| Ok(sight.by_expr.get(&part).map_or(Transformed::no(part), |slot| Transformed::yes(slot.expr())));
        let value = value.transform_down(replace).skep()?.data;
        if !open && !within(&value, &sight.slots.iter().map(Slot::name).collect()) {
            return Err(Error::invalid("only selected columns can be used here").hint("select it too").at(expr.span));
        }
        Ok(Typed::new(value, ty))
    }
}

/// The selected columns, and the expressions that they hold.
struct Sight<'a> {
    slots: &'a [Slot],
    by_expr: HashMap<&'a datafusion::logical_expr::Expr, &'a Slot>,
}
