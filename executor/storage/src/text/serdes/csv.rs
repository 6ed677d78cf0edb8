//! OpenCSVSerde: fields in quotes, within one line.

use crate::Layout;

#[derive(Clone)]
pub struct Quoting {
    pub separator: char,
    quote: char,
    escape: char,
}

impl Quoting {
    pub fn new(layout: &Layout) -> Self {
        let character = |key, default| layout.property(key).and_then(|value| value.chars().next()).unwrap_or(default);
        Self {
            separator: character("separatorChar", ','),
            quote: character("quoteChar", '"'),
            escape: character("escapeChar", '"'),
        }
    }
}

/// What of a line does not reach the table.
#[derive(Default)]
pub struct Lost {
    /// A field whose quote is not closed ends the row before it.
    pub open_field: bool,
    /// An escape is dropped even where it escapes nothing.
    pub escape: bool,
}

/// Gives each field of `line` to `field`.
pub fn split(line: &str, quoting: &Quoting, mut field: impl FnMut(&str)) -> Lost {
    // With the default escape, Hive writes doubled quotes, but reads backslashes too.
    let Quoting { separator, quote, escape } = *quoting;
    let escape = if escape == '"' { '\\' } else { escape };
    let (mut value, mut quoted, mut begun) = (String::new(), false, false);
    let (mut characters, mut lost) = (line.chars().peekable(), Lost::default());
    while let Some(character) = characters.next() {
        if character == quote {
            if let Some(doubled) = characters.next_if(|next| (quoted || begun) && *next == quote) {
                value.push(doubled);
                continue;
            }
            // A quote in the middle of a field is kept, and the space before an opening one is not.
            if !quoted && value.trim().is_empty() {
                value.clear();
            } else if characters.peek().is_some_and(|next| *next != separator) {
                value.push(quote);
            }
            (quoted, begun) = (!quoted, !begun);
        } else if character == escape {
            let escaped = characters.next_if(|next| (quoted || begun) && (*next == quote || *next == escape));
            lost.escape |= escaped.is_none();
            value.extend(escaped);
        } else if character == separator && !quoted {
            field(&value);
            value.clear();
            begun = false;
        } else {
            value.push(character);
            begun = true;
        }
    }
    if !quoted && !line.is_empty() {
        field(&value);
    }
    Lost { open_field: quoted, ..lost }
}

/// Appends what `write` appends, in quotes.
pub fn quoted(quoting: &Quoting, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    write(out);
    let mut text = String::from(quoting.quote);
    for character in String::from_utf8_lossy(&out.split_off(start)).chars() {
        if character == quoting.quote || character == quoting.escape {
            text.push(quoting.escape);
        } else if character == '\\' && quoting.escape == '"' {
            text.push('\\');
        }
        text.push(character);
    }
    text.push(quoting.quote);
    out.extend(text.bytes());
}
