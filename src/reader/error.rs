//! The errors of the reader.

use crate::format::Compression;
use crate::record::{Fault, RecordLocation, fault_label};

/// The reason why the reading of a file stopped early.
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
    #[error(
        "line {}: {}, and on_error is \"fail\"; `tailsift validate` shows the record's fault",
        .0.line,
        fault_label(.1.kind, &.1.column, .1.is_declared)
    )]
    Halted(RecordLocation, Fault),
    #[error("cannot store the inferred types: {0:#}")]
    InferredTypes(anyhow::Error),
}
