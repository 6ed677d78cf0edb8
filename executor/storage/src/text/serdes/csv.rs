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

    pub fn is_usual(&self) -> bool {
        ",;|\t".contains(self.separator) && self.quote == '"' && "\"\\".contains(self.escape)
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

/// The first field, if it can be taken as it lies, and what follows its separator.
#[inline]
fn simple_field(text: &str, [separator, quote, escape]: [u8; 3]) -> Option<(&str, Option<&str>)> {
    let bytes = text.as_bytes();
    let (value, end) = if bytes.first() == Some(&quote) {
        let end = 1 + memchr::memchr2(quote, escape, &bytes[1..])?;
        (bytes[end] == quote).then(|| (&text[1..end], end + 1))?
    } else {
        let end = memchr::memchr3(separator, quote, escape, bytes).unwrap_or(bytes.len());
        (&text[..end], end)
    };
    bytes.get(end).is_none_or(|next| *next == separator).then(|| (value, text.get(end + 1..)))
}

/// Gives each field of `line` to `field`.
pub fn split(line: &str, quoting: &Quoting, mut field: impl FnMut(&str)) -> Lost {
    // With the default escape, Hive writes doubled quotes, but reads backslashes too.
    let Quoting { separator, quote, escape } = *quoting;
    let escape = if escape == '"' { '\\' } else { escape };
    let (marks, mut rest) = ([separator, quote, escape], line);
    let is_simple = marks.iter().all(char::is_ascii) && !marks[1..].contains(&separator) && !line.is_empty();
    while is_simple && let Some((value, after)) = simple_field(rest, marks.map(|mark| mark as u8)) {
        field(value);
        let Some(after) = after else { return Lost::default() };
        rest = after;
    }
    let (mut value, mut quoted, mut begun) = (String::new(), false, false);
    let (mut characters, mut lost) = (rest.chars().peekable(), Lost::default());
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
    let put = |character: char, out: &mut Vec<u8>| match character.is_ascii() {
        true => out.push(character as u8),
        false => out.extend(character.encode_utf8(&mut [0; 4]).bytes()),
    };
    put(quoting.quote, out);
    let start = out.len();
    write(out);
    let is_special = |byte: &u8| !byte.is_ascii() | [quoting.quote as u8, quoting.escape as u8, b'\\'].contains(byte);
    if out[start..].iter().any(is_special) {
        for character in String::from_utf8_lossy(&out.split_off(start)).chars() {
            if character == quoting.quote || character == quoting.escape {
                put(quoting.escape, out);
            } else if character == '\\' && quoting.escape == '"' {
                out.push(b'\\');
            }
            put(character, out);
        }
    }
    put(quoting.quote, out);
}
