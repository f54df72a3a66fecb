//! Stands in for fencing under `at_least_once`, by checking for a later claim, or for a record
//! that a command wrote.

use std::time::{Duration, Instant};

use crate::kafka::{Error, ProgressLog, ReadUntil};
use crate::pipeline::Lane;
use crate::progress::ProgressState;

const INTERVAL: Duration = Duration::from_secs(2);

/// A periodic read of the progress topic, which finds out that a lane has to start again.
pub struct TakeoverCheck {
    log: ProgressLog,
    /// It holds only what was written after the lane was taken.
    state: ProgressState,
    next_read: Instant,
}

impl TakeoverCheck {
    /// How long a lane may go on after a command has written its records.
    pub const MAX_DELAY: Duration = INTERVAL.saturating_mul(2);

    pub(in crate::pipeline) fn new(lane: &Lane, log: ProgressLog) -> Self {
        let state = ProgressState::without_files(lane.pipeline.name.clone());
        Self { log, state, next_read: Instant::now() }
    }

    pub fn check(&mut self, lane: &Lane) -> Result<(), Error> {
        if Instant::now() >= self.next_read {
            self.log.read(&mut self.state, ReadUntil::Visible)?;
            self.next_read = Instant::now() + INTERVAL;
        }
        let state = &self.state;
        let was_commanded = !state.rewound.is_empty()
            || !state.approvals.is_empty()
            || state.type_records.were_revised;
        let is_fenced = lane.is_claimed_by_another(state) || was_commanded;
        if is_fenced { Err(Error::Fenced) } else { Ok(()) }
    }
}
