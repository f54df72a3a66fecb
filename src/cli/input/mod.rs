//! What a command is given: its pipeline, and the files to read.

mod files;
mod selector;
mod stored;

pub use files::{InputReader, Inputs};
pub use selector::{PipelineSelector, SourceSelector};
