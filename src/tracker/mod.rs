//! File identity, states and order.
//!
//! The tracker takes events and the time, and gives jobs to run and changes to store. It has no
//! thread, no clock and no I/O: only `jobs` touch the source. So a slow comparison delays no other
//! file, and a simulation can drive it.
//!
//! Two questions each have one answer: `completeness` says whether a file is complete, and
//! `jobs::identify` whether it has been seen before. `docs/architecture.md` has the diagram of
//! states.

mod acceptance;
mod age_limit;
mod completeness;
mod files;
mod jobs;
mod order;
mod queues;
mod settings;
#[cfg(test)]
mod simulation;
mod state;
mod stats;
mod steps;
mod update;

use std::sync::Arc;

use jiff::Timestamp;

pub use self::acceptance::{Acceptance, Approvals, BadLimit};
pub use self::age_limit::AgeLimit;
pub use self::completeness::usual_settle;
use self::files::{CommittedPart, Listing};
pub use self::jobs::{History, Job, JobContext, JobKind, JobReport, Removals, check_file};
pub use self::order::{FileOrder, SortKey};
pub use self::queues::MAX_INSPECT_JOBS;
use self::queues::{ReadQueue, Wake};
pub use self::settings::{RunPolicy, Skipping, TrackerSettings};
pub use self::state::Action;
use self::state::TrackerState;
use self::steps::{dispatch, listing, reports, schedule};
pub use self::update::{Checkpoints, Discontinuity, FileEvent, Update};
use crate::monitor::FileStats;
use crate::progress::{FileState, Position};
use crate::source::{Entry, ListingExtent};

/// The state machine for the files of one lane.
pub struct Tracker(TrackerState);

impl Tracker {
    pub fn new(
        settings: TrackerSettings,
        skipping: Skipping,
        now: Timestamp,
        mut random: fastrand::Rng,
    ) -> Self {
        let next_partition = random.u32(..settings.partitions);
        let listing = Listing::new(skipping, now);
        let queue = ReadQueue::new(settings.is_strict_order);
        Self(TrackerState {
            settings,
            listing,
            queue,
            now,
            random,
            next_partition,
            ..Default::default()
        })
    }

    /// Takes a position that was committed by an earlier run.
    pub fn restore(&mut self, mut position: Box<Position>) {
        let (tracker, id) = (&mut self.0, position.id);
        tracker.unpack_object(&position.path);
        tracker.strict_order.restore(&tracker.settings, &position);
        // Release 0.1.0 stored a number that was still to be divided by the topic's count.
        let is_undivided = position.partition >= tracker.settings.partitions;
        position.partition %= tracker.settings.partitions;
        let must_store =
            is_undivided && (position.has_inode() || position.state != FileState::Finished);
        tracker.insert_committed(position, 0);
        if must_store {
            tracker.store(id);
        }
        // `after` needs a proof that the file is complete, which only a read gives.
        let track = &mut tracker.tracks[id];
        track.needs_read |= tracker.settings.removes(&track.position);
        track.needs_read |= !tracker.settings.approvals.candidates(&track.position).is_empty();
        schedule::advance(tracker, id);
    }

    /// Takes the position of a file that is to be sent again.
    pub fn rewind(&mut self, position: Position) {
        // Without an inode, a file gets its hidden name only after `leaving` is committed.
        if position.state.has_ended() && (position.has_inode() || position.leaving) {
            self.0.rewound.push(position);
        } else {
            self.0.actions.push(Action::Forget(position.id));
        }
    }

    /// Sets the time for the calls that follow.
    pub fn set_time(&mut self, now: Timestamp) {
        self.0.now = now;
    }

    /// Takes a hint that something may have happened at `path`.
    pub fn notice(&mut self, path: Arc<str>) {
        self.0.notice(path);
    }

    pub fn listed(&mut self, entry: Entry) {
        listing::listed(&mut self.0, entry);
    }

    pub fn listing_ended(&mut self, extent: ListingExtent, is_complete: bool) {
        listing::listing_ended(&mut self.0, extent, is_complete);
    }

    /// Does what has come due. Jobs should be asked for after it.
    pub fn tick(&mut self) {
        while let Some(wake) = self.0.timers.pop_due(self.0.now) {
            match wake {
                Wake::Path(path) => self.notice(path),
                Wake::Track(id) => schedule::wake(&mut self.0, id),
            }
        }
        self.0.end_searches();
        listing::advance_listing(&mut self.0);
    }

    /// When `tick` should be called again, if no event comes first.
    pub fn next_tick(&self) -> Option<Timestamp> {
        let waits = [self.0.searches.next_start(), dispatch::next_dispatch(&self.0)];
        let waits = waits.into_iter().flatten().filter(|time| *time > self.0.now);
        waits.chain(self.0.timers.next()).min()
    }

    /// Gives a job of a kind that `has_room`. The tracker itself limits inspections.
    pub fn next_job(&mut self, has_room: impl Fn(JobKind) -> bool) -> Option<Job> {
        dispatch::next_job(&mut self.0, has_room)
    }

    pub fn finish(&mut self, report: JobReport) {
        reports::finish(&mut self.0, report);
    }

    /// Takes a position that has been committed.
    pub fn committed(&mut self, position: &Position) {
        if let Some(track) = self.0.tracks.get_mut(position.id) {
            track.committed = CommittedPart::of(position);
            schedule::advance(&mut self.0, position.id);
        }
    }

    pub fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.0.actions)
    }

    pub fn file_stats(&self) -> FileStats {
        stats::file_stats(&self.0)
    }

    /// The files that are not complete, with the reason for each.
    pub fn unfinished(&self) -> Vec<(Arc<str>, &'static str)> {
        stats::unfinished(&self.0)
    }

    /// How many files wait for a job.
    pub fn queued(&self) -> usize {
        self.0.queue.len()
    }

    /// Whether nothing will happen without a new event.
    pub fn is_idle(&self) -> bool {
        self.0.running_jobs + self.queued() + self.0.rewound.len() == 0
            && self.0.is_done_inspecting()
            && !self.0.listing.is_in_progress()
            && self.0.timers.next().is_none()
    }

    /// Whether some of the files that a listing showed have yet to be looked at.
    pub fn is_finding_files(&self) -> bool {
        self.0.listing.has_unsorted_files()
    }

    /// Whether the source has yet to answer a `stat`. One that never does is hung.
    pub fn is_waiting_for_source(&self) -> bool {
        self.0.inspections.is_stat_running()
    }

    /// Tells `start = "end"` that all files are yet to come. The source may be misspelt, so this
    /// holds only for this run.
    pub fn suspend_skipping(&mut self) {
        if self.0.listing.skipping != Skipping::Nothing {
            self.0.listing.skipping = Skipping::Before(Timestamp::MIN);
        }
    }

    /// Ends `start = "end"` although no listing was complete.
    pub fn end_skipping(&mut self) {
        self.0.listing.skipping = Skipping::Nothing;
    }

    /// Whether `start = "end"` has yet to give a position to some file.
    pub fn is_skipping(&self) -> bool {
        self.0.listing.skipping != Skipping::Nothing
            || self.0.tracks.iter().any(|track| track.is_attached() && track.skip().is_some())
    }
}
