//! What must hold of the tracker's state between any two calls.

use crate::tracker::files::{Phase, Step, Track};
use crate::tracker::state::TrackerState;

impl TrackerState {
    pub(super) fn check_invariants(&self) {
        for track in self.tracks.iter() {
            if let Some(broken) = self.broken_invariant(track) {
                panic!("{broken}: {:?}", track.position);
            }
        }
        for path in self.untracked.paths() {
            assert!(self.tracks.attached_at(path).is_none(), "{path} has a track and has none");
        }
        assert!(
            self.queue
                .ids()
                .all(|id| self.queue.sorted_read(id).is_none() || self.tracks[id].is_queued())
        );
    }

    fn broken_invariant(&self, track: &Track) -> Option<&'static str> {
        let (position, id) = (&*track.position, track.position.id);
        let step = match track.phase {
            Phase::Idle => None,
            Phase::Following(step, _) | Phase::Removing(step) => Some(step),
        };
        let is_at_path =
            self.tracks.attached_at(&position.path).is_some_and(|found| found.position.id == id);
        let is_removing = matches!(track.phase, Phase::Removing(_));
        let is_active = track.is_busy()
            || track.is_queued()
            || is_removing
            || self.searches.is_looking_for(position);
        let invariants = [
            (track.is_attached() == is_at_path, "only an attached track is found by its path"),
            (!(track.is_attached() && position.superseded), "a superseded track has no path"),
            (
                step != Some(Step::Queued) || self.queue.ids().any(|queued| queued == id),
                "a queued track is in the queue",
            ),
            (step != Some(Step::Running) || self.running_jobs > 0, "a running track has a job"),
            (
                !(is_removing || position.leaving) || position.state.has_ended(),
                "only a file that has ended is removed",
            ),
            (!position.leaving || track.read_state().is_none(), "a leaving file is not read"),
            (
                step == Some(Step::Running)
                    || track.committed.counts.read() <= position.bookmark.counts.read(),
                "no more is committed than was read",
            ),
            (is_active || !self.inspections.has_waiters(id), "no path waits for an idle track"),
            (position.partition < self.settings.partitions, "a position holds its partition"),
        ];
        invariants.into_iter().find(|(holds, _)| !holds).map(|(_, invariant)| invariant)
    }
}
