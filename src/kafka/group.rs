//! The consumer group that hands out the lanes of a shared source.
//!
//! It only says who should own a lane. Safety comes from fencing, so an answer may be stale.

use std::collections::BTreeSet;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};

use super::client::{Client, Context};
use super::{Error, Settings, Task};

pub struct Group {
    name: String,
    consumer: Client<BaseConsumer<Context>>,
    partitions: BTreeSet<i32>,
}

impl Group {
    pub fn join(settings: &Settings, name: &str, topic: &str) -> Result<Self, Error> {
        let defaults = [("session.timeout.ms", "10000"), ("heartbeat.interval.ms", "1000")];
        let fixed = [
            ("group.id", name),
            ("group.protocol", "classic"),
            // Lanes that stay with their owner are not interrupted.
            ("partition.assignment.strategy", "cooperative-sticky"),
            ("enable.auto.commit", "false"),
            ("auto.offset.reset", "latest"),
        ];
        let consumer = Client::new(&settings.client_config(&defaults, &fixed))?;
        let group = Self { name: name.into(), consumer, partitions: BTreeSet::new() };
        group.consumer.subscribe(&[topic]).map_err(|error| group.explain(&error))?;
        Ok(group)
    }

    /// Takes part in the group for a moment, and gives the partitions that are ours now.
    /// Nothing until the group has first answered.
    pub fn poll(&mut self) -> Result<Option<&BTreeSet<i32>>, Error> {
        if let Some(Err(error)) = self.consumer.poll(Duration::from_millis(100))
            && let refusal @ Error::Refused(_) = self.explain(&error)
        {
            return Err(refusal);
        }
        let assignment = self.consumer.assignment().map_err(|error| self.explain(&error))?;
        let partitions = assignment.elements().iter().map(|element| element.partition()).collect();
        if partitions != self.partitions {
            // The partitions are tokens. Their records are of no use here.
            self.consumer.pause(&assignment).map_err(|error| self.explain(&error))?;
            self.partitions = partitions;
        }
        Ok(self.consumer.context().assigned.get().map(|()| &self.partitions))
    }

    /// Says goodbye, so that the others need not wait for the session to time out.
    pub fn leave(mut self) {
        self.consumer.close();
    }

    fn explain(&self, error: &rdkafka::error::KafkaError) -> Error {
        self.consumer.context().explain(Task::Join(&self.name), error)
    }
}
