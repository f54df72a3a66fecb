//! Which errors are followed by another attempt, and how soon.

use std::time::{Duration, Instant};

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{LaneError, LaneResult, catch_task_panic};
use crate::kafka::Error;
use crate::monitor::{PipelineMonitor, PipelinePhase};

const MIN_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(5);
/// An attempt that lasted this long was a success, and the next error is a new one.
const STEADY_AFTER: Duration = Duration::from_secs(8);
/// Lets the group say that a lane has moved, or a run with `--once` finish, before this process
/// fences the new owner in turn.
const PAUSE_WHEN_FENCED: Duration = Duration::from_millis(1500);
const LIMITED_TIMEOUT: Duration = Duration::from_secs(30);
/// Each transaction that times out makes the next one smaller, so this many count as progress.
const MAX_FAILED_COMMITS: u64 = 6;

/// The choice of errors after which a pipeline tries again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RetryPolicy {
    /// All errors that do not need a restart.
    Forever,
    /// Only temporary errors, and only until `LIMITED_TIMEOUT` has passed without progress.
    Limited,
}

/// A loop that repeats a failed attempt after a growing delay.
pub struct Retries<'a> {
    /// Tells whether a failed attempt had committed anything.
    pub monitor: &'a PipelineMonitor,
    pub policy: RetryPolicy,
    pub stop: &'a CancellationToken,
}

impl Retries<'_> {
    /// Tries until an attempt succeeds or the policy gives up. Returns nothing if it is stopped.
    pub async fn persist<T, F: Future<Output = LaneResult<T>>>(
        &self,
        report: impl Fn(PipelinePhase),
        attempt: impl Fn() -> F,
    ) -> LaneResult<Option<T>> {
        let mut delay = MIN_DELAY;
        let mut failing_since = Instant::now();
        let mut failed_commits = 0;
        loop {
            let began = Instant::now();
            let before = self.monitor.commit_counts();
            let error = match catch_task_panic(attempt()).await {
                Ok(outcome) => return Ok(Some(outcome)),
                Err(error) => error,
            };
            let after = self.monitor.commit_counts();
            if after.bytes > before.bytes {
                failing_since = Instant::now();
                failed_commits = 0;
            } else if after.failures > before.failures && failed_commits < MAX_FAILED_COMMITS {
                failing_since = Instant::now();
                failed_commits += 1;
            }
            let was_steady = began.elapsed() > STEADY_AFTER;
            delay = if was_steady { MIN_DELAY } else { (2 * delay).min(MAX_DELAY) };
            let is_limited = self.policy == RetryPolicy::Limited;
            let retrying = PipelinePhase::Retrying(error.to_string());
            let (phase, pause) = match &error {
                LaneError::Halted(_) | LaneError::TakenOver => return Err(error),
                LaneError::Kafka(Error::Fenced) | LaneError::TimedOutOrFenced if !is_limited => {
                    (retrying, PAUSE_WHEN_FENCED)
                }
                LaneError::Kafka(Error::Unavailable(_))
                | LaneError::Temporary(_)
                | LaneError::TimedOutOrFenced
                    if !is_limited || failing_since.elapsed() < LIMITED_TIMEOUT =>
                {
                    (retrying, delay.saturating_sub(began.elapsed()))
                }
                _ if is_limited => return Err(error),
                _ => (PipelinePhase::Stopped(error.to_string()), delay),
            };
            report(phase);
            if self.stop.run_until_cancelled(sleep(pause)).await.is_none() {
                return Ok(None);
            }
        }
    }
}
