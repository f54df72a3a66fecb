//! Turns the outbox into transactions.
//!
//! A batch and the position after it come in one parcel and go into one transaction, so Kafka holds
//! both or neither. Parcels are taken in order, so what is committed is always a prefix of what was
//! read. A crash, an abort or an unknown outcome therefore all leave the same thing behind: stored
//! positions that account for exactly the committed records. The next owner goes on from those.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::limits::{TransactionLimits, TransactionSize};
use super::outbox::{CommitItem, Outbox};
use super::publisher::Publisher;
use super::takeover::TakeoverCheck;
use crate::kafka::Error;
use crate::monitor::{FileRow, TransactionStats};
use crate::pipeline::LaneError;
use crate::pipeline::context::Lane;
use crate::pipeline::lane::{Event, Sender};
use crate::progress::{Position, ProgressRecord};
use crate::record::FileId;
use crate::tracker::{Checkpoints, FileEvent, Update};

/// Keeps the transactional id from expiring, and finds out that it was fenced.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(3);
/// An idle lane checks this often that a broker is left.
const IDLE_POLL: Duration = Duration::from_secs(1);
/// A small parcel may be an append that someone is waiting for, so it ends the transaction sooner.
const SMALL_PARCEL_BYTES: u64 = 256 << 10;
const SMALL_PARCEL_TIMEOUT: Duration = Duration::from_millis(400);
/// A large parcel is part of a backlog, so the next is worth waiting for this long.
const BACKLOG_TIMEOUT: Duration = Duration::from_millis(50);

pub struct Committer {
    lane: Arc<Lane>,
    publisher: Publisher,
    lookout: Option<TakeoverCheck>,
    checkpoints: Checkpoints,
    next_commit: Instant,
    /// Parcels that open the next transaction.
    postponed: HashMap<FileId, Vec<CommitItem>>,
}

#[derive(Default)]
struct Transaction {
    /// The last word on each file, which is nothing for one that is forgotten.
    positions: HashMap<FileId, Option<Position>>,
    notes: Vec<ProgressRecord>,
    tally: TransactionStats,
    size: TransactionSize,
    allowance: TransactionLimits,
    /// When it should be committed, even if more is waiting.
    due: Option<Instant>,
    /// Until when more is waited for, if none is waiting.
    expects_more: Option<Instant>,
}

impl Committer {
    pub fn new(
        lane: Arc<Lane>,
        publisher: Publisher,
        lookout: Option<TakeoverCheck>,
        checkpoints: Checkpoints,
    ) -> Self {
        Self {
            lane,
            publisher,
            lookout,
            checkpoints,
            next_commit: Instant::now(),
            postponed: HashMap::default(),
        }
    }

    /// Runs until the outbox is closed and all of it is committed.
    pub fn run(mut self, outbox: &Outbox, events: &Sender) -> Result<(), LaneError> {
        loop {
            let mut first: Vec<_> =
                self.postponed.drain().flat_map(|(_, parcels)| parcels).collect();
            if first.is_empty() {
                first.extend(self.wait_for_parcel(outbox)?);
            }
            if first.is_empty() && outbox.is_spent() {
                return Ok(());
            }
            let committed = self
                .transact(first, outbox)
                .inspect_err(|_| self.lane.monitor.pipeline.commit_failed())?;
            // A loop that has gone has closed the outbox too.
            let _ = events.send(committed);
            self.lane.host.pace.iter().for_each(|pace| pace());
            if self.lane.allowance.lock().restore_block_bytes() {
                let reason = "Kafka is fast again, so reading restarts with larger batches";
                return Err(Error::Unavailable(reason.into()).into());
            }
        }
    }

    /// Nothing if a heartbeat is due first, or the outbox is closed and empty.
    fn wait_for_parcel(&self, outbox: &Outbox) -> Result<Option<CommitItem>, LaneError> {
        let heartbeat = Instant::now() + HEARTBEAT_INTERVAL;
        loop {
            let parcel = outbox.take(heartbeat.min(Instant::now() + IDLE_POLL));
            if parcel.is_none() && outbox.is_spent() {
                return Ok(None);
            }
            self.publisher.check_connection()?;
            if parcel.is_some() || Instant::now() >= heartbeat {
                return Ok(parcel);
            }
        }
    }

    fn transact(&mut self, first: Vec<CommitItem>, outbox: &Outbox) -> Result<Event, LaneError> {
        self.lookout.iter_mut().try_for_each(|lookout| lookout.look(&self.lane))?;
        let allowance = *self.lane.allowance.lock();
        let mut transaction = Transaction { allowance, ..Transaction::default() };
        let began = Instant::now();
        let outcome = self.publish(&mut transaction, first, outbox);
        let Transaction { positions, tally, size, .. } = transaction;
        let duration = outcome.map_err(|failure| self.failed(failure, size, began.elapsed()))?;
        self.lane.monitor.pipeline.committed(tally, duration);
        if self.lane.host.pace.is_none() {
            let capacity = self.publisher.capacity();
            self.lane.allowance.lock().committed(size.bytes, duration, capacity, Instant::now());
        }
        Ok(Event::Committed(positions.into_values().flatten().collect(), size.bytes))
    }

