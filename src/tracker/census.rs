//! What the tracker shows of itself.

use super::Tracker;
use super::tracks::{Activity, Track};
use crate::monitor::{Census, FileRow};
use crate::progress::State;
use crate::source::Admission;

impl Tracker {
    pub fn census(&self) -> Census {
        let mut census = Census::default();
        let mut shown = Vec::new();
        for track in self.tracks.iter().filter(|track| track.is_attached) {
            let state = track.shown_state();
            census.files[state as usize] += 1;
            // Bytes that were looked at and wait for their line end are not a backlog.
            if let Some(live) = track.live.as_ref().filter(|live| {
                track.activity != Activity::Idle || live.verified != Some(live.entry.stamp.version)
            }) {
                let unread = track.position.unread_of(live.entry.stamp.size);
                census.add_backlog(unread, live.entry.stamp.changed);
            }
            shown.push((Census::rank(state, track.position.modified), track));
            if shown.len() >= 4 * Census::MOST_SHOWN {
                shown.select_nth_unstable_by_key(Census::MOST_SHOWN, |(rank, _)| *rank);
                shown.truncate(Census::MOST_SHOWN);
            }
        }
        for entry in self.waiting.values().filter(|entry| entry.admission == Admission::Unmarked) {
            census.add_backlog(entry.stamp.size, entry.stamp.changed);
        }
        census.files[State::Waiting as usize] += self.waiting.len() as u64;
        census.files[State::Finished as usize] += self.shelf.present();
        let shelved = self.shelf.newest().map(|position| FileRow::from(&position));
        let tracked = shown.into_iter().map(|(_, track)| {
            let size =
                track.live.as_ref().map_or(track.position.size, |live| live.entry.stamp.size);
            FileRow { state: track.shown_state(), size, ..FileRow::from(&*track.position) }
        });
        let waiting = self.waiting.values().take(Census::MOST_SHOWN);
        census.show(tracked.chain(shelved).chain(waiting.map(|entry| FileRow {
            path: entry.path.clone(),
            size: entry.stamp.size,
            modified: entry.stamp.modified,
            ..FileRow::default()
        })));
        census
    }
}

impl Track {
    fn shown_state(&self) -> State {
        if self.activity == Activity::Visiting && self.position.state == State::Waiting {
            State::Reading
        } else {
            self.position.state
        }
    }
}
