//! How many rows a plan gives, from the statistics that writes leave in the log.

use datafusion::common::JoinType;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use hashbrown::{HashMap, HashSet};
use skep_operators::scan::Source;
use skep_schemas::statistics::Bound;

use crate::expressions::{comparison, equality, name_of, names_in};
use crate::plan::{Node, Plan, Slot};
use crate::scan::{Scan, bound};

/// The share of rows that a condition keeps, when nothing is known of it.
const UNKNOWN_SHARE: f64 = 0.3;
/// The size of a stored value, in a file that has no statistics.
const BYTES_PER_VALUE: f64 = 8.0;

#[derive(Debug, Clone, Copy)]
struct Values {
    distinct: f64,
    /// Whether `distinct` was counted, and is not just the number of rows.
    counted: bool,
    range: Option<(f64, f64)>,
}

#[derive(Default)]
pub struct Estimates {
    slots: HashMap<String, Values>,
    /// The rows of each shared plan that has been estimated.
    pub(super) finished: Vec<f64>,
}

fn number(bound: &Bound) -> Option<f64> {
    match bound {
        Bound::Integer(value) => Some(*value as f64),
        Bound::Float(value) => Some(*value),
        Bound::Text(_) => None,
    }
}

impl Estimates {
    /// Sets `plan.rows` from the rows of its inputs.
    pub(super) fn estimate(&mut self, plan: &mut Plan) {
        let input = plan.inputs.first().map_or(0.0, |input| input.rows);
        let rows = match &plan.node {
            Node::Scan(scan) => self.scan(scan),
            Node::Values { rows, .. } => *rows as f64,
            Node::Shared { id, columns: pairs } => {
                pairs.iter().for_each(|(slot, source)| self.derive(slot, &source.expr()));
                self.finished[*id]
            }
            Node::Filter(conditions) => input * self.share_of_all(conditions),
            Node::Compute(items) => {
                items.iter().for_each(|(slot, expr)| self.derive(slot, expr));
                input
            }
            Node::Join { kind, conditions, .. } => {
                let (left, right) = (&plan.inputs[0], &plan.inputs[1]);
                let matched = self.join(left.rows, right.rows, conditions.iter(), &left.names());
                match kind {
                    JoinType::Inner => matched,
                    JoinType::Left => matched.max(left.rows),
                    JoinType::Right => matched.max(right.rows),
                    JoinType::Full => matched.max(left.rows).max(right.rows),
                    JoinType::LeftSemi => matched.min(left.rows),
                    _ => left.rows,
                }
            }
            Node::Aggregate { keys, .. } => self.groups(&plan.inputs[0], &Vec::from_iter(keys.iter().map(Slot::name))),
            Node::Expand { keys, sets, .. } => {
                keys.iter().for_each(|(slot, source)| self.derive(slot, &source.expr()));
                input * sets.len() as f64
            }
            Node::Window(window) => match &window.top {
                Some((_, most)) => {
                    let keys = Vec::from_iter(window.partition_by.iter().map(Slot::name));
                    input.min(self.groups(&plan.inputs[0], &keys) * f64::from(*most))
                }
                None => input,
            },
            Node::Generate { .. } => input * 4.0,
            Node::Sort { fetch: Some(fetch), .. } | Node::Limit { fetch, .. } => input.min(*fetch as f64),
            Node::Union { columns, .. } => {
                columns.iter().for_each(|(slot, sources)| self.derive(slot, &sources[0].expr()));
                plan.inputs.iter().map(|input| input.rows).sum()
            }
            _ => input,
        };
        plan.rows = rows.clamp(1.0, 1e30);
    }

