//! Cutting a script into its statements.

use crate::Position;
use crate::command::is_plain_command;
use crate::lexer::quoted_length;

/// One statement or command, without its semicolon and the comments before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Piece<'a> {
    pub text: &'a str,
    /// Where `text` starts in the script, in bytes.
    pub offset: usize,
    pub position: Position,
    /// Whether a semicolon ended it. A shell waits for more where none did.
    pub terminated: bool,
}

/// The pieces of `script` that hold more than comments.
pub fn split(script: &str) -> impl Iterator<Item = Piece<'_>> {
    let mut at = script.len() - script.trim_start_matches('\u{FEFF}').len();
    let (mut counted, mut position) = (at, Position::default());
    std::iter::from_fn(move || {
        let offset = script.len() - skip_filler(&script[at..]).len();
        let rest = Some(&script[offset..]).filter(|rest| !rest.is_empty())?;
        let semicolon = find_end(rest);
        position = position.after(&script[counted..offset]);
        (counted, at) = (offset, semicolon.map_or(script.len(), |end| offset + end + 1));
        let text = rest[..semicolon.unwrap_or(rest.len())].trim_end();
        Some(Piece { text, offset, position, terminated: semicolon.is_some() })
    })
}

/// Passes over white space, comments and empty statements.
pub(crate) fn skip_filler(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() || c == ';');
        match text.get(..2) {
            Some("--") => text = text.split_once('\n').map_or("", |(_, rest)| rest),
            Some("/*") if let Some((_, rest)) = text[2..].split_once("*/") => text = rest,
            _ => return text,
        }
    }
}

fn find_end(text: &str) -> Option<usize> {
    // `dfs -ls /*` opens no comment, and neither does `!ls --all`.
    let (line_comments, block_comments) = (!text.starts_with('!'), !is_plain_command(text));
    let bytes = text.as_bytes();
    let mut at = 0;
    loop {
        at += match bytes.get(at..)? {
            [] => return None,
            [b';', ..] => return Some(at),
            [b'\\', b';' | b'\'' | b'"', ..] => 2,
            [b'-', b'-', ..] if line_comments => text[at..].find('\n')?,
            [b'/', b'*', ..] if block_comments => text[at + 2..].find("*/")? + 4,
            rest @ [b'\'' | b'"' | b'`', ..] => quoted_length(rest)?,
            _ => 1,
        };
    }
}
