//! Runs `expression`, or `aggregate(x) from (select explode(array) x) t`, and prints the result or the error.
//!
//! An expression runs on constants, and again with each first operand that is a literal hidden in a column, after its
//! functions have been encoded and decoded. An aggregate runs for one group, and for many through partial states.
//! All ways must agree.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{EmitTo, Expr, ident};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use skep_functions::text::Printer;
use skep_functions::*;
use skep_hiveql::ast::{self, ExprKind, IsTest, Literal, NumberKind, UnaryOperator};
use skep_schemas::HiveType;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub struct Binder {
    pub ctx: CallContext,
    hides_literals: bool,
    rows: usize,
    columns: Vec<ArrayRef>,
    x: Typed,
}

/// A result that starts with `!` is a part of an error's message; one that starts with `:` is the expression's type.
pub fn check_all<'a>(cases: impl Iterator<Item = (&'a str, &'a str)>) {
    let differs = |(sql, wanted): (&str, &str)| {
        let found = match wanted.starts_with(':') {
            true => {
                Binder::on_columns().parse(sql).map_or_else(|error| error.to_string(), |value| format!(":{}", value.ty))
            }
            false => check(sql),
        };
        let is_right =
            wanted.strip_prefix('!').map_or(found == wanted, |part| found.starts_with('!') && found.contains(part));
        (!is_right).then(|| format!("{sql}\n  wanted {wanted}\n  found  {found}"))
    };
    let failures: Vec<String> = cases.filter_map(differs).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

pub fn check(sql: &str) -> String {
    let show = |result: Result<String>| result.unwrap_or_else(|error| format!("!{error}"));
    let (on_constants, on_columns) = (show(Binder::new(false).run(sql)), show(Binder::new(true).run(sql)));
    let unpadded = on_columns.contains('.').then(|| on_columns.trim_end_matches('0').trim_end_matches('.'));
    let agrees = on_columns == on_constants || unpadded == Some(&on_constants) || on_columns.contains("constant");
    if agrees { on_constants } else { format!("{on_constants} on constants, but {on_columns} on columns") }
}

impl Binder {
    fn new(hides_literals: bool) -> Self {
        let (zone, database) = (TimeZone::parse("America/Los_Angeles").unwrap(), "default".to_owned());
        let ctx = CallContext { zone, now_millis: 1_710_491_400_000, database, ..Default::default() };
        Self { ctx, hides_literals, rows: 3, columns: Vec::new(), x: Typed::null() }
    }

    pub fn on_columns() -> Self {
        Self::new(true)
    }

    fn column(&mut self, values: ArrayRef, ty: HiveType) -> Typed {
        self.columns.push(values);
        Typed::new(ident(format!("c{}", self.columns.len() - 1)), ty)
    }

    /// A column that holds the constant in each row, and does not start at its buffers' start.
    pub fn hide(&mut self, value: Typed) -> Typed {
        self.column(value.constant().unwrap().to_array_of_size(self.rows + 1).unwrap().slice(1, self.rows), value.ty)
    }

    pub fn parse(&mut self, sql: &str) -> Result<Typed> {
        self.bind(&skep_hiveql::parse_expression(sql)?)
    }

    fn bind_all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Vec<Typed>> {
        let mut values: Vec<Typed> = exprs.into_iter().map(|expr| self.bind(expr)).collect::<Result<_>>()?;
        if self.hides_literals && values.first().is_some_and(|first| first.constant().is_some()) {
            values[0] = self.hide(values[0].clone());
        }
        Ok(values)
    }

