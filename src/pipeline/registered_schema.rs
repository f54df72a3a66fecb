//! A pipeline's Avro schema, and its place in the registry.

use super::Pipeline;
use crate::kafka::Error;
use crate::output::{Registry, RegistryError, Resolutions, Standing};
use crate::reader::Recipe;

/// What messages need to know about the registered schema. It is empty for other outputs.
#[derive(Debug, Clone, Default)]
pub struct RegisteredSchema {
    id: u32,
    resolutions: Resolutions,
}

impl RegisteredSchema {
    /// It comes before any reading, so trouble with the registry is never a record's fault.
    pub fn register(pipeline: &Pipeline) -> Result<Self, Error> {
        let Some(registry) = &pipeline.recipe.output.registry else { return Ok(Self::default()) };
        let register = || {
            let resolutions = pipeline.registered_resolutions()?;
            let id = registry.register(&pipeline.topics.data, &schema(pipeline, &resolutions))?;
            Ok(Self { id, resolutions })
        };
        register().map_err(|error: RegistryError| match error {
            RegistryError::Unavailable { .. } => Error::Unavailable(error.to_string()),
            RegistryError::Refused { .. } => Error::Refused(error.to_string()),
        })
    }

    pub fn apply_to(&self, recipe: &mut Recipe) {
        recipe.output.schema_id = self.id;
        recipe.output.registered_resolutions = self.resolutions.clone();
    }

    /// Says what registering would do, and changes nothing.
    pub fn check(pipeline: &Pipeline, registry: &Registry) -> anyhow::Result<String> {
        let schema = schema(pipeline, &pipeline.registered_resolutions()?);
        Ok(match registry.check(&pipeline.topics.data, &schema)? {
            Standing::Registered(id) => format!("the schema is registered, with the id {id}"),
            Standing::NewVersion => "the schema is compatible, and will be a new version".into(),
            Standing::NewSubject => "the schema will be the first of its subject".into(),
        })
    }
}

impl Pipeline {
    /// The units that the pipeline's fields keep, because they are registered already.
    pub fn registered_resolutions(&self) -> Result<Resolutions, RegistryError> {
        match &self.recipe.output.registry {
            Some(registry) => registry.resolutions(&self.topics.data, &self.recipe.table(&[])),
            None => Ok(Resolutions::new()),
        }
    }
}

fn schema(pipeline: &Pipeline, resolutions: &Resolutions) -> serde_json::Value {
    let mut pipeline = pipeline.clone();
    pipeline.recipe.output.registered_resolutions = resolutions.clone();
    pipeline.avro_schema()
}