    /// Begins, fills and commits a transaction. Says how long the commit took.
    fn publish(
        &mut self,
        transaction: &mut Transaction,
        first: Vec<CommitItem>,
        outbox: &Outbox,
    ) -> Result<Duration, LaneError> {
        let is_heartbeat = first.is_empty();
        self.publisher.begin()?;
        first.into_iter().try_for_each(|parcel| self.add(parcel, transaction))?;
        if is_heartbeat {
            transaction.notes.push(ProgressRecord::heartbeat(&self.lane.scope, self.lane.number));
        } else {
            self.fill(transaction, outbox)?;
            self.next_commit = Instant::now() + self.lane.pipeline.kafka.commit_interval;
        }

        transaction.notes.extend(transaction.positions.iter().map(
            |(id, position)| match position {
                Some(position) => ProgressRecord::position(&self.lane.scope, position),
                None => ProgressRecord::forget(&self.lane.scope, *id),
            },
        ));
        let committing = Instant::now();
        self.publisher.commit(&transaction.notes)?;
        Ok(committing.elapsed())
    }

    /// A timeout shows as any of several errors, so the transaction's age tells whether it was one.
    fn failed(&self, failure: LaneError, size: TransactionSize, age: Duration) -> LaneError {
        if age < self.publisher.capacity().spare_time / 2 {
            return failure;
        }
        let mut allowance = self.lane.allowance.lock();
        let was_smallest = allowance.is_smallest();
        allowance.timed_out(size, Instant::now());
        match failure {
            LaneError::Kafka(Error::Unavailable(reason)) if was_smallest => {
                let remedy = "if the link is too slow for one record, raise \
                              transaction.timeout.ms in kafka.properties";
                Error::Unavailable(format!("{reason}; {remedy}")).into()
            }
            // A run with `once` gives way to whoever fences it, and here nobody has.
            LaneError::Kafka(Error::Fenced) if self.lane.host.once => {
                Error::Unavailable("a transaction timed out".into()).into()
            }
            other => other,
        }
    }

    fn fill(&mut self, transaction: &mut Transaction, outbox: &Outbox) -> Result<(), LaneError> {
        while transaction.size.bytes < transaction.allowance.bytes
            && transaction.due.is_some_and(|due| Instant::now() < due.max(self.next_commit))
        {
            let deadline =
                transaction.expects_more.into_iter().fold(self.next_commit, Instant::max);
            let Some(parcel) = outbox.take_more(deadline) else { break };
            match parcel.file() {
                Some(id) if self.postponed.contains_key(&id) => {
                    self.postponed.entry(id).or_default().push(parcel);
                    break;
                }
                Some(id)
                    if self.must_follow(&parcel) && transaction.positions.contains_key(&id) =>
                {
                    drop(self.postponed.insert(id, vec![parcel]))
                }
                _ => self.add(parcel, transaction)?,
            }
        }
        Ok(())
    }

    /// A transaction becomes visible on each of its partitions in turn. For an event to show only
    /// after its file's last record, it has to be in a later transaction.
    fn must_follow(&self, parcel: &CommitItem) -> bool {
        let CommitItem::Update(update) = parcel else { return false };
        update.event == Some(FileEvent::FileFinished) && self.lane.pipeline.topics.events.is_some()
    }

    fn add(&mut self, parcel: CommitItem, transaction: &mut Transaction) -> Result<(), LaneError> {
        let is_small = parcel.bytes() < SMALL_PARCEL_BYTES;
        let filling = if is_small { SMALL_PARCEL_TIMEOUT } else { transaction.allowance.filling };
        let due = Instant::now() + filling;
        transaction.due = Some(transaction.due.map_or(due, |earlier| earlier.min(due)));
        transaction.size.bytes += parcel.bytes();
        match parcel {
            CommitItem::Update(update) => {
                self.checkpoints.advance(&update)?;
                let Update { position, batch, event, .. } = *update;
                if let Some(batch) = batch.map(Arc::new) {
                    transaction.size.input_bytes += batch.input_bytes;
                    self.publisher.send_records(&batch, position.partition)?;
                    self.publisher.send_dead_letters(&batch)?;
                    transaction.tally.add_batch(&batch);
                }
                if let Some(event) = event {
                    self.publisher.send_event(event, &position)?;
                    transaction.tally.add_ending(FileRow::from(&*position));
                }
                transaction.positions.insert(position.id, Some(*position));
            }
            CommitItem::Forget(id) => {
                self.checkpoints.forget(id);
                transaction.positions.insert(id, None);
            }
            CommitItem::ProgressRecord(note) => transaction.notes.push(note),
        }
        transaction.expects_more = (!is_small).then(|| Instant::now() + BACKLOG_TIMEOUT);
        Ok(())
    }
}
