//! Turns the outbox into transactions.
//!
//! A batch and the position after it come in one item and go into one transaction, so Kafka holds
//! both or neither. A file's items are taken in order, so what is committed of it is always a
//! prefix of what was read. A crash, an abort or an unknown outcome therefore all leave the same
//! thing behind: stored positions that account for exactly the committed records. The next owner
//! goes on from those.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use super::heartbeat::wait_for_commit;
use super::outbox::{CommitItem, Outbox};
use super::publisher::Publisher;
use super::schema_changes::SchemaChanges;
use super::takeover::TakeoverCheck;
use crate::kafka::{Error, room_within};
use crate::monitor::{FileRow, TransactionStats};
use crate::pipeline::transaction_limits::{BatchLimit, TransactionLimits, TransactionSize};
use crate::pipeline::{Lane, LaneError, LaneResult, rate_limit};
use crate::progress::{FileState, HistoryEntry, HistoryEvent, Position, ProgressRecord};
use crate::record::{FileColumns, FileId};
use crate::tasks;
use crate::tracker::{Checkpoints, FileEvent, Update};

/// Someone may be waiting for a small batch, so it ends the transaction sooner.
const SMALL_ITEM_BYTES: u64 = 256 << 10;
const APPEND_TIMEOUT: Duration = Duration::from_millis(150);
/// Longer, because a backlog of small files is faster in few transactions.
const SMALL_FILE_TIMEOUT: Duration = Duration::from_millis(400);
/// A large item is part of a backlog, so the next is worth waiting for this long.
const BACKLOG_TIMEOUT: Duration = Duration::from_millis(50);

/// The task that makes all of a lane's calls to the producer.
pub struct Committer {
    lane: Arc<Lane>,
    publisher: Publisher,
    takeover_check: Option<TakeoverCheck>,
    checkpoints: Checkpoints,
    schema_changes: SchemaChanges,
    next_commit: Instant,
    /// Items that open the next transaction.
    postponed: Vec<CommitItem>,
}

/// The positions in a committed transaction, and how many of the outbox's bytes it held.
pub type Committed = (Vec<Position>, u64);

#[derive(Default)]
struct Transaction {
    /// Each file's last position, which is nothing for a file that is forgotten.
    positions: HashMap<FileId, Option<Position>>,
    /// The files that have an item which must wait for the next transaction.
    postponed_files: HashSet<FileId>,
    records: Vec<ProgressRecord>,
    /// It is sent last, since a reader of that topic has to wait for an open transaction.
    history: Vec<HistoryEntry>,
    stats: TransactionStats,
    size: TransactionSize,
    limits: TransactionLimits,
    /// The files whose last batch was large.
    large_files: HashSet<FileId>,
    /// When it should be committed, even if more is waiting.
    due: Option<Instant>,
    /// Until when more is waited for, if none is waiting.
    expects_more: Option<Instant>,
}

impl Transaction {
    /// Sets the time of the commit for an item that is about to be added.
    fn schedule(&mut self, item: &CommitItem) {
        let now = Instant::now();
        let is_large = item.bytes() >= SMALL_ITEM_BYTES;
        let update = if let CommitItem::Update(update) = item { Some(update) } else { None };
        let with_records = update.filter(|update| update.batch.is_some());
        let fill_time = match with_records {
            Some(update) if is_large => {
                self.large_files.insert(update.position.id);
                self.limits.fill_time
            }
            Some(update) if !self.large_files.remove(&update.position.id) => {
                if update.from.offset > 0 { APPEND_TIMEOUT } else { SMALL_FILE_TIMEOUT }
            }
            // The end of a large file, or a change without records, goes with the rest.
            _ if self.due.is_some() => return,
            _ => SMALL_FILE_TIMEOUT,
        };
        let fill_time = fill_time.min(self.limits.fill_time);
        self.due = Some(self.due.map_or(now + fill_time, |due| due.min(now + fill_time)));
        self.expects_more = is_large.then_some(now + BACKLOG_TIMEOUT);
    }
}

impl Committer {
    pub fn new(
        lane: Arc<Lane>,
        mut publisher: Publisher,
        takeover_check: Option<TakeoverCheck>,
        checkpoints: Checkpoints,
        last_columns: Option<FileColumns>,
    ) -> Self {
        if let Some(limit) = lane.limits().batch_limit
            && limit.topic_bytes == publisher.topic_bytes()
        {
            publisher.producer.limit_batches(limit.bytes);
        }
        let (next_commit, postponed) = (Instant::now(), Vec::new());
        let position_bytes = room_within(publisher.topics().progress.max_bytes);
        let schema_changes = SchemaChanges::new(last_columns, position_bytes);
        Self {
            lane,
            publisher,
            takeover_check,
            checkpoints,
            schema_changes,
            next_commit,
            postponed,
        }
    }

