//! The consumer group that hands out the lanes of a shared source.
//!
//! It only says who should own a lane. Safety comes from fencing, so an answer may be stale.
//!
//! A librdkafka consumer has a thread for each broker, which hundreds of pipelines cannot afford.
//! So a task speaks the classic group protocol. Release 0.1.0 can be a member of the same group.

mod assignor;
mod coordinator;
mod member;

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::member::Member;
use super::{Error, KafkaSettings, Result};
use crate::tasks;

const LEAVE_TIMEOUT: Duration = Duration::from_secs(1);

/// The numbers of some partitions of the progress topic. Each stands for the lane of its number.
pub type Partitions = BTreeSet<i32>;

/// This instance's membership in a pipeline's consumer group.
pub struct ConsumerGroup {
    assignments: watch::Receiver<Result<Partitions>>,
    stop: DropGuard,
    task: JoinHandle<()>,
}

impl ConsumerGroup {
    /// It reads the certificate files, and waits for no broker.
    pub fn join(settings: &KafkaSettings, name: &str, topic: &str, lanes: u16) -> Result<Self> {
        let (sender, assignments) = watch::channel(Ok(Partitions::new()));
        let mut member = Member::new(settings, name, topic, lanes, sender)?;
        let stop = CancellationToken::new();
        let own_stop = stop.clone();
        let task = tasks::spawn(async move {
            if own_stop.run_until_cancelled(member.run()).await.is_none() {
                drop(timeout(LEAVE_TIMEOUT, member.leave()).await);
            }
        });
        Ok(Self { assignments, stop: stop.drop_guard(), task })
    }

    /// Waits until the group has decided anew, and gives the partitions that are ours then. It
    /// fails when no broker answers any more.
    pub async fn next_assignment(&mut self) -> Result<Partitions> {
        let ended = |_| Error::Unavailable("the membership in the consumer group has ended".into());
        self.assignments.changed().await.map_err(ended)?;
        self.assignments.borrow_and_update().clone()
    }

    /// Tells the group, so that the others need not wait for the session to time out.
    pub async fn leave(self) {
        drop(self.stop);
        drop(self.task.await);
    }
}
