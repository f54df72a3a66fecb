//! Writes records, and the notes that account for them, together or not at all.
//!
//! After any error the producer is of no further use: whether its transaction committed may be
//! unknown. Its successor's `own` settles that, and the progress topic then tells the outcome.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer as _, ThreadedProducer};

use super::client::{Client, Context, TIMEOUT};
use super::error::unpack;
use super::native::{self, TopicHandle};
use super::{Delivery, Error, Settings, Task, Topic, rights};
use crate::progress::Note;
use crate::record::room_within;

/// Short, because a dead writer's open transaction holds up every reader of the progress topic.
const TRANSACTION_TIMEOUT_MS: usize = 15_000;
const QUEUE_MIB: RangeInclusive<usize> = 12..=32;
/// Each queued message costs about this much besides its own bytes.
const MESSAGE_OVERHEAD_BYTES: usize = 128;
/// Files that are read side by side keep about this many partitions busy.
const USUAL_BUSY_PARTITIONS: u32 = 4;
/// How many messages go to librdkafka in one call.
const CHUNK_MESSAGES: usize = 2048;
const FULL_QUEUE_PAUSE: Duration = Duration::from_millis(2);

#[derive(Debug, Clone, Copy)]
pub struct Outgoing<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
}

pub struct Producer {
    client: Client<ThreadedProducer<Context>>,
    topics: Vec<Arc<str>>,
    is_transactional: bool,
    timeout: Duration,
}

impl Producer {
    /// Takes over a transactional id. That fences its last owner and ends the transaction which
    /// that one left open. Under `at_least_once` nobody is fenced.
    ///
    /// `spread` is the most partitions that the records of one file go to.
    pub fn own(
        settings: &Settings,
        id: &str,
        topics: &[&Topic],
        spread: u32,
    ) -> Result<Self, Error> {
        let id = Some(id).filter(|_| settings.delivery == Delivery::ExactlyOnce);
        let producer = Self::new(settings, id, topics, spread)?;
        if let Some(id) = id {
            let taken = producer.client.init_transactions(producer.timeout.max(TIMEOUT));
            producer.check(Task::TakeId(id), taken)?;
        }
        Ok(producer)
    }

    /// Takes over a transactional id only to end what its last owner was doing.
    pub fn fence(settings: &Settings, id: &str) -> Result<(), Error> {
        Self::own(settings, id, &[], 1).map(drop)
    }

    pub(super) fn new(
        settings: &Settings,
        id: Option<&str>,
        topics: &[&Topic],
        spread: u32,
    ) -> Result<Self, Error> {
        let timeout_ms = settings
            .number("transaction.timeout.ms")
            .unwrap_or(TRANSACTION_TIMEOUT_MS + settings.commit_interval.as_millis() as usize);
        let limits = || topics.iter().map(|topic| topic.max_bytes);
        // A batch waits until it is full, so the queue needs room for two on each busy partition.
        let batches = 2 * spread.max(USUAL_BUSY_PARTITIONS) as usize;
        let queue_bytes = batches.clamp(*QUEUE_MIB.start(), *QUEUE_MIB.end()) << 20;
        let most_messages = queue_bytes / MESSAGE_OVERHEAD_BYTES;
        let wanted_bytes = settings.number("batch.size").unwrap_or(queue_bytes / batches);
        // A batch that a topic refuses is never split, so it would fail for ever.
        let batch_bytes = limits().map(room_within).fold(wanted_bytes, usize::min).max(1);
        let message_bytes = limits().fold(1000, usize::max).min(1_000_000_000);
        let [timeout, batch, message] =
            [timeout_ms, batch_bytes, message_bytes].map(|number| number.to_string());
        let [queue, queue_messages, batch_messages] = [
            queue_bytes.max(2 * message_bytes) >> 10,
            most_messages,
            most_messages.div_ceil(batches),
        ]
        .map(|number| number.to_string());
        let defaults = [
            ("enable.idempotence", "true"),
            ("compression.type", "lz4"),
            ("partitioner", "murmur2_random"),
            // A commit flushes, so this delays nothing. Once a batch has lingered, librdkafka spins
            // on a core until the batch before it is acknowledged.
            ("linger.ms", "500"),
            ("batch.num.messages", &batch_messages),
            ("queue.buffering.max.messages", &queue_messages),
            ("queue.buffering.max.kbytes", &queue),
            (if id.is_some() { "transaction.timeout.ms" } else { "message.timeout.ms" }, &timeout),
        ];
        let mut fixed = vec![
            ("delivery.report.only.error", "true"),
            ("batch.size", &batch),
            ("message.max.bytes", &message),
        ];
        fixed.extend(id.map(|id| ("transactional.id", id)));
        let client = Client::new(&settings.client_config(&defaults, &fixed))?;
        let producer = Self {
            client,
            topics: topics.iter().map(|topic| topic.name.clone()).collect(),
            is_transactional: id.is_some(),
            timeout: Duration::from_millis(timeout_ms as u64),
        };
        topics.iter().try_for_each(|topic| producer.look_up(&topic.name))?;
        Ok(producer)
    }

