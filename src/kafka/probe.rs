//! Questions about topics that need no administrator's client.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::metadata::Metadata;

use super::client::{Client, Context, TIMEOUT};
use super::{Error, Settings, Task, rights};

pub struct Probe(Client<BaseConsumer<Context>>);

impl Probe {
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        Client::new(&settings.client_config(&[], &[("isolation.level", "read_uncommitted")]))
            .map(Self)
    }

    pub fn metadata(&self, topic: &str) -> Result<Metadata, Error> {
        // A refused password or certificate shows only between tries, so the first are short.
        let mut waits = [250, 750, 4000].map(Duration::from_millis).into_iter().peekable();
        loop {
            match self
                .0
                .fetch_metadata(Some(topic), waits.next())
                .map_err(|error| self.explain(Task::Reach, &error))
            {
                Err(Error::Unavailable(_)) if waits.peek().is_some() => {}
                other => return other,
            }
        }
    }

    /// Nothing if there is no such topic.
    pub fn partitions(&self, topic: &str) -> Result<Option<u32>, Error> {
        let metadata = self.metadata(topic)?;
        let Some(found) = metadata.topics().first() else { return Ok(None) };
        match found.error().map(Code::from) {
            None => Ok(Some(found.partitions().len() as u32).filter(|&count| count > 0)),
            Some(Code::UnknownTopicOrPartition | Code::UnknownTopic) => Ok(None),
            Some(code) => {
                Err(self.explain(Task::Describe(topic), &KafkaError::MetadataFetch(code)))
            }
        }
    }

    /// The offset after the last record, whether or not its transaction has ended.
    pub fn high_watermark(&self, topic: &str, partition: i32) -> Result<i64, Error> {
        let watermarks = self.0.fetch_watermarks(topic, partition, TIMEOUT);
        watermarks
            .map(|(_, high)| high)
            .map_err(|error| self.explain(Task::Describe(topic), &error))
    }

    pub fn allows(&self, task: Task) -> Option<bool> {
        rights::allows(self.0.client(), task)
    }

    pub fn explain(&self, task: Task, error: &KafkaError) -> Error {
        // Polling hands the queued troubles to the context.
        while self.0.poll(Duration::from_millis(1)).is_some() {}
        self.0.context().explain(task, error)
    }
}
