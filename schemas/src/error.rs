//! The one error type, grouped by what the caller should do about it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in terms of the remedy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The text is not HiveQL.
    Syntax,
    /// The statement is HiveQL, but breaks one of its rules.
    Invalid,
    /// A named database, table, partition, column, function or file is not there.
    NotFound,
    /// The name is taken.
    AlreadyExists,
    /// Hive would run it; Skep does not.
    Unsupported,
    /// A file or a value is not what the table or function needs.
    Data,
    /// A concurrent commit changed what the statement relied on; run it again.
    Conflict,
    /// The caller may not do this.
    Denied,
    /// A stated limit of size, nesting or memory was passed.
    Limit,
    /// A queue or the server is full for now; try again later.
    Busy,
    /// The statement was cancelled.
    Cancelled,
    /// The disk or the network failed.
    Io,
    /// A fault in Skep.
    Internal,
}

/// A range of bytes in a statement's text.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    /// The span from the start of this one to the end of `other`.
    pub fn to(self, other: Span) -> Span {
        Span { start: self.start, end: other.end.max(self.end) }
    }
}

/// What happened, where, and what to do next.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub hint: Option<String>,
    pub span: Option<Span>,
    #[serde(skip)]
    pub cause: Option<Arc<std::io::Error>>,
}

macro_rules! constructors {
    ($($name:ident => $kind:ident),*) => {$(
        #[doc = concat!("An error of kind [`ErrorKind::", stringify!($kind), "`].")]
        pub fn $name(message: impl Into<String>) -> Self {
            Self::new(ErrorKind::$kind, message)
        }
    )*};
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None, span: None, cause: None }
    }

    constructors!(
        syntax => Syntax, invalid => Invalid, not_found => NotFound, already_exists => AlreadyExists,
        unsupported => Unsupported, data => Data, conflict => Conflict, denied => Denied, limit => Limit,
        busy => Busy, cancelled => Cancelled, internal => Internal
    );

    /// A failed file operation: `Error::io("read", path, cause)` says "cannot read PATH: CAUSE".
    pub fn io(action: &str, path: &Path, cause: std::io::Error) -> Self {
        let message = format!("cannot {action} {}: {cause}", path.display());
        Self { cause: Some(Arc::new(cause)), ..Self::new(ErrorKind::Io, message) }
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Points at `span`, unless the error already points at something narrower.
    pub fn at(mut self, span: Span) -> Self {
        self.span.get_or_insert(span);
        self
    }

    /// Adds "did you mean ...?" if one of `known` is a likely spelling of `given`.
    pub fn suggest<S: AsRef<str>>(self, given: &str, known: impl IntoIterator<Item = S>) -> Self {
        let given = given.to_lowercase();
        let tolerance = (given.chars().count() / 3).clamp(1, 3);
        let nearest = known
            .into_iter()
            .filter(|name| name.as_ref().len().abs_diff(given.len()) <= 4 * tolerance)
            .map(|name| (strsim::osa_distance(&given, &name.as_ref().to_lowercase()), name))
            .filter(|(distance, _)| (1..=tolerance).contains(distance))
            .min_by_key(|(distance, _)| *distance);
        match nearest {
            Some((_, name)) => self.hint(format!("did you mean {}?", name.as_ref())),
            None => self,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.kind == ErrorKind::Internal {
            f.write_str("internal error: ")?;
        }
        f.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, "; {hint}"))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}
