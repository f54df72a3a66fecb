//! When a track needs a job, and which job goes next.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::Tracker;
use super::jobs::{Job, JobKind, StatRequest, Task, with_first_sighting};
use super::order::FileOrder;
use super::read_queue::{Round, SortedRead, kind_for};
use super::timers::Wake;
use super::track::{Attachment, Phase, ReadState, Step, Track};
use super::turn::Turn;
use crate::progress::FileState;
use crate::record::FileId;
use crate::source::Entry;
use crate::source::rotation::{ancestry, is_archive};

/// Appends go first. One job in this many is a removal and one a sorted read all the same.
const FAIR_SHARE: u64 = 8;

/// A first file has taught all that it will after its first batches.
const MAX_FIRST_READ_WAIT: Duration = Duration::from_secs(1);

impl Tracker {
    pub(super) fn is_up_to_date(&self, track: &Track, entry: &Entry) -> bool {
        let is_unchanged = match track.read_state() {
            Some(ReadState { entry: seen, .. }) => {
                (seen.stamp.version, seen.admission) == (entry.stamp.version, entry.admission)
            }
            None => {
                let failure = track.position.failure.as_ref();
                track.position.version == entry.stamp.version
                    && failure.is_none_or(|failure| failure.settings == self.settings.revision)
            }
        };
        is_unchanged && track.inode() == entry.inode && !track.needs_read
    }

    /// Notes what an attached track's file looks like now, and reads it if there is a reason.
    pub(super) fn refresh(&mut self, id: FileId, entry: Entry) {
        self.tracks[id].attachment = Attachment::Attached { listing: self.listing.number() };
        if self.is_up_to_date(&self.tracks[id], &entry) {
            return;
        }
        let track = &mut self.tracks[id];
        track.needs_read = false;
        if track.read_state().is_none() {
            let mut state = ReadState::new(entry.clone(), self.now);
            let is_finished = track.position.state == FileState::Finished;
            // A rewritten file waits for a search of its folder. Found out before their turns, many
            // such files share one search.
            if self.settings.is_strict_order && track.position.has_inode() && is_finished {
                state.expects_no_record = true;
                self.strict_order.begin_check(id);
            }
            track.phase = Phase::Following(Step::Waiting, state);
        }
        let Phase::Following(step, state) = &mut track.phase else { return };
        if state.holds_order_until.take().is_some() && self.queue.remove_sorted(id).is_some() {
            *step = Step::Waiting;
        }
        if state.entry.inode != entry.inode {
            state.open_file = None;
            state.verified = None;
            state.skip = None;
            state.holes = Default::default();
        } else if entry.inode == track.position.inode && !state.is_short {
            state.known_size = state.known_size.max(entry.stamp.size);
        }
        state.entry = with_first_sighting(entry, &state.entry);
        let time = state.not_before;
        if track.lacks_marker() {
            self.strict_order.end_check(id);
        } else {
            self.read_at(id, time);
        }
    }

    pub(super) fn read_at(&mut self, id: FileId, time: Timestamp) {
        if time <= self.now {
            self.enqueue_read(id);
        } else {
            self.timers.set(Wake::Track(id), time);
        }
    }

    pub(super) fn enqueue_read(&mut self, id: FileId) {
        let track = &self.tracks[id];
        let (position, Phase::Following(step, state)) = (&track.position, &track.phase) else {
            return;
        };
        // A file that waits keeps its place however often it is written, unless it is all new.
        let may_move = !position.has_records() && self.queue.sorted_read(id).is_some();
        if *step == Step::Running || *step == Step::Queued && !may_move {
            return;
        }
        let (bytes, stamp) = (bytes_to_read(track, state), state.entry.stamp);
        let is_append = matches!(position.state, FileState::Tailing | FileState::Finished)
            && stamp.version != position.version;
        let is_strict = self.settings.is_strict_order;
        let needs_no_place = match is_strict {
            true => state.expects_no_record || state.skip.is_some(),
            false => is_append && kind_for(bytes) == JobKind::Small,
        };
        if needs_no_place && !may_move {
            self.queue.push_unsorted(id, bytes);
        } else {
            let has_had_turn = state.verified.is_some() && position.has_records();
            let round = match self.settings.order {
                _ if is_strict && position.state == FileState::Reading => Round::First,
                // A write moves the modification time on, which is enough to let others go first.
                FileOrder::Modified if is_strict => Round::Current,
                _ if has_had_turn && (is_append || !is_strict) => Round::Next,
                _ => Round::Current,
            };
            let key = self.settings.order.key(&position.path, stamp.modified, self.now);
            let log = is_strict.then(|| live_log_of(track)).flatten();
            let generation_of = log.map(|log| (log, stamp.modified));
            let ticket = self.inspections.next_ticket();
            self.queue.push_sorted(id, round, SortedRead { key, bytes, ticket, generation_of });
        }
        self.timers.cancel(&Wake::Track(id));
        self.set_step(id, Step::Queued);
    }

