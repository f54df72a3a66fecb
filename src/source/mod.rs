//! Which files exist, their bytes by range, and moving or deleting them.
//!
//! To add a kind of source, implement `Source` and `SourceFile` from `traits.rs`, and add its URL
//! scheme to `SCHEMES` in `kinds.rs`.

mod after;
pub mod bucket;
mod directory;
mod entry;
mod error;
mod kinds;
mod marker;
mod path;
pub mod rotation;
mod selection;
mod settings;
mod spool;
mod traits;

use after::ASIDE_PREFIX;
pub use after::{After, with_id};
pub use bucket::{SMALL_FILE_BYTES, SMALL_FILES_BUDGET};
pub use directory::Directory;
pub use entry::{Capabilities, Entry, FileMeta, Inodes, digest};
pub use error::ErrorCause;
pub use marker::{Marker, MarkerAge};
pub use path::{is_url, split_path};
pub use selection::{Admission, Selection};
pub use settings::{SourceFilter, SourceSettings};
pub use spool::Spool;
pub use traits::{Hint, ListingExtent, Source, SourceFile, Watch, Writers};
