//! Why an operation gave no report.

use std::fmt;

use crate::settings::UsageError;
use crate::system::process::{Cancelled, StillRunning};

/// Why an operation gave no report. A revision that does not build or run is a result, and never one of these.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The request cannot be carried out as it stands. The text says what to change.
    Usage(String),
    /// It was cancelled. Its runs are stored, and the same request carries on from there.
    Cancelled,
    /// The repository does not tell what a branch is to be judged against. The text says what to do.
    Undecidable(String),
    /// A job has changed its user, and could not be stopped. The text names its processes.
    StillRunning(String),
    /// Something else went wrong. The text names the cause and what to try.
    Failed(String),
}

/// Becomes [`Error::Undecidable`].
#[derive(Debug)]
pub(super) struct Undecidable(pub String);

impl fmt::Display for Undecidable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error {
    pub(crate) fn of(error: anyhow::Error) -> Self {
        if error.is::<Cancelled>() {
            Self::Cancelled
        } else if let Some(left) = error.downcast_ref::<StillRunning>() {
            Self::StillRunning(left.to_string())
        } else if error.is::<UsageError>() {
            Self::Usage(format!("{error:#}"))
        } else if error.is::<Undecidable>() {
            Self::Undecidable(format!("{error:#}"))
        } else {
            Self::Failed(format!("{error:#}"))
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Usage(text) | Self::Undecidable(text) | Self::StillRunning(text) | Self::Failed(text) => {
                f.write_str(text)
            }
            Self::Cancelled => Cancelled.fmt(f),
        }
    }
}

impl std::error::Error for Error {}
