//! Transactions, topics, logs and the group. No other module names a Kafka library.
//!
//! Unless it is `async`, every call blocks, for a bounded time, and belongs on a thread that may.

mod admin;
mod client;
mod consumer;
mod embedded;
mod error;
mod group;
mod id_watch;
mod operation;
mod parallel;
mod producer;
mod progress_log;
mod security;
mod settings;
mod topic;
mod validation;
mod wire;

pub use admin::Cluster;
pub use consumer::{LogItem, ReadUntil, TopicReader, TopicTail};
pub use embedded::EmbeddedBroker;
pub use error::{Error, Result};
pub use group::ConsumerGroup;
pub use operation::Operation;
pub use parallel::in_parallel;
pub use producer::{
    Capacity, Guarantee, Headers, Producer, RecordWriter, Records, Run, check_producer_property,
    ignored_properties, parse_brokers,
};
#[cfg(test)]
pub use producer::{ProducerSettings, network};
pub use progress_log::{ProgressLog, ProgressReader};
pub use settings::{Delivery, KafkaSettings};
pub use topic::{Topic, TopicPurpose, TopicSpec, USUAL_TOPIC_BYTES, room_within};
pub use validation::check_properties;
