//! Tells a thread with a long job from a stuck one.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// When a thread last made progress. Zero stands for a thread that is not expected to.
#[derive(Debug, Clone, Default)]
pub struct Liveness(Arc<AtomicU64>);

impl Liveness {
    pub fn beat(&self) {
        self.0.store(now(), Ordering::Relaxed);
    }

    /// For a helper thread, which may outlive the loop that it works for.
    pub fn beat_unless_resting(&self) {
        let _ =
            self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |last| (last > 0).then(now));
    }

    /// Until the next beat the thread waits for Kafka, which is not being stuck.
    pub fn rest(&self) {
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
