//! The loop that joins a source to Kafka, and its restart.
//!
//! A pipeline supervises lanes. A lane is one transactional id and the positions written under it.
//! It takes ownership, reads the stored positions, and runs until something fails; then it throws
//! away all that it holds in memory and starts over, so start-up and recovery are one path.

mod allowance;
mod attempt;
pub mod checkup;
mod committer;
mod destinations;
mod ending;
mod events;
mod first_run;
mod lane;
mod likeness;
mod lister;
mod lookout;
mod outbox;
mod owner;
mod ownership;
mod publisher;
mod registered_schema;
mod relocation;
mod rename_guard;
mod retry;
mod rivals;
mod settings;
mod supervisor;
mod topic_set;
mod types;
mod workers;

use std::sync::Arc;

pub use destinations::Destinations;
pub use ending::{LaneError, Leftovers, RunResult};
pub use publisher::Publisher;
pub use rivals::OtherPipelines;
pub use settings::{Order, Pipeline, Start};
pub use supervisor::supervise;
pub use topic_set::{TopicSet, default_progress_topic};
pub use types::stored_types;

use self::ending::contain;
use crate::reader::ThreadPool;

/// What the pipelines of one process share.
pub struct ProcessContext {
    /// Tells this process from another of the same node.
    pub instance: u64,
    pub parsers: Arc<ThreadPool>,
    /// Take what is there, and end.
    pub once: bool,
    /// Runs after each commit, and may block to let a reader catch up. Transactions stay small.
    pub pace: Option<Box<dyn Fn() + Send + Sync>>,
}
