//! Tells a thread with a long job from a stuck one.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// The time when a thread last made progress. It is zero while no progress is expected.
#[derive(Debug, Clone, Default)]
pub struct Liveness(Arc<AtomicU64>);

impl Liveness {
    pub fn beat(&self) {
        self.0.store(now(), Ordering::Relaxed);
    }

    /// Reports progress from a helper thread, which may outlive the loop that it works for.
    pub fn beat_unless_suspended(&self) {
        let _ =
            self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |last| (last > 0).then(now));
    }

    /// Expects no progress until the next beat, because the lane is idle or waits for Kafka.
    pub fn suspend(&self) {
        self.0.store(0, Ordering::Relaxed);
    }

    pub fn silence(&self) -> Duration {
        match self.0.load(Ordering::Relaxed) {
            0 => Duration::ZERO,
            beat => EPOCH.elapsed().saturating_sub(Duration::from_millis(beat)),
        }
    }
}

fn now() -> u64 {
    EPOCH.elapsed().as_millis() as u64 + 1
}
