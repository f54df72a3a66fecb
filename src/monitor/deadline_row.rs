//! The state of a deadline, for the metrics, the status page and the log.

use jiff::Timestamp;
use serde::Serialize;
use tracing::{info, warn};

/// Whether the file of one group is missing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct DeadlineRow {
    /// Empty for a deadline without `each`.
    pub group: String,
    /// The last one that has passed.
    pub deadline: Timestamp,
    pub next_deadline: Timestamp,
    pub is_missing: bool,
    pub last_arrival: Option<Timestamp>,
}

impl DeadlineRow {
    /// Logs what has happened since `before`, which is nothing after a start.
    pub(super) fn log_change(&self, pipeline: &str, before: Option<&Self>) {
        let Self { group, deadline, is_missing, .. } = self;
        let group = (!group.is_empty()).then_some(group.as_str());
        let last_arrival = self.last_arrival.map(tracing::field::display);
        let was_missing = before.is_some_and(|before| before.is_missing);
        let has_passed = before.is_some_and(|before| before.next_deadline <= *deadline);
        if *is_missing && (has_passed || !was_missing) {
            warn!(
                pipeline,
                group, "missed the deadline {deadline}: no file has been loaded for it"
            );
        } else if !is_missing && (has_passed || was_missing) {
            info!(pipeline, group, last_arrival, "met the deadline {deadline}");
        }
    }
}
