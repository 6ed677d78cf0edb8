//! Showing an error at its place in the text.

use std::fmt;

use skep_schemas::Error;

/// A place in a script. Both numbers count from 1, and columns count characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Default for Position {
    fn default() -> Self {
        Self { line: 1, column: 1 }
    }
}

impl Position {
    /// Where `text` ends, if it starts here.
    pub fn after(self, text: &str) -> Self {
        match text.rsplit_once('\n') {
            Some((_, last)) => Self { line: self.line + text.matches('\n').count(), column: last.chars().count() + 1 },
            None => Self { column: self.column + text.chars().count(), ..self },
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.line, self.column)
    }
}

/// How many characters of the offending line are shown on each side of the error's start.
const CONTEXT: usize = 60;

/// The message, place and hint on one line, and then the offending line with a mark under it. `text` is the statement
/// that the error's span points into, and `start` is where it stands in its script.
pub fn render_error(error: &Error, text: &str, start: Position) -> String {
    let place = error.span.and_then(|span| Some((span, text.split_at_checked(span.start)?)));
    let Some((span, (before, after))) = place else { return error.to_string() };
    let lead: Vec<char> = before.chars().rev().take_while(|c| *c != '\n').take(CONTEXT).collect();
    let lead: String = lead.into_iter().rev().collect();
    let rest: String = after.chars().take_while(|c| !matches!(c, '\n' | '\r')).take(CONTEXT).collect();
    let marked = rest.get(..span.end.saturating_sub(span.start)).unwrap_or(&rest);
    let line = format!("{lead}{rest}").replace('\t', " ");
    let mark = " ".repeat(width(&lead)) + &"^".repeat(width(marked).max(1));
    format!("line {}: {error}\n  {line}\n  {mark}", start.after(before))
}

/// The cells that `text` takes on a terminal, where East Asian characters take two.
fn width(text: &str) -> usize {
    text.chars().map(|c| 1 + usize::from(matches!(c as u32, 0x2E80..=0xD7A3 | 0xFF01..=0xFF60))).sum()
}
