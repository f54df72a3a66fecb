//! What a pipeline's queue of notifications has given, and whether it works.

use strum::{EnumCount, IntoStaticStr, VariantArray};
use tracing::{info, warn};

use super::PipelineMonitor;

/// What a message of the queue was about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumCount, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum NotificationKind {
    Created,
    /// Another event of S3.
    Other,
    /// It is not from S3.
    Unknown,
}

/// The counts and the state of a pipeline's notifications.
#[derive(Debug, Clone, Default)]
pub struct NotificationStatus {
    /// By `NotificationKind`.
    pub received: [u64; NotificationKind::COUNT],
    /// Nothing while this instance does not ask the queue.
    outcome: Option<Result<(), String>>,
}

impl NotificationStatus {
    pub fn is_failing(&self) -> bool {
        matches!(self.outcome, Some(Err(_)))
    }
}

impl PipelineMonitor {
    pub fn notified(&self, kind: NotificationKind) {
        self.update_notifications(|status| {
            status.received[kind as usize] += 1;
            if kind == NotificationKind::Unknown && status.received[kind as usize] == 1 {
                warn!(
                    pipeline = &*self.name,
                    "the queue has a message that is not an event of S3; such messages are \
                     deleted, so do not use the queue for anything else"
                );
            }
        });
    }

    pub fn notifications_work(&self) {
        if self.change_outcome(Some(Ok(()))) {
            info!(pipeline = &*self.name, "receiving notifications");
        }
    }

    pub fn notifications_failed(&self, reason: &str) {
        if self.change_outcome(Some(Err(reason.into()))) {
            warn!(
                pipeline = &*self.name,
                "cannot use notifications, so only listings find new objects: {reason}"
            );
        }
    }

    pub fn notifications_ended(&self) {
        self.change_outcome(None);
    }

    /// Returns whether it was another before.
    fn change_outcome(&self, outcome: Option<Result<(), String>>) -> bool {
        self.update_notifications(|status| {
            std::mem::replace(&mut status.outcome, outcome) != status.outcome
        })
    }
}
