//! The scalar functions and operators, a family to a file.

pub mod arithmetic;
pub mod collections;
pub mod comparison;
pub mod conditional;
pub mod dates;
pub mod encodings;
pub mod formatting;
pub mod hashes;
pub mod json;
pub mod masks;
pub mod math;
pub mod patterns;
pub mod programs;
pub mod reflect;
pub mod rounding;
pub mod session;
pub mod strings;
pub mod times;
pub mod url;
pub mod words;
pub mod xml;

/// What was last compiled from a text, since a pattern is nearly always the same from one row to the next.
pub struct Latest<'a, T>(Option<(&'a str, T)>);

impl<'a, T> Latest<'a, T> {
    pub fn new() -> Self {
        Self(None)
    }

    #[inline]
    pub fn get(&mut self, text: &'a str, compile: impl FnOnce(&'a str) -> T) -> &T {
        self.0.take_if(|(latest, _)| !std::ptr::eq(*latest, text) && *latest != text);
        &self.0.get_or_insert_with(|| (text, compile(text))).1
    }
}
