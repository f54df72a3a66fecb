//! The questions about content that identity needs answered.

use std::io;
use std::sync::Arc;

use crate::format::Compression;
use crate::monitor::Pulse;
use crate::progress::Position;
use crate::reader::{self, Comparison, Depth, ReadError, Snapshot};
use crate::record::{Bookmark, ReadAt};
use crate::source::{Entry, Handle, Source, Writers};

pub struct Probe {
    pub source: Arc<dyn Source>,
    pub pulse: Pulse,
}

struct Pulsing<'a>(&'a dyn Handle, &'a Pulse);

impl ReadAt for Pulsing<'_> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.1.beat();
        self.0.read_at(buffer, offset)
    }

    fn is_mutable(&self) -> bool {
        self.0.is_mutable()
    }
}

/// How a file relates to one that it may be a copy of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Likeness {
    /// It is the first so many bytes of the other.
    Copy(u64),
    /// So far, but it is still being written.
    CopyInProgress,
    Other,
}

impl Probe {
    fn inspect<T>(
        &self,
        entry: &Entry,
        question: impl FnOnce(&Snapshot) -> Result<T, ReadError>,
    ) -> Result<T, ReadError> {
        self.inspect_open(&*self.source.open(entry)?, question)
    }

    fn inspect_open<T>(
        &self,
        handle: &dyn Handle,
        question: impl FnOnce(&Snapshot) -> Result<T, ReadError>,
    ) -> Result<T, ReadError> {
        question(&Snapshot::new(&Pulsing(handle, &self.pulse), handle.stamp()?.size))
    }

    pub fn compare(
        &self,
        entry: &Entry,
        position: &Position,
        depth: Depth,
    ) -> Result<Comparison, ReadError> {
        self.inspect(entry, |snapshot| reader::compare(snapshot, &position.bookmark, depth))
    }

    pub fn writers(&self, entry: &Entry) -> Result<Writers, ReadError> {
        Ok(self.source.open(entry)?.writers())
    }

    pub fn likeness(&self, copy: &Entry, original: &Entry) -> Result<Likeness, ReadError> {
        let head = self.inspect(copy, reader::head)?;
        if !self.inspect(original, reader::head)?.starts_with(&head) {
            return Ok(Likeness::Other);
        }
        // An archive's first byte is not yet known for one, and has no content.
        let is_archive_begun =
            head.is_empty() && (1..Compression::MAGIC_BYTES as u64).contains(&copy.stamp.size);
        if is_archive_begun || self.writers(copy)? == Writers::Some {
            return Ok(Likeness::CopyInProgress);
        }
        let whole = match self.inspect(copy, reader::cover) {
            Err(ReadError::CutShort(_)) => return Ok(Likeness::CopyInProgress),
            Err(ReadError::Unreadable(_)) => return Ok(Likeness::Other),
            other => other?,
        };
        let is_copy = self.continues(original, &whole)?;
        Ok(if is_copy { Likeness::Copy(whole.fingerprint.length) } else { Likeness::Other })
    }

    pub fn begins_with(&self, entry: &Entry, other: &dyn Handle) -> Result<bool, ReadError> {
        match self.inspect_open(other, reader::cover) {
            Err(ReadError::CutShort(_) | ReadError::Unreadable(_)) => Ok(false),
            whole => self.continues(entry, &whole?),
        }
    }

    pub fn continues(&self, entry: &Entry, read: &Bookmark) -> Result<bool, ReadError> {
        let comparison =
            self.inspect(entry, |snapshot| reader::compare(snapshot, read, Depth::Full))?;
        Ok(comparison.continues())
    }
}
