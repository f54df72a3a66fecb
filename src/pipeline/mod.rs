//! The loop that joins a source to Kafka, and its restart.
//!
//! A pipeline supervises lanes. A lane is one transactional id and the positions written under it.
//! It takes ownership, reads the stored positions, and runs until something fails; then it throws
//! away all that it holds in memory and starts over, so start-up and recovery are one path.

pub mod checkup;
mod committer;
mod destinations;
mod events;
mod lane;
mod lister;
mod outbox;
mod ownership;
mod publisher;
mod rename_guard;
mod settings;
mod supervisor;
mod topic_set;
mod types;

use std::sync::Arc;

pub use destinations::Destinations;
pub use publisher::Publisher;
pub use settings::{Order, Pipeline, Start};
pub use supervisor::{Ending, Leftovers, supervise};
pub use topic_set::TopicSet;
pub use types::stored_types;

use crate::kafka;
use crate::reader::Pool;

/// What the pipelines of one process share.
pub struct Host {
    /// Tells this process from another of the same node.
    pub instance: u64,
    pub parsers: Arc<Pool>,
    /// Take what is there, and end.
    pub once: bool,
    /// Runs after each commit, and may block to let a reader catch up. Transactions stay small.
    pub pace: Option<Box<dyn Fn() + Send + Sync>>,
}

/// Why a lane cannot go on.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Kafka(#[from] kafka::Error),
    /// Trying again under the same settings would end in the same way.
    #[error("{0}")]
    Halted(String),
    #[error("a bug in tailsift made it panic: {0}")]
    Panicked(String),
    #[error("another daemon has taken over for this node")]
    TakenOver,
}

/// Keeps a panic from taking more than one attempt of one lane with it.
fn contain<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<&str>().copied();
        let text = text.or(panic.downcast_ref::<String>().map(String::as_str));
        Err(Failure::Panicked(text.unwrap_or_default().into()))
    })
}
