//! What a command is given: its pipeline, and the files to read.

mod files;
mod selector;
mod stored;
mod time;

pub use files::{InputReader, Inputs};
pub use selector::{PipelineSelector, SourceSelector};
pub use time::parse_time;
