//! Writes records, and the progress records that account for them, together or not at all.
//!
//! After any error the producer is of no further use: whether its transaction committed may be
//! unknown. Its successor's `own` ends the transaction, and the progress topic then tells the
//! outcome.
//!
//! The caller's thread takes the delivery reports, while it waits. Without reports, messages would
//! be freed by the thread that compresses them, between an acknowledgement and the next request.

mod earlier_run;
mod jam;
mod native;
mod tuning;

use std::num::NonZero;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _};

use self::jam::Jam;
use self::native::{Loan, TopicHandle};
use super::client::{Context, KafkaClient, TIMEOUT, check_connection};
use super::error::unpack;
use super::{Delivery, KafkaSettings, Operation, Result, Topic, in_parallel};
use crate::kafka::client::acls;
use crate::progress::ProgressRecord;
use crate::record::{Batch, Message};
pub use earlier_run::take_id;
pub use tuning::{Capacity, Safeguard, Tuning};

/// How many messages go to librdkafka in one call.
const CHUNK_MESSAGES: usize = 1024;
const FULL_QUEUE_PAUSE: Duration = Duration::from_millis(2);
const SHORTEST_HURRY: Duration = Duration::from_millis(1);
/// A commit that has to wait checks this often that a broker is left.
const COMMIT_POLL: Duration = Duration::from_secs(1);

/// A message to send.
#[derive(Debug, Clone, Copy)]
pub struct Outgoing<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [(&'a str, &'a str)],
}

/// A connection that writes to a pipeline's topics, usually in transactions.
pub struct Producer {
    client: KafkaClient<BaseProducer<Context>>,
    topics: Vec<Arc<str>>,
    is_transactional: bool,
    timeout: Duration,
    jam: Jam,
    pub capacity: Capacity,
}

impl Producer {
    /// Takes over a transactional id. That fences its last owner and ends the transaction which
    /// that one left open. Under `at_least_once` nobody is fenced.
    ///
    /// `spread` is the most partitions that the records of one file go to.
    pub fn own(settings: &KafkaSettings, id: &str, topics: &[&Topic], spread: u32) -> Result<Self> {
        if settings.delivery == Delivery::AtLeastOnce {
            return Self::new(settings, Safeguard::Idempotence, topics, spread);
        }
        let producer = Self::new(settings, Safeguard::Transactions(id), topics, spread)?;
        let taken = producer.client.init_transactions(producer.timeout.max(TIMEOUT));
        producer.check(Operation::TakeId(id), taken).map(|()| producer)
    }

    /// Takes over a transactional id only to end what its last owner was doing.
    pub fn fence(settings: &KafkaSettings, id: &str) -> Result {
        Self::own(settings, id, &[], 1).map(drop)
    }

    pub(super) fn new(
        settings: &KafkaSettings,
        safeguard: Safeguard,
        topics: &[&Topic],
        spread: u32,
    ) -> Result<Self> {
        let Tuning { config, timeout, capacity } = Tuning::new(settings, safeguard, topics, spread);
        let mut producer = Self {
            client: KafkaClient::new(&config)?,
            topics: topics.iter().map(|topic| topic.name.clone()).collect(),
            is_transactional: matches!(safeguard, Safeguard::Transactions(_)),
            timeout,
            jam: Jam::new(Duration::ZERO),
            capacity,
        };
        let began = Instant::now();
        in_parallel(topics, |topic| producer.look_up(&topic.name))?;
        producer.jam = Jam::new(began.elapsed());
        Ok(producer)
    }

    /// Until librdkafka knows a topic's partitions it parks messages, which later ones can
    /// overtake.
    fn look_up(&self, topic: &str) -> Result {
        let client = self.client.client();
        let found = TopicHandle::new(client, topic)
            .and_then(|_handle| client.fetch_metadata(Some(topic), TIMEOUT));
        self.check(Operation::Connect, found).map(drop)
    }

    /// Fails if all brokers have gone. It is quick while they have not.
    pub fn check_connection(&self) -> Result {
        self.take_reports();
        self.topics.first().map_or(Ok(()), |topic| check_connection(self.client.client(), topic))
    }

    pub fn begin(&self) -> Result {
        if !self.is_transactional {
            return Ok(());
        }
        self.check(Operation::Transact("begin a transaction"), self.client.begin_transaction())
    }

    /// Without a partition, the key chooses one. It waits while the broker is behind.
    pub fn send(&self, topic: &str, partition: Option<i32>, message: Outgoing) -> Result {
        let Outgoing { key, value: payload, headers } = message;
        let add = |all: OwnedHeaders, &(key, value): &(&str, &str)| {
            all.insert(Header { key, value: Some(value) })
        };
        self.until_queued(topic, || {
            let headers = (!headers.is_empty())
                .then(|| headers.iter().fold(OwnedHeaders::new_with_capacity(headers.len()), add));
            let record = BaseRecord::with_opaque_to(topic, Loan::default());
            match self.client.send(BaseRecord { partition, key, payload, headers, ..record }) {
                Err((KafkaError::MessageProduction(Code::QueueFull), _)) => Ok(false),
                sent => sent.map(|()| true).map_err(|(error, _)| error),
            }
        })
    }

