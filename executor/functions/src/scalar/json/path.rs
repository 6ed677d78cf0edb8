//! Hive's JSON paths, and the following of many of them in one pass over a document.

use super::scanner::{Scanner, is_double, unescape};
use crate::kernel::{Put, Texts};

/// `.key[1][*]`; no index is `*`.
struct Step {
    key: Option<String>,
    indexes: Vec<Option<usize>>,
}

pub struct Path {
    steps: Vec<Step>,
    /// The bracket with which a document must start, if it matters.
    root: Option<u8>,
}

/// What a path leads to: a value of the document, or a list made of several.
pub enum Found<'a> {
    One(&'a str),
    Several(Vec<&'a str>),
}

impl Path {
    /// None for a path that leads nowhere in any document.
    pub fn parse(path: &str) -> Option<Self> {
        let rest = path.strip_prefix('$')?;
        if rest.is_empty() {
            return Some(Self { steps: Vec::new(), root: None });
        }
        let rest = rest.strip_prefix('.').or(rest.starts_with('[').then_some(rest))?;
        let is_array = rest.starts_with('[');
        let step = |(place, text): (usize, &str)| {
            let is_in_key = |c: char| c.is_ascii_alphanumeric() || c.is_ascii_whitespace() || "_-:".contains(c);
            let key = &text[..text.find(|c| !is_in_key(c)).unwrap_or(text.len())];
            let inside = text.split('[').skip(1).filter_map(|bracket| Some(bracket.split_once(']')?.0));
            let indexes =
                inside.filter_map(|index| if index == "*" { Some(None) } else { index.parse().ok().map(Some) });
            let key =
                if is_array && place == 0 { None } else { Some(Some(key).filter(|key| !key.is_empty())?.to_owned()) };
            Some(Step { key, indexes: indexes.collect() })
        };
        let steps = rest.split('.').enumerate().map(step).collect::<Option<_>>()?;
        Some(Self { steps, root: Some(if is_array { b'[' } else { b'{' }) })
    }

    /// The path to one member of the root, whatever characters its key has.
    pub fn member(key: &str) -> Self {
        Self { steps: vec![Step { key: Some(key.to_owned()), indexes: Vec::new() }], root: Some(b'{') }
    }

    pub fn follow<'a>(&self, document: &'a str) -> Option<Found<'a>> {
        let mut scanner = Scanner::new(document);
        scanner.peek().filter(|first| self.root.map_or(b"{[".contains(first), |root| root == *first))?;
        self.follow_from(Found::One(scanner.value()?), 0, false)
    }

    /// Goes on from the step at `first`, whose key may have been followed already.
    fn follow_from<'a>(&self, mut found: Found<'a>, first: usize, mut skip_key: bool) -> Option<Found<'a>> {
        for step in &self.steps[first..] {
            if let Some(key) = step.key.as_ref().filter(|_| !std::mem::take(&mut skip_key)) {
                found = match found {
                    Found::One(object) if object.starts_with('{') => Found::One(member(object, key)?),
                    // A key of an array is that key of each element, with arrays among the values flattened.
                    list => {
                        let values = list.elements().into_iter().filter_map(|object| member(object, key));
                        let flat = |value: &'a str| if value.starts_with('[') { elements(value) } else { vec![value] };
                        Found::Several(Some(values.flat_map(flat).collect::<Vec<_>>()).filter(|all| !all.is_empty())?)
                    }
                };
            }
            let Some((first, later)) = step.indexes.split_first() else { continue };
            let pick = |list: Vec<&'a str>, index: &Option<usize>| match index {
                Some(index) => list.get(*index).into_iter().copied().collect(),
                None => list,
            };
            let deeper =
                |lists: Vec<&'a str>, index| lists.into_iter().flat_map(|list| pick(elements(list), index)).collect();
            let picked = later.iter().fold(pick(found.elements(), first), deeper);
            found = if picked.len() > 1 { Found::Several(picked) } else { Found::One(picked.first()?) };
        }
        Some(found)
    }
}

/// The last value of a key, unless it is null.
fn member<'a>(object: &'a str, key: &str) -> Option<&'a str> {
    let mut found = None;
    Scanner::new(object).members(|scanner, name| {
        let value = scanner.value()?;
        found = Some(value).filter(|_| *name.bytes() == *key.as_bytes()).or(found);
        Some(())
    })?;
    found.filter(|value| *value != "null")
}

/// The elements of an array; none for anything else.
pub fn elements(array: &str) -> Vec<&str> {
    let mut all = Vec::new();
    let read = Scanner::new(array).elements(|scanner| scanner.value().map(|value| all.push(value)));
    read.map_or(Vec::new(), |()| all)
}

impl<'a> Found<'a> {
    fn elements(self) -> Vec<&'a str> {
        match self {
            Self::One(array) => elements(array),
            Self::Several(all) => all,
        }
    }
}

