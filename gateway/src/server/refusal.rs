//! Errors as `application/problem+json`.

use std::fmt;

use actix_web::http::{StatusCode, header};
use actix_web::{HttpResponse, ResponseError};
use skep_schemas::api::Problem;
use skep_schemas::{Error, ErrorKind};

use crate::session::Failure;

#[derive(Debug, Clone)]
pub struct Refusal(pub Box<Problem>);

impl Refusal {
    pub fn with_status(mut self, status: StatusCode) -> Self {
        (self.0.status, self.0.title) = (status.as_u16(), status.canonical_reason().unwrap_or_default().to_owned());
        self
    }

    /// For a statement that the client did not write.
    pub fn without_position(mut self) -> Self {
        (self.0.line, self.0.column) = (None, None);
        self
    }

    pub fn draining() -> Self {
        Self::from(Error::busy("the server is shutting down")).with_status(StatusCode::SERVICE_UNAVAILABLE)
    }
}

/// A path that the request got wrong is no fault of the server's, and sending it again would not help.
fn names_no_file(error: &Error) -> bool {
    use std::io::ErrorKind::{InvalidFilename, IsADirectory, NotADirectory, NotFound};
    matches!(error.cause.as_ref().map(|it| it.kind()), Some(NotFound | NotADirectory | IsADirectory | InvalidFilename))
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error.kind {
            ErrorKind::Syntax | ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::Denied => StatusCode::FORBIDDEN,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::AlreadyExists | ErrorKind::Conflict => StatusCode::CONFLICT,
            ErrorKind::Unsupported | ErrorKind::Data | ErrorKind::Limit => StatusCode::UNPROCESSABLE_ENTITY,
            ErrorKind::Busy => StatusCode::TOO_MANY_REQUESTS,
            ErrorKind::Cancelled => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Io if names_no_file(&error) => StatusCode::UNPROCESSABLE_ENTITY,
            ErrorKind::Io | ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let Error { kind: code, message: detail, hint, .. } = error;
        let problem = Problem { title: String::new(), status: 0, code, detail, hint, line: None, column: None };
        Self(Box::new(problem)).with_status(status)
    }
}

impl From<Box<Failure>> for Refusal {
    fn from(failure: Box<Failure>) -> Self {
        let (position, mut refusal) = (failure.position(), Self::from(failure.error));
        (refusal.0.line, refusal.0.column) = (Some(position.line), Some(position.column));
        refusal
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.detail.fmt(f)
    }
}

impl std::error::Error for Refusal {}

impl ResponseError for Refusal {
    fn status_code(&self) -> StatusCode {
        StatusCode::from_u16(self.0.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    fn error_response(&self) -> HttpResponse {
        let status = self.status_code();
        let mut response = HttpResponse::build(status);
        if status == StatusCode::UNAUTHORIZED {
            response.insert_header((header::WWW_AUTHENTICATE, "Bearer"));
        }
        if status == StatusCode::TOO_MANY_REQUESTS || self.0.code == ErrorKind::Busy {
            response.insert_header((header::RETRY_AFTER, "1"));
        }
        response.content_type("application/problem+json").json(&self.0)
    }
}
