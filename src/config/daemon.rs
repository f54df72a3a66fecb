//! The top level, `[kafka]` and `[http]`.

use std::net::ToSocketAddrs;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use super::section::{Section, Setting};
use super::{Config, RequiredSettings, Result, pipeline, topics};
use crate::kafka::{Delivery, KafkaSettings};
use crate::pipeline::OtherPipelines;

pub const TOP_KEYS: &[&str] = &["node", "threads", "kafka", "http", "pipelines"];
pub const KAFKA_KEYS: &[&str] =
    &["brokers", "delivery", "commit_interval", "create_topics", "properties"];
pub const HTTP_KEYS: &[&str] = &["listen", "status_page"];

/// What a pipeline takes from outside its own table.
pub struct GlobalSettings {
    pub node: Arc<str>,
    pub kafka: Arc<KafkaSettings>,
    pub needs: RequiredSettings,
    /// The settings behind `node` and `kafka`, as text to compare.
    pub contents: String,
}

pub fn read(top: &Section, needs: RequiredSettings) -> Result<Config> {
    let host_name = || rustix::system::uname().nodename().to_string_lossy().into_owned();
    let node = top.read("node", |node| {
        node.parse(pipeline::NAME_RULE, |text| pipeline::is_name(text).then(|| text.into()))
    })?;
    let node: Arc<str> = node.unwrap_or_else(host_name).into();
    let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
    let http = top.section("http", HTTP_KEYS)?;
    let address = |listen: &Setting| {
        listen.parse("an address such as \"127.0.0.1:9780\"", |text| {
            text.to_socket_addrs().ok()?.next()
        })
    };

    let kafka = top.section("kafka", KAFKA_KEYS)?;
    let names_brokers = kafka.has("brokers");
    let kafka = Arc::new(if needs == RequiredSettings::Nothing {
        KafkaSettings::default()
    } else {
        read_kafka(&kafka)?
    });
    let contents = top.contents(|key| ["node", "kafka"].contains(&key));
    let surroundings = GlobalSettings { node: node.clone(), kafka, needs, contents };
    let tables = top.read_or_default("pipelines", Setting::entries)?;
    let mut pipelines: Vec<_> = tables
        .iter()
        .map(|(name, table)| pipeline::read(name, table, &surroundings))
        .collect::<Result<_>>()?;
    if pipelines.is_empty() {
        return Err(top.error("pipelines", "there is none; add a table such as [pipelines.orders]"));
    }
    for (own, (_, table)) in pipelines.iter().zip(&tables) {
        topics::check_purposes(own, &pipelines).map_err(|reason| table.error(reason))?;
    }
    OtherPipelines::introduce(&mut pipelines);
    Ok(Config {
        node,
        threads: top.read("threads", |threads| threads.number(1..=1024))?.unwrap_or_else(cores),
        listen: http.read("listen", address)?,
        status_page: http.read("status_page", Setting::flag)?,
        names_brokers,
        pipelines,
    })
}

fn read_kafka(kafka: &Section) -> Result<KafkaSettings> {
    let usual = KafkaSettings::default();
    let brokers = kafka.read_or_default("brokers", Setting::texts)?.join(",");
    if brokers.trim().is_empty() {
        return Err(kafka.error(
            "brokers",
            "this is required; pass a -c FILE that sets it, or --brokers HOST:PORT",
        ));
    }
    let delivery = kafka.read_or_default("delivery", Setting::choice)?;
    let properties = kafka.read_or_default("properties", Setting::dotted_entries)?;
    let interval = kafka.read("commit_interval", |interval| {
        interval.duration(Duration::ZERO..=Duration::from_secs(600))
    })?;
    let settings = KafkaSettings {
        brokers,
        delivery,
        commit_interval: interval.unwrap_or(usual.commit_interval),
        create_topics: kafka.read("create_topics", Setting::flag)?.unwrap_or(usual.create_topics),
        properties: properties
            .into_iter()
            .map(|(name, value)| read_property(name, &value, delivery))
            .collect::<Result<_>>()?,
        ..usual
    };
    settings.check_properties().map_err(|reason| kafka.error("properties", reason))?;
    Ok(settings)
}

fn read_property(name: String, setting: &Setting, delivery: Delivery) -> Result<(String, String)> {
    let mut value = setting.text()?;
    if name.ends_with(".location") && !["", "probe"].contains(&value.as_str()) {
        value = setting.path()?;
    }
    KafkaSettings::check_property(&name, &value, delivery)
        .map_err(|reason| setting.error(reason))?;
    Ok((name, value))
}
