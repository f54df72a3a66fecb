//! Values to messages.

mod avro_decoder;
mod dead_letter;
mod encoder;
mod encoders;
mod excerpt;
pub mod json;
mod registry;
mod schema;
mod settings;
mod warehouse;

pub use avro_decoder::AvroDecoder;
pub use dead_letter::{AnyDeadLetter, BadRecord, DeadLetter, DeadLetterWriter, WrongKey};
pub use encoder::{Encoder, EncoderSettings, OutputRecord, Rescued, Unencodable};
pub use encoders::scalar::{decimal_text, message_time};
pub use encoders::{OutputType, avro};
pub use excerpt::Excerpt;
pub use registry::{Compatibility, Credentials, Registry, RegistryError, RegistryTls};
pub use schema::{EXTRA, OutputSchema, RESCUED, TimeUnit, TimeUnits};
pub use settings::{Output, PolicyEffects};
pub use warehouse::Warehouse;
