//! Values that are in a file but are not of their column's type. They read as NULL, and the user is told.

use parking_lot::Mutex;

/// Shared by the readers of one statement.
#[derive(Debug, Default)]
pub struct Strays(Mutex<(u64, String)>);

impl Strays {
    pub fn add(&self, count: u64, example: impl FnOnce() -> String) {
        let mut seen = self.0.lock();
        if seen.0 == 0 {
            seen.1 = example();
        }
        seen.0 += count;
    }

    /// How many there were, and the first.
    pub fn seen(&self) -> (u64, String) {
        self.0.lock().clone()
    }

    pub fn warning(&self) -> Option<String> {
        match &*self.0.lock() {
            (0, _) => None,
            (1, example) => Some(format!("1 value was read as NULL: {example}")),
            (count, example) => Some(format!("{count} values were read as NULL; for example, {example}")),
        }
    }
}

/// A value as a message quotes it: short, and with its control characters spelt out.
pub(crate) fn quote(value: &[u8]) -> String {
    let text = String::from_utf8_lossy(&value[..value.len().min(240)]);
    let spelt = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    let ellipsis = if text.chars().count() > 60 { "..." } else { "" };
    format!("'{}{ellipsis}'", text.chars().take(60).map(spelt).collect::<String>())
}
