//! A pipeline's Avro schema, and its place in the registry.

use crate::output::{Compatibility, Registry, RegistryError, Resolutions, avro};
use crate::pipeline::{LaneError, Pipeline};
use crate::reader::ConversionSettings;

/// The id and the time units of the registered schema. It is empty for other outputs than Avro.
#[derive(Debug, Clone, Default)]
pub struct RegisteredSchema {
    id: u32,
    resolutions: Resolutions,
}

impl RegisteredSchema {
    /// This runs before any file is read, so an error of the registry never makes a dead letter.
    pub fn register(pipeline: &Pipeline) -> Result<Self, LaneError> {
        let Some(registry) = &pipeline.conversion.output.registry else {
            return Ok(Self::default());
        };
        let register = || {
            let resolutions = pipeline.registered_resolutions()?;
            let id = registry.register(&pipeline.topics.data, &schema(pipeline, &resolutions))?;
            Ok(Self { id, resolutions })
        };
        register().map_err(|error: RegistryError| match error {
            RegistryError::Unavailable { .. } => LaneError::Temporary(error.to_string()),
            RegistryError::Refused { .. } => LaneError::Blocked(error.to_string()),
        })
    }

    pub fn apply_to(&self, conversion: &mut ConversionSettings) {
        conversion.output.schema_id = self.id;
        conversion.output.registered_resolutions = self.resolutions.clone();
    }

    /// Says what registering would do, and changes nothing.
    pub fn check(pipeline: &Pipeline, registry: &Registry) -> anyhow::Result<String> {
        let schema = schema(pipeline, &pipeline.registered_resolutions()?);
        Ok(match registry.check(&pipeline.topics.data, &schema)? {
            Compatibility::Registered(id) => format!("the schema is registered, with the id {id}"),
            Compatibility::NewVersion => {
                "the schema is compatible, and will be a new version".into()
            }
            Compatibility::NewSubject => "the schema will be the first of its subject".into(),
        })
    }
}

fn schema(pipeline: &Pipeline, resolutions: &Resolutions) -> serde_json::Value {
    let mut conversion = pipeline.conversion.clone();
    conversion.output.registered_resolutions = resolutions.clone();
    avro::schema(&conversion.table(&[]), &pipeline.topics.data)
}
