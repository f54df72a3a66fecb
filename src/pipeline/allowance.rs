//! How large a transaction may grow under a backlog.
//!
//! A commit empties the pipe, so fewer are faster. But a transaction must never time out, however
//! slow the link is, so the allowance starts small and follows what commits are seen to take.

use std::time::Duration;

use crate::kafka::Capacity;

const LEAST_BYTES: u64 = 1 << 20;
const MOST_GROWTH: f64 = 64.0;
const LEAST_FILLING: Duration = Duration::from_millis(1500);
/// A transaction is filled for this many times the length of a commit, if its timeout leaves room.
const FILLING_PER_COMMIT: u32 = 12;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Allowance {
    pub bytes: u64,
    pub filling: Duration,
}

impl Allowance {
    pub const FIRST: Self = Self { bytes: LEAST_BYTES, filling: LEAST_FILLING };

    /// After a transaction of `bytes`, whose commit took `duration`.
    pub fn after(self, bytes: u64, duration: Duration, capacity: Capacity) -> Self {
        let longest_step = capacity.spare_time / 4;
        let safe_bytes = bytes as f64 * longest_step.div_duration_f64(duration).min(MOST_GROWTH);
        let bytes = match safe_bytes as u64 {
            _ if duration > longest_step => (bytes.min(capacity.queue_bytes) / 2).max(LEAST_BYTES),
            // A commit waits for no more than the queue, so from here on size is no risk.
            safe_bytes if safe_bytes > capacity.queue_bytes => u64::MAX,
            safe_bytes => safe_bytes.max(self.bytes),
        };
        let filling = (duration * FILLING_PER_COMMIT).max(LEAST_FILLING).min(longest_step);
        Self { bytes, filling }
    }
}

/// What a lane has learnt about its link, which must outlast a failed attempt.
#[derive(Debug, Default)]
pub struct SharedAllowance {}

impl SharedAllowance {
    /// The most bytes of a file that one batch may cover.
    pub fn block_bytes(&self) -> usize {
        crate::reader::Limits::default().block_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CAPACITY: Capacity =
        Capacity { queue_bytes: 12 << 20, spare_time: Duration::from_secs(15) };

    /// The allowances that follow one another on a link that carries this much.
    fn on_link(bytes_per_second: u64, first: Allowance) -> Vec<(Allowance, Duration)> {
        let mut allowance = first;
        let commit = |_| {
            let queued = allowance.bytes.min(CAPACITY.queue_bytes);
            let duration = Duration::from_secs_f64(queued as f64 / bytes_per_second as f64);
            allowance = allowance.after(queued, duration, CAPACITY);
            (allowance, duration)
        };
        (0..8).map(commit).collect()
    }

    #[test]
    fn a_fast_link_lifts_the_limit_with_one_commit() {
        assert_eq!(on_link(50 << 20, Allowance::FIRST)[0].0.bytes, u64::MAX);
    }

    #[test]
    fn no_link_that_carries_the_first_transaction_makes_a_later_one_time_out() {
        for kib_per_second in [100, 300, 1000, 3000, 10_000] {
            for (allowance, duration) in on_link(kib_per_second << 10, Allowance::FIRST) {
                assert!(allowance.filling + duration < CAPACITY.spare_time, "{kib_per_second}");
            }
        }
    }

    #[test]
    fn a_link_that_slows_down_gets_a_limit_again() {
        let unlimited = Allowance { bytes: u64::MAX, ..Allowance::FIRST };
        assert!(on_link(1 << 20, unlimited).last().unwrap().1 <= CAPACITY.spare_time / 4);
    }
}
