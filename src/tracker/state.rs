//! The tracker's state, and the small changes that all of its steps make.

use std::sync::Arc;

use jiff::Timestamp;

use super::files::{
    Attachment, FinishedObjects, Listing, ReadState, Track, Tracks, UntrackedFiles,
};
use super::queues::{Inspections, Priority, ReadQueue, Searches, StrictOrder, Timers, Wake};
use super::{TrackerSettings, Update};
use crate::progress::Position;
use crate::record::FileId;
use crate::source::Entry;
use crate::source::rotation::ancestry;

/// Something that the tracker needs done. Actions must be done in order.
#[derive(Debug)]
pub enum Action {
    Store(Box<Update>),
    Forget(FileId),
    /// These bytes were there, and went unread.
    Lost(Arc<str>, u64),
    /// Records of this file were sent after those of a file that comes later in `file_order`.
    Late(Arc<str>),
    /// Something failed, and will be tried again.
    Error(Arc<str>, String),
    /// The source is to be listed a second time, which the run would not do by itself.
    ListAgain,
    /// The pipeline cannot go on.
    Halt(String),
}

/// All that the tracker knows. The functions in `steps` change it.
#[derive(Default)]
pub struct TrackerState {
    pub settings: TrackerSettings,
    pub tracks: Tracks,
    pub finished_objects: FinishedObjects,
    pub untracked: UntrackedFiles,
    pub listing: Listing,
    pub inspections: Inspections,
    pub searches: Searches,
    pub queue: ReadQueue,
    pub strict_order: StrictOrder,
    pub timers: Timers,
    /// Rewound files that may be under their hidden name.
    pub rewound: Vec<Position>,
    pub running_jobs: usize,
    /// Under `is_new_pipeline`: until when other files wait for the first, once that has begun.
    pub first_read_until: Option<Timestamp>,
    /// How many reads and removals have begun.
    pub started_jobs: u64,
    pub actions: Vec<Action>,
    pub now: Timestamp,
    pub random: fastrand::Rng,
    pub next_partition: u32,
}

impl TrackerState {
    /// Has `path` looked at.
    pub fn notice(&mut self, path: Arc<str>) {
        let is_followed =
            |track: &Track| track.read_state().is_some() && track.position.has_records();
        let priority = match self.tracks.attached_at(&path).is_some_and(is_followed) {
            true => Priority::Followed,
            false => Priority::Changed,
        };
        self.inspections.stat(path, priority);
    }

    pub fn release_waiters(&mut self, id: FileId) {
        let (paths, is_changed) = self.inspections.take_waiters(id);
        for path in paths {
            match is_changed {
                true => self.inspections.stat(path, Priority::Changed),
                false => self.notice(path),
            }
        }
    }

    pub fn end_searches(&mut self) {
        for id in self.searches.take_ended(|path| self.inspections.is_in_progress(path)) {
            self.release_waiters(id);
        }
    }

    pub fn is_done_inspecting(&self) -> bool {
        self.inspections.is_idle() && self.searches.is_idle()
    }

    pub fn insert_committed(&mut self, position: Box<Position>, listing: u32) {
        let has_path = position.is_current() && self.tracks.attached_at(&position.path).is_none();
        let attachment = match has_path {
            true => Attachment::Attached { listing },
            false => Attachment::Detached { since: None, absences: 0 },
        };
        self.tracks.insert(Track::new(position, attachment));
    }

    pub fn store(&mut self, id: FileId) {
        let update = Update::in_place(self.tracks[id].position.clone());
        self.actions.push(Action::Store(Box::new(update)));
    }

    pub fn forget(&mut self, id: FileId) {
        self.release_waiters(id);
        self.queue.remove_sorted(id);
        self.strict_order.checks.remove(&id);
        self.timers.cancel(&Wake::Track(id));
        self.tracks.remove(id);
        self.actions.push(Action::Forget(id));
    }

    /// Comes before any other look at the tracks of `path`.
    pub fn unpack_object(&mut self, path: &str) {
        if let Some((position, listing)) = self.finished_objects.take(path) {
            self.insert_committed(Box::new(position), listing);
        }
    }

    pub fn is_up_to_date(&self, track: &Track, entry: &Entry) -> bool {
        let is_unchanged = match track.read_state() {
            Some(ReadState { entry: seen, .. }) => {
                (seen.meta.version, seen.admission) == (entry.meta.version, entry.admission)
            }
            None => {
                let failure = track.position.failure.as_ref();
                track.position.version == entry.meta.version
                    && failure.is_none_or(|failure| {
                        failure.settings == self.settings.revision
                            || failure.is_for_compression_that_is_now_read(&entry.path)
                                && self.has_original_of(&entry.path)
                    })
            }
        };
        is_unchanged && track.inode() == entry.inode && !track.needs_read
    }

    /// Whether the path is named like a rotation of a file that has a position.
    fn has_original_of(&self, path: &str) -> bool {
        let mut originals = ancestry(path).into_iter().flat_map(|names| names.originals);
        originals.any(|original| {
            self.tracks.lineage(&original).any(|track| track.position.has_records())
        })
    }
}
