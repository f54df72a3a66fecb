//! A pipeline's topics as they are now, and its schema's place in the registry.

use super::registered_schema::RegisteredSchema;
use crate::kafka::{Error, Topic, Topics, at_once};
use crate::pipeline::{Pipeline, TopicSet};
use crate::reader::ConversionSettings;
use crate::record::room_within;

#[derive(Debug, Clone)]
pub struct Destinations {
    pub topics: TopicSet<Topic>,
    schema: RegisteredSchema,
}

impl Destinations {
    pub fn find(pipeline: &Pipeline, may_create: bool) -> Result<Self, Error> {
        let (cluster, wanted) = (Topics::connect(&pipeline.kafka)?, pipeline.wanted_topics());
        let get = |wanted| if may_create { cluster.provide(wanted) } else { cluster.get(wanted) };
        let found = at_once(wanted.iter().copied(), get)?;
        let topics = TopicSet::from_ordered(found);
        check_compaction(pipeline, &topics.data)?;
        Ok(Self { topics, schema: RegisteredSchema::register(pipeline)? })
    }

    /// The pipeline's recipe, with the limits of these topics.
    pub fn conversion(&self, pipeline: &Pipeline) -> ConversionSettings {
        let TopicSet { data, dead_letters, progress, .. } = &self.topics;
        let mut conversion = pipeline.recipe_within(data.max_bytes, dead_letters.max_bytes);
        conversion.limits.position_bytes = room_within(progress.max_bytes);
        conversion.limits.requires_key = data.is_compacted;
        self.schema.apply_to(&mut conversion);
        conversion
    }
}

/// A compacted data topic keeps each key's last record, so it needs keys, and their order.
///
/// The other topics may be compacted: a dead letter's key is its own id, and an event's is its path.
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
