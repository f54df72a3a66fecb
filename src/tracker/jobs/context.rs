//! What the jobs of a lane share.

use std::io;
use std::sync::{Arc, Mutex};

use foldhash::HashSet;
use jiff::Timestamp;

use crate::monitor::Liveness;
use crate::progress::{HistoryEntry, Position};
use crate::reader::{ReaderContext, Snapshot};
use crate::record::{Bookmark, FileId, Origin, ReadAt};
use crate::source::Source;
use crate::tracker::{TrackerSettings, Update};

/// A function that takes updates in order. It may block, and is false once it takes no more.
pub type Sink<'a> = &'a mut dyn FnMut(Update) -> bool;

/// The source, the reader and the settings that a job works with.
pub struct JobContext {
    pub source: Arc<dyn Source>,
    pub reader_context: ReaderContext,
    pub settings: TrackerSettings,
    pub pipeline: Arc<str>,
    pub node: Arc<str>,
    pub clock: Box<dyn Fn() -> Timestamp + Send + Sync>,
    /// Beats whenever the source answers a `stat`.
    pub liveness: Liveness,
    pub removals: Arc<Removals>,
    pub history: Option<Box<dyn History>>,
}

impl JobContext {
    pub fn snapshot(&self, file: Arc<dyn ReadAt>, size: u64, name: &Arc<str>) -> Snapshot {
        Snapshot::new(file, size, name, &self.reader_context.conversion.unpacking)
    }

    pub(super) fn origin(&self, position: &Position) -> Origin {
        let (pipeline, node) = (self.pipeline.clone(), self.node.clone());
        Origin { pipeline, node, file: position.id, path: position.path.clone() }
    }
}

/// What a pipeline knows of the files that it has loaded, also those without a position.
pub trait History: Send + Sync {
    /// Claims the content up to `end` for this file. Gives the file that has it already, if any.
    fn claim(&self, position: &Position, end: &Bookmark) -> io::Result<Option<HistoryEntry>>;

    /// The last file that was loaded at `path`, and then moved or deleted.
    fn last_removed(&self, path: &str) -> Option<FileId>;

    fn add_removed(&self, position: &Position);
}

/// The files that jobs of this process are moving. A job on a slow disk can outlive its lane's
/// attempt, and would then share its hidden names with the next attempt's job.
#[derive(Default)]
pub struct Removals(Mutex<HashSet<FileId>>);

impl Removals {
    pub fn alone<T>(&self, id: FileId, step: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        struct Guard<'a>(&'a Removals, FileId);
        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                self.0.0.lock().expect("no holder panics").remove(&self.1);
            }
        }
        if !self.0.lock().expect("no holder panics").insert(id) {
            return Err(io::Error::other("an earlier move or deletion is still running"));
        }
        let _guard = Guard(self, id);
        step()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_jobs_never_move_one_file_at_once() {
        let removals = Removals::default();
        let nested = |id| removals.alone(FileId(1), || removals.alone(FileId(id), || Ok(())));
        assert!(nested(1).is_err());
        assert!(nested(2).is_ok());
    }
}
