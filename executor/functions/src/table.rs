//! Table functions: each row in gives rows out.

use datafusion::logical_expr::Expr;
use skep_schemas::HiveType::{self, *};
use skep_schemas::{Column, Error, Result};

use crate::call::{Call, apply};
use crate::kernel::{Computed, list, record};
use crate::registry::{self, Body, declare};
use crate::scalar::collections::field_at;
use crate::types::{self, array_of, struct_of};
use crate::{CallContext, Typed};

declare! {
    /// A row for each element of an array, or each key and value of a map.
    table "explode" ("any collection") "explode(array(1, 2))" => "1\n2", |mut c| {
        if !matches!(c.ty(0), Map(..)) {
            c.expect(0, "array")?;
        }
        let [collection] = c.into_args()?;
        Ok(match collection.ty {
            Map(key, value) => rows([("key", *key), ("value", *value)], collection.expr),
            ty => rows([("col", element_of(ty))], collection.expr),
        })
    };
    /// A row for each element of an array, with its position from 0.
    table "posexplode" ("array a") "posexplode(array('a', 'b'))" => "0\ta\n1\tb", |c| structs(apply("positioned", c.args, c.ctx)?);
    /// A row for each struct of an array, with a column for each field.
    table "inline" ("array structs") "inline(array(struct(1, 'a')))" => "1\ta", |c| c.into_args().and_then(|[array]| structs(array));
    /// The values dealt into a constant number of rows; the last is filled with NULLs.
    table "stack" ("integer rows, any value, any values...") "stack(2, 1, 'a', 2)" => "1\ta\n2\tNULL", stack;
    /// The row of all the arguments, n times over.
    table "replicate_rows" ("bigint n, any value, any values...") "replicate_rows(2, 'a')" => "2\ta\n2\ta",
        |c| structs(apply("replicated", c.args, c.ctx)?);
    /// One row, with the value of each key in a JSON object.
    table "json_tuple" ("text json, text key, text keys...") r#"json_tuple('{"a":1}', 'a', 'b')"# => "1\tNULL",
        |c| one_row(c, "json_member");
    /// One row, with each named part of a URL as parse_url gives it; QUERY:key names one key's value.
    table "parse_url_tuple" ("text url, text part, text parts...")
        "parse_url_tuple('http://a.cn/p?x=1', 'HOST', 'QUERY:x')" => "a.cn\t1", |c| one_row(c, "url_part");
    /// A row for each element of a JSON array, as get_json_object would give it.
    table "explode_json_array" ("text json") r#"explode_json_array('[{"a": 1}, "b"]')"# => "{\"a\":1}\nb",
        |c| Ok(rows([("col", String)], apply("json_array_elements", c.args, c.ctx)?.expr));
    /// Each element in a struct with its position.
    scalar "positioned" ("array a"), positioned;
    /// An array of n equal structs of the arguments.
    scalar "replicated" ("bigint n, any values..."), replicated;
}

/// A bound table function.
pub struct Generator {
    pub columns: Vec<Column>,
    pub shape: Shape,
}

pub enum Shape {
    /// Exactly one output row for each input row: an expression for each column. (Pass them through `fuse`.)
    OneRow(Vec<Expr>),
    /// A list to unnest: of the values if there is one column, and otherwise of structs (see [`Generator::split`]).
    Rows(Expr),
}

impl Generator {
    /// The columns of one unnested element of [`Shape::Rows`].
    pub fn split(&self, element: Expr) -> Result<Vec<Typed>> {
        if let [only] = &self.columns[..] {
            return Ok(vec![Typed::new(element, only.ty.clone())]);
        }
        let element =
            Typed::new(element, struct_of(self.columns.iter().map(|column| (&column.name, column.ty.clone()))));
        (0..self.columns.len()).map(|place| field_at(element.clone(), place)).collect()
    }
}

pub fn table_function(name: &str, args: Vec<Typed>, ctx: &CallContext) -> Result<Generator> {
    let function = registry::find_public(name)?;
    let Body::Table(body) = function.body else { return Err(function.misplaced()) };
    body(Call::new(function, args, None, ctx)?)
}

fn element_of(array: HiveType) -> HiveType {
    if let Array(element) = array { *element } else { Void }
}

