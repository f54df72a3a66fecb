//! A pipeline's topics as they are now, and its schema's place in the registry.

use super::{Pipeline, TopicSet};
use crate::kafka::{Error, Topic, Topics, at_once};
use crate::output::RegistryError;
use crate::reader::Recipe;
use crate::record::room_within;

#[derive(Debug, Clone)]
pub struct Destinations {
    pub topics: TopicSet<Topic>,
    schema_id: u32,
}

impl Destinations {
    pub fn find(pipeline: &Pipeline, may_create: bool) -> Result<Self, Error> {
        let (cluster, wanted) = (Topics::connect(&pipeline.kafka)?, pipeline.wanted_topics());
        let get = |wanted| if may_create { cluster.provide(wanted) } else { cluster.get(wanted) };
        let found = at_once(wanted.iter().copied(), get)?;
        Ok(Self { topics: TopicSet::from_ordered(found), schema_id: register_schema(pipeline)? })
    }

    /// The pipeline's recipe, with the limits of these topics.
    pub fn recipe(&self, pipeline: &Pipeline) -> Recipe {
        let TopicSet { data, dead_letters, progress, .. } = &self.topics;
        let mut recipe = pipeline.recipe_within(data.max_bytes, dead_letters.max_bytes);
        recipe.limits.position_bytes = room_within(progress.max_bytes);
        recipe.output.schema_id = self.schema_id;
        recipe
    }
}

/// It comes before any reading, so trouble with the registry is never a record's fault.
fn register_schema(pipeline: &Pipeline) -> Result<u32, Error> {
    let Some(registry) = &pipeline.recipe.output.registry else { return Ok(0) };
    registry.register(&pipeline.topics.data, &pipeline.avro_schema()).map_err(|error| match error {
        RegistryError::Unavailable { .. } => Error::Unavailable(error.to_string()),
        RegistryError::Refused { .. } => Error::Refused(error.to_string()),
    })
}
