//! Judges the deadlines of one expectation by the files that have arrived.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::Expectation;
use crate::monitor::DeadlineRow;
use crate::progress::DeadlineCheckpoint;

/// An expectation, and what is known of its files. Arrivals may come in any order, and repeatedly.
pub struct Watch {
    pub expectation: Expectation,
    pub checkpoint: DeadlineCheckpoint,
    /// For each deadline after the checkpoint: the latest arrival in the interval that it ends.
    arrivals: BTreeMap<Timestamp, Timestamp>,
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
            watch.add_arrival(time);
        }
        watch
    }

    pub fn add_arrival(&mut self, time: Timestamp) {
        self.checkpoint.last_arrival = self.checkpoint.last_arrival.max(Some(time));
        if time > self.checkpoint.deadline {
            let schedule = &self.expectation.schedule;
            let deadline = schedule.after(schedule.before(time));
            let latest = self.arrivals.entry(deadline).or_insert(time);
            *latest = time.max(*latest);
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

    /// Moves the checkpoint to the deadline before the last, and forgets the arrivals up to it. The
    /// last deadline stays open, because a file that arrived in time may still be loading.
    pub fn advance(&mut self, now: Timestamp) {
        let schedule = &self.expectation.schedule;
        let deadline = schedule.before(schedule.at_or_before(now));
        if deadline > self.checkpoint.deadline {
            let met = self.was_met_in_time(deadline) || self.is_back_on_time(deadline);
            self.checkpoint = DeadlineCheckpoint { deadline, met, ..self.checkpoint };
            self.arrivals.retain(|end, _| *end > deadline);
        }
    }

    fn was_met_in_time(&self, mut deadline: Timestamp) -> bool {
        while deadline > self.checkpoint.deadline {
            let Some(arrival) = self.arrivals.get(&deadline) else { return false };
            let previous = self.expectation.schedule.before(deadline);
            if arrival.duration_since(previous) >= deadline.duration_since(*arrival) {
                return true;
            }
            // A file in the first half belongs to the previous deadline if that was missed.
            if self.is_back_on_time(previous) {
                return true;
            }
            deadline = previous;
        }
        self.checkpoint.met
    }

    /// Nobody chose the times of `every`, so a sender may always come early in the interval. After
    /// a gap, only its first file counts as late. Otherwise each later one would too.
    fn is_back_on_time(&self, deadline: Timestamp) -> bool {
        self.expectation.schedule.has_only_intervals() && self.arrivals.contains_key(&deadline)
    }
}
