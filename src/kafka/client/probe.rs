//! Questions about topics that need no administrator's client.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::metadata::Metadata;

use super::acls;
use super::context::{Client, Context, TIMEOUT};
use super::hints::{ANOTHER_HOST, is_unverified};
use crate::kafka::{Error, KafkaSettings, Operation};

pub struct Probe {
    client: Client<BaseConsumer<Context>>,
    settings: KafkaSettings,
}

impl Probe {
    pub fn new(settings: &KafkaSettings) -> Result<Self, Error> {
        let config = settings.client_config(&[], &[("isolation.level", "read_uncommitted")]);
        Ok(Self { client: Client::new(&config)?, settings: settings.clone() })
    }

    pub fn metadata(&self, topic: &str) -> Result<Metadata, Error> {
        // A refused password or certificate shows only between tries, so the first are short.
        let mut waits = [250, 750, 4000].map(Duration::from_millis).into_iter().peekable();
        loop {
            match self
                .client
                .fetch_metadata(Some(topic), waits.next())
                .map_err(|error| self.explain(Operation::Connect, &error))
            {
                Err(Error::Unavailable(_)) if waits.peek().is_some() => {}
                Err(error) if is_unverified(&error.to_string()) && self.trusts_other_host() => {
                    let brokers = &self.settings.brokers;
                    return Err(Error::Refused(format!(
                        "cannot reach Kafka at {brokers}: {ANOTHER_HOST}"
                    )));
                }
                other => return other,
            }
        }
    }

    /// Whether the broker's certificate passes when its names are ignored. The connection that
    /// finds out presents no password or token, and names no topic of ours.
    fn trusts_other_host(&self) -> bool {
        let mut settings = self.settings.clone();
        settings.properties.retain(|name, _| !name.starts_with("sasl."));
        let lenient =
            [("security.protocol", "ssl"), ("ssl.endpoint.identification.algorithm", "none")];
        settings.properties.extend(lenient.map(|(name, value)| (name.into(), value.into())));
        let Ok(probe) = Self::new(&settings) else { return false };
        let handshake =
            |_| match probe.client.fetch_metadata(Some("tailsift"), Duration::from_millis(100)) {
                Ok(_) => Some(true),
                Err(error) => {
                    let account = probe.explain(Operation::Connect, &error).to_string();
                    probe.client.context().trouble().map(|_| !is_unverified(&account))
                }
            };
        (0..30).find_map(handshake).unwrap_or(false)
    }

    /// Nothing if there is no such topic.
    pub fn partitions(&self, topic: &str) -> Result<Option<u32>, Error> {
        let metadata = self.metadata(topic)?;
        let Some(found) = metadata.topics().first() else { return Ok(None) };
        match found.error().map(Code::from) {
            None => Ok(Some(found.partitions().len() as u32).filter(|&count| count > 0)),
            Some(Code::UnknownTopicOrPartition | Code::UnknownTopic) => Ok(None),
            Some(code) => {
                Err(self.explain(Operation::Describe(topic), &KafkaError::MetadataFetch(code)))
            }
        }
    }

    /// The offset after the last record, whether or not its transaction has ended.
    pub fn high_watermark(&self, topic: &str, partition: i32) -> Result<i64, Error> {
        let watermarks = self.client.fetch_watermarks(topic, partition, TIMEOUT);
        watermarks
            .map(|(_, high)| high)
            .map_err(|error| self.explain(Operation::Describe(topic), &error))
    }

    pub fn allows(&self, task: Operation) -> Option<bool> {
        acls::allows(self.client.client(), task)
    }

    pub fn explain(&self, task: Operation, error: &KafkaError) -> Error {
        // Polling hands the queued troubles to the context.
        while self.client.poll(Duration::from_millis(1)).is_some() {}
        self.client.context().explain(task, error)
    }
}
