//! Finds or creates the topics of a pipeline, and registers its schema.

use super::registered_schema::RegisteredSchema;
use crate::kafka::{Cluster, Error, Topic, in_parallel};
use crate::pipeline::{LaneError, Pipeline, TopicSet};
use crate::reader::ConversionSettings;
use crate::record::room_within;

/// A pipeline's topics as they are now, and its registered schema.
#[derive(Debug, Clone)]
pub struct Destinations {
    pub topics: TopicSet<Topic>,
    schema: RegisteredSchema,
}

impl Destinations {
    pub fn find(pipeline: &Pipeline, may_create: bool) -> Result<Self, LaneError> {
        let (cluster, wanted) = (Cluster::connect(&pipeline.kafka)?, pipeline.wanted_topics());
        let get = if may_create { Cluster::get_or_create } else { Cluster::get };
        let topics =
            TopicSet::from_ordered(in_parallel(wanted.iter(), |spec| get(&cluster, *spec))?);
        check_compaction(pipeline, &topics.data)?;
        Ok(Self { topics, schema: RegisteredSchema::register(pipeline)? })
    }

    /// The pipeline's conversion settings, with the limits of these topics.
    pub fn conversion(&self, pipeline: &Pipeline) -> ConversionSettings {
        let TopicSet { data, dead_letters, progress, .. } = &self.topics;
        let mut conversion = pipeline.conversion_within(data.max_bytes, dead_letters.max_bytes);
        conversion.limits.position_bytes = room_within(progress.max_bytes);
        conversion.limits.requires_key = data.is_compacted;
        self.schema.apply_to(&mut conversion);
        conversion
    }
}

/// A compacted data topic keeps each key's last record, so it needs keys, and their order.
///
/// The other topics may be compacted: a dead letter's key is its own id, and an event's is its
/// path.
pub fn check_compaction(pipeline: &Pipeline, data: &Topic) -> Result<(), Error> {
    let reason = if !data.is_compacted {
        return Ok(());
    } else if pipeline.conversion.output.key.is_empty() {
        "refuses records without a key; set key, or use a topic with cleanup.policy=delete"
    } else if pipeline.lanes > 1 && pipeline.file_order.is_none() {
        "order does not hold between lanes, so a key could end on an older value; set lanes = 1, \
         or file_order = \"any\" to accept that"
    } else {
        return Ok(());
    };
    Err(Error::Refused(format!("the topic {} is compacted, and {reason}", data.name)))
}
