//! Every function, by name.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use skep_schemas::{Error, Result};

use crate::aggregate::{self, Aggregate, Usage};
use crate::call::Call;
use crate::table::{self, Generator};
use crate::{Typed, scalar, types, window};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Scalar,
    Aggregate,
    Window,
    Table,
}

#[derive(Clone, Copy)]
pub(crate) enum Body {
    Scalar(fn(Call) -> Result<Typed>),
    Aggregate(fn(Call, Usage) -> Result<Aggregate>),
    Table(fn(Call) -> Result<Generator>),
    /// The planner supplies the body.
    Planned(Kind),
}

/// A function's declaration.
pub struct Function {
    /// Its name, and then its synonyms.
    pub names: &'static [&'static str],
    /// What it takes, such as `string s, int start, int length?`. Arguments are checked and converted by this text.
    pub parameters: &'static str,
    pub help: &'static str,
    /// An expression and its result; none for a function that users cannot call.
    pub example: Option<(&'static str, &'static str)>,
    pub(crate) body: Body,
}

/// Declares a family's `FUNCTIONS`, each as: help, kind, names, (parameters), example => result, body.
macro_rules! declare {
    ($(
        $(#[doc = $help:literal])+
        $kind:ident $($name:literal)|+ ($parameters:literal) $($example:literal => $result:literal)?, $body:expr;
    )*) => {
        pub(crate) const FUNCTIONS: &[$crate::registry::Function] = &[$($crate::registry::Function {
            names: &[$($name),+],
            parameters: $parameters,
            help: concat!($($help),+).trim_ascii(),
            example: declare!(@example $($example $result)?),
            body: declare!(@$kind $body),
        }),*];
    };
    (@example) => { None };
    (@example $example:literal $result:literal) => { Some(($example, $result)) };
    (@scalar $body:expr) => { $crate::registry::Body::Scalar($body) };
    (@aggregate $body:expr) => { $crate::registry::Body::Aggregate($body) };
    (@table $body:expr) => { $crate::registry::Body::Table($body) };
    (@planned $body:expr) => { $crate::registry::Body::Planned($body) };
}
pub(crate) use declare;

/// The families of functions, each with its title.
pub const FAMILIES: &[(&str, &[Function])] = &[
    ("Arithmetic", scalar::arithmetic::FUNCTIONS),
    ("Comparison and logic", scalar::comparison::FUNCTIONS),
    ("Conditions", scalar::conditional::FUNCTIONS),
    ("Conversion", types::cast::FUNCTIONS),
    ("Mathematics", scalar::math::FUNCTIONS),
    ("Rounding", scalar::rounding::FUNCTIONS),
    ("Strings", scalar::strings::FUNCTIONS),
    ("Words", scalar::words::FUNCTIONS),
    ("Patterns", scalar::patterns::FUNCTIONS),
    ("Formatting", scalar::formatting::FUNCTIONS),
    ("Encodings and digests", scalar::encodings::FUNCTIONS),
    ("Hashes", scalar::hashes::FUNCTIONS),
    ("Masks", scalar::masks::FUNCTIONS),
    ("Dates", scalar::dates::FUNCTIONS),
    ("Times and zones", scalar::times::FUNCTIONS),
    ("Arrays, maps, structs and unions", scalar::collections::FUNCTIONS),
    ("JSON", scalar::json::FUNCTIONS),
    ("URLs", scalar::url::FUNCTIONS),
    ("XML", scalar::xml::FUNCTIONS),
    ("Java methods", scalar::reflect::FUNCTIONS),
    ("External programs", scalar::programs::FUNCTIONS),
    ("The session", scalar::session::FUNCTIONS),
    ("Aggregates", aggregate::basic::FUNCTIONS),
    ("Statistics", aggregate::statistics::FUNCTIONS),
    ("Distributions", aggregate::distributions::FUNCTIONS),
    ("Windows and grouping sets", window::FUNCTIONS),
    ("Table functions", table::FUNCTIONS),
];

static BY_NAME: LazyLock<BTreeMap<&str, &Function>> = LazyLock::new(|| {
    let functions = FAMILIES.iter().flat_map(|(_, functions)| *functions);
    functions.flat_map(|function| function.names.iter().map(move |name| (*name, function))).collect()
});

/// Any function, even one that only this crate calls, by its exact name.
pub(crate) fn find(name: &str) -> Result<&'static Function> {
    BY_NAME.get(name).copied().ok_or_else(|| unknown(name))
}

/// A function that users may call, by its name in any case.
pub(crate) fn find_public(name: &str) -> Result<&'static Function> {
    public(name).ok_or_else(|| unknown(name))
}

fn public(name: &str) -> Option<&'static Function> {
    BY_NAME.get(name.to_ascii_lowercase().as_str()).copied().filter(|function| function.example.is_some())
}

fn unknown(name: &str) -> Error {
    Error::not_found(format!("there is no function {name}")).suggest(name, names())
}

impl Function {
    pub fn kind(&self) -> Kind {
        match self.body {
            Body::Scalar(_) => Kind::Scalar,
            Body::Aggregate(_) => Kind::Aggregate,
            Body::Table(_) => Kind::Table,
            Body::Planned(kind) => kind,
        }
    }

    /// The refusal of a call in a place where this kind of function cannot stand.
    pub(crate) fn misplaced(&self) -> Error {
        let (what, place) = match self.kind() {
            Kind::Scalar => ("a scalar function", "in an ordinary expression"),
            Kind::Aggregate => ("an aggregate", "in the select list, HAVING or ORDER BY, outside any other aggregate"),
            Kind::Window => ("a window function", "with an OVER clause"),
            Kind::Table => ("a table function", "alone in the select list, or in a LATERAL VIEW"),
        };
        Error::invalid(format!("{} is {what} and cannot stand here", self.names[0])).hint(format!("use it {place}"))
    }
}

pub fn kind(name: &str) -> Option<Kind> {
    public(name).map(Function::kind)
}

/// Every name, synonyms and operators too, in order.
pub fn names() -> Vec<&'static str> {
    BY_NAME.iter().filter(|(_, function)| function.example.is_some()).map(|(name, _)| *name).collect()
}

/// The lines of DESCRIBE FUNCTION [EXTENDED].
pub fn help(name: &str, extended: bool) -> Option<Vec<String>> {
    let (function, name) = (public(name)?, name.to_ascii_lowercase());
    let mut lines = vec![format!("{name}({}) - {}", function.parameters, function.help)];
    if extended {
        let synonyms: Vec<&str> = function.names.iter().copied().filter(|synonym| *synonym != name).collect();
        lines.extend((!synonyms.is_empty()).then(|| format!("Synonyms: {}", synonyms.join(", "))));
        let (example, result) = function.example?;
        lines.extend(["Example:".to_owned(), format!("  > SELECT {example};")]);
        lines.extend(result.lines().map(|row| format!("  {row}")));
    }
    Some(lines)
}
