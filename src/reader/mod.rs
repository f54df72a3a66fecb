//! One file's bytes to ordered batches, converted in parallel.
//!
//! ```text
//! unwrap ─▶ blocks ─▶ decode ─▶ typed_row ─▶ stages ─▶ encoder
//! └─ in order ───┘    └─ `convert`: each block on any thread ─┘
//! ```
//!
//! Every command that reads goes through here, so a record that previews well is published with
//! the same bytes. Reading can stop after any batch and go on from its bookmark.

mod blocks;
mod context;
mod convert;
mod decode;
mod detached;
mod error;
mod faults;
mod file;
#[cfg(test)]
mod generated;
mod inference;
mod json_keys;
mod plan;
mod pool;
#[cfg(test)]
mod properties;
mod settings;
mod shaping;
mod stages;
mod typed_row;
mod unwrap;

pub use context::ReaderContext;
pub use convert::{BadLine, ReplayResult};
pub use detached::{DetachedRecord, convert_detached};
pub use error::ReadError;
pub use file::{ReadRequest, Reader};
pub use inference::{ColumnStats, Decision, Guesses, InferredTypes, TypeStore};
pub use pool::{Task, ThreadPool};
pub use settings::{ConversionSettings, DataTopic, ErrorPolicy, SizeLimits, TimeLimits};
pub use shaping::{Condition, HeaderSource, InputIndex, NamedColumn, Route, Shaping, TemplatePart};
pub use unwrap::{
    CompareDepth, Comparison, Snapshot, begins_with, compare, cover, has_other_settings, head,
    is_package,
};
