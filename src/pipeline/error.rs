//! How a lane or a pipeline comes to an end.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::kafka;
use crate::tracker::Discontinuity;

pub type RunResult = Result<Leftovers, LaneError>;

/// The files that were not finished when a pipeline ended.
#[derive(Debug, Clone, Copy, Default)]
pub struct Leftovers {
    /// Listing, reading or moving them failed.
    pub troubled: u64,
    pub failed: u64,
    /// A writer still has them.
    pub open: u64,
}

impl std::ops::Add for Leftovers {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            troubled: self.troubled + other.troubled,
            failed: self.failed + other.failed,
            open: self.open + other.open,
        }
    }
}

/// Why a lane cannot go on.
#[derive(Debug, Clone, thiserror::Error)]
pub enum LaneError {
    #[error(transparent)]
    Kafka(#[from] kafka::Error),
    /// Trying again under the same settings would end in the same way.
    #[error("{0}")]
    Halted(String),
    #[error("a bug in tailsift made it panic: {0}")]
    Panicked(String),
    #[error("a bug in tailsift was caught before it did harm: {0}")]
    Discontinuity(#[from] Discontinuity),
    #[error("another daemon has taken over for this node")]
    TakenOver,
}

/// Keeps a panic from taking more than one attempt of one lane with it.
pub fn contain<T>(work: impl FnOnce() -> Result<T, LaneError>) -> Result<T, LaneError> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<&str>().copied();
        let text = text.or(panic.downcast_ref::<String>().map(String::as_str));
        Err(LaneError::Panicked(text.unwrap_or_default().into()))
    })
}
