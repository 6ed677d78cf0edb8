//! Choosing among values.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{SortOptions, interleave, nullif};
use datafusion::logical_expr::{Case, Expr};
use skep_schemas::HiveType::{self, *};
use skep_schemas::{Error, Result};

use super::comparison::comparable_with_all;
use crate::call::{Call, apply, native, once};
use crate::kernel::{Batch, Computed, can_fail};
use crate::registry::declare;
use crate::types::{candidate_type, common_type, comparison_type};
use crate::{Typed, cast};

declare! {
    /// One value if the condition is true, and the other if it is false or NULL.
    scalar "if" ("boolean condition, any then, any otherwise") "if(1 > 2, 1, 'no')" => "no", |c| apply("when", c.args, c.ctx);
    /// CASE WHEN: the value after the first true condition, or else the last.
    scalar "when" ("any condition, any then, any more...") "case when false then 1 else 2 end" => "2", when;
    /// CASE value WHEN: the value after the first equal candidate, or else the last.
    scalar "case" ("any value, any candidate, any then, any more...") "case 2 when 1 then 'a' end" => "NULL", case;
    /// The first value that is not NULL.
    scalar "coalesce" ("any value, any values...") "coalesce(null, 2, 3)" => "2", coalesce;
    /// The value, or the default if it is NULL.
    scalar "nvl" ("any value, any default") "nvl(null, 'none')" => "none", coalesce;
    /// The first value, or NULL if it equals the second.
    scalar "nullif" ("any a, any b") "nullif(1, 1.0)" => "NULL", |c| c.repeating(|c| {
        let ctx = c.ctx;
        let [a, b] = c.into_args()?;
        apply("when", [apply("=", [a.clone(), b], ctx)?, Typed::null(), a], ctx)
    });
    /// A call of the named function, with each argument evaluated once.
    scalar "once" ("text function, any arguments..."), once;
    /// The greatest value; NULL if any is NULL.
    scalar "greatest" ("primitive a, primitive b, primitive more...") "greatest(1, 2.5, 2)" => "2.5",
        |c| extreme(c, Ordering::Greater);
    /// The least value; NULL if any is NULL.
    scalar "least" ("primitive a, primitive b, primitive more...") "least(1, null)" => "NULL", |c| extreme(c, Ordering::Less);
    /// NULL if the condition is true; otherwise the query fails.
    scalar "assert_true" ("boolean condition") "assert_true(1 < 2)" => "NULL",
        |c| insist(c, "the condition of assert_true is not true");
    /// True if the condition is true; otherwise the query fails, as for a broken NOT NULL or CHECK constraint.
    scalar "enforce_constraint" ("boolean condition") "enforce_constraint(true)" => "true",
        |c| insist(c, "a row breaks a NOT NULL or CHECK constraint");
    /// The count of a scalar subquery's rows; the query fails if it is above one.
    scalar "sq_count_check" ("bigint rows") "sq_count_check(1)" => "1", |c| c.fallible(true).kernel(BigInt, |b| {
        let refusal = || Error::data("a scalar subquery gave more than one row");
        b.map(|rows: i64| b.check(if rows > 1 { Err(refusal()) } else { Ok(rows) }))
    });
}

fn insist(c: Call, complaint: &'static str) -> Result<Typed> {
    let gives_null = c.name() == "assert_true";
    c.fallible(true).kernel(Boolean, move |b| {
        b.map(|holds: Option<bool>| {
            b.check(holds.filter(|holds| *holds).ok_or_else(|| Error::data(complaint))).filter(|_| !gives_null)
        })
    })
}

/// Casts the results among alternating tests and results, which start at `first`, to one type.
fn unify_results(c: &mut Call, first: usize) -> Result<HiveType> {
    let count = c.args.len();
    c.unify((first..count).filter(|index| (index - first) % 2 == 1 || index + 1 == count), common_type)
}

fn branches(value: Option<Expr>, args: Vec<Typed>, ty: HiveType) -> Result<Typed> {
    if ty == Void {
        return Ok(Typed::null());
    }
    let (mut args, mut pairs) = (args.into_iter().map(|arg| Box::new(arg.expr)), Vec::new());
    let otherwise = loop {
        match (args.next(), args.next()) {
            (Some(test), Some(result)) => pairs.push((test, result)),
            (otherwise, _) => break otherwise,
        }
    };
    native(Expr::Case(Case::new(value.map(Box::new), pairs, otherwise)), ty)
}

