//! Which files exist, their bytes by range, and moving or deleting them.
//!
//! To add a kind of source, implement `Source` and `SourceFile` from `traits.rs`, and add its URL
//! scheme to `SCHEMES`.

mod after;
mod archive;
pub mod bucket;
mod directory;
mod entry;
mod error;
mod marked_names;
mod marker;
mod names;
mod path;
mod pattern;
mod remote;
pub mod report;
pub mod rotation;
mod selection;
mod settings;
mod sftp;
mod spool;
mod traits;

use std::sync::Arc;

use anyhow::Context;
use itertools::Itertools;

use after::ASIDE_PREFIX;
pub use after::{After, with_id};
pub use archive::{Archive, MovedFile};
use bucket::Bucket;
pub use bucket::{SMALL_FILE_BYTES, SMALL_FILES_BUDGET};
pub use directory::Directory;
pub use directory::lease::writers;
pub use entry::{Capabilities, Entry, FileMeta, Inodes, digest};
pub use error::ErrorCause;
pub use marker::{Marker, MarkerAge};
pub use path::{is_url, split_path};
pub use pattern::PathPattern;
pub use selection::{Admission, DefaultExclusions, Selection};
pub use settings::SourceSettings;
pub use sftp::FILE_OPTIONS;
use sftp::Sftp;
pub use spool::Spool;
pub use traits::{Hint, ListingExtent, Original, Source, SourceFile, Watch, Writers};

type Open = fn(&SourceSettings) -> anyhow::Result<Arc<dyn Source>>;

/// An address that is not a URL is a `Directory`.
const SCHEMES: &[(&str, Open)] = &[
    ("s3://", Bucket::open),
    ("gs://", Bucket::open),
    ("az://", Bucket::open),
    ("sftp://", Sftp::open),
];

/// It does not contact the source, which may be missing now and there later.
pub fn open(settings: &SourceSettings) -> anyhow::Result<Arc<dyn Source>> {
    if !is_url(&settings.address) {
        return Ok(Arc::new(Directory::new(settings)?));
    }
    let kind = SCHEMES.iter().find(|(scheme, _)| settings.address.starts_with(scheme));
    let known = SCHEMES.iter().map(|(scheme, _)| scheme).join(", ");
    let (_, open) = kind.with_context(|| format!("the URL must start with one of {known}"))?;
    open(settings)
}
