//! Judges the deadlines of one expectation by the files that have arrived.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::Expectation;
use crate::monitor::DeadlineRow;
use crate::progress::DeadlineCheckpoint;

/// How many intervals with a late file stay open to revision.
const MAX_OPEN_INTERVALS: usize = 1000;

/// An expectation, and what is known of its files. Arrivals may come in any order, and repeatedly.
pub struct Watch {
    pub expectation: Expectation,
    pub checkpoint: DeadlineCheckpoint,
    /// For each deadline after the checkpoint: the latest arrival in the interval that it ends.
    arrivals: BTreeMap<Timestamp, Arrival>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Arrival {
    time: Timestamp,
    /// The time of its entry in the history.
    recorded: Timestamp,
    /// The deadline at which its interval begins.
    previous: Timestamp,
}

impl Arrival {
    /// A file in the first half belongs to the previous deadline if that was missed.
    fn is_in_second_half(&self, deadline: Timestamp) -> bool {
        self.time.duration_since(self.previous) >= deadline.duration_since(self.time)
    }
}

impl Watch {
    /// Begins at `now`. No earlier deadline counts as missed.
    pub fn begin(expectation: Expectation, now: Timestamp) -> Self {
        let deadline = expectation.schedule.last_exempt(now);
        Self::resume(expectation, DeadlineCheckpoint { deadline, met: true, last_arrival: None })
    }

    /// It must then be given the arrivals since the checkpoint's deadline again.
    pub fn resume(expectation: Expectation, checkpoint: DeadlineCheckpoint) -> Self {
        let mut watch = Self { expectation, checkpoint, arrivals: BTreeMap::new() };
        if let Some(time) = checkpoint.last_arrival {
            watch.add_arrival(time, time);
        }
        watch
    }

    /// `recorded` is when the history got the file's entry, which may be long after it arrived.
    pub fn add_arrival(&mut self, time: Timestamp, recorded: Timestamp) {
        self.checkpoint.last_arrival = self.checkpoint.last_arrival.max(Some(time));
        if time <= self.checkpoint.deadline && self.checkpoint.met {
            return;
        }
        let previous = self.expectation.schedule.before(time);
        let deadline = self.expectation.schedule.after(previous);
        let arrival = Arrival { time, recorded, previous };
        if deadline > self.checkpoint.deadline {
            let latest = self.arrivals.entry(deadline).or_insert(arrival);
            *latest = arrival.max(*latest);
        } else if deadline == self.checkpoint.deadline {
            self.checkpoint.met = arrival.is_in_second_half(deadline);
        }
    }

    pub fn status(&self, now: Timestamp) -> DeadlineRow {
        let schedule = &self.expectation.schedule;
        let deadline = schedule.at_or_before(now);
        let next_deadline = schedule.after(now.max(self.checkpoint.deadline));
        let has_arrived_since = self.arrivals.contains_key(&next_deadline);
        DeadlineRow {
            group: self.expectation.group.label(),
            deadline,
            next_deadline,
            is_missing: !has_arrived_since && !self.was_met_in_time(deadline),
            last_arrival: self.checkpoint.last_arrival,
        }
    }

    /// Moves the checkpoint to the last deadline that was met, since no file can change that, and
    /// forgets the arrivals up to it. A missed deadline stays open, because a file that arrived in
    /// time may be loaded much later. It is closed only to keep an arrival whose entry has used up
    /// half of `history`, or to limit the memory.
    pub fn advance(&mut self, now: Timestamp, history: Duration) {
        let last = self.expectation.schedule.at_or_before(now);
        let oldest_kept = now.checked_sub(history / 2).unwrap_or(Timestamp::MIN);
        let excess = self.arrivals.len().saturating_sub(MAX_OPEN_INTERVALS);
        let closed = self.verdicts(last).enumerate().filter_map(|(index, (deadline, in_time))| {
            let met = in_time || self.forgives_gaps();
            let must_close = index < excess || self.arrivals[&deadline].recorded < oldest_kept;
            (in_time || deadline < last && (met || must_close)).then_some((deadline, met))
        });
        if let Some((deadline, met)) = closed.last() {
            self.checkpoint = DeadlineCheckpoint { deadline, met, ..self.checkpoint };
            self.arrivals.retain(|end, _| *end > deadline);
        }
    }

    fn was_met_in_time(&self, deadline: Timestamp) -> bool {
        if deadline <= self.checkpoint.deadline {
            return self.checkpoint.met;
        }
        self.verdicts(deadline).last() == Some((deadline, true))
    }

    /// Each deadline up to `last` whose interval has an arrival, and whether it was met in time.
    fn verdicts(&self, last: Timestamp) -> impl Iterator<Item = (Timestamp, bool)> {
        let mut last_met = self.checkpoint.met.then_some(self.checkpoint.deadline);
        self.arrivals.range(..=last).map(move |(&deadline, arrival)| {
            let in_time = arrival.is_in_second_half(deadline) || last_met == Some(arrival.previous);
            last_met = (in_time || self.forgives_gaps()).then_some(deadline);
            (deadline, in_time)
        })
    }

    /// Nobody chose the times of `every`, so a sender may always come early in the interval. After
    /// a gap, only its first file counts as late. Otherwise each later one would too.
    fn forgives_gaps(&self) -> bool {
        self.expectation.schedule.has_only_intervals()
    }
}