    /// Runs until the outbox is closed and all of it is committed.
    pub async fn run(
        mut self,
        outbox: &Outbox,
        on_commit: impl Fn(Committed) + Sync,
    ) -> LaneResult {
        while !outbox.is_drained() {
            let (producer, check) = (&mut self.publisher.producer, self.takeover_check.as_mut());
            wait_for_commit(&self.lane, outbox, producer, check).await?;
            tasks::blocking(|| self.commit_waiting(outbox, &on_commit)).await?;
        }
        Ok(())
    }

    /// Commits until the outbox is empty. If it is empty and open now, this sends a heartbeat.
    pub fn commit_waiting(&mut self, outbox: &Outbox, on_commit: impl Fn(Committed)) -> LaneResult {
        let mut has_committed = false;
        loop {
            let mut first = std::mem::take(&mut self.postponed);
            if first.is_empty() {
                first.extend(outbox.take(Instant::now()));
                if first.is_empty() && (has_committed || outbox.is_drained()) {
                    return Ok(());
                }
                self.publisher.producer.check_connection()?;
            }
            has_committed = true;
            let result = self.transact(first, outbox);
            on_commit(result.inspect_err(|_| self.lane.monitor.pipeline.commit_failed())?);
            self.lane.process.pace.iter().for_each(|pace| pace());
            if self.lane.limits().restore_block_bytes() {
                let reason = "Kafka is fast again, so reading restarts with larger batches";
                return Err(LaneError::Temporary(reason.into()));
            }
        }
    }

    fn transact(&mut self, first: Vec<CommitItem>, outbox: &Outbox) -> LaneResult<Committed> {
        self.takeover_check.iter_mut().try_for_each(|takeover| takeover.check(&self.lane))?;
        let mut limits = *self.lane.limits();
        if self.lane.rate_limit.is_some() {
            limits.fill_time = rate_limit::MAX_BURST;
        }
        let mut transaction = Transaction { limits, ..Transaction::default() };
        let began = Instant::now();
        let outcome = self.publish(&mut transaction, first, outbox);
        let Transaction { positions, stats, size, .. } = transaction;
        let duration = outcome.map_err(|error| self.failed(error, size, began.elapsed()))?;
        self.lane.monitor.pipeline.committed(stats, duration);
        if self.lane.process.pace.is_none() {
            let capacity = self.publisher.producer.capacity();
            self.lane.limits().committed(size.bytes, duration, capacity, Instant::now());
        }
        Ok((positions.into_values().flatten().collect(), size.bytes))
    }

    /// Fills and commits a transaction. Says how long the commit took.
    fn publish(
        &mut self,
        transaction: &mut Transaction,
        first: Vec<CommitItem>,
        outbox: &Outbox,
    ) -> LaneResult<Duration> {
        let is_heartbeat = first.is_empty();
        first.into_iter().try_for_each(|item| self.add(item, transaction))?;
        if is_heartbeat {
            transaction.records.push(self.lane.heartbeat());
        } else {
            self.fill(transaction, outbox)?;
            self.next_commit = Instant::now() + self.lane.pipeline.kafka.commit_interval;
        }

        for (id, position) in &transaction.positions {
            transaction.records.push(match position {
                Some(position) => ProgressRecord::position(&self.lane.scope, position),
                None => ProgressRecord::forget(&self.lane.scope, *id),
            });
        }
        let Lane { scope, number, monitor, .. } = &*self.lane;
        if let Some(time) = transaction.stats.last_file
            && Some(time) > monitor.pipeline.last_file()
        {
            transaction.records.push(ProgressRecord::last_file(scope, *number, time));
        }
        if let Some(columns) = self.schema_changes.take_unstored() {
            transaction.records.push(ProgressRecord::last_columns(scope, *number, columns));
        }
        let committing = Instant::now();
        self.publisher.send_history(&transaction.history)?;
        self.publisher.commit(std::mem::take(&mut transaction.records))?;
        Ok(committing.elapsed())
    }

