//! How large a transaction may grow under a backlog.
//!
//! A commit waits for all records in flight, so fewer commits are faster. But a transaction that
//! times out has sent its records in vain, so the limit starts small and follows what commits are
//! seen to take.
//!
//! One quick commit is enough to raise it, until the link has once been slow. From then on it rises
//! only after a whole period of quick commits, because a quota lets any short burst through.

use std::time::{Duration, Instant};

use crate::kafka::Capacity;
use crate::reader::SizeLimits;

const FIRST_BYTES: u64 = 1 << 20;
/// A transaction that is slow at this size is slow for some other reason than its size.
const MIN_BYTES: u64 = 16 << 10;
const MIN_BLOCK_BYTES: usize = 4 << 10;
const UNLIMITED: u64 = u64::MAX;
const MAX_GROWTH: f64 = 64.0;
/// A timeout does not say by how much a transaction was too large, and each costs a long wait.
const SHRINK_FACTOR: u64 = 8;
const MIN_FILL_TIME: Duration = Duration::from_millis(1500);
/// A transaction is filled for this many times the length of a commit, if its timeout leaves room.
const FILL_TIME_PER_COMMIT: u32 = 12;
/// Longer than the 11 s over which a broker measures a quota by default.
const GROWTH_PERIOD: Duration = Duration::from_secs(15);

/// The limits to the size and the length of the next transaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TransactionLimits {
    /// A transaction takes no further batch once it holds this much.
    pub bytes: u64,
    /// How long a transaction takes further batches under a backlog.
    pub fill_time: Duration,
    /// Set once a broker has refused a batch as too large.
    pub batch_limit: Option<BatchLimit>,
    /// Set once a single batch has been too much for the link.
    block_bytes: Option<usize>,
    /// Set once the link has been slow.
    period: Option<Period>,
}

/// A limit for Kafka batches that is lower than the topics' settings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BatchLimit {
    pub bytes: usize,
    /// The sum of the topics' limits at the time. If that has changed, it explains the refusal.
    pub topic_bytes: usize,
}

/// The size of a transaction.
#[derive(Debug, Clone, Copy, Default)]
pub struct TransactionSize {
    pub bytes: u64,
    /// The bytes of files that it covers.
    pub input_bytes: u64,
}

/// The commits since the limit last changed, all of which were quick.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Period {
    start: Instant,
    total_bytes: u64,
    largest_bytes: u64,
}

impl Period {
    fn starting(start: Instant) -> Self {
        Self { start, total_bytes: 0, largest_bytes: 0 }
    }
}

impl Default for TransactionLimits {
    fn default() -> Self {
        Self {
            bytes: FIRST_BYTES,
            fill_time: MIN_FILL_TIME,
            batch_limit: None,
            block_bytes: None,
            period: None,
        }
    }
}

impl TransactionLimits {
    /// Adjusts the limits after a transaction of `bytes`, whose commit took `duration`.
    pub fn committed(&mut self, bytes: u64, duration: Duration, capacity: Capacity, now: Instant) {
        let max_step = capacity.spare_time / 4;
        self.fill_time = (duration * FILL_TIME_PER_COMMIT).max(MIN_FILL_TIME).min(max_step);
        if duration > max_step {
            // A cluster that is slow to answer, at any size, would only get more commits to do.
            let floor = if duration > 2 * max_step { MIN_BYTES } else { FIRST_BYTES };
            return self.lower_to((bytes.min(capacity.queue_bytes) / 2).max(floor), bytes, now);
        }
        let safe_bytes = match &mut self.period {
            None => (bytes as f64 * max_step.div_duration_f64(duration).min(MAX_GROWTH)) as u64,
            Some(period) => {
                period.total_bytes += bytes;
                period.largest_bytes = period.largest_bytes.max(bytes);
                if now < period.start + GROWTH_PERIOD {
                    return;
                }
                let ended = std::mem::replace(period, Period::starting(now));
                (2 * ended.largest_bytes).max(ended.total_bytes / 10)
            }
        };
        // A commit waits for no more than the queue, so beyond that size is no risk.
        let is_any_size_safe = safe_bytes > capacity.queue_bytes;
        self.bytes = if is_any_size_safe { UNLIMITED } else { self.bytes.max(safe_bytes) };
    }

    pub fn timed_out(&mut self, size: TransactionSize, now: Instant) {
        // Only its last batch can take a transaction beyond the limit.
        if size.bytes / 2 > self.bytes {
            let block_bytes = size.input_bytes.min(self.block_bytes() as u64) / SHRINK_FACTOR;
            self.block_bytes = Some((block_bytes as usize).max(MIN_BLOCK_BYTES));
        }
        self.lower_to((size.bytes / SHRINK_FACTOR).clamp(MIN_BYTES, FIRST_BYTES), size.bytes, now);
    }

    fn lower_to(&mut self, bytes: u64, slow_bytes: u64, now: Instant) {
        if slow_bytes > MIN_BYTES {
            self.bytes = self.bytes.min(bytes);
            self.period = Some(Period::starting(now));
        }
    }

    /// Whether batches have shrunk as far as they can. A record is never split.
    pub fn is_smallest(&self) -> bool {
        self.block_bytes() == MIN_BLOCK_BYTES
    }

    /// Lifts the limit on batches if the link has become fast, and says whether it did.
    pub fn restore_block_bytes(&mut self) -> bool {
        self.block_bytes.take_if(|_| self.bytes == UNLIMITED).is_some()
    }

