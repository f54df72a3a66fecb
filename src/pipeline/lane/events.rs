//! What a lane's other tasks tell its event loop.

use crate::pipeline::commit::Committed;
use crate::pipeline::{LaneError, LaneResult};
use crate::source::{Entry, ListingExtent};
use crate::tracker::{JobKind, JobReport};

/// A message to a lane's event loop.
pub enum Event {
    /// There are hints to collect.
    Hinted,
    Listed(Vec<Entry>),
    /// The server has answered that the source does not exist.
    SourceMissing,
    /// The last listing of a server lacked only the folders that the account may not enter.
    ListedAllReadable,
    /// A listing has ended. Without errors it was complete.
    ListingEnded(ListingExtent, Vec<String>),
    JobEnded(JobKind, LaneResult<JobReport>),
    Committed(Committed),
    /// The outbox was closed, and all of it is committed.
    Drained,
    Failed(LaneError),
}
