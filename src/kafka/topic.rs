//! The description of a topic, as a pipeline needs it and as the brokers have it.

use std::sync::Arc;
use std::time::Duration;

use super::Error;
use crate::reader::TimeLimits;

/// Kafka's default for a topic's `max.message.bytes`.
pub const USUAL_TOPIC_BYTES: usize = 1_048_588;

/// What fits a topic's limit, with room for a batch's framing and for compression that grows it.
pub const fn room_within(topic_bytes: usize) -> usize {
    topic_bytes.saturating_sub(160 + topic_bytes / 200)
}

/// What a topic is used for, which decides the settings that it needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TopicPurpose {
    Records,
    /// A new one is compacted if the data topic is.
    Route,
    DeadLetters,
    /// The consumer group hands out one partition for each lane.
    Progress {
        lanes: u16,
    },
    History {
        retention: Duration,
    },
    /// The paths from `notifications`, which are of use for seconds only.
    Hints,
}

/// A topic that a pipeline needs. It may not exist yet.
#[derive(Debug, Clone, Copy)]
pub struct TopicSpec<'a> {
    pub name: &'a str,
    pub purpose: TopicPurpose,
    /// The pipeline's data topic, whose replicas the progress and dead-letter topics match.
    pub data_topic: &'a str,
}

/// A topic that exists.
#[derive(Debug, Clone)]
pub struct Topic {
    pub name: Arc<str>,
    pub partitions: u32,
    /// The largest batch that it takes.
    pub max_bytes: usize,
    /// It keeps only the last record of each key, and rejects a record without one.
    pub is_compacted: bool,
    /// It has a `compression.type` of its own, so a broker may compress each batch again.
    pub is_recompressed: bool,
    /// A limit that it does not have, or that is not known, is nothing.
    pub times: TimeLimits,
    /// The broker gives each record the time at which it arrives.
    pub replaces_times: bool,
}

impl Topic {
    /// For writing small records to a topic that is known to exist.
    pub fn assumed(name: &Arc<str>) -> Self {
        Self {
            name: name.clone(),
            partitions: 1,
            max_bytes: USUAL_TOPIC_BYTES,
            is_compacted: true,
            is_recompressed: true,
            times: TimeLimits::default(),
            replaces_times: false,
        }
    }
}

impl TopicSpec<'_> {
    pub(super) fn missing(&self) -> Error {
        Error::Refused(format!("the topic {} does not exist", self.name))
    }

    pub(super) fn min_partitions(&self) -> u16 {
        if let TopicPurpose::Progress { lanes } = self.purpose { lanes } else { 1 }
    }
}
