//! XPath 1.0 over XML in text. Malformed XML fails the query, as in Hive. External entities are never read.

use skep_schemas::HiveType::{self, *};
use skep_schemas::{Error, Result};
use sxd_xpath::{Context, Factory, Value, XPath};

use super::Latest;
use crate::Typed;
use crate::call::Call;
use crate::kernel::{Batch, Computed, Put, Texts, list};
use crate::registry::declare;
use crate::types::array_of;

declare! {
    /// The values of the text and attribute nodes that the path selects.
    scalar "xpath" ("string xml, string path") "xpath('<a><b>1</b><b>2</b></a>', 'a/b/text()')" => r#"["1","2"]"#, nodes;
    /// The text of the first node that the path selects.
    scalar "xpath_string" ("string xml, string path") "xpath_string('<a><b>1</b><b>2</b></a>', 'a/b')" => "1",
        |c| c.fallible(true).kernel(String, |b| {
            let texts = evaluate(b, |value| value.string())?;
            b.text_by_row(|row, out| out.put(texts[row].as_ref()?))
        });
    /// Whether the path selects anything, or is true.
    scalar "xpath_boolean" ("string xml, string path") "xpath_boolean('<a><b>1</b></a>', 'a/c')" => "false",
        |c| c.fallible(true).kernel(Boolean, |b| evaluate(b, |value| value.boolean()).and_then(|all| b.by_row(|row| all[row])));
    /// The path's value as a DOUBLE; NaN if it is no number.
    scalar "xpath_double" | "xpath_number" ("string xml, string path")
        "xpath_double('<a><b>1</b><b>2</b></a>', 'sum(a/b)')" => "3.0", |c| number(c, Double);
    /// The path's value as a FLOAT; NaN if it is no number.
    scalar "xpath_float" ("string xml, string path") "xpath_float('<a>x</a>', 'a')" => "NaN", |c| number(c, Float);
    /// The path's value as a BIGINT; 0 if it is no number.
    scalar "xpath_long" ("string xml, string path") "xpath_long('<a>x</a>', 'a')" => "0", |c| number(c, BigInt);
    /// The path's value as an INT; 0 if it is no number.
    scalar "xpath_int" ("string xml, string path") "xpath_int('<a>7.9</a>', 'a')" => "7", |c| number(c, Int);
    /// The path's value as a SMALLINT; 0 if it is no number.
    scalar "xpath_short" ("string xml, string path") "xpath_short('<a>7</a>', 'a * 2')" => "14", |c| number(c, SmallInt);
}

/// The XPath library recurses on both, so a document or a path beyond these is refused.
const DEEPEST_DOCUMENT: usize = 200;
const MOST_PATH_OPERATORS: usize = 64;

fn compile(path: &str) -> Result<XPath> {
    let operators = path.matches(['(', '[', '|', '+', '-', '*', '=', '<', '>']).count();
    if operators.max(["or", "and", "div", "mod"].iter().map(|word| path.matches(word).count()).sum())
        > MOST_PATH_OPERATORS
    {
        return Err(Error::limit(format!("an XPath may have at most {MOST_PATH_OPERATORS} operators and brackets")));
    }
    // The library panics on a prefix that it was not told about, and Hive binds none.
    let outside_quotes = path.split(['\'', '"']).step_by(2);
    let has_prefix = outside_quotes.into_iter().any(|part| part.replace("::", "").contains(':'));
    let compiled = Factory::new().build(path).ok().flatten().filter(|_| !has_prefix);
    compiled.ok_or_else(|| {
        Error::invalid(format!("'{path}' is not a valid XPath")).hint("for a prefixed name, test local-name()")
    })
}

fn depth(xml: &str) -> usize {
    let depths = xml.split('<').skip(1).scan(0usize, |depth, tag| {
        let is_open =
            !tag.starts_with(['/', '?', '!']) && !tag.split('>').next().is_some_and(|inside| inside.ends_with('/'));
        *depth = (*depth + usize::from(is_open)).saturating_sub(tag.starts_with('/').into());
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

fn evaluate<T>(b: &Batch, convert: impl Fn(Value) -> T) -> Computed<Vec<Option<T>>> {
    let (documents, paths, mut latest) = (b.reader::<&str>(0)?, b.reader::<&str>(1)?, Latest::new());
    let mut one = |xml: &str, path| {
        if depth(xml) > DEEPEST_DOCUMENT {
            return Err(Error::limit(format!("XML may be nested at most {DEEPEST_DOCUMENT} deep")));
        }
        let xpath = latest.get(path, compile).as_ref().map_err(Error::clone)?;
        let package =
            sxd_document::parser::parse(xml).map_err(|cause| Error::data(format!("malformed XML: {cause}")))?;
        let value = xpath.evaluate(&Context::new(), package.as_document().root());
        value.map(&convert).map_err(|cause| Error::invalid(format!("cannot evaluate '{path}': {cause}")))
    };
    let inputs = |row| documents.get(row).zip(paths.get(row)).filter(|(xml, path)| !xml.is_empty() && !path.is_empty());
    Ok((0..b.rows).map(|row| inputs(row).and_then(|(xml, path)| b.check(one(xml, path)))).collect())
}

fn nodes(c: Call) -> Result<Typed> {
    c.fallible(true).kernel(array_of(String), |b| {
        let found = evaluate(b, |value| match value {
            Value::Nodeset(nodes) => {
                let leaves =
                    nodes.document_order().into_iter().filter(|node| node.element().is_none() && node.root().is_none());
                leaves.map(|node| node.string_value()).collect()
            }
            _ => Vec::new(),
        })?;
        let mut texts = Texts::new(b.rows);
        found.iter().flatten().flatten().for_each(|text| texts.push(text));
        list(found.iter().map(|texts| texts.as_ref().map(Vec::len)), texts.finish()?)
    })
}

fn number(c: Call, ty: HiveType) -> Result<Typed> {
    let ctx = c.ctx;
    let double = c
        .fallible(true)
        .kernel(Double, |b| evaluate(b, |value| value.number()).and_then(|all| b.by_row(|row| all[row])))?;
    crate::cast(double, &ty, ctx)
}
