//! File identity, states and fairness.
//!
//! The tracker takes events and the time, and gives jobs to run and changes to store. It has no
//! thread and no clock, and sees files only through `Source`, so that a simulation can drive it.
//!
//! One rule decides identity: a position continues in one file that begins with all the bytes read.

mod adoption;
mod census;
mod identity;
mod job;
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

pub use job::{Event, Job, Report, Sink, Site, Update};
pub use schedule::Pace;

use self::job::Outcome;
use self::probe::Probe;
use self::schedule::{Schedule, Wake};
use self::shelf::Shelf;
use self::tracks::{Activity, Tracks};
use crate::monitor::Pulse;
use crate::progress::Position;
use crate::record::FileId;
use crate::source::rotation::ancestry;
use crate::source::{Admission, After, Entry, Source};

/// How long the position of a file that is gone is kept.
const RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);
/// A listing can miss a file that is being renamed, so one is not enough.
const LISTINGS_UNTIL_GONE: u8 = 2;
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

    pub fn listed(&mut self, entry: Entry) {
        (self.has_seen_files, self.last_listed) = (true, Some(entry.path.clone()));
        self.unconfirmed.remove(&entry.path);
        if self.shelf.confirm(&entry, self.listing) {
            return;
        }
        if let Some(id) = self.tracks.attached_at(&entry.path) {
            self.tracks[id].listed = self.listing;
            if self.is_up_to_date(id, &entry) {
                return self.consider_shelving(id);
            }
        }
        if self.source.is_immutable() && !self.removed.remove(&entry.path) {
            self.reconcile(&entry.path.clone(), Some(entry));
        } else {
            // A listing is old news by the time it gets here.
            self.pending.push(entry.path);
        }
        self.look_at_pending();
    }

    /// Ends a listing of everything. Only a complete one shows that a file is gone.
    pub fn listing_ended(&mut self, is_complete: bool) {
        if is_complete {
            self.look_for_unlisted();
            self.search_for_orphans();
            if !self.has_blind_spots && self.is_source_there() {
                self.note_absences();
            }
            self.skipping = Skipping::Nothing;
        } else if self.skipping == Skipping::AllListed {
            self.skipping = Skipping::Before(self.now);
        }
        (self.listing, self.last_listed, self.has_blind_spots) = (self.listing + 1, None, false);
        self.removed.clear();
    }

    fn look_for_unlisted(&mut self) {
        self.unshelve_absent();
        let unlisted =
            self.tracks.iter().filter(|track| track.is_attached && track.listed != self.listing);
        let unlisted = BTreeSet::from_iter(unlisted.map(|track| track.position.path.clone()));
        if self.source.is_immutable() {
            // Objects are never renamed, so the listing can be believed, and no request is needed.
            let gone = unlisted.into_iter().chain(std::mem::take(&mut self.unconfirmed));
            gone.for_each(|path| self.reconcile(&path, None));
            self.unconfirmed.extend(self.waiting.keys().cloned());
        } else {
            self.pending.extend(unlisted.into_iter().chain(self.waiting.keys().cloned()));
        }
        self.look_at_pending();
    }

    /// A mount point without its file system lists as empty, and a folder can go after its listing.
    fn is_source_there(&self) -> bool {
        let is_there = |path: &Arc<str>| matches!(self.source.stat(path), Ok(Some(_)));
        self.source.is_immutable()
            || self.has_seen_files && self.last_listed.as_ref().is_none_or(is_there)
    }

    /// A file is not absent while another has yet to show whether it is its copy.
    fn note_absences(&mut self) {
        let unclear = self
            .waiting
            .values()
            .filter(|entry| entry.admission != Admission::Unmarked && !self.has_rested(entry));
        let inodes: BTreeSet<_> = unclear.clone().map(|entry| entry.inode).collect();
        let undecided = unclear.map(|entry| &entry.path).chain(self.schedule.followers());
        let ancestries: Vec<_> =
            undecided.filter_map(|path| Some((path.clone(), ancestry(path)?))).collect();
        let awaited: BTreeSet<_> = ancestries
            .iter()
            .flat_map(|(path, ancestry)| ancestry.paths().chain([&**path]))
            .collect();
        for id in self.tracks.orphan_ids() {
            let position @ Position { path, inode, .. } = &*self.tracks[id].position;
            let is_judged_anew = self.waiting.get(path).is_some_and(|entry| entry.inode == *inode)
                && !position.has_records();
            if !is_judged_anew
                && !awaited.contains(&**path)
                && (*inode == 0 || !inodes.contains(inode))
            {
                self.note_absence(id);
            }
        }
    }

    fn note_absence(&mut self, id: FileId) {
        let track = &mut self.tracks[id];
        match track.position.gone {
            _ if track.activity != Activity::Idle
                || track.has_handle()
                || track.position.leaving => {}
            Some(gone) if self.now >= gone + RETENTION => self.forget(id),
            Some(_) => {}

            None if track.absences + 1 < LISTINGS_UNTIL_GONE => track.absences += 1,
            None => {
                let lost = track.unread();
                self.actions
                    .extend((lost > 0).then(|| Action::Lost(track.position.path.clone(), lost)));
                (track.position.gone, track.live) = (Some(self.now), None);
                self.store(id);
            }
        }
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
