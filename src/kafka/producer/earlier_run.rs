//! Whether the brokers know a transactional id, which they remember apart from any topic.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientContext, Statistics};

use super::tuning::{Safeguard, Tuning};
use crate::kafka::KafkaSettings;
use crate::kafka::client::TIMEOUT;

/// librdkafka tells a producer's epoch only in its statistics.
#[derive(Default)]
struct EpochContext(OnceLock<i64>);

impl ClientContext for EpochContext {
    fn stats(&self, statistics: Statistics) {
        if let Some(state) = statistics.eos.filter(|state| state.producer_epoch >= 0) {
            self.0.get_or_init(|| state.producer_epoch);
        }
    }

    fn error(&self, _: KafkaError, _: &str) {}
}

impl ProducerContext for EpochContext {
    type DeliveryOpaque = ();

    fn delivery(&self, _: &DeliveryResult<'_>, (): ()) {}
}

/// Takes the id, so its owner is fenced and says how often it was taken before. That is its epoch.
pub fn take_id(settings: &KafkaSettings, id: &str) -> KafkaResult<u64> {
    let mut config = Tuning::new(settings, Safeguard::Transactions(id), &[], 1).config;
    config.set("statistics.interval.ms", "20");
    let producer: BaseProducer<_> = config.create_with_context(EpochContext::default())?;
    producer.init_transactions(TIMEOUT)?;
    let deadline = Instant::now() + TIMEOUT;
    while Instant::now() < deadline {
        producer.poll(Duration::from_millis(5));
        if let Some(&epoch) = producer.context().0.get() {
            return Ok(epoch.cast_unsigned());
        }
    }
    Err(KafkaError::Global(Code::OperationTimedOut))
}
