//! Which file is visited next, and when.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::job::{Job, Outcome, Task};
use super::tracks::{Activity, Held, Live};
use super::{RETRY_DELAY, Tracker};
use crate::progress::{Position, State};
use crate::record::FileId;
use crate::source::{Admission, Entry};

/// A file with more than this to read could keep a thread from the small ones.
const BULK_BYTES: u64 = 4 << 20;

/// Quick and bulk jobs run on separate threads, so that a huge file never holds up a tailed one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    Quick,
    Bulk,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wake {
    Track(FileId),
    Path(Arc<str>),
}

#[derive(Default)]
pub struct Schedule {
    /// Appends to files that are being tailed. They go before other quick jobs.
    tails: VecDeque<FileId>,
    quick: VecDeque<FileId>,
    bulk: VecDeque<FileId>,
    running: usize,
    timers: BTreeSet<(Timestamp, Wake)>,
    path_timers: HashMap<Arc<str>, Timestamp>,
    /// Paths to look at again when a track's job ends.
    followers: HashMap<FileId, BTreeSet<Arc<str>>>,
}

impl Schedule {
    pub fn follow(&mut self, id: FileId, path: Arc<str>) {
        self.followers.entry(id).or_default().insert(path);
    }

    pub fn followers(&self) -> impl Iterator<Item = &Arc<str>> {
        self.followers.values().flatten()
    }

    pub fn take_followers(&mut self, id: FileId) -> BTreeSet<Arc<str>> {
        self.followers.remove(&id).unwrap_or_default()
    }

    pub fn wake_at(&mut self, time: Timestamp, wake: Wake) {
        if let Wake::Path(path) = &wake
            && let Some(earlier) = self.path_timers.insert(path.clone(), time)
        {
            self.timers.remove(&(earlier, wake.clone()));
        }
        self.timers.insert((time, wake));
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        self.timers.first().map(|(time, _)| *time)
    }

    pub fn pop_due(&mut self, now: Timestamp) -> Option<Wake> {
        self.next_wake().filter(|time| *time <= now)?;
        let (_, wake) = self.timers.pop_first()?;
        if let Wake::Path(path) = &wake {
            self.path_timers.remove(path);
        }
        Some(wake)
    }

    pub fn push_removal(&mut self, id: FileId, size: u64) {
        if size > BULK_BYTES { &mut self.bulk } else { &mut self.quick }.push_back(id);
    }

    pub fn is_idle(&self) -> bool {
        self.running + self.queued() == 0
    }

    pub fn queued(&self) -> usize {
        self.tails.len() + self.quick.len() + self.bulk.len()
    }
}

impl Tracker {
    pub(super) fn is_up_to_date(&self, id: FileId, entry: &Entry) -> bool {
        let track = &self.tracks[id];
        let is_retried = track
            .position
            .failure
            .as_ref()
            .is_some_and(|failure| failure.settings != self.rules.settings);
        let (version, admission) =
            track.live.as_ref().map_or((track.position.version, entry.admission), |live| {
                (live.entry.stamp.version, live.entry.admission)
            });
        (entry.inode, entry.stamp.version, entry.admission) == (track.inode(), version, admission)
            && !track.needs_visit
            && !(is_retried && track.live.is_none())
    }

    /// Notes what an attached track's file looks like now, and visits it if there is a reason.
    pub(super) fn refresh(&mut self, id: FileId, entry: Entry) {
        self.tracks[id].listed = self.listing;
        if self.is_up_to_date(id, &entry) {
            return;
        }
        let track = &mut self.tracks[id];
        let live = track.live.get_or_insert_with(|| Live::new(entry.clone(), self.now));
        if live.entry.inode != entry.inode {
            (live.handle, live.verified, live.skip) = (None, None, None);
        } else if entry.inode == track.position.inode && !live.is_short {
            live.known_size = live.known_size.max(entry.stamp.size);
        }
        let stamp = if live.entry.stamp.version == entry.stamp.version {
            live.entry.stamp
        } else {
            entry.stamp
        };
        live.entry = Entry { stamp, ..entry };
        track.needs_visit = false;
        match live.not_before {
            _ if live.entry.admission == Admission::Unmarked => {}
            time if time > self.now => self.plan_next_visit(id, Some(time)),
            _ => self.enqueue(id),
        }
    }

