//! Which files exist, their bytes by range, and moving or deleting them.

mod bucket;
mod capabilities;
mod directory;
mod marker;
pub mod rotation;
mod selection;
mod spool;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use jiff::Timestamp;

pub use bucket::Bucket;
pub use capabilities::{Capabilities, Inodes};
pub use directory::Directory;
pub use marker::{Marker, MarkerAge};
pub use selection::{Admission, Selection, SourceFilter};
pub use spool::Spool;

use crate::record::{FileId, ReadAt};

/// A pipeline's settings for where its files are.
#[derive(Debug, Clone, Default)]
pub struct SourceSettings {
    /// An absolute path, a glob or a URL.
    pub address: String,
    pub filter: SourceFilter,
    pub follow_links: bool,
    pub after: After,
    /// A bucket's options, under object_store's names.
    pub store: BTreeMap<String, String>,
}

/// What happens to a finished file.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum After {
    #[default]
    Keep,
    Delete,
    /// Into this folder, under the same relative path.
    Move(String),
}

impl SourceSettings {
    pub fn is_bucket(&self) -> bool {
        is_url(&self.address)
    }

    /// Does no I/O that can fail: a source that is missing now may be there later.
    pub fn open(&self) -> anyhow::Result<Arc<dyn Source>> {
        Ok(if self.is_bucket() {
            Arc::new(Bucket::new(self)?)
        } else {
            Arc::new(Directory::new(self)?)
        })
    }
}

pub fn is_url(address: &str) -> bool {
    address
        .split_once("://")
        .is_some_and(|(scheme, _)| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}

/// A regular file or an object.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub path: Arc<str>,
    /// Stays with a file when it is renamed. Zero where there is no such thing.
    pub inode: u64,
    pub stamp: FileMeta,
    pub admission: Admission,
    pub capabilities: Capabilities,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct FileMeta {
    pub size: u64,
    /// Differs whenever the file may have changed.
    pub version: u64,
    pub modified: Timestamp,
    /// When it last changed in any way, by this machine's clock.
    pub changed: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Writers {
    None,
    Some,
    Unknown,
}

/// An open file. It stays the same file when its name is taken away.
pub trait SourceFile: ReadAt {
    fn stamp(&self) -> io::Result<FileMeta>;
    fn writers(&self) -> Writers;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ListingExtent {
    Everything,
    /// What can be found cheaply between two full listings.
    Recent,
}

/// Something may have changed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Hint {
    Path(Arc<str>),
    Everything,
}

/// Sends hints for as long as it lives.
pub trait Watch: Send {
    /// Catches up with folders that came or went.
    fn renew(&mut self);

    /// Whether every change is being reported, as far as the last listing can tell.
    fn is_reliable(&self) -> bool;
}

pub trait Source: Send + Sync {
    /// The folder that relative paths start from. It ends with a slash.
    fn root(&self) -> &str;

    /// Whether other machines are likely to see the same files.
    fn is_shared(&self) -> bool;

    /// Whether each call is a request to a service. Many jobs can then wait side by side, an empty
    /// listing is never an unmounted disk, and `ListingExtent::Recent` is cheaper than a full listing.
    fn is_service(&self) -> bool {
        false
    }

    /// Reports the files of the source, and others beside them that have a rotation suffix, until
    /// `found` returns false. A listing with no errors is complete.
    fn list(&self, extent: ListingExtent, found: &mut dyn FnMut(Entry) -> bool) -> Vec<io::Error>;

    /// What the listings so far have skipped although the user may expect it to be read.
    fn listing_warning(&self) -> Option<String> {
        None
    }

    /// All paths directly in `folder`, whether or not they are in the source. Only files with
    /// inodes are searched for.
    fn paths_in(&self, _folder: &str) -> io::Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The folders directly in `folder` that are too deep for a listing. Each ends with a slash.
    fn unlisted_subfolders(&self, _folder: &str) -> io::Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn stat(&self, path: &str) -> io::Result<Option<Entry>>;

    /// Fails with `NotFound` if another file has taken the path.
    fn open(&self, entry: &Entry) -> io::Result<Arc<dyn SourceFile>>;

    /// Takes a file and its marker out of writers' way, where that is possible.
    fn set_aside(&self, path: &str, id: FileId) -> io::Result<()>;

    /// The file that was set aside.
    fn aside(&self, path: &str, id: FileId) -> io::Result<Option<Entry>>;

    /// Deletes or moves what was set aside, or with `Keep` puts it back. It can be repeated.
    /// Where nothing can be set aside, only `version` is touched.
    fn dispose(&self, path: &str, id: FileId, version: u64, after: &After) -> io::Result<()>;

    /// Fails if `after` is known to lack a right that it needs for these files. It changes nothing.
    fn check_after(&self, _after: &After, _entries: &[Entry]) -> anyhow::Result<()> {
        Ok(())
    }

    fn watch(self: Arc<Self>, _hint: Box<dyn Fn(Hint) + Send + Sync>) -> Option<Box<dyn Watch>> {
        None
    }
}

impl dyn Source + '_ {
    /// The first `most` files that are to be read.
    pub fn wanted_files(&self, most: usize) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        let mut errors = self.list(ListingExtent::Everything, &mut |entry| {
            entries.extend(entry.admission.is_wanted().then_some(entry));
            entries.len() < most
        });
        errors.retain(|error| entries.len() < most || error.kind() != io::ErrorKind::Interrupted);
        errors.into_iter().next().map_or(Ok(entries), Err)
    }
}

/// An object up to this size is fetched whole, in one request.
pub const SMALL_FILE_BYTES: u64 = 4 << 20;
/// Bounds what is held of such objects, however many lanes read them.
pub const SMALL_FILES_BUDGET: u64 = 64 << 20;

/// A path's folder, with its last slash, and its name.
pub fn split_path(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

/// The name for a file whose own is taken. It keeps the extensions.
pub fn with_id(path: &str, id: FileId) -> String {
    let (folder, name) = split_path(path);
    let (stem, extensions) = name.split_at(rotation::stem(name).len());
    format!("{folder}{stem}_{id}{extensions}")
}

/// One number for several facts about a file. It is stored, so it must never change.
pub fn digest(facts: &[u64]) -> u64 {
    crc_fast::crc64_nvme(&facts.iter().flat_map(|fact| fact.to_le_bytes()).collect::<Vec<u8>>())
}

#[cfg(test)]
mod tests {
    #[test]
    fn stored_digests_stay_the_same() {
        assert_eq!(super::digest(&[1, 2]), 1161294699654071299);
    }
}
