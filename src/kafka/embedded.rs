//! librdkafka's in-memory broker, for `tailsift dev`.
//!
//! It keeps only the last few megabytes of a partition, fences nobody and shows aborted records.

use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;

use super::{Error, KafkaSettings, Result};

/// A broker that runs inside this process.
pub struct EmbeddedBroker(MockCluster<'static, DefaultProducerContext>);

impl EmbeddedBroker {
    /// Each topic gets one partition.
    pub fn start<'a>(topics: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let failed = |error| Error::Refused(format!("cannot start the embedded broker: {error}"));
        let cluster = MockCluster::new(1).map_err(failed)?;
        for topic in topics.into_iter().collect::<std::collections::BTreeSet<_>>() {
            cluster.create_topic(topic, 1, 1).map_err(failed)?;
        }
        Ok(Self(cluster))
    }

    pub fn settings(&self) -> KafkaSettings {
        KafkaSettings {
            brokers: self.0.bootstrap_servers(),
            create_topics: false,
            is_embedded: true,
            ..KafkaSettings::default()
        }
    }
}
