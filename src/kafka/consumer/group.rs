//! The consumer group that hands out the lanes of a shared source.
//!
//! It only says who should own a lane. Safety comes from fencing, so an answer may be stale.

use std::collections::BTreeSet;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};

use super::stall::StallTimer;
use crate::kafka::client::{Context, KafkaClient, check_connection};
use crate::kafka::{Error, KafkaSettings, Operation, Result};

const SESSION_TIMEOUT_MS: usize = 10_000;
/// How often librdkafka reports the count of responses.
const STATISTICS_INTERVAL_MS: usize = 1000;

/// This instance's membership in a pipeline's consumer group.
pub struct ConsumerGroup {
    name: String,
    topic: String,
    consumer: KafkaClient<BaseConsumer<Context>>,
    partitions: BTreeSet<i32>,
    silence: StallTimer<u64>,
    /// A longer silence has ended the session.
    max_silence: Duration,
    is_reachable: bool,
}

impl ConsumerGroup {
    pub fn join(settings: &KafkaSettings, name: &str, topic: &str) -> Result<Self> {
        let session_ms = settings.number("session.timeout.ms").unwrap_or(SESSION_TIMEOUT_MS);
        let defaults = [
            ("session.timeout.ms", &*session_ms.to_string()),
            ("heartbeat.interval.ms", "1000"),
            // A frozen broker keeps its connections open, and only a timeout frees a request that
            // was sent to it. That may be the very request that looks for its successor.
            ("socket.timeout.ms", &(session_ms / 2).clamp(2000, 60_000).to_string()),
            // A request to join has no such timeout. It ends when the coordinator is seen to move.
            ("coordinator.query.interval.ms", "1000"),
        ];
        let fixed = [
            ("group.id", name),
            ("group.protocol", "classic"),
            // Lanes that stay with their owner are not interrupted.
            ("partition.assignment.strategy", "cooperative-sticky"),
            ("enable.auto.commit", "false"),
            ("auto.offset.reset", "latest"),
            ("statistics.interval.ms", &STATISTICS_INTERVAL_MS.to_string()),
        ];
        let group = Self {
            name: name.into(),
            topic: topic.into(),
            consumer: KafkaClient::new(&settings.client_config(&defaults, &fixed))?,
            partitions: BTreeSet::new(),
            silence: StallTimer::new(0),
            max_silence: Duration::from_millis((session_ms + 2 * STATISTICS_INTERVAL_MS) as u64),
            is_reachable: true,
        };
        group.consumer.subscribe(&[topic]).map_err(|error| group.explain(&error))?;
        Ok(group)
    }

    /// Takes part in the group for a moment, and gives the partitions that are ours now.
    /// Nothing until the group has first answered. It fails when no broker answers any more.
    pub fn poll(&mut self) -> Result<Option<&BTreeSet<i32>>> {
        if let Some(Err(error)) = self.consumer.poll(Duration::from_millis(100))
            && let error @ Error::Refused(_) = self.explain(&error)
        {
            return Err(error);
        }
        self.check_brokers().inspect_err(|_| self.is_reachable = false)?;
        let assignment = self.consumer.assignment().map_err(|error| self.explain(&error))?;
        let partitions = assignment.elements().iter().map(|element| element.partition()).collect();
        if partitions != self.partitions {
            // Each partition only stands for a lane. Its records are of no use here.
            self.consumer.pause(&assignment).map_err(|error| self.explain(&error))?;
            self.partitions = partitions;
        }
        Ok(self.consumer.context().assigned.get().map(|()| &self.partitions))
    }

    /// Tells the group, so that the others need not wait for the session to time out.
    pub fn leave(mut self) {
        if self.is_reachable {
            self.consumer.close();
        }
    }

    /// A standby sends nothing else, so only this shows that it could not take a lane.
    fn check_brokers(&mut self) -> Result {
        check_connection(self.consumer.client(), &self.topic)?;
        let context = self.consumer.context();
        if self.silence.stalled_for(context.responses()) > self.max_silence {
            let reason = "no broker has answered within session.timeout.ms";
            return Err(context.describe(Operation::Join(&self.name), None, reason));
        }
        Ok(())
    }

    fn explain(&self, error: &rdkafka::error::KafkaError) -> Error {
        self.consumer.context().explain(Operation::Join(&self.name), error)
    }
}
