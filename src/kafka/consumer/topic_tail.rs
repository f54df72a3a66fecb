//! Follows partition 0 of a topic, outside any consumer group and without blocking.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jiff::Timestamp;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::TopicReader;
use super::topic_reader::{WITHOUT_GROUP, is_harmless};
use crate::kafka::client::{Context, KafkaClient};
use crate::kafka::{Error, KafkaSettings, Operation, Result};

/// A consumer that gets each record as soon as it is written. It reconnects by itself.
pub struct TopicTail {
    topic: Arc<str>,
    consumer: KafkaClient<BaseConsumer<Context>>,
}

impl TopicTail {
    /// Begins with the records that were sent at `since`. Only this call blocks.
    pub fn open(settings: &KafkaSettings, topic: &Arc<str>, since: Timestamp) -> Result<Self> {
        let reader = TopicReader::open(settings, topic)?;
        reader.check_acl()?;
        let offset = Offset::Offset(reader.offset_at(0, since)?);
        let defaults = [("fetch.queue.backoff.ms", "50"), ("queued.max.messages.kbytes", "4096")];
        let consumer = KafkaClient::new(&settings.client_config(&defaults, &WITHOUT_GROUP))?;
        let tail = Self { topic: topic.clone(), consumer };
        tail.consumer.context().is_reading.store(true, Relaxed);
        let mut assignment = TopicPartitionList::new();
        let added = assignment.add_partition_offset(topic, 0, offset);
        let assigned = added.and_then(|()| tail.consumer.assign(&assignment));
        assigned.map_err(|error| tail.explain(&error))?;
        Ok(tail)
    }

    /// The keys of up to `max` records that have arrived.
    pub fn take_keys(&self, max: usize) -> Result<Vec<Vec<u8>>> {
        let mut keys = Vec::new();
        for polled in std::iter::from_fn(|| self.consumer.poll(Duration::ZERO)).take(max) {
            match polled {
                Ok(message) => keys.extend(message.key().map(Vec::from)),
                Err(error) if is_harmless(&error) => {}
                Err(error) if let refusal @ Error::Refused(_) = self.explain(&error) => {
                    return Err(refusal);
                }
                Err(_) => {}
            }
        }
        Ok(keys)
    }

    fn explain(&self, error: &KafkaError) -> Error {
        self.consumer.context().explain(Operation::Read(&self.topic), error)
    }
}