    pub(super) fn enqueue(&mut self, id: FileId) {
        let track = &mut self.tracks[id];
        let (Activity::Idle, Some(live)) = (track.activity, &track.live) else { return };
        let position = &track.position;
        // A file that has not simply grown is read from its start to see what it is.
        let has_grown = live.verified.is_some()
            && live.entry.stamp.size >= position.size
            && !position.compressed;
        let work = if has_grown {
            position.unread_of(live.entry.stamp.size)
        } else {
            live.entry.stamp.size
        };
        let queue = match position.state {
            _ if work > BULK_BYTES && !(self.source.is_immutable() && live.skip.is_some()) => {
                &mut self.schedule.bulk
            }
            State::Tailing | State::Finished if live.entry.stamp.version != position.version => {
                &mut self.schedule.tails
            }
            _ => &mut self.schedule.quick,
        };
        queue.push_back(id);
        track.activity = Activity::Queued;
    }

    /// Without a time, the file is done with until it changes.
    pub(super) fn plan_next_visit(&mut self, id: FileId, time: Option<Timestamp>) {
        let track = &mut self.tracks[id];
        match (time, &mut track.live) {
            (Some(time), Some(_)) if time <= self.now => self.enqueue(id),
            (Some(time), Some(live))
                if live.wake.is_none_or(|wake| time < wake) && !self.rules.once =>
            {
                live.wake = Some(time);
                self.schedule.wake_at(time, Wake::Track(id));
            }
            (Some(_), _) => {}
            (None, live) => *live = None,
        }
    }

    pub(super) fn wake(&mut self, id: FileId) {
        let Some(track) = self.tracks.get_mut(id) else { return };
        if std::mem::take(&mut track.is_held_back) {
            self.pending.extend(self.schedule.take_followers(id));
            self.consider_removal(id);
        } else if track
            .live
            .as_mut()
            .is_some_and(|live| live.wake.take_if(|wake| *wake <= self.now).is_some())
        {
            self.enqueue(id);
        }
    }

    pub(super) fn retry_later(&mut self, id: FileId) {
        let (track, time) = (&mut self.tracks[id], self.now + RETRY_DELAY);
        if let Some(live) = &mut track.live {
            live.not_before = time;
            self.plan_next_visit(id, Some(time));
        } else {
            track.is_held_back = true;
            if !self.rules.once {
                self.schedule.wake_at(time, Wake::Track(id));
            }
        }
    }

    pub fn next_job(&mut self, pace: Pace) -> Option<Job> {
        loop {
            let id = match pace {
                Pace::Quick => {
                    self.schedule.tails.pop_front().or_else(|| self.schedule.quick.pop_front())?
                }
                Pace::Bulk => self.schedule.bulk.pop_front()?,
            };
            let Some(track) = self.tracks.get_mut(id) else {
                self.pending.extend(self.schedule.take_followers(id));
                self.look_at_pending();
                continue;
            };
            let task = match (track.activity, &track.live) {
                (Activity::Removing, _) => Task::Remove,
                (Activity::Queued, Some(live))
                    if track.is_attached && live.entry.admission != Admission::Unmarked
                        || live.handle.is_some() =>
                {
                    track.activity = Activity::Visiting;
                    Task::Visit(live.clone())
                }
                _ => {
                    track.activity = Activity::Idle;
                    self.pending.extend(self.schedule.take_followers(id));
                    self.look_at_pending();
                    continue;
                }
            };
            self.schedule.running += 1;
            return Some(Job { position: track.position.clone(), task });
        }
    }

    /// Takes over what a job has learnt, and gives the paths that were waiting for it.
    pub(super) fn end_job(
        &mut self,
        mut position: Box<Position>,
        live: Option<Box<Live>>,
        outcome: &Outcome,
    ) -> BTreeSet<Arc<str>> {
        let id = position.id;
        self.schedule.running -= 1;
        let track = &mut self.tracks[id];
        let was_superseded_meanwhile = track.position.superseded && !position.superseded;
        position.superseded |= was_superseded_meanwhile;
        track.activity = Activity::Idle;
        if let Some(mut live) = live {
            live.wake = track.live.as_ref().and_then(|before| before.wake);
            if let Some(Held { ticket: ticket @ None, .. }) = &mut live.handle {
                *ticket = Some(self.rules.open_files.clone());
                live.handle
                    .take_if(|_| Arc::strong_count(&self.rules.open_files) > self.rules.most_open);
            }
            track.live = Some(live);
        }
        let path = position.path.clone();
        self.tracks.reindex(id, |track| track.position = position);
        if was_superseded_meanwhile {
            self.store(id);
        }
        let mut followers = self.schedule.take_followers(id);
        if matches!(outcome, Outcome::Moved) {
            followers.insert(path);
        }
        followers
    }
}
