//! Hive's JSON paths, and the following of many of them in one pass over a document.

use super::scanner::{Scanner, is_double, unescape};
use crate::kernel::{Put, Reader, Texts};
use crate::text::{find_any, load};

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
        found = (*name.bytes() == *key.as_bytes()).then_some(value).or(found);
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
pub fn push_value(value: &str, row: usize, out: &mut Texts) {
    let is_compact = || !value.bytes().any(|byte| matches!(byte, 0..=b' ' | b'\\' | b'.' | b'e' | b'E' | b'-'));
    match value.as_bytes() {
        [b'"', raw @ .., _] if find_any(raw, 0, *b"\\").is_some() => {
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

/// [`push_value`] for a value of a plain document, where a string or a number needs no second look.
#[inline(always)]
fn push_plain(value: &str, row: usize, out: &mut Texts) {
    match value.as_bytes() {
        [b'"', .., _] => out.push_part(row, &value[1..value.len() - 1]),
        [b'0'..=b'9', ..] => out.push_part(row, value),
        [] | [b'n', ..] => out.push_null(),
        _ => push_value(value, row, out),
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
struct Node {
    keys: Vec<Key>,
    /// For each hash, the place of the last key that has it. Each key leads on to the one before.
    table: [u32; 64],
}

struct Key {
    name: Box<[u8]>,
    head: u128,
    child: usize,
    same_hash: u32,
}

const NO_KEY: u32 = u32::MAX;

impl Node {
    fn new() -> Self {
        Self { keys: Vec::new(), table: [NO_KEY; 64] }
    }

    /// A name's first 16 bytes, and its hash.
    #[inline(always)]
    fn digest(name: &[u8]) -> (u128, usize) {
        let head = load(&name[..name.len().min(16)]);
        (head, ((head as u64 ^ (head >> 64) as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 58) as usize)
    }

    #[inline(always)]
    fn child(&self, name: &[u8]) -> Option<usize> {
        let (head, hash) = Self::digest(name);
        let mut key = self.keys.get(self.table[hash] as usize)?;
        while key.head != head || key.name.len() != name.len() || name.len() > 16 && *key.name != *name {
            key = self.keys.get(key.same_hash as usize)?;
        }
        Some(key.child)
    }

    fn add(&mut self, name: &[u8], child: usize) {
        let (head, hash) = Self::digest(name);
        let same_hash = std::mem::replace(&mut self.table[hash], self.keys.len() as u32);
        self.keys.push(Key { name: name.into(), head, child, same_hash });
    }
}

/// How a scan of a document went.
#[derive(Clone, Copy, PartialEq)]
enum Scan {
    /// See [`Scanner::is_plain`].
    Plain,
    Done,
    Failed,
}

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
        let mut nodes = vec![Node::new()];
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
            node = nodes[node].child(key).unwrap_or_else(|| {
                nodes[node].add(key, new);
                nodes.push(Node::new());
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
            let Some(child) = keys.child(&name.bytes()) else { return scanner.skip() };
            values[child] = match (self.nodes[child].keys.is_empty(), scanner.peek()?) {
                (true, _) => scanner.spelling(Scanner::skip)?,
                (false, first) if first == b'[' || !values[child].is_empty() => return None,
                (false, b'{') => scanner.spelling(|scanner| self.scan(child, scanner, values))?,
                (false, _) => scanner.value()?,
            };
            Some(())
        })
    }

    /// Adds each path's value in each document to its column.
    ///
    /// A few documents are scanned, and then each column takes its values from them while they are still in the cache.
    /// The values of one column are alike, so the processor predicts its branches.
    pub fn extract<'a>(&self, documents: &Reader<'a, &'a str>, rows: usize, columns: &mut [Texts]) {
        const CHUNK: usize = 64;
        let (width, mut values, mut scans) = (self.nodes.len(), Vec::new(), Vec::new());
        let document = |row| documents.get(row).unwrap_or_default();
        for first in (0..rows).step_by(CHUNK) {
            let chunk = first..rows.min(first + CHUNK);
            values.clear();
            values.resize(width * chunk.len(), "");
            scans.clear();
            for (row, values) in chunk.clone().zip(values.chunks_exact_mut(width)) {
                let mut scanner = Scanner::new(document(row));
                scans.push(match self.scan(0, &mut scanner, values) {
                    Some(()) if scanner.is_plain => Scan::Plain,
                    Some(()) => Scan::Done,
                    None => Scan::Failed,
                });
            }
            for (route, out) in self.routes.iter().zip(&mut *columns) {
                for ((row, values), scan) in chunk.clone().zip(values.chunks_exact(width)).zip(&scans) {
                    match (route, scan) {
                        (Route::Keys(_, node), Scan::Plain) => push_plain(values[*node], row, out),
                        (Route::Keys(_, node), Scan::Done) => push_value(values[*node], row, out),
                        (Route::KeysThenIndexes(path, node, step), Scan::Plain | Scan::Done) => {
                            push_found(path.follow_from(Found::One(values[*node]), *step, true), row, out);
                        }
                        (Route::Keys(path, _) | Route::KeysThenIndexes(path, ..) | Route::Other(path), _) => {
                            push_found(path.follow(document(row)), row, out);
                        }
                        (Route::Nowhere, _) => out.push_null(),
                    }
                }
            }
        }
    }
}
