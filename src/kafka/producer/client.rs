//! The producer as its callers see it: blocking calls that run the protocol on their own thread.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::accumulator::{Accumulator, Built, Records, Run};
use super::network::{Network, Partition, Transaction};
use super::partitioner::Partitioner;
use super::protocol::Protocol;
use super::record_batch::{Headers, RecordWriter};
use super::settings::{Guarantee, ProducerSettings};
use super::wire::Sockets;
use crate::kafka::{Error, KafkaSettings, Operation, Result, Topic, id_watch};
use crate::progress::ProgressRecord;
use crate::reader::ThreadPool;

/// After this epoch, the coordinator gives a transactional id another producer id.
const LAST_EPOCH: i16 = i16::MAX - 1;

/// A writer to some topics, usually in transactions. The first record opens a transaction.
///
/// After any error, every call fails: whether the transaction committed may be unknown.
pub struct Producer {
    settings: ProducerSettings,
    accumulator: Accumulator,
    protocol: Protocol,
    network: Box<dyn Network>,
    error: Option<Error>,
}

/// The limits that a producer sets to the size and the length of a transaction.
#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    /// The most that waits for the brokers' acknowledgement, before compression.
    pub queue_bytes: u64,
    /// What is left of a transaction's timeout once it has been open for `commit_interval`.
    pub spare_time: Duration,
}

impl Producer {
    /// With a transactional id, this fences the id's last owner and ends the transaction which that
    /// owner left open. `pool` compresses the batches.
    pub fn connect(
        kafka: &KafkaSettings,
        guarantee: Guarantee,
        topics: &[&Topic],
        pool: Option<Arc<ThreadPool>>,
    ) -> Result<Self> {
        let mut settings = ProducerSettings::new(kafka, guarantee).map_err(Error::Refused)?;
        let sockets = Sockets::new(kafka)?;
        sockets.prefer_reachable(&mut settings.bootstrap);
        Self::on(Box::new(sockets), settings, topics, pool)
    }

    /// Like `connect`, on any network.
    pub fn on(
        network: Box<dyn Network>,
        settings: ProducerSettings,
        topics: &[&Topic],
        pool: Option<Arc<ThreadPool>>,
    ) -> Result<Self> {
        let names = topics.iter().map(|topic| topic.name.clone()).collect();
        let mut producer = Self {
            accumulator: Accumulator::new(&settings, topics, pool),
            protocol: Protocol::new(&settings, names),
            settings,
            network,
            error: None,
        };
        let guarantee = producer.settings.guarantee.clone();
        let operation = match &guarantee {
            Guarantee::Transactions(id) => Operation::TakeId(id),
            Guarantee::Idempotence | Guarantee::None => Operation::Connect,
        };
        producer.run_until(operation, |producer| producer.protocol.is_ready())?;
        Ok(producer)
    }

    /// Takes a transactional id only to end what its last owner was doing. Returns the id's epoch,
    /// which is 0 if nobody had it before. Under `at_least_once`, nobody is fenced.
    pub fn fence(kafka: &KafkaSettings, id: &str) -> Result<u64> {
        let producer = Self::connect(kafka, Guarantee::of(kafka, id), &[], None)?;
        Ok(producer.protocol.epoch().try_into().unwrap_or(0))
    }

    pub fn capacity(&self) -> Capacity {
        let ProducerSettings { queue_bytes, timeout, commit_interval, .. } = self.settings;
        Capacity {
            queue_bytes: queue_bytes as u64,
            spare_time: timeout.saturating_sub(commit_interval),
        }
    }

    pub fn partitioner(&self) -> Partitioner {
        self.settings.partitioner
    }

    /// The number of partitions that a topic has now. It can grow while the producer runs.
    pub fn partitions(&self, topic: &Topic) -> u32 {
        self.protocol.partitions(&topic.name).max(topic.partitions)
    }

    /// Keeps later batches within `bytes`, after `Error::BatchTooLarge`.
    pub fn limit_batches(&mut self, bytes: usize) {
        self.accumulator.limit_batches(bytes);
    }

    /// Queues some of `records`, as runs for the partitions of `topic`. It waits while the queue
    /// is full.
    pub fn send(
        &mut self,
        topic: &Topic,
        records: Arc<dyn Records>,
        runs: impl IntoIterator<Item = (u32, Run)>,
    ) -> Result {
        let partition = |index| Partition { topic: topic.name.clone(), index };
        self.accumulator
            .add(&records, runs.into_iter().map(|(index, run)| (partition(index), run)));
        self.run_until(Operation::Write(&topic.name), |producer| {
            let queued = producer.accumulator.bytes + producer.protocol.unacknowledged_bytes();
            // Open batches wait for more records, so waiting cannot make room for those.
            queued <= producer.settings.queue_bytes || producer.has_only_open_batches()
        })
    }

    /// Queues a few small records for one partition.
    pub fn send_pairs(
        &mut self,
        topic: &Topic,
        partition: u32,
        pairs: Vec<ProgressRecord>,
    ) -> Result {
        let run = Run { indexes: (0..pairs.len() as u32).collect(), bytes: pairs.memory_bytes() };
        self.send(topic, Arc::new(pairs), [(partition, run)])
    }

