//! The `[kafka]` settings, and the client properties that follow from them.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use serde::Deserialize;

/// The delivery guarantee depends on these properties, so tailsift sets them itself.
const RESERVED: [&str; 16] = [
    "allow.auto.create.topics",
    "auto.offset.reset",
    "bootstrap.servers",
    "client.rack",
    "delivery.report.only.error",
    "enable.auto.commit",
    "enable.auto.offset.store",
    "enable.partition.eof",
    "group.id",
    "group.instance.id",
    "group.protocol",
    "isolation.level",
    "metadata.broker.list",
    "partition.assignment.strategy",
    "test.mock.num.brokers",
    "transactional.id",
];

/// The `[kafka]` section of the configuration.
#[derive(Clone)]
pub struct KafkaSettings {
    /// Empty for a command that needs no broker.
    pub brokers: String,
    pub delivery: Delivery,
    pub commit_interval: Duration,
    pub create_topics: bool,
    pub properties: BTreeMap<String, String>,
    /// The embedded broker can neither create topics for a client nor describe them.
    pub is_embedded: bool,
}

/// The delivery guarantee.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    #[default]
    ExactlyOnce,
    AtLeastOnce,
}

impl Default for KafkaSettings {
    fn default() -> Self {
        Self {
            brokers: String::new(),
            delivery: Delivery::default(),
            commit_interval: Duration::from_millis(100),
            create_topics: true,
            properties: BTreeMap::new(),
            is_embedded: false,
        }
    }
}

/// The words that librdkafka takes for false.
pub(super) const FALSE: [&str; 3] = ["false", "f", "0"];

impl KafkaSettings {
    /// Says what is wrong with one of `kafka.properties`, without repeating its value.
    pub fn check_property(name: &str, value: &str, delivery: Delivery) -> Result<(), String> {
        let breaks_guarantee = match name.trim_start_matches("topic.") {
            "acks" | "request.required.acks" => !["all", "-1"].contains(&value),
            "enable.idempotence" => value != "true" && delivery == Delivery::ExactlyOnce,
            name => RESERVED.contains(&name),
        };
        if breaks_guarantee {
            return Err("tailsift sets this property itself, to keep its delivery guarantee".into());
        }
        if let Some(outcome) = super::security::check_own_property(name, value) {
            return outcome;
        }
        match ClientConfig::new().set(name, value).create_native_config() {
            Ok(_) => Ok(()),
            Err(KafkaError::ClientConfig(_, reason, ..)) if value.is_empty() => Err(reason),
            Err(KafkaError::ClientConfig(_, reason, ..)) => {
                Err(reason.trim_end().replace(&format!("\"{value}\" "), ""))
            }
            Err(_) => Err("the value contains a NUL character".into()),
        }
    }

    pub(super) fn number(&self, property: &str) -> Option<usize> {
        self.properties.get(property)?.parse().ok()
    }

    /// The user's properties replace `defaults`, and `fixed` replaces those.
    pub(super) fn client_config(
        &self,
        defaults: &[(&str, &str)],
        fixed: &[(&str, &str)],
    ) -> ClientConfig {
        const COMMON: [(&str, &str); 7] = [
            ("client.id", "tailsift"),
            // Connecting on demand can cost half a second on a retry timer.
            ("enable.sparse.connections", "false"),
            ("enable.metrics.push", "false"),
            ("reconnect.backoff.max.ms", "2000"),
            // A topic that has just been created has no leader for a few milliseconds.
            ("retry.backoff.ms", "10"),
            ("socket.keepalive.enable", "true"),
            ("socket.nagle.disable", "true"),
        ];
        let own = self.properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let always =
            [("bootstrap.servers", self.brokers.as_str()), ("allow.auto.create.topics", "false")];
        let mut config = ClientConfig::new();
        config.set_log_level(RDKafkaLogLevel::Info);
        let replaceable = COMMON.iter().chain(defaults).copied();
        for (name, value) in replaceable.chain(own).chain(always).chain(fixed.iter().copied()) {
            config.set(name, value);
        }
        config
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn properties_are_checked_without_showing_their_values() {
        let check = |name, value| KafkaSettings::check_property(name, value, Delivery::ExactlyOnce);
        assert_eq!(check("acks", "all"), Ok(()));
        assert!(check("acks", "1").is_err() && check("transactional.id", "x").is_err());
        assert!(check("linger.millis", "1").unwrap_err().contains("linger.millis"));
        assert!(!check("security.protocol", "hunter2").unwrap_err().contains("hunter2"));
    }
}
