//! A pipeline's Avro schema, and its place in the registry.

use super::Pipeline;
use crate::kafka::Error;
use crate::output::{Registry, RegistryError, Standing};
use crate::reader::Recipe;

/// What messages need to know about the registered schema. It is empty for other outputs.
#[derive(Debug, Clone, Default)]
pub struct RegisteredSchema {
    id: u32,
}

impl RegisteredSchema {
    /// It comes before any reading, so trouble with the registry is never a record's fault.
    pub fn register(pipeline: &Pipeline) -> Result<Self, Error> {
        let Some(registry) = &pipeline.recipe.output.registry else { return Ok(Self::default()) };
        match registry.register(&pipeline.topics.data, &pipeline.avro_schema()) {
            Ok(id) => Ok(Self { id }),
            Err(error @ RegistryError::Unavailable { .. }) => {
                Err(Error::Unavailable(error.to_string()))
            }
            Err(error @ RegistryError::Refused { .. }) => Err(Error::Refused(error.to_string())),
        }
    }

    pub fn apply_to(&self, recipe: &mut Recipe) {
        recipe.output.schema_id = self.id;
    }

    /// Says what registering would do, and changes nothing.
    pub fn check(pipeline: &Pipeline, registry: &Registry) -> anyhow::Result<String> {
        Ok(match registry.check(&pipeline.topics.data, &pipeline.avro_schema())? {
            Standing::Registered(id) => format!("the schema is registered, with the id {id}"),
            Standing::NewVersion => "the schema is compatible, and will be a new version".into(),
            Standing::NewSubject => "the schema will be the first of its subject".into(),
        })
    }
}
