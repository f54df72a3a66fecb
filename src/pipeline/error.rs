//! How a lane or a pipeline comes to an end.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use futures::FutureExt;

use crate::tracker::Discontinuity;

/// The result of a step that can end an attempt.
pub type LaneResult<T = ()> = Result<T, LaneError>;
/// The result of a lane or a pipeline that has ended.
pub type RunResult = Result<UnfinishedFiles, LaneError>;

/// The numbers of files that were not finished when a pipeline ended.
#[derive(Debug, Clone, Copy, Default)]
pub struct UnfinishedFiles {
    /// Listing, reading or moving them failed.
    pub with_source_errors: u64,
    /// They are failed or rejected.
    pub failed: u64,
    /// A writer still has them open.
    pub open: u64,
}

impl std::ops::Add for UnfinishedFiles {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            with_source_errors: self.with_source_errors + other.with_source_errors,
            failed: self.failed + other.failed,
            open: self.open + other.open,
        }
    }
}

/// An error that ends an attempt of a lane. `retry` decides what follows from each kind.
#[derive(Debug, Clone, thiserror::Error)]
pub enum LaneError {
    #[error(transparent)]
    Kafka(#[from] crate::kafka::Error),
    /// The cause may go away by itself.
    #[error("{0}")]
    Temporary(String),
    /// The cause lasts until someone fixes it, which needs no restart.
    #[error("{0}")]
    Blocked(String),
    /// The broker fenced a transaction that was old enough to have timed out.
    #[error("a transaction timed out, or another process took over the transactional id")]
    TimedOutOrFenced,
    /// Trying again under the same settings would end in the same way.
    #[error("{0}")]
    Halted(String),
    #[error("tailsift panicked, which is a bug: {0}")]
    Panicked(String),
    #[error("an internal check found a bug in tailsift before anything wrong was committed: {0}")]
    Discontinuity(#[from] Discontinuity),
    #[error("another daemon has taken over for this node")]
    TakenOver,
}

/// Turns a panic into an error, so that it ends only one attempt of one lane.
pub fn catch_panic<T>(work: impl FnOnce() -> LaneResult<T>) -> LaneResult<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked)
}

pub async fn catch_task_panic<T>(work: impl Future<Output = LaneResult<T>>) -> LaneResult<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(panicked)
}

fn panicked<T>(panic: Box<dyn Any + Send>) -> LaneResult<T> {
    let text = panic.downcast_ref::<&str>().copied();
    let text = text.or(panic.downcast_ref::<String>().map(String::as_str));
    Err(LaneError::Panicked(text.unwrap_or_default().into()))
}
