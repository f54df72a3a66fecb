//! The top level, `[kafka]` and `[http]`.

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZero;
use std::sync::Arc;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;

use super::pipeline::{
    GlobalSettings, NAME_RULE, PipelineTable, check_topic_purposes, drop_clashing_histories,
    is_name,
};
use crate::config::defaults;
use crate::config::deserializer::{Deferred, Options, deserialize};
use crate::config::error::{ConfigError, Result};
use crate::config::input_files::InputFiles;
use crate::config::place::{File, Place};
use crate::config::source::{ConfigSource, RequiredSettings};
use crate::config::values::{Choice, Number, Time, text_values};
use crate::kafka::{
    Delivery, KafkaSettings, check_producer_property, check_properties, ignored_properties,
    parse_brokers,
};
use crate::pipeline::{OtherPipelines, Pipeline};

/// The keys of `DaemonTable`. `--set` takes any other key for a pipeline's.
const TOP_KEYS: &[&str] =
    &["node", "threads", "watch_config", "kafka", "http", "defaults", "pipelines"];

/// The configuration file of tailsift.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "tailsift")]
pub struct DaemonTable {
    /// The name under which this host stores its positions in local files. Set it if the host name
    /// can change. Default: the host name.
    node: Option<Node>,
    /// The number of parsing threads. All pipelines share them. Default: the available cores.
    threads: Option<Number<1, 1024>>,
    /// Whether the daemon [reloads by itself](deployment.md#reloading-when-files-change) when this
    /// file changes, or one that it names. Default: `false`.
    watch_config: bool,
    kafka: Deferred<KafkaTable>,
    http: HttpTable,
    /// Keys for every pipeline. A pipeline's own value wins, and tables merge.
    // The values are read in each pipeline, since a table may be complete only there.
    #[serde(rename = "defaults")]
    _defaults: Deferred<PipelineTable>,
    /// One table for each pipeline. A pipeline's positions are stored under its name.
    pipelines: BTreeMap<String, PipelineTable>,
}

/// The connection to Kafka.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct KafkaTable {
    /// The brokers' addresses, as a list or separated by commas. Required.
    brokers: Vec<String>,
    /// Use `at_least_once` for brokers without transactions. A crash can then repeat records.
    /// Default: `exactly_once`.
    delivery: Choice<Delivery>,
    /// The minimum time between two commits. Default: `100ms`.
    commit_interval: Option<Time<0, 600>>,
    /// Whether a pipeline creates its missing topics when it starts. Default: `true`.
    create_topics: Option<bool>,
    /// Properties for [TLS and SASL](security.md) and for [tuning](producer.md#properties). Default: lz4
    /// compression, murmur2 partitioner.
    properties: Options,
}

/// The HTTP server.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct HttpTable {
    /// The address of the [metrics, health checks and status page](metrics.md).
    /// Default: `127.0.0.1:9780`.
    listen: Option<Address>,
    /// Whether to serve the status page. The page shows the contents of records.
    /// Default: `true` only on a loopback address.
    status_page: Option<bool>,
}

text_values! {
    /// The name of this host.
    Node(String), NAME_RULE, |text| is_name(text).then(|| text.into());

    /// A host and a port.
    Address(SocketAddr), "an address such as \"127.0.0.1:9780\"",
    |text| text.to_socket_addrs().ok()?.next();
}

/// All settings, checked and resolved.
pub struct Config {
    pub node: Arc<str>,
    pub threads: usize,
    pub watches_files: bool,
    pub listen: Option<SocketAddr>,
    pub status_page: Option<bool>,
    /// Whether `kafka.brokers` is set, even if the values in `[kafka]` were not read.
    pub names_brokers: bool,
    pub pipelines: Vec<Pipeline>,
}

impl Config {
    pub fn load(source: &ConfigSource, required: RequiredSettings) -> Result<Self> {
        Self::load_from(&InputFiles::default(), source, required)
    }

