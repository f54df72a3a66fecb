//! File identity, states and fairness.
//!
//! The tracker takes events and the time, and gives jobs to run and changes to store. It has no
//! thread and no clock, and sees files only through `Source`, so that a simulation can drive it.
//!
//! One rule decides identity: a position continues in one file that begins with all the bytes read.

mod adoption;
mod census;
mod dispatch;
mod identity;
mod job;
mod listing;
mod order;
mod probe;
mod removal;
mod schedule;
mod search;
mod shelf;
#[cfg(test)]
mod simulation;
mod tracks;
mod visit;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

pub use job::{Event, Job, Report, Site, Update};
pub use order::FileOrder;
pub use schedule::Pace;

use self::job::Outcome;
use self::probe::Probe;
use self::schedule::{Schedule, Wake};
use self::shelf::Shelf;
use self::tracks::{Activity, Tracks};
use crate::monitor::Pulse;
use crate::progress::Position;
use crate::record::FileId;
use crate::source::{After, Entry, Source};

/// How long the position of a file that is gone is kept.
const RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);
/// How long a file rests after an I/O error.
const RETRY_DELAY: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Default)]
pub struct Rules {
    /// How long a file without writers must rest to be finished.
    pub settle: Duration,
    /// The same where writers cannot be seen.
    pub blind_settle: Duration,
    /// How long an open quote or a record of several lines is waited for.
    pub patience: Duration,
    /// Nothing is waited for: a file without a writer is settled.
    pub once: bool,
    pub after: After,
    /// A hash of the settings. A failed file is tried again when it changes.
    pub settings: u64,
    /// How many unsettled files are kept open, so that they can be read after a deletion.
    pub most_open: usize,
    /// Every such file holds a clone. Trackers that share descriptors share this.
    pub open_files: Arc<()>,
}

impl Rules {
    fn has_rested(&self, entry: &Entry, duration: Duration, now: Timestamp) -> bool {
        self.once || now >= entry.stamp.changed + duration
    }
}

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
    Store(Box<Position>),
    Forget(FileId),
    /// These bytes were there, and went unread.
    Lost(Arc<str>, u64),
    /// Something will be tried again.
    Trouble(Arc<str>, String),
    /// The pipeline cannot go on.
    Halt(String),
}

pub struct Tracker {
    source: Arc<dyn Source>,
    probe: Probe,
    rules: Rules,
    skipping: Skipping,
    tracks: Tracks,
    shelf: Shelf,
    schedule: Schedule,
    /// Files without a position, which wait for a marker or to show what they are.
    waiting: BTreeMap<Arc<str>, Entry>,
    /// Waiting objects that the current listing has not shown yet.
    unconfirmed: BTreeSet<Arc<str>>,
    /// Objects that `after` has removed, and that the current listing may show all the same.
    removed: BTreeSet<Arc<str>>,
    /// Further names of files that have a position.
    aliases: BTreeMap<Arc<str>, FileId>,
    /// Folders that a file has left, with the paths whose fate depends on where it went.
    unsearched: BTreeMap<String, BTreeSet<Arc<str>>>,
    /// Paths to look at when the current step is done.
    pending: Vec<Arc<str>>,
    actions: Vec<Action>,
    now: Timestamp,
    next_search: Timestamp,
    listing: u32,
    has_seen_files: bool,
    /// Since the last listing, an error has kept a path or a folder from being looked at.
    has_blind_spots: bool,
    /// The last path of the current listing.
    last_listed: Option<Arc<str>>,
    random: fastrand::Rng,
    next_partition: u32,
}

impl Tracker {
    pub fn new(
        source: Arc<dyn Source>,
        rules: Rules,
        skipping: Skipping,
        pulse: Pulse,
        mut random: fastrand::Rng,
    ) -> Self {
        Self {
            probe: Probe { source: source.clone(), pulse },
            source,
            rules,
            skipping,
            tracks: Tracks::default(),
            shelf: Shelf::default(),
            unconfirmed: BTreeSet::new(),
            removed: BTreeSet::new(),
            schedule: Schedule::default(),
            waiting: BTreeMap::new(),
            aliases: BTreeMap::new(),
            unsearched: BTreeMap::new(),
            pending: Vec::new(),
            actions: Vec::new(),
            now: Timestamp::UNIX_EPOCH,
            next_search: Timestamp::UNIX_EPOCH,
            listing: 1,
            has_seen_files: false,
            has_blind_spots: false,
            last_listed: None,
            next_partition: random.u32(..1 << 20),
            random,
        }
    }