    pub(super) fn consider_removal(&mut self, id: FileId) {
        let Some(track) = self.tracks.get(id) else { return };
        let position = &track.position;
        let is_due = position.leaving
            || track.is_attached()
                && !track.needs_read
                && self.settings.removes(position)
                && track.complete.is_some_and(|proof| proof.covers(position.version));
        if is_due && matches!(track.phase, Phase::Idle) && track.is_committed_to_its_end() {
            self.enqueue_removal(id);
        }
    }

    pub(super) fn enqueue_removal(&mut self, id: FileId) {
        let track = &mut self.tracks[id];
        track.phase = Phase::Removing(Step::Queued);
        self.timers.cancel(&Wake::Track(id));
        self.queue.push_removal(id, track.position.size);
    }

    /// A track's timer has run out.
    pub(super) fn wake(&mut self, id: FileId) {
        let Some(track) = self.tracks.get_mut(id) else { return };
        if let Phase::Removing(Step::Waiting) = track.phase {
            track.phase = Phase::Idle;
            self.release_followers(id);
            self.advance(id);
        } else {
            self.enqueue_read(id);
        }
    }

    /// Gives a job of a kind that `has_room`. The tracker itself limits inspections.
    pub fn next_job(&mut self, has_room: impl Fn(JobKind) -> bool) -> Option<Job> {
        let kinds = [JobKind::Small, JobKind::Large].into_iter().filter(|kind| has_room(*kind));
        let mut queues = [Self::next_unsorted, Self::next_removal, Self::next_sorted];
        if let first @ (1 | 2) = self.started_jobs % FAIR_SHARE {
            queues.rotate_left(first as usize);
        }
        let of_file = kinds.into_iter().find_map(|kind| {
            Some(Job { kind, task: queues.iter().find_map(|next| next(self, kind))? })
        });
        self.started_jobs += u64::from(of_file.is_some());
        let job =
            of_file.or_else(|| Some(Job { kind: JobKind::Inspect, task: self.next_inspection()? }));
        self.running_jobs += usize::from(job.is_some());
        job
    }

    /// When a file that is first in the queue can begin, if only time holds it back.
    pub(super) fn next_dispatch(&self) -> Option<Timestamp> {
        let firsts = [JobKind::Small, JobKind::Large].map(|kind| self.first_in_order(kind));
        let starts = firsts.into_iter().flatten().map(|id| self.earliest_start(id));
        starts.filter(|time| *time > self.now).min()
    }

    fn next_inspection(&mut self) -> Option<Task> {
        if let Some(paths) = self.inspections.start_stat(self.listing.is_receiving()) {
            return Some(Task::Stat(
                paths.into_iter().map(|path| self.stat_request(path)).collect(),
            ));
        }
        while let Some(path) = self.inspections.start_identify() {
            if let Some(file) = self.untracked.get(&path) {
                return Some(Task::Identify(file.entry.clone(), Box::new(self.relatives(file))));
            }
            self.inspections.identify_ended(&path);
        }
        self.searches.start(self.now).map(Task::ListFolder)
    }

    fn stat_request(&self, path: Arc<str>) -> StatRequest {
        let track = self.tracks.attached_at(&path);
        let finished = track
            .map(|track| &track.position)
            .filter(|position| position.state == FileState::Finished && position.has_inode());
        let wants_head = track.is_none()
            && !self.settings.trusts_listings
            && ancestry(&path).is_some_and(|names| names.may_be_moved_copy())
            && self.tracks.with_stem_of(&path).next().is_some();
        StatRequest {
            finished: finished.map(|position| (position.id, position.inode)),
            wants_head,
            path,
        }
    }

    fn next_unsorted(&mut self, kind: JobKind) -> Option<Task> {
        if let Some(position) = self.rewound.pop_if(|_| kind == JobKind::Small) {
            return Some(Task::PutBack(Box::new(position)));
        }
        while let Some(id) = self.queue.pop_unsorted(kind) {
            if self.tracks.get(id).is_some() && self.begin_read(id) {
                let is_strict = self.settings.is_strict_order;
                return self
                    .read_task(id, if is_strict { Turn::cancelled() } else { Turn::granted() });
            }
        }
        None
    }