    /// The most bytes of a file that one batch may cover. An attempt reads this once.
    pub fn block_bytes(&self) -> usize {
        self.block_bytes.unwrap_or(SizeLimits::default().block_bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(15);
    const CAPACITY: Capacity = Capacity { queue_bytes: 12 << 20, spare_time: TIMEOUT };
    /// How many times larger a batch is than its block.
    const EXPANSION: u64 = 3;
    const FAST: f64 = 50e6;

    /// A lane with an endless backlog.
    struct Model {
        limits: TransactionLimits,
        now: Instant,
        timeouts: u32,
        committed_bytes: u64,
    }

    impl Model {
        fn new() -> Self {
            let limits = TransactionLimits::default();
            Self { limits, now: Instant::now(), timeouts: 0, committed_bytes: 0 }
        }

        /// `link` gives the seconds that it takes to send so many bytes.
        fn transact(&mut self, link: impl FnOnce(f64) -> f64) {
            let batch_bytes = EXPANSION * self.limits.block_bytes() as u64;
            let bytes = self.limits.bytes.min(CAPACITY.queue_bytes).next_multiple_of(batch_bytes);
            let duration = Duration::from_secs_f64(link(bytes as f64));
            self.now += duration.min(TIMEOUT);
            if duration < TIMEOUT {
                self.committed_bytes += bytes;
                self.limits.committed(bytes, duration, CAPACITY, self.now);
            } else {
                self.timeouts += 1;
                let size = TransactionSize { bytes, input_bytes: bytes / EXPANSION };
                self.limits.timed_out(size, self.now);
            }
        }

        fn run(&mut self, seconds: u64, mut link: impl FnMut(f64) -> f64) {
            let end = self.now + Duration::from_secs(seconds);
            while self.now < end {
                self.transact(&mut link);
            }
        }
    }

    #[test]
    fn a_fast_link_lifts_the_limit_with_one_commit() {
        let mut model = Model::new();
        model.transact(|bytes| bytes / FAST);
        assert_eq!(model.limits.bytes, UNLIMITED);
    }

    #[test]
    fn no_link_that_carries_the_first_transaction_makes_a_later_one_time_out() {
        for rate in [110e3, 300e3, 1e6, 3e6, 10e6] {
            let mut model = Model::new();
            model.run(3600, |bytes| bytes / rate);
            assert_eq!(model.timeouts, 0, "at {rate} bytes a second");
        }
    }

    #[test]
    fn a_link_that_is_too_slow_for_one_batch_is_used_in_full_after_a_few_timeouts() {
        for rate in [2e3, 5e3, 20e3, 50e3, 100e3] {
            for was_fast in [false, true] {
                let mut model = Model::new();
                model.run(was_fast.into(), |bytes| bytes / FAST);
                model.committed_bytes = 0;
                model.run(3600, |bytes| bytes / rate);
                assert!(model.timeouts <= 6, "{} timeouts at {rate}", model.timeouts);
                assert!(model.committed_bytes as f64 > rate * 3500.0, "at {rate}");
            }
        }
    }

    #[test]
    fn the_bursts_that_a_quota_allows_mislead_it_only_once() {
        const RATE: f64 = 200e3;
        const BURST: f64 = 10.0 * RATE;
        let mut model = Model::new();
        for _ in 0..10 {
            let mut credit = BURST;
            model.run(300, |bytes| {
                let excess = (bytes - credit).max(0.0);
                credit = (credit - bytes).max(0.0);
                0.01 + excess / RATE
            });
            model.now += Duration::from_secs(600);
        }
        assert_eq!(model.timeouts, 1);
    }

    #[test]
    fn an_outage_leaves_batches_whole_and_limits_transactions_for_one_period() {
        let mut model = Model::new();
        model.run(1, |bytes| bytes / FAST);
        model.transact(|_| 60.0);
        assert_eq!((model.limits.bytes, model.limits.block_bytes), (FIRST_BYTES, None));
        model.run(GROWTH_PERIOD.as_secs(), |bytes| bytes / FAST);
        assert_eq!(model.limits.bytes, UNLIMITED);
    }

    #[test]
    fn a_record_that_is_too_large_for_the_link_leaves_nothing_to_shrink() {
        let mut limits = TransactionLimits::default();
        for _ in 0..4 {
            assert!(!limits.is_smallest());
            let size = TransactionSize { bytes: 900_000, input_bytes: 900_000 };
            limits.timed_out(size, Instant::now());
        }
        assert!(limits.is_smallest());
    }

    #[test]
    fn a_slow_heartbeat_says_nothing_about_size() {
        let mut limits = TransactionLimits::default();
        limits.timed_out(TransactionSize::default(), Instant::now());
        limits.committed(0, TIMEOUT, CAPACITY, Instant::now());
        assert_eq!((limits.bytes, limits.period), (FIRST_BYTES, None));
    }

    #[test]
    fn batches_get_their_size_back_when_the_link_is_fast_again() {
        let mut model = Model::new();
        model.run(600, |bytes| bytes / 20e3);
        assert!(!model.limits.restore_block_bytes());
        model.run(2 * GROWTH_PERIOD.as_secs(), |bytes| bytes / FAST);
        assert!(model.limits.restore_block_bytes());
        assert_eq!(model.limits.block_bytes(), SizeLimits::default().block_bytes);
    }
}
