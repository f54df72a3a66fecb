//! A pipeline's Avro schema, and its place in the registry.

use crate::kafka::Error;
use crate::output::{Compatibility, Registry, RegistryError, Resolutions};
use crate::pipeline::Pipeline;
use crate::reader::ConversionSettings;

/// What messages need to know about the registered schema. It is empty for other outputs.
#[derive(Debug, Clone, Default)]
pub struct RegisteredSchema {
    id: u32,
    resolutions: Resolutions,
}

impl RegisteredSchema {
    /// It comes before any reading, so trouble with the registry is never a record's fault.
    pub fn register(pipeline: &Pipeline) -> Result<Self, Error> {
        let Some(registry) = &pipeline.conversion.output.registry else {
            return Ok(Self::default());
        };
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

impl Pipeline {
    /// The units that the pipeline's fields keep, because they are registered already.
    pub fn registered_resolutions(&self) -> Result<Resolutions, RegistryError> {
        match &self.conversion.output.registry {
            Some(registry) => registry.resolutions(&self.topics.data, &self.conversion.table(&[])),
            None => Ok(Resolutions::new()),
        }
    }
}

fn schema(pipeline: &Pipeline, resolutions: &Resolutions) -> serde_json::Value {
    let mut pipeline = pipeline.clone();
    pipeline.conversion.output.registered_resolutions = resolutions.clone();
    pipeline.avro_schema()
}
