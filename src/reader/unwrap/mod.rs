//! From a file's stored bytes to its content.
//!
//! The content of a plain file is its bytes, and that of a compressed one the same bytes
//! decompressed. Any other file is a package, whose content `package` makes.

mod compare;
mod compressed;
mod content;
mod package;
mod snapshot;

pub use compare::{CompareDepth, Comparison, begins_with, compare, cover};
pub use content::{Content, head, is_package};
pub use package::{IN_MEMBER, Part, has_other_settings, stamp};
pub use snapshot::Snapshot;
