//! Settings from a file and the command line. Only `cli` uses this module.
//!
//! `source` merges the two into one TOML document, and `deserializer` reads that into the structs
//! in `tables`. Each struct is then resolved into the types that the other modules define.

mod command_options;
mod defaults;
mod deserializer;
mod error;
mod input_files;
mod json_schema;
mod paths;
mod place;
mod source;
mod tables;
mod values;

pub use error::ConfigError;
pub use input_files::{FileContents, InputFiles, is_special};
pub use json_schema::json_schema;
pub use paths::address_of;
pub use source::{ConfigSource, Override, RequiredSettings};
pub use tables::daemon::Config;
