//! Keys, in an encoding that sorts as their parts do. No object's key is a prefix of another's.

use skep_schemas::Version;
use uuid::Uuid;

/// A key's first byte. The numbers are part of the stored format.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Space {
    Format = 0,
    /// By version.
    Commit = 1,
    /// By digest.
    Side = 2,
    /// By version.
    Unpublished = 3,
    /// By name.
    Note = 4,
    /// By file id, and only ever in a sketch: where a file is that has not reached the store.
    Source = 5,
    /// A shelf, a version and a file's id: the displaced files that are not erased yet.
    Held = 6,
    /// A time and a shelf: when to look at it next.
    Due = 7,
    /// A time and a statement's id.
    Failure = 8,

    // The views. Each key ends with a version.
    /// A statement's id: the version that it committed.
    Statement = 16,
    /// A user and an idempotency key: the same.
    Idempotency = 17,
    Database = 18,
    /// A database and a name: the table's id.
    TableName = 19,
    Table = 20,
    /// A directory and a table's id, for each table whose root it is.
    Root = 21,
    /// A table's id, at each version that changed it or its files.
    History = 22,
    Storage = 23,
    /// A table's id and the partition's values.
    Partition = 24,
    Function = 25,
    /// A directory and a name.
    File = 26,
    /// A directory, at each version at which Skep changed its files.
    Changed = 27,
    /// A file's id: what has become of it.
    FileState = 28,
    /// A directory, at each version that found files there which others had put in.
    Adopted = 29,
    /// At each version, its time.
    Clock = 30,
    /// By name. It and the next two hold rules, and are read as one range.
    Principal = 31,
    /// A user and a token's name, which for the password is empty.
    Credential = 32,
    /// A grantee, what the grant is on, and the privilege.
    Grant = 33,
}

impl Space {
    pub(crate) const FIRST_VIEW: Self = Self::Statement;

    pub(crate) fn holds(self, key: &[u8]) -> bool {
        key.first() == Some(&(self as u8))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(pub Vec<u8>);

impl Key {
    pub(crate) fn new(space: Space) -> Self {
        Self(vec![space as u8])
    }

    /// Text ends with `00 00`, and a zero within it is `00 FF`.
    pub(crate) fn text(self, text: &str) -> Self {
        let mut key = self.text_prefix(text);
        key.0.extend([0, 0]);
        key
    }

    /// The start of every key whose text starts so.
    pub(crate) fn text_prefix(mut self, text: &str) -> Self {
        for byte in text.bytes() {
            self.0.push(byte);
            if byte == 0 {
                self.0.push(0xFF);
            }
        }
        self
    }

    /// This key as far as the end of the text that starts at `start`.
    pub(crate) fn through_text_at(&self, start: usize) -> Option<Self> {
        let length = self.0.get(start..)?.array_windows().position(|pair| *pair == [0, 0])?;
        Some(Self(self.0[..start + length + 2].to_vec()))
    }

    pub(crate) fn id(mut self, id: Uuid) -> Self {
        self.0.extend(id.as_bytes());
        self
    }

    pub(crate) fn number(mut self, number: u64) -> Self {
        self.0.extend(number.to_be_bytes());
        self
    }

    /// Newer versions sort first, so a seek finds the newest that is not past `version`.
    pub(crate) fn at(self, version: Version) -> Self {
        self.number(!version.0)
    }

    /// The least key above all that start with this one.
    pub(crate) fn after(mut self) -> Self {
        while self.0.pop_if(|last| *last == 0xFF).is_some() {}
        if let Some(last) = self.0.last_mut() {
            *last += 1;
        }
        self
    }
}

impl AsRef<[u8]> for Key {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// The object and the version in a view's key.
pub(crate) fn split(key: &[u8]) -> Option<(&[u8], Version)> {
    key.split_last_chunk().map(|(object, version)| (object, Version(!u64::from_be_bytes(*version))))
}

/// The texts of which these bytes of a key consist.
pub(crate) fn texts(mut bytes: &[u8]) -> Option<Vec<String>> {
    let (mut texts, mut text) = (Vec::new(), Vec::new());
    while let Some(zero) = bytes.iter().position(|byte| *byte == 0) {
        text.extend_from_slice(&bytes[..zero]);
        match bytes.get(zero + 1)? {
            0 => texts.push(String::from_utf8(std::mem::take(&mut text)).ok()?),
            _ => text.push(0),
        }
        bytes = &bytes[zero + 2..];
    }
    Some(texts)
}