    fn next_removal(&mut self, kind: JobKind) -> Option<Task> {
        // A path that is yet to be looked at may be a hard link, which must get the position.
        if self.listing.has_news() && !self.settings.trusts_listings {
            return None;
        }
        while let Some(id) = self.queue.pop_removal(kind) {
            let Some(track) = self.tracks.get_mut(id) else { continue };
            if let Phase::Removing(step @ Step::Queued) = &mut track.phase {
                *step = Step::Running;
                return Some(Task::Remove(track.position.clone(), track.complete));
            }
        }
        None
    }

    fn next_sorted(&mut self, kind: JobKind) -> Option<Task> {
        let is_strict = self.settings.is_strict_order;
        loop {
            if is_strict && self.may_find_earlier_file() {
                return None;
            }
            let id = self.first_in_order(kind)?;
            let read = self.queue.sorted_read(id)?;
            let is_blocked = kind_for(read.bytes) != kind
                || self.earliest_start(id) > self.now
                || is_strict && !self.strict_order.has_room_for(read)
                || is_strict && self.inspections.may_find_append_before(read.ticket);
            if is_blocked {
                return None;
            }
            let read = self.queue.start_sorted(id)?;
            if self.begin_read(id) {
                if self.settings.is_new_pipeline {
                    self.first_read_until.get_or_insert(self.now + MAX_FIRST_READ_WAIT);
                }
                let turn =
                    if is_strict { self.strict_order.begin(id, read) } else { Turn::granted() };
                return self.read_task(id, turn);
            }
        }
    }

    pub(super) fn may_find_earlier_file(&self) -> bool {
        self.listing.has_news()
            || self.strict_order.is_checking()
            || self.inspections.may_find_records()
            || self.searches.may_find_records(|id| self.inspections.has_followers(id))
    }

    /// Rotated generations go before their live log, the oldest first, whatever their names are.
    fn first_in_order(&self, kind: JobKind) -> Option<FileId> {
        let first = self.queue.first_sorted(kind)?;
        let log = match &self.queue.sorted_read(first)?.generation_of {
            Some((log, _)) if self.tracks.attached_at(log).is_some() => log,
            _ => &self.tracks[first].position.path,
        };
        Some(self.queue.oldest_generation(log).unwrap_or(first))
    }

    fn earliest_start(&self, id: FileId) -> Timestamp {
        let track = &self.tracks[id];
        let arrival = track.arrives_at().filter(|_| self.settings.policy.follows_files);
        let last_line = track.read_state().and_then(|state| state.holds_order_until);
        let pause = match self.settings.order {
            _ if self.settings.is_strict_order => Some(self.strict_order.paused_until()),
            FileOrder::Modified | FileOrder::Name => self.listing.sorts_until(),
            FileOrder::Any => None,
        };
        arrival.max(last_line).max(pause).max(self.first_read_until).unwrap_or(self.now)
    }

    /// Says whether a queued track still has a file to read.
    fn begin_read(&mut self, id: FileId) -> bool {
        let track = &self.tracks[id];
        if !track.is_queued() {
            return false;
        }
        let is_readable = track.has_handle() || track.is_attached() && !track.lacks_marker();
        self.set_step(id, if is_readable { Step::Running } else { Step::Waiting });
        if !is_readable {
            self.strict_order.end_check(id);
            self.release_followers(id);
        }
        is_readable
    }

    fn read_task(&self, id: FileId, turn: Turn) -> Option<Task> {
        let track = &self.tracks[id];
        Some(Task::Read(track.position.clone(), Box::new(track.read_state()?.clone()), turn))
    }

    fn set_step(&mut self, id: FileId, new: Step) {
        if let Phase::Following(step, _) = &mut self.tracks[id].phase {
            *step = new;
        }
    }
}

/// About how many bytes the next read has to go through.
fn bytes_to_read(Track { position, .. }: &Track, state: &ReadState) -> u64 {
    let size = state.entry.stamp.size;
    let has_only_grown = state.verified.is_some()
        && state.entry.inode == position.inode
        && size >= position.size
        && !position.compressed
        && !state.expects_no_record;
    match state.skip {
        Some(_) if state.entry.capabilities.appears_whole => 0,
        _ if has_only_grown => position.unread_of(size),
        // Any other file is read from its start to see what it is. An archive is larger inside.
        _ if is_archive(&position.path) => size.max(position.offset()),
        _ => size,
    }
}

/// The path of the log that a file was rotated from.
fn live_log_of(track: &Track) -> Option<Arc<str>> {
    let position = &track.position;
    let by_name = || Some(ancestry(&position.path)?.live_log()?.into());
    let by_history = || {
        let has_left = position.former.is_some() || !track.is_attached();
        has_left.then(|| position.first_path().clone())
    };
    by_name().or_else(by_history)
}
