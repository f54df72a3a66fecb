//! From a file's stored bytes to its content, which is the same bytes decompressed.

mod compare;
mod content;
mod snapshot;

pub use compare::{CompareDepth, Comparison, begins_with, compare, cover, head};
pub use content::Content;
pub use snapshot::Snapshot;
