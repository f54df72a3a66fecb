//! Which failures are tried again, and how soon.

use std::thread;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::LaneError;
use super::error::contain;
use crate::kafka::Error;
use crate::monitor::{PipelineMonitor, PipelinePhase};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(5);
/// An attempt that lasted this long was a success, and the next failure is a new one.
const STEADY_AFTER: Duration = Duration::from_secs(8);
/// Lets the group say that a lane has moved, or a one-off run finish, before it is fenced in turn.
const PAUSE_WHEN_FENCED: Duration = Duration::from_millis(1500);
const ONCE_TIMEOUT: Duration = Duration::from_secs(30);
/// Each transaction that times out makes the next one smaller, so this many count as progress.
const MAX_FAILED_COMMITS: u64 = 6;
const STOP_POLL: Duration = Duration::from_millis(100);

pub struct Retries<'a> {
    /// Tells whether a failed attempt had committed anything.
    pub monitor: &'a PipelineMonitor,
    pub once: bool,
    pub stop: &'a CancellationToken,
}

impl Retries<'_> {
    /// Tries until an attempt succeeds or cannot. Nothing if it was stopped first.
    pub fn persist<T>(
        &self,
        report: impl Fn(PipelinePhase),
        mut attempt: impl FnMut() -> Result<T, LaneError>,
    ) -> Result<Option<T>, LaneError> {
        let mut delay = FIRST_RETRY;
        let mut failing_since = Instant::now();
        let mut failed_commits = 0;
        loop {
            let began = Instant::now();
            let before = self.monitor.status();
            let failure = match contain(&mut attempt) {
                Ok(outcome) => return Ok(Some(outcome)),
                Err(failure) => failure,
            };
            let after = self.monitor.status();
            if after.totals.bytes > before.totals.bytes {
                failing_since = Instant::now();
                failed_commits = 0;
            } else if after.failed_commits > before.failed_commits
                && failed_commits < MAX_FAILED_COMMITS
            {
                failing_since = Instant::now();
                failed_commits += 1;
            }
            delay = if began.elapsed() > STEADY_AFTER {
                FIRST_RETRY
            } else {
                (2 * delay).min(LAST_RETRY)
            };
            let (phase, rest) = match &failure {
                LaneError::Halted(_) | LaneError::TakenOver => return Err(failure),
                LaneError::Kafka(Error::Unavailable(_))
                    if !self.once || failing_since.elapsed() < ONCE_TIMEOUT =>
                {
                    (
                        PipelinePhase::Retrying(failure.to_string()),
                        delay.saturating_sub(began.elapsed()),
                    )
                }
                _ if self.once => return Err(failure),
                LaneError::Kafka(Error::Fenced) => {
                    (PipelinePhase::Retrying(failure.to_string()), PAUSE_WHEN_FENCED)
                }
                _ => (PipelinePhase::Stopped(failure.to_string()), delay),
            };
            report(phase);
            if !self.pause(rest) {
                return Ok(None);
            }
        }
    }

    /// Sleeps, and returns false if it was stopped instead.
    fn pause(&self, length: Duration) -> bool {
        let end = Instant::now() + length;
        while !self.stop.is_cancelled()
            && let Some(left) = end.checked_duration_since(Instant::now())
        {
            thread::sleep(left.min(STOP_POLL));
        }
        !self.stop.is_cancelled()
    }
}
