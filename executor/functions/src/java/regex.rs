//! `java.util.regex`, on the cheapest engine that can run each pattern.

use std::ops::Range;

use memchr::memmem::Finder;
use skep_schemas::{Error, Result};

use super::regex_syntax::translate;
use crate::text::find_any;

enum Engine {
    /// Any one of a few ASCII bytes; some may be the same.
    Few([u8; 3]),
    /// Any one of a set of ASCII bytes.
    Bytes(Box<[bool; 256]>),
    Literal(Box<Finder<'static>>),
    Automaton(regex::Regex),
    /// For look-around, back-references and possessive quantifiers.
    Backtracking(Box<fancy_regex::Regex>),
}

pub struct Regex {
    engine: Engine,
    /// The engine for a text that ends with a line end, where Java's `$` needs look-ahead.
    before_line_end: Option<Engine>,
    /// The text that every match starts with, and the pattern anchored there, whose groups take one pass, not three.
    anchored: Option<(Finder<'static>, regex::Regex)>,
}

impl Regex {
    pub fn new(java: &str) -> Result<Self> {
        let backtracking = |pattern: &str| match fancy_regex::Regex::new(pattern) {
            Ok(regex) => Ok(Engine::Backtracking(Box::new(regex))),
            Err(cause) => Err(Error::invalid(format!("'{java}' is not a valid regular expression: {cause}"))
                .hint(r"to match a special character itself, put \\ before it")),
        };
        let bytes = |test: &dyn Fn(u8) -> bool| match (0..128).filter(|byte| test(*byte)).collect::<Vec<_>>()[..] {
            [a] => Engine::Few([a; 3]),
            [a, b] => Engine::Few([a, b, b]),
            [a, b, c] => Engine::Few([a, b, c]),
            _ => Engine::Bytes(Box::new(std::array::from_fn(|byte| test(byte as u8)))),
        };
        let shape = translate(java, false);
        let engine = match shape.literal.as_deref().map(str::as_bytes) {
            Some([only]) => bytes(&|byte| byte == *only),
            Some(literal) => Engine::Literal(Box::new(Finder::new(literal).into_owned())),
            None => match regex::Regex::new(&shape.pattern).ok().filter(|_| !shape.is_possessive) {
                Some(class) if shape.is_ascii_class => {
                    bytes(&|byte| str::from_utf8(&[byte]).is_ok_and(|one| class.is_match(one)))
                }
                Some(regex) => Engine::Automaton(regex),
                None => backtracking(&shape.pattern)?,
            },
        };
        let before_line_end = shape.has_end.then(|| backtracking(&translate(java, true).pattern).ok()).flatten();
        let has_prefix =
            !shape.prefix.is_empty() && matches!(&engine, Engine::Automaton(regex) if regex.captures_len() > 1);
        let anchored = has_prefix.then(|| regex::Regex::new(&format!(r"\A{}", shape.pattern)).ok()).flatten();
        let anchored = anchored.map(|regex| (Finder::new(&shape.prefix).into_owned(), regex));
        Ok(Self { engine, before_line_end, anchored })
    }

    /// The number of groups, with the whole match as the first.
    pub fn groups(&self) -> usize {
        match &self.engine {
            Engine::Automaton(regex) => regex.captures_len(),
            Engine::Backtracking(regex) => regex.captures_len(),
            _ => 1,
        }
    }

    fn group_named(&self, name: &str) -> Option<usize> {
        match &self.engine {
            Engine::Automaton(regex) => regex.capture_names().position(|known| known == Some(name)),
            Engine::Backtracking(regex) => regex.capture_names().position(|known| known == Some(name)),
            _ => None,
        }
    }

    #[inline]
    fn engine(&self, text: &str) -> &Engine {
        self.before_line_end.as_ref().filter(|_| text.ends_with(['\n', '\r'])).unwrap_or(&self.engine)
    }

    #[inline]
    pub fn is_match(&self, text: &str) -> Result<bool> {
        match self.engine(text) {
            Engine::Automaton(regex) => Ok(regex.is_match(text)),
            _ => Ok(self.find(text, 0, None)?.is_some()),
        }
    }

    /// The first match from `start` on. If `groups` is given, it is left holding the match's groups.
    #[inline(always)]
    pub fn find(&self, text: &str, start: usize, groups: Option<&mut Groups>) -> Result<Option<Range<usize>>> {
        match self.engine {
            Engine::Few(bytes) => Ok(find_any(text.as_bytes(), start, bytes).map(|at| at..at + 1)),
            _ => self.search(text, start, groups),
        }
    }

    fn search(&self, text: &str, mut start: usize, groups: Option<&mut Groups>) -> Result<Option<Range<usize>>> {
        let exhausted = |cause| Error::limit(format!("a regular expression needs too much backtracking: {cause}"));
        let rest = &text.as_bytes()[start..];
        let found = |at: usize, length: usize| start + at..start + at + length;
        Ok(match (self.engine(text), groups) {
            (Engine::Few(bytes), _) => find_any(rest, 0, *bytes).map(|at| found(at, 1)),
            (Engine::Bytes(set), _) => rest.iter().position(|byte| set[usize::from(*byte)]).map(|at| found(at, 1)),
            (Engine::Literal(finder), _) => finder.find(rest).map(|at| found(at, finder.needle().len())),
            (Engine::Automaton(regex), None) => regex.find_at(text, start).map(|found| found.range()),
            (Engine::Automaton(regex), Some(groups)) => {
                // Only the first place is tried so, since trying each could take quadratic time.
                if let Some((prefix, anchored)) = &self.anchored {
                    let Some(at) = prefix.find(rest) else { return Ok(None) };
                    start += at;
                    if let Some(found) = groups.capture(anchored, text, start, 0) {
                        return Ok(Some(found));
                    }
                }
                groups.capture(regex, text, 0, start)
            }
            (Engine::Backtracking(regex), None) => {
                regex.find_from_pos(text, start).map_err(exhausted)?.map(|found| found.range())
            }
            (Engine::Backtracking(regex), Some(groups)) => {
                let captures = regex.captures_from_pos(text, start).map_err(exhausted)?;
                groups.listed = captures.iter().flat_map(|all| all.iter()).map(|group| Some(group?.range())).collect();
                groups.listed.first().cloned().flatten()
            }
        })
    }

