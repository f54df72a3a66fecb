//! A local file: its identity, and reading it.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::UNIX_EPOCH;

use jiff::Timestamp;

use super::lease;
use crate::record::ReadAt;
use crate::source::{ErrorCause, FileMeta, SourceFile, Writers, digest};

/// An open file on a local or a network file system.
pub struct LocalFile {
    file: File,
    is_remote: bool,
}

/// The birth time tells a reused inode from its last owner. Device numbers can change at boot,
/// so they are used only where there is no birth time.
pub fn inode(metadata: &Metadata) -> u64 {
    let birth = metadata.created().ok().and_then(|birth| birth.duration_since(UNIX_EPOCH).ok());
    digest(&[metadata.ino(), birth.map_or(metadata.dev(), |birth| birth.as_nanos() as u64)])
}

fn time(seconds: i64, nanoseconds: i64) -> Timestamp {
    Timestamp::new(seconds, nanoseconds as i32).unwrap_or_default()
}

/// When a file last changed or was renamed, by its file system's clock. No program can set it.
pub fn ctime(metadata: &Metadata) -> Timestamp {
    time(metadata.ctime(), metadata.ctime_nsec())
}

pub fn meta(metadata: &Metadata, is_remote: bool) -> FileMeta {
    let (modified, changed) = (time(metadata.mtime(), metadata.mtime_nsec()), ctime(metadata));
    let version =
        digest(&[metadata.len(), modified.as_nanosecond() as u64, changed.as_nanosecond() as u64]);
    // A file server's clock says nothing about how long a file has rested by ours.
    let changed = if is_remote { Timestamp::now() } else { changed.min(Timestamp::now()) };
    FileMeta { size: metadata.len(), version, modified, changed }
}

pub fn replaced() -> io::Error {
    ErrorCause::Gone.error("the file was deleted or replaced")
}

impl LocalFile {
    pub fn new(file: File, expected_inode: u64, is_remote: bool) -> io::Result<Self> {
        let metadata = file.metadata()?;
        if !metadata.is_file() || inode(&metadata) != expected_inode {
            return Err(replaced());
        }
        Ok(Self { file, is_remote })
    }
}

impl ReadAt for LocalFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.file.read_at(buffer, offset)
    }

    fn is_mutable(&self) -> bool {
        true
    }
}

impl SourceFile for LocalFile {
    fn meta(&self) -> io::Result<FileMeta> {
        Ok(meta(&self.file.metadata()?, self.is_remote))
    }

    fn writers(&self) -> Writers {
        if self.is_remote { Writers::Unknown } else { lease::writers(&self.file) }
    }
}
