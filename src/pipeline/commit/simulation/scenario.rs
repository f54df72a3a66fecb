//! What stays the same throughout one history.

use std::time::Duration;

use fastrand::Rng;

use crate::kafka::network::TransactionVersion;
use crate::kafka::{Guarantee, Topic, USUAL_TOPIC_BYTES};
use crate::pipeline::{Order, TopicSet};

pub const DATA: &str = "data";
pub const DEAD_LETTERS: &str = "dead";
pub const PROGRESS: &str = "progress";
pub const EVENTS: &str = "events";

/// The kinds of faults in a history. Each level includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Moves, stale metadata, throttling and errors that are worth a retry. None ends a producer.
    Moves,
    /// Connections break, and one broker at a time dies or freezes. A producer ends only if it
    /// loses the answer to a version 1 `EndTxn`, if its connections to all brokers break in a row,
    /// or if a late request has changed the coordinator's state.
    Failovers,
    /// Crashes, second producers, silence and outages too. Any producer may end.
    Anything,
}

/// The settings of the pipeline and of the cluster.
#[derive(Debug, Clone)]
pub struct Scenario {
    pub severity: Severity,
    pub faults: u32,
    /// One in this many opportunities for a fault is taken.
    pub fault_interval: u32,
    pub guarantee: Guarantee,
    pub version: TransactionVersion,
    /// In version 1, a leader asks the coordinator whether its partition is in the transaction.
    pub verifies: bool,
    /// Metadata has had these since version 7.
    pub has_leader_epochs: bool,
    pub first_epoch: i16,
    pub timeout: Duration,
    pub max_latency: Duration,
    /// The brokers' limit for a batch, which the topics' settings do not show.
    pub broker_bytes: usize,
    pub batch_bytes: usize,
    pub queue_kib: usize,
    pub partitions: u32,
    pub has_keys: bool,
    pub has_events: bool,
    pub order: Order,
}

impl Scenario {
    pub fn new(random: &mut Rng) -> Self {
        let severity =
            [Severity::Moves, Severity::Failovers, Severity::Anything][random.usize(..4).min(2)];
        let is_timeout_short = severity == Severity::Anything;
        Self {
            severity,
            faults: random.u32(..40),
            fault_interval: [5, 15, 50][random.usize(..3)],
            guarantee: match random.u8(..10) {
                0 => Guarantee::None,
                1 | 2 => Guarantee::Idempotence,
                _ => Guarantee::Transactions("lane".into()),
            },
            version: if random.bool() { TransactionVersion::V1 } else { TransactionVersion::V2 },
            verifies: random.bool(),
            has_leader_epochs: random.u8(..8) > 0,
            first_epoch: if random.bool() { 0 } else { i16::MAX - random.i16(1..8) },
            timeout: Duration::from_secs(if is_timeout_short { 15 } else { 60 }),
            max_latency: Duration::from_micros([200, 3000, 15_000][random.usize(..3)]),
            broker_bytes: if random.u8(..6) == 0 { 700 } else { USUAL_TOPIC_BYTES },
            batch_bytes: [100, 100, 250, 2000][random.usize(..4)],
            queue_kib: [1, 2, 64][random.usize(..3)],
            partitions: random.u32(1..=3),
            has_keys: random.bool(),
            has_events: random.bool(),
            order: if random.u8(..4) == 0 { Order::None } else { Order::File },
        }
    }

    pub fn is_transactional(&self) -> bool {
        matches!(self.guarantee, Guarantee::Transactions(_))
    }

    pub fn topics(&self) -> TopicSet<Topic> {
        let topic = |name: &str, partitions| Topic {
            name: name.into(),
            partitions,
            max_bytes: USUAL_TOPIC_BYTES,
            is_compacted: name == PROGRESS,
            is_recompressed: false,
            times: Default::default(),
            replaces_times: false,
        };
        TopicSet {
            routed: Vec::new(),
            data: topic(DATA, self.partitions),
            dead_letters: topic(DEAD_LETTERS, self.partitions.min(2)),
            progress: topic(PROGRESS, 1),
            events: self.has_events.then(|| topic(EVENTS, 1)),
            history: None,
        }
    }
}
