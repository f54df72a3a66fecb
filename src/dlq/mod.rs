//! Finds the dead letters that are open, and replays or dismisses them.
//!
//! The dead-letter topic is only read. The progress topic says which letters are resolved. A
//! letter about a whole file is also closed once a file at its path has been loaded.

mod filter;
mod id_set;
mod letter;
mod loaded;
mod queue;
mod replay;
mod summary;
mod watch;

pub use filter::LetterFilter;
pub use letter::Letter;
pub use queue::DeadLetterQueue;
pub use replay::{Corrections, Replay, ReplayReport};
pub use summary::{LetterSummary, SummaryRow};
pub use watch::{LetterWatcher, Watched};
