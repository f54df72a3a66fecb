//! Metadata and offsets of topics, which need no admin client.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::metadata::Metadata;

use super::acls;
use super::context::{Context, KafkaClient, TIMEOUT};
use crate::kafka::security::hints::ANOTHER_HOST;
use crate::kafka::{Error, KafkaSettings, Operation, Result, Topic};

/// A client that only asks questions. It also sees uncommitted offsets.
pub struct Probe {
    client: KafkaClient<BaseConsumer<Context>>,
    settings: KafkaSettings,
}

impl Probe {
    pub fn new(settings: &KafkaSettings) -> Result<Self> {
        let config = settings.client_config(&[], &[("isolation.level", "read_uncommitted")]);
        Ok(Self { client: KafkaClient::new(&config)?, settings: settings.clone() })
    }

    pub fn metadata(&self, topic: &str) -> Result<Metadata> {
        // A rejected password or certificate shows only between tries, so the first are short.
        let mut waits = [250, 750, 4000].map(Duration::from_millis).into_iter().peekable();
        loop {
            let answer = self.client.fetch_metadata(Some(topic), waits.next());
            match answer.map_err(|error| self.explain(Operation::Connect, &error)) {
                Err(Error::Unavailable(_)) if waits.peek().is_some() => {}
                Err(_) if self.has_wrong_host_name() => {
                    let brokers = &self.settings.brokers;
                    let reason = format!("cannot reach Kafka at {brokers}: {ANOTHER_HOST}");
                    return Err(Error::Refused(reason));
                }
                other => return other,
            }
        }
    }

    /// Whether the broker's certificate has failed, but passes when its host names are ignored. The
    /// connection that finds out presents no password or token, and names no topic of ours.
    fn has_wrong_host_name(&self) -> bool {
        if !self.client.context().has_certificate_error() {
            return false;
        }
        let mut settings = self.settings.clone();
        settings.properties.retain(|name, _| !name.starts_with("sasl."));
        let lenient =
            [("security.protocol", "ssl"), ("ssl.endpoint.identification.algorithm", "none")];
        settings.properties.extend(lenient.map(|(name, value)| (name.into(), value.into())));
        let Ok(probe) = Self::new(&settings) else { return false };
        let context = probe.client.context();
        for _ in 0..30 {
            if probe.client.fetch_metadata(Some("tailsift"), Duration::from_millis(100)).is_ok() {
                return true;
            }
            probe.take_errors();
            if context.last_error().is_some() {
                return !context.has_certificate_error();
            }
        }
        false
    }

    /// Nothing if there is no such topic.
    pub fn partitions(&self, topic: &str) -> Result<Option<u32>> {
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
    pub fn high_watermark(&self, topic: &str, partition: i32) -> Result<i64> {
        let watermarks = self.client.fetch_watermarks(topic, partition, TIMEOUT);
        Ok(watermarks.map_err(|error| self.explain(Operation::Describe(topic), &error))?.1)
    }

    /// Whether anything was ever written to the topic, even if it has expired since.
    pub fn was_written_to(&self, topic: &Topic) -> Result<bool> {
        for partition in 0..topic.partitions {
            if self.high_watermark(&topic.name, partition.cast_signed())? > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn allows(&self, operation: Operation) -> Option<bool> {
        // The embedded broker has no ACLs, and would leave the question unanswered.
        (!self.settings.is_embedded).then(|| acls::allows(self.client.client(), operation))?
    }

    pub fn explain(&self, operation: Operation, error: &KafkaError) -> Error {
        self.take_errors();
        self.client.context().explain(operation, error)
    }

    /// Polling hands the queued errors to the context.
    fn take_errors(&self) {
        while self.client.poll(Duration::from_millis(1)).is_some() {}
    }
}