    fn scan(&mut self, scan: &Scan) -> f64 {
        let width = scan.table.storage.columns.len().max(1) as f64 * BYTES_PER_VALUE;
        let known: Vec<_> = scan.files().iter().filter_map(|file| file.statistics.as_ref()).collect();
        let unknown = scan.files().iter().filter(|file| file.statistics.is_none());
        let rows =
            known.iter().map(|file| file.rows as f64).chain(unknown.map(|file| file.file.size as f64 / width)).sum();
        for (slot, source) in &scan.columns {
            let (distinct, range) = match *source {
                Source::Stored(index) => {
                    let columns = known.iter().filter_map(|file| file.columns.get(index));
                    let sketches: Vec<&[u8]> = columns.clone().map(|column| column.distinct.as_slice()).collect();
                    let ranges = columns.filter_map(|column| column.range.as_ref());
                    let ranges = ranges.filter_map(|(least, most)| Some((number(least)?, number(most)?)));
                    let distinct = skep_storage::estimate_distinct(&sketches).filter(|_| !known.is_empty());
                    (distinct.map(|count| count as f64), ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))))
                }
                Source::PartitionKey(index) => (Some(scan.distinct_key_values(index) as f64), None),
                _ => (None, None),
            };
            let values = Values { distinct: distinct.unwrap_or(rows).max(1.0), counted: distinct.is_some(), range };
            self.slots.insert(slot.name().to_owned(), values);
        }
        rows
    }

    fn derive(&mut self, slot: &Slot, expr: &Expr) {
        let sources: Option<Vec<Values>> =
            names_in(expr).into_iter().map(|name| self.slots.get(name).copied()).collect();
        let Some(sources) = sources.filter(|_| !expr.is_volatile()) else { return };
        let values = Values {
            distinct: sources.iter().map(|source| source.distinct).product(),
            counted: sources.iter().all(|source| source.counted),
            range: name_of(expr).and_then(|_| sources[0].range),
        };
        self.slots.insert(slot.name().to_owned(), values);
    }

    /// The distinct values of `expr` where it comes from, if anything is known of that.
    fn distinct(&self, expr: &Expr) -> Option<f64> {
        names_in(expr).into_iter().map(|name| Some(self.slots.get(name)?.distinct)).product()
    }

    pub(super) fn is_counted<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> bool {
        names.into_iter().all(|name| self.slots.get(name).is_some_and(|values| values.counted))
    }

    /// How many combinations of these slots `plan` gives. Those of one table have no more than it has rows.
    pub(super) fn groups(&self, plan: &Plan, names: &[&str]) -> f64 {
        let within = |input: &Plan| {
            let own = input.slots.iter().map(Slot::name).filter(|name| names.contains(name));
            self.groups(input, &Vec::from_iter(own))
        };
        let groups = match &plan.node {
            _ if names.is_empty() => 1.0,
            Node::Join { mark: None, .. } => plan.inputs.iter().map(within).product(),
            Node::Filter(conditions) => {
                let narrows = |each: &&Expr| names_in(each).iter().all(|name| names.contains(name));
                within(&plan.inputs[0]) * self.share_of_all(&Vec::from_iter(conditions.iter().filter(narrows).cloned()))
            }
            Node::Compute(items) if !items.iter().any(|(_, expr)| expr.is_volatile()) => {
                let sources = |name: &&'_ str| match items.iter().find(|(slot, _)| slot.name() == *name) {
                    Some((_, expr)) => names_in(expr).into_iter().map(str::to_owned).collect(),
                    None => vec![(*name).to_owned()],
                };
                let sources: HashSet<String> = names.iter().flat_map(sources).collect();
                self.groups(&plan.inputs[0], &Vec::from_iter(sources.iter().map(String::as_str)))
            }
            Node::Expand { keys, sets, .. } => {
                let sources = Vec::from_iter(keys.iter().map(|(_, source)| source.name()));
                self.groups(&plan.inputs[0], &sources) * sets.len() as f64
            }
            _ => names.iter().map(|name| self.slots.get(*name).map_or(plan.rows, |values| values.distinct)).product(),
        };
        groups.clamp(1.0, plan.rows.max(1.0))
    }

    /// The rows of an inner join. All its equalities together pick out no more than one row of the larger side for
    /// each of the smaller, since the columns of a compound key are seldom independent.
    pub(super) fn join<'a>(
        &self,
        left: f64,
        right: f64,
        conditions: impl Iterator<Item = &'a Expr>,
        left_names: &HashSet<&str>,
    ) -> f64 {
        let (mut rest, mut most, mut product) = (1.0, 1.0f64, 1.0);
        for condition in conditions {
            let Some(pair) = equality(condition, left_names) else {
                rest *= self.share(condition).max(UNKNOWN_SHARE);
                continue;
            };
            let sides = [self.distinct(pair.left).unwrap_or(left), self.distinct(pair.right).unwrap_or(right)];
            // With no counts, take the side that began smaller for the one whose key is unique.
            let values = match self.is_counted(names_in(condition)) {
                true => sides[0]
                    .min(left)
                    .max(sides[1].min(right))
                    .max(self.in_common(pair.left, pair.right).max(sides[0].min(sides[1]))),
                false => sides[0].min(sides[1]),
            };
            (most, product) = (most.max(values), product * values);
        }
        left * right * rest / product.min(left.max(right)).max(most)
    }

    /// How many values one side has within the narrower range of the other: the days of a calendar, say, in the years
    /// of a table that has one day a week.
    fn in_common(&self, left: &Expr, right: &Expr) -> f64 {
        let known = |expr| {
            self.slots.get(name_of(expr)?).and_then(|it| Some((it.distinct, it.range.map(|(a, b)| b - a + 1.0)?)))
        };
        let (Some(left), Some(right)) = (known(left), known(right)) else { return 1.0 };
        let (narrow, wide) = if left.1 < right.1 { (left, right) } else { (right, left) };
        if 2.0 * narrow.1 < wide.1 { wide.0 * narrow.1 / wide.1 } else { 1.0 }
    }

    /// Bounds on one slot overlap rather than multiply.
    fn share_of_all(&self, conditions: &[Expr]) -> f64 {
        let (mut bounded, mut share) = (HashMap::<&str, f64>::new(), 1.0);
        for condition in conditions {
            match self.share_in_range(condition) {
                Some((name, part)) => *bounded.entry(name).or_insert(1.0) -= 1.0 - part,
                None => share *= self.share(condition),
            }
        }
        bounded.values().fold(share, |share, part| share * part.max(1e-4))
    }

    fn share_in_range<'a>(&self, condition: &'a Expr) -> Option<(&'a str, f64)> {
        let (name, operator, value) = comparison(condition)?;
        let (least, most) = self.slots.get(name)?.range.filter(|(least, most)| least < most)?;
        let below = Some(((number(&bound(value)?)? - least) / (most - least)).clamp(0.0, 1.0))
            .filter(|part| part.is_finite())?;
        match operator {
            Operator::Lt | Operator::LtEq => Some((name, below)),
            Operator::Gt | Operator::GtEq => Some((name, 1.0 - below)),
            _ => None,
        }
    }

    fn share(&self, condition: &Expr) -> f64 {
        let one_value = |expr: &Expr| {
            let values = name_of(expr).and_then(|name| self.slots.get(name)).filter(|values| values.counted);
            values.map_or(0.1, |values| 1.0 / values.distinct)
        };
        match condition {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
                Operator::And => self.share(left) * self.share(right),
                Operator::Or => (self.share(left) + self.share(right)).min(1.0),
                Operator::Eq if left.as_literal().is_some() => one_value(right),
                Operator::Eq => one_value(left),
                Operator::NotEq => (1.0 - one_value(left)).max(0.5),
                _ => self.share_in_range(condition).map_or(UNKNOWN_SHARE, |(_, share)| share),
            },
            Expr::InList(list) if !list.negated => (one_value(&list.expr) * list.list.len() as f64).min(1.0),
            Expr::Not(inner) => (1.0 - self.share(inner)).max(0.1),
            Expr::IsNull(_) => 0.1,
            Expr::IsNotNull(_) | Expr::InList(_) => 0.9,
            _ => UNKNOWN_SHARE,
        }
    }
}
