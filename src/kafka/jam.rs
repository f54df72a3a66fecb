//! Notices a queue that is full of batches which are not.
//!
//! A batch lingers until it is full. When records go to more partitions than the queue has room for
//! batches, none can fill, and nothing would move until the lingering ends.

use std::sync::Mutex;
use std::time::{Duration, Instant};

const LEAST_PATIENCE: Duration = Duration::from_millis(20);
const MOST_PATIENCE: Duration = Duration::from_millis(250);
/// Hurrying wastes processor time, so it lasts this many times the patience and is then put to the test.
const HURRY_PER_PATIENCE: u32 = 20;

pub struct Jam {
    /// How long a working broker may take to acknowledge a batch.
    patience: Duration,
    lasts_until: Mutex<Instant>,
}

impl Jam {
    /// `connecting` is what the producer's first few round trips took.
    pub fn new(connecting: Duration) -> Self {
        let patience = (LEAST_PATIENCE + connecting).min(MOST_PATIENCE);
        Self { patience, lasts_until: Mutex::new(Instant::now()) }
    }

    /// Whether batches should go as they are, after the queue has been full for this long.
    pub fn is_likely(&self, full_for: Duration) -> bool {
        let (mut until, now) = (self.lasts_until.lock().expect("no holder panics"), Instant::now());
        if full_for > self.patience {
            *until = now + self.patience * HURRY_PER_PATIENCE;
        }
        now < *until
    }
}
