//! Virtual time, chance, and the story of what has happened.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::time::Duration;

use fastrand::Rng;

use super::scenario::{Scenario, Severity};
use crate::kafka::network::{ConnectionId, NetworkEvent, Partition};

/// The number of a producer, and its own number for one of its connections.
pub type LinkId = (usize, ConnectionId);

/// Something that happens at a set time.
pub enum Step {
    /// The oldest request on a connection reaches its broker.
    Arrive(LinkId),
    /// An event reaches the producer with this number.
    Deliver(usize, NetworkEvent),
    WriteMarker(Partition),
    /// The transaction with this number is aborted, if it is still open.
    TimeOut(u64),
    /// The roles that have no working broker get one.
    Elect,
}

/// The clock, with the steps that are still to come.
pub struct Timeline {
    pub now: Duration,
    pub random: Rng,
    pub story: String,
    steps: BTreeMap<(Duration, u64), Step>,
    scheduled: u64,
    severity: Severity,
    fault_interval: u32,
    faults_left: u32,
    /// No fault so far has an effect after this time.
    calm_at: Duration,
}

impl Timeline {
    pub fn new(scenario: &Scenario, random: Rng) -> Self {
        Self {
            now: Duration::ZERO,
            random,
            story: format!("{scenario:?}\n"),
            steps: BTreeMap::new(),
            scheduled: 0,
            severity: scenario.severity,
            fault_interval: scenario.fault_interval,
            faults_left: scenario.faults,
            calm_at: Duration::ZERO,
        }
    }

    pub fn tell(&mut self, text: impl Display) {
        writeln!(self.story, "{:>12} µs {text}", self.now.as_micros()).unwrap();
    }

    pub fn schedule(&mut self, time: Duration, step: Step) {
        self.scheduled += 1;
        self.steps.insert((time, self.scheduled), step);
    }

    /// Moves the clock to the next step, or to `deadline` if that comes first.
    pub fn next(&mut self, deadline: Duration) -> Option<Step> {
        let next = self.steps.first_entry().filter(|entry| entry.key().0 <= deadline);
        self.now = self.now.max(next.as_ref().map_or(deadline, |entry| entry.key().0));
        next.map(|entry| entry.remove())
    }

    /// A length of time up to `max`. Each order of magnitude is about as likely as any other.
    pub fn delay(&mut self, max: Duration) -> Duration {
        Duration::from_micros((max.as_micros() as f64).powf(self.random.f64().sqrt()) as u64)
    }

    /// Whether a fault of this severity happens now.
    pub fn has_fault(&mut self, severity: Severity) -> bool {
        let has_fault = severity <= self.severity
            && self.faults_left > 0
            && self.random.u32(..self.fault_interval) == 0;
        if has_fault {
            self.faults_left -= 1;
            self.fault_until(self.now);
        }
        has_fault
    }

    /// Notes that a fault has an effect until `end`, and returns that time.
    pub fn fault_until(&mut self, end: Duration) -> Duration {
        self.calm_at = self.calm_at.max(end);
        end
    }

    /// The end of a fault that begins now, and lasts for at most `max`.
    pub fn fault_end(&mut self, max: Duration) -> Duration {
        let end = self.now + self.delay(max);
        self.fault_until(end)
    }

    pub fn have_faults_stopped(&self) -> bool {
        self.faults_left == 0 && self.now > self.calm_at + Duration::from_secs(1)
    }
}
