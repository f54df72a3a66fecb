//! File identity, states and order.
//!
//! The tracker takes events and the time, and gives jobs to run and changes to store. It has no
//! thread, no clock and no I/O: only `jobs` touch the source. So a slow comparison delays no other
//! file, and a simulation can drive it.
//!
//! Two questions each have one answer: `completeness` says whether a file is complete, and
//! `jobs::identify` whether it has been seen before. `docs/guarantees.md` has the diagram of states.

mod checkpoint;
mod completeness;
mod dispatch;
mod finished_objects;
mod inspections;
mod jobs;
mod listing;
mod order;
mod read_queue;
mod reconcile;
mod relatives;
mod reports;
mod searches;
mod settings;
#[cfg(test)]
mod simulation;
mod stats;
mod strict_order;
mod timers;
mod track;
mod tracks;
mod turn;
mod untracked;

use std::sync::Arc;

use jiff::Timestamp;

pub use self::checkpoint::{Checkpoints, Discontinuity};
pub use self::completeness::usual_settle;
pub use self::inspections::MAX_INSPECT_JOBS;
pub use self::jobs::{FileEvent, Job, JobContext, JobKind, JobReport, Removals, Update};
pub use self::order::FileOrder;
pub use self::settings::{RunPolicy, TrackerSettings};

use self::finished_objects::FinishedObjects;
use self::inspections::{Inspections, Priority};
use self::listing::Listing;
use self::read_queue::ReadQueue;
use self::searches::Searches;
use self::strict_order::StrictOrder;
use self::timers::{Timers, Wake};
use self::track::{Attachment, Committed, Track};
use self::tracks::Tracks;
use self::untracked::{Untracked, UntrackedFiles};
use crate::progress::{FileState, Position};
use crate::record::FileId;

/// Which files `start = "end"` passes over, if they have no position.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Skipping {
    Nothing,
    /// Those of the first listing.
    AllListed,
    /// After an interrupted first run: those that have not changed since it began.
    Before(Timestamp),
}

/// What the tracker needs done, in this order.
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

pub struct Tracker {
    settings: TrackerSettings,
    tracks: Tracks,
    finished_objects: FinishedObjects,
    untracked: UntrackedFiles,
    listing: Listing,
    inspections: Inspections,
    searches: Searches,
    queue: ReadQueue,
    strict_order: StrictOrder,
    timers: Timers,
    /// Rewound files that may be under their hidden name.
    rewound: Vec<Position>,
    running_jobs: usize,
    /// Under `is_new_pipeline`: until when other files wait for the first, once that has begun.
    first_read_until: Option<Timestamp>,
    /// How many reads and removals have begun.
    started_jobs: u64,
    actions: Vec<Action>,
    now: Timestamp,
    random: fastrand::Rng,
    next_partition: u32,
}

impl Tracker {
    pub fn new(
        settings: TrackerSettings,
        skipping: Skipping,
        now: Timestamp,
        mut random: fastrand::Rng,
    ) -> Self {
        Self {
            tracks: Tracks::default(),
            finished_objects: FinishedObjects::default(),
            untracked: UntrackedFiles::default(),
            listing: Listing::new(skipping, now),
            inspections: Inspections::default(),
            searches: Searches::default(),
            queue: ReadQueue::new(settings.is_strict_order),
            strict_order: StrictOrder::default(),
            timers: Timers::default(),
            rewound: Vec::new(),
            running_jobs: 0,
            first_read_until: None,
            started_jobs: 0,
            actions: Vec::new(),
            now,
            next_partition: random.u32(..settings.partitions),
            random,
            settings,
        }
    }

    /// Takes a position that was committed by an earlier run.
    pub fn restore(&mut self, mut position: Box<Position>) {
        let id = position.id;
        self.unpack_object(&position.path);
        self.strict_order.restore(&self.settings, &position);
        // The first release stored a number that was still to be divided by the topic's count.
        let is_undivided = position.partition >= self.settings.partitions;
        position.partition %= self.settings.partitions;
        let must_store =
            is_undivided && (position.has_inode() || position.state != FileState::Finished);
        self.insert_committed(position, 0);
        if must_store {
            self.store(id);
        }
        // `after` needs a proof that the file is complete, which only a read gives.
        let track = &mut self.tracks[id];
        track.needs_read |=
            track.position.state == FileState::Finished && self.settings.removes(&track.position);
        self.advance(id);
    }

