//! The queue that bounds how much has been read and not yet sent.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Instant;

use tokio::sync::Notify;

use crate::pipeline::rate_limit::RateLimit;
use crate::progress::ProgressRecord;
use crate::record::FileId;
use crate::tracker::Update;

/// A file waits behind at most this much of the others, however large they are.
const MAX_QUEUED_BYTES: u64 = 4 << 20;
const ITEM_OVERHEAD_BYTES: u64 = 1024;

/// One thing to commit. It is never split between transactions.
pub enum CommitItem {
    Update(Box<Update>),
    Forget(FileId),
    ProgressRecord(ProgressRecord),
}

impl CommitItem {
    pub fn file(&self) -> Option<FileId> {
        match self {
            Self::Update(update) => Some(update.position.id),
            Self::Forget(id) => Some(*id),
            Self::ProgressRecord(_) => None,
        }
    }

    pub fn bytes(&self) -> u64 {
        ITEM_OVERHEAD_BYTES + self.message_bytes()
    }

    fn message_bytes(&self) -> u64 {
        let batch = if let Self::Update(update) = self { update.batch.as_ref() } else { None };
        batch.map_or(0, |batch| batch.bytes.len() as u64)
    }
}

/// The queue from the readers of a lane to its committer.
#[derive(Default)]
pub struct Outbox {
    queue: Mutex<Queue>,
    filled: Condvar,
    drained: Condvar,
    /// Wakes a committer that is idle, and so has no thread.
    ready: Notify,
    rate_limit: Option<Arc<RateLimit>>,
}

#[derive(Default)]
struct Queue {
    items: VecDeque<CommitItem>,
    /// Running totals, so that each sender can tell how much is ahead of it.
    bytes_in: u64,
    bytes_out: u64,
    is_closed: bool,
    /// Nothing more will come until what has come is committed.
    is_complete: bool,
}

impl Outbox {
    pub fn new(rate_limit: Option<Arc<RateLimit>>) -> Self {
        Self { rate_limit, ..Self::default() }
    }

    /// Never waits, so it is only for small items.
    pub fn push(&self, item: CommitItem) {
        drop(self.append(item));
    }

    /// Joins the queue as soon as `rate_limit` allows, which keeps it fair, and then waits until the
    /// item is near the front. Returns false if the outbox is closed.
    pub fn send(&self, item: CommitItem) -> bool {
        let mut max_queued = MAX_QUEUED_BYTES;
        if let Some(limit) = self.rate_limit.as_ref().filter(|_| item.message_bytes() > 0) {
            let now = Instant::now();
            let wait = limit.reserve(item.message_bytes(), now).saturating_duration_since(now);
            drop(self.drained.wait_timeout_while(self.queue(), wait, |queue| !queue.is_closed));
            // What gathers while Kafka is slow is sent all at once afterwards.
            max_queued = max_queued.min(limit.burst_bytes());
        }
        let Some(queue) = self.append(item) else { return false };
        let own_end = queue.bytes_in;
        drop(
            self.drained.wait_while(queue, |queue| {
                own_end > queue.bytes_out + max_queued && !queue.is_closed
            }),
        );
        true
    }

    fn append(&self, item: CommitItem) -> Option<MutexGuard<'_, Queue>> {
        let mut queue = Some(self.queue()).filter(|queue| !queue.is_closed)?;
        queue.bytes_in += item.bytes();
        queue.items.push_back(item);
        queue.is_complete = false;
        self.filled.notify_one();
        self.ready.notify_one();
        Some(queue)
    }

    /// Waits until there is an item, or the outbox is closed.
    pub async fn await_item(&self) {
        while self.is_empty() && !self.is_drained() {
            self.ready.notified().await;
        }
    }

    pub fn set_complete(&self) {
        self.queue().is_complete = true;
        self.filled.notify_all();
    }

    /// Nothing if the deadline passes. It does not wait for what is known not to come.
    pub fn take(&self, deadline: Instant) -> Option<CommitItem> {
        let timeout = deadline.saturating_duration_since(Instant::now());
        let is_idle =
            |queue: &mut Queue| queue.items.is_empty() && !queue.is_closed && !queue.is_complete;
        let (mut queue, _) = self
            .filled
            .wait_timeout_while(self.queue(), timeout, is_idle)
            .expect("no holder panics");
        let item = queue.items.pop_front()?;
        queue.bytes_out += item.bytes();
        self.drained.notify_all();
        Some(item)
    }

    /// The sum of `CommitItem::bytes` over all that was ever taken in.
    pub fn bytes_in(&self) -> u64 {
        self.queue().bytes_in
    }

    /// The items in the queue can still be taken.
    pub fn close(&self) {
        self.queue().is_closed = true;
        self.ready.notify_one();
        self.filled.notify_all();
        self.drained.notify_all();
    }

    pub fn is_empty(&self) -> bool {
        self.queue().items.is_empty()
    }

    pub fn is_drained(&self) -> bool {
        let queue = self.queue();
        queue.is_closed && queue.items.is_empty()
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().expect("no holder panics")
    }
}
