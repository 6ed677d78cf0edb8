//! A statement's text, and its error, as they may be kept or shown. This goes by tokens, since the statements that fail
//! to parse are kept too.

use std::borrow::Cow;

use logos::Logos;
use skep_schemas::secrets::{HIDDEN, is_secret, without_logins};
use skep_schemas::{Error, ErrorKind};

use crate::lexer::Kind;

/// | in | it hides |
/// |---|---|
/// | `SET fs.s3a.secret.key=...` | the rest |
/// | `IDENTIFIED BY ...`, `IDENTIFIED '...`, `PASSWORD '...` | the rest |
/// | `CREATE USER ann mistyped BY ...` | the rest |
/// | `'jdbc.password' = '...'` | the value |
/// | a URL | its password |
pub fn without_secrets(text: &str) -> Cow<'_, str> {
    let is = |token: &str, word: &str| token.eq_ignore_ascii_case(word);
    let is_quoted = |token: &str| token.starts_with(['\'', '"']);
    let (mut shown, mut copied) = (String::new(), 0);
    let (mut before, mut last, mut is_setting, mut is_about_user) = ("", "", false, false);
    for (index, (_, range)) in Kind::lexer(text).spanned().filter(|(kind, _)| *kind != Ok(Kind::Comment)).enumerate() {
        let token = &text[range.clone()];
        let starts_secret = if is_setting && token.starts_with('=') {
            is_setting = false;
            is_secret(&text[..range.start]).then_some(range.start + 1)
        } else {
            let follows_by = is(last, "BY") && (is_about_user || is(before, "IDENTIFIED"));
            (follows_by || is_quoted(token) && (is(last, "IDENTIFIED") || is(last, "PASSWORD"))).then_some(range.start)
        };
        if let Some(start) = starts_secret {
            shown.extend([&text[copied..start], HIDDEN]);
            copied = text.len();
            break;
        }
        if last == "=" && is_quoted(token) && is_quoted(before) && is_secret(before) {
            shown.extend([&text[copied..range.start], "'", HIDDEN, "'"]);
            copied = range.end;
        }
        is_setting |= index == 0 && is(token, "SET");
        is_about_user |= index == 1 && is(token, "USER") && !is(last, "SELECT");
        (before, last) = (last, token);
    }
    if copied == 0 { without_logins(text) } else { without_logins(&(shown + &text[copied..])).into_owned().into() }
}

/// An error in `text`, which neither quotes a secret nor points into or past one.
pub fn error_without_secrets(mut error: Error, text: &str) -> Error {
    let shown = without_secrets(text);
    let same = shown.bytes().zip(text.bytes()).take_while(|(a, b)| a == b).count();
    if shown != text && error.span.take_if(|span| span.end > same).is_some() && error.kind == ErrorKind::Syntax {
        return Error::syntax("the statement is not HiveQL, and is not quoted since it holds a secret");
    }
    Error { message: without_logins(&error.message).into_owned(), ..error }
}
