//! How a producer batches and queues.

use std::ops::RangeInclusive;
use std::time::Duration;

use rdkafka::ClientConfig;

use crate::kafka::{KafkaSettings, Topic, room_within};

/// Short, because a dead writer's open transaction holds up every reader of the progress topic.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(15);
const QUEUE_MIB: RangeInclusive<usize> = 12..=32;
/// Each queued message costs about this much besides its own bytes.
const MESSAGE_OVERHEAD_BYTES: usize = 128;
/// Files that are read side by side keep about this many partitions busy.
const USUAL_BUSY_PARTITIONS: u32 = 4;

/// What keeps a producer's retries from writing a record twice.
#[derive(Debug, Clone, Copy)]
pub enum Safeguard<'a> {
    /// Under this transactional id.
    Transactions(&'a str),
    Idempotence,
    /// For records that do no harm twice. An idempotent producer often waits 500 ms for its id.
    None,
}

/// The limits that a producer sets to the size and length of a transaction.
#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    /// The most that waits for the brokers' acknowledgement.
    pub queue_bytes: u64,
    /// What is left of a transaction's timeout once it has been open for `commit_interval`.
    pub spare_time: Duration,
}

/// A producer's librdkafka properties, and the limits that follow from them.
pub struct Tuning {
    pub config: ClientConfig,
    /// For a record's delivery, and for a transaction.
    pub timeout: Duration,
    pub capacity: Capacity,
}

impl Tuning {
    /// `spread` is the most partitions that the records of one file go to.
    pub fn new(
        settings: &KafkaSettings,
        safeguard: Safeguard,
        topics: &[&Topic],
        spread: u32,
    ) -> Self {
        let timeout = match settings.number("transaction.timeout.ms") {
            Some(milliseconds) => Duration::from_millis(milliseconds as u64),
            None => TRANSACTION_TIMEOUT + settings.commit_interval,
        };
        let limits = || topics.iter().map(|topic| topic.max_bytes);
        // A batch waits until it is full, so the queue needs room for two on each busy partition.
        let batches = 2 * spread.max(USUAL_BUSY_PARTITIONS) as usize;
        let usual_queue_bytes = batches.clamp(*QUEUE_MIB.start(), *QUEUE_MIB.end()) << 20;
        let queue_messages = usual_queue_bytes / MESSAGE_OVERHEAD_BYTES;
        let wanted_bytes = settings.number("batch.size").unwrap_or(usual_queue_bytes / batches);
        // A batch that a topic refuses is never split, so it would fail for ever.
        let batch_bytes = limits().map(room_within).fold(wanted_bytes, usize::min).max(1);
        let message_bytes = limits().fold(1000, usize::max).min(1_000_000_000);
        let queue_kib = settings
            .number("queue.buffering.max.kbytes")
            .unwrap_or(usual_queue_bytes.max(2 * message_bytes) >> 10);

        let timeout_name = match safeguard {
            Safeguard::Transactions(_) => "transaction.timeout.ms",
            Safeguard::Idempotence | Safeguard::None => "message.timeout.ms",
        };
        let defaults = [
            ("enable.idempotence", "true"),
            ("compression.type", "lz4"),
            ("partitioner", "murmur2_random"),
            // A commit flushes, so this delays nothing. Once a batch has lingered, librdkafka spins
            // on a core until the batch before it is acknowledged.
            ("linger.ms", "500"),
            ("batch.num.messages", &queue_messages.div_ceil(batches).to_string()),
            ("queue.buffering.max.messages", &queue_messages.to_string()),
            ("queue.buffering.max.kbytes", &queue_kib.to_string()),
            (timeout_name, &timeout.as_millis().to_string()),
        ];
        let fixed = [
            ("batch.size", &*batch_bytes.to_string()),
            ("message.max.bytes", &message_bytes.to_string()),
        ];
        let mut config = settings.client_config(&defaults, &fixed);
        match safeguard {
            Safeguard::Transactions(id) => config.set("transactional.id", id),
            Safeguard::Idempotence => &mut config,
            Safeguard::None => config.set("enable.idempotence", "false"),
        };
        let spare_time = timeout.saturating_sub(settings.commit_interval);
        let capacity = Capacity { queue_bytes: (queue_kib as u64) << 10, spare_time };
        Self { config, timeout, capacity }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_commit_interval_leaves_no_more_time_for_the_commit() {
        let settings =
            KafkaSettings { commit_interval: Duration::from_secs(300), ..KafkaSettings::default() };
        let tuning = Tuning::new(&settings, Safeguard::Transactions("id"), &[], 1);
        assert_eq!(tuning.capacity.spare_time, TRANSACTION_TIMEOUT);
    }
}
