//! What a listing says about one file.

use std::sync::Arc;

use jiff::Timestamp;

use super::Admission;

/// A regular file or an object.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub path: Arc<str>,
    /// Stays with a file when it is renamed. Zero where there is no such thing.
    pub inode: u64,
    pub meta: FileMeta,
    pub admission: Admission,
    pub capabilities: Capabilities,
}

/// A file's size, version and times at one moment.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct FileMeta {
    pub size: u64,
    /// Differs whenever the file may have changed.
    pub version: u64,
    pub modified: Timestamp,
    /// When it last changed in any way, by this machine's clock.
    pub changed: Timestamp,
}

/// What a source can guarantee about an entry. It can differ from one entry to the next: a folder
/// can hold a network mount, and a container can hold append blobs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Capabilities {
    pub inodes: Inodes,
    /// `SourceFile::writers` can tell whether a process has the file open for writing.
    pub sees_writers: bool,
    /// The file became visible only when all of it was written, and it cannot grow.
    pub appears_whole: bool,
    /// `FileMeta::changed` is not earlier than the moment when this version became visible.
    pub has_exact_time: bool,
    /// Nothing may be read before the file has settled. Until then it may have gaps, or a temporary
    /// name that no inode ties to its final one. Its time has whole seconds.
    pub must_settle: bool,
}

/// How much an entry's `inode` says about which file it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Inodes {
    /// There are none. A renamed file is a new file, and its version identifies its content.
    None,
    /// A new file can get the inode of a deleted one.
    Reused,
    Unique,
}

impl Capabilities {
    /// An ordinary object in a bucket.
    pub const OBJECT: Self = Self {
        inodes: Inodes::None,
        sees_writers: false,
        appears_whole: true,
        has_exact_time: true,
        must_settle: false,
    };

    /// A file on a server that shows uploads while they are in progress.
    pub const UPLOAD: Self = Self { appears_whole: false, must_settle: true, ..Self::OBJECT };

    pub fn file(inodes: Inodes, sees_writers: bool) -> Self {
        Self {
            inodes,
            sees_writers,
            appears_whole: false,
            has_exact_time: true,
            must_settle: false,
        }
    }
}

/// One number for several properties of a file. It is stored, so it must never change.
pub fn digest(numbers: &[u64]) -> u64 {
    let bytes = Vec::from_iter(numbers.iter().flat_map(|number| number.to_le_bytes()));
    crc_fast::crc64_nvme(&bytes)
}

#[cfg(test)]
mod tests {
    #[test]
    fn stored_digests_stay_the_same() {
        assert_eq!(super::digest(&[1, 2]), 1161294699654071299);
    }
}
