//! One file's bytes to ordered batches, converted in parallel.
//!
//! Every command that reads goes through here, so a record that previews well is published with
//! the same bytes. Reading can stop after any batch and go on from its bookmark.

mod blocks;
mod compare;
mod content;
mod convert;
mod cutter;
mod engine;
mod error;
mod faults;
mod file;
#[cfg(test)]
mod generated;
mod guesses;
mod holes;
mod loose;
mod parser;
mod plan;
mod pool;
#[cfg(test)]
mod properties;
mod recent;
mod recipe;
mod snapshot;
mod survey;
mod types;

pub use compare::{Comparison, Depth, compare, cover, head};
pub use engine::Engine;
pub use error::ReadError;
pub use file::{Reader, Request};
pub use guesses::{Decision, Guesses};
pub use loose::{Fate, Loose};
pub use pool::{Pool, give_way};
pub use recipe::{Limits, Policy, Recipe};
pub use snapshot::Snapshot;
pub use survey::Survey;
pub use types::{TypeStore, Types};
