//! What a pipeline learns from its files: the types of columns, and the usual format.

mod column_stats;
mod guesses;
mod types;

pub use column_stats::{ColumnStats, collect_stats};
pub use guesses::{Decision, Guesses};
pub use types::{InferredTypes, SAMPLE_BYTES, SAMPLE_RECORDS, TypeStore};