fn columns<N: Into<std::string::String>>(columns: impl IntoIterator<Item = (N, HiveType)>) -> Vec<Column> {
    columns.into_iter().map(|(name, ty)| Column { name: name.into(), ty, comment: None }).collect()
}

fn rows<N: Into<std::string::String>>(named: impl IntoIterator<Item = (N, HiveType)>, list: Expr) -> Generator {
    Generator { columns: columns(named), shape: Shape::Rows(list) }
}

fn structs(array: Typed) -> Result<Generator> {
    let Struct(fields) = element_of(array.ty.clone()) else {
        return Err(Error::invalid(format!("inline takes an array of structs, not {}", array.ty)));
    };
    let list = if fields.len() == 1 { field_at(array, 0)? } else { array };
    Ok(rows(fields.into_iter().map(|field| (field.name, field.ty)), list.expr))
}

fn one_row(c: Call, function: &str) -> Result<Generator> {
    let values = c.args[1..].iter().map(|key| Ok(apply(function, [c.args[0].clone(), key.clone()], c.ctx)?.expr));
    let names = (0..c.args.len() - 1).map(|place| (format!("c{place}"), String));
    Ok(Generator { columns: columns(names), shape: Shape::OneRow(values.collect::<Result<_>>()?) })
}

fn stack(mut c: Call) -> Result<Generator> {
    const MOST_ROWS: usize = 1 << 20;
    let count = c.constant_integer(0).map(|count| count as usize).filter(|count| (1..=MOST_ROWS).contains(count));
    let count = count.ok_or_else(|| c.invalid(format!("takes a constant number of rows from 1 to {MOST_ROWS}")))?;
    let width = (c.args.len() - 1).div_ceil(count);
    c.args.remove(0);
    c.args.resize(count * width, Typed::null());
    for column in 0..width {
        c.unify((column..count * width).step_by(width), types::common_type_for_union)?;
    }
    let row = |values: &[Typed]| {
        let named =
            values.iter().enumerate().flat_map(|(place, value)| [Typed::string(format!("col{place}")), value.clone()]);
        apply("named_struct", named.collect::<Vec<_>>(), c.ctx)
    };
    structs(apply("array", c.args.chunks(width).map(row).collect::<Result<Vec<_>>>()?, c.ctx)?)
}

fn positioned(c: Call) -> Result<Typed> {
    let ty = array_of(struct_of([("pos", Int), ("val", element_of(c.ty(0).clone()))]));
    c.kernel(ty, |b| {
        let (lists, offsets) = (b.lists(0)?, b.lists(0)?.offsets());
        let values = lists.values().slice(offsets[0] as usize, (offsets[offsets.len() - 1] - offsets[0]) as usize);
        let mut positions = Vec::with_capacity(values.len());
        offsets.lengths().for_each(|length| positions.extend(0..length as i32));
        let (count, positions) = (values.len(), std::sync::Arc::new(arrow::array::Int32Array::from(positions)));
        let lists = list(offsets.lengths().map(Some), record(b.output, vec![positions, values], count)?)?;
        arrow::compute::nullif(&lists, &arrow::compute::is_null(b.column(0)?)?)
    })
}

fn replicated(c: Call) -> Result<Typed> {
    const MOST_ROWS: usize = 1 << 27;
    let ty = array_of(struct_of(c.args.iter().enumerate().map(|(place, arg)| (format!("col{place}"), arg.ty.clone()))));
    c.kernel(ty, |b| {
        let counts = b.reader::<i64>(0)?;
        let counts: Vec<usize> =
            (0..b.rows).map(|row| counts.get(row).unwrap_or(0).clamp(0, i32::MAX.into()) as usize).collect();
        if counts.iter().sum::<usize>() > MOST_ROWS {
            return Err(crate::kernel::raise(Error::limit(format!(
                "replicate_rows cannot make more than {MOST_ROWS} rows at once"
            ))));
        }
        let rows = counts.iter().enumerate().flat_map(|(row, count)| std::iter::repeat_n(row as u32, *count));
        let rows = arrow::array::UInt32Array::from_iter_values(rows);
        let columns = b
            .all_expanded()?
            .iter()
            .map(|column| arrow::compute::take(column, &rows, None))
            .collect::<Computed<_>>()?;
        list(counts.into_iter().map(Some), record(b.output, columns, rows.len())?)
    })
}
