//! Tells a slow wait from one in which nothing happens.

use std::time::{Duration, Instant};

/// A timer for how long a sign of progress, such as an offset, has stayed the same.
pub struct StallTimer<T> {
    progress: T,
    changed_at: Instant,
}

impl<T: PartialEq> StallTimer<T> {
    pub fn new(progress: T) -> Self {
        Self { progress, changed_at: Instant::now() }
    }

    pub fn stalled_for(&mut self, progress: T) -> Duration {
        if progress != self.progress {
            *self = Self::new(progress);
        }
        self.changed_at.elapsed()
    }
}
