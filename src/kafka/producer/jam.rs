//! Notices a queue that is full of batches which are not.
//!
//! A batch lingers until it is full. When records go to more partitions than the queue has room for
//! batches, none can fill, and nothing would move until the lingering ends.

use std::sync::Mutex;
use std::time::{Duration, Instant};

const MIN_TIMEOUT: Duration = Duration::from_millis(20);
const MAX_TIMEOUT: Duration = Duration::from_millis(250);
/// In multiples of the timeout.
const LONGEST_HURRY: u32 = 20;
const SOON: u32 = 3;
const GROWTH: u32 = 4;

/// A detector of a full queue in which no batch can fill.
pub struct Jam {
    /// How long a working broker may take to acknowledge a batch.
    timeout: Duration,
    /// When the last hurry ends, and how long it is.
    hurry: Mutex<(Instant, Duration)>,
}

impl Jam {
    /// `connecting` is what the producer's first few round trips took.
    pub fn new(connecting: Duration) -> Self {
        let timeout = (MIN_TIMEOUT + connecting).min(MAX_TIMEOUT);
        Self { timeout, hurry: Mutex::new((Instant::now(), Duration::ZERO)) }
    }

    /// Whether batches should go as they are, after the queue has been full for this long.
    ///
    /// A broker's pause looks like a jam, and hurrying keeps a core busy. So a hurry is short, and
    /// grows only if the queue stalls again as soon as it is over.
    pub fn is_likely(&self, full_for: Duration, now: Instant) -> bool {
        let (end, length) = &mut *self.hurry.lock().expect("no holder panics");
        if full_for > self.timeout {
            *length = match now.checked_duration_since(*end) {
                None => *length,
                Some(calm) if calm < self.timeout * SOON => *length * GROWTH,
                Some(_) => Duration::ZERO,
            }
            .clamp(self.timeout, self.timeout * LONGEST_HURRY);
            *end = now + *length;
        }
        now < *end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many times the timeout each hurry lasts, if a stall comes this long after the last.
    fn hurries(calm: Duration) -> Vec<u32> {
        let (jam, mut now) = (Jam::new(Duration::ZERO), Instant::now());
        let hurry = |_| {
            now += calm;
            assert!(jam.is_likely(2 * MIN_TIMEOUT, now));
            let is_over = |_: &u32| {
                now += MIN_TIMEOUT;
                !jam.is_likely(Duration::ZERO, now)
            };
            (1..).find(is_over).unwrap()
        };
        (0..5).map(hurry).collect()
    }

    #[test]
    fn a_hurry_grows_in_a_jam_and_not_for_a_broker_that_pauses_now_and_then() {
        assert_eq!(hurries(MIN_TIMEOUT), [1, 4, 16, 20, 20]);
        assert_eq!(hurries(10 * MIN_TIMEOUT), [1; 5]);
    }
}
