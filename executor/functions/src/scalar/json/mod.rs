//! JSON in text. A malformed document gives NULL for everything in it.

mod path;
mod scanner;

use arrow::array::ArrayRef;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;
use skep_schemas::{HiveType, Result};

use self::path::{Path, Paths};
use super::Latest;
use super::collections::field_at;
use crate::call::{Call, apply};
use crate::kernel::{Batch, Bound, Computed, Texts, fault, list, record};
use crate::registry::declare;
use crate::types::{array_of, struct_of};
use crate::{CallContext, Typed};

declare! {
    /// The value at a path in a JSON document: $ is the root, .key a member, [n] an element and [*] all elements.
    scalar "get_json_object" ("string json, string path") r#"get_json_object('{"a":[{"b":1},{"b":2}]}', '$.a[1].b')"# => "2",
        |c| one_path(c, Path::parse);
    /// One column of json_tuple.
    scalar "json_member" ("string json, string key"), |c| one_path(c, |key| Some(Path::member(key)));
    /// A struct of the values at constant paths. One that starts with a point is a key of the root.
    scalar "json_values" ("string json, string paths..."), |c| {
        let path = |text: &str| text.strip_prefix('.').map(Path::member).or_else(|| Path::parse(text));
        let paths = Paths::new((1..c.args.len()).map(|index| path(c.constant_text(index)?)));
        let ty = struct_of((1..c.args.len()).map(|index| (format!("path{index}"), HiveType::String)));
        c.kernel(ty, move |b| record(b.output, extract(b, &paths, b.columns.len() - 1)?, b.rows))
    };
    /// The elements of a JSON array, each as get_json_object would give it; NULL if the text is not an array.
    scalar "json_array_elements" ("string json") r#"json_array_elements('[1, "a", {"b": 2}]')"# => r#"["1","a","{\"b\":2}"]"#,
        |c| c.kernel(array_of(HiveType::String), |b| {
            let (documents, mut values) = (b.reader::<&str>(0)?, Texts::parts_of(b.strings(0)?, b.rows));
            let lengths = (0..b.rows).map(|row| {
                let array = scanner::Scanner::new(documents.get(row)?).value().filter(|value| value.starts_with('['))?;
                Some(path::elements(array).into_iter().map(|value| path::push_value(value, row, &mut values)).count())
            });
            list(lengths.collect::<Vec<_>>(), values.finish()?)
        });
}

fn extract(b: &Batch, paths: &Paths, count: usize) -> Computed<Vec<ArrayRef>> {
    let source = b.strings(0)?;
    let mut columns: Vec<Texts> = (0..count).map(|_| Texts::parts_of(source, b.rows)).collect();
    paths.extract(&b.reader(0)?, b.rows, &mut columns);
    columns.into_iter().map(Texts::finish).collect()
}

fn one_path(c: Call, parse: fn(&str) -> Option<Path>) -> Result<Typed> {
    if let Some(text) = c.constant_text(1) {
        let paths = Paths::new([parse(text)].into_iter());
        return c.kernel(HiveType::String, move |b| Ok(extract(b, &paths, 1)?.swap_remove(0)));
    }
    c.kernel(HiveType::String, move |b| {
        let (documents, paths) = (b.reader::<&str>(0)?, b.reader::<&str>(1)?);
        let (mut latest, mut out) = (Latest::new(), Texts::parts_of(b.strings(0)?, b.rows));
        for row in 0..b.rows {
            let found = paths.get(row).and_then(|path| latest.get(path, parse).as_ref()?.follow(documents.get(row)?));
            path::push_found(found, row, &mut out);
        }
        out.finish()
    })
}

/// The document and the path, in the form of `json_values`, of a call that can share a parse.
fn shareable(expr: &Expr) -> Option<(&Expr, String)> {
    let (bound, [document, path]) = Bound::called_by(expr)? else { return None };
    let path = path.as_literal()?.try_as_str()??;
    match bound.binding.name.as_str() {
        _ if document.is_volatile() => None,
        "get_json_object" if path.starts_with('$') => Some((document, path.to_owned())),
        "json_member" => Some((document, format!(".{path}"))),
        _ => None,
    }
}

/// Makes calls that parse the same input share one parse. The result has the same length, order and types.
///
/// Each such call becomes a field of one identical call for all their paths, which DataFusion's elimination of common
/// subexpressions then evaluates once.
pub fn fuse(exprs: Vec<Expr>) -> Result<Vec<Expr>> {
    let mut documents: Vec<(Expr, Vec<String>)> = Vec::new();
    let mut note = |expr: &Expr| {
        let Some((document, path)) = shareable(expr) else { return Ok(TreeNodeRecursion::Continue) };
        match documents.iter_mut().find(|(known, _)| known == document) {
            Some((_, paths)) if paths.contains(&path) => {}
            Some((_, paths)) => paths.push(path),
            None => documents.push((document.clone(), vec![path])),
        }
        Ok(TreeNodeRecursion::Continue)
    };
    exprs.iter().try_for_each(|expr| expr.apply(&mut note).map(|_| ())).map_err(fault)?;
    documents.retain(|(_, paths)| paths.len() > 1);
    if documents.is_empty() {
        return Ok(exprs);
    }
    let shared = |expr: &Expr| {
        let (document, path) = shareable(expr)?;
        let (_, paths) = documents.iter().find(|(known, _)| known == document)?;
        let args = [Typed::new(document.clone(), HiveType::String)].into_iter().chain(paths.iter().map(Typed::string));
        let values = apply("json_values", args.collect::<Vec<_>>(), &CallContext::default()).ok()?;
        Some(field_at(values, paths.iter().position(|known| *known == path)?).ok()?.expr)
    };
    let rewrite = |expr: Expr| Ok(shared(&expr).map_or_else(|| Transformed::no(expr), Transformed::yes));
    exprs.into_iter().map(|expr| expr.transform_down(rewrite).data().map_err(fault)).collect()
}
