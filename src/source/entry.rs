//! What a listing says about one file.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Admission, Capabilities};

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
