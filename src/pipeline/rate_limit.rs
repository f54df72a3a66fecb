//! The `rate_limit` setting.

use std::sync::Mutex;
use std::time::{Duration, Instant};

/// A sender that is late by this much, as threads are, may make up for it.
const MAX_CATCH_UP: Duration = Duration::from_millis(100);
/// A consumer sees a transaction all at once, so one must hold no more than this much time's worth.
pub const MAX_BURST: Duration = Duration::from_millis(200);
/// Field names can make a block's messages several times as large as the block.
const BLOCKS_PER_SECOND: u64 = 50;

/// The pace that all lanes of a pipeline keep together.
#[derive(Debug)]
pub struct RateLimit {
    bytes_per_second: u64,
    /// The earliest time at which more may be sent.
    next_start: Mutex<Instant>,
}

impl RateLimit {
    pub fn new(bytes_per_second: u64, now: Instant) -> Self {
        Self { bytes_per_second, next_start: Mutex::new(now) }
    }

    /// The most bytes of a file that a batch should hold.
    pub fn block_bytes(&self) -> usize {
        (self.bytes_per_second / BLOCKS_PER_SECOND).try_into().unwrap_or(usize::MAX)
    }

    pub fn burst_bytes(&self) -> u64 {
        (self.bytes_per_second as f64 * MAX_BURST.as_secs_f64()) as u64
    }

    /// Gives the time at which `bytes` may be sent.
    pub fn reserve(&self, bytes: u64, now: Instant) -> Instant {
        let mut next_start = self.next_start.lock().expect("no holder panics");
        let start = (*next_start).max(now.checked_sub(MAX_CATCH_UP).unwrap_or(now));
        *next_start = start + Duration::from_secs_f64(bytes as f64 / self.bytes_per_second as f64);
        start
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_five_seconds_hold_too_much_and_busy_ones_hold_enough() {
        const RATE: u64 = 1 << 20;
        let (window, mut now) = (Duration::from_secs(5), Instant::now());
        let (limit, mut random) = (RateLimit::new(RATE, now), fastrand::Rng::with_seed(1));
        // An idle time earns nothing.
        now += Duration::from_secs(3600);
        let mut sent = Vec::new();
        for _ in 0..2000 {
            let bytes = random.u64(..8 * limit.block_bytes() as u64);
            now = now.max(limit.reserve(bytes, now)) + Duration::from_millis(random.u64(..20));
            sent.push((now, bytes));
        }
        for (start, _) in sent.iter().take_while(|(start, _)| *start + window < now) {
            let within = sent.iter().filter(|(time, _)| (*start..*start + window).contains(time));
            let share = within.map(|(_, bytes)| bytes).sum::<u64>() as f64 / (5 * RATE) as f64;
            assert!((0.93..1.07).contains(&share), "{share}");
        }
    }
}
