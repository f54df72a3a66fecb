//! Reads topics through librdkafka's consumer.

mod stall;
mod topic_reader;

pub use topic_reader::{LogItem, ReadUntil, TopicReader};