    /// Whether a full batch is still to be sent. Nothing sends it while the caller does other
    /// things, so a caller with nothing to do should call `advance`.
    pub fn has_unsent_batches(&self) -> bool {
        self.accumulator.is_building() || self.protocol.has_unsent_batches()
    }

    /// Waits for one step of progress, such as a compressed batch or an acknowledgement.
    pub fn advance(&mut self) -> Result {
        let mut has_waited = false;
        self.run_until(Operation::Transact("deliver records"), |producer| {
            std::mem::replace(&mut has_waited, true) || !producer.has_unsent_batches()
        })
    }

    /// Fails if all brokers have gone. It is quick while they have not.
    pub fn check_connection(&mut self) -> Result {
        self.run_until(Operation::Connect, |producer| producer.protocol.is_ready())
    }

    /// The latest time at which the coordinator is known to have taken this producer for the holder
    /// of its transactional id. It never waits, and has an answer only if it is asked every second.
    pub fn held_id_at(&self, kafka: &Arc<KafkaSettings>) -> Option<Instant> {
        let (Transaction { id, producer, .. }, coordinator) = self.protocol.transaction()?;
        id_watch::held_at(kafka, coordinator, &id, producer)
    }

    /// Adds `records` to the partitions of the progress topic that they name, and commits.
    pub fn commit(&mut self, progress: &Topic, records: Vec<(u32, ProgressRecord)>) -> Result {
        let repeat = (self.protocol.epoch() == LAST_EPOCH - 1).then(|| records.clone());
        self.send_progress(progress, records)?;
        self.end_transaction()?;
        // An id that is left at its last epoch starts at 0 when it is next taken, and so would look
        // new to `fence`. One more commit moves it to another producer id.
        if let Some(records) = repeat.filter(|_| self.protocol.epoch() == LAST_EPOCH) {
            self.send_progress(progress, records)?;
            self.end_transaction()?;
        }
        Ok(())
    }

    /// Without a transaction, a position may be stored only after its records. Partition 0 comes
    /// last, since it can say that all positions have been stored.
    fn send_progress(&mut self, progress: &Topic, records: Vec<(u32, ProgressRecord)>) -> Result {
        let mut by_partition = BTreeMap::<u32, Vec<ProgressRecord>>::new();
        for (partition, record) in records {
            by_partition.entry(partition).or_default().push(record);
        }
        for (partition, pairs) in by_partition.into_iter().rev() {
            if !matches!(self.settings.guarantee, Guarantee::Transactions(_)) {
                self.flush()?;
            }
            self.send_pairs(progress, partition, pairs)?;
        }
        Ok(())
    }

    fn end_transaction(&mut self) -> Result {
        self.flush()?;
        self.protocol.end_transaction();
        self.run_until(Operation::Transact("commit"), |producer| !producer.protocol.is_ending())
    }

    fn flush(&mut self) -> Result {
        self.accumulator.close_all();
        self.run_until(Operation::Transact("deliver records"), Self::has_only_open_batches)
    }

    fn has_only_open_batches(&self) -> bool {
        !self.accumulator.is_building() && self.protocol.is_flushed()
    }

    fn run_until(
        &mut self,
        operation: Operation,
        mut is_done: impl FnMut(&Self) -> bool,
    ) -> Result {
        self.error.clone().map_or(Ok(()), Err)?;
        let outcome = self.step_until(operation, &mut is_done);
        outcome.inspect_err(|error| self.error = Some(error.clone()))
    }

    fn step_until(
        &mut self,
        operation: Operation,
        is_done: &mut dyn FnMut(&Self) -> bool,
    ) -> Result {
        let mut deadline = self.network.now();
        loop {
            // Answers that have come count before any timeout does.
            while let Some(event) = self.network.receive(deadline) {
                deadline = self.network.now();
                self.protocol.handle(event, deadline)?;
            }
            while let Some(built) = self.accumulator.take(false) {
                self.queue(built);
            }
            let wake = self.protocol.poll(operation, self.network.now())?;
            self.protocol.take_actions().for_each(|action| self.network.perform(action));
            if is_done(self) {
                return Ok(());
            }
            // A batch takes milliseconds to build, and matters only if no other waits to be sent.
            if !self.protocol.has_unsent_batches()
                && let Some(built) = self.accumulator.take(true)
            {
                self.queue(built);
            } else {
                deadline = wake;
            }
        }
    }

    fn queue(&mut self, Built { partition, batches, bytes }: Built) {
        let share = bytes / batches.len();
        batches.into_iter().for_each(|batch| self.protocol.push(&partition, batch, share));
    }
}

impl Records for Vec<ProgressRecord> {
    fn write(&self, indexes: &[u32], writer: &mut RecordWriter) {
        for ProgressRecord { key, value } in indexes.iter().map(|&index| &self[index as usize]) {
            writer.write(Some(key.as_bytes()), value.as_deref(), &Headers::default(), None);
        }
    }

    fn memory_bytes(&self) -> usize {
        self.iter().map(|record| record.key.len() + record.value.as_ref().map_or(0, Vec::len)).sum()
    }
}