    /// Faster than `send` for each of `messages`, which are in `batch`, but it takes no headers.
    pub fn send_all(
        &self,
        topic: &str,
        partition: Option<i32>,
        batch: &Arc<Batch>,
        messages: &[Message],
    ) -> Result {
        let handle = self.check_write(topic, TopicHandle::new(self.client.client(), topic))?;
        // One waiting message holds all of a lent batch, and the queue's limit counts only its own
        // bytes. So the messages must be most of the batch, and leave together.
        let bytes: usize = messages.iter().map(|message| message.value.range().len()).sum();
        let lends = partition.is_some() && 3 * bytes > 2 * batch.bytes.capacity();
        messages.chunks(CHUNK_MESSAGES).try_for_each(|mut chunk| {
            self.until_queued(topic, || {
                chunk = &chunk[handle.produce(partition, batch, chunk, lends)?..];
                Ok(chunk.is_empty())
            })
        })
    }

    /// The order in which to send keyed `items`. librdkafka walks a partition's messages several
    /// times, which is far faster if they were allocated side by side. It still chooses the
    /// partitions, and each key keeps its order.
    pub fn by_partition<'a, T: Copy>(
        &self,
        Topic { name, partitions, .. }: &Topic,
        items: impl Iterator<Item = T>,
        key: impl Fn(T) -> &'a [u8],
    ) -> Result<Vec<T>> {
        let handle = self.check_write(name, TopicHandle::new(self.client.client(), name))?;
        let count =
            u16::try_from(*partitions).and_then(NonZero::try_from).unwrap_or(NonZero::<u16>::MIN);
        let mut groups = vec![Vec::new(); count.get().into()];
        items.for_each(|item| groups[handle.usual_partition(key(item), count) as usize].push(item));
        Ok(groups.concat())
    }

    fn until_queued(&self, topic: &str, mut attempt: impl FnMut() -> KafkaResult<bool>) -> Result {
        let mut full_since = None;
        while !self.check_write(topic, attempt())? {
            let full_for = full_since.get_or_insert_with(Instant::now).elapsed();
            if full_for > self.timeout {
                return self
                    .check_write(topic, Err(KafkaError::MessageProduction(Code::MessageTimedOut)));
            }
            self.check_connection()?;
            if self.jam.is_likely(full_for, Instant::now()) {
                self.hurry(full_for);
            } else {
                self.client.poll(FULL_QUEUE_PAUSE);
            }
        }
        Ok(())
    }

    /// Adds `records` to partition 0 of the progress topic, which gives them one order, and
    /// commits.
    pub fn commit(&self, progress_topic: &str, records: &[ProgressRecord]) -> Result {
        if !self.is_transactional {
            // Without a transaction, a position may be stored only after its records.
            self.flush()?;
        }
        for ProgressRecord { key, value } in records {
            let message =
                Outgoing { key: Some(key.as_bytes()), value: value.as_deref(), headers: &[] };
            self.send(progress_topic, Some(0), message)?;
        }
        self.flush()?;
        if !self.is_transactional {
            return Ok(());
        }
        self.end_transaction()
    }

    /// A commit that times out goes on in the background, and the next call waits for the same one.
    fn end_transaction(&self) -> Result {
        let began = Instant::now();
        loop {
            match self.client.commit_transaction(COMMIT_POLL) {
                Err(KafkaError::Transaction(error))
                    if error.is_retriable() && began.elapsed() < self.timeout =>
                {
                    self.check_connection()?;
                }
                outcome => return self.check(Operation::Transact("commit"), outcome),
            }
        }
    }

    fn flush(&self) -> Result {
        let (operation, began) = (Operation::Transact("deliver records"), Instant::now());
        while self.client.in_flight_count() > 0 {
            if began.elapsed() > self.timeout {
                return self.check(operation, Err(KafkaError::Flush(Code::OperationTimedOut)));
            }
            self.hurry(began.elapsed());
            self.check_health(operation)?;
            self.check_connection()?;
        }
        self.check_health(operation)
    }

    /// Has batches go as they are for a moment, which is longer the longer it has `waited`.
    fn hurry(&self, waited: Duration) {
        native::hurry(self.client.client(), SHORTEST_HURRY.max(waited / 32));
        self.take_reports();
    }

    /// A fatal error empties the queue too, with no failed delivery to show for it.
    fn check_health(&self, operation: Operation) -> Result {
        match self.client.client().fatal_error() {
            Some((code, reason)) => {
                Err(self.client.context().describe(operation, Some(code), &reason))
            }
            None => self.client.context().delivery_error.get().cloned().map_or(Ok(()), Err),
        }
    }

    /// Hands the context all reports and errors that have come.
    fn take_reports(&self) {
        let mut before = i32::MAX;
        while self.client.in_flight_count() < before {
            before = self.client.in_flight_count();
            self.client.poll(Duration::ZERO);
        }
    }

    fn check_write<T>(&self, topic: &str, result: KafkaResult<T>) -> Result<T> {
        result.or_else(|error| self.check(Operation::Write(topic), Err(error)))
    }

    /// Names the first cause, since every later call only fails for the state that it left.
    fn check<T>(&self, operation: Operation, result: KafkaResult<T>) -> Result<T> {
        result.or_else(|error| {
            self.take_reports();
            self.check_health(operation)?;
            self.check_acls(&error)?;
            Err(self.client.context().explain(operation, &error))
        })
    }

    /// A transaction that a topic refuses does not say which one it was.
    fn check_acls(&self, error: &KafkaError) -> Result {
        if !matches!(unpack(error).0, Some(Code::TopicAuthorizationFailed | Code::State)) {
            return Ok(());
        }
        let mut writes = self.topics.iter().map(|topic| Operation::Write(topic));
        let refused =
            writes.find(|&write| acls::allows(self.client.client(), write) == Some(false));
        refused.map_or(Ok(()), |write| Err(write.forbidden()))
    }
}
