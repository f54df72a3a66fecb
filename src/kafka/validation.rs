//! Finds `kafka.properties` that are valid one by one, but with which no client would start.

use rdkafka::ClientConfig;
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::consumer::BaseConsumer;
use rdkafka::error::KafkaError;
use rdkafka::producer::BaseProducer;

use super::client::Context;
use super::producer::{Safeguard, Tuning};
use super::security::check_sasl;
use super::{Delivery, KafkaSettings};

/// Makes no connection and reads no file.
pub fn check_properties(settings: &KafkaSettings) -> Result<(), String> {
    check_sasl(settings)?;
    check_clients(settings)
}

/// librdkafka compares properties only when it makes a client, so this makes one of each kind,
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
    let of_lanes = match settings.delivery {
        Delivery::ExactlyOnce => Safeguard::Transactions("tailsift"),
        Delivery::AtLeastOnce => Safeguard::Idempotence,
    };
    for safeguard in [of_lanes, Safeguard::None] {
        let Tuning { config, timeout, .. } = Tuning::new(&trial, safeguard, &[], 1);
        try_client::<BaseProducer<Context>>(&config).map_err(|reason| {
            let uses_alias = settings.properties.contains_key("delivery.timeout.ms");
            let name = if uses_alias { "delivery.timeout.ms" } else { "message.timeout.ms" };
            let reason = reason.replace("message.timeout.ms", name);
            if reason.contains("transaction.timeout.ms") {
                let limit = timeout.as_millis();
                format!("{reason}; transaction.timeout.ms is {limit}, so change one of the two")
            } else {
                reason
            }
        })?;
    }
    try_client::<BaseConsumer<Context>>(&trial.client_config(&[], &[]))
}

fn try_client<T: FromClientConfigAndContext<Context>>(config: &ClientConfig) -> Result<(), String> {
    match config.create_with_context::<_, T>(Context::default()) {
        Ok(_) => Ok(()),
        Err(KafkaError::ClientCreation(reason)) => Err(reason.replace('`', "")),
        Err(error) => Err(error.to_string()),
    }
}
