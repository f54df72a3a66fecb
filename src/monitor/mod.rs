//! What the daemon shows of itself: metrics, health, logs and the status page.

mod connections;
mod daemon;
mod deadline_row;
mod file_stats;
mod http;
mod liveness;
mod metrics;
mod notifications;
mod open_letters;
mod phase;
mod pipeline;
mod samples;
mod search;
mod status;
mod transaction_stats;

pub use daemon::Monitor;
pub use deadline_row::DeadlineRow;
pub use file_stats::{FileRow, FileStats};
pub use http::serve;
pub use liveness::Liveness;
pub use notifications::NotificationKind;
pub use open_letters::{LetterCount, OpenLetters};
pub use phase::PipelinePhase;
pub use pipeline::{LaneMonitor, PipelineDescription, PipelineMonitor, Status};
pub use samples::{MAX_GROUPS, MAX_SAMPLES, Sample};
pub use search::FindFiles;
pub use status::CommandOptions;
pub use transaction_stats::TransactionStats;