    /// The match after `last`, as Java's `Matcher.find` goes on: an empty match may touch the one before.
    #[inline(always)]
    fn next(
        &self,
        text: &str,
        last: &Option<Range<usize>>,
        groups: Option<&mut Groups>,
    ) -> Result<Option<Range<usize>>> {
        match last {
            None => self.find(text, 0, groups),
            Some(last) if !last.is_empty() => self.find(text, last.end, groups),
            Some(last) => {
                text[last.end..].chars().next().map_or(Ok(None), |c| self.find(text, last.end + c.len_utf8(), groups))
            }
        }
    }

    /// Gives each piece between matches, empty ones too, as `String.split(regex, -1)` does.
    #[inline]
    pub fn split<'a>(&self, text: &'a str, mut piece: impl FnMut(&'a str)) -> Result<()> {
        let (mut last, mut done) = (None, 0);
        while let Some(found) = self.next(text, &last, None)? {
            if found.end > 0 {
                piece(&text[done..found.start]);
            }
            (done, last) = (found.end, Some(found));
        }
        piece(&text[done..]);
        Ok(())
    }

    #[inline]
    pub fn replace_all(&self, text: &str, with: &Replacement, groups: &mut Groups, out: &mut Vec<u8>) -> Result<()> {
        let (mut last, mut done) = (None, 0);
        let needs_groups = with.0.iter().any(|part| matches!(part, Part::Group(1..)));
        while let Some(found) = self.next(text, &last, needs_groups.then_some(&mut *groups))? {
            out.extend_from_slice(&text.as_bytes()[done..found.start]);
            for part in &with.0 {
                out.extend_from_slice(match part {
                    Part::Text(literal) => literal.as_bytes(),
                    Part::Group(0) => &text.as_bytes()[found.clone()],
                    Part::Group(index) => &text.as_bytes()[groups.get(*index).unwrap_or_default()],
                });
            }
            (done, last) = (found.end, Some(found));
        }
        out.extend_from_slice(&text.as_bytes()[done..]);
        Ok(())
    }
}

/// The groups of the latest match. One is reused from row to row.
#[derive(Default)]
pub struct Groups {
    listed: Vec<Option<Range<usize>>>,
    /// Working space for each pattern lately used.
    slots: Vec<(String, regex::CaptureLocations)>,
}

impl Groups {
    #[inline]
    pub fn get(&self, index: usize) -> Option<Range<usize>> {
        self.listed.get(index)?.clone()
    }

    /// Matches against `text[cut..]`, from `start` in that.
    fn capture(&mut self, regex: &regex::Regex, text: &str, cut: usize, start: usize) -> Option<Range<usize>> {
        let known = self.slots.iter().position(|(pattern, _)| pattern == regex.as_str()).unwrap_or_else(|| {
            self.slots.truncate(1);
            self.slots.insert(0, (regex.as_str().to_owned(), regex.capture_locations()));
            0
        });
        let slots = &mut self.slots[known].1;
        regex.captures_read_at(slots, &text[cut..], start)?;
        self.listed.clear();
        self.listed.extend((0..slots.len()).map(|index| slots.get(index).map(|(start, end)| cut + start..cut + end)));
        self.get(0)
    }
}

enum Part {
    Text(String),
    Group(usize),
}

/// What a match is replaced by: `$1` and `${name}` are groups, and a backslash makes the next character plain.
pub struct Replacement(Vec<Part>);

impl Replacement {
    pub fn new(java: &str, regex: &Regex) -> Result<Self> {
        let refusal = || {
            Error::invalid(format!("the replacement '{java}' names a group that the pattern lacks, or ends too soon"))
                .hint(r"write \\$ for a dollar sign and \\\\ for a backslash")
        };
        let (mut parts, mut rest) = (Vec::new(), java.chars().peekable());
        while let Some(character) = rest.next() {
            if character != '$' {
                let plain = if character == '\\' { rest.next().ok_or_else(refusal)? } else { character };
                match parts.last_mut() {
                    Some(Part::Text(text)) => text.push(plain),
                    _ => parts.push(Part::Text(plain.into())),
                }
            } else if rest.next_if_eq(&'{').is_some() {
                let name: String = rest.by_ref().take_while(|character| *character != '}').collect();
                parts.push(Part::Group(regex.group_named(&name).ok_or_else(refusal)?));
            } else {
                // Digits belong to the number for as long as it still names a group.
                let longer = |group: usize, digit: &char| {
                    Some(group * 10 + digit.to_digit(10)? as usize).filter(|g| *g < regex.groups())
                };
                let mut group = rest.next().and_then(|digit| longer(0, &digit)).ok_or_else(refusal)?;
                while let Some(next) = rest.peek().and_then(|digit| longer(group, digit)) {
                    (group, _) = (next, rest.next());
                }
                parts.push(Part::Group(group));
            }
        }
        Ok(Self(parts))
    }
}
