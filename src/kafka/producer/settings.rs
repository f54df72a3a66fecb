//! The `kafka.properties` that reach the producer, under librdkafka's names.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use strum::VariantNames;

use super::network::Address;
use super::partitioner::Partitioner;
use super::record_batch::{BatchCompression, Codec};
use crate::kafka::settings::FALSE;
use crate::kafka::{Delivery, KafkaSettings};

/// Short, because a dead writer's open transaction holds up every reader of the progress topic.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(15);
/// Enough to keep five full batches in flight while the next ones are compressed.
const QUEUE_BYTES: usize = 24 << 20;
/// Before compression. A consumer decompresses a whole batch at a time.
const MAX_BATCH_BYTES: usize = 4 << 20;
const METADATA_INTERVAL: Duration = Duration::from_secs(300);
const DEFAULT_PORT: u16 = 9092;

/// These tune only librdkafka's producer.
const IGNORED: [&str; 15] = [
    "batch.num.messages",
    "enable.gapless.guarantee",
    "linger.ms",
    "max.in.flight",
    "max.in.flight.requests.per.connection",
    "message.copy.max.bytes",
    "message.send.max.retries",
    "produce.offset.report",
    "queue.buffering.backpressure.threshold",
    "queue.buffering.max.messages",
    "queue.buffering.max.ms",
    "queuing.strategy",
    "request.timeout.ms",
    "retries",
    "sticky.partitioning.linger.ms",
];

/// The means by which a producer keeps a record from being written twice.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Guarantee {
    /// Transactions under this transactional id.
    Transactions(Arc<str>),
    Idempotence,
    /// For records that do no harm twice. Before Kafka 2.8, idempotence needs an ACL of its own.
    None,
}

/// The settings of one producer.
#[derive(Debug, Clone)]
pub struct ProducerSettings {
    pub bootstrap: Vec<Address>,
    pub guarantee: Guarantee,
    /// How long a transaction may be open, and how long any wait may last without progress.
    pub timeout: Duration,
    pub commit_interval: Duration,
    pub compression: BatchCompression,
    pub partitioner: Partitioner,
    /// The limit for one batch, before compression.
    pub batch_bytes: usize,
    /// The limit for all unacknowledged records, before compression.
    pub queue_bytes: usize,
    pub metadata_interval: Duration,
}

impl Guarantee {
    /// The guarantee that `kafka.delivery` asks of a writer with this transactional id.
    pub fn of(settings: &KafkaSettings, id: &str) -> Self {
        let is_false = |value: &str| FALSE.contains(&&*value.to_lowercase());
        match settings.delivery {
            Delivery::ExactlyOnce => Self::Transactions(id.into()),
            _ if property(settings, &["enable.idempotence"]).is_some_and(is_false) => Self::None,
            Delivery::AtLeastOnce => Self::Idempotence,
        }
    }
}

impl ProducerSettings {
    /// The error names the property that is wrong.
    pub fn new(settings: &KafkaSettings, guarantee: Guarantee) -> Result<Self, String> {
        // Zero and -1 stand for "never" in librdkafka. The default then applies.
        let duration = |names| -> Result<_, String> {
            let milliseconds = parse::<i64>(settings, names)?.filter(|&number| number > 0);
            Ok(milliseconds.map(|number| Duration::from_millis(number.cast_unsigned())))
        };
        let transaction_timeout = duration(&["transaction.timeout.ms"])?
            .unwrap_or(TRANSACTION_TIMEOUT + settings.commit_interval);
        let timeout = match guarantee {
            Guarantee::Transactions(_) => transaction_timeout,
            _ => duration(&["message.timeout.ms", "delivery.timeout.ms"])?
                .unwrap_or(transaction_timeout),
        };
        let codec = parse(settings, &["compression.type", "compression.codec"])?;
        let level = parse(settings, &["compression.level"])?.filter(|&level| level >= 0);
        let queue_kib = parse::<usize>(settings, &["queue.buffering.max.kbytes"])?;
        Ok(Self {
            bootstrap: parse_brokers(&settings.brokers)?,
            guarantee,
            timeout,
            commit_interval: settings.commit_interval,
            compression: BatchCompression { codec: codec.unwrap_or(Codec::Lz4), level },
            partitioner: parse(settings, &["partitioner"])?.unwrap_or_default(),
            batch_bytes: parse(settings, &["batch.size"])?.unwrap_or(MAX_BATCH_BYTES),
            queue_bytes: queue_kib.map_or(QUEUE_BYTES, |kib| kib << 10),
            metadata_interval: duration(&["topic.metadata.refresh.interval.ms"])?
                .unwrap_or(METADATA_INTERVAL),
        })
    }
}

