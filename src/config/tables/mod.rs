//! One struct for each table of the configuration file, and its `resolve`.
//!
//! A new setting is a field of a struct, and a line in `resolve`. The field's doc comment is its
//! description in the JSON Schema and in `docs/configuration.md`. That ends with "Required." or
//! "Default: ...", unless the default is none.

mod accept;
mod column;
mod condition;
pub mod daemon;
mod decrypt;
mod expect;
mod format;
mod output;
mod pipeline;
mod protection;
mod rules;
mod shaping;
mod template;
