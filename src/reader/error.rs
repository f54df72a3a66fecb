//! Why the reading of a file stops early.

use crate::format::Compression;
use crate::record::{Fault, Place};

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("the file changed while it was being read")]
    Changed,
    #[error("the {0} data ends too early")]
    CutShort(Compression),
    #[error("{0}")]
    Unreadable(String),
    #[error("line {}: {}, and on_error is \"fail\"", .0.line, .1.message)]
    Halted(Place, Fault),
    #[error("cannot store the inferred types: {0:#}")]
    Types(anyhow::Error),
}