    fn bind(&mut self, expr: &ast::Expr) -> Result<Typed> {
        let (name, operands, negated): (&str, Vec<&ast::Expr>, bool) = match &expr.kind {
            ExprKind::Literal(literal) => return Ok(self.literal(literal)?),
            ExprKind::Column(name) if name.name == "x" => return Ok(self.x.clone()),
            ExprKind::Field(value, name) => return Ok(field(self.bind(value)?, &name.name)?),
            ExprKind::Cast(value, ty) => return Ok(cast(self.bind_all([&**value])?.remove(0), ty, &self.ctx)?),
            ExprKind::Interval(value, unit) => {
                use IntervalUnit::*;
                let units = [YearToMonth, DayToSecond, Year, Month, Day, Hour, Minute, Second];
                let unit = units.into_iter().find(|known| format!("{known:?}") == format!("{unit:?}")).unwrap();
                return Ok(Typed::interval(self.bind(value)?, unit, &self.ctx)?);
            }
            ExprKind::Call(call) => (&call.name.name, call.arguments.iter().collect(), false),
            ExprKind::Index(value, index) => ("index", vec![value, index], false),
            ExprKind::Unary(UnaryOperator::Plus, value) => ("positive", vec![value], false),
            ExprKind::Unary(UnaryOperator::Minus, value) => ("negative", vec![value], false),
            ExprKind::Unary(UnaryOperator::BitNot, value) => ("~", vec![value], false),
            ExprKind::Unary(UnaryOperator::Not, value) => ("not", vec![value], false),
            ExprKind::Binary(left, operator, right) => (operator.symbol(), vec![left, right], false),
            ExprKind::And(all) => ("and", all.iter().collect(), false),
            ExprKind::Or(all) => ("or", all.iter().collect(), false),
            ExprKind::Is { operand, test: IsTest::Null, negated } => ("isnull", vec![operand], *negated),
            ExprKind::Is { operand, test: IsTest::True, negated } => ("istrue", vec![operand], *negated),
            ExprKind::Is { operand, negated, .. } => ("isfalse", vec![operand], *negated),
            ExprKind::Between { operand, low, high, negated } => ("between", vec![operand, low, high], *negated),
            ExprKind::InList { operand, list, negated } => {
                ("in", [&**operand].into_iter().chain(list).collect(), *negated)
            }
            ExprKind::LikeList { operand, all, patterns } => {
                (if *all { "likeall" } else { "likeany" }, [&**operand].into_iter().chain(patterns).collect(), false)
            }
            ExprKind::Case { operand, branches, otherwise } => {
                let parts =
                    operand.as_deref().into_iter().chain(branches.iter().flat_map(|(test, result)| [test, result]));
                (if operand.is_some() { "case" } else { "when" }, parts.chain(otherwise.as_deref()).collect(), false)
            }
            other => return Err(format!("the tests cannot bind {other:?}").into()),
        };
        let value = call(name, self.bind_all(operands)?, &self.ctx)?;
        Ok(if negated { call("not", vec![value], &self.ctx)? } else { value })
    }

    fn literal(&self, literal: &Literal) -> skep_schemas::Result<Typed> {
        use NumberKind::*;
        match literal {
            Literal::Null => Ok(Typed::null()),
            Literal::Boolean(value) => Ok(Typed::boolean(*value)),
            Literal::String(text) => Ok(Typed::string(text)),
            Literal::Number(digits, kind) => {
                let suffixes = [(TinyInt, "Y"), (SmallInt, "S"), (BigInt, "L"), (Decimal, "BD"), (Double, "D")];
                Typed::number(
                    &(digits.clone() + suffixes.iter().find(|(known, _)| known == kind).map_or("", |(_, s)| s)),
                )
            }
            Literal::Date(text) => Typed::date(text),
            Literal::Timestamp(text) => Typed::timestamp(text),
            Literal::TimestampLocal(text) => Typed::timestamp_local(text, &self.ctx),
        }
    }

    fn batch(&self) -> RecordBatch {
        let fields = self
            .columns
            .iter()
            .enumerate()
            .map(|(at, column)| Field::new(format!("c{at}"), column.data_type().clone(), true));
        let (schema, options) =
            (Schema::new(fields.collect::<Vec<_>>()), RecordBatchOptions::new().with_row_count(Some(self.rows)));
        RecordBatch::try_new_with_options(Arc::new(schema), self.columns.clone(), &options).unwrap()
    }

    fn compile(&self, expr: Expr) -> Result<Arc<dyn PhysicalExpr>> {
        let restore = |mut expr: Expr| {
            if let Expr::ScalarFunction(call) = &mut expr {
                let restored = decode(&encode(&call.func).unwrap()).unwrap();
                assert_eq!(restored, call.func);
                call.func = restored;
            }
            Ok(Transformed::yes(expr))
        };
        let schema = DFSchema::try_from(self.batch().schema())?;
        Ok(create_physical_expr(&expr.transform(restore)?.data, &schema, &Default::default(), &Default::default())?)
    }

    fn evaluate(&self, expr: Expr) -> Result<ArrayRef> {
        Ok(self.compile(expr)?.evaluate(&self.batch())?.into_array(self.rows)?)
    }