/// Adds a value as Hive gives it: a string without its quotes, null as NULL, and anything else as compact JSON.
#[inline]
pub fn push_value(value: &str, row: usize, out: &mut Texts) {
    let is_compact = || !value.bytes().any(|byte| matches!(byte, 0..=b' ' | b'\\' | b'.' | b'e' | b'E' | b'-'));
    match value.as_bytes() {
        [b'"', raw @ .., _] if memchr::memchr(b'\\', raw).is_some() => {
            out.write(|out| Some(raw).map(|raw| unescape(raw, out)))
        }
        [b'"', .., _] => out.push_part(row, &value[1..value.len() - 1]),
        [] | [b'n', ..] => out.push_null(),
        [b'{' | b'[', ..] if is_compact() => out.push_part(row, value),
        [b'{' | b'[', ..] | b"-0" => out.write(|out| Scanner::new(value).rewrite(out)),
        _ if is_double(value) => out.write(|out| Scanner::new(value).rewrite(out)),
        _ => out.push_part(row, value),
    }
}

pub fn push_found(found: Option<Found>, row: usize, out: &mut Texts) {
    match found {
        None => out.push_null(),
        Some(Found::One(value)) => push_value(value, row, out),
        Some(Found::Several(values)) => out.write(|out| {
            for (index, value) in values.iter().enumerate() {
                out.put(if index == 0 { "[" } else { "," });
                Scanner::new(value).rewrite(out)?;
            }
            out.put("]")
        }),
    }
}

/// Several paths, with their leading keys merged into a tree, so that one pass finds what each needs.
pub struct Paths {
    /// The root is the first.
    nodes: Vec<Node>,
    routes: Vec<Route>,
}

/// Keys, and the nodes that they lead to.
type Node = Vec<(Box<[u8]>, usize)>;

enum Route {
    Nowhere,
    /// The path is all keys, and ends at this node.
    Keys(Path, usize),
    /// The tree takes the path to this node, which is the key of this step; indexes come next.
    KeysThenIndexes(Path, usize, usize),
    Other(Path),
}

impl Paths {
    pub fn new(paths: impl Iterator<Item = Option<Path>>) -> Self {
        let mut nodes = vec![Vec::new()];
        let routes = paths.map(|path| path.map_or(Route::Nowhere, |path| Self::route(path, &mut nodes))).collect();
        Self { nodes, routes }
    }

    fn route(path: Path, nodes: &mut Vec<Node>) -> Route {
        if path.root != Some(b'{') {
            return Route::Other(path);
        }
        let mut node = 0;
        for (place, step) in path.steps.iter().enumerate() {
            let (key, new) = (step.key.as_deref().unwrap_or_default().as_bytes(), nodes.len());
            node =
                nodes[node].iter().find(|(known, _)| **known == *key).map(|(_, child)| *child).unwrap_or_else(|| {
                    nodes[node].push((key.into(), new));
                    nodes.push(Vec::new());
                    new
                });
            if !step.indexes.is_empty() {
                return Route::KeysThenIndexes(path, node, place);
            }
        }
        Route::Keys(path, node)
    }

    /// Notes the value of each node below `node`. None if the document is malformed, or is not simply objects within
    /// objects along these paths.
    fn scan<'a>(&self, node: usize, scanner: &mut Scanner<'a>, values: &mut [&'a str]) -> Option<()> {
        let keys = &self.nodes[node];
        scanner.members(|scanner, name| {
            let name = name.bytes();
            let is_named = |key: &[u8]| key.len() == name.len() && key.first() == name.first() && *key == *name;
            let Some(&(_, child)) = keys.iter().find(|(key, _)| is_named(key)) else { return scanner.skip() };
            values[child] = match (self.nodes[child].is_empty(), scanner.peek()?) {
                (true, _) => scanner.spelling(Scanner::skip)?,
                (false, first) if first == b'[' || !values[child].is_empty() => return None,
                (false, b'{') => scanner.spelling(|scanner| self.scan(child, scanner, values))?,
                (false, _) => scanner.value()?,
            };
            Some(())
        })
    }

    /// Adds each path's value to its column. `values` is working space.
    pub fn extract<'a>(&self, document: &'a str, row: usize, values: &mut Vec<&'a str>, columns: &mut [Texts]) {
        values.clear();
        values.resize(self.nodes.len(), "");
        let is_scanned = self.scan(0, &mut Scanner::new(document), values).is_some();
        for (route, out) in self.routes.iter().zip(columns) {
            match route {
                Route::Nowhere => out.push_null(),
                Route::Keys(_, node) if is_scanned => push_value(values[*node], row, out),
                Route::KeysThenIndexes(path, node, step) if is_scanned => {
                    push_found(path.follow_from(Found::One(values[*node]), *step, true), row, out);
                }
                Route::Keys(path, _) | Route::KeysThenIndexes(path, ..) | Route::Other(path) => {
                    push_found(path.follow(document), row, out);
                }
            }
        }
    }
}
