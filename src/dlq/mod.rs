//! Dead letters after the fact: finding those that are open, and replaying or dismissing them.
//!
//! The dead-letter topic is only ever read. What has become of a letter is in the progress topic.

mod bundle;
mod corrections;
mod filter;
mod letter;
mod marks;
mod queue;
mod recovery;
mod replaced;
mod replay;
mod summary;
mod superseded;

pub use corrections::Corrections;
pub use filter::{LetterFilter, PathPattern};
pub use letter::Letter;
pub use queue::Queue;
pub use replay::{Replay, Report};
pub use summary::{LetterSummary, SummaryRow};
