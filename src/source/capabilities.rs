//! What a source can vouch for. It can differ from one entry to the next: a folder can hold a
//! network mount, and a container can hold append blobs.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Capabilities {
    pub inodes: Inodes,
    /// `SourceFile::writers` can tell whether a process has the file open for writing.
    pub sees_writers: bool,
    /// The file became visible only when all of it was written, and it cannot grow.
    pub appears_whole: bool,
    /// `FileMeta::changed` is not earlier than the moment when this version became visible.
    pub has_exact_time: bool,
}

/// How much an entry's `inode` says about which file it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Inodes {
    /// There are none. A file is never renamed, and its version vouches for its content.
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
    };

    pub fn file(inodes: Inodes, sees_writers: bool) -> Self {
        Self { inodes, sees_writers, appears_whole: false, has_exact_time: true }
    }
}
