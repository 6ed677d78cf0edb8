//! Rewrites a regular expression from Java's syntax into that of the `regex` and `fancy-regex` crates.

use std::iter::Peekable;
use std::str::Chars;

const LINE_ENDS: &str = r"\n\r\x{85}\x{2028}\x{2029}";

/// A pattern, and what is known of its shape.
#[derive(Default)]
pub struct Translation {
    pub pattern: String,
    /// The one text that it matches, if it has no operators.
    pub literal: Option<String>,
    /// What every match starts with.
    pub prefix: String,
    /// It is one class, of ASCII characters only.
    pub is_ascii_class: bool,
    /// It has a possessive quantifier, which `regex` would misread.
    pub is_possessive: bool,
    /// It has a `$` or a `\Z`.
    pub has_end: bool,
}

struct Translator<'a> {
    rest: Peekable<Chars<'a>>,
    out: Translation,
    /// How many classes are open.
    depth: usize,
    /// The length of the output where a `-` last could not have made a range: at a class's start or after another.
    no_range_at: usize,
    /// What `$` becomes.
    end: &'a str,
}

/// Java's `$` also matches before a line end that ends the text. That needs look-ahead, so it is written out only if
/// `exact_end`; the plain form is right for every text that does not end so.
pub fn translate(java: &str, exact_end: bool) -> Translation {
    let has_flag = |flag| {
        java.split("(?").skip(1).any(|group| group.chars().take_while(char::is_ascii_alphabetic).any(|c| c == flag))
    };
    let end = if exact_end && !has_flag('m') { r"(?=\r?\n?\z)" } else { "$" };
    let out = Translation { literal: Some(String::new()), is_ascii_class: java.starts_with('['), ..Default::default() };
    let mut translator = Translator { rest: java.chars().peekable(), out, depth: 0, no_range_at: 0, end };
    translator.run(has_flag('s'));
    translator.out
}

