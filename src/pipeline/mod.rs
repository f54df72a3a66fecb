//! The loop that joins a source to Kafka, and its restart.
//!
//! A pipeline supervises lanes. A lane is one transactional id and the positions written under it.
//! It takes ownership, reads the stored positions, and runs until something fails; then it throws
//! away all that it holds in memory and starts over, so start-up and recovery are one path.

mod commit;
mod context;
mod error;
mod lane;
mod overlap;
pub mod preflight;
mod retry;
mod settings;
mod startup;
mod supervisor;
mod topic_set;

pub use commit::{Destinations, Publisher};
pub use context::ProcessContext;
pub use error::{LaneError, Leftovers, RunResult};
pub use lane::stored_types;
pub use overlap::OtherPipelines;
pub use settings::{Order, Pipeline, Start};
pub use supervisor::supervise;
pub use topic_set::{TopicSet, default_progress_topic};
