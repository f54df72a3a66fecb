//! Finds `kafka.properties` that are valid one by one, but with which no client would start.

use rdkafka::ClientConfig;
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::consumer::BaseConsumer;
use rdkafka::error::KafkaError;

use super::KafkaSettings;
use super::client::Context;
use super::producer::{Guarantee, ProducerSettings};

const MECHANISMS: [&str; 4] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"];

/// Makes no connection and reads no file.
pub fn check_properties(settings: &KafkaSettings) -> Result<(), String> {
    check_sasl(settings)?;
    ProducerSettings::new(settings, Guarantee::None)?;
    check_clients(settings)
}

/// A trial client would fetch a token, so these are checked by hand.
fn check_sasl(settings: &KafkaSettings) -> Result<(), String> {
    let get = |name: &str| settings.properties.get(name).map(String::as_str);
    let is = |name, value| get(name).is_some_and(|found| found.eq_ignore_ascii_case(value));
    let uses_sasl =
        is("security.protocol", "sasl_ssl") || is("security.protocol", "sasl_plaintext");
    let mechanism = match get("sasl.mechanism").or(get("sasl.mechanisms")) {
        Some(known) if MECHANISMS.contains(&known) => known,
        None if !uses_sasl => return Ok(()),
        _ => return Err(format!("set sasl.mechanism to one of {}", MECHANISMS.join(", "))),
    };
    // Each item holds the names of one property.
    let required: &[&[&str]] = match mechanism {
        _ if !uses_sasl => &[],
        "OAUTHBEARER" if is("enable.sasl.oauthbearer.unsecure.jwt", "true") => &[],
        "OAUTHBEARER" if !is("sasl.oauthbearer.method", "oidc") => {
            return Err("OAUTHBEARER needs sasl.oauthbearer.method = \"oidc\"".into());
        }
        "OAUTHBEARER" if get("sasl.oauthbearer.metadata.authentication.type").is_some() => &[],
        "OAUTHBEARER" if get("sasl.oauthbearer.grant.type").is_some() => {
            &[&["sasl.oauthbearer.token.endpoint.url"]]
        }
        "OAUTHBEARER" => &[
            &["sasl.oauthbearer.token.endpoint.url"],
            &["sasl.oauthbearer.client.id", "sasl.oauthbearer.client.credentials.client.id"],
            &[
                "sasl.oauthbearer.client.secret",
                "sasl.oauthbearer.client.credentials.client.secret",
            ],
        ],
        _ => &[&["sasl.username"], &["sasl.password"]],
    };
    match required.iter().find(|names| names.iter().all(|name| get(name).is_none())) {
        Some(names) => Err(format!("{mechanism} needs {}", names[0])),
        None => Ok(()),
    }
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
    try_client::<BaseConsumer<Context>>(&trial.client_config(&[], &[]))
}

fn try_client<T: FromClientConfigAndContext<Context>>(config: &ClientConfig) -> Result<(), String> {
    match config.create_with_context::<_, T>(Context::default()) {
        Ok(_) => Ok(()),
        Err(KafkaError::ClientCreation(reason)) => Err(reason.replace('`', "")),
        Err(error) => Err(error.to_string()),
    }
}
