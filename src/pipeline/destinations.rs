//! A pipeline's topics as they are now, and its schema's place in the registry.

use super::registered_schema::RegisteredSchema;
use super::{Pipeline, TopicSet};
use crate::kafka::{Error, Topic, Topics, at_once};
use crate::reader::Recipe;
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
        Ok(Self {
            topics: TopicSet::from_ordered(found),
            schema: RegisteredSchema::register(pipeline)?,
        })
    }

    /// The pipeline's recipe, with the limits of these topics.
    pub fn recipe(&self, pipeline: &Pipeline) -> Recipe {
        let TopicSet { data, dead_letters, progress, .. } = &self.topics;
        let mut recipe = pipeline.recipe_within(data.max_bytes, dead_letters.max_bytes);
        recipe.limits.position_bytes = room_within(progress.max_bytes);
        self.schema.apply_to(&mut recipe);
        recipe
    }
}