/// A sentence for each property that is set and would have tuned a producer, but has no effect.
pub fn ignored_properties(settings: &KafkaSettings) -> Vec<String> {
    let mut ignored = Vec::from_iter(IGNORED.map(|name| (name, "on tailsift's producer")));
    if settings.delivery == Delivery::ExactlyOnce {
        let reason = "under exactly_once, where transaction.timeout.ms applies";
        ignored.extend([("message.timeout.ms", reason), ("delivery.timeout.ms", reason)]);
    }
    let codec = parse(settings, &["compression.type", "compression.codec"]);
    if !matches!(codec, Ok(Some(Codec::Gzip | Codec::Zstd))) {
        ignored.push(("compression.level", "unless compression.type is gzip or zstd"));
    }
    ignored.retain(|(name, _)| property(settings, &[name]).is_some());
    ignored.iter().map(|(name, reason)| format!("{name} has no effect {reason}")).collect()
}

/// Says which values a property of the producer takes, if `value` is not one of them.
pub fn check_producer_property(name: &str, value: &str) -> Result<(), String> {
    let (value, name) = (value.trim(), name.strip_prefix("topic.").unwrap_or(name));
    let choices = match name {
        "compression.type" | "compression.codec" if value.parse::<Codec>().is_err() => {
            Codec::VARIANTS
        }
        "partitioner" if value.parse::<Partitioner>().is_err() => Partitioner::VARIANTS,
        "batch.size" | "queue.buffering.max.kbytes" if value.parse::<usize>().is_err() => {
            return Err("expected a whole number, without a unit".into());
        }
        _ => return Ok(()),
    };
    Err(format!("expected one of {}", choices.join(", ")))
}

/// Reads `kafka.brokers`.
pub fn parse_brokers(brokers: &str) -> Result<Vec<Address>, String> {
    brokers.split([',', ' ']).filter(|address| !address.is_empty()).map(parse_address).collect()
}

/// `names` are the aliases of one property. librdkafka also takes them with `topic.` before them.
fn property<'a>(settings: &'a KafkaSettings, names: &[&str]) -> Option<&'a str> {
    let get = |name: &str| settings.properties.get(name).map(String::as_str);
    names.iter().find_map(|name| get(name).or(get(&format!("topic.{name}"))))
}

fn parse<T: FromStr>(settings: &KafkaSettings, names: &[&str]) -> Result<Option<T>, String> {
    let parsed = property(settings, names).map(|value| value.trim().parse());
    parsed.transpose().map_err(|_| format!("{} has a value that tailsift cannot use", names[0]))
}

/// Reads `host`, `host:port` or `[address]:port`, with or without a protocol before it.
fn parse_address(written: &str) -> Result<Address, String> {
    let address = written.split_once("://").map_or(written, |(_protocol, rest)| rest);
    let (host, port) = match address.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => (host, port.parse()),
        _ => (address, Ok(DEFAULT_PORT)),
    };
    let port = port.map_err(|_| format!("the broker {written} has no valid port"))?;
    let host = Some(host.trim_matches(['[', ']'])).filter(|host| !host.is_empty());
    Ok(Address { host: host.unwrap_or("localhost").into(), port })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(properties: &[(&str, &str)]) -> KafkaSettings {
        let properties = properties.iter().map(|&(name, value)| (name.into(), value.into()));
        KafkaSettings { properties: properties.collect(), ..KafkaSettings::default() }
    }

    #[test]
    fn addresses_are_read_as_librdkafka_reads_them() {
        for (written, read) in [
            ("a:1", "a:1"),
            ("a", "a:9092"),
            (":1", "localhost:1"),
            ("SSL://a:1", "a:1"),
            ("[::1]:1", "::1:1"),
            ("[::1]", "::1:9092"),
            ("::1", "::1:9092"),
        ] {
            assert_eq!(parse_address(written).unwrap().to_string(), read);
        }
        assert!(parse_address("a:port").is_err());
    }

    #[test]
    fn a_property_either_has_an_effect_or_is_reported() {
        let settings = with(&[
            ("topic.compression.codec", "ZSTD"),
            ("compression.level", "7"),
            ("delivery.timeout.ms", "3000"),
            ("linger.ms", "5"),
        ]);
        let producer = ProducerSettings::new(&settings, Guarantee::Idempotence).unwrap();
        assert_eq!(producer.compression, BatchCompression { codec: Codec::Zstd, level: Some(7) });
        assert_eq!(producer.timeout, Duration::from_secs(3));
        let names = |settings| {
            let sentences = ignored_properties(settings).into_iter();
            Vec::from_iter(sentences.map(|sentence| sentence.split(' ').next().unwrap().to_owned()))
        };
        let with_level = with(&[("compression.level", "7")]);
        assert_eq!(names(&settings), ["linger.ms", "delivery.timeout.ms"]);
        assert_eq!(names(&with_level), ["compression.level"]);
    }
}
