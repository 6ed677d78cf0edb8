//! LIKE, and the functions of Java's regular expressions.

use std::ops::Range;

use arrow::array::ArrayRef;
use datafusion::logical_expr::{Expr, Operator};
use hashbrown::HashMap;
use skep_schemas::HiveType::*;
use skep_schemas::{Error, Result};

use super::Latest;
use super::comparison::connect;
use crate::Typed;
use crate::call::{Call, apply, native};
use crate::java::{Groups, Regex, Replacement};
use crate::kernel::{Batch, Computed, Put, Texts, list, record};
use crate::registry::declare;
use crate::types::array_of;

declare! {
    /// Whether the whole text fits the pattern, in which % is any run of characters and _ is any one.
    scalar "like" ("string s, string pattern") "'tea' like 't_a%'" => "true", like;
    /// Whether the text is LIKE any of the patterns.
    scalar "likeany" ("text s, text pattern, text more...") "'tea' like any ('c%', '%a')" => "true",
        |c| c.repeating(|c| like_several(c, Operator::Or));
    /// Whether the text is LIKE all of the patterns.
    scalar "likeall" ("text s, text pattern, text more...") "'tea' like all ('c%', '%a')" => "false",
        |c| c.repeating(|c| like_several(c, Operator::And));
    /// Whether some part of the text matches the regular expression.
    scalar "rlike" | "regexp" ("string s, string regex") "'foobar' rlike 'o+(?=b)'" => "true", rlike;
    /// A group (default 1; 0 is the whole) of the first match; the empty text if nothing matches.
    scalar "regexp_extract" ("string s, string regex, int group?") r"regexp_extract('item/42.html', '(\\d+)', 1)" => "42", extract;
    /// The text with each match replaced; $1 in the replacement is the match's first group.
    scalar "regexp_replace" ("string s, string regex, string replacement")
        r"regexp_replace('13812345678', '^(\\d{3})\\d{4}', '$1****')" => "138****5678", replace;
    /// The pieces between the matches, empty ones too.
    scalar "split" ("string s, string regex") "split('a,b,,', ',')" => r#"["a","b","",""]"#, split;
    /// A map from a text of pairs. The two regular expressions (default , and :) part the pairs, and key from value.
    scalar "str_to_map" ("text s, text between?, text within?") "str_to_map('a:1,b')" => r#"{"a":"1","b":null}"#, str_to_map;
}

/// An argument that is a regular expression: compiled once if it is a constant, and else whenever it changes.
struct Pattern(Option<Regex>);

impl Pattern {
    fn of(c: &Call, index: usize) -> Result<Self> {
        c.constant_text(index).map(Regex::new).transpose().map(Self)
    }

    fn can_fail(&self) -> bool {
        self.0.is_none()
    }

    #[inline(always)]
    fn get<'r, 'a>(&'r self, b: &Batch, text: &'a str, latest: &'r mut Latest<'a, Result<Regex>>) -> Option<&'r Regex> {
        self.0.as_ref().or_else(|| b.check(latest.get(text, Regex::new).as_ref().map_err(Error::clone)))
    }
}

/// The pattern for Arrow, where a backslash escapes anything; in Hive it escapes only `%` and `_`.
fn arrow_like(hive: &str) -> std::string::String {
    let (mut pattern, mut rest) = (std::string::String::new(), hive.chars().peekable());
    while let Some(character) = rest.next() {
        pattern.push(character);
        if character == '\\' {
            pattern.push(rest.next_if(|next| matches!(next, '%' | '_')).unwrap_or('\\'));
        }
    }
    pattern
}

fn like(c: Call) -> Result<Typed> {
    // DataFusion's own LIKE can prune files by a prefix, but its simplifier is unsure of escapes.
    if c.constant_text(1).is_some_and(|pattern| !pattern.contains('\\')) {
        let [text, pattern] = c.into_args()?;
        return native(Expr::like(text.expr, pattern.expr), Boolean);
    }
    c.kernel(Boolean, |b| {
        let patterns = b.reader::<&str>(1)?;
        let mut escaped = Texts::new(b.rows);
        (0..b.rows).for_each(|row| escaped.write(|out| out.put(arrow_like(patterns.get(row)?))));
        Ok(std::sync::Arc::new(arrow::compute::like(&b.expanded(0)?, &escaped.finish()?)?))
    })
}

fn like_several(c: Call, operator: Operator) -> Result<Typed> {
    // Unlike OR and AND, these are NULL whenever a pattern is a NULL constant.
    if c.args.iter().any(|arg| arg.constant().is_some_and(|value| value.is_null())) {
        return Typed::null_of(&Boolean);
    }
    let tests = c.args[1..].iter().map(|pattern| apply("like", [c.args[0].clone(), pattern.clone()], c.ctx));
    connect(tests.collect::<Result<_>>()?, operator)
}

fn rlike(c: Call) -> Result<Typed> {
    let pattern = Pattern::of(&c, 1)?;
    c.fallible(pattern.can_fail()).kernel(Boolean, move |b| {
        let mut latest = Latest::new();
        // In Hive the empty pattern matches nothing.
        b.map(|(s, regex): (&str, &str)| {
            Some(!regex.is_empty() && b.check(pattern.get(b, regex, &mut latest)?.is_match(s))?)
        })
    })
}