fn when(mut c: Call) -> Result<Typed> {
    (0..c.args.len() - 1).step_by(2).try_for_each(|index| c.expect(index, "boolean"))?;
    let ty = unify_results(&mut c, 0)?;
    // DataFusion's CASE splits the batch to evaluate each branch, which is wasted on branches that need no work.
    let is_ready =
        |arg: &Typed| matches!(arg.expr, Expr::Column(_)) || arg.constant().is_some_and(|value| !value.is_null());
    if !matches!(&c.args[1..], [then, otherwise] if is_ready(then) && is_ready(otherwise))
        || matches!(ty, Void | Boolean)
    {
        return branches(None, c.args, ty);
    }
    c.kernel(ty, |b| {
        let condition = b.expanded(0)?;
        let holds = condition.as_boolean().values();
        let holds = condition.nulls().map_or_else(|| holds.clone(), |valid| holds & valid.inner());
        choose(b, &holds, b.column(1)?, b.column(2)?)
    })
}

fn case(mut c: Call) -> Result<Typed> {
    let ty = unify_results(&mut c, 1)?;
    let value = c.args.remove(0);
    let tests = (0..c.args.len() - 1).step_by(2);
    let (value, candidates) =
        comparable_with_all(value, tests.clone().map(|index| c.args[index].clone()).collect(), candidate_type, c.ctx)?;
    tests.zip(candidates).for_each(|(index, candidate)| c.args[index] = candidate);
    branches(Some(value.expr), c.args, ty)
}

/// `then` where the bit is set and `otherwise` elsewhere. Either may be a constant.
fn choose(b: &Batch, holds: &BooleanBuffer, then: &ArrayRef, otherwise: &ArrayRef) -> Computed {
    let masks = [otherwise, then].map(|column| if column.len() == b.rows { usize::MAX } else { 0 });
    let picks = holds.iter().enumerate().map(|(row, holds)| (usize::from(holds), row & masks[usize::from(holds)]));
    interleave(&[otherwise, then], &picks.collect::<Vec<_>>())
}

fn coalesce(mut c: Call) -> Result<Typed> {
    let ty = c.unify(0..c.args.len(), common_type)?;
    if ty == Void {
        return Ok(Typed::null());
    }
    if c.args[1..].iter().any(|arg| can_fail(&arg.expr)) {
        let (last, mut tested) = (c.args.pop(), Vec::new());
        for arg in c.args {
            tested.extend([Typed::new(arg.copy()?.expr.is_not_null(), Boolean), arg]);
        }
        tested.extend(last);
        return branches(None, tested, ty);
    }
    c.kernel(ty, |b| {
        b.columns[1..].iter().try_fold(b.expanded(0)?, |found, next| match found.nulls() {
            Some(valid) if valid.null_count() > 0 => choose(b, valid.inner(), &found, next),
            _ => Ok(found),
        })
    })
}

fn extreme(mut c: Call, wanted: Ordering) -> Result<Typed> {
    let mut types = c.args.iter().map(|arg| &arg.ty);
    let ty = types.try_fold(Void, |common, ty| comparison_type(&common, ty)).filter(|_| {
        // Numbers, texts and times have no comparison type all together, and Hive then compares their texts.
        !(c.args.iter().any(|arg| arg.ty.is_numeric()) && c.args.iter().any(|arg| arg.ty == Date))
    });
    let (ty, ctx) = (ty.unwrap_or(String), c.ctx);
    if ty == Void {
        return Ok(Typed::null());
    }
    (0..c.args.len()).try_for_each(|index| c.rewrite(index, |arg| cast(arg, &ty, ctx)))?;
    c.kernel(ty, move |b| {
        (1..b.columns.len()).try_fold(b.expanded(0)?, |best, index| {
            let next = b.expanded(index)?;
            let order = make_comparator(&next, &best, SortOptions::default())?;
            let wins = BooleanBuffer::collect_bool(b.rows, |row| next.is_null(row) || order(row, row) == wanted);
            nullif(&choose(b, &wins, &next, &best)?, &arrow::compute::is_null(&best)?)
        })
    })
}