    fn cells(&self, values: &ArrayRef, ty: &HiveType) -> Result<Vec<String>> {
        assert_eq!(*values.data_type(), arrow_type(ty));
        values.to_data().validate_full()?;
        let printer = Printer::new(values, ty, &self.ctx.zone)?;
        let cell = |row| {
            let mut text = Vec::new();
            printer.write(row, &mut text);
            String::from_utf8_lossy(&text).into_owned()
        };
        Ok((0..values.len()).map(cell).collect())
    }

    pub fn print(&self, value: Typed) -> Result<String> {
        let (value, mut rows) = (value.trimmed(), 0..);
        let mut cells = self.cells(&self.evaluate(value.expr.clone())?, &value.ty)?;
        cells.retain(|_| !value.expr.is_volatile() || rows.next() == Some(0));
        cells.dedup();
        Ok(cells.join(" or "))
    }

    fn run(mut self, sql: &str) -> Result<String> {
        let (sql, source) =
            sql.strip_suffix(") x) t").and_then(|sql| sql.split_once(" from (select explode(")).unwrap_or((sql, ""));
        let expr = skep_hiveql::parse_expression(sql)?;
        match &expr.kind {
            ExprKind::Call(call) if kind(&call.name.name) == Some(Kind::Aggregate) => self.aggregate(call, source),
            ExprKind::Call(call) if kind(&call.name.name) == Some(Kind::Table) => self.generate(call),
            _ => self.bind(&expr).and_then(|value| self.print(value)),
        }
    }

    fn generate(mut self, call: &ast::Call) -> Result<String> {
        let generator = table_function(&call.name.name, self.bind_all(&call.arguments)?, &self.ctx)?;
        let columns = match &generator.shape {
            Shape::OneRow(exprs) => exprs.iter().map(|expr| Ok(self.evaluate(expr.clone())?.slice(0, 1))).collect(),
            Shape::Rows(lists) => {
                let elements = self.evaluate(lists.clone())?.as_list::<i32>().value(1);
                (self.rows, self.columns) = (elements.len(), vec![elements]);
                generator
                    .split(ident("c0"))?
                    .into_iter()
                    .map(|value| self.evaluate(value.expr))
                    .collect::<Result<Vec<_>>>()
            }
        }?;
        let cells = columns.iter().zip(&generator.columns).map(|(values, column)| self.cells(values, &column.ty));
        let cells = cells.collect::<Result<Vec<_>>>()?;
        let row = |row: usize| cells.iter().map(|column| &*column[row]).collect::<Vec<_>>().join("\t");
        Ok((0..columns[0].len()).map(row).collect::<Vec<_>>().join("\n"))
    }

    fn aggregate(mut self, call: &ast::Call, source: &str) -> Result<String> {
        (self.hides_literals, self.rows) = (false, 1);
        if let Some(Typed { expr, ty: HiveType::Array(ty) }) =
            (!source.is_empty()).then(|| self.parse(source)).transpose()?
        {
            let values = self.evaluate(expr)?.as_list::<i32>().value(0);
            (self.rows, self.x) = (values.len(), self.column(values, *ty));
        }
        let bound =
            skep_functions::aggregate(&call.name.name, self.bind_all(&call.arguments)?, call.distinct, &self.ctx)?;
        let ours = encode_aggregate(&bound.udf).map(|bytes| decode_aggregate(&bytes)).transpose()?;
        let args: Vec<ArrayRef> = bound.args.iter().map(|arg| self.evaluate(arg.clone())).collect::<Result<_>>()?;
        let physical = bound.args.iter().map(|arg| self.compile(arg.clone())).collect::<Result<_>>()?;
        let builder =
            AggregateExprBuilder::new(ours.clone().unwrap_or(bound.udf), physical).schema(self.batch().schema());
        let function = builder.alias("result").with_distinct(bound.distinct).build()?;

        let mut whole = function.create_accumulator()?;
        whole.update_batch(&args)?;
        let mut results: Vec<ScalarValue> = vec![whole.evaluate()?, whole.evaluate()?];
        if ours.is_some() {
            let mut merged = function.create_groups_accumulator()?;
            let states = merged.convert_to_state(&args, None)?;
            (0..2).try_for_each(|group| merged.merge_batch(&states, &vec![group; self.rows], 2))?;
            for emit in [EmitTo::First(1), EmitTo::All] {
                results.push(ScalarValue::try_from_array(&merged.evaluate(emit)?, 0)?);
            }
        }
        let mut cells = self.cells(&ScalarValue::iter_to_array(results)?, &bound.ty)?;
        cells.dedup();
        Ok(cells.join(" or "))
    }
}
