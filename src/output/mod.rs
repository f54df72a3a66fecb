//! Values to messages.

pub mod avro;
mod avro_decoder;
mod connect;
mod dead_letter;
mod excerpt;
pub mod json;
mod registry;
mod scalar;
mod table;
mod template;
mod warehouse;

use std::collections::BTreeMap;

use serde::Deserialize;

pub use avro_decoder::AvroDecoder;
pub use dead_letter::{AnyDeadLetter, BadRecord, DeadLetter, DeadLetterWriter};
pub use excerpt::Excerpt;
pub use registry::{Compatibility, Credentials, Registry, RegistryError, RegistryTls};
pub use scalar::Resolution;
pub use table::{EXTRA, OutputSchema, PolicyEffects, RESCUED};
pub use template::Template;
pub use warehouse::Warehouse;

use crate::record::MetadataField;

/// A pipeline's settings for what it publishes.
#[derive(Debug, Clone, Default)]
pub struct Output {
    pub kind: OutputType,
    /// Added to every record, each under its name.
    pub fields: Vec<(String, MetadataField)>,
    pub headers: bool,
    /// The columns of the message key.
    pub key: Vec<String>,
    pub registry: Option<Registry>,
    /// What the registry calls the Avro schema. It stays 0 where nothing is published.
    pub schema_id: u32,
    pub registered_resolutions: Resolutions,
}

/// The units that times and timestamps have in the registry, by their names in the settings.
pub type Resolutions = BTreeMap<String, Resolution>;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutputType {
    #[default]
    Json,
    Raw,
    Avro,
    ConnectJson,
}

impl OutputType {
    /// Whether all messages follow one schema, which the declared columns make.
    pub fn is_typed(self) -> bool {
        matches!(self, Self::Avro | Self::ConnectJson)
    }
}

impl Output {
    /// Whether good records need their line number, which is not free to count.
    pub fn shows_lines(&self) -> bool {
        self.headers || self.fields.iter().any(|(_, fact)| *fact == MetadataField::Line)
    }
}
