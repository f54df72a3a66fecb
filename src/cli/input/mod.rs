//! What a command is given: its pipeline, and the files to read.

mod files;
mod selector;
mod stored;

pub use files::{Inputs, Reading};
pub use selector::{Selector, SourceSelector};