fn extract(c: Call) -> Result<Typed> {
    let (pattern, c) = (Pattern::of(&c, 1)?, c.or_default(2, Typed::int(1)));
    let is_safe =
        pattern.0.as_ref().zip(c.constant_integer(2)).is_some_and(|(regex, group)| (group as usize) < regex.groups());
    c.fallible(!is_safe).kernel(String, move |b| {
        let (mut latest, mut groups) = (Latest::new(), Groups::default());
        b.slice(|(s, text, group): (&str, &str, i32)| {
            let regex = pattern.get(b, text, &mut latest)?;
            let Some(whole) = b.check(regex.find(s, 0, (group != 0).then_some(&mut groups)))? else { return Some("") };
            if group as usize >= regex.groups() {
                let refusal = Error::invalid(format!("'{text}' has no group {group}"));
                return b.check(Err(refusal.hint("give regexp_extract the group 0 for the whole match")));
            }
            s.get(if group == 0 { whole } else { groups.get(group as usize)? })
        })
    })
}

fn replace(c: Call) -> Result<Typed> {
    let pattern = Pattern::of(&c, 1)?;
    let fixed = pattern.0.as_ref().zip(c.constant_text(2)).and_then(|(regex, with)| Replacement::new(with, regex).ok());
    c.fallible(fixed.is_none()).kernel(String, move |b| {
        let (mut latest, mut groups) = (Latest::new(), Groups::default());
        b.text(|(s, regex, with): (&str, &str, &str), out| {
            let regex = pattern.get(b, regex, &mut latest)?;
            b.check(match &fixed {
                Some(with) => regex.replace_all(s, with, &mut groups, out),
                None if !b.check(regex.is_match(s))? => return out.put(s),
                None => Replacement::new(with, regex).and_then(|with| regex.replace_all(s, &with, &mut groups, out)),
            })
        })
    })
}

fn split(c: Call) -> Result<Typed> {
    let pattern = Pattern::of(&c, 1)?;
    c.fallible(pattern.can_fail()).kernel(array_of(String), move |b| {
        let (texts, regexes) = (b.reader::<&str>(0)?, b.reader::<&str>(1)?);
        let (mut latest, mut pieces) = (Latest::new(), Texts::parts_of(b.strings(0)?, 2 * b.rows));
        let lengths = (0..b.rows).map(|row| {
            let (text, before) = (texts.get(row)?, pieces.count());
            b.check(pattern.get(b, regexes.get(row)?, &mut latest)?.split(text, |piece| pieces.push_part(row, piece)));
            Some(pieces.count() - before)
        });
        list(lengths.collect::<Vec<_>>(), pieces.finish()?)
    })
}

/// Keeps each key's first place and last value.
fn merge_keys<'a>(pairs: &mut Vec<(&'a str, Option<&'a str>)>) {
    let is_repeated = |index: usize| pairs[..index].iter().any(|(key, _)| *key == pairs[index].0);
    if pairs.len() > 16 || (1..pairs.len()).any(is_repeated) {
        let mut values: HashMap<_, _> = pairs.iter().copied().collect();
        pairs.retain_mut(|(key, value)| values.remove(key).map(|last| *value = last).is_some());
    }
}

fn str_to_map(c: Call) -> Result<Typed> {
    let c = c.or_default(1, Typed::string(",")).or_default(2, Typed::string(":"));
    let (between, within) = (Pattern::of(&c, 1)?, Pattern::of(&c, 2)?);
    c.fallible(between.can_fail() || within.can_fail()).kernel(Map(Box::new(String), Box::new(String)), move |b| {
        let [texts, betweens, withins] = [b.reader::<&str>(0)?, b.reader(1)?, b.reader(2)?];
        let (mut latest_between, mut latest_within, mut pairs) = (Latest::new(), Latest::new(), Vec::new());
        let source = b.strings(0)?;
        let (mut keys, mut values) = (Texts::parts_of(source, 2 * b.rows), Texts::parts_of(source, 2 * b.rows));
        let lengths = (0..b.rows).map(|row| {
            let Some(text) = texts.get(row) else { return Some(0) };
            let between = between.get(b, betweens.get(row).unwrap_or(","), &mut latest_between)?;
            let within = within.get(b, withins.get(row).unwrap_or(":"), &mut latest_within)?;
            pairs.clear();
            b.check(between.split(text, |pair| {
                let cut = b.check(within.find(pair, 0, None)).flatten();
                pairs.push(cut.map_or((pair, None), |Range { start, end }| (&pair[..start], Some(&pair[end..]))));
            }));
            // Java's split drops the empty pieces at the end.
            while !text.is_empty() && pairs.pop_if(|pair| *pair == ("", None)).is_some() {}
            merge_keys(&mut pairs);
            for (key, value) in &pairs {
                keys.push_part(row, key);
                match value {
                    Some(value) => values.push_part(row, value),
                    None => values.push_null(),
                }
            }
            Some(pairs.len())
        });
        let (lengths, count) = (lengths.collect::<Vec<_>>(), keys.count());
        let columns: Computed<Vec<ArrayRef>> = [keys, values].into_iter().map(Texts::finish).collect();
        list(lengths, record(b.output, columns?, count)?)
    })
}