    /// A timeout shows as any of several errors, so the transaction's age tells whether it was one.
    fn failed(&self, error: LaneError, size: TransactionSize, age: Duration) -> LaneError {
        if let LaneError::Kafka(Error::BatchTooLarge { bytes, .. }) = error {
            let topic_bytes = self.publisher.topic_bytes();
            self.lane.limits().batch_limit = Some(BatchLimit { bytes: bytes / 2, topic_bytes });
            return LaneError::Temporary(format!("{error}, so smaller batches follow"));
        }
        if age < self.publisher.producer.capacity().spare_time / 2 {
            return error;
        }
        let mut limits = self.lane.limits();
        let was_smallest = limits.is_smallest();
        limits.timed_out(size, Instant::now());
        match error {
            LaneError::Kafka(Error::Unavailable(reason)) if was_smallest => {
                let remedy = "if the link is too slow for one record, raise \
                              transaction.timeout.ms in kafka.properties";
                Error::Unavailable(format!("{reason}; {remedy}")).into()
            }
            LaneError::Kafka(Error::Fenced) => LaneError::TimedOutOrFenced,
            other => other,
        }
    }

    fn fill(&mut self, transaction: &mut Transaction, outbox: &Outbox) -> LaneResult {
        while transaction.size.bytes < transaction.limits.bytes
            && transaction.due.is_some_and(|due| Instant::now() < due.max(self.next_commit))
        {
            let deadline =
                transaction.expects_more.into_iter().fold(self.next_commit, Instant::max);
            if outbox.is_empty() && self.publisher.producer.has_unsent_batches() {
                self.publisher.producer.advance()?;
                continue;
            }
            let Some(item) = outbox.take(deadline) else { break };
            match item.file() {
                Some(id) if transaction.postponed_files.contains(&id) => {
                    self.postponed.push(item);
                    break;
                }
                Some(id) if self.must_follow(&item) && transaction.positions.contains_key(&id) => {
                    transaction.postponed_files.insert(id);
                    self.postponed.push(item);
                }
                _ => self.add(item, transaction)?,
            }
        }
        Ok(())
    }

    /// A transaction becomes visible on each of its partitions in turn. For an event to show only
    /// after its file's last record, it has to be in a later transaction.
    fn must_follow(&self, item: &CommitItem) -> bool {
        let CommitItem::Update(update) = item else { return false };
        update.event == Some(FileEvent::Ended)
            && update.position.state == FileState::Finished
            && self.lane.pipeline.topics.events.is_some()
    }

    fn history_entry(&self, event: FileEvent, position: &Position) -> HistoryEntry {
        let location = &self.lane.pipeline.location;
        let moved_to = match position.state {
            _ if event == FileEvent::Ended => None,
            FileState::Finished => location.after.move_to().map(String::from),
            _ => location.rejected_to.clone(),
        };
        let event = match (event, position.state) {
            (FileEvent::Removed, _) if moved_to.is_some() => HistoryEvent::Moved,
            (FileEvent::Removed, _) => HistoryEvent::Deleted,
            (FileEvent::Ended, FileState::Rejected) => HistoryEvent::Rejected,
            (FileEvent::Ended, FileState::Failed) => HistoryEvent::Failed,
            (FileEvent::Ended, _) => HistoryEvent::Finished,
        };
        HistoryEntry { moved_to, ..HistoryEntry::new(event, &self.lane.scope, position) }
    }

    fn add(&mut self, item: CommitItem, transaction: &mut Transaction) -> LaneResult {
        transaction.schedule(&item);
        transaction.size.bytes += item.bytes();
        match item {
            CommitItem::Update(update) => {
                self.checkpoints.advance(&update)?;
                let Update { position, batch, event, used_approval, .. } = *update;
                if let Some(batch) = batch.map(Arc::new) {
                    transaction.size.input_bytes += batch.input_bytes;
                    self.publisher.send(&batch, position.partition)?;
                    transaction.stats.add_batch(&batch);
                    if let Some(columns) = &batch.columns
                        && let Some(change) = self.schema_changes.observe(columns)
                    {
                        self.publisher.send_schema_event(&position, &change)?;
                        transaction.stats.add_schema_change(position.path.clone(), change);
                    }
                }
                if event == Some(FileEvent::Ended) {
                    self.publisher.send_file_event(&position)?;
                    transaction.stats.add_ended_file(FileRow::from(&*position));
                }
                if let Some(event) = event.filter(|_| self.publisher.topics().history.is_some()) {
                    transaction.history.push(self.history_entry(event, &position));
                }
                if let Some(key) = used_approval {
                    transaction
                        .records
                        .push(ProgressRecord::forget_approval(&self.lane.pipeline.name, key));
                }
                transaction.positions.insert(position.id, Some(*position));
            }
            CommitItem::Forget(id) => {
                self.checkpoints.forget(id);
                transaction.positions.insert(id, None);
            }
            CommitItem::ProgressRecord(record) => transaction.records.push(record),
        }
        Ok(())
    }
}
