//! What a server tells about a file.

use std::io;

use jiff::Timestamp;
use russh_sftp::protocol::{FileAttributes, FileType};

use crate::source::{Admission, Capabilities, Entry, FileMeta, digest};

/// The kind, the size and the time of a file, a folder or a link.
#[derive(Debug, Clone, Copy)]
pub struct Attributes {
    pub kind: FileType,
    pub size: u64,
    /// In whole seconds, by the server's clock or by that of a client which has set it.
    pub modified: Timestamp,
    pub permissions: u32,
}

impl Attributes {
    /// Nothing if the server has left out what is needed to follow a file.
    pub fn of(attributes: &FileAttributes) -> Option<Self> {
        let (kind, permissions) = (attributes.file_type(), attributes.permissions?);
        let (size, seconds) = match kind {
            FileType::File => (attributes.size?, attributes.mtime?),
            _ => (0, 0),
        };
        let modified = Timestamp::from_second(seconds.into()).ok()?;
        Some(Self { kind, size, modified, permissions })
    }

    pub fn required(attributes: &FileAttributes) -> io::Result<Self> {
        let reason = "the server does not tell a file's type, size and modification time";
        Self::of(attributes).ok_or_else(|| io::Error::other(reason))
    }

    /// A rename keeps it.
    pub fn version(&self) -> u64 {
        digest(&[self.size, self.modified.as_second() as u64])
    }

    pub fn is_file_of(&self, version: u64) -> bool {
        self.kind.is_file() && self.version() == version
    }

    /// The file's own time says nothing about how long it has rested, so `seen` stands for it.
    pub fn entry(&self, path: &str, admission: Admission, seen: Timestamp) -> Entry {
        let Self { size, modified, .. } = *self;
        let meta = FileMeta { size, version: self.version(), modified, changed: seen };
        Entry { path: path.into(), inode: 0, meta, admission, capabilities: Capabilities::UPLOAD }
    }
}