    /// Takes a position that was committed by an earlier run.
    pub fn restore(&mut self, position: Box<Position>) {
        let id = position.id;
        self.unshelve(&position.path);
        self.tracks.restore(position);
        self.consider_removal(id);
        self.consider_shelving(id);
    }

    /// Sets the time for the calls that follow.
    pub fn set_time(&mut self, now: Timestamp) {
        self.now = now;
    }

    /// Something may have happened at `path`.
    pub fn notice(&mut self, path: Arc<str>) {
        self.pending.push(path);
        self.look_at_pending();
    }

    /// Does what has come due, and says when to call again.
    pub fn tick(&mut self) -> Option<Timestamp> {
        while let Some(wake) = self.schedule.pop_due(self.now) {
            match wake {
                Wake::Path(path) => self.pending.push(path),
                Wake::Track(id) => self.wake(id),
            }
        }
        self.look_at_pending();
        while !self.unsearched.is_empty() && (self.now >= self.next_search || self.rules.once) {
            self.search_folders();
        }
        self.schedule
            .next_wake()
            .into_iter()
            .chain((!self.unsearched.is_empty()).then_some(self.next_search))
            .min()
    }

    pub fn finish(&mut self, Report { position, live, outcome }: Report) {
        let id = position.id;
        let followers = self.end_job(position, live, &outcome);
        match outcome {
            Outcome::Read { come_back } => self.plan_next_visit(id, come_back),
            Outcome::Shorter { come_back } => {
                self.search_once_for(id);
                self.plan_next_visit(id, Some(come_back));
            }
            Outcome::Differs => self.supersede(id),
            Outcome::Moved => self.tracks[id].needs_visit = true,
            Outcome::SetAside => {}
            Outcome::Removed => self.removed(id),
            Outcome::Trouble(reason) => {
                self.actions.push(Action::Trouble(self.tracks[id].position.path.clone(), reason));
                self.retry_later(id);
            }
            Outcome::Halted(reason) => self.actions.push(Action::Halt(reason)),
        }
        // Followers come first: a file that is written without pause is busy again at once.
        self.pending.extend(followers);
        self.look_at_pending();
        self.consider_removal(id);
        self.consider_shelving(id);
    }

    /// A position has been committed.
    pub fn committed(&mut self, position: &Position) {
        let Some(track) = self.tracks.get_mut(position.id) else { return };
        if track.activity == Activity::Visiting {
            // The job has the true position. This one is only for show.
            (track.position.bookmark, track.position.compressed) =
                (position.bookmark, position.compressed);
        }
        track.committed = position.ending();
        self.consider_removal(position.id);
        self.consider_shelving(position.id);
    }

    pub fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.actions)
    }

    /// How many jobs have yet to start.
    pub fn queued(&self) -> usize {
        self.schedule.queued()
    }

    /// Whether no job is queued or running. Timers do not count.
    pub fn is_idle(&self) -> bool {
        self.schedule.is_idle() && self.unsearched.is_empty()
    }

    /// Whether `start = "end"` has yet to give a position to some file.
    pub fn is_skipping(&self) -> bool {
        self.skipping != Skipping::Nothing
            || self.tracks.iter().any(|track| track.is_attached && track.is_to_be_skipped())
    }

    fn look_at_pending(&mut self) {
        while let Some(path) = self.pending.pop() {
            match self.source.stat(&path) {
                Ok(entry) => self.reconcile(&path, entry),
                Err(error) => self.cannot_see(path, &error),
            }
        }
    }

    fn cannot_see(&mut self, path: Arc<str>, error: &std::io::Error) {
        self.has_blind_spots = true;
        self.actions.push(Action::Trouble(path, error.to_string()));
    }

    fn store(&mut self, id: FileId) {
        self.actions.push(Action::Store(self.tracks[id].position.clone()));
    }

    fn forget(&mut self, id: FileId) {
        self.tracks.remove(id);
        self.actions.push(Action::Forget(id));
    }
}
