//! What every kind of source implements.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::{After, Entry, ErrorCause, FileMeta};
use crate::record::{FileId, ReadAt};

/// Whether any process has a file open for writing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Writers {
    None,
    Some,
    Unknown,
}

/// An open file. It stays the same file when its name is taken away.
pub trait SourceFile: ReadAt {
    fn meta(&self) -> io::Result<FileMeta>;
    fn writers(&self) -> Writers;
}

/// How much of a source a listing covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ListingExtent {
    Everything,
    /// What can be found cheaply between two full listings.
    Recent,
}

/// A sign that something may have changed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Hint {
    Path(Arc<str>),
    Everything,
}

/// A subscription to file events. It sends hints for as long as it lives.
pub trait Watch: Send {
    /// Catches up with folders that came or went.
    fn renew(&mut self);

    /// Whether every change is being reported, as far as the last listing can tell.
    fn is_reliable(&self) -> bool;

    /// While the watch is reliable, a listing is only a safeguard. This is the pause after one that
    /// took as long as `listing`.
    fn pause_after(&self, listing: Duration) -> Duration {
        const PAUSE_FACTOR: u32 = 150;
        const MAX_PAUSE: Duration = Duration::from_secs(300);
        (listing * PAUSE_FACTOR).min(MAX_PAUSE)
    }
}

/// A file that is to be put back, in a source of the same kind.
#[derive(Clone, Copy)]
pub struct Original<'a> {
    pub source: &'a dyn Source,
    pub entry: &'a Entry,
}

/// A place that holds files, such as a directory, a bucket or an SFTP server.
pub trait Source: Send + Sync {
    /// The folder that relative paths start from. It ends with a slash.
    fn root(&self) -> &str;

    /// Whether other machines are likely to see the same files.
    fn is_shared(&self) -> bool;

    /// Whether each call is a request to a service. Many jobs can then wait side by side, an empty
    /// listing is never an unmounted disk, and `ListingExtent::Recent` is cheaper than a full
    /// listing.
    fn is_service(&self) -> bool {
        false
    }

    /// Whether a file keeps its modification time when it is moved, or fetched back.
    fn keeps_times(&self) -> bool {
        true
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

    /// How many calls of `stat` are worth making side by side.
    fn parallel_stats(&self) -> usize {
        1
    }

    /// What to look at when a notification says that `path` is new. That may be a marker, or lie
    /// outside the source.
    fn hints_for(&self, _path: &str) -> Vec<Hint> {
        Vec::new()
    }

    /// Fails with `ErrorCause::Gone` if another file has taken the path.
    fn open(&self, entry: &Entry) -> io::Result<Arc<dyn SourceFile>>;

    /// Takes a file and its marker out of writers' way, where that is possible.
    fn set_aside(&self, path: &str, id: FileId) -> io::Result<()>;

    /// The file that was set aside.
    fn aside(&self, path: &str, id: FileId) -> io::Result<Option<Entry>>;

    /// Deletes or moves what was set aside, or with `Keep` puts it back. It can be repeated.
    /// Where `set_aside` does nothing, only `version` is touched.
    fn dispose(&self, path: &str, id: FileId, version: u64, after: &After) -> io::Result<()>;

    /// Like `dispose`, but it moves the file to `folder` and writes `report` beside it.
    fn reject(
        &self,
        path: &str,
        id: FileId,
        version: u64,
        folder: &str,
        report: &[u8],
    ) -> io::Result<()>;

    /// Makes `original`, or else an empty file, appear whole at `path`. It fails with
    /// `AlreadyExists` rather than overwrite. The original may be left where it is.
    fn restore(&self, _path: &str, _id: FileId, _original: Option<Original>) -> io::Result<()> {
        Err(ErrorCause::Unsupported.error("this kind of source cannot take a file back"))
    }

    /// Fails if a permission is known to be missing that moving or deleting these files needs. It
    /// changes nothing.
    fn check_removal(&self, _entries: &[Entry]) -> anyhow::Result<()> {
        Ok(())
    }

    fn watch(self: Arc<Self>, _hint: Box<dyn Fn(Hint) + Send + Sync>) -> Option<Box<dyn Watch>> {
        None
    }
}

impl dyn Source + '_ {
    /// The first `limit` files that are to be read.
    pub fn wanted_files(&self, limit: usize) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        let mut errors = self.list(ListingExtent::Everything, &mut |entry| {
            entries.extend(entry.admission.is_wanted().then_some(entry));
            entries.len() < limit
        });
        errors
            .retain(|error| entries.len() < limit || ErrorCause::of(error) != ErrorCause::Stopped);
        errors.into_iter().next().map_or(Ok(entries), Err)
    }
}
