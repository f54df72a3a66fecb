//! The protocol's timers.

use std::time::{Duration, Instant};

/// A request that takes this long may have gone to a broker that is no longer in charge. From then
/// on, the protocol asks another broker at this interval.
pub const SLOW_ANSWER: Duration = Duration::from_millis(500);
/// A transaction that follows another at once is told to try again, so the first delay is short.
const MIN_BACKOFF: Duration = Duration::from_millis(2);
const MAX_BACKOFF: Duration = Duration::from_millis(250);

/// The time of one poll, and the earliest later time that the poll has asked about.
pub struct Clock {
    pub now: Instant,
    pub wake: Instant,
}

impl Clock {
    pub fn new(now: Instant) -> Self {
        Self { now, wake: now + SLOW_ANSWER }
    }

    /// If `time` is still to come, the protocol is polled again then.
    pub fn has_reached(&mut self, time: Instant) -> bool {
        if time > self.now {
            self.wake = self.wake.min(time);
        }
        time <= self.now
    }
}

/// A delay that doubles with each failure in a row.
#[derive(Default)]
pub struct Backoff {
    delay: Duration,
    until: Option<Instant>,
}

impl Backoff {
    pub fn fail(&mut self, now: Instant) {
        self.delay = (2 * self.delay).clamp(MIN_BACKOFF, MAX_BACKOFF);
        self.until = Some(now + self.delay);
    }

    pub fn is_over(&self, clock: &mut Clock) -> bool {
        self.until.is_none_or(|until| clock.has_reached(until))
    }
}
