//! Finds `kafka.properties` that are valid one by one, but with which no client would start.

use rdkafka::consumer::BaseConsumer;
use rdkafka::error::KafkaError;

use super::KafkaSettings;
use super::client::Context;
use super::producer::{Guarantee, ProducerSettings};
use super::security::check_sasl;

/// Makes no connection and reads no file.
pub fn check_properties(settings: &KafkaSettings) -> Result<(), String> {
    check_sasl(settings)?;
    ProducerSettings::new(settings, Guarantee::None)?;
    check_clients(settings)
}

/// librdkafka compares properties only when it makes a client, so this makes one,
/// without brokers or security.
fn check_clients(settings: &KafkaSettings) -> Result<(), String> {
    let mut trial = KafkaSettings { brokers: String::new(), ..settings.clone() };
    let is_for_security = |name: &str| {
        ["security.", "sasl.", "ssl.", "https."].iter().any(|prefix| name.starts_with(prefix))
    };
    trial.properties.retain(|name, _| !is_for_security(name));
    if trial.properties.is_empty() {
        return Ok(());
    }
    let config = trial.client_config(&[], &[]);
    match config.create_with_context::<_, BaseConsumer<_>>(Context::default()) {
        Ok(_) => Ok(()),
        Err(KafkaError::ClientCreation(reason)) => Err(reason.replace('`', "")),
        Err(error) => Err(error.to_string()),
    }
}
