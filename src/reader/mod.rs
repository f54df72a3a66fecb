//! One file's bytes to ordered batches, converted in parallel.
//!
//! Every command that reads goes through here, so a record that previews well is published with
//! the same bytes. Reading can stop after any batch and go on from its bookmark.

mod blocks;
mod compare;
mod content;
mod conversion;
mod convert;
mod cutter;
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
mod reader_context;
mod recent;
mod snapshot;
mod survey;
mod types;

pub use compare::{CompareDepth, Comparison, compare, cover, head};
pub use conversion::{ConversionSettings, ErrorPolicy, SizeLimits};
pub use error::ReadError;
pub use file::{ReadRequest, Reader};
pub use guesses::{Decision, Guesses};
pub use loose::{DetachedRecord, ReplayResult};
pub use pool::{ThreadPool, give_way};
pub use reader_context::ReaderContext;
pub use snapshot::Snapshot;
pub use survey::ColumnStats;
pub use types::{InferredTypes, TypeStore};
