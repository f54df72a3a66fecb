//! The errors of a source that its callers act on.

use std::io::{self, ErrorKind};

/// Why an operation on a source failed. It travels inside an `io::Error`, as reads need.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorCause {
    /// The file that was listed has been deleted or replaced.
    Gone,
    /// The credentials or the permissions do not allow the operation.
    Denied,
    /// A listing may not enter one of the folders below the root. It has covered the others.
    UnreadableSubfolder,
    /// No file can ever be fetched under this name.
    InvalidName,
    /// The server does not have the feature.
    Unsupported,
    /// The caller stopped a listing before its end.
    Stopped,
    Other,
}

#[derive(Debug, thiserror::Error)]
#[error("{1}")]
struct SourceError(ErrorCause, String);

impl ErrorCause {
    pub fn error(self, message: impl Into<String>) -> io::Error {
        io::Error::other(SourceError(self, message.into()))
    }

    /// The cause that a source gave to `error`, or else the one that the operating system gave.
    pub fn of(error: &io::Error) -> Self {
        match (error.get_ref().and_then(|inner| inner.downcast_ref()), error.kind()) {
            (Some(SourceError(cause, _)), _) => *cause,
            (None, ErrorKind::NotFound) => Self::Gone,
            (None, ErrorKind::PermissionDenied) => Self::Denied,
            (None, _) => Self::Other,
        }
    }
}