    /// Like `load`, for a caller that needs to know which files were read.
    pub fn load_from(
        inputs: &InputFiles,
        source: &ConfigSource,
        required: RequiredSettings,
    ) -> Result<Self> {
        let file = source.file.as_deref().map(|path| File::read(path, inputs)).transpose()?;
        let document = source.merge(file.as_ref(), TOP_KEYS)?;
        let root = Place::root(file.as_ref(), &document, inputs);
        deserialize::<DaemonTable>(&root)?.resolve(&root, required)
    }

    /// For commands that work on one pipeline.
    pub fn only_pipeline(&self) -> Result<&Pipeline> {
        self.pipelines.iter().exactly_one().map_err(|all| {
            let names = all.map(|pipeline| &pipeline.name).join(", ");
            ConfigError(format!("choose one of {names} with --pipeline"))
        })
    }
}

impl DaemonTable {
    fn resolve(mut self, at: &Place, required: RequiredSettings) -> Result<Config> {
        let host_name = || rustix::system::uname().nodename().to_string_lossy().into_owned();
        let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
        let (kafka, tables) = (at.key("kafka"), at.key("pipelines"));
        let mut contents = at.contents(&|key| ["node", "kafka"].contains(&key));
        let global = GlobalSettings {
            node: self.node.map_or_else(host_name, |node| node.0).into(),
            kafka: Arc::new(match required {
                RequiredSettings::Nothing => KafkaSettings::default(),
                _ => self.kafka.read(&kafka)?.resolve(&kafka, &mut contents)?,
            }),
            required,
            contents,
        };
        defaults::check(&at.key("defaults"), &tables)?;
        let in_order = tables.entries().filter_map(|(name, at)| {
            Some(self.pipelines.remove(name)?.resolve(name, &at, &global))
        });
        let mut pipelines: Vec<_> = in_order.try_collect()?;
        if pipelines.is_empty() {
            return Err(tables.error("no pipeline is set; add a table such as [pipelines.orders]"));
        }
        drop_clashing_histories(&mut pipelines);
        for (own, (_, at)) in pipelines.iter().zip(tables.entries()) {
            check_topic_purposes(own, &pipelines).map_err(|reason| at.error(reason))?;
        }
        OtherPipelines::introduce(&mut pipelines);
        Ok(Config {
            node: global.node,
            threads: self.threads.map_or_else(cores, |threads| threads.0),
            watches_files: self.watch_config,
            listen: self.http.listen.map(|address| address.0),
            status_page: self.http.status_page,
            names_brokers: kafka.has("brokers"),
            pipelines,
        })
    }
}

impl KafkaTable {
    /// Adds the certificates and keys to `contents`, since a client reads them only when it starts.
    fn resolve(self, at: &Place, contents: &mut String) -> Result<KafkaSettings> {
        let default = KafkaSettings::default();
        let mut settings = KafkaSettings {
            brokers: self.brokers.join(","),
            delivery: self.delivery.0,
            commit_interval: self.commit_interval.map_or(default.commit_interval, |time| time.0),
            create_topics: self.create_topics.unwrap_or(default.create_topics),
            properties: self.properties.0,
            ..default
        };
        if settings.brokers.trim_matches([',', ' ', '\t', '\n']).is_empty() {
            let message = "this is required; pass a -c FILE that sets it, or --brokers HOST:PORT";
            return Err(at.key("brokers").error(message));
        }
        parse_brokers(&settings.brokers).map_err(|reason| at.key("brokers").error(reason))?;
        let properties = at.key("properties");
        for (name, value) in &mut settings.properties {
            let at = properties.key(name);
            if name.ends_with(".location") && !["", "probe"].contains(&value.as_str()) {
                *value = at.file_path(value)?;
                contents.push_str(&format!("{:?}", at.inputs.checksum(value.as_ref())));
            }
            check_producer_property(name, value)
                .and_then(|()| KafkaSettings::check_property(name, value, settings.delivery))
                .map_err(|reason| at.error(reason))?;
        }
        check_properties(&settings).map_err(|reason| properties.error(reason))?;
        for sentence in ignored_properties(&settings) {
            tracing::warn!("kafka.properties: {sentence}; remove it");
        }
        Ok(settings)
    }
}
