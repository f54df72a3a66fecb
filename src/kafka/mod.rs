//! Transactions, topics, logs and the group. No other module names rdkafka.
//!
//! Every call blocks, for a bounded time, and belongs on a thread that may.

mod admin;
mod advice;
mod client;
mod creation;
mod earlier_run;
mod embedded;
mod error;
mod group;
mod jam;
mod journal;
mod log;
mod native;
mod overlap;
mod probe;
mod producer;
mod rights;
mod settings;
mod stall;
mod task;
mod topics;
mod tuning;
mod validation;

pub use embedded::EmbeddedBroker;
pub use error::Error;
pub use group::ConsumerGroup;
pub use journal::ProgressLog;
pub use log::{LogItem, ReadUntil, TopicReader};
pub use overlap::at_once;
pub use producer::{Outgoing, Producer};
pub use settings::{Delivery, KafkaSettings};
pub use task::Operation;
pub use topics::{Topic, TopicPurpose, TopicSpec, Topics};
pub use tuning::Capacity;
