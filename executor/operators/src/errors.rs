//! Carries Skep's errors through DataFusion and back.

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use skep_schemas::{Error, settings};

pub trait IntoEngine<T> {
    /// Wraps the error so that [`IntoSkep::skep`] finds it again.
    fn engine(self) -> Result<T, DataFusionError>;
}

impl<T> IntoEngine<T> for Result<T, Error> {
    fn engine(self) -> Result<T, DataFusionError> {
        self.map_err(|error| DataFusionError::External(Box::new(error)))
    }
}

pub trait IntoSkep<T> {
    fn skep(self) -> Result<T, Error>;
}

impl<T, E: Into<DataFusionError>> IntoSkep<T> for Result<T, E> {
    fn skep(self) -> Result<T, Error> {
        self.map_err(|error| translate(&error.into()))
    }
}

pub fn translate(error: &DataFusionError) -> Error {
    let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    if let Some(ours) = causes.find_map(|cause| cause.downcast_ref::<Error>()) {
        return ours.clone();
    }
    match error.find_root() {
        DataFusionError::ResourcesExhausted(_) => Error::limit("the statement needs more memory than it may use")
            .hint(format!("raise {}, or work on fewer partitions at a time", settings::MEMORY_LIMIT.key)),
        DataFusionError::IoError(cause) => Error::new(skep_schemas::ErrorKind::Io, format!("cannot spill: {cause}")),
        DataFusionError::ArrowError(cause, _) if matches!(**cause, ArrowError::ArithmeticOverflow(_)) => {
            Error::data(cause.to_string())
        }
        other => Error::internal(other.strip_backtrace()),
    }
}
