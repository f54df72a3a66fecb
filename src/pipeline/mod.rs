//! Joins a source to Kafka, and restarts after an error.
//!
//! A pipeline supervises lanes. A lane is one transactional id and the positions written under it.
//! It takes ownership, reads the stored positions, and runs until something fails. Then it discards
//! all that it holds in memory and starts a new attempt, so start-up and recovery are one path.

mod commit;
mod context;
mod deadlines;
mod error;
mod lane;
mod mode;
mod named_columns;
mod notifications;
mod overlap;
pub mod preflight;
mod rate_limit;
mod retry;
mod settings;
mod startup;
mod supervisor;
mod transaction_limits;

use context::{BACKGROUND_READS, Lane, STARTS};
use error::{LaneResult, catch_panic, catch_task_panic};

pub use commit::{Destinations, Publisher, TakeoverCheck, TopicUse, tolerate_refusal};
pub use context::ProcessContext;
pub use error::{LaneError, RunResult, UnfinishedFiles};
pub use lane::stored_types;
pub use mode::RunMode;
pub use notifications::Notifications;
pub use overlap::OtherPipelines;
pub use settings::{
    Order, Pipeline, Start, TopicSet, default_history_topic, default_progress_topic,
};
pub use startup::scope::choose as choose_scope;
pub use startup::stored_here;
pub use supervisor::supervise;
