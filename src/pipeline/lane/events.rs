//! What a lane's other threads tell its event loop.

use crate::pipeline::LaneError;
use crate::progress::Position;
use crate::source::{Entry, ListingExtent};
use crate::tracker::{JobKind, JobReport};

/// A message to a lane's event loop.
pub enum LaneEvent {
    /// There are hints to collect.
    Hinted,
    Listed(Vec<Entry>),
    /// A listing has ended. Without errors it was complete.
    ListingEnded(ListingExtent, Vec<String>),
    JobEnded(JobKind, Result<JobReport, LaneError>),
    /// The positions in a transaction, and how many of the outbox's bytes it held.
    Committed(Vec<Position>, u64),
    /// The outbox was closed, and all of it is committed.
    Drained,
    Failed(LaneError),
}
