//! The questions about content that identification needs answered.

use std::sync::Arc;

use super::JobContext;
use crate::format::Compression;
use crate::reader::{self, CompareDepth, Comparison, ReadError, Snapshot};
use crate::record::{Bookmark, FileId};
use crate::source::{Entry, SourceFile, Writers};

/// A view of a source that opens files to compare them.
pub struct ContentProbe<'a>(pub &'a JobContext);

/// The relation of a file to one that it may be a copy of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CopyMatch {
    /// It is the first so many bytes of the other.
    Copy(u64),
    /// So far, but it is still being written.
    CopyInProgress,
    Other,
}

type Probed<T> = Result<T, ReadError>;

impl ContentProbe<'_> {
    fn open(&self, entry: &Entry) -> Probed<Snapshot> {
        self.snapshot(self.0.source.open(entry)?, entry)
    }

    fn snapshot(&self, file: Arc<dyn SourceFile>, entry: &Entry) -> Probed<Snapshot> {
        let size = file.meta()?.size;
        Ok(self.0.snapshot(file, size, &entry.path))
    }

    pub fn head(&self, entry: &Entry) -> Probed<Vec<u8>> {
        reader::head(&self.open(entry)?)
    }

    pub fn compare(
        &self,
        entry: &Entry,
        read: &Bookmark,
        depth: CompareDepth,
    ) -> Probed<Comparison> {
        reader::compare(&self.open(entry)?, read, depth)
    }

    pub fn continues(&self, entry: &Entry, read: &Bookmark) -> Probed<bool> {
        Ok(self.compare(entry, read, CompareDepth::Full)?.continues())
    }

    pub fn writers(&self, entry: &Entry) -> Probed<Writers> {
        Ok(self.0.source.open(entry)?.writers())
    }

    /// Whether a step of `after` that failed or was cut short may have left a file under its
    /// hidden name.
    pub fn is_set_aside(&self, path: &str, id: FileId) -> bool {
        !matches!(self.0.source.aside(path, id), Ok(None))
    }

    pub fn match_copy(&self, copy: &Entry, original: &Entry) -> Probed<CopyMatch> {
        let head = self.head(copy)?;
        if !self.head(original)?.starts_with(&head) {
            return Ok(CopyMatch::Other);
        }
        // An archive's first byte is not yet known for one, and has no content.
        let is_archive_begun =
            head.is_empty() && (1..Compression::MAGIC_BYTES as u64).contains(&copy.meta.size);
        if is_archive_begun || self.writers(copy)? == Writers::Some {
            return Ok(CopyMatch::CopyInProgress);
        }
        let whole = match reader::cover(&self.open(copy)?) {
            Err(ReadError::CutShort(_)) => return Ok(CopyMatch::CopyInProgress),
            Err(ReadError::Unreadable(_)) => return Ok(CopyMatch::Other),
            other => other?,
        };
        let is_copy = self.continues(original, &whole)?;
        Ok(if is_copy { CopyMatch::Copy(whole.fingerprint.length) } else { CopyMatch::Other })
    }

    pub fn begins_with(&self, entry: &Entry, other: &Arc<dyn SourceFile>) -> Probed<bool> {
        match reader::cover(&self.snapshot(other.clone(), entry)?) {
            Err(ReadError::CutShort(_) | ReadError::Unreadable(_)) => Ok(false),
            whole => self.continues(entry, &whole?),
        }
    }
}
