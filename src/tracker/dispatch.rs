//! When a file needs a visit, and how a track goes out with its job and comes back.

use super::job::{Job, Outcome, Task};
use super::schedule::{Pace, Wake};
use super::tracks::{Activity, Held, Live};
use super::{RETRY_DELAY, Tracker};
use crate::progress::{Position, State};
use crate::record::FileId;
use crate::source::{Admission, Entry};
use jiff::Timestamp;
use std::collections::BTreeSet;
use std::sync::Arc;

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
        let is_passed_over = self.source.is_service() && live.skip.is_some();
        let is_append = matches!(position.state, State::Tailing | State::Finished)
            && live.entry.stamp.version != position.version;
        self.schedule.push(id, if is_passed_over { 0 } else { work }, is_append);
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
            let id = self.schedule.pop(pace)?;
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