    /// Takes the position of a file that is to be sent again.
    pub fn rewind(&mut self, position: Position) {
        if position.state == FileState::Finished && position.has_inode() {
            self.rewound.push(position);
        } else {
            self.actions.push(Action::Forget(position.id));
        }
    }

    /// Sets the time for the calls that follow.
    pub fn set_time(&mut self, now: Timestamp) {
        self.now = now;
    }

    /// Something may have happened at `path`.
    pub fn notice(&mut self, path: Arc<str>) {
        let is_followed =
            |track: &Track| track.read_state().is_some() && track.position.has_records();
        let priority = match self.tracks.attached_at(&path).is_some_and(is_followed) {
            true => Priority::Followed,
            false => Priority::Changed,
        };
        self.inspections.stat(path, priority);
    }

    /// Does what has come due. Jobs should be asked for after it.
    pub fn tick(&mut self) {
        while let Some(wake) = self.timers.pop_due(self.now) {
            match wake {
                Wake::Path(path) => self.notice(path),
                Wake::Track(id) => self.wake(id),
            }
        }
        self.end_searches();
        self.advance_listing();
    }

    /// When `tick` should be called again, if no event comes first.
    pub fn next_tick(&self) -> Option<Timestamp> {
        let waits = [self.searches.next_start(), self.next_dispatch()];
        let waits = waits.into_iter().flatten().filter(|time| *time > self.now);
        waits.chain(self.timers.next()).min()
    }

    /// A position has been committed.
    pub fn committed(&mut self, position: &Position) {
        if let Some(track) = self.tracks.get_mut(position.id) {
            track.committed = Committed::of(position);
            self.advance(position.id);
        }
    }

    pub fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.actions)
    }

    /// How many files wait for a job.
    pub fn queued(&self) -> usize {
        self.queue.len()
    }

    /// Whether nothing will happen without a new event.
    pub fn is_idle(&self) -> bool {
        self.running_jobs + self.queue.len() + self.rewound.len() == 0
            && self.is_done_inspecting()
            && !self.listing.is_in_progress()
            && self.timers.next().is_none()
    }

    /// Whether some of the files that a listing showed have yet to be looked at.
    pub fn is_finding_files(&self) -> bool {
        self.listing.has_news()
    }

    /// Whether the source has yet to answer a `stat`. One that never does is hung.
    pub fn is_waiting_for_source(&self) -> bool {
        self.inspections.is_stat_running()
    }

    /// Whether `start = "end"` has yet to give a position to some file.
    pub fn is_skipping(&self) -> bool {
        self.listing.is_skipping()
            || self.tracks.iter().any(|track| track.is_attached() && track.skip().is_some())
    }

    fn release_followers(&mut self, id: FileId) {
        self.inspections.take_followers(id).into_iter().for_each(|path| self.notice(path));
    }

    fn end_searches(&mut self) {
        for id in self.searches.take_ended(|path| self.inspections.is_in_progress(path)) {
            self.release_followers(id);
        }
    }

    fn is_done_inspecting(&self) -> bool {
        self.inspections.is_idle() && self.searches.is_idle()
    }

    fn insert_committed(&mut self, position: Box<Position>, listing: u32) {
        let has_path = !position.superseded
            && position.gone.is_none()
            && self.tracks.attached_at(&position.path).is_none();
        let attachment = match has_path {
            true => Attachment::Attached { listing },
            false => Attachment::Detached { since: None, absences: 0 },
        };
        self.tracks.insert(Track::new(position, attachment));
    }

    /// Takes a track that has nothing more to read on to `after`, or out of memory.
    fn advance(&mut self, id: FileId) {
        self.consider_removal(id);
        self.consider_packing(id);
    }

    fn store(&mut self, id: FileId) {
        let update = Update::in_place(self.tracks[id].position.clone());
        self.actions.push(Action::Store(Box::new(update)));
    }

    fn forget(&mut self, id: FileId) {
        self.release_followers(id);
        self.queue.remove_sorted(id);
        self.strict_order.end_check(id);
        self.timers.cancel(&Wake::Track(id));
        self.tracks.remove(id);
        self.actions.push(Action::Forget(id));
    }
}
