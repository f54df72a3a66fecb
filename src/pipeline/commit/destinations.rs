//! Finds or creates the topics of a pipeline, and registers its schema.

use super::history_topic::find_history;
use crate::kafka::{Cluster, Error, Topic, in_parallel};
use crate::output::{Compatibility, Registry, RegistryError, TimeUnits, avro};
use crate::pipeline::{LaneError, LaneResult, Pipeline, TopicSet};
use crate::reader::ConversionSettings;

/// A pipeline's topics as they are now, and how records are converted for them.
#[derive(Clone)]
pub struct Destinations {
    pub topics: TopicSet<Topic>,
    /// The pipeline's settings, with these topics' limits and the registered schema's id.
    pub conversion: ConversionSettings,
    /// It is set if the pipeline's history is not kept, or not for as long as it should be.
    pub history_warning: Option<String>,
}

impl Destinations {
    pub fn find(pipeline: &Pipeline, may_create: bool) -> LaneResult<Self> {
        let cluster = Cluster::connect(&pipeline.kafka)?;
        let get = if may_create { Cluster::get_or_create } else { Cluster::get };
        let mut wanted = pipeline.wanted_topics();
        let wanted_history = wanted.history.take();
        let mut found = in_parallel(wanted.iter(), |spec| get(&cluster, *spec))?.into_iter();
        let mut topics = wanted.map(|_| found.next().expect("each topic was looked for"));
        let mut history_warning = None;
        if let Some(spec) = wanted_history {
            (topics.history, history_warning) =
                find_history(pipeline, &cluster, || get(&cluster, spec))?;
        }
        topics.for_records().try_for_each(|topic| check_compaction(pipeline, topic))?;
        let mut conversion = pipeline.conversion_for(topics.iter());
        register_schema(pipeline, &mut conversion)?;
        Ok(Self { topics, conversion, history_warning })
    }
}

/// A compacted data topic keeps each key's last record, so it needs keys, and their order.
///
/// The other topics may be compacted: a dead letter's key is its id, and an event's is its path.
pub fn check_compaction(pipeline: &Pipeline, data: &Topic) -> Result<(), Error> {
    let reason = if !data.is_compacted {
        return Ok(());
    } else if pipeline.conversion.output.key.is_empty() {
        "rejects records without a key; set key, or use a topic with cleanup.policy=delete"
    } else if pipeline.lanes > 1 && pipeline.file_order.is_none() {
        "order is not kept between lanes, so compaction could keep an older value of a key; set \
         lanes = 1, or file_order = \"any\" to accept that"
    } else {
        return Ok(());
    };
    Err(Error::Refused(format!("the topic {} is compacted, and {reason}", data.name)))
}

/// Stores the schemas' ids and time units in `conversion`. This runs before any file is read, so an
/// error of the registry never makes a dead letter.
fn register_schema(pipeline: &Pipeline, conversion: &mut ConversionSettings) -> LaneResult {
    let Some(registry) = &pipeline.conversion.output.registry else { return Ok(()) };
    let classify = |error: RegistryError| match error {
        RegistryError::Unavailable { .. } => LaneError::Temporary(error.to_string()),
        RegistryError::Refused { .. } => LaneError::Blocked(error.to_string()),
    };
    let time_units = pipeline.registered_time_units().map_err(classify)?;
    for topic in &mut conversion.topics {
        let id = registry.register(&topic.name, &schema(pipeline, &topic.name, &time_units));
        topic.schema_id = id.map_err(classify)?;
    }
    conversion.output.registered_time_units = time_units;
    Ok(())
}

/// Says what registering would do, and changes nothing.
pub fn check_schema(
    pipeline: &Pipeline,
    registry: &Registry,
    topic: &str,
) -> anyhow::Result<String> {
    let schema = schema(pipeline, topic, &pipeline.registered_time_units()?);
    Ok(match registry.check(topic, &schema)? {
        Compatibility::Registered(id) => format!("the schema is registered, with the id {id}"),
        Compatibility::NewVersion => "the schema is compatible, and will be a new version".into(),
        Compatibility::NewSubject => "the schema will be the first of its subject".into(),
    })
}

fn schema(pipeline: &Pipeline, topic: &str, time_units: &TimeUnits) -> serde_json::Value {
    let mut conversion = pipeline.conversion.clone();
    conversion.output.registered_time_units = time_units.clone();
    avro::schema(&conversion.table(&[]), topic)
}
