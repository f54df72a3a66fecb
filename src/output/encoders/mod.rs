//! The table of outputs. `CONTRIBUTING.md` shows how to add one.

pub mod avro;
mod connect;
mod json;
mod raw;
pub(super) mod scalar;
mod template;

use serde::Deserialize;

use super::encoder::{Encoder, EncoderSettings};

/// A value of the setting `output.type`.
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
    pub fn encoder(self, settings: EncoderSettings) -> Box<dyn Encoder> {
        match self {
            Self::Json => Box::new(json::encoder(settings)),
            Self::Raw => Box::new(raw::Raw),
            Self::Avro => Box::new(avro::encoder(settings)),
            Self::ConnectJson => Box::new(connect::encoder(settings)),
        }
    }

    /// Whether all messages follow one schema, which the declared columns make.
    pub fn is_typed(self) -> bool {
        matches!(self, Self::Avro | Self::ConnectJson)
    }
}
