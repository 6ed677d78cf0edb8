//! One SELECT, clause by clause in the order in which they act.

use fancy_regex::RegexBuilder;
use skep_functions::{Kind, Typed};
use skep_hiveql::ast::{Arrangement, Expr, ExprKind, Ident, Select, SelectItem};
use skep_schemas::{Error, Result, settings};

use super::scope::{Name, Results, Scope};
use super::{Computed, Output, Planner, Rows, walk};
use crate::expressions::conditions;
use crate::plan::{Node, Plan};

/// A selected value, before it has a slot.
pub(super) struct Item {
    pub name: String,
    pub table: Option<String>,
    pub value: Typed,
}

impl Planner<'_> {
    pub(super) fn select_from(
        &mut self,
        select: &Select,
        arrangement: &Arrangement,
        mut plan: Plan,
        scope: Scope,
    ) -> Result<Rows> {
        if let Some(filter) = &select.filter {
            self.filter(filter, scope, &mut plan)?;
        }
        let items = select.items.iter().map(|item| &item.expr);
        let sorted = arrangement.order_by.iter().chain(&arrangement.sort_by).map(|item| &item.expr);
        let late: Vec<&Expr> =
            items.chain(sorted).chain(&arrangement.distribute_by).chain(&arrangement.cluster_by).collect();

        let mut results = Results::new();
        let grouped = self.group(select, &late, scope, &mut plan, &mut results)?;
        let scope = Scope { grouped: grouped.as_ref(), ..scope };
        if let Some(having) = &select.having {
            self.filter(having, Scope { results: Some(&results), items: &select.items, ..scope }, &mut plan)?;
        }
        self.windows(select, &late, scope, &mut plan, &mut results)?;
        let scope = Scope { results: Some(&results), ..scope };

        if let Some(item) = self.generator_item(select)? {
            let mut rows = self.select_generator(item, scope, plan)?;
            if select.distinct {
                rows.plan = rows.plan.take().distinct(&rows.slots());
            }
            return self.arrange_outputs(rows, arrangement);
        }
        let items = self.items(&select.items, scope, &mut plan)?;
        let values: Vec<Typed> = items.iter().map(|item| item.value.clone()).collect();
        let mut rows = self.outputs(items, plan);
        if select.distinct {
            rows.plan = rows.plan.take().distinct(&rows.slots());
        }
        if let Some(transform) = &select.transform {
            let rows = self.transform(transform, rows).map_err(|error| error.at(transform.span))?;
            return self.arrange_outputs(rows, arrangement);
        }
        self.arrange(rows, &values, arrangement, scope, !select.distinct)
    }

    /// WHERE or HAVING. The plain conditions go first, so that subqueries meet fewer rows.
    pub(super) fn filter(&mut self, condition: &Expr, scope: Scope, plan: &mut Plan) -> Result<()> {
        let (plain, nested): (Vec<_>, Vec<_>) =
            walk::conjuncts(condition).into_iter().partition(|part| walk::find_subquery(part).is_none());
        let mut found = Vec::new();
        for part in plain {
            found.extend(self.conditions(part, scope, plan)?);
        }
        plan.push(Node::Filter(found));
        for part in nested {
            if !self.filter_by_join(part, scope, plan).map_err(|error| error.at(part.span))? {
                let found = self.conditions(part, scope, plan)?;
                plan.push(Node::Filter(found));
            }
        }
        Ok(())
    }

    pub(super) fn conditions(
        &mut self,
        condition: &Expr,
        scope: Scope,
        plan: &mut Plan,
    ) -> Result<Vec<datafusion::logical_expr::Expr>> {
        let value = self.expr(condition, scope, plan)?;
        Ok(conditions(skep_functions::to_condition(value).map_err(|error| error.at(condition.span))?))
    }

    fn generator_item<'s>(&self, select: &'s Select) -> Result<Option<&'s SelectItem>> {
        let generates =
            |item: &&SelectItem| matches!(&item.expr.kind, ExprKind::Call(call) if self.is_kind(call, Kind::Table));
        let Some(item) = select.items.iter().find(generates) else { return Ok(None) };
        if select.items.len() > 1 || select.group_by.is_some() || select.transform.is_some() {
            let error = Error::invalid("a table function must be all that is selected, with no GROUP BY");
            return Err(error.hint("use a LATERAL VIEW").at(item.expr.span));
        }
        Ok(Some(item))
    }

    pub(super) fn items(&mut self, items: &[SelectItem], scope: Scope, plan: &mut Plan) -> Result<Vec<Item>> {
        let aliases: hashbrown::HashSet<&String> =
            items.iter().flat_map(|item| &item.aliases).map(|alias| &alias.name).collect();
        let mut bound = Vec::new();
        for item in items {
            if let Some(columns) = self.expansion(&item.expr, scope)? {
                if columns.is_empty() || !item.aliases.is_empty() {
                    let problem = if columns.is_empty() { "matches no column" } else { "can have no alias" };
                    return Err(Error::invalid(format!("this {problem}")).at(item.expr.span));
                }
                for column in columns {
                    let value = scope.value(column).map_err(|error| error.at(item.expr.span))?;
                    bound.push(Item { name: column.name.clone(), table: column.table.clone(), value });
                }
                continue;
            }
            let name = match (&item.aliases[..], &item.expr.kind) {
                ([name], _) | ([], ExprKind::Column(name) | ExprKind::Field(_, name)) => name.name.clone(),
                // As in Hive, a made-up name gives way to an alias that has taken it.
                ([], _) => (bound.len()..)
                    .map(|number| format!("_c{number}"))
                    .find(|name| !aliases.contains(name))
                    .unwrap_or_default(),
                _ => return Err(Error::invalid("only a table function takes several aliases").at(item.expr.span)),
            };
            bound.push(Item { name, table: None, value: self.expr(&item.expr, scope, plan)? });
        }
        Ok(bound)
    }

    /// The columns of a `*`, or of a back-quoted regular expression.
    fn expansion<'s>(&self, expr: &'s Expr, scope: Scope<'s>) -> Result<Option<Vec<&'s Name>>> {
        let is_pattern = |name: &Ident| {
            name.quoted
                && name.name.contains(|character: char| !character.is_alphanumeric() && character != '_')
                && self.settings.get(&settings::QUOTED_IDENTIFIERS) == "none"
        };
        let (table, pattern) = match &expr.kind {
            ExprKind::Star(table) => return Ok(Some(scope.names.star(table.last())?.collect())),
            ExprKind::Column(pattern) if is_pattern(pattern) => (None, pattern),
            ExprKind::Field(base, pattern) if is_pattern(pattern) => match &base.kind {
                ExprKind::Column(table) => (Some(table), pattern),
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        let malformed = |cause| Error::invalid(format!("this is no regular expression: {cause}")).at(pattern.span);
        let regex =
            RegexBuilder::new(&format!("^(?:{})$", pattern.name)).case_insensitive(true).build().map_err(malformed)?;
        Ok(Some(scope.names.star(table)?.filter(|column| regex.is_match(&column.name).unwrap_or(false)).collect()))
    }

    pub(super) fn outputs(&mut self, items: Vec<Item>, mut plan: Plan) -> Rows {
        let mut computed = Computed::default();
        let output =
            |Item { name, table, value }| Output { slot: computed.slot(&mut self.slots, &name, value), name, table };
        let outputs = items.into_iter().map(output).collect();
        computed.apply(&mut plan);
        Rows::new(plan, outputs)
    }
}
