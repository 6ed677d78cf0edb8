//! A statement's text as it may be kept or shown.

use std::borrow::Cow;

use logos::Logos;
use skep_schemas::settings::is_secret;

use crate::lexer::{Kind, unescape};

/// How many tokens, or pieces that are none, may lie between IDENTIFIED and its password in a statement with a slip.
const REACH: usize = 3;

/// `text` with its passwords hidden, also where it does not parse, and so too the values of properties and settings
/// whose keys say that they are secret.
pub fn without_secrets(text: &str) -> Cow<'_, str> {
    let mut tokens = Kind::lexer(text).spanned().filter(|(kind, _)| *kind != Ok(Kind::Comment)).peekable();
    let is_word = |range: &std::ops::Range<usize>, words: &[&str]| {
        words.iter().any(|it| text[range.clone()].eq_ignore_ascii_case(it))
    };
    let Some((_, first)) = tokens.peek().cloned() else { return text.into() };
    if is_word(&first, &["SET"]) {
        let secret = text.split_once('=').filter(|(key, _)| is_secret(key));
        return secret.map_or(text.into(), |(key, _)| format!("{key}=(hidden)").into());
    }
    // Only definitions have either, and other statements can be long.
    if is_word(&first, &["SELECT", "INSERT", "WITH", "FROM", "UPDATE", "DELETE", "MERGE", "EXPLAIN"]) {
        return text.into();
    }
    let (mut shown, mut copied, mut is_after_key) = (String::new(), 0, false);
    for index in 0.. {
        let Some((kind, range)) = tokens.next() else { break };
        if is_word(&range, &["IDENTIFIED", "PASSWORD"]) && index <= 5 + REACH && !text[..range.start].contains('(') {
            let has_value = tokens.by_ref().take(REACH).any(|(kind, _)| kind != Ok(Kind::Symbol));
            let is_about_user = !["table", "view"]
                .iter()
                .any(|word| text[..range.start].to_lowercase().split_whitespace().take(3).any(|it| it == *word));
            if has_value && is_about_user {
                return format!("{shown}{} BY (hidden)", &text[copied..range.end]).into();
            }
        }
        match kind {
            Ok(Kind::String) if is_after_key => {
                shown.extend([&text[copied..range.start], "'(hidden)'"]);
                (copied, is_after_key) = (range.end, false);
            }
            Ok(Kind::String) => {
                is_after_key = tokens.next_if(|(_, next)| &text[next.clone()] == "=").is_some()
                    && is_secret(&unescape(&text[range]));
            }
            _ => is_after_key = false,
        }
    }
    if copied == 0 { text.into() } else { (shown + &text[copied..]).into() }
}
