//! The patterns by which clients ask for names.

use regex::{Regex, RegexBuilder};
use skep_schemas::{Error, Result};

pub struct Pattern(Option<Regex>);

impl Pattern {
    /// The Metastore's: `*` is any text, `.` any character, and `|` stands between choices.
    pub fn metastore(pattern: &str) -> Result<Self> {
        Self::names(&pattern.replace(".*", "*"), "*", ".")
    }

    /// JDBC's `%` and `_`. Hive passes the rest on to its Metastore, so those wildcards work too.
    pub fn jdbc(pattern: &str) -> Result<Self> {
        Self::names(pattern, "*%", "._")
    }

    /// The LIKE of a partition filter, in which clients write `.*` or `%` for any text.
    pub fn like(pattern: &str) -> Result<Self> {
        let pattern = pattern.replace(".*", "%").replace('|', "\\|");
        Self::new(&pattern, "%", "._", false)
    }

    /// An empty pattern takes every name.
    fn names(pattern: &str, texts: &str, characters: &str) -> Result<Self> {
        match pattern.trim() {
            "" | "*" | "%" => Ok(Self(None)),
            pattern => Self::new(pattern, texts, characters, true),
        }
    }

    fn new(pattern: &str, texts: &str, characters: &str, any_case: bool) -> Result<Self> {
        let (mut regex, mut rest) = (String::new(), pattern.chars());
        while let Some(character) = rest.next() {
            match character {
                '|' => regex.push('|'),
                '\\' => regex += &regex::escape(&rest.next().unwrap_or('\\').to_string()),
                _ if texts.contains(character) => regex += ".*",
                _ if characters.contains(character) => regex.push('.'),
                _ => regex += &regex::escape(&character.to_string()),
            }
        }
        let regex = RegexBuilder::new(&format!("(?s)^(?:{regex})$")).case_insensitive(any_case).build();
        regex.map(|regex| Self(Some(regex))).map_err(|_| Error::limit("the pattern is too long"))
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.as_ref().is_none_or(|regex| regex.is_match(name))
    }
}
