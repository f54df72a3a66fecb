//! Topics as a consumer and an administrator see them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::executor::block_on;
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier,
    TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message as _, Offset, TopicPartitionList};
use serde_json::Value;

use super::process::parse;
use super::{TIMEOUT, eventually, eventually_some, variable};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Kafka {
    pub address: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    pub partition: i32,
    pub key: Option<Vec<u8>>,
    /// It is empty for a tombstone.
    pub value: Vec<u8>,
    pub is_tombstone: bool,
    /// In milliseconds since 1970.
    pub timestamp: i64,
    pub headers: BTreeMap<String, String>,
}

impl Kafka {
    /// The broker that `tests/run` starts. Never stop or freeze it: use a `Broker` for that.
    pub fn shared() -> Self {
        Self { address: variable("TAILSIFT_TEST_KAFKA") }
    }

    pub fn client_config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.address);
        // Otherwise a new client's first request can sit out a half-second timer.
        config.set("enable.sparse.connections", "false");
        config
    }

    pub fn create_topic(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
        let mut new = NewTopic::new(topic, partitions, TopicReplication::Fixed(1));
        new.config = settings.to_vec();
        let admin = self.admin();
        block_on(admin.create_topics([&new], &AdminOptions::new())).unwrap().remove(0).unwrap();
        eventually("the new topic", || !self.partitions(topic).is_empty());
    }

    pub fn add_partitions(&self, topic: &str, total: usize) {
        let (admin, new) = (self.admin(), NewPartitions::new(topic, total));
        block_on(admin.create_partitions([&new], &AdminOptions::new())).unwrap().remove(0).unwrap();
        eventually("the new partitions", || self.partitions(topic).len() == total);
    }

    pub fn delete_topic(&self, topic: &str) {
        let admin = self.admin();
        block_on(admin.delete_topics(&[topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
    }

    /// Replaces all of a topic's own settings.
    pub fn configure_topic(&self, topic: &str, settings: &[(&str, &str)]) {
        let mut change = AlterConfig::new(ResourceSpecifier::Topic(topic));
        change.entries.extend(settings.iter().copied());
        let admin = self.admin();
        block_on(admin.alter_configs([&change], &AdminOptions::new())).unwrap().remove(0).unwrap();
    }

    pub fn topic_setting(&self, topic: &str, name: &str) -> String {
        let (admin, topic) = (self.admin(), ResourceSpecifier::Topic(topic));
        let mut found = block_on(admin.describe_configs([&topic], &AdminOptions::new())).unwrap();
        found.remove(0).unwrap().get(name).and_then(|entry| entry.value.clone()).unwrap()
    }

    /// Empty if there is no such topic.
    pub fn partitions(&self, topic: &str) -> Vec<i32> {
        partitions(&self.watcher("read_uncommitted"), topic)
    }

    /// Of the topic's partition 0.
    pub fn replicas(&self, topic: &str) -> usize {
        let metadata = self.watcher("read_uncommitted").fetch_metadata(Some(topic), TIMEOUT);
        metadata.unwrap().topics()[0].partitions()[0].replicas().len()
    }

    /// Takes a transactional id from its owner.
    pub fn fence(&self, id: &str) {
        let producer: BaseProducer =
            self.client_config().set("transactional.id", id).create().unwrap();
        producer.init_transactions(TIMEOUT).unwrap();
    }

    /// Writes one record to partition 0.
    pub fn produce(&self, topic: &str, key: &[u8], value: &[u8]) {
        self.produce_to(topic, 0, key, value);
    }

    pub fn produce_to(&self, topic: &str, partition: i32, key: &[u8], value: &[u8]) {
        let before = self.read(topic).len();
        let producer: BaseProducer = self.client_config().create().unwrap();
        producer.send(BaseRecord::to(topic).partition(partition).key(key).payload(value)).unwrap();
        producer.flush(TIMEOUT).unwrap();
        assert!(self.read(topic).len() > before, "{topic} refused the record");
    }

    /// Returns a quick test of whether a transaction is open on the topic's partition 0.
    pub fn open_transaction_probe(&self, topic: &str) -> impl Fn() -> bool + use<> {
        let (all, committed) = (self.watcher("read_uncommitted"), self.watcher("read_committed"));
        let topic = topic.to_owned();
        move || end_of(&all, &topic, 0) > end_of(&committed, &topic, 0)
    }

    /// Returns a quick look at how much is written to the topic's partition 0, committed or not.
    pub fn written_probe(&self, topic: &str) -> impl Fn() -> i64 + use<> {
        self.written_probe_of(topic, 0)
    }

    pub fn written_probe_of(&self, topic: &str, partition: i32) -> impl Fn() -> i64 + use<> {
        let (all, topic) = (self.watcher("read_uncommitted"), topic.to_owned());
        move || end_of(&all, &topic, partition)
    }

    /// All that a `read_committed` consumer gets, by partition; nothing if there is no such topic.
    ///
    /// Such a consumer stops short at any open transaction, so this waits for those to end.
    pub fn read(&self, topic: &str) -> Vec<Message> {
        let watcher = self.watcher("read_uncommitted");
        let consumer: BaseConsumer = self
            .client_config()
            .set("group.id", topic)
            .set("isolation.level", "read_committed")
            .set("enable.auto.commit", "false")
            .set("enable.partition.eof", "true")
            .set("fetch.wait.max.ms", "10")
            .set("fetch.queue.backoff.ms", "10")
            .create()
            .unwrap();
        let mut unread = BTreeSet::new();
        let mut assignment = TopicPartitionList::new();
        for partition in partitions(&watcher, topic) {
            let end = end_of(&watcher, topic, partition);
            eventually("open transactions to end", || end_of(&consumer, topic, partition) >= end);
            assignment.add_partition_offset(topic, partition, Offset::Beginning).unwrap();
            unread.insert(partition);
        }
        consumer.assign(&assignment).unwrap();
        let mut messages = Vec::new();
        while !unread.is_empty() {
            match consumer.poll(TIMEOUT).expect("the broker stopped answering") {
                Ok(message) => messages.push(Message::from(&message)),
                Err(KafkaError::PartitionEOF(partition)) => _ = unread.remove(&partition),
                Err(error) => panic!("cannot read {topic}: {error}"),
            }
        }
        messages.sort_by_key(|message| message.partition);
        messages
    }

    pub fn read_json(&self, topic: &str) -> Vec<Value> {
        self.read(topic).iter().map(Message::json).collect()
    }

    /// Waits until the topic holds at least `count` records, and returns all that it holds.
    #[track_caller]
    pub fn await_json(&self, topic: &str, count: usize) -> Vec<Value> {
        let mut last_seen = None;
        eventually_some(&format!("{count} records on {topic}"), || {
            let records = self.read_json(topic);
            if last_seen.replace(records.len()) != Some(records.len()) {
                println!("{topic} holds {} of {count} records", records.len());
            }
            (records.len() >= count).then_some(records)
        })
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client_config().create().unwrap()
    }

    fn watcher(&self, isolation: &str) -> BaseConsumer {
        self.client_config().set("isolation.level", isolation).create().unwrap()
    }
}

fn partitions(client: &BaseConsumer, topic: &str) -> Vec<i32> {
    let metadata = client.fetch_metadata(Some(topic), TIMEOUT).expect("no answer from Kafka");
    metadata.topics()[0].partitions().iter().map(|partition| partition.id()).collect()
}

/// Retries, because a new topic or a restarted broker has no leader at first.
fn end_of(client: &BaseConsumer, topic: &str, partition: i32) -> i64 {
    let watermarks = || client.fetch_watermarks(topic, partition, REQUEST_TIMEOUT).ok();
    eventually_some("the partition's leader", watermarks).1
}

impl Message {
    #[track_caller]
    pub fn json(&self) -> Value {
        parse(str::from_utf8(&self.value).unwrap())
    }
}

impl From<&BorrowedMessage<'_>> for Message {
    fn from(message: &BorrowedMessage<'_>) -> Self {
        let headers = message.headers().into_iter().flat_map(Headers::iter).map(|header| {
            let value = String::from_utf8_lossy(header.value.unwrap_or_default());
            (header.key.to_owned(), value.into_owned())
        });
        Self {
            partition: message.partition(),
            key: message.key().map(<[u8]>::to_vec),
            value: message.payload().unwrap_or_default().to_vec(),
            is_tombstone: message.payload().is_none(),
            timestamp: message.timestamp().to_millis().unwrap(),
            headers: headers.collect(),
        }
    }
}