impl Translator<'_> {
    fn operator(&mut self, text: &str) {
        self.out.pattern += text;
        if let Some(mut literal) = self.out.literal.take() {
            if text.starts_with(['*', '?', '{']) {
                literal.pop();
            }
            self.out.prefix = literal;
        }
        if text == "|" {
            self.out.prefix.clear();
        }
    }

    fn literal(&mut self, character: char) {
        match character {
            ' ' | '#' => self.out.pattern += &format!(r"\x{:x}", character as u32),
            _ => self.out.pattern += &regex::escape(character.encode_utf8(&mut [0; 4])),
        }
        self.out.is_ascii_class &= character.is_ascii();
        self.out.literal.iter_mut().for_each(|literal| literal.push(character));
    }

    fn run(&mut self, dot_matches_all: bool) {
        let (mut after_quantifier, mut after_set) = (false, false);
        while let Some(character) = self.rest.next() {
            let (was_after_quantifier, was_after_set) =
                (std::mem::take(&mut after_quantifier), std::mem::take(&mut after_set));
            self.out.is_ascii_class &= self.depth > 0 || self.out.pattern.is_empty();
            match character {
                '\\' => after_set = self.escape(),
                '[' => self.open_class(),
                ']' if self.depth > 0 => {
                    self.depth -= 1;
                    self.operator("]");
                }
                '-' if self.depth > 0 && !was_after_set && self.out.pattern.len() != self.no_range_at => {
                    self.operator("-");
                    self.no_range_at = self.out.pattern.len();
                }
                '&' if self.depth > 0 && self.rest.next_if_eq(&'&').is_some() => self.operator("&&"),
                _ if self.depth > 0 => self.literal(character),
                '.' if !dot_matches_all => self.operator(&format!("[^{LINE_ENDS}]")),
                '$' => self.end(),
                '{' => {
                    let bounds = self.through('}');
                    self.operator(&format!("{{{bounds}}}"));
                    after_quantifier = true;
                }
                '*' | '+' | '?' => {
                    self.out.is_possessive |= was_after_quantifier && character == '+';
                    self.operator(character.encode_utf8(&mut [0; 4]));
                    after_quantifier = !was_after_quantifier;
                }
                '(' if self.rest.next_if_eq(&'?').is_some() => {
                    self.operator("(?");
                    while let Some(flag) = self.rest.next_if(|c| c.is_ascii_alphabetic() || *c == '-') {
                        // Unicode case folding and Unix line ends are as near as the crates get by default.
                        self.out.pattern.extend(Some(flag).filter(|flag| !"Ud".contains(*flag)));
                    }
                }
                '.' | '^' | '|' | '(' | ')' => self.operator(character.encode_utf8(&mut [0; 4])),
                ' ' | '#' => {
                    self.out.pattern.push(character);
                    self.out.literal.iter_mut().for_each(|literal| literal.push(character));
                }
                _ => self.literal(character),
            }
        }
    }

    fn end(&mut self) {
        self.out.has_end = true;
        self.operator(self.end);
    }

    fn open_class(&mut self) {
        self.depth += 1;
        self.operator("[");
        if self.rest.next_if_eq(&'^').is_some() {
            self.out.is_ascii_class = false;
            self.operator("^");
        }
        self.no_range_at = self.out.pattern.len();
        if self.rest.next_if_eq(&']').is_some() {
            self.literal(']');
        }
    }

    /// The text up to `last`, which is dropped.
    fn through(&mut self, last: char) -> String {
        self.rest.by_ref().take_while(|character| *character != last).collect()
    }

    fn code(&mut self, radix: u32, most: usize) -> Option<u32> {
        let digits: String =
            std::iter::from_fn(|| self.rest.next_if(|digit| digit.is_digit(radix))).take(most).collect();
        u32::from_str_radix(&digits, radix).ok()
    }

    fn coded(&mut self, code: Option<u32>) {
        match code {
            // Half of a surrogate pair occurs in no text here, so it stands for the characters that the pairs encode.
            Some(0xD800..=0xDBFF) => self.literal('\u{10000}'),
            Some(0xDC00..=0xDFFF) => self.literal(char::MAX),
            _ => match code.and_then(char::from_u32) {
                Some(character) => self.literal(character),
                None => self.operator(r"\x{}"),
            },
        }
    }

    /// Whether the escape stands for a set of characters.
    fn escape(&mut self) -> bool {
        let Some(letter) = self.rest.next() else {
            self.operator("\\");
            return false;
        };
        let set = match letter.to_ascii_lowercase() {
            'd' => "0-9".to_owned(),
            'w' => "0-9A-Za-z_".to_owned(),
            's' => r"\x20\t\n\x0B\f\r".to_owned(),
            'h' => r"\t\x{180e}\p{Zs}".to_owned(),
            'v' => format!(r"\x0B\f{LINE_ENDS}"),
            'p' => self.property(),
            _ => {
                self.single(letter);
                return false;
            }
        };
        self.out.is_ascii_class &= "dws".contains(letter);
        self.operator(&format!("[{}{set}]", if letter.is_ascii_uppercase() { "^" } else { "" }));
        true
    }

    fn property(&mut self) -> String {
        const POSIX: &str = "Lower Upper ASCII Alpha Digit Alnum Punct Graph Print Blank Cntrl XDigit Space";
        let name = match self.rest.next() {
            Some('{') => self.through('}'),
            letter => letter.into_iter().collect(),
        };
        match name.as_str() {
            posix if POSIX.split(' ').any(|known| known == posix) => format!("[:{}:]", posix.to_lowercase()),
            "InCJKUnifiedIdeographs" | "InCJK_UNIFIED_IDEOGRAPHS" => r"\x{4e00}-\x{9fff}".to_owned(),
            "javaLetterOrDigit" => r"\p{L}\p{Nd}".to_owned(),
            "javaDigit" => r"\p{Nd}".to_owned(),
            name => {
                format!(r"\p{{{}}}", ["Is", "In", "java"].iter().find_map(|p| name.strip_prefix(p)).unwrap_or(name))
            }
        }
    }

    fn single(&mut self, letter: char) {
        let code = match letter {
            'Q' => {
                while let Some(quoted) = self.rest.next() {
                    if quoted == '\\' && self.rest.next_if_eq(&'E').is_some() {
                        break;
                    }
                    self.literal(quoted);
                }
                return;
            }
            'Z' => return self.end(),
            'R' => return self.operator(&format!(r"(?:\r\n|[\x0B\f{LINE_ENDS}])")),
            'k' => {
                let name = self.through('>');
                return self.operator(&format!(r"\k{name}>"));
            }
            '0' => self.code(8, 3),
            'x' if self.rest.next_if_eq(&'{').is_some() => u32::from_str_radix(&self.through('}'), 16).ok(),
            'x' => self.code(16, 2),
            'u' => self.code(16, 4).map(|high| self.paired(high)),
            'c' => self.rest.next().map(|control| control as u32 ^ 64),
            't' => Some(9),
            'n' => Some(10),
            'f' => Some(12),
            'r' => Some(13),
            'a' => Some(7),
            'e' => Some(27),
            _ if letter.is_ascii_alphanumeric() => return self.operator(&format!("\\{letter}")),
            _ => Some(letter as u32),
        };
        self.coded(code);
    }

    /// The code of a surrogate pair if `high` starts one, and otherwise `high`.
    fn paired(&mut self, high: u32) -> u32 {
        let next: String = self.rest.clone().take(6).collect();
        match next.strip_prefix("\\u").and_then(|low| u32::from_str_radix(low, 16).ok()) {
            Some(low @ 0xDC00..=0xDFFF) if (0xD800..=0xDBFF).contains(&high) => {
                self.rest.nth(5);
                0x10000 + ((high - 0xD800) << 10) + low - 0xDC00
            }
            _ => high,
        }
    }
}