    /// Until librdkafka knows a topic's partitions it parks messages, which later ones can overtake.
    fn look_up(&self, topic: &str) -> Result<(), Error> {
        let client = self.client.client();
        let found = TopicHandle::new(client, topic)
            .and_then(|_handle| client.fetch_metadata(Some(topic), TIMEOUT));
        self.check(Task::Reach, found).map(drop)
    }

    pub fn begin(&self) -> Result<(), Error> {
        self.check(
            Task::Transact("begin a transaction"),
            if self.is_transactional { self.client.begin_transaction() } else { Ok(()) },
        )
    }

    /// Without a partition, the key chooses one. It waits while the broker is behind.
    pub fn send<'a>(
        &self,
        topic: &str,
        partition: Option<i32>,
        mut messages: impl Iterator<Item = Outgoing<'a>>,
    ) -> Result<(), Error> {
        let handle = self.check_write(topic, TopicHandle::new(self.client.client(), topic))?;
        let mut chunk = Vec::new();
        loop {
            chunk.extend(messages.by_ref().take(CHUNK_MESSAGES));
            if chunk.is_empty() {
                return Ok(());
            }
            self.until_queued(topic, || {
                chunk.drain(..handle.produce(partition, &chunk)?);
                Ok(chunk.is_empty())
            })?;
        }
    }

    /// Slower than `send`, which cannot take headers.
    pub fn send_with_headers(
        &self,
        topic: &str,
        partition: Option<i32>,
        message: Outgoing,
        headers: &[(&str, &str)],
    ) -> Result<(), Error> {
        self.until_queued(topic, || {
            let add = |all: OwnedHeaders, &(key, value): &(&str, &str)| {
                all.insert(Header { key, value: Some(value) })
            };
            let headers =
                Some(headers.iter().fold(OwnedHeaders::new_with_capacity(headers.len()), add));
            let record = BaseRecord {
                partition,
                key: message.key,
                payload: message.value,
                headers,
                ..BaseRecord::to(topic)
            };
            match self.client.send(record) {
                Err((KafkaError::MessageProduction(Code::QueueFull), _)) => Ok(false),
                sent => sent.map(|()| true).map_err(|(error, _)| error),
            }
        })
    }

    fn until_queued(
        &self,
        topic: &str,
        mut attempt: impl FnMut() -> KafkaResult<bool>,
    ) -> Result<(), Error> {
        let mut full_since = None;
        while !self.check_write(topic, attempt())? {
            if full_since.get_or_insert_with(Instant::now).elapsed() > self.timeout {
                return self
                    .check_write(topic, Err(KafkaError::MessageProduction(Code::MessageTimedOut)));
            }
            thread::sleep(FULL_QUEUE_PAUSE);
        }
        Ok(())
    }

    /// Adds `notes` to partition 0 of the progress topic, which gives them one order, and commits.
    pub fn commit(&self, progress_topic: &str, notes: &[Note]) -> Result<(), Error> {
        if !self.is_transactional {
            // Without a transaction, a position may be stored only after its records.
            self.flush()?;
        }
        let notes = notes
            .iter()
            .map(|note| Outgoing { key: Some(note.key.as_bytes()), value: note.value.as_deref() });
        self.send(progress_topic, Some(0), notes)?;
        self.flush()?;
        self.check(
            Task::Transact("commit"),
            if self.is_transactional {
                self.client.commit_transaction(self.timeout)
            } else {
                Ok(())
            },
        )
    }

    fn flush(&self) -> Result<(), Error> {
        self.check(
            Task::Transact("deliver records"),
            native::flush(self.client.client(), self.timeout),
        )?;
        self.client.context().check_deliveries()
    }

    fn check_write<T>(&self, topic: &str, result: KafkaResult<T>) -> Result<T, Error> {
        result.or_else(|error| self.check(Task::Write(topic), Err(error)))
    }

    /// Names the first cause, since every later call only fails for the state that it left.
    fn check<T>(&self, task: Task, result: KafkaResult<T>) -> Result<T, Error> {
        result.or_else(|error| {
            if let Some((code, reason)) = self.client.client().fatal_error() {
                return Err(self.client.context().describe(task, Some(code), &reason));
            }
            self.client.context().check_deliveries()?;
            self.check_rights(&error)?;
            Err(self.client.context().explain(task, &error))
        })
    }

    /// A transaction that a topic refuses does not say which one it was.
    fn check_rights(&self, error: &KafkaError) -> Result<(), Error> {
        if !matches!(unpack(error).0, Some(Code::TopicAuthorizationFailed | Code::State)) {
            return Ok(());
        }
        let mut writes = self.topics.iter().map(|topic| Task::Write(topic));
        let refused =
            writes.find(|&write| rights::allows(self.client.client(), write) == Some(false));
        refused.map_or(Ok(()), |write| Err(write.forbidden()))
    }
}
